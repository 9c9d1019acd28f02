//! Turns C and file names into Rust identifiers that are valid and distinct.

use std::collections::{HashMap, HashSet};

use heck::{ToShoutySnakeCase, ToSnakeCase, ToUpperCamelCase};

/// The strict and reserved keywords of every edition.
const KEYWORDS: &str = "Self abstract as async await become box break const continue crate do dyn \
    else enum extern false final fn for gen if impl in let loop macro match mod move mut override \
    priv pub ref return self static struct super trait true try type typeof unsafe unsized use \
    virtual where while yield";

#[derive(Clone, Copy)]
pub(super) enum Case {
    Module,
    Type,
    /// An argument or a field.
    Variable,
    Constant,
}

impl Case {
    /// No result starts with two underscores; the generated code keeps such names for itself.
    pub fn apply(self, name: &str) -> String {
        // Not every letter may be in an identifier, and several lints object to those that may.
        let escape = |c: char| match c {
            '\0'..='\x7f' => c.to_string(),
            _ => format!("_u{:x}_", u32::from(c)),
        };
        let name: String = name.chars().map(escape).collect();
        let (converted, prefix) = match self {
            Self::Module => (name.to_snake_case(), "_"),
            Self::Type => (name.to_upper_camel_case(), "_"),
            Self::Variable => (name.to_snake_case(), "n"),
            Self::Constant => (name.to_shouty_snake_case(), "N"),
        };
        match converted.as_bytes() {
            [] => self.apply("unnamed"),
            [b'0'..=b'9', ..] => format!("{prefix}{converted}"),
            _ if KEYWORDS.split(' ').any(|word| word == converted) => converted + "_",
            _ => converted,
        }
    }
}

/// The identifiers of one Rust namespace.
#[derive(Default)]
pub(super) struct Names {
    taken: HashSet<String>,
    /// The last suffix given to each identifier.
    suffixes: HashMap<String, usize>,
}

impl Names {
    pub fn reserving<'a>(identifiers: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            taken: identifiers.into_iter().map(String::from).collect(),
            ..Self::default()
        }
    }

    pub fn is_taken(&self, identifier: &str) -> bool {
        self.taken.contains(identifier)
    }

    /// An identifier for each name.
    ///
    /// Among names that collide, one that needs no conversion wins, else the first. The others are
    /// numbered last of all, so that a number never displaces a real name.
    pub fn assign<S: AsRef<str>>(
        &mut self,
        case: Case,
        names: impl IntoIterator<Item = S>,
    ) -> Vec<String> {
        let convert = |name: S| {
            let identifier = case.apply(name.as_ref());
            let settled = identifier == name.as_ref() && self.taken.insert(identifier.clone());
            (identifier, settled)
        };
        let mut wanted: Vec<(String, bool)> = names.into_iter().map(convert).collect();
        for (identifier, settled) in &mut wanted {
            *settled = *settled || self.taken.insert(identifier.clone());
        }
        let settle = |(identifier, settled): (String, bool)| {
            if settled {
                identifier
            } else {
                self.numbered(&identifier)
            }
        };
        wanted.into_iter().map(settle).collect()
    }

    fn numbered(&mut self, identifier: &str) -> String {
        let suffix = self.suffixes.entry(identifier.into()).or_insert(1);
        loop {
            *suffix += 1;
            let numbered = format!("{}_{suffix}", identifier.trim_end_matches('_'));
            if self.taken.insert(numbered.clone()) {
                return numbered;
            }
        }
    }
}
