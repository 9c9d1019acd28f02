//! A compiled program, and what is known about it.

use serde::{Deserialize, Serialize};

use super::Digest;

/// Who made a binary and how it was verified. A later one serves wherever an earlier one does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Provenance {
    /// An application's driver handed it over after a compile. Nothing has verified it.
    Fetched,
    /// An application took it to machine code, and its driver loaded it back with the same kernels.
    Warmed,
    /// A worker did the same. It is also prepared for its work-groups and names no path of this
    /// machine, so only such a binary is embedded. An offline compiler's binary counts as this
    /// too: its target says who made it, and it is verified on the card.
    Shippable,
}

/// What is known about a binary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BinaryInfo {
    /// The digest of the [`Target`](super::Target) that it runs on.
    pub target: Digest,
    /// Who made it and how it was verified.
    pub provenance: Provenance,
    /// The compiler's log, so that warnings survive a cache hit.
    pub log: String,
    /// What the places in that log point at.
    pub anchors: Anchors,
    /// Its kernels, unless it was only fetched.
    pub kernels: Vec<KernelInfo>,
    /// The launchers that its compiler did not confirm.
    pub contradictions: Vec<Contradiction>,
    /// If an offline compiler made it, the extensions and features that its source names. A card
    /// must agree with that compiler on each.
    pub tested: Vec<String>,
}

/// Ties the places in a log to tokens, so that they can follow an edit to comments or layout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anchors {
    /// The digest of the text in which the log's lines and columns are right.
    pub text: Digest,
    /// The places, in the order of the log.
    pub list: Vec<Anchor>,
}

/// One `line:column` in a log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anchor {
    /// The offset in the log at which it starts.
    pub start: u32,
    /// The offset at which it ends.
    pub end: u32,
    /// The number of the token that it points at and the offset into that, if it points at one.
    pub token: Option<(u32, u32)>,
}

/// A binary in the form in which it is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binary {
    /// What is known about it.
    pub info: BinaryInfo,
    /// The bytes for `clCreateProgramWithBinary`, compressed.
    pub compressed: Vec<u8>,
}

/// A kernel whose launcher does not fit what the compiler made of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contradiction {
    /// The kernel.
    pub kernel: String,
    /// The type or declaration that differs.
    pub cause: String,
}

/// One kernel, as the driver reports it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelInfo {
    /// The kernel's function name.
    pub name: String,
    /// Its arguments in order, or `None` where the driver keeps no argument info.
    pub args: Option<Vec<ArgInfo>>,
}

/// One kernel argument, as the driver reports it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArgInfo {
    /// `CL_KERNEL_ARG_ADDRESS_QUALIFIER`.
    pub space: AddressSpace,
    /// `CL_KERNEL_ARG_TYPE_NAME`, such as `float4*`.
    pub type_name: String,
}

/// An OpenCL address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AddressSpace {
    /// `global`; drivers also report images here.
    Global,
    /// `constant`.
    Constant,
    /// `local`.
    Local,
    /// Passed by value.
    Private,
}
