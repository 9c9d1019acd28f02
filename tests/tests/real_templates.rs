//! pyFAI's programs and CLBlast's GEMM as templates.

use std::fs;
use std::os::unix::fs::symlink;

use oclbuild_runtime::opencl3::command_queue::CommandQueue;
use oclbuild_runtime::opencl3::context::Context;
use oclbuild_runtime::opencl3::kernel::ExecuteKernel;
use oclbuild_runtime::opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR};
use oclbuild_runtime::opencl3::types::CL_BLOCKING;
use oclbuild_tests::Driver::{Intel, Oclgrind};
use oclbuild_tests::{Project, checkout, clblast_gemm, download};

fn pyfai() -> Project {
    let project = Project::new(&[Oclgrind]);
    fs::remove_dir(project.path("kernels")).unwrap();
    symlink(download("pyfai"), project.path("kernels")).unwrap();
    symlink(download("silx"), project.path("silx")).unwrap();
    let config = fs::read(checkout().join("tests/fixtures/templates/pyfai.toml")).unwrap();
    // pyFAI removes the includes of this header, which it does not ship, before it compiles.
    project
        .file("stubs/for_eclipse.h", "")
        .file("Cargo.toml", "[package]\nname = 'app'\n")
        .file("oclbuild.toml", config);
    project
}

#[test]
fn all_of_pyfai_builds_and_packs_and_a_matrix_checks_its_templates() {
    let project = pyfai();
    project.build().succeeds();
    project.cli("pack").succeeds().says("6 binaries");

    let matrix = "matrix = { NIMAGE = [1024], NBINS = [16], NLUT = [4], ON_CPU = [1], BINS = [16], \
        WORKGROUP_SIZE = [64], EPS = ['1e-6f'], SIZE = [1024], POS_SIZE = [8192] }\nparameters =";
    let config = fs::read_to_string(project.path("oclbuild.toml")).unwrap();
    project.file("oclbuild.toml", config.replace("parameters =", matrix));
    let check = project.cli("check --json").exits(1).json();
    let programs = check["programs"].as_array().unwrap();
    let failing = programs
        .iter()
        .filter(|it| it["results"][0]["outcome"] != "ok");
    let failing = failing.map(|it| it["name"].as_str().unwrap().split('[').next().unwrap());
    // These two have syntax errors under any values.
    assert_eq!(
        Vec::from_iter(failing),
        ["ocl_lut_pixelsplit", "reduction_test"]
    );
    assert_eq!(programs.len(), 21);
}

fn upload<T>(context: &Context, mut values: Vec<T>) -> Buffer<T> {
    let (count, start) = (values.len(), values.as_mut_ptr().cast());
    // SAFETY: the driver copies `values`, which has as many elements as the buffer.
    unsafe { Buffer::create(context, CL_MEM_COPY_HOST_PTR, count, start) }.unwrap()
}

#[test]
fn two_of_pyfai_s_templates_match_the_cpu() {
    const PIXELS: usize = 100;
    const BINS: usize = 10;
    const ROW: usize = 7;
    Project::with_library(pyfai, |context, library, _| {
        let raw = Vec::from_iter((0..PIXELS).map(|it| (it * it % 251) as i16 - 100));
        // Each bin is a weighted sum of some pixels. The weights are halves, so the sums are exact.
        let table = (0..BINS * ROW).map(|it| ((it * 13 + 1) % PIXELS, 0.5 * (1 + it % 3) as f32));
        let table = Vec::from_iter(table);
        let sum = |row: &[(usize, f32)]| row.iter().map(|it| f32::from(raw[it.0]) * it.1).sum();
        let sums: Vec<f32> = table.chunks(ROW).map(sum).collect();

        let cast = library.specialize("cast", "preprocess", [("NIMAGE", PIXELS)]);
        let sizes = [
            ("NIMAGE", PIXELS),
            ("NBINS", BINS),
            ("NLUT", ROW),
            ("ON_CPU", 1),
        ];
        let integrate = library.specialize("integrate", "ocl_azim_LUT", sizes);
        let cast = cast.unwrap().kernel("s16_to_float").unwrap();
        let integrate = integrate.unwrap().kernel("lut_integrate").unwrap();

        let queue = CommandQueue::create_default(context, 0).unwrap();
        let points = table.iter().map(|it| [it.0 as u32, it.1.to_bits()]);
        let (input, points) = (
            upload(context, raw.clone()),
            upload(context, points.collect()),
        );
        let [image, data, count, merged] =
            [PIXELS, BINS, BINS, BINS].map(|it| upload(context, vec![0_f32; it]));
        let (mut pixels, mut bins) = (vec![0.0; PIXELS], vec![0.0; BINS]);
        // SAFETY: the arguments are those of the kernels, which stay within the sizes that they
        // were given as defines. The queue runs in order, and the reads block.
        unsafe {
            let mut launch = ExecuteKernel::new(&cast);
            launch
                .set_arg(&input)
                .set_arg(&image)
                .set_global_work_size(128);
            launch.enqueue_nd_range(&queue).unwrap();
            let mut launch = ExecuteKernel::new(&integrate);
            launch
                .set_arg(&image)
                .set_arg(&points)
                .set_arg(&0_i8)
                .set_arg(&0_f32)
                .set_arg(&1_i32);
            launch
                .set_arg(&data)
                .set_arg(&count)
                .set_arg(&merged)
                .set_global_work_size(16);
            launch.enqueue_nd_range(&queue).unwrap();
            for (buffer, host) in [(&image, &mut pixels), (&data, &mut bins)] {
                queue
                    .enqueue_read_buffer(buffer, CL_BLOCKING, 0, host, &[])
                    .unwrap();
            }
        }
        assert_eq!(pixels, Vec::from_iter(raw.iter().map(|it| f32::from(*it))));
        assert_eq!(bins, sums);
    });
}

#[test]
#[ignore = "needs Intel's runtime and compilers from conda-forge"]
fn gemm_builds_in_four_precisions_with_the_settings_of_each_vendor() {
    const CONFIG: &str = include_str!("../fixtures/templates/gemm.toml");
    assert!(CONFIG.lines().count() < 25);
    let prepare = || {
        let project = Project::with_targets(&[]);
        fs::remove_dir_all(project.path("kernels")).unwrap();
        project
            .drivers(&[Intel])
            .file("kernels/gemm.cl", clblast_gemm())
            .file("oclbuild.toml", CONFIG);
        let check = project.cli("check --json --target amd:gfx1100,intel:bmg,nvidia:sm_80");
        let check = check.succeeds().never_says("launcher").json();
        let programs = check["programs"].as_array().unwrap();
        // The device comes first, then the targets.
        for (column, branch) in [3, 2, 3, 1].into_iter().enumerate() {
            let built = programs
                .iter()
                .filter(|it| it["results"][column]["outcome"] == "ok");
            let built = Vec::from_iter(built.map(|it| it["name"].as_str().unwrap()));
            let expected =
                [3232, 32, 6464, 64].map(|it| format!("gemm[PRECISION={it}] (when {branch})"));
            assert_eq!(built, expected, "{}", check["devices"]);
        }
        project
    };
    Project::with_library(prepare, |_, library, _| {
        for precision in [32, 64, 3232, 6464] {
            let program = library
                .specialize("it", "gemm", [("PRECISION", precision)])
                .unwrap();
            assert_eq!(
                (program.origin(), program.define("NWG")),
                (oclbuild_runtime::Origin::Embedded, Some("16"))
            );
            assert_eq!(program.kernel("Xgemm").unwrap().num_args().unwrap(), 10);
        }
    });
}
