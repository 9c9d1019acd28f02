//! A target's binary must earn its place, and every failure ends in the next tier's right result.
//!
//! The binaries come from the real compilers. The fault layer has Oclgrind pass for a card, and
//! build a stand-in for each of them, which stores 100 more than the source does.

use std::fs;

use oclbuild_core::compile::probe;
use oclbuild_tests::Driver::Oclgrind;
use oclbuild_tests::{Project, kernel_source};

const FROM_TARGET: &str = "plain = 101 from Embedded";

fn on_card(targets: &[&str], card: &str) -> Project {
    let mut project = Project::with_targets(targets);
    fs::remove_dir_all(project.path("kernels")).unwrap();
    project.file("kernels/plain.cl", kernel_source("plain", 1));
    let picky = format!(
        "#ifdef cl_khr_fp64\n#define N 2\n#else\n#define N 2\n#endif\n{}",
        kernel_source("picky", "N")
    );
    project.file("kernels/picky.cl", picky);
    assert_eq!(project.release().succeeds().warnings(), "");

    project.file("stand-ins/plain", kernel_source("plain", 101));
    project.file("stand-ins/picky", kernel_source("picky", 102));
    project.file("stand-ins/oclbuild_probe", probe::SOURCE);
    let stand_ins = project.path("stand-ins");
    project
        .set("FAULT_STAND_INS", stand_ins)
        .set("FAULT_CARD", card);
    project.drivers(&[Oclgrind]).calls();
    project
}

fn ampere() -> Project {
    on_card(&["nvidia:sm_80"], "NVIDIA 86 12.4")
}

fn forget(project: &Project) {
    fs::remove_dir_all(project.outside("cache")).unwrap();
}

#[track_caller]
fn falls_to(project: &Project, tier: &str, reason: &str) {
    project
        .run(&["plain"])
        .succeeds()
        .says(&format!("plain = 1 from {tier}"))
        .says(reason);
}

#[test]
#[ignore = "needs compilers from conda-forge"]
fn the_probe_runs_once_for_each_card_and_driver() {
    let mut project = on_card(&["nvidia:sm_80", "amd:gfx90a"], "");
    for card in [
        "NVIDIA 86 12.4",
        "NVIDIA 89 12.4",
        "NVIDIA 89 13.0",
        "AMD gfx90a:xnack- 3649",
    ] {
        project.set("FAULT_CARD", card);
        for launches in [2, 0] {
            project
                .run(&["plain", "picky"])
                .succeeds()
                .says(FROM_TARGET)
                .says("picky = 102");
            assert_eq!(project.count("probe-launch"), launches);
        }
    }
    project
        .cli(&format!("inspect {}", project.bundle().display()))
        .says("has the architecture amd:gfx90a")
        .says("embedded");
    project.set("OCLBUILD_CACHE_DIR", "off");
    project
        .run(&["plain", "picky"])
        .succeeds()
        .says(FROM_TARGET);
    assert_eq!(project.count("probe-launch"), 2);

    project.set("FAULT_CARD", "AMD gfx90a 3590");
    falls_to(
        &project,
        "Source",
        "AMD-APP 3649.0, and this one is AMD-APP 3590.0",
    );
}

#[test]
#[ignore = "needs compilers from conda-forge"]
fn another_architecture_an_older_driver_and_a_tested_extension_each_miss() {
    let mut project = ampere();
    for (card, reason) in [
        ("NVIDIA 75 12.4", "no target covers nvidia sm_75"),
        ("NVIDIA 90 12.4", "no target covers nvidia sm_90"),
        (
            "NVIDIA 86 12.3",
            "as new as its compiler, CUDA 12.4, and this one is CUDA 12.3",
        ),
    ] {
        project.set("FAULT_CARD", card);
        falls_to(&project, "Source", reason);
        assert_eq!(project.count("binary-create"), 0);
    }
    project
        .set("FAULT_CARD", "NVIDIA 86 12.4")
        .set("FAULT_EXTENSIONS", "cl_khr_icd");
    let run = project.run(&["plain", "picky"]);
    run.succeeds()
        .says(FROM_TARGET)
        .says("picky = 2 from Source");
    run.says("the program tests cl_khr_fp64, which its compiler has and this device lacks");
}

#[test]
#[ignore = "needs compilers from conda-forge"]
fn a_probe_that_is_wrong_or_crashes_is_not_run_again() {
    let mut project = ampere();
    for (right, wrong, what) in [
        ("*row++ = get_global_offset(d)", "*row++ = 0", "offsets"),
        ("r.tag", "r.shift[0]", "a struct"),
        ("sum / 255.0f", "sum", "images and samplers"),
    ] {
        project.file(
            "stand-ins/oclbuild_probe",
            probe::SOURCE.replace(right, wrong),
        );
        falls_to(
            &project,
            "Source",
            &format!("its probe failed, it gave wrong values for {what}"),
        );
        falls_to(&project, "Cache", "its probe failed at an earlier start");
        forget(&project);
    }

    project.file("stand-ins/oclbuild_probe", probe::SOURCE);
    project.set("FAULTS", "probe-launch=abort");
    assert!(!project.run(&["plain"]).status.success());
    falls_to(&project, "Source", "an earlier start died in its probe");
}

#[test]
#[ignore = "needs compilers from conda-forge"]
fn a_refusal_at_each_step_falls_through() {
    let mut project = ampere();
    let steps = [
        "binary-create",
        "binary-build",
        "binary-kernel",
        "probe-launch",
    ];
    for step in steps {
        project.set("FAULTS", format!("{step}=refuse"));
        falls_to(&project, "Source", "its probe failed");
        forget(&project);
    }
    for step in &steps[..3] {
        project.unset("FAULTS").run(&["plain"]).says(FROM_TARGET);
        project.set("FAULTS", format!("{step}=refuse"));
        falls_to(&project, "Source", "the driver refused the binary");
        project.unset("FAULTS");
        falls_to(
            &project,
            "Cache",
            "the driver refused the binary at an earlier start",
        );
        forget(&project);
    }
    // A shortage says nothing against the target.
    project.set("FAULTS", "probe-launch=exhaust");
    falls_to(&project, "Source", "its probe failed");
    project.unset("FAULTS").run(&["plain"]).says(FROM_TARGET);
}

#[test]
#[ignore = "needs compilers from conda-forge"]
fn machine_code_goes_before_the_cache_and_ptx_after_it() {
    let mut project = on_card(&["nvidia:sm_80", "nvidia:compute_80"], "");
    for (card, warmed) in [("NVIDIA 86 12.4", 0), ("NVIDIA 120 13.0", 2)] {
        project.set("FAULT_CARD", card);
        project
            .run(&["plain", "--warm"])
            .succeeds()
            .says(FROM_TARGET)
            .says(&format!("warmed {warmed}"));
    }
    falls_to(&project, "Cache", "only an intermediate form is embedded");
}
