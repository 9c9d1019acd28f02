//! The binaries that ship for a card's architecture, and the tests that each must pass.

use super::{Candidate, Miss, Query, Resolver, Shipped};
use crate::cache::Verdict;
use crate::format::codec::FormatError;
use crate::model::architecture::{Architecture, Card, OfflineTarget, probe_key};
use crate::model::{Device, Digest, Identity, Provenance};

/// The probe that must pass on the device before a candidate is used.
pub struct PendingProbe<'a> {
    /// Its binary, compressed.
    pub compressed: std::borrow::Cow<'a, [u8]>,
    /// The name of its verdict in the quarantine.
    pub id: Digest,
}

impl Shipped<'_> {
    /// The architectures that it has binaries for, each once for each compiler.
    pub fn targets(&self) -> Result<Vec<Identity>, FormatError> {
        Ok(match self {
            Self::Nothing => Vec::new(),
            Self::Bundle(bundle) => bundle.all_targets()?,
            Self::Packs(_, all) => {
                let targets = all.iter().filter(|it| it.offline_target().is_some());
                targets.cloned().collect()
            }
        })
    }

    fn targets_for(&self, architecture: &Architecture) -> Result<Vec<Identity>, FormatError> {
        let name = architecture.to_string();
        if let Self::Bundle(bundle) = self {
            return bundle.targets(&name);
        }
        let all = self.targets()?.into_iter();
        Ok(all.filter(|it| it.device_name == name).collect())
    }

    /// Each compiler's target for `architecture` with its identity, the newest compiler's first.
    fn stand_ins(
        &self,
        architecture: &Architecture,
    ) -> Result<Vec<(OfflineTarget, Device)>, FormatError> {
        let identities = self.targets_for(architecture)?.into_iter();
        let targets = identities.filter_map(|it| Some((it.offline_target()?, Device::from(it))));
        let mut targets = Vec::from_iter(targets);
        targets.sort_by(|a, b| b.0.oldest_driver.cmp(&a.0.oldest_driver));
        Ok(targets)
    }

    pub(super) fn has_targets(&self) -> bool {
        match self {
            Self::Bundle(bundle) => bundle.target_names().next().is_some(),
            _ => self.targets().is_ok_and(|it| !it.is_empty()),
        }
    }
}

impl<'a> Resolver<'a, '_> {
    /// Offers `take` the binaries for the architectures of the card, best first: either those of
    /// machine code, or the `intermediate` ones. The error says why the best of them did not serve,
    /// and is `None` if there was none to try.
    pub(super) fn by_architecture<T>(
        &self,
        query: &Query,
        intermediate: bool,
        take: &impl Fn(Candidate<'a>) -> Result<T, Miss>,
    ) -> Result<T, Option<Miss>> {
        let card = query
            .card
            .filter(|_| self.ban.is_none() && !query.reads_files);
        let card = card.filter(|_| self.shipped.has_targets()).ok_or(None)?;
        let mut architectures = card.architectures();
        architectures.retain(|it| it.is_intermediate() == intermediate);
        let mut first_miss = None;
        for architecture in architectures {
            for (target, stand_in) in &self
                .shipped
                .stand_ins(&architecture)
                .map_err(Miss::Damaged)?
            {
                match self.of_target(query, card, target, stand_in).and_then(take) {
                    Ok(taken) => return Ok(taken),
                    Err(miss) => first_miss.get_or_insert(miss),
                };
            }
        }
        Err(first_miss)
    }

    /// The binary of `query` for `target`, whose identity is `stand_in`, if it may run on `card`.
    fn of_target(
        &self,
        query: &Query,
        card: &Card,
        target: &OfflineTarget,
        stand_in: &Device,
    ) -> Result<Candidate<'a>, Miss> {
        let (device, architecture) = (query.device, &target.architecture);
        let unfit = |cause: String| Miss::UnfitTarget {
            target: architecture.to_string(),
            cause,
        };
        let fit = |objection: Option<String>| objection.map_or(Ok(()), |it| Err(unfit(it)));
        fit(target.objection(card, &device.identity))?;

        let key = query.unit.key(&query.options, &stand_in.target());
        let absent = if query.is_new {
            Miss::MadeAtRunTime
        } else {
            Miss::Absent
        };
        let mut found = self.shipped.find(&key, device)?.ok_or(absent)?;
        fit(card.disagreement(&device.identity, &stand_in.identity, &found.info.tested))?;
        self.admit(&found.id)?;

        if card.vendor.needs_probe() {
            let probe = self.shipped.find(&probe_key(stand_in), device)?;
            let probe = probe.ok_or_else(|| unfit("its probe is missing".into()))?;
            // The verdict holds for every executable with this compiler's code.
            let id = device.verdict_on(stand_in);
            match self.quarantine.and_then(|it| it.verdict(&id)) {
                Some(Verdict::Passed) => {}
                Some(Verdict::Failed) => fit(Some("its probe failed at an earlier start".into()))?,
                Some(Verdict::Died) => fit(Some("an earlier start died in its probe".into()))?,
                None => {
                    let compressed = probe.compressed;
                    found.probe = Some(PendingProbe { compressed, id });
                }
            }
        }
        if architecture.is_intermediate() {
            found.info.provenance = Provenance::Fetched;
        }
        found.architecture = Some(architecture.clone());
        Ok(found)
    }
}
