//! `oclbuild expand`: the source and the options that a driver gets for one program.

use std::io::{self, IsTerminal};
use std::path::Path;

use oclbuild::stages::Jobs;
use oclbuild_core::Environment;
use oclbuild_core::calls::{SpecialiseError, specialised_source};
use oclbuild_core::format::bundle::{Bundle, ProgramRecord};
use oclbuild_core::format::codec::FormatError;
use oclbuild_core::model::{Additions, Identity, Source, Standard, Unit, branch_of};
use serde_json::json;

use super::devices::identity_json;
use crate::answer::{Answer, Result, Status};
use crate::input::{Input, OwnedBundle};
use crate::viewpoint::Viewpoint;

#[derive(clap::Args)]
pub struct Arguments {
    /// A program's name, as `check` lists it, or its file
    program: String,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    viewpoint: Viewpoint,
}

/// The names of the programs of `owned` that begin with the file at `path`.
fn made_from<'a>(owned: &'a OwnedBundle, path: &Path) -> Result<Vec<&'a str>> {
    let (bundle, mut names) = (owned.bundle(), Vec::new());
    let Ok(real) = path.canonicalize() else {
        return Ok(names);
    };
    let is_it = |file: &String| owned.path(file).canonicalize().is_ok_and(|it| it == real);
    for name in bundle.program_names().chain(bundle.template_names()) {
        let roots = bundle.source_record(name)?.includes.roots;
        names.extend(roots.iter().any(is_it).then_some(name));
    }
    Ok(names)
}

/// The one program that `wanted` is the name or a file of, and its bundle.
fn find<'a>(bundles: &'a [OwnedBundle], wanted: &'a str) -> Result<Option<(Bundle<'a>, &'a str)>> {
    let mut found = Vec::new();
    for owned in bundles {
        let names = match owned.bundle().unit(wanted)? {
            Some(_) => vec![wanted],
            None => made_from(owned, wanted.as_ref())?,
        };
        found.extend(names.into_iter().map(|name| (owned, name)));
    }
    if found.len() > 1 {
        let each = found
            .iter()
            .map(|(it, name)| format!("`{name}` of {}", it.id));
        let each = Vec::from_iter(each).join(", ");
        let cause = format!("{wanted} could mean {each}; give its name, and --bundle if need be");
        return Err(Status::Usage.because(cause));
    }
    Ok(found.pop().map(|(owned, name)| (owned.bundle(), name)))
}

/// What to say when no program answers to `wanted`.
fn unknown(bundles: &[OwnedBundle], wanted: &str) -> Result<String> {
    for bundle in bundles.iter().map(OwnedBundle::bundle) {
        if let Some(reason) = bundle.not_a_program(wanted)? {
            return Ok(format!("`{wanted}` is not a program: {reason}"));
        }
    }
    Ok(format!(
        "no program has the name or the file `{wanted}`; `oclbuild inspect` lists the programs"
    ))
}

fn record(bundle: Bundle, name: &str) -> Result<ProgramRecord> {
    let record = bundle.unit(name)?;
    Ok(record.ok_or(FormatError::Damaged("a variant is missing"))?)
}

/// The unit and the source that `additions` make of the program `name` on `device`.
fn select(
    bundle: Bundle,
    name: &str,
    additions: &Additions,
    device: Option<&Identity>,
) -> Result<(Unit, Source)> {
    let ProgramRecord { template, unit, .. } = record(bundle, name)?;
    let missing = template.missing(&additions.defines);
    if !missing.is_empty() {
        let each = Vec::from_iter(missing.iter().map(|it| format!("-D {it}=VALUE"))).join(" ");
        return Err(Status::Usage.because(format!("`{name}` is a template, and needs {each}")));
    }
    let exact = additions.variant_of(name);
    let is_stored = bundle.unit(&exact)?.is_some();
    let variant = match is_stored {
        true => exact,
        false => template.nearest(&additions.defines).variant_of(name),
    };
    let device = device.filter(|_| unit.scope.branch.is_none());
    let item = branch_of(&variant, device.and_then(|it| unit.scope.branch_for(it)));
    let mut unit = record(bundle, &item)?.unit;
    if is_stored {
        let source = bundle.source(&item, &unit)?;
        return Ok((unit, source));
    }
    additions.apply(&mut unit);
    match specialised_source(&bundle, (&item, name), &unit, &additions.defines) {
        Ok(source) => Ok((unit, source)),
        Err(SpecialiseError::Format(error)) => Err(error.into()),
        Err(error @ SpecialiseError::Source(_)) => Err(Status::Source.because(error)),
        Err(error) => Err(Status::Usage.because(error)),
    }
}

pub fn run(arguments: &Arguments, environment: &Environment) -> Result<Answer> {
    let (wanted, viewpoint) = (&*arguments.program, &arguments.viewpoint);
    let additions = viewpoint.additions()?;
    let (bundles, faults) = arguments.input.read(&Jobs::new(None))?;
    let Some((bundle, name)) = find(&bundles, wanted)? else {
        // A program whose source cannot be read is not in the bundle.
        faults.conclude()?;
        return Err(Status::Usage.because(unknown(&bundles, wanted)?));
    };
    let plain = record(bundle, name)?.unit;
    let varies = plain.standard == Standard::Highest
        || !plain.scope.branches.is_empty() && plain.scope.branch.is_none();
    let device = (varies || viewpoint.names_a_device()).then(|| viewpoint.device(environment));
    let device = device.transpose()?;
    let selected = select(bundle, name, &additions, device.as_ref());
    if selected.is_err() {
        // A variant whose source cannot be read is not in the bundle either.
        faults.conclude()?;
    }
    let (unit, source) = selected?;

    let options = unit.options_for(&Vec::from_iter(&device));
    // A compiler that accepts everything sees what a real one sees on its first attempt.
    let accepted = source.confirm(|text| Ok(text.to_vec()));
    let (bytes, _) = accepted.map_err(|it| Status::Driver.because(it))?;
    let mut remarks = format!("options: {options}");
    if let Some(device) = &device {
        remarks += &format!("\ndevice: {device}");
        if let Some(lacking) = unit.unmet(device) {
            log::warn!("{device} skips this program, since it has no {lacking}");
        }
    }
    let text = String::from_utf8_lossy(&bytes).into_owned();
    let device = device.as_ref().map(identity_json);
    let json = json!({ "program": name, "device": device, "options": options, "source": text });
    Ok(Answer {
        exact: (!io::stdout().is_terminal()).then_some(bytes),
        diagnostics: remarks,
        ..Answer::new(text, json)
    })
}
