//! Every call into OpenCL that the build, the runtime and the command line tool make.

mod card;
mod compiler;
mod device;
mod library;
mod program;

use std::fmt;

pub use self::compiler::InProcess;
pub use self::device::{DeviceId, list};
pub use self::library::{is_in_executable, loader_file};
pub use self::program::{ClProgram, Context};

/// An OpenCL call that failed.
#[derive(Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{call} failed with {} ({code})", self.code_name())]
pub struct CallError {
    /// The function, such as `clBuildProgram`.
    pub call: &'static str,
    /// The code that it returned.
    pub code: i32,
}

impl CallError {
    /// The name of the code, such as `CL_BUILD_PROGRAM_FAILURE`.
    pub fn code_name(&self) -> &'static str {
        cl3::error_codes::error_text(self.code)
    }

    /// Whether the driver ran short of something, which says nothing against its input.
    pub fn is_transient(&self) -> bool {
        use cl3::error_codes::{CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES};
        matches!(self.code, CL_OUT_OF_HOST_MEMORY | CL_OUT_OF_RESOURCES)
    }

    /// Whether the compiler turned down the source or the options.
    pub fn is_rejection(&self) -> bool {
        use cl3::error_codes::{CL_BUILD_PROGRAM_FAILURE, CL_INVALID_BUILD_OPTIONS};
        matches!(
            self.code,
            CL_BUILD_PROGRAM_FAILURE | CL_INVALID_BUILD_OPTIONS
        )
    }
}

impl fmt::Debug for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// For `map_err`: names the call behind a code.
pub fn failed(call: &'static str) -> impl Fn(i32) -> CallError {
    move |code| CallError { call, code }
}

/// A driver's bytes as readable text: no NULs, and no control codes for a terminal to obey.
pub fn readable(bytes: &[u8]) -> String {
    let is_noise = |character: char| character.is_control() && !matches!(character, '\n' | '\t');
    let text = String::from_utf8_lossy(bytes).replace(is_noise, "");
    text.trim_end().to_owned()
}
