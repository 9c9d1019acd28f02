use std::ptr::null;
use std::str::FromStr;

use anyhow::{Error, Result, bail};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, ClMem};
use opencl3::types::CL_BLOCKING;

/// The probe's global and local size.
pub const ITEMS: usize = 64;
/// What its one buffer starts with.
pub const INPUT: [f32; 4 * ITEMS] = [1.0; 4 * ITEMS];

/// An argument of the probe.
pub enum Argument {
    /// `buffer`
    Buffer,
    /// `u32=NUMBER`
    U32(u32),
    /// `u64=NUMBER`
    U64(u64),
}

impl FromStr for Argument {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        Ok(match word.split_once('=') {
            None if word == "buffer" => Self::Buffer,
            Some(("u32", number)) => Self::U32(number.parse()?),
            Some(("u64", number)) => Self::U64(number.parse()?),
            _ => bail!("{word} is no argument"),
        })
    }
}

/// Launches `kernel` and returns the sum of its buffer.
pub(crate) fn launch(context: &Context, kernel: &Kernel, arguments: &[Argument]) -> Result<f32> {
    let queue = CommandQueue::create_default(context, 0)?;
    let mut data = INPUT;
    // SAFETY: each set names a probe that takes these arguments and at most a `float4` an item.
    unsafe {
        let host = data.as_mut_ptr().cast();
        let buffer = Buffer::<f32>::create(context, CL_MEM_COPY_HOST_PTR, data.len(), host)?;
        for (index, argument) in (0..).zip(arguments) {
            match argument {
                Argument::Buffer => kernel.set_arg(index, &buffer.get()),
                Argument::U32(number) => kernel.set_arg(index, number),
                Argument::U64(number) => kernel.set_arg(index, number),
            }?;
        }
        queue.enqueue_nd_range_kernel(kernel.get(), 1, null(), &ITEMS, &ITEMS, &[])?;
        queue.enqueue_read_buffer(&buffer, CL_BLOCKING, 0, &mut data, &[])?;
    }
    Ok(data.iter().sum())
}
