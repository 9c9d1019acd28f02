//! Packs: the binaries of one device and driver, in a file that travels with a crate.
//!
//! Users keep these files, so version 1 must stay readable. `docs/formats.md` specifies it.
//!
//! ```text
//! name            value
//! "d"             postcard(Identity)
//! "e" key[32]     postcard(bundle:string program:string) stored, in the layout of version 1
//! "b" key[32]     the same, with the contradictions that version 2 adds
//! ```

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use oclbuild_core::archive::{Format, Items, tagged};
use oclbuild_core::binary::{About, Stored};
use oclbuild_core::bundle::Bundle;
use oclbuild_core::codec::{self, FormatError};
use oclbuild_core::identity::Identity;
use oclbuild_core::key::Digest;
use oclbuild_core::pack_v1;
use oclbuild_core::recipe::Recipe;

use crate::farm::scratch_file;
use crate::plan::is_hidden;

const FORMAT: Format = Format {
    magic: *b"\x89oclbuild:pack\r\n",
    version: 2,
};
const VERSION_1: Format = Format {
    version: 1,
    ..FORMAT
};

/// One binary in a pack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The id of the bundle that it was made for. Only its key decides where it is used.
    pub bundle: String,
    /// The program's name.
    pub program: String,
    /// The binary.
    pub stored: Stored,
    /// Whether its key and its layout are those of version 1.
    pub is_version_1: bool,
}

/// The binaries of one device and driver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pack {
    /// The device and driver.
    pub identity: Identity,
    /// The binaries by key.
    pub entries: BTreeMap<Digest, Entry>,
}

impl Pack {
    /// The folder, beside `Cargo.toml`, that holds a crate's packs.
    pub const FOLDER: &str = "oclbuild-packs";
    /// The ending of their names.
    pub const ENDING: &str = "oclpack";

    /// The first bytes of every pack.
    pub const MAGIC: [u8; 16] = FORMAT.magic;

    /// The packs in `folder`, sorted.
    pub fn files_in(folder: &Path) -> Vec<PathBuf> {
        let is_pack = |path: &PathBuf| {
            !is_hidden(path)
                && path
                    .extension()
                    .is_some_and(|it| it.eq_ignore_ascii_case(Self::ENDING))
        };
        let paths = fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.path());
        let mut files: Vec<_> = paths.filter(is_pack).collect();
        files.sort();
        files
    }

    /// The file name for the pack of a device. No other device or driver gets the same.
    pub fn file_name(identity: &Identity) -> String {
        let name = identity.device_name.to_ascii_lowercase();
        let words = name
            .split(|it: char| !it.is_ascii_alphanumeric())
            .filter(|it| !it.is_empty());
        let words: String = words.take(6).map(|word| format!("{word}-")).collect();
        format!("{words}{}.{}", identity.digest().short(), Self::ENDING)
    }

    /// Reads and verifies the pack at `path`.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || anyhow::Ok(Self::from_bytes(&fs::read(path)?)?);
        read().with_context(|| format!("cannot use the pack {}", path.display()))
    }

    /// Reads and verifies a pack's bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError> {
        const MALFORMED: FormatError = FormatError::Damaged("an item is missing or misnamed");
        let archive = VERSION_1
            .open(bytes)
            .or_else(|_| FORMAT.open(bytes))
            .map_err(|error| match VERSION_1.open(bytes) {
                Err(own) if !matches!(own, FormatError::Version { .. }) => own,
                _ => error,
            })?;
        archive.verify()?;
        if archive.bytes().len() != bytes.len() {
            return Err(FormatError::Damaged("other bytes follow its end"));
        }
        let (identity, _) = codec::decode(archive.get(b"d")?.ok_or(MALFORMED)?)?;
        let mut entries = BTreeMap::new();
        for (tag, key) in [b'e', b'b']
            .into_iter()
            .flat_map(|tag| archive.names(tag).map(move |it| (tag, it)))
        {
            let value = archive.get(&tagged(tag, key))?.ok_or(MALFORMED)?;
            let ((bundle, program, device, grade, log, kernels), rest) = codec::decode(value)?;
            let is_version_1 = tag == b'e';
            let (contradictions, packed) = if is_version_1 {
                (Vec::new(), rest)
            } else {
                codec::decode(rest)?
            };
            codec::unpacked_size(packed)?;
            let about = About {
                device,
                grade,
                log,
                kernels,
                contradictions,
            };
            let stored = Stored {
                about,
                packed: packed.to_vec(),
            };
            let entry = Entry {
                bundle,
                program,
                stored,
                is_version_1,
            };
            entries.insert(Digest(key.try_into().map_err(|_| MALFORMED)?), entry);
        }
        Ok(Self { identity, entries })
    }

    /// The pack's bytes, which depend on nothing but its contents.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut items = Items::from([(b"d".to_vec(), codec::encode(&self.identity))]);
        for (key, entry) in &self.entries {
            let Stored { about, packed } = &entry.stored;
            let head = codec::encode(&(
                &entry.bundle,
                &entry.program,
                about.device,
                about.grade,
                &about.log,
                &about.kernels,
            ));
            let (tag, verdict) = match entry.is_version_1 {
                true => (b'e', Vec::new()),
                false => (b'b', codec::encode(&about.contradictions)),
            };
            items.insert(tagged(tag, key.0), [&head[..], &verdict, packed].concat());
        }
        let is_old = !self.entries.is_empty() && self.entries.values().all(|it| it.is_version_1);
        if is_old { VERSION_1 } else { FORMAT }.write(&items)
    }

    /// Today's key for each version 1 entry that is current for `bundle`, with its own key.
    pub fn current_keys(&self, bundle: &Bundle) -> Result<BTreeMap<Digest, Digest>, FormatError> {
        let mut keys = BTreeMap::new();
        if self.entries.values().any(|it| it.is_version_1) {
            for (name, record) in bundle.programs()? {
                let key = |it: &Recipe| {
                    it.key(&it.options_for(&[&self.identity]), &self.identity.digest())
                };
                let old = pack_v1::recipe(bundle, name, &record.recipe).map(|it| key(&it));
                keys.extend(
                    old.filter(|it| self.entries.contains_key(it))
                        .map(|it| (key(&record.recipe), it)),
                );
            }
        }
        Ok(keys)
    }

    /// Those entries, under today's keys.
    pub fn renewed(&self, bundle: &Bundle) -> Result<Vec<(Digest, Entry)>, FormatError> {
        let keys = self.current_keys(bundle)?.into_iter();
        Ok(keys
            .map(|(new, old)| (new, self.entries[&old].clone()))
            .collect())
    }

    /// Replaces the file at `path`, whole or not at all.
    pub fn write(&self, path: &Path) -> Result<()> {
        replace_file(path, &self.to_bytes())
            .with_context(|| format!("cannot write the pack {}", path.display()))
    }
}

/// Makes `bytes` the contents of the file at `path`, whole or not at all.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // A rename would put a plain file in the place of a link, or of `/dev/null`.
    if fs::metadata(path).is_ok_and(|it| !it.is_file()) {
        return fs::write(path, bytes);
    }
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut file = scratch_file(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file.persist(&path).map(drop)?)
}
