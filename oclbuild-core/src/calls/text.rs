//! A program that is given to `compile` as text.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use crate::c::predefined::Assumptions;
use crate::c::{Files, Flattened, Flattener, SearchPath, SourceError, SourceFile, paths};
use crate::compile::vendor;
use crate::format::bundle::Bundle;
use crate::model::{Defines, Hasher, Standard, Unit};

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

/// Source text with its includes inlined from a bundle.
pub struct TextProgram {
    /// How to build it.
    pub unit: Unit,
    /// The text for a driver.
    pub text: Vec<u8>,
    /// The parts of that text. The first file is the given source.
    pub flattened: Flattened,
    /// Whether the driver may read files that the key does not cover.
    pub reads_files: bool,
}

impl TextProgram {
    /// The program `name`. Its includes are looked up in the `folders` of `bundle`.
    pub fn new(
        name: &str,
        source: &str,
        options: &str,
        (bundle, folders): (Option<Bundle>, &[String]),
    ) -> Result<Self, SourceError> {
        let (defines, opened) = (Defines::default(), RefCell::default());
        let flattener = Flattener {
            includes: &SearchPath {
                files: &Headers { bundle, opened },
                folders,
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
            is_given_text: true,
            ..Unit::default()
        };
        Ok(Self {
            unit,
            text,
            reads_files: flattened.reads_files || vendor::options_read_files(options),
            flattened,
        })
    }
}
