//! Macros given from outside the source. They go into the text rather than the options, which
//! drivers split and unquote each in their own way.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::source::scan::{self, is_identifier};

/// A checked set of macros, in the order of their names. A later one replaces an earlier one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Defines(BTreeMap<String, (String, String)>);

impl Defines {
    /// Defines `name`, which is an identifier with or without a parameter list.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let (macro_name, parameters) = name.split_at(name.find('(').unwrap_or(name.len()));
        let parameter =
            |text: &str| is_identifier(text.trim()) || matches!(text.trim(), "" | "...");
        let list = parameters
            .strip_prefix('(')
            .and_then(|p| p.strip_suffix(')'));
        let list_is_valid = list.is_some_and(|list| list.split(',').all(parameter));
        if !is_identifier(macro_name)
            || name.contains(char::is_control)
            || !(parameters.is_empty() || list_is_valid)
        {
            return Err(format!("{name:?} is not a macro name"));
        }
        if !scan::stays_on_its_line(value) {
            return Err(format!(
                "the value of {macro_name} must be one line, with no open comment and no \
                 backslash at its end: {value:?}"
            ));
        }
        let definition = (parameters.to_owned(), value.to_owned());
        self.0.insert(macro_name.to_owned(), definition);
        Ok(())
    }

    /// Adds all of `other`, which wins where both have a name.
    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    /// The first of `names` that these define otherwise than `base` does.
    pub fn first_changed<'a>(&self, base: &Self, names: &'a [String]) -> Option<&'a String> {
        names
            .iter()
            .find(|name| self.0.get(*name) != base.0.get(*name))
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
