//! The parent's side of a worker: starting it, waiting for it and ending it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, thread};

use oclbuild_core::Environment;
use oclbuild_core::compile::CompileError;
use oclbuild_core::compile::opencl::readable;
use oclbuild_core::compile::vendor::{Vendor, WorkerVariables};
use oclbuild_core::format::codec;

use crate::protocol::{ANSWER, Answer, DONE, Request};
use crate::registry::{self, Driver};
use crate::scratch::Temporary;

/// What is settled when a worker starts.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Setup {
    pub driver: Driver,
    pub variables: WorkerVariables,
    pub manner: Manner,
}

/// How a worker stands to the process that started it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Manner {
    /// It has driver caches of its own, so what it makes depends on its job alone.
    #[default]
    Apart,
    /// The same, and it only gets the processor when nothing else wants it.
    Idle,
    /// It fills the driver's own cache, where its parent then finds the work done.
    Sharing,
}

/// How long a parent waits for a worker.
#[derive(Clone, Copy)]
pub(super) struct Limit<'a> {
    pub time: Duration,
    pub is_cancelled: Option<&'a AtomicBool>,
}

impl From<Duration> for Limit<'_> {
    fn from(time: Duration) -> Self {
        let is_cancelled = None;
        Self { time, is_cancelled }
    }
}

pub(super) fn cannot_run(error: impl std::fmt::Display) -> CompileError {
    CompileError::Failed(format!("cannot run a worker: {error}"))
}

const ERRORS: &str = "errors";
/// How often a waiting parent looks whether it has been cancelled.
const GLANCE: Duration = Duration::from_millis(20);

pub(super) struct Worker {
    pub setup: Setup,
    pub has_context: bool,
    child: Child,
    is_killed: bool,
    answers: Receiver<()>,
    folder: Temporary,
}

impl Worker {
    pub fn start(setup: Setup, scratch: &Path, environment: &Environment) -> io::Result<Self> {
        // The working folder is empty, since some drivers look for includes there.
        let folder = Temporary::folder_in(scratch)?;
        let mut command = Command::new(env::current_exe()?);
        command
            .current_dir(folder.path())
            .env(Environment::WORKER, "1")
            .envs(registry::worker_variables(environment))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(folder.path().join(ERRORS))?);
        let own =
            (setup.manner != Manner::Sharing).then(|| Vendor::all_worker_variables(folder.path()));
        for (name, value) in own.iter().flatten().chain(&setup.variables) {
            match value.is_empty() {
                true => command.env_remove(name),
                false => command.env(name, value),
            };
        }
        if let Some(library) = &setup.driver {
            let vendors = folder.path().join("vendors");
            fs::create_dir(&vendors)?;
            fs::write(vendors.join("only.icd"), format!("{library}\n"))?;
            command
                .env("OCL_ICD_VENDORS", vendors)
                .env_remove("OCL_ICD_FILENAMES");
        }
        // A group of its own, so that the linkers which a driver starts end with it.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.spawn()?;
        #[cfg(unix)]
        if setup.manner == Manner::Idle {
            // SAFETY: this touches no memory, and the group is the child's own.
            unsafe { libc::setpriority(libc::PRIO_PGRP, child.id(), 19) };
        }

        // Drivers print as well. None of that may reach Cargo, which would obey it.
        let lines = child
            .stdout
            .take()
            .map(|it| BufReader::new(it).split(b'\n'));
        let (sender, answers) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let lines = lines.into_iter().flatten().map_while(Result::ok);
            lines
                .filter(|line| line == DONE.as_bytes())
                .try_for_each(|_| sender.send(()))
        })?;
        Ok(Self {
            setup,
            has_context: false,
            child,
            is_killed: false,
            answers,
            folder,
        })
    }

    /// Sends `request` and waits for the answer. After an error, the worker is of no more use.
    pub fn ask(&mut self, request: &Request, limit: Limit) -> Result<Answer, CompileError> {
        let request = codec::encode(request);
        if let Some(stdin) = &mut self.child.stdin {
            // If the worker is dead, waiting for its answer finds that out.
            let _ =
                stdin.write_all(&[&(request.len() as u64).to_le_bytes(), &request[..]].concat());
        }
        let read =
            |folder: &Temporary, name| fs::read(folder.path().join(name)).map_err(cannot_run);
        let start = Instant::now();
        let heard = loop {
            match self.answers.recv_timeout(GLANCE.min(limit.time)) {
                _ if limit.is_cancelled.is_some_and(|it| it.load(Relaxed)) => {
                    return Err(CompileError::Failed("cancelled".into()));
                }
                Err(RecvTimeoutError::Timeout) if start.elapsed() < limit.time => {}
                heard => break heard,
            }
        };
        match heard {
            Ok(()) => Ok(codec::decode(&read(&self.folder, ANSWER)?)
                .map_err(cannot_run)?
                .0),
            Err(RecvTimeoutError::Timeout) => Err(CompileError::TimedOut(limit.time)),
            Err(RecvTimeoutError::Disconnected) => {
                let status = self.end().map_err(cannot_run)?;
                let errors = readable(&read(&self.folder, ERRORS)?);
                let last: Vec<_> = errors.lines().rev().take(5).collect();
                let last: String = last.iter().rev().map(|line| format!("; {line}")).collect();
                Err(match self.folder.path().join(ANSWER).exists() {
                    true => CompileError::Crashed(format!("{status}{last}")),
                    false => cannot_run(format!("{status}{last}")),
                })
            }
        }
    }

    /// Kills rather than asks: drivers can hang on their way out, too.
    pub fn kill(&mut self) {
        if !std::mem::replace(&mut self.is_killed, true) {
            // SAFETY: the child is not yet reaped, so the id still names the group that we made.
            #[cfg(unix)]
            unsafe {
                libc::killpg(self.child.id() as libc::pid_t, libc::SIGKILL)
            };
            let _ = self.child.kill();
        }
    }

    fn end(&mut self) -> io::Result<std::process::ExitStatus> {
        self.kill();
        self.child.wait()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.end();
    }
}
