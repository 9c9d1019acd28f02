//! `oclbuild compile`, and each step at which it can fail.

use std::fs;

use oclbuild_core::compile::opencl::{self, ClProgram, Context};
use oclbuild_tests::Driver::{Oclgrind, Pocl};
use oclbuild_tests::{Project, Run, kernel_source};

#[test]
fn the_binary_loads_with_the_options_that_are_printed() {
    let prepare = || {
        let project = Project::with_two_programs(&[Pocl]);
        project.file(
            "headers/name.h",
            "#define NAME(n) PASTE(n)\n#define PASTE(n) k##n\n",
        );
        let source = format!("#include <name.h>\n{}", kernel_source("NAME(N)", "FLAG"));
        project.file("a b/k.cl", source);
        let mut command =
            project.cli_command("compile --json -DN=7 -D FLAG -Iheaders -o new/k.bin");
        let run = Run::of(command.args(["a b/k.cl", "--", "-cl-mad-enable"]));
        let json = run.succeeds().json();
        assert_eq!(json["kernels"][0], "k7");
        project.file("options", json["options"].as_str().unwrap());
        project
    };
    Project::in_own_process(prepare, |_| {
        let options = fs::read_to_string("options").unwrap();
        assert!(options.contains("-cl-mad-enable"));
        let (device, binary) = (
            opencl::list(&oclbuild_core::Environment::read()).0[0].0,
            fs::read("new/k.bin").unwrap(),
        );
        let context = Context::new(device).unwrap();
        let program = ClProgram::from_binaries(&context, &[device], &[&binary], &options).unwrap();
        assert_eq!(program.kernels().unwrap()[0].name, "k7");
    });
}

#[test]
fn each_failing_step_has_its_own_message_and_leaves_the_output_alone() {
    let mut project = Project::with_two_programs(&[Oclgrind]);
    project.set("OCLBUILD_CACHE_DIR", "off");
    project.file("old", "old").file("oclbuild.toml", "not read");
    project.file("lost.cl", "#include \"lost.h\"\n");
    project.file("bad.cl", kernel_source("bad", "undeclared"));
    for (line, faults, code, message) in [
        ("absent.cl", "", 3, "cannot read absent.cl"),
        ("kernels", "", 3, "cannot read kernels"),
        ("old", "", 2, "old is the source file"),
        ("lost.cl", "", 1, "lost.h"),
        ("bad.cl", "", 1, "bad.cl:1:"),
        ("kernels/one.cl -I absent", "", 1, "there is no folder"),
        ("kernels/one.cl -D 1x", "", 1, "not a macro name"),
        ("kernels/one.cl --std 12", "", 1, "neither a version"),
        (
            "kernels/one.cl -d absent",
            "",
            4,
            "no OpenCL device matches",
        ),
        ("kernels/one.cl --emit ptx", "", 4, "needs an NVIDIA device"),
        ("kernels/one.cl", "list=abort", 4, "cannot list the devices"),
        (
            "kernels/one.cl",
            "source-build=refuse",
            1,
            "the driver rejects it",
        ),
        (
            "kernels/one.cl",
            "source-build=abort",
            5,
            "the driver crashed",
        ),
        (
            "kernels/one.cl --timeout 5",
            "source-build=hang",
            5,
            "timed out",
        ),
        ("kernels/one.cl", "fetch=refuse", 5, "clGetProgramInfo"),
        (
            "kernels/one.cl",
            "binary-create=refuse",
            5,
            "does not load back",
        ),
    ] {
        project.set("FAULTS", faults);
        project
            .cli(&format!("compile -o old {line}"))
            .exits(code)
            .says(message);
        assert_eq!(fs::read(project.path("old")).unwrap(), b"old");
    }
    project.unset("FAULTS");
    project
        .cli("compile kernels/one.cl -o old/x")
        .exits(3)
        .says("cannot write old/x");
    project
        .drivers(&[])
        .cli("compile kernels/one.cl -o x")
        .exits(4)
        .says("no OpenCL device was found");
}

#[test]
fn a_link_as_the_output_stays_a_link() {
    let project = Project::with_two_programs(&[Oclgrind]);
    project.file("real", "");
    std::os::unix::fs::symlink("real", project.path("link")).unwrap();
    project.cli("compile kernels/one.cl -o link").succeeds();
    assert!(project.path("link").is_symlink());
    assert_ne!(fs::read(project.path("real")).unwrap(), b"");
}

#[test]
fn no_file_that_the_program_reads_is_overwritten() {
    let project = Project::new(&[Oclgrind]);
    project
        .file("a.cl", "#include \"v.h\"\nkernel void k() {}\n")
        .file("v.h", "#include <deep.h>\n")
        .file("../far/deep.h", "// deep\n");
    std::os::unix::fs::symlink("v.h", project.path("link")).unwrap();
    for out in ["a.cl", "v.h", "link", "../far/deep.h"] {
        let before = fs::read(project.path(out)).unwrap();
        let line = format!(
            "compile a.cl -I {} -o {out}",
            project.outside("far").display()
        );
        project.cli(&line).exits(2).says("is the source file");
        assert_eq!(fs::read(project.path(out)).unwrap(), before);
    }
}
