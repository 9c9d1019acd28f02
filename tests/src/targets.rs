//! Crates that have targets, on machines that have offline compilers and no GPU.

use std::path::PathBuf;
use std::{env, fs};

use oclbuild_core::format::bundle::Bundle;

use crate::{Project, Run, built, download};

impl Project {
    /// A crate with the programs `one` and `two` and these targets, on a machine with no driver.
    pub fn with_targets(targets: &[&str]) -> Self {
        let mut project = Self::with_two_programs(&[]);
        project.file("oclbuild.toml", format!("targets = {targets:?}\n"));
        let compilers = ["nvidia-compiler", "intel-gpu", "amd-compiler"].map(download);
        project.set("OCLBUILD_TOOLS", env::join_paths(compilers).unwrap());
        project
    }

    /// Runs [`script`](Self::script) as in a release build.
    pub fn release(&self) -> Run {
        Run::of(self.script().env("PROFILE", "release"))
    }

    /// The targets that the last build has embedded binaries for.
    pub fn embedded_targets(&self) -> Vec<String> {
        let bytes = fs::read(self.bundle()).unwrap();
        let targets = Bundle::open(&bytes).unwrap().all_targets().unwrap();
        targets.iter().map(ToString::to_string).collect()
    }

    /// Runs [`probe`](Self::probe) on the Intel GPU driver in the download `driver`, which
    /// simulates `card` and cannot launch anything.
    pub fn run_on_intel(&self, driver: &str, card: &str, steps: &[&str]) -> Run {
        let launcher: PathBuf = download(driver).join("bin/with-driver");
        let mut command = self.command(launcher);
        command.env("ProductFamilyOverride", card);
        Run::of(command.arg(built("probe")).arg(self.bundle()).args(steps))
    }
}
