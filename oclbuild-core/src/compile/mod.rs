//! The one interface of all compilers, and the one path on which a binary is compiled and stored.

mod confirm;
pub mod opencl;
pub mod probe;
pub mod vendor;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::opencl::{CallError, ClProgram};
use crate::cache::{Cache, FileType};
use crate::format::entry;
use crate::model::{Anchors, Binary, Contradiction, Digest, Source};

/// How far a compiler is to take a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Emit {
    /// To a program that can be launched, with no binary.
    Program,
    /// To such a program, and to the driver's binary where that costs nothing more.
    ProgramAndFreeBinary,
    /// To its log and its kernels. They come in a [`Binary`] that has no bytes.
    Diagnostics,
    /// To the driver's own binary, verified, even where that is an intermediate form.
    Intermediate,
    /// To verified machine code.
    MachineCode,
}

/// One thing to compile.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// The text and its assertions.
    pub source: Source,
    /// The compiler options.
    pub options: String,
    /// Local sizes to prepare, for drivers that compile at first launch.
    pub work_groups: Vec<[u32; 3]>,
    /// What to make.
    pub emit: Emit,
}

/// What a compiler has made.
#[derive(Default)]
pub struct Output {
    /// The built program, if the compiler runs in this process.
    pub program: Option<ClProgram>,
    /// A binary for each of the compiler's targets that gave one.
    pub binaries: Vec<Binary>,
    /// The launchers that it did not confirm.
    pub contradictions: Vec<Contradiction>,
}

/// Why a compiler has made nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum CompileError {
    /// The compiler turned down the source or the options.
    #[error("the compiler rejects it")]
    Rejected {
        /// What `clBuildProgram` returned.
        code: i32,
        /// The log, with locations in the original files.
        log: String,
    },
    /// The device grants no context, perhaps because another process has its only one.
    #[error("{0}")]
    NoContext(String),
    /// The program needs this, which the cards of an architecture or their offline compiler lack.
    #[error("it lacks {0}")]
    Lacks(String),
    /// The driver failed, or has no binary that it takes back.
    #[error("{0}")]
    Failed(String),
    /// The compiler was stopped after this long.
    #[error("the driver timed out after {0:?}; OCLBUILD_TIMEOUT sets the limit")]
    TimedOut(Duration),
    /// The compiler's process died, in this way.
    #[error("the driver crashed ({0})")]
    Crashed(String),
    /// The compiler's files cannot be written, which is no fault of the program or the driver.
    #[error("{0}")]
    Disk(String),
    /// A call into a driver in this process failed. A worker reports this as [`Self::Failed`].
    #[error(transparent)]
    #[serde(skip)]
    Call(#[from] CallError),
}

/// Something that turns source into binaries: a driver in this process, or one in a worker.
pub trait Compiler {
    /// Carries out `job`, and has the assertions of its source confirmed.
    fn compile(&self, job: &Job) -> Result<Output, CompileError>;
}

/// Has `compiler` carry out `job`, and stores each binary under the key that `keys` pairs with its
/// target. Also returns the number of binaries that were stored.
pub fn compile_and_store(
    compiler: &dyn Compiler,
    job: &Job,
    cache: Option<&Cache>,
    keys: &[(Digest, Digest)],
) -> Result<(Output, usize), CompileError> {
    let mut output = compiler.compile(job)?;
    for Binary { info, .. } in &mut output.binaries {
        info.anchors = Anchors::new(&info.log, &job.source.text);
    }
    let store = |binary: &Binary| {
        let (cache, (_, key)) = (cache?, keys.iter().find(|it| it.0 == binary.info.target)?);
        // Another process may have stored a better one meanwhile.
        let is_outdone = cache
            .binary(key)
            .is_ok_and(|it| it.info.provenance > binary.info.provenance);
        (!is_outdone && cache.put(FileType::Binary, key, &entry::encode(binary))).then_some(())
    };
    let stored = output.binaries.iter().filter_map(store).count();
    Ok((output, stored))
}
