//! Helper processes, in which an application has its driver compile.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread;
use std::time::Duration;

use oclbuild_core::Environment;
use oclbuild_core::cache::Cache;
use oclbuild_core::compile::opencl::{DeviceId, is_in_executable};
use oclbuild_core::compile::{CompileError, Compiler, Emit, Job, Output, compile_and_store};
use oclbuild_core::format::codec;
use oclbuild_core::model::{Binary, Device, Digest, Provenance};
use oclbuild_workers::{Manner, Workers, time_limit};

use crate::lock;

/// Each helper holds a context, and on a GPU hundreds of megabytes with it.
const MOST: usize = 16;
/// Helpers that have had no work for this long are ended.
const LINGER: Duration = Duration::from_secs(5);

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

/// A job for an idle moment, with the cache and the keys to store its result under.
type Chore = (Job, Cache, (Digest, Digest));

struct Shared {
    workers: Workers,
    /// Each device with its driver's library.
    libraries: Vec<(Device, Option<String>)>,
    is_ended: AtomicBool,
}

/// The helpers of one library. None is started before the first compile.
pub(crate) struct Helpers {
    devices: Vec<(DeviceId, Device)>,
    environment: Environment,
    /// `None` once they have proved unable to start.
    shared: OnceLock<Option<(Arc<Shared>, mpsc::Sender<Chore>)>>,
    is_unusable: AtomicBool,
    /// The number of compiles that someone is waiting for. Chores wait until there is none.
    busy: Arc<Mutex<usize>>,
}

/// One device's driver in a helper.
struct InHelper<'a>(&'a Shared, Digest, Manner, Option<&'a AtomicBool>);

impl Compiler for InHelper<'_> {
    fn compile(&self, job: &Job) -> Result<Output, CompileError> {
        let Self(shared, digest, manner, is_cancelled) = self;
        let found = shared.libraries.iter().find(|it| it.0.digest == *digest);
        let (device, library) = found.ok_or(CompileError::NoContext(String::new()))?;
        let mut output = shared
            .workers
            .compile(device, library, job, *manner, *is_cancelled)?;
        // A build compresses otherwise, and would no longer be reproducible with these.
        output
            .binaries
            .iter_mut()
            .for_each(|it| it.info.provenance = Provenance::Warmed);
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
            shared: OnceLock::new(),
            is_unusable: AtomicBool::new(false),
            busy: Arc::default(),
        })
    }

    /// How many can work at once.
    pub fn count() -> usize {
        thread::available_parallelism()
            .map_or(1, usize::from)
            .min(MOST)
    }

    fn shared(&self) -> Option<&(Arc<Shared>, mpsc::Sender<Chore>)> {
        let start = || {
            let timeout = self.environment.text("OCLBUILD_TIMEOUT").parse().ok();
            let timeout = timeout.and_then(|it| time_limit(it).ok());
            let workers = Workers::new(Self::count(), timeout, None, &self.environment).ok()?;
            let library = |id: &DeviceId| {
                Some(id.library()?.to_str()?.to_owned()).filter(|_| cfg!(target_os = "linux"))
            };
            let libraries = self
                .devices
                .iter()
                .map(|it| (it.1.clone(), library(&it.0)))
                .collect();
            let shared = Arc::new(Shared {
                workers,
                libraries,
                is_ended: AtomicBool::new(false),
            });
            let (sender, chores) = mpsc::channel();
            let (weak, busy) = (Arc::downgrade(&shared), self.busy.clone());
            thread::Builder::new()
                .spawn(move || keep_house(&weak, &chores, &busy))
                .ok()?;
            Some((shared, sender))
        };
        self.shared
            .get_or_init(start)
            .as_ref()
            .filter(|_| self.are_usable())
    }

    /// Whether they have not yet failed to start.
    pub fn are_usable(&self) -> bool {
        !self.is_unusable.load(Relaxed) && !matches!(self.shared.get(), Some(None))
    }

    /// Has a helper carry out `job` for the device and key `keys`, and stores the result. There is
    /// no answer if helpers cannot be used here. With [`Emit::Program`], the helper only leaves
    /// the program in the driver's own cache, where this process then finds it.
    pub fn compile(
        &self,
        job: &Job,
        cache: Option<&Cache>,
        keys: (Digest, Digest),
        is_cancelled: Option<&AtomicBool>,
    ) -> Option<Result<Vec<Binary>, CompileError>> {
        let (shared, _) = self.shared()?;
        let manner = if job.emit == Emit::Program {
            Manner::Sharing
        } else {
            Manner::Apart
        };
        *lock(&self.busy) += 1;
        let made = compile_and_store(
            &InHelper(shared, keys.0, manner, is_cancelled),
            job,
            cache,
            &[keys],
        );
        *lock(&self.busy) -= 1;
        match made {
            Err(why @ (CompileError::NoContext(_) | CompileError::Disk(_))) => {
                log::info!("compiling without helpers: {why}");
                self.is_unusable.store(true, Relaxed);
                None
            }
            // A helper that did not start, or a driver with no binary to give, is no reason not to
            // compile here.
            Err(CompileError::Failed(why)) => {
                log::info!("a helper made nothing: {why}");
                None
            }
            made => Some(made.map(|it| it.0.binaries)),
        }
    }

    /// Has `job` carried out and stored when nothing else is waiting, if the application lives.
    pub fn later(&self, job: Job, cache: &Cache, keys: (Digest, Digest)) {
        self.shared()
            .inspect(|it| drop(it.1.send((job, cache.clone(), keys))));
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        if let Some(Some((shared, _))) = self.shared.get() {
            shared.is_ended.store(true, Relaxed);
        }
    }
}

/// Does the chores, and ends idle helpers, until the library is gone.
fn keep_house(shared: &Weak<Shared>, chores: &mpsc::Receiver<Chore>, busy: &Mutex<usize>) {
    loop {
        let chore = chores.recv_timeout(LINGER);
        while *lock(busy) > 0 {
            thread::sleep(Duration::from_millis(50));
        }
        let Some(shared) = shared.upgrade().filter(|it| !it.is_ended.load(Relaxed)) else {
            return;
        };
        match chore {
            Ok((job, cache, keys)) => {
                let helper = InHelper(&shared, keys.0, Manner::Idle, Some(&shared.is_ended));
                let made = compile_and_store(&helper, &job, Some(&cache), &[keys]);
                let _ =
                    made.inspect_err(|why| log::info!("a helper did not fill the cache: {why}"));
            }
            Err(RecvTimeoutError::Timeout) => shared.workers.dismiss_idle(),
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}
