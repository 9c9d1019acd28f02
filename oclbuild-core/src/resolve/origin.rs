//! Where a program came from, and why not from somewhere quicker.

use std::fmt;

use crate::cache::Unusable;
use crate::compile::opencl::CallError;
use crate::format::codec::FormatError;
use crate::model::Difference;

/// Where a program came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// A binary in the executable.
    Embedded,
    /// A binary in the disk cache.
    Cache {
        /// Why no embedded binary was used.
        embedded: Miss,
    },
    /// Its source, which the driver compiled.
    Source {
        /// Why no embedded binary was used.
        embedded: Miss,
        /// Why no cached binary was used.
        cache: Miss,
    },
}

/// Why one place had no binary to use.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Miss {
    /// The executable was built with no binary for any device.
    NoBinaries,
    /// Its binaries are for other devices. These fields differ from the most similar one's.
    OtherDevice(Vec<Difference>),
    /// It has binaries only for architectures, and none of those covers this device, which is named.
    NoTarget(String),
    /// The binary for the device's architecture may not be used.
    UnfitTarget {
        /// The architecture, such as `nvidia:sm_80`.
        target: String,
        /// The reason, in words.
        cause: String,
    },
    /// The binary is an intermediate form, such as PTX, and the cache has the device's own.
    Intermediate,
    /// There is none for this program on this device.
    Absent,
    /// The program was made or changed at run time.
    MadeAtRunTime,
    /// The program reads files that are not ours to hash, so no key can stand for it.
    ReadsFiles,
    /// `OCLBUILD_FROM_SOURCE` or `Settings::from_source` is set.
    FromSource,
    /// There is no cache.
    NoCache(Unusable),
    /// The binary was damaged, and the driver never saw it.
    Damaged(FormatError),
    /// The driver refused the binary.
    Refused(CallError),
    /// The driver refused the binary at an earlier start.
    RefusedBefore,
    /// Earlier starts died while loading the binary, so it is set aside for a while.
    CrashedBefore,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Embedded => write!(f, "Embedded"),
            Self::Cache { embedded } => write!(f, "Cache (embedded: {embedded})"),
            Self::Source { embedded, cache } => {
                write!(f, "Source (embedded: {embedded}; cache: {cache})")
            }
        }
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoBinaries => write!(f, "built without binaries"),
            Self::OtherDevice(differences) => {
                write!(f, "built for another device")?;
                differences.iter().try_for_each(|it| write!(f, ", {it}"))
            }
            Self::NoTarget(device) => write!(f, "no target covers {device}"),
            Self::UnfitTarget { target, cause } => write!(f, "{target} does not fit: {cause}"),
            Self::Intermediate => write!(f, "only an intermediate form is embedded"),
            Self::Absent => write!(f, "no binary of this program for this device"),
            Self::MadeAtRunTime => write!(f, "made at run time"),
            Self::ReadsFiles => write!(f, "the program reads files that cannot be hashed"),
            Self::FromSource => write!(f, "source was asked for"),
            Self::NoCache(why) => write!(f, "{why}"),
            Self::Damaged(error) => write!(f, "bad binary, {error}"),
            Self::Refused(error) => write!(f, "the driver refused the binary, {error}"),
            Self::RefusedBefore => write!(f, "the driver refused the binary at an earlier start"),
            Self::CrashedBefore => write!(f, "earlier starts died while loading the binary"),
        }
    }
}
