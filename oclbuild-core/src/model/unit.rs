//! The unit of compilation, the target that it is compiled for, and the one function from those
//! two to a key.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{CodeDigests, Defines, Detail, Digest, Hasher, Identity, Scope, Version};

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

/// What a binary runs on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// Just the device and driver whose identity has this digest.
    Device(Digest),
    /// The same, under vendor variables. They can give the compiler options that we do not see.
    ConfiguredDevice(Digest),
    /// Any card of one architecture. The digest is that of an
    /// [`OfflineTarget`](super::architecture::OfflineTarget)'s identity, which names its compiler.
    Architecture(Digest),
}

impl Target {
    /// A digest that no other target has.
    pub fn digest(&self) -> Digest {
        match self {
            Self::Device(it) | Self::ConfiguredDevice(it) | Self::Architecture(it) => *it,
        }
    }
}

/// All that goes into a binary apart from its target.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unit {
    /// The digest of the program's source, to the byte.
    pub source: Digest,
    /// Its digests without comments. A unit that has none is keyed by `source`.
    pub code: Option<CodeDigests>,
    /// Macros that go in front of the source.
    pub defines: Defines,
    /// The kernels to compile, if that is not all of them.
    pub kernels: Option<BTreeSet<String>>,
    /// The OpenCL C version.
    pub standard: Standard,
    /// Further compiler options.
    pub options: String,
    /// Whether it is text that an application has given to `compile`, and so has no launchers.
    pub is_given_text: bool,
    /// Local sizes to prepare, for drivers that compile at first launch.
    pub work_groups: Vec<[u32; 3]>,
    /// Extensions and features without which a device skips the program.
    pub requires: Vec<String>,
    /// What else decides whether a device builds it.
    pub scope: Scope,
}

impl Unit {
    /// The first requirement that `device` does not meet.
    pub fn unmet(&self, device: &Identity) -> Option<&str> {
        let mut required = self.requires.iter().map(String::as_str);
        (self.scope.unmet_by(device)).or_else(|| required.find(|name| !device.supports(name)))
    }

    /// Whether its language is C++ for OpenCL.
    pub fn is_cpp(&self) -> bool {
        self.options.starts_with("-cl-std=CLC++")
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
        // options that made it, so every build asks for it. Given text goes without, since a
        // wrapper such as `ocl` that finds argument info refuses calls which it would else accept.
        let info = if self.is_given_text {
            ""
        } else {
            "-cl-kernel-arg-info "
        };
        let options = format!("{standard}{info}{}", self.options);
        options.trim_end().to_owned()
    }

    /// The key of the binary that `options`, from [`Self::options_for`], give for `target`.
    pub fn key(&self, options: &str, target: &Target) -> Digest {
        // No `..` here: a new field must not be able to stay out of the key.
        let Self {
            source,
            code,
            defines,
            kernels,
            standard: _,
            options: _,
            is_given_text: _,
            work_groups,
            requires: _,
            scope: _,
        } = self;
        let seen = match target {
            Target::ConfiguredDevice(_) => Detail::Text,
            _ => (defines.values().map(Detail::seen_by_macro))
                .fold(Detail::seen_by_options(options), Detail::max),
        };
        let source = code.as_ref().and_then(|it| it.at(seen)).unwrap_or(source);
        let mut hasher = Hasher::new("binary");
        hasher
            .field("source", source.0)
            .field("defines", defines.text())
            .field("options", options)
            .field("device", target.digest().0);
        for [x, y, z] in work_groups {
            hasher.field("work-group", format!("{x} {y} {z}"));
        }
        for kernel in kernels.iter().flatten() {
            hasher.field("kernel", kernel);
        }
        hasher.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_that_changes_the_code_changes_the_key() {
        let changes: [fn(&mut Unit, &mut Target); 7] = [
            |_, _| {},
            |unit, _| unit.source.0[0] = 1,
            |unit, _| unit.defines.insert("N", "1"),
            |unit, _| unit.kernels = Some(["k".into()].into()),
            |unit, _| unit.options = "-w".into(),
            |unit, _| unit.work_groups.push([1; 3]),
            |_, target| *target = Target::Device(Digest([1; 32])),
        ];
        let keys = changes.map(|change| {
            let (mut unit, mut target) = (Unit::default(), Target::Device(Digest::default()));
            change(&mut unit, &mut target);
            unit.key(&unit.options_for(&[]), &target)
        });
        assert_eq!(BTreeSet::from(keys).len(), changes.len());
    }
}
