//! Development reload. The build script is run again as a worker and returns a bundle of today's
//! sources, so signatures are read just as the build read them and no build code is linked here.

use std::process::{Command, Stdio};

use oclbuild_core::WORKER_VARIABLE;
use oclbuild_core::bundle::Bundle;
use oclbuild_core::driver::readable;

use crate::job::{Job, Text};
use crate::{Error, Library, Program, Result, lock};

/// Paths on the builder's machine. Only debug builds that opt in have them.
#[derive(Clone, Copy)]
pub(crate) struct Replanner {
    pub build_script: &'static str,
    pub request: &'static str,
}

impl Replanner {
    fn run(self) -> Result<Vec<u8>> {
        let mut command = Command::new(self.build_script);
        command.env(WORKER_VARIABLE, format!("plan {}", self.request));
        let output = command.stdin(Stdio::null()).output().map_err(|error| {
            Error::Reload(format!(
                "cannot run the build script {}: {error}",
                self.build_script
            ))
        })?;
        match output.status.success() {
            true => Ok(output.stdout),
            false => Err(Error::Reload(readable(&output.stderr))),
        }
    }
}

impl Library {
    /// Reads the kernel files again, and replaces each embedded program whose source has changed.
    /// Returns their names. Kernels and launchers that are already out keep the old code, so take
    /// fresh ones.
    ///
    /// This needs a debug build with `reload = true` in `oclbuild.toml` or `Build::reload`. If a
    /// program no longer compiles, or a kernel's signature has changed, nothing is replaced.
    pub fn reload(&self) -> Result<Vec<String>> {
        let replanner = self.bundle.replanner.ok_or_else(|| {
            Error::Reload("it takes a debug build with `reload = true` in oclbuild.toml".to_owned())
        })?;
        let bytes = replanner.run()?;
        let fresh = Bundle::open(&bytes)?;
        let mut replacements = Vec::new();
        for name in self.bundle.program_names() {
            let built = self.embedded_job(name)?;
            let Some(record) = fresh.program(name)? else {
                return Err(Error::Reload(format!(
                    "the program `{name}` is gone; rebuild"
                )));
            };
            let current = self.loaded(name).map(|it| it.job().record.recipe.clone());
            if record.recipe == current.unwrap_or(built.record.recipe) {
                continue;
            }
            let mut kernels = built.record.kernels.iter();
            if let Some((kernel, _)) =
                kernels.find(|(it, old)| record.kernels.get(*it) != Some(old))
            {
                return Err(Error::Reload(format!(
                    "the kernel `{kernel}` of the program `{name}` has another signature now, or \
                     is gone; rebuild the application"
                )));
            }
            let text = Text::Own(fresh.text(&record)?.into());
            let job = Job {
                text,
                ..Job::embedded(name, record)
            };
            match Program::load(&self.loader, job, None) {
                Err(Error::Unsupported { .. }) => {}
                loaded => replacements.push(loaded?),
            }
        }
        let replace = |program: Program| {
            let name = program.name().to_owned();
            *lock(&self.slot(&name)) = Some(program);
            name
        };
        Ok(replacements.into_iter().map(replace).collect())
    }
}
