//! With no binary, a kernel that is asked for is compiled alone.
//!
//! A slice has two keys in the cache. One comes from its program's digest and the kernel's name,
//! so a later start finds it without reading any source. The other comes from the slice's own text,
//! so it survives an edit to another kernel.

use crate::definition::Definition;
use crate::{Library, Origin, Program, Result, lock};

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
        // We do not read C++, and unlike devices may each have a text of their own.
        let is_readable = whole.others.is_empty() && !whole.record.unit.is_cpp();
        if loader.cutting.is_on && is_readable && ready.origin != Origin::Embedded {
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
            let (source, code) = slice.digests();
            (by_text.record.unit.source, by_text.record.unit.code) = (source, Some(code));
            // The defines are part of that text, and the sizes only say what to prepare.
            by_text.record.unit.work_groups.clear();
            let overhead = loader.vendor.compile_overhead;
            let share = (overhead + slice.tokens) as f64 / (overhead + tokens) as f64;
            let is_stored = loader.copy_cached(&by_text, &definition);
            if !is_stored && !loader.cutting.afford(loader.bundle, &definition, share) {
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
