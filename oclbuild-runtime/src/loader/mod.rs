//! The way from a definition to a built program. [`lookup`] finds its binaries and [`building`]
//! offers them to the driver. Where none is left, [`delegating`] has a helper compile it, or
//! [`compiling`] does so in this process.

mod building;
mod compiling;
mod delegating;
mod lookup;

use std::path::PathBuf;
use std::sync::OnceLock;

use oclbuild_core::Environment;
use oclbuild_core::cache::{Cache, CacheSettings, Quarantine};
use oclbuild_core::compile::opencl::{Context, DeviceId};
use oclbuild_core::compile::vendor::Vendor;
use oclbuild_core::format::bundle::Bundle;
use oclbuild_core::model::architecture::Card;
use oclbuild_core::model::{Device, Identity};
use oclbuild_core::resolve::{self, Resolver, Shipped};

pub(crate) use self::building::Built;
pub(crate) use self::lookup::{Found, Refusal};
use crate::cutting::Cutting;
use crate::definition::Definition;
use crate::helpers::Helpers;
use crate::probes::Probes;
use crate::{Error, Miss, Result, Settings, Unusable};

/// What the programs of one library share.
pub(crate) struct Loader {
    /// The executable's own bundle, which a reload does not replace.
    pub bundle: Option<Bundle<'static>>,
    pub vendor: &'static Vendor,
    /// The folder in which to record calls.
    pub records: Option<PathBuf>,
    devices: Vec<(DeviceId, Device, Option<Card>)>,
    pub cutting: Cutting,
    helpers: Option<Helpers>,
    probes: Probes,
    /// Why no binary at all may be used, if there is a reason.
    ban: Option<Miss>,
    cache_settings: CacheSettings,
    /// Opened at the first look-up.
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

    fn quarantine(&self) -> Option<&Quarantine> {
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
        Vec::from_iter(self.identities().map(Identity::to_string)).join(" and ")
    }

    fn unsupported(&self, definition: &Definition, requirement: String) -> Error {
        Error::Unsupported {
            program: definition.name.clone(),
            requirement,
            device: self.device_names(),
        }
    }
}
