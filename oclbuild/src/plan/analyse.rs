//! Flattens one program and reads its kernels.
//!
//! A computed include can define the macro that the next one expands, so flattening and
//! preprocessing alternate until the expansions stand still.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use oclbuild_core::bundle::ProgramRecord;
use oclbuild_core::cache::Cache;
use oclbuild_core::key::Hasher;
use oclbuild_core::recipe::Recipe;
use oclbuild_core::source::scan::Target;
use oclbuild_core::source::{
    Choice, Files, Flattened, Flattener, Probe, Resolutions, SourceError, SourceFile,
};

use super::discover::Candidate;
use super::preprocess::{Expansion, Preprocessor};
use super::views::{self, View};
use super::{Disk, exposure};
use crate::signature::{self, Interface};

const MAX_ROUNDS: usize = 64;

pub(super) struct Analysis {
    pub record: ProgramRecord,
    pub interface: Interface,
    pub files: Vec<Arc<SourceFile>>,
    /// False only where it surely has none; a kernel too broken to read is for a driver to report.
    pub has_kernels: bool,
}

pub(super) enum Failure {
    /// The program is at fault.
    Source(SourceError),
    /// This machine is, or the fault has no line.
    Tool(anyhow::Error),
}

pub(super) fn analyse(
    candidate: &Candidate,
    disk: &Disk,
    preprocessor: &Preprocessor,
    cache: Option<&Cache>,
) -> Result<Analysis, Failure> {
    let open = |name: &String| {
        disk.open(name)
            .with_context(|| format!("cannot read {name}"))
    };
    let roots = candidate
        .files
        .iter()
        .map(open)
        .collect::<Result<Vec<_>, _>>()
        .map_err(Failure::Tool)?;
    let defines = &candidate.flags.defines;
    let fixed = views::fixed_macros(candidate);
    let mut resolutions = Resolutions::new();
    for _ in 0..MAX_ROUNDS {
        let flattener = Flattener {
            files: disk,
            search: &candidate.flags.search,
            defines,
            resolutions: Some(&resolutions),
        };
        let flattened = flattener.flatten(&roots).map_err(Failure::Source)?;
        let text = flattened.text(defines);
        let mut hasher = Hasher::new("text");
        let digest = hasher
            .field("defines", defines.text())
            .field("source", flattened.digest().0)
            .finish();
        let mut seen = Vec::new();
        for view in views::views(candidate, &flattened) {
            let expansion = preprocessor.expand(&(fixed.clone() + &view.macros()), &digest, &text);
            let expansion =
                expansion.with_context(|| format!("cannot read {}", candidate.files[0]));
            seen.push((view, expansion.map_err(Failure::Tool)?));
        }
        let found = resolve(&flattened, &seen);
        if found == resolutions {
            let exposed = |it: &_| exposure::signature_macros(it, &text, &digest, cache);
            return conclude(candidate, flattened, seen, exposed).map_err(Failure::Source);
        }
        resolutions = found;
    }
    let file = &candidate.files[0];
    Err(Failure::Tool(anyhow!(
        "{file}: computed includes are chained over the limit of {MAX_ROUNDS}"
    )))
}

/// What each computed include expands to, and for which devices if they disagree.
fn resolve(flattened: &Flattened, seen: &[(View, Expansion)]) -> Resolutions {
    let mut resolutions = Resolutions::new();
    let deciding = flattened.fixed_macros();
    for (index, probe) in flattened.probes.iter().enumerate() {
        let Probe::Computed(site) = probe else {
            continue;
        };
        let mut conditions = BTreeMap::<_, BTreeSet<_>>::new();
        for (view, expansion) in seen {
            if let Some(operand) = expansion.probes.get(&index) {
                let condition = view.condition(|name| deciding.contains(name));
                conditions
                    .entry(operand)
                    .or_default()
                    .insert(format!("({condition})"));
            }
        }
        let is_unanimous = conditions.len() == 1;
        let choice = |(operand, conditions): (&String, BTreeSet<_>)| Choice {
            condition: Vec::from_iter(conditions.into_iter().filter(|_| !is_unanimous))
                .join(" || "),
            target: Target::parse(operand),
        };
        resolutions.insert(site.clone(), conditions.into_iter().map(choice).collect());
    }
    resolutions
}

fn conclude(
    candidate: &Candidate,
    flattened: Flattened,
    mut seen: Vec<(View, Expansion)>,
    signature_macros: impl FnOnce(&Flattened) -> Vec<String>,
) -> Result<Analysis, SourceError> {
    let trap = |index: &usize| match flattened.probes.get(*index) {
        Some(Probe::Trap(error)) => Some(error),
        _ => None,
    };
    // A view that meets an error stands for devices on which the program does not exist.
    let is_viable = |it: &Expansion| it.is_clean && it.probes.keys().all(|it| trap(it).is_none());
    if seen.iter().any(|(_, it)| is_viable(it)) {
        seen.retain(|(_, it)| is_viable(it));
    }
    let traps = seen.iter().map(|(_, it)| it.probes.keys().find_map(trap));
    if let Some(traps) = traps.collect::<Option<Vec<_>>>() {
        return Err(traps[0].clone());
    }

    let may_have_kernels = seen
        .iter()
        .any(|(_, it)| it.mentions_kernel || !it.is_clean);
    let views = seen.into_iter().map(|(view, expansion)| signature::View {
        condition: view.condition(|_| true),
        skeleton: expansion.skeleton,
    });
    let interface = signature::read(&views.collect::<Vec<_>>());
    let required = interface
        .kernels
        .iter()
        .flat_map(|kernel| &kernel.required_sizes);
    let work_groups: BTreeSet<_> = required.chain(&candidate.work_groups).copied().collect();
    let kernels = interface
        .kernels
        .iter()
        .map(|it| (it.name.clone(), it.fingerprint()));
    let record = ProgramRecord {
        recipe: Recipe {
            source: flattened.digest(),
            defines: candidate.flags.defines.clone(),
            standard: candidate.flags.standard,
            options: candidate.flags.options.join(" "),
            work_groups: work_groups.into_iter().collect(),
            requires: candidate.requires.clone(),
        },
        files: flattened
            .files
            .iter()
            .map(|file| file.name.to_string())
            .collect(),
        kernels: kernels.collect(),
        fixed_macros: flattened.fixed_macros().into_iter().collect(),
        signature_macros: match interface.kernels.is_empty() {
            true => Vec::new(),
            false => signature_macros(&flattened),
        },
        pieces: flattened.pieces,
    };
    Ok(Analysis {
        record,
        has_kernels: may_have_kernels || !interface.kernels.is_empty(),
        interface,
        files: flattened.files,
    })
}
