//! The one order in which binaries are looked up: those that ship with the application, then the
//! cache, and only then source. The runtime, the build and the command all ask here.

mod origin;

use std::borrow::Cow;
use std::collections::BTreeMap;

pub use self::origin::{Miss, Origin};
use crate::Environment;
use crate::cache::{Absent, Cache, Offence, Quarantine, Unusable};
use crate::compile::vendor::Vendor;
use crate::format::bundle::Bundle;
use crate::format::codec::FormatError;
use crate::format::pack::Pack;
use crate::model::{Binary, BinaryInfo, Device, Digest, Hasher, Identity, Provenance, Unit};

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
    /// The entries of `packs` that are current for `bundle`.
    pub fn in_packs(
        packs: impl IntoIterator<Item = &'a Pack>,
        bundle: &Bundle,
    ) -> Result<Self, FormatError> {
        let (mut binaries, mut devices) = (BTreeMap::new(), Vec::new());
        for pack in packs {
            let keys = pack.current(bundle)?.into_iter();
            binaries.extend(keys.map(|(today, stored)| (today, &pack.entries[&stored].binary)));
            devices.push(pack.device.identity.clone());
        }
        Ok(Self::Packs(binaries, devices))
    }

    /// The devices that it has binaries for.
    pub fn devices(&self) -> Result<Vec<Identity>, FormatError> {
        match self {
            Self::Nothing => Ok(Vec::new()),
            Self::Bundle(bundle) => bundle.devices(),
            Self::Packs(_, devices) => Ok(devices.clone()),
        }
    }
}

/// What is being looked for: a unit on a device.
pub struct Query<'a> {
    /// The device.
    pub device: &'a Device,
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
        let embedded = match self.shipped(query).and_then(&take) {
            Ok(taken) => return (Some(taken), Origin::Embedded),
            Err(miss) => miss,
        };
        match self.cached(query).and_then(&take) {
            Ok(taken) => (Some(taken), Origin::Cache { embedded }),
            Err(cache) => (None, Origin::Source { embedded, cache }),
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
        let (key, device) = (query.key, query.device);
        match &self.shipped {
            Shipped::Nothing => return Err(Miss::MadeAtRunTime),
            Shipped::Bundle(bundle) => {
                if let Some(compressed) = bundle.binary(&key).map_err(Miss::Damaged)? {
                    // Another executable's binary under the same key may be fine, as may the cache's.
                    let checksum = bundle.archive().checksum().to_le_bytes();
                    let id = Hasher::new("embedded")
                        .field("key", key.0)
                        .field("bundle", checksum)
                        .finish();
                    let info = BinaryInfo {
                        target: device.digest,
                        provenance: Provenance::Shippable,
                        log: String::new(),
                        kernels: Vec::new(),
                        contradictions: bundle.contradictions(&key).map_err(Miss::Damaged)?,
                    };
                    let compressed = compressed.into();
                    return self.admit(&id).map(|()| Candidate {
                        info,
                        compressed,
                        id,
                    });
                }
            }
            Shipped::Packs(binaries, _) => {
                if let Some(binary) = binaries.get(&key) {
                    let (info, compressed) = (binary.info.clone(), binary.compressed[..].into());
                    return Ok(Candidate {
                        info,
                        compressed,
                        id: key,
                    });
                }
            }
        }
        let devices = self.shipped.devices().map_err(Miss::Damaged)?;
        Err(match device.identity.nearest(devices.iter()) {
            _ if query.is_new => Miss::MadeAtRunTime,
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
        let compressed = compressed.into();
        Ok(Candidate {
            info,
            compressed,
            id,
        })
    }
}
