//! Version 2 of packs. To a binary of version 1 it adds the extensions that the source tests and
//! what the compiler did not confirm.

use super::v1;
use oclbuild_core::format::codec::{self, FormatError};
use oclbuild_core::model::{Binary, Contradiction};

/// A kernel, and the type or declaration that differs.
type ContradictionRecord = (String, String);

pub(super) fn encode_binary(binary: &Binary) -> Vec<u8> {
    let list = binary.info.contradictions.iter();
    let list: Vec<ContradictionRecord> = list
        .map(|it| (it.kernel.clone(), it.cause.clone()))
        .collect();
    [
        codec::encode(&(&binary.info.tested, list)),
        v1::encode_binary(binary),
    ]
    .concat()
}

pub(super) fn decode_binary(bytes: &[u8]) -> Result<Binary, FormatError> {
    let ((tested, list), rest): ((Vec<String>, Vec<ContradictionRecord>), _) =
        codec::decode(bytes)?;
    let mut binary = v1::decode_binary(rest)?;
    binary.info.tested = tested;
    binary.info.contradictions = list
        .into_iter()
        .map(|(kernel, cause)| Contradiction { kernel, cause })
        .collect();
    Ok(binary)
}
