//! Finds the author's comment on a declaration, and keeps the author's text from being markup.

use std::sync::Arc;

use oclbuild_core::c::Location;
use oclbuild_core::c::SourceFile;
use oclbuild_core::c::lexer::Token;

/// Gives the files of the bundle by name.
pub(super) struct Comments<'a>(pub &'a dyn Fn(&str) -> Option<Arc<SourceFile>>);

fn text(file: &SourceFile, comment: &Token) -> String {
    String::from_utf8_lossy(&comment.bytes(&file.text)).into_owned()
}

impl Comments<'_> {
    /// The block comment or the run of line comments that ends directly above `line`, as Markdown.
    pub fn above(&self, file: &str, mut line: u32) -> String {
        let Some(file) = self.0(file) else {
            return String::new();
        };
        let mut found: Vec<String> = Vec::new();
        let earlier = &file.comments[..file.comments.partition_point(|it| it.line < line)];
        for comment in earlier.iter().rev() {
            let text = text(&file, comment);
            let blank = |it: &&u8| matches!(it, b' ' | b'\t');
            let before = file.text[..comment.start as usize]
                .iter()
                .rev()
                .find(|it| !blank(it));
            let after = file.text[comment.end as usize..]
                .iter()
                .find(|it| !blank(it));
            let is_alone = before.is_none_or(|it| *it == b'\n') && after == Some(&b'\n');
            let continues = found
                .last()
                .is_none_or(|it| it.starts_with("//") && text.starts_with("//"));
            if !is_alone || !continues || comment.line + text.lines().count() as u32 != line {
                break;
            }
            line = comment.line;
            found.push(text);
        }
        prose(&Vec::from_iter(
            found.iter().rev().flat_map(|it| it.lines()).map(str::trim),
        ))
    }

    /// The comment beside or else above a field, enumerator or argument, as Markdown.
    pub fn on_member(&self, place: &Location, owner_line: u32) -> String {
        let Some(file) = self.0(&place.file).filter(|_| place.line != owner_line) else {
            return String::new();
        };
        let last =
            file.comments[..file.comments.partition_point(|it| it.line <= place.line)].last();
        let ends_line = |it: &Token| {
            file.text[it.end as usize..]
                .iter()
                .find(|it| !matches!(it, b' ' | b'\t'))
                == Some(&b'\n')
        };
        match last.filter(|it| it.line == place.line && ends_line(it)) {
            Some(comment) => prose(&Vec::from_iter(text(&file, comment).lines().map(str::trim))),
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
