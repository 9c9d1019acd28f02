//! Reads a program once for each `when` and each combination of its matrix.

use oclbuild_core::c::{Replay, SourceError};
use oclbuild_core::format::bundle::BundleData;
use oclbuild_core::model::{Additions, Template, branch_of};

use super::Disk;
use super::discover::Candidate;
use super::program::{self, Choice, ProgramAnalysis, Proposal};
use crate::config::{BadSetting, Given};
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

/// A program or a variant, read once without any `when` and once under each.
pub(super) struct BranchSet {
    /// How it reads on a device that meets no `when`.
    pub plain: ProgramAnalysis,
    /// How it reads under each `when`.
    pub branches: Vec<ProgramAnalysis>,
}

impl BranchSet {
    /// Reads `candidate` under `additions`. `like` holds the signatures of its launchers, if those
    /// were made from another variant.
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
        // `plain` stands for the whole program, so it takes in what the branches add.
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
    add_source(&name, variant.source.clone(), bundle)?;
    bundle.variants.insert(name, variant.record.clone());
    Ok(())
}

/// Adds the `source` of a program or variant. A file may be called `gemm (when 1).cl`, so the name
/// can be taken.
pub(super) fn add_source(name: &str, source: Vec<u8>, bundle: &mut BundleData) -> Result<()> {
    match bundle.sources.insert(name.to_owned(), source) {
        None => Ok(()),
        Some(_) => Err(StageError::Input(format!(
            "the program `{name}` has the name of another program's variant; rename it"
        ))),
    }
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

    /// The macros among `names` that occur neither in its defines nor in a file it could include.
    pub fn unmentioned<'a>(&self, mut names: Vec<&'a String>, disk: &Disk) -> Vec<&'a String> {
        let (graph, files) = program::reachable(self, disk);
        let mut replay = Replay {
            graph: &graph,
            files: Default::default(),
        };
        for file in files {
            if let Some((name, _)) = graph.files.get_key_value(&*file.name) {
                replay.files.insert(name, file);
            }
        }
        let all_flags = [&self.settings.flags]
            .into_iter()
            .chain(&self.settings.branches);
        let defines = Vec::from_iter(all_flags.map(|it| it.defines.file()));
        names.retain(|name| !defines.iter().any(|it| replay.mentions(name, it)));
        names
    }
}

/// Refuses a parameter that its program never mentions. A parameter from a pattern is instead
/// dropped from such a program, as long as some other program mentions it.
pub(super) fn check_parameters(
    candidates: &mut [Candidate],
    disk: &Disk,
) -> std::result::Result<(), BadSetting> {
    // Each parameter from a pattern, and whether any program mentions it.
    let mut from_patterns = Vec::<(Given<String>, bool)>::new();
    for candidate in candidates {
        let parameters = candidate.settings.parameters.clone();
        if parameters.is_empty() {
            continue;
        }
        let names = parameters.iter().map(|it| &it.name.value).collect();
        let unknown = candidate.unmentioned(names, disk);
        // The parameter may be in a file that is missing or unreadable. That error is reported
        // later, and is the one to mend.
        let is_unreadable = !unknown.is_empty()
            && BranchSet::read(candidate, &candidate.first_values(), None, disk).is_err();
        for parameter in &parameters {
            let name = &parameter.name;
            let is_known = is_unreadable || !unknown.contains(&&name.value);
            if parameter.is_from_pattern {
                match from_patterns.iter_mut().find(|it| it.0.value == name.value) {
                    Some((_, is_mentioned)) => *is_mentioned |= is_known,
                    None => from_patterns.push((name.clone(), is_known)),
                }
            } else if !is_known {
                let (program, macro_name) = (&candidate.name, &name.value);
                return Err(name.refuse(format!(
                    "the program `{program}` never mentions {macro_name}"
                )));
            }
        }
        let kept = &mut candidate.settings.parameters;
        kept.retain(|it| !(it.is_from_pattern && unknown.contains(&&it.name.value)));
        check_matrix(candidate)?;
    }
    match from_patterns.into_iter().find(|it| !it.1) {
        Some((name, _)) => Err(name.refuse(format!(
            "no program of this pattern mentions {}",
            name.value
        ))),
        None => Ok(()),
    }
}

/// Refuses a matrix that lacks a parameter from another entry. Every call of `specialize` must give
/// that parameter, so no call could ever get one of the matrix's binaries.
fn check_matrix(candidate: &Candidate) -> std::result::Result<(), BadSetting> {
    let all = &candidate.settings.parameters;
    let with_values = all.iter().find(|it| !it.values.is_empty());
    match with_values.zip(all.iter().find(|it| it.values.is_empty())) {
        Some((row, lacking)) => Err(row.name.refuse(format!(
            "the matrix has no value for {}, which is a parameter of `{}`",
            lacking.name.value, candidate.name
        ))),
        None => Ok(()),
    }
}
