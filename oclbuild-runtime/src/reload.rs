//! Development reload. The build script is run again as a worker and returns a bundle of today's
//! sources, so signatures are read just as the build read them and no build code is linked here.

use std::process::{Command, Stdio};

use oclbuild_core::Environment;
use oclbuild_core::compile::opencl::readable;
use oclbuild_core::format::bundle::Bundle;

use crate::definition::Definition;
use crate::{Error, Library, Program, Result, lock};

/// Paths on the builder's machine. Only debug builds that opt in have them.
#[derive(Clone, Copy)]
pub(crate) struct BuildScript {
    pub path: &'static str,
    pub request: &'static str,
}

impl BuildScript {
    fn run(self) -> Result<Vec<u8>> {
        let mut command = Command::new(self.path);
        command.env(Environment::RELOAD, self.request);
        let output = command.stdin(Stdio::null()).output().map_err(|error| {
            Error::Reload(format!(
                "cannot run the build script {}: {error}",
                self.path
            ))
        })?;
        match output.status.success() {
            true => Ok(output.stdout),
            false => Err(Error::Reload(readable(&output.stderr))),
        }
    }
}

impl Library {
    /// Reads the kernel files again, and replaces each embedded or specialised program whose source
    /// has changed.
    /// Returns their names. Kernels and launchers that are already out keep the old code, so take
    /// fresh ones.
    ///
    /// This needs a debug build with `reload = true` in `oclbuild.toml` or `Build::reload`. If a
    /// program no longer compiles, or a kernel's signature or a define has changed, nothing is replaced.
    pub fn reload(&self) -> Result<Vec<String>> {
        let build_script = self.bundle.build_script.ok_or_else(|| {
            Error::Reload("it takes a debug build with `reload = true` in oclbuild.toml".to_owned())
        })?;
        let bytes = build_script.run()?;
        let current = *lock(&self.sources);
        let checksum = |it: Bundle| it.archive().checksum();
        if current.map(checksum) == Some(checksum(Bundle::open(&bytes)?)) {
            return Ok(Vec::new());
        }
        // Programs that are already out may read their sources at any time, so these stay for good.
        let fresh = Bundle::open(bytes.leak())?;
        let mut replacements = Vec::new();
        let mut rebuild = |definition: Definition, old: &Definition| {
            let units =
                |it: &Definition| Vec::from_iter(it.parts().map(|it| it.record.unit.clone()));
            match (units(&definition) != units(old))
                .then(|| Program::load(&self.loader, definition, None))
            {
                None | Some(Err(Error::Unsupported { .. })) => {}
                Some(loaded) => replacements.push(loaded?),
            }
            Ok::<_, Error>(())
        };
        let templates = self
            .loader
            .bundle
            .into_iter()
            .flat_map(|it| it.template_names().chain(it.variant_names()));
        let templates = templates.filter(|it| self.loaded(it).is_some());
        for name in self.bundle.program_names().chain(templates) {
            let gone = |_| Error::Reload(format!("the program `{name}` is gone; rebuild"));
            let definition = self.definition_in(Some(fresh), name).map_err(gone)?;
            check_interface(&self.definition_in(self.loader.bundle, name)?, &definition)?;
            rebuild(definition, &self.definition_in(current, name)?)?;
        }
        let made = Vec::from_iter(lock(&self.made).values().cloned());
        for old in made.iter().map(Program::definition) {
            if let Some((base, additions)) = &old.call {
                let specialised_in = |it| self.specialised_in(it, &old.name, base, additions);
                let definition = specialised_in(Some(fresh))?;
                check_interface(&specialised_in(self.loader.bundle)?, &definition)?;
                rebuild(definition, old)?;
            }
        }
        *lock(&self.sources) = Some(fresh);
        lock(&self.slices).clear();
        let replace = |program: Program| {
            let name = program.name().to_owned();
            match program.definition().call {
                None => *lock(&self.slot(&name)) = Some(program),
                _ => drop(lock(&self.made).insert(name.clone(), program)),
            }
            name
        };
        Ok(replacements.into_iter().map(replace).collect())
    }
}

/// Refuses a `fresh` program that no longer fits the Rust which was generated for the `built` one.
fn check_interface(built: &Definition, fresh: &Definition) -> Result<()> {
    let (name, built, fresh) = (&built.name, &built.record, &fresh.record);
    let mut kernels = built
        .kernels
        .iter()
        .filter(|it| !built.unexpected.contains(it.0));
    let change = match kernels.find(|(it, old)| fresh.kernels.get(*it) != Some(old)) {
        Some((kernel, _)) => format!(
            "the kernel `{kernel}` of the program `{name}` has another signature now, or is gone"
        ),
        None => match built.unit.defines.first_changed(&fresh.unit.defines) {
            Some(define) => format!(
                "the define {define} of the program `{name}` has changed, and Rust holds it as a constant"
            ),
            None => return Ok(()),
        },
    };
    Err(Error::Reload(format!("{change}; rebuild the application")))
}
