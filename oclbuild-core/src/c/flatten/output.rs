//! The flattened text, as spans of files and the lines that we write between them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::limits;
use crate::model::Defines;

/// A part of flattened source. Programs refer to files, so a shared header is stored once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Piece {
    /// Lines that we wrote.
    Text(String),
    /// Bytes `start..end` of the program's `file`th file.
    Span {
        /// An index into the program's files.
        file: u32,
        /// The first byte.
        start: u32,
        /// The byte after the last.
        end: u32,
    },
}

/// The text for a driver, or `None` if the pieces reach outside `files` or past the size limit.
pub fn join(defines: &Defines, pieces: &[Piece], files: &[&[u8]]) -> Option<Vec<u8>> {
    let mut text = defines.text().into_bytes();
    let limit = text.len() + limits::FLATTENED_SIZE;
    for piece in pieces {
        let bytes = match *piece {
            Piece::Text(ref lines) => lines.as_bytes(),
            Piece::Span { file, start, end } => {
                let file = files.get(file as usize)?;
                file.get(start as usize..end as usize)?
            }
        };
        if text.len() + bytes.len() > limit {
            return None;
        }
        text.extend_from_slice(bytes);
    }
    Some(text)
}

/// Collects pieces.
#[derive(Default)]
pub struct Output {
    /// The pieces so far.
    pub pieces: Vec<Piece>,
    /// The number of bytes that they stand for.
    pub size: usize,
}

impl Output {
    /// Adds lines of our own.
    pub fn write(&mut self, text: &str) {
        self.size += text.len();
        match self.pieces.last_mut() {
            Some(Piece::Text(last)) => last.push_str(text),
            _ => self.pieces.push(Piece::Text(text.to_owned())),
        }
    }

    /// Adds the bytes `span` of the `file`th file.
    pub fn copy(&mut self, file: usize, span: Range<usize>) {
        if !span.is_empty() {
            self.size += span.len();
            let (file, start, end) = (file as u32, span.start as u32, span.end as u32);
            self.pieces.push(Piece::Span { file, start, end });
        }
    }
}
