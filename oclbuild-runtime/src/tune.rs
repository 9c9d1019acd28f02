//! Picks the quickest of several sets of defines on this device, and remembers the choice.

use std::sync::Mutex;
use std::time::Duration;

use oclbuild_core::cache::FileType;
use oclbuild_core::model::{Digest, Hasher, spell};
use opencl3::event::Event;

use crate::device::event_duration;
use crate::{Error, Library, Program, Result, lock, threads};

/// How often each candidate is timed, after a first run in which a driver may still compile.
const ROUNDS: usize = 5;

/// What [`Library::tune`] has chosen.
#[derive(Debug)]
#[non_exhaustive]
pub struct Tuned {
    /// The winner's program.
    pub program: Program,
    /// The winner's position among the candidates.
    pub index: usize,
    /// Each candidate's shortest time, or why it dropped out. It is empty where the winner came
    /// from the cache.
    pub trials: Vec<Result<Duration, String>>,
}

impl Library {
    /// The quickest of `candidates` on this device. Each is a list of defines with which the
    /// program `base` is [specialised](Self::specialize).
    ///
    /// `run` enqueues the work of one candidate on a queue with `CL_QUEUE_PROFILING_ENABLE`, and
    /// returns its events, whose times are added up. It is called several times for each. A
    /// candidate drops out if it does not compile, or if `run` returns an error, as it may for a
    /// wrong result.
    ///
    /// The winner is remembered in the cache for this `name`, source, list of candidates, device
    /// and driver, and `run` is then never called. Put into `name` whatever else decides the
    /// winner, such as the size of the problem. The library keeps its program as `name#index`.
    ///
    /// # Errors
    ///
    /// If there is no program `base`, or no candidate works.
    pub fn tune<C, K, V, E>(
        &self,
        name: &str,
        base: &str,
        candidates: &[C],
        mut run: impl FnMut(&Program, &C) -> Result<E, Box<dyn std::error::Error>>,
    ) -> Result<Tuned>
    where
        C: AsRef<[(K, V)]>,
        K: AsRef<str>,
        V: ToString + Clone,
        E: IntoIterator<Item = Event>,
    {
        let spelt = |(define, value): &(K, V)| (define.as_ref().to_owned(), spell(value.clone()));
        let lists = candidates.iter().map(C::as_ref);
        let tuning = Tuning {
            library: self,
            name,
            base,
            candidates: lists.map(|it| it.iter().map(spelt).collect()).collect(),
        };
        tuning.choose(&mut |program, index| {
            let events = run(program, &candidates[index]).map_err(|it| it.to_string())?;
            total_time(events.into_iter().collect())
        })
    }
}

/// Runs the program of the candidate at a position once, and gives its time.
type Timer<'a> = dyn FnMut(&Program, usize) -> Result<Duration, String> + 'a;

fn total_time(events: Vec<Event>) -> Result<Duration, String> {
    if events.is_empty() {
        return Err("its run returned no event".to_owned());
    }
    // Every event is waited for, so that a failed run leaves no work behind.
    let times = Vec::from_iter(events.iter().map(event_duration));
    let total = times.into_iter().sum::<Result<_>>();
    total.map_err(|error| match error.call() {
        Some(it) if it.code == opencl3::error_codes::CL_PROFILING_INFO_NOT_AVAILABLE => {
            "its queue was made without CL_QUEUE_PROFILING_ENABLE".to_owned()
        }
        _ => error.to_string(),
    })
}

/// One call of [`Library::tune`], without the caller's types.
struct Tuning<'a> {
    library: &'a Library,
    name: &'a str,
    base: &'a str,
    candidates: Vec<Vec<(String, String)>>,
}

impl Tuning<'_> {
    fn choose(&self, time: &mut Timer) -> Result<Tuned> {
        let (key, cache) = (self.key()?, self.library.loader.resolver().cache.ok());
        let stored = cache.and_then(|it| it.get(FileType::Tuning, &key).ok());
        if let Some(tuned) = stored.and_then(|it| self.remembered(&it)) {
            return Ok(tuned);
        }
        let tuned = self.compete(time)?;
        if let Some(cache) = cache {
            cache.put(FileType::Tuning, &key, tuned.index.to_string().as_bytes());
        }
        Ok(tuned)
    }

    /// The key under which the winner is stored. The keys of `base` cover its files, options,
    /// devices and drivers.
    fn key(&self) -> Result<Digest> {
        let (mut hasher, base) = (Hasher::new("tuning"), self.library.base(self.base)?);
        hasher.field("name", self.name);
        for (_, query) in self.library.loader.queries(&base)? {
            hasher.field("base", query.key.0);
        }
        for defines in &self.candidates {
            hasher.field("candidate", "");
            for (define, value) in defines {
                hasher.field("define", define).field("value", value);
            }
        }
        Ok(hasher.finish())
    }

    fn remembered(&self, entry: &[u8]) -> Option<Tuned> {
        let index = str::from_utf8(entry).ok()?.parse().ok();
        let index = index.filter(|it| *it < self.candidates.len())?;
        Some(Tuned {
            program: self.program(index).ok()?,
            index,
            trials: Vec::new(),
        })
    }

    fn name_of(&self, index: usize) -> String {
        format!("{}#{index}", self.name)
    }

    fn program(&self, index: usize) -> Result<Program> {
        let defines = self.candidates[index].iter().cloned();
        self.library
            .specialize(&self.name_of(index), self.base, defines)
    }

    /// The program of each candidate, made on several threads where the driver gains from that.
    fn programs(&self) -> Vec<Result<Program, String>> {
        let loader = &self.library.loader;
        let count = match loader.vendor.compiles_in_parallel && loader.may_load_side_by_side() {
            true => threads::for_driver().min(self.candidates.len()),
            false => 1,
        };
        let mut programs = vec![Err(String::new()); self.candidates.len()];
        let waiting = Mutex::new(programs.iter_mut().enumerate());
        let take = || lock(&waiting).next();
        threads::run(count, &|_| {
            while let Some((index, program)) = take() {
                *program = self.program(index).map_err(|it| it.to_string());
            }
        });
        programs
    }

    /// Times every candidate, and lets go of all but the quickest.
    fn compete(&self, time: &mut Timer) -> Result<Tuned> {
        let mut programs = self.programs();
        let untimed = |it: &Result<Program, String>| it.clone().map(|_| Duration::MAX);
        let mut trials = Vec::from_iter(programs.iter().map(untimed));
        // Taking turns spreads any drift of the device's clock over all candidates.
        for round in 0..=ROUNDS {
            for (index, (program, trial)) in programs.iter().zip(&mut trials).enumerate() {
                if let (Ok(program), &Ok(best)) = (program, &*trial) {
                    let shorter = |it| if round == 0 { best } else { best.min(it) };
                    *trial = time(program, index).map(shorter);
                }
            }
        }
        let shortest = trials.iter().flatten().min();
        let winner = shortest.and_then(|time| trials.iter().position(|it| *it == Ok(*time)));
        for index in (0..trials.len()).filter(|it| Some(*it) != winner) {
            self.library.remove(&self.name_of(index));
        }
        if let Some(index) = winner
            && let Ok(program) = programs.swap_remove(index)
        {
            return Ok(Tuned {
                program,
                index,
                trials,
            });
        }
        let cause = match trials.into_iter().find_map(Result::err) {
            Some(first) => format!("no candidate works; the first fails because {first}"),
            None => "there are no candidates".to_owned(),
        };
        let name = self.name.to_owned();
        Err(Error::Tuning { name, cause })
    }
}
