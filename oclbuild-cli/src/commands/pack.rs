//! `oclbuild pack`: one file of binaries for each device and each target.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use oclbuild::stages::packs::{self, Entry, Pack};
use oclbuild::stages::{Compiled, Outcome, replace_file};
use oclbuild_core::Environment;
use oclbuild_core::compile::Emit;
use oclbuild_core::model::Device;
use serde_json::json;

use crate::answer::{Answer, Result, Status};
use crate::input::OwnedBundle;
use crate::machine;
use crate::terminal::count;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    work: machine::Work,
    #[command(flatten)]
    targets: machine::Targets,
    /// The folder for the packs [default: oclbuild-packs, in the crate or else here]
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(arguments: &Arguments, environment: &Environment) -> Result<Answer> {
    let input = &arguments.work.input;
    let (bundles, _, machine) =
        arguments
            .work
            .open(false, Some(&arguments.targets), environment)?;
    let folder = match &arguments.out {
        Some(folder) => folder.clone(),
        None if input.path.is_dir() => input.path.join(packs::FOLDER),
        None => packs::FOLDER.into(),
    };
    let mut old_packs = Vec::new();
    for device in machine.devices.iter().map(|it| &it.device) {
        let path = folder.join(packs::file_name(device));
        old_packs.push((read_old(&path, device)?, path));
    }
    // Some drivers never make the same binary twice, so compiling again would change every pack.
    let shipped = |it: &OwnedBundle| {
        Ok(packs::shipped(
            old_packs.iter().map(|it| &it.0),
            &it.bundle(),
        )?)
    };
    let mut results = machine.compile(&bundles, shipped, Emit::MachineCode)?;
    machine.add_probes(&mut results, &bundles[0], &shipped(&bundles[0])?);

    let (mut text, mut list) = (String::new(), Vec::new());
    for (old, path) in &old_packs {
        let new = refreshed(old, &bundles, &results.all)?;
        let unwritten = |error| {
            Status::File.because(format!("cannot write the pack {}: {error}", path.display()))
        };
        let state = match &new {
            None => "failed",
            Some(new) if new == old => "unchanged",
            Some(new) => replace_file(path, &new.to_bytes())
                .map(|()| "written")
                .map_err(unwritten)?,
        };
        let entries = &new.as_ref().unwrap_or(old).entries;
        let kept = entries
            .keys()
            .filter(|it| old.entries.contains_key(it))
            .count();
        let (added, dropped) = (entries.len() - kept, old.entries.len() - kept);
        text += &match state {
            "failed" => format!(
                "{}: not packed, because of the errors\n",
                old.device.identity
            ),
            _ if entries.is_empty() && dropped == 0 => {
                format!("{}: nothing to pack\n", old.device.identity)
            }
            _ => format!(
                "{}: {state}, {} ({added} new, {kept} kept, {dropped} dropped)\n",
                path.display(),
                count(entries.len(), "binary"),
            ),
        };
        list.push(json!({
            "path": path.to_string_lossy(),
            "device": old.device.identity.to_string(),
            "state": state,
            "new": added,
            "kept": kept,
            "dropped": dropped,
        }));
    }
    if machine.is_incomplete {
        results.status = Status::Driver;
    }
    Ok(results.answer(text, json!({ "packs": list })))
}

/// The pack at `path`, or an empty one if that is missing or damaged. Any other file that cannot be
/// used, such as a pack from a newer release, is an error, so that it is never overwritten.
fn read_old(path: &Path, device: &Device) -> Result<Pack> {
    match packs::read(path) {
        Ok(pack) if pack.device == *device => return Ok(pack),
        Ok(_) => {
            return Err(Status::File.because(format!(
                "{} is the pack of another device or driver; rename it",
                path.display()
            )));
        }
        Err(_) if !path.exists() => {}
        Err(error) if error.is_damaged => log::warn!("{error}; making it anew"),
        Err(error) => return Err(Status::File.because(error)),
    }
    Ok(Pack {
        device: device.clone(),
        entries: BTreeMap::new(),
    })
}

/// `old` with today's entries for `bundles`, or `None` if a program has failed on its device.
fn refreshed(
    old: &Pack,
    bundles: &[OwnedBundle],
    results: &[(&OwnedBundle, Compiled)],
) -> Result<Option<Pack>> {
    let (mut pack, mut current) = (old.clone(), BTreeMap::new());
    for owned in bundles {
        pack.entries.retain(|_, entry| entry.bundle != owned.id);
        current.append(&mut old.current(&owned.bundle())?);
    }
    for (owned, compiled) in results.iter().filter(|it| *it.1.device == old.device) {
        let (key, version) = match current.get(&compiled.key) {
            Some(key) => (*key, old.entries[key].version),
            None => (compiled.key, Pack::VERSION),
        };
        let binary = match &compiled.outcome {
            Outcome::Built(binary, _) => binary.clone(),
            Outcome::Skipped(_) => continue,
            Outcome::Failed(_) => return Ok(None),
        };
        let (bundle, program) = (owned.id.clone(), compiled.program.to_owned());
        pack.entries.entry(key).or_insert(Entry {
            bundle,
            program,
            binary,
            version,
        });
    }
    Ok(Some(pack))
}
