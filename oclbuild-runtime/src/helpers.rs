//! Helper processes, in which an application has its driver compile.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;
use std::{io, thread};

use oclbuild_core::Environment;
use oclbuild_core::cache::Cache;
use oclbuild_core::compile::opencl::{DeviceId, is_in_executable};
use oclbuild_core::compile::{CompileError, Compiler, Emit, Job, Output, compile_and_store};
use oclbuild_core::format::codec;
use oclbuild_core::model::{Binary, Device, Digest, Provenance};
use oclbuild_workers::{Role, Workers, time_limit};

use crate::error::for_log;
use crate::threads;

/// The most helpers at once. Each holds a context, and on a GPU hundreds of megabytes with it.
const MOST: usize = 16;
/// Helpers that have had no work for this long are ended.
const IDLE_TIME: Duration = Duration::from_secs(5);

static IS_ENABLED: AtomicBool = AtomicBool::new(false);

/// Lets this application compile in helper processes. Put it anywhere in the executable's crate.
///
/// ```
/// oclbuild_runtime::enable_helpers!();
/// ```
///
/// Drivers hold a lock across a compile, so only processes use all cores. They also keep a
/// compiler's crash, hang and memory out of the application. A helper is this very executable,
/// which the macro diverts before `main`, and it ends when the application does. Where helpers
/// cannot start, as in a plug-in or a sandbox, the application compiles as it would without them.
#[macro_export]
macro_rules! enable_helpers {
    () => {
        const _: () = {
            $crate::__before_main!(__OCLBUILD_HELPER = $crate::__start_up);
        };
    };
}

/// Runs before `main` in an application that has asked for helpers.
#[doc(hidden)]
pub extern "C" fn start_up() {
    // In a plug-in, the executable is someone else's program, which must not be started again.
    if is_in_executable(start_up as *const _) {
        oclbuild_workers::serve_if_worker(&Environment::read(), codec::QUICK, None);
        IS_ENABLED.store(true, Relaxed);
    }
}

/// The digest of a device, and the key under which a binary for it is stored.
type Keys = (Digest, Digest);

/// A job whose only purpose is to fill the cache.
struct IdleJob {
    job: Job,
    cache: Cache,
    keys: Keys,
}

/// What a library's threads share with the thread that runs its idle jobs.
struct Shared {
    workers: Workers,
    /// Each device with its driver's library.
    drivers: Vec<(Device, Option<String>)>,
    /// The number of compiles that someone is waiting for. Idle jobs wait until there is none.
    urgent_jobs: AtomicUsize,
    is_library_gone: AtomicBool,
}

/// The helpers of one library. None is started before the first compile.
pub(crate) struct Helpers {
    devices: Vec<(DeviceId, Device)>,
    environment: Environment,
    /// Set at the first compile, to `None` if there is no folder or no thread for helpers.
    started: OnceLock<Option<(Arc<Shared>, mpsc::Sender<IdleJob>)>>,
    /// Whether a helper has been refused a context or has found the disk full.
    has_failed: AtomicBool,
}

/// The compiler that is one device's driver in a helper.
struct InHelper<'a> {
    shared: &'a Shared,
    device: Digest,
    role: Role,
    is_cancelled: Option<&'a AtomicBool>,
}

impl Compiler for InHelper<'_> {
    fn compile(&self, job: &Job) -> Result<Output, CompileError> {
        let Shared {
            workers, drivers, ..
        } = self.shared;
        let found = drivers.iter().find(|it| it.0.digest == self.device);
        let unknown = || CompileError::NoContext("the device is not the library's".to_owned());
        let (device, library) = found.ok_or_else(unknown)?;
        let mut output = workers.compile(device, library, job, self.role, self.is_cancelled)?;
        // A build must not embed these. It compresses more tightly, so its bundle would then
        // depend on who had filled the cache.
        for binary in &mut output.binaries {
            binary.info.provenance = Provenance::Warmed;
        }
        Ok(output)
    }
}

impl Helpers {
    /// The helpers for `devices`, if the application has asked for any.
    pub fn new(
        devices: impl Iterator<Item = (DeviceId, Device)>,
        environment: &Environment,
    ) -> Option<Self> {
        IS_ENABLED.load(Relaxed).then(|| Self {
            devices: devices.collect(),
            environment: environment.clone(),
            started: OnceLock::new(),
            has_failed: AtomicBool::new(false),
        })
    }

    /// How many can work at once.
    pub fn count() -> usize {
        threads::cores(MOST)
    }

    /// The limit that `OCLBUILD_TIMEOUT` sets. A wrong value is no reason to stop an application.
    fn timeout(&self) -> Option<Duration> {
        let text = self.environment.text("OCLBUILD_TIMEOUT");
        match time_limit(text.parse().unwrap_or(0.0)) {
            Err(why) if !text.is_empty() => {
                log::warn!("ignoring OCLBUILD_TIMEOUT={text:?}: {why}");
                None
            }
            limit => limit.ok(),
        }
    }

    fn start(&self) -> io::Result<(Arc<Shared>, mpsc::Sender<IdleJob>)> {
        let mut drivers = Vec::new();
        for (id, device) in &self.devices {
            // Only on Linux can a loader be told to load one driver alone.
            let library = id.library().filter(|_| cfg!(target_os = "linux"));
            let library = library.and_then(|it| it.to_str().map(str::to_owned));
            drivers.push((device.clone(), library));
        }
        let shared = Arc::new(Shared {
            workers: Workers::new(Self::count(), self.timeout(), None, &self.environment)?,
            drivers,
            urgent_jobs: AtomicUsize::new(0),
            is_library_gone: AtomicBool::new(false),
        });
        let (sender, jobs) = mpsc::channel();
        let weak = Arc::downgrade(&shared);
        thread::Builder::new().spawn(move || run_idle_jobs(&weak, &jobs))?;
        Ok((shared, sender))
    }

    fn started(&self) -> Option<&(Arc<Shared>, mpsc::Sender<IdleJob>)> {
        let started = self.started.get_or_init(|| {
            let explain = |why: &io::Error| log::info!("compiling without helpers: {why}");
            self.start().inspect_err(explain).ok()
        });
        started.as_ref().filter(|_| self.are_usable())
    }

    /// Whether nothing has yet shown that they cannot work here.
    pub fn are_usable(&self) -> bool {
        !self.has_failed.load(Relaxed) && !matches!(self.started.get(), Some(None))
    }

    /// Has a helper carry out `job`, and stores the result. `None` means that the caller should
    /// compile by itself. With [`Emit::Program`], the helper only leaves the program in the
    /// driver's own cache, where this process then finds it.
    pub fn compile(
        &self,
        job: &Job,
        cache: Option<&Cache>,
        keys: Keys,
        is_cancelled: Option<&AtomicBool>,
    ) -> Option<Result<Vec<Binary>, CompileError>> {
        let (shared, _) = self.started()?;
        let helper = InHelper {
            shared,
            device: keys.0,
            role: match job.emit {
                Emit::Program => Role::SharedCache,
                _ => Role::Isolated,
            },
            is_cancelled,
        };
        shared.urgent_jobs.fetch_add(1, Relaxed);
        let made = compile_and_store(&helper, job, cache, &[keys]);
        shared.urgent_jobs.fetch_sub(1, Relaxed);
        match made {
            Err(why @ (CompileError::NoContext(_) | CompileError::Disk(_))) => {
                log::info!("compiling without helpers: {}", for_log(&why));
                self.has_failed.store(true, Relaxed);
                None
            }
            // A helper that did not start, or a driver with no binary to give, is no reason not to
            // compile here.
            Err(CompileError::Failed(why)) => {
                log::info!("a helper made nothing: {}", for_log(&why));
                None
            }
            made => Some(made.map(|it| it.0.binaries)),
        }
    }

    /// Has `job` carried out and stored when nothing else is waiting, if the application lives.
    pub fn later(&self, job: Job, cache: &Cache, keys: Keys) {
        if let Some((_, idle_jobs)) = self.started() {
            let cache = cache.clone();
            let _ = idle_jobs.send(IdleJob { job, cache, keys });
        }
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        if let Some(Some((shared, _))) = self.started.get() {
            shared.is_library_gone.store(true, Relaxed);
        }
    }
}

/// Runs `jobs` one at a time, and ends helpers that have no work, until the library is gone.
fn run_idle_jobs(shared: &Weak<Shared>, jobs: &mpsc::Receiver<IdleJob>) {
    let alive = || {
        let shared = shared.upgrade();
        shared.filter(|it| !it.is_library_gone.load(Relaxed))
    };
    loop {
        let next = jobs.recv_timeout(IDLE_TIME);
        while alive().is_some_and(|it| it.urgent_jobs.load(Relaxed) > 0) {
            thread::sleep(Duration::from_millis(50));
        }
        let Some(shared) = &alive() else {
            return;
        };
        match next {
            Ok(IdleJob { job, cache, keys }) => {
                let helper = InHelper {
                    shared,
                    device: keys.0,
                    role: Role::LowPriority,
                    is_cancelled: Some(&shared.is_library_gone),
                };
                if let Err(why) = compile_and_store(&helper, &job, Some(&cache), &[keys]) {
                    log::info!("a helper did not fill the cache: {}", for_log(&why));
                }
            }
            Err(RecvTimeoutError::Timeout) => shared.workers.dismiss_idle(),
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}
