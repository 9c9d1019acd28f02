//! The queue from which threads load programs, for `preload` and for `prepare`. The longest program
//! goes first, so that no thread is left with a long one at the end.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use crate::definition::Definition;
use crate::loader::Loader;
use crate::program::Slot;
use crate::{Error, Program, Result, exit, lock, threads};

/// The pause between the starts of threads whose helpers must get in line in order.
const STAGGER: Duration = Duration::from_millis(5);

/// How far a [`Preparation`](crate::Preparation) has got.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The number of programs that are loaded, or have failed.
    pub done: usize,
    /// The number of programs in all.
    pub total: usize,
    /// The share of the work that is done, from 0 to 1. Large programs count for more.
    pub fraction: f32,
    /// Whether it has ended, because all is done or because it was cancelled.
    pub is_finished: bool,
}

struct State {
    /// The programs that no thread has taken yet. They are taken from the end.
    waiting: Vec<(Definition, Slot)>,
    progress: Progress,
    weight_done: usize,
    first_error: Option<Error>,
}

pub(crate) struct Queue {
    state: Mutex<State>,
    changed: Condvar,
    total_weight: usize,
    is_cancelled: AtomicBool,
    /// The number of callers that the queue gives way to.
    urgent_callers: Arc<AtomicUsize>,
}

impl Queue {
    /// A queue that loads each of `programs` into its slot.
    pub fn new(mut programs: Vec<(Definition, Slot)>, urgent_callers: Arc<AtomicUsize>) -> Self {
        // Programs of equal weight are taken in the order given.
        programs.reverse();
        programs.sort_by_key(|(definition, _)| definition.record.weight);
        let progress = Progress {
            done: 0,
            total: programs.len(),
            fraction: programs.is_empty().into(),
            is_finished: programs.is_empty(),
        };
        Self {
            total_weight: programs.iter().map(|it| it.0.record.weight).sum(),
            state: Mutex::new(State {
                waiting: programs,
                progress,
                weight_done: 0,
                first_error: None,
            }),
            changed: Condvar::new(),
            is_cancelled: AtomicBool::new(false),
            urgent_callers,
        }
    }

    pub fn progress(&self) -> Progress {
        lock(&self.state).progress
    }

    /// Waits until the progress changes, but no longer than `limit`.
    pub fn next_progress(&self, limit: Duration) -> Progress {
        let state = lock(&self.state);
        let before = state.progress;
        let is_unchanged = |it: &mut State| it.progress == before && !before.is_finished;
        let waited = self.changed.wait_timeout_while(state, limit, is_unchanged);
        waited.unwrap_or_else(PoisonError::into_inner).0.progress
    }

    /// Waits until the queue is finished, and returns the first error of any program.
    pub fn wait(&self) -> Result<()> {
        let is_running = |it: &mut State| !it.progress.is_finished;
        let waited = self.changed.wait_while(lock(&self.state), is_running);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        state.first_error.take().map_or(Ok(()), Err)
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
        let mut state = lock(&self.state);
        state.waiting.clear();
        state.progress.is_finished = true;
        self.changed.notify_all();
    }

    /// Empties the queue on up to `count` threads, of which the caller's is one.
    pub fn run(&self, loader: &Arc<Loader>, count: usize) {
        // Helpers that start one at a time must get in line with the longest program first.
        let is_staggered = loader.helpers().is_some() && loader.vendor.opens_contexts_in_turn;
        threads::run(count.min(self.progress().total), &|index| {
            if is_staggered {
                thread::sleep(STAGGER * index as u32);
            }
            while let Some((definition, slot)) = self.take(loader) {
                let weight = definition.record.weight;
                let outcome = self.load(loader, definition, &slot);
                // If the library is gone, this releases the program.
                exit::release(slot);
                self.finish(weight, outcome);
            }
        });
    }

    fn take(&self, loader: &Loader) -> Option<(Definition, Slot)> {
        // Without helpers all compiles share the driver's lock, and an urgent one gets it first.
        while self.urgent_callers.load(Relaxed) > 0 && loader.helpers().is_none() {
            thread::sleep(Duration::from_millis(2));
        }
        lock(&self.state).waiting.pop()
    }

    /// Fills `slot`, unless the queue is cancelled or the process exits first.
    fn load(&self, loader: &Arc<Loader>, definition: Definition, slot: &Slot) -> Result<()> {
        // Whoever asks for this program meanwhile waits for the lock, so nothing compiles twice.
        let slot = &mut *lock(slot);
        let enter_driver = || exit::enter_driver().filter(|_| !self.is_cancelled.load(Relaxed));
        // The look-up may run a probe, so it counts as a call of the driver.
        let (None, Some(in_driver)) = (&slot, enter_driver()) else {
            return Ok(());
        };
        let mut found = loader.look_up(&definition, &[])?;
        // An exit does not wait for a helper.
        drop(in_driver);
        loader.delegate(&definition, &mut found, Some(&self.is_cancelled))?;
        let Some(_in_driver) = enter_driver() else {
            return Ok(());
        };
        slot.insert(Program::load(loader, definition, Some(found))?)
            .finish_loading()
    }

    /// Counts a program as done. One whose `requires` no device meets is no failure.
    fn finish(&self, weight: usize, outcome: Result<()>) {
        let state = &mut *lock(&self.state);
        if self.is_cancelled.load(Relaxed) {
            return;
        }
        match outcome {
            Ok(()) | Err(Error::Unsupported { .. }) => {}
            Err(error) => _ = state.first_error.get_or_insert(error),
        }
        state.weight_done += weight;
        let progress = &mut state.progress;
        progress.done += 1;
        progress.fraction = (state.weight_done as f64 / self.total_weight.max(1) as f64) as f32;
        progress.is_finished = progress.done == progress.total;
        self.changed.notify_all();
    }
}
