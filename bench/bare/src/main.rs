//! The contenders with no library but the OpenCL bindings.
//!
//! | Usage | What it does |
//! |---|---|
//! | `bare JOB source` | Builds from source, as an opencl3 application does |
//! | `bare JOB fetch` | The same, but asks for each binary and launches nothing |
//! | `bare JOB binary THREADS` | The floor: loads binaries that are already in memory |

use std::cmp::Reverse;
use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::sync::Mutex;
use std::{env, thread};

use anyhow::{Context as _, Error, bail};
use cl3::program::{build_program, create_program_with_binary, release_program};
use harness::{Job, Result, Wanted, Watch};
use opencl3::context::Context;
use opencl3::error_codes::ClError;
use opencl3::kernel::Kernel;
use opencl3::program::Program;

fn main() -> Result<()> {
    let job = Job::from_args()?;
    match env::args().nth(2).as_deref() {
        Some("source") => from_source(&job, false),
        Some("fetch") => from_source(&job, true),
        Some("binary") => floor(&job, env::args().nth(3).context("no threads")?.parse()?),
        _ => bail!("say source, fetch or binary"),
    }
}

fn from_source(job: &Job, fetch: bool) -> Result<()> {
    let sources = job.sources()?;
    let context = harness::context()?;
    let watch = Watch::start()?;
    let mut kernels = Vec::new();
    for (wanted, source) in job.programs.iter().zip(&sources) {
        let program = Program::create_and_build_from_source(&context, source, &job.options);
        let program = program.map_err(Error::msg)?;
        if fetch {
            program.get_binaries()?;
        }
        for name in &wanted.kernels {
            kernels.push(Kernel::create(&program, name)?);
        }
    }
    match fetch {
        true => Ok(()),
        false => watch.finish(&context, job, &kernels),
    }
}

fn floor(job: &Job, threads: usize) -> Result<()> {
    let binaries = job.binaries()?;
    let options = CString::new(&*job.options)?;
    let mut loaded: Vec<_> = binaries.iter().map(|_| Ok(Vec::new())).collect();
    let programs = job.programs.iter().zip(&binaries);
    let mut tasks: Vec<_> = programs.zip(&mut loaded).collect();
    if threads > 1 {
        tasks.sort_by_key(|((_, binary), _)| Reverse(binary.len()));
    }
    let tasks = Mutex::new(tasks.into_iter());
    let context = harness::context()?;

    let watch = Watch::start()?;
    let work = || {
        for ((wanted, binary), slot) in std::iter::from_fn(|| tasks.lock().ok()?.next()) {
            *slot = load(&context, wanted, binary, &options).map_err(ClError);
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads {
            scope.spawn(work);
        }
        work();
    });
    let mut kernels = Vec::new();
    for program in loaded {
        kernels.extend(program?);
    }
    watch.finish(&context, job, &kernels)
}

/// Makes only the calls that cannot be done without; opencl3's `Program` adds queries.
fn load(context: &Context, of: &Wanted, binary: &[u8], options: &CStr) -> Result<Vec<Kernel>, i32> {
    let devices = context.devices();
    // SAFETY: the context has one device, and that device made the binary.
    let program = unsafe { create_program_with_binary(context.get(), devices, &[binary]) }?;
    build_program(program, devices, options, None, null_mut())?;
    let create = |name: &String| {
        let name = CString::new(&**name).unwrap_or_default();
        cl3::kernel::create_kernel(program, &name).map(Kernel::new)
    };
    let kernels = of.kernels.iter().map(create).collect();
    // SAFETY: this is our one reference; the kernels have their own.
    unsafe { release_program(program) }?;
    kernels
}
