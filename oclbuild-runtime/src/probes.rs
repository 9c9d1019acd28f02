//! Runs a target's probe before the first of its binaries is used, once for each device and driver.

use std::collections::HashMap;
use std::sync::Mutex;

use oclbuild_core::cache::Quarantine;
use oclbuild_core::compile::opencl::{Context, DeviceId};
use oclbuild_core::compile::probe::{self, ProbeFailure};
use oclbuild_core::format::codec;
use oclbuild_core::model::Digest;
use oclbuild_core::resolve::{Candidate, Query};

use crate::{Miss, lock};

/// The probes that one library has run. They are kept here too, as there may be no cache.
#[derive(Default)]
pub(crate) struct Probes(Mutex<HashMap<Digest, Result<(), ProbeFailure>>>);

impl Probes {
    /// Lets `candidate` through if it needs no probe, or if that passes on `device`.
    pub fn admit(
        &self,
        candidate: &Candidate,
        (device, query): &(DeviceId, Query),
        context: &Context,
        quarantine: Option<&Quarantine>,
    ) -> Result<(), Miss> {
        let (Some(pending), Some(architecture), Some(card)) =
            (&candidate.probe, &candidate.architecture, query.card)
        else {
            return Ok(());
        };
        // The lock is held while the probe runs, so that other threads wait for its verdict.
        let mut verdicts = lock(&self.0);
        let verdict = match verdicts.get(&pending.id) {
            Some(verdict) => *verdict,
            None => {
                let binary = codec::decompress(&pending.compressed).map_err(Miss::Damaged)?;
                let run = || probe::run(context, *device, &binary, card.has_images);
                let verdict = match quarantine {
                    Some(it) => it.while_loading(&[pending.id], run),
                    None => run(),
                };
                match (verdict, quarantine) {
                    (Err(ProbeFailure::Call(error)), _) if error.is_transient() => {}
                    (Err(_), Some(it)) => it.refuse(&pending.id),
                    (Ok(()), Some(it)) => it.pass(&pending.id),
                    (_, None) => {}
                }
                *verdicts.entry(pending.id).or_insert(verdict)
            }
        };
        verdict.map_err(|failure| Miss::UnfitTarget {
            target: architecture.to_string(),
            cause: format!("its probe failed, {failure}"),
        })
    }
}
