//! Finds the registered drivers as the loader would, so that each can be loaded alone.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use oclbuild_core::Environment;

/// The variables that decide which loader and drivers are loaded. Each holds paths.
pub const LOADER_VARIABLES: [&str; 6] = [
    "LD_LIBRARY_PATH",
    "OCL_ICD_VENDORS",
    "OCL_ICD_FILENAMES",
    "OPENCL_VENDOR_PATH",
    "OPENCL_DYLIB_PATH",
    "OPENCL_LAYERS",
];

const USUAL_FOLDER: &str = "/etc/OpenCL/vendors";
/// Rewritten whenever a package installs a library, whose own time may be that of its release.
const LIBRARY_INDEX: &str = "/etc/ld.so.cache";

/// The library of the one driver that a worker loads, or else whatever the loader finds. Windows
/// and macOS keep no files by which drivers could be told apart.
pub(super) type Driver = Option<String>;

fn is_registration(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "icd")
}

/// `path` as a worker must spell it, which runs in another folder. Cargo leaves the folder in which
/// it was started, and where the application will run, in `PWD`.
fn locate(path: PathBuf, environment: &Environment) -> PathBuf {
    let is_bare_name = path.components().count() < 2;
    let bases = env::current_dir()
        .into_iter()
        .chain(environment.path("PWD"));
    // The system looks up a library's bare name.
    let is_meant = |it: &PathBuf| it.is_dir() || !is_bare_name && it.exists();
    let found = bases.map(|base| base.join(&path)).find(is_meant);
    found.filter(|_| path != Path::new("")).unwrap_or(path)
}

/// The paths in one of [`LOADER_VARIABLES`].
fn paths_in(name: &str, environment: &Environment) -> Vec<PathBuf> {
    let paths: Vec<_> = match (name, environment.path(name)) {
        (_, None) => Vec::new(),
        ("OPENCL_DYLIB_PATH", Some(list)) => {
            list.to_string_lossy().split(';').map(Into::into).collect()
        }
        ("OCL_ICD_VENDORS" | "OPENCL_VENDOR_PATH", Some(path)) => vec![path],
        (_, Some(list)) => env::split_paths(&list).collect(),
    };
    paths
        .into_iter()
        .map(|it| locate(it, environment))
        .collect()
}

/// Those of [`LOADER_VARIABLES`] that are set, for a worker.
pub(super) fn worker_variables(
    environment: &Environment,
) -> impl Iterator<Item = (&'static str, OsString)> {
    LOADER_VARIABLES.into_iter().filter_map(|name| {
        let is_semicolon = cfg!(windows) || name == "OPENCL_DYLIB_PATH";
        let separator = OsString::from(if is_semicolon { ";" } else { ":" });
        let paths = Vec::from_iter(
            paths_in(name, environment)
                .into_iter()
                .map(PathBuf::into_os_string),
        );
        (!paths.is_empty()).then(|| (name, paths.join(&separator)))
    })
}

/// The folder of `.icd` files that was compiled into `loader`. Those of conda and NixOS have their
/// own, and no call asks a loader for it.
fn own_folder(loader: &Path) -> Option<PathBuf> {
    let bytes = fs::read(loader).ok()?;
    let texts = bytes.split(|&byte| byte == 0);
    let texts = texts
        .filter(|it| it.starts_with(b"/"))
        .flat_map(str::from_utf8);
    texts
        .map(PathBuf::from)
        .find(|it| it.ends_with("OpenCL/vendors"))
}

/// The drivers that are registered in files or variables.
#[derive(Default)]
pub struct Registry {
    /// The names or paths of their libraries.
    pub libraries: Vec<String>,
    /// The paths that change when a driver is installed or removed.
    pub paths: Vec<PathBuf>,
}

impl Registry {
    /// Reads what the loader in the file `loader` would.
    pub(super) fn read(loader: Option<PathBuf>, environment: &Environment) -> Self {
        let single = |name| paths_in(name, environment).pop();
        let folder = single("OPENCL_VENDOR_PATH").or_else(|| {
            loader
                .as_deref()
                .map_or(Some(USUAL_FOLDER.into()), own_folder)
        });
        let in_folder = |file: &Path| Some(folder.as_ref()?.join(file)).filter(|it| it.is_file());
        // A folder of `.icd` files, one such file, or one library.
        let registry = match single("OCL_ICD_VENDORS") {
            Some(file) if is_registration(&file) => in_folder(&file).or(Some(file)),
            given => given.or(folder),
        };
        let mut files = match registry.as_ref().map(fs::read_dir) {
            Some(Ok(entries)) => entries.flatten().map(|entry| entry.path()).collect(),
            _ => Vec::from_iter(registry.clone()),
        };
        files.sort();
        let texts = files
            .iter()
            .filter(|it| is_registration(it))
            .flat_map(fs::read_to_string);
        let is_library = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default();
            name.to_string_lossy().contains(".so") && !path.is_dir()
        };
        let libraries: Vec<_> = texts
            .filter_map(|it| Some(locate(it.lines().next()?.trim().into(), environment)))
            .chain(registry.clone().filter(is_library))
            .chain(paths_in("OCL_ICD_FILENAMES", environment))
            .collect();
        let paths = libraries.iter().filter(|it| it.is_absolute()).cloned();
        let paths = paths
            .chain(registry)
            .chain(loader)
            .chain([LIBRARY_INDEX.into()]);
        Self {
            paths: paths.collect(),
            libraries: Vec::from_iter(libraries.iter().map(|it| it.to_string_lossy().into())),
        }
    }
}
