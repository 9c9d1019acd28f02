//! The build on machines with no driver, several drivers, or a driver that misbehaves.

use std::fs;
use std::process::{Command, Stdio};

use oclbuild_tests::Driver::{Intel, Oclgrind, Pocl, Rusticl};
use oclbuild_tests::{Driver, Project, Run, kernel_source, wait_until};

fn project(drivers: &[Driver]) -> Project {
    let project = Project::new(drivers);
    project.file("kernels/k.cl", kernel_source("k", 7));
    project
}

fn assert_embedded_on(project: &Project, drivers: &[Driver]) {
    for driver in drivers {
        project
            .drivers(&[*driver])
            .run(&["k"])
            .says("k = 7 from Embedded");
    }
}

#[test]
fn every_driver_gets_its_binary() {
    let drivers = [Pocl, Rusticl, Oclgrind];
    let project = project(&drivers);
    assert_eq!(project.build().succeeds().warnings(), "");
    assert_embedded_on(&project, &drivers);
}

#[test]
#[ignore = "needs Intel's runtime"]
fn drivers_that_hide_each_other_get_their_binaries() {
    let drivers = [Intel, Pocl, Rusticl];
    let project = project(&drivers);
    project.file("oclbuild.toml", "std = 'highest'\n");
    assert_eq!(project.build().succeeds().warnings(), "");
    assert_embedded_on(&project, &drivers);
}

#[test]
fn identical_devices_compile_once() {
    let mut project = project(&[Pocl]);
    project
        .set("POCL_DEVICES", "pthread pthread basic")
        .build()
        .succeeds();
    assert_eq!(project.count("source-build"), 2);
}

#[test]
fn a_builder_unlike_the_target_gives_the_same_interface() {
    let project = project(&[Oclgrind]);
    let generated = || fs::read(project.outside("out/oclbuild/kernels.rs")).unwrap();
    project.build().succeeds();
    let expected = generated();
    project.file("../no-loader.c", "int unrelated;");
    let library = project.outside("no-loader.so");
    Run::of(
        Command::new("cc")
            .args(["-shared", "-o"])
            .arg(&library)
            .arg(project.outside("no-loader.c")),
    )
    .succeeds();
    let home = project.outside("home");
    let cases: [&[(&str, &std::ffi::OsStr)]; 6] = [
        &[("OPENCL_DYLIB_PATH", library.as_ref())],
        &[("OCL_ICD_VENDORS", home.as_ref())],
        // Without `LP_CL`, this is a platform with no device.
        &[("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/mesa.icd".as_ref())],
        &[
            ("DOCS_RS", "1".as_ref()),
            ("OCLBUILD_PRECOMPILE", "require".as_ref()),
        ],
        &[("OCLBUILD_PRECOMPILE", "never".as_ref())],
        &[
            ("CARGO_CFG_TARGET_ARCH", "riscv64".as_ref()),
            ("TARGET", "riscv64gc-unknown-linux-gnu".as_ref()),
            ("CC_riscv64gc_unknown_linux_gnu", "false".as_ref()),
        ],
    ];
    for variables in cases {
        project.calls();
        let mut script = project.script();
        Run::of(
            script
                .envs(variables.iter().copied())
                .env_remove("LP_CL")
                .env("OCLBUILD_CACHE_DIR", "off"),
        )
        .succeeds();
        assert_eq!(project.count("source-build"), 0, "{variables:?}");
        assert_eq!(generated(), expected, "{variables:?}");
        let mut probe = project.probe(&["k"]);
        Run::of(probe.env("OCLBUILD_CACHE_DIR", "off"))
            .says("k = 7 from Source (embedded: built without binaries");
    }
}

#[test]
fn the_crate_folder_is_never_written_to() {
    let project = project(&[Pocl]);
    let listing = || {
        let entries = walkdir::WalkDir::new(project.path(""))
            .sort_by_file_name()
            .into_iter()
            .flatten();
        entries
            .map(|it| (it.metadata().unwrap().modified().unwrap(), it.into_path()))
            .collect::<Vec<_>>()
    };
    let before = listing();
    project.build().succeeds();
    assert_eq!(listing(), before);
    assert_eq!(fs::read_dir(project.outside("home")).unwrap().count(), 0);
    assert_eq!(
        fs::read_dir(project.outside("out")).unwrap().count(),
        1,
        "no scratch folder is left"
    );
}

#[test]
fn a_misbehaving_driver_costs_a_warning() {
    for (fault, warning) in [
        (
            "list=abort",
            "cannot list the devices of the driver libpocl",
        ),
        ("list=hang", "timed out after 4s"),
        ("list=refuse", "CL_INVALID_PLATFORM"),
        (
            "source-build=abort",
            "no binary for kernels/k.cl: the driver crashed (signal: 6",
        ),
        (
            "source-build=hang",
            "no binary for kernels/k.cl: the driver timed out after 4s",
        ),
        (
            "source-build=refuse",
            "no binary for kernels/k.cl: the driver rejects it",
        ),
        (
            "fetch=refuse",
            "no binary for kernels/k.cl: clGetProgramInfo failed",
        ),
        ("binary-create=refuse", "does not load back"),
        ("binary-kernel=abort", "injected abort"),
    ] {
        let mut project = project(&[Pocl, Oclgrind]);
        project
            .set("FAULTS", fault)
            .set("FAULT_PLATFORM", "Portable");
        if fault.ends_with("hang") {
            project.file("oclbuild.toml", "timeout = 4");
        }
        let run = project.build();
        run.succeeds().never_says("driver_was_obeyed");
        assert!(run.warnings().contains(warning), "{fault}: {run:?}");
        assert!(
            fault.starts_with("list") || run.warnings().contains("(Portable Computing Language)")
        );
        assert_eq!(project.processes(), [""; 0]);
        if !fault.ends_with("hang") {
            Run::of(project.script().env("OCLBUILD_PRECOMPILE", "require"))
                .fails()
                .says(warning);
        }
        assert_embedded_on(project.unset("FAULTS"), &[Oclgrind]);
        project
            .drivers(&[Pocl])
            .run(&["k"])
            .says("k = 7 from Source");
    }
}

#[test]
fn a_driver_that_aborts_as_it_loads_hides_no_other() {
    let project = project(&[Oclgrind]);
    project.file(
        "../broken.c",
        "void abort(void);\n__attribute__((constructor)) void start(void) { abort(); }",
    );
    let library = project.outside("broken.so");
    Run::of(
        Command::new("cc")
            .args(["-shared", "-fPIC", "-o"])
            .arg(&library)
            .arg(project.outside("broken.c")),
    )
    .succeeds();
    project.file("../vendors/broken.icd", library.to_str().unwrap());
    project
        .build()
        .succeeds()
        .says("broken.so: the driver crashed");
    assert_embedded_on(&project, &[Oclgrind]);
}

#[test]
fn workers_end_when_the_build_is_killed() {
    let mut project = project(&[Oclgrind]);
    project.set("FAULTS", "source-build=hang");
    let mut script = project.script().stdout(Stdio::null()).spawn().unwrap();
    wait_until("the driver hangs", || project.count("source-build") > 0);
    script.kill().unwrap();
    script.wait().unwrap();
    wait_until("the worker is gone", || project.processes().is_empty());
}

/// The real driver here gives no cubin, so this also shows the driver's own binary being kept.
#[test]
fn workers_that_start_in_turn_finish_every_program_and_survive_crashes() {
    let mut project = Project::new(&[Oclgrind]);
    for number in 0..20 {
        let source = kernel_source(&format!("k{number}"), number);
        project.file(format!("kernels/k{number}.cl"), source);
    }
    project
        .set("FAULT_VENDOR", "NVIDIA CUDA")
        .set("NUM_JOBS", "8");
    project.set("FAULTS", "source-build=abort");
    project
        .build()
        .succeeds()
        .says("the driver crashed")
        .says("(NVIDIA CUDA)");
    assert_eq!(project.count("source-build"), 20);

    project.calls();
    assert_eq!(project.unset("FAULTS").build().succeeds().warnings(), "");
    assert_eq!(project.count("source-build"), 20);
    assert_eq!(project.processes(), [""; 0]);
    project
        .run(&["--preload", "k19"])
        .says("20 programs embedded")
        .says("k19 = 19 from Embedded");
}

#[test]
fn a_driver_that_always_hangs_is_given_up_on() {
    let mut project = Project::new(&[Oclgrind]);
    for number in 0..20 {
        project.file(format!("kernels/k{number}.cl"), kernel_source("k", number));
    }
    project
        .set("FAULTS", "source-build=hang")
        .set("OCLBUILD_TIMEOUT", "3")
        .set("NUM_JOBS", "2");
    project.build().succeeds().says("keeps timing out");
    assert!(project.count("source-build") <= 4);
}

#[test]
fn only_code_that_every_device_rejects_fails_the_build() {
    let mut project = project(&[Pocl, Oclgrind]);
    project.file(
        "kernels/new.cl",
        "#if __OPENCL_VERSION__ < 300\n#error too old\n#endif\n".to_owned()
            + &kernel_source("new", 1),
    );
    let run = project.build();
    assert!(
        run.succeeds().warnings().contains("kernels/new.cl:2:2"),
        "{run:?}"
    );
    project
        .set("OCLBUILD_PRECOMPILE", "require")
        .build()
        .fails()
        .says("error: too old");
    project
        .unset("OCLBUILD_PRECOMPILE")
        .drivers(&[Oclgrind])
        .build()
        .fails()
        .says("kernels/new.cl:2:2");
}

#[test]
fn a_failed_compile_stores_nothing() {
    let project = project(&[Oclgrind]);
    project
        .file("kernels/k.cl", kernel_source("k", "oops"))
        .build()
        .fails();
    project.drivers(&[]).build().succeeds();
    project
        .drivers(&[Oclgrind])
        .run(&["k"])
        .fails()
        .says("CL_BUILD_PROGRAM_FAILURE")
        .says("kernels/k.cl:1:");
    assert!(project.cache_files("bin").is_empty());
    project
        .file("kernels/k.cl", kernel_source("k", 7))
        .build()
        .succeeds();
    assert_embedded_on(&project, &[Oclgrind]);
}

#[test]
fn whoever_merely_depends_on_a_crate_is_not_broken_by_their_driver() {
    for (marker, text) in [
        (".cargo-ok", ""),
        ("../.cargo-ok", ""),
        (".cargo-checksum.json", "{}"),
        (
            "Cargo.toml",
            "# THIS FILE IS AUTOMATICALLY GENERATED BY CARGO\n",
        ),
    ] {
        let mut project = project(&[Oclgrind]);
        project.file("oclbuild.toml", "precompile = 'require'");
        project.set("FAULTS", "source-build=refuse");
        project.build().fails();
        project
            .file(marker, text)
            .build()
            .succeeds()
            .says("the driver rejects it");
        project.drivers(&[]).build().succeeds();
    }
}

#[test]
fn require_needs_a_device() {
    let mut project = project(&[]);
    project
        .set("OCLBUILD_PRECOMPILE", "require")
        .build()
        .fails()
        .says("no OpenCL device");
    project
        .set("OCLBUILD_PRECOMPILE", "always")
        .build()
        .fails()
        .says("use auto, require, check, never or locked");
}

#[test]
fn a_selector_narrows_the_build() {
    let mut project = project(&[Pocl, Oclgrind]);
    project
        .set("OCLBUILD_DEVICE", "oclGRIND")
        .build()
        .succeeds();
    assert_eq!(project.count("source-build"), 1);
    project.run(&["k"]).says("Embedded");
    project
        .set("OCLBUILD_DEVICE", "cpu")
        .run(&["k"])
        .says("from Source (embedded: built for another device");
    for selector in ["0:0", "1:0"] {
        project.set("OCLBUILD_DEVICE", selector).build().succeeds();
        project.run(&["k"]).says("Embedded");
    }
    project
        .set("OCLBUILD_DEVICE", "0:9")
        .build()
        .succeeds()
        .says("no OpenCL device matches \"0:9\"");
    project
        .run(&["k"])
        .fails()
        .says("the devices are:")
        .says(":0 Oclgrind Simulator");
    // A simulator claims to be a GPU, and is still not the best device.
    project
        .unset("OCLBUILD_DEVICE")
        .set("OCLBUILD_FROM_SOURCE", "0")
        .drivers(&[Pocl])
        .build()
        .succeeds();
    project
        .drivers(&[Pocl, Oclgrind])
        .run(&["k"])
        .says("Embedded");
}

#[test]
fn a_device_skips_what_it_cannot_run() {
    let project = project(&[Oclgrind]);
    project.file(
        "kernels/exotic.cl",
        kernel_source("exotic", "no_such_builtin()"),
    );
    project.file(
        "oclbuild.toml",
        "precompile = 'require'\n[[program]]\nname = 'exotic'\nrequires = ['cl_xyz_exotic']\n",
    );
    assert_eq!(
        project.build().succeeds().warnings(),
        "warning: no device here takes the program `exotic`, for lack of cl_xyz_exotic"
    );
    project.run(&["--preload"]).succeeds().says("1 kernels");
    project
        .run(&["exotic"])
        .fails()
        .says("`exotic` requires cl_xyz_exotic, which Oclgrind Simulator");
}
