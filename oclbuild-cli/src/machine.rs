//! This machine's devices and cache, and compiling for those devices.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::Context;
use oclbuild::tool::{self, Compiled, Farm, Found, Jobs, Outcome, Report, Request};
use oclbuild_core::binary::Stored;
use oclbuild_core::cache::{Cache, Settings, Unusable};
use oclbuild_core::identity::Identity;
use oclbuild_core::key::Digest;
use oclbuild_core::selector::{self, Selector};

use crate::answer::{Answer, Result, Status};
use crate::target::{Loaded, Target, refuse_faults};
use crate::terminal;

/// `None` stands for a variable that is set but empty.
type Limit = Option<Duration>;

/// The options of every command that asks drivers.
#[derive(clap::Args)]
#[group(skip)]
pub struct Choice {
    /// Which devices: gpu, cpu, PLATFORM:DEVICE by index, or part of a name
    #[arg(short, long, env = selector::VARIABLE)]
    device: Option<String>,
    /// How long a driver may take over one program [default: 600]
    #[arg(long, value_name = "SECONDS", env = "OCLBUILD_TIMEOUT", value_parser = limit)]
    timeout: Option<Limit>,
}

/// The arguments of the commands that compile all of a target.
#[derive(clap::Args)]
#[group(skip)]
pub struct Work {
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    choice: Choice,
    /// How many programs to compile at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

fn limit(text: &str) -> std::result::Result<Limit, &'static str> {
    let parse = || tool::time_limit(text.parse().unwrap_or(0.0));
    (!text.is_empty()).then(parse).transpose()
}

impl Choice {
    pub fn selector(&self) -> Selector {
        Selector::parse(self.device.as_deref().unwrap_or_default())
    }

    pub fn farm(&self, jobs: Jobs, cache: Option<Cache>) -> Result<Farm> {
        Ok(Farm::new(jobs, cache, self.timeout.flatten(), None)?)
    }
}

impl Work {
    /// The bundles of the target, and the machine to compile them on.
    pub fn open(&self, cache: Option<Cache>) -> Result<(Vec<Loaded>, Machine)> {
        let jobs = Jobs::new(self.jobs.map(usize::from));
        let (bundles, faults) = self.target.survey(&jobs)?;
        refuse_faults(&faults)?;
        Ok((bundles, Machine::open(&self.choice, jobs, cache)?))
    }

    /// As [`open`](Self::open), but goes on without faulty programs, and reports them.
    pub fn survey(&self, cache: Option<Cache>) -> Result<(Vec<Loaded>, Report, Machine)> {
        let jobs = Jobs::new(self.jobs.map(usize::from));
        let (bundles, faults) = self.target.survey(&jobs)?;
        match Machine::open(&self.choice, jobs, cache) {
            Ok(machine) => Ok((bundles, faults, machine)),
            // Those faults can be mended with no device at hand.
            Err(failure) => refuse_faults(&faults).and(Err(failure)),
        }
    }
}

/// The cache, for a command that can do without.
pub fn optional_cache() -> Option<Cache> {
    let opened = Cache::open(&Settings::default());
    if let Err(why @ (Unusable::NotPrivate(_) | Unusable::Inaccessible { .. })) = &opened {
        log::warn!("not using the kernel cache: {why}");
    }
    opened.ok()
}

/// The cache, for a command that is about it.
pub fn required_cache() -> Result<Cache> {
    let opened = Cache::open(&Settings::default());
    Ok(opened.context("there is no cache to use (OCLBUILD_CACHE_DIR)")?)
}

/// The chosen devices, and the workers that compile for them.
pub struct Machine {
    farm: Farm,
    /// At least one. Identical devices are there once.
    pub devices: Vec<Found>,
    /// Whether all devices were asked for, and a broken driver may be hiding some.
    pub is_incomplete: bool,
}

/// What became of each program of some bundles on each device.
#[derive(Default)]
pub struct Results<'a> {
    /// In the order of bundles, then of programs, then of devices.
    pub all: Vec<(&'a Loaded, Compiled)>,
    pub status: Status,
    pub report: Report,
}

impl Results<'_> {
    /// An answer with their status and diagnostics.
    pub fn answer(&self, text: String, json: serde_json::Value) -> Answer {
        Answer {
            status: self.status,
            diagnostics: self.report.render(),
            ..Answer::new(text, json)
        }
    }
}

impl Machine {
    pub fn open(choice: &Choice, jobs: Jobs, cache: Option<Cache>) -> Result<Self> {
        let (farm, selector) = (choice.farm(jobs, cache)?, choice.selector());
        let (devices, mut problems) = farm.select(&selector);
        if !problems.is_empty() {
            farm.check_room()?;
        }
        if devices.is_empty() {
            if selector == Selector::Any {
                problems.push(selector.no_match([].iter()));
            }
            return Err(Status::NoDevice.because(problems.join("\n")));
        }
        problems.iter().for_each(|it| log::warn!("{it}"));
        Ok(Self {
            farm,
            devices,
            is_incomplete: selector == Selector::Any && !problems.is_empty(),
        })
    }

    /// The identities of its devices, in order.
    pub fn identities(&self) -> impl Iterator<Item = &Identity> {
        self.devices.iter().map(|it| &it.listing.identity)
    }

    /// Compiles what neither `known` nor the cache has. The last two are as in [`Request`].
    pub fn compile<'a>(
        &self,
        bundles: &'a [Loaded],
        known: &(dyn Fn(&Loaded, &Digest) -> Option<Stored> + Sync),
        keep_intermediate: bool,
    ) -> Result<Results<'a>> {
        let programs = bundles.iter().flat_map(|it| it.bundle().program_names());
        let bar = terminal::progress("Compiling", programs.count() * self.devices.len());
        let mut results = Results::default();
        for loaded in bundles {
            let bundle = loaded.bundle();
            let request = Request {
                bundle,
                devices: &self.devices,
                known: &|key| known(loaded, key),
                progress: &|done| {
                    bar.set_message(terminal::printable(&done.program));
                    bar.inc(1);
                },
                keep_intermediate,
            };
            for compiled in self.farm.compile(&request)? {
                let identity = &self.devices[compiled.device].listing.identity;
                (results.report).add_outcome(&bundle, &compiled, identity, true)?;
                results.status = results.status.max(status_of(&compiled));
                results.all.push((loaded, compiled));
            }
        }
        Ok(results)
    }
}

fn status_of(compiled: &Compiled) -> Status {
    match compiled.outcome {
        Outcome::Built(_) | Outcome::Skipped(_) => Status::Success,
        Outcome::Rejected(_) => Status::Source,
        Outcome::Failed(_) => Status::Driver,
    }
}
