//! The one order in which binaries are looked up. The runtime, the build and the command all ask here.
//!
//! 1. The binary that ships for this very device and driver.
//! 2. Machine code that ships for the device's architecture.
//! 3. The cache.
//! 4. An intermediate form that ships for the architecture, which the driver must still compile.
//! 5. Source.

mod architecture;
mod origin;

use std::borrow::Cow;
use std::collections::BTreeMap;

pub use self::architecture::PendingProbe;
pub use self::origin::{Miss, Origin};
use crate::Environment;
use crate::cache::{Absent, Cache, Offence, Quarantine, Unusable};
use crate::compile::vendor::Vendor;
use crate::format::bundle::Bundle;
use crate::format::codec::FormatError;
use crate::model::architecture::{Architecture, Card};
use crate::model::{
    Anchors, Binary, BinaryInfo, Device, Digest, Hasher, Identity, Provenance, Unit,
};

/// The binaries that ship with an application.
#[derive(Clone, Default)]
pub enum Shipped<'a> {
    /// It has no bundle.
    #[default]
    Nothing,
    /// Those in its bundle.
    Bundle(Bundle<'a>),
    /// Those that a build takes from packs, by key, and the devices of the packs.
    Packs(BTreeMap<Digest, &'a Binary>, Vec<Identity>),
}

impl<'a> Shipped<'a> {
    /// The devices that it has binaries for.
    pub fn devices(&self) -> Result<Vec<Identity>, FormatError> {
        match self {
            Self::Nothing => Ok(Vec::new()),
            Self::Bundle(bundle) => bundle.devices(),
            Self::Packs(_, devices) => Ok(devices
                .iter()
                .filter(|it| it.offline_target().is_none())
                .cloned()
                .collect()),
        }
    }

    /// The binary with this key, as a candidate for `device`.
    fn find(&self, key: &Digest, device: &Device) -> Result<Option<Candidate<'a>>, Miss> {
        let bundle = match self {
            Self::Nothing => return Ok(None),
            Self::Bundle(bundle) => bundle,
            Self::Packs(binaries, _) => {
                let candidate = |it: &&'a Binary| {
                    Candidate::new(it.info.clone(), it.compressed[..].into(), *key)
                };
                return Ok(binaries.get(key).map(candidate));
            }
        };
        let Some(compressed) = bundle.binary(key).map_err(Miss::Damaged)? else {
            return Ok(None);
        };
        // Another executable's binary under the same key may be fine, as may the cache's, and an
        // architecture's binary may be fine on another card.
        let id = Hasher::new("embedded")
            .field("key", key.0)
            .field("bundle", bundle.archive().checksum().to_le_bytes())
            .field("device", device.digest.0)
            .finish();
        let info = BinaryInfo {
            target: device.digest,
            provenance: Provenance::Shippable,
            log: String::new(),
            anchors: Anchors::default(),
            kernels: Vec::new(),
            contradictions: bundle.contradictions(key).map_err(Miss::Damaged)?,
            tested: bundle.tested(key).map_err(Miss::Damaged)?,
        };
        Ok(Some(Candidate::new(info, compressed.into(), id)))
    }
}

/// What is being looked for: a unit on a device.
pub struct Query<'a> {
    /// The device.
    pub device: &'a Device,
    /// Its card, if binaries for an architecture may serve. A build looks for the device's own.
    pub card: Option<&'a Card>,
    /// The unit.
    pub unit: Unit,
    /// The options that the unit is built and loaded with.
    pub options: String,
    /// The key of the device's own binary.
    pub key: Digest,
    /// Whether the unit was made or changed after the build.
    pub is_new: bool,
    /// Whether the driver may read files that the key does not cover.
    pub reads_files: bool,
}

impl<'a> Query<'a> {
    /// The query for `unit` on `device`, in one build for all of `group`.
    pub fn in_group(unit: &Unit, device: &'a Device, group: &[&Identity]) -> Self {
        let options = unit.options_for(group);
        let key = unit.key(&options, &device.target());
        Self {
            device,
            card: None,
            unit: unit.clone(),
            options,
            key,
            is_new: false,
            reads_files: false,
        }
    }

    /// The query for `unit` on `device` alone.
    pub fn new(unit: &Unit, device: &'a Device) -> Self {
        Self::in_group(unit, device, &[&device.identity])
    }
}

/// A binary that may serve.
pub struct Candidate<'a> {
    /// What is known about it. A bundle keeps no log and no kernels.
    pub info: BinaryInfo,
    /// Its bytes, compressed.
    pub compressed: Cow<'a, [u8]>,
    /// Its name in the quarantine.
    pub id: Digest,
    /// The architecture that it was made for, if it is not the device's own.
    pub architecture: Option<Architecture>,
    /// The probe that must pass before it is used, if there is no verdict yet.
    pub probe: Option<PendingProbe<'a>>,
}

impl<'a> Candidate<'a> {
    /// A device's own binary, whose name in the quarantine is `id`.
    pub fn new(info: BinaryInfo, compressed: Cow<'a, [u8]>, id: Digest) -> Self {
        Self {
            info,
            compressed,
            id,
            architecture: None,
            probe: None,
        }
    }
}

/// The places to look in.
pub struct Resolver<'a, 'c> {
    /// The first place.
    pub shipped: Shipped<'a>,
    /// The second place, or why there is none.
    pub cache: Result<&'c Cache, Miss>,
    /// The binaries to pass over. Only an application, and whoever speaks for one, has this.
    pub quarantine: Option<&'c Quarantine>,
    /// Why no binary at all may be used, if there is a reason.
    pub ban: Option<Miss>,
}

/// Why no binary may be used on `device`. `from_source` takes the place of its variable.
pub fn ban(
    device: &Identity,
    from_source: Option<bool>,
    environment: &Environment,
) -> Option<Miss> {
    let value = environment.text("OCLBUILD_FROM_SOURCE").to_lowercase();
    if from_source.unwrap_or(!["", "0", "false", "no", "off"].contains(&&*value)) {
        return Some(Miss::FromSource);
    }
    Vendor::of(device)
        .variables_read_files(environment)
        .then_some(Miss::ReadsFiles)
}

impl<'a, 'c> Resolver<'a, 'c> {
    /// A resolver that looks nowhere but in `shipped`.
    pub fn of(shipped: Shipped<'a>) -> Self {
        let cache = Err(Miss::NoCache(Unusable::Off));
        Self {
            shipped,
            cache,
            quarantine: None,
            ban: None,
        }
    }

    /// Offers the candidates for `query` to `take`, in order, until it takes one. The origin says
    /// where that one came from, and why the earlier ones did not serve.
    pub fn resolve<T>(
        &self,
        query: &Query,
        take: impl Fn(Candidate<'a>) -> Result<T, Miss>,
    ) -> (Option<T>, Origin) {
        let exact = match self.shipped(query).and_then(&take) {
            Ok(taken) => return (Some(taken), Origin::Embedded),
            Err(miss) => miss,
        };
        let machine_code = match self.by_architecture(query, false, &take) {
            Ok(taken) => return (Some(taken), Origin::Embedded),
            Err(miss) => miss,
        };
        // The miss to report is that of the binary which came closest to serving.
        let closest = |of_target: Option<Miss>| match (exact, of_target) {
            (Miss::NoBinaries | Miss::NoTarget(_) | Miss::OtherDevice(_), Some(miss))
            | (miss, _) => miss,
        };
        let cache = match self.cached(query).and_then(&take) {
            Ok(taken) => {
                let passed_over = || {
                    self.by_architecture(query, true, &|_| Err::<(), _>(Miss::Intermediate))
                        .err()?
                };
                let embedded = closest(machine_code.or_else(passed_over));
                return (Some(taken), Origin::Cache { embedded });
            }
            Err(miss) => miss,
        };
        match self.by_architecture(query, true, &take) {
            Ok(taken) => (Some(taken), Origin::Embedded),
            Err(intermediate) => {
                let embedded = closest(machine_code.or(intermediate));
                (None, Origin::Source { embedded, cache })
            }
        }
    }

    /// The cache, if the binary of `query` may be read from it and stored in it.
    pub fn cache_for(&self, query: &Query) -> Result<&'c Cache, Miss> {
        let ban = self
            .ban
            .clone()
            .or(query.reads_files.then_some(Miss::ReadsFiles));
        ban.map_or_else(|| self.cache.clone(), Err)
    }

    fn admit(&self, id: &Digest) -> Result<(), Miss> {
        match self.quarantine.and_then(|it| it.offence(id)) {
            Some(Offence::Refused) => Err(Miss::RefusedBefore),
            Some(Offence::Crashed) => Err(Miss::CrashedBefore),
            None => Ok(()),
        }
    }

    fn shipped(&self, query: &Query) -> Result<Candidate<'a>, Miss> {
        self.ban.clone().map_or(Ok(()), Err)?;
        if let Shipped::Nothing = self.shipped {
            return Err(Miss::MadeAtRunTime);
        }
        let device = query.device;
        if let Some(found) = self.shipped.find(&query.key, device)? {
            return self.admit(&found.id).map(|()| found);
        }
        let devices = self.shipped.devices().map_err(Miss::Damaged)?;
        Err(match device.identity.nearest(devices.iter()) {
            _ if query.is_new => Miss::MadeAtRunTime,
            None if self.shipped.has_targets() => Miss::NoTarget(match query.card {
                Some(card) => card.to_string(),
                None => device.identity.to_string(),
            }),
            None => Miss::NoBinaries,
            Some(differences) if differences.is_empty() => Miss::Absent,
            Some(differences) => Miss::OtherDevice(differences),
        })
    }

    fn cached(&self, query: &Query) -> Result<Candidate<'a>, Miss> {
        let (cache, id) = (self.cache_for(query)?, query.key);
        self.admit(&id)?;
        let Binary { info, compressed } = cache.binary(&id).map_err(|absent| match absent {
            Absent::NoEntry => Miss::Absent,
            Absent::Damaged(error) => Miss::Damaged(error),
        })?;
        Ok(Candidate::new(info, compressed.into(), id))
    }
}
