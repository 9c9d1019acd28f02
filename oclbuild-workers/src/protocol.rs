//! What a parent and its worker say to each other. A request goes down standard input, after its
//! length. Drivers print to standard output too, so the answer goes into a file.

use std::path::PathBuf;

use oclbuild_core::compile::{CompileError, Job};
use oclbuild_core::model::{Binary, Digest, Listing};
use serde::{Deserialize, Serialize};

/// The file, in the worker's folder, that holds its answer. It exists once the worker has started.
pub const ANSWER: &str = "reply";
/// The line on standard output that says the answer is there.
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
