//! What a command gives back: text or JSON, diagnostics, and an exit code.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use oclbuild::stages::{Message, StageError};
use oclbuild_core::format::codec::FormatError;
use serde_json::{Value, json};

use crate::terminal;

pub const EXIT_CODES: &str = "\
Exit codes:
  0  success
  1  a program does not compile
  2  the command line is wrong
  3  a file or stored object is missing, damaged or cannot be written
  4  no device matches
  5  a driver crashed, hung or gave no usable binary
  6  the store cannot be reached";

/// The exit code. Where several apply, the highest wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    #[default]
    Success = 0,
    Source = 1,
    Usage = 2,
    File = 3,
    NoDevice = 4,
    Driver = 5,
    #[cfg(feature = "remote")]
    Store = 6,
}

impl Status {
    /// A failure with this status.
    pub fn because(self, cause: impl Display) -> Failure {
        Failure {
            status: self,
            message: format!("{cause:#}"),
            parts: Vec::new(),
        }
    }
}

/// What ends a command early.
pub struct Failure {
    pub status: Status,
    pub message: String,
    /// The diagnostics that `message` shows, if it shows any with a place in a file.
    pub parts: Vec<Message>,
}

impl From<StageError> for Failure {
    fn from(error: StageError) -> Self {
        match &error {
            StageError::Input(_) => Status::Source.because(error),
            StageError::Setting { message, .. } => Failure {
                parts: vec![(**message).clone()],
                ..Status::Source.because(&error)
            },
            _ => Status::File.because(error),
        }
    }
}

impl From<FormatError> for Failure {
    fn from(error: FormatError) -> Self {
        Status::File.because(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Status::File.because(error)
    }
}

pub type Result<T> = std::result::Result<T, Failure>;

/// What a command has to say.
#[derive(Default)]
pub struct Answer {
    pub status: Status,
    /// For standard output.
    pub text: String,
    /// An object, for standard output in place of `text`.
    pub json: Value,
    /// For standard error, and part of the JSON.
    pub diagnostics: String,
    /// For standard output in place of `text`, where a program will read it byte for byte.
    pub exact: Option<Vec<u8>>,
}

impl From<Failure> for Answer {
    fn from(failure: Failure) -> Self {
        let mut answer = Self::default();
        answer.add_error(failure.status, &failure.message);
        answer
    }
}

impl Answer {
    /// A success with no diagnostics.
    pub fn new(text: String, json: Value) -> Self {
        Self {
            text,
            json,
            ..Self::default()
        }
    }

    /// Adds an error that did not keep the command from answering.
    pub fn add_error(&mut self, status: Status, message: &str) {
        self.status = self.status.max(status);
        let separator = if self.diagnostics.is_empty() {
            ""
        } else {
            "\n"
        };
        self.diagnostics += &format!("{separator}error: {message}");
    }

    pub fn deliver(mut self, as_json: bool) -> ExitCode {
        if !self.diagnostics.is_empty() {
            terminal::tell(&self.diagnostics);
        }
        if as_json {
            self.json["exit_code"] = json!(self.status as u8);
            self.json["diagnostics"] = json!(self.diagnostics);
            (self.text, self.exact) = (format!("{:#}\n", self.json), None);
        }
        let mut stdout = io::stdout();
        let printable = || terminal::printable(&self.text).into_bytes();
        let written = stdout.write_all(&self.exact.unwrap_or_else(printable));
        match written.and_then(|()| stdout.flush()) {
            // A reader that has seen enough, such as `head`, is no failure.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                terminal::tell(&format!("error: cannot write to standard output: {error}"));
                ExitCode::from(Status::File as u8)
            }
            _ => ExitCode::from(self.status as u8),
        }
    }
}
