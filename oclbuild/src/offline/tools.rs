//! Runs the programs of a compiler, and moves their input and output.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use super::OfflineError;
use oclbuild_core::compile::opencl::readable;

/// The variables that a compiler may see. Any other might change its code without changing the key.
const INHERITED: &[&str] = &["PATH", "LD_LIBRARY_PATH", "SystemRoot"];

/// A command for `program` that keeps its temporary files in the worker's own current folder.
pub(super) fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    let inherited = INHERITED
        .iter()
        .filter_map(|name| Some((name, env::var_os(name)?)));
    command
        .env_clear()
        .envs(inherited)
        .envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, ".")))
        .stdin(Stdio::null());
    command
}

/// Runs `command` and returns all that it printed. A failure is a rejection of the input if
/// `is_rejection` says so of its exit code and output.
pub(super) fn run(
    command: &mut Command,
    is_rejection: fn(i32, &str) -> bool,
) -> Result<String, OfflineError> {
    let program = Path::new(command.get_program()).display().to_string();
    let output = command.output();
    let output =
        output.map_err(|error| OfflineError::Tool(format!("cannot run {program}: {error}")))?;
    let log = readable(&[output.stdout, output.stderr].concat());
    match output.status.code() {
        Some(0) => Ok(log),
        Some(code) if is_rejection(code, &log) => Err(OfflineError::Rejected(log)),
        _ => Err(OfflineError::Tool(format!(
            "{program} failed ({}): {log}",
            output.status
        ))),
    }
}

/// What `program` prints for `arguments`.
pub(super) fn ask(program: &Path, arguments: &[&str]) -> Result<String, OfflineError> {
    run(command(program).args(arguments), |_, _| false)
}

/// Writes a compiler's input.
pub(super) fn write(path: &str, bytes: &[u8]) -> Result<(), OfflineError> {
    let failed = |error| OfflineError::Tool(format!("cannot write {path}: {error}"));
    fs::write(path, bytes).map_err(failed)
}

/// Reads one of a compiler's files.
pub(super) fn read(path: &Path) -> Result<Vec<u8>, OfflineError> {
    let failed = |error| OfflineError::Tool(format!("cannot read {}: {error}", path.display()));
    fs::read(path).map_err(failed)
}

/// Reads a compiler's output and removes it, so that it cannot pass for the next one's.
pub(super) fn take(path: &str) -> Result<Vec<u8>, OfflineError> {
    let bytes = read(path.as_ref())?;
    let failed = |error| OfflineError::Tool(format!("cannot remove {path}: {error}"));
    fs::remove_file(path).map_err(failed)?;
    Ok(bytes)
}

/// `log` without the lines for which `is_noise` holds.
pub(super) fn without(log: &str, is_noise: fn(&str) -> bool) -> String {
    let lines: Vec<_> = log.lines().filter(|line| !is_noise(line)).collect();
    lines.join("\n").trim().to_owned()
}
