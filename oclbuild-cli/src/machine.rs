//! This machine's devices and cache, and compiling for those devices.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::time::Duration;

use oclbuild::stages::{
    self, Compiled, Jobs, LocalDevice, OfflineCompilers, Outcome, Precompiler, Report, Workers,
};
use oclbuild_core::Environment;
use oclbuild_core::cache::{Cache, CacheSettings, Unusable};
use oclbuild_core::compile::{CompileError, Emit};
use oclbuild_core::model::architecture::TargetName;
use oclbuild_core::model::{Identity, Selector};
use oclbuild_core::resolve::Shipped;

use crate::answer::{Answer, Failure, Result, Status};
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

/// The arguments of the commands that compile all of an INPUT.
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

/// The option of the commands that also compile for targets.
#[derive(clap::Args)]
#[group(skip)]
pub struct Targets {
    /// A vendor or an architecture, in place of the crate's `targets`; may be repeated
    #[arg(long = "target", value_name = "NAME", value_delimiter = ',')]
    names: Vec<TargetName>,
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
        targets: Option<&Targets>,
        environment: &'a Environment,
    ) -> Result<(Vec<OwnedBundle>, Report, Machine<'a>)> {
        let jobs = Jobs::new(self.jobs.map(usize::from));
        let (bundles, faults) = self.input.read(&jobs)?;
        let mut names = targets.map(|it| it.names.clone()).unwrap_or_default();
        let are_required = !names.is_empty();
        for bundle in bundles
            .iter()
            .filter(|_| targets.is_some() && !are_required)
        {
            names.extend(bundle.bundle().head()?.targets);
        }
        let open = || -> Result<Machine> {
            let mut machine = Machine::empty(&self.choice, jobs, environment)?;
            let stand_ins = machine.stand_ins(&names, are_required)?;
            machine.add_devices(&self.choice.selector(), !stand_ins.is_empty())?;
            machine.devices.extend(stand_ins);
            Ok(machine)
        };
        let machine = (goes_on || !faults.has_errors()).then(open);
        if !matches!(machine, Some(Ok(_))) {
            // Those faults can be mended with no device at hand, so they come first.
            faults.conclude().map_err(|error| Failure {
                parts: faults.messages(),
                ..error.into()
            })?;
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
    /// At least one. Identical devices are there once, and the stand-ins of targets come last.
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
    fn empty(choice: &Choice, jobs: Jobs, environment: &'e Environment) -> Result<Self> {
        Ok(Self {
            workers: choice.workers(&jobs, environment)?,
            jobs,
            environment,
            devices: Vec::new(),
            is_incomplete: false,
        })
    }

    /// The machine with the devices of `choice`.
    pub fn open(choice: &Choice, jobs: Jobs, environment: &'e Environment) -> Result<Self> {
        let mut machine = Self::empty(choice, jobs, environment)?;
        machine.add_devices(&choice.selector(), false)?;
        Ok(machine)
    }

    /// The machine with only the one architecture `target`, or else with the devices of `choice`.
    pub fn for_either(
        target: Option<&TargetName>,
        choice: &Choice,
        jobs: Jobs,
        environment: &'e Environment,
    ) -> Result<Self> {
        match target {
            None => Self::open(choice, jobs, environment),
            Some(TargetName::Vendor(vendor)) => Err(Status::Usage.because(format!(
                "{vendor} stands for several binaries; name one of those that `oclbuild targets` lists"
            ))),
            Some(name) => {
                let mut machine = Self::empty(choice, jobs, environment)?;
                machine.devices = machine.stand_ins(std::slice::from_ref(name), true)?;
                Ok(machine)
            }
        }
    }

    /// Adds the devices that `selector` matches. With targets there need be none, unless one was named.
    fn add_devices(&mut self, selector: &Selector, has_targets: bool) -> Result<()> {
        let (devices, mut problems) = self.workers.select(selector);
        if !problems.is_empty() {
            self.workers.check_room()?;
        }
        let is_any = *selector == Selector::Any;
        if devices.is_empty() && !(has_targets && is_any) {
            problems.extend(is_any.then(|| selector.no_match([].iter())));
            return Err(Status::NoDevice.because(problems.join("\n")));
        }
        problems.iter().for_each(|it| log::warn!("{it}"));
        self.is_incomplete = is_any && !problems.is_empty();
        self.devices.extend(devices);
        Ok(())
    }

    /// The stand-ins for `names`. A missing compiler is a warning, unless they `are_required`.
    fn stand_ins(&self, names: &[TargetName], are_required: bool) -> Result<Vec<LocalDevice>> {
        let Self {
            workers,
            jobs,
            environment,
            ..
        } = self;
        let (devices, missing) = OfflineCompilers {
            workers,
            jobs,
            environment,
        }
        .stand_ins(names);
        let messages = BTreeSet::from_iter(missing.into_iter().map(|it| it.message));
        if are_required && !messages.is_empty() {
            return Err(Status::NoDevice.because(Vec::from_iter(messages).join("\n")));
        }
        messages.iter().for_each(|it| log::warn!("{it}"));
        Ok(devices)
    }

    fn precompiler<'a>(&'a self, cache: Option<&'a Cache>, emit: Emit) -> Precompiler<'a> {
        let Self {
            workers,
            jobs,
            environment,
            ..
        } = self;
        Precompiler {
            workers,
            jobs,
            cache,
            environment,
            emit,
        }
    }

    /// Adds to `results` the probe of each target, as a program of `bundle`.
    pub fn add_probes<'a>(
        &'a self,
        results: &mut Results<'a>,
        bundle: &'a OwnedBundle,
        shipped: &Shipped,
    ) {
        let cache = open_cache(self.environment).ok();
        for probe in self
            .precompiler(cache.as_ref(), Emit::MachineCode)
            .probes(shipped, &self.devices)
        {
            if let Some(message) = probe.probe_failure() {
                results.report.add_message(true, &message);
                results.status = results.status.max(Status::Driver);
            }
            results.all.push((bundle, probe));
        }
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
        let programs = bundles.iter().flat_map(|it| it.bundle().units()).flatten();
        let bar = terminal::progress("Compiling", programs.count() * self.devices.len());
        let progress = |done: &Compiled| {
            bar.set_message(terminal::printable(done.program));
            bar.inc(1);
        };
        let (cache, mut results) = (optional_cache(self.environment).ok(), Results::default());
        let precompiler = self.precompiler(cache.as_ref(), emit);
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
