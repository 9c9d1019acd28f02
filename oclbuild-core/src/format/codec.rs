//! The two encodings inside every stored format: postcard for records, LZ4 for bulk bytes.
//!
//! ```text
//! compressed = size:u32le lz4-block
//! ```

use serde::{Deserialize, Serialize};

use crate::limits;

/// Why stored bytes cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FormatError {
    /// The bytes are some other kind of file.
    #[error("it does not start as such a file does")]
    Foreign,
    /// The bytes end early.
    #[error("it is cut short")]
    Cut,
    /// Another release wrote them.
    #[error("it has format version {found}, and this release of oclbuild reads version {known}")]
    Version {
        /// The version in the bytes.
        found: u32,
        /// The version that this release reads.
        known: u32,
    },
    /// A checksum or the structure is wrong.
    #[error("it is damaged: {0}")]
    Damaged(&'static str),
    /// The content is, or claims to be, past [`limits::ENTRY_SIZE`].
    #[error("it holds an item over the limit of {} MiB", limits::ENTRY_SIZE >> 20)]
    TooLarge,
}

/// Encodes a record.
pub fn encode<T: Serialize + ?Sized>(record: &T) -> Vec<u8> {
    // Only sequences of unknown length can fail, and no record has one.
    postcard::to_vec(record).unwrap_or_default()
}

/// Decodes a record, and returns the bytes that follow it.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<(T, &'a [u8]), FormatError> {
    postcard::take_from_bytes(bytes).map_err(|_| FormatError::Damaged("a record is malformed"))
}

/// Takes `N` bytes off the front of `bytes`.
pub fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], FormatError> {
    let (head, rest) = bytes.split_first_chunk().ok_or(FormatError::Cut)?;
    *bytes = rest;
    Ok(*head)
}

/// Takes a format's magic and version off the front of `bytes`, and checks both.
pub fn take_header<const N: usize>(
    bytes: &mut &[u8],
    magic: &[u8; N],
    known: u32,
) -> Result<(), FormatError> {
    if !magic.starts_with(&bytes[..bytes.len().min(N)]) {
        return Err(FormatError::Foreign);
    }
    take::<N>(bytes)?;
    match u32::from_le_bytes(take(bytes)?) {
        found if found == known => Ok(()),
        found => Err(FormatError::Version { found, known }),
    }
}

/// Turns bytes into an LZ4 block. The build side has a slower one that packs tighter.
pub type Compressor = fn(&[u8]) -> Vec<u8>;

/// The compressor for use at run time.
pub const QUICK: Compressor = lz4_flex::block::compress;

/// Compresses `bytes`.
pub fn compress(bytes: &[u8], compressor: Compressor) -> Result<Vec<u8>, FormatError> {
    if bytes.len() > limits::ENTRY_SIZE {
        return Err(FormatError::TooLarge);
    }
    Ok([&(bytes.len() as u32).to_le_bytes(), &compressor(bytes)[..]].concat())
}

/// The length that [`decompress`] would return.
pub fn decompressed_size(mut compressed: &[u8]) -> Result<usize, FormatError> {
    match u32::from_le_bytes(take(&mut compressed)?) as usize {
        size if size > limits::ENTRY_SIZE => Err(FormatError::TooLarge),
        size => Ok(size),
    }
}

/// Undoes [`compress`].
pub fn decompress(compressed: &[u8]) -> Result<Vec<u8>, FormatError> {
    let size = decompressed_size(compressed)?;
    lz4_flex::block::decompress(&compressed[4..], size)
        .ok()
        .filter(|bytes| bytes.len() == size)
        .ok_or(FormatError::Damaged("compressed data is malformed"))
}
