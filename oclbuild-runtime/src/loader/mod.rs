//! The way from a job to a built program: embedded binary, then cached binary, then source.

mod store;

use std::sync::OnceLock;

use oclbuild_core::binary::{self, Stored};
use oclbuild_core::bundle::Bundle;
use oclbuild_core::cache::{self, Absent, Cache, Class, Notes, Verdict};
use oclbuild_core::codec;
use oclbuild_core::confirm::Contradiction;
use oclbuild_core::driver::{self, Device};
use oclbuild_core::identity::Identity;
use oclbuild_core::key::{Digest, Hasher};
use oclbuild_core::vendor::Vendor;
use opencl3::types::cl_device_id;

use crate::job::{Job, Text};
use crate::{CallError, Error, Miss, Origin, Result, Settings, Unusable};

struct Target {
    device: Device,
    identity: Identity,
    digest: Digest,
}

/// The devices that a job is built for, and each one's key.
struct Plan<'a> {
    targets: Vec<(&'a Target, Digest)>,
    options: String,
}

/// A stored binary that is fit to be offered to the driver.
struct Offer {
    binary: Vec<u8>,
    /// Its name in the cache's notes.
    id: Digest,
    /// For a cached binary, why the embedded one was not used.
    embedded_miss: Option<Miss>,
    contradictions: Vec<Contradiction>,
}

/// The binaries of a program, unpacked and ready for the driver, or why there are none.
pub(crate) struct Offers(std::result::Result<Vec<Offer>, Origin>);

impl Offers {
    pub fn need_source(&self) -> bool {
        self.0.is_err()
    }
}

/// Binaries that the driver has refused while this program was being loaded.
pub(crate) type Refusals = Vec<(Digest, CallError)>;

pub(crate) struct Built {
    pub program: driver::Program,
    pub origin: Origin,
    /// The stored binaries that it was made from.
    pub ids: Vec<Digest>,
    /// The launchers that do not fit it.
    pub contradictions: Vec<Contradiction>,
    /// The first of the devices that it is built for.
    pub device: Device,
}

/// What the programs of one library share.
pub(crate) struct Loader {
    pub bundle: Option<Bundle<'static>>,
    pub vendor: Vendor,
    targets: Vec<Target>,
    from_source: bool,
    cache_settings: cache::Settings,
    cache: OnceLock<std::result::Result<(Cache, Notes), Unusable>>,
    context: driver::Context,
}

impl Loader {
    pub fn new(
        context: &opencl3::context::Context,
        devices: &[cl_device_id],
        bundle: Option<Bundle<'static>>,
        settings: &Settings,
    ) -> Result<Self> {
        let mut targets = Vec::new();
        let mut vendor = Vendor::Other;
        for device in devices.iter().copied().map(Device) {
            let identity = device.identity()?;
            vendor = Vendor::of(&identity.platform_name);
            let digest = identity.digest();
            targets.push(Target {
                device,
                identity,
                digest,
            });
        }
        let from_variable = || {
            let value = std::env::var("OCLBUILD_FROM_SOURCE").unwrap_or_default();
            !["", "0", "false", "no", "off"].contains(&&*value.trim().to_lowercase())
        };
        Ok(Self {
            bundle,
            vendor,
            targets,
            from_source: settings.from_source.unwrap_or_else(from_variable),
            cache_settings: settings.cache.clone(),
            cache: OnceLock::new(),
            // SAFETY: the caller's `Context` holds a reference for as long as we borrow it.
            context: unsafe { driver::Context::retain(context.get()) }?,
        })
    }

    fn cache(&self) -> std::result::Result<&(Cache, Notes), Miss> {
        let opened = self.cache.get_or_init(|| {
            let cache = Cache::open(&self.cache_settings).inspect_err(|why| match why {
                Unusable::Off => {}
                _ => log::warn!("running without a kernel cache: {why}"),
            })?;
            let notes = Notes::open(&cache);
            Ok((cache, notes))
        });
        opened.as_ref().map_err(|why| Miss::NoCache(why.clone()))
    }

    pub fn notes(&self) -> Option<&Notes> {
        self.cache().ok().map(|(_, notes)| notes)
    }

    /// The cache, if `job` may use it.
    fn cache_for(&self, job: &Job) -> std::result::Result<&(Cache, Notes), Miss> {
        if self.from_source {
            return Err(Miss::FromSource);
        }
        if job.reads_files || self.vendor.variables_read_files() {
            return Err(Miss::ReadsFiles);
        }
        self.cache()
    }

    pub fn device_names(&self) -> String {
        let names: Vec<_> = self
            .targets
            .iter()
            .map(|it| it.identity.to_string())
            .collect();
        names.join(" and ")
    }

    fn plan(&self, job: &Job) -> Result<Plan<'_>> {
        let recipe = &job.record.recipe;
        let able = || {
            self.targets
                .iter()
                .filter(|it| recipe.unmet(&it.identity).is_none())
        };
        let identities: Vec<_> = able().map(|it| &it.identity).collect();
        if identities.is_empty() {
            let unmet = self
                .targets
                .iter()
                .find_map(|it| recipe.unmet(&it.identity));
            return Err(Error::Unsupported {
                program: job.name.clone(),
                requirement: unmet.unwrap_or_default().to_owned(),
                device: self.device_names(),
            });
        }
        let options = recipe.options_for(&identities);
        let targets = able()
            .map(|it| (it, recipe.key(&options, &it.digest)))
            .collect();
        Ok(Plan { targets, options })
    }

    /// Why the binary `id` must not be offered, if there is a reason.
    fn objection(&self, id: &Digest, refusals: &Refusals) -> std::result::Result<(), Miss> {
        if let Some((_, error)) = refusals.iter().find(|(refused, _)| refused == id) {
            return Err(Miss::Refused(*error));
        }
        match self.notes().and_then(|notes| notes.verdict(id)) {
            Some(Verdict::Refused) => Err(Miss::RefusedBefore),
            Some(Verdict::Crashed) => Err(Miss::CrashedBefore),
            None => Ok(()),
        }
    }

    fn embedded(
        &self,
        job: &Job,
        (target, key): &(&Target, Digest),
        refusals: &Refusals,
    ) -> std::result::Result<(Digest, &'static [u8], Vec<Contradiction>), Miss> {
        if self.from_source {
            return Err(Miss::FromSource);
        }
        if self.vendor.variables_read_files() {
            return Err(Miss::ReadsFiles);
        }
        let bundle = self.bundle.ok_or(Miss::MadeAtRunTime)?;
        let Some(packed) = bundle.binary(key).map_err(Miss::Damaged)? else {
            let devices = bundle.devices().map_err(Miss::Damaged)?;
            return Err(match target.identity.nearest(devices.iter()) {
                _ if !matches!(job.text, Text::Embedded(own) if own.archive().checksum() == bundle.archive().checksum()) => {
                    Miss::MadeAtRunTime
                }
                None => Miss::NoBinaries,
                Some(differences) if differences.is_empty() => Miss::Absent,
                Some(differences) => Miss::OtherDevice(differences),
            });
        };
        // Another executable's binary under the same key may be fine, as may the cache's.
        let checksum = bundle.archive().checksum().to_le_bytes();
        let id = Hasher::new("embedded")
            .field("key", key.0)
            .field("bundle", checksum)
            .finish();
        let contradictions = bundle.contradictions(key).map_err(Miss::Damaged)?;
        self.objection(&id, refusals)
            .map(|()| (id, packed, contradictions))
    }

    fn cached(
        &self,
        job: &Job,
        key: &Digest,
        refusals: &Refusals,
    ) -> std::result::Result<Stored, Miss> {
        let (cache, _) = self.cache_for(job)?;
        self.objection(key, refusals)?;
        cache.binary(key).map_err(|absent| match absent {
            Absent::NoEntry => Miss::Absent,
            Absent::Damaged(error) => Miss::Damaged(error),
        })
    }

    fn offer(
        &self,
        job: &Job,
        target: &(&Target, Digest),
        refusals: &Refusals,
    ) -> std::result::Result<Offer, Origin> {
        let offer = |id, packed: &[u8], embedded_miss, contradictions| {
            let binary = codec::unpack(packed).map_err(Miss::Damaged)?;
            Ok(Offer {
                binary,
                id,
                embedded_miss,
                contradictions,
            })
        };
        let embedded = self.embedded(job, target, refusals);
        embedded
            .and_then(|(id, packed, contradictions)| offer(id, packed, None, contradictions))
            .or_else(|embedded: Miss| {
                let stored = self.cached(job, &target.1, refusals);
                let cached = stored.and_then(|it| {
                    offer(
                        target.1,
                        &it.packed,
                        Some(embedded.clone()),
                        it.about.contradictions,
                    )
                });
                cached.map_err(|cache| Origin::Source { embedded, cache })
            })
    }

    /// Our share of loading: everything short of the driver.
    pub fn offers(&self, job: &Job, refusals: &Refusals) -> Result<Offers> {
        // A kernel belongs to one program, so if one device needs source, all of them do.
        let targets = self.plan(job)?.targets;
        Ok(Offers(
            targets
                .iter()
                .map(|it| self.offer(job, it, refusals))
                .collect(),
        ))
    }

    /// Runs a driver call on the stored binaries `ids`, so that a crash in it is remembered.
    pub fn guarded<T>(&self, ids: &[Digest], call: impl FnOnce() -> T) -> T {
        match (!ids.is_empty()).then(|| self.notes()).flatten() {
            Some(notes) => notes.while_loading(ids, call),
            None => call(),
        }
    }

    /// Builds `job` from the quickest place that works, starting with `ready` if that is given.
    pub fn build(
        &self,
        job: &Job,
        refusals: &mut Refusals,
        mut ready: Option<Offers>,
    ) -> Result<Built> {
        let plan = self.plan(job)?;
        let devices: Vec<_> = plan.targets.iter().map(|(it, _)| it.device).collect();
        let origin = loop {
            let offers = match ready
                .take()
                .map_or_else(|| self.offers(job, refusals), Ok)?
                .0
            {
                Ok(offers) => offers,
                Err(origin) => break origin,
            };
            let ids: Vec<_> = offers.iter().map(|it| it.id).collect();
            let binaries: Vec<_> = offers.iter().map(|it| &it.binary).collect();
            let load = || {
                driver::Program::from_binaries(&self.context, &devices, &binaries, &plan.options)
            };
            match self.guarded(&ids, load) {
                Ok(program) => {
                    let contradictions = offers
                        .iter()
                        .flat_map(|it| it.contradictions.clone())
                        .collect();
                    let missed = offers.into_iter().find_map(|it| it.embedded_miss);
                    let origin =
                        missed.map_or(Origin::Embedded, |embedded| Origin::Cache { embedded });
                    return Ok(Built {
                        program,
                        origin,
                        ids,
                        contradictions,
                        device: devices[0],
                    });
                }
                Err(error) => refusals.extend(ids.into_iter().map(|id| (id, error))),
            }
        };

        log::info!("compiling the program `{}`: {origin}", job.name);
        let built = binary::build_source(&self.context, &devices, &job.source()?, &plan.options);
        let (program, log, contradictions) =
            built.map_err(|failure| self.build_error(job, failure))?;
        // One build for several devices does not say which of them contradicts a launcher.
        if self.vendor.fetching_is_free() && (devices.len() == 1 || contradictions.is_empty()) {
            self.fill_cache(job, &plan, &program, (&log, &contradictions), refusals);
        }
        Ok(Built {
            program,
            origin,
            ids: Vec::new(),
            contradictions,
            device: devices[0],
        })
    }

    fn build_error(&self, job: &Job, failure: binary::BuildFailure) -> Error {
        let mut identities = self.targets.iter().map(|it| &it.identity);
        let unlisted = identities.find_map(|it| job.record.recipe.unlisted_version(it));
        // Such a driver has refused the option, and says nothing in its log.
        if let Some(version) = unlisted.filter(|_| !failure.log.contains(": ")) {
            return Error::Unsupported {
                program: job.name.clone(),
                requirement: format!("OpenCL C {version}"),
                device: self.device_names(),
            };
        }
        Error::Build {
            program: job.name.clone(),
            device: self.device_names(),
            error: failure.error,
            log: failure.log,
        }
    }

    /// Records `refusals`. Called once something else has worked, which puts the blame on them.
    pub fn blame(&self, refusals: &[(Digest, CallError)]) {
        for (id, error) in refusals {
            log::warn!("the driver refused a stored binary: {error}");
            if let (Ok((cache, notes)), false) = (self.cache(), error.is_transient()) {
                notes.refuse(id);
                cache.remove(Class::Binary, id);
            }
        }
    }
}
