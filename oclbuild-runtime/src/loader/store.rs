//! Fills the cache: with what a compile leaves for free, or on purpose with finished binaries.

use oclbuild_core::binary::{self, About, FinishError, Grade, Order, Stored};
use oclbuild_core::cache::{Cache, Class, Verdict};
use oclbuild_core::confirm::Contradiction;
use oclbuild_core::key::Digest;
use oclbuild_core::{codec, driver};

use super::{Loader, Plan, Refusals};
use crate::job::Job;
use crate::{Miss, Result};

impl Loader {
    pub(super) fn fill_cache(
        &self,
        job: &Job,
        plan: &Plan,
        program: &driver::Program,
        (log, contradictions): (&str, &[Contradiction]),
        refusals: &Refusals,
    ) {
        let Ok((cache, _)) = self.cache_for(job) else {
            return;
        };
        let binaries = program
            .binaries()
            .inspect_err(|error| log::warn!("not caching: {error}"));
        for (device, binary) in binaries.unwrap_or_default() {
            let Some((target, key)) = plan.targets.iter().find(|(it, _)| it.device == device)
            else {
                continue;
            };
            // What another process or device has stored meanwhile may be of a higher grade.
            if let Err(Miss::Absent | Miss::Damaged(_)) = self.cached(job, key, refusals) {
                let about = About {
                    device: target.digest,
                    grade: Grade::Fetched,
                    log: log.to_owned(),
                    kernels: Vec::new(),
                    contradictions: contradictions.to_vec(),
                };
                store(cache, key, about, &binary);
            }
        }
    }

    /// Stores finished binaries of `job` for the devices that have none, and counts them.
    pub fn warm(&self, job: &Job) -> Result<usize> {
        let (Ok(plan), Ok((cache, notes))) = (self.plan(job), self.cache_for(job)) else {
            return Ok(0);
        };
        let mut stored = 0;
        for planned @ (target, key) in &plan.targets {
            let is_finished =
                |it: Stored| it.about.grade > Grade::Fetched || self.vendor.fetches_machine_code();
            if self.embedded(job, planned, &Vec::new()).is_ok()
                || self.cached(job, key, &Vec::new()).is_ok_and(is_finished)
                || notes.verdict(key) == Some(Verdict::Crashed)
            {
                continue;
            }
            // A GPU in exclusive mode grants no second context, so the caller's has to serve.
            let alone = driver::Context::new(target.device);
            let order = Order {
                device: target.device,
                context: alone.as_ref().unwrap_or(&self.context),
                vendor: self.vendor,
                source: &job.source()?,
                options: &plan.options,
                in_worker: false,
                keep_intermediate: false,
            };
            match binary::finish(&order) {
                Ok(finished) => {
                    let about = About {
                        device: target.digest,
                        grade: Grade::Warmed,
                        log: finished.log,
                        kernels: finished.kernels,
                        contradictions: finished.contradictions,
                    };
                    notes.acquit(key);
                    stored += usize::from(store(cache, key, about, &finished.binary));
                }
                Err(FinishError::Build(failure)) => return Err(self.build_error(job, failure)),
                Err(error) => log::warn!("cannot warm the program `{}`: {error}", job.name),
            }
        }
        Ok(stored)
    }
}

fn store(cache: &Cache, key: &Digest, about: About, binary: &[u8]) -> bool {
    let packed = codec::pack(binary, codec::QUICK);
    packed.is_ok_and(|packed| cache.put(Class::Binary, key, &Stored { about, packed }.to_bytes()))
}
