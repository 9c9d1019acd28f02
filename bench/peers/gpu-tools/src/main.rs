//! The contender rust-gpu-tools, which caches binaries in `~/.rust-gpu-tools`. It sees only
//! NVIDIA's and AMD's GPUs, takes no options, and makes a context for each program.

use anyhow::Context;
use harness::{Argument, INPUT, ITEMS, Job, Result, Watch};
use rust_gpu_tools::Device;
use rust_gpu_tools::opencl::Program;

fn main() -> Result<()> {
    let job = Job::from_args()?;
    let sources = job.sources()?;
    let device = Device::all().into_iter().find_map(Device::opencl_device);
    let device = device.context("rust-gpu-tools sees no device")?;
    // It has no use for this context, but the driver's start stays off the clock as for the others.
    let _context = harness::context()?;

    let mut watch = Watch::start()?;
    let mut programs = Vec::new();
    for source in &sources {
        programs.push(Program::from_opencl(device, source)?);
    }
    watch.reach("ready");

    let (mut kernels, mut holder) = (0, None);
    for (wanted, program) in job.programs.iter().zip(&programs) {
        let exists = |name: &&String| program.create_kernel(name, 1, ITEMS).is_ok();
        kernels += wanted.kernels.iter().filter(exists).count();
        holder = holder.or(wanted.kernels.contains(&job.probe).then_some(program));
    }
    let sum = launch(holder.context("no program has the probe")?, &job)?;
    watch.report(kernels, sum)
}

fn launch(program: &Program, job: &Job) -> Result<f32> {
    let mut data = INPUT;
    let buffer = program.create_buffer_from_slice(&data)?;
    let mut kernel = program.create_kernel(&job.probe, 1, ITEMS)?;
    for argument in &job.arguments {
        kernel = match argument {
            Argument::Buffer => kernel.arg(&buffer),
            Argument::U32(number) => kernel.arg(number),
            Argument::U64(_) => anyhow::bail!("rust-gpu-tools has no 64-bit arguments"),
        };
    }
    kernel.run()?;
    program.read_into_buffer(&buffer, &mut data)?;
    Ok(data.iter().sum())
}
