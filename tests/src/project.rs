//! A user's crate, cut off from this machine's home, cache and drivers.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use oclbuild_runtime::opencl3::context::Context;
use oclbuild_runtime::{Library, device};
use tempfile::TempDir;

use crate::{Generated, Run, built, checkout, download};

/// The variable that gives the bundle's path to the process of [`Project::in_own_process`].
const BUNDLE: &str = "TEST_BUNDLE";

/// A real driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// PoCL, which compiles slowly and hands over binaries at a price.
    Pocl,
    /// Mesa's rusticl on llvmpipe.
    Rusticl,
    /// Mesa's Clover on llvmpipe, which has only OpenCL C 1.1.
    Clover,
    /// Oclgrind, which starts and compiles fastest.
    Oclgrind,
    /// Intel's CPU runtime. It comes from conda-forge, so tests with it are `#[ignore]`.
    Intel,
}

impl Driver {
    fn library(self) -> String {
        let registered = |name| {
            let path = format!("/etc/OpenCL/vendors/{name}.icd");
            fs::read_to_string(&path)
                .unwrap_or_else(|_| panic!("{path} is missing; run scripts/test"))
        };
        match self {
            Self::Pocl => registered("pocl"),
            Self::Rusticl => registered("rusticl"),
            Self::Clover => registered("mesa"),
            Self::Oclgrind => "/usr/lib/oclgrind/liboclgrind-rt-icd.so".to_owned(),
            Self::Intel => download("intel")
                .join("lib/intel-ocl-cpu/libintelocl.so")
                .display()
                .to_string(),
        }
    }
}

/// A crate in a temporary folder. Every command runs in its environment.
pub struct Project {
    folder: TempDir,
    name: String,
    variables: BTreeMap<String, OsString>,
}

impl Project {
    /// An empty crate on a machine that has `drivers`. The fault layer is in place, and idle.
    pub fn new(drivers: &[Driver]) -> Self {
        let folder = tempfile::Builder::new()
            .prefix("oclbuild-test-")
            .tempdir()
            .unwrap();
        // Crates share a target folder, so each needs a name of its own.
        let test = std::thread::current()
            .name()
            .unwrap_or("main")
            .replace("::", "-");
        let mut project = Self {
            name: format!("t-{test}"),
            folder,
            variables: BTreeMap::new(),
        };
        for name in ["crate/kernels", "home", "out", "vendors"] {
            fs::create_dir_all(project.outside(name)).unwrap();
        }
        for (name, path) in [
            ("HOME", "home"),
            ("OCLBUILD_CACHE_DIR", "cache"),
            ("OCL_ICD_VENDORS", "vendors"),
            ("FAULT_CALLS", "calls"),
        ] {
            project.set(name, project.outside(path));
        }
        project.set("OPENCL_LAYERS", built("libfault_layer.so"));
        project.set("RUSTICL_ENABLE", "llvmpipe").set("LP_CL", "1");
        project.drivers(drivers);
        project
    }

    /// Registers exactly `drivers`.
    pub fn drivers(&self, drivers: &[Driver]) -> &Self {
        for entry in fs::read_dir(self.outside("vendors")).unwrap() {
            fs::remove_file(entry.unwrap().path()).unwrap();
        }
        for driver in drivers {
            fs::write(
                self.outside(format!("vendors/{driver:?}.icd")),
                driver.library(),
            )
            .unwrap();
        }
        self
    }

    /// Sets a variable for all later commands.
    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.variables
            .insert(name.to_owned(), value.as_ref().to_owned());
        self
    }

    /// Makes PoCL and Oclgrind add `options` to every compile, as a driver's own macros would be.
    pub fn driver_options(&mut self, options: &str) -> &mut Self {
        self.set("POCL_EXTRA_BUILD_FLAGS", options)
            .set("OCLGRIND_BUILD_OPTIONS", options)
    }

    /// Unsets a variable.
    pub fn unset(&mut self, name: &str) -> &mut Self {
        self.variables.remove(name);
        self
    }

    /// A path in the crate.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.outside("crate").join(relative)
    }

    /// A path beside the crate, where `home`, `cache`, `vendors` and `out` are.
    pub fn outside(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Writes a file of the crate.
    pub fn file(&self, relative: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    /// A command that runs in the crate's folder with nothing but the project's environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command.envs(&self.variables).current_dir(self.path(""));
        command
    }

    /// The build script `oclbuild::Build::new().compile()`, as Cargo would run it.
    pub fn script(&self) -> Command {
        let mut command = self.command(built("script"));
        command
            .env("CARGO_MANIFEST_DIR", self.outside("crate"))
            .env("OUT_DIR", self.outside("out"));
        command.env("CARGO_PKG_NAME", "app").env("PROFILE", "debug");
        command
    }

    /// Runs [`script`](Self::script).
    pub fn build(&self) -> Run {
        Run::of(&mut self.script())
    }

    /// The bundle from the last [`build`](Self::build).
    pub fn bundle(&self) -> PathBuf {
        self.outside("out/oclbuild/kernels.bundle")
    }

    /// The Rust from the last [`build`](Self::build).
    pub fn generated(&self) -> Generated {
        Generated::beside(self.bundle())
    }

    /// An application with that bundle, which carries out `steps`; `probe.rs` lists them.
    pub fn probe(&self, steps: &[&str]) -> Command {
        let mut command = self.command(built("probe"));
        command.arg(self.bundle()).args(steps);
        command
    }

    /// Runs [`probe`](Self::probe).
    pub fn run(&self, steps: &[&str]) -> Run {
        Run::of(&mut self.probe(steps))
    }

    /// The steps that the fault layer has seen since the last call, apart from `list`.
    pub fn calls(&self) -> Vec<String> {
        let text = fs::read_to_string(self.outside("calls")).unwrap_or_default();
        fs::write(self.outside("calls"), "").unwrap();
        text.lines()
            .filter(|step| *step != "list")
            .map(str::to_owned)
            .collect()
    }

    /// How many of [`calls`](Self::calls) are `step`.
    pub fn count(&self, step: &str) -> usize {
        self.calls().iter().filter(|it| *it == step).count()
    }

    /// The ids of the processes that work in the project's folders.
    pub fn processes(&self) -> Vec<String> {
        let entries = fs::read_dir("/proc").unwrap().flatten();
        let inside = |it: &fs::DirEntry| {
            fs::read_link(it.path().join("cwd")).is_ok_and(|it| it.starts_with(self.outside("")))
        };
        let id = |it: fs::DirEntry| it.file_name().into_string().unwrap();
        entries.filter(inside).map(id).collect()
    }

    /// The cache's files with this ending, sorted.
    pub fn cache_files(&self, ending: &str) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.outside("cache")).sort_by_file_name();
        let paths = entries
            .into_iter()
            .flatten()
            .map(walkdir::DirEntry::into_path);
        paths
            .filter(|path| path.extension().is_some_and(|it| it == ending))
            .collect()
    }

    /// Makes it a real crate with this `src/main.rs`, whose `build.rs` is the usual one line.
    pub fn application(&self, main: &str) -> &Self {
        let (name, root) = (&self.name, checkout().display());
        let manifest = format!(
            "[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2024\"\n\n[workspace]\n\n\
             [build-dependencies]\noclbuild = {{ path = \"{root}/oclbuild\" }}\n\n\
             [dependencies]\noclbuild-runtime = {{ path = \"{root}/oclbuild-runtime\" }}\n"
        );
        self.file("Cargo.toml", manifest).file("src/main.rs", main);
        self.file(
            "Cargo.lock",
            fs::read(checkout().join("Cargo.lock")).unwrap(),
        );
        let script = "//! Builds.\nfn main() -> oclbuild::Result<()> {\n    oclbuild::compile(\"kernels\")\n}\n";
        self.file("build.rs", script)
    }

    /// Cargo, offline, with one target folder for all tests so that dependencies compile once.
    pub fn cargo_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO"));
        let home = PathBuf::from(env::var_os("HOME").unwrap_or_default());
        for (name, default) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
            command.env(
                name,
                env::var_os(name).map_or(home.join(default), PathBuf::from),
            );
        }
        command.envs(env::var_os("RUSTUP_TOOLCHAIN").map(|it| ("RUSTUP_TOOLCHAIN", it)));
        // Some dependencies ship a rust-toolchain.toml, for which rustup would update the toolchain.
        command.env("RUSTUP_AUTO_INSTALL", "0");
        command
            .env("CARGO_TARGET_DIR", Self::target())
            .env("CARGO_NET_OFFLINE", "true");
        command.env("CARGO_PROFILE_DEV_DEBUG", "false");
        command.env("CARGO_INCREMENTAL", "0").args(arguments);
        command
    }

    /// Runs [`cargo_command`](Self::cargo_command).
    pub fn cargo(&self, arguments: &[&str]) -> Run {
        Run::of(&mut self.cargo_command(arguments))
    }

    fn target() -> PathBuf {
        built("script")
            .parent()
            .unwrap()
            .with_file_name("test-crates")
    }

    /// The executable that Cargo has built in `profile`, which is `debug` or `release`.
    pub fn executable(&self, profile: &str) -> PathBuf {
        Self::target().join(profile).join(&self.name)
    }

    /// Like [`in_own_process`](Self::in_own_process), with the bundle loaded and its Rust at hand.
    pub fn with_library(
        prepare: impl FnOnce() -> Self,
        body: impl FnOnce(&Context, &Library, &Generated),
    ) {
        Self::in_own_process(prepare, |bundle| {
            let context = device::context().unwrap();
            let generated = Generated::beside(env::var_os(BUNDLE).unwrap());
            body(&context, &bundle.load(&context).unwrap(), &generated);
        });
    }

    /// Runs `body` in a new process with the project's environment, since drivers read theirs
    /// only once. That process runs the calling test again, so `prepare` is a closure.
    pub fn in_own_process(
        prepare: impl FnOnce() -> Self,
        body: impl FnOnce(oclbuild_runtime::Bundle),
    ) {
        if let Some(path) = env::var_os(BUNDLE) {
            return body(crate::bundle_from(path));
        }
        let project = prepare();
        project.build().succeeds();
        project.calls();
        let test = std::thread::current().name().unwrap().to_owned();
        let mut command = project.command(env::current_exe().unwrap());
        command
            .env(BUNDLE, project.bundle())
            .args(["--exact", "--include-ignored", &test]);
        Run::of(&mut command).succeeds().says("1 passed");
    }
}
