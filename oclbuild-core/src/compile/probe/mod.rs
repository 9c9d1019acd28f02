//! A small program that shows whether a driver runs an offline compiler's code rightly.
//!
//! The compiler and the driver must agree on where a kernel finds its ids, its offsets and each
//! kind of argument, and neither NVIDIA nor AMD promises that. So each target carries this program
//! too, and it runs on the card before any other binary of that target is used.

mod expected;

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use cl3::command_queue::*;
use cl3::kernel::{release_kernel, set_kernel_arg};
use cl3::memory::*;
use cl3::sampler::{create_sampler, release_sampler};

use self::expected::*;
use super::opencl::{CallError, ClProgram, Context, DeviceId, failed};
use crate::model::architecture::PROBE_OPTIONS;

/// The probe's source. Packs hold its binaries, so what it computes must never change.
pub const SOURCE: &str = include_str!("probe.cl");

/// Why a driver did not pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProbeFailure {
    /// The driver refused to load or run the probe.
    #[error(transparent)]
    Call(#[from] CallError),
    /// The probe ran, and got this wrong.
    #[error("it gave wrong values for {0}")]
    Wrong(&'static str),
}

type Handle = *mut c_void;

/// One reference to an OpenCL object, and the function that releases it.
struct Owned(Handle, unsafe fn(Handle) -> Result<(), i32>);

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: `self` owns one reference to an object of the kind that the function takes.
        let _ = unsafe { self.1(self.0) };
    }
}

/// One argument of a probe's kernel.
enum Argument<'a> {
    Object(&'a Owned),
    Value(&'a [u8]),
    Local(usize),
}

/// The loaded probe, with a queue to launch it on.
struct Run<'a> {
    context: &'a Context,
    program: ClProgram,
    queue: Owned,
}

/// Loads `binary`, which is [`SOURCE`] as an offline compiler made it, and runs it on `device`.
///
/// It runs in the application's own context, as a new one would take ten times as long as loading
/// all of an application's binaries.
pub fn run(
    context: &Context,
    device: DeviceId,
    binary: &[u8],
    has_images: bool,
) -> Result<(), ProbeFailure> {
    let program = ClProgram::from_binaries(context, &[device], &[binary], PROBE_OPTIONS)?;
    // SAFETY: the context is live, and the program has just been built in it for this device.
    #[allow(deprecated, reason = "OpenCL 1.2 has no other call")]
    let queue = unsafe { create_command_queue(context.as_raw(), device.0, 0) };
    let queue = Owned(
        queue.map_err(failed("clCreateCommandQueue"))?,
        release_command_queue,
    );
    let run = Run {
        context,
        program,
        queue,
    };
    run.buffers()?;
    if has_images {
        run.images()?;
    }
    Ok(())
}

impl Run<'_> {
    fn buffer(&self, words: &[u32]) -> Result<Owned, CallError> {
        let (size, start) = (size_of_val(words), words.as_ptr().cast_mut().cast());
        // SAFETY: the driver only reads `size` bytes at `start`, before it returns.
        let buffer =
            unsafe { create_buffer(self.context.as_raw(), CL_MEM_COPY_HOST_PTR, size, start) };
        Ok(Owned(
            buffer.map_err(failed("clCreateBuffer"))?,
            release_mem_object,
        ))
    }

    fn image<T>(&self, channel_type: u32, pixels: &[[T; 4]; PIXELS]) -> Result<Owned, CallError> {
        let format = cl_image_format {
            image_channel_order: CL_RGBA,
            image_channel_data_type: channel_type,
        };
        // SAFETY: zero is the default of each field of the description. The callers give a channel
        // type of the size of `T`, so the driver reads exactly `pixels`, before it returns.
        let image = unsafe {
            let shape = cl_image_desc {
                image_type: CL_MEM_OBJECT_IMAGE2D,
                image_width: IMAGE[0],
                image_height: IMAGE[1],
                ..std::mem::zeroed()
            };
            let start = pixels.as_ptr().cast_mut().cast();
            create_image(
                self.context.as_raw(),
                CL_MEM_COPY_HOST_PTR,
                &format,
                &shape,
                start,
            )
        };
        Ok(Owned(
            image.map_err(failed("clCreateImage"))?,
            release_mem_object,
        ))
    }

    /// Enqueues the kernel `name` on a grid given as its offset, its size and its local size.
    fn launch(
        &self,
        name: &str,
        arguments: &[Argument],
        grid: [[usize; 3]; 3],
    ) -> Result<(), CallError> {
        let kernel = Owned(self.program.create_kernel(name)?, release_kernel);
        for (index, argument) in (0..).zip(arguments) {
            let (size, value): (_, *const c_void) = match argument {
                Argument::Object(object) => (size_of::<Handle>(), (&raw const object.0).cast()),
                Argument::Value(bytes) => (bytes.len(), bytes.as_ptr().cast()),
                Argument::Local(size) => (*size, null()),
            };
            // SAFETY: `value` is null or points to `size` bytes.
            unsafe { set_kernel_arg(kernel.0, index, size, value) }
                .map_err(failed("clSetKernelArg"))?;
        }
        let [offset, size, local] = grid.each_ref().map(|it| it.as_ptr());
        // SAFETY: each array has three elements, and the probe keeps its accesses within bounds
        // whatever ids it is given.
        let event = unsafe {
            enqueue_nd_range_kernel(self.queue.0, kernel.0, 3, offset, size, local, 0, null())
        };
        release_event(event, "clEnqueueNDRangeKernel")
    }

    fn buffers(&self) -> Result<(), ProbeFailure> {
        use Argument::*;
        let mut rows = [[0; ROW]; ITEMS];
        let (out, input) = (self.buffer(rows.as_flattened())?, self.buffer(&input())?);
        let arguments = [
            Object(&out),
            Object(&input),
            Object(&input),
            Local(24),
            Value(&[0; size_of::<Handle>()]),
            Value(&CHAR.to_le_bytes()),
            Value(&SHORT.to_le_bytes()),
            Value(&LONG.to_le_bytes()),
            Value(&FLOAT.to_le_bytes()),
            Value(&VECTOR),
            Value(&RECORD),
        ];
        self.launch("oclbuild_probe", &arguments, [OFFSET, GLOBAL, LOCAL])?;
        let (size, start) = (size_of_val(&rows), rows.as_mut_ptr().cast());
        // SAFETY: the read blocks, and fills exactly `rows`.
        let event = unsafe {
            enqueue_read_buffer(self.queue.0, out.0, CL_BLOCKING, 0, size, start, 0, null())
        };
        release_event(event, "clEnqueueReadBuffer")?;
        first_wrong(&rows).map_or(Ok(()), |what| Err(ProbeFailure::Wrong(what)))
    }

    fn images(&self) -> Result<(), ProbeFailure> {
        let mut pixels = [[0_u8; 4]; PIXELS];
        let input = self.image(CL_FLOAT, &input_pixels().map(|it| it.map(f32::from)))?;
        let out = self.image(CL_UNORM_INT8, &pixels)?;
        #[allow(deprecated, reason = "OpenCL 1.2 has no other call")]
        let sampler = create_sampler(
            self.context.as_raw(),
            CL_TRUE,
            CL_ADDRESS_REPEAT,
            CL_FILTER_NEAREST,
        );
        let sampler = Owned(sampler.map_err(failed("clCreateSampler"))?, release_sampler);
        let arguments = [&input, &out, &sampler].map(Argument::Object);
        self.launch("oclbuild_probe_images", &arguments, [[0; 3], IMAGE, [1; 3]])?;
        let (origin, start) = ([0; 3], pixels.as_mut_ptr().cast());
        // SAFETY: the read blocks, and the whole image fills exactly `pixels`.
        let event = unsafe {
            enqueue_read_image(
                self.queue.0,
                out.0,
                CL_BLOCKING,
                origin.as_ptr(),
                IMAGE.as_ptr(),
                0,
                0,
                start,
                0,
                null_mut(),
            )
        };
        release_event(event, "clEnqueueReadImage")?;
        match pixels == output_pixels() {
            true => Ok(()),
            false => Err(ProbeFailure::Wrong("images and samplers")),
        }
    }
}

fn release_event(event: Result<cl_event, i32>, call: &'static str) -> Result<(), CallError> {
    drop(Owned(
        event.map_err(failed(call))?,
        cl3::event::release_event,
    ));
    Ok(())
}
