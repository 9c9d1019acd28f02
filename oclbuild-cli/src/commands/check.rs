//! `oclbuild check`: every program against every device.

use oclbuild::tool::Outcome;
use serde_json::{Value, json};

use super::devices::identity_json;
use crate::answer::{Answer, Result, Status};
use crate::machine::{self, Work};
use crate::terminal::table;

pub fn run(work: &Work) -> Result<Answer> {
    let (bundles, machine) = work.open(machine::optional_cache())?;
    let mut results = machine.compile(&bundles, &|_, _| None, false)?;
    if machine.is_incomplete {
        results.status = Status::Driver;
    }

    // Names of devices are too long for headings.
    let (mut legend, mut heading) = (String::new(), vec!["program".to_owned()]);
    for (number, identity) in (1..).zip(machine.identities()) {
        legend += &format!("[{number}] {identity}\n");
        heading.push(format!("[{number}]"));
    }
    let (mut rows, mut programs) = (vec![heading], Vec::new());
    for cells in results.all.chunks(machine.devices.len()) {
        let (bundle, name) = (&cells[0].0.id, &cells[0].1.program);
        let mut row = vec![match bundles.len() {
            1 => name.clone(),
            _ => format!("{bundle}: {name}"),
        }];
        let mut outcomes = Vec::new();
        for (_, compiled) in cells {
            let (word, detail) = match &compiled.outcome {
                Outcome::Built(stored) => ("ok", &stored.about.log),
                Outcome::Skipped(lacking) => ("skipped", lacking),
                Outcome::Rejected(log) => ("error", log),
                Outcome::Failed(cause) => ("failed", cause),
            };
            row.push(match compiled.outcome {
                Outcome::Skipped(_) => format!("skipped (no {detail})"),
                _ => word.to_owned(),
            });
            outcomes.push(json!({ "outcome": word, "detail": detail }));
        }
        rows.push(row);
        programs.push(json!({ "bundle": bundle, "name": name, "results": outcomes }));
    }
    let devices: Value = machine.identities().map(identity_json).collect();
    Ok(results.answer(
        format!("{legend}\n{}", table(&rows)),
        json!({ "devices": devices, "programs": programs }),
    ))
}
