//! Keeps workers for reuse, and decides when to start another.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::Duration;

use oclbuild_core::Environment;
use oclbuild_core::compile::CompileError;
use oclbuild_core::model::Digest;

use crate::process::{Limit, Setup, Worker, cannot_run};
use crate::protocol::{Answer, Request};
use crate::scratch::Scratch;

/// Nobody waits longer than this for a turn, so a start that hangs holds up no other.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// A place in line, for a driver that opens one context at a time. If 16 workers start together on
/// such a driver, each is ready only when nearly all are. So they start one after another: the
/// first compiles while the second opens its context, and few jobs never need the later ones.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    /// The lowest goes first.
    rank: usize,
    device: Digest,
}

#[derive(Default)]
struct State {
    /// The workers that have no request, oldest first.
    idle: Vec<Worker>,
    /// The ranks of the turns that are in line.
    waiting: Vec<usize>,
    /// The number of workers that are opening a context for a turn.
    starting: usize,
    /// The number of turns given out so far.
    turns: usize,
    /// For each device that has refused a context, whether it granted one to a lone worker.
    exclusive: HashMap<Digest, bool>,
}

pub(super) struct Pool {
    most_idle: usize,
    state: Mutex<State>,
    changed: Condvar,
    /// Locked for reading by compiles that run side by side, and for writing by one that must be
    /// the only one on its device.
    exclusive_access: RwLock<()>,
    pub environment: Environment,
    // Last, so that the workers end before their folders go.
    pub scratch: Scratch,
}

impl Pool {
    pub fn new(most_idle: usize, scratch: Scratch, environment: Environment) -> Self {
        Self {
            most_idle,
            state: Mutex::default(),
            changed: Condvar::new(),
            exclusive_access: RwLock::default(),
            environment,
            scratch,
        }
    }

    /// Locks the state. Those in line are woken, and look at it again once it is unlocked.
    fn state(&self) -> MutexGuard<'_, State> {
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        self.changed.notify_all();
        state
    }

    /// The next place in line for `device`. A request that can be cancelled is background work, and
    /// goes after all that cannot.
    pub fn turn(&self, device: Digest, limit: Limit) -> Turn {
        let mut state = self.state();
        state.turns += 1;
        Turn {
            rank: state.turns + limit.is_cancelled.map_or(0, |_| usize::MAX / 2),
            device,
        }
    }

    /// An idle worker with `setup`, or a new one. With a `turn`, this first waits until it is at
    /// the front of the line and either a worker is idle or no other is starting.
    fn take(
        &self,
        setup: &Setup,
        turn: Option<Turn>,
        limit: Limit,
    ) -> Result<Worker, CompileError> {
        let reusable = |state: &State| state.idle.iter().position(|it| it.setup == *setup);
        let mut state = self.state();
        if let Some(Turn { rank, .. }) = turn {
            state.waiting.push(rank);
            let must_wait = |it: &mut State| {
                it.waiting.iter().min() != Some(&rank) || it.starting > 0 && reusable(it).is_none()
            };
            let waited = self
                .changed
                .wait_timeout_while(state, LONGEST_WAIT, must_wait);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
            state.waiting.retain(|it| *it != rank);
            self.changed.notify_all();
        }
        let reused = reusable(&state).map(|at| state.idle.remove(at));
        let is_ready = |it: &Worker| it.has_context;
        let unopened = turn.filter(|_| !reused.as_ref().is_some_and(is_ready));
        state.starting += usize::from(unopened.is_some());
        drop(state);
        let start = || Worker::start(setup.clone(), self.scratch.path(), &self.environment);
        let worker = reused.map_or_else(start, Ok).map_err(cannot_run);
        let Some(Turn { device, .. }) = unopened else {
            return worker;
        };
        let opened = worker.and_then(|mut worker| {
            worker.has_context = true;
            // If there is no context, the first program meets that again and reports it.
            worker.ask(&Request::Open(device), limit).map(|_| worker)
        });
        self.state().starting -= 1;
        opened
    }

    /// Has a worker with `setup` carry out `request`.
    ///
    /// A GPU in exclusive mode grants only one context. So when a device first refuses one, all
    /// other workers are ended and the request is tried again. If that works, the device's later
    /// requests run one at a time; if not, its refusals are passed on from then on.
    pub fn ask(
        &self,
        setup: &Setup,
        turn: Option<Turn>,
        request: &Request,
        limit: Limit,
    ) -> Answer {
        let ask = || {
            let mut worker = self.take(setup, turn, limit)?;
            let answer = worker.ask(request, limit)?;
            self.put_back(worker);
            answer
        };
        let Request::Compile(device, _) = request else {
            return ask();
        };
        let is_refusal = |answer: &Answer| matches!(answer, Err(CompileError::NoContext(_)));
        let is_exclusive = || self.state().exclusive.get(device).copied();
        if is_exclusive() != Some(true) {
            let _shared = self.exclusive_access.read();
            let answer = ask();
            if !is_refusal(&answer) || is_exclusive() == Some(false) {
                return answer;
            }
        }
        let _alone = self.exclusive_access.write();
        if is_exclusive() == Some(true) {
            let answer = ask();
            if !is_refusal(&answer) {
                return answer;
            }
        }
        let idle = std::mem::take(&mut self.state().idle);
        drop(idle);
        let answer = ask();
        self.state().exclusive.insert(*device, !is_refusal(&answer));
        answer
    }

    fn put_back(&self, worker: Worker) {
        let mut state = self.state();
        state.idle.push(worker);
        // Each holds a context, and on a GPU hundreds of megabytes with it.
        let surplus = (state.idle.len() > self.most_idle).then(|| state.idle.remove(0));
        drop(state);
        drop(surplus);
    }

    /// Ends the idle workers, unless someone is in line for one.
    pub fn dismiss(&self) {
        let _shared = self.exclusive_access.read();
        let mut state = self.state();
        if state.waiting.is_empty() {
            let mut idle = std::mem::take(&mut state.idle);
            drop(state);
            // All at once, since each takes its time to die.
            idle.iter_mut().for_each(Worker::kill);
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.dismiss();
    }
}
