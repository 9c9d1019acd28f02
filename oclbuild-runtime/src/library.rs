//! Programs and kernels by name.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex};

use oclbuild_core::calls::Call;
use oclbuild_core::format::bundle;
use opencl3::kernel::Kernel;

use crate::definition::{Definition, Text};
use crate::error::nearest;
use crate::loader::{Found, Loader};
use crate::preparation::Preparations;
use crate::program::Slot;
use crate::{Bundle, Error, Program, Result, lock};

/// A bundle's programs for the devices of one context, and those made at run time.
pub struct Library {
    pub(crate) bundle: Bundle,
    /// The embedded programs that have been asked for, by name.
    embedded: Mutex<HashMap<String, Slot>>,
    /// The sources: the bundle's own, until a reload reads newer ones.
    pub(crate) sources: Mutex<Option<bundle::Bundle<'static>>>,
    /// The programs from `compile` and `specialize`, by name.
    pub(crate) made: Mutex<BTreeMap<String, Program>>,
    /// A lock for each name in `made`, so that two threads do not compile the same program.
    making: Mutex<HashMap<String, Arc<Mutex<()>>>>,
    /// The slices of embedded programs, by the names of the program and the kernel.
    pub(crate) slices: Mutex<HashMap<(String, String), Slot>>,
    pub(crate) preparations: Preparations,
    pub(crate) loader: Arc<Loader>,
}

impl Library {
    pub(crate) fn new(bundle: Bundle, loader: Loader) -> Self {
        Self {
            bundle,
            embedded: Mutex::default(),
            sources: Mutex::new(loader.bundle),
            made: Mutex::default(),
            making: Mutex::default(),
            slices: Mutex::default(),
            preparations: Preparations::default(),
            loader: Arc::new(loader),
        }
    }

    /// A fresh kernel. Only the program that holds it is loaded, and with no binary, only this
    /// kernel and what it reaches is compiled, where that is quicker.
    ///
    /// This looks in the embedded programs and in those from [`compile`](Self::compile). A name
    /// that several of them hold is an error; take such a kernel from its [`Program`].
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        self.program_of(name)?.kernel(name)
    }

    /// What [`kernel`](Self::kernel) takes the kernel `name` from: its program, or a slice of that
    /// with fewer kernels.
    pub fn program_of(&self, name: &str) -> Result<Program> {
        let sources = *lock(&self.sources);
        let mut holders = match sources {
            Some(sources) => sources.holders(name)?,
            None => Vec::new(),
        };
        for program in self.compiled_programs() {
            if program.kernel_names().any(|it| it == name) {
                holders.push(program.name().to_owned());
            }
        }
        match &holders[..] {
            [] => self.unexpected_holder(sources, name),
            [only] => self.holder(only, name),
            _ => Err(Error::AmbiguousKernel {
                name: name.to_owned(),
                programs: holders,
            }),
        }
    }

    /// The programs from [`Self::compile`].
    fn compiled_programs(&self) -> Vec<Program> {
        let is_compiled = |it: &&Program| matches!(it.definition().text, Text::Own(_));
        Vec::from_iter(lock(&self.made).values().filter(is_compiled).cloned())
    }

    /// The program that has `kernel` although the build expected no device to get it, because it
    /// lies under a macro that compilers do not usually define. Only the driver can tell.
    fn unexpected_holder(
        &self,
        sources: Option<bundle::Bundle<'static>>,
        kernel: &str,
    ) -> Result<Program> {
        let names = sources.map(|it| it.unexpected_holders(kernel));
        let mut first_error = None;
        for name in names.transpose()?.unwrap_or_default() {
            let program = self.program(&name);
            match program.and_then(|it| it.kernel(kernel).map(|_| it)) {
                Ok(program) => return Ok(program),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        Err(first_error.unwrap_or_else(|| {
            let compiled = self.compiled_programs();
            let mut known = Vec::from_iter(compiled.iter().flat_map(Program::kernel_names));
            if let Some(sources) = sources {
                sources.kernel_names().for_each(|it| known.push(it));
            }
            Error::UnknownKernel {
                name: kernel.to_owned(),
                nearest: nearest(kernel, known.into_iter()),
            }
        }))
    }

    /// The program `name`, which is loaded once and then shared.
    pub fn program(&self, name: &str) -> Result<Program> {
        let made = lock(&self.made).get(name).cloned();
        let loaded = made.or_else(|| self.loaded(name));
        loaded.map_or_else(|| self.load(self.definition(name)?, None), Ok)
    }

    /// The names of all programs, embedded or made at run time, sorted.
    pub fn program_names(&self) -> impl Iterator<Item = String> + use<> {
        let mut names: BTreeSet<_> = lock(&self.made).keys().cloned().collect();
        names.extend(self.bundle.program_names().map(str::to_owned));
        names.into_iter()
    }

    /// Makes the program `name` from `source`, or takes it from the cache. It replaces an earlier
    /// program that was made under this name.
    ///
    /// Includes are looked up among the bundle's files. One that is not there is left to the
    /// driver and its `-I` options, and the program is then not cached. `options` go to the driver
    /// as they are, after `-cl-std=CL1.2` unless they name a version.
    pub fn compile(&self, name: &str, source: &str, options: &str) -> Result<Program> {
        let sources = *lock(&self.sources);
        let program = self.make(Definition::from_text(name, source, options, sources)?)?;
        match program.definition().reads_files {
            true if self.loader.records.is_some() => {
                log::warn!("not recording `{name}`: the driver reads files for it")
            }
            _ => self.record(Call::Compile {
                name,
                source,
                options,
            }),
        }
        Ok(program)
    }

    /// Lets go of the program `name`, and says whether it was loaded. One made at run time is
    /// forgotten; an embedded one is loaded again when it is next asked for. Kernels and
    /// [`Program`] values that are already out stay valid.
    pub fn remove(&self, name: &str) -> bool {
        lock(&self.making).remove(name);
        let mut slots = Vec::from_iter(lock(&self.embedded).remove(name));
        let is_its_slice = |(program, _): &(String, String), _: &mut Slot| program == name;
        slots.extend(lock(&self.slices).extract_if(is_its_slice).map(|it| it.1));
        let made = lock(&self.made).remove(name);
        made.is_some() || slots.iter().any(|it| lock(it).is_some())
    }

    /// Stores a finished binary of every program that has none, and returns how many it stored.
    ///
    /// A first start fills the cache only where that is free. This pays the rest on purpose: on
    /// PoCL several times the compile, on NVIDIA a second pass from PTX to machine code. Call it
    /// from an installer or an idle moment. With no usable cache it does nothing.
    pub fn warm(&self) -> Result<usize> {
        let made = Vec::from_iter(lock(&self.made).values().cloned());
        // One program's error does not keep the others from being stored.
        let mut outcomes = Vec::new();
        for name in self.bundle.program_names() {
            outcomes.push(self.definition(name).and_then(|it| self.loader.warm(&it)));
        }
        outcomes.extend(made.iter().map(|it| self.loader.warm(it.definition())));
        outcomes.into_iter().sum()
    }

    pub(crate) fn definition(&self, name: &str) -> Result<Definition> {
        let sources = *lock(&self.sources);
        self.definition_in(sources, name)
    }

    pub(crate) fn slot(&self, name: &str) -> Slot {
        lock(&self.embedded)
            .entry(name.to_owned())
            .or_default()
            .clone()
    }

    /// The embedded program `name` if it is loaded. This waits for a thread that is loading it.
    pub(crate) fn loaded(&self, name: &str) -> Option<Program> {
        let slot = lock(&self.embedded).get(name).cloned()?;
        lock(&slot).clone()
    }

    /// Loads an embedded program, unless another thread has.
    pub(crate) fn load(&self, definition: Definition, found: Option<Found>) -> Result<Program> {
        let slot = self.slot(&definition.name);
        let slot = &mut *lock(&slot);
        if let Some(program) = slot {
            return Ok(program.clone());
        }
        Ok(slot.insert(self.load_now(definition, found)?).clone())
    }

    /// Loads a program for a caller who is waiting, ahead of any preparation.
    fn load_now(&self, definition: Definition, found: Option<Found>) -> Result<Program> {
        let load = || Program::load(&self.loader, definition, found);
        self.preparations.with_priority(load)
    }

    /// Loads a program that was defined at run time, unless the same one has that name already.
    pub(crate) fn make(&self, definition: Definition) -> Result<Program> {
        let name = definition.name.clone();
        if let Some(contents) = self.loader.bundle
            && contents.program(&name)?.is_some()
        {
            return Err(Error::NameTaken(name));
        }
        let turn = lock(&self.making).entry(name.clone()).or_default().clone();
        let _turn = lock(&turn);
        let earlier = lock(&self.made).get(&name).cloned();
        if let Some(same) = earlier
            .filter(|it| it.definition().record == definition.record && !definition.reads_files)
        {
            return Ok(same);
        }
        let program = self.load_now(definition, None)?;
        lock(&self.made).insert(name, program.clone());
        Ok(program)
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Library");
        fields
            .field("devices", &self.loader.device_names())
            .finish_non_exhaustive()
    }
}
