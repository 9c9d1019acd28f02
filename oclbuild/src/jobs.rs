//! Runs work in parallel, on no more cores than Cargo or the user grants.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, mpsc};
use std::thread;

use jobserver::{Acquired, Client};

/// A source of job tokens. This process has one to begin with, and asks for the others.
#[derive(Clone)]
pub struct Jobs {
    client: Option<Client>,
    most: usize,
}

impl Jobs {
    /// Up to `count` jobs at once, or one for each core.
    pub fn new(count: Option<usize>) -> Self {
        let cores = || thread::available_parallelism().map_or(1, usize::from);
        let most = count.unwrap_or_else(cores).max(1);
        let client = Client::new(most - 1).ok();
        Self { client, most }
    }

    /// Up to `count` jobs at once, as Cargo's jobserver allows.
    pub(crate) fn from_cargo(count: Option<usize>) -> Self {
        static CARGO: OnceLock<Option<Client>> = OnceLock::new();
        // SAFETY: Cargo passes a build script the descriptors that its environment names, and
        // `from_env` duplicates rather than takes them.
        let inherited = CARGO.get_or_init(|| unsafe { Client::from_env() });
        let own = Self::new(count);
        Self {
            client: inherited.clone().or(own.client),
            most: own.most,
        }
    }

    /// The most jobs that can run at once.
    pub fn most(&self) -> usize {
        self.most
    }

    /// The result of `work` on each of `items`, which are started in order.
    pub fn map<T: Sync, R: Send>(&self, items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
        const NO_PANIC: &str = "nothing panics under this lock";
        let results: Vec<_> = items.iter().map(|_| Mutex::new(None)).collect();
        self.for_each_index(items.len(), &|index| {
            let result = work(&items[index]);
            *results[index].lock().expect(NO_PANIC) = Some(result);
        });
        let take = |slot: Mutex<_>| slot.into_inner().expect(NO_PANIC);
        results.into_iter().filter_map(take).collect()
    }

    /// Calls `work` with each index below `count`. This thread starts at once, and one more joins it
    /// for each token that the jobserver grants. All of them take indices from one counter.
    fn for_each_index(&self, count: usize, work: &(dyn Fn(usize) + Sync)) {
        let next = AtomicUsize::new(0);
        let lane = || {
            let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            indices.take_while(|&index| index < count).for_each(work);
        };
        let further = self.most.min(count).saturating_sub(1);
        let (sender, tokens) = mpsc::channel::<Acquired>();
        let client = self.client.clone().filter(|_| further > 0);
        let forward = move |token: std::io::Result<_>| drop(token.map(|it| sender.send(it)));
        let Some(Ok(helper)) = client.map(|it| it.into_helper_thread(forward)) else {
            return lane();
        };
        (0..further).for_each(|_| helper.request_token());
        thread::scope(|scope| {
            scope.spawn(move || {
                for token in tokens {
                    let builder = thread::Builder::new().stack_size(8 << 20);
                    let _ = builder.spawn_scoped(scope, move || {
                        lane();
                        drop(token);
                    });
                }
            });
            // Dropping the helper, here or in a panic, ends the loop above.
            let _helper = helper;
            lane();
        });
    }
}
