//! The vendors' compilers that need no card.
//!
//! [`Toolchain::find`] and [`Toolchain::compile`] load or start a vendor's code and write into the
//! folder that they are given, so they belong in a worker.

mod amd;
mod intel;
mod nvidia;
mod options;
mod tools;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use self::tools::Search;
use crate::architecture::{Architecture, GpuVendor, Release};

/// An architecture together with the compiler that serves it. It holds no path, so that two
/// machines with the same compiler make the same binaries under the same keys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OfflineTarget {
    /// The cards that its binaries run on.
    pub architecture: Architecture,
    /// The compiler's name and version, in enough detail to tell any two compilers apart.
    pub compiler: String,
    /// The oldest driver that is as new as that compiler.
    pub oldest_driver: Release,
}

/// What a compiler made of one text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    /// What `clCreateProgramWithBinary` takes.
    pub binary: Vec<u8>,
    /// The compiler's warnings.
    pub log: String,
    /// The names of the kernels, sorted.
    pub kernels: Vec<String>,
}

/// Why an offline compiler gave no binary.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum OfflineError {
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Programs {
    Nvidia(nvidia::Nvvm),
    Intel(intel::Ocloc),
    Amd(amd::Clang),
}

/// One vendor's compiler as it was found on this machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Toolchain {
    /// Every architecture that it can compile for, oldest first.
    pub targets: Vec<OfflineTarget>,
    programs: Programs,
}

impl Toolchain {
    /// Finds the compiler of `vendor`, and proves that it runs.
    pub fn find(vendor: GpuVendor, search: &Search, scratch: &Path) -> Result<Self, OfflineError> {
        match vendor {
            GpuVendor::Nvidia => nvidia::find(search, scratch),
            GpuVendor::Intel => intel::find(search, scratch),
            GpuVendor::Amd => amd::find(search, scratch),
        }
    }

    /// The fewest targets that cover every card which it knows.
    pub fn cover(&self) -> Vec<&OfflineTarget> {
        match self.programs {
            Programs::Nvidia(_) => nvidia::cover(&self.targets),
            Programs::Intel(_) | Programs::Amd(_) => self.targets.iter().collect(),
        }
    }

    /// The files that it consists of, for reports and for noticing an update.
    pub fn files(&self) -> Vec<&Path> {
        match &self.programs {
            Programs::Nvidia(it) => it.files(),
            Programs::Intel(it) => it.files(),
            Programs::Amd(it) => it.files(),
        }
    }

    /// Compiles `text` for one of its targets. The same input always gives the same bytes.
    pub fn compile(
        &self,
        architecture: &Architecture,
        text: &[u8],
        options: &str,
        scratch: &Path,
    ) -> Result<Output, OfflineError> {
        let name = &architecture.name;
        let mut output = match &self.programs {
            Programs::Nvidia(it) => it.compile(name, text, options, scratch),
            Programs::Intel(it) => it.compile(name, text, options, scratch),
            Programs::Amd(it) => it.compile(name, text, options, scratch),
        }?;
        output.kernels.sort_unstable();
        Ok(output)
    }

    /// Those of the macros `names` that it defines for `architecture` under `options`.
    pub fn defined(
        &self,
        architecture: &Architecture,
        names: &[String],
        options: &str,
        scratch: &Path,
    ) -> Result<Vec<String>, OfflineError> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        // NVIDIA's compiler cannot list its macros, so each one decides whether a kernel exists.
        let test = |name| format!("#ifdef {name}\nkernel void has_{name}(void) {{}}\n#endif\n");
        let text: String = names.iter().map(test).collect();
        let kernels = self
            .compile(architecture, text.as_bytes(), options, scratch)?
            .kernels;
        let found = kernels.iter().filter_map(|it| it.strip_prefix("has_"));
        Ok(found.map(str::to_owned).collect())
    }
}

/// How to install the compiler of `vendor`, as a sentence without its full stop.
pub fn how_to_install(vendor: GpuVendor) -> &'static str {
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
