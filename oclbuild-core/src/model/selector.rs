//! The value of `OCLBUILD_DEVICE`: which devices to use.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::Identity;

/// A type of device, from the least to the most preferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DeviceType {
    /// A device that claims several types, as simulators do, or none that we know.
    Other,
    /// A processor.
    Cpu,
    /// An accelerator.
    Accelerator,
    /// A GPU that shares the host's memory.
    IntegratedGpu,
    /// A GPU with its own memory.
    Gpu,
}

/// A device and its place in the loader's list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    /// The index of its platform.
    pub platform: usize,
    /// Its index within the platform.
    pub index: usize,
    /// Its type, which ranks it among the others.
    pub kind: DeviceType,
    /// `CL_DEVICE_MAX_COMPUTE_UNITS`.
    pub compute_units: u32,
    /// Its identity as keyed.
    pub identity: Identity,
    /// Its model and driver, if targets can cover it.
    pub card: Option<super::architecture::Card>,
}

impl Listing {
    /// Orders devices from the least to the most preferred.
    pub fn rank(&self) -> (DeviceType, u32) {
        (self.kind, self.compute_units)
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{} {}", self.platform, self.index, self.identity)
    }
}

/// A choice among devices.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Selector {
    /// Any device.
    #[default]
    Any,
    /// `gpu`.
    Gpu,
    /// `cpu`.
    Cpu,
    /// `PLATFORM:DEVICE`, counted from 0 in the loader's order.
    Index(usize, usize),
    /// Part of the name of a device, its vendor or its platform, in any case.
    Name(String),
}

impl Selector {
    /// The variable that holds one.
    pub const VARIABLE: &str = "OCLBUILD_DEVICE";

    /// Reads `gpu`, `cpu`, `PLATFORM:DEVICE` or part of a name; empty text selects any device.
    pub fn parse(text: &str) -> Self {
        let text = text.trim().to_lowercase();
        let indices = text.split_once(':').and_then(|(platform, device)| {
            Some(Self::Index(platform.parse().ok()?, device.parse().ok()?))
        });
        indices.unwrap_or(match text.as_str() {
            "" => Self::Any,
            "gpu" => Self::Gpu,
            "cpu" => Self::Cpu,
            _ => Self::Name(text),
        })
    }

    /// Whether `device` is among those chosen.
    pub fn matches(&self, device: &Listing) -> bool {
        let it = &device.identity;
        match self {
            Self::Any => true,
            Self::Gpu => device.kind >= DeviceType::IntegratedGpu,
            Self::Cpu => device.kind == DeviceType::Cpu,
            Self::Index(platform, index) => (device.platform, device.index) == (*platform, *index),
            Self::Name(part) => [
                &it.device_name,
                &it.device_vendor,
                &it.platform_name,
                &it.platform_version,
            ]
            .iter()
            .any(|name| name.to_lowercase().contains(part)),
        }
    }

    /// The message for a selector that matches none of `devices`.
    pub fn no_match<'a>(&self, devices: impl Iterator<Item = &'a Listing>) -> String {
        let list: String = devices.map(|device| format!("\n  {device}")).collect();
        if list.is_empty() {
            return "no OpenCL device was found".to_owned();
        }
        let selector = match self {
            Self::Any => String::new(),
            Self::Gpu => "gpu".to_owned(),
            Self::Cpu => "cpu".to_owned(),
            Self::Index(platform, index) => format!("{platform}:{index}"),
            Self::Name(part) => part.clone(),
        };
        format!("no OpenCL device matches {selector:?}; the devices are:{list}")
    }
}
