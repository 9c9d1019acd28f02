//! The parent's side of a worker: starting it, waiting for it and ending it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, thread};

use oclbuild_core::compile::CompileError;
use oclbuild_core::compile::opencl::readable;
use oclbuild_core::compile::vendor::{Vendor, WorkerVariables};
use oclbuild_core::format::codec;
use oclbuild_core::{Environment, one_line};

use crate::protocol::{ANSWER, Answer, DONE, REQUEST, Request};
use crate::registry::{self, Driver};
use crate::scratch::Temporary;

/// What cannot change once a worker has started. Only a request with the same setup reuses it.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Setup {
    pub driver: Driver,
    pub variables: WorkerVariables,
    pub role: Role,
}

/// Which driver caches a worker uses, and how urgent its work is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// It has driver caches of its own, so what it makes depends on its job alone.
    #[default]
    Isolated,
    /// It is isolated, and only gets the processor when nothing else wants it.
    LowPriority,
    /// It fills the driver's usual cache, where its parent then finds the work done.
    SharedCache,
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

/// The file in a worker's folder that gets its standard error.
const ERRORS: &str = "errors";
/// How often a waiting parent looks whether it has been cancelled.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(super) struct Worker {
    pub setup: Setup,
    pub has_context: bool,
    child: Child,
    input: PipeWriter,
    /// While we hold this end too, writing to a dead worker raises no `SIGPIPE`, which would kill
    /// an application that does not ignore that signal.
    _input_reader: PipeReader,
    is_killed: bool,
    answers: Receiver<()>,
    folder: Temporary,
}

impl Worker {
    pub fn start(setup: Setup, scratch: &Path, environment: &Environment) -> io::Result<Self> {
        // Some drivers look for includes in the working folder, so it holds no file of the user's.
        let folder = Temporary::folder_in(scratch)?;
        let (input_reader, input) = io::pipe()?;
        let mut command = Command::new(env::current_exe()?);
        command
            .current_dir(folder.path())
            .env(Environment::WORKER, "1")
            .envs(registry::worker_variables(environment))
            .stdin(input_reader.try_clone()?)
            .stdout(Stdio::piped())
            .stderr(File::create(folder.path().join(ERRORS))?);
        let own =
            (setup.role != Role::SharedCache).then(|| Vendor::all_worker_variables(folder.path()));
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
        if setup.role == Role::LowPriority {
            // SAFETY: this touches no memory, and the group is the child's own.
            unsafe { libc::setpriority(libc::PRIO_PGRP, child.id(), 19) };
        }

        let output = child.stdout.take();
        let (sender, answers) = mpsc::channel();
        let worker = Self {
            setup,
            has_context: false,
            child,
            input,
            _input_reader: input_reader,
            is_killed: false,
            answers,
            folder,
        };
        // Drivers print as well. None of that may reach Cargo, which would obey it.
        thread::Builder::new().spawn(move || {
            let lines = BufReader::new(output?).split(b'\n').map_while(Result::ok);
            lines
                .filter(|line| line == DONE.as_bytes())
                .try_for_each(|_| sender.send(()).ok())
        })?;
        Ok(worker)
    }

    /// Sends `request` and waits for the answer. After an error, the worker is of no more use.
    pub fn ask(&mut self, request: &Request, limit: Limit) -> Result<Answer, CompileError> {
        let path = self.folder.path().join(REQUEST);
        fs::write(path, codec::encode(request)).map_err(cannot_run)?;
        self.input.write_all(b"\n").map_err(cannot_run)?;
        let start = Instant::now();
        loop {
            match self.answers.recv_timeout(POLL_INTERVAL.min(limit.time)) {
                _ if limit.is_cancelled.is_some_and(|it| it.load(Relaxed)) => {
                    return Err(CompileError::Failed("cancelled".into()));
                }
                Ok(()) => return Ok(codec::decode(&self.read(ANSWER)?).map_err(cannot_run)?.0),
                Err(RecvTimeoutError::Timeout) if start.elapsed() < limit.time => {}
                Err(RecvTimeoutError::Timeout) => return Err(CompileError::TimedOut(limit.time)),
                Err(RecvTimeoutError::Disconnected) => return Err(self.cause_of_death()?),
            }
        }
    }

    fn read(&self, name: &str) -> Result<Vec<u8>, CompileError> {
        fs::read(self.folder.path().join(name)).map_err(cannot_run)
    }

    /// The error for a worker that has died: its exit status and the last lines that it printed.
    fn cause_of_death(&mut self) -> Result<CompileError, CompileError> {
        let mut cause = self.end().map_err(cannot_run)?.to_string();
        let errors = readable(&self.read(ERRORS)?);
        let lines = Vec::from_iter(errors.lines());
        for line in &lines[lines.len().saturating_sub(5)..] {
            cause += &format!("; {}", one_line(line, 400));
        }
        Ok(match self.folder.path().join(REQUEST).exists() {
            true => cannot_run(cause),
            false => CompileError::Crashed(cause),
        })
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
