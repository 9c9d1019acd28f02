//! Reads every candidate, decides what it is, and puts it into the bundle with its variants.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use oclbuild_core::c::{SourceError, SourceFile};
use oclbuild_core::format::bundle::{BundleData, NotAProgram};
use oclbuild_core::model::Additions;

use super::discover::Candidate;
use super::program::Proposal;
use super::signature::Interface;
use super::variants::{Bindable, BranchSet, add_source};
use super::{Disk, fragments};
use crate::diagnostics::Report;
use crate::error::Result;
use crate::jobs::Jobs;

/// What is known about the programs of a bundle, beyond what the bundle holds.
pub(super) struct Programs<'a> {
    pub candidates: &'a [Candidate],
    pub disk: &'a Disk,
    pub report: Report,
    /// What to generate launchers for.
    pub modules: Vec<Bindable>,
    /// The interface of each of `modules`.
    pub interfaces: BTreeMap<String, Interface>,
    /// The signatures of each program, template and combination, by its name in the bundle.
    pub proposals: HashMap<String, Proposal>,
    /// Every file that one of them could include, with repeats.
    pub files: Vec<Arc<SourceFile>>,
}

impl<'a> Programs<'a> {
    pub fn new(candidates: &'a [Candidate], disk: &'a Disk) -> Self {
        Self {
            candidates,
            disk,
            report: Report::default(),
            modules: Vec::new(),
            interfaces: BTreeMap::new(),
            proposals: HashMap::new(),
            files: Vec::new(),
        }
    }

    /// Adds all candidates to `bundle`. Faulty ones go into the report instead.
    pub fn read(&mut self, bundle: &mut BundleData, jobs: &Jobs) -> Result<()> {
        let (candidates, disk) = (self.candidates, self.disk);
        let sets = jobs.map(candidates, |it| {
            BranchSet::read(it, &it.first_values(), None, disk)
        });
        let includers = fragments::includers(candidates, &sets);
        let mut combinations = Vec::new();
        for ((candidate, set), includer) in candidates.iter().zip(sets).zip(includers) {
            let name = candidate.name.clone();
            self.files
                .extend(set.iter().flat_map(|it| it.plain.files.clone()));
            match (includer, set) {
                (Some(includer), _) => {
                    let reason = NotAProgram::IncludedBy(includer.into());
                    bundle.others.insert(name, reason);
                }
                (None, Err(error)) => self.add_fault(&name, &error, true),
                (None, Ok(BranchSet { plain, .. }))
                    if !plain.interface.has_kernels
                        && !candidate.is_declared
                        && plain.record.kernels.is_empty() =>
                {
                    bundle.others.insert(name, NotAProgram::NoKernel);
                }
                (None, Ok(set)) => {
                    self.add_program(candidate, set, bundle)?;
                    let each = candidate.template().combinations().into_iter();
                    combinations.extend(each.map(|it| (candidate, it)));
                }
            }
        }
        let sets = jobs.map(&combinations, |(candidate, values)| {
            BranchSet::read(candidate, values, None, disk)
        });
        for ((candidate, values), set) in combinations.iter().zip(sets) {
            self.add_combination(candidate, values, set, bundle)?;
        }
        Ok(())
    }

    fn add_fault(&mut self, program: &str, error: &SourceError, is_fatal: bool) {
        let text_of = |file: &str| self.disk.text_of(file);
        self.report
            .add_source_error(program, error, is_fatal, &text_of);
    }

    fn add_program(
        &mut self,
        candidate: &Candidate,
        mut set: BranchSet,
        bundle: &mut BundleData,
    ) -> Result<()> {
        let (name, template) = (&candidate.name, candidate.template());
        let has_parameters = !template.parameters.is_empty();
        let has_kernels = set.plain.interface.has_kernels || candidate.is_declared;
        // A file whose kernels all lie under macros that nothing defines is a template too.
        let is_template = has_parameters || !has_kernels;
        // The launchers of a template with a matrix are those of its combinations.
        let has_launchers = has_kernels && (!has_parameters || template.matrix.is_empty());
        for branch in &mut set.branches {
            branch.record.is_on_demand = is_template;
        }
        set.store_branches(name, bundle)?;
        let mut defines = set.constants();
        defines.retain(|it| !template.parameters.contains(&it.0));
        let mut plain = set.plain;
        plain.record.template = template;
        add_source(name, plain.source, bundle)?;
        self.proposals.insert(name.clone(), plain.proposal);
        if is_template {
            bundle.templates.insert(name.clone(), plain.record);
        } else {
            if let Some(fault) = &plain.likely_fault {
                self.add_fault(name, fault, false);
            }
            bundle.programs.insert(name.clone(), plain.record);
        }
        if has_launchers {
            self.add_module(name, defines, None, plain.interface);
        }
        Ok(())
    }

    fn add_combination(
        &mut self,
        candidate: &Candidate,
        values: &Additions,
        set: std::result::Result<BranchSet, SourceError>,
        bundle: &mut BundleData,
    ) -> Result<()> {
        let name = values.variant_of(&candidate.name);
        let Ok(set) = set.inspect_err(|it| self.add_fault(&name, it, true)) else {
            return Ok(());
        };
        set.store(&name, bundle)?;
        let (defines, mut plain) = (set.constants(), set.plain);
        if let Some(fault) = &plain.likely_fault {
            self.add_fault(&name, fault, false);
        }
        self.files.append(&mut plain.files);
        self.proposals.insert(name.clone(), plain.proposal);
        self.add_module(&name, defines, Some(&candidate.name), plain.interface);
        Ok(())
    }

    fn add_module(
        &mut self,
        name: &str,
        defines: Vec<(String, String)>,
        template: Option<&str>,
        interface: Interface,
    ) {
        self.interfaces.insert(name.to_owned(), interface);
        self.modules.push(Bindable {
            program: name.to_owned(),
            defines,
            template: template.map(str::to_owned),
        });
    }
}
