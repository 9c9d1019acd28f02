//! What an executable embeds: an [archive](crate::archive) of sources, recipes and binaries.
//!
//! ```text
//! name            value
//! "h"             postcard(Head)
//! "d"             postcard([Identity])      the devices that have a binary
//! "p" program     postcard(ProgramRecord)
//! "k" kernel      postcard([string])        the programs that hold it
//! "n" name        postcard(NotAProgram)     a .cl file that is no program of its own
//! "f" file        packed text
//! "b" key[32]     packed binary
//! ```

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::archive::{Archive, Format, Items, tagged};
use crate::codec::{self, FormatError};
use crate::identity::Identity;
use crate::key::Digest;
use crate::recipe::Recipe;
use crate::source::{self, Piece};

const FORMAT: Format = Format {
    magic: *b"\x89oclbuild:bundle",
    version: 1,
};

/// What holds for the whole bundle.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The crate's name, followed for a named bundle by `/` and that name.
    pub id: String,
    /// The folders in which includes are looked up.
    pub search: Vec<String>,
}

/// One program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProgramRecord {
    /// How to build it.
    pub recipe: Recipe,
    /// The files that its pieces refer to.
    pub files: Vec<String>,
    /// Its flattened source.
    pub pieces: Vec<Piece>,
    /// Its kernels on any device, each with the fingerprint of its signature, or 0 for none.
    pub kernels: BTreeMap<String, u64>,
    /// Macros that decided which files were inlined, and so cannot be set at run time.
    pub fixed_macros: Vec<String>,
    /// Macros whose value can change a kernel's signature.
    pub signature_macros: Vec<String>,
}

impl ProgramRecord {
    /// A record for a program that is in no bundle.
    pub fn bare(recipe: Recipe) -> Self {
        Self {
            recipe,
            files: Vec::new(),
            pieces: Vec::new(),
            kernels: BTreeMap::new(),
            fixed_macros: Vec::new(),
            signature_macros: Vec::new(),
        }
    }

    /// A guess at how long it takes to compile or load, for starting the longest first.
    pub fn weight(&self) -> usize {
        let size = |piece: &Piece| match *piece {
            Piece::Span { start, end, .. } => end.saturating_sub(start) as usize,
            Piece::Text(_) => 0,
        };
        self.kernels.len() * 10_000 + self.pieces.iter().map(size).sum::<usize>()
    }
}

/// Why a `.cl` file is not a program of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum NotAProgram {
    /// A `[[program]]` of another name uses it.
    #[error("it is a file of the program `{0}`")]
    PartOf(String),
    /// Another file includes it.
    #[error("{0} includes it; a [[program]] entry would make it a program as well")]
    IncludedBy(String),
    /// It defines no kernel.
    #[error("it has no kernel")]
    NoKernel,
}

/// A bundle that is yet to be written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Draft {
    /// Its head.
    pub head: Head,
    /// Its programs by name.
    pub programs: BTreeMap<String, ProgramRecord>,
    /// The `.cl` files that are not programs, by the name they would have.
    pub others: BTreeMap<String, NotAProgram>,
    /// Its files by name, packed.
    pub files: BTreeMap<String, Vec<u8>>,
    /// The devices that have binaries, by the digest of their identity.
    pub devices: BTreeMap<Digest, Identity>,
    /// Its binaries by key, packed.
    pub binaries: BTreeMap<Digest, Vec<u8>>,
}

impl Draft {
    /// The bytes to embed.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut items = Items::new();
        let mut holders = BTreeMap::<_, Vec<_>>::new();
        let devices: Vec<_> = self.devices.values().collect();
        items.insert(tagged(b'h', ""), codec::encode(&self.head));
        items.insert(tagged(b'd', ""), codec::encode(&devices));
        for (name, program) in &self.programs {
            items.insert(tagged(b'p', name), codec::encode(program));
            for kernel in program.kernels.keys() {
                holders.entry(kernel).or_default().push(name);
            }
        }
        items.extend((holders.iter()).map(|(name, it)| (tagged(b'k', name), codec::encode(it))));
        items
            .extend((self.others.iter()).map(|(name, it)| (tagged(b'n', name), codec::encode(it))));
        items.extend((self.files.iter()).map(|(name, it)| (tagged(b'f', name), it.clone())));
        items.extend((self.binaries.iter()).map(|(key, it)| (tagged(b'b', key.0), it.clone())));
        FORMAT.write(&items)
    }
}

/// A bundle, read in place.
#[derive(Clone, Copy)]
pub struct Bundle<'a>(Archive<'a>);

const MISSING: FormatError = FormatError::Damaged("an item is missing");

impl<'a> Bundle<'a> {
    /// Opens the bundle at the start of `bytes`.
    pub fn open(bytes: &'a [u8]) -> Result<Self, FormatError> {
        FORMAT.open(bytes).map(Self)
    }

    /// The first bytes of every bundle, by which it is found in an executable.
    pub const MAGIC: [u8; 16] = FORMAT.magic;

    /// The archive, for its bytes and to verify all of them.
    pub fn archive(&self) -> Archive<'a> {
        self.0
    }

    fn record<T: DeserializeOwned>(&self, tag: u8, name: &str) -> Result<Option<T>, FormatError> {
        let bytes = self.0.get(&tagged(tag, name))?;
        bytes.map(|bytes| Ok(codec::decode(bytes)?.0)).transpose()
    }

    fn names(self, tag: u8) -> impl Iterator<Item = &'a str> {
        self.0
            .names(tag)
            .filter_map(|name| str::from_utf8(name).ok())
    }

    /// Its head.
    pub fn head(&self) -> Result<Head, FormatError> {
        self.record(b'h', "")?.ok_or(MISSING)
    }

    /// The devices that have a binary of at least one program.
    pub fn devices(&self) -> Result<Vec<Identity>, FormatError> {
        self.record(b'd', "")?.ok_or(MISSING)
    }

    /// The names of its programs, sorted.
    pub fn program_names(self) -> impl Iterator<Item = &'a str> {
        self.names(b'p')
    }

    /// The names of its kernels, sorted.
    pub fn kernel_names(self) -> impl Iterator<Item = &'a str> {
        self.names(b'k')
    }

    /// The program `name`.
    pub fn program(&self, name: &str) -> Result<Option<ProgramRecord>, FormatError> {
        self.record(b'p', name)
    }

    /// Every program, with its name.
    pub fn programs(&self) -> Result<Vec<(&'a str, ProgramRecord)>, FormatError> {
        let read = |name| Ok((name, self.program(name)?.ok_or(MISSING)?));
        self.program_names().map(read).collect()
    }

    /// Why the file that would be the program `name` is not.
    pub fn not_a_program(&self, name: &str) -> Result<Option<NotAProgram>, FormatError> {
        self.record(b'n', name)
    }

    /// The programs that hold the kernel `name`.
    pub fn holders(&self, name: &str) -> Result<Vec<String>, FormatError> {
        Ok(self.record(b'k', name)?.unwrap_or_default())
    }

    /// The text of the file `name`.
    pub fn file(&self, name: &str) -> Result<Option<Vec<u8>>, FormatError> {
        self.0
            .get(&tagged(b'f', name))?
            .map(codec::unpack)
            .transpose()
    }

    /// The packed binary with this key.
    pub fn binary(&self, key: &Digest) -> Result<Option<&'a [u8]>, FormatError> {
        self.0.get(&tagged(b'b', key.0))
    }

    /// The text of `program` for a driver.
    pub fn text(&self, program: &ProgramRecord) -> Result<Vec<u8>, FormatError> {
        let (mut files, mut size) = (Vec::new(), 0);
        for name in &program.files {
            let file = self.file(name)?.ok_or(MISSING)?;
            size += file.len();
            if size > crate::limits::ENTRY_SIZE {
                return Err(FormatError::TooLarge);
            }
            files.push(file);
        }
        let files: Vec<_> = files.iter().map(Vec::as_slice).collect();
        let text = source::join(&program.recipe.defines, &program.pieces, &files);
        text.ok_or(FormatError::Damaged("a program reaches outside its files"))
    }
}
