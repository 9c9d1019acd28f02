//! `oclbuild prune`: deletes the records that a build reports as stale.

use std::fs;
use std::path::{Path, PathBuf};

use oclbuild::stages::{Jobs, RECORDS};
use oclbuild_core::format::bundle::crate_of;
use serde_json::json;

use crate::answer::{Answer, Result, Status};
use crate::input::Input;
use crate::terminal::{count, printable};

#[derive(clap::Args)]
#[command(mut_arg("path", |it| it.value_name("EXECUTABLE").help("A built executable or library").default_value(None).required(true)))]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// The folder of records
    #[arg(long, value_name = "DIR", default_value = RECORDS)]
    records: PathBuf,
}

pub fn run(
    Arguments {
        input,
        records: folder,
    }: &Arguments,
) -> Result<Answer> {
    if input.path.is_dir() {
        return Err(Status::Usage.because(
            "only a build knows which records are stale, since build.rs names programs too; name the built executable",
        ));
    }
    let (bundles, _) = input.read(&Jobs::new(None))?;
    // One crate's stale record is often another's good one.
    if bundles
        .iter()
        .any(|it| crate_of(&it.id) != crate_of(&bundles[0].id))
    {
        let cause = "it holds the bundles of several crates; choose one with --bundle";
        return Err(Status::Usage.because(format!("cannot use {}: {cause}", input.path.display())));
    }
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
