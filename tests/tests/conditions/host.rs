//! What reading the conditions needs of the machine that builds.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use oclbuild_tests::{Project, Run, built};

#[test]
fn the_build_needs_no_c_compiler() {
    let project = Project::new(&[]);
    project.file(
        "kernels/k.cl",
        "#define T long\nkernel void k(global T *out) {}\n",
    );
    project.file("cc", "#!/bin/sh\n: >called\nexit 1\n");
    let tattler = project.path("cc");
    fs::set_permissions(&tattler, fs::Permissions::from_mode(0o755)).unwrap();
    for (name, value) in [
        ("CC", tattler.to_str().unwrap()),
        ("CC", "zig cc"),
        ("CC", "env LC_ALL=C gcc"),
        ("HOST_CC", "clang"),
        ("PATH", "/nonexistent"),
    ] {
        Run::of(project.script().env(name, value)).succeeds();
        assert_eq!(
            project.generated().binding("k", "k").arguments,
            ["i64"],
            "{name}={value}"
        );
    }
    assert!(!project.path("called").exists());
}

#[test]
fn a_macro_bomb_is_refused_within_512_megabytes() {
    let doubling = (1..=40).map(|it| format!("#define M{it} M{0} + M{0}\n", it - 1));
    let macros = format!("#define M0 1\n{}", doubling.collect::<String>());
    for bomb in [
        "#if M40\n#endif\nkernel void k(global int *out) {}\n",
        "constant int sum = M40;\nkernel void k(global int *out) {}\n",
        "kernel void k(global int *out) { *out = M40; }\n",
    ] {
        let project = Project::new(&[]);
        project.file("kernels/k.cl", format!("{macros}{bomb}"));
        let script = project.script();
        let mut capped = project.command("prlimit");
        capped.envs(
            script
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        // The limit on processor time only keeps a failure from hanging.
        Run::of(
            capped
                .args(["--as=536870912", "--cpu=60"])
                .arg(built("script")),
        )
        .fails()
        .says("macros expand past the limit")
        .says("kernels/k.cl:42");
    }
}
