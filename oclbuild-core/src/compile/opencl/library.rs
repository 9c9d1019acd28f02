//! Finds the files from which the loader and the drivers were loaded.

use std::ffi::c_void;
use std::path::PathBuf;

/// The file of the loader that this process uses, found as `cl3` finds it. No driver is started.
pub fn loader_file(environment: &crate::Environment) -> Option<PathBuf> {
    let given = environment.text("OPENCL_DYLIB_PATH");
    let names = given.split(';').filter(|name| !name.is_empty());
    names.chain(["libOpenCL.so.1"]).find_map(|name| {
        // SAFETY: any call into OpenCL would load this library, and the symbol is never called.
        unsafe {
            let library = std::mem::ManuallyDrop::new(libloading::Library::new(name).ok()?);
            file_at(*library.get("clGetPlatformIDs").ok()?)
        }
    })
}

/// Whether `address` lies in this process's own executable, and not in a library that it loaded.
pub fn is_in_executable(address: *const c_void) -> bool {
    // For the executable itself, Linux only repeats the name that it was started under.
    #[cfg(target_os = "linux")]
    // SAFETY: `dladdr` only compares addresses.
    let is_inside = unsafe {
        let base = |address| {
            let mut found: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address, &mut found) != 0).then_some(found.dli_fbase)
        };
        base(address) == base(libc::getauxval(libc::AT_PHDR) as *const c_void)
    };
    #[cfg(not(target_os = "linux"))]
    let is_inside = {
        let real = |path: Option<PathBuf>| path?.canonicalize().ok();
        real(file_at(address)).is_some_and(|it| Some(it) == real(std::env::current_exe().ok()))
    };
    is_inside
}

/// The real path of the loaded library in which `address` lies.
#[cfg(unix)]
pub(super) fn file_at(address: *const c_void) -> Option<PathBuf> {
    use std::ffi::{CStr, OsStr};
    use std::os::unix::ffi::OsStrExt;
    // SAFETY: `dladdr` only compares the address. The name that it gives is a C string, which
    // lives as long as the library is loaded.
    let name = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        let is_known = libc::dladdr(address, &mut found) != 0 && !found.dli_fname.is_null();
        is_known.then(|| CStr::from_ptr(found.dli_fname))?
    };
    std::fs::canonicalize(OsStr::from_bytes(name.to_bytes())).ok()
}

/// The path of the loaded library in which `address` lies.
#[cfg(windows)]
pub(super) fn file_at(address: *const c_void) -> Option<PathBuf> {
    use std::os::windows::ffi::OsStringExt;
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetModuleHandleExW(flags: u32, address: *const c_void, module: *mut isize) -> i32;
        fn GetModuleFileNameW(module: isize, name: *mut u16, size: u32) -> u32;
    }
    const FROM_ADDRESS_WITHOUT_REFERENCE: u32 = 6;
    let (mut module, mut name) = (0, vec![0; 1 << 15]);
    // SAFETY: the address is only compared, and `name` has the size that we state.
    let length = unsafe {
        (GetModuleHandleExW(FROM_ADDRESS_WITHOUT_REFERENCE, address, &mut module) != 0)
            .then(|| GetModuleFileNameW(module, name.as_mut_ptr(), name.len() as u32))?
    };
    Some(std::ffi::OsString::from_wide(name.get(..length as usize)?).into())
}
