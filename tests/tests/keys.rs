//! A key covers all that changes a binary, and nothing else.

use std::fs;

use oclbuild_tests::Driver::{Oclgrind, Pocl};
use oclbuild_tests::{Project, Run, kernel_source};

fn project(driver: oclbuild_tests::Driver) -> Project {
    let project = Project::new(&[driver]);
    let source = "#include \"outer.h\"\n#ifndef EXTRA\n#define EXTRA 0\n#endif\n\
                  #ifdef __FAST_RELAXED_MATH__\n#define FAST 100\n#else\n#define FAST 0\n#endif\n";
    project.file(
        "kernels/k.cl",
        source.to_owned() + &kernel_source("k", "DEEP + EXTRA + FAST"),
    );
    project.file("kernels/outer.h", "#include \"sub/inner.h\"\n");
    project.file("kernels/sub/inner.h", "#define DEEP 1\n");
    project
}

#[test]
fn a_change_to_the_program_is_compiled_and_computed() {
    let project = project(Pocl);
    let expect = |value: i32| {
        project.build().succeeds();
        assert_eq!(project.count("source-build"), 1);
        project
            .run(&["k"])
            .says(&format!("k = {value} from Embedded"));
    };
    expect(1);
    project.file("kernels/sub/inner.h", "#define DEEP 2\n");
    expect(2);
    project.file("oclbuild.toml", "[defines]\nEXTRA = 10\n");
    expect(12);
    project.file(
        "oclbuild.toml",
        "options = ['-cl-fast-relaxed-math']\n[defines]\nEXTRA = 10\n",
    );
    expect(112);
    project.file("oclbuild.toml", "std = 'CL3.0'\n");
    expect(2);
}

#[test]
fn no_binary_reaches_another_driver_or_device() {
    let mut project = project(Oclgrind);
    project.build().succeeds();
    for field in [
        "driver-version",
        "platform-version",
        "device-version",
        "device-name",
    ] {
        project.set("FAULT_IDENTITY", field).calls();
        let run = project.run(&["k"]);
        run.says("k = 1 from Source")
            .says(&format!("{} is \"", field.replace('-', " ")));
        assert_eq!(
            run.stdout.matches(" here and ").count(),
            1,
            "one field differs: {run:?}"
        );
        assert_eq!(project.count("binary-create"), 0);
        project.run(&["k"]).says("k = 1 from Cache");
    }
}

#[test]
fn a_vendor_variable_is_part_of_the_key() {
    let mut project = project(Pocl);
    project.build().succeeds();
    project.set("POCL_EXTRA_BUILD_FLAGS", "-DEXTRA=40").calls();
    project
        .run(&["k"])
        .says("k = 41 from Source")
        .says("vendor variables is \"POCL_EXTRA_BUILD_FLAGS=");
    assert_eq!(project.count("binary-create"), 0);
    project.build().succeeds();
    project.run(&["k"]).says("k = 41 from Embedded");
    project
        .unset("POCL_EXTRA_BUILD_FLAGS")
        .run(&["k"])
        .says("k = 1 from Cache");
}

#[test]
fn a_vendor_variable_that_reads_a_file_rules_out_binaries() {
    let mut project = project(Oclgrind);
    let option = format!("-include {}", project.path("forced.h").display());
    project.set("OCLGRIND_BUILD_OPTIONS", option);
    for extra in [5, 6] {
        project.file("forced.h", format!("#define EXTRA {extra}\n"));
        project.build().succeeds().says("cannot be keyed");
        project
            .run(&["k"])
            .says(&format!("k = {} from Source", extra + 1));
    }
}

#[test]
fn folder_and_line_ends_do_not_matter() {
    let first = project(Oclgrind);
    first.build().succeeds();
    let mut second = project(Oclgrind);
    second.set("OCLBUILD_CACHE_DIR", first.outside("cache"));
    for name in ["kernels/k.cl", "kernels/outer.h", "kernels/sub/inner.h"] {
        second.file(
            name,
            fs::read_to_string(first.path(name))
                .unwrap()
                .replace('\n', "\r\n"),
        );
    }
    second.file(
        "oclbuild.toml",
        format!("dirs = [{:?}]", second.path("kernels")),
    );
    second.build().succeeds();
    assert_eq!(second.count("source-build"), 0);
    assert_eq!(
        fs::read(first.bundle()).unwrap(),
        fs::read(second.bundle()).unwrap()
    );
}

#[test]
fn folders_outside_the_crate_leave_no_path_behind() {
    let bundles = [0, 1].map(|_| {
        let project = Project::new(&[]);
        project.file("../elsewhere/value.h", "#define VALUE 3\n");
        project.file(
            "../out/made/k.cl",
            "#include <value.h>\n".to_owned() + &kernel_source("k", "VALUE"),
        );
        let (dir, include) = (project.outside("out/made"), project.outside("elsewhere"));
        project.file(
            "oclbuild.toml",
            format!("dirs = [{dir:?}]\ninclude = [{include:?}]\n"),
        );
        project.build().succeeds().never_says("out/made");
        project.drivers(&[Oclgrind]).run(&["k"]).says("k = 3");
        fs::read(project.bundle()).unwrap()
    });
    assert_eq!(bundles[0], bundles[1]);
}

#[test]
fn editing_one_file_compiles_one_program() {
    let project = project(Oclgrind);
    project.file("kernels/other.cl", kernel_source("other", 5));
    project.build().succeeds();
    assert_eq!(project.count("source-build"), 2);
    fs::remove_dir_all(project.outside("out/oclbuild")).unwrap();
    Run::of(project.script().env("PROFILE", "release")).succeeds();
    assert_eq!(project.calls(), [""; 0]);
    project
        .file("kernels/other.cl", kernel_source("other", 6))
        .build()
        .succeeds();
    assert_eq!(project.count("source-build"), 1);
    project
        .run(&["k", "other"])
        .says("k = 1 from Embedded")
        .says("other = 6 from Embedded");
}

#[test]
fn pocl_compiles_nothing_at_first_launch() {
    let mut project = Project::new(&[Pocl]);
    let required = "__attribute__((reqd_work_group_size(1, 1, 1))) ".to_owned();
    project.file(
        "kernels/required.cl",
        required + &kernel_source("required", 1),
    );
    project.file("kernels/declared.cl", kernel_source("declared", 2));
    project.file("kernels/plain.cl", kernel_source("plain", 3));
    project.file(
        "oclbuild.toml",
        "[[program]]\nname = 'declared'\nwork-groups = [[64], [1, 1, 1]]\n",
    );
    project.build().succeeds();
    project.set("POCL_CACHE_DIR", project.outside("pocl"));
    let libraries = || {
        let files = walkdir::WalkDir::new(project.outside("pocl"))
            .into_iter()
            .flatten();
        files
            .filter(|it| it.path().extension().is_some_and(|it| it == "so"))
            .count()
    };
    project.run(&["--preload"]).says("3 programs embedded");
    let unpacked = libraries();
    assert_eq!(
        unpacked,
        3 + 2 * 3,
        "one for each kernel, and two for each prepared size"
    );
    project
        .run(&["required", "declared"])
        .says("required = 1")
        .says("declared = 2");
    assert_eq!(libraries(), unpacked);
    // This shows that the count would notice.
    project.run(&["plain"]).says("plain = 3");
    assert_eq!(libraries(), unpacked + 1);
}
