//! Has OpenCL opened under the name that it has on Android.
//!
//! `cl3`, which `opencl3` stands on, tries the libraries in `OPENCL_DYLIB_PATH` and then
//! `libOpenCL.so.1`, and remembers a failure. An application calls it before it calls us, to make
//! a context. So the variable is set as soon as the executable or shared library is loaded.

use std::env;

const VARIABLE: &str = "OPENCL_DYLIB_PATH";

oclbuild_workers::before_main!(NAME_THE_LIBRARY = name_the_library);

/// Refers to the static above, without which the linker might leave it out.
pub(crate) fn keep_linked() {
    std::hint::black_box(&NAME_THE_LIBRARY);
}

extern "C" fn name_the_library() {
    if env::var_os(VARIABLE).is_none() {
        // SAFETY: an executable has only one thread yet. A shared library may be loaded among
        // others, and then runs the risk of Android's own `Os.setenv`: that C code reads a
        // variable at this very moment. `cl3` can be told in no other way.
        unsafe { env::set_var(VARIABLE, "libOpenCL.so") };
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::process::Command;

    use opencl3::device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices};

    use super::*;

    /// Oclgrind's library is a whole OpenCL with no loader, as Android's drivers are.
    #[test]
    fn a_library_with_androids_name_is_opened_unless_another_is_named() {
        const IS_CHILD: &str = "TEST_LISTS_DEVICES";
        if env::var_os(IS_CHILD).is_some() {
            for id in get_all_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default() {
                println!("found {}", Device::new(id).name().unwrap());
            }
            return;
        }
        let folder = tempfile::tempdir().unwrap();
        let library = folder.path().join("libOpenCL.so");
        std::os::unix::fs::symlink("/usr/lib/oclgrind/liboclgrind-rt.so", library).unwrap();
        let finds_it = |variables: &[(&str, &str)]| {
            let output = Command::new(env::current_exe().unwrap())
                .args([std::thread::current().name().unwrap(), "--nocapture"])
                .env_clear()
                .env(IS_CHILD, "1")
                .env("LD_LIBRARY_PATH", folder.path())
                .env("OCL_ICD_VENDORS", folder.path())
                .envs(variables.iter().copied())
                .output()
                .unwrap();
            assert!(output.status.success(), "{output:?}");
            String::from_utf8_lossy(&output.stdout).contains("found Oclgrind")
        };
        assert!(finds_it(&[]));
        assert!(!finds_it(&[(VARIABLE, "libOpenCL.so.1")]));
    }
}
