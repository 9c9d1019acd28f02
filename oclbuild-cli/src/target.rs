//! Gets the bundles of a TARGET: a crate's folder, or an executable, which is never run.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use oclbuild::Build;
use oclbuild::tool::{Jobs, Pack, Project, Report};
use oclbuild_core::bundle::Bundle;
use oclbuild_core::codec::FormatError;

use crate::answer::{Result, Status};

#[derive(clap::Args)]
#[group(skip)]
pub struct Target {
    /// A crate's folder, or a built executable or library
    #[arg(value_name = "TARGET", default_value = ".")]
    pub path: PathBuf,
    /// Only this bundle of an executable: a crate's name, or CRATE/NAME for a named bundle
    #[arg(long, value_name = "ID")]
    bundle: Option<String>,
}

/// A verified bundle.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Loaded {
    pub id: String,
    bytes: Vec<u8>,
}

impl Loaded {
    fn new(bundle: Bundle) -> std::result::Result<Self, FormatError> {
        bundle.archive().verify()?;
        Ok(Self {
            id: bundle.head()?.id,
            bytes: bundle.archive().bytes().to_vec(),
        })
    }

    /// Reads the sources of `project` from disk. Faulty programs are left out, and reported.
    pub fn survey(project: &Project, jobs: &Jobs) -> Result<(Self, Report)> {
        let plan = project.configured().and_then(|it| it.survey(jobs));
        let plan = plan.map_err(|error| Status::Source.because(error))?;
        if let Some(folder) = plan.unread_folder() {
            log::warn!(
                "the folder `{folder}` is unread; if build.rs names it, list it as `dirs` in oclbuild.toml too"
            );
        }
        let loaded = Self::new(Bundle::open(&plan.draft.to_bytes())?)?;
        Ok((loaded, plan.report))
    }

    pub fn bundle(&self) -> Bundle<'_> {
        Bundle::open(&self.bytes).expect("it was verified")
    }
}

/// Fails if a survey had to leave a program out.
pub fn refuse_faults(faults: &Report) -> Result<()> {
    let verdict = faults.conclude().map(drop);
    verdict.map_err(|error| Status::Source.because(error))
}

impl Target {
    /// Its bundles, of which there is at least one, in the order of their ids, and the faults of
    /// the programs that had to be left out.
    pub fn survey(&self, jobs: &Jobs) -> Result<(Vec<Loaded>, Report)> {
        let context = || format!("cannot use {}", self.path.display());
        let (mut bundles, faults) = match self.path.is_dir() {
            true => {
                let project = project_in(&self.path).with_context(context)?;
                let (loaded, faults) = Loaded::survey(&project, jobs)?;
                (vec![loaded], faults)
            }
            false => {
                let bundles = embedded_in(&self.path).with_context(context)?;
                (bundles, Report::default())
            }
        };
        // A universal binary holds each bundle once for each architecture.
        bundles.sort();
        bundles.dedup();
        if !faults.has_errors()
            && bundles
                .iter()
                .all(|it| it.bundle().program_names().next().is_none())
        {
            let cause =
                anyhow!("it has no program. A program is a `.cl` file that defines a kernel");
            return Err(Status::Source.because(cause.context(context())));
        }
        if let Some(wanted) = &self.bundle {
            let ids = Vec::from_iter(bundles.iter().map(|it| &*it.id)).join("`, `");
            bundles.retain(|it| it.id == *wanted);
            if bundles.is_empty() {
                let cause = anyhow!("it has no bundle `{wanted}`, only `{ids}`");
                return Err(cause.context(context()).into());
            }
        }
        Ok((bundles, faults))
    }
}

fn project_in(folder: &Path) -> anyhow::Result<Project> {
    let root = std::path::absolute(folder)?;
    ensure!(
        root.join("oclbuild.toml").exists() || root.join("kernels").exists(),
        "it has neither oclbuild.toml nor a folder `kernels`. List the kernel folders as `dirs` \
         in oclbuild.toml, or name the built executable"
    );
    let manifest = fs::read_to_string(root.join("Cargo.toml")).context("cannot read Cargo.toml")?;
    let manifest: toml::Table = manifest.parse().context("cannot read Cargo.toml")?;
    let name = manifest
        .get("package")
        .and_then(|it| it.get("name")?.as_str());
    let name = name.context("its Cargo.toml names no package")?;
    if fs::read_to_string(root.join("build.rs")).is_ok_and(|it| it.contains("Build::")) {
        log::warn!("settings made in build.rs are not seen here; the built executable has them");
    }
    Ok(Project::new(&root, name, &Build::new()))
}

/// Searches the bytes, so that neither the object format nor stripping matters.
fn embedded_in(file: &Path) -> anyhow::Result<Vec<Loaded>> {
    ensure!(fs::metadata(file)?.is_file(), "it is not a plain file");
    let bytes = fs::read(file)?;
    ensure!(
        !bytes.starts_with(&Pack::MAGIC),
        "it is a pack, which holds no sources"
    );
    let (mut bundles, mut newer) = (Vec::new(), None);
    for start in memchr::memmem::find_iter(&bytes, &Bundle::MAGIC) {
        // The code that reads bundles holds the magic too, followed by anything at all.
        match Bundle::open(&bytes[start..]) {
            Ok(bundle) if bundle.head().is_ok() || bundle.devices().is_ok() => {
                let context = || format!("cannot read its bundle at byte {start}");
                bundles.push(Loaded::new(bundle).with_context(context)?);
            }
            Err(error @ FormatError::Version { found: 1..100, .. }) => newer = Some(error),
            _ => {}
        }
    }
    match newer {
        _ if !bundles.is_empty() => Ok(bundles),
        Some(error) => bail!("cannot read its bundle: {error}"),
        None => bail!(
            "it holds no whole bundle. An executable has one only if its code uses `BUNDLE`, and \
             if it is not compressed or cut short"
        ),
    }
}
