//! With no binary, a kernel that is asked for is compiled alone.
//!
//! A slice has two keys in the cache. One comes from its program's digest and the kernel's name,
//! so a later start finds it without reading any source. The other comes from the slice's own text,
//! so it survives an edit to another kernel.

use oclbuild_core::model::Provenance;

use crate::definition::Definition;
use crate::error::for_log;
use crate::loader::Found;
use crate::{Library, Miss, Origin, Program, Result, lock};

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
        let found = loader.look_up(&whole, &[])?;
        // The cutter does not read C++, and needs all devices to share one text.
        let can_be_cut = whole.others.is_empty() && !whole.record.unit.is_cpp();
        if loader.cutting.is_on && can_be_cut && found.origin != Origin::Embedded {
            let slot = lock(&self.slices).entry(key).or_default().clone();
            let slot = &mut *lock(&slot);
            if slot.is_none() {
                let load = || self.slice(whole.clone(), kernel, found.provenance());
                match self.preparations.with_priority(load) {
                    Ok(slice) => *slot = slice,
                    Err(why) => log::info!("no slice of `{kernel}`: {}", for_log(&why)),
                }
            }
            if let Some(slice) = slot {
                return Ok(slice.clone());
            }
        }
        self.load(whole, Some(found))
    }

    /// The slice of `kernel`, unless its program has a better binary: `whole` is the provenance of
    /// that, if there is one. So a slice is compiled only where its program would have to be.
    fn slice(
        &self,
        mut definition: Definition,
        kernel: &str,
        whole: Option<Provenance>,
    ) -> Result<Option<Program>> {
        definition.record.unit.kernels = Some([kernel.to_owned()].into());
        let found = self.loader.look_up(&definition, &[])?;
        let program = match found.provenance() {
            own if own < whole => None,
            Some(_) => Some(Program::load(&self.loader, definition, Some(found))?),
            None => self.cut_and_load(definition, found)?,
        };
        // The whole program says best why a kernel is missing.
        Ok(program.filter(|it| it.kernel_names().any(|name| name == kernel)))
    }

    /// Loads a slice that the cache lacks under its first key. There is none if its program cannot
    /// be cut, or is better compiled whole.
    fn cut_and_load(&self, definition: Definition, mut found: Found) -> Result<Option<Program>> {
        let loader = &self.loader;
        let Some((slice, all_tokens)) = loader.cutting.cut(&definition)? else {
            return Ok(None);
        };
        let mut by_text = definition.clone();
        let (unit, (source, code)) = (&mut by_text.record.unit, slice.digests());
        (unit.source, unit.code) = (source, Some(code));
        // The sizes are those of all the program's kernels, and do not change what this one does.
        unit.work_groups.clear();
        // The quarantine knows a bad binary only by the first key, so its copy has to go.
        if let Origin::Source {
            cache: Miss::RefusedBefore | Miss::CrashedBefore,
            ..
        } = found.origin
        {
            loader.remove_cached(&by_text);
        } else if loader.copy_cached(&by_text, &definition) {
            return Program::load(loader, definition, None).map(Some);
        }

        let overhead = loader.vendor.compile_overhead;
        let share = (overhead + slice.tokens) as f64 / (overhead + all_tokens) as f64;
        if !loader.cutting.afford(loader.bundle, &definition, share) {
            return Ok(None);
        }
        found.source = Some(slice.source);
        let program = Program::load(loader, definition, Some(found))?;
        if !loader.needs_source(program.definition()) {
            loader.copy_cached(program.definition(), &by_text);
        }
        Ok(Some(program))
    }
}
