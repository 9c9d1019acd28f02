//! Use with the `ocl` crate, under the feature `ocl`. No call here needs `unsafe`.
//!
//! [`Bundle::load_ocl`] takes its context, and [`Program::to_ocl`] gives its `Program`. A typed
//! launcher takes its buffers in `launch_with`, and its queue through [`queue`].

use oclbuild_core::compile::opencl::failed;
use opencl3::command_queue::{CommandQueue, retain_command_queue};

use crate::typed::generated::Arg;
use crate::typed::{Element, Input, Output};
use crate::{Bundle, Library, Program, Result};

impl Bundle {
    /// A library for every device of a context of the `ocl` crate.
    pub fn load_ocl(&self, context: &::ocl::Context) -> Result<Library> {
        // SAFETY: the caller's `Context` holds a reference for as long as we borrow it.
        unsafe { self.load_raw(context.as_core().as_ptr()) }
    }
}

impl Program {
    /// This program for `ocl`'s `Kernel::builder` and `ProQue::new`, with a reference of its own.
    pub fn to_ocl(&self) -> ::ocl::Program {
        // SAFETY: the handle is valid while `self` lives, and the call retains it.
        unsafe { ::ocl::core::Program::from_raw_copied_ptr(self.as_raw()) }.into()
    }
}

/// A second handle to a queue of the `ocl` crate, of the type that launchers take.
pub fn queue(queue: &::ocl::Queue) -> Result<CommandQueue> {
    /// Every device has at least this many dimensions, and a grid has no more.
    const DIMENSIONS: u32 = 3;
    let handle = queue.as_core().as_ptr();
    // SAFETY: the borrow keeps the handle alive, and `CommandQueue` releases what this retains.
    unsafe { retain_command_queue(handle) }.map_err(failed("clRetainCommandQueue"))?;
    Ok(CommandQueue::new(handle, DIMENSIONS))
}

impl<T, E: ::ocl::OclPrm + Element<T>> Input<T> for ::ocl::Buffer<E> {
    fn argument(&self) -> Arg<'static> {
        Arg::Handle(self.as_core().as_ptr())
    }
}

impl<T, E: ::ocl::OclPrm + Element<T>> Output<T> for ::ocl::Buffer<E> {}
