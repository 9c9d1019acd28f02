//! The variables of this process, read once and then passed around as a value.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// The variables that are set and not empty.
#[derive(Clone, Debug, Default)]
pub struct Environment(pub Vec<(String, OsString)>);

impl Environment {
    /// The variable that turns an executable into a worker before its `main` runs.
    pub const WORKER: &str = "OCLBUILD_INTERNAL_WORKER";
    /// The variable that has a build script read its sources again, for a development reload.
    pub const RELOAD: &str = "OCLBUILD_INTERNAL_RELOAD";

    /// Reads this process's variables.
    pub fn read() -> Self {
        let set = std::env::vars_os().filter(|it| !it.1.is_empty());
        Self(
            set.filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
                .collect(),
        )
    }

    /// The value of `name`. On Windows, names have no case.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        let is_it = |own: &str| own == name || cfg!(windows) && own.eq_ignore_ascii_case(name);
        self.0.iter().find(|it| is_it(&it.0)).map(|it| &*it.1)
    }

    /// The value as a path.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(Into::into)
    }

    /// The value without the blanks around it, or nothing.
    pub fn text(&self, name: &str) -> String {
        self.get(name)
            .unwrap_or_default()
            .to_string_lossy()
            .trim()
            .to_owned()
    }
}
