//! Local memory, and second handles to a buffer.

use std::marker::PhantomData;

use bytemuck::Pod;
use oclbuild_core::compile::opencl::failed;
use opencl3::memory::{Buffer, ClMem, retain_mem_object};

use crate::Result;

/// The argument for a `local T *`: memory that each work-group gets for itself.
#[derive(Clone, Copy, Debug)]
pub struct Local<T> {
    pub(super) count: usize,
    element: PhantomData<T>,
}

impl<T> Local<T> {
    /// Room for `count` elements.
    #[must_use]
    pub const fn new(count: usize) -> Self {
        Self {
            count,
            element: PhantomData,
        }
    }
}

/// A second handle to the memory of `buffer`, so that a launch can use it in place, as input and
/// output: `scale.launch(&queue, n, &alias(&data)?, &mut data)`.
///
/// Nothing is copied or allocated. The kernel must be correct for arguments that overlap.
///
/// # Errors
///
/// If the driver does not know the buffer.
pub fn alias<T: Pod>(buffer: &Buffer<T>) -> Result<Buffer<T>> {
    alias_as(buffer)
}

/// As [`alias`], with another element type: a buffer of `f32` for a kernel that takes `float4`.
///
/// # Errors
///
/// If the driver does not know the buffer.
pub fn alias_as<U: Pod>(buffer: &Buffer<impl Pod>) -> Result<Buffer<U>> {
    // SAFETY: the borrow keeps the handle alive, and the new `Buffer` releases what this retains.
    unsafe { retain_mem_object(buffer.get()) }.map_err(failed("clRetainMemObject"))?;
    Ok(Buffer::new(buffer.get()))
}
