//! `oclbuild check`: every program against every device and target.

use std::ffi::OsString;
use std::process::Command;

use oclbuild::stages::{Message, Outcome, Report};
use oclbuild_core::Environment;
use oclbuild_core::compile::{CompileError, Emit};
use oclbuild_core::resolve::Shipped;
use serde_json::{Value, json};

use super::devices::identity_json;
use crate::answer::{Answer, Result, Status};
use crate::input::OwnedBundle;
use crate::machine::{Targets, Work};
use crate::messages::{self, Package};
use crate::terminal::table;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    work: Work,
    #[command(flatten)]
    targets: Targets,
    /// How to print the diagnostics
    #[arg(
        long,
        value_enum,
        value_name = "FORMAT",
        default_value = "human",
        conflicts_with = "json"
    )]
    message_format: Format,
    /// A command to run first, such as `cargo check --message-format=json`, for editors that take only one
    #[arg(last = true, value_name = "COMMAND", conflicts_with = "json")]
    first: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// With the lines of source, followed by a table
    Human,
    /// One line each, as FILE:LINE:COLUMN: SEVERITY: MESSAGE
    Short,
    /// One JSON object each, as Cargo prints them
    Json,
}

/// Runs `command` to its end, with our own output as its output.
fn run_first(command: &[OsString]) -> Result<Status> {
    let Some((program, arguments)) = command.split_first() else {
        return Ok(Status::Success);
    };
    match Command::new(program).args(arguments).status() {
        Ok(status) if status.success() => Ok(Status::Success),
        Ok(_) => Ok(Status::Source),
        Err(error) => {
            Err(Status::Usage.because(format!("cannot run {}: {error}", program.display())))
        }
    }
}

pub fn run(arguments: &Arguments, environment: &Environment) -> Result<Answer> {
    let first = run_first(&arguments.first)?;
    let checked = check(arguments, environment);
    if arguments.message_format == Format::Human {
        let mut answer = checked?.0;
        answer.status = answer.status.max(first);
        return Ok(answer);
    }
    let (status, messages, bundles) = match checked {
        Ok((answer, report, bundles)) => (answer.status, report.messages(), bundles),
        Err(failure) if failure.parts.is_empty() => (
            failure.status,
            vec![Message::error(&failure.message)],
            Vec::new(),
        ),
        Err(failure) => (failure.status, failure.parts, Vec::new()),
    };
    let (status, root) = (status.max(first), arguments.work.input.crate_folder()?);
    let locate = |name: &str| {
        let path = bundles.first().map_or(name.as_ref(), |it| it.path(name));
        Some(root.join(path)).filter(|it| it.is_file())
    };
    let mut text = match arguments.message_format {
        Format::Json if !messages.is_empty() => {
            Package::in_folder(&root).json_lines(&messages, &locate)
        }
        _ => messages::short(&messages, &locate),
    };
    // Where Cargo has run first, it has written this line itself.
    if arguments.message_format == Format::Json && arguments.first.is_empty() {
        let last = json!({ "reason": "build-finished", "success": status == Status::Success });
        text += &format!("{last}\n");
    }
    Ok(Answer {
        status,
        ..Answer::new(text, json!({}))
    })
}

/// The answer for a person, with the diagnostics in it and the bundles that they are about.
fn check(
    Arguments { work, targets, .. }: &Arguments,
    environment: &Environment,
) -> Result<(Answer, Report, Vec<OwnedBundle>)> {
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
    // Programs that could not even be read get a row too. Those occur only when the input is a
    // crate's folder, which has just one bundle.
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
            passed += &format!("passed over {name}: {reason}\n");
            others.push(json!({ "name": name, "reason": reason }));
        }
    }
    results.report.append(faults);
    let devices: Value = machine.identities().map(identity_json).collect();
    let answer = results.answer(
        format!("{legend}\n{}{passed}", table(&rows)),
        json!({ "devices": devices, "programs": programs, "passed_over": others }),
    );
    let report = results.report;
    Ok((answer, report, bundles))
}
