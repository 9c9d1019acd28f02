//! Loads all programs at once, in the way that suits the driver.

use std::sync::{Arc, mpsc};
use std::thread;

use crate::definition::Definition;
use crate::loader::Found;
use crate::{Error, Library, Result, threads};

/// How many unpacked programs may wait for the driver. With few, every load would have to wake the
/// thread that unpacks.
const READ_AHEAD: usize = 64;

impl Library {
    /// Loads every embedded program now, as fast as the driver allows. Programs whose `requires`
    /// no device meets are skipped. If one fails the others are still loaded.
    pub fn preload(&self) -> Result<()> {
        let mut names = Vec::from_iter(self.bundle.program_names());
        names.retain(|name| self.loaded(name).is_none());
        let loader = &self.loader;
        if loader.helpers().is_some() && !self.to_compile()?.is_empty() {
            self.prepare_only(names)?.wait()
        } else if names.len() > 1
            && loader.vendor.loads_in_parallel
            && loader.may_load_side_by_side()
        {
            let definitions = names.iter().map(|name| self.definition(name));
            self.load_side_by_side(definitions.collect::<Result<_>>()?)
        } else {
            self.load_in_turn(&names)
        }
    }

    fn load_side_by_side(&self, definitions: Vec<Definition>) -> Result<()> {
        if definitions.is_empty() {
            return Ok(());
        }
        // The caller is waiting, so this queue gives way to nobody.
        let queue = self.queue(definitions, Arc::default());
        self.preparations
            .with_priority(|| queue.run(&self.loader, threads::for_driver()));
        queue.wait()
    }

    /// Hands binaries to the driver on this thread only. Programs that have none are compiled
    /// afterwards on several threads, if the driver gains from that.
    fn load_in_turn(&self, names: &[&str]) -> Result<()> {
        let (mut to_compile, mut outcome) = (Vec::new(), Ok(()));
        self.read_ahead(names, &mut |unpacked| {
            let loaded = unpacked.and_then(|(definition, found)| {
                if found.needs_source() && self.loader.vendor.compiles_in_parallel {
                    to_compile.push(definition);
                    return Ok(());
                }
                self.load(definition, Some(found)).map(drop)
            });
            if outcome.is_ok() && !matches!(loaded, Err(Error::Unsupported { .. })) {
                outcome = loaded;
            }
        });
        outcome.and(self.load_side_by_side(to_compile))
    }

    /// Calls `load` on this thread for each of `names`, while another thread unpacks the next ones.
    fn read_ahead(&self, names: &[&str], load: &mut dyn FnMut(Result<(Definition, Found)>)) {
        let Some((first, rest)) = names.split_first() else {
            return;
        };
        let unpack = |name: &str| {
            let definition = self.definition(name)?;
            let found = self.loader.look_up(&definition, &[])?;
            Ok((definition, found))
        };
        let (sender, receiver) = mpsc::sync_channel(READ_AHEAD);
        thread::scope(|scope| {
            let work = move || rest.iter().all(|name| sender.send(unpack(name)).is_ok());
            let has_thread =
                !rest.is_empty() && thread::Builder::new().spawn_scoped(scope, work).is_ok();
            load(unpack(first));
            match has_thread {
                true => receiver.iter().for_each(load),
                false => rest.iter().for_each(|name| load(unpack(name))),
            }
        });
    }
}
