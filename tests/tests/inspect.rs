//! `oclbuild inspect` says of each program just what `origin()` will.

use std::fs;

use oclbuild_tests::Driver::Oclgrind;
use oclbuild_tests::{Project, Run};

/// Asserts that both give one origin for the program `one`, and that it holds `expected`.
#[track_caller]
fn agree(project: &Project, expected: &str) {
    let mut inspect = project.cli_command("inspect --json");
    let json = Run::of(inspect.arg(project.bundle())).succeeds().json();
    let program = &json["bundles"][0]["programs"][0];
    let foreseen = program["reasons"][0].as_str().unwrap();
    assert!(
        foreseen
            .to_lowercase()
            .starts_with(program["origins"][0].as_str().unwrap())
    );
    let run = project.run(&["--origin=one"]);
    assert_eq!(run.succeeds().stdout, format!("one: {foreseen}\n"));
    assert!(foreseen.contains(expected), "{foreseen}");
}

fn with_fault(project: &Project, fault: &str) -> Run {
    Run::of(project.probe(&["--origin=one"]).env("FAULTS", fault))
}

#[test]
fn they_agree_wherever_a_binary_is_or_is_not() {
    let mut project = Project::with_two_programs(&[Oclgrind]);
    project.build_as("never").succeeds();
    agree(
        &project,
        "Source (embedded: built without binaries; cache: no binary",
    );
    agree(&project, "Cache (embedded: built without binaries)");
    project.build().succeeds();
    agree(&project, "Embedded");
    agree(
        project.set("FAULT_IDENTITY", "driver-version"),
        "Source (embedded: built for another",
    );
    agree(&project, "Cache (embedded: built for another");
    agree(project.set("OCLBUILD_CACHE_DIR", "off"), "the cache is off");
    agree(
        project.set("OCLBUILD_FROM_SOURCE", "1"),
        "source was asked for",
    );
    project.unset("OCLBUILD_FROM_SOURCE");
    agree(
        project.set("OCLGRIND_BUILD_OPTIONS", "-include /dev/null"),
        "cannot be hashed",
    );
}

#[test]
fn they_agree_on_refused_binaries() {
    let project = Project::with_two_programs(&[Oclgrind]);
    project.build().succeeds();
    with_fault(&project, "binary-create=refuse").succeeds();
    agree(
        &project,
        "Source (embedded: the driver refused the binary at an earlier start; cache: the",
    );
}

#[test]
fn they_agree_on_binaries_that_killed_a_process() {
    let project = Project::with_two_programs(&[Oclgrind]);
    project.build().succeeds();
    let crash = || assert!(!with_fault(&project, "binary-build=abort").status.success());
    crash();
    agree(&project, "Embedded");
    crash();
    agree(&project, "Cache (embedded: earlier starts died");
    crash();
    crash();
    agree(
        &project,
        "Source (embedded: earlier starts died while loading the binary; cache: earlier",
    );
    fs::remove_dir_all(project.outside("cache")).unwrap();
    agree(&project, "Embedded");
}
