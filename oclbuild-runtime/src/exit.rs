//! Keeps a background thread out of the driver while the process exits. An exit destroys the
//! compiler's global state, and a thread that is still compiling would crash the process. So an
//! exit waits for the driver call that is under way, and no further one starts.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// A driver that hangs holds up an exit no longer than this.
const PATIENCE: Duration = Duration::from_secs(10);

static IS_EXITING: AtomicBool = AtomicBool::new(false);
static IN_DRIVER: AtomicUsize = AtomicUsize::new(0);

/// A background thread's stay in the driver.
pub(crate) struct InDriver(());

/// Starts such a stay, unless the process is exiting.
pub(crate) fn enter_driver() -> Option<InDriver> {
    IN_DRIVER.fetch_add(1, SeqCst);
    Some(InDriver(())).filter(|_| !IS_EXITING.load(SeqCst))
}

impl Drop for InDriver {
    fn drop(&mut self) {
        IN_DRIVER.fetch_sub(1, SeqCst);
    }
}

extern "C" fn on_exit() {
    IS_EXITING.store(true, SeqCst);
    let start = Instant::now();
    while IN_DRIVER.load(SeqCst) > 0 && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
}

struct MainThread;

impl Drop for MainThread {
    fn drop(&mut self) {
        on_exit();
    }
}

/// Has an exit do as this file says. Windows ends other threads first, and so needs nothing.
pub(crate) fn watch() {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    thread_local!(static MAIN_THREAD: MainThread = const { MainThread });
    static REGISTER: std::sync::Once = std::sync::Once::new();
    if cfg!(unix) {
        REGISTER.call_once(|| _ = atexit(on_exit));
        // Handlers that a driver registers later run before ours, but never before this.
        if std::thread::current().name() == Some("main") {
            let _ = MAIN_THREAD.try_with(|_| ());
        }
    }
}
