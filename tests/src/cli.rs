//! Runs the `oclbuild` command in a [`Project`].

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use oclbuild::stages::packs;

use crate::{Driver, Project, Run, built, kernel_source};

impl Project {
    /// The crate `app`, with the programs `one` and `two`, whose kernels store 1 and 2.
    pub fn with_two_programs(drivers: &[Driver]) -> Self {
        let project = Self::new(drivers);
        project.file("Cargo.toml", "[package]\nname = \"app\"\n");
        project.file("kernels/one.cl", kernel_source("one", 1));
        project.file("kernels/two.cl", kernel_source("two", 2));
        project
    }

    /// `oclbuild` with the words of `line` as its arguments.
    pub fn cli_command(&self, line: &str) -> Command {
        let mut command = self.command(built("oclbuild"));
        // A run that a test kills leaves its workers' folders behind.
        command.env("TMPDIR", self.outside("home"));
        command.args(line.split_whitespace());
        command
    }

    /// Runs [`cli_command`](Self::cli_command).
    pub fn cli(&self, line: &str) -> Run {
        Run::of(&mut self.cli_command(line))
    }

    /// Runs [`script`](Self::script) with this value of `OCLBUILD_PRECOMPILE`.
    pub fn build_as(&self, mode: &str) -> Run {
        Run::of(self.script().env("OCLBUILD_PRECOMPILE", mode))
    }

    /// The crate's only pack, and its bytes.
    #[track_caller]
    pub fn only_pack(&self) -> (PathBuf, Vec<u8>) {
        let [path] = packs::files_in(&self.path(packs::FOLDER))
            .try_into()
            .unwrap();
        let bytes = fs::read(&path).unwrap();
        (path, bytes)
    }
}

impl Run {
    /// Asserts an exit code.
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.status.code(), Some(code), "{}", self.text());
        self
    }

    /// Its standard output, which must be one JSON value.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).expect(&self.stderr)
    }
}
