//! The errors of this crate.

use crate::{CallError, FormatError, NotAProgram, SourceError};

/// The result of every call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What can go wrong. `Debug` prints the message, so that `main` can return it.
#[derive(thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum Error {
    /// An OpenCL call failed.
    #[error(transparent)]
    OpenCl(#[from] CallError),
    /// The driver could not build a program from source.
    #[error("cannot build the program `{program}` for {device}: {error}\n{log}")]
    Build {
        program: String,
        device: String,
        error: CallError,
        /// The driver's log, with locations in the original files.
        log: String,
    },
    /// Source given at run time is faulty or past a limit.
    #[error(transparent)]
    Source(#[from] SourceError),
    /// No device of the library has what the program `requires`.
    #[error("the program `{program}` requires {requirement}, which {device} lacks")]
    Unsupported {
        program: String,
        requirement: String,
        device: String,
    },
    /// No program has this name.
    #[error("there is no program `{name}`{}", suggestion(.nearest))]
    UnknownProgram {
        name: String,
        nearest: Option<String>,
    },
    /// A `.cl` file has this name, but is no program of its own.
    #[error("`{name}` is not a program of its own: {reason}")]
    NotAProgram { name: String, reason: NotAProgram },
    /// No kernel has this name.
    #[error("there is no kernel `{name}`{}", suggestion(.nearest))]
    UnknownKernel {
        name: String,
        nearest: Option<String>,
    },
    /// The source has this kernel, under a condition that does not hold here.
    #[error("the kernel `{name}` of the program `{program}` is not compiled in on {device}")]
    KernelNotOnDevice {
        name: String,
        program: String,
        device: String,
    },
    /// Several programs hold a kernel of this name.
    #[error(
        "the kernel `{name}` is in the programs `{}`; take it from one with Library::program",
        .programs.join("` and `")
    )]
    AmbiguousKernel { name: String, programs: Vec<String> },
    /// A program made at run time was given the name of an embedded one.
    #[error("`{0}` is the name of an embedded program")]
    NameTaken(String),
    /// A template was asked for without some of its parameters.
    #[error(
        "the program `{program}` is a template; give Library::specialize a value for {}",
        .missing.join(", ")
    )]
    MissingParameters {
        program: String,
        missing: Vec<String>,
    },
    /// A define or an option given at run time cannot be used.
    #[error("{0}")]
    Define(String),
    /// A typed launcher does not fit the kernel.
    #[error("the typed launcher does not fit the kernel `{kernel}`: {cause}")]
    Signature { kernel: String, cause: String },
    /// The arguments or the geometry of a typed launch are wrong.
    #[error("cannot launch `{kernel}`: {cause}")]
    Launch { kernel: &'static str, cause: String },
    /// Tuning found no winner.
    #[error("cannot tune `{name}`: {cause}")]
    Tuning { name: String, cause: String },
    /// No device fits. The message lists the devices that there are.
    #[error("{0}")]
    NoDevice(String),
    /// A development reload was refused, and the old program stays in use.
    #[error("cannot reload: {0}")]
    Reload(String),
    /// The executable itself is damaged.
    #[error("cannot read the embedded bundle: {0}")]
    Bundle(#[from] FormatError),
}

impl Error {
    /// The OpenCL call and code behind this error, if there is one.
    pub fn call(&self) -> Option<CallError> {
        match self {
            Self::OpenCl(error) | Self::Build { error, .. } => Some(*error),
            _ => None,
        }
    }
}

impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

/// `error` as one line of a log, however much a compiler or a driver had to say.
pub(crate) fn for_log(error: &dyn std::fmt::Display) -> String {
    oclbuild_core::one_line(&error.to_string(), 320)
}

fn suggestion(nearest: &Option<String>) -> String {
    nearest
        .as_ref()
        .map_or_else(String::new, |name| format!("; the nearest is `{name}`"))
}

/// The one of `known` that `name` was most likely meant to be.
pub(crate) fn nearest(name: &str, known: impl Iterator<Item = impl AsRef<str>>) -> Option<String> {
    let name: String = name.to_lowercase().chars().take(256).collect();
    let distance = |it: &str| strsim::osa_distance(&name, &it.to_lowercase());
    known
        .min_by_key(|it| distance(it.as_ref()))
        .map(|it| it.as_ref().to_owned())
}
