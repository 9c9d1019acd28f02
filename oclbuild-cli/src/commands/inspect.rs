//! `oclbuild inspect`: what is stored, and whether this machine would use it. Nothing is compiled.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use oclbuild::tool::{Found, Jobs, Pack};
use oclbuild_core::bundle::{Bundle, ProgramRecord};
use oclbuild_core::cache::{Cache, Class};
use oclbuild_core::identity::{Difference, Identity};
use oclbuild_core::key::Digest;
use serde_json::{Value, json};

use super::devices::identity_json;
use crate::answer::{Answer, Result, Status};
use crate::machine::{self, Choice, Machine};
use crate::target::{Loaded, Target, refuse_faults};
use crate::terminal::{count, size, table};

#[derive(clap::Args)]
#[command(mut_arg("path", |it| it.help("A crate's folder, a built executable or library, or a pack")))]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    choice: Choice,
}

pub fn run(Arguments { target, choice }: &Arguments) -> Result<Answer> {
    let local = || match Machine::open(choice, Jobs::new(None), None) {
        Ok(machine) => machine.devices,
        Err(failure) => {
            log::warn!("{}", failure.message);
            Vec::new()
        }
    };
    if is_pack(&target.path) {
        return Ok(show_pack(&Pack::read(&target.path)?, &local()));
    }
    let cache = machine::optional_cache();
    let (bundles, faults) = target.survey(&Jobs::new(None))?;
    refuse_faults(&faults)?;
    let mut answer = Answer::default();
    let mut packs = Vec::new();
    for path in Pack::files_in(&target.path.join(Pack::FOLDER)) {
        match Pack::read(&path) {
            Ok(mut pack) => {
                pack.entries.extend(pack.renewed(&bundles[0].bundle())?);
                packs.push(pack);
            }
            Err(error) => answer.add_error(Status::File, &format!("{error:#}")),
        }
    }
    let local = local();
    let (mut texts, mut list) = (Vec::new(), Vec::new());
    for loaded in &bundles {
        let shelf = Shelf::new(loaded.bundle(), &packs)?;
        let (text, json) = show_bundle(loaded, &shelf, &local, cache.as_ref())?;
        texts.push(text);
        list.push(json);
    }
    (answer.text, answer.json) = (texts.join("\n"), json!({ "bundles": list }));
    Ok(answer)
}

/// The name decides as well as the first bytes, since those may be what is damaged.
fn is_pack(path: &Path) -> bool {
    let mut start = [0; Pack::MAGIC.len()];
    let read = |start: &mut [u8]| File::open(path)?.read_exact(start);
    path.is_file()
        && (path.extension().is_some_and(|it| it == Pack::ENDING)
            || read(&mut start).is_ok() && start == Pack::MAGIC)
}

/// How a device of this machine compares with the most similar of `stored`.
fn compare<'a>(device: &Found, stored: impl Iterator<Item = &'a Identity>) -> (String, Value) {
    let identity = &device.listing.identity;
    let differences = identity.nearest(stored);
    let mut text = match differences.as_deref() {
        None => format!("{identity}: there are no binaries for any device\n"),
        Some([]) => format!("{identity}: matches\n"),
        Some(_) => format!("{identity}: differs\n"),
    };
    let mut json = identity_json(identity);
    json["matches"] = json!(differences.as_ref().is_some_and(Vec::is_empty));
    let (differences, mut list) = (differences.unwrap_or_default(), Vec::new());
    // Between two different devices all else differs too, and would bury the point.
    let is_name = |it: &Difference| it.field.ends_with(" name");
    for it in &differences {
        if is_name(it) || !differences.iter().any(is_name) {
            text += &format!("  {it}\n");
        }
        list.push(json!({ "field": it.field, "here": it.found, "there": it.expected }));
    }
    json["differences"] = json!(list);
    (text, json)
}

fn show_pack(pack: &Pack, local: &[Found]) -> Answer {
    let identity = &pack.identity;
    let mut entries: Vec<_> = pack.entries.iter().collect();
    entries.sort_by_key(|(_, it)| (&it.bundle, &it.program));
    let mut rows = vec![
        ["bundle", "program", "size", "kernels"]
            .map(String::from)
            .to_vec(),
    ];
    let mut list = Vec::new();
    for (key, entry) in entries {
        let kernels = Vec::from_iter(entry.stored.about.kernels.iter().map(|it| &*it.name));
        let bytes = entry.stored.packed.len() as u64;
        rows.push(vec![
            entry.bundle.clone(),
            entry.program.clone(),
            size(bytes),
            kernels.join(" "),
        ]);
        list.push(json!({
            "bundle": entry.bundle,
            "program": entry.program,
            "key": key.to_string(),
            "size": bytes,
            "kernels": kernels,
        }));
    }
    let mut text = format!(
        "pack for {identity}, driver {}\n\n{}\n",
        identity.driver_version,
        table(&rows)
    );
    let mut here = Vec::new();
    for device in local {
        let (line, json) = compare(device, [identity].into_iter());
        text += &format!("on this machine: {line}");
        here.push(json);
    }
    let json = json!({ "device": identity_json(identity), "entries": list, "this_machine": here });
    Answer::new(text, json)
}

fn key_for(record: &ProgramRecord, device: &Identity) -> Digest {
    let recipe = &record.recipe;
    recipe.key(&recipe.options_for(&[device]), &device.digest())
}

/// The binaries that a bundle embeds, or that a build would take from packs.
struct Shelf<'a> {
    bundle: Bundle<'a>,
    packs: &'a [Pack],
    devices: BTreeMap<Digest, Identity>,
}

impl<'a> Shelf<'a> {
    fn new(bundle: Bundle<'a>, packs: &'a [Pack]) -> Result<Self> {
        let packed = packs.iter().map(|it| it.identity.clone());
        let devices = bundle.devices()?.into_iter().chain(packed);
        Ok(Self {
            bundle,
            packs,
            devices: devices.map(|it| (it.digest(), it)).collect(),
        })
    }

    fn size_of(&self, key: &Digest) -> Option<u64> {
        let packed = || {
            self.packs
                .iter()
                .find_map(|it| Some(&*it.entries.get(key)?.stored.packed))
        };
        let binary = self.bundle.binary(key).ok()?.or_else(packed)?;
        Some(binary.len() as u64)
    }

    /// Where an application would get a program from.
    fn origin(&self, record: &ProgramRecord, device: &Identity, cache: Option<&Cache>) -> &str {
        let key = key_for(record, device);
        if record.recipe.unmet(device).is_some() {
            "skipped"
        } else if self.size_of(&key).is_some() {
            "embedded"
        } else if cache.is_some_and(|it| it.export(Class::Binary, &key).is_ok()) {
            "cache"
        } else {
            "source"
        }
    }
}

fn show_bundle(
    loaded: &Loaded,
    shelf: &Shelf,
    local: &[Found],
    cache: Option<&Cache>,
) -> Result<(String, Value)> {
    let bundle = loaded.bundle();
    let programs = bundle.programs()?;
    let bytes = bundle.archive().bytes().len() as u64;
    let total = count(programs.len(), "program");
    let mut text = format!("bundle {}: {total}, {}\n", loaded.id, size(bytes));

    let mut devices = Vec::new();
    for identity in shelf.devices.values() {
        let keys = programs.iter().map(|(_, it)| key_for(it, identity));
        let sizes: Vec<_> = keys.filter_map(|key| shelf.size_of(&key)).collect();
        let (number, bytes) = (sizes.len(), sizes.iter().sum());
        text += &format!(
            "binaries for {identity}, driver {}: {number} of {total}, {}\n",
            identity.driver_version,
            size(bytes)
        );
        let mut json = identity_json(identity);
        (json["binaries"], json["size"]) = (json!(number), json!(bytes));
        devices.push(json);
    }

    let (mut heading, mut here) = (
        vec!["program".to_owned(), "binaries".to_owned()],
        Vec::new(),
    );
    for (number, device) in (1..).zip(local) {
        let (line, json) = compare(device, shelf.devices.values());
        text += &format!("[{number}] on this machine: {line}");
        heading.push(format!("[{number}]"));
        here.push(json);
    }
    heading.push("kernels".to_owned());

    let (mut rows, mut list) = (vec![heading], Vec::new());
    for (name, record) in &programs {
        let size_on = |device| shelf.size_of(&key_for(record, device));
        let sizes: Vec<_> = shelf.devices.values().map(size_on).collect();
        let origin = |it: &Found| shelf.origin(record, &it.listing.identity, cache);
        let origins: Vec<_> = local.iter().map(origin).collect();
        let kernels: Vec<_> = record.kernels.keys().map(String::as_str).collect();
        let mut row = vec![(*name).to_owned(), size(sizes.iter().flatten().sum())];
        row.extend(origins.iter().map(|it| (*it).to_owned()));
        row.push(kernels.join(" "));
        rows.push(row);
        list.push(json!({ "name": name, "kernels": kernels, "sizes": sizes, "origins": origins }));
    }
    let json = json!({
        "id": loaded.id,
        "size": bytes,
        "devices": devices,
        "this_machine": here,
        "programs": list,
    });
    Ok((format!("{text}\n{}", table(&rows)), json))
}
