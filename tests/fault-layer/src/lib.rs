//! An OpenCL layer for the tests: it forwards to a real driver, counts calls and injects faults.
//! The loader takes it from `OPENCL_LAYERS`.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `FAULT_CALLS` | A file that gets a line for each step below that is reached |
//! | `FAULT_INPUT` | A file that gets each source text that the driver is given, followed by the options of its build |
//! | `FAULTS` | `STEP=ACTION` pairs, separated by spaces |
//! | `FAULT_PLATFORM` | Faults apply only to platforms whose name holds this |
//! | `FAULT_IDENTITY` | `driver-version`, `device-version`, `device-name` or `platform-version`: a word is added to it |
//! | `FAULT_VENDOR` | Replaces the platform's name, so that one driver takes another vendor's paths |
//! | `FAULT_LOG` | A file whose bytes replace every build log |
//! | `FAULT_EXCLUSIVE` | A file that each context locks until its process ends, so that only one can be made |
//!
//! `card.rs` lists those that make the driver pass for a GPU.
//!
//! The steps are `list`, `probe-launch`, `source-build`, `fetch`, `binary-create`, `binary-build` and
//! `binary-kernel`. The actions are `hang`, `abort`, `exit`, `refuse` and `exhaust`.

#![allow(
    non_snake_case,
    clippy::undocumented_unsafe_blocks,
    reason = "every call forwards its own arguments"
)]

mod card;

use std::collections::BTreeSet;
use std::ffi::{c_char, c_void};
use std::io::Write;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::{env, fs};

use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::*;

type Handle = *mut c_void;

static DRIVER: OnceLock<usize> = OnceLock::new();
static FROM_BINARY: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
/// Whether the last platform to be listed is one that the faults spare.
static IS_SPARED: AtomicBool = AtomicBool::new(false);

macro_rules! forward {
    ($name:ident($($argument:expr),*)) => {
        unsafe { (*(*DRIVER.get().unwrap() as *const cl_icd_dispatch)).$name.unwrap()($($argument),*) }
    };
}

/// Counts a step, and carries out its fault. `refusal` is the code with which it can be refused.
fn step(name: &str, refusal: i32) -> Result<(), i32> {
    if let Some(path) = env::var_os("FAULT_CALLS") {
        let mut file = fs::File::options()
            .append(true)
            .create(true)
            .open(path)
            .unwrap();
        file.write_all(format!("{name}\n").as_bytes()).unwrap();
    }
    let faults = env::var("FAULTS").unwrap_or_default();
    let action = faults
        .split(' ')
        .find_map(|fault| fault.strip_prefix(name)?.strip_prefix('='));
    match action.filter(|_| !IS_SPARED.load(Ordering::Relaxed)) {
        None => Ok(()),
        Some("refuse") => Err(refusal),
        Some("exhaust") => Err(CL_OUT_OF_HOST_MEMORY),
        Some("exit") => std::process::exit(1),
        Some("hang") => loop {
            std::thread::park();
        },
        Some(_) => {
            println!("cargo::rustc-cfg=driver_was_obeyed");
            eprintln!("injected abort");
            std::process::abort()
        }
    }
}

fn is_from_binary(program: Handle) -> bool {
    FROM_BINARY.lock().unwrap().contains(&(program as usize))
}

/// Answers an info query with `bytes`.
fn answer(bytes: &[u8], size: usize, value: Handle, size_ret: *mut usize) -> i32 {
    if let Some(size_ret) = unsafe { size_ret.as_mut() } {
        *size_ret = bytes.len();
    }
    match value.is_null() {
        false if size < bytes.len() => return CL_INVALID_VALUE,
        false => unsafe { value.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) },
        true => {}
    }
    CL_SUCCESS
}

fn text(query: impl Fn(usize, Handle) -> i32) -> String {
    let mut bytes = [0_u8; 1024];
    query(bytes.len(), bytes.as_mut_ptr().cast());
    String::from_utf8_lossy(&bytes)
        .trim_end_matches('\0')
        .to_owned()
}

fn altered(field: &str, query: impl Fn(usize, Handle) -> i32) -> Option<String> {
    (env::var("FAULT_IDENTITY").ok()? == field).then(|| format!("{} altered\0", text(query)))
}

unsafe extern "C" fn platform_info(
    id: Handle,
    name: u32,
    size: usize,
    value: Handle,
    size_ret: *mut usize,
) -> i32 {
    if let Some(bytes) = card::info(name) {
        return answer(&bytes, size, value, size_ret);
    }
    if let (CL_PLATFORM_NAME, Ok(vendor)) = (name, env::var("FAULT_VENDOR")) {
        return answer(format!("{vendor}\0").as_bytes(), size, value, size_ret);
    }
    let field = if name == CL_PLATFORM_VERSION {
        "platform-version"
    } else {
        "-"
    };
    match altered(field, |size, value| {
        forward!(clGetPlatformInfo(id, name, size, value, null_mut()))
    }) {
        Some(text) => answer(text.as_bytes(), size, value, size_ret),
        None => forward!(clGetPlatformInfo(id, name, size, value, size_ret)),
    }
}

unsafe extern "C" fn device_info(
    id: Handle,
    name: u32,
    size: usize,
    value: Handle,
    size_ret: *mut usize,
) -> i32 {
    if let Some(bytes) = card::info(name) {
        return answer(&bytes, size, value, size_ret);
    }
    let field = match name {
        CL_DRIVER_VERSION => "driver-version",
        CL_DEVICE_VERSION => "device-version",
        CL_DEVICE_NAME => "device-name",
        _ => "-",
    };
    match altered(field, |size, value| {
        forward!(clGetDeviceInfo(id, name, size, value, null_mut()))
    }) {
        Some(text) => answer(text.as_bytes(), size, value, size_ret),
        None => forward!(clGetDeviceInfo(id, name, size, value, size_ret)),
    }
}

unsafe extern "C" fn device_ids(
    platform: Handle,
    kind: u64,
    count: u32,
    ids: *mut Handle,
    count_ret: *mut u32,
) -> i32 {
    let name = text(|size, value| {
        forward!(clGetPlatformInfo(
            platform,
            CL_PLATFORM_NAME,
            size,
            value,
            null_mut()
        ))
    });
    let is_spared = env::var("FAULT_PLATFORM").is_ok_and(|part| !name.contains(&part));
    IS_SPARED.store(is_spared, Ordering::Relaxed);
    step("list", CL_INVALID_PLATFORM)
        .err()
        .unwrap_or_else(|| forward!(clGetDeviceIDs(platform, kind, count, ids, count_ret)))
}

unsafe extern "C" fn context(
    properties: *const isize,
    count: u32,
    devices: *const Handle,
    notify: Option<unsafe extern "C" fn(*const c_char, *const c_void, usize, Handle)>,
    data: Handle,
    code: *mut i32,
) -> Handle {
    if let Some(path) = env::var_os("FAULT_EXCLUSIVE") {
        let file = Box::leak(Box::new(fs::File::create(path).unwrap()));
        if file.try_lock().is_err() {
            return refused(CL_DEVICE_NOT_AVAILABLE, code);
        }
    }
    forward!(clCreateContext(
        properties, count, devices, notify, data, code
    ))
}

/// Appends `bytes` to the file `FAULT_INPUT`, if a test has named one.
fn keep_input<'a>(bytes: impl FnOnce() -> &'a [u8]) {
    if let Some(path) = env::var_os("FAULT_INPUT") {
        let file = fs::File::options().append(true).create(true).open(path);
        file.unwrap().write_all(bytes()).unwrap();
    }
}

unsafe extern "C" fn with_source(
    context: Handle,
    count: u32,
    texts: *mut *const c_char,
    lengths: *const usize,
    code: *mut i32,
) -> Handle {
    keep_input(|| unsafe { std::slice::from_raw_parts((*texts).cast(), *lengths) });
    let program = forward!(clCreateProgramWithSource(
        context, count, texts, lengths, code
    ));
    FROM_BINARY.lock().unwrap().remove(&(program as usize));
    program
}

fn refused(error: i32, code: *mut i32) -> Handle {
    if let Some(code) = unsafe { code.as_mut() } {
        *code = error;
    }
    null_mut()
}

unsafe extern "C" fn with_binary(
    context: Handle,
    count: u32,
    devices: *const Handle,
    lengths: *const usize,
    binaries: *mut *const u8,
    statuses: *mut i32,
    code: *mut i32,
) -> Handle {
    if let Err(error) = step("binary-create", CL_INVALID_BINARY) {
        return refused(error, code);
    }
    let program = match card::stand_in(unsafe { std::slice::from_raw_parts(*binaries, *lengths) }) {
        Some(text) => forward!(clCreateProgramWithSource(
            context,
            1,
            &mut text.as_ptr().cast(),
            &text.len(),
            code
        )),
        None => forward!(clCreateProgramWithBinary(
            context, count, devices, lengths, binaries, statuses, code
        )),
    };
    FROM_BINARY.lock().unwrap().insert(program as usize);
    program
}

unsafe extern "C" fn build(
    program: Handle,
    count: u32,
    devices: *const Handle,
    options: *const c_char,
    notify: Option<unsafe extern "C" fn(Handle, Handle)>,
    data: Handle,
) -> i32 {
    let name = if is_from_binary(program) {
        "binary-build"
    } else {
        keep_input(|| unsafe { std::ffi::CStr::from_ptr(options) }.to_bytes());
        "source-build"
    };
    let fault = step(name, CL_BUILD_PROGRAM_FAILURE).err();
    fault.unwrap_or_else(|| {
        forward!(clBuildProgram(
            program, count, devices, options, notify, data
        ))
    })
}

unsafe extern "C" fn program_info(
    program: Handle,
    name: u32,
    size: usize,
    value: Handle,
    size_ret: *mut usize,
) -> i32 {
    let fault = (name == CL_PROGRAM_BINARIES).then(|| step("fetch", CL_INVALID_PROGRAM).err());
    fault
        .flatten()
        .unwrap_or_else(|| forward!(clGetProgramInfo(program, name, size, value, size_ret)))
}

unsafe extern "C" fn build_info(
    program: Handle,
    device: Handle,
    name: u32,
    size: usize,
    value: Handle,
    size_ret: *mut usize,
) -> i32 {
    match env::var_os("FAULT_LOG").filter(|_| name == CL_PROGRAM_BUILD_LOG) {
        Some(path) => answer(&fs::read(path).unwrap(), size, value, size_ret),
        None => forward!(clGetProgramBuildInfo(
            program, device, name, size, value, size_ret
        )),
    }
}

unsafe extern "C" fn kernel(program: Handle, name: *const c_char, code: *mut i32) -> Handle {
    match is_from_binary(program).then(|| step("binary-kernel", CL_INVALID_PROGRAM_EXECUTABLE)) {
        Some(Err(error)) => refused(error, code),
        _ => forward!(clCreateKernel(program, name, code)),
    }
}

unsafe extern "C" fn launch(
    queue: Handle,
    kernel: Handle,
    dimensions: u32,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
    count: u32,
    events: *const Handle,
    event: *mut Handle,
) -> i32 {
    let name = text(|size, value| {
        forward!(clGetKernelInfo(
            kernel,
            CL_KERNEL_FUNCTION_NAME,
            size,
            value,
            null_mut()
        ))
    });
    let fault = name
        .starts_with("oclbuild_probe")
        .then(|| step("probe-launch", CL_INVALID_KERNEL).err());
    fault.flatten().unwrap_or_else(|| {
        forward!(clEnqueueNDRangeKernel(
            queue, kernel, dimensions, offset, global, local, count, events, event
        ))
    })
}

/// Tells the loader which version of the layer interface this is.
#[unsafe(no_mangle)]
extern "C" fn clGetLayerInfo(name: u32, size: usize, value: Handle, size_ret: *mut usize) -> i32 {
    match name {
        cl_layer::CL_LAYER_API_VERSION => answer(
            &cl_layer::CL_LAYER_API_VERSION_100.to_ne_bytes(),
            size,
            value,
            size_ret,
        ),
        _ => CL_INVALID_VALUE,
    }
}

/// Takes the loader's table and returns ours. The loader forwards the entries that we leave empty.
#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    count: u32,
    driver: *const cl_icd_dispatch,
    count_ret: *mut u32,
    table_ret: *mut *const cl_icd_dispatch,
) -> i32 {
    DRIVER.get_or_init(|| driver as usize);
    let table = cl_icd_dispatch {
        clGetPlatformInfo: Some(platform_info),
        clGetDeviceIDs: Some(device_ids),
        clGetDeviceInfo: Some(device_info),
        clCreateContext: Some(context),
        clCreateProgramWithSource: Some(with_source),
        clCreateProgramWithBinary: Some(with_binary),
        clBuildProgram: Some(build),
        clGetProgramInfo: Some(program_info),
        clGetProgramBuildInfo: Some(build_info),
        clCreateKernel: Some(kernel),
        clEnqueueNDRangeKernel: Some(launch),
        ..unsafe { std::mem::zeroed() }
    };
    unsafe {
        *count_ret = count.min((size_of_val(&table) / size_of::<Handle>()) as u32);
        *table_ret = Box::leak(Box::new(table));
    }
    CL_SUCCESS
}
