//! Runs drivers in worker processes. Drivers hang, abort, hide each other and hold a lock across a
//! compile, so each runs in processes of its own.
//!
//! A worker is the executable that started it, diverted before `main` by a variable. So no second
//! executable is needed, and the user's own code runs exactly once.
//!
//! This crate is an implementation detail with no stable interface.

mod child;
mod devices;
mod pool;
mod process;
mod protocol;
mod registry;
mod scratch;

use std::io;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use oclbuild_core::Environment;
use oclbuild_core::compile::vendor::Vendor;
use oclbuild_core::compile::{CompileError, Compiler, Job, Output};
use oclbuild_core::format::codec;
use oclbuild_core::model::Device;

pub use self::child::{OfflineService, serve_if_worker};
pub use self::devices::{Devices, LocalDevice};
use self::pool::Pool;
pub use self::process::Role;
use self::process::{Limit, Setup};
use self::protocol::{Answer, Reply, Request};
use self::registry::Driver;
pub use self::registry::{LOADER_VARIABLES, Registry};
pub use self::scratch::replace_file;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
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
            // A driver's passes and the listing of devices each take workers of their own.
            pool: Pool::new(
                jobs + 2,
                scratch::Scratch::new(scratch)?,
                environment.clone(),
            ),
            registry: OnceLock::new(),
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
        })
    }

    /// The error in `answer`. Drivers report a full disk as a fault of the program, so that is
    /// looked for first.
    fn failure(&self, answer: Answer) -> CompileError {
        match self.check_room() {
            Ok(()) => protocol::unexpected(answer),
            Err(error) => CompileError::Disk(error.to_string()),
        }
    }

    /// Has a worker pass `request` and `job` to its [`OfflineService`].
    pub fn ask_offline(&self, request: &[u8], job: Option<&Job>) -> Result<Vec<u8>, CompileError> {
        let request = Request::Offline(request.to_vec(), job.cloned());
        let (setup, limit) = (Setup::default(), self.timeout.into());
        match self.pool.ask(&setup, None, &request, limit) {
            Ok(Reply::Offline(answer)) => Ok(answer),
            other => Err(self.failure(other)),
        }
    }

    /// Fails if the workers' disk is full, which explains any other failure of theirs.
    pub fn check_room(&self) -> io::Result<()> {
        self.pool.scratch.check_room()
    }

    /// Ends the workers that are idle. Some drivers take long to close, so this can be done early.
    pub fn dismiss_idle(&self) {
        self.pool.dismiss();
    }

    /// Has a worker carry out `job` on `device`, whose driver is `library`.
    pub fn compile(
        &self,
        device: &Device,
        library: &Driver,
        job: &Job,
        role: Role,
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
            let setup = Setup {
                driver: library.clone(),
                variables,
                role,
            };
            match self.pool.ask(&setup, turn, &request, limit) {
                Ok(Reply::Built(binary)) => output.binaries = Vec::from_iter(binary),
                other => return Err(self.failure(other)),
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
    /// The numbers of jobs that have succeeded, and that have timed out.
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
            .compile(device, library, job, Role::Isolated, None);
        self.built.fetch_add(made.is_ok().into(), Relaxed);
        let is_hang = matches!(made, Err(CompileError::TimedOut(_)));
        self.hangs.fetch_add(is_hang.into(), Relaxed);
        made
    }
}
