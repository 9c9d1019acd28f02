//! `oclbuild inspect`: what is stored, and whether this machine would use it. Nothing is compiled.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use oclbuild::stages::packs::{self, Pack};
use oclbuild::stages::{Jobs, LocalDevice};
use oclbuild_core::Environment;
use oclbuild_core::cache::Quarantine;
use oclbuild_core::format::codec;
use oclbuild_core::model::{Device, Difference, Identity, Unit};
use oclbuild_core::resolve::{self, Miss, Origin, Query, Resolver, Shipped};
use serde_json::{Value, json};

use super::devices::identity_json;
use super::targets::{coverage, target_json};
use crate::answer::{Answer, Result, Status};
use crate::input::{Input, OwnedBundle};
use crate::machine::{self, Choice, Machine};
use crate::terminal::{count, size, table};

#[derive(clap::Args)]
#[command(mut_arg("path", |it| it.help("A crate's folder, a built executable or library, or a pack")))]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    choice: Choice,
}

pub fn run(Arguments { input, choice }: &Arguments, environment: &Environment) -> Result<Answer> {
    let local = || match Machine::open(choice, Jobs::new(None), environment) {
        Ok(machine) => machine.devices,
        Err(failure) => {
            log::warn!("{}", failure.message);
            Vec::new()
        }
    };
    if is_pack(&input.path) {
        let pack = packs::read(&input.path).map_err(|it| Status::File.because(it))?;
        return Ok(show_pack(&pack, &local()));
    }
    let (bundles, faults) = input.read(&Jobs::new(None))?;
    faults.conclude()?;
    let (mut answer, mut packs) = (Answer::default(), Vec::new());
    for path in packs::files_in(&input.path.join(packs::FOLDER)) {
        match packs::read(&path) {
            Ok(pack) => packs.push(pack),
            Err(error) => answer.add_error(Status::File, &error.to_string()),
        }
    }
    let (local, cache) = (local(), machine::optional_cache(environment));
    let quarantine = cache.as_ref().ok().map(Quarantine::open);
    let (mut texts, mut list) = (Vec::new(), Vec::new());
    for owned in &bundles {
        let shipped = match input.path.is_dir() {
            true => packs::shipped(&packs, &owned.bundle())?,
            false => Shipped::Bundle(owned.bundle()),
        };
        // Each is the resolver that an application would have on that device.
        let resolver = |it: &LocalDevice| Resolver {
            shipped: shipped.clone(),
            cache: cache.as_ref().map_err(|why| Miss::NoCache(why.clone())),
            quarantine: quarantine.as_ref(),
            ban: resolve::ban(&it.device.identity, None, environment),
        };
        let local = Vec::from_iter(local.iter().map(|it| (it, resolver(it))));
        let (text, json) = show_bundle(owned, &shipped, &local)?;
        texts.push(text);
        list.push(json);
    }
    (answer.text, answer.json) = (texts.join("\n"), json!({ "bundles": list }));
    Ok(answer)
}

/// Whether `path` is a pack, by its ending or its first bytes. Those bytes may be what is damaged.
fn is_pack(path: &Path) -> bool {
    let mut start = [0; Pack::MAGIC.len()];
    let read = |start: &mut [u8]| File::open(path)?.read_exact(start);
    path.is_file()
        && ((path.extension()).is_some_and(|it| it.eq_ignore_ascii_case(packs::ENDING))
            || read(&mut start).is_ok() && start == Pack::MAGIC)
}

/// How a device of this machine compares with the most similar of `stored`.
fn compare<'a>(
    device: &LocalDevice,
    stored: impl Iterator<Item = &'a Identity>,
) -> (String, Value) {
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
    // If the names differ then nearly every field does, so the text shows only the names.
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

fn show_pack(pack: &Pack, local: &[LocalDevice]) -> Answer {
    let identity = &pack.device.identity;
    let mut entries: Vec<_> = pack.entries.iter().collect();
    entries.sort_by_key(|(_, it)| (&it.bundle, &it.program));
    let mut rows = vec![
        ["bundle", "program", "size", "kernels"]
            .map(String::from)
            .to_vec(),
    ];
    let mut list = Vec::new();
    for (key, entry) in entries {
        let kernels = Vec::from_iter(entry.binary.info.kernels.iter().map(|it| &*it.name));
        let bytes = entry.binary.compressed.len() as u64;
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
    if let Some(target) = identity.offline_target() {
        let text = format!(
            "pack for {identity}, which {}\n\n{}",
            coverage(&target),
            table(&rows)
        );
        return Answer::new(
            text,
            json!({ "target": target_json(&target), "entries": list }),
        );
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

/// The word for where an application would get `unit` from, and what its `origin()` would say.
fn origin(unit: &Unit, local: &LocalDevice, resolver: &Resolver) -> (&'static str, String) {
    let (device, card) = (&local.device, local.listing.card.as_ref());
    if let Some(lacking) = unit.unmet(&device.identity) {
        return ("skipped", format!("it lacks {lacking}"));
    }
    let check = |it: resolve::Candidate| codec::decompress(&it.compressed).map_err(Miss::Damaged);
    let (_, origin) = resolver.resolve(
        &Query {
            card,
            ..Query::new(unit, device)
        },
        check,
    );
    let word = match origin {
        Origin::Embedded => "embedded",
        Origin::Cache { .. } => "cache",
        _ => "source",
    };
    (word, origin.to_string())
}

/// The report on one bundle: its binaries, how each `local` device compares, and its programs.
fn show_bundle(
    owned: &OwnedBundle,
    shipped: &Shipped,
    local: &[(&LocalDevice, Resolver)],
) -> Result<(String, Value)> {
    let stored = shipped.devices()?.into_iter().map(Device::from);
    let stored = BTreeMap::from_iter(stored.map(|it| (it.digest, it)));
    let only_shipped = Resolver::of(shipped.clone());
    let size_of = |unit: &Unit, device: &Device| {
        only_shipped
            .resolve(&Query::new(unit, device), |it| {
                Ok(it.compressed.len() as u64)
            })
            .0
    };
    let bundle = owned.bundle();
    let programs = bundle.units()?;
    let bytes = bundle.archive().bytes().len() as u64;
    let total = count(programs.len(), "program");
    let mut text = format!("bundle {}: {total}, {}\n", owned.id, size(bytes));

    // The number of binaries for `device` and their size, as text. They are also added to `json`.
    let tally = |device: &Device, json: &mut Value| {
        let sizes = Vec::from_iter(programs.iter().filter_map(|it| size_of(&it.1.unit, device)));
        let (number, bytes) = (sizes.len(), sizes.iter().sum());
        (json["binaries"], json["size"]) = (json!(number), json!(bytes));
        format!("{number} of {total}, {}", size(bytes))
    };
    let mut devices = Vec::new();
    for device @ Device { identity, .. } in stored.values() {
        let mut json = identity_json(identity);
        let (driver, tally) = (&identity.driver_version, tally(device, &mut json));
        text += &format!("binaries for {identity}, driver {driver}: {tally}\n");
        devices.push(json);
    }
    let stand_ins = Vec::from_iter(shipped.targets()?.into_iter().map(Device::from));
    let mut targets = Vec::new();
    for device in &stand_ins {
        let Some(target) = device.identity.offline_target() else {
            continue;
        };
        let mut json = target_json(&target);
        let (name, tally) = (&target.architecture, tally(device, &mut json));
        text += &format!("binaries for {name}: {tally}\n  {}\n", coverage(&target));
        targets.push(json);
    }

    let (mut heading, mut here) = (
        vec!["program".to_owned(), "binaries".to_owned()],
        Vec::new(),
    );
    for (number, (device, _)) in (1..).zip(local) {
        let (mut line, mut json) = compare(device, stored.values().map(|it| &it.identity));
        let fitting = device.listing.card.iter().flat_map(|it| it.architectures());
        let mut names = fitting.map(|it| it.to_string());
        let target = names.find(|name| stand_ins.iter().any(|it| it.identity.device_name == *name));
        let identity = &device.device.identity;
        match &target {
            _ if json["matches"] == true => {}
            Some(target) => line = format!("{identity}: has the architecture {target}\n"),
            None if stored.is_empty() && !stand_ins.is_empty() => {
                line = format!("{identity}: no target covers it\n")
            }
            None => {}
        }
        json["target"] = json!(target);
        text += &format!("[{number}] on this machine: {line}");
        heading.push(format!("[{number}]"));
        here.push(json);
    }
    heading.push("kernels".to_owned());

    let (mut rows, mut list) = (vec![heading], Vec::new());
    for (name, record) in &programs {
        let sizes = Vec::from_iter(stored.values().map(|it| size_of(&record.unit, it)));
        let origins = local
            .iter()
            .map(|(it, resolver)| origin(&record.unit, it, resolver));
        let (origins, reasons): (Vec<_>, Vec<_>) = origins.unzip();
        let kernels: Vec<_> = record.kernels.keys().map(String::as_str).collect();
        let of_targets = stand_ins.iter().filter_map(|it| size_of(&record.unit, it));
        let bytes = sizes.iter().flatten().copied().chain(of_targets).sum();
        let mut row = vec![(*name).to_owned(), size(bytes)];
        row.extend(origins.iter().map(|it| (*it).to_owned()));
        row.push(kernels.join(" "));
        rows.push(row);
        list.push(json!({ "name": name, "kernels": kernels, "sizes": sizes, "origins": origins, "reasons": reasons }));
    }
    let json = json!({
        "id": owned.id,
        "size": bytes,
        "devices": devices,
        "targets": targets,
        "this_machine": here,
        "programs": list,
    });
    Ok((format!("{text}\n{}", table(&rows)), json))
}
