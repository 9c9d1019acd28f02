//! The worker's own side: it waits for requests and answers each.

use std::cell::LazyCell;
use std::collections::hash_map::{Entry, HashMap};
use std::io::{self, Read, Write};
use std::sync::mpsc;
use std::{fs, process, thread};

use oclbuild_core::Environment;
use oclbuild_core::compile::opencl::{self, Context, DeviceId, InProcess};
use oclbuild_core::compile::vendor::Vendor;
use oclbuild_core::compile::{CompileError, Compiler, Emit, Job};
use oclbuild_core::format::codec::{self, Compressor};
use oclbuild_core::model::{Digest, Listing};

use crate::protocol::{ANSWER, Answer, DONE, REQUEST, Reply, Request};

/// Runs the compilers that need no device. Only the build side has them, so that no application
/// links them, and to this crate their requests and answers are just bytes. Given a job, the
/// answer is an encoded `Binary`.
pub type OfflineService = fn(&[u8], Option<Job>) -> Result<Vec<u8>, CompileError>;

/// If this process was started as a worker, serves its parent and then exits. An executable that
/// starts workers must call this before `main`, or first thing in it.
pub fn serve_if_worker(
    environment: &Environment,
    compressor: Compressor,
    offline: Option<OfflineService>,
) {
    if environment.get(Environment::WORKER).is_some() {
        let result =
            serve(environment, compressor, offline).inspect_err(|error| eprintln!("{error}"));
        process::exit(result.is_err().into());
    }
}

/// Ends this process without running a driver's code for an exit, which can hang.
fn end_at_once() -> ! {
    // SAFETY: the parent gave us a group of our own; if it had not, no group would have our id.
    #[cfg(unix)]
    unsafe {
        libc::killpg(process::id() as libc::pid_t, libc::SIGKILL)
    };
    // Windows would report an abort as a crash of the application.
    #[cfg(windows)]
    {
        #[link(name = "kernel32")]
        unsafe extern "system" {
            safe fn GetCurrentProcess() -> isize;
            fn TerminateProcess(process: isize, code: u32) -> i32;
        }
        // SAFETY: the handle is that of this process.
        unsafe { TerminateProcess(GetCurrentProcess(), 1) };
    }
    process::abort()
}

fn serve(
    environment: &Environment,
    compressor: Compressor,
    offline: Option<OfflineService>,
) -> io::Result<()> {
    let (sender, requests) = mpsc::channel();
    // Input ends when the parent does. This thread notices even while a driver hangs.
    thread::spawn(move || {
        while io::stdin().read_exact(&mut [0]).is_ok() && sender.send(()).is_ok() {}
        end_at_once();
    });
    // No driver is started until a request needs one.
    let listed = LazyCell::new(|| opencl::list(environment));
    let mut contexts = HashMap::new();
    for () in requests {
        let bytes = fs::read(REQUEST)?;
        fs::remove_file(REQUEST)?;
        let answer: Answer = match codec::decode(&bytes).map_err(io::Error::other)?.0 {
            Request::FindLoader => Ok(Reply::Loader(opencl::loader_file(environment))),
            Request::List => {
                let (devices, errors) = &*listed;
                let devices = devices
                    .iter()
                    .map(|(id, it)| (it.clone(), id.driver_files()));
                let errors = errors.iter().map(ToString::to_string);
                Ok(Reply::Devices(devices.collect(), errors.collect()))
            }
            Request::Offline(request, job) => match offline {
                Some(serve) => serve(&request, job).map(Reply::Offline),
                None => Err(CompileError::Failed(
                    "this worker has no offline compilers".into(),
                )),
            },
            Request::Open(digest) => open(&mut contexts, &listed.0, digest).map(|_| Reply::Opened),
            Request::Compile(digest, job) => {
                open(&mut contexts, &listed.0, digest).and_then(|(id, vendor, context)| {
                    let devices = &[(*id, digest)];
                    let compiler = InProcess {
                        context,
                        devices,
                        vendor,
                        is_worker: true,
                        compressor,
                    };
                    match compiler.compile(&job)?.binaries.pop() {
                        None if job.emit != Emit::Program => Err(CompileError::Failed(
                            codec::FormatError::TooLarge.to_string(),
                        )),
                        binary => Ok(Reply::Built(binary)),
                    }
                })
            }
        };
        // A `CallError` holds a static name, which cannot be sent.
        let answer = answer.map_err(|error| match error {
            CompileError::Call(call) => CompileError::Failed(call.to_string()),
            other => other,
        });
        fs::write(ANSWER, codec::encode(&answer))?;
        writeln!(io::stdout(), "\n{DONE}")?;
    }
    Ok(())
}

type Opened = (DeviceId, &'static Vendor, Context);

/// The device with this digest and its context, which is created at the first call.
fn open<'a>(
    contexts: &'a mut HashMap<Digest, Opened>,
    devices: &[(DeviceId, Listing)],
    digest: Digest,
) -> Result<&'a Opened, CompileError> {
    Ok(match contexts.entry(digest) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => {
            let found = devices.iter().rfind(|it| it.1.identity.digest() == digest);
            let (id, listing) =
                found.ok_or(CompileError::NoContext("the device is gone".into()))?;
            let context =
                Context::new(*id).map_err(|it| CompileError::NoContext(it.to_string()))?;
            new.insert((*id, Vendor::of(&listing.identity), context))
        }
    })
}
