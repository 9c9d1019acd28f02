//! Decides which binaries go into a bundle, and what is an error and what only a warning.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use oclbuild_core::binary::Stored;
use oclbuild_core::bundle::Bundle;
use oclbuild_core::confirm::Contradiction;
use oclbuild_core::identity::Identity;
use oclbuild_core::key::Digest;

use crate::diagnostics::Report;
use crate::farm::{Compiled, Farm, Found, Outcome, Request};
use crate::pack::Pack;
use crate::plan::Plan;
use crate::settings::Precompile;

/// The circumstances of a build.
pub(crate) struct Policy {
    pub mode: Precompile,
    /// Whether whoever builds can mend the kernels, rather than merely depends on the crate.
    pub is_author: bool,
}

/// Gathers binaries into a plan.
pub(crate) struct Embedder<'a> {
    plan: &'a mut Plan,
    policy: Policy,
    /// The plan's bundle before any binary was added.
    sources: Bundle<'a>,
    report: Report,
    /// For each stale pack, what to say and the keys that it lacks.
    stale: Vec<(String, Vec<Digest>)>,
    /// The current entries of all packs.
    packed: BTreeMap<Digest, Stored>,
    /// The programs that some device has accepted.
    accepted: BTreeSet<String>,
}

impl<'a> Embedder<'a> {
    pub fn new(plan: &'a mut Plan, sources: Bundle<'a>, policy: Policy) -> Self {
        Self {
            report: std::mem::take(&mut plan.report),
            plan,
            policy,
            sources,
            stale: Vec::new(),
            packed: BTreeMap::new(),
            accepted: BTreeSet::new(),
        }
    }

    fn is_strict(&self) -> bool {
        matches!(self.policy.mode, Precompile::Require | Precompile::Locked)
    }

    /// Embeds one binary, and checks our reading of its kernels against the driver's.
    fn add(
        &mut self,
        program: &str,
        key: Digest,
        identity: &Identity,
        stored: &Stored,
    ) -> Result<()> {
        let (draft, mut about) = (&mut self.plan.draft, stored.about.clone());
        // A version 1 pack was made without assertions, so its argument info has to serve.
        for kernel in &self.plan.interfaces[program].kernels {
            let reported = stored
                .about
                .kernels
                .iter()
                .find(|it| it.name == kernel.name);
            if let Some(Err(cause)) = reported.and_then(|it| Some(kernel.check(it.args.as_ref()?)))
            {
                let kernel = kernel.name.clone();
                about.contradictions.push(Contradiction { kernel, cause });
            }
        }
        self.report
            .add_warnings(&self.sources, program, identity, &about)?;
        draft.binaries.insert(key, stored.packed.clone());
        draft
            .devices
            .entry(about.device)
            .or_insert_with(|| identity.clone());
        self.accepted.insert(program.to_owned());
        if let Some(record) = draft.programs.get_mut(program) {
            for reported in about.kernels {
                record.kernels.entry(reported.name).or_insert(0);
            }
        }
        if !about.contradictions.is_empty() {
            draft.contradictions.insert(key, about.contradictions);
        }
        Ok(())
    }

    /// Embeds the current entries of the packs in `folder`.
    pub fn add_packs(&mut self, folder: &Path) -> Result<()> {
        let mut devices = BTreeMap::new();
        let mut entries = BTreeMap::new();
        for path in Pack::files_in(folder) {
            match Pack::read(&path) {
                Ok(mut pack) => {
                    pack.entries.extend(pack.renewed(&self.sources)?);
                    entries.extend(pack.entries);
                    devices
                        .entry(pack.identity.digest())
                        .or_insert((pack.identity, path));
                }
                Err(error) => self
                    .report
                    .add_message(self.is_strict(), &format!("{error:#}")),
            }
        }
        if devices.is_empty() && self.policy.mode == Precompile::Locked && self.policy.is_author {
            let message = format!(
                "there is no pack in {}, so only source is embedded",
                Pack::FOLDER
            );
            self.report.add_message(false, &message);
        }
        let programs = self.sources.programs()?;
        for (digest, (identity, path)) in &devices {
            let (mut stale, mut keys) = (Vec::new(), Vec::new());
            for (name, record) in &programs {
                let recipe = &record.recipe;
                let key = recipe.key(&recipe.options_for(&[identity]), digest);
                let lacks_version = recipe.unlisted_version(identity).is_some();
                if let Some(entry) = entries
                    .get(&key)
                    .filter(|_| recipe.unmet(identity).is_none())
                {
                    self.add(name, key, identity, &entry.stored)?;
                    self.packed.insert(key, entry.stored.clone());
                } else if recipe.unmet(identity).is_none() && !lacks_version {
                    stale.push(*name);
                    keys.push(key);
                }
            }
            if !stale.is_empty() {
                let message = format!(
                    "the pack {} is stale: it has no current binary of `{}`. To refresh it, build \
                     with OCLBUILD_PRECOMPILE=never and run `oclbuild pack EXECUTABLE --out {}` on \
                     a machine with {identity}, driver {}",
                    path.display(),
                    stale.join("`, `"),
                    Pack::FOLDER,
                    identity.driver_version,
                );
                self.stale.push((message, keys));
            }
        }
        Ok(())
    }

    /// Compiles what the packs lack, for the devices that [`Farm::select`] has found.
    pub fn add_devices(&mut self, farm: &Farm, found: (Vec<Found>, Vec<String>)) -> Result<()> {
        let (devices, problems) = found;
        for problem in problems {
            self.report.add_message(self.is_strict(), &problem);
        }
        if devices.is_empty() && self.packed.is_empty() && self.is_strict() {
            let message = "precompiling is required, but there is no OpenCL device and no pack";
            self.report.add_message(true, message);
        }
        let results = farm.compile(&Request {
            bundle: self.sources,
            devices: &devices,
            known: &|key| self.packed.get(key).cloned(),
            progress: &|_| {},
            keep_intermediate: false,
        })?;
        for results in results.chunk_by(|a, b| a.program == b.program) {
            let program = &results[0].program;
            let is_against =
                |it: &Compiled| matches!(it.outcome, Outcome::Rejected(_) | Outcome::Skipped(_));
            let is_broken = !self.accepted.contains(program) && results.iter().all(is_against);
            let lacking = |it: &Compiled| match &it.outcome {
                Outcome::Skipped(lacking) => Some(lacking.clone()),
                _ => None,
            };
            let lacking = results.iter().map(lacking).collect::<Option<BTreeSet<_>>>();
            if let Some(lacking) = lacking.filter(|_| is_broken && self.policy.is_author) {
                let lacking = Vec::from_iter(lacking).join(" or ");
                let message =
                    format!("no device here takes the program `{program}`, for lack of {lacking}");
                self.report.add_message(self.is_strict(), &message);
            }
            let is_fatal = self.is_strict() || is_broken && self.policy.is_author;
            for compiled in results {
                let identity = &devices[compiled.device].listing.identity;
                match &compiled.outcome {
                    Outcome::Built(stored) => self.add(program, compiled.key, identity, stored)?,
                    Outcome::Skipped(_) => {}
                    Outcome::Rejected(_) | Outcome::Failed(_) => {
                        self.report
                            .add_outcome(&self.sources, compiled, identity, is_fatal)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// The warnings, or the error that holds every diagnostic.
    pub fn finish(mut self) -> Result<String> {
        for (message, keys) in &self.stale {
            // Under `require`, a device of this machine may have made up for the pack.
            let is_missing = keys
                .iter()
                .any(|key| !self.plan.draft.binaries.contains_key(key));
            self.report
                .add_message(self.is_strict() && is_missing, message);
        }
        self.report.conclude()
    }
}
