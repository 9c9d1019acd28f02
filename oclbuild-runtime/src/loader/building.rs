//! Offers binaries to the driver until it takes some, and remembers those that it refuses.

use oclbuild_core::cache::FileType;
use oclbuild_core::compile::opencl::{ClProgram, DeviceId, failed};
use oclbuild_core::model::architecture::Architecture;
use oclbuild_core::model::{Anchors, Contradiction, Digest};
use oclbuild_core::resolve::Query;
use opencl3::error_codes::CL_INVALID_BINARY;

use super::{Found, Loader, Refusal};
use crate::definition::Definition;
use crate::{CallError, Origin, Result};

/// A program that the driver has built, and what is known of it.
pub(crate) struct Built {
    pub program: ClProgram,
    pub origin: Origin,
    /// The architecture whose binary it was made from.
    pub architecture: Option<Architecture>,
    /// The log of the compile that made its stored binary.
    pub stored_log: Option<(String, Anchors)>,
    /// The quarantine's names for the stored binaries that it was made from.
    pub ids: Vec<Digest>,
    /// The launchers that do not fit it.
    pub contradictions: Vec<Contradiction>,
    /// The first of the devices that it is built for.
    pub device: DeviceId,
}

impl Loader {
    /// Builds from the quickest place that works. `found` is the caller's own look-up, if it has
    /// made one. Each binary that the driver refuses is added to `refusals`.
    pub fn build(
        &self,
        definition: &Definition,
        refusals: &mut Vec<Refusal>,
        found: Option<Found>,
    ) -> Result<Built> {
        let queries = self.queries(definition)?;
        let mut found = found.map_or_else(|| self.look_up(definition, refusals), Ok)?;
        // A helper must hand over a binary. On drivers that take long to make one, such as PoCL, the
        // waiting caller gets its kernel sooner from a compile in this process.
        if refusals.is_empty() && self.vendor.fetching_is_free {
            self.delegate(definition, &mut found, None)?;
        }
        while !found.needs_source() {
            let ids = Vec::from_iter(found.binaries.iter().map(|it| it.0.id));
            match self.load_binaries(found, &ids, &queries) {
                Ok(built) => return Ok(built),
                Err(error) => refusals.extend(ids.into_iter().map(|id| (id, error))),
            }
            found = self.look_up(definition, refusals)?;
        }
        self.build_from_source(definition, found, &queries)
    }

    fn load_binaries(
        &self,
        found: Found,
        ids: &[Digest],
        queries: &[(DeviceId, Query)],
    ) -> Result<Built, CallError> {
        let devices = Vec::from_iter(queries.iter().map(|it| it.0));
        let bytes = Vec::from_iter(found.binaries.iter().map(|it| &it.1));
        let options = &queries[0].1.options;
        let load = || ClProgram::from_binaries(&self.context, &devices, &bytes, options);
        let program = self.guarded(ids, load)?;
        // A driver that has quietly compiled the program anew would do so at every start.
        let is_logged = |sign| devices.iter().any(|it| program.log(*it).contains(sign));
        if self.vendor.sign_of_recompiling.is_some_and(is_logged) {
            return Err(failed("clBuildProgram")(CL_INVALID_BINARY));
        }
        let mut contradictions = Vec::new();
        for (candidate, _) in &found.binaries {
            contradictions.extend_from_slice(&candidate.info.contradictions);
        }
        let first = &found.binaries[0].0;
        Ok(Built {
            program,
            origin: found.origin,
            architecture: first.architecture.clone(),
            stored_log: Some((first.info.log.clone(), first.info.anchors.clone())),
            ids: ids.to_vec(),
            contradictions,
            device: devices[0],
        })
    }

    /// Runs a driver call on the stored binaries `ids`, so that a crash in it is remembered.
    pub fn guarded<T>(&self, ids: &[Digest], call: impl FnOnce() -> T) -> T {
        match (!ids.is_empty()).then(|| self.quarantine()).flatten() {
            Some(quarantine) => quarantine.while_loading(ids, call),
            None => call(),
        }
    }

    /// Clears the stored binaries `ids` of any suspicion, since they have just given a kernel.
    pub fn record_success(&self, ids: &[Digest]) {
        for id in ids {
            self.quarantine().inspect(|it| it.release(id));
        }
    }

    /// Puts `refusals` into quarantine. This is called once something else has worked, which shows
    /// that those binaries were at fault and not the driver.
    pub fn record_refusals(&self, refusals: &[Refusal]) {
        for (id, error) in refusals {
            log::warn!("the driver refused a stored binary: {error}");
            if let (Ok((cache, quarantine)), false) = (self.cache(), error.is_transient()) {
                quarantine.refuse(id);
                cache.remove(FileType::Binary, id);
            }
        }
    }
}
