//! One file of the cache.
//!
//! ```text
//! entry   = magic[8] version:u32le crc32(payload):u32le key[32] payload
//! payload = postcard(BinaryInfo) compressed
//! ```
//!
//! The key inside catches a whole file under the wrong name.

use crate::format::codec::{self, FormatError, take, take_header};
use crate::limits;
use crate::model::Binary;
use crate::model::Digest;

const MAGIC: &[u8; 8] = b"oclbuild";
const VERSION: u32 = 4;

/// The bytes before the payload.
pub const HEADER: usize = 48;
/// The size of the largest entry.
pub const MAX_SIZE: u64 = limits::ENTRY_SIZE as u64;

/// The bytes that go before `payload`.
pub fn header(key: &Digest, payload: &[u8]) -> Vec<u8> {
    let crc = crc32fast::hash(payload).to_le_bytes();
    [&MAGIC[..], &VERSION.to_le_bytes(), &crc, &key.0].concat()
}

/// The payload that holds `binary`.
pub fn encode(binary: &Binary) -> Vec<u8> {
    [&codec::encode(&binary.info)[..], &binary.compressed].concat()
}

/// Reads such a payload.
pub fn decode(payload: &[u8]) -> Result<Binary, FormatError> {
    let (info, compressed) = codec::decode(payload)?;
    codec::decompressed_size(compressed)?;
    let compressed = compressed.to_vec();
    Ok(Binary { info, compressed })
}

/// The payload of `entry`, if it is whole and belongs to `key`.
pub fn payload<'a>(mut entry: &'a [u8], key: &Digest) -> Result<&'a [u8], FormatError> {
    take_header(&mut entry, MAGIC, VERSION)?;
    let crc = u32::from_le_bytes(take(&mut entry)?);
    if take(&mut entry)? != key.0 {
        return Err(FormatError::Damaged("it belongs to another key"));
    }
    if crc32fast::hash(entry) != crc {
        return Err(FormatError::Damaged("its checksum does not match"));
    }
    Ok(entry)
}
