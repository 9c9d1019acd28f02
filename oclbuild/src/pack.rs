//! Packs: the binaries of one device and driver, in a file that travels with a crate.
//!
//! Users keep these files, so version 1 must stay readable. `docs/formats.md` specifies it.
//!
//! ```text
//! name            value
//! "d"             postcard(Identity)
//! "e" key[32]     postcard(bundle:string program:string) postcard(About) packed binary
//! ```

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use oclbuild_core::archive::{Format, Items, tagged};
use oclbuild_core::binary::Stored;
use oclbuild_core::codec::{self, FormatError};
use oclbuild_core::identity::Identity;
use oclbuild_core::key::Digest;

use crate::farm::scratch_file;
use crate::plan::is_hidden;

const FORMAT: Format = Format {
    magic: *b"\x89oclbuild:pack\r\n",
    version: 1,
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
        let archive = FORMAT.open(bytes)?;
        archive.verify()?;
        if archive.bytes().len() != bytes.len() {
            return Err(FormatError::Damaged("other bytes follow its end"));
        }
        let (identity, _) = codec::decode(archive.get(b"d")?.ok_or(MALFORMED)?)?;
        let mut entries = BTreeMap::new();
        for key in archive.names(b'e') {
            let value = archive.get(&tagged(b'e', key))?.ok_or(MALFORMED)?;
            let ((bundle, program), stored) = codec::decode(value)?;
            let entry = Entry {
                bundle,
                program,
                stored: Stored::from_bytes(stored)?,
            };
            entries.insert(Digest(key.try_into().map_err(|_| MALFORMED)?), entry);
        }
        Ok(Self { identity, entries })
    }

    /// The pack's bytes, which depend on nothing but its contents.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut items = Items::from([(b"d".to_vec(), codec::encode(&self.identity))]);
        for (key, entry) in &self.entries {
            let label = codec::encode(&(&entry.bundle, &entry.program));
            items.insert(
                tagged(b'e', key.0),
                [label, entry.stored.to_bytes()].concat(),
            );
        }
        FORMAT.write(&items)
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
