//! What a worker does for the offline compilers, and the requests that have it do so.

use std::path::{Path, PathBuf};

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

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// The answer is a [`Found`].
    Find(GpuVendor, Search),
    /// The answer is the target's `Identity`.
    Identify(Toolchain, OfflineTarget),
    /// This comes with a job, and the answer is a `Binary`.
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

/// Carries out one request. A worker's current folder is its own.
pub(crate) fn serve(request: &[u8], job: Option<Job>) -> Result<Vec<u8>, CompileError> {
    let scratch = Path::new(".");
    Ok(match (codec::decode(request).map_err(failed)?.0, job) {
        (Request::Find(vendor, search), _) => {
            let found = Toolchain::find(vendor, &search, scratch);
            codec::encode::<Found>(&found.map_err(|it| (it.to_string(), search.tried.take())))
        }
        (Request::Identify(toolchain, target), _) => {
            let newest = target
                .identity(&[])
                .opencl_c
                .pop()
                .map(|it| format!("-cl-std=CL{it}"));
            let (names, options) = (capabilities::known(), newest.unwrap_or_default());
            let defined = toolchain.defined(&target.architecture, &names, &options, scratch)?;
            codec::encode(&target.identity(&defined))
        }
        (Request::Compile(toolchain, identity), Some(job)) => {
            codec::encode(&compile(&toolchain, &identity.into(), &job, scratch)?)
        }
        (Request::Compile(..), None) => return Err(failed("the request has no job")),
    })
}

fn failed(cause: impl ToString) -> CompileError {
    CompileError::Failed(cause.to_string())
}

fn compile(
    toolchain: &Toolchain,
    target: &Device,
    job: &Job,
    scratch: &Path,
) -> Result<Binary, CompileError> {
    let offline = target.identity.offline_target();
    let architecture = &offline
        .ok_or_else(|| failed("it is no target"))?
        .architecture;
    let restore = |text: &[u8], log: String| match Vendor::of(&target.identity).name_in_logs {
        Some(name) if log.contains(name) => SourceMap::new(text).restore(&log, name),
        _ => log,
    };
    let build = |text: &[u8]| match toolchain.compile(architecture, text, &job.options, scratch) {
        Ok(output) => Ok((restore(text, output.log), output.kernels, output.binary)),
        Err(OfflineError::Rejected(log)) => Err(OfflineError::Rejected(restore(text, log)).into()),
        Err(error) => Err(error.into()),
    };
    let ((log, kernels, bytes), contradictions) = job.source.confirm(build)?;

    // The target's identity denies every macro that it was not asked about, which must be true.
    let tested = capabilities::tested(&job.source.text, &job.options);
    let unknown = &tested - &capabilities::known();
    if let Some(name) = toolchain
        .defined(architecture, &unknown, "-cl-std=CL1.2", scratch)?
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
