//! Loads programs in the background, with progress that an application can show.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use crate::definition::Definition;
use crate::helpers::Helpers;
use crate::loader::Loader;
use crate::program::Slot;
use crate::{Error, Library, Program, Result, exit, lock};

/// How far a [`Preparation`] has got.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The programs that are loaded, or have failed.
    pub done: usize,
    /// All its programs.
    pub total: usize,
    /// The share of the work that is done, from 0 to 1. Large programs count for more.
    pub fraction: f32,
    /// Whether it has ended, because all is done or because it was cancelled.
    pub is_finished: bool,
}

#[derive(Default)]
struct State {
    /// The longest last, since it is taken first.
    waiting: Vec<(Definition, Slot)>,
    progress: Progress,
    /// The weights of the programs that are done, and of all.
    weights: (usize, usize),
    failure: Option<Error>,
}

#[derive(Default)]
struct Queue {
    state: Mutex<State>,
    changed: Condvar,
    is_cancelled: AtomicBool,
    waiting_callers: Arc<AtomicUsize>,
}

/// Programs that are being loaded in the background. The work goes on if this is dropped, and
/// stops when its library is.
pub struct Preparation(Arc<Queue>);

impl Preparation {
    /// How far it has got.
    pub fn progress(&self) -> Progress {
        lock(&self.0.state).progress
    }

    /// Waits until it gets further, but no longer than `limit`, and says how far it has then got.
    pub fn next_progress(&self, limit: Duration) -> Progress {
        let state = lock(&self.0.state);
        let before = state.progress;
        let waited = self.0.changed.wait_timeout_while(state, limit, |it| {
            it.progress == before && !before.is_finished
        });
        waited.unwrap_or_else(PoisonError::into_inner).0.progress
    }

    /// Stops it. What is loaded stays loaded, and the rest is loaded when it is asked for.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Waits until it has ended, and returns the first error of any program.
    pub fn wait(self) -> Result<()> {
        let waited = self
            .0
            .changed
            .wait_while(lock(&self.0.state), |it| !it.progress.is_finished);
        waited
            .unwrap_or_else(PoisonError::into_inner)
            .failure
            .take()
            .map_or(Ok(()), Err)
    }
}

impl std::fmt::Debug for Preparation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Preparation")
            .field(&self.progress())
            .finish()
    }
}

impl Queue {
    fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
        let mut state = lock(&self.state);
        state.waiting.clear();
        state.progress.is_finished = true;
        self.changed.notify_all();
    }

    fn work(&self, loader: &Arc<Loader>) {
        loop {
            // A kernel that someone is waiting for gets the driver's lock first.
            while self.waiting_callers.load(Relaxed) > 0 && loader.helpers().is_none() {
                thread::sleep(Duration::from_millis(2));
            }
            let Some((definition, slot)) = lock(&self.state).waiting.pop() else {
                return;
            };
            let weight = definition.record.weight;
            let outcome = self.load(loader, definition, &slot);
            let state = &mut *lock(&self.state);
            if self.is_cancelled.load(Relaxed) {
                return;
            }
            match outcome {
                Ok(()) | Err(Error::Unsupported { .. }) => {}
                Err(error) => _ = state.failure.get_or_insert(error),
            }
            let Progress { done, total, .. } = state.progress;
            state.weights.0 += weight;
            let fraction = (state.weights.0 as f64 / state.weights.1.max(1) as f64) as f32;
            state.progress = Progress {
                done: done + 1,
                total,
                fraction,
                is_finished: done + 1 == total,
            };
            self.changed.notify_all();
        }
    }

    fn load(&self, loader: &Arc<Loader>, definition: Definition, slot: &Slot) -> Result<()> {
        // Whoever asks for this program meanwhile waits for the lock, so nothing compiles twice.
        let slot = &mut *lock(slot);
        if slot.is_none() {
            let ready = loader.prepare(&definition, &Vec::new())?;
            let ready = loader.delegate(&definition, ready, Some(&self.is_cancelled))?;
            if let Some(_in_driver) =
                exit::enter_driver().filter(|_| !self.is_cancelled.load(Relaxed))
            {
                slot.insert(Program::load(loader, definition, Some(ready))?)
                    .settle()?;
            }
        }
        Ok(())
    }
}

impl Library {
    /// The embedded programs that have no binary and are not yet loaded, and so would have to
    /// compile. If there is none, there is no wait worth showing.
    pub fn to_compile(&self) -> Result<Vec<&'static str>> {
        let mut names = Vec::new();
        for name in self.bundle.program_names() {
            let is_loaded = self.slot(name).try_lock().is_ok_and(|it| it.is_some());
            names.extend(
                (!is_loaded && self.loader.needs_source(&self.definition(name)?)).then_some(name),
            );
        }
        Ok(names)
    }

    /// Starts to load every embedded program in the background, and returns at once.
    ///
    /// Kernels can be taken meanwhile, and do not wait for their turn. With
    /// [`enable_helpers!`](crate::enable_helpers) the work runs on every core.
    pub fn prepare(&self) -> Result<Preparation> {
        self.prepare_only(self.bundle.program_names())
    }

    /// As [`prepare`](Self::prepare), for the programs `names`.
    pub fn prepare_only(
        &self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Preparation> {
        let mut state = State::default();
        for name in names {
            let definition = self.definition(name.as_ref())?;
            state.weights.1 += definition.record.weight;
            state.waiting.push((definition, self.slot(name.as_ref())));
        }
        state
            .waiting
            .sort_by_key(|it| (it.0.record.weight, Reverse(it.0.name.clone())));
        let total = state.waiting.len();
        let is_finished = total == 0;
        state.progress = Progress {
            done: 0,
            total,
            fraction: is_finished.into(),
            is_finished,
        };
        let queue = Arc::new(Queue {
            state: state.into(),
            waiting_callers: self.preparations.waiting_callers.clone(),
            ..Queue::default()
        });
        let mut queues = lock(&self.preparations.queues);
        queues.retain(|it| it.strong_count() > 0);
        queues.push(Arc::downgrade(&queue));
        drop(queues);

        exit::watch();
        let gains = self.loader.helpers().is_some() || self.loader.vendor.compiles_in_parallel;
        let threads = if gains && self.loader.may_load_side_by_side() {
            Helpers::count()
        } else {
            1
        };
        // Helpers that start in turn must get in line with the longest program first.
        let in_turn = self.loader.helpers().is_some() && self.loader.vendor.opens_contexts_in_turn;
        let start = |index: &usize| {
            let delay = Duration::from_millis(if in_turn { 5 * *index as u64 } else { 0 });
            let (queue, loader) = (queue.clone(), self.loader.clone());
            // Compilers recurse deeply.
            let builder = thread::Builder::new().stack_size(8 << 20);
            let work = move || {
                thread::sleep(delay);
                queue.work(&loader);
            };
            builder.spawn(work).is_ok()
        };
        if (0..threads.min(total)).filter(start).count() == 0 {
            queue.work(&self.loader);
        }
        Ok(Preparation(queue))
    }
}

/// The preparations of one library, which end with it.
#[derive(Default)]
pub(crate) struct Preparations {
    queues: Mutex<Vec<Weak<Queue>>>,
    waiting_callers: Arc<AtomicUsize>,
}

impl Preparations {
    /// Does `work`, for which a caller is waiting, while no further program starts behind it.
    pub fn ahead<T>(&self, work: impl FnOnce() -> T) -> T {
        self.waiting_callers.fetch_add(1, Relaxed);
        let done = work();
        self.waiting_callers.fetch_sub(1, Relaxed);
        done
    }
}

impl Drop for Preparations {
    fn drop(&mut self) {
        lock(&self.queues)
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|it| it.cancel());
    }
}
