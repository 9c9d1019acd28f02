//! What typed launchers take: vectors, `half`, local memory and the launch geometry.
//!
//! [`include_kernels!`](crate::include_kernels) yields a module for each program and a launcher
//! for each kernel. For `kernel void saxpy(float a, global const float *x, global float *y)` in
//! `blas.cl`, that is `blas::Saxpy`, with `new(&library)` and
//! `launch(&queue, grid, a, &x, &mut y)`. The grid is any [`Geometry`].
//!
//! `launch_with(&queue, grid, SaxpyArgs { a, x: &x, y: &mut y })` takes the arguments by name, and
//! for a pointer any [`Input`] or [`Output`]. Variants of a kernel share a generic launcher; see
//! [`Variant`].
//!
//! # What the caller of `launch` promises
//!
//! The compiler checks the number, types and layouts of the arguments. It cannot check that:
//!
//! * with these arguments and this grid, the kernel stays within its buffers, images and local
//!   memory, and has no other undefined behaviour, such as a data race or overlapping `restrict`
//!   pointers;
//! * until the returned event completes, no other command and no host code writes what the kernel
//!   reads, or accesses what it writes. The borrows end when `launch` returns, which is before the
//!   kernel has run; an in-order queue or a wait list gives the order;
//! * host memory behind a `CL_MEM_USE_HOST_PTR` buffer lives until then, and so does shared
//!   virtual memory.

mod grid;
mod half;
mod launcher;
mod layout;
mod memory;
mod pointer;
mod variant;
mod vector;

pub use grid::{Geometry, Grid, Range};
pub use half::Half;
pub use launcher::KernelSource;
pub use layout::{Padding, Unaligned};
pub use memory::{Local, alias, alias_as};
pub use pointer::{Element, Input, Null, Output, Svm, Untyped};
pub use variant::Variant;
pub use vector::*;

/// Every name that generated code uses. Not part of the public interface.
#[doc(hidden)]
pub mod generated {
    pub use bytemuck;
    pub use opencl3::command_queue::CommandQueue;
    pub use opencl3::event::Event;
    pub use opencl3::kernel::Kernel;
    pub use opencl3::memory::{Buffer, Image, Sampler};

    pub use super::launcher::{Arg, Launcher};
    pub use super::*;
    pub use crate::Result;
}
