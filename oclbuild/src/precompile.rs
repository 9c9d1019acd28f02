//! Gets a binary of every program of a bundle for each of some devices.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use oclbuild_core::Environment;
use oclbuild_core::cache::{Cache, Unusable};
use oclbuild_core::compile::vendor::Vendor;
use oclbuild_core::compile::{CompileError, Compiler, Emit, Job, compile_and_store};
use oclbuild_core::format::bundle::{Bundle, ProgramRecord};
use oclbuild_core::format::codec::FormatError;
use oclbuild_core::model::{Anchors, Binary, Device, Digest, Hasher, Provenance, Source, Unit};
use oclbuild_core::resolve::{self, Candidate, Miss, Origin, Query, Resolver, Shipped};
use oclbuild_workers::{LocalDevice, Workers};

use crate::error::{Result, StageError};
use crate::jobs::Jobs;

/// What became of one program on one device.
#[derive(Clone, Debug)]
#[allow(
    clippy::large_enum_variant,
    reason = "nearly every outcome is the large one"
)]
pub enum Outcome {
    /// There is a binary, from this place.
    Built(Binary, Origin),
    /// The device lacks this, which the program needs.
    Skipped(String),
    /// There is no binary.
    Failed(CompileError),
}

impl Outcome {
    /// A stored binary, with its log brought in step with today's `source`.
    pub(crate) fn found(
        mut binary: Binary,
        origin: Origin,
        source: impl FnOnce() -> std::result::Result<Source, FormatError>,
    ) -> Result<Self> {
        let info = &mut binary.info;
        if !info.anchors.list.is_empty() {
            let text = source()?.text;
            if let Some(log) = info.anchors.moved(&info.log, &text) {
                (info.anchors, info.log) = (Anchors::new(&log, &text), log);
            }
        }
        Ok(Self::Built(binary, origin))
    }
}

/// One program on one device.
#[derive(Clone, Debug)]
pub struct Compiled<'a> {
    /// The program's name.
    pub program: &'a str,
    /// The device that it is for.
    pub device: &'a Device,
    /// The binary's key.
    pub key: Digest,
    /// What became of it.
    pub outcome: Outcome,
}

/// The binary for `query` that can be shipped without compiling, and where it was found.
pub(crate) fn look_up(resolver: &Resolver, query: &Query) -> (Option<Binary>, Origin) {
    resolver.resolve(
        query,
        |Candidate {
             info, compressed, ..
         }| match info.provenance {
            Provenance::Shippable => Ok(Binary {
                info,
                compressed: compressed.into(),
            }),
            _ => Err(Miss::Absent),
        },
    )
}

/// The means of compiling on this machine.
pub struct Precompiler<'a> {
    /// The processes in which drivers run.
    pub workers: &'a Workers,
    /// How many may compile at once.
    pub jobs: &'a Jobs,
    /// Where binaries are kept between runs.
    pub cache: Option<&'a Cache>,
    /// The variables that drivers see.
    pub environment: &'a Environment,
    /// What to make. Only machine code and diagnostics are cached. For diagnostics, a program goes
    /// only to the first device that takes it.
    pub emit: Emit,
}

impl Precompiler<'_> {
    /// Compiles what neither `shipped` nor the cache has, and tells `progress` of each result. The
    /// results are in the order of program names, then of `devices`.
    pub fn run<'a>(
        &self,
        bundle: Bundle<'a>,
        shipped: &Shipped,
        devices: &'a [LocalDevice],
        progress: &(dyn Fn(&Compiled) + Sync),
    ) -> Result<Vec<Compiled<'a>>> {
        let cache = self
            .cache
            .filter(|_| matches!(self.emit, Emit::MachineCode | Emit::Diagnostics));
        let resolver = |it: &LocalDevice| Resolver {
            shipped: shipped.clone(),
            cache: cache.ok_or(Miss::NoCache(Unusable::Off)),
            quarantine: None,
            ban: resolve::ban(&it.device.identity, Some(false), self.environment),
        };
        let each = Vec::from_iter(
            devices
                .iter()
                .map(|it| (&it.device, resolver(it), self.workers.compiler(it))),
        );
        // Device by device, so that workers are reused; the longest first, so that none ends late.
        let mut programs = bundle.units()?;
        programs.sort_by_key(|it| Reverse(it.1.weight));
        let mut tasks = Vec::new();
        for (index, compiler) in each.iter().enumerate() {
            let is_checked = |unit: &Unit| {
                let mut earlier = devices[..index].iter().map(|it| &it.device.identity);
                self.emit == Emit::Diagnostics
                    && earlier
                        .any(|it| unit.unmet(it).is_none() && unit.unlisted_version(it).is_none())
            };
            let open = programs.iter().filter(|it| !is_checked(&it.1.unit));
            tasks.extend(open.map(|program| (compiler, program)));
        }
        let begun = AtomicUsize::new(0);
        let results = self.jobs.map(
            &tasks,
            |((device, resolver, compiler), (program, record))| {
                begun.fetch_add(1, Relaxed);
                let query = Query::new(&record.unit, device);
                let outcome = match record.unit.unmet(&device.identity) {
                    Some(lacking) => Outcome::Skipped(lacking.to_owned()),
                    None => self.obtain((&bundle, program, record), &query, resolver, compiler)?,
                };
                // A driver that opens one context at a time also closes one at a time. Ending idle
                // workers now lets that overlap with the last compiles.
                if Vendor::of(&device.identity).opens_contexts_in_turn
                    && begun.load(Relaxed) == tasks.len()
                {
                    self.workers.dismiss_idle();
                }
                let compiled = Compiled {
                    program,
                    device,
                    key: query.key,
                    outcome,
                };
                progress(&compiled);
                Ok(compiled)
            },
        );
        let mut results = results.into_iter().collect::<Result<Vec<_>>>()?;
        results.sort_by_key(|it| it.program);
        Ok(results)
    }

    fn obtain(
        &self,
        (bundle, name, ProgramRecord { unit, sizes, .. }): (&Bundle, &str, &ProgramRecord),
        query: &Query,
        resolver: &Resolver,
        compiler: &dyn Compiler,
    ) -> Result<Outcome> {
        let failed = |cause: &str| Outcome::Failed(CompileError::Failed(cause.into()));
        let (is_check, cache) = (
            self.emit == Emit::Diagnostics,
            resolver.cache_for(query).ok(),
        );
        let (mut stored, origin) = look_up(resolver, query);
        let mut key = query.key;
        if is_check {
            // Diagnostics have a key of their own, so that nobody takes them for a binary.
            key = Hasher::new("diagnostics").field("key", key.0).finish();
            stored = stored.or_else(|| cache?.binary(&key).ok());
        } else if stored.is_none() && resolver.ban.is_some() {
            return Ok(failed(
                "a variable of the driver makes it read a file that cannot be keyed",
            ));
        }
        if let Some(binary) = stored {
            return Outcome::found(binary, origin, || bundle.source(name, unit));
        }
        let (source, options) = (bundle.source(name, unit)?, query.options.clone());
        // The unit of a recorded text lacks the sizes that its kernels require, since the
        // application finds its key without reading them.
        let work_groups = unit.work_groups.iter().chain(sizes.values());
        let work_groups = BTreeSet::from_iter(work_groups.filter(|_| !is_check));
        let job = Job {
            source,
            options,
            work_groups: work_groups.into_iter().copied().collect(),
            emit: self.emit,
        };
        let keys = [(query.device.digest, key)];
        let made = compile_and_store(compiler, &job, cache, &keys);
        Ok(
            match (
                made.map(|mut it| it.0.binaries.pop()),
                unit.unlisted_version(&query.device.identity),
            ) {
                (Ok(Some(binary)), _) => Outcome::Built(binary, origin),
                (Ok(None), _) => failed("the driver gives no binary"),
                (Err(CompileError::Disk(cause)), _) => return Err(StageError::File(cause)),
                // Some drivers take versions that they do not list, so it was worth the try.
                (Err(CompileError::Rejected { .. }), Some(version)) => {
                    Outcome::Skipped(format!("OpenCL C {version}"))
                }
                (Err(CompileError::Lacks(what)), _) => Outcome::Skipped(what),
                (Err(error), _) => Outcome::Failed(error),
            },
        )
    }
}
