//! Source files, and how a program's files become the one text that a driver sees.

mod conditions;
mod flatten;
mod inline;
pub mod markers;
pub mod names;
pub mod scan;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::conditions::is_capability;
pub use self::flatten::{Choice, Flattened, Flattener, PROBE, PROBE_SWITCH, Probe, Resolutions};
use self::scan::Scan;
use crate::defines::Defines;
use crate::key::{Digest, Hasher};
use crate::limits;

/// One file, with line ends and byte order mark normalised and all other bytes left alone.
#[derive(Debug)]
pub struct SourceFile {
    /// Its relative name, as `#line` markers and messages show it.
    pub name: Arc<str>,
    /// What it shares with other names of the same file, for `#pragma once`. Never stored.
    pub identity: String,
    /// Its text, which is empty or ends with a line feed.
    pub text: Vec<u8>,
    /// The digest of `text`.
    pub digest: Digest,
    /// Its directives.
    pub scan: Scan,
}

impl SourceFile {
    /// Normalises and scans `bytes`. What cannot be source becomes [`Scan::defect`].
    pub fn new(name: &str, bytes: &[u8]) -> Self {
        let (text, scan) = match normalise(bytes) {
            Ok(text) => {
                let scan = scan::scan(&text);
                (text, scan)
            }
            Err(defect) => (Vec::new(), Scan::defective(defect)),
        };
        Self {
            name: name.into(),
            identity: name.to_owned(),
            digest: Hasher::new("file").field("text", &text).finish(),
            text,
            scan,
        }
    }
}

fn normalise(bytes: &[u8]) -> Result<Vec<u8>, (u32, String)> {
    if bytes.len() > limits::SOURCE_SIZE {
        let limit = limits::SOURCE_SIZE >> 20;
        return Err((1, format!("the file is over the limit of {limit} MiB")));
    }
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = bytes {
        return Err((1, "the file is UTF-16; save it as UTF-8".to_owned()));
    }
    if bytes.contains(&0) {
        let before = bytes.iter().take_while(|&&byte| byte != 0);
        let line = 1 + before.filter(|&&byte| byte == b'\n').count() as u32;
        let cause = "the file holds a NUL byte; if it is UTF-16, save it as UTF-8";
        return Err((line, cause.to_owned()));
    }
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let mut text = Vec::with_capacity(bytes.len() + 1);
    if bytes.contains(&b'\r') {
        for (index, part) in bytes.split(|&byte| byte == b'\r').enumerate() {
            if index > 0 && !part.starts_with(b"\n") {
                text.push(b'\n');
            }
            text.extend_from_slice(part);
        }
    } else {
        text.extend_from_slice(bytes);
    }
    if text.last().is_some_and(|&byte| byte != b'\n') {
        text.push(b'\n');
    }
    Ok(text)
}

/// Where includes are looked up: a disk, or the files of a bundle.
pub trait Files: Sync {
    /// The file at `path`, which has `/` between its parts and may hold `.` and `..`.
    fn open(&self, path: &str) -> Option<Arc<SourceFile>>;
}

/// A stretch of flattened source. Programs refer to files, so a shared header is stored once.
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

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    /// The file's relative name.
    pub file: String,
    /// The line, counted from 1.
    pub line: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// A fault in the source that we find without a driver.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{at}: {cause}")]
#[non_exhaustive]
pub struct SourceError {
    /// Where it is.
    pub at: Location,
    /// What is wrong.
    pub cause: String,
    /// The includes that led there, innermost first.
    pub included_from: Vec<Location>,
}
