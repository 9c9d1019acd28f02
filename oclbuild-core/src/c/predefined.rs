//! What we expect of a name that neither the source nor the configuration defines.
//!
//! Nothing here has to be complete or even right. Every branch reaches the device whatever we
//! expect, and the device's compiler confirms each signature that we propose.

use super::logic::{Condition, Logic};
use crate::model::Version;
use crate::model::{Standard, Unit};

/// A macro's value on devices of four versions of OpenCL.
pub(super) type Samples = [i128; 4];

const VERSIONS: Samples = [120, 200, 300, 310];

/// What the settings of a program say about the devices that build it.
#[derive(Clone, Debug, Default)]
pub struct Assumptions {
    language: Option<Version>,
    defined: Vec<String>,
}

/// Whether `name` has the form of an extension's or an OpenCL C feature's macro.
pub fn is_capability(name: &str) -> bool {
    starts_with_any(name, "cl_ cles_ __opencl_c_")
}

fn starts_with_any(name: &str, prefixes: &str) -> bool {
    prefixes.split(' ').any(|prefix| name.starts_with(prefix))
}

/// Whether `name` is of a kind that some OpenCL compilers define and others do not.
pub(crate) fn varies(name: &str) -> bool {
    const FAMILIES: &str = "__ CLK_ CL_DEVICE_ CL_VERSION_ DBL_ FLT_ FP_FAST_ HALF_ M_ POCL_";
    /// Sources that also serve other languages test these, or supply the keywords themselves.
    const FOREIGN: &str = "__cplusplus __CUDA __HIP __METAL __NVCC __OPENCL_CPP __attribute \
        __FAST_RELAXED_MATH__ __kernel __global __local __constant __private __read_ __write_ \
        __restrict __inline";
    is_capability(name) || starts_with_any(name, FAMILIES) && !starts_with_any(name, FOREIGN)
}

impl Assumptions {
    /// The assumptions for a program that is built as `unit` says.
    pub fn of(unit: &Unit) -> Self {
        let is_relaxed = (unit.options.split(' ')).any(|it| it == "-cl-fast-relaxed-math");
        let relaxed = is_relaxed.then(|| "__FAST_RELAXED_MATH__".to_owned());
        let cpp = ["__cplusplus", "__OPENCL_CPP_VERSION__"].map(String::from);
        let cpp = cpp.into_iter().filter(|_| unit.is_cpp());
        Self {
            language: match unit.standard {
                Standard::Fixed(version) => Some(version),
                _ => None,
            },
            defined: unit
                .requires
                .iter()
                .cloned()
                .chain(relaxed)
                .chain(cpp)
                .collect(),
        }
    }

    /// The value of a macro that every device should define.
    fn known(&self, name: &str) -> Option<Samples> {
        let language = (self.language).map(|it| i128::from(it.major * 100 + it.minor * 10));
        let bits = |kind| match kind {
            "CHAR" | "SCHAR" => Some(7),
            "UCHAR" => Some(8),
            "SHRT" => Some(15),
            "USHRT" => Some(16),
            "INT" => Some(31),
            "UINT" => Some(32),
            "LONG" => Some(63),
            "ULONG" => Some(64),
            _ => None,
        };
        Some(
            [match name {
                "__OPENCL_VERSION__" => {
                    return Some(VERSIONS.map(|it| it.max(language.unwrap_or(0))));
                }
                "__OPENCL_C_VERSION__" if language.is_none() => return Some(VERSIONS),
                "__OPENCL_C_VERSION__" => language?,
                "CL_VERSION_1_0" => 100,
                "CL_VERSION_1_1" => 110,
                "CL_VERSION_1_2" => 120,
                "CL_VERSION_2_0" => 200,
                "CL_VERSION_3_0" => 300,
                "__STDC_VERSION__" => 199_901,
                "CHAR_BIT" => 8,
                // Host and device share structs, so they must agree on the byte order.
                "__STDC__" | "__ENDIAN_LITTLE__" | "NULL" | "MAXFLOAT" | "INFINITY" | "NAN" => 1,
                _ if self.defined.iter().any(|it| it == name) => 1,
                _ => match name.rsplit_once('_')? {
                    (kind, "MAX") => (1 << bits(kind)?) - 1,
                    (kind, "MIN") => -(1 << bits(kind)?),
                    _ => return None,
                },
            }; 4],
        )
    }

    /// The devices whose compiler defines `name`.
    pub(super) fn defines(&self, name: &str, logic: &Logic) -> Condition {
        let expected = match self.known(name) {
            Some(_) => Some(true),
            None => (!varies(name)).then_some(false),
        };
        logic.atom(format!("defined({name})"), expected)
    }

    /// The value that we expect `name` to have in an `#if`.
    pub(super) fn value(&self, name: &str) -> Option<Samples> {
        let otherwise = || (!varies(name)).then(|| [i128::from(name == "true"); 4]);
        self.known(name).or_else(otherwise)
    }
}
