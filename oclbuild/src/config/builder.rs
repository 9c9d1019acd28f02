//! The builder: all that `oclbuild.toml` can say, in code.

use std::path::{Path, PathBuf};
use std::time::Duration;

use oclbuild_core::cache::Place;
use oclbuild_core::model::spell;

use crate::config::{Condition, Config, Part, Precompile, Profile, ProgramConfig, When};

/// The settings of one bundle. Paths are relative to the folder of `Cargo.toml`.
///
/// They add to those of `oclbuild.toml`, and win where both set the same thing.
#[derive(Clone, Debug, Default)]
pub struct Build(pub(crate) Config);

impl Build {
    /// No settings yet. With no folder and no program given, the folder is `kernels`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the bundle, for `include_kernels!("name")`, so that a crate can have several.
    ///
    /// `oclbuild.toml` describes the bundle with no name; give a named one its own with
    /// [`config`](Self::config).
    pub fn name(&mut self, name: impl Into<String>) -> &mut Self {
        self.0.name = Some(name.into());
        self
    }

    /// Reads this file in place of `oclbuild.toml`. Paths in it are relative to it.
    pub fn config(&mut self, file: impl AsRef<Path>) -> &mut Self {
        self.0.config = Some(file.as_ref().to_owned());
        self
    }

    /// Finds programs in `dir` and below. Includes are looked up there as well.
    pub fn dir(&mut self, dir: impl AsRef<Path>) -> &mut Self {
        self.0.dirs.push(dir.as_ref().to_owned().into());
        self
    }

    /// Looks up includes in `dir`.
    pub fn include(&mut self, dir: impl AsRef<Path>) -> &mut Self {
        self.0.include.push(dir.as_ref().to_owned().into());
        self
    }

    /// Finds no programs in the files or folders that match a pattern like `kernels/drafts/**`.
    pub fn exclude(&mut self, pattern: impl Into<String>) -> &mut Self {
        self.0.exclude.push(pattern.into().into());
        self
    }

    /// Takes the files with this ending, such as `"opencl"`, for programs, as well as `.cl` files.
    pub fn ending(&mut self, ending: impl Into<String>) -> &mut Self {
        self.0.endings.push(ending.into().into());
        self
    }

    /// The OpenCL C version: `"CL1.2"`, which is the default, another such as `"CL3.0"`, or
    /// `"highest"` for each device's newest. `"CLC++2021"` and `"CLC++1.0"` are C++ for OpenCL.
    pub fn std(&mut self, version: impl Into<String>) -> &mut Self {
        self.0.flags.std = Some(version.into().into());
        self
    }

    /// Defines a macro in every program. `name` may have parameters, as in `SQUARE(x)`.
    pub fn define(&mut self, name: impl Into<String>, value: impl ToString) -> &mut Self {
        self.0
            .flags
            .defines
            .push((name.into(), spell(value)).into());
        self
    }

    /// Passes compiler options for every program. `-D`, `-I` and `-cl-std=` mean the same as
    /// [`define`](Self::define), [`include`](Self::include) and [`std`](Self::std).
    pub fn option(&mut self, option: impl Into<String>) -> &mut Self {
        self.0.flags.options.push(option.into().into());
        self
    }

    /// Adds settings for one program, or a named variant of a file.
    pub fn program(&mut self, program: Program) -> &mut Self {
        self.0.programs.push(program.0);
        self
    }

    /// Has release builds compile for cards that this machine need not have: `"nvidia"`, `"intel"`
    /// or `"amd"` for all that the vendor's offline compiler knows, or one architecture, such as
    /// `"intel:dg2"`.
    pub fn target(&mut self, name: impl Into<String>) -> &mut Self {
        self.0.targets.push(name.into().into());
        self
    }

    /// Which binaries to embed, unless `OCLBUILD_PRECOMPILE` says.
    pub fn precompile(&mut self, mode: Precompile) -> &mut Self {
        self.0.profiles.all.precompile = Some(mode);
        self
    }

    /// Embeds binaries only for those devices of this machine that match one of `devices`: `"gpu"`,
    /// `"cpu"`, or part of the name of a device, its vendor or its platform. The default is all
    /// of them. With an empty list, binaries come only from packs and targets.
    pub fn devices(&mut self, devices: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        self.0.profiles.all.set_devices(devices);
        self
    }

    /// Adds settings for debug builds or for release builds, which win over those for both.
    pub fn profile(&mut self, profile: Profile) -> &mut Self {
        self.0.profiles.add(profile);
        self
    }

    /// How long a driver may take over one program, unless `OCLBUILD_TIMEOUT` says. The default
    /// is ten minutes.
    pub fn timeout(&mut self, limit: Duration) -> &mut Self {
        self.0.timeout = Some(limit);
        self
    }

    /// Lets debug builds call `Library::reload`. Release builds are not affected.
    pub fn reload(&mut self, allow: bool) -> &mut Self {
        self.0.reload = Some(allow);
        self
    }

    /// Whether to generate typed launchers, as is the default. Without them the generated code
    /// has no `unsafe`, which suits a crate with `forbid(unsafe_code)`.
    pub fn launchers(&mut self, generate: bool) -> &mut Self {
        self.0.launchers = Some(generate);
        self
    }

    /// Keeps the cache in `folder`, in place of `OCLBUILD_CACHE_DIR`.
    pub fn cache_dir(&mut self, folder: impl Into<PathBuf>) -> &mut Self {
        self.0.cache.place = Some(Place::Folder(folder.into()));
        self
    }

    /// Reads and writes no cache.
    pub fn no_cache(&mut self) -> &mut Self {
        self.0.cache.place = Some(Place::Off);
        self
    }

    /// Limits the cache to `bytes`, in place of `OCLBUILD_CACHE_SIZE`.
    pub fn cache_size(&mut self, bytes: u64) -> &mut Self {
        self.0.cache.size = Some(bytes);
        self
    }
}

/// A `[[program]]` entry: settings for one program, or a named variant of a file.
#[derive(Clone, Debug)]
#[must_use]
pub struct Program(ProgramConfig);

impl Program {
    /// The program `name`. With no [`file`](Self::file), it is the one found under that name.
    pub fn new(name: impl Into<String>) -> Self {
        Self(ProgramConfig {
            name: name.into().into(),
            ..ProgramConfig::default()
        })
    }

    /// Settings for every program whose name matches a pattern such as `blas/*`. A program's own
    /// settings win over them.
    pub fn matching(pattern: impl Into<String>) -> Self {
        let mut program = Self::new(pattern);
        program.0.is_pattern = true;
        program
    }

    /// Adds a source file. Several files and texts are joined in order.
    pub fn file(mut self, file: impl AsRef<Path>) -> Self {
        let file = file.as_ref().to_owned();
        self.0.parts.push(Part::File(file.into()));
        self
    }

    /// Adds source text, such as a build script has generated. Its includes are looked up in the
    /// include folders and the kernel folders.
    pub fn source(mut self, text: impl Into<String>) -> Self {
        self.0.parts.push(Part::Text(text.into()));
        self
    }

    /// Makes it a template that leaves the macro `name` to `Library::specialize`.
    pub fn parameter(mut self, name: impl Into<String>) -> Self {
        self.0.parameters.push(name.into().into());
        self
    }

    /// Precompiles it with each of `values` for the macro `name`, in every combination with the
    /// values of the other calls.
    pub fn matrix(
        mut self,
        name: impl Into<String>,
        values: impl IntoIterator<Item = impl ToString>,
    ) -> Self {
        let values = values.into_iter().map(spell).collect();
        self.0.matrix.push((name.into(), values).into());
        self
    }

    /// Adds settings for some devices. Each device gets the first whose condition it meets.
    pub fn when(mut self, when: When) -> Self {
        self.0.when.push(when);
        self
    }

    /// As [`Build::std`], for this program.
    pub fn std(mut self, version: impl Into<String>) -> Self {
        self.0.flags.std = Some(version.into().into());
        self
    }

    /// As [`Build::define`], for this program.
    pub fn define(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.0
            .flags
            .defines
            .push((name.into(), spell(value)).into());
        self
    }

    /// As [`Build::option`], for this program.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.0.flags.options.push(option.into().into());
        self
    }

    /// Names an extension or OpenCL C feature. Devices without it skip the program, and asking
    /// for the program there is a clear error.
    pub fn requires(self, name: impl Into<String>) -> Self {
        self.requires_any([Condition::new().has(name)])
    }

    /// As [`requires`](Self::requires), for the devices that meet one of `alternatives`.
    pub fn requires_any(mut self, alternatives: impl IntoIterator<Item = Condition>) -> Self {
        self.0.requires.push(Vec::from_iter(alternatives).into());
        self
    }

    /// Prepares a local size, for drivers that would otherwise compile again at first launch.
    pub fn work_group(mut self, size: [u32; 3]) -> Self {
        self.0.work_groups.push(size.to_vec().into());
        self
    }
}
