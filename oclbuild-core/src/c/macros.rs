//! The macros of a program. A name has a history rather than a meaning: each `#define` and `#undef`
//! is kept with its place and with the devices that reach it.
//!
//! ```c
//! #define REAL float      // event 1, for every device
//! #ifdef cl_khr_fp64
//! #undef REAL             // event 2, for devices with the extension
//! #define REAL double     // event 3, for the same
//! #endif
//! ```
//!
//! To expand `REAL` after this, the events are tried from the last. Asking whether a device reaches
//! event 3 splits the devices into two cases, and the other one falls back to event 1.

use std::cell::Cell;
use std::sync::Arc;

use super::lexer::{Lexeme, TokenKind};
use super::logic::{Case, Condition, Logic};

/// One `#define`.
#[derive(Debug)]
pub struct Macro {
    /// Its name.
    pub name: Lexeme,
    /// Its parameters, if it is function-like. A `...` is listed as `__VA_ARGS__`.
    pub parameters: Option<Vec<Arc<str>>>,
    /// Whether its last parameter takes all further arguments.
    pub is_variadic: bool,
    /// What it is replaced by.
    pub body: Arc<[Lexeme]>,
    /// Whether the body holds `__has_include`. We must answer that, since the driver sees no files.
    pub asks_for_files: bool,
    pub(super) reach: std::sync::OnceLock<super::reach::Summary>,
}

/// Whether `words` hold `__has_include` or `__has_include_next`.
pub(super) fn asks_for_files(words: &[Lexeme]) -> bool {
    words.iter().any(|it| it.text.starts_with("__has_include"))
}

impl Macro {
    /// Reads what follows `#define`. A malformed definition is for the device to report.
    pub(super) fn read(operand: &[Lexeme]) -> Option<Self> {
        let (name, mut body) = operand.split_first()?;
        let (mut parameters, mut is_variadic) = (None, false);
        if body
            .first()
            .is_some_and(|it| it.symbol == b'(' && !it.is_spaced)
        {
            let close = body.iter().position(|it| it.symbol == b')')?;
            let list = body[1..close].split(|it| it.symbol == b',');
            let spell = |it: &Lexeme| match it.kind {
                TokenKind::Word => it.text.clone(),
                _ => "__VA_ARGS__".into(),
            };
            parameters = Some(list.filter_map(<[_]>::first).map(spell).collect());
            is_variadic = body[close - 1].is("...");
            body = &body[close + 1..];
        }
        (name.kind == TokenKind::Word).then(|| Self {
            name: name.clone(),
            parameters,
            is_variadic,
            body: body.into(),
            asks_for_files: asks_for_files(body),
            reach: std::sync::OnceLock::new(),
        })
    }

    /// The position of the parameter that `word` names.
    pub(super) fn parameter(&self, word: &Lexeme) -> Option<usize> {
        let parameters = self
            .parameters
            .as_ref()
            .filter(|_| word.kind == TokenKind::Word)?;
        parameters.iter().position(|it| *it == word.text)
    }

    /// Whether `other` has the same parameters and the same tokens.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.body.iter(), other.body.iter());
        self.parameters == other.parameters && ours.map(|it| &it.text).eq(theirs.map(|it| &it.text))
    }
}

/// What a directive does to a name.
pub(super) enum Change {
    Define(Arc<Macro>),
    Undefine,
    /// `pop_macro`: the name means what it did when its history had this many events.
    Restore(usize),
}

/// One change to a name, and the devices that reach it.
pub(super) struct Event {
    /// The number of stretches of code that come before it.
    time: usize,
    pub devices: Condition,
    pub change: Change,
}

/// All that a program does to one name.
pub(super) struct History {
    pub name: Arc<str>,
    pub events: Vec<Event>,
    /// For each `push_macro` that is not yet popped, its devices and the number of events then.
    pushed: Vec<(Condition, usize)>,
    /// Whether it is being expanded, and so must not be expanded again.
    pub is_open: Cell<bool>,
}

impl History {
    /// The event that is in force at `time` in this case, counted from 1, or 0 if the program has
    /// left the name to the device.
    pub fn in_force(&self, time: usize, case: &mut Case) -> usize {
        let mut count = match self.events.last() {
            Some(last) if last.time <= time => self.events.len(),
            _ => self.events.partition_point(|it| it.time <= time),
        };
        while count > 0 {
            let event = &self.events[count - 1];
            count = match event.change {
                _ if !case.holds(event.devices) => count - 1,
                Change::Restore(earlier) => earlier,
                _ => break,
            };
        }
        count
    }

    /// The definition that [`Self::in_force`] has found, if it found one.
    pub fn definition(&self, event: usize) -> Option<&Arc<Macro>> {
        match &self.events.get(event.checked_sub(1)?)?.change {
            Change::Define(definition) => Some(definition),
            _ => None,
        }
    }

    /// Of `devices`, those on which the name is now defined, and those on which the program has
    /// left it to the compiler.
    fn split(&self, devices: Condition, logic: &Logic) -> [Condition; 2] {
        let [mut defined, mut untouched] = [Condition::NEVER; 2];
        // The devices that a `pop_macro` sends back to an earlier event are followed afterwards.
        let (mut next, mut restored) = (Some((self.events.len(), devices)), Vec::new());
        while let Some((count, mut devices)) = next {
            for event in self.events[..count].iter().rev() {
                let reached = logic.and(devices, event.devices);
                match event.change {
                    Change::Define(_) => defined = logic.or(defined, reached),
                    Change::Restore(earlier) if reached != Condition::NEVER => {
                        restored.push((earlier, reached));
                    }
                    _ => {}
                }
                devices = logic.without(devices, reached);
                if devices == Condition::NEVER {
                    break;
                }
            }
            untouched = logic.or(untouched, devices);
            next = restored.pop();
        }
        [defined, untouched]
    }
}

/// Build scripts run unoptimised, where a `HashMap` would take most of the time of reading a
/// program. The lexer has hashed each word already, so a plain table of buckets serves.
const BUCKETS: usize = 2048;

/// The histories of all names that a program defines or undefines.
pub struct Macros {
    buckets: Vec<Vec<usize>>,
    pub(super) histories: Vec<History>,
}

impl Default for Macros {
    fn default() -> Self {
        Self {
            buckets: vec![Vec::new(); BUCKETS],
            histories: Vec::new(),
        }
    }
}

impl Macros {
    /// The position in `histories` of the word with this hash and spelling.
    #[allow(
        clippy::manual_find,
        reason = "this is hot, and iterators are slow when unoptimised"
    )]
    pub(super) fn find(&self, hash: u16, name: &[u8]) -> Option<usize> {
        for &index in &self.buckets[hash as usize % BUCKETS] {
            if self.histories[index].name.as_bytes() == name {
                return Some(index);
            }
        }
        None
    }

    pub(super) fn history(&self, name: &Lexeme) -> Option<&History> {
        Some(&self.histories[self.find(name.hash, name.text.as_bytes())?])
    }

    fn entry(&mut self, name: &Lexeme) -> &mut History {
        let index = self.find(name.hash, name.text.as_bytes());
        let index = index.unwrap_or_else(|| {
            self.buckets[name.hash as usize % BUCKETS].push(self.histories.len());
            self.histories.push(History {
                name: name.text.clone(),
                events: Vec::new(),
                pushed: Vec::new(),
                is_open: Cell::new(false),
            });
            self.histories.len() - 1
        });
        &mut self.histories[index]
    }

    /// Whether the program defines or undefines `name` anywhere.
    pub fn mentions(&self, name: &Lexeme) -> bool {
        self.history(name).is_some()
    }

    /// Whether a plausible device gets a definition of `name` that has no parameters.
    pub fn replaces(&self, name: &Lexeme, logic: &Logic) -> bool {
        let mut events = self.history(name).into_iter().flat_map(|it| &it.events);
        events.any(|it| {
            matches!(&it.change, Change::Define(definition) if definition.parameters.is_none())
                && logic.is_plausible(it.devices)
        })
    }

    /// Adds an event, and returns its number as [`History::in_force`] counts.
    pub(super) fn record(
        &mut self,
        name: &Lexeme,
        time: usize,
        devices: Condition,
        change: Change,
    ) -> usize {
        let events = &mut self.entry(name).events;
        events.push(Event {
            time,
            devices,
            change,
        });
        events.len()
    }

    /// Carries out a `#pragma push_macro` that `devices` reach.
    pub(super) fn push(&mut self, name: &Lexeme, devices: Condition) {
        let history = self.entry(name);
        history.pushed.push((devices, history.events.len()));
    }

    /// Carries out a `#pragma pop_macro`. Each device goes back to its own latest push.
    pub(super) fn pop(
        &mut self,
        name: &Lexeme,
        time: usize,
        mut devices: Condition,
        logic: &Logic,
    ) {
        let history = self.entry(name);
        for (pushers, count) in history.pushed.iter_mut().rev() {
            let popped = logic.and(*pushers, devices);
            (*pushers, devices) = (
                logic.without(*pushers, popped),
                logic.without(devices, popped),
            );
            history
                .events
                .extend((popped != Condition::NEVER).then_some(Event {
                    time,
                    devices: popped,
                    change: Change::Restore(*count),
                }));
        }
        history.pushed.retain(|it| it.0 != Condition::NEVER);
    }

    /// Of `devices`, those on which `name` is now defined. `by_device` gives the devices whose
    /// compiler defines it, and is asked only if that matters.
    pub(super) fn defined(
        &self,
        name: &Lexeme,
        devices: Condition,
        logic: &Logic,
        by_device: impl FnOnce() -> Condition,
    ) -> Condition {
        let split = |it: &History| it.split(devices, logic);
        match self
            .history(name)
            .map_or([Condition::NEVER, devices], split)
        {
            [defined, Condition::NEVER] => defined,
            [defined, untouched] => logic.or(defined, logic.and(untouched, by_device())),
        }
    }
}
