//! What the user asked for, in `oclbuild.toml` or through the builder, not yet checked.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use oclbuild_core::cache;
use serde::{Deserialize, Serialize};

use super::{Condition, Profiles, When};

/// Which binaries a build embeds. `OCLBUILD_PRECOMPILE` overrides the choice made in the crate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Precompile {
    /// Those in packs, and those for this machine's devices where that works.
    #[default]
    Auto,
    /// As `Auto`, and a missing binary is an error.
    Require,
    /// None, but one device compiles each program far enough to report its errors and warnings.
    Check,
    /// None: only source is embedded.
    Never,
    /// Those in packs. No driver or cache is opened, and a stale pack is an error.
    Locked,
}

/// A value, and where `oclbuild.toml` gives it if it does.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Given<T> {
    pub value: T,
    pub span: Option<Range<usize>>,
}

impl<T> From<T> for Given<T> {
    fn from(value: T) -> Self {
        Self { value, span: None }
    }
}

/// What can be said for all programs as well as for one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Flags {
    pub std: Option<Given<String>>,
    pub options: Vec<Given<String>>,
    pub defines: Vec<Given<(String, String)>>,
}

/// One of the parts that are joined to make a program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Part {
    File(Given<PathBuf>),
    Text(String),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ProgramConfig {
    /// A program's name, or a pattern of names.
    pub name: Given<String>,
    pub is_pattern: bool,
    pub parts: Vec<Part>,
    pub flags: Flags,
    /// A device must meet one alternative of each.
    pub requires: Vec<Given<Vec<Condition>>>,
    pub work_groups: Vec<Given<Vec<u32>>>,
    pub parameters: Vec<Given<String>>,
    pub matrix: Vec<Given<(String, Vec<String>)>>,
    pub when: Vec<When>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Config {
    pub name: Option<String>,
    pub config: Option<PathBuf>,
    pub dirs: Vec<Given<PathBuf>>,
    pub include: Vec<Given<PathBuf>>,
    pub exclude: Vec<Given<String>>,
    pub endings: Vec<Given<String>>,
    /// In the order in which they apply: the file's, then the builder's.
    pub file_flags: Flags,
    pub flags: Flags,
    pub programs: Vec<ProgramConfig>,
    pub targets: Vec<Given<String>>,
    /// The builder's, which win, and the file's.
    pub profiles: Profiles,
    pub file_profiles: Profiles,
    pub timeout: Option<Duration>,
    pub reload: Option<bool>,
    pub launchers: Option<bool>,
    pub cache: cache::CacheSettings,
}

/// A setting that cannot be used.
pub(crate) struct BadSetting {
    pub cause: String,
    pub span: Option<Range<usize>>,
}

impl<T> Given<T> {
    /// Another value that is given in the same place.
    pub fn with<U>(&self, value: U) -> Given<U> {
        let span = self.span.clone();
        Given { value, span }
    }

    pub fn refuse(&self, cause: impl ToString) -> BadSetting {
        BadSetting {
            cause: cause.to_string(),
            span: self.span.clone(),
        }
    }
}
