//! Inlines includes and leaves macros and conditionals for the device.
//!
//! An include that cannot be inlined may sit in a branch that no device takes, so it becomes an
//! `#error` line there. It also leaves a probe: a line that only the host's preprocessor sees, and
//! that tells the build whether the place is reached and what a computed name expands to.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::conditions::{Conditions, is_capability};
use super::scan::{self, Target};
use super::{Files, Piece, SourceError, SourceFile, join, names};
use crate::defines::Defines;
use crate::key::{Digest, Hasher};

/// The macro under which probes are visible.
pub const PROBE_SWITCH: &str = "__oclbuild_probing";
/// The word that starts a probe's line; its index follows, then any operand.
pub const PROBE: &str = "__oclbuild_probe";

/// A place about which only a preprocessor can tell more.
#[derive(Debug)]
pub enum Probe {
    /// An error, if the place is reached.
    Trap(SourceError),
    /// A computed include, named by the chain of includes that leads to it.
    Computed(String),
}

/// What a computed include expands to under a condition, which is empty for "always".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    /// The operand of an `#if`.
    pub condition: String,
    /// The expansion.
    pub target: Target,
}

/// The known expansions of each [`Probe::Computed`].
pub type Resolutions = HashMap<String, Vec<Choice>>;

/// The surroundings in which programs are flattened.
pub struct Flattener<'a> {
    /// The files.
    pub files: &'a dyn Files,
    /// The folders to search, after the including file's own for a quoted name.
    pub search: &'a [String],
    /// The macros that will precede the text.
    pub defines: &'a Defines,
    /// Expansions of computed includes. Without them no preprocessor is at hand, and an include
    /// that we cannot find is left for the driver to read.
    pub resolutions: Option<&'a Resolutions>,
}

/// A program as one text.
pub struct Flattened {
    /// The files that it is made of.
    pub files: Vec<Arc<SourceFile>>,
    /// Its text.
    pub pieces: Vec<Piece>,
    /// Its probes, by index.
    pub probes: Vec<Probe>,
    /// Whether the driver may read files that we have not seen.
    pub reads_files: bool,
    /// The texts that decided what was inlined.
    pub(super) deciders: Vec<Arc<str>>,
    pub(super) conditions: Conditions,
}

impl Flattened {
    /// The text for a driver.
    pub fn text(&self, defines: &Defines) -> Vec<u8> {
        let files: Vec<_> = self.files.iter().map(|file| &file.text[..]).collect();
        // The pieces were cut from these files and counted against the limit.
        join(defines, &self.pieces, &files).unwrap_or_default()
    }

    /// A digest of the text. It builds on those of the files, so a header is hashed once however
    /// many programs include it.
    pub fn digest(&self) -> Digest {
        let mut hasher = Hasher::new("source");
        for piece in &self.pieces {
            match *piece {
                Piece::Text(ref text) => hasher.field("text", text),
                Piece::Span { file, start, end } => hasher
                    .field("file", self.files[file as usize].digest.0)
                    .field("span", format!("{start} {end}")),
            };
        }
        hasher.finish()
    }

    /// The operands of the conditionals.
    pub fn tests(&self) -> impl Iterator<Item = &str> {
        self.conditions.tests()
    }

    /// The macros that a conditional or a computed include can depend on, and whose value is not
    /// the program's own doing.
    pub fn outside_macros(&self) -> BTreeSet<String> {
        let deciders = self.deciders.iter().map(|text| &**text);
        let mut names = self.conditions.dependencies(self.tests().chain(deciders));
        names.retain(|name| is_capability(name) || !self.conditions.mentions(name));
        names
    }

    /// The macros that are defined or tested, and that the identifiers in `texts` can depend on.
    pub fn macros_behind<'a>(&'a self, texts: impl Iterator<Item = &'a str>) -> BTreeSet<String> {
        let tested: BTreeSet<_> = self.tests().flat_map(scan::identifiers).collect();
        let mut names = self.conditions.dependencies(texts);
        names.retain(|name| self.conditions.mentions(name) || tested.contains(name.as_str()));
        names
    }

    /// The macros that decided what was inlined. The text is wrong for other values of them.
    pub fn fixed_macros(&self) -> BTreeSet<String> {
        let deciders = self.deciders.iter().map(|text| &**text);
        self.conditions.dependencies(deciders)
    }
}

impl Flattener<'_> {
    /// Joins `roots` in order, with their includes inlined.
    pub fn flatten(&self, roots: &[Arc<SourceFile>]) -> Result<Flattened, SourceError> {
        super::inline::run(self, roots)
    }

    pub(super) fn find(
        &self,
        target: &Target,
        from: &SourceFile,
        next: bool,
    ) -> Option<Arc<SourceFile>> {
        let (spelled, own_folder) = match target {
            Target::Quoted(name) => (name, Some(names::folder(&from.name)).filter(|_| !next)),
            Target::Angled(name) => (name, None),
            Target::Computed(_) => return None,
        };
        // `#include __FILE__` expands to the file's whole name.
        let itself = Some("").filter(|_| **spelled == *from.name && !next);
        let search = self.search.iter().map(String::as_str);
        let folders = own_folder.into_iter().chain(search).chain(itself);
        let open = |folder| {
            let open = |name: &str| self.files.open(&names::join(folder, name));
            let from_windows = || spelled.contains('\\').then(|| spelled.replace('\\', "/"));
            open(spelled).or_else(|| open(&from_windows()?))
        };
        let mut found = folders.filter_map(open);
        if !next {
            return found.next();
        }
        let found: Vec<_> = found.collect();
        let after = found.iter().rposition(|it| it.identity == from.identity);
        found.get(after.map_or(0, |own| own + 1)).cloned()
    }
}
