//! A diagnostic as data, for tools that show it in a form of their own.

use std::ops::Range;

/// A stretch of one line of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// The file's name, as the bundle has it.
    pub file: String,
    /// The line, counted from 1.
    pub line: u32,
    /// The text of that line, or nothing if we do not have the file.
    pub text: String,
    /// The bytes of `text` that are meant.
    pub bytes: Range<usize>,
}

impl Span {
    /// The part of the bytes `range` of `text` that lies on their first line.
    pub(crate) fn within(file: &str, text: &str, range: Range<usize>) -> Self {
        let before = text.get(..range.start).unwrap_or(text);
        let line_start = before.rfind('\n').map_or(0, |it| it + 1);
        let line = text[line_start..].lines().next().unwrap_or_default();
        let in_line = |offset: usize| offset.saturating_sub(line_start).min(line.len());
        Self {
            file: file.to_owned(),
            line: 1 + before.matches('\n').count() as u32,
            text: line.to_owned(),
            bytes: in_line(range.start)..in_line(range.end),
        }
    }

    /// The same stretch in characters, counted from 1.
    pub fn columns(&self) -> Range<usize> {
        let starts = || self.text.char_indices().map(|it| it.0);
        let column = |byte| 1 + starts().take_while(|it| *it < byte).count();
        column(self.bytes.start)..column(self.bytes.end)
    }
}

/// Something that explains a [`Message`].
#[derive(Clone, Debug)]
pub struct Note {
    /// Whether it is advice rather than a fact.
    pub is_help: bool,
    /// What it says.
    pub text: String,
    /// The place that it is about.
    pub span: Option<Span>,
}

/// An error or a warning.
#[derive(Clone, Debug)]
pub struct Message {
    /// Whether it fails the run.
    pub is_error: bool,
    /// What is wrong.
    pub text: String,
    /// Where that is.
    pub span: Option<Span>,
    /// What else there is to say.
    pub notes: Vec<Note>,
    /// All of it as a terminal shows it.
    pub rendered: String,
}

impl Message {
    /// An error that has no place in a file.
    pub fn error(text: &str) -> Self {
        Self {
            is_error: true,
            text: text.to_owned(),
            span: None,
            notes: Vec::new(),
            rendered: format!("error: {text}"),
        }
    }
}
