//! Everything about a device and its driver that decides which binary is right for it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Digest, Hasher, Target};

/// A version of OpenCL or of OpenCL C.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Version {
    /// The number before the dot.
    pub major: u32,
    /// The number after it.
    pub minor: u32,
}

impl Version {
    /// The version `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// The first word of `text` that has the form `1.2`, as in `OpenCL C 1.2 PoCL`.
    pub fn find(text: &str) -> Option<Self> {
        text.split_whitespace().find_map(|word| {
            let (major, minor) = word.split_once('.')?;
            Some(Self::new(major.parse().ok()?, minor.parse().ok()?))
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// A device and its driver, as keyed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// `CL_PLATFORM_NAME`.
    pub platform_name: String,
    /// `CL_PLATFORM_VERSION`.
    pub platform_version: String,
    /// `CL_DEVICE_VENDOR`.
    pub device_vendor: String,
    /// `CL_DEVICE_NAME`.
    pub device_name: String,
    /// `CL_DEVICE_VERSION`.
    pub device_version: String,
    /// `CL_DRIVER_VERSION`.
    pub driver_version: String,
    /// The OpenCL C versions that the device accepts, oldest first.
    pub opencl_c: Vec<Version>,
    /// Its extensions and OpenCL C features, separated by spaces. Each is a macro in kernels.
    pub extensions: String,
    /// The vendor's code-changing variables that are set, in the environment or in the driver's
    /// configuration file, as `NAME=digest`, separated by spaces.
    /// The values themselves may hold paths, which must not reach an executable.
    pub variables: String,
    /// For a CPU device, the processor's architecture and features, separated by spaces.
    pub cpu_features: String,
}

/// A device whose digest has been worked out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    /// The device and its driver.
    pub identity: Identity,
    /// The digest of `identity`.
    pub digest: Digest,
}

impl From<Identity> for Device {
    fn from(identity: Identity) -> Self {
        let digest = identity.digest();
        Self { identity, digest }
    }
}

impl Device {
    /// This device, or the architecture that it stands for, as what a binary runs on.
    pub fn target(&self) -> Target {
        match self.identity.offline_target() {
            Some(_) => Target::Architecture(self.digest),
            None if self.identity.variables.is_empty() => Target::Device(self.digest),
            None => Target::ConfiguredDevice(self.digest),
        }
    }
}

/// One field of the key in which this device differs from the one a binary was made for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// The field, such as `driver version`.
    pub field: &'static str,
    /// Its value here. Of a list, only the words that the other side lacks.
    pub found: String,
    /// Its value where the binary was made, likewise.
    pub expected: String,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            field,
            found,
            expected,
        } = self;
        write!(f, "{field} is {found:?} here and {expected:?} there")
    }
}

/// The fields from this position on are lists of words.
const FIRST_LIST: usize = 6;

impl Identity {
    /// Each field's name and value.
    pub fn fields(&self) -> [(&'static str, String); 10] {
        // No `..` here: a new field must not be able to stay out of the key.
        let Self {
            platform_name,
            platform_version,
            device_vendor,
            device_name,
            device_version,
            driver_version,
            opencl_c,
            extensions,
            variables,
            cpu_features,
        } = self;
        let opencl_c: Vec<_> = opencl_c.iter().map(Version::to_string).collect();
        [
            ("platform name", platform_name.clone()),
            ("platform version", platform_version.clone()),
            ("device vendor", device_vendor.clone()),
            ("device name", device_name.clone()),
            ("device version", device_version.clone()),
            ("driver version", driver_version.clone()),
            ("OpenCL C versions", opencl_c.join(" ")),
            ("extensions", extensions.clone()),
            ("vendor variables", variables.clone()),
            ("CPU features", cpu_features.clone()),
        ]
    }

    /// The digest of all fields.
    pub fn digest(&self) -> Digest {
        let mut hasher = Hasher::new("device");
        for (field, value) in self.fields() {
            hasher.field(field, value);
        }
        hasher.finish()
    }

    /// Whether the device has the extension or OpenCL C feature `name`.
    pub fn supports(&self, name: &str) -> bool {
        self.extensions.split(' ').any(|word| word == name)
    }

    /// The fields in which this device differs from `expected`.
    pub fn differences(&self, expected: &Self) -> Vec<Difference> {
        let only_in = |list: &str, other: &str| {
            let words = list.split(' ');
            let words = words.filter(|word| other.split(' ').all(|known| known != *word));
            words.collect::<Vec<_>>().join(" ")
        };
        let pairs = self.fields().into_iter().zip(expected.fields()).enumerate();
        pairs
            .filter(|(_, (found, expected))| found != expected)
            .map(|(position, ((field, found), (_, expected)))| {
                let (found, expected) = match position {
                    FIRST_LIST.. => (only_in(&found, &expected), only_in(&expected, &found)),
                    _ => (found, expected),
                };
                Difference {
                    field,
                    found,
                    expected,
                }
            })
            .collect()
    }

    /// The differences from the most similar of `others`, or `None` if there are no others. The same
    /// model under another driver is more similar than another model under the same driver.
    pub fn nearest<'a>(&self, others: impl Iterator<Item = &'a Self>) -> Option<Vec<Difference>> {
        let compare = |it: &Self| (it.device_name != self.device_name, self.differences(it));
        let nearest = others.map(compare).min_by_key(|it| (it.0, it.1.len()));
        nearest.map(|it| it.1)
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.offline_target() {
            Some(_) => f.write_str(&self.device_name),
            None => write!(f, "{} ({})", self.device_name, self.platform_name),
        }
    }
}

/// The value of [`Identity::cpu_features`] for this processor. CPU drivers emit code for the
/// features they find, and virtual machines give one name to processors that differ in them.
pub fn cpu_features() -> String {
    #[allow(unused_mut, reason = "other architectures have no detection")]
    let mut words = vec![std::env::consts::ARCH];
    #[allow(unused_macros, reason = "other architectures have no detection")]
    macro_rules! detect {
        ($detected:ident: $($feature:tt)*) => {
            $(if std::arch::$detected!($feature) { words.push($feature) })*
        };
    }
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    detect!(is_x86_feature_detected: "sse3" "ssse3" "sse4.1" "sse4.2" "sse4a" "popcnt" "lzcnt"
        "movbe" "bmi1" "bmi2" "adx" "f16c" "fma" "avx" "avx2" "avxvnni" "avxifma" "gfni"
        "avx512f" "avx512cd" "avx512bw" "avx512dq" "avx512vl" "avx512ifma" "avx512vbmi"
        "avx512vbmi2" "avx512vnni" "avx512bitalg" "avx512vpopcntdq" "avx512bf16" "avx512fp16");
    #[cfg(target_arch = "aarch64")]
    detect!(is_aarch64_feature_detected: "neon" "lse" "rdm" "rcpc" "fp16" "fhm" "dotprod" "bf16"
        "i8mm" "sha3" "sve" "sve2");
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_model_is_nearest_whatever_its_driver() {
        let device = |name: &str, version: &str| Identity {
            device_name: name.into(),
            platform_version: version.into(),
            driver_version: version.into(),
            ..Identity::default()
        };
        let stored = [device("L4", "2"), device("H100", "1")];
        let differences = device("H100", "2").nearest(stored.iter()).unwrap();
        let fields = Vec::from_iter(differences.iter().map(|it| it.field));
        assert_eq!(fields, ["platform version", "driver version"]);
    }
}
