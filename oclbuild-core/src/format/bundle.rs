//! What an executable embeds: an [archive](crate::format::archive) of sources, units and binaries.
//!
//! ```text
//! name            value
//! "h"             postcard(Head)
//! "d"             postcard([Identity])      the devices that have a binary
//! "a" target      postcard([Identity])      an architecture that has one, for each compiler
//! "p" program     postcard(ProgramRecord)
//! "t" program     postcard(ProgramRecord)   a program that is built only when it is asked for
//! "v" variant     postcard(ProgramRecord)   a combination, a branch or a recorded call
//! "r"             postcard({file: cause})   the stale records
//! "s" program     compressed postcard(SourceRecord)
//! "u" kernel      postcard([string])        the programs that hold it only on a surprising device
//! "k" kernel      postcard([string])        the programs that hold it
//! "n" name        postcard(NotAProgram)     a .cl file that is no program of its own
//! "f" file        compressed text
//! "b" key[32]     compressed binary
//! "c" key[32]     postcard([Contradiction]) where that binary has any
//! "x" key[32]     postcard([string])        the extensions that an architecture's binary tests
//! ```

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::c::{self, IncludeGraph, Piece, Replay, SourceFile};
use crate::format::archive::{Archive, Format, Items, tagged};
use crate::format::codec::{self, FormatError};
use crate::model::Identity;
use crate::model::architecture::TargetName;
use crate::model::{Assertions, Contradiction, Source};
use crate::model::{Binary, Device, Digest};
use crate::model::{Template, Unit};

const FORMAT: Format = Format {
    magic: *b"\x89oclbuild:bundle",
    version: 3,
};

/// What holds for the whole bundle.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The crate's name, followed for a named bundle by `/` and that name.
    pub id: String,
    /// The folders in which includes are looked up.
    pub search: Vec<String>,
    /// The targets that its crate asks for.
    pub targets: Vec<TargetName>,
}

/// The name of the crate in the [`Head::id`] of a bundle.
pub fn crate_of(id: &str) -> &str {
    id.split_once('/').map_or(id, |(name, _)| name)
}

/// What it takes to load one program.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProgramRecord {
    /// How to build it.
    pub unit: Unit,
    /// Its kernels on any device, each with the fingerprint of its signature, or 0 for none.
    pub kernels: BTreeMap<String, u64>,
    /// Those of them that need a macro which we expect no device to define.
    pub unexpected: Vec<String>,
    /// A guess at how long it takes to compile or load, for starting the longest first.
    pub weight: usize,
    /// The work-group sizes that its kernels require, where all devices agree.
    pub sizes: BTreeMap<String, [u32; 3]>,
    /// What it leaves to `specialize`.
    pub template: Template,
    /// Whether it is a branch of a template, and so is not precompiled.
    pub is_on_demand: bool,
    /// The file of the recorded call that it comes from.
    pub recorded_in: Option<String>,
}

/// What it takes to compile a program. Loading a binary never reads this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceRecord {
    /// The files that its pieces refer to.
    pub files: Vec<String>,
    /// Its flattened source.
    pub pieces: Vec<Piece>,
    /// What it takes to flatten it again under other defines.
    pub includes: IncludeGraph,
    /// What its compiler is to confirm.
    pub assertions: Assertions,
    /// Where the kernels of plausible devices are declared.
    pub declarations: Vec<KernelPlace>,
}

/// Where a kernel is declared, for messages about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelPlace {
    /// The name of the function.
    pub name: String,
    /// The file that declares it.
    pub file: String,
    /// Its first line there.
    pub line: u32,
    /// Whether some devices lack it.
    pub is_conditional: bool,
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
pub struct BundleData {
    /// What holds for all of it.
    pub head: Head,
    /// Its programs by name.
    pub programs: BTreeMap<String, ProgramRecord>,
    /// The programs that have parameters, or whose kernels all lie under undefined macros.
    pub templates: BTreeMap<String, ProgramRecord>,
    /// The combinations of matrices, the branches of `when` and the recorded calls.
    pub variants: BTreeMap<String, ProgramRecord>,
    /// The files of records that no longer fit it, each with the reason.
    pub stale_records: BTreeMap<String, String>,
    /// The [`SourceRecord`] of each program, template and variant, compressed.
    pub sources: BTreeMap<String, Vec<u8>>,
    /// The `.cl` files that are not programs, by the name they would have.
    pub others: BTreeMap<String, NotAProgram>,
    /// Its files by name, compressed.
    pub files: BTreeMap<String, Vec<u8>>,
    /// The devices that have binaries, by the digest of their identity.
    pub devices: BTreeMap<Digest, Identity>,
    /// Its binaries by key, compressed.
    pub binaries: BTreeMap<Digest, Vec<u8>>,
    /// What the compilers of some of those have contradicted.
    pub contradictions: BTreeMap<Digest, Vec<Contradiction>>,
    /// The extensions and features that some of those test.
    pub tested: BTreeMap<Digest, Vec<String>>,
}

impl BundleData {
    /// Adds the binary of `program` for `device`, and any kernel that only its driver has found.
    #[inline]
    pub fn add_binary(&mut self, program: &str, device: &Device, key: Digest, binary: &Binary) {
        self.binaries.insert(key, binary.compressed.clone());
        self.devices
            .entry(device.digest)
            .or_insert_with(|| device.identity.clone());
        if !binary.info.contradictions.is_empty() {
            self.contradictions
                .insert(key, binary.info.contradictions.clone());
        }
        if !binary.info.tested.is_empty() {
            self.tested.insert(key, binary.info.tested.clone());
        }
        if let Some(record) = self.programs.get_mut(program) {
            for reported in &binary.info.kernels {
                record.kernels.entry(reported.name.clone()).or_insert(0);
            }
        }
    }

    /// The bytes to embed.
    #[inline]
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut items = Items::new();
        let mut holders = BTreeMap::<_, Vec<_>>::new();
        let (targets, devices): (Vec<_>, Vec<_>) = self
            .devices
            .values()
            .partition(|it| it.offline_target().is_some());
        for name in targets.iter().map(|it| &it.device_name) {
            let same = Vec::from_iter(targets.iter().filter(|it| it.device_name == *name));
            items.insert(tagged(b'a', name), codec::encode(&same));
        }
        items
            .extend((self.tested.iter()).map(|(key, it)| (tagged(b'x', key.0), codec::encode(it))));
        items.insert(tagged(b'h', ""), codec::encode(&self.head));
        items.insert(tagged(b'd', ""), codec::encode(&devices));
        for (tag, programs) in [(b'p', &self.programs), (b't', &self.templates)] {
            for (name, program) in programs {
                items.insert(tagged(tag, name), codec::encode(program));
                for kernel in program.kernels.keys() {
                    let tag = if program.unexpected.contains(kernel) {
                        b'u'
                    } else {
                        b'k'
                    };
                    holders.entry(tagged(tag, kernel)).or_default().push(name);
                }
            }
        }
        items.insert(tagged(b'r', ""), codec::encode(&self.stale_records));
        items.extend(
            (self.variants.iter()).map(|(name, it)| (tagged(b'v', name), codec::encode(it))),
        );
        items.extend((holders.into_iter()).map(|(name, it)| (name, codec::encode(&it))));
        items.extend((self.sources.iter()).map(|(name, it)| (tagged(b's', name), it.clone())));
        items.extend(
            (self.contradictions.iter()).map(|(key, it)| (tagged(b'c', key.0), codec::encode(it))),
        );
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

    fn record<T: DeserializeOwned>(
        &self,
        tag: u8,
        name: impl AsRef<[u8]>,
    ) -> Result<Option<T>, FormatError> {
        let bytes = self.0.get(&tagged(tag, name))?;
        bytes.map(|bytes| Ok(codec::decode(bytes)?.0)).transpose()
    }

    fn names(self, tag: u8) -> impl Iterator<Item = &'a str> {
        self.0
            .names(tag)
            .filter_map(|name| str::from_utf8(name).ok())
    }

    /// What holds for all of it.
    pub fn head(&self) -> Result<Head, FormatError> {
        self.record(b'h', "")?.ok_or(MISSING)
    }

    /// The devices that have a binary of at least one program.
    pub fn devices(&self) -> Result<Vec<Identity>, FormatError> {
        self.record(b'd', "")?.ok_or(MISSING)
    }

    /// The names of the architectures that have a binary of at least one program, sorted.
    pub fn target_names(self) -> impl Iterator<Item = &'a str> {
        self.names(b'a')
    }

    /// The identities of the architecture `name`, one for each compiler.
    pub fn targets(&self, name: &str) -> Result<Vec<Identity>, FormatError> {
        Ok(self.record(b'a', name)?.unwrap_or_default())
    }

    /// The identities of all its architectures.
    pub fn all_targets(&self) -> Result<Vec<Identity>, FormatError> {
        let each = self.target_names().map(|it| self.targets(it));
        Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// The extensions and features that the binary with this key tests.
    pub fn tested(&self, key: &Digest) -> Result<Vec<String>, FormatError> {
        Ok(self.record(b'x', key.0)?.unwrap_or_default())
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

    /// The template `name`.
    pub fn template(&self, name: &str) -> Result<Option<ProgramRecord>, FormatError> {
        self.record(b't', name)
    }

    /// The names of its templates, sorted.
    pub fn template_names(self) -> impl Iterator<Item = &'a str> {
        self.names(b't')
    }

    /// The programs that hold the kernel `name` only where a device defines what we do not expect.
    pub fn unexpected_holders(&self, name: &str) -> Result<Vec<String>, FormatError> {
        Ok(self.record(b'u', name)?.unwrap_or_default())
    }

    /// The names of the `.cl` files that are no programs, sorted.
    pub fn other_names(self) -> impl Iterator<Item = &'a str> {
        self.names(b'n')
    }

    /// Every program, with its name.
    pub fn programs(&self) -> Result<Vec<(&'a str, ProgramRecord)>, FormatError> {
        let read = |name| Ok((name, self.program(name)?.ok_or(MISSING)?));
        self.program_names().map(read).collect()
    }

    /// The variant `name`.
    pub fn variant(&self, name: &str) -> Result<Option<ProgramRecord>, FormatError> {
        self.record(b'v', name)
    }

    /// The names of its variants, sorted.
    pub fn variant_names(self) -> impl Iterator<Item = &'a str> {
        self.names(b'v')
    }

    /// The program, template or variant `name`.
    pub fn unit(&self, name: &str) -> Result<Option<ProgramRecord>, FormatError> {
        let mut found = b"ptv".iter().map(|tag| self.record(*tag, name));
        found.find_map(Result::transpose).transpose()
    }

    /// All that is precompiled: every program and variant with its name, sorted.
    #[inline]
    pub fn units(&self) -> Result<Vec<(&'a str, ProgramRecord)>, FormatError> {
        let mut units = self.programs()?;
        for name in self.variant_names() {
            let record = self.variant(name)?.ok_or(MISSING)?;
            units.extend((!record.is_on_demand).then_some((name, record)));
        }
        units.sort_by_key(|it| it.0);
        Ok(units)
    }

    /// The files of records that no longer fit it, each with the reason.
    pub fn stale_records(&self) -> Result<BTreeMap<String, String>, FormatError> {
        self.record(b'r', "")?.ok_or(MISSING)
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
            .map(codec::decompress)
            .transpose()
    }

    /// The compressed binary with this key.
    pub fn binary(&self, key: &Digest) -> Result<Option<&'a [u8]>, FormatError> {
        self.0.get(&tagged(b'b', key.0))
    }

    /// What the compiler of the binary with this key has contradicted.
    pub fn contradictions(&self, key: &Digest) -> Result<Vec<Contradiction>, FormatError> {
        Ok(self.record(b'c', key.0)?.unwrap_or_default())
    }

    /// What it takes to compile the program `name`.
    pub fn source_record(&self, name: &str) -> Result<SourceRecord, FormatError> {
        let compressed = self.0.get(&tagged(b's', name))?.ok_or(MISSING)?;
        Ok(codec::decode(&codec::decompress(compressed)?)?.0)
    }

    /// The texts of the files `names`.
    fn texts<'n>(
        &self,
        names: impl Iterator<Item = &'n String>,
    ) -> Result<Vec<Vec<u8>>, FormatError> {
        let mut size = 0;
        let read = |name: &String| {
            let text = self.file(name)?.ok_or(MISSING)?;
            size += text.len();
            (size <= crate::limits::ENTRY_SIZE)
                .then_some(text)
                .ok_or(FormatError::TooLarge)
        };
        names.map(read).collect()
    }

    /// The program `name` for a compiler.
    pub fn source(&self, name: &str, unit: &Unit) -> Result<Source, FormatError> {
        let SourceRecord {
            files,
            pieces,
            assertions,
            ..
        } = self.source_record(name)?;
        let files = self.texts(files.iter())?;
        let files: Vec<_> = files.iter().map(Vec::as_slice).collect();
        let text = c::join(&unit.defines, &pieces, &files);
        let text = text.ok_or(FormatError::Damaged("a program reaches outside its files"))?;
        Ok(Source { text, assertions })
    }

    /// The files of `graph`, ready to be flattened again.
    pub fn replay<'g>(&self, graph: &'g IncludeGraph) -> Result<Replay<'g>, FormatError> {
        let read = |((name, identity), text): ((&'g String, &String), Vec<u8>)| {
            let mut file = SourceFile::new(name, &text);
            file.identity.clone_from(identity);
            (&**name, file.into())
        };
        let texts = self.texts(graph.files.keys())?;
        let files = graph.files.iter().zip(texts).map(read).collect();
        Ok(Replay { graph, files })
    }
}
