//! What a worker does for the offline compilers, and the requests that have it do so.

use std::path::PathBuf;

use oclbuild_core::c::markers::SourceMap;
use oclbuild_core::compile::vendor::Vendor;
use oclbuild_core::compile::{CompileError, Job};
use oclbuild_core::format::codec;
use oclbuild_core::model::architecture::{GpuVendor, OfflineTarget};
use oclbuild_core::model::{Anchors, Binary, BinaryInfo, Device, KernelInfo, Provenance};
use serde::{Deserialize, Serialize};

use super::{OfflineError, Search, Toolchain, capabilities};

/// `CL_BUILD_PROGRAM_FAILURE`, with which a driver would reject the same source.
const REJECTED: i32 = -11;

/// What a build asks of a worker.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Looks for a vendor's compiler. The answer is a [`Found`].
    Find(GpuVendor, Search),
    /// Asks a compiler about its capabilities. The answer is the target's `Identity`.
    Identify(Toolchain, OfflineTarget),
    /// Compiles the job that comes with the request. The answer is a `Binary`.
    Compile(Toolchain, oclbuild_core::model::Identity),
}

/// A compiler, or why there is none and the places where one was looked for.
pub(crate) type Found = Result<Toolchain, (String, Vec<PathBuf>)>;

impl From<OfflineError> for CompileError {
    fn from(error: OfflineError) -> Self {
        match error {
            OfflineError::Rejected(log) => Self::Rejected {
                code: REJECTED,
                log,
            },
            OfflineError::Lacks(what) => Self::Lacks(what),
            other => Self::Failed(other.to_string()),
        }
    }
}

/// Carries out one request, and returns the encoded answer.
pub(crate) fn serve(request: &[u8], job: Option<Job>) -> Result<Vec<u8>, CompileError> {
    Ok(match (codec::decode(request).map_err(failed)?.0, job) {
        (Request::Find(vendor, search), _) => {
            let found = Toolchain::find(vendor, &search);
            codec::encode::<Found>(&found.map_err(|it| (it.to_string(), search.tried.take())))
        }
        (Request::Identify(toolchain, target), _) => {
            let newest = target
                .identity(&[])
                .opencl_c
                .pop()
                .map(|it| format!("-cl-std=CL{it}"));
            let (names, options) = (capabilities::known(), newest.unwrap_or_default());
            let defined = toolchain.defined(&target.architecture, &names, &options)?;
            codec::encode(&target.identity(&defined))
        }
        (Request::Compile(toolchain, identity), Some(job)) => {
            codec::encode(&compile(&toolchain, &identity.into(), &job)?)
        }
        (Request::Compile(..), None) => return Err(failed("the request has no job")),
    })
}

fn failed(cause: impl ToString) -> CompileError {
    CompileError::Failed(cause.to_string())
}

fn compile(toolchain: &Toolchain, target: &Device, job: &Job) -> Result<Binary, CompileError> {
    let offline = target.identity.offline_target();
    let architecture = &offline
        .ok_or_else(|| failed("it is no target"))?
        .architecture;
    // Some compilers ignore `#line`, so their logs need the original files and lines put back.
    let restore = |text: &[u8], log: String| match Vendor::of(&target.identity).name_in_logs {
        Some(name) if log.contains(name) => SourceMap::new(text).restore(&log, name),
        _ => log,
    };
    let build = |text: &[u8]| match toolchain.compile(architecture, text, &job.options) {
        Ok(output) => Ok((restore(text, output.log), output.kernels, output.binary)),
        Err(OfflineError::Rejected(log)) => Err(OfflineError::Rejected(restore(text, log)).into()),
        Err(error) => Err(error.into()),
    };
    let ((log, kernels, bytes), contradictions) = job.source.confirm(build)?;

    // A target's identity covers only the known macros, and counts as lacking all others. If the
    // compiler does define such another one, a card without it would get the wrong branch.
    let tested = capabilities::tested(&job.source.text, &job.options);
    let (mut unknown, known) = (tested.clone(), capabilities::known());
    unknown.retain(|it| !known.contains(it));
    if let Some(name) = toolchain
        .defined(architecture, &unknown, &job.options)?
        .pop()
    {
        return Err(failed(format!(
            "the program tests {name}, which oclbuild cannot compare with a card's"
        )));
    }
    let kernel = |name| KernelInfo { name, args: None };
    let info = BinaryInfo {
        target: target.digest,
        provenance: Provenance::Shippable,
        log,
        anchors: Anchors::default(),
        kernels: kernels.into_iter().map(kernel).collect(),
        contradictions,
        tested: Vec::from_iter(tested),
    };
    let compressed = codec::compress(&bytes, crate::compress).map_err(failed)?;
    Ok(Binary { info, compressed })
}
