//! `oclbuild expand`, compared with what a real driver is given.

use std::fs;

use oclbuild_tests::Driver::Oclgrind;
use oclbuild_tests::{Project, kernel_source};

/// The source that `expand` prints for `line`, followed by the options.
fn printed(project: &Project, line: &str) -> Vec<u8> {
    let line = format!("expand {line}");
    let answer = project.cli(&format!("{line} --json")).exits(0).json();
    let output = project.cli_command(&line).output().unwrap();
    let options = answer["options"].as_str().unwrap();
    assert_eq!(answer["source"], *String::from_utf8_lossy(&output.stdout));
    assert!(
        output
            .stderr
            .starts_with(format!("options: {options}\n").as_bytes())
    );
    [&output.stdout, options.as_bytes()].concat()
}

/// A crate with the one program `one`, whose driver writes down what it gets.
fn watched(settings: &str, source: &[u8]) -> Project {
    let mut project = Project::new(&[Oclgrind]);
    project.set("FAULT_INPUT", project.outside("input"));
    project.file("Cargo.toml", "[package]\nname = \"app\"\n");
    project
        .file("oclbuild.toml", settings)
        .file("kernels/one.cl", source);
    project
}

#[test]
fn it_prints_the_bytes_and_options_that_a_build_gives_the_driver() {
    let settings = "std = 'highest'\noptions = ['-cl-mad-enable']\n[[program]]\nname = 'one'\n\
                    [[program.when]]\nvendor = 'nvidia'\ndefines = { N = 1 }\n\
                    [[program.when]]\nvendor = 'oclgrind'\ndefines = { N = 2 }\noptions = ['-w']\n";
    let source = b"// caf\xe9\x0c\r\n#include \"a.h\"\r\nkernel void k(global cell *p) { *p = N; }";
    let project = watched(settings, source);
    project.file("kernels/a.h", "typedef int cell;\n");
    project.build().succeeds();
    let given = fs::read(project.outside("input")).unwrap();
    assert_eq!(printed(&project, "one"), given);
    assert_eq!(printed(&project, "kernels/one.cl"), given);
    assert_eq!(
        printed(&project, &format!("one {}", project.bundle().display())),
        given
    );
}

#[test]
fn a_template_takes_its_parameters_and_needs_no_driver() {
    let settings = "[[program]]\nname = 'one'\nparameters = ['N']\nmatrix = { N = [7] }\n";
    let project = watched(settings, kernel_source("k", "N").as_bytes());
    project.build().succeeds();
    project.drivers(&[]);
    let given = fs::read(project.outside("input")).unwrap();
    assert_eq!(printed(&project, "one -D N=7"), given);
    assert_eq!(printed(&project, "one[N=7]"), given);
    project
        .cli("expand one -D N=8")
        .exits(0)
        .says("#define N 8\n");
    project.cli("expand one").exits(2).says("needs -D N=VALUE");
    project
        .cli("expand one -D N=1 -D M=1")
        .exits(2)
        .says("never mentions M");
    project
        .cli("expand one -D N=/*")
        .exits(2)
        .says("must be one line");
}

#[test]
fn what_is_no_program_is_explained() {
    let project = Project::with_two_programs(&[]);
    project.file("kernels/helper.cl", "int helper(void) { return 1; }\n");
    project
        .cli("expand helper")
        .exits(2)
        .says("it has no kernel");
    project
        .cli("expand three")
        .exits(2)
        .says("no program has the name");
    project.file("kernels/two.cl", "#include \"lost.h\"\n");
    project.cli("expand two").exits(1).says("lost.h");
    project.cli("expand one").exits(0);
}
