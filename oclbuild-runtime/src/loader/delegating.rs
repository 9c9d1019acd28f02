//! Hands a definition's compile to helper processes.

use std::sync::atomic::AtomicBool;

use oclbuild_core::compile::Emit;
use oclbuild_core::compile::opencl::DeviceId;
use oclbuild_core::format::codec;
use oclbuild_core::resolve::{Candidate, Query};

use super::{Loader, Prepared};
use crate::definition::Definition;
use crate::helpers::Helpers;
use crate::{Miss, Origin, Result};

impl Loader {
    /// The helpers, if the application has asked for them and they can start.
    pub fn helpers(&self) -> Option<&Helpers> {
        self.helpers.as_ref().filter(|it| it.are_usable())
    }

    /// `prepared`, with binaries from helpers in the place of source where that can be had.
    pub fn delegate(
        &self,
        definition: &Definition,
        mut prepared: Prepared,
        is_cancelled: Option<&AtomicBool>,
    ) -> Result<Prepared> {
        // A binary that is in quarantine would only come back the same from a helper.
        let is_plain_miss = matches!(
            prepared.origin,
            Origin::Source {
                cache: Miss::Absent | Miss::Damaged(_) | Miss::NoCache(_),
                ..
            }
        );
        let is_first = !std::mem::replace(&mut prepared.is_delegated, true);
        let Some(helpers) = self.helpers().filter(|_| is_plain_miss && is_first) else {
            return Ok(prepared);
        };
        let emit = match self.vendor.fetching_is_free {
            true => Emit::MachineCode,
            false => Emit::Program,
        };
        let (queries, mut binaries) = (self.queries(definition)?, Vec::new());
        for (_, query) in &queries {
            let (job, cache) = (
                self.job(definition, query, emit)?,
                self.resolver().cache_for(query),
            );
            let made = helpers.compile(
                &job,
                cache.ok(),
                (query.device.digest, query.key),
                is_cancelled,
            );
            let made = made
                .transpose()
                .map_err(|it| self.explain(definition, it))?;
            binaries.extend(made.into_iter().flatten().filter_map(|it| {
                let bytes = codec::decompress(&it.compressed).ok()?;
                Some((
                    Candidate::new(it.info, it.compressed.into(), query.key),
                    bytes,
                ))
            }));
        }
        if binaries.len() == queries.len() {
            prepared.binaries = binaries;
        }
        Ok(prepared)
    }

    /// Has an idle helper store the binaries of `definition`, which this process has just compiled.
    pub(super) fn store_later(
        &self,
        definition: &Definition,
        queries: &[(DeviceId, Query)],
    ) -> Result<()> {
        if let (Some(helpers), Ok((cache, _))) = (self.helpers(), self.cache()) {
            for (_, query) in queries {
                let mut job = self.job(definition, query, Emit::MachineCode)?;
                job.work_groups
                    .clone_from(&definition.record.unit.work_groups);
                helpers.later(job, cache, (query.device.digest, query.key));
            }
        }
        Ok(())
    }
}
