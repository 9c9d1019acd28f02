//! Tells Cargo exactly what the output depends on.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

use crate::plan::{Plan, is_hidden};

pub(super) struct Watch {
    root: PathBuf,
    out_dir: PathBuf,
    variables: BTreeSet<&'static str>,
    paths: BTreeSet<PathBuf>,
}

impl Watch {
    pub fn new(root: &Path, out_dir: &Path) -> Self {
        Self {
            root: root.to_owned(),
            out_dir: out_dir.to_owned(),
            variables: BTreeSet::new(),
            paths: BTreeSet::new(),
        }
    }

    /// Reads a variable, and reruns the build when it changes. Empty counts as unset.
    pub fn variable(&mut self, name: &'static str) -> Option<String> {
        self.variables.insert(name);
        let value = env::var_os(name)?.to_string_lossy().trim().to_owned();
        Some(value).filter(|it| !it.is_empty())
    }

    /// Variables that a driver reads.
    pub fn variables(&mut self, names: impl Iterator<Item = &'static str>) {
        self.variables.extend(names);
    }

    /// Files or whole folders, which need not exist.
    pub fn paths(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        // What the build script wrote itself is always newer than its last run.
        let paths = paths.into_iter().map(|path| self.root.join(path));
        self.paths
            .extend(paths.filter(|path| !path.starts_with(&self.out_dir)));
    }

    /// The kernel folders, and every place where an include was looked for.
    pub fn plan(&mut self, plan: &Plan) {
        for folder in &plan.folders {
            if !plan.disk.holds_output(folder) {
                self.paths([folder.clone()]);
            } else if !folder.starts_with(&self.out_dir) {
                // Cargo can only watch a folder whole, and this one changes with every build.
                let below = fs::read_dir(folder)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|it| it.path());
                self.paths(
                    below.filter(|it| it.is_dir() && !is_hidden(it) && !plan.disk.holds_output(it)),
                );
            }
        }
        self.paths(plan.disk.consulted());
    }

    /// Prints the directives. `links` is a folder of ours for watching what does not exist.
    pub fn emit(self, links: &Path) -> Result<()> {
        for name in &self.variables {
            println!("cargo::rerun-if-env-changed={name}");
        }
        let mut missing = Vec::new();
        let mut folder: Option<&Path> = None;
        for path in &self.paths {
            let is_covered = |folder| {
                path.strip_prefix(folder)
                    .is_ok_and(|rest| !rest.starts_with(".."))
            };
            if folder.is_some_and(is_covered) {
                continue;
            } else if !path.exists() {
                missing.push(path.as_path());
            } else if self.directive(path) && path.is_dir() {
                folder = Some(path);
            }
        }
        if !missing.is_empty() && cfg!(unix) {
            link_all(&missing, links)
                .with_context(|| format!("cannot fill {}", links.display()))?;
            self.directive(links);
        }
        Ok(())
    }

    /// Watches `path`, or if a directive cannot spell it, the nearest folder that one can.
    fn directive(&self, path: &Path) -> bool {
        let spellings = path
            .strip_prefix(&self.root)
            .unwrap_or(path)
            .ancestors()
            .filter_map(Path::to_str);
        let mut spellings = spellings.filter(|it| !it.is_empty() && !it.contains(char::is_control));
        spellings
            .next()
            .inspect(|it| println!("cargo::rerun-if-changed={it}"))
            .is_some()
    }
}

/// Cargo reruns on every build if a watched path is missing. In a watched folder, however, it
/// passes over a link that leads nowhere, and notices when the link comes to lead somewhere.
fn link_all(missing: &[&Path], links: &Path) -> std::io::Result<()> {
    if links.exists() {
        fs::remove_dir_all(links)?;
    }
    fs::create_dir(links)?;
    #[cfg(unix)]
    for (number, path) in missing.iter().enumerate() {
        std::os::unix::fs::symlink(path, links.join(number.to_string()))?;
    }
    #[cfg(not(unix))]
    let _ = missing;
    fs::File::open(links)?.set_modified(std::time::UNIX_EPOCH)
}
