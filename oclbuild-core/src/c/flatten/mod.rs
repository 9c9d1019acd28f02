//! Inlines includes, and leaves macros and conditionals for the device.
//!
//! An include that cannot be inlined becomes an `#error` line, which stops just the devices that
//! reach it. So does one that no device should reach: if we are wrong, the device says so.

mod conditional;
mod include;
mod output;
mod walk;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

pub use self::output::{Output, Piece, join};
use super::directive::Header;
use super::logic::{Condition, Logic};
use super::macros::Macros;
use super::predefined::Assumptions;
use super::{Includes, Location, SourceError, SourceFile};
use crate::model::Defines;

/// The surroundings in which a program is flattened.
pub struct Flattener<'a> {
    /// What answers its includes.
    pub includes: &'a dyn Includes,
    /// The macros that will precede the text.
    pub defines: &'a Defines,
    /// What we expect of its devices.
    pub assumptions: &'a Assumptions,
    /// Whether an include that we cannot find is left for the driver to read, rather than an error.
    pub driver_may_read: bool,
}

/// Some devices, and the header that a computed include names for them, or the text that names none.
pub type Choice = (Condition, Result<Header, String>);

/// The code between two directives.
pub(super) struct Stretch {
    /// An index into [`Flattened::files`].
    pub file: usize,
    /// Positions in that file's code.
    pub code: Range<usize>,
    pub devices: Condition,
}

/// A program as one text, and what the walk has learnt about it.
#[derive(Default)]
pub struct Flattened {
    /// The files that it is made of.
    pub files: Vec<Arc<SourceFile>>,
    /// For each of those, the devices that read it.
    pub readers: Vec<Condition>,
    /// Its text.
    pub pieces: Vec<Piece>,
    /// Whether the driver may read files that we have not seen.
    pub reads_files: bool,
    /// Its conditions.
    pub logic: Logic,
    /// Its macros.
    pub macros: Macros,
    /// For each `#error` of the program's own, the devices that reach it.
    pub errors: Vec<Condition>,
    /// Each fault that we have made an `#error`, with the devices that reach it.
    pub faults: Vec<(Condition, SourceError)>,
    /// For each computed include, by the places that lead to it, which devices get which header.
    pub computed: BTreeMap<Vec<Location>, Vec<Choice>>,
    pub(super) stretches: Vec<Stretch>,
}

impl Flattened {
    /// The text for a driver.
    pub fn text(&self, defines: &Defines) -> Vec<u8> {
        let files: Vec<_> = self.files.iter().map(|file| &file.text[..]).collect();
        // The pieces were cut from these files and counted against the limit.
        join(defines, &self.pieces, &files).unwrap_or_default()
    }

    /// The devices that meet none of `conditions`.
    fn avoiding(&self, conditions: impl Iterator<Item = Condition>) -> Condition {
        conditions.fold(Condition::ALWAYS, |rest, it| self.logic.without(rest, it))
    }

    /// Fails if the questions that were put to its conditions have gone over the limit, since the
    /// later answers then mean nothing.
    pub fn check_conditions(&self) -> Result<(), SourceError> {
        let last = self.stretches.last().filter(|_| self.logic.is_exhausted());
        last.map_or(Ok(()), |it| {
            let file = &self.files[it.file];
            let (line, file) = (
                file.code.last().map_or(1, |it| it.line),
                file.name.to_string(),
            );
            Err(SourceError {
                at: super::Location { file, line },
                cause: super::TOO_INTRICATE.to_owned(),
                included_from: Vec::new(),
            })
        })
    }

    /// The devices that reach no `#error`.
    pub fn viable(&self) -> Condition {
        let faults = self.faults.iter().map(|it| it.0);
        self.avoiding(faults.chain(self.errors.iter().copied()))
    }

    /// The first fault, if every plausible device runs into one.
    pub fn likely_fault(&self) -> Option<&SourceError> {
        let spared = self.avoiding(self.faults.iter().map(|it| it.0));
        let first = self.faults.iter().find(|it| self.logic.is_plausible(it.0));
        first
            .filter(|_| !self.logic.is_plausible(spared))
            .map(|it| &it.1)
    }
}

impl Flattener<'_> {
    /// Joins `roots` in order, with their includes inlined.
    pub fn flatten(&self, roots: &[Arc<SourceFile>]) -> Result<Flattened, SourceError> {
        let (mut program, marked) = walk::run(self, roots, &HashSet::new())?;
        // Only the first walk can tell which definitions need a mark after them.
        if !marked.is_empty() {
            program = walk::run(self, roots, &marked)?.0;
        }
        let is_certain = program.avoiding(program.faults.iter().map(|it| it.0)) == Condition::NEVER;
        match program.likely_fault() {
            Some(fault) if is_certain => Err(fault.clone()),
            _ => Ok(program),
        }
    }
}
