//! With no binary, a kernel that is asked for is compiled alone, for as long as that is likely to
//! be cheaper than compiling whole programs.
//!
//! A slice has two keys in the cache. One comes from its program's digest and the kernel's name,
//! so a later start finds it without reading any source. The other comes from the slice's own text,
//! so it survives an edit to another kernel.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use oclbuild_core::c::predefined::Assumptions;
use oclbuild_core::c::slice::{Cutter, Slice};
use oclbuild_core::model::{Source, Unit};

use crate::definition::Definition;
use crate::loader::Loader;
use crate::{Library, Origin, Program, Result, lock};

/// A slice is worth cutting only if it costs at most this share of its program.
const WORTHWHILE: f64 = 0.7;
/// The share of a program's cost that its slices may take before it is built whole.
const PROGRAM_BUDGET: f64 = 0.5;
/// The same share for all slices together, of the cost of all programs. An application that goes
/// on to take every kernel has lost no more than this.
const BUNDLE_BUDGET: f64 = 0.1;

/// Cuts the slices of one library, and knows what they have cost.
#[derive(Default)]
pub(crate) struct Cutting {
    is_on: bool,
    /// By program, the share of its cost that has gone into slices, and its weight.
    spent: Mutex<HashMap<String, (f64, usize)>>,
    total_weight: OnceLock<usize>,
    /// The program that was cut last, with its cutter if it can be cut.
    last: Mutex<Option<(Unit, Option<Arc<Cutter>>)>>,
}

impl Cutting {
    pub fn new(is_on: bool) -> Self {
        Self {
            is_on,
            ..Self::default()
        }
    }

    /// The slice that `definition` asks for, and the number of tokens in its whole program.
    fn cut(&self, definition: &Definition) -> Result<Option<(Slice, usize)>> {
        let unit = &definition.record.unit;
        let whole = Unit {
            kernels: None,
            ..unit.clone()
        };
        let known = lock(&self.last).clone().filter(|it| it.0 == whole);
        let cutter = match known {
            Some((_, cutter)) => cutter,
            None => Cutter::new(definition.source()?, &Assumptions::of(unit)).map(Arc::new),
        };
        *lock(&self.last) = Some((whole, cutter.clone()));
        let cut = |it: Arc<Cutter>| Some((it.slice(unit.kernels.as_ref()?)?, it.tokens()));
        Ok(cutter.and_then(cut))
    }

    /// What a compiler gets for `definition`: its slice if it has one, or else all of it.
    pub fn source(&self, definition: &Definition) -> Result<Source> {
        let slice = definition
            .record
            .unit
            .kernels
            .as_ref()
            .map(|_| self.cut(definition));
        slice
            .transpose()?
            .flatten()
            .map_or_else(|| definition.source(), |it| Ok(it.0.source))
    }

    /// Books a slice that costs `share` of its program, if the budgets allow for it.
    fn afford(&self, loader: &Loader, definition: &Definition, share: f64) -> bool {
        let total = *self.total_weight.get_or_init(|| {
            let programs = loader.bundle.and_then(|it| it.programs().ok());
            programs.iter().flatten().map(|it| it.1.weight).sum()
        });
        let (mut spent, weight) = (lock(&self.spent), definition.record.weight);
        let own = spent.get(&definition.name).map_or(0.0, |it| it.0);
        let all: f64 = spent
            .values()
            .chain([&(share, weight)])
            .map(|it| it.0 * it.1 as f64)
            .sum();
        let is_allowed = share <= WORTHWHILE
            && (own == 0.0 || own + share <= PROGRAM_BUDGET)
            && (spent.is_empty() || all <= BUNDLE_BUDGET * total as f64);
        if is_allowed {
            spent.insert(definition.name.clone(), (own + share, weight));
        }
        is_allowed
    }
}

impl Library {
    /// A built program that holds `kernel` of the program `name`: that program, or a slice of it.
    pub(crate) fn holder(&self, name: &str, kernel: &str) -> Result<Program> {
        let made = lock(&self.made).get(name).cloned();
        if let Some(program) = made.or_else(|| self.loaded(name)) {
            return Ok(program);
        }
        let (loader, key) = (&self.loader, (name.to_owned(), kernel.to_owned()));
        let known = lock(&self.slices).get(&key).cloned();
        if let Some(slice) = known.and_then(|it| lock(&it).clone()) {
            return Ok(slice);
        }
        let whole = self.definition(name)?;
        let ready = loader.prepare(&whole, &Vec::new())?;
        if loader.cutting.is_on && ready.origin != Origin::Embedded {
            let slot = lock(&self.slices).entry(key).or_default().clone();
            let slot = &mut *lock(&slot);
            if slot.is_none() {
                let slice = self
                    .preparations
                    .ahead(|| self.slice(whole.clone(), kernel, ready.need_source()));
                *slot = slice
                    .inspect_err(|why| log::info!("no slice of `{kernel}`: {why}"))
                    .ok()
                    .flatten();
            }
            if let Some(slice) = slot {
                return Ok(slice.clone());
            }
        }
        self.load(whole, Some(ready))
    }

    /// The slice of `kernel` from the cache or, if the caller `may_compile`, from source.
    fn slice(
        &self,
        mut definition: Definition,
        kernel: &str,
        may_compile: bool,
    ) -> Result<Option<Program>> {
        let loader = &self.loader;
        definition.record.unit.kernels = Some([kernel.to_owned()].into());
        let ready = loader.prepare(&definition, &Vec::new())?;
        let program = if !ready.need_source() {
            Program::load(loader, definition, Some(ready))?
        } else if let Some((slice, tokens)) = may_compile
            .then(|| loader.cutting.cut(&definition))
            .transpose()?
            .flatten()
        {
            let mut by_text = definition.clone();
            by_text.record.unit.source = slice.digest(&definition.record.unit.options);
            // The defines are part of that text, and the sizes only say what to prepare.
            by_text.record.unit.work_groups.clear();
            let overhead = loader.vendor.compile_overhead;
            let share = (overhead + slice.tokens) as f64 / (overhead + tokens) as f64;
            let is_stored = loader.copy_cached(&by_text, &definition);
            if !is_stored && !loader.cutting.afford(loader, &definition, share) {
                return Ok(None);
            }
            let program = Program::load(loader, definition, None)?;
            if !is_stored {
                loader.copy_cached(program.definition(), &by_text);
            }
            program
        } else {
            return Ok(None);
        };
        // The whole program says best why a kernel is missing.
        let has_it = program.kernel_names().any(|it| it == kernel);
        Ok(has_it.then_some(program))
    }
}
