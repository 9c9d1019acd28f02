//! Turns the names in `targets` into stand-in devices.
//!
//! A stand-in has the identity of an architecture and its offline compiler, where a real device has
//! that of a card and its driver. Keys, packs and the precompiler treat the two alike.

use std::path::PathBuf;

use oclbuild_core::Environment;
use oclbuild_core::cache::Unusable;
use oclbuild_core::compile::{CompileError, Emit, Job, compile_and_store, probe};
use oclbuild_core::format::codec;
use oclbuild_core::model::architecture::{
    GpuVendor, OfflineTarget, PROBE_OPTIONS, TargetName, probe_key,
};
use oclbuild_core::model::{Binary, Device, DeviceType, Identity, Listing, Source, Unit};
use oclbuild_core::resolve::{Miss, Origin, Query, Resolver, Shipped};
use oclbuild_workers::{LocalDevice, Workers};
use serde::de::DeserializeOwned;

use crate::jobs::Jobs;
use crate::offline::{Found, Request, Search, Toolchain, how_to_install};
use crate::precompile::{Compiled, Outcome, Precompiler, look_up};

/// The variable that lists the folders to search for offline compilers.
pub const TOOLS_VARIABLE: &str = "OCLBUILD_TOOLS";

/// The name under which a pack lists the probe among its programs.
const PROBE: &str = "<probe>";

/// A target that this machine cannot compile for.
pub struct Missing {
    /// The name that asked for it.
    pub name: TargetName,
    /// Why not, and what to do about it.
    pub message: String,
    /// The places where its compiler was looked for.
    pub tried: Vec<PathBuf>,
}

/// The offline compilers of this machine.
pub struct OfflineCompilers<'a> {
    /// The processes in which they run.
    pub workers: &'a Workers,
    /// How many may run at once.
    pub jobs: &'a Jobs,
    /// The variables that say where they are.
    pub environment: &'a Environment,
}

impl OfflineCompilers<'_> {
    fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T, String> {
        let answer = self.workers.ask_offline(&codec::encode(request), None);
        let answer = answer.map_err(|it| it.to_string())?;
        Ok(codec::decode(&answer).map_err(|it| it.to_string())?.0)
    }

    /// The compiler of `vendor`.
    pub fn find(&self, vendor: GpuVendor) -> Result<Toolchain, Missing> {
        let folders = |names: &[&str]| {
            let lists = names.iter().filter_map(|it| self.environment.get(it));
            lists
                .flat_map(std::env::split_paths)
                .flat_map(std::path::absolute)
                .collect()
        };
        let search = Search::new(
            folders(&[TOOLS_VARIABLE]),
            folders(&["PATH", "LD_LIBRARY_PATH"]),
        );
        let found = self.ask::<Found>(&Request::Find(vendor, search));
        found.unwrap_or_else(|cause| Err((cause, Vec::new()))).map_err(|(cause, tried)| Missing {
            name: TargetName::Vendor(vendor),
            message: format!(
                "there is no offline compiler for {vendor}: {cause}. To get one, {}, and name its \
                 folder in {TOOLS_VARIABLE} if it is not in a usual place",
                how_to_install(vendor)
            ),
            tried,
        })
    }

    /// A stand-in device for each architecture that `names` ask for, and the targets that this
    /// machine cannot compile for.
    pub fn stand_ins(&self, names: &[TargetName]) -> (Vec<LocalDevice>, Vec<Missing>) {
        let mut vendors = GpuVendor::ALL.to_vec();
        vendors.retain(|vendor| names.iter().any(|it| it.vendor() == *vendor));
        let toolchains = self.jobs.map(&vendors, |it| self.find(*it));
        let (mut chosen, mut missing) = (Vec::<(&Toolchain, &OfflineTarget)>::new(), Vec::new());
        for name in names {
            let mut fail = |message, tried| {
                missing.push(Missing {
                    name: name.clone(),
                    message,
                    tried,
                })
            };
            let toolchain = match &toolchains[vendors.partition_point(|it| *it < name.vendor())] {
                Ok(toolchain) => toolchain,
                Err(absent) => {
                    fail(absent.message.clone(), absent.tried.clone());
                    continue;
                }
            };
            let targets = match name {
                TargetName::Vendor(_) => toolchain.cover(),
                _ => Vec::from_iter(
                    toolchain
                        .targets
                        .iter()
                        .filter(|it| name.includes(&it.architecture)),
                ),
            };
            if targets.is_empty() {
                let message = format!(
                    "this machine's offline compiler does not know {name}; `oclbuild targets` lists what it knows"
                );
                fail(
                    message,
                    toolchain.files().into_iter().map(Into::into).collect(),
                );
            }
            for target in targets {
                if chosen.iter().all(|it| it.1 != target) {
                    chosen.push((toolchain, target));
                }
            }
        }
        let mut devices = Vec::new();
        for result in self.jobs.map(&chosen, |(toolchain, target)| {
            self.stand_in(toolchain, target)
        }) {
            match result {
                Ok(device) => devices.push(device),
                Err(absent) => missing.push(absent),
            }
        }
        (devices, missing)
    }

    fn stand_in(
        &self,
        toolchain: &Toolchain,
        target: &OfflineTarget,
    ) -> Result<LocalDevice, Missing> {
        let files = Vec::from_iter(toolchain.files().into_iter().map(PathBuf::from));
        let identity = self.ask::<Identity>(&Request::Identify(toolchain.clone(), target.clone()));
        let identity = identity.map_err(|cause| Missing {
            name: TargetName::Architecture(target.architecture.clone()),
            message: format!(
                "the offline compiler fails for {}: {cause}",
                target.architecture
            ),
            tried: files.clone(),
        })?;
        Ok(LocalDevice {
            offline: Some(codec::encode(&Request::Compile(
                toolchain.clone(),
                identity.clone(),
            ))),
            device: identity.clone().into(),
            listing: Listing {
                platform: 0,
                index: 0,
                kind: DeviceType::Gpu,
                compute_units: 0,
                identity,
                card: None,
            },
            driver_files: files,
            library: None,
        })
    }
}

/// Whether `device` stands for an architecture whose binaries need a probe beside them.
pub(crate) fn needs_probe(device: &Device) -> bool {
    let target = device.identity.offline_target();
    target.is_some_and(|it| it.architecture.vendor.needs_probe())
}

/// The probe of `target`, if `resolver` has it, and where it was looked for.
pub(crate) fn look_up_probe(resolver: &Resolver, target: &Device) -> (Option<Binary>, Origin) {
    let key = probe_key(target);
    look_up(
        resolver,
        &Query {
            key,
            ..Query::new(&Unit::default(), target)
        },
    )
}

impl Precompiler<'_> {
    /// The probe of each of `devices` that needs one, from `shipped`, the cache or its compiler.
    pub fn probes<'a>(&self, shipped: &Shipped, devices: &'a [LocalDevice]) -> Vec<Compiled<'a>> {
        let resolver = Resolver {
            cache: self.cache.ok_or(Miss::NoCache(Unusable::Off)),
            ..Resolver::of(shipped.clone())
        };
        let job = Job {
            source: Source {
                text: probe::SOURCE.into(),
                ..Source::default()
            },
            options: PROBE_OPTIONS.to_owned(),
            work_groups: Vec::new(),
            emit: Emit::MachineCode,
        };
        let targets = Vec::from_iter(devices.iter().filter(|it| needs_probe(&it.device)));
        self.jobs.map(&targets, |local| {
            let (device, key) = (&local.device, probe_key(&local.device));
            let (found, origin) = look_up_probe(&resolver, device);
            let compile = || {
                let compiler = self.workers.compiler(local);
                let (mut output, _) =
                    compile_and_store(&compiler, &job, self.cache, &[(device.digest, key)])?;
                output
                    .binaries
                    .pop()
                    .ok_or(CompileError::Failed("there is no binary".into()))
            };
            let outcome = match found.map_or_else(compile, Ok) {
                Ok(binary) => Outcome::Built(binary, origin),
                Err(error) => Outcome::Failed(error),
            };
            Compiled {
                program: PROBE,
                device,
                key,
                outcome,
            }
        })
    }
}

impl Compiled<'_> {
    /// For a probe that has no binary, the message about that.
    pub fn probe_failure(&self) -> Option<String> {
        let Outcome::Failed(cause) = &self.outcome else {
            return None;
        };
        let target = &self.device.identity;
        Some(format!(
            "no card will use the binaries for {target}, as its probe does not compile: {cause}"
        ))
    }
}
