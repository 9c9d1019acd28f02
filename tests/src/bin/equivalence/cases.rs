//! The kernels to compare, and how to run one on fixed input.

use std::error::Error;
use std::ptr::null;

use oclbuild_core::model::{Digest, Hasher};
use oclbuild_runtime::opencl3::command_queue::CommandQueue;
use oclbuild_runtime::opencl3::context::Context;
use oclbuild_runtime::opencl3::kernel::{Kernel, set_kernel_arg};
use oclbuild_runtime::opencl3::memory::*;
use oclbuild_runtime::opencl3::types::*;

use Arg::*;

/// Every kernel runs over a square of this many work-items a side, in groups of 8 by 8.
const SIDE: usize = 32;
const FLOATS: usize = SIDE * SIDE * 4;

#[derive(Clone, Copy)]
pub enum Arg {
    Input,
    Output,
    InputImage,
    OutputImage,
    LinearSampler,
    Local,
    /// The side of the square.
    Side,
    Int(i32),
    /// A scalar, vector or struct with these floats as its bytes.
    Floats(&'static [f32]),
}

pub type Case = (&'static str, &'static [Arg]);

/// The kernels of `features.cl`.
pub const FEATURES: &[Case] = &[
    ("arithmetic", &[Output, Input]),
    ("local_memory", &[Output, Input, Local]),
    ("constant_memory", &[Output, Input]),
    ("null_pointers", &[Output, Input, Local]),
    ("structs", &[Output, Floats(&[0.7; 12]), Input]),
    ("images", &[InputImage, OutputImage, LinearSampler]),
    ("offsets", &[Output]),
    ("printing", &[Input]),
    ("atomics", &[Output, Input]),
];

/// Kernels of darktable, each with its program.
#[rustfmt::skip]
pub const DARKTABLE: &[(&str, Case)] = &[
    ("basic", ("exposure", &[InputImage, OutputImage, Side, Side, Floats(&[0.02]), Floats(&[1.7])])),
    ("extended", ("velvia", &[InputImage, OutputImage, Side, Side, Floats(&[0.4]), Floats(&[0.6])])),
    ("extended", ("colorcontrast", &[InputImage, OutputImage, Side, Side, Floats(&[1.1, 0.9, 1.3, 1.0]), Floats(&[0.1; 4]), Int(1)])),
    ("soften", ("soften_overexposed", &[InputImage, OutputImage, Side, Side, Floats(&[0.8]), Floats(&[1.2])])),
    ("sharpen", ("sharpen_mix", &[InputImage, InputImage, OutputImage, Side, Side, Floats(&[0.5]), Floats(&[0.01])])),
    ("bspline", ("blur_2D_Bspline_vertical", &[InputImage, OutputImage, Side, Side, Int(2)])),
];

/// The kernel of darktable whose slice has other PTX than its program, once for each channel that
/// it can select by. It has the same instructions, with its registers numbered otherwise.
#[rustfmt::skip]
pub fn rescheduled() -> impl Iterator<Item = (&'static str, [Arg; 15])> {
    (0..15).map(|channel| ("blendop_mask_rgb_hsl", [InputImage, InputImage, InputImage, OutputImage, Side, Side, Floats(&[0.8]), Int(1 << channel), Input, Int(4), Int(0), Floats(&[0.0; 2]), Input, InputImage, Int(0)]))
}

/// Runs `kernel` and returns a digest of all that it wrote, and whether any of that is not zero.
pub fn run(
    context: &Context,
    kernel: &Kernel,
    args: &[Arg],
) -> Result<(Digest, bool), Box<dyn Error>> {
    let queue = CommandQueue::create_default(context, 0)?;
    let mut random = fastrand::Rng::with_seed(7);
    let format = cl_image_format {
        image_channel_order: CL_RGBA,
        image_channel_data_type: CL_FLOAT,
    };
    let (mut buffers, mut images) = (Vec::new(), Vec::new());
    let sampler = Sampler::create(context, CL_TRUE, CL_ADDRESS_REPEAT, CL_FILTER_LINEAR)?;
    let mut written = Vec::new();
    // SAFETY: the cases list each kernel's own arguments, no kernel leaves `FLOATS` floats or the
    // square, and every transfer blocks.
    unsafe {
        let shape = cl_image_desc {
            image_type: CL_MEM_OBJECT_IMAGE2D,
            image_width: SIDE,
            image_height: SIDE,
            ..std::mem::zeroed()
        };
        for (index, &arg) in (0..).zip(args) {
            let is_output = matches!(arg, Output | OutputImage);
            let value = |_| if is_output { 0.0 } else { random.f32() };
            let mut data: Vec<f32> = (0..FLOATS).map(value).collect();
            let (flags, host) = (
                CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR,
                data.as_mut_ptr().cast(),
            );
            match arg {
                Input | Output => {
                    let buffer = Buffer::<u8>::create(context, flags, 4 * FLOATS, host)?;
                    kernel.set_arg(index, &buffer.get())?;
                    buffers.push((buffer, is_output));
                }
                InputImage | OutputImage => {
                    let image = Image::create(context, flags, &format, &shape, host)?;
                    kernel.set_arg(index, &image.get())?;
                    images.push((image, is_output));
                }
                LinearSampler => kernel.set_arg(index, &sampler.get())?,
                Local => kernel.set_arg_local_buffer(index, 256)?,
                Side => kernel.set_arg(index, &(SIDE as i32))?,
                Int(value) => kernel.set_arg(index, &value)?,
                Floats(values) => set_kernel_arg(
                    kernel.get(),
                    index,
                    size_of_val(values),
                    values.as_ptr().cast(),
                )
                .map_err(oclbuild_runtime::opencl3::error_codes::ClError)?,
            }
        }
        let offset = [11, 3];
        let offset = if images.is_empty() {
            offset.as_ptr()
        } else {
            null()
        };
        queue.enqueue_nd_range_kernel(
            kernel.get(),
            2,
            offset,
            [SIDE; 2].as_ptr(),
            [8; 2].as_ptr(),
            &[],
        )?;
        queue.finish()?;
        let mut bytes = vec![0_u8; 4 * FLOATS];
        for (buffer, _) in buffers.iter().filter(|(_, is_output)| *is_output) {
            queue.enqueue_read_buffer(buffer, CL_BLOCKING, 0, &mut bytes, &[])?;
            written.extend_from_slice(&bytes);
        }
        for (image, _) in images.iter().filter(|(_, is_output)| *is_output) {
            let (origin, region, host) = ([0; 3], [SIDE, SIDE, 1], bytes.as_mut_ptr().cast());
            queue.enqueue_read_image(
                image,
                CL_BLOCKING,
                origin.as_ptr(),
                region.as_ptr(),
                0,
                0,
                host,
                &[],
            )?;
            written.extend_from_slice(&bytes);
        }
    }
    let is_something = written.is_empty() || written.iter().any(|&byte| byte != 0);
    Ok((
        Hasher::new("output").field("bytes", written).finish(),
        is_something,
    ))
}
