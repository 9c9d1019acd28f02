//! Reads a program once for each `when` and each combination of its matrix.

use std::collections::BTreeMap;
use std::sync::Arc;

use oclbuild_core::c::{Replay, SourceError, SourceFile};
use oclbuild_core::format::bundle::BundleData;
use oclbuild_core::model::{Additions, Template, branch_of};

use super::Disk;
use super::discover::Candidate;
use super::program::{self, Choice, ProgramAnalysis, Proposal};
use crate::config::BadSetting;
use crate::error::{Result, StageError};

/// A program or one combination of a matrix, as something to generate launchers for.
pub(crate) struct Bindable {
    /// Its name in the bundle, and among the interfaces of the analysis.
    pub program: String,
    /// The defines that are the same on every device, and so can be constants.
    pub defines: Vec<(String, String)>,
    /// For a combination, the program whose matrix it is in.
    pub template: Option<String>,
}

/// A program or a variant, read for every device.
pub(super) struct Family {
    /// How it reads on a device that meets no `when`.
    pub plain: ProgramAnalysis,
    /// How it reads under each `when`.
    pub branches: Vec<ProgramAnalysis>,
}

impl Family {
    /// Reads `candidate` under `additions`. If `like` is given, launchers were made from that.
    pub fn read(
        candidate: &Candidate,
        additions: &Additions,
        like: Option<&Proposal>,
        disk: &Disk,
    ) -> std::result::Result<Self, SourceError> {
        let read = |branch, like: Option<&Proposal>| {
            let choice = Choice { branch, additions };
            program::read(candidate, choice, like, disk)
        };
        let mut plain = read(None, like)?;
        let each = 0..candidate.settings.branches.len();
        let branches = each.map(|it| read(Some(it), Some(&plain.proposal)));
        let branches = branches.collect::<std::result::Result<Vec<_>, _>>()?;
        for branch in &branches {
            for name in branch.record.kernels.keys() {
                plain.record.kernels.entry(name.clone()).or_insert(0);
            }
            for kernel in &mut plain.interface.kernels {
                let size = branch.record.sizes.get(&kernel.name).copied();
                kernel.required_size.take_if(|it| Some(*it) != size);
            }
            plain.interface.has_kernels |= branch.interface.has_kernels;
            plain.files.extend(branch.files.iter().cloned());
            plain.read.extend(branch.read.iter().cloned());
        }
        Ok(Self { plain, branches })
    }

    /// The defines that no `when` changes.
    pub fn constants(&self) -> Vec<(String, String)> {
        let mut pairs = self.plain.record.unit.defines.pairs();
        for branch in &self.branches {
            let theirs = branch.record.unit.defines.pairs();
            pairs.retain(|it| theirs.contains(it));
        }
        pairs
    }

    /// Adds all of it to `bundle` as the variant `name`.
    pub fn store(&self, name: &str, bundle: &mut BundleData) -> Result<()> {
        store(name.to_owned(), &self.plain, bundle)?;
        self.store_branches(name, bundle)
    }

    /// Adds its branches to `bundle`, as those of `name`.
    pub fn store_branches(&self, name: &str, bundle: &mut BundleData) -> Result<()> {
        let mut branches = self.branches.iter().enumerate();
        branches.try_for_each(|(index, it)| store(branch_of(name, Some(index)), it, bundle))
    }
}

fn store(name: String, variant: &ProgramAnalysis, bundle: &mut BundleData) -> Result<()> {
    let source = variant.source.clone();
    if bundle.sources.insert(name.clone(), source).is_some() {
        return Err(StageError::Input(format!(
            "the program `{name}` has the name of another program's variant; rename it"
        )));
    }
    bundle.variants.insert(name, variant.record.clone());
    Ok(())
}

impl Candidate {
    /// What it leaves to `specialize`.
    pub fn template(&self) -> Template {
        let all = self.settings.parameters.iter();
        let required = all.clone().filter(|it| it.is_required);
        let with_values = all.filter(|it| !it.values.is_empty());
        Template {
            parameters: required.map(|it| it.name.value.clone()).collect(),
            matrix: Vec::from_iter(
                with_values.map(|it| (it.name.value.clone(), it.values.clone())),
            ),
        }
    }

    /// The values under which the program itself is read. A template may not even flatten without
    /// any, so it stands for its first combination.
    pub fn first_values(&self) -> Additions {
        let mut template = self.template();
        template.matrix.retain(|_| !template.parameters.is_empty());
        (template.matrix.iter_mut()).for_each(|it| it.1.truncate(1));
        template.combinations().pop().unwrap_or_default()
    }

    /// Those of `names` that no file which it could include spells.
    pub fn unmentioned<'a>(
        &self,
        names: impl Iterator<Item = &'a String>,
        disk: &Disk,
    ) -> Vec<&'a String> {
        let (graph, files) = program::reachable(self, disk);
        let by_name =
            |file: &'_ Arc<SourceFile>| (graph.files.get_key_value(&*file.name), file.clone());
        let files = files.iter().map(by_name);
        let replay = Replay {
            graph: &graph,
            files: files
                .filter_map(|(it, file)| Some((&**it?.0, file)))
                .collect(),
        };
        let all_flags = [&self.settings.flags]
            .into_iter()
            .chain(&self.settings.branches);
        let defines = Vec::from_iter(all_flags.map(|it| it.defines.file()));
        let is_mentioned = |name: &str| defines.iter().any(|it| replay.mentions(name, it));
        names.filter(|it| !is_mentioned(it)).collect()
    }
}

/// Refuses a parameter that its program never mentions. One from a pattern is only dropped there,
/// as long as some program mentions it.
pub(super) fn check_parameters(
    candidates: &mut [Candidate],
    disk: &Disk,
) -> std::result::Result<(), BadSetting> {
    let mut from_patterns = BTreeMap::new();
    for candidate in candidates {
        let parameters = candidate.settings.parameters.clone();
        if parameters.is_empty() {
            continue;
        }
        let unknown = candidate.unmentioned(parameters.iter().map(|it| &it.name.value), disk);
        for parameter @ super::entries::Parameter { name, .. } in &parameters {
            let is_known = !unknown.contains(&&name.value);
            if parameter.is_from_pattern {
                let seen = from_patterns.entry(name.value.clone());
                seen.or_insert((name.clone(), false)).1 |= is_known;
            } else if !is_known {
                let (program, macro_name) = (&candidate.name, &name.value);
                return Err(name.refuse(format!(
                    "the program `{program}` never mentions {macro_name}"
                )));
            }
        }
        let kept = &mut candidate.settings.parameters;
        kept.retain(|it| !unknown.contains(&&it.name.value));
    }
    match from_patterns.into_values().find(|it| !it.1) {
        Some((name, _)) => Err(name.refuse(format!(
            "no program of this pattern mentions {}",
            name.value
        ))),
        None => Ok(()),
    }
}
