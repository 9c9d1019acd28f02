//! `oclbuild clangd`, judged by what the real clangd then says about each file.

use std::path::{Path, PathBuf};
use std::{env, fs};

use oclbuild_tests::Driver::Oclgrind;
use oclbuild_tests::{Project, Run, checkout, download, kernel_source};
use serde_json::{Value, json};

/// The errors that clangd finds in `file`.
fn errors(project: &Project, file: impl AsRef<Path>) -> Vec<String> {
    let mut clangd = project.command("clangd");
    // The whole file is parsed. The range only spares us a trial of each refactoring at each token.
    let file = project.path(file);
    clangd.args([&format!("--check={}", file.display()), "--check-lines=1"]);
    let run = Run::of(&mut clangd);
    run.says("Compile command from CDB is")
        .says("All checks completed");
    let errors = run.stderr.lines().filter(|it| it.starts_with("E["));
    errors.map(str::to_owned).collect()
}

/// Runs the command with `line`, and returns the files that it has written entries for.
fn write(project: &Project, line: &str) -> Vec<PathBuf> {
    let answer = project
        .cli(&format!("clangd --json {line}"))
        .exits(0)
        .json();
    let files = answer["files"].as_array().unwrap().iter();
    files.map(|it| it.as_str().unwrap().into()).collect()
}

#[track_caller]
fn assert_clean(project: &Project, files: &[PathBuf]) {
    for file in files {
        assert_eq!(errors(project, file), [""; 0], "{}", file.display());
    }
}

/// Adds a use of an unknown name to `file`, which clangd must then report and nothing else.
#[track_caller]
fn assert_finds_a_planted_error(project: &Project, file: &str) {
    let text = fs::read_to_string(project.path(file)).unwrap();
    project.file(file, text + "\nint planted(void) { return unheard_of; }\n");
    let [error] = errors(project, file).try_into().unwrap();
    assert!(
        error.contains("undeclared identifier 'unheard_of'"),
        "{error}"
    );
}

/// A crate with a copy of the folder `kernels`, and the `settings` of the checkout.
fn copy_of(kernels: &Path, settings: &str) -> Project {
    let project = Project::new(&[]);
    project.file("Cargo.toml", "[package]\nname = \"app\"\n");
    project.file(
        "oclbuild.toml",
        fs::read(checkout().join(settings)).unwrap(),
    );
    let entries = walkdir::WalkDir::new(kernels).into_iter().flatten();
    for entry in entries.filter(|it| it.path().is_file()) {
        let name = Path::new("kernels").join(entry.path().strip_prefix(kernels).unwrap());
        project.file(name, fs::read(entry.path()).unwrap());
    }
    project
}

fn entries(path: PathBuf) -> Vec<Value> {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[test]
fn the_example_has_only_the_error_that_we_plant() {
    let kernels = checkout().join("example-app/kernels");
    let project = copy_of(&kernels, "example-app/oclbuild.toml");
    let files = write(&project, "");
    assert_eq!(files.len(), 4);
    assert_clean(&project, &files);
    assert_finds_a_planted_error(&project, "kernels/julia.cl");
    assert_finds_a_planted_error(&project, "kernels/pixel.h");
}

/// It checks the headers and every eighth file, or all files if `CLANGD_ALL` is set.
#[test]
fn darktable_has_only_the_error_that_we_plant() {
    let project = copy_of(&download("darktable"), "bench/sets/darktable.toml");
    let (mut files, mut numbers) = (write(&project, ""), 0..);
    assert!(files.len() >= 41, "{files:?}");
    let step = if env::var_os("CLANGD_ALL").is_some() {
        1
    } else {
        8
    };
    files.retain(|it| numbers.next().unwrap() % step == 0 || it.extension().unwrap() == "h");
    assert_clean(&project, &files);
    assert_finds_a_planted_error(&project, "kernels/bloom.cl");
}

#[test]
fn fragments_templates_and_odd_settings_have_no_false_error() {
    let project = Project::with_two_programs(&[]);
    let settings = r#"
        dirs = ["kernels", "more kernels"]
        options = ["-cl-nv-verbose", "-cl-fast-relaxed-math", "-Wl,x", "-Wno-such-warning"]
        std = "highest"
        defines = { TEXT = '"a $b \" c"', "TWICE(x)" = "((x) * 2)" }
        [[program]]
        name = "joined"
        files = ["kernels/first.cl", "kernels/second.cl"]
        options = ["-I 'own headers'"]
        [[program]]
        name = "matrix"
        matrix = { KIND = ["int2", "int4"] }
        parameters = ["KIND"]
        [[program]]
        name = "open"
        parameters = ["REAL", "WIDTH"]
        [[program.when]]
        vendor = "nvidia"
        defines = { LANES = 32, ONLY_NVIDIA = 1 }
    "#;
    let main = r#"
        #if __OPENCL_VERSION__ < 120 || !__IMAGE_SUPPORT__ || !defined cl_khr_fp64 || !__FAST_RELAXED_MATH__
        #error a device defines these
        #endif
        typedef double real;
        #ifndef UNSET
        #include "parts/outer.h"
        #endif
        kernel void top(global real *out) {
            printf(TEXT);
            #include "parts/statement.inc"
            *out = inner(sqrt(*out));
        }
    "#;
    let open = "#ifdef ONLY_NVIDIA\n#error not asked for\n#endif\n\
                kernel void o(global REAL *out) { REAL row[WIDTH]; row[0] = LANES; *out = row[0]; }\n";
    project
        .file("oclbuild.toml", settings)
        .file("more kernels/größe.cl", main)
        .file(
            "more kernels/parts/outer.h",
            "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\
             #include \"beside.h\"\n#define N 3\n#include \"inner.cl\"\n\
             #ifdef __cplusplus\n}\n#endif\n",
        )
        .file("more kernels/parts/beside.h", "typedef real wide;\n")
        .file(
            "more kernels/parts/inner.cl",
            "wide inner(real x) { return TWICE(x) + N; }\n",
        )
        .file("more kernels/parts/statement.inc", "*out += 1;\n")
        .file("kernels/unused.h", "constant int unused = TWICE(1);\n")
        .file("own headers/own.h", "typedef int own;\n")
        .file(
            "kernels/first.cl",
            "#include <own.h>\nown first(void) { return 1; }\n",
        )
        .file(
            "kernels/second.cl",
            "kernel void s(global own *out) { *out = first(); }\n",
        )
        .file(
            "kernels/matrix.cl",
            "kernel void m(global KIND *out) { out->y = 1; }\n",
        )
        .file("kernels/open.cl", open);
    project
        .cli("clangd")
        .exits(0)
        .says("parameter REAL a value, so it is float")
        .says("statement.inc is included in the middle of a declaration");
    let mut files = write(&project, "");
    assert_eq!(files.len(), 13, "{files:?}");
    files.retain(|it| {
        !["statement.inc", "one.cl", "two.cl"]
            .iter()
            .any(|name| it.ends_with(name))
    });
    assert_clean(&project, &files);
    assert_finds_a_planted_error(&project, "more kernels/parts/inner.cl");

    project
        .cli("clangd -D REAL=unheard_of -D WIDTH=2")
        .exits(0)
        .never_says("parameter");
    assert!(errors(&project, "kernels/open.cl")[0].contains("unheard_of"));
}

#[test]
fn a_named_device_brings_its_version_extensions_and_when() {
    let project = Project::with_two_programs(&[Oclgrind]);
    let test = "#if __OPENCL_VERSION__ != 120 || defined cl_intel_subgroups || !defined cl_khr_fp64 || !MINE\n\
                #error another device\n#endif\n";
    let settings = "[[program]]\nname = 'one'\n[[program.when]]\nvendor = 'nvidia'\ndefines = { MINE = 0 }\n\
                    [[program.when]]\nvendor = 'oclgrind'\ndefines = { MINE = 1 }\n";
    project.file("kernels/one.cl", test.to_owned() + &kernel_source("one", 1));
    project.file("oclbuild.toml", settings);
    write(&project, "");
    assert_eq!(errors(&project, "kernels/one.cl").len(), 1);
    assert_clean(&project, &write(&project, "--device oclgrind"));
}

#[test]
fn an_executable_brings_the_settings_and_files_that_only_a_build_knows() {
    let project = Project::with_two_programs(&[]);
    fs::write(project.outside("out/made.h"), "typedef int made;\n").unwrap();
    let settings = format!(
        "include = [{:?}]\ndefines = {{ N = 1 }}",
        project.outside("out")
    );
    project.file(
        "kernels/one.cl",
        "#include <made.h>\nkernel void k(global made *p) { *p = N; }\n",
    );
    project.file("oclbuild.toml", settings).build().succeeds();
    fs::remove_file(project.path("oclbuild.toml")).unwrap();
    let bundle = project.bundle().display().to_string();
    assert_clean(&project, &write(&project, &bundle));

    project.file("Cargo.toml", "[package]\nname = \"other\"\n");
    project
        .cli(&format!("clangd {bundle}"))
        .exits(2)
        .says("in the folder of the crate");
}

#[test]
fn the_users_own_entries_and_files_survive() {
    let project = Project::with_two_programs(&[]);
    let (path, root) = (
        project.path("compile_commands.json"),
        json!(project.path("")),
    );
    let own = [
        format!(
            "{{ \"file\": \"glue.c\",\n\t\"command\": \"cc -DA=\\\"1\\\" glue.c\", \"directory\": {root} }}"
        ),
        format!(
            "{{\"directory\": {root}, \"arguments\": [\"clang\"], \"file\": \"./kernels/two.cl\"}}"
        ),
    ];
    project.file(".clangd", "# mine\n");
    project.file(&path, format!("\u{feff}[{}]", own.join(",\r\n")));
    project
        .cli("clangd")
        .exits(0)
        .says("two.cl keeps the entry that it had");
    let first = fs::read_to_string(&path).unwrap();
    assert!(own.iter().all(|it| first.contains(it)), "{first}");
    assert_eq!(entries(path.clone()).len(), 3);
    project.cli("clangd").exits(0);
    assert_eq!(fs::read_to_string(&path).unwrap(), first);

    fs::remove_file(project.path("kernels/one.cl")).unwrap();
    project.cli("clangd").exits(0);
    assert_eq!(entries(path.clone()).len(), 2);
    assert_eq!(fs::read(project.path(".clangd")).unwrap(), b"# mine\n");

    for unreadable in ["[{\"file\": ", "{}", "[1]"] {
        project.file(&path, unreadable);
        project
            .cli("clangd")
            .exits(3)
            .says("compile_commands.json")
            .says("line 1");
        assert_eq!(fs::read_to_string(&path).unwrap(), unreadable);
    }
}

#[test]
fn a_database_elsewhere_is_not_hidden_and_can_be_shared() {
    let project = Project::with_two_programs(&[]);
    project.file("build/compile_commands.json", "[]");
    project
        .cli("clangd")
        .exits(3)
        .says("would hide")
        .says("--out");
    assert!(!project.path("compile_commands.json").exists());
    project.file("member/Cargo.toml", "[package]\nname = \"member\"\n");
    project.file("member/kernels/three.cl", kernel_source("three", 3));
    project
        .cli("clangd --out build")
        .exits(0)
        .never_says("note:");
    project
        .cli("clangd member --out build")
        .exits(0)
        .says("beside the 2 other entries");
    assert_eq!(
        entries(project.path("build/compile_commands.json")).len(),
        3
    );
    assert_clean(&project, &["member/kernels/three.cl".into()]);
}

#[test]
fn a_program_that_cannot_be_read_still_gets_an_entry() {
    let project = Project::with_two_programs(&[]);
    project.file("oclbuild.toml", "defines = { N = 1 }");
    project.file(
        "kernels/one.cl",
        format!("#include \"later.h\"\n{}", kernel_source("one", "N")),
    );
    project.cli("clangd").exits(1).says("later.h");
    project.file("kernels/later.h", "");
    assert_clean(&project, &["kernels/one.cl".into()]);
}
