//! Gets the bundles of an INPUT: a crate's folder, or an executable, which is never run.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use oclbuild::Build;
use oclbuild::stages::packs::Pack;
use oclbuild::stages::{Jobs, Project, Report, analyze};
use oclbuild_core::format::bundle::Bundle;
use oclbuild_core::format::codec::FormatError;
use oclbuild_core::model::Unit;

use crate::answer::{Result, Status};

/// Something about a file that keeps it from being used.
type Unusable = Box<dyn Error>;

#[derive(clap::Args)]
#[group(skip)]
pub struct Input {
    /// A crate's folder, or a built executable or library
    #[arg(value_name = "INPUT", default_value = ".")]
    pub path: PathBuf,
    /// Only this bundle of an executable: a crate's name, or CRATE/NAME for a named bundle
    #[arg(long, value_name = "ID")]
    bundle: Option<String>,
}

/// A verified bundle.
#[derive(Default, PartialEq, Eq)]
pub struct OwnedBundle {
    pub id: String,
    bytes: Vec<u8>,
    /// Where its files and folders are, by their names. Only a crate's folder tells us that.
    pub paths: BTreeMap<String, PathBuf>,
    /// The settings that its programs share, as far as a crate's folder has told us.
    pub shared: Unit,
}

impl OwnedBundle {
    /// Verifies and copies the bundle at the start of `bytes`.
    pub fn new(bytes: &[u8]) -> std::result::Result<Self, FormatError> {
        let bundle = Bundle::open(bytes)?;
        bundle.archive().verify()?;
        let (id, bytes) = (bundle.head()?.id, bundle.archive().bytes().to_vec());
        Ok(Self {
            id,
            bytes,
            ..Self::default()
        })
    }

    pub fn bundle(&self) -> Bundle<'_> {
        Bundle::open(&self.bytes).expect("it was verified")
    }

    /// The path of its file or folder `name`, which is absolute or starts at the crate's folder.
    pub fn path<'a>(&'a self, name: &'a str) -> &'a Path {
        self.paths.get(name).map_or(name.as_ref(), PathBuf::as_path)
    }
}

impl Input {
    /// The folder from which its files are named. For an executable, we take the working folder.
    pub fn crate_folder(&self) -> io::Result<PathBuf> {
        match self.path.is_dir() {
            true => absolute(&self.path),
            false => env::current_dir(),
        }
    }

    /// Its bundles, of which there is at least one, in the order of their ids, and the faults of
    /// the programs that had to be left out.
    pub fn read(&self, jobs: &Jobs) -> Result<(Vec<OwnedBundle>, Report)> {
        let refuse = |status: Status, cause: Unusable| {
            status.because(format!("cannot use {}: {cause}", self.path.display()))
        };
        let (mut bundles, faults) = if self.path.is_dir() {
            let project = project_in(&self.path).map_err(|it| refuse(Status::File, it))?;
            let analysis = analyze(&project.configured()?, jobs)?;
            if analysis.has_unread_kernels() {
                log::warn!(
                    "the folder `kernels` is unread; if build.rs names it, list it as `dirs` in oclbuild.toml too"
                );
            }
            let mut owned = OwnedBundle::new(&analysis.bundle.to_bytes())?;
            owned.paths = analysis.paths();
            (owned.shared.defines, owned.shared.standard) = (analysis.defines, analysis.standard);
            (vec![owned], analysis.report)
        } else {
            (
                embedded_in(&self.path).map_err(|it| refuse(Status::File, it))?,
                Report::default(),
            )
        };
        // A universal binary holds each bundle once for each architecture.
        bundles.sort_by(|a, b| (&a.id, &a.bytes).cmp(&(&b.id, &b.bytes)));
        bundles.dedup();
        if !faults.has_errors() && bundles.iter().all(|it| is_empty(it.bundle())) {
            let cause = "it has no program. A program is a `.cl` file that defines a kernel";
            return Err(refuse(Status::Source, cause.into()));
        }
        if let Some(wanted) = &self.bundle {
            let ids = Vec::from_iter(bundles.iter().map(|it| &*it.id)).join("`, `");
            bundles.retain(|it| it.id == *wanted);
            if bundles.is_empty() {
                return Err(refuse(
                    Status::File,
                    format!("it has no bundle `{wanted}`, only `{ids}`").into(),
                ));
            }
        }
        Ok((bundles, faults))
    }
}

/// Whether there is nothing in `bundle` for a command to work on or to report.
fn is_empty(bundle: Bundle) -> bool {
    let has_parameters = |name| {
        let record = bundle.template(name).ok().flatten();
        record.is_some_and(|it| !it.template.parameters.is_empty())
    };
    let mut names = bundle.program_names().chain(bundle.variant_names());
    names.next().is_none()
        && !bundle.template_names().any(has_parameters)
        && bundle.stale_records().is_ok_and(|it| it.is_empty())
}

/// The absolute path of `folder`, with no `..`, since editors compare paths as text.
pub fn absolute(folder: &Path) -> io::Result<PathBuf> {
    match folder.iter().any(|it| it == "..") {
        true => folder.canonicalize(),
        false => std::path::absolute(folder),
    }
}

/// The name of the crate in the folder `root`.
pub fn package_name(root: &Path) -> std::result::Result<String, Unusable> {
    let read = || Ok(fs::read_to_string(root.join("Cargo.toml"))?.parse()?);
    let manifest: toml::Table =
        read().map_err(|it: Unusable| format!("cannot read Cargo.toml: {it}"))?;
    let name = manifest
        .get("package")
        .and_then(|it| it.get("name")?.as_str());
    Ok(name.ok_or("its Cargo.toml names no package")?.to_owned())
}

fn project_in(folder: &Path) -> std::result::Result<Project, Unusable> {
    let root = absolute(folder)?;
    if !root.join("oclbuild.toml").exists() && !root.join("kernels").exists() {
        return Err("it has neither oclbuild.toml nor a folder `kernels`. List the kernel folders as `dirs` \
                    in oclbuild.toml, or name the built executable".into());
    }
    let name = package_name(&root)?;
    if fs::read_to_string(root.join("build.rs")).is_ok_and(|it| it.contains("Build::")) {
        log::warn!("settings made in build.rs are not seen here; the built executable has them");
    }
    Ok(Project::new(&root, &name, &Build::new()))
}

/// Searches the bytes, so that neither the object format nor stripping matters.
fn embedded_in(file: &Path) -> std::result::Result<Vec<OwnedBundle>, Unusable> {
    let is_plain = fs::metadata(file)?.is_file();
    let bytes = fs::read(is_plain.then_some(file).ok_or("it is not a plain file")?)?;
    if bytes.starts_with(&Pack::MAGIC) {
        return Err("it is a pack, which holds no sources".into());
    }
    let (mut bundles, mut other_version) = (Vec::new(), None);
    for start in memchr::memmem::find_iter(&bytes, &Bundle::MAGIC) {
        // The code that reads bundles holds the magic too, followed by anything at all.
        match Bundle::open(&bytes[start..]) {
            Ok(bundle) if bundle.head().is_ok() || bundle.devices().is_ok() => {
                let explain = |error| format!("cannot read its bundle at byte {start}: {error}");
                bundles.push(OwnedBundle::new(&bytes[start..]).map_err(explain)?);
            }
            Err(error @ FormatError::Version { found: 1..100, .. }) => other_version = Some(error),
            _ => {}
        }
    }
    match other_version {
        _ if !bundles.is_empty() => Ok(bundles),
        Some(error) => Err(format!("cannot read its bundle: {error}").into()),
        None => Err(
            "it holds no whole bundle. An executable has one only if its code uses `BUNDLE`, and \
                     if it is not compressed or cut short"
                .into(),
        ),
    }
}
