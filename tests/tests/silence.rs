//! No program or kernel goes missing without a word.

use oclbuild_tests::Driver::{Clover, Oclgrind, Pocl};
use oclbuild_tests::{Driver, Project, kernel_source};

/// A crate that the `oclbuild` command can work on.
fn project(driver: Driver) -> Project {
    let project = Project::new(&[driver]);
    project.file("Cargo.toml", "[package]\nname = \"app\"\n");
    project
}

#[track_caller]
fn assert_holds(text: &str, parts: &[&str]) {
    assert!(
        parts.iter().all(|it| text.contains(it)),
        "expected {parts:?} in {text:?}"
    );
}

#[test]
fn a_file_included_only_in_an_unexpected_branch_stays_a_program() {
    let project = project(Oclgrind);
    let main = format!(
        "#ifdef UNITY\n#include \"part.cl\"\n#endif\n#if 0\n#include \"old.cl\"\n#endif\n{}",
        kernel_source("k", 8)
    );
    project
        .file("kernels/k.cl", main)
        .file("kernels/part.cl", kernel_source("part", 1))
        .file("kernels/old.cl", kernel_source("old", 2));
    project.build().succeeds();
    let run = project.run(&["k", "part", "old"]);
    run.says("k = 8 from Embedded")
        .says("part = 1 from Embedded")
        .says("old = 2 from Embedded");
}

#[test]
fn guarded_files_that_include_each_other_stay_programs() {
    let project = project(Oclgrind);
    for (name, other, value) in [("ping", "pong", 1), ("pong", "ping", 2)] {
        let kernel = kernel_source(name, value);
        let text = format!(
            "#ifndef {name}_cl\n#define {name}_cl\n#include \"{other}.cl\"\n{kernel}#endif\n"
        );
        project.file(format!("kernels/{name}.cl"), text);
    }
    project.build().succeeds();
    project
        .run(&["ping:ping", "pong:pong"])
        .says("ping = 1 ")
        .says("pong = 2 ");
}

#[test]
fn check_lists_the_files_that_it_passed_over() {
    let project = project(Oclgrind);
    project
        .file("kernels/whole.cl", "#include \"part.cl\"\n")
        .file("kernels/part.cl", kernel_source("part", 1))
        .file("kernels/helpers.cl", "int one(void) { return 1; }\n");
    let text = project.cli("check").succeeds().says("passed over").text();
    for (file, reason) in [("part:", "include"), ("helpers:", "no kernel")] {
        assert!(
            text.lines()
                .any(|it| it.contains(file) && it.contains(reason)),
            "{text}"
        );
    }
}

#[test]
fn a_crate_with_no_program_fails_check_and_pack() {
    let project = project(Oclgrind);
    project.file("kernels/k.opencl", kernel_source("k", 1));
    for command in ["check", "pack"] {
        project.cli(command).fails().says("no program");
    }
}

#[test]
fn the_command_says_when_the_kernel_folder_is_unread() {
    let project = Project::with_two_programs(&[Oclgrind]);
    let declared = "[[program]]\nname = 'one'\nfiles = ['kernels/one.cl']\n";
    project.file("more/three.cl", kernel_source("three", 3));
    for (command, dirs) in [("check", ""), ("pack", ""), ("pack", "dirs = ['more']\n")] {
        project.file("oclbuild.toml", format!("{dirs}{declared}"));
        project
            .cli(command)
            .succeeds()
            .says("warning")
            .says("kernels")
            .says("dirs");
    }
    project.file("oclbuild.toml", format!("dirs = ['kernels']\n{declared}"));
    project.cli("check").succeeds().never_says("dirs");
}

#[test]
fn a_requirement_that_no_device_meets_is_reported() {
    let project = project(Oclgrind);
    project.file("kernels/k.cl", kernel_source("k", 1)).file(
        "oclbuild.toml",
        "[[program]]\nname = 'k'\nrequires = ['cl_khr_fp46']",
    );
    assert_holds(
        &project.build().succeeds().warnings(),
        &["no device", "cl_khr_fp46"],
    );
    project
        .build_as("require")
        .succeeds()
        .says("no device")
        .says("cl_khr_fp46");
}

#[test]
fn a_language_version_that_no_device_has_is_reported() {
    let project = project(Clover);
    project.file("kernels/k.cl", kernel_source("k", 1));
    project
        .build_as("require")
        .succeeds()
        .says("no device")
        .says("1.2");
    assert_holds(
        &project.build().succeeds().warnings(),
        &["no device", "1.2"],
    );
    project.run(&["k"]).fails().says("1.2");
}

#[test]
fn a_kernel_that_the_driver_does_not_report_is_a_warning() {
    // PoCL renames a kernel that has the name of a built-in function.
    let project = project(Pocl);
    project.file(
        "kernels/k.cl",
        kernel_source("step", 1) + &kernel_source("k", 8),
    );
    assert_holds(&project.build().succeeds().warnings(), &["`step`"]);
    project.cli("check").says("warning").says("`step`");
    project.run(&["k"]).says("k = 8 from Embedded");
}

#[test]
fn a_declared_program_may_have_no_kernel() {
    let project = project(Pocl);
    let template = "#if defined(ITEM)\nkernel void k(global ITEM *out) { *out = 8; }\n#endif\n";
    project
        .file("kernels/k.cl", template)
        .file("oclbuild.toml", "[[program]]\nname = 'k'");
    project.cli("check").exits(0).never_says("CL_INVALID");
    project
        .build_as("require")
        .succeeds()
        .never_says("CL_INVALID");
    project
        .run(&["--specialize=k ITEM=int", "tuned:k"])
        .says("k = 8 ");
}
