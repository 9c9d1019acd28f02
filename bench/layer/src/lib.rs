//! An OpenCL layer that times the calls which load programs. The loader takes it from
//! `OPENCL_LAYERS`. At exit it prints `call NAME START END` for each to standard error.

#![allow(
    non_snake_case,
    clippy::undocumented_unsafe_blocks,
    reason = "every call forwards its own arguments"
)]

use std::ffi::{c_char, c_void};
use std::fmt::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering};

use harness::now;
use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::cl_layer::CL_LAYER_API_VERSION_100;

type Handle = *mut c_void;
type Notify = Option<unsafe extern "C" fn(Handle, Handle)>;

static DRIVER: AtomicPtr<cl_icd_dispatch> = AtomicPtr::new(std::ptr::null_mut());
static CALLS: Mutex<Vec<(&str, u64, u64)>> = Mutex::new(Vec::new());

/// A table in which each of these functions is timed. The loader forwards the others.
macro_rules! timed {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {{
        $(unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            let start = now();
            let result = unsafe { (*DRIVER.load(Ordering::Relaxed)).$name.unwrap()($($argument),*) };
            let end = now();
            CALLS.lock().unwrap().push((stringify!($name), start, end));
            result
        })*
        cl_icd_dispatch { $($name: Some($name),)* ..unsafe { std::mem::zeroed() } }
    }};
}

fn table() -> cl_icd_dispatch {
    timed! {
        clCreateProgramWithBinary(context: Handle, count: u32, devices: *const Handle,
            lengths: *const usize, binaries: *mut *const u8, statuses: *mut i32,
            code: *mut i32) -> Handle;
        clBuildProgram(program: Handle, count: u32, devices: *const Handle,
            options: *const c_char, notify: Notify, data: Handle) -> i32;
        clCreateKernel(program: Handle, name: *const c_char, code: *mut i32) -> Handle;
    }
}

extern "C" fn print_calls() {
    let mut text = String::new();
    for (name, start, end) in CALLS.lock().unwrap().iter() {
        writeln!(text, "call {name} {start} {end}").unwrap();
    }
    eprint!("{text}");
}

/// Loaders ask only for the version of the layer interface.
#[unsafe(no_mangle)]
unsafe extern "C" fn clGetLayerInfo(_: u32, size: usize, version: *mut u32, _: Handle) -> i32 {
    match unsafe { version.as_mut() }.filter(|_| size >= size_of::<u32>()) {
        Some(version) => *version = CL_LAYER_API_VERSION_100,
        None => return opencl_sys::CL_INVALID_VALUE,
    }
    opencl_sys::CL_SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    count: u32,
    driver: *mut cl_icd_dispatch,
    count_ret: &mut u32,
    table_ret: &mut *const cl_icd_dispatch,
) -> i32 {
    DRIVER.store(driver, Ordering::Relaxed);
    CALLS.lock().unwrap().reserve(4096);
    *count_ret = count.min((size_of::<cl_icd_dispatch>() / size_of::<Handle>()) as u32);
    *table_ret = Box::leak(Box::new(table()));
    unsafe { libc::atexit(print_calls) }
}
