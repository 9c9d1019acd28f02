//! `oclbuild pack`: one file of binaries for each device.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use oclbuild::tool::{Compiled, Entry, Outcome, Pack};
use oclbuild_core::codec::FormatError;
use oclbuild_core::identity::Identity;
use oclbuild_core::key::Digest;
use serde_json::json;

use crate::answer::{Answer, Result, Status};
use crate::machine;
use crate::target::Loaded;
use crate::terminal::count;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    work: machine::Work,
    /// The folder for the packs [default: oclbuild-packs, in the crate or else here]
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<Answer> {
    let target = &arguments.work.target;
    let (bundles, machine) = arguments.work.open(machine::optional_cache())?;
    let folder = match &arguments.out {
        Some(folder) => folder.clone(),
        None if target.path.is_dir() => target.path.join(Pack::FOLDER),
        None => Pack::FOLDER.into(),
    };
    let mut packs = Vec::new();
    for identity in machine.identities() {
        let path = folder.join(Pack::file_name(identity));
        packs.push((read_old(&path, identity)?, path));
    }
    let mut old_keys = BTreeMap::new();
    for ((old, _), loaded) in packs
        .iter()
        .flat_map(|it| bundles.iter().map(move |loaded| (it, loaded)))
    {
        old_keys.extend(old.current_keys(&loaded.bundle())?);
    }
    // PoCL never makes the same binary twice, so compiling again would change every pack.
    let known = |_: &Loaded, key: &Digest| {
        let key = old_keys.get(key).unwrap_or(key);
        let entry = packs.iter().find_map(|(old, _)| old.entries.get(key));
        entry.map(|it| it.stored.clone())
    };
    let mut results = machine.compile(&bundles, &known, false)?;

    let (mut text, mut list) = (String::new(), Vec::new());
    for (device, (old, path)) in packs.iter().enumerate() {
        let own: Vec<_> = results
            .all
            .iter()
            .filter(|it| it.1.device == device)
            .collect();
        let new = refreshed(old, &bundles, &own, &old_keys);
        let state = match &new {
            None => "failed",
            Some(new) if new == old => "unchanged",
            Some(new) => new.write(path).map(|()| "written")?,
        };
        let entries = &new.as_ref().unwrap_or(old).entries;
        let kept = entries
            .keys()
            .filter(|it| old.entries.contains_key(it))
            .count();
        let (added, dropped) = (entries.len() - kept, old.entries.len() - kept);
        text += &match state {
            "failed" => format!("{}: not packed, because of the errors\n", old.identity),
            _ if entries.is_empty() && dropped == 0 => {
                format!("{}: nothing to pack\n", old.identity)
            }
            _ => format!(
                "{}: {state}, {} ({added} new, {kept} kept, {dropped} dropped)\n",
                path.display(),
                count(entries.len(), "binary"),
            ),
        };
        list.push(json!({
            "path": path.to_string_lossy(),
            "device": old.identity.to_string(),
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

/// The pack to start from. A damaged one gives way; a newer or foreign file never does.
fn read_old(path: &Path, identity: &Identity) -> anyhow::Result<Pack> {
    let empty = Pack {
        identity: identity.clone(),
        entries: Default::default(),
    };
    let pack = match Pack::read(path) {
        Ok(pack) => pack,
        Err(_) if !path.exists() => empty,
        Err(error) => match error.downcast_ref() {
            Some(FormatError::Cut | FormatError::Damaged(_)) => {
                log::warn!("{error:#}; making it anew");
                empty
            }
            _ => return Err(error),
        },
    };
    ensure!(
        pack.identity == *identity,
        "{} is the pack of another device or driver; rename it",
        path.display()
    );
    Ok(pack)
}

/// `old` with today's entries for `bundles`, or `None` if a program has failed.
fn refreshed(
    old: &Pack,
    bundles: &[Loaded],
    results: &[&(&Loaded, Compiled)],
    old_keys: &BTreeMap<Digest, Digest>,
) -> Option<Pack> {
    let mut pack = old.clone();
    (pack.entries).retain(|_, entry| bundles.iter().all(|it| it.id != entry.bundle));
    for (loaded, compiled) in results {
        let stored = match &compiled.outcome {
            Outcome::Built(stored) => stored,
            Outcome::Skipped(_) => continue,
            Outcome::Rejected(_) | Outcome::Failed(_) => return None,
        };
        let old_key = old_keys.get(&compiled.key);
        pack.entries
            .entry(*old_key.unwrap_or(&compiled.key))
            .or_insert_with(|| Entry {
                bundle: loaded.id.clone(),
                program: compiled.program.clone(),
                stored: stored.clone(),
                is_version_1: old_key.is_some(),
            });
    }
    Some(pack)
}
