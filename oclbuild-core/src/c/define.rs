//! Checks a macro that is given from outside the source, so that it stays one line of C.

use super::lexer::is_identifier;
use super::{SourceFile, stays_on_its_line};
use crate::model::Defines;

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
        if !stays_on_its_line(value) {
            return Err(format!(
                "the value of {macro_name} must be one line, with no open comment and no \
                 backslash at its end: {value:?}"
            ));
        }
        self.insert(name, value);
        Ok(())
    }

    /// The lines that define them, read as a file.
    pub fn file(&self) -> SourceFile {
        SourceFile::new("<defines>", self.text().as_bytes())
    }
}
