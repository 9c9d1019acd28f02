//! `oclbuild targets`: each target, the cards that it covers, and whether its compiler is here.

use oclbuild::stages::{Jobs, OfflineCompilers, Workers};
use oclbuild_core::Environment;
use oclbuild_core::model::architecture::{GpuVendor, OfflineTarget};
use serde_json::{Value, json};

use crate::answer::{Answer, Result};
use crate::terminal::table;

pub fn run(environment: &Environment) -> Result<Answer> {
    let jobs = &Jobs::new(None);
    let workers = &Workers::new(jobs.most(), None, None, environment)?;
    let compilers = OfflineCompilers {
        workers,
        jobs,
        environment,
    };
    let found = jobs.map(&GpuVendor::ALL, |it| compilers.find(*it));
    let (mut texts, mut vendors) = (Vec::new(), Vec::new());
    for (vendor, found) in GpuVendor::ALL.into_iter().zip(found) {
        let toolchain = found.as_ref().ok();
        let files = toolchain.iter().flat_map(|it| it.files());
        let files = Vec::from_iter(files.map(|it| it.to_string_lossy()));
        let problem = found.as_ref().err().map(|it| &it.message);
        let cover = toolchain.map(|it| it.cover()).unwrap_or_default();
        let heading = ["target", "compiler", "oldest driver", "cards"];
        let (mut rows, mut targets) = (vec![heading.map(String::from).to_vec()], Vec::new());
        for architecture in vendor.architectures() {
            let mut known = toolchain.iter().flat_map(|it| &it.targets);
            let target = known.find(|it| it.architecture == architecture);
            let is_default = target.is_some_and(|it| cover.contains(&it));
            rows.push(vec![
                format!("{architecture}{}", if is_default { " *" } else { "" }),
                target.map_or("none", |_| "found").to_owned(),
                target
                    .map(OfflineTarget::oldest_driver_name)
                    .unwrap_or_default(),
                architecture.cards(),
            ]);
            let unknown =
                || json!({ "name": architecture.to_string(), "cards": architecture.cards() });
            let mut json = target.map_or_else(unknown, target_json);
            (json["found"], json["default"]) = (json!(target.is_some()), json!(is_default));
            targets.push(json);
        }
        let state = match (problem, cover.first()) {
            (None, Some(first)) => format!("{}, in {}", first.compiler, files.join(" and ")),
            _ => problem.cloned().unwrap_or_default(),
        };
        texts.push(format!("{vendor}: {state}\n{}", table(&rows)));
        vendors.push(json!({ "name": vendor.name(), "files": files, "problem": problem, "targets": targets }));
    }
    texts.push("A vendor's name alone stands for the targets marked *.\n".to_owned());
    Ok(Answer::new(texts.join("\n"), json!({ "vendors": vendors })))
}

/// A target, as every command's JSON shows it.
pub fn target_json(target: &OfflineTarget) -> Value {
    json!({
        "name": target.architecture.to_string(),
        "cards": target.architecture.cards(),
        "compiler": target.compiler,
        "oldest_driver": target.oldest_driver_name(),
    })
}

/// The cards and drivers that the binaries of `target` serve, and who made them, on one line.
pub fn coverage(target: &OfflineTarget) -> String {
    let (cards, driver) = (target.architecture.cards(), target.oldest_driver_name());
    format!(
        "covers {cards}, with a driver from {driver} on; made by {}",
        target.compiler
    )
}
