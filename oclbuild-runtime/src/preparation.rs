//! Loads programs in the background, with progress that an application can show.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use crate::definition::Definition;
use crate::helpers::Helpers;
use crate::queue::Queue;
use crate::{Library, Progress, Result, exit, lock, threads};

/// Programs that are being loaded in the background. The work goes on if this is dropped, and
/// stops when its library is.
pub struct Preparation(Arc<Queue>);

impl Preparation {
    /// How far it has got.
    pub fn progress(&self) -> Progress {
        self.0.progress()
    }

    /// Waits until it gets further, but no longer than `limit`, and says how far it has then got.
    pub fn next_progress(&self, limit: Duration) -> Progress {
        self.0.next_progress(limit)
    }

    /// Stops it. What is loaded stays loaded, and the rest is loaded when it is asked for.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Waits until it has ended, and returns the first error of any program.
    pub fn wait(self) -> Result<()> {
        self.0.wait()
    }
}

impl std::fmt::Debug for Preparation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Preparation")
            .field(&self.progress())
            .finish()
    }
}

impl Library {
    /// The embedded programs that have no binary and are not yet loaded, and so would have to
    /// compile. If there is none, there is no wait worth showing.
    pub fn to_compile(&self) -> Result<Vec<&'static str>> {
        let mut names = Vec::new();
        for name in self.bundle.program_names() {
            // A slot that is locked is still being filled.
            let is_loaded = self.slot(name).try_lock().is_ok_and(|it| it.is_some());
            if !is_loaded && self.loader.needs_source(&self.definition(name)?) {
                names.push(name);
            }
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
        let mut definitions = Vec::new();
        for name in names {
            definitions.push(self.definition(name.as_ref())?);
        }
        Ok(self.start(definitions))
    }

    fn start(&self, definitions: Vec<Definition>) -> Preparation {
        let urgent_callers = self.preparations.urgent_callers.clone();
        let queue = Arc::new(self.queue(definitions, urgent_callers));
        self.preparations.add(&queue);
        exit::watch();

        let loader = &self.loader;
        let threads_help = loader.helpers().is_some() || loader.vendor.compiles_in_parallel;
        let count = match threads_help && loader.may_load_side_by_side() {
            true => Helpers::count(),
            false => 1,
        };
        let (own_queue, own_loader) = (queue.clone(), loader.clone());
        let in_background = threads::builder().spawn(move || {
            own_queue.run(&own_loader, count);
            // If the library is gone, this releases the context.
            exit::release(own_loader);
        });
        if in_background.is_err() {
            queue.run(loader, 1);
        }
        Preparation(queue)
    }

    /// A queue that loads `definitions` into this library.
    pub(crate) fn queue(
        &self,
        definitions: Vec<Definition>,
        urgent_callers: Arc<AtomicUsize>,
    ) -> Queue {
        let mut programs = Vec::new();
        for definition in definitions {
            let slot = self.slot(&definition.name);
            programs.push((definition, slot));
        }
        Queue::new(programs, urgent_callers)
    }
}

/// The preparations of one library, which end with it.
#[derive(Default)]
pub(crate) struct Preparations {
    queues: Mutex<Vec<Weak<Queue>>>,
    /// The number of calls of [`Self::with_priority`] that are under way.
    urgent_callers: Arc<AtomicUsize>,
}

impl Preparations {
    fn add(&self, queue: &Arc<Queue>) {
        let mut queues = lock(&self.queues);
        queues.retain(|it| it.strong_count() > 0);
        queues.push(Arc::downgrade(queue));
    }

    /// Does `work`, for which a caller is waiting. Meanwhile no preparation starts another program.
    pub fn with_priority<T>(&self, work: impl FnOnce() -> T) -> T {
        self.urgent_callers.fetch_add(1, Relaxed);
        let done = work();
        self.urgent_callers.fetch_sub(1, Relaxed);
        done
    }
}

impl Drop for Preparations {
    fn drop(&mut self) {
        for queue in lock(&self.queues).iter().filter_map(Weak::upgrade) {
            queue.cancel();
        }
    }
}
