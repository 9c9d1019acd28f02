//! Draws a Julia set, blurs it and darkens its corners, checks every pixel against the CPU, and
//! writes a PNG to the path given, or to `example.png`.

mod reference;

use std::error::Error;
use std::fs::File;
use std::io::BufWriter;
use std::time::Instant;

use oclbuild_runtime::opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use oclbuild_runtime::opencl3::device::Device;
use oclbuild_runtime::opencl3::kernel::ExecuteKernel;
use oclbuild_runtime::opencl3::memory::{Buffer, CL_MEM_READ_WRITE};
use oclbuild_runtime::opencl3::types::CL_BLOCKING;
use oclbuild_runtime::typed::{Grid, Uchar4};
use oclbuild_runtime::{bytemuck, device};

use crate::kernels::types::{Fractal, Size};

mod kernels {
    oclbuild_runtime::include_kernels!();
}

const WIDTH: usize = 800;
const HEIGHT: usize = 608;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).unwrap_or("example.png".into());
    let context = device::context()?;
    println!("device: {}", Device::new(context.default_device()).name()?);

    let library = kernels::BUNDLE.load(&context)?;
    for name in kernels::BUNDLE.program_names() {
        let start = Instant::now();
        let program = library.program(name)?;
        println!("{name:<18}{:>9.2?}  {}", start.elapsed(), program.origin());
    }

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
    let blur = kernels::filters::blur::BoxBlur::new(&library)?;
    let grid = Grid::new([WIDTH, HEIGHT]).round_up();
    // SAFETY: the buffers hold `size` pixels, the kernels stay inside that, and the queue runs
    // them in order.
    let events = unsafe {
        let events = [
            draw.launch(&queue, grid, size, fractal, &mut drawn)?,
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
