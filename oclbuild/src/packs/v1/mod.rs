//! The records of version 1 of packs. Users have stored them, so nothing here may change.

pub(super) mod key;

use oclbuild_core::format::codec::{self, FormatError};
use oclbuild_core::model::*;

/// Six names and versions, the OpenCL C versions, and three lists of words.
type IdentityRecord = ([String; 6], Vec<(u32, u32)>, [String; 3]);
/// A kernel's name, and the address space and type of each argument.
type KernelRecord = (String, Option<Vec<(u32, String)>>);
/// The device's digest, the provenance, the log and the kernels. The compressed binary follows.
type BinaryRecord = ([u8; 32], u32, String, Vec<KernelRecord>);

/// These two are stored as their positions here.
const PROVENANCES: [Provenance; 3] = [
    Provenance::Fetched,
    Provenance::Warmed,
    Provenance::Shippable,
];
const SPACES: [AddressSpace; 4] = [
    AddressSpace::Global,
    AddressSpace::Constant,
    AddressSpace::Local,
    AddressSpace::Private,
];

fn number<T: PartialEq>(list: &[T], value: T) -> u32 {
    list.iter().take_while(|it| **it != value).count() as u32
}

fn listed<T: Copy>(list: &[T], number: u32) -> Result<T, FormatError> {
    list.get(number as usize)
        .copied()
        .ok_or(FormatError::Damaged("a record is malformed"))
}

pub(super) fn encode_identity(identity: &Identity) -> Vec<u8> {
    let [a, b, c, d, e, f, _, x, y, z] = identity.fields().map(|it| it.1);
    let versions = identity.opencl_c.iter().map(|it| (it.major, it.minor));
    codec::encode::<IdentityRecord>(&([a, b, c, d, e, f], versions.collect(), [x, y, z]))
}

pub(super) fn decode_identity(bytes: &[u8]) -> Result<Identity, FormatError> {
    let ([a, b, c, d, e, f], versions, [x, y, z]): IdentityRecord = codec::decode(bytes)?.0;
    Ok(Identity {
        platform_name: a,
        platform_version: b,
        device_vendor: c,
        device_name: d,
        device_version: e,
        driver_version: f,
        opencl_c: versions.iter().map(|it| Version::new(it.0, it.1)).collect(),
        extensions: x,
        variables: y,
        cpu_features: z,
    })
}

pub(super) fn encode_binary(Binary { info, compressed }: &Binary) -> Vec<u8> {
    let argument = |it: &ArgInfo| (number(&SPACES, it.space), it.type_name.clone());
    let arguments = |list: &Vec<ArgInfo>| list.iter().map(argument).collect();
    let kernels = info
        .kernels
        .iter()
        .map(|it| (it.name.clone(), it.args.as_ref().map(arguments)));
    let provenance = number(&PROVENANCES, info.provenance);
    let record: BinaryRecord = (
        info.target.0,
        provenance,
        info.log.clone(),
        kernels.collect(),
    );
    [&codec::encode(&record)[..], compressed].concat()
}

pub(super) fn decode_binary(bytes: &[u8]) -> Result<Binary, FormatError> {
    let ((target, provenance, log, kernels), rest): (BinaryRecord, _) = codec::decode(bytes)?;
    codec::decompressed_size(rest)?;
    let argument =
        |(space, type_name)| listed(&SPACES, space).map(|space| ArgInfo { space, type_name });
    let kernel = |(name, args): KernelRecord| {
        let args = args.map(|it| it.into_iter().map(argument).collect());
        args.transpose().map(|args| KernelInfo { name, args })
    };
    let info = BinaryInfo {
        target: Digest(target),
        provenance: listed(&PROVENANCES, provenance)?,
        log,
        anchors: Anchors::default(),
        kernels: kernels.into_iter().map(kernel).collect::<Result<_, _>>()?,
        contradictions: Vec::new(),
        tested: Vec::new(),
    };
    let compressed = rest.to_vec();
    Ok(Binary { info, compressed })
}
