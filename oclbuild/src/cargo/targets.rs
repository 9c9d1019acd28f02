//! Which targets a build compiles, and the probes that go into the bundle with their binaries.

use oclbuild_core::format::bundle::{Bundle, BundleData};
use oclbuild_core::model::Device;
use oclbuild_core::model::architecture::{Architecture, IMAGE_SUPPORT, TargetName, probe_key};
use oclbuild_core::resolve::{Query, Resolver, Shipped};
use oclbuild_workers::LocalDevice;

use super::policy::Policy;
use super::watch::Watch;
use crate::diagnostics::Report;
use crate::error::Result;
use crate::precompile::{Compiled, Outcome};
use crate::targets::{OfflineCompilers, TOOLS_VARIABLE, look_up_probe, needs_probe};

/// Whether a complete pack for `device` may have no binary of `program`. That is so if the device
/// stands for cards without images and the program names an image type.
pub(super) fn may_lack(device: &Device, sources: &Bundle, program: &str) -> bool {
    let names_image = || {
        let text = sources
            .source(program, &Default::default())
            .map(|it| it.text);
        let text = String::from_utf8_lossy(&text.unwrap_or_default()).into_owned();
        ["image1d", "image2d", "image3d"]
            .iter()
            .any(|it| text.contains(it))
    };
    let identity = &device.identity;
    identity.offline_target().is_some() && !identity.supports(IMAGE_SUPPORT) && names_image()
}

/// The architectures for which the packs hold a current binary of every program of `sources`.
pub(super) fn packed(sources: Bundle, shipped: &Shipped) -> Result<Vec<Architecture>> {
    let (programs, resolver) = (sources.units()?, Resolver::of(shipped.clone()));
    let is_complete = |device: &Device| {
        programs.iter().all(|(name, record)| {
            let found = resolver
                .resolve(&Query::new(&record.unit, device), |_| Ok(()))
                .0;
            found.is_some()
                || record.unit.unmet(&device.identity).is_some()
                || may_lack(device, &sources, name)
        })
    };
    let complete = shipped
        .targets()?
        .into_iter()
        .map(Device::from)
        .filter(is_complete);
    Ok(complete
        .filter_map(|it| Some(it.identity.offline_target()?.architecture))
        .collect())
}

/// The stand-ins for `names`, apart from the architectures that are `packed`. Those need no
/// compiler, and one of another version would only add a second copy of their binaries.
pub(super) fn stand_ins(
    names: &[TargetName],
    compilers: &OfflineCompilers,
    packed: &[Architecture],
    (policy, watch, report): (Policy, &mut Watch, &mut Report),
) -> Vec<LocalDevice> {
    watch.variable(TOOLS_VARIABLE);
    let (mut devices, missing) = compilers.stand_ins(names);
    for missing in missing {
        watch.binary_sources(missing.tried);
        if !packed.iter().any(|it| missing.name.includes(it)) {
            report.add_message(policy.is_strict(), &missing.message);
        }
    }
    devices.retain(|it| {
        let target = it.device.identity.offline_target();
        target.is_some_and(|it| !packed.contains(&it.architecture))
    });
    devices
}

/// Adds to `bundle` the probe of each of its targets, from those just `compiled` or from packs.
pub(super) fn add_probes(
    bundle: &mut BundleData,
    compiled: &[Compiled],
    shipped: &Shipped,
    (policy, report): (Policy, &mut Report),
) {
    for message in compiled.iter().filter_map(Compiled::probe_failure) {
        report.add_message(policy.is_strict(), &message);
    }
    let resolver = Resolver::of(shipped.clone());
    for target in bundle
        .devices
        .values()
        .cloned()
        .map(Device::from)
        .filter(needs_probe)
    {
        let key = probe_key(&target);
        let binary = match compiled
            .iter()
            .find(|it| it.key == key)
            .map(|it| &it.outcome)
        {
            Some(Outcome::Built(binary, _)) => Some(binary.clone()),
            _ => look_up_probe(&resolver, &target).0,
        };
        bundle
            .binaries
            .extend(binary.map(|it| (key, it.compressed)));
    }
}
