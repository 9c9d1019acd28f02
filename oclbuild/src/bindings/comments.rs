//! Finds the author's comment on a declaration, and keeps the author's text from being markup.

use std::collections::HashMap;

use crate::signature::Place;

pub(super) struct Comments<'a> {
    source: &'a dyn Fn(&str) -> Option<String>,
    files: HashMap<String, Vec<String>>,
}

impl<'a> Comments<'a> {
    pub fn new(source: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self {
            source,
            files: HashMap::new(),
        }
    }

    /// The lines of a file up to and including `line`.
    fn lines(&mut self, file: &str, line: u32) -> &[String] {
        let lines = self.files.entry(file.into()).or_insert_with(|| {
            let text = (self.source)(file).unwrap_or_default();
            let text = text.trim_start_matches('\u{feff}');
            text.lines().map(|line| line.trim().into()).collect()
        });
        lines.get(..line as usize).unwrap_or_default()
    }

    /// The comment that ends directly above `line`, as Markdown.
    pub fn above(&mut self, file: &str, line: u32) -> String {
        let lines = self.lines(file, line.saturating_sub(1));
        let start = match lines.last() {
            Some(last) if last.ends_with("*/") && !last.starts_with("//") => lines
                .iter()
                .rposition(|line| line.contains("/*"))
                .filter(|&start| lines[start].starts_with("/*")),
            _ => Some(
                lines
                    .iter()
                    .rposition(|line| !line.starts_with("//"))
                    .map_or(0, |at| at + 1),
            ),
        };
        start
            .map(|start| prose(&lines[start..]))
            .unwrap_or_default()
    }

    /// The comment beside or else above a field, enumerator or argument, as Markdown.
    pub fn on_member(&mut self, place: &Place, owner_line: u32) -> String {
        if place.line == owner_line {
            return String::new();
        }
        let line = self
            .lines(&place.file, place.line)
            .last()
            .map_or("", String::as_str);
        let start = [
            line.find("//"),
            line.find("/*").filter(|_| line.ends_with("*/")),
        ];
        match start.into_iter().flatten().min() {
            Some(start) => prose(&[&line[start..]]),
            None => self.above(&place.file, place.line),
        }
    }
}

/// Comment lines without their delimiters and rulers.
fn prose(lines: &[impl AsRef<str>]) -> String {
    let mut text = String::new();
    for line in lines {
        let line = line.as_ref().trim_end_matches("*/").trim_end_matches('*');
        let line = line.trim_start_matches(['/', '*', '!']);
        let line = line.strip_prefix("< ").unwrap_or(line).trim();
        if line.contains(char::is_alphanumeric) {
            text += &escape(line);
        }
        text.push('\n');
    }
    text.trim().into()
}

/// One line of Markdown that shows as `line`.
fn escape(line: &str) -> String {
    let mut text = String::new();
    let mut in_list_marker = true;
    for c in printable(line).trim_start().chars() {
        if "\\`*_[]<>|~&".contains(c) || in_list_marker && "#+-=.):".contains(c) {
            text.push('\\');
        }
        in_list_marker &= c.is_ascii_digit();
        text.push(c);
    }
    text
}

/// `text` as a Markdown code span.
pub(super) fn quote(text: &str) -> String {
    format!("`{}`", printable(text).replace('`', "'"))
}

/// Blanks control characters and the marks of text direction, which rustc refuses in comments.
pub(super) fn printable(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'),
        " ",
    )
}
