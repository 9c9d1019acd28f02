//! A define reaches the kernel and Rust with the value that it was given, or is refused.

use oclbuild_tests::Driver::Oclgrind;
use oclbuild_tests::{Project, kernel_source, result_of};

/// Stores 5 if `S` is the float 2, and 0 if it is the integer.
const HALF: &str =
    "#ifndef S\n#define S 1\n#endif\nkernel void k(global int *out) { *out = 1 / S * 10; }\n";

fn project(source: &str, config: &str) -> Project {
    let project = Project::new(&[Oclgrind]);
    project
        .file("kernels/k.cl", source)
        .file("oclbuild.toml", config);
    project
}

// `Build::define` needs a build script of its own, and is tested in reload.rs.
#[test]
fn a_whole_float_keeps_its_point() {
    Project::with_library(
        || project(HALF, "defines = { S = 2.0 }"),
        |context, library, _| {
            let programs = [
                library.program("k"),
                library.specialize("single", "k", [("S", 2.0_f32)]),
                library.specialize("double", "k", [("S", 2.0_f64)]),
                library.specialize("integer", "k", [("S", 2)]),
            ];
            let results =
                programs.map(|it| result_of(context, 0, &it.unwrap().kernel("k").unwrap()));
            assert_eq!(results, [5, 5, 5, 0]);
        },
    );
}

#[test]
fn an_option_keeps_the_quotes_of_a_character() {
    let source = "kernel void k(global int *out) { int a = 1; *out = LETTER; }\n";
    let project = project(source, r#"options = ["-DLETTER='a'"]"#);
    project.build().succeeds();
    project.run(&["k"]).says("k = 97 ");
}

#[test]
fn true_in_an_option_is_true_in_a_condition() {
    let source = "#if WIDE\ntypedef long cell;\n#else\ntypedef char cell;\n#endif\n\
                  kernel void k(global int *out) { *out = sizeof(cell); }\n\
                  kernel void fill(global cell *cells) {}\n";
    let project = project(source, "options = ['-DWIDE=true']");
    project.build().succeeds();
    assert_eq!(project.generated().resolve("Cell"), "i64");
    project
        .run(&["k", "--launcher=k:fill"])
        .says("k = 8 ")
        .says("fill: granted");
}

#[test]
fn a_define_that_the_source_overrides_is_an_error() {
    let source = format!("// Tiles.\n#define TILE 16\n{}", kernel_source("k", "TILE"));
    let project = project(&source, "");
    for config in [
        "defines = { TILE = 32 }",
        "options = ['-DTILE=32']",
        "[[program]]\nname = 'k'\ndefines = { TILE = 32 }",
    ] {
        let build = project.drivers(&[]).file("oclbuild.toml", config).build();
        build.fails().says("TILE").says("kernels/k.cl:2");
    }
    project
        .file("oclbuild.toml", "defines = { TILE = 16 }")
        .build()
        .succeeds();

    project.file("oclbuild.toml", "").build().succeeds();
    project.drivers(&[Oclgrind]);
    project
        .run(&["--specialize=k TILE=32"])
        .fails()
        .says("TILE")
        .says("kernels/k.cl:2");
    project
        .run(&["--specialize=k TILE=16", "tuned:k"])
        .says("k = 16 ");
}

#[test]
fn a_define_replaces_a_fallback() {
    let source = format!(
        "#ifndef TILE\n#define TILE 16\n#endif\n{}",
        kernel_source("k", "TILE")
    );
    let project = project(&source, "defines = { TILE = 32 }");
    project.build().succeeds();
    project
        .run(&["k", "--specialize=k TILE=64", "tuned:k"])
        .says("k = 32 ")
        .says("k = 64 ");
}

#[test]
fn specialize_refuses_a_name_that_the_program_never_mentions() {
    let source = format!(
        "// A TYLE is a tile.\n#include \"h.h\"\n{}",
        kernel_source("k", "TILE")
    );
    let project = project(&source, "");
    project.file(
        "kernels/h.h",
        "#if FAST\n#define TILE 2\n#else\n#define TILE 1\n#endif\n",
    );
    project.build().succeeds();
    for name in ["FSAT", "FAS", "TYLE"] {
        project
            .run(&[&format!("--specialize=k {name}=1")])
            .fails()
            .says(name);
    }
    project
        .run(&["--specialize=k FAST=1", "tuned:k"])
        .says("k = 2 ");
}

#[test]
fn numbers_in_any_spelling_are_numeric_constants() {
    let config = "defines = { HEX = '0x1.8p+0', SMALL = '0x1p-2f', NEGATED = '-(0.5f)' }";
    let project = project(&kernel_source("k", "HEX + SMALL + NEGATED"), config);
    project.drivers(&[]).build().succeeds();
    let text = project.generated().text;
    for constant in [
        "HEX: f64 = 1.5;",
        "SMALL: f32 = 0.25;",
        "NEGATED: f32 = -0.5;",
    ] {
        let found: Vec<_> = text
            .lines()
            .filter(|it| it.starts_with("pub const"))
            .collect();
        assert!(text.contains(constant), "no {constant} in {found:#?}");
    }
}
