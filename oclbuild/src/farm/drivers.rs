//! Finds the registered drivers as the loader would, so that each can be loaded alone.

use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use oclbuild_core::variable;

/// The variables that tell a loader which drivers to load.
pub(crate) const LOADER_VARIABLES: [&str; 5] = [
    "OCL_ICD_VENDORS",
    "OCL_ICD_FILENAMES",
    "OPENCL_VENDOR_PATH",
    "OPENCL_DYLIB_PATH",
    "OPENCL_LAYERS",
];

/// What a worker loads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Driver {
    /// Whatever the loader finds. Windows and macOS keep no files that we could split.
    All,
    /// One driver's library.
    Library(String),
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => write!(f, "the OpenCL loader"),
            Self::Library(library) => write!(f, "the driver {library}"),
        }
    }
}

fn is_registration(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "icd")
}

/// A folder of `.icd` files, one such file, or one library.
fn registry() -> PathBuf {
    let folder = variable("OPENCL_VENDOR_PATH").unwrap_or_else(|| "/etc/OpenCL/vendors".into());
    match variable("OCL_ICD_VENDORS") {
        Some(file) if is_registration(&file) && folder.join(&file).is_file() => folder.join(file),
        Some(path) => path,
        None => folder,
    }
}

/// The libraries of the drivers that are registered in files or variables.
pub fn libraries() -> Vec<String> {
    let registry = registry();
    let mut files: Vec<_> = match fs::read_dir(&registry) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(_) => vec![registry.clone()],
    };
    files.sort();
    let texts = files
        .iter()
        .filter(|it| is_registration(it))
        .flat_map(fs::read_to_string);
    let mut libraries: Vec<_> = texts
        .filter_map(|it| Some(it.lines().next()?.trim().into()))
        .collect();
    if registry
        .file_name()
        .is_some_and(|it| it.to_string_lossy().contains(".so"))
        && !registry.is_dir()
    {
        libraries.push(registry);
    }
    libraries.extend(
        variable("OCL_ICD_FILENAMES")
            .iter()
            .flat_map(env::split_paths),
    );
    // A worker runs in another folder; a bare name is for the system to look up.
    let locate = |library: PathBuf| match library.components().count() {
        0 | 1 => library,
        _ => std::path::absolute(&library).unwrap_or(library),
    };
    libraries
        .into_iter()
        .map(|it| locate(it).to_string_lossy().into_owned())
        .collect()
}

/// The drivers to ask, each in workers of its own.
pub(super) fn registered() -> Vec<Driver> {
    let libraries = if cfg!(any(windows, target_os = "macos")) {
        Vec::new()
    } else {
        libraries()
    };
    match libraries.is_empty() {
        true => vec![Driver::All],
        false => libraries.into_iter().map(Driver::Library).collect(),
    }
}

/// The paths that change when a driver is installed, upgraded or removed.
pub(crate) fn registration_paths() -> Vec<PathBuf> {
    let libraries = libraries()
        .into_iter()
        .map(PathBuf::from)
        .filter(|it| it.is_absolute());
    libraries.chain([registry()]).collect()
}
