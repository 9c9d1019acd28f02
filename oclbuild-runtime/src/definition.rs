//! One program to load: embedded, made from text at run time, or embedded with further defines.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use oclbuild_core::c::predefined::Assumptions;
use oclbuild_core::c::{Files, Flattener, SearchPath, SourceError, SourceFile, paths};
use oclbuild_core::compile::vendor;
use oclbuild_core::format::bundle::{Bundle, ProgramRecord};
use oclbuild_core::model::Defines;
use oclbuild_core::model::Hasher;
use oclbuild_core::model::Source;
use oclbuild_core::model::{Standard, Unit};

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
    pub record: ProgramRecord,
    pub text: Text,
    /// Whether the driver may read files that the key does not cover.
    pub reads_files: bool,
}

/// The files of a bundle, each unpacked once however often it is included.
struct Headers<'a> {
    bundle: Option<Bundle<'a>>,
    opened: RefCell<HashMap<String, Option<Arc<SourceFile>>>>,
}

impl Files for Headers<'_> {
    fn open(&self, path: &str) -> Option<Arc<SourceFile>> {
        let read =
            |name: &String| Some(SourceFile::new(name, &self.bundle?.file(name).ok()??).into());
        let name = paths::normalise(path, paths::is_label);
        self.opened
            .borrow_mut()
            .entry(name)
            .or_insert_with_key(read)
            .clone()
    }
}

impl Definition {
    pub fn embedded(name: &str, record: ProgramRecord, bundle: Bundle<'static>) -> Self {
        Self {
            name: name.to_owned(),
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
        let (defines, opened) = (Defines::default(), RefCell::default());
        let flattener = Flattener {
            includes: &SearchPath {
                files: &Headers { bundle, opened },
                folders: &head.search,
            },
            defines: &defines,
            assumptions: &Assumptions::default(),
            driver_may_read: true,
        };
        let root = SourceFile::new(&format!("<{name}>"), source.as_bytes());
        let flattened = flattener.flatten(&[Arc::new(root)])?;
        let names_standard = options
            .split_whitespace()
            .any(|it| it.starts_with("-cl-std="));
        let text = flattened.text(&defines);
        let unit = Unit {
            source: Hasher::new("text").field("text", &text).finish(),
            defines,
            standard: if names_standard {
                Standard::InOptions
            } else {
                Standard::default()
            },
            options: options.to_owned(),
            ..Unit::default()
        };
        Ok(Self {
            name: name.to_owned(),
            record: ProgramRecord {
                unit,
                ..ProgramRecord::default()
            },
            text: Text::Own(text.into()),
            reads_files: flattened.reads_files || vendor::options_read_files(options),
        })
    }

    /// This embedded program under `name`, with `further` defines on top of its own.
    pub fn specialised(mut self, name: &str, further: Defines) -> Self {
        self.record.unit.defines.extend(&further);
        let base = std::mem::replace(&mut self.name, name.to_owned());
        if let Text::Embedded(bundle) = self.text {
            self.text = Text::Specialised {
                bundle,
                base,
                further,
            };
        }
        self
    }

    /// What a compiler gets. A stored binary shows that this has once succeeded under the same key,
    /// so a hit pays for none of its checks.
    pub fn source(&self) -> Result<Source> {
        let unit = &self.record.unit;
        let (bundle, base, further) = match &self.text {
            Text::Embedded(bundle) => return Ok(bundle.source(&self.name, unit)?),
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
        let record = bundle.source_record(base)?;
        let (replay, defines) = (bundle.replay(&record.includes)?, unit.defines.file());
        if let Some(name) = further.names().find(|it| !replay.mentions(it, &defines)) {
            return Err(Error::Define(format!(
                "the program `{base}` never mentions {name}"
            )));
        }
        let explain = |mut error: SourceError| {
            if error.cause.starts_with("cannot find the include") {
                error.cause += "; a define decides which files are included, and only those that \
                    the build could name are embedded, so add a [[program]] variant with this value";
            }
            Error::Source(error)
        };
        let flattened = replay.flatten(unit).map_err(explain)?;
        if let Some(fault) = flattened.likely_fault() {
            return Err(explain(fault.clone()));
        }
        let mut assertions = record.assertions;
        assertions.unshadow(&flattened);
        assertions.is_specialised = true;
        let text = flattened.text(&unit.defines);
        Ok(Source { text, assertions })
    }
}
