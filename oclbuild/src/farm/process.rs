//! The parent's side of a worker: starting it, waiting for it and ending it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{env, fmt, thread};

use oclbuild_core::driver::readable;
use oclbuild_core::vendor::{nvidia, pocl};
use oclbuild_core::{WORKER_VARIABLE, codec};
use tempfile::TempDir;

use super::drivers::{self, Driver};
use super::worker::{self, DONE, Order, REPLY, Reply};

/// What is settled when a worker starts.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Setup {
    pub driver: Driver,
    /// The local sizes for PoCL to prepare.
    pub specialisations: String,
}

/// Why a worker gave no answer.
pub(super) enum Lost {
    TimedOut(Duration),
    Died(String),
    Io(io::Error),
}

impl From<io::Error> for Lost {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl fmt::Display for Lost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TimedOut(limit) => {
                write!(
                    f,
                    "the driver timed out after {limit:?}; OCLBUILD_TIMEOUT sets the limit"
                )
            }
            Self::Died(how) => write!(f, "the driver crashed ({how})"),
            Self::Io(error) => write!(f, "cannot run a worker: {error}"),
        }
    }
}

const ERRORS: &str = "errors";

pub(super) struct Worker {
    pub setup: Setup,
    pub has_context: bool,
    child: Child,
    is_killed: bool,
    answers: Receiver<()>,
    folder: TempDir,
}

impl Worker {
    pub fn start(setup: Setup, scratch: &Path) -> io::Result<Self> {
        worker::keep_entry_point();
        // An empty working folder: PoCL looks for includes there.
        let folder = tempfile::tempdir_in(scratch)?;
        let mut command = Command::new(env::current_exe()?);
        command
            .current_dir(folder.path())
            .env(WORKER_VARIABLE, "compile")
            .envs(drivers::worker_variables())
            .envs(pocl::WORKER_VARIABLES.iter().copied())
            .envs(nvidia::worker_variables(folder.path()))
            .env("MESA_SHADER_CACHE_DISABLE", "true")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(folder.path().join(ERRORS))?);
        match &*setup.specialisations {
            "" => command.env_remove(pocl::SPECIALISE),
            sizes => command.env(pocl::SPECIALISE, sizes),
        };
        if let Driver::Library(library) = &setup.driver {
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

        // Drivers print as well. None of that may reach Cargo, which would obey it.
        let lines = child
            .stdout
            .take()
            .map(|it| BufReader::new(it).split(b'\n'));
        let (sender, answers) = mpsc::channel();
        thread::spawn(move || {
            let lines = lines.into_iter().flatten().map_while(Result::ok);
            lines
                .filter(|line| line == DONE.as_bytes())
                .try_for_each(|_| sender.send(()))
        });
        Ok(Self {
            setup,
            has_context: false,
            child,
            is_killed: false,
            answers,
            folder,
        })
    }

    /// Sends an order with its text, and returns the reply with the bytes that follow it.
    pub fn ask(
        &mut self,
        order: &Order,
        text: &[u8],
        limit: Duration,
    ) -> Result<(Reply, Vec<u8>), Lost> {
        let order = codec::encode(order);
        let length = ((order.len() + text.len()) as u64).to_le_bytes();
        if let Some(stdin) = &mut self.child.stdin {
            // If the worker is dead, waiting for its answer finds that out.
            let _ = stdin.write_all(&[&length, &order[..], text].concat());
        }
        match self.answers.recv_timeout(limit) {
            Ok(()) => {
                let bytes = fs::read(self.folder.path().join(REPLY))?;
                let (reply, rest) = codec::decode(&bytes).map_err(io::Error::other)?;
                Ok((reply, rest.to_vec()))
            }
            Err(RecvTimeoutError::Timeout) => Err(Lost::TimedOut(limit)),
            Err(RecvTimeoutError::Disconnected) => {
                let status = self.end()?;
                let errors = readable(&fs::read(self.folder.path().join(ERRORS))?);
                let last: Vec<_> = errors.lines().rev().take(5).collect();
                let last: String = last.iter().rev().map(|line| format!("; {line}")).collect();
                Err(Lost::Died(format!("{status}{last}")))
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
