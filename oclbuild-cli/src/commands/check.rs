//! `oclbuild check`: every program against every device and target.

use oclbuild::stages::Outcome;
use oclbuild_core::Environment;
use oclbuild_core::compile::{CompileError, Emit};
use oclbuild_core::resolve::Shipped;
use serde_json::{Value, json};

use super::devices::identity_json;
use crate::answer::{Answer, Result, Status};
use crate::machine::{Targets, Work};
use crate::terminal::table;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    work: Work,
    #[command(flatten)]
    targets: Targets,
}

pub fn run(Arguments { work, targets }: &Arguments, environment: &Environment) -> Result<Answer> {
    let (bundles, faults, machine) = work.open(true, Some(targets), environment)?;
    let mut results = machine.compile(&bundles, |_| Ok(Shipped::Nothing), Emit::MachineCode)?;
    if machine.is_incomplete {
        results.status = Status::Driver;
    }

    let mut lines = Vec::new();
    for cells in results.all.chunks(machine.devices.len()) {
        let (bundle, name) = (&cells[0].0.id, cells[0].1.program);
        let cells = cells.iter().map(|(_, compiled)| match &compiled.outcome {
            Outcome::Built(binary, _) => ("ok", binary.info.log.clone()),
            Outcome::Skipped(lacking) => ("skipped", lacking.clone()),
            Outcome::Failed(CompileError::Rejected { log, .. }) => ("error", log.clone()),
            Outcome::Failed(cause) => ("failed", cause.to_string()),
        });
        lines.push((bundle, name, cells.collect()));
    }
    // Only a crate's folder has such faults, and it has one bundle.
    for (name, cause) in faults.failing_programs() {
        let cells = vec![("error", cause.to_owned()); machine.devices.len()];
        let place = lines.partition_point(|(_, other, _)| *other < name);
        lines.insert(place, (&bundles[0].id, name, cells));
        results.status = results.status.max(Status::Source);
    }

    // Names of devices are too long for headings.
    let (mut legend, mut heading) = (String::new(), vec!["program".to_owned()]);
    for (number, identity) in (1..).zip(machine.identities()) {
        legend += &format!("[{number}] {identity}\n");
        heading.push(format!("[{number}]"));
    }
    let (mut rows, mut programs) = (vec![heading], Vec::new());
    for (bundle, name, cells) in lines {
        let mut row = vec![match bundles.len() {
            1 => name.to_owned(),
            _ => format!("{bundle}: {name}"),
        }];
        let mut outcomes = Vec::new();
        for (word, detail) in cells {
            row.push(match word {
                "skipped" => format!("skipped (no {detail})"),
                _ => word.to_owned(),
            });
            outcomes.push(json!({ "outcome": word, "detail": detail }));
        }
        rows.push(row);
        programs.push(json!({ "bundle": bundle, "name": name, "results": outcomes }));
    }
    let (mut passed, mut others) = (String::new(), Vec::new());
    for bundle in bundles.iter().map(|it| it.bundle()) {
        let undefined = "its kernels all lie under macros that nothing defines, so it is built only when it is asked for";
        let mut reasons = Vec::new();
        for name in bundle.template_names() {
            let template = bundle.template(name)?.unwrap_or_default().template;
            let reason = match template.parameters.join(", ") {
                _ if !template.matrix.is_empty() => continue,
                list if list.is_empty() => undefined.to_owned(),
                list => format!("it is a template, which takes {list} from `specialize`"),
            };
            reasons.push((name, reason));
        }
        for name in bundle.other_names() {
            reasons.extend(bundle.not_a_program(name)?.map(|it| (name, it.to_string())));
        }
        for (name, reason) in reasons {
            passed += &format!("passed over {name}.cl: {reason}\n");
            others.push(json!({ "name": name, "reason": reason }));
        }
    }
    results.report.append(faults);
    let devices: Value = machine.identities().map(identity_json).collect();
    Ok(results.answer(
        format!("{legend}\n{}{passed}", table(&rows)),
        json!({ "devices": devices, "programs": programs, "passed_over": others }),
    ))
}
