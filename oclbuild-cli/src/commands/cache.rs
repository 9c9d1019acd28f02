//! `oclbuild cache`: looks at and tidies this user's cache.

use std::time::Duration;

use oclbuild_core::Environment;
use oclbuild_core::cache::{self, Absent, Cache, CacheFile, FileType};
use serde_json::json;

use crate::answer::{Answer, Result, Status};
use crate::machine;
use crate::terminal::{self, count, size, table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show where the cache is, and how full
    Stats,
    /// Check every entry, and delete the damaged ones
    Verify,
    /// Delete the least recently used entries, and what dead processes left
    Prune {
        /// Keep at most this much, such as 500M [default: the cache's limit]
        #[arg(long, value_parser = |it: &str| cache::parse_size(it).ok_or("expected a size such as 500M"))]
        size: Option<u64>,
        /// Also delete what has not been used for this many days
        #[arg(long, value_name = "DAYS")]
        older_than: Option<u32>,
    },
    /// Delete every entry
    Clear,
    /// Copy the binaries that a store lacks to it
    #[cfg(feature = "remote")]
    Push(super::transfer::Push),
    /// Copy the binaries for this machine's devices from a store
    #[cfg(feature = "remote")]
    Pull(super::transfer::Pull),
}

pub fn run(command: &Command, environment: &Environment) -> Result<Answer> {
    let cache = &machine::required_cache(environment)?;
    Ok(match command {
        Command::Stats => stats(cache),
        Command::Verify => verify(cache),
        Command::Prune { size, older_than } => {
            let age = older_than.map(|days| Duration::from_hours(u64::from(days) * 24));
            let is_old =
                |it: &CacheFile| age.is_some_and(|age| it.used.elapsed().is_ok_and(|it| it >= age));
            delete(cache, is_old, size.unwrap_or(cache.limit()))
        }
        Command::Clear => delete(cache, |_| true, u64::MAX),
        #[cfg(feature = "remote")]
        Command::Push(push) => push.run(cache)?,
        #[cfg(feature = "remote")]
        Command::Pull(pull) => pull.run(cache, environment)?,
    })
}

fn stats(cache: &Cache) -> Answer {
    let files = cache.files();
    let folder = cache.folder().to_string_lossy();
    let total = files.iter().map(|it| it.size).sum();
    let mut json = json!({ "folder": folder, "size": total, "limit": cache.limit() });
    let mut rows = Vec::new();
    for (name, types) in [
        ("binaries", &[FileType::Binary][..]),
        (
            "notes",
            &[
                FileType::Refused,
                FileType::Crashed,
                FileType::Loading,
                FileType::Passed,
                FileType::Tuning,
            ],
        ),
        ("unfinished", &[FileType::Temporary]),
    ] {
        let own = || files.iter().filter(|it| types.contains(&it.file_type));
        let (number, bytes) = (own().count(), own().map(|it| it.size).sum());
        rows.push(vec![name.to_owned(), number.to_string(), size(bytes)]);
        json[name] = json!({ "count": number, "size": bytes });
    }
    let (total, limit) = (size(total), size(cache.limit()));
    Answer::new(
        format!("{folder}: {total} of {limit}\n{}", table(&rows)),
        json,
    )
}

fn verify(cache: &Cache) -> Answer {
    let mut entries = cache.files();
    entries.retain(|it| it.file_type == FileType::Binary);
    let [mut sound, mut damaged, mut unreadable] = [0; 3];
    for entry in terminal::progress("Verifying", entries.len()).wrap_iter(entries.iter()) {
        // Reading deletes a damaged entry, with a warning that names it.
        match cache.export(entry.file_type, &entry.key) {
            Ok(_) => sound += 1,
            Err(Absent::Damaged(_)) => damaged += 1,
            Err(Absent::NoEntry) => {
                unreadable += usize::from(cache.path(entry.file_type, &entry.key).exists());
            }
        }
    }
    let mut answer = Answer::new(
        format!("{sound} sound, {damaged} damaged and deleted, {unreadable} unreadable\n"),
        json!({ "sound": sound, "damaged": damaged, "unreadable": unreadable }),
    );
    if damaged + unreadable > 0 {
        answer.status = Status::File;
    }
    answer
}

/// Deletes the files that `is_unwanted` picks, then the least recently used beyond `keep` bytes.
fn delete(cache: &Cache, is_unwanted: impl Fn(&CacheFile) -> bool, keep: u64) -> Answer {
    let mut answer = Answer::default();
    let (mut files, mut bytes) = (0, 0);
    // A temporary file or a marker of a load may be in use by a running process.
    let is_idle = |it: &CacheFile| !matches!(it.file_type, FileType::Temporary | FileType::Loading);
    for file in cache
        .files()
        .iter()
        .filter(|it| is_idle(it) && is_unwanted(it))
    {
        let path = cache.path(file.file_type, &file.key);
        if cache.remove(file.file_type, &file.key) {
            (files, bytes) = (files + 1, bytes + file.size);
        } else if path.exists() {
            answer.add_error(Status::File, &format!("cannot delete {}", path.display()));
        }
    }
    let swept = cache.sweep(keep);
    let (files, bytes) = (files + swept.0, bytes + swept.1);
    answer.text = format!("deleted {}, {}\n", count(files, "file"), size(bytes));
    answer.json = json!({ "deleted": files, "size": bytes });
    answer
}
