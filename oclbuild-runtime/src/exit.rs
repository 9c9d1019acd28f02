//! Keeps a background thread out of the driver while the process exits. An exit destroys the
//! compiler's global state, and a thread that is still compiling would crash the process. So an
//! exit waits for the driver call that is under way, and no further one starts.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// A driver that hangs holds up an exit no longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

static IS_EXITING: AtomicBool = AtomicBool::new(false);
static IN_DRIVER: AtomicUsize = AtomicUsize::new(0);

/// While one of these lives, an exit waits.
pub(crate) struct InDriver(());

/// Permission to call the driver, unless the process is exiting.
pub(crate) fn enter_driver() -> Option<InDriver> {
    IN_DRIVER.fetch_add(1, SeqCst);
    // If it is refused, dropping this takes the count back.
    let permission = InDriver(());
    (!IS_EXITING.load(SeqCst)).then_some(permission)
}

/// Drops `value`, which may hold the last reference to a program or a context. During an exit it is
/// left to the system.
pub(crate) fn release<T>(value: T) {
    match enter_driver() {
        Some(_in_driver) => drop(value),
        None => std::mem::forget(value),
    }
}

impl Drop for InDriver {
    fn drop(&mut self) {
        IN_DRIVER.fetch_sub(1, SeqCst);
    }
}

extern "C" fn on_exit() {
    IS_EXITING.store(true, SeqCst);
    let start = Instant::now();
    while IN_DRIVER.load(SeqCst) > 0 && start.elapsed() < LONGEST_WAIT {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// A value of the main thread, which is dropped at an exit before any `atexit` handler runs.
struct MainThread;

impl Drop for MainThread {
    fn drop(&mut self) {
        on_exit();
    }
}

/// Makes an exit wait for the driver from now on. Windows ends other threads first, and so needs
/// nothing.
pub(crate) fn watch() {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    thread_local!(static MAIN_THREAD: MainThread = const { MainThread });
    static REGISTER: std::sync::Once = std::sync::Once::new();
    if cfg!(unix) {
        REGISTER.call_once(|| _ = atexit(on_exit));
        // A handler that the driver registers later would run before ours.
        if std::thread::current().name() == Some("main") {
            let _ = MAIN_THREAD.try_with(|_| ());
        }
    }
}
