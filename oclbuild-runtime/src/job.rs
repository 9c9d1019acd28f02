//! One program to load: embedded, made from text at run time, or embedded with further defines.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use oclbuild_core::bundle::{Bundle, ProgramRecord};
use oclbuild_core::defines::Defines;
use oclbuild_core::recipe::{Recipe, Standard};
use oclbuild_core::source::{Files, Flattener, SourceFile, names};
use oclbuild_core::vendor;

use crate::{Error, Result, lock};

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Text {
    /// In the bundle, and unpacked only if no binary serves.
    Embedded,
    /// In the bundle, under other defines than the build's.
    Specialised {
        /// A changed macro that a signature depends on.
        upsets_signatures: Option<String>,
    },
    /// Flattened at run time, or by a reload.
    Own(Arc<[u8]>),
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Job {
    pub name: String,
    pub record: ProgramRecord,
    pub text: Text,
    /// Whether the driver may read files that the key does not cover.
    pub reads_files: bool,
}

/// The files of a bundle, each unpacked once however often it is included.
struct Headers<'a> {
    bundle: Option<Bundle<'a>>,
    opened: Mutex<HashMap<String, Option<Arc<SourceFile>>>>,
}

impl Files for Headers<'_> {
    fn open(&self, path: &str) -> Option<Arc<SourceFile>> {
        let read = |name: &String| {
            Some(Arc::new(SourceFile::new(
                name,
                &self.bundle?.file(name).ok()??,
            )))
        };
        let name = names::normalise(path, names::is_label);
        lock(&self.opened)
            .entry(name)
            .or_insert_with_key(read)
            .clone()
    }
}

impl Job {
    pub fn embedded(name: &str, record: ProgramRecord) -> Self {
        Self {
            name: name.to_owned(),
            record,
            text: Text::Embedded,
            reads_files: false,
        }
    }

    pub fn from_text(
        name: &str,
        source: &str,
        options: &str,
        bundle: Option<Bundle>,
    ) -> Result<Self> {
        let search = bundle
            .map(|it| it.head())
            .transpose()?
            .unwrap_or_default()
            .search;
        let defines = Defines::default();
        let flattener = Flattener {
            files: &Headers {
                bundle,
                opened: Mutex::default(),
            },
            search: &search,
            defines: &defines,
            resolutions: None,
        };
        let root = SourceFile::new(&format!("<{name}>"), source.as_bytes());
        let flattened = flattener.flatten(&[Arc::new(root)])?;
        let names_standard = options
            .split_whitespace()
            .any(|it| it.starts_with("-cl-std="));
        let text = Text::Own(flattened.text(&defines).into());
        let recipe = Recipe {
            source: flattened.digest(),
            defines,
            standard: if names_standard {
                Standard::InOptions
            } else {
                Standard::default()
            },
            options: options.to_owned(),
            work_groups: Vec::new(),
            requires: Vec::new(),
        };
        Ok(Self {
            name: name.to_owned(),
            record: ProgramRecord::bare(recipe),
            text,
            reads_files: flattened.reads_files || vendor::options_read_files(options),
        })
    }

    /// This embedded program under `name`, with `further` defines on top of its own.
    pub fn specialised(mut self, name: &str, further: &Defines) -> Result<Self> {
        let record = &mut self.record;
        let before = record.recipe.defines.clone();
        record.recipe.defines.extend(further);
        let changed = |names| record.recipe.defines.first_changed(&before, names).cloned();
        if let Some(name) = changed(&record.fixed_macros) {
            return Err(Error::Define(format!(
                "{name} decides which files the program `{}` includes, and that is settled at \
                 build time; add a [[program]] variant with this value",
                self.name
            )));
        }
        self.text = Text::Specialised {
            upsets_signatures: changed(&record.signature_macros),
        };
        name.clone_into(&mut self.name);
        Ok(self)
    }

    pub fn source(&self, bundle: Option<Bundle>) -> Result<Cow<'_, [u8]>> {
        Ok(match (&self.text, bundle) {
            (Text::Own(text), _) => Cow::Borrowed(text),
            (_, Some(bundle)) => Cow::Owned(bundle.text(&self.record)?),
            (_, None) => return Err(crate::FormatError::Foreign.into()),
        })
    }
}
