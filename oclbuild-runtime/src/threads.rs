//! The threads on which programs are loaded and compiled.

use std::thread;

/// More threads than this only wait for the driver's locks.
const MOST_IN_DRIVER: usize = 8;

/// The number of cores, or `most` if there are more.
pub(crate) fn cores(most: usize) -> usize {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    cores.min(most)
}

/// How many threads it is worth having in the driver of this process at once.
pub(crate) fn for_driver() -> usize {
    cores(MOST_IN_DRIVER)
}

/// A thread with the stack of a main thread, since compilers recurse deeply.
pub(crate) fn builder() -> thread::Builder {
    thread::Builder::new().stack_size(8 << 20)
}

/// Calls `work` on `count` threads with the index of each, and waits for them all. The caller's
/// thread is number 0. The others may fail to start, so `work` should take from a shared queue.
pub(crate) fn run(count: usize, work: &(dyn Fn(usize) + Sync)) {
    thread::scope(|scope| {
        for index in 1..count {
            let _ = builder().spawn_scoped(scope, move || work(index));
        }
        work(0);
    });
}
