//! Tells Cargo exactly what the output depends on.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use oclbuild_core::Environment;

use super::warn;
use crate::analyze::{Analysis, is_hidden};

/// The variables and paths whose change must rerun the build script.
pub(super) struct Watch<'a> {
    pub environment: &'a Environment,
    root: PathBuf,
    out_dir: PathBuf,
    variables: BTreeSet<String>,
    paths: BTreeSet<PathBuf>,
    binary_sources: BTreeSet<PathBuf>,
}

impl<'a> Watch<'a> {
    pub fn new(root: &Path, out_dir: &Path, environment: &'a Environment) -> Self {
        Self {
            environment,
            root: root.to_owned(),
            out_dir: out_dir.to_owned(),
            variables: BTreeSet::new(),
            paths: BTreeSet::new(),
            binary_sources: BTreeSet::new(),
        }
    }

    /// Reads a variable, and reruns the build when it changes. Empty counts as unset.
    pub fn variable(&mut self, name: &str) -> Option<String> {
        self.variables.insert(name.to_owned());
        Some(self.environment.text(name)).filter(|it| !it.is_empty())
    }

    /// Watches files or whole folders, which need not exist.
    pub fn paths(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        // What the build script wrote itself is always newer than its last run.
        let paths = paths.into_iter().map(|path| self.root.join(path));
        self.paths
            .extend(paths.filter(|path| !path.starts_with(&self.out_dir)));
    }

    /// Watches what only supplies binaries, such as packs and drivers. Binaries are keyed, so a
    /// missed change costs only speed, and a missing one is never worth a rerun at every build.
    pub fn binary_sources(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.binary_sources
            .extend(paths.into_iter().map(|path| self.root.join(path)));
    }

    /// Watches the kernel folders, and every place where an include was looked for.
    pub fn sources(&mut self, analysis: &Analysis) {
        for folder in &analysis.folders {
            if !analysis.disk.holds_output(folder) {
                self.paths([folder.clone()]);
            } else if !folder.starts_with(&self.out_dir) {
                // Cargo can only watch a folder whole, and this one changes with every build.
                let below = fs::read_dir(folder)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|it| it.path());
                self.paths(
                    below.filter(|it| {
                        it.is_dir() && !is_hidden(it) && !analysis.disk.holds_output(it)
                    }),
                );
            }
        }
        self.paths(analysis.disk.consulted());
    }

    /// Whether Cargo can watch `folder`, which it does whole, without finding it changed each time.
    fn is_quiet(&self, folder: &Path) -> bool {
        let both = folder
            .canonicalize()
            .ok()
            .zip(self.out_dir.canonicalize().ok());
        both.is_some_and(|(folder, out_dir)| !out_dir.starts_with(folder))
    }

    /// Also watches the symbolic links on the way to each path. Cargo sees only the time of the file
    /// at the end, which may be old after a link is pointed elsewhere. It sees a link's own time
    /// only in a folder that it watches.
    fn add_links(&mut self) {
        let mut to_visit = Vec::from_iter(self.paths.iter().cloned());
        let mut seen = BTreeSet::new();
        seen.extend(self.root.ancestors().map(Path::to_owned));
        while let Some(path) = to_visit.pop() {
            // Links at the top, such as `/lib`, are the system's own.
            let Some(parent) = path.parent().filter(|it| it.parent().is_some()) else {
                continue;
            };
            if !seen.insert(path.clone()) {
                continue;
            }
            to_visit.push(parent.to_owned());
            if let Ok(target) = path.read_link() {
                to_visit.extend(parent.canonicalize().map(|it| it.join(target)));
                let folder = if path.is_dir() { &path } else { parent };
                if self.is_quiet(folder) {
                    self.paths([folder.to_owned()]);
                }
            }
        }
    }

    /// Prints the directives. `links` is a folder of ours for watching what does not exist.
    pub fn emit(mut self, links: &Path) {
        for name in &self.variables {
            println!("cargo:rerun-if-env-changed={name}");
        }
        self.add_links();
        let mut missing = Vec::new();
        let mut folder: Option<&Path> = None;
        for path in self.paths.union(&self.binary_sources) {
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
        // Only Cargo sets this. Bazel and Nix run build scripts themselves, and refuse an output
        // with links that lead nowhere.
        let is_cargo = self.environment.get("CARGO_MAKEFLAGS").is_some();
        if is_cargo && link_all(&missing, links).is_ok() {
            self.directive(links);
            return;
        }
        // Windows lets few users make links. A new file also changes the folder above it.
        let mut substitutes = BTreeSet::new();
        for path in missing.into_iter().filter(|it| self.paths.contains(*it)) {
            let above = path.ancestors().find(|it| it.exists());
            let substitute = above.filter(|it| self.is_quiet(it)).unwrap_or(path);
            substitutes.insert(substitute.to_owned());
        }
        for path in &substitutes {
            self.directive(path);
            if is_cargo && !path.exists() {
                warn(&format!(
                    "every build reruns this step until {} exists, as links cannot be made here",
                    path.display()
                ));
            }
        }
    }

    /// Watches `path`, or if a directive cannot spell it, the nearest folder that one can.
    fn directive(&self, path: &Path) -> bool {
        let relative = path
            .strip_prefix(&self.root)
            .ok()
            .filter(|_| path != self.root);
        let spellings = relative
            .unwrap_or(path)
            .ancestors()
            .filter_map(Path::to_str);
        let mut spellings = spellings.filter(|it| !it.is_empty() && !it.contains(char::is_control));
        spellings
            .next()
            .inspect(|it| println!("cargo:rerun-if-changed={it}"))
            .is_some()
    }
}

/// Fills the folder `links` with a link to each `missing` path.
///
/// Cargo reruns on every build if a watched path is missing. In a watched folder, however, it
/// passes over a link that leads nowhere, and notices when the link comes to lead somewhere.
fn link_all(missing: &[&Path], links: &Path) -> std::io::Result<()> {
    if links.exists() {
        fs::remove_dir_all(links)?;
    }
    fs::create_dir(links)?;
    let mut options = fs::File::options();
    #[cfg(unix)]
    use std::os::unix::fs::symlink;
    #[cfg(windows)]
    use std::os::windows::fs::{OpenOptionsExt, symlink_file as symlink};
    // `FILE_FLAG_BACKUP_SEMANTICS`, without which a folder cannot be opened.
    #[cfg(windows)]
    options.write(true).custom_flags(0x0200_0000);
    for (number, path) in missing.iter().enumerate() {
        symlink(path, links.join(number.to_string()))?;
    }
    options
        .read(true)
        .open(links)?
        .set_modified(std::time::UNIX_EPOCH)
}
