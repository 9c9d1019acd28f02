//! Programs and kernels by name.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex};

use oclbuild_core::calls::Call;
use oclbuild_core::format::bundle;
use opencl3::kernel::Kernel;

use crate::definition::{Definition, Text};
use crate::error::nearest;
use crate::loader::{Loader, Prepared};
use crate::preparation::Preparations;
use crate::program::Slot;
use crate::{Bundle, Error, Program, Result, lock};

/// A bundle's programs for the devices of one context, and those made at run time.
pub struct Library {
    pub(crate) bundle: Bundle,
    embedded: Mutex<HashMap<String, Slot>>,
    /// The sources: the bundle's own, until a reload reads newer ones.
    pub(crate) sources: Mutex<Option<bundle::Bundle<'static>>>,
    pub(crate) made: Mutex<BTreeMap<String, Program>>,
    /// Programs that are being made now, so that a thread waits for its twin.
    making: Mutex<HashMap<String, Arc<Mutex<()>>>>,
    /// By program and kernel.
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
        let contents = *lock(&self.sources);
        let mut holders = contents
            .map(|it| it.holders(name))
            .transpose()?
            .unwrap_or_default();
        let made = lock(&self.made);
        let compiled = || {
            made.values()
                .filter(|it| matches!(it.definition().text, Text::Own(_)))
        };
        let holds_it = |program: &&Program| program.kernel_names().any(|it| it == name);
        holders.extend(compiled().filter(holds_it).map(|it| it.name().to_owned()));
        if let (true, Some(contents)) = (holders.is_empty(), contents)
            && let [first, others @ ..] = &contents.unexpected_holders(name)?[..]
        {
            drop(made);
            let with_it = |program: &String| {
                let program = self.program(program)?;
                program.kernel(name).map(|_| program)
            };
            return with_it(first)
                .or_else(|error| others.iter().flat_map(with_it).next().ok_or(error));
        } else if holders.is_empty() {
            let embedded = contents.into_iter().flat_map(|it| it.kernel_names());
            let known = compiled()
                .flat_map(Program::kernel_names)
                .chain(embedded.map(|it| it as &str));
            return Err(Error::UnknownKernel {
                name: name.to_owned(),
                nearest: nearest(name, known),
            });
        }
        drop(made);
        match &holders[..] {
            [only] => self.holder(only, name),
            _ => Err(Error::AmbiguousKernel {
                name: name.to_owned(),
                programs: holders,
            }),
        }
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
        let slot = lock(&self.embedded).remove(name);
        let slices = Vec::from_iter(
            lock(&self.slices)
                .extract_if(|key, _| key.0 == name)
                .map(|it| it.1),
        );
        lock(&self.made).remove(name).is_some()
            || slot.iter().chain(&slices).any(|it| lock(it).is_some())
    }

    /// Stores a finished binary of every program that has none, and returns how many it stored.
    ///
    /// A first start fills the cache only where that is free. This pays the rest on purpose: on
    /// PoCL several times the compile, on NVIDIA a second pass from PTX to machine code. Call it
    /// from an installer or an idle moment. With no usable cache it does nothing.
    pub fn warm(&self) -> Result<usize> {
        let made: Vec<_> = lock(&self.made)
            .values()
            .map(|it| Ok(it.definition().clone()))
            .collect();
        let embedded = self
            .bundle
            .program_names()
            .map(|name| self.definition(name));
        let outcomes: Vec<_> = embedded
            .chain(made)
            .map(|definition| self.loader.warm(&definition?))
            .collect();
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

    pub(crate) fn loaded(&self, name: &str) -> Option<Program> {
        let slot = lock(&self.embedded).get(name).cloned()?;
        lock(&slot).clone()
    }

    /// Loads an embedded program, unless another thread has.
    pub(crate) fn load(&self, definition: Definition, ready: Option<Prepared>) -> Result<Program> {
        let slot = self.slot(&definition.name);
        match &mut *lock(&slot) {
            Some(program) => Ok(program.clone()),
            empty => Ok(empty
                .insert(
                    self.preparations
                        .ahead(|| Program::load(&self.loader, definition, ready))?,
                )
                .clone()),
        }
    }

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
        let program = self
            .preparations
            .ahead(|| Program::load(&self.loader, definition, None))?;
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
