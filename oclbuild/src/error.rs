//! Why a stage has no result.

use oclbuild_core::format::codec::FormatError;

use crate::message::Message;

/// The error of a stage, by whose fault it is.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StageError {
    /// A setting or a kernel's source is wrong. The text shows where.
    #[error("{0}")]
    Input(String),
    /// The configuration file `file` is wrong at a place that is known.
    #[error("cannot use {file}\n\n{}", message.rendered)]
    Setting {
        /// The file's name.
        file: String,
        /// The fault.
        message: Box<Message>,
    },
    /// A file or a folder cannot be read or written.
    #[error("{0}")]
    File(String),
    /// A bundle is damaged, or an item of one is over a limit.
    #[error(transparent)]
    Format(#[from] FormatError),
}

pub(crate) type Result<T> = std::result::Result<T, StageError>;
