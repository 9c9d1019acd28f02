//! The way from a definition to a built program. The resolver says which binaries to try; this
//! offers them to the driver, remembers those that it refuses, and compiles where none is left.

mod compiling;
mod delegating;

use std::path::PathBuf;
use std::sync::OnceLock;

use oclbuild_core::Environment;
use oclbuild_core::cache::{Cache, CacheSettings, FileType, Quarantine};
use oclbuild_core::compile::Emit;
use oclbuild_core::compile::opencl::{ClProgram, Context, DeviceId, failed};
use oclbuild_core::compile::vendor::Vendor;
use oclbuild_core::format::bundle::Bundle;
use oclbuild_core::format::codec;
use oclbuild_core::model::architecture::{Architecture, Card};
use oclbuild_core::model::{Anchors, Contradiction, Device, Digest, Identity};
use oclbuild_core::resolve::{self, Candidate, Query, Resolver, Shipped};

use crate::cutting::Cutting;
use crate::definition::{Definition, Text};
use crate::helpers::Helpers;
use crate::probes::Probes;
use crate::{CallError, Error, Miss, Origin, Result, Settings, Unusable};

/// For each device of a program, a binary that is ready for the driver, and where those come from.
/// A kernel belongs to one program, so if one device needs source, there are none.
pub(crate) struct Prepared {
    binaries: Vec<(Candidate<'static>, Vec<u8>)>,
    pub origin: Origin,
    /// Whether helpers have already had their chance.
    is_delegated: bool,
}

impl Prepared {
    fn empty(origin: Origin) -> Self {
        Self {
            binaries: Vec::new(),
            origin,
            is_delegated: false,
        }
    }

    pub fn need_source(&self) -> bool {
        self.binaries.is_empty()
    }
}

/// Binaries that the driver has refused while this program was being loaded.
pub(crate) type Refusals = Vec<(Digest, CallError)>;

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

/// What the programs of one library share.
pub(crate) struct Loader {
    pub bundle: Option<Bundle<'static>>,
    pub vendor: &'static Vendor,
    /// The folder in which to record calls.
    pub records: Option<PathBuf>,
    devices: Vec<(DeviceId, Device, Option<Card>)>,
    pub cutting: Cutting,
    helpers: Option<Helpers>,
    probes: Probes,
    ban: Option<Miss>,
    cache_settings: CacheSettings,
    cache: OnceLock<Result<(Cache, Quarantine), Unusable>>,
    context: Context,
}

impl Loader {
    /// `ids` are one or more devices of `context`.
    pub fn new(
        context: Context,
        ids: &[DeviceId],
        bundle: Option<Bundle<'static>>,
        settings: &Settings,
    ) -> Result<Self> {
        let (environment, mut devices) = (Environment::read(), Vec::new());
        for id in ids {
            let identity = id.identity(&environment)?;
            let card = id.card(&identity);
            devices.push((*id, Device::from(identity), card));
        }
        let first = &devices[0].1.identity;
        let ban = resolve::ban(first, settings.from_source, &environment);
        let listed = devices.iter().map(|it| (it.0, it.1.clone()));
        Ok(Self {
            bundle,
            vendor: Vendor::of(first),
            records: environment.path(oclbuild_core::calls::VARIABLE),
            cutting: Cutting::new(!settings.whole_programs && ban.is_none()),
            helpers: Helpers::new(listed, &environment)
                .filter(|_| !settings.no_helpers && ban.is_none()),
            ban,
            devices,
            probes: Probes::default(),
            cache_settings: settings.cache.or_from(&environment),
            cache: OnceLock::new(),
            context,
        })
    }

    fn cache(&self) -> Result<&(Cache, Quarantine), Miss> {
        let opened = self.cache.get_or_init(|| {
            let cache = Cache::open(&self.cache_settings).inspect_err(|why| match why {
                Unusable::Off => {}
                _ => log::warn!("running without a kernel cache: {why}"),
            })?;
            let quarantine = Quarantine::open(&cache);
            Ok((cache, quarantine))
        });
        opened.as_ref().map_err(|why| Miss::NoCache(why.clone()))
    }

    pub fn quarantine(&self) -> Option<&Quarantine> {
        self.cache().ok().map(|it| &it.1)
    }

    /// After a crash, programs load one at a time: only the one at fault must go into quarantine.
    pub fn may_load_side_by_side(&self) -> bool {
        self.quarantine().is_none_or(|it| !it.has_suspects())
    }

    pub fn resolver(&self) -> Resolver<'static, '_> {
        let opened = self.ban.clone().map_or_else(|| self.cache(), Err);
        Resolver {
            shipped: self.bundle.map_or(Shipped::Nothing, Shipped::Bundle),
            quarantine: opened.as_ref().ok().map(|it| &it.1),
            cache: opened.map(|it| &it.0),
            ban: self.ban.clone(),
        }
    }

    pub fn identities(&self) -> impl Iterator<Item = &Identity> {
        self.devices.iter().map(|it| &it.1.identity)
    }

    pub fn device_names(&self) -> String {
        Vec::from_iter(self.devices.iter().map(|it| it.1.identity.to_string())).join(" and ")
    }

    fn unsupported(&self, definition: &Definition, requirement: String) -> Error {
        let (program, device) = (definition.name.clone(), self.device_names());
        Error::Unsupported {
            program,
            requirement,
            device,
        }
    }

    /// A query for each device that has what `definition` requires. There is at least one.
    pub fn queries(&self, definition: &Definition) -> Result<Vec<(DeviceId, Query<'_>)>> {
        let unit = &definition.record.unit;
        let able = || {
            self.devices
                .iter()
                .filter(|it| unit.unmet(&it.1.identity).is_none())
        };
        let group: Vec<_> = able().map(|it| &it.1.identity).collect();
        if let Some(unmet) = unit
            .unmet(&self.devices[0].1.identity)
            .filter(|_| group.is_empty())
        {
            return Err(self.unsupported(definition, unmet.to_owned()));
        }
        let checksum = |it: Bundle| it.archive().checksum();
        let is_new = !matches!(definition.text, Text::Embedded(own) if Some(checksum(own)) == self.bundle.map(checksum));
        let reads_files = definition.reads_files;
        let query = |device, card| Query {
            card,
            is_new,
            reads_files,
            ..Query::in_group(unit, device, &group)
        };
        let own = able().map(|(id, device, card)| (*id, query(device, card.as_ref())));
        let mut queries = Vec::from_iter(own);
        for other in &definition.others {
            queries.append(&mut self.queries(other)?);
        }
        Ok(queries)
    }

    /// `candidate`, once the probe of its architecture has passed, if it has one.
    fn probed<'c>(
        &self,
        candidate: Candidate<'c>,
        on: &(DeviceId, Query),
    ) -> Result<Candidate<'c>, Miss> {
        let verdict = self
            .probes
            .admit(&candidate, on, &self.context, self.quarantine());
        verdict.map(|()| candidate)
    }

    /// `program`, unless the driver has compiled it anew in place of loading its binaries.
    fn loaded_as_it_is(
        &self,
        program: ClProgram,
        devices: &[DeviceId],
    ) -> Result<ClProgram, CallError> {
        let is_said = |sign| devices.iter().any(|it| program.log(*it).contains(sign));
        match self.vendor.sign_of_recompiling.is_some_and(is_said) {
            true => Err(failed("clBuildProgram")(
                opencl3::error_codes::CL_INVALID_BINARY,
            )),
            false => Ok(program),
        }
    }

    /// Our share of loading: everything short of the driver, apart from a probe.
    pub fn prepare(&self, definition: &Definition, refusals: &Refusals) -> Result<Prepared> {
        let take =
            |candidate: Candidate<'static>| match refusals.iter().find(|it| it.0 == candidate.id) {
                Some((_, error)) => Err(Miss::Refused(*error)),
                None => codec::decompress(&candidate.compressed)
                    .map(|it| (candidate, it))
                    .map_err(Miss::Damaged),
            };
        let (resolver, mut prepared) = (self.resolver(), Prepared::empty(Origin::Embedded));
        for pair in self.queries(definition)? {
            match resolver.resolve(&pair.1, |it| self.probed(it, &pair).and_then(take)) {
                (None, origin) => return Ok(Prepared::empty(origin)),
                (Some(binary), origin) => {
                    prepared.binaries.push(binary);
                    if prepared.origin == Origin::Embedded {
                        prepared.origin = origin;
                    }
                }
            }
        }
        Ok(prepared)
    }

    /// Whether any device that can run `definition` would have to compile it.
    pub fn needs_source(&self, definition: &Definition) -> bool {
        let lacks = |pair: &(DeviceId, Query)| {
            let found = self
                .resolver()
                .resolve(&pair.1, |it| self.probed(it, pair).map(drop));
            found.0.is_none()
        };
        self.queries(definition)
            .is_ok_and(|it| it.iter().any(lacks))
    }

    /// Stores the cached binaries of `from` as those of `to` as well, if every device has one.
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

    /// Runs a driver call on the stored binaries `ids`, so that a crash in it is remembered.
    pub fn guarded<T>(&self, ids: &[Digest], call: impl FnOnce() -> T) -> T {
        match (!ids.is_empty()).then(|| self.quarantine()).flatten() {
            Some(quarantine) => quarantine.while_loading(ids, call),
            None => call(),
        }
    }

    /// Builds from the quickest place that works, starting with `ready` if that is given.
    pub fn build(
        &self,
        definition: &Definition,
        refusals: &mut Refusals,
        mut ready: Option<Prepared>,
    ) -> Result<Built> {
        let queries = self.queries(definition)?;
        let (devices, device): (Vec<_>, _) =
            (queries.iter().map(|it| it.0).collect(), queries[0].0);
        let origin = loop {
            let mut prepared = ready
                .take()
                .map_or_else(|| self.prepare(definition, refusals), Ok)?;
            // Where a binary costs more than a compile, a caller who is waiting does without.
            if refusals.is_empty() && self.vendor.fetching_is_free {
                prepared = self.delegate(definition, prepared, None)?;
            }
            let Prepared {
                binaries, origin, ..
            } = prepared;
            if binaries.is_empty() {
                break origin;
            }
            let (ids, bytes): (Vec<_>, Vec<_>) = binaries.iter().map(|it| (it.0.id, &it.1)).unzip();
            let load =
                || ClProgram::from_binaries(&self.context, &devices, &bytes, &queries[0].1.options);
            match self
                .guarded(&ids, load)
                .and_then(|it| self.loaded_as_it_is(it, &devices))
            {
                Ok(program) => {
                    let architecture = binaries[0].0.architecture.clone();
                    let info = &binaries[0].0.info;
                    let stored_log = Some((info.log.clone(), info.anchors.clone()));
                    let contradictions = binaries
                        .into_iter()
                        .flat_map(|it| it.0.info.contradictions)
                        .collect();
                    return Ok(Built {
                        program,
                        origin,
                        architecture,
                        stored_log,
                        ids,
                        contradictions,
                        device,
                    });
                }
                Err(error) => refusals.extend(ids.into_iter().map(|id| (id, error))),
            }
        };
        log::info!("compiling the program `{}`: {origin}", definition.name);
        let emit = match origin {
            Origin::Source {
                cache: Miss::Absent | Miss::Damaged(_),
                ..
            } => Emit::ProgramAndFreeBinary,
            _ => Emit::Program,
        };
        let output = match definition.others.is_empty() {
            true => self
                .compile(definition, &self.context, &queries, emit)?
                .map(|it| it.0),
            false => self.compile_apart(definition, &queries)?,
        };
        let output = output.map_err(|it| self.explain(definition, it))?;
        if emit == Emit::ProgramAndFreeBinary && !self.vendor.fetching_is_free {
            self.store_later(definition, &queries)?;
        }
        let (program, contradictions, ids) = (output.program, output.contradictions, Vec::new());
        let program = program.ok_or_else(|| Error::NoDevice(self.device_names()))?;
        Ok(Built {
            program,
            origin,
            architecture: None,
            stored_log: None,
            ids,
            contradictions,
            device,
        })
    }

    /// Puts `refusals` into quarantine. This is called once something else has worked, which shows
    /// that those binaries were at fault and not the driver.
    pub fn record_refusals(&self, refusals: &[(Digest, CallError)]) {
        for (id, error) in refusals {
            log::warn!("the driver refused a stored binary: {error}");
            if let (Ok((cache, quarantine)), false) = (self.cache(), error.is_transient()) {
                quarantine.refuse(id);
                cache.remove(FileType::Binary, id);
            }
        }
    }
}
