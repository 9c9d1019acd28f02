//! The vendors' compilers that need no card.
//!
//! Finding a compiler and compiling both load or start a vendor's code and write into the current
//! folder, so both happen in a worker. `service.rs` is that side of it.

mod amd;
mod capabilities;
mod intel;
mod nvidia;
mod options;
mod search;
mod service;
mod tools;

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub(crate) use self::search::Search;
pub(crate) use self::service::{Found, Request, serve};
use oclbuild_core::model::architecture::{Architecture, GpuVendor, OfflineTarget};

/// What a compiler made of one text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Output {
    /// What `clCreateProgramWithBinary` takes.
    pub binary: Vec<u8>,
    /// The compiler's warnings.
    pub log: String,
    /// The names of the kernels, which [`Toolchain::compile`] sorts.
    pub kernels: Vec<String>,
}

/// Why an offline compiler gave no binary.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub(crate) enum OfflineError {
    /// The source has errors, which this log reports.
    #[error("{0}")]
    Rejected(String),
    /// The compiler would not treat this option as the card's driver does.
    #[error("the offline compiler cannot honour the option `{0}`")]
    Option(String),
    /// The program uses something that these cards lack, so it could not run on them in any form.
    #[error("these cards have no {0}")]
    Lacks(String),
    /// The compiler is missing, did not start, crashed or wrote something unreadable.
    #[error("{0}")]
    Tool(String),
}

/// The files of one vendor's compiler, and the code that drives them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Backend {
    Nvidia(nvidia::Nvvm),
    Intel(intel::Ocloc),
    Amd(amd::Clang),
}

/// One vendor's compiler as it was found on this machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Toolchain {
    /// Every architecture that it can compile for, oldest first.
    pub targets: Vec<OfflineTarget>,
    backend: Backend,
}

impl Toolchain {
    /// Finds the compiler of `vendor`, and proves that it runs.
    pub(crate) fn find(vendor: GpuVendor, search: &Search) -> Result<Self, OfflineError> {
        match vendor {
            GpuVendor::Nvidia => nvidia::find(search),
            GpuVendor::Intel => intel::find(search),
            GpuVendor::Amd => amd::find(search),
        }
    }

    /// The fewest targets that cover every card which it knows.
    pub fn cover(&self) -> Vec<&OfflineTarget> {
        match self.backend {
            Backend::Nvidia(_) => nvidia::cover(&self.targets),
            Backend::Intel(_) | Backend::Amd(_) => self.targets.iter().collect(),
        }
    }

    /// The files that it consists of, for reports and for noticing an update.
    pub fn files(&self) -> Vec<&Path> {
        match &self.backend {
            Backend::Nvidia(it) => it.files(),
            Backend::Intel(it) => it.files(),
            Backend::Amd(it) => it.files(),
        }
    }

    /// Compiles `text` for one of its targets. The same input always gives the same bytes.
    pub(crate) fn compile(
        &self,
        architecture: &Architecture,
        text: &[u8],
        options: &str,
    ) -> Result<Output, OfflineError> {
        let name = &architecture.name;
        let mut output = match &self.backend {
            Backend::Nvidia(it) => it.compile(name, text, options),
            Backend::Intel(it) => it.compile(name, text, options),
            Backend::Amd(it) => it.compile(name, text, options),
        }?;
        output.kernels.sort();
        // In PTX, a kernel that another one calls is declared before it is defined.
        output.kernels.dedup();
        Ok(output)
    }

    /// Asks the compiler which of the macros `names` it defines for `architecture`. Of `options`
    /// only the language version counts, since `-w` and `-Werror` would hide the answers.
    pub(crate) fn defined(
        &self,
        architecture: &Architecture,
        names: &BTreeSet<String>,
        options: &str,
    ) -> Result<Vec<String>, OfflineError> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let text = capabilities::questions(names.iter());
        let standard = options::standard(options.split_whitespace()).unwrap_or_default();
        match self.compile(architecture, text.as_bytes(), standard) {
            Err(OfflineError::Rejected(log)) => {
                capabilities::answers(&log).ok_or(OfflineError::Tool(log))
            }
            Err(error) => Err(error),
            Ok(_) => Err(OfflineError::Tool("the compiler ignores #error".into())),
        }
    }
}

/// How to install the compiler of `vendor`, as a sentence without its full stop.
pub(crate) fn how_to_install(vendor: GpuVendor) -> &'static str {
    match vendor {
        GpuVendor::Nvidia => nvidia::INSTALL,
        GpuVendor::Intel => intel::INSTALL,
        GpuVendor::Amd => amd::INSTALL,
    }
}

/// A program that any working compiler takes.
const SAMPLE: &[u8] = b"kernel void sample(global float *x) { *x = sin(*x); }\n";

/// The error for a binary that cannot be parsed.
fn unreadable(error: elf::ParseError) -> OfflineError {
    OfflineError::Tool(format!("the compiler's output is no ELF file: {error}"))
}
