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

type Verdict = Result<(), ProbeFailure>;

/// The verdicts of the probes that one library has run. There may be no cache to hold them.
#[derive(Default)]
pub(crate) struct Probes(Mutex<HashMap<Digest, Verdict>>);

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
                    Some(quarantine) => run_and_remember(quarantine, &pending.id, &run),
                    None => run(),
                };
                *verdicts.entry(pending.id).or_insert(verdict)
            }
        };
        verdict.map_err(|failure| Miss::UnfitTarget {
            target: architecture.to_string(),
            cause: format!("its probe failed, {failure}"),
        })
    }
}

/// Runs a probe, and leaves its verdict or the process's death in `quarantine` for later starts.
fn run_and_remember(quarantine: &Quarantine, id: &Digest, run: &dyn Fn() -> Verdict) -> Verdict {
    let verdict = quarantine.while_loading(&[*id], run);
    match verdict {
        Ok(()) => quarantine.pass(id),
        // A lack of memory says nothing about the target, so the next start tries again.
        Err(ProbeFailure::Call(error)) if error.is_transient() => {}
        Err(_) => quarantine.refuse(id),
    }
    verdict
}
