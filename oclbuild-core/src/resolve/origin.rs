//! Where a program came from, and why not from somewhere quicker.

use std::fmt;

use crate::cache::Unusable;
use crate::compile::opencl::CallError;
use crate::format::codec::FormatError;
use crate::model::Difference;
use crate::one_line;

/// The most bytes that a miss prints as.
const MISS_LIMIT: usize = 160;
/// The most bytes of it that one value of a device may take.
const VALUE_LIMIT: usize = 44;

/// The fields of a device that best explain a miss, in order. Where one differs, many of the later
/// ones differ as well, and would bury it.
const TELLING_FIELDS: [&str; 6] = [
    "device name",
    "platform name",
    "driver version",
    "platform version",
    "device version",
    "vendor variables",
];

/// Where a program came from. It prints as one short line, and its fields hold the details.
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

/// Why one place had no binary to use. It prints as one line of at most 160 bytes.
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
    /// The driver would read files that the key does not cover, so a binary could be stale.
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
            Self::Source { embedded, cache } => match cache {
                Miss::Absent => write!(f, "Source (embedded: {embedded}; cache: no binary)"),
                _ => write!(f, "Source (embedded: {embedded}; cache: {cache})"),
            },
        }
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text: &str = match self {
            Self::NoBinaries => "built without binaries",
            Self::OtherDevice(differences) => &other_device(differences),
            Self::NoTarget(device) => &format!("no target covers {device}"),
            Self::UnfitTarget { target, cause } => &format!("{target} does not fit: {cause}"),
            Self::Intermediate => "only an intermediate form is embedded",
            Self::Absent => "no binary of this program for this device",
            Self::MadeAtRunTime => "made at run time",
            Self::ReadsFiles => "the program reads files that cannot be hashed",
            Self::FromSource => "source was asked for",
            Self::NoCache(why) => &why.to_string(),
            Self::Damaged(error) => &format!("bad binary, {error}"),
            Self::Refused(error) => &format!("the driver refused the binary, {error}"),
            Self::RefusedBefore => "the driver refused the binary at an earlier start",
            Self::CrashedBefore => "earlier starts died while loading the binary",
        };
        f.write_str(&one_line(text, MISS_LIMIT))
    }
}

/// Names the one of `differences` that says most.
fn other_device(differences: &[Difference]) -> String {
    let named = |field: &&str| differences.iter().find(|it| it.field == *field);
    let telling = TELLING_FIELDS.iter().find_map(named);
    let Some(difference) = telling.or(differences.first()) else {
        return "built for another device".to_owned();
    };
    let (field, here, there) = (difference.field, &difference.found, &difference.expected);
    let (here, there) = (shorten(here, there), shorten(there, here));
    format!("built for another device, {field} is \"{here}\" here and \"{there}\" there")
}

/// `value`, cut so that the place where it departs from `other` still shows. Of PoCL's long
/// `OpenCL 3.0 PoCL 3.1 Linux, RELOC, SPIR, LLVM 15.0.6` beside one that ends in `LLVM 16.0.0`, that
/// leaves `...15.0.6`.
fn shorten(value: &str, other: &str) -> String {
    let mut first_other_word = 0;
    if value.len().max(other.len()) > VALUE_LIMIT {
        for (index, (ours, theirs)) in value.bytes().zip(other.bytes()).enumerate() {
            match ours {
                _ if ours != theirs => break,
                b' ' | b'-' => first_other_word = index + 1,
                _ => {}
            }
        }
    }
    let gap = if first_other_word > 0 { "..." } else { "" };
    one_line(&format!("{gap}{}", &value[first_other_word..]), VALUE_LIMIT)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Identity;

    fn miss(here: &Identity, there: &Identity) -> Miss {
        Miss::OtherDevice(here.differences(there))
    }

    #[test]
    fn another_device_is_told_by_its_most_telling_difference() {
        let there = Identity {
            device_name: "H100".into(),
            platform_version: "OpenCL 3.0 PoCL 3.1 Linux, RELOC, SPIR, LLVM 15.0.6".into(),
            driver_version: "580.2".into(),
            extensions: "cl_a".into(),
            ..Identity::default()
        };
        let mut here = there.clone();
        type Change = fn(&mut Identity);
        let changes: [(Change, _); 4] = [
            (
                |it| it.extensions = "cl_a cl_b".into(),
                r#"extensions is "cl_b" here and "" there"#,
            ),
            (
                |it| it.platform_version = it.platform_version.replace("15.0.6", "16.0.0"),
                r#"platform version is "...16.0.0" here and "...15.0.6" there"#,
            ),
            (
                |it| it.driver_version = "581.1".into(),
                r#"driver version is "581.1" here and "580.2" there"#,
            ),
            (
                |it| it.device_name = "gfx1100".into(),
                r#"device name is "gfx1100" here and "H100" there"#,
            ),
        ];
        for (change, difference) in changes {
            change(&mut here);
            let line = miss(&here, &there).to_string();
            assert_eq!(line, format!("built for another device, {difference}"));
        }
    }

    #[test]
    fn any_text_gives_one_short_line() {
        let pieces = ["a", "ß", "😀 ", "a-\r\n", "\u{1b}[2J\0", "é\u{2028}"];
        for (piece, count) in pieces.iter().flat_map(|it| (0..200).map(move |n| (it, n))) {
            let text = piece.repeat(count);
            let device = |ending: &str| Identity {
                device_name: format!("{text}{ending}"),
                ..Identity::default()
            };
            let unfit = Miss::UnfitTarget {
                target: "amd:gfx900".into(),
                cause: format!("{text} end"),
            };
            let misses = [
                (miss(&device("ü"), &device("ö")), "built for", "ö\" there"),
                (unfit, "amd:gfx900 does not fit", " end"),
            ];
            for (miss, start, end) in misses {
                let line = miss.to_string();
                assert!(line.len() <= MISS_LIMIT, "{line}");
                assert!(line.starts_with(start) && line.ends_with(end), "{line}");
                assert!(!line.contains(|it: char| it.is_control() || it == '\u{2028}'));
            }
        }
    }
}
