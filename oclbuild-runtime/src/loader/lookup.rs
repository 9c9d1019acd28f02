//! Asks the resolver which binaries a definition has, and unpacks them for the driver.

use oclbuild_core::cache::{Cache, FileType};
use oclbuild_core::compile::opencl::DeviceId;
use oclbuild_core::format::bundle::Bundle;
use oclbuild_core::format::codec;
use oclbuild_core::model::{Digest, Provenance, Source};
use oclbuild_core::resolve::{Candidate, Query};

use super::Loader;
use crate::definition::{Definition, Text};
use crate::{CallError, Miss, Origin, Result};

/// A binary that the driver has refused: its name in the quarantine, and the driver's answer.
pub(crate) type Refusal = (Digest, CallError);

/// The result of a look-up. One OpenCL program serves all devices of a library, and is made either
/// from binaries or from source. So if one device has no binary, none is given.
pub(crate) struct Found {
    /// For each device, its binary and the unpacked bytes.
    pub(super) binaries: Vec<(Candidate<'static>, Vec<u8>)>,
    pub origin: Origin,
    /// The text to compile, if the caller has it at hand already.
    pub source: Option<Source>,
    /// Whether helpers have already had their chance.
    pub(super) is_delegated: bool,
}

impl Found {
    fn empty(origin: Origin) -> Self {
        Self {
            binaries: Vec::new(),
            origin,
            source: None,
            is_delegated: false,
        }
    }

    pub fn needs_source(&self) -> bool {
        self.binaries.is_empty()
    }

    /// The lowest provenance among its binaries, if it has any.
    pub fn provenance(&self) -> Option<Provenance> {
        self.binaries.iter().map(|it| it.0.info.provenance).min()
    }
}

impl Loader {
    /// A query for each device that has what `definition` requires. There is at least one.
    pub fn queries(&self, definition: &Definition) -> Result<Vec<(DeviceId, Query<'_>)>> {
        let unit = &definition.record.unit;
        let (mut able, mut first_unmet) = (Vec::new(), None);
        for device in &self.devices {
            match unit.unmet(&device.1.identity) {
                None => able.push(device),
                Some(requirement) => _ = first_unmet.get_or_insert(requirement),
            }
        }
        if let (true, Some(requirement)) = (able.is_empty(), first_unmet) {
            return Err(self.unsupported(definition, requirement.to_owned()));
        }
        // After a reload, a program's text is in another bundle than the executable's.
        let checksum = |it: Bundle| it.archive().checksum();
        let is_as_built = match definition.text {
            Text::Embedded(own) => Some(checksum(own)) == self.bundle.map(checksum),
            _ => false,
        };
        let group = Vec::from_iter(able.iter().map(|it| &it.1.identity));
        let mut queries = Vec::new();
        for (id, device, card) in able {
            let query = Query {
                card: card.as_ref(),
                is_new: !is_as_built,
                reads_files: definition.reads_files,
                ..Query::in_group(unit, device, &group)
            };
            queries.push((*id, query));
        }
        for other in &definition.others {
            queries.append(&mut self.queries(other)?);
        }
        Ok(queries)
    }

    /// Offers `take` the binaries for one device in order, each once its probe has passed.
    fn resolve<T>(
        &self,
        on: &(DeviceId, Query),
        take: &dyn Fn(Candidate<'static>) -> Result<T, Miss>,
    ) -> (Option<T>, Origin) {
        let resolver = self.resolver();
        resolver.resolve(&on.1, |candidate| {
            self.probes
                .admit(&candidate, on, &self.context, resolver.quarantine)?;
            take(candidate)
        })
    }

    /// Finds the binaries of `definition`, passing over `refusals`. The driver is not called,
    /// unless a probe has to run.
    pub fn look_up(&self, definition: &Definition, refusals: &[Refusal]) -> Result<Found> {
        let unpack = |candidate: Candidate<'static>| {
            if let Some((_, error)) = refusals.iter().find(|it| it.0 == candidate.id) {
                return Err(Miss::Refused(*error));
            }
            let bytes = codec::decompress(&candidate.compressed).map_err(Miss::Damaged)?;
            Ok((candidate, bytes))
        };
        let mut found = Found::empty(Origin::Embedded);
        for on in self.queries(definition)? {
            let (binary, origin) = self.resolve(&on, &unpack);
            let Some(binary) = binary else {
                return Ok(Found::empty(origin));
            };
            found.binaries.push(binary);
            // A program counts as embedded only if it is so for every device.
            if found.origin == Origin::Embedded {
                found.origin = origin;
            }
        }
        Ok(found)
    }

    /// The provenance of the binary that a device would get, if it would get one.
    pub(super) fn provenance(&self, on: &(DeviceId, Query)) -> Option<Provenance> {
        self.resolve(on, &|it| Ok(it.info.provenance)).0
    }

    /// Whether any device that can run `definition` would have to compile it.
    pub fn needs_source(&self, definition: &Definition) -> bool {
        let queries = self.queries(definition).unwrap_or_default();
        queries.iter().any(|it| self.provenance(it).is_none())
    }

    /// Deletes the cached binaries of `definition`.
    pub fn remove_cached(&self, definition: &Definition) {
        for (_, query) in self.queries(definition).unwrap_or_default() {
            if let Ok(cache) = self.resolver().cache_for(&query) {
                cache.remove(FileType::Binary, &query.key);
            }
        }
    }

    /// Stores the cached binaries of `from` as those of `to` as well, and says whether every
    /// device had one.
    pub fn copy_cached(&self, from: &Definition, to: &Definition) -> bool {
        let (Ok(from), Ok(to)) = (self.queries(from), self.queries(to)) else {
            return false;
        };
        from.iter().zip(to).all(|((_, from), (_, to))| {
            let copy = |cache: &Cache| {
                let payload = cache.get(FileType::Binary, &from.key);
                payload.is_ok_and(|it| cache.put(FileType::Binary, &to.key, &it))
            };
            self.resolver().cache_for(from).is_ok_and(copy)
        })
    }
}
