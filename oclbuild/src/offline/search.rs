//! Finds the files of a compiler.

use std::cell::RefCell;
use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::OfflineError;

/// Where to look for compilers. Every path is absolute.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Search {
    /// The folders of `OCLBUILD_TOOLS`.
    pub tools: Vec<PathBuf>,
    /// The folders of `PATH` and `LD_LIBRARY_PATH`.
    pub path: Vec<PathBuf>,
    /// Every path that this search and its clones have tried. A build reruns when one appears.
    #[serde(skip)]
    pub tried: Rc<RefCell<Vec<PathBuf>>>,
}

/// The folders below which packages are installed. They are searched last.
const PREFIXES: &[&str] = &["/usr/local", "/usr"];

impl Search {
    pub fn new(tools: Vec<PathBuf>, path: Vec<PathBuf>) -> Self {
        let tried = Rc::default();
        Self { tools, path, tried }
    }

    /// Every file or folder with one of `names` in the folders of `OCLBUILD_TOOLS`. If there is
    /// none, the search goes on in the search path, the vendor's `prefixes` and the system's.
    pub(super) fn find(
        &self,
        names: &[String],
        subfolders: &[&str],
        prefixes: &[&str],
    ) -> Vec<PathBuf> {
        let found = self.find_in(&self.tools, names, subfolders);
        if !found.is_empty() {
            return found;
        }
        let mut usual = self.path.clone();
        usual.extend(prefixes.iter().chain(PREFIXES).map(PathBuf::from));
        self.find_in(&usual, names, subfolders)
    }

    /// Looks in each of `roots`, in its `subfolders`, and in those of its `usr`, which is where an
    /// unpacked Debian package has them.
    fn find_in(&self, roots: &[PathBuf], names: &[String], subfolders: &[&str]) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for root in roots {
            let mut folders = vec![root.clone()];
            for base in [root, &root.join("usr")] {
                folders.extend(subfolders.iter().map(|it| base.join(it)));
            }
            for folder in folders {
                paths.extend(names.iter().map(|it| folder.join(it)));
            }
        }
        self.tried.borrow_mut().extend_from_slice(&paths);
        paths.retain(|it| it.exists());
        paths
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
