//! Draws diagnostics.

use std::collections::BTreeSet;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};

use super::{Diagnostic, Excerpt};
use crate::message::{Message, Note, Span};

/// Lists longer than this are cut.
const MAX_LISTED: usize = 8;

/// An error at `span` of the file `name`.
pub(crate) fn render_span(name: &str, text: &str, span: Range<usize>, cause: &str) -> String {
    let span = span.start.min(text.len())..span.end.min(text.len());
    let snippet = Snippet::source(text)
        .path(name)
        .annotation(AnnotationKind::Primary.span(span));
    Renderer::plain().render(&[Level::ERROR.primary_title(cause).element(snippet)])
}

/// The same error, with its place.
pub(crate) fn error_at(name: &str, text: &str, span: Range<usize>, cause: &str) -> Message {
    Message {
        rendered: render_span(name, text, span.clone(), cause),
        span: Some(Span::within(name, text, span)),
        ..Message::error(cause)
    }
}

/// The word that the column of `excerpt` points to, or its whole line.
fn span(Excerpt { at, line }: &Excerpt) -> Span {
    let bytes = line.as_deref().unwrap_or_default();
    let start = match at.column {
        Some(column) => bytes.len().min(column.saturating_sub(1) as usize),
        None => bytes.len() - bytes.trim_ascii_start().len(),
    };
    let [before, rest] = [&bytes[..start], &bytes[start..]].map(String::from_utf8_lossy);
    let word = rest
        .find(|it: char| !it.is_alphanumeric() && it != '_')
        .unwrap_or(rest.len());
    let length = match at.column {
        Some(_) => word.max(rest.chars().next().map_or(0, char::len_utf8)),
        None => rest.trim_end().len(),
    };
    Span {
        file: at.file.clone(),
        line: at.line,
        text: format!("{before}{rest}"),
        bytes: before.len()..before.len() + length,
    }
}

/// The underlined source line, or only the position if we lack the line.
fn element(excerpt: &Excerpt) -> Element<'_> {
    let (at, Span { text, bytes, .. }) = (&excerpt.at, span(excerpt));
    if text.is_empty() {
        let origin = Origin::path(&at.file).line(at.line as usize);
        return at
            .column
            .map_or(origin.clone(), |it| origin.char_column(it as usize))
            .into();
    }
    let snippet = Snippet::source(text).line_start(at.line as usize);
    let underline = AnnotationKind::Primary.span(bytes);
    snippet.path(&at.file).annotation(underline).into()
}

fn list(names: &BTreeSet<String>, quote: &str) -> String {
    let shown: Vec<_> = names
        .iter()
        .take(MAX_LISTED)
        .map(|it| format!("{quote}{it}{quote}"))
        .collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub(super) fn message(diagnostic: &Diagnostic) -> Message {
    let level = if diagnostic.is_fatal {
        Level::ERROR
    } else {
        Level::WARNING
    };
    let chain = diagnostic.included_from.iter().take(2 * MAX_LISTED);
    let mut footer: Vec<_> = chain
        .map(|place| format!("included from {place}"))
        .collect();
    match diagnostic.programs.len() {
        0 => {}
        1 => footer.push(format!(
            "in the program {}",
            list(&diagnostic.programs, "`")
        )),
        _ => footer.push(format!(
            "in the programs {}",
            list(&diagnostic.programs, "`")
        )),
    }
    if !diagnostic.devices.is_empty() {
        footer.push(format!("on {}", list(&diagnostic.devices, "")));
    }
    footer.extend(
        diagnostic
            .raw_log
            .iter()
            .map(|log| format!("the driver's log:\n{log}")),
    );

    // Only a secondary title keeps its line breaks; it looks the same without colour.
    let main = Group::with_title(level.secondary_title(&diagnostic.text))
        .elements(diagnostic.excerpt.iter().map(element))
        .elements(footer.iter().map(|text| Level::NOTE.message(text)))
        .elements(diagnostic.help.iter().map(|text| Level::HELP.message(text)));
    let notes = diagnostic.notes.iter();
    let notes = notes.map(|(text, at)| Level::NOTE.secondary_title(text).element(element(at)));
    let rendered = Renderer::plain().render(&[main].into_iter().chain(notes).collect::<Vec<_>>());

    let note = |is_help, text: &String, span| Note {
        is_help,
        text: text.clone(),
        span,
    };
    let placed = diagnostic.notes.iter();
    let notes = (footer.iter().map(|it| note(false, it, None)))
        .chain(diagnostic.help.iter().map(|it| note(true, it, None)))
        .chain(placed.map(|(text, at)| note(false, text, Some(span(at)))));
    Message {
        is_error: diagnostic.is_fatal,
        text: diagnostic.text.clone(),
        span: diagnostic.excerpt.as_ref().map(span),
        notes: notes.collect(),
        rendered,
    }
}
