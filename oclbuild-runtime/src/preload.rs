//! Loads all programs at once, in the way that suits the driver.

use std::cmp::Reverse;
use std::sync::{Mutex, mpsc};
use std::thread;

use crate::definition::Definition;
use crate::loader::Prepared;
use crate::{Error, Library, Result, lock};

/// More threads than this only queue for the driver's locks.
const MAX_THREADS: usize = 8;
/// Programs that wait unpacked for the driver. When all places are full, each load has to wake the
/// thread that unpacks.
const READ_AHEAD: usize = 64;

impl Library {
    /// Loads every embedded program now, as fast as the driver allows. Programs whose `requires`
    /// no device meets are skipped. If one fails the others are still loaded.
    pub fn preload(&self) -> Result<()> {
        let names = self
            .bundle
            .program_names()
            .filter(|name| self.loaded(name).is_none());
        let names: Vec<_> = names.collect();
        if self.loader.helpers().is_some() && !self.to_compile()?.is_empty() {
            return self.prepare_only(names)?.wait();
        }
        let failure = Mutex::new(None);
        let note = |result: Result<()>| match result {
            Ok(()) | Err(Error::Unsupported { .. }) => {}
            Err(error) => drop(lock(&failure).get_or_insert(error)),
        };
        let load = |definition| note(self.load(definition, None).and_then(|it| it.settle()));
        let vendor = self.loader.vendor;
        if names.len() > 1 && vendor.loads_in_parallel && self.loader.may_load_side_by_side() {
            let definitions = names.iter().map(|name| self.definition(name));
            side_by_side(definitions.collect::<Result<_>>()?, load);
        } else {
            let prepare = |name| {
                let definition = self.definition(name)?;
                Ok((self.loader.prepare(&definition, &Vec::new())?, definition))
            };
            let mut to_compile = Vec::new();
            read_ahead(
                &names,
                prepare,
                |prepared: Result<(Prepared, _)>| match prepared {
                    Ok((prepared, definition))
                        if prepared.need_source() && vendor.compiles_in_parallel =>
                    {
                        to_compile.push(definition);
                    }
                    _ => note(prepared.and_then(|(prepared, definition)| {
                        self.load(definition, Some(prepared)).map(drop)
                    })),
                },
            );
            side_by_side(to_compile, load);
        }
        lock(&failure).take().map_or(Ok(()), Err)
    }
}

/// Loads on several threads, largest first so that no thread is left with a long one at the end.
fn side_by_side(mut definitions: Vec<Definition>, load: impl Fn(Definition) + Sync) {
    definitions.sort_by_cached_key(|definition| Reverse(definition.record.weight));
    on_threads(definitions, load);
}

/// Calls `load` on each of `items`, with a thread for each core.
pub(crate) fn on_threads<T: Send>(items: Vec<T>, load: impl Fn(T) + Sync) {
    if items.is_empty() {
        return;
    }
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let threads = cores.min(MAX_THREADS).min(items.len());
    let items = Mutex::new(items.into_iter());
    let work = || std::iter::from_fn(|| lock(&items).next()).for_each(&load);
    thread::scope(|scope| {
        for _ in 1..threads {
            // Compilers recurse deeply. If no thread is to be had, this one does it all.
            let _ = thread::Builder::new()
                .stack_size(8 << 20)
                .spawn_scoped(scope, work);
        }
        work();
    });
}

/// Keeps the driver on this thread, and does our share for the next programs on another.
fn read_ahead<'a, T: Send>(
    names: &[&'a str],
    prepare: impl Fn(&'a str) -> T + Sync,
    mut load: impl FnMut(T),
) {
    let Some((first, rest)) = names.split_first() else {
        return;
    };
    let (sender, receiver) = mpsc::sync_channel(READ_AHEAD);
    let prepare = &prepare;
    thread::scope(|scope| {
        let work = move || {
            rest.iter()
                .try_for_each(|name| sender.send(prepare(name)).ok())
        };
        let helper = (!rest.is_empty()).then(|| thread::Builder::new().spawn_scoped(scope, work));
        load(prepare(first));
        match helper {
            Some(Ok(_)) => receiver.iter().for_each(load),
            _ => rest.iter().map(|name| prepare(name)).for_each(load),
        }
    });
}
