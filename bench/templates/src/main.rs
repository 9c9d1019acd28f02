//! `start` generates CLBlast's routines as CLBlast does and times the way to a first result.
//! `load` times `specialize` on an embedded variant beside the loading of a plain program.

use std::time::Instant;

use oclbuild_runtime::opencl3::command_queue::CommandQueue;
use oclbuild_runtime::opencl3::context::Context;
use oclbuild_runtime::opencl3::kernel::ExecuteKernel;
use oclbuild_runtime::opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR};
use oclbuild_runtime::opencl3::types::CL_BLOCKING;
use oclbuild_runtime::{Library, Origin, Program, device};

mod kernels {
    oclbuild_runtime::include_kernels!();
}

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

macro_rules! files {
    ($($name:literal),*) => {
        &[$(include_str!(concat!("../../../downloads/clblast/", $name, ".opencl"))),*]
    };
}

const ROUTINES: [(&str, &[&str]); 4] = [
    ("axpy", files!("common", "level1/level1", "level1/xaxpy")),
    ("dot", files!("common", "level1/xdot")),
    (
        "gemv",
        files!("common", "level2/xgemv", "level2/xgemv_fast"),
    ),
    (
        "gemm",
        files!(
            "common",
            "level3/xgemm_part1",
            "level3/xgemm_part2",
            "level3/xgemm_part3",
            "level3/xgemm_part4"
        ),
    ),
];

/// The source of a routine. Each of its files is a C++ raw string.
fn generate(files: &[&str], precision: u32) -> Result<String> {
    let mut source = format!("#define PRECISION {precision}\n");
    for file in files {
        let (_, rest) = file.split_once("\nR\"(").ok_or("no raw string")?;
        source += rest.rsplit_once("\n)\"").ok_or("no raw string")?.0;
    }
    Ok(source + "\n")
}

fn check_axpy(context: &Context, program: &Program) -> Result<()> {
    let (queue, kernel) = (
        CommandQueue::create_default(context, 0)?,
        program.kernel("Xaxpy")?,
    );
    let mut host: [f32; 64] = std::array::from_fn(|it| it as f32);
    // SAFETY: the arguments are the kernel's, both buffers have 64 elements, and the read blocks.
    unsafe {
        let mut upload =
            || Buffer::<f32>::create(context, CL_MEM_COPY_HOST_PTR, 64, host.as_mut_ptr().cast());
        let (x, y, mut launch) = (upload()?, upload()?, ExecuteKernel::new(&kernel));
        launch.set_arg(&64_i32).set_arg(&2_f32);
        for vector in [&x, &y] {
            launch.set_arg(vector).set_arg(&0_i32).set_arg(&1_i32);
        }
        launch
            .set_global_work_size(64)
            .set_local_work_size(64)
            .enqueue_nd_range(&queue)?;
        queue.enqueue_read_buffer(&y, CL_BLOCKING, 0, &mut host, &[])?;
    }
    assert_eq!(host, std::array::from_fn(|it| 3.0 * it as f32));
    Ok(())
}

/// Prints the milliseconds until all kernels exist, those until the first result, and the origins.
fn start(context: &Context) -> Result<()> {
    let (begun, mut origins) = (Instant::now(), Vec::new());
    let library = kernels::BUNDLE.load(context)?;
    for (routine, files) in ROUTINES {
        for precision in [32, 3232] {
            let source = generate(files, precision)?;
            let program = library.compile(&format!("{routine}{precision}"), &source, "")?;
            program
                .kernel_names()
                .try_for_each(|it| program.kernel(it).map(drop))?;
            origins.push(match program.origin() {
                Origin::Embedded => program.target().unwrap_or("embedded".into()),
                Origin::Cache { .. } => "cache".into(),
                _ => "source".into(),
            });
        }
    }
    let kernels = begun.elapsed().as_secs_f64() * 1e3;
    check_axpy(context, &library.program("axpy32")?)?;
    let result = begun.elapsed().as_secs_f64() * 1e3;
    origins.dedup();
    println!("{kernels:.1} {result:.1} {}", origins.join(","));
    Ok(())
}

/// The microseconds from asking for a program to its kernel.
fn time(library: &Library, get: impl Fn() -> oclbuild_runtime::Result<Program>) -> Result<f64> {
    let begun = Instant::now();
    let program = get()?;
    let _kernel = program.kernel("scale")?;
    let time = begun.elapsed().as_secs_f64() * 1e6;
    assert!(program.origin() == Origin::Embedded && library.remove(program.name()));
    Ok(time)
}

fn load(context: &Context) -> Result<()> {
    let (library, mut times) = (&kernels::BUNDLE.load(context)?, [Vec::new(), Vec::new()]);
    for round in 0..602 {
        // Each goes first as often as the other.
        let which = (round + round / 2) % 2;
        times[which].push(time(library, || match which {
            0 => library.program("plain"),
            _ => library.specialize("it", "scale", [("B", 7), ("A", 3)]),
        })?);
    }
    let [plain, variant] = times.map(|mut it| {
        it.sort_by(f64::total_cmp);
        it[it.len() / 2]
    });
    println!(
        "plain {plain:.0} µs, variant {variant:.0} µs, ratio {:.3}",
        variant / plain
    );
    Ok(())
}

fn main() -> Result<()> {
    let context = device::context()?;
    match std::env::args().nth(1).as_deref() {
        Some("start") => start(&context),
        Some("load") => load(&context),
        _ => Err("usage: bench-templates start|load".into()),
    }
}
