//! Being careful about devices does not cost real kernels their launchers.

use std::fs;
use std::os::unix::fs::symlink;

use oclbuild_tests::Driver::Oclgrind;
use oclbuild_tests::{Project, Run, checkout, clblast_gemm, download};

/// The programs of silx 1.1, and those of their kernels that have a launcher without any define.
const SILX: &[(&str, &str)] = &[
    ("addition", "addition"),
    (
        "array_utils",
        "cpy2d inplace_complex_mul_2Dby1D inplace_complex_mul_3Dby1D",
    ),
    ("backproj", "backproj_kernel backproj_cpu_kernel"),
    ("backproj_helper", "mult cpy2d_c2r"),
    (
        "bitonic",
        "bsort_all bsort_horizontal bsort_vertical bsort_book bsort_file",
    ),
    (
        "codec/byte_offset",
        "mark_exceptions treat_exceptions copy_result_int copy_result_float \
         byte_offset_memset fill_char_mem fill_int_mem",
    ),
    (
        "convolution",
        "convol_1D_X convol_1D_Y convol_1D_Z convol_2D_XY convol_2D_XZ convol_2D_YZ \
         convol_3D_XYZ",
    ),
    (
        "image/cast",
        "u8_to_float s8_to_float u16_to_float s16_to_float u32_to_float s32_to_float",
    ),
    ("image/histogram", "histogram"),
    ("image/map", "normalize_image"),
    (
        "image/max_min",
        "max_min_reduction_stage1 max_min_reduction_stage2 max_min_serial",
    ),
    ("linalg", "kern_gradient2D kern_divergence2D"),
    ("medfilt", "medfilt2d"),
    (
        "preprocess",
        "s8_to_float u8_to_float s16_to_float u16_to_float u32_to_float s32_to_float \
         corrections corrections2 corrections3Poisson corrections3",
    ),
    ("proj", "forward_kernel forward_kernel_cpu"),
];

#[test]
fn silx_keeps_its_launchers() {
    let project = Project::new(&[]);
    fs::remove_dir(project.path("kernels")).unwrap();
    symlink(download("silx"), project.path("kernels")).unwrap();
    // silx removes the includes of this header, which it does not ship, before it compiles.
    project
        .file("stubs/for_eclipse.h", "")
        .file("oclbuild.toml", "include = ['stubs']");
    project.build().succeeds();
    let generated = project.generated();
    let kernels = SILX
        .iter()
        .flat_map(|(program, kernels)| kernels.split(' ').map(move |it| (program, it)));
    let lost: Vec<_> = kernels
        .filter(|(program, kernel)| generated.find(program, kernel).is_none())
        .collect();
    assert!(lost.is_empty(), "{lost:?}");
}

/// A crate whose program `gemm` is CLBlast's Xgemm.
fn clblast() -> Project {
    let project = Project::new(&[Oclgrind]);
    project.file("kernels/gemm.cl", clblast_gemm());
    project
}

#[test]
fn one_generic_function_runs_xgemm_and_a_second_start_tunes_nothing() {
    let fixture = checkout().join("tests/fixtures/templates");
    let read = |name| fs::read_to_string(fixture.join(name)).unwrap();
    let project = clblast();
    project.application(&read("gemm.rs"));
    project.file("oclbuild.toml", read("gemm.toml"));
    project.cargo(&["build"]).succeeds();
    let start = |runs: &str| {
        let run = Run::of(&mut project.command(project.executable("debug")));
        run.succeeds().says("single and double match the CPU");
        run.says(runs).stdout.split_once(runs).unwrap().1.to_owned()
    };
    assert_eq!(start("tuned in 18 runs"), start("tuned in 0 runs"));
}

/// Specializes Xgemm with each of `defines` in turn, and asserts that its launcher stays.
fn xgemm_keeps_its_launcher(defines: &[(&str, i32)]) {
    Project::with_library(clblast, |_, library, generated| {
        let refusals = defines.iter().filter_map(|&define| {
            let program = library
                .specialize("tuned", "gemm", [define])
                .expect(define.0);
            let launcher = generated.binding("gemm", "Xgemm").launcher(&program);
            Some((define.0, launcher.err()?))
        });
        let refusals: Vec<_> = refusals.collect();
        assert!(refusals.is_empty(), "{refusals:#?}");
    });
}

#[test]
fn xgemm_keeps_its_launcher_under_each_tuning_define() {
    xgemm_keeps_its_launcher(&[
        ("GEMMK", 1),
        ("MWG", 16),
        ("NWG", 16),
        ("KWG", 16),
        ("MDIMC", 4),
        ("NDIMC", 4),
        ("MDIMA", 4),
        ("NDIMB", 4),
        ("KWI", 2),
        ("STRM", 1),
        ("STRN", 1),
        ("SA", 1),
        ("SB", 1),
        ("KREG", 2),
        ("USE_VECTOR_MAD", 1),
        ("GLOBAL_MEM_FENCE", 1),
        ("USE_CL_MAD", 1),
        ("USE_INLINE_KEYWORD", 1),
    ]);
}

/// These make the matrices pointers to `float2`, while the launcher's buffers hold `f32`.
#[test]
fn xgemm_keeps_its_launcher_under_each_vector_width() {
    xgemm_keeps_its_launcher(&[("VWM", 2), ("VWN", 2)]);
}

/// John the Ripper picks address spaces and attributes with fallback defines in shared headers.
#[test]
fn fallback_defines_for_keywords_keep_their_launchers() {
    let header = "\
#ifndef COMMON_H
#define COMMON_H
#ifndef KEY_SPACE
#define KEY_SPACE __global
#endif
#ifndef SALT_SPACE
#define SALT_SPACE __constant
#endif
#if defined(__NV_CL_C_VERSION) || __OPENCL_VERSION__ < 120
#define HELPER inline
#else
#define HELPER static inline
#endif
#ifndef ALIGNED
#define ALIGNED __attribute__((aligned(16)))
#endif
typedef struct { uint length; uchar bytes[20]; } ALIGNED salt_block;
HELPER uint mix(KEY_SPACE const uint *key, SALT_SPACE salt_block *salt) { return *key ^ salt->length; }
#endif
";
    let source = "\
#include \"common.h\"
__kernel void spelt(__global const uint *keys, __constant salt_block *salt, __global uint *out) {
    *out = mix(keys, salt);
}
__kernel void named(KEY_SPACE const uint *keys, SALT_SPACE salt_block *salt, __global uint *out) {
    *out = mix(keys, salt);
}
";
    let project = Project::new(&[]);
    project
        .file("kernels/common.h", header)
        .file("kernels/hash.cl", source);
    project.build().succeeds();
    assert_eq!(project.generated().size_of("SaltBlock"), 32);
    let run = project
        .drivers(&[Oclgrind])
        .run(&["--launcher=hash:spelt", "--launcher=hash:named"]);
    run.says("spelt: granted").says("named: granted");
}
