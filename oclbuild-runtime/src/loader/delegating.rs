//! Hands a definition's compile to helper processes.

use std::sync::atomic::AtomicBool;

use oclbuild_core::compile::opencl::DeviceId;
use oclbuild_core::compile::{Emit, Job};
use oclbuild_core::format::codec;
use oclbuild_core::model::{Binary, Source};
use oclbuild_core::resolve::{Candidate, Query};

use super::{Found, Loader};
use crate::definition::Definition;
use crate::helpers::Helpers;
use crate::{Miss, Origin, Result};

impl Loader {
    /// The helpers, if the application has asked for them and they can start.
    pub fn helpers(&self) -> Option<&Helpers> {
        self.helpers.as_ref().filter(|it| it.are_usable())
    }

    /// If `found` has no binaries, has helpers compile `definition` and puts theirs into it.
    pub fn delegate(
        &self,
        definition: &Definition,
        found: &mut Found,
        is_cancelled: Option<&AtomicBool>,
    ) -> Result<()> {
        // A binary that is in quarantine would only come back the same from a helper.
        let is_plain_miss = matches!(
            found.origin,
            Origin::Source {
                cache: Miss::Absent | Miss::Damaged(_) | Miss::NoCache(_),
                ..
            }
        );
        let is_first_try = !std::mem::replace(&mut found.is_delegated, true);
        let Some(helpers) = self.helpers().filter(|_| is_plain_miss && is_first_try) else {
            return Ok(());
        };
        let emit = match self.vendor.fetching_is_free {
            true => Emit::MachineCode,
            false => Emit::Program,
        };
        let (queries, mut binaries) = (self.queries(definition)?, Vec::new());
        for (_, query) in &queries {
            let job = self.job(definition, found.source.as_ref(), query, emit)?;
            let cache = self.resolver().cache_for(query).ok();
            let keys = (query.device.digest, query.key);
            let made = match helpers.compile(&job, cache, keys, is_cancelled) {
                Some(made) => made.map_err(|it| self.explain(definition, it))?,
                None => continue,
            };
            for Binary { info, compressed } in made {
                if let Ok(bytes) = codec::decompress(&compressed) {
                    binaries.push((Candidate::new(info, compressed.into(), query.key), bytes));
                }
            }
        }
        if binaries.len() == queries.len() {
            found.binaries = binaries;
        }
        Ok(())
    }

    /// Has an idle helper store the binaries of `definition`, which this process has just compiled.
    pub(super) fn store_later(
        &self,
        definition: &Definition,
        source: Option<&Source>,
        queries: &[(DeviceId, Query)],
    ) -> Result<()> {
        if let (Some(helpers), Ok((cache, _))) = (self.helpers(), self.cache()) {
            for (_, query) in queries {
                let job = Job {
                    work_groups: query.unit.work_groups.clone(),
                    ..self.job(definition, source, query, Emit::MachineCode)?
                };
                helpers.later(job, cache, (query.device.digest, query.key));
            }
        }
        Ok(())
    }
}
