//! Version 3 of packs. Its keys leave out comments and layout, so to a binary of version 2 it adds
//! the anchors that keep the log's lines right.

use super::v2;
use oclbuild_core::format::codec::{self, FormatError};
use oclbuild_core::model::{Anchor, Anchors, Binary, Digest};

/// The digest of the compiled text. Then for each place in the log, the offsets around it, and the
/// number of the token that it points at with the offset into that.
type AnchorsRecord = ([u8; 32], Vec<(u32, u32, Option<(u32, u32)>)>);

pub(super) fn encode_binary(binary: &Binary) -> Vec<u8> {
    let Anchors { text, list } = &binary.info.anchors;
    let list = list.iter().map(|it| (it.start, it.end, it.token));
    let record: AnchorsRecord = (text.0, list.collect());
    [codec::encode(&record), v2::encode_binary(binary)].concat()
}

pub(super) fn decode_binary(bytes: &[u8]) -> Result<Binary, FormatError> {
    let ((text, list), rest): (AnchorsRecord, _) = codec::decode(bytes)?;
    let anchor = |(start, end, token)| Anchor { start, end, token };
    let mut binary = v2::decode_binary(rest)?;
    binary.info.anchors = Anchors {
        text: Digest(text),
        list: list.into_iter().map(anchor).collect(),
    };
    Ok(binary)
}
