//! One program to load: embedded, made from text at run time, or embedded with further defines.

use std::sync::Arc;

use oclbuild_core::calls::{SpecialiseError, TextProgram, specialised_source};
use oclbuild_core::format::bundle::{Bundle, ProgramRecord};
use oclbuild_core::model::{Additions, Defines, Identity, Source};

use crate::{Error, Result};

#[derive(Clone)]
pub(crate) enum Text {
    /// In this bundle, and unpacked only if no binary serves.
    Embedded(Bundle<'static>),
    /// That of the program `base` in `bundle`, under `further` defines.
    Specialised {
        bundle: Bundle<'static>,
        base: String,
        further: Defines,
    },
    /// Flattened at run time.
    Own(Arc<[u8]>),
}

#[derive(Clone)]
pub(crate) struct Definition {
    pub name: String,
    /// The name of its record and source in the bundle, which may be a variant's or a branch's.
    pub item: String,
    /// The base and the additions, if `specialize` has made it.
    pub call: Option<(String, Additions)>,
    /// The other branches that devices of the library take, if they are unlike.
    pub others: Vec<Self>,
    pub record: ProgramRecord,
    pub text: Text,
    /// Whether the driver may read files that the key does not cover.
    pub reads_files: bool,
}

impl Definition {
    pub fn embedded(name: &str, record: ProgramRecord, bundle: Bundle<'static>) -> Self {
        Self {
            name: name.to_owned(),
            item: name.to_owned(),
            call: None,
            others: Vec::new(),
            record,
            text: Text::Embedded(bundle),
            reads_files: false,
        }
    }

    pub fn from_text(
        name: &str,
        source: &str,
        options: &str,
        bundle: Option<Bundle>,
    ) -> Result<Self> {
        let head = bundle.map(|it| it.head()).transpose()?.unwrap_or_default();
        let program = TextProgram::new(name, source, options, (bundle, &head.search))?;
        Ok(Self {
            name: name.to_owned(),
            item: name.to_owned(),
            call: None,
            others: Vec::new(),
            record: ProgramRecord {
                unit: program.unit,
                ..ProgramRecord::default()
            },
            text: Text::Own(program.text.into()),
            reads_files: program.reads_files,
        })
    }

    /// Puts `additions` on top of this embedded program, which the caller knows as `base`.
    pub fn specialise(&mut self, base: &str, additions: &Additions) {
        additions.apply(&mut self.record.unit);
        if let Text::Embedded(bundle) = self.text {
            self.text = Text::Specialised {
                bundle,
                base: base.to_owned(),
                further: additions.defines.clone(),
            };
        }
        (self.others.iter_mut()).for_each(|it| it.specialise(base, additions));
    }

    /// Itself and its other branches.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.others)
    }

    /// The branch that `device` builds.
    pub fn part_for(&self, device: &Identity) -> &Self {
        let mut others = self.others.iter();
        let own = others.find(|it| it.record.unit.unmet(device).is_none());
        own.unwrap_or(self)
    }

    /// What a compiler gets. A stored binary shows that this has once succeeded under the same key,
    /// so a hit pays for none of its checks.
    pub fn source(&self) -> Result<Source> {
        let unit = &self.record.unit;
        let (bundle, base, further) = match &self.text {
            Text::Embedded(bundle) => return Ok(bundle.source(&self.item, unit)?),
            Text::Own(text) => {
                return Ok(Source {
                    text: text.to_vec(),
                    ..Source::default()
                });
            }
            Text::Specialised {
                bundle,
                base,
                further,
            } => (bundle, base, further),
        };
        specialised_source(bundle, (&self.item, base), unit, further).map_err(|error| match error {
            SpecialiseError::Unmentioned { .. } => Error::Define(error.to_string()),
            SpecialiseError::Source(error) => Error::Source(error),
            SpecialiseError::Format(error) => error.into(),
        })
    }
}
