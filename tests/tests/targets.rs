//! Targets in builds, packs and commands, with the vendors' real compilers and no GPU.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use oclbuild_tests::{Project, Run, contains, kernel_source};

const ONE_EACH: [&str; 3] = ["amd:gfx1100", "intel:bmg", "nvidia:sm_80"];

#[test]
#[ignore = "needs compilers from conda-forge"]
fn a_vendor_alone_is_the_fewest_binaries_and_only_release_builds_compile() {
    let project = Project::with_targets(&["nvidia", "nvidia:sm_80"]);
    assert_eq!(project.build_as("require").succeeds().warnings(), "");
    assert!(project.embedded_targets().is_empty());
    assert_eq!(project.release().succeeds().warnings(), "");
    let all = ["compute_90", "sm_50", "sm_60", "sm_70", "sm_80", "sm_90"];
    assert_eq!(
        project.embedded_targets(),
        all.map(|it| format!("nvidia:{it}"))
    );
    let inspect = format!("inspect {}", project.bundle().display());
    let covers = "nvidia:sm_90: 2 of 2 programs";
    project
        .cli(&inspect)
        .succeeds()
        .says(covers)
        .says("H100, H200, with a driver from CUDA 12.4 on");

    project
        .file(".cargo-checksum.json", "{}")
        .release()
        .succeeds();
    assert!(project.embedded_targets().is_empty());
}

#[test]
#[ignore = "needs compilers from conda-forge"]
fn binaries_are_reproducible_confirm_launchers_and_travel_in_packs() {
    const FEATURES: &str = include_str!("../src/bin/equivalence/features.cl");
    let make = || {
        let mut project = Project::with_targets(&ONE_EACH);
        let without_arguments = "kernel void idle(void) {}\n#define idle(x) x\n";
        project.file("kernels/two.cl", format!("{FEATURES}{without_arguments}"));
        project.set("OCLBUILD_CACHE_DIR", "off");
        project
    };
    let (compiled, mut packed) = (make(), make());
    assert_eq!(compiled.release().succeeds().warnings(), "");
    assert_eq!(compiled.embedded_targets(), ONE_EACH);
    let bundle = fs::read(compiled.bundle()).unwrap();
    assert!(!contains(&bundle, "oclbuild-test-"));

    packed.cli("pack -j 1").succeeds().says("amd-gfx1100-");
    packed.unset("OCLBUILD_TOOLS");
    for run in [Project::release, Project::build, |it: &Project| {
        it.build_as("locked")
    }] {
        assert_eq!(run(&packed).succeeds().warnings(), "");
        assert!(fs::read(packed.bundle()).unwrap() == bundle);
    }
    packed.file("kernels/one.cl", kernel_source("one", 11));
    packed.build_as("locked").fails().says("--target intel:bmg");
}

#[test]
#[ignore = "needs compilers from conda-forge"]
fn check_finds_each_vendors_errors_with_no_device() {
    let project = Project::with_targets(&[]);
    project.file(
        "kernels/bad.h",
        "\nconstant int x = not_declared_anywhere;\n",
    );
    project.file(
        "kernels/two.cl",
        format!("#include \"bad.h\"\n{}", kernel_source("two", 2)),
    );
    let run = project.cli(&format!("check --target {}", ONE_EACH.join(",")));
    run.exits(1)
        .says("--> kernels/bad.h:2:18")
        .says("included from kernels/two.cl:1");
    run.says(&format!("on {}", ONE_EACH.join(", ")));
    project.cli("check").exits(4);
}

#[test]
#[ignore = "needs compilers from conda-forge"]
fn what_a_target_cannot_do_gives_no_binary() {
    let project = Project::with_targets(&[]);
    let image = "kernel void two(global int *o, image2d_t i) { *o = read_imagei(i, (int2)0).x; }";
    project.file("kernels/two.cl", image);
    project
        .cli("check --target intel:pvc")
        .succeeds()
        .says("skipped (no images)");
    project
        .cli("pack --target intel:pvc")
        .succeeds()
        .says("1 binary");
    project.build_as("locked").succeeds();
    fs::remove_dir_all(project.path("oclbuild-packs")).unwrap();

    let settings =
        "targets = ['nvidia:sm_80']\n[[program]]\nname = 'one'\noptions = ['-cl-opt-disable']";
    let refusal = "cannot honour the option `-cl-opt-disable`";
    project
        .file("oclbuild.toml", settings)
        .release()
        .succeeds()
        .says(refusal);
    let inspect = format!("inspect {}", project.bundle().display());
    project.cli(&inspect).says("1 of 2 programs");
    Run::of(
        project
            .script()
            .env("PROFILE", "release")
            .env("OCLBUILD_PRECOMPILE", "require"),
    )
    .fails()
    .says(refusal);
}

#[test]
#[ignore = "needs compilers from conda-forge"]
fn a_feature_that_no_card_can_be_asked_about_gives_no_binary() {
    const FEATURE: &str = "__opencl_c_ext_fp32_global_atomic_add";
    let project = Project::with_targets(&["intel:bmg"]);
    let source = format!("#ifdef {FEATURE}\n#endif\n{}", kernel_source("two", 2));
    project.file("kernels/two.cl", source);
    project.file("oclbuild.toml", "targets = ['intel:bmg']\nstd = 'CL3.0'");
    let warning = format!("the program tests {FEATURE}, which oclbuild cannot compare");
    project.release().succeeds().says(&warning);
}

#[test]
#[ignore = "needs compilers from conda-forge"]
fn compile_writes_one_architectures_binary() {
    let project = Project::with_targets(&[]);
    let compile = |target| project.cli(&format!("compile kernels/one.cl -o out --target {target}"));
    compile("nvidia:compute_70").succeeds();
    assert!(
        fs::read_to_string(project.path("out"))
            .unwrap()
            .contains(".target sm_70")
    );
    compile("nvidia")
        .exits(2)
        .says("stands for several binaries");
    compile("nvidia:sm_120")
        .exits(4)
        .says("does not know nvidia:sm_120");
    project
        .cli("targets")
        .succeeds()
        .says("intel:dg2 *")
        .says("Arc A");
}

#[test]
fn a_missing_compiler_is_a_warning_that_says_how_to_install_it() {
    // A broken compiler in the user's folder hides any that this machine has.
    let mut project = Project::with_two_programs(&[]);
    project.file("tools/ocloc", "#!/bin/sh\nexit 1\n");
    fs::set_permissions(
        project.path("tools/ocloc"),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    project
        .set("OCLBUILD_TOOLS", "tools")
        .file("oclbuild.toml", "targets = ['intel']");
    let advice = "install ocloc";
    assert!(project.release().succeeds().warnings().contains(advice));
    project.cli("check --target intel").exits(4).says(advice);
    project.cli("targets").succeeds().says(advice);
    project
        .set("OCLBUILD_PRECOMPILE", "require")
        .release()
        .fails()
        .says(advice);
}

#[test]
fn a_wrong_target_is_shown_in_its_file() {
    let project = Project::with_two_programs(&[]);
    project.file("oclbuild.toml", "\ntargets = ['intel', 'amd:gfx1']");
    project
        .build()
        .fails()
        .says("oclbuild.toml:2:21")
        .says("amd has gfx900");
    project
        .cli("check --target apple")
        .exits(2)
        .says("write nvidia, intel or amd");
}

#[test]
#[ignore = "needs compilers from conda-forge"]
fn intels_driver_loads_a_siblings_binary_and_never_hides_a_recompile() {
    let mut project = Project::with_targets(&["intel:bmg"]);
    project.release().succeeds();
    let start = |project: &Project, card| {
        project.run_on_intel("intel-gpu", card, &["--preload", "--origin=one"])
    };
    start(&project, "lnl")
        .succeeds()
        .says("2 kernels, 2 programs embedded");
    assert_eq!(project.count("source-build"), 0);
    start(&project, "tgllp")
        .succeeds()
        .says("no target covers intel 12.0.0");

    project.set("IGC_ForceOCLSIMDWidth", "16");
    start(&project, "bmg")
        .succeeds()
        .says("0 programs embedded")
        .says("IGC_ForceOCLSIMDWidth is set");
    project.unset("IGC_ForceOCLSIMDWidth");

    let log = project.path("log");
    project.file(
        "log",
        "warning: module got recompiled from IR [-Wrecompiled-from-ir]",
    );
    project.set("FAULT_LOG", log);
    start(&project, "bmg")
        .succeeds()
        .says("0 programs embedded")
        .says("the driver refused the binary");
}
