//! `oclbuild prune`: deletes the records that a build reports as stale.

use std::fs;
use std::path::{Path, PathBuf};

use oclbuild::stages::{Jobs, RECORDS};
use serde_json::json;

use crate::answer::{Answer, Result, Status};
use crate::input::{Input, has_settings_in_code};
use crate::terminal::{count, printable};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// The folder of records [default: oclbuild-recorded, in the crate or else here]
    #[arg(long, value_name = "DIR")]
    records: Option<PathBuf>,
}

pub fn run(Arguments { input, records }: &Arguments) -> Result<Answer> {
    if has_settings_in_code(&input.path) {
        return Err(Status::Usage.because(
            "settings made in build.rs may decide which records are stale; name the built executable",
        ));
    }
    let (bundles, faults) = input.read(&Jobs::new(None))?;
    faults.conclude()?;
    // One crate's stale record is often another's good one.
    let crate_of = |id: &str| id.split('/').next().unwrap_or_default().to_owned();
    if bundles
        .iter()
        .any(|it| crate_of(&it.id) != crate_of(&bundles[0].id))
    {
        let cause = "it holds the bundles of several crates; choose one with --bundle";
        return Err(Status::Usage.because(format!("cannot use {}: {cause}", input.path.display())));
    }
    let folder = match records {
        Some(folder) => folder.clone(),
        None if input.path.is_dir() => input.path.join(RECORDS),
        None => RECORDS.into(),
    };
    let (mut text, mut deleted) = (String::new(), Vec::new());
    for owned in &bundles {
        for (file, cause) in owned.bundle().stale_records()? {
            let path = folder.join(&file);
            // An executable says what to delete, so it must not reach outside the folder.
            if Path::new(&file).file_name() != Some(file.as_ref()) || !path.is_file() {
                continue;
            }
            fs::remove_file(&path).map_err(|error| {
                Status::File.because(format!("cannot delete {}: {error}", path.display()))
            })?;
            text += &(printable(&format!("deleted {file}: {cause}")) + "\n");
            deleted.push(json!({ "file": file, "reason": cause }));
        }
    }
    text += &format!(
        "{}: {} deleted\n",
        folder.display(),
        count(deleted.len(), "record")
    );
    Ok(Answer::new(text, json!({ "deleted": deleted })))
}
