//! All that goes into a program's binary apart from the device, and the key that joins the two.

use serde::{Deserialize, Serialize};

use crate::defines::Defines;
use crate::identity::{Identity, Version};
use crate::key::{Digest, Hasher};

/// The OpenCL C version to compile as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standard {
    /// This version on every device.
    Fixed(Version),
    /// The newest that the device accepts.
    Highest,
    /// The one that the options name.
    InOptions,
}

impl Default for Standard {
    fn default() -> Self {
        Self::Fixed(Version::new(1, 2))
    }
}

/// How to build one program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recipe {
    /// The digest of its files, of what its includes name, and of the signatures to confirm.
    pub source: Digest,
    /// Macros that go in front of the source.
    pub defines: Defines,
    /// The OpenCL C version.
    pub standard: Standard,
    /// Further compiler options.
    pub options: String,
    /// Local sizes to prepare, for drivers that compile at first launch.
    pub work_groups: Vec<[u32; 3]>,
    /// Extensions and features without which a device skips the program.
    pub requires: Vec<String>,
}

impl Recipe {
    /// The first requirement that `device` does not meet.
    pub fn unmet(&self, device: &Identity) -> Option<&str> {
        let mut required = self.requires.iter().map(String::as_str);
        required.find(|name| !device.supports(name))
    }

    /// The OpenCL C version that it asks for, if `device` does not list that.
    pub fn unlisted_version(&self, device: &Identity) -> Option<Version> {
        match self.standard {
            Standard::Fixed(version) if !device.opencl_c.contains(&version) => Some(version),
            _ => None,
        }
    }

    /// The options of one build for all of `devices`.
    pub fn options_for(&self, devices: &[&Identity]) -> String {
        let version = match self.standard {
            Standard::Fixed(version) => Some(version),
            Standard::Highest => {
                let all = devices.iter().flat_map(|device| &device.opencl_c);
                let shared = all.filter(|v| devices.iter().all(|it| it.opencl_c.contains(v)));
                shared.max().copied()
            }
            Standard::InOptions => None,
        };
        let standard = version.map_or_else(String::new, |version| format!("-cl-std=CL{version} "));
        // Argument info lets the build check our bindings. A binary must be loaded with the
        // options that made it, so every build asks for it.
        let options = format!("{standard}-cl-kernel-arg-info {}", self.options);
        options.trim_end().to_owned()
    }

    /// The key of the binary that `options`, from [`Self::options_for`], give on a device.
    pub fn key(&self, options: &str, device: &Digest) -> Digest {
        // No `..` here: a new field must not be able to stay out of the key.
        let Self {
            source,
            defines,
            standard: _,
            options: _,
            work_groups,
            requires: _,
        } = self;
        let mut hasher = Hasher::new("binary");
        hasher
            .field("source", source.0)
            .field("defines", defines.text())
            .field("options", options)
            .field("device", device.0);
        for [x, y, z] in work_groups {
            hasher.field("work-group", format!("{x} {y} {z}"));
        }
        hasher.finish()
    }
}
