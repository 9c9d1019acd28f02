//! Writes a call as a small TOML file. The text depends on nothing but the call, and the file's
//! name on nothing but the text, so parallel runs and merged branches never disagree on a file.

use crate::model::{Additions, Hasher};

/// The variable that names the folder in which an application records its calls.
pub const VARIABLE: &str = "OCLBUILD_RECORD";
/// The ending of a record's name.
pub const ENDING: &str = "toml";

/// A call that makes a program.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the fields are the call's arguments")]
pub enum Call<'a> {
    /// A call of `specialize`.
    Specialize {
        base: &'a str,
        additions: &'a Additions,
    },
    /// A call of `compile`.
    Compile {
        name: &'a str,
        source: &'a str,
        options: &'a str,
    },
}

impl Call<'_> {
    /// Its compiler options.
    pub fn options(&self) -> &str {
        match self {
            Self::Specialize { additions, .. } => &additions.options,
            Self::Compile { options, .. } => options,
        }
    }

    /// The name and the text of its record. `bundle` is the id of the bundle that was called.
    pub fn record(&self, bundle: &str) -> (String, String) {
        let (key, program) = match *self {
            Self::Specialize { base, .. } => ("specialize", base),
            Self::Compile { name, .. } => ("compile", name),
        };
        let options = self.options();
        let mut text = format!("bundle = {}\n{key} = {}\n", quoted(bundle), quoted(program));
        if !options.is_empty() {
            text += &format!("options = {}\n", quoted(options));
        }
        match *self {
            Self::Specialize { additions, .. } => {
                text += "\n[defines]\n";
                for (name, value) in additions.defines.pairs() {
                    let is_bare = name.chars().all(is_word_character);
                    let name = if is_bare { name } else { quoted(&name) };
                    text += &format!("{name} = {}\n", quoted(&value));
                }
            }
            Self::Compile { source, .. } => {
                text += &format!("source = \"\"\"\n{}\"\"\"\n", escaped(source, true));
            }
        }
        let plain = |it| if is_word_character(it) { it } else { '-' };
        let stem: String = program.chars().take(48).map(plain).collect();
        let digest = Hasher::new("record").field("text", &text).finish();
        (format!("{stem}-{}.{ENDING}", digest.short()), text)
    }
}

fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", escaped(text, false))
}

/// `text` as the inside of a TOML string. One of many lines keeps its line ends, tabs and most quotes.
fn escaped(text: &str, has_lines: bool) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '\n' | '\t' if has_lines => escaped.push(character),
            '"' if has_lines && !escaped.ends_with('"') => escaped.push(character),
            '"' | '\\' => escaped.extend(['\\', character]),
            _ if character.is_control() => escaped += &format!("\\u{:04X}", character as u32),
            _ => escaped.push(character),
        }
    }
    escaped
}
