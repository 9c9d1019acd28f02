//! Runs drivers in worker processes. Drivers hang, abort, hide each other and hold a lock across a
//! compile, so each runs in processes of its own.
//!
//! A worker is the executable that started it, diverted before `main` by a variable. So no second
//! executable is needed, and the user's own code runs exactly once.
//!
//! This crate is an implementation detail with no stable interface.

mod child;
mod pool;
mod process;
mod protocol;
mod registry;
mod scratch;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{io, thread};

use oclbuild_core::Environment;
use oclbuild_core::compile::vendor::Vendor;
use oclbuild_core::compile::{CompileError, Compiler, Job, Output};
use oclbuild_core::format::codec;
use oclbuild_core::model::{Device, Listing, Selector};

pub use self::child::{OfflineService, serve_if_worker};
use self::pool::Pool;
pub use self::process::Manner;
use self::process::{Limit, Setup};
use self::protocol::{Reply, Request};
use self::registry::Driver;
pub use self::registry::{LOADER_VARIABLES, Registry};
pub use self::scratch::replace_file;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const LISTING_TIMEOUT: Duration = Duration::from_secs(60);
/// A device that has timed out this often and built nothing is given up on.
const MAX_HANGS: usize = 2;

/// A time limit from a number of seconds.
pub fn time_limit(seconds: f64) -> Result<Duration, &'static str> {
    let limit = Duration::try_from_secs_f64(seconds)
        .ok()
        .filter(|it| !it.is_zero());
    limit.ok_or("a time limit is a positive number of seconds")
}

/// Defines the static `$name`, which has `$function` run before `main`. The linker keeps it only
/// if some code that runs refers to it.
#[macro_export]
macro_rules! before_main {
    ($name:ident = $function:expr) => {
        #[used]
        #[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
        #[cfg_attr(
            target_vendor = "apple",
            unsafe(link_section = "__DATA,__mod_init_func")
        )]
        #[cfg_attr(
            not(any(windows, target_vendor = "apple")),
            unsafe(link_section = ".init_array")
        )]
        static $name: extern "C" fn() = $function;
    };
}

/// A device of this machine, as a worker found it.
#[derive(Clone, Debug)]
pub struct LocalDevice {
    /// What it is. Its indices count within its own driver.
    pub listing: Listing,
    /// The same device, as keyed.
    pub device: Device,
    /// The files that change when its driver is updated or configured.
    pub driver_files: Vec<PathBuf>,
    /// Its driver's library, on systems that register drivers in files.
    pub library: Driver,
    /// If it stands for an architecture, the request that has the [`OfflineService`] compile for it.
    pub offline: Option<Vec<u8>>,
}

/// Some devices, and what went wrong in the search for others.
pub type Devices = (Vec<LocalDevice>, Vec<String>);

/// The worker processes of one run. They end when it is dropped, or when this process does.
pub struct Workers {
    timeout: Duration,
    registry: OnceLock<Registry>,
    pool: Pool,
}

impl Workers {
    /// Workers for `jobs` compiles at once. They keep their files below `scratch`, or else among
    /// the temporary files.
    pub fn new(
        jobs: usize,
        timeout: Option<Duration>,
        scratch: Option<&Path>,
        environment: &Environment,
    ) -> io::Result<Self> {
        Ok(Self {
            pool: Pool::new(
                jobs + 2,
                scratch::Scratch::new(scratch)?,
                environment.clone(),
            ),
            registry: OnceLock::new(),
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
        })
    }

    fn inquire(&self, driver: &Driver, request: &Request) -> Result<Reply, CompileError> {
        let setup = Setup {
            driver: driver.clone(),
            ..Setup::default()
        };
        self.pool.ask(
            &setup,
            None,
            request,
            self.timeout.min(LISTING_TIMEOUT).into(),
        )
    }

    /// Has a worker pass `request` and `job` to its [`OfflineService`].
    pub fn ask_offline(&self, request: &[u8], job: Option<&Job>) -> Result<Vec<u8>, CompileError> {
        let request = Request::Offline(request.to_vec(), job.cloned());
        match self
            .pool
            .ask(&Setup::default(), None, &request, self.timeout.into())
        {
            Ok(Reply::Offline(answer)) => Ok(answer),
            other => {
                self.check_room()
                    .map_err(|it| CompileError::Disk(it.to_string()))?;
                Err(protocol::unexpected(other))
            }
        }
    }

    /// The drivers that the loader would load, and where they are registered.
    pub fn registry(&self) -> &Registry {
        self.registry
            .get_or_init(|| match cfg!(any(windows, target_os = "macos")) {
                true => Registry::default(),
                false => match self.inquire(&None, &Request::FindLoader) {
                    Ok(Reply::Loader(file)) => Registry::read(file, &self.pool.environment),
                    _ => Registry::read(None, &self.pool.environment),
                },
            })
    }

    /// Fails if the workers' disk is full, which explains any other failure of theirs.
    pub fn check_room(&self) -> io::Result<()> {
        self.pool.scratch.check_room()
    }

    /// Ends the workers that are idle. Some drivers take long to close, so this can be done early.
    pub fn dismiss_idle(&self) {
        self.pool.dismiss();
    }

    /// Every device of every registered driver. With `together`, all drivers are asked in one
    /// process, so that the indices are those which an application sees.
    pub fn list(&self, together: bool) -> Devices {
        let libraries = if together {
            &[][..]
        } else {
            &self.registry().libraries
        };
        let mut drivers = Vec::from_iter(libraries.iter().cloned().map(Some));
        drivers.extend(libraries.is_empty().then_some(None));
        let answers: Vec<_> = thread::scope(|scope| {
            let asked = drivers
                .iter()
                .map(|it| scope.spawn(move || self.inquire(it, &Request::List)));
            Vec::from_iter(asked)
                .into_iter()
                .flat_map(|it| it.join())
                .collect()
        });
        let (mut devices, mut problems) = (Vec::new(), Vec::new());
        for (library, answer) in drivers.iter().zip(answers) {
            let (found, errors) = match answer {
                Ok(Reply::Devices(found, errors)) => (found, errors),
                other => (Vec::new(), vec![protocol::unexpected(other).to_string()]),
            };
            let name = library
                .as_ref()
                .map_or("the OpenCL loader".into(), |it| format!("the driver {it}"));
            problems.extend(
                errors
                    .iter()
                    .map(|it| format!("cannot list the devices of {name}: {it}")),
            );
            devices.extend(
                found
                    .into_iter()
                    .map(|(listing, driver_files)| LocalDevice {
                        device: listing.identity.clone().into(),
                        listing,
                        driver_files,
                        library: library.clone(),
                        offline: None,
                    }),
            );
        }
        (devices, problems)
    }

    /// The devices that `selector` matches, identical ones once. That it matches none is a problem.
    pub fn select(&self, selector: &Selector) -> Devices {
        let together = matches!(selector, Selector::Index(..));
        let (all, mut problems) = self.list(together);
        let mut seen = BTreeSet::new();
        let chosen = all
            .iter()
            .filter(|it| selector.matches(&it.listing) && seen.insert(it.device.digest));
        let chosen: Vec<_> = chosen.cloned().collect();
        if chosen.is_empty() && *selector != Selector::Any {
            let numbered = if together || all.is_empty() {
                all
            } else {
                self.list(true).0
            };
            problems.push(selector.no_match(numbered.iter().map(|it| &it.listing)));
        }
        (chosen, problems)
    }

    /// Has a worker carry out `job` on `device`, whose driver is `library`.
    pub fn compile(
        &self,
        device: &Device,
        library: &Driver,
        job: &Job,
        manner: Manner,
        is_cancelled: Option<&AtomicBool>,
    ) -> Result<Output, CompileError> {
        let (vendor, time) = (Vendor::of(&device.identity), self.timeout);
        let limit = Limit { time, is_cancelled };
        let turn = vendor
            .opens_contexts_in_turn
            .then(|| self.pool.turn(device.digest, limit));
        let request = Request::Compile(device.digest, job.clone());
        let mut output = Output::default();
        for variables in (vendor.passes)(&job.work_groups) {
            let driver = library.clone();
            match self.pool.ask(
                &Setup {
                    driver,
                    variables,
                    manner,
                },
                turn,
                &request,
                limit,
            ) {
                Ok(Reply::Built(binary)) => output.binaries = Vec::from_iter(binary),
                other => {
                    self.check_room()
                        .map_err(|it| CompileError::Disk(it.to_string()))?;
                    return Err(protocol::unexpected(other));
                }
            }
        }
        Ok(output)
    }

    /// The compiler that is the driver of `device` in these workers.
    pub fn compiler<'a>(&'a self, device: &'a LocalDevice) -> impl Compiler + Sync + 'a {
        WorkerCompiler {
            workers: self,
            device,
            built: 0.into(),
            hangs: 0.into(),
        }
    }
}

struct WorkerCompiler<'a> {
    workers: &'a Workers,
    device: &'a LocalDevice,
    built: AtomicUsize,
    hangs: AtomicUsize,
}

impl Compiler for WorkerCompiler<'_> {
    fn compile(&self, job: &Job) -> Result<Output, CompileError> {
        if let Some(request) = &self.device.offline {
            let answer = self.workers.ask_offline(request, Some(job))?;
            let binaries = vec![codec::decode(&answer).map_err(process::cannot_run)?.0];
            return Ok(Output {
                binaries,
                ..Output::default()
            });
        }
        if self.hangs.load(Relaxed) >= MAX_HANGS && self.built.load(Relaxed) == 0 {
            return Err(CompileError::Failed(
                "not tried, since the driver keeps timing out".into(),
            ));
        }
        let LocalDevice {
            device, library, ..
        } = self.device;
        let made = self
            .workers
            .compile(device, library, job, Manner::Apart, None);
        self.built.fetch_add(made.is_ok().into(), Relaxed);
        let is_hang = matches!(made, Err(CompileError::TimedOut(_)));
        self.hangs.fetch_add(is_hang.into(), Relaxed);
        made
    }
}
