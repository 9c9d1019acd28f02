//! Finds in a bundle what a name or a call of `specialize` stands for on a library's devices.

use oclbuild_core::calls::{self, Call};
use oclbuild_core::format::bundle::{Bundle, ProgramRecord};
use oclbuild_core::format::codec::FormatError;
use oclbuild_core::model::{Additions, Defines, branch_of, spell};

use crate::definition::Definition;
use crate::error::nearest;
use crate::{Error, Library, Program, Result, lock};

impl Library {
    /// Makes the program `name` from the embedded program or template `base` with further
    /// `defines`, such as sizes tuned on this device. Values that `base` has in its `matrix`, or
    /// that were recorded, get an embedded binary; others are compiled or taken from the cache.
    ///
    /// Its kernels have the names of those in `base`, so [`kernel`](Self::kernel) does not see
    /// them; take them from the returned program.
    pub fn specialize(
        &self,
        name: &str,
        base: &str,
        defines: impl IntoIterator<Item = (impl AsRef<str>, impl ToString)>,
    ) -> Result<Program> {
        self.specialize_with(name, base, defines, "")
    }

    /// As [`specialize`](Self::specialize), with compiler `options` that follow those of `base`.
    /// They cannot be `-D`, `-U`, `-I`, `-include` or `-cl-std=`.
    pub fn specialize_with(
        &self,
        name: &str,
        base: &str,
        defines: impl IntoIterator<Item = (impl AsRef<str>, impl ToString)>,
        options: &str,
    ) -> Result<Program> {
        let defines = defines.into_iter().map(|(it, value)| (it, spell(value)));
        let additions = &calls::additions(defines, options).map_err(Error::Define)?;
        let sources = *lock(&self.sources);
        let program = self.make(self.specialised_in(sources, name, base, additions)?)?;
        self.record(Call::Specialize { base, additions });
        Ok(program)
    }

    /// The program, template or variant `name` of `sources`.
    fn find(
        &self,
        sources: Option<Bundle<'static>>,
        name: &str,
    ) -> Result<(Bundle<'static>, ProgramRecord)> {
        if let Some(contents) = sources {
            if let Some(record) = contents.unit(name)? {
                return Ok((contents, record));
            } else if let Some(reason) = contents.not_a_program(name)? {
                let name = name.to_owned();
                return Err(Error::NotAProgram { name, reason });
            }
        }
        let templates = sources.into_iter().flat_map(Bundle::template_names);
        let known = self.program_names().chain(templates.map(str::to_owned));
        Err(Error::UnknownProgram {
            name: name.to_owned(),
            nearest: nearest(name, known),
        })
    }

    /// The embedded program `name`.
    pub(crate) fn definition_in(
        &self,
        sources: Option<Bundle<'static>>,
        name: &str,
    ) -> Result<Definition> {
        let (contents, record) = self.find(sources, name)?;
        check_parameters(name, &record, &Defines::default())?;
        self.on_our_devices(contents, name, record)
    }

    /// The program or template `name`, for its key. A template's definition cannot be built.
    pub(crate) fn base(&self, name: &str) -> Result<Definition> {
        let sources = *lock(&self.sources);
        let (contents, record) = self.find(sources, name)?;
        self.on_our_devices(contents, name, record)
    }

    /// The program `name` that `additions` make of `base`.
    ///
    /// Take a matrix with `TILE = [8, 16]` and `REAL = ["float", "double"]`. For `TILE=8, REAL=double`
    /// the bundle has that very variant. For `TILE=32, REAL=double` it has none, so the additions go
    /// on top of the nearest, `TILE=8, REAL=double`, whose launchers are the likeliest to fit.
    pub(crate) fn specialised_in(
        &self,
        sources: Option<Bundle<'static>>,
        name: &str,
        base: &str,
        additions: &Additions,
    ) -> Result<Definition> {
        let exact = additions.variant_of(base);
        let stored = sources.map(|it| it.variant(&exact)).transpose()?.flatten();
        let mut definition = match sources.zip(stored) {
            Some((contents, record)) => self.on_our_devices(contents, &exact, record)?,
            None => {
                let (contents, mut record) = self.find(sources, base)?;
                check_parameters(base, &record, &additions.defines)?;
                let nearest = record.template.nearest(&additions.defines).variant_of(base);
                if nearest != base {
                    record = self.find(sources, &nearest)?.1;
                }
                let mut definition = self.on_our_devices(contents, &nearest, record)?;
                definition.specialise(base, additions);
                definition
            }
        };
        definition.name = name.to_owned();
        definition.call = Some((base.to_owned(), additions.clone()));
        Ok(definition)
    }

    /// The definition of `item` for the library's devices. Its record is `plain`, unless a device
    /// meets a `[[program.when]]` and so takes that branch's record. Devices that lack what their
    /// branch requires are left out. If all do, the result is such a branch, which fails to load.
    fn on_our_devices(
        &self,
        contents: Bundle<'static>,
        item: &str,
        plain: ProgramRecord,
    ) -> Result<Definition> {
        let unit = &plain.unit;
        if unit.scope.branches.is_empty() || unit.scope.branch.is_some() {
            return Ok(Definition::embedded(item, plain, contents));
        }
        let (mut able, mut unable) = (Vec::<Definition>::new(), None);
        for device in self.loader.identities() {
            let branch = unit.scope.branch_for(device);
            let name = branch_of(item, branch);
            let record = contents.unit(&name)?;
            let record = record.ok_or(FormatError::Damaged("a branch is missing"))?;
            let part = Definition::embedded(&name, record, contents);
            if part.record.unit.unmet(device).is_some() {
                unable.get_or_insert(part);
            } else if able.iter().all(|it| it.item != name) {
                able.push(part);
            }
        }
        let mut able = able.into_iter();
        let no_device = || Error::NoDevice(self.loader.device_names());
        let mut first = able.next().or(unable).ok_or_else(no_device)?;
        (first.name, first.others) = (item.to_owned(), able.collect());
        Ok(first)
    }
}

fn check_parameters(program: &str, record: &ProgramRecord, given: &Defines) -> Result<()> {
    match record.template.missing(given) {
        missing if missing.is_empty() => Ok(()),
        missing => Err(Error::MissingParameters {
            program: program.to_owned(),
            missing,
        }),
    }
}

impl Program {
    /// The value that the settings or `specialize` gave the macro `name` on this device, such as a
    /// tile size from a `[[program.when]]`. Macros that the source defines are not known here, and
    /// neither is one that differs among the library's devices.
    pub fn define(&self, name: &str) -> Option<&str> {
        let parts = self.definition().parts();
        let mut values = parts.map(|it| it.record.unit.defines.get(name));
        let first = values.next()?;
        first.filter(|_| values.all(|it| it == first))
    }
}
