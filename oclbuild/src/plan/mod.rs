//! From settings and files to a bundle of sources: what the programs are and what they offer.
//! No driver takes part, so the result is the same on every machine.

mod analyse;
mod discover;
mod disk;
mod exclude;
mod flags;
mod fragments;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use oclbuild_core::bundle::{Draft, Head, NotAProgram};
use oclbuild_core::c::{Files, SourceError, SourceFile};
use oclbuild_core::codec;
use oclbuild_core::defines::Defines;
use serde::{Deserialize, Serialize};

use self::analyse::Analysis;
use self::discover::{Candidate, Layout};
pub(crate) use self::disk::{Disk, is_hidden};
use crate::diagnostics::{self, Report};
use crate::jobs::Jobs;
use crate::settings::{BadSetting, Settings};
use crate::signature::Interface;
use crate::{Build, config};

/// A crate and what its build script asked for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Project {
    /// The folder of `Cargo.toml`.
    pub(crate) root: PathBuf,
    /// Cargo's `OUT_DIR`.
    pub(crate) out_dir: Option<PathBuf>,
    crate_name: String,
    pub(crate) settings: Settings,
    /// The name and text of the configuration file, once that is read.
    config: Option<(String, String)>,
}

/// The sources of a bundle.
pub struct Plan {
    /// The bundle, with no binaries yet.
    pub draft: Draft,
    pub(crate) interfaces: BTreeMap<String, Interface>,
    /// The defines that all programs share.
    pub(crate) defines: Defines,
    pub(crate) disk: Disk,
    /// The kernel folders.
    pub(crate) folders: Vec<PathBuf>,
    /// What is wrong with the programs that had to be left out.
    pub report: Report,
}

impl Project {
    /// The crate `crate_name` in the folder `root`, as `build` describes it.
    pub fn new(root: &Path, crate_name: &str, build: &Build) -> Self {
        Self {
            root: root.to_owned(),
            out_dir: None,
            crate_name: crate_name.to_owned(),
            settings: build.0.clone(),
            config: None,
        }
    }

    /// The configuration file that applies, whether or not it exists.
    pub(crate) fn config_file(&self) -> Option<PathBuf> {
        let default = self
            .settings
            .name
            .is_none()
            .then(|| config::FILE_NAME.into());
        self.settings.config.clone().or(default)
    }

    /// This project with its configuration file read.
    pub fn configured(&self) -> Result<Self> {
        let mut project = self.clone();
        let is_asked_for = self.settings.config.is_some();
        let file = self.config_file();
        let Some(file) = file.filter(|it| is_asked_for || self.root.join(it).exists()) else {
            return Ok(project);
        };
        let name = file.display().to_string();
        let bytes =
            std::fs::read(self.root.join(&file)).with_context(|| format!("cannot read {name}"))?;
        let text = String::from_utf8(bytes).map_err(|error| {
            let before = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = before.split(|&byte| byte == b'\n').count();
            anyhow!("{name}:{line}: this is not UTF-8; save the file as UTF-8")
        })?;
        let folder = file.parent().unwrap_or(Path::new(""));
        let merged = config::merge(&mut project.settings, &text, folder);
        project.config = Some((name, text));
        merged.map_err(|bad| project.explain(bad))?;
        Ok(project)
    }

    fn explain(&self, bad: BadSetting) -> anyhow::Error {
        match (&self.config, bad.span) {
            (Some((name, text)), Some(span)) => {
                let snippet = diagnostics::render_span(name, text, span, &bad.cause);
                anyhow!("cannot use {name}\n\n{snippet}")
            }
            _ => anyhow!(bad.cause),
        }
    }

    /// Finds the programs and reads their kernels. Faulty ones go into the plan's report and are
    /// left out, so that drivers can still try the rest.
    pub fn survey(&self, jobs: &Jobs) -> Result<Plan> {
        let mut disk = Disk::new(&self.root, self.out_dir.as_deref());
        let layout =
            discover::layout(&self.settings, &mut disk).map_err(|bad| self.explain(bad))?;
        let analyse = |it: &Candidate| {
            let open = |name: &String| {
                disk.open(name)
                    .with_context(|| format!("cannot read {name}"))
            };
            let roots = it.files.iter().map(open).collect::<Result<Vec<_>>>()?;
            anyhow::Ok(analyse::analyse(it, &roots, &disk))
        };
        let analyses = jobs
            .map(&layout.candidates, analyse)
            .into_iter()
            .collect::<Result<_>>()?;

        let id = match &self.settings.name {
            Some(name) => format!("{}/{name}", self.crate_name),
            None => self.crate_name.clone(),
        };
        let mut plan = Plan {
            draft: Draft {
                head: Head {
                    id,
                    search: layout.shared.search.clone(),
                },
                ..Draft::default()
            },
            interfaces: BTreeMap::new(),
            defines: layout.shared.defines.clone(),
            folders: layout.folders.iter().map(|name| disk.path(name)).collect(),
            report: Report::default(),
            disk,
        };
        let files = plan.sort_out(&layout, analyses);
        let packed = jobs.map(&files, |file| codec::pack(&file.text, crate::compress));
        for (file, packed) in files.iter().zip(packed) {
            plan.draft.files.insert(file.name.to_string(), packed?);
        }
        Ok(plan)
    }
}

impl Plan {
    /// The usual kernel folder, if it holds a `.cl` file that no setting leads to.
    pub fn unread_folder(&self) -> Option<&'static str> {
        let folder = self.disk.path("kernels");
        let is_unread = |it: &Path| {
            it.extension().is_some_and(|it| it == "cl")
                && !it.canonicalize().is_ok_and(|it| self.reads(&it))
        };
        let mut files = walkdir::WalkDir::new(&folder).into_iter().flatten();
        (self.folders.is_empty()
            && self.draft.head.id != "program/program"
            && files.any(|it| is_unread(it.path())))
        .then_some("kernels")
    }

    /// Decides which candidates are programs, and returns the files to embed.
    fn sort_out(
        &mut self,
        layout: &Layout,
        analyses: Vec<Result<Analysis, SourceError>>,
    ) -> Vec<Arc<SourceFile>> {
        let includers = fragments::includers(&layout.candidates, &analyses);
        // Headers that no program includes are there for programs made at run time.
        let headers = layout
            .headers
            .iter()
            .filter_map(|name| self.disk.open(name));
        let mut files: Vec<_> = headers.filter(|file| file.defect.is_none()).collect();
        self.draft.others = layout.parts.clone();
        for ((candidate, analysis), includer) in
            layout.candidates.iter().zip(analyses).zip(includers)
        {
            let name = candidate.name.clone();
            let text_of = |file: &str| self.disk.text_of(file);
            let draft = &mut self.draft;
            files.extend(analysis.iter().flat_map(|it| it.files.clone()));
            match (includer, analysis) {
                (Some(includer), _) => drop(
                    draft
                        .others
                        .insert(name, NotAProgram::IncludedBy(includer.to_owned())),
                ),
                (None, Err(error)) => self.report.add_source_error(&name, &error, true, &text_of),
                (None, Ok(analysis)) if analysis.interface.has_kernels || candidate.is_declared => {
                    if let Some(fault) = &analysis.likely_fault {
                        self.report.add_source_error(&name, fault, false, &text_of);
                    }
                    draft.sources.insert(name.clone(), analysis.source);
                    draft.programs.insert(name.clone(), analysis.record);
                    self.interfaces.insert(name, analysis.interface);
                }
                (None, Ok(analysis)) if analysis.record.kernels.is_empty() => {
                    drop(draft.others.insert(name, NotAProgram::NoKernel))
                }
                (None, Ok(analysis)) => {
                    draft.sources.insert(name.clone(), analysis.source);
                    draft.templates.insert(name, analysis.record);
                }
            }
        }
        files.sort_by(|a, b| a.name.cmp(&b.name));
        files.dedup_by(|a, b| a.name == b.name);
        files
    }
}
