//! Reads the kernels of a program, and the types that they take, from its outline.
//!
//! What is read here is only a proposal. The [`assertions()`] have each device's compiler confirm it.

mod aggregates;
mod assertions;
mod attributes;
mod check;
mod constant;
mod declarator;
mod kernel;
mod parser;
mod read;
#[cfg(test)]
pub(crate) mod tests;
mod tokens;
mod types;
mod widths;

use std::collections::BTreeSet;

use oclbuild_core::model::{ArgInfo, Hasher};

pub(crate) use assertions::assertions;
pub(crate) use constant::Integer;
pub(crate) use kernel::{Argument, ArgumentKind};
pub(crate) use read::read;
pub(crate) use types::{Body, Definition, Enumerator, Field, Scalar, Shape, Type};
pub(crate) use widths::launchers_fit;

/// A part of a signature, or the reason why it cannot have a binding.
type Reading<T> = Result<T, String>;

/// What a program offers to the host.
#[derive(Debug, Default)]
pub(crate) struct Interface {
    /// The kernels of all plausible devices, in order of first appearance.
    pub kernels: Vec<Kernel>,
    /// The names of those that need a macro which we expect no device to define.
    pub unexpected: BTreeSet<String>,
    /// Whether it may have a kernel. A kernel that is too broken to read counts, so that a driver
    /// gets to report its errors.
    pub has_kernels: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Kernel {
    pub name: String,
    pub file: String,
    /// Where its declaration starts.
    pub line: u32,
    /// Its `reqd_work_group_size`, if all devices agree on one.
    pub required_size: Option<[u32; 3]>,
    /// Every such size that some device gives it.
    pub required_sizes: Vec<[u32; 3]>,
    pub binding: Result<Signature, Unbound>,
    /// If some devices lack the kernel, the condition that all the others meet, such as
    /// `defined(cl_khr_fp64)`. It is empty if those have nothing in common.
    pub condition: Option<String>,
    /// The terms of `condition` that an `#if` can still test at the end of the program, where the
    /// assertions stand.
    guard: String,
    /// The declaration as one line of C.
    pub declaration: String,
}

/// All that a launcher relies on.
#[derive(Clone, Debug)]
pub(crate) struct Signature {
    pub arguments: Vec<Argument>,
    fingerprint: u64,
}

/// Why a kernel has no typed binding.
#[derive(Clone, Debug)]
pub(crate) enum Unbound {
    /// Rust cannot express its signature, or we cannot read it, for this reason.
    Inexpressible(String),
    /// `what` differs between the devices that meet one of these conditions and the other.
    DeviceDependent {
        what: String,
        conditions: [String; 2],
    },
}

impl Kernel {
    /// A stable hash of the signature; 0 exactly when the kernel has no typed binding.
    pub(crate) fn fingerprint(&self) -> u64 {
        self.binding
            .as_ref()
            .map_or(0, |signature| signature.fingerprint)
    }

    /// Compares the binding, if there is one, with a driver's argument info.
    pub(crate) fn check(&self, reported: &[ArgInfo]) -> Result<(), String> {
        self.binding.as_ref().map_or(Ok(()), |signature| {
            check::check(&signature.arguments, reported)
        })
    }
}

impl Signature {
    fn new(arguments: Vec<Argument>) -> Self {
        let lines: Vec<String> = arguments.iter().map(Argument::describe).collect();
        let fingerprint = digest(&lines.join(";")).max(1);
        Self {
            arguments,
            fingerprint,
        }
    }

    /// Takes in the names that another device has for the same types.
    fn absorb(&mut self, other: Self) {
        for (ours, theirs) in self.arguments.iter_mut().zip(other.arguments) {
            ours.spellings.extend(theirs.spellings);
        }
    }

    /// Names the first thing in which the two differ, for a message.
    fn difference(&self, other: &Self) -> String {
        let mut pairs = self.arguments.iter().zip(&other.arguments);
        match pairs.find(|(ours, theirs)| ours.describe() != theirs.describe()) {
            Some((argument, _)) => format!("the argument `{}`", argument.name),
            None => "the number of arguments".into(),
        }
    }
}

/// A hash of `text` that is the same on every machine and in every release.
fn digest(text: &str) -> u64 {
    let [a, b, c, d, e, f, g, h, ..] = Hasher::new("signature").field("text", text).finish().0;
    u64::from_le_bytes([a, b, c, d, e, f, g, h])
}
