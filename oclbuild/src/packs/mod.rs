//! Packs: the binaries of one device and driver, in a file that travels with a crate.
//!
//! Users keep packs, so each version has frozen types of its own and is converted to the model at
//! the edge.

mod files;
mod v1;
mod v2;
mod v3;

use std::collections::BTreeMap;
use std::iter;

use oclbuild_core::format::archive::{Format, Items, tagged};
use oclbuild_core::format::bundle::Bundle;
use oclbuild_core::format::codec::{self, FormatError};
use oclbuild_core::model::architecture::probe_key;
use oclbuild_core::model::{Binary, Device, Digest, Unit};
use oclbuild_core::resolve::Shipped;

pub use self::files::{BadPack, ENDING, FOLDER, file_name, files_in, read};

/// One binary in a pack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The id of the bundle that it was made for. Only its key decides where it is used.
    pub bundle: String,
    /// The name of the program there.
    pub program: String,
    /// What was compiled.
    pub binary: Binary,
    /// The version of the format that gave it its key and its layout.
    pub version: u32,
}

/// The binaries of one device and driver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pack {
    /// The device and driver.
    pub device: Device,
    /// The binaries by key.
    pub entries: BTreeMap<Digest, Entry>,
}

type Decoder = fn(&[u8]) -> Result<Binary, FormatError>;
type Encoder = fn(&Binary) -> Vec<u8>;

/// For each version from 1 on, the tag of its entries and how their binaries are laid out.
const VERSIONS: [(u8, Decoder, Encoder); 3] = [
    (b'e', v1::decode_binary, v1::encode_binary),
    (b'b', v2::decode_binary, v2::encode_binary),
    (b'c', v3::decode_binary, v3::encode_binary),
];

impl Pack {
    /// The first bytes of every pack.
    pub const MAGIC: [u8; 16] = *b"\x89oclbuild:pack\r\n";
    /// The version of new entries.
    pub const VERSION: u32 = VERSIONS.len() as u32;

    /// Reads and verifies a pack of any version.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError> {
        const MALFORMED: FormatError = FormatError::Damaged("an item is missing or misnamed");
        let open = |version| {
            let magic = Self::MAGIC;
            Ok((version, Format { magic, version }.open(bytes)?))
        };
        let (stated, archive) = match open(Self::VERSION) {
            Err(FormatError::Version { found, .. }) if (1..Self::VERSION).contains(&found) => {
                open(found)
            }
            other => other,
        }?;
        archive.verify()?;
        if archive.bytes().len() != bytes.len() {
            return Err(FormatError::Damaged("other bytes follow its end"));
        }
        let device = v1::decode_identity(archive.get(b"d")?.ok_or(MALFORMED)?)?.into();
        let mut entries = BTreeMap::new();
        for (version, (tag, decode, _)) in (1..).zip(VERSIONS) {
            for key in archive.names(tag) {
                if version > stated {
                    return Err(FormatError::Damaged("an entry is newer than its version"));
                }
                let value = archive.get(&tagged(tag, key))?.ok_or(MALFORMED)?;
                let ((bundle, program), rest) = codec::decode(value)?;
                let entry = Entry {
                    bundle,
                    program,
                    binary: decode(rest)?,
                    version,
                };
                entries.insert(Digest(key.try_into().map_err(|_| MALFORMED)?), entry);
            }
        }
        Ok(Self { device, entries })
    }

    /// The pack's bytes, in the oldest version that can hold its entries.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut items = Items::from([(b"d".to_vec(), v1::encode_identity(&self.device.identity))]);
        for (key, entry) in &self.entries {
            let (tag, _, encode) = VERSIONS[entry.version as usize - 1];
            let label = codec::encode(&(&entry.bundle, &entry.program));
            items.insert(tagged(tag, key.0), [label, encode(&entry.binary)].concat());
        }
        let version = self
            .entries
            .values()
            .map(|it| it.version)
            .max()
            .unwrap_or(Self::VERSION);
        Format {
            magic: Self::MAGIC,
            version,
        }
        .write(&items)
    }

    /// For each entry that is current for `bundle`, today's key and the key that it is stored under.
    pub fn current(&self, bundle: &Bundle) -> Result<BTreeMap<Digest, Digest>, FormatError> {
        let has_version_1 = self.entries.values().any(|it| it.version == 1);
        let mut keys = BTreeMap::new();
        for (name, record) in bundle.units()? {
            let options = record.unit.options_for(&[&self.device.identity]);
            let key = |unit: &Unit| unit.key(&options, &self.device.target());
            let today = key(&record.unit);
            // Versions 1 and 2 keyed the source to the byte, each in its own way.
            let version_2 = Unit {
                code: None,
                ..record.unit
            };
            let version_1 = iter::once_with(|| v1::key::unit(bundle, name, &version_2));
            let version_1 = version_1.take(has_version_1.into()).flatten();
            let mut stored = ([today, key(&version_2)].into_iter())
                .chain(version_1.map(|it| key(&it)))
                .filter(|it| self.entries.contains_key(it));
            keys.extend(stored.next().map(|it| (today, it)));
        }
        let probe = probe_key(&self.device);
        keys.extend(self.entries.contains_key(&probe).then_some((probe, probe)));
        Ok(keys)
    }
}

/// The entries of `packs` that are current for `bundle`.
pub fn shipped<'a>(
    packs: impl IntoIterator<Item = &'a Pack>,
    bundle: &Bundle,
) -> Result<Shipped<'a>, FormatError> {
    let (mut binaries, mut devices) = (BTreeMap::new(), Vec::new());
    for pack in packs {
        let keys = pack.current(bundle)?.into_iter();
        binaries.extend(keys.map(|(today, stored)| (today, &pack.entries[&stored].binary)));
        devices.push(pack.device.identity.clone());
    }
    Ok(Shipped::Packs(binaries, devices))
}
