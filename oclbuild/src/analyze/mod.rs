//! From settings and files to a bundle of sources: what the programs are and what they offer.
//! No driver takes part, so the result is the same on every machine.

mod discover;
mod disk;
mod entries;
mod exclude;
mod flags;
mod fragments;
mod program;
mod programs;
mod recorded;
pub(crate) mod signature;
mod variants;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use oclbuild_core::c::Files;
use oclbuild_core::format::bundle::{BundleData, Head};
use oclbuild_core::format::codec;
use oclbuild_core::model::{Defines, Standard};

pub(crate) use self::disk::{Disk, is_hidden};
use self::programs::Programs;
use self::signature::Interface;
pub(crate) use self::variants::Bindable;
use crate::config::Project;
use crate::diagnostics::Report;
use crate::error::{Result, StageError};
use crate::jobs::Jobs;

/// What a project's sources hold.
pub struct Analysis {
    /// The bundle, with no binaries yet.
    pub bundle: BundleData,
    /// What is wrong with the programs that had to be left out, and any warnings.
    pub report: Report,
    pub(crate) interfaces: BTreeMap<String, Interface>,
    /// What to generate launchers for.
    pub(crate) modules: Vec<Bindable>,
    /// The defines that all programs share.
    pub defines: Defines,
    /// The OpenCL C version of the programs that do not set their own.
    pub standard: Standard,
    pub(crate) disk: Disk,
    /// The kernel folders.
    pub(crate) folders: Vec<PathBuf>,
}

impl Analysis {
    /// Where the files that it has looked for and the folders above them are, by their names.
    pub fn paths(&self) -> BTreeMap<String, PathBuf> {
        let (names, mut paths) = (self.disk.names(), BTreeMap::new());
        for name in names.iter().chain(&self.bundle.head.search) {
            let folders = name.match_indices('/').map(|it| &name[..it.0]);
            paths.extend(
                folders
                    .chain([&**name])
                    .map(|it| (it.to_owned(), self.disk.path(it))),
            );
        }
        paths
    }

    /// Whether the file with the real path `file` is one of the sources.
    pub fn reads(&self, file: &Path) -> bool {
        let mut real = self
            .disk
            .consulted()
            .into_iter()
            .flat_map(std::fs::canonicalize);
        real.any(|it| it == file)
    }

    /// Whether the folder `kernels` holds a `.cl` file that no setting leads to.
    pub fn has_unread_kernels(&self) -> bool {
        let usual = self.disk.path("kernels");
        // If the settings name this folder or a part of it, its other files are left out on purpose.
        let overlaps = |it: &PathBuf| it.starts_with(&usual) || usual.starts_with(it);
        let mut files = walkdir::WalkDir::new(&usual).into_iter().flatten();
        let is_read = |path: &Path| path.canonicalize().is_ok_and(|it| self.reads(&it));
        let is_unread =
            |path: &Path| path.extension().is_some_and(|it| it == "cl") && !is_read(path);
        !self.folders.iter().any(overlaps) && files.any(|it| is_unread(it.path()))
    }
}

/// Finds the programs of `project` and reads their kernels. Faulty ones go into the report and are
/// left out, so that drivers can still try the rest.
pub fn analyze(project: &Project, jobs: &Jobs) -> Result<Analysis> {
    let mut disk = Disk::new(&project.root, project.out_dir.as_deref());
    let explain = |bad| project.explain(bad);
    let mut layout = discover::layout(project, &mut disk).map_err(explain)?;
    let mut roots = layout.candidates.iter().flat_map(|it| &it.files);
    if let Some(name) = roots.find(|it| !disk.has(it)) {
        return Err(StageError::File(format!("cannot read {name}")));
    }
    variants::check_parameters(&mut layout.candidates, &disk).map_err(explain)?;

    let id = [Some(&project.crate_name), project.settings.name.as_ref()]
        .into_iter()
        .flatten();
    let (id, search) = (
        Vec::from_iter(id.cloned()).join("/"),
        layout.shared.search.clone(),
    );
    let mut bundle = BundleData {
        head: Head {
            id,
            search,
            targets: project.targets()?,
        },
        others: layout.parts.clone(),
        ..BundleData::default()
    };
    let mut programs = Programs::new(&layout.candidates, &disk);
    programs.read(&mut bundle, jobs)?;
    // Headers that no program includes are there for programs made at run time.
    let headers = layout.headers.iter().filter_map(|name| disk.open(name));
    let mut files: Vec<_> = headers.filter(|file| file.defect.is_none()).collect();
    files.append(&mut programs.files);
    files.sort_by(|a, b| a.name.cmp(&b.name));
    files.dedup_by(|a, b| a.name == b.name);
    let compressed = jobs.map(&files, |file| codec::compress(&file.text, crate::compress));
    for (file, compressed) in files.iter().zip(compressed) {
        bundle.files.insert(file.name.to_string(), compressed?);
    }
    let records = project.records()?;
    recorded::add(records, &mut programs, &mut bundle, jobs)?;
    let Programs {
        report,
        interfaces,
        modules,
        ..
    } = programs;
    let folders = layout.folders.iter().map(|name| disk.path(name)).collect();
    Ok(Analysis {
        bundle,
        report,
        interfaces,
        modules,
        defines: layout.shared.defines,
        standard: layout.shared.standard,
        disk,
        folders,
    })
}
