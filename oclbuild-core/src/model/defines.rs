//! Macros given from outside the source. They go into the text rather than the options, which
//! drivers split and unquote each in their own way.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A checked set of macros, in the order of their names. A later one replaces an earlier one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Defines(BTreeMap<String, (String, String)>);

impl Defines {
    /// Adds a macro that [`Self::set`] has checked.
    pub(crate) fn insert(&mut self, name: &str, value: &str) {
        let (name, parameters) = name.split_at(name.find('(').unwrap_or(name.len()));
        self.0
            .insert(name.to_owned(), (parameters.to_owned(), value.to_owned()));
    }

    /// Adds all of `other`, which wins where both have a name.
    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    /// The value of the macro `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|it| &*it.1)
    }

    /// The names of the macros.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// Their values.
    pub(super) fn values(&self) -> impl Iterator<Item = &str> {
        self.0.values().map(|it| &*it.1)
    }

    /// The first macro without parameters that `other` lacks or gives another value.
    pub fn first_changed(&self, other: &Self) -> Option<&String> {
        let mut constants = self.0.iter().filter(|(_, it)| it.0.is_empty());
        constants
            .find(|(name, it)| other.0.get(*name) != Some(it))
            .map(|it| it.0)
    }

    /// Each name, with its parameter list if it has one, and its value.
    pub fn pairs(&self) -> Vec<(String, String)> {
        let all = self.0.iter();
        all.map(|(name, (parameters, value))| (format!("{name}{parameters}"), value.clone()))
            .collect()
    }

    /// The lines that define them.
    pub fn text(&self) -> String {
        let mut text = String::from("#line 1 \"<defines>\"\n");
        for (name, value) in self.pairs() {
            text += &format!("#define {name} {value}\n");
        }
        text
    }
}

/// `value` as C. Rust prints the float 2.0 as `2`, which C would take for an integer.
pub fn spell<T: ToString>(value: T) -> String {
    let (text, ty) = (value.to_string(), std::any::type_name::<T>());
    match (ty.trim_start_matches('&'), &*text) {
        ("f32" | "f64", "NaN") => "NAN".to_owned(),
        ("f32" | "f64", "inf" | "-inf") => text.replace("inf", "INFINITY"),
        ("f32" | "f64", digits) if !digits.contains('.') => text + ".0",
        _ => text,
    }
}
