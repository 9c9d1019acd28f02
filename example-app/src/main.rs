//! Draws a Julia set, blurs it and darkens its corners, checks every pixel against the CPU, and
//! writes a PNG to the path given, or to `example.png`.

mod reference;

use std::error::Error;
use std::fs::File;
use std::io::BufWriter;
use std::time::{Duration, Instant};

use oclbuild_runtime::opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use oclbuild_runtime::opencl3::device::Device;
use oclbuild_runtime::opencl3::kernel::ExecuteKernel;
use oclbuild_runtime::opencl3::memory::{Buffer, CL_MEM_READ_WRITE};
use oclbuild_runtime::opencl3::types::CL_BLOCKING;
use oclbuild_runtime::typed::{Grid, Uchar4};
use oclbuild_runtime::{Library, bytemuck, device};

use crate::kernels::types::{Fractal, Size};

mod kernels {
    oclbuild_runtime::include_kernels!();
}

oclbuild_runtime::enable_helpers!();

const WIDTH: usize = 800;
const HEIGHT: usize = 608;

/// Loads all programs, with a progress bar if any has to compile. To see it, build with
/// `OCLBUILD_PRECOMPILE=never` and run with `OCLBUILD_CACHE_DIR=off`.
fn prepare_the_rest(library: &Library) -> Result<(), Box<dyn Error>> {
    let mut shows_bar = !library.to_compile()?.is_empty();
    let preparation = library.prepare()?;
    while shows_bar {
        let progress = preparation.next_progress(Duration::from_millis(100));
        let bar = "#".repeat((progress.fraction * 30.0) as usize);
        let end = if progress.is_finished { "\n" } else { "" };
        eprint!(
            "\r[{bar:30}] {} of {} programs{end}",
            progress.done, progress.total
        );
        shows_bar = !progress.is_finished;
    }
    preparation.wait()?;
    for name in kernels::BUNDLE.program_names() {
        println!("{name:<18}{}", library.program(name)?.origin());
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).unwrap_or("example.png".into());
    let context = device::context()?;
    println!("device: {}", Device::new(context.default_device()).name()?);

    let start = Instant::now();
    let library = kernels::BUNDLE.load(&context)?;

    let size = Size {
        width: WIDTH as i32,
        height: HEIGHT as i32,
    };
    let fractal = Fractal {
        seed: [-3277, 639].into(),
        step: 17,
        iterations: 160,
    };
    let queue = CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE)?;
    let mut pixels = vec![Uchar4::default(); WIDTH * HEIGHT];
    // SAFETY: no host memory is given.
    let buffer = || unsafe {
        Buffer::create(
            &context,
            CL_MEM_READ_WRITE,
            pixels.len(),
            std::ptr::null_mut(),
        )
    };
    let (mut drawn, mut image) = (buffer()?, buffer()?);

    let draw = kernels::julia::Draw::new(&library)?;
    let grid = Grid::new([WIDTH, HEIGHT]).round_up();
    // SAFETY: the buffer holds `size` pixels, and the kernel stays inside that.
    let drawing = unsafe { draw.launch(&queue, grid, size, fractal, &mut drawn)? };
    drawing.wait()?;
    println!("first result after {:.2?}", start.elapsed());

    prepare_the_rest(&library)?;
    let blur = kernels::filters::blur::BoxBlur::new(&library)?;
    // SAFETY: the buffers hold `size` pixels, the kernels stay inside that, and the queue runs
    // them in order.
    let events = unsafe {
        let events = [
            drawing,
            blur.launch(&queue, grid, size, &drawn, &mut image)?,
            // The same by name, with plain opencl3 and nothing checked.
            ExecuteKernel::new(&library.kernel("vignette")?)
                .set_arg(&size)
                .set_arg(&image)
                .set_global_work_sizes(&[WIDTH, HEIGHT])
                .set_local_work_sizes(&[16, 16])
                .enqueue_nd_range(&queue)?,
        ];
        queue.enqueue_read_buffer(&image, CL_BLOCKING, 0, &mut pixels, &[])?;
        events
    };
    let times = events
        .iter()
        .map(device::event_duration)
        .collect::<Result<Vec<_>, _>>()?;
    println!("draw, blur and vignette ran for {times:.2?}");

    let pixels: &[[u8; 4]] = bytemuck::cast_slice(&pixels);
    if pixels != reference::image(size, fractal) {
        return Err("the device's image differs from the CPU's".into());
    }
    let mut encoder = png::Encoder::new(
        BufWriter::new(File::create(&path)?),
        WIDTH as u32,
        HEIGHT as u32,
    );
    encoder.set_color(png::ColorType::Rgba);
    encoder.set_compression(png::Compression::Fast);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels.as_flattened())?;
    writer.finish()?;
    println!(
        "all {} pixels match the CPU; wrote {}",
        pixels.len(),
        path.display()
    );
    Ok(())
}
