//! GPU architectures: their names, and which of them fit a card. Nothing here does any I/O.

pub mod amd;
mod card;
pub mod intel;
pub mod nvidia;
mod target;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use self::card::{Card, Release, is_capability};
pub use self::target::{IMAGE_SUPPORT, OfflineTarget};
use super::{Device, Digest, Hasher, Unit};

/// The options that the probe is compiled and loaded with.
pub const PROBE_OPTIONS: &str = "-cl-std=CL1.2";

/// The key of the probe's binary for `target`. Packs hold it, so the probe's source is frozen.
pub fn probe_key(target: &Device) -> Digest {
    let source = Hasher::new("probe").finish();
    let unit = Unit {
        source,
        ..Unit::default()
    };
    unit.key(PROBE_OPTIONS, &target.target())
}

impl Device {
    /// The name under which the verdict of the probe of `target` on this device is remembered.
    pub fn verdict_on(&self, target: &Self) -> Digest {
        Hasher::new("verdict")
            .field("device", self.digest.0)
            .field("target", target.digest.0)
            .finish()
    }
}

/// A vendor whose compiler runs without a card.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names say it")]
pub enum GpuVendor {
    Nvidia,
    Intel,
    Amd,
}

impl GpuVendor {
    /// Every vendor, in the order of reports.
    pub const ALL: [Self; 3] = [Self::Nvidia, Self::Intel, Self::Amd];

    /// The word for it in `targets`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nvidia => "nvidia",
            Self::Intel => "intel",
            Self::Amd => "amd",
        }
    }

    /// The architectures that can be named, oldest first. A given compiler knows only some.
    pub fn architectures(self) -> Vec<Architecture> {
        let names = match self {
            Self::Nvidia => nvidia::names(),
            Self::Intel => intel::names(),
            Self::Amd => amd::names(),
        };
        let named = |name| Architecture { vendor: self, name };
        names.into_iter().map(named).collect()
    }

    /// Whether its binaries must pass the probe before they are used. Only Intel promises that a
    /// binary from its offline compiler works in its OpenCL driver.
    pub fn needs_probe(self) -> bool {
        self != Self::Intel
    }

    /// Whether the driver's variable `name` only decides which card the driver reports. Any other
    /// keyed variable may change the code, which an offline compiler knew nothing of.
    pub fn only_chooses_the_card(self, name: &str) -> bool {
        match self {
            Self::Nvidia => false,
            Self::Intel => intel::SIMULATION_VARIABLES.contains(&name),
            Self::Amd => name == "HSA_OVERRIDE_GFX_VERSION",
        }
    }

    /// Names the driver of release `release`, in the terms that the vendor's driver reports.
    pub fn driver_name(self, release: &Release) -> String {
        match self {
            Self::Nvidia => format!("CUDA {release}"),
            Self::Intel => release.to_string(),
            Self::Amd => format!("AMD-APP {release}"),
        }
    }
}

impl fmt::Display for GpuVendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A family of cards that one binary serves. It prints as in `targets`, such as `intel:dg2`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Architecture {
    /// The maker of the cards.
    pub vendor: GpuVendor,
    /// The name that the vendor's compiler has for it, such as `sm_80`.
    pub name: String,
}

impl Architecture {
    /// The cards that it covers, in words.
    pub fn cards(&self) -> String {
        let cards = match self.vendor {
            GpuVendor::Nvidia => nvidia::cards(&self.name),
            GpuVendor::Intel => intel::cards(&self.name),
            GpuVendor::Amd => amd::cards(&self.name),
        };
        cards.unwrap_or_else(|| "cards that this version of oclbuild does not know".into())
    }

    /// Whether its binaries hold code that the driver must still compile.
    pub fn is_intermediate(&self) -> bool {
        self.vendor == GpuVendor::Nvidia && nvidia::is_ptx(&self.name)
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.vendor, self.name)
    }
}

/// One entry of `targets`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TargetName {
    /// The fewest binaries that cover all the cards which the vendor's compiler knows.
    Vendor(GpuVendor),
    /// One architecture.
    Architecture(Architecture),
}

impl TargetName {
    /// The vendor whose compiler it needs.
    pub fn vendor(&self) -> GpuVendor {
        match self {
            Self::Vendor(vendor) => *vendor,
            Self::Architecture(architecture) => architecture.vendor,
        }
    }

    /// Whether binaries for `architecture` are among those that it asks for.
    pub fn includes(&self, architecture: &Architecture) -> bool {
        match self {
            Self::Vendor(vendor) => *vendor == architecture.vendor,
            Self::Architecture(named) => named == architecture,
        }
    }
}

impl fmt::Display for TargetName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Vendor(vendor) => vendor.fmt(f),
            Self::Architecture(architecture) => architecture.fmt(f),
        }
    }
}

/// Text that names no target.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{given:?} is not a target; {advice}")]
pub struct UnknownTarget {
    given: String,
    advice: String,
}

impl FromStr for TargetName {
    type Err = UnknownTarget;

    fn from_str(text: &str) -> Result<Self, UnknownTarget> {
        let unknown = |advice| UnknownTarget {
            given: text.to_owned(),
            advice,
        };
        let (vendor, name) = text.split_once(':').unzip();
        let is_named = |it: &GpuVendor| it.name() == vendor.unwrap_or(text);
        let vendor = GpuVendor::ALL.into_iter().find(is_named).ok_or_else(|| {
            unknown("write nvidia, intel or amd, or add an architecture, as in intel:dg2".into())
        })?;
        let Some(name) = name else {
            return Ok(Self::Vendor(vendor));
        };
        let known = vendor.architectures();
        let found = known.iter().find(|it| it.name == name).cloned();
        found.map(Self::Architecture).ok_or_else(|| {
            let names: Vec<_> = known.iter().map(|it| it.name.as_str()).collect();
            unknown(format!("{vendor} has {}", names.join(", ")))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_target_reads_back_from_its_name_and_says_what_it_covers() {
        for vendor in GpuVendor::ALL {
            assert_eq!(vendor.name().parse(), Ok(TargetName::Vendor(vendor)));
            for architecture in vendor.architectures() {
                assert!(!architecture.cards().contains("does not know"));
                let parsed = architecture.to_string().parse();
                assert_eq!(parsed, Ok(TargetName::Architecture(architecture)));
            }
        }
    }

    #[test]
    fn a_wrong_name_is_answered_with_the_right_ones() {
        let refusal = |text: &str| text.parse::<TargetName>().unwrap_err().to_string();
        for text in ["", "NVIDIA", "sm_80", ":dg2", "apple:m1"] {
            assert!(refusal(text).contains("write nvidia, intel or amd"));
        }
        for text in ["amd:", "amd:dg2", "amd:gfx1100 -O0", "amd:gfx1100:xnack-"] {
            assert!(refusal(text).contains("amd has gfx900, "));
        }
    }
}
