//! Launchers that several variants of one kernel share.

use super::KernelSource;
use super::launcher::Launcher;
use crate::{Error, Result};

/// A generic launcher with types for which the build has a variant of its kernel.
///
/// It is the bound that lets one function serve every precision:
/// `fn gemm<T: Pod>(library: &Library) where Xgemm<T>: Variant`.
#[diagnostic::on_unimplemented(
    message = "no variant of the kernel has the types of `{Self}`",
    note = "add one to `oclbuild.toml`; a generic function needs `where {Self}: Variant`"
)]
pub trait Variant {
    /// The programs in which the kernel takes these types, or the template that they come from.
    const PROGRAMS: &'static [&'static str];
    #[doc(hidden)]
    const FINGERPRINT: u64;
}

impl Launcher {
    /// The kernel `name` with the types of `V`. A library must have it in exactly one program,
    /// since variants with the same types may compute different things.
    pub fn of_variant<V: Variant>(source: &dyn KernelSource, name: &'static str) -> Result<Self> {
        let from = |program| Self::new(source, program, name, V::FINGERPRINT);
        match V::PROGRAMS {
            [only] => from(only),
            // A `Program` ignores the name and serves. A `Library` has no program with an empty
            // name, and its error is turned into one that lists the choices.
            several => from("").map_err(|error| match error {
                Error::UnknownProgram { .. } => Error::AmbiguousKernel {
                    name: name.to_owned(),
                    programs: several.iter().map(ToString::to_string).collect(),
                },
                other => other,
            }),
        }
    }
}
