//! Makes a finished binary, and describes one that is stored.
//!
//! ```text
//! stored = postcard(About) packed
//! ```

use serde::{Deserialize, Serialize};

use crate::c::markers::SourceMap;
use crate::codec::{self, FormatError};
use crate::confirm::{Contradiction, Source};
use crate::driver::{CallError, Context, Device, Program};
use crate::kernel_info::KernelInfo;
use crate::key::Digest;
use crate::vendor::{Vendor, nvidia};

/// How far a binary has been taken. A higher grade serves wherever a lower one does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Grade {
    /// As the driver handed it to an application, which could not wait for more.
    Fetched,
    /// Machine code that an application made and loaded back.
    Warmed,
    /// Made in a worker: also prepared for its work-groups and free of this machine's paths.
    /// Only these are embedded.
    Shippable,
}

/// What is known about a stored binary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct About {
    /// The digest of its device's identity.
    pub device: Digest,
    /// Its grade.
    pub grade: Grade,
    /// The compiler's log, so that warnings survive a cache hit.
    pub log: String,
    /// Its kernels; empty for [`Grade::Fetched`].
    pub kernels: Vec<KernelInfo>,
    /// The launchers that its compiler has contradicted.
    pub contradictions: Vec<Contradiction>,
}

/// A compressed binary with its description.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    /// The description.
    pub about: About,
    /// The binary, for [`codec::unpack`].
    pub packed: Vec<u8>,
}

impl Stored {
    /// The stored form.
    pub fn to_bytes(&self) -> Vec<u8> {
        [&codec::encode(&self.about)[..], &self.packed].concat()
    }

    /// Reads the stored form.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError> {
        let (about, packed) = codec::decode(bytes)?;
        codec::unpacked_size(packed)?;
        let packed = packed.to_vec();
        Ok(Self { about, packed })
    }
}

/// A source build that failed.
#[derive(Clone, Debug)]
pub struct BuildFailure {
    /// The call that failed.
    pub error: CallError,
    /// The compilers' logs, with locations in the original files.
    pub log: String,
}

/// Builds `source` for `devices`, and returns the program, its log and what it contradicts.
pub fn build_source(
    context: &Context,
    devices: &[Device],
    source: &Source,
    options: &str,
) -> Result<(Program, String, Vec<Contradiction>), BuildFailure> {
    let build = |text: &[u8]| build_text(context, devices, text, options);
    let confirmed = source.confirm(build, |it| it.error.is_rejection().then_some(&it.log));
    confirmed.map(|((program, log), contradictions)| (program, log, contradictions))
}

fn build_text(
    context: &Context,
    devices: &[Device],
    text: &[u8],
    options: &str,
) -> Result<(Program, String), BuildFailure> {
    let program = Program::from_source(context, text).map_err(|error| BuildFailure {
        error,
        log: String::new(),
    })?;
    let built = program.build(devices, options);
    let mut logs: Vec<_> = devices.iter().map(|&device| program.log(device)).collect();
    logs.dedup();
    let mut log = logs.join("\n").trim().to_owned();
    if log.contains(':') {
        log = SourceMap::new(text).restore(&log);
    }
    match built {
        Ok(()) => Ok((program, log)),
        Err(error) => Err(BuildFailure { error, log }),
    }
}

/// Why [`finish`] has no binary.
#[derive(Debug, thiserror::Error)]
pub enum FinishError {
    /// The source did not build.
    #[error("{}", .0.error)]
    Build(BuildFailure),
    /// A call failed after it did.
    #[error(transparent)]
    Call(#[from] CallError),
    /// The driver has no binary to give.
    #[error("the driver gives no binary")]
    Empty,
    /// The driver does not take its own binary back.
    #[error("the driver's binary does not load back: {0}")]
    LoadBack(CallError),
    /// The binary loads back with other kernels than its source has.
    #[error("the driver's binary loads back with other kernels")]
    OtherKernels,
}

/// A finished binary, not yet compressed.
pub struct Finished {
    /// Its bytes.
    pub binary: Vec<u8>,
    /// The compiler's log.
    pub log: String,
    /// Its kernels.
    pub kernels: Vec<KernelInfo>,
    /// The launchers that its compiler has contradicted.
    pub contradictions: Vec<Contradiction>,
}

/// One program to finish for one device.
pub struct Order<'a> {
    /// The device, which is the only one in `context`.
    pub device: Device,
    /// Its context.
    pub context: &'a Context,
    /// Its vendor.
    pub vendor: Vendor,
    /// The flattened source.
    pub source: &'a Source,
    /// The compiler options.
    pub options: &'a str,
    /// Whether this process is a worker, which owns its driver's cache.
    pub in_worker: bool,
    /// Whether to stop at the driver's own binary, which on NVIDIA is PTX.
    pub keep_intermediate: bool,
}

/// Compiles a program to machine code and proves that the result loads.
pub fn finish(order: &Order) -> Result<Finished, FinishError> {
    let &Order {
        device,
        context,
        options,
        ..
    } = order;
    let wants_cubin = order.vendor == Vendor::Nvidia && !order.keep_intermediate;
    let take_cached = || {
        (wants_cubin && order.in_worker)
            .then(nvidia::take_cached_cubin)
            .flatten()
    };
    // Whatever is there now belongs to something else.
    take_cached();
    let built = build_source(context, &[device], order.source, options);
    let (program, log, contradictions) = built.map_err(FinishError::Build)?;
    let kernels = program.kernels()?;
    let (_, own) = program.binaries()?.pop().ok_or(FinishError::Empty)?;

    let load_back = |binary: Vec<u8>| {
        let loaded = Program::from_binaries(context, &[device], &[&binary], options);
        let found = loaded
            .and_then(|it| it.kernels())
            .map_err(FinishError::LoadBack)?;
        let is_same = found
            .iter()
            .map(|it| &it.name)
            .eq(kernels.iter().map(|it| &it.name));
        is_same.then_some(binary).ok_or(FinishError::OtherKernels)
    };
    let link = || {
        wants_cubin
            .then(|| nvidia::link_cubin(device, &own, options))
            .flatten()
    };
    let cubin = take_cached().and_then(|cubin| load_back(cubin).ok());
    let binary = match cubin.or_else(|| load_back(link()?).ok()) {
        Some(cubin) => cubin,
        None => load_back(own)?,
    };
    Ok(Finished {
        binary,
        log,
        kernels,
        contradictions,
    })
}
