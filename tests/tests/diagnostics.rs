//! Errors and warnings, with their text pinned in `fixtures/diagnostics`.
//! `UPDATE_PINNED=1` rewrites those files.

use std::fs;

use oclbuild_tests::Driver::{Intel, Oclgrind, Pocl, Rusticl};
use oclbuild_tests::{Driver, Project, checkout, kernel_source};

#[track_caller]
fn assert_pinned(name: &str, text: &str) {
    let path = checkout().join(format!("tests/fixtures/diagnostics/{name}.txt"));
    if std::env::var_os("UPDATE_PINNED").is_some() {
        fs::write(&path, text).unwrap();
    }
    assert_eq!(text, fs::read_to_string(path).unwrap(), "\n{text}");
}

fn nested(drivers: &[Driver]) -> Project {
    let project = Project::new(drivers);
    project.file(
        "kernels/main.cl",
        "// The entry.\n#include \"lib/outer.h\"\n".to_owned() + &kernel_source("k", 1),
    );
    project.file(
        "kernels/lib/outer.h",
        "#pragma once\n#if 0\n#include \"gone.h\"\n#endif\n#include \"inner.h\"\n",
    );
    project.file(
        "kernels/lib/inner.h",
        "int weight(int x) {\n\treturn /* é */ x * scale;\n}\n",
    );
    project
}

fn through_macro(drivers: &[Driver]) -> Project {
    let project = Project::new(drivers);
    project.file("kernels/scale.h", "\n#define SCALED(x) ((x) * factor)\n");
    project.file(
        "kernels/main.cl",
        "#include \"scale.h\"\n\nkernel void k(global int *out) {\n    out[0] = SCALED(2);\n}\n",
    );
    project
}

#[test]
fn an_error_in_a_nested_header() {
    assert_pinned("nested-header", &nested(&[Oclgrind]).build().fails().stderr);
}

#[test]
fn an_error_through_a_macro() {
    assert_pinned(
        "through-macro",
        &through_macro(&[Oclgrind]).build().fails().stderr,
    );
}

#[test]
fn a_missing_include() {
    let project = nested(&[]);
    project.file("kernels/lib/inner.h", "\n  #  include \"weights.h\"\n");
    assert_pinned("missing-include", &project.build().fails().stderr);
}

fn assert_one_message(drivers: &[Driver]) {
    for (project, places) in [
        (
            nested(drivers),
            [
                "kernels/lib/inner.h:2:21",
                "included from kernels/lib/outer.h:5",
            ],
        ),
        (
            through_macro(drivers),
            ["kernels/main.cl:4:14", "kernels/scale.h:2:26"],
        ),
    ] {
        let run = project.build();
        run.fails().says(places[0]).says(places[1]);
        assert_eq!(
            run.stderr
                .matches("error: use of undeclared identifier")
                .count(),
            1,
            "{run:?}"
        );
        let devices = run
            .stderr
            .lines()
            .find(|line| line.contains("note: on "))
            .unwrap();
        assert_eq!(devices.split("), ").count(), drivers.len(), "{run:?}");
    }
}

#[test]
fn every_log_format_gives_the_same_message_once() {
    assert_one_message(&[Pocl]);
    assert_one_message(&[Rusticl]);
    assert_one_message(&[Pocl, Rusticl, Oclgrind]);
}

#[test]
#[ignore = "needs Intel's runtime"]
fn intels_log_gives_the_same_message() {
    assert_one_message(&[Intel, Oclgrind]);
}

#[test]
fn all_failing_programs_are_reported_in_one_run() {
    let project = nested(&[Oclgrind]);
    project.file(
        "kernels/twin.cl",
        "#include \"lib/inner.h\"\n".to_owned() + &kernel_source("twin", 1),
    );
    project
        .file("kernels/third.cl", kernel_source("third", "BAD"))
        .file("oclbuild.toml", "defines.BAD = '1 + nope'");
    let run = project
        .file("kernels/fourth.cl", "#include <gone.h>\n")
        .build();
    run.fails()
        .says("cannot build 4 OpenCL programs")
        .says("gone.h")
        .says("in the programs `main`, `twin`");
    run.says("kernels/third.cl:1:").says("#define BAD 1 + nope");
}

#[test]
fn warnings_survive_a_cache_hit() {
    let project = Project::new(&[Pocl, Rusticl]);
    project.file(
        "kernels/k.cl",
        "#warning mind the gap\n".to_owned() + &kernel_source("k", 1),
    );
    let first = project.build().succeeds().warnings();
    assert_eq!(first.matches("warning: mind the gap").count(), 1, "{first}");
    project.calls();
    assert_eq!(project.build().succeeds().warnings(), first);
    assert_eq!(project.count("source-build"), 0);
}

#[test]
fn a_log_that_we_cannot_read_is_shown_whole_and_only_as_text() {
    let mut project = Project::new(&[Pocl, Oclgrind]);
    project.file("kernels/k.cl", kernel_source("k", 1));
    project.file(
        "../log",
        b"first\0 line\ncargo::rustc-cfg=obeyed\r\ncargo:rustc-link-lib=x\n\x1b[2Jcaf\xe9 last\0",
    );
    project
        .set("FAULT_LOG", project.outside("log"))
        .set("FAULTS", "source-build=refuse")
        .set("FAULT_PLATFORM", "Portable");
    let run = project.build();
    run.succeeds()
        .says("first line")
        .says("cargo::rustc-cfg=obeyed")
        .says("[2Jcaf\u{fffd} last");
    assert!(!run.text().contains(['\0', '\r', '\x1b']));
    let is_ours =
        |line: &str| line.starts_with("cargo:warning=") || line.starts_with("cargo:rerun-if-");
    assert!(run.stdout.lines().all(is_ours), "{run:?}");
    project
        .unset("FAULT_PLATFORM")
        .set("OCLBUILD_CACHE_DIR", "off")
        .build()
        .fails()
        .says("first line")
        .says("last");
}

#[test]
fn a_build_on_which_nvidias_assembler_chokes_is_tried_without_argument_info() {
    let mut project = Project::new(&[Oclgrind]);
    project.file("kernels/k.cl", kernel_source("k", 1));
    project
        .set("OCLBUILD_PRECOMPILE", "never")
        .build()
        .succeeds();
    project
        .set("FAULT_VENDOR", "NVIDIA CUDA")
        .set("FAULTS", "source-build=refuse");
    project.set("FAULT_LOG", project.outside("log"));
    let builds = ["fatal: syntax error", "ptxas fatal: syntax error"].map(|log| {
        project.file("../log", log).run(&["k"]).fails().says(log);
        project.count("source-build")
    });
    assert_eq!(builds[1], 2 * builds[0]);
}

#[test]
fn locations_that_fit_no_source_do_no_harm() {
    let mut project = Project::new(&[Oclgrind]);
    project.file("kernels/k.cl", "// é\n".to_owned() + &kernel_source("k", 1));
    let log = "kernels/k.cl:1:5: error: inside a character\nkernels/k.cl:2:999: error: past the line\n\
               kernels/k.cl:99:0: error: past the file\n<kernel>:4294967295:1: error: far\nother.h:0:1: error: elsewhere\n";
    project.file("../log", log);
    project
        .set("FAULT_LOG", project.outside("log"))
        .set("FAULTS", "source-build=refuse");
    assert_eq!(
        project.build().fails().stderr.matches("\nerror: ").count(),
        5
    );
}
