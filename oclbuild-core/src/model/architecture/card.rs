//! A GPU as a target's binary sees it: its model and the release of its driver.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Architecture, GpuVendor, amd, intel, nvidia};

/// A release of a driver or a compiler, such as `26.27.39122`. Later releases compare greater.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Release(pub Vec<u32>);

impl Release {
    /// Reads the dotted numbers that `text` starts with.
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = text.split(|it: char| !it.is_ascii_digit() && it != '.');
        let numbers = words.next()?.split('.').map(|it| it.parse().ok());
        numbers.collect::<Option<_>>().map(Self)
    }

    /// Reads the dotted numbers that follow the first `marker` in `text`.
    pub fn after(marker: &str, text: &str) -> Option<Self> {
        Self::parse(text.split_once(marker)?.1)
    }

    /// Its first `count` numbers, if it has that many.
    pub fn shortened(&self, count: usize) -> Option<Self> {
        Some(Self(self.0.get(..count)?.to_vec()))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers: Vec<_> = self.0.iter().map(u32::to_string).collect();
        f.write_str(&numbers.join("."))
    }
}

/// What a driver reports about a GPU of one of the three vendors.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    /// The maker of the card.
    pub vendor: GpuVendor,
    /// Its model in the vendor's terms: `sm_86`, the IP version `12.55.8`, or `gfx1100`.
    pub model: String,
    /// The release of its driver.
    pub driver: Release,
    /// Whether it supports images.
    pub has_images: bool,
}

impl Card {
    /// The architectures whose binaries run on it, best first.
    pub fn architectures(&self) -> Vec<Architecture> {
        let names = match self.vendor {
            GpuVendor::Nvidia => nvidia::fitting(&self.model),
            GpuVendor::Intel => intel::fitting(&self.model),
            GpuVendor::Amd => amd::fitting(&self.model),
        };
        let vendor = self.vendor;
        let named = |name| Architecture { vendor, name };
        names.into_iter().map(named).collect()
    }

    /// Whether its driver is at least the release `oldest`. Releases that are numbered in
    /// different schemes, as Intel's are on Linux and on Windows, cannot be compared.
    pub fn has_driver(&self, oldest: &Release) -> bool {
        self.driver.0.len() == oldest.0.len() && self.driver >= *oldest
    }
}

impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let driver = self.vendor.driver_name(&self.driver);
        write!(f, "{} {} with the driver {driver}", self.vendor, self.model)
    }
}

/// Whether the macro `name` says what a device can do, in a build with `options`. A target's
/// compiler and the card must agree on each such macro that a program tests. Before OpenCL C 3.0
/// the feature macros follow from the language version alone.
pub fn is_capability(name: &str, options: &str) -> bool {
    name.strip_prefix("cl_").is_some_and(|it| it.contains('_'))
        || name == super::IMAGE_SUPPORT
        || name.starts_with("__opencl_c_") && options.contains("-cl-std=CL3")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn release(text: &str) -> Release {
        Release::parse(text).unwrap()
    }

    #[test]
    fn releases_are_read_from_what_drivers_and_compilers_print() {
        assert_eq!(release("26.27.039122\0").0, [26, 27, 39122]);
        assert_eq!(release("3649.0 (HSA1.1,LC)").0, [3649, 0]);
        let cuda = Release::after("CUDA ", "OpenCL 3.0 CUDA 13.0.97").unwrap();
        assert_eq!(cuda.shortened(2), Some(release("13.0")));
        for text in ["", "v1", "1..2", "99999999999"] {
            assert_eq!(Release::parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_driver_must_be_as_new_and_numbered_alike() {
        let has = |driver, oldest| {
            let card = Card {
                vendor: GpuVendor::Intel,
                model: "12.0.0".into(),
                driver: release(driver),
                has_images: true,
            };
            card.has_driver(&release(oldest))
        };
        assert!(has("26.27.39122", "26.27.39122"));
        assert!(has("26.10.1", "26.9.39122"));
        assert!(!has("22.43.24595", "26.27.39122"));
        assert!(!has("31.0.101.5333", "26.27.39122"));
    }

    #[test]
    fn features_count_from_opencl_c_3() {
        assert!(is_capability("cl_khr_fp64", "-cl-std=CL1.2"));
        assert!(is_capability("__opencl_c_fp64", "-cl-std=CL3.0 -w"));
        assert!(!is_capability("__opencl_c_fp64", "-cl-std=CL2.0"));
        assert!(!is_capability("M_PI_F", "-cl-std=CL3.0"));
    }
}
