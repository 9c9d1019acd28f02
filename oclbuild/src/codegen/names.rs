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
    /// `name` as a valid identifier in this case. No result starts with two underscores, since the
    /// generated code keeps such names for itself.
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
    pub fn assign(
        &mut self,
        case: Case,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Vec<String> {
        let mut owned = Vec::new();
        for name in names {
            owned.push(name.as_ref().to_owned());
        }
        self.assign_all(case, &owned)
    }

    /// The work of [`Self::assign`]. It is not generic, so that it is compiled only once.
    fn assign_all(&mut self, case: Case, names: &[String]) -> Vec<String> {
        let mut identifiers = Vec::from_iter(names.iter().map(|it| case.apply(it)));
        let mut waiting = Vec::from_iter(0..names.len());
        waiting.retain(|&at| identifiers[at] != names[at] || !self.take(&identifiers[at]));
        waiting.retain(|&at| !self.take(&identifiers[at]));
        for at in waiting {
            identifiers[at] = self.numbered(&identifiers[at]);
        }
        identifiers
    }

    /// Takes `identifier`, and says whether it was free.
    fn take(&mut self, identifier: &str) -> bool {
        self.taken.insert(identifier.to_owned())
    }

    /// Takes the first free one of `identifier_2`, `identifier_3` and so on.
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
