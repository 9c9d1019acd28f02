//! Decides which binaries go into a bundle, and what is an error and what only a warning.

use std::collections::BTreeSet;
use std::path::PathBuf;

use oclbuild_core::compile::CompileError;
use oclbuild_core::format::bundle::{Bundle, BundleData};
use oclbuild_core::model::{Contradiction, Scope};
use oclbuild_core::resolve::{Query, Resolver, Shipped};

use super::policy::Policy;
use crate::analyze::Analysis;
use crate::diagnostics::Report;
use crate::error::Result;
use crate::packs::{self, Pack};
use crate::precompile::{Compiled, Outcome, look_up};

/// What `packs` have for the programs of `sources`, and a report of the programs that they lack
/// and that this machine's devices have not `compiled` either.
pub(super) fn from_packs<'a>(
    sources: Bundle<'a>,
    (packs, shipped): (&'a [(PathBuf, Pack)], &Shipped),
    compiled: &[Compiled],
    policy: Policy,
) -> Result<(Vec<Compiled<'a>>, Report)> {
    let (mut found, mut report) = (Vec::new(), Report::default());
    let resolver = Resolver::of(shipped.clone());
    let (programs, mut seen) = (sources.units()?, BTreeSet::new());
    for (path, Pack { device, .. }) in packs.iter().filter(|it| seen.insert(it.1.device.digest)) {
        let (identity, mut stale, mut is_missing) = (&device.identity, Vec::new(), false);
        for (program, record) in programs
            .iter()
            .filter(|it| it.1.unit.unmet(identity).is_none())
        {
            let query = Query::new(&record.unit, device);
            if let (Some(binary), origin) = look_up(&resolver, &query) {
                found.push(Compiled {
                    program,
                    device,
                    key: query.key,
                    outcome: Outcome::found(binary, origin, || {
                        sources.source(program, &record.unit)
                    })?,
                });
            } else if record.unit.unlisted_version(identity).is_none()
                && !super::targets::may_lack(device, &sources, program)
            {
                stale.push(*program);
                let makes_up =
                    |it: &Compiled| it.key == query.key && matches!(it.outcome, Outcome::Built(..));
                is_missing |= !compiled.iter().any(makes_up);
            }
        }
        if !stale.is_empty() {
            let (path, stale, folder) = (path.display(), stale.join("`, `"), packs::FOLDER);
            let (option, machine) = match identity.offline_target() {
                Some(target) => (format!(" --target {identity}"), target.compiler),
                None => (
                    String::new(),
                    format!("{identity}, driver {}", identity.driver_version),
                ),
            };
            let message = format!(
                "the pack {path} is stale: it has no current binary of `{stale}`. To refresh it, build \
                 with OCLBUILD_PRECOMPILE=never and run `oclbuild pack EXECUTABLE --out {folder}{option}` on \
                 a machine with {machine}"
            );
            report.add_message(policy.is_strict() && is_missing, &message);
        }
    }
    Ok((found, report))
}

/// The bundle of `analysis` with the binaries among `results`, and a report on all of those.
pub(super) fn embed(
    analysis: &Analysis,
    sources: &Bundle,
    mut results: Vec<Compiled>,
    policy: Policy,
) -> Result<(BundleData, Report)> {
    let (mut bundle, mut report) = (analysis.bundle.clone(), Report::default());
    results.sort_by_key(|it| it.program);
    for results in results.chunk_by_mut(|a, b| a.program == b.program) {
        let program = results[0].program;
        let is_against = |it: &Compiled| {
            matches!(
                it.outcome,
                Outcome::Skipped(_) | Outcome::Failed(CompileError::Rejected { .. })
            )
        };
        // A call may have been recorded on a device that takes what those here do not.
        let is_recorded = (bundle.variants.get(program)).is_some_and(|it| it.recorded_in.is_some());
        let is_broken = policy.is_author && !is_recorded && results.iter().all(is_against);
        let lacking = results.iter().map(|it| match &it.outcome {
            Outcome::Skipped(what) if what != Scope::OTHER_BRANCH => Some(&**what),
            _ => None,
        });
        if let Some(lacking) = lacking
            .collect::<Option<BTreeSet<_>>>()
            .filter(|_| is_broken)
        {
            let lacking = Vec::from_iter(lacking).join(" or ");
            report.add_message(
                false,
                &format!("no device here takes the program `{program}`, for lack of {lacking}"),
            );
        }
        for compiled in results {
            if let Outcome::Built(binary, _) = &mut compiled.outcome {
                let info = &mut binary.info;
                // A version 1 pack was made without assertions, so its argument info has to serve.
                let interface = analysis.interfaces.get(program);
                for kernel in interface.iter().flat_map(|it| &it.kernels) {
                    let reported = info.kernels.iter().find(|it| it.name == kernel.name);
                    let cause = reported.and_then(|it| kernel.check(it.args.as_ref()?).err());
                    info.contradictions.extend(cause.map(|cause| Contradiction {
                        kernel: kernel.name.clone(),
                        cause,
                    }));
                }
                if policy.embeds() {
                    bundle.add_binary(program, compiled.device, compiled.key, binary);
                }
            }
            report.add_outcome(sources, compiled, policy.is_strict() || is_broken)?;
        }
    }
    Ok((bundle, report))
}
