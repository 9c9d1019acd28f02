//! Bindings for other people's kernels: all of darktable's, and one program of hashcat's.

use std::fs;
use std::os::unix::fs::symlink;

use oclbuild_core::cache::{Cache, CacheSettings, FileType, Place};
use oclbuild_tests::{Driver, Project, download};

const KERNELS: usize = 289 + 2;

const CONFIG: &str = r##"
dirs = ["kernels"]
include = ["hashcat"]

# basic.cl includes it, so it is a program only when it is named.
[[program]]
name = "diffuse"
files = ["kernels/diffuse.cl"]

[[program]]
name = "md5"
files = ["hashcat/m00000_a3-pure.cl"]

[program.defines]
"XM2S(x)" = "#x"
"M2S(x)" = "XM2S(x)"
KERNEL_STATIC = 1
INCLUDE_PATH = "."
VENDOR_ID = 64
DEVICE_TYPE = 2
LOCAL_MEM_TYPE = 2
CUDA_ARCH = 0
HAS_VPERM = 0
VECT_SIZE = 1
DGST_R0 = 0
DGST_R1 = 3
DGST_R2 = 2
DGST_R3 = 1
DGST_ELEM = 4
KERN_TYPE = 0
ATTACK_EXEC = 11
ATTACK_KERN = 3
"##;

fn project() -> Project {
    let project = Project::new(&[]);
    fs::remove_dir(project.path("kernels")).unwrap();
    symlink(download("darktable"), project.path("kernels")).unwrap();
    symlink(download("hashcat"), project.path("hashcat")).unwrap();
    project.file("oclbuild.toml", CONFIG);
    project
}

/// The number of kernels whose arguments a driver has described, and the build therefore checked.
fn described(project: &Project) -> usize {
    let place = Some(Place::Folder(project.outside("cache")));
    let cache = Cache::open(&CacheSettings { place, size: None }).unwrap();
    let binaries = cache
        .files()
        .into_iter()
        .filter(|file| file.file_type == FileType::Binary);
    let kernels = binaries.flat_map(|file| cache.binary(&file.key).unwrap().info.kernels);
    kernels.filter(|kernel| kernel.args.is_some()).count()
}

fn agrees_with(driver: Driver) {
    let mut project = project();
    let generated = |project: &Project| {
        project.build().succeeds().never_says("typed launcher");
        fs::read_to_string(project.outside("out/oclbuild/kernels.rs")).unwrap()
    };
    let without_driver = generated(&project);
    assert_eq!(without_driver.matches("fn launch(").count(), KERNELS);

    project
        .set("OCLBUILD_PRECOMPILE", "require")
        .drivers(&[driver]);
    assert!(
        generated(&project) == without_driver,
        "the text depends on the driver"
    );
    assert_eq!(described(&project), KERNELS);
}

#[test]
fn heavy_signatures_agree_with_rusticl() {
    agrees_with(Driver::Rusticl);
}

#[test]
#[ignore = "needs Intel's runtime"]
fn signatures_agree_with_intel() {
    agrees_with(Driver::Intel);
}

#[test]
fn bindings_compile_under_the_strictest_lints() {
    let project = project();
    project.application(
        "//! Has bindings.
        #![deny(warnings, missing_docs, clippy::pedantic)]
        /// The bindings.
        pub mod kernels { oclbuild_runtime::include_kernels!(); }
        pub use kernels::{liquify::WarpKernel, md5::M00000Mxx};
        fn main() {}",
    );
    project.cargo(&["clippy"]).succeeds().never_says("warning");
}
