//! The arguments that make Clang read OpenCL C as a driver's compiler does.

use oclbuild_core::c::predefined::is_capability;
use oclbuild_core::model::{Identity, Standard, Unit, Version};

/// SPIR is Clang's device with images and every extension. The header declares the built-in
/// functions, which Clang would otherwise know but clangd could not complete.
const ALWAYS: [&str; 7] = [
    "-x",
    "cl",
    "--target=spir64",
    "-cl-no-stdinc",
    "-include",
    "opencl-c.h",
    "-Wno-unknown-warning-option",
];

/// The newest OpenCL C that every release of Clang since 14 knows.
const NEWEST: Version = Version::new(3, 0);

/// Whether `option` changes how source reads. Clang refuses those of vendors, so all else is dropped.
fn affects_reading(option: &str) -> bool {
    const EXACT: [&str; 5] = [
        "-cl-fast-relaxed-math",
        "-cl-finite-math-only",
        "-cl-single-precision-constant",
        "-cl-unsafe-math-optimizations",
        "-w",
    ];
    // `-Wl,` and its kin pass arguments on to other tools.
    let is_warning = option.starts_with("-W") && !option.contains(',');
    is_warning || option.starts_with("-cl-std=") || EXACT.contains(&option)
}

/// The arguments for `unit` on `device`, or on one that has everything.
pub fn of(unit: &Unit, device: Option<&Identity>) -> Vec<String> {
    let mut flags = Vec::from(ALWAYS.map(String::from));
    let language = match unit.standard {
        Standard::Fixed(version) => Some(version),
        Standard::Highest => device.map_or(Some(NEWEST), |it| it.opencl_c.last().copied()),
        Standard::InOptions => None,
    };
    flags.extend(language.map(|it| format!("-cl-std=CL{}", it.min(NEWEST))));
    let options = unit.options.split_whitespace();
    flags.extend(options.filter(|it| affects_reading(it)).map(String::from));

    // Clang leaves the device's own version to the driver.
    let version = device.and_then(|it| Version::find(&it.device_version));
    let Version { major, minor } = version.unwrap_or(NEWEST);
    flags.push(format!("-D__OPENCL_VERSION__={major}{minor}0"));
    let mut capabilities = Vec::from_iter(unit.requires.iter().map(String::as_str));
    if let Some(device) = device {
        capabilities = device.extensions.split_whitespace().collect();
        let listed = String::from_iter(capabilities.iter().map(|it| format!(",+{it}")));
        flags.extend(["-Xclang".to_owned(), format!("-cl-ext=-all{listed}")]);
    }
    // Clang defines only the extensions that it has heard of.
    let extensions = capabilities.into_iter().filter(|it| is_capability(it));
    flags.extend(
        extensions
            .filter(|it| it.starts_with("cl"))
            .map(|it| format!("-D{it}=1")),
    );
    let defines = unit.defines.pairs().into_iter();
    flags.extend(defines.map(|(name, value)| format!("-D{name}={value}")));
    flags
}
