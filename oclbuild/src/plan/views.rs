//! The classes of device that a program can tell apart, as values for the macros that it tests.

use oclbuild_core::identity::Version;
use oclbuild_core::recipe::Standard;
use oclbuild_core::source::scan::identifiers;
use oclbuild_core::source::{Flattened, is_capability};

use super::discover::Candidate;

/// Up to this many combinations are all tried. Past it, each macro is varied on its own.
const ALL_COMBINATIONS: usize = 16;

/// One value for each device macro that the program tests; `None` leaves it undefined.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct View(Vec<(String, Option<u32>, bool)>);

/// Whether an OpenCL compiler may define `name`.
fn is_device_macro(name: &str) -> bool {
    const FAMILIES: &[&str] = &[
        "__",
        "CLK_",
        "CL_DEVICE_",
        "DBL_",
        "FLT_",
        "FP_FAST_",
        "HALF_",
        "M_",
        "POCL_",
    ];
    // Sources that also serve other languages test these; no OpenCL C compiler has them.
    const FOREIGN: &[&str] = &[
        "__cplusplus",
        "__CUDA",
        "__HIP",
        "__METAL",
        "__NVCC",
        "__OPENCL_CPP",
        "__STDC",
        "__has_",
        "__FILE__",
        "__LINE__",
        "__VA_",
        "__attribute",
        "__FAST_RELAXED_MATH__",
        "__ENDIAN_LITTLE__",
    ];
    let is_in = |families: &[&str]| families.iter().any(|family| name.starts_with(family));
    is_capability(name) || is_in(FAMILIES) && !is_in(FOREIGN)
}

fn number(version: Version) -> u32 {
    version.major * 100 + version.minor * 10
}

/// The macros that have one value on every device, as lines of C.
pub(super) fn fixed_macros(candidate: &Candidate) -> String {
    let versions = [(1, 0), (1, 1), (1, 2), (2, 0), (3, 0)];
    let versions =
        versions.map(|(a, b)| (format!("CL_VERSION_{a}_{b}"), number(Version::new(a, b))));
    let language = match candidate.flags.standard {
        Standard::Fixed(version) => number(version),
        _ => 120,
    };
    let is_relaxed = candidate
        .flags
        .options
        .iter()
        .any(|it| it == "-cl-fast-relaxed-math");
    let others = [
        ("__OPENCL_C_VERSION__", language),
        ("__OPENCL_VERSION__", language.max(120)),
        // Host and device share structs, so they must agree in this.
        ("__ENDIAN_LITTLE__", 1),
    ];
    let flags = candidate.requires.iter().map(String::as_str);
    let flags = flags
        .chain(is_relaxed.then_some("__FAST_RELAXED_MATH__"))
        .map(|name| (name, 1));
    let all = versions
        .iter()
        .map(|(name, value)| (&**name, *value))
        .chain(others)
        .chain(flags);
    all.map(|(name, value)| format!("#define {name} {value}\n"))
        .collect()
}

/// The views of a program; at least one.
pub(super) fn views(candidate: &Candidate, flattened: &Flattened) -> Vec<View> {
    let mut axes = Vec::new();
    for name in flattened
        .outside_macros()
        .into_iter()
        .filter(|it| is_device_macro(it))
    {
        let mut tests = flattened
            .tests()
            .filter(|test| identifiers(test).any(|it| it == name))
            .peekable();
        let is_compared =
            tests.peek().is_none() || tests.any(|test| test.contains(['<', '>', '=']));
        let is_fixed = matches!(candidate.flags.standard, Standard::Fixed(_));
        let (values, is_flag) = match &*name {
            "__OPENCL_C_VERSION__" if is_fixed => continue,
            "__OPENCL_C_VERSION__" | "__OPENCL_VERSION__" if is_compared => {
                (vec![Some(120), Some(200), Some(300)], false)
            }
            "__OPENCL_C_VERSION__" | "__OPENCL_VERSION__" => continue,
            _ if candidate.requires.contains(&name) => continue,
            _ if is_compared && !is_capability(&name) => (vec![None, Some(1), Some(99_999)], false),
            _ => (vec![None, Some(1)], true),
        };
        axes.push(
            values
                .into_iter()
                .map(|value| (name.clone(), value, is_flag))
                .collect::<Vec<_>>(),
        );
    }

    let count = axes
        .iter()
        .try_fold(1_usize, |count, axis| count.checked_mul(axis.len()));
    let mut views = vec![Vec::new()];
    if count.is_some_and(|count| count <= ALL_COMBINATIONS) {
        for axis in &axes {
            let extend = |view: &Vec<_>| {
                axis.iter()
                    .map(|it| [&view[..], std::slice::from_ref(it)].concat())
                    .collect::<Vec<_>>()
            };
            views = views.iter().flat_map(extend).collect();
        }
    } else {
        views.clear();
        let least: Vec<_> = axes.iter().map(|axis| axis[0].clone()).collect();
        let most: Vec<_> = axes
            .iter()
            .map(|axis| axis[axis.len() - 1].clone())
            .collect();
        for base in [least, most] {
            for (position, value) in axes
                .iter()
                .enumerate()
                .flat_map(|(at, axis)| axis.iter().map(move |it| (at, it)))
            {
                let mut view = base.clone();
                view[position] = value.clone();
                if !views.contains(&view) {
                    views.push(view);
                }
            }
        }
    }
    views.into_iter().map(View).collect()
}

impl View {
    /// The lines of C that set its macros.
    pub fn macros(&self) -> String {
        let set = self
            .0
            .iter()
            .filter_map(|(name, value, _)| Some((name, (*value)?)));
        set.map(|(name, value)| format!("#undef {name}\n#define {name} {value}\n"))
            .collect()
    }

    /// The operand of an `#if` that holds on its devices, as far as macros that `matter` go.
    pub fn condition(&self, matter: impl Fn(&str) -> bool) -> String {
        let terms = self
            .0
            .iter()
            .filter(|(name, ..)| matter(name))
            .map(|term| match term {
                (name, None, _) => format!("!defined({name})"),
                (name, Some(_), true) => format!("defined({name})"),
                (name, Some(value), false) => format!("{name} == {value}"),
            });
        terms.collect::<Vec<_>>().join(" && ")
    }
}
