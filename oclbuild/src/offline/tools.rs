//! Finds the files of a compiler and runs its programs.

use std::cell::RefCell;
use std::env::{self, consts::EXE_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::OfflineError;
use oclbuild_core::compile::opencl::readable;

/// Where to look for compilers. Every path is absolute.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Search {
    /// The folders of `OCLBUILD_TOOLS`.
    pub tools: Vec<PathBuf>,
    /// The folders of `PATH` and `LD_LIBRARY_PATH`.
    pub path: Vec<PathBuf>,
    /// Every path that it and its clones have tried.
    #[serde(skip)]
    pub tried: Rc<RefCell<Vec<PathBuf>>>,
}

/// Where packages install below. `Search` tries these last.
const PREFIXES: &[&str] = &["/usr/local", "/usr"];

impl Search {
    pub fn new(tools: Vec<PathBuf>, path: Vec<PathBuf>) -> Self {
        let tried = Rc::default();
        Self { tools, path, tried }
    }

    /// The paths that exist among `names` in the `subfolders` of each of the user's folders. If
    /// there are none, the same for the search path, the vendor's own `prefixes` and the system's.
    pub(super) fn find(
        &self,
        names: &[String],
        subfolders: &[&str],
        prefixes: &[&str],
    ) -> Vec<PathBuf> {
        let below = |folders: &[PathBuf]| -> Vec<PathBuf> {
            let folders = folders.iter().flat_map(|folder| {
                let inner = subfolders.iter().map(|it| folder.join(it));
                let unpacked = subfolders.iter().map(|it| folder.join("usr").join(it));
                [folder.clone()].into_iter().chain(inner).chain(unpacked)
            });
            let paths = folders.flat_map(|folder| names.iter().map(move |it| folder.join(it)));
            let paths = paths.inspect(|it| self.tried.borrow_mut().push(it.clone()));
            paths.filter(|it| it.exists()).collect()
        };
        let found = below(&self.tools);
        if !found.is_empty() {
            return found;
        }
        let prefixes = prefixes.iter().chain(PREFIXES).map(PathBuf::from);
        below(
            &self
                .path
                .iter()
                .cloned()
                .chain(prefixes)
                .collect::<Vec<_>>(),
        )
    }

    /// Like [`Self::find`], for programs.
    pub(super) fn programs(&self, names: &[&str], prefixes: &[&str]) -> Vec<PathBuf> {
        let names: Vec<_> = names.iter().map(|it| format!("{it}{EXE_SUFFIX}")).collect();
        let mut found = self.find(&names, &["bin"], prefixes);
        found.retain(|it| it.is_file());
        found
    }
}

/// The first success of `try_one` among `candidates`, or else the first failure. `what` names the
/// thing that is missing if there are no candidates.
pub(super) fn first_working<T>(
    candidates: Vec<PathBuf>,
    what: &str,
    try_one: impl Fn(&Path) -> Result<T, OfflineError>,
) -> Result<T, OfflineError> {
    let mut failure = None;
    for path in candidates {
        match try_one(&path) {
            Ok(found) => return Ok(found),
            Err(error) => {
                failure.get_or_insert(format!("{} is of no use: {error}", path.display()))
            }
        };
    }
    Err(OfflineError::Tool(
        failure.unwrap_or_else(|| format!("{what} was not found")),
    ))
}

/// The variables that a compiler may see. Any other might change its code without changing the key.
const INHERITED: &[&str] = &["PATH", "LD_LIBRARY_PATH", "SystemRoot"];

/// A command for `program` that runs in `scratch` and keeps its temporary files there.
pub(super) fn command(program: &Path, scratch: &Path) -> Command {
    let mut command = Command::new(program);
    let inherited = INHERITED
        .iter()
        .filter_map(|name| Some((name, env::var_os(name)?)));
    command
        .env_clear()
        .envs(inherited)
        .envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, ".")))
        .current_dir(scratch)
        .stdin(Stdio::null());
    command
}

/// Runs `command` and returns all that it printed. A failure is a rejection of the input if
/// `is_rejection` says so of its exit code and output.
pub(super) fn run(
    command: &mut Command,
    is_rejection: impl Fn(i32, &str) -> bool,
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
pub(super) fn ask(
    program: &Path,
    arguments: &[&str],
    scratch: &Path,
) -> Result<String, OfflineError> {
    run(command(program, scratch).args(arguments), |_, _| false)
}

/// Writes a compiler's input.
pub(super) fn write(path: &Path, bytes: &[u8]) -> Result<(), OfflineError> {
    let failed = |error| OfflineError::Tool(format!("cannot write {}: {error}", path.display()));
    fs::write(path, bytes).map_err(failed)
}

/// Reads one of a compiler's files.
pub(super) fn read(path: &Path) -> Result<Vec<u8>, OfflineError> {
    let failed = |error| OfflineError::Tool(format!("cannot read {}: {error}", path.display()));
    fs::read(path).map_err(failed)
}

/// Reads a compiler's output and removes it, so that it cannot pass for the next one's.
pub(super) fn take(path: &Path) -> Result<Vec<u8>, OfflineError> {
    let bytes = read(path)?;
    let failed = |error| OfflineError::Tool(format!("cannot remove {}: {error}", path.display()));
    fs::remove_file(path).map_err(failed)?;
    Ok(bytes)
}

/// `log` without the lines for which `is_noise` holds.
pub(super) fn without(log: &str, is_noise: impl Fn(&str) -> bool) -> String {
    let lines: Vec<_> = log.lines().filter(|line| !is_noise(line)).collect();
    lines.join("\n").trim().to_owned()
}
