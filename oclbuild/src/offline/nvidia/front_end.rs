//! Calls the library with which NVIDIA's driver turns OpenCL C into PTX.

use std::ffi::{CStr, CString, c_char, c_int, c_uint};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::ptr::null_mut;

use libloading::Library;
use oclbuild_core::compile::opencl::readable;

use crate::offline::{OfflineError, options, tools};

/// Compiles `text` to PTX, with the options that the driver adds, and returns that and the log.
pub(super) fn compile(
    library: &Path,
    capability: u32,
    text: &[u8],
    options: &[&str],
) -> Result<(String, String), OfflineError> {
    type Text = *mut c_char;
    type Compile = unsafe extern "C" fn(
        *const *const u8,
        c_uint,
        *const usize,
        *const c_char,
        *mut Text,
        *mut Text,
    ) -> c_int;
    type Free = unsafe extern "C" fn(Text);

    let standard = options::standard(options.iter().copied());
    let options = format!(
        "-cl-nv-cstd={} -cl-nv-arch sm_{capability} -nv-m64 -cl-nv-use-sust-p {}",
        standard.map_or("CL1.2", |it| it.trim_start_matches("-cl-std=")),
        options.join(" ")
    );
    let options = CString::new(options).map_err(|_| OfflineError::Option("\\0".into()))?;
    let failed = |error: libloading::Error| {
        let cause = std::error::Error::source(&error).map(ToString::to_string);
        OfflineError::Tool(cause.unwrap_or_else(|| error.to_string()))
    };
    let (mut log, mut ptx) = (null_mut(), null_mut());
    // SAFETY: the types are those with which the driver calls these functions, and each pointer is
    // to a live local. Both results are null or C strings, which are copied before they are freed.
    // The library is never unloaded, as it registers handlers for the end of the process.
    let (status, log, ptx) = unsafe {
        let library = ManuallyDrop::new(Library::new(library).map_err(failed)?);
        let compile = library
            .get::<Compile>("NvCliCompileProgram")
            .map_err(failed)?;
        let free_log = library.get::<Free>("NvCliCompileLogFree").map_err(failed)?;
        let free_ptx = library
            .get::<Free>("NvCliCompiledProgramFree")
            .map_err(failed)?;
        let status = compile(
            &text.as_ptr(),
            1,
            &text.len(),
            options.as_ptr(),
            &mut log,
            &mut ptx,
        );
        let take = |text: Text, free: Free| {
            (!text.is_null()).then(|| {
                let bytes = CStr::from_ptr(text).to_bytes().to_vec();
                free(text);
                bytes
            })
        };
        (status, take(log, *free_log), take(ptx, *free_ptx))
    };
    // The front end says this of every kernel.
    let is_noise = |line: &str| line.contains("is a kernel, so overriding noinline attribute");
    let log = tools::without(&readable(&log.unwrap_or_default()), is_noise);
    match ptx.filter(|_| status == 0) {
        Some(ptx) => Ok((String::from_utf8_lossy(&ptx).into_owned(), log)),
        None => Err(OfflineError::Rejected(log)),
    }
}
