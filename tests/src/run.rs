//! A finished command, and assertions on it.

use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

/// What a command did.
#[derive(Debug)]
pub struct Run {
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl From<std::process::Output> for Run {
    fn from(output: std::process::Output) -> Self {
        Self {
            status: output.status,
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Run {
    /// Runs `command` to its end.
    pub fn of(command: &mut Command) -> Self {
        let output = command.output();
        output
            .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"))
            .into()
    }

    /// Both outputs.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// The warnings that a build script gave Cargo.
    pub fn warnings(&self) -> String {
        let lines = self
            .stdout
            .lines()
            .filter_map(|line| line.strip_prefix("cargo:warning="));
        lines.collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    fn check(&self, holds: bool, expectation: &str) -> &Self {
        assert!(
            holds,
            "expected {expectation}; {}:\n{}",
            self.status,
            self.text()
        );
        self
    }

    /// Asserts success.
    #[track_caller]
    pub fn succeeds(&self) -> &Self {
        self.check(self.status.success(), "success")
    }

    /// Asserts failure by an exit code, not by a signal or a panic.
    #[track_caller]
    pub fn fails(&self) -> &Self {
        let is_orderly = self.status.code().is_some_and(|code| code != 0);
        self.check(
            is_orderly && !self.stderr.contains("panicked at"),
            "an orderly failure",
        )
    }

    /// Asserts that either output holds `part`.
    #[track_caller]
    pub fn says(&self, part: &str) -> &Self {
        self.check(self.text().contains(part), &format!("{part:?}"))
    }

    /// Asserts that neither output holds `part`.
    #[track_caller]
    pub fn never_says(&self, part: &str) -> &Self {
        self.check(!self.text().contains(part), &format!("no {part:?}"))
    }
}

/// Waits for something that another process does. The limit only keeps a failure from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(120),
            "gave up waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}
