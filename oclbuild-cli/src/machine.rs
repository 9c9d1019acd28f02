//! This machine's devices and cache, and compiling for those devices.

use std::num::NonZeroUsize;
use std::time::Duration;

use oclbuild::stages::{self, Compiled, Jobs, LocalDevice, Outcome, Precompiler, Report, Workers};
use oclbuild_core::Environment;
use oclbuild_core::cache::{Cache, CacheSettings, Unusable};
use oclbuild_core::compile::{CompileError, Emit};
use oclbuild_core::model::{Identity, Selector};
use oclbuild_core::resolve::Shipped;

use crate::answer::{Answer, Result, Status};
use crate::input::{Input, OwnedBundle};
use crate::terminal;

/// `None` stands for a variable that is set but empty.
type Limit = Option<Duration>;

/// The options of every command that asks drivers.
#[derive(clap::Args)]
#[group(skip)]
pub struct Choice {
    /// Which devices: gpu, cpu, PLATFORM:DEVICE by index, or part of a name
    #[arg(short, long, env = Selector::VARIABLE)]
    device: Option<String>,
    /// How long a driver may take over one program [default: 600]
    #[arg(long, value_name = "SECONDS", env = "OCLBUILD_TIMEOUT", value_parser = limit)]
    timeout: Option<Limit>,
}

/// The arguments of the commands that compile all of a TARGET.
#[derive(clap::Args)]
#[group(skip)]
pub struct Work {
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    choice: Choice,
    /// How many programs to compile at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

fn limit(text: &str) -> std::result::Result<Limit, &'static str> {
    let parse = || stages::time_limit(text.parse().unwrap_or(0.0));
    (!text.is_empty()).then(parse).transpose()
}

impl Choice {
    pub fn selector(&self) -> Selector {
        Selector::parse(self.device.as_deref().unwrap_or_default())
    }

    pub fn workers(&self, jobs: &Jobs, environment: &Environment) -> Result<Workers> {
        Ok(Workers::new(
            jobs.most(),
            self.timeout.flatten(),
            None,
            environment,
        )?)
    }
}

impl Work {
    /// The bundles of the input, the faults of the programs that they lack, and the machine. Such
    /// faults end the command, unless it `goes_on` without those programs.
    pub fn open<'a>(
        &self,
        goes_on: bool,
        environment: &'a Environment,
    ) -> Result<(Vec<OwnedBundle>, Report, Machine<'a>)> {
        let jobs = Jobs::new(self.jobs.map(usize::from));
        let (bundles, faults) = self.input.read(&jobs)?;
        let machine = (goes_on || !faults.has_errors())
            .then(|| Machine::open(&self.choice, jobs, environment));
        if !matches!(machine, Some(Ok(_))) {
            // Those faults can be mended with no device at hand, so they come first.
            faults.conclude()?;
        }
        Ok((
            bundles,
            faults,
            machine.expect("a fault has ended the command")?,
        ))
    }
}

fn open_cache(environment: &Environment) -> std::result::Result<Cache, Unusable> {
    Cache::open(&CacheSettings::default().or_from(environment))
}

/// The cache, for a command that can do without.
pub fn optional_cache(environment: &Environment) -> std::result::Result<Cache, Unusable> {
    open_cache(environment).inspect_err(|why| {
        if let Unusable::NotPrivate(_) | Unusable::Inaccessible { .. } = why {
            log::warn!("not using the kernel cache: {why}");
        }
    })
}

/// The cache, for a command that is about it.
pub fn required_cache(environment: &Environment) -> Result<Cache> {
    let explain = |why| {
        Status::File.because(format!(
            "there is no cache to use (OCLBUILD_CACHE_DIR): {why}"
        ))
    };
    open_cache(environment).map_err(explain)
}

/// The chosen devices, and the workers that compile for them.
pub struct Machine<'a> {
    workers: Workers,
    jobs: Jobs,
    environment: &'a Environment,
    /// At least one. Identical devices are there once.
    pub devices: Vec<LocalDevice>,
    /// Whether all devices were asked for, and a broken driver may be hiding some.
    pub is_incomplete: bool,
}

/// What became of each program of some bundles on each device.
#[derive(Default)]
pub struct Results<'a> {
    /// In the order of bundles, then of programs, then of devices.
    pub all: Vec<(&'a OwnedBundle, Compiled<'a>)>,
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

impl<'e> Machine<'e> {
    pub fn open(choice: &Choice, jobs: Jobs, environment: &'e Environment) -> Result<Self> {
        let (workers, selector) = (choice.workers(&jobs, environment)?, choice.selector());
        let (devices, mut problems) = workers.select(&selector);
        if !problems.is_empty() {
            workers.check_room()?;
        }
        if devices.is_empty() {
            problems.extend((selector == Selector::Any).then(|| selector.no_match([].iter())));
            return Err(Status::NoDevice.because(problems.join("\n")));
        }
        problems.iter().for_each(|it| log::warn!("{it}"));
        let is_incomplete = selector == Selector::Any && !problems.is_empty();
        Ok(Self {
            workers,
            jobs,
            environment,
            devices,
            is_incomplete,
        })
    }

    /// The identities of its devices, in order.
    pub fn identities(&self) -> impl Iterator<Item = &Identity> {
        self.devices.iter().map(|it| &it.device.identity)
    }

    /// Compiles what neither the cache has, nor what is `shipped` with its bundle.
    pub fn compile<'a>(
        &'a self,
        bundles: &'a [OwnedBundle],
        shipped: impl Fn(&'a OwnedBundle) -> Result<Shipped<'a>>,
        emit: Emit,
    ) -> Result<Results<'a>> {
        let programs = bundles.iter().flat_map(|it| it.bundle().program_names());
        let bar = terminal::progress("Compiling", programs.count() * self.devices.len());
        let progress = |done: &Compiled| {
            bar.set_message(terminal::printable(done.program));
            bar.inc(1);
        };
        let (cache, mut results) = (optional_cache(self.environment).ok(), Results::default());
        let Self {
            workers,
            jobs,
            environment,
            ..
        } = self;
        let precompiler = Precompiler {
            workers,
            jobs,
            cache: cache.as_ref(),
            environment,
            emit,
        };
        for owned in bundles {
            for compiled in
                precompiler.run(owned.bundle(), &shipped(owned)?, &self.devices, &progress)?
            {
                results
                    .report
                    .add_outcome(&owned.bundle(), &compiled, true)?;
                results.status = results.status.max(match compiled.outcome {
                    Outcome::Failed(CompileError::Rejected { .. }) => Status::Source,
                    Outcome::Failed(_) => Status::Driver,
                    _ => Status::Success,
                });
                results.all.push((owned, compiled));
            }
        }
        Ok(results)
    }
}
