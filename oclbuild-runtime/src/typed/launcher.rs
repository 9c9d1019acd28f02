//! Sets a kernel's arguments and enqueues it; generated launchers add only the types.

use std::ffi::c_void;
use std::ops::Deref;
use std::ptr;

use bytemuck::Pod;
use oclbuild_core::compile::opencl::failed;
use opencl3::command_queue::CommandQueue;
use opencl3::error_codes::ClError;
use opencl3::event::Event;
use opencl3::kernel::{Kernel, set_kernel_arg, set_kernel_arg_svm_pointer};
use opencl3::memory::{ClMem, Sampler};

use super::grid::Range;
use super::{Geometry, Input, Local};
use crate::{Error, Library, Program, Result};

/// What a launcher is created from: a [`Library`], or a [`Program`] that has the kernel with the
/// same signature, such as another variant of its file.
pub trait KernelSource {
    #[doc(hidden)]
    fn program_for(&self, name: &str, kernel: &str) -> Result<Program>;
}

impl KernelSource for Library {
    fn program_for(&self, name: &str, kernel: &str) -> Result<Program> {
        self.holder(name, kernel)
    }
}

impl KernelSource for Program {
    fn program_for(&self, _: &str, _: &str) -> Result<Program> {
        Ok(self.clone())
    }
}

impl<P: Deref<Target: KernelSource>> KernelSource for P {
    fn program_for(&self, name: &str, kernel: &str) -> Result<Program> {
        (**self).program_for(name, kernel)
    }
}

/// One argument of a launch.
pub enum Arg<'a> {
    /// A value.
    Bytes(&'a [u8]),
    /// A `cl_mem` or a `cl_sampler`.
    Handle(*mut c_void),
    /// An address in shared virtual memory.
    Svm(*mut c_void),
    /// The size of local memory in bytes. A size that overflows is given as 0.
    Local(usize),
}

impl<'a> Arg<'a> {
    /// A scalar, vector or struct.
    pub fn value(value: &'a impl Pod) -> Self {
        Self::Bytes(bytemuck::bytes_of(value))
    }

    /// A buffer or an image.
    pub fn memory(memory: &impl ClMem) -> Self {
        Self::Handle(memory.get())
    }

    /// Memory of any kind.
    pub fn pointer<T>(memory: &(impl Input<T> + ?Sized)) -> Self {
        memory.argument()
    }

    /// A sampler.
    #[inline]
    pub fn sampler(sampler: &Sampler) -> Self {
        Self::Handle(sampler.get())
    }

    /// Local memory.
    pub fn local<T>(local: Local<T>) -> Self {
        Self::Local(local.count.checked_mul(size_of::<T>()).unwrap_or(0))
    }
}

/// A kernel whose signature is known. Like `Kernel` it is not `Sync`, so no other thread can set
/// arguments in the middle of a launch.
#[derive(Debug)]
pub struct Launcher {
    kernel: Kernel,
    name: &'static str,
    required: Option<[usize; 3]>,
}

impl Launcher {
    /// The kernel `name` of `program`, if its signature has this `fingerprint`.
    pub fn new(
        source: &dyn KernelSource,
        program: &str,
        name: &'static str,
        fingerprint: u64,
    ) -> Result<Self> {
        let program = source.program_for(program, name)?;
        let (kernel, required) = program.typed_kernel(name, fingerprint)?;
        Ok(Self {
            kernel,
            name,
            required,
        })
    }

    /// The plain kernel.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// The work-group size that the kernel requires.
    pub fn work_group_size(&self) -> Option<[usize; 3]> {
        self.required
    }

    /// Sets all arguments and enqueues the kernel on `grid`.
    ///
    /// # Safety
    ///
    /// `arguments` must match the kernel's, and the promises listed in [`typed`](super) must hold.
    #[inline]
    pub unsafe fn launch(
        &self,
        queue: &CommandQueue,
        grid: impl Geometry,
        arguments: &[Arg],
    ) -> Result<Event> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.enqueue(queue, &mut grid.range(), arguments) }
    }

    /// The body of [`Self::launch`], under the same promises. It is not generic, so it is compiled
    /// once however many launchers there are.
    unsafe fn enqueue(
        &self,
        queue: &CommandQueue,
        range: &mut Range,
        arguments: &[Arg],
    ) -> Result<Event> {
        range
            .fit_to_work_groups(self.required.as_ref())
            .map_err(|cause| self.error(cause))?;
        for (index, argument) in arguments.iter().enumerate() {
            let (size, value) = match argument {
                Arg::Bytes(bytes) => (bytes.len(), bytes.as_ptr().cast()),
                Arg::Handle(handle) => (size_of_val(handle), ptr::from_ref(handle).cast()),
                Arg::Svm(address) => {
                    // SAFETY: the caller promises that the kernel may use this address.
                    unsafe {
                        set_kernel_arg_svm_pointer(self.kernel.get(), index as u32, *address)
                    }
                    .map_err(|code| self.refusal(index, "clSetKernelArgSVMPointer", code))?;
                    continue;
                }
                Arg::Local(0) => return Err(self.no_local_memory(index)),
                Arg::Local(size) => (*size, ptr::null()),
            };
            // SAFETY: `value` is null or points at `size` bytes, of the type that the kernel takes.
            unsafe { set_kernel_arg(self.kernel.get(), index as u32, size, value) }
                .map_err(|code| self.refusal(index, "clSetKernelArg", code))?;
        }
        let optional =
            |sizes: &Option<[usize; 3]>| sizes.as_ref().map_or(ptr::null(), |s| s.as_ptr());
        // SAFETY: every argument is set, and each array has at least `dimensions` elements. The
        // caller answers for what the kernel does.
        let event = unsafe {
            queue.enqueue_nd_range_kernel(
                self.kernel.get(),
                range.dimensions,
                optional(&range.offset),
                range.global.as_ptr(),
                optional(&range.local),
                range.wait,
            )
        };
        // The code stays a value here: callers retry with less memory or smaller work-groups.
        event.map_err(|ClError(code)| failed("clEnqueueNDRangeKernel")(code).into())
    }

    /// The error for an argument that `call` has refused with `code`.
    #[cold]
    fn refusal(&self, index: usize, call: &'static str, code: i32) -> Error {
        self.error(format!("argument {index}: {}", failed(call)(code)))
    }

    #[cold]
    fn no_local_memory(&self, index: usize) -> Error {
        self.error(format!(
            "the local memory of argument {index} is empty or overflows"
        ))
    }

    #[cold]
    fn error(&self, cause: String) -> Error {
        Error::Launch {
            kernel: self.name,
            cause,
        }
    }
}
