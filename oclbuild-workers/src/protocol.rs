//! What a parent and its worker say to each other. Requests and answers are files in the worker's
//! folder, and the pipes only say that one is ready:
//!
//! 1. The parent writes [`REQUEST`] and sends a byte to the worker's standard input. One byte
//!    always fits into a pipe, so a worker that hangs cannot block its parent.
//! 2. The worker reads the file and deletes it. If a worker dies and the file is still there, the
//!    request was not the cause.
//! 3. The worker writes [`ANSWER`] and prints the line [`DONE`], among whatever its driver prints.

use std::path::PathBuf;

use oclbuild_core::compile::{CompileError, Job};
use oclbuild_core::model::{Binary, Digest, Listing};
use serde::{Deserialize, Serialize};

pub const REQUEST: &str = "request";
pub const ANSWER: &str = "reply";
pub const DONE: &str = "oclbuild: replied";

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Asks for the file of the loader, and starts no driver.
    FindLoader,
    List,
    /// Makes this device's context now, rather than at its first program.
    Open(Digest),
    Compile(Digest, Job),
    /// Something for the worker's `OfflineService`.
    Offline(Vec<u8>, Option<Job>),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Loader(Option<PathBuf>),
    /// The devices, each with its driver's files, and what went wrong with the others.
    Devices(Vec<(Listing, Vec<PathBuf>)>, Vec<String>),
    Opened,
    /// A job is done, with a binary if it asked for one.
    Built(Option<Binary>),
    Offline(Vec<u8>),
}

pub type Answer = Result<Reply, CompileError>;

/// The error in an answer that is not the reply which was asked for.
pub fn unexpected(answer: Answer) -> CompileError {
    let nonsense = || CompileError::Failed("the worker's answer makes no sense".into());
    answer.err().unwrap_or_else(nonsense)
}
