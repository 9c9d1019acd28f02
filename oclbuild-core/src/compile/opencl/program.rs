//! Contexts and programs. `cl3` passes several sources or binaries wrongly and takes only UTF-8,
//! so programs are created through the raw calls.

use std::ffi::CString;
use std::ptr;

use cl3::error_codes::*;
use cl3::kernel::*;
use cl3::program::*;

use super::{CallError, DeviceId, failed, readable};
use crate::model::{AddressSpace, ArgInfo, KernelInfo};

/// One reference to a context.
#[derive(Debug)]
pub struct Context(cl_context);

// SAFETY: OpenCL allows every call on a context from any thread.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    pub(in crate::compile) fn as_raw(&self) -> cl_context {
        self.0
    }

    /// Creates a context for `device` alone.
    pub fn new(device: DeviceId) -> Result<Self, CallError> {
        let created = cl3::context::create_context(&[device.0], ptr::null(), None, ptr::null_mut());
        created.map(Self).map_err(failed("clCreateContext"))
    }

    /// Takes a further reference to someone else's context.
    ///
    /// # Safety
    ///
    /// `context` must be a live context.
    pub unsafe fn retain(context: cl_context) -> Result<Self, CallError> {
        // SAFETY: the caller promises a live context; `drop` releases what this retains.
        unsafe { cl3::context::retain_context(context) }.map_err(failed("clRetainContext"))?;
        Ok(Self(context))
    }

    /// The devices that it was created for.
    pub fn devices(&self) -> Result<Vec<DeviceId>, CallError> {
        let ids = cl3::context::get_context_info(self.0, cl3::context::CL_CONTEXT_DEVICES);
        let ids: Vec<isize> = ids.map_err(failed("clGetContextInfo"))?.into();
        Ok(Vec::from_iter(
            ids.iter().map(|id| DeviceId(*id as cl_device_id)),
        ))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: `self` owns one reference.
        let _ = unsafe { cl3::context::release_context(self.0) };
    }
}

/// One reference to a program.
#[derive(Debug)]
pub struct ClProgram(cl_program);

// SAFETY: OpenCL allows every call on a program from any thread.
unsafe impl Send for ClProgram {}
// SAFETY: as above.
unsafe impl Sync for ClProgram {}

impl Drop for ClProgram {
    fn drop(&mut self) {
        // SAFETY: `self` owns one reference.
        let _ = unsafe { release_program(self.0) };
    }
}

impl ClProgram {
    /// The driver's handle, with no further reference.
    pub fn as_raw(&self) -> cl_program {
        self.0
    }

    fn create(
        call: &'static str,
        create: impl FnOnce(&cl3::OpenClRuntime, &mut i32) -> Option<cl_program>,
    ) -> Result<Self, CallError> {
        let mut code = DLOPEN_FUNCTION_NOT_AVAILABLE;
        let loader = cl3::load_library().as_ref().ok();
        match loader.and_then(|loader| create(loader, &mut code)) {
            Some(program) if code == 0 => Ok(Self(program)),
            _ => Err(CallError { call, code }),
        }
    }

    /// A program, not yet built, from `text`, which is not empty.
    pub fn from_source(context: &Context, text: &[u8]) -> Result<Self, CallError> {
        Self::create("clCreateProgramWithSource", |cl, code| {
            cl.clCreateProgramWithSource(context.0, 1, &text.as_ptr().cast(), &text.len(), code)
        })
    }

    /// A program built from one binary for each of `devices`.
    pub fn from_binaries(
        context: &Context,
        devices: &[DeviceId],
        binaries: &[impl AsRef<[u8]>],
        options: &str,
    ) -> Result<Self, CallError> {
        let binaries = binaries
            .iter()
            .map(|it| (it.as_ref().as_ptr(), it.as_ref().len()));
        let (starts, lengths): (Vec<_>, Vec<_>) = binaries.unzip();
        let count = devices.len().min(starts.len()) as u32;
        let program = Self::create("clCreateProgramWithBinary", |cl, code| {
            let (ids, statuses) = (devices.as_ptr().cast(), ptr::null_mut());
            let (lengths, starts) = (lengths.as_ptr(), starts.as_ptr());
            cl.clCreateProgramWithBinary(context.0, count, ids, lengths, starts, statuses, code)
        })?;
        program.build(devices, options)?;
        Ok(program)
    }

    /// Builds the program for `devices`.
    pub fn build(&self, devices: &[DeviceId], options: &str) -> Result<(), CallError> {
        let ids: Vec<_> = devices.iter().map(|device| device.0).collect();
        CString::new(options)
            .map_err(|_| CL_INVALID_BUILD_OPTIONS)
            .and_then(|options| build_program(self.0, &ids, &options, None, ptr::null_mut()))
            .map_err(failed("clBuildProgram"))
    }

    /// What the compiler for `device` had to say.
    pub fn log(&self, device: DeviceId) -> String {
        readable(
            &get_program_build_data(self.0, device.0, CL_PROGRAM_BUILD_LOG).unwrap_or_default(),
        )
    }

    /// The names of its kernels, sorted.
    pub fn kernel_names(&self) -> Vec<String> {
        // Where there are none, some drivers fail the next query and PoCL answers with garbage.
        let count = get_program_info(self.0, CL_PROGRAM_NUM_KERNELS);
        if count.is_ok_and(|it| usize::from(it) == 0) {
            return Vec::new();
        }
        let list = readable(&get_program_data(self.0, CL_PROGRAM_KERNEL_NAMES).unwrap_or_default());
        let names = list.split(';').filter(|name| !name.is_empty());
        let mut names: Vec<_> = names.map(str::to_owned).collect();
        names.sort_unstable();
        names
    }

    /// Creates a kernel, whose one reference the caller owns.
    pub fn create_kernel(&self, name: &str) -> Result<cl_kernel, CallError> {
        CString::new(name)
            .map_err(|_| CL_INVALID_KERNEL_NAME)
            .and_then(|name| create_kernel(self.0, &name))
            .map_err(failed("clCreateKernel"))
    }

    /// The `reqd_work_group_size` of `kernel` on `device`, if it has one.
    pub fn required_size(kernel: cl_kernel, device: DeviceId) -> Option<[usize; 3]> {
        let size = get_kernel_work_group_info(kernel, device.0, CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
        let size: Vec<usize> = size.ok()?.into();
        size.try_into()
            .ok()
            .filter(|it: &[usize; 3]| !it.contains(&0))
    }

    /// Creates each kernel once and describes it.
    pub fn kernels(&self) -> Result<Vec<KernelInfo>, CallError> {
        let describe = |name: String| {
            let kernel = self.create_kernel(&name)?;
            let args = arguments(kernel);
            // SAFETY: `create_kernel` gave us this reference.
            let _ = unsafe { release_kernel(kernel) };
            Ok(KernelInfo { name, args })
        };
        self.kernel_names().into_iter().map(describe).collect()
    }

    /// The driver's binary for each device that has one.
    pub fn binaries(&self) -> Result<Vec<(DeviceId, Vec<u8>)>, CallError> {
        let info =
            |parameter| get_program_info(self.0, parameter).map_err(failed("clGetProgramInfo"));
        let devices: Vec<isize> = info(CL_PROGRAM_DEVICES)?.into();
        let binaries: Vec<Vec<u8>> = info(CL_PROGRAM_BINARIES)?.into();
        let devices = devices.into_iter().map(|id| DeviceId(id as cl_device_id));
        Ok(devices
            .zip(binaries)
            .filter(|(_, it)| !it.is_empty())
            .collect())
    }
}

fn arguments(kernel: cl_kernel) -> Option<Vec<ArgInfo>> {
    let describe = |index| {
        let space = get_kernel_arg_info(kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER).ok()?;
        Some(ArgInfo {
            space: match space.into() {
                CL_KERNEL_ARG_ADDRESS_GLOBAL => AddressSpace::Global,
                CL_KERNEL_ARG_ADDRESS_CONSTANT => AddressSpace::Constant,
                CL_KERNEL_ARG_ADDRESS_LOCAL => AddressSpace::Local,
                _ => AddressSpace::Private,
            },
            type_name: readable(&get_kernel_arg_data(kernel, index, CL_KERNEL_ARG_TYPE_NAME).ok()?),
        })
    };
    let count: u32 = get_kernel_info(kernel, CL_KERNEL_NUM_ARGS).ok()?.into();
    (0..count).map(describe).collect()
}
