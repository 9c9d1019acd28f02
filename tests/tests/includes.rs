//! Includes do what a C compiler's would, in bounded time and size.

use std::collections::HashMap;
use std::fmt::Write;
use std::process::Command;
use std::sync::Arc;

use oclbuild_core::c::{Files, Flattener, SearchPath, SourceFile};
use oclbuild_core::format::bundle::Bundle;
use oclbuild_core::model::Defines;
use oclbuild_tests::Driver::{Oclgrind, Pocl, Rusticl};
use oclbuild_tests::{Project, Run, kernel_source};

/// Builds `prelude` and a kernel that stores `VALUE`, and checks what it stores.
#[track_caller]
fn expect(project: &Project, prelude: &str, value: i32) {
    project.file(
        "kernels/k.cl",
        format!("{prelude}\n{}", kernel_source("k", "VALUE")),
    );
    assert_eq!(project.build().succeeds().warnings(), "");
    project
        .run(&["k"])
        .says(&format!("k = {value} from Embedded"));
}

#[test]
fn quoted_and_angled_names_search_in_order() {
    let project = Project::new(&[Oclgrind]);
    project.file("oclbuild.toml", "include = ['first', 'second']");
    project
        .file("kernels/v.h", "#define VALUE 1")
        .file("first/v.h", "#define VALUE 2")
        .file("second/v.h", "#define VALUE 3");
    project
        .file("second/sub/w.h", "#include \"../v.h\"")
        .file("first/next.h", "#include_next <next.h>");
    project.file("second/next.h", "#define VALUE 4");
    expect(&project, "#include \"v.h\"", 1);
    expect(&project, "#/* split */ include \\\n <v.h> // comment", 2);
    expect(&project, "#include <sub//w.h>", 3);
    expect(&project, "#include <next.h>", 4);
    expect(
        &project,
        "#if __has_include(\"gone.h\")\n#error\n#elif __has_include(<v.h>)\n#include <v.h>\n#endif",
        2,
    );
}

#[test]
fn what_is_not_an_active_include_is_not_looked_for() {
    let project = Project::new(&[Oclgrind]);
    let prelude = "/*\n#include \"gone.h\"\n*/\n// \\\n#include \"gone.h\"\n#if 0\nit's #include\n#include <gone.h>\n#endif\n\
                   #ifndef __OPENCL_VERSION__\n#include <stdint.h>\n#endif\n#ifdef cl_xyz_none\n#include GONE\n#endif\n\
                   constant char TEXT[] = \"/*\\\n#include <gone.h>\";\n#define VALUE 5";
    project
        .file(
            "kernels/k.cl",
            format!("{prelude}\n{}", kernel_source("k", "VALUE")),
        )
        .build()
        .succeeds();
    project.run(&["k"]).says("k = 5 from Embedded");
}

#[test]
fn an_active_missing_include_is_an_error_without_a_driver() {
    let project = Project::new(&[]);
    project.file(
        "kernels/k.cl",
        "#define N 2\n#if N > 1\n#include \"gone.h\"\n#endif\n",
    );
    project
        .build()
        .fails()
        .says("cannot find the include `gone.h`")
        .says("kernels/k.cl:3");
    project.file("kernels/k.cl", "#define NAME \"lost.h\"\n#include NAME\n");
    project
        .build()
        .fails()
        .says("cannot find the include `lost.h`")
        .says("kernels/k.cl:2");
    project
        .file("kernels/k.cl", "#include NAME\n")
        .build()
        .fails()
        .says("expands to `NAME`");
    // Whether this one is reached is for the device to say.
    project.file(
        "kernels/k.cl",
        "#ifdef cl_khr_fp64\n#include \"gone.h\"\n#endif\n".to_owned() + &kernel_source("k", 1),
    );
    project.build().succeeds();
    project
        .drivers(&[Pocl])
        .build()
        .fails()
        .says("cannot find the include `gone.h`")
        .says("kernels/k.cl:2");
}

#[test]
fn macros_compute_includes() {
    let project = Project::new(&[Oclgrind]);
    project.file(
        "oclbuild.toml",
        "[defines]\n'TEXT(x)' = '#x'\n'NAME(x)' = 'TEXT(x)'\nFOLDER = 'sub'",
    );
    project
        .file("kernels/sub/a.h", "#define NEXT <sub/b.h>")
        .file("kernels/sub/b.h", "#define VALUE 6");
    expect(&project, "#include NAME(FOLDER/a.h)\n#include NEXT", 6);
    // One header, with a computed include that names another file each time.
    project
        .file("kernels/each.h", "+\n#include PART\n#undef PART")
        .file("kernels/1.h", "10")
        .file("kernels/2.h", "3");
    let sum = "constant int VALUE = 0\n#define PART \"1.h\"\n#include \"each.h\"\n#define PART \"2.h\"\n#include \"each.h\"\n;";
    expect(&project, sum, 13);
}

#[test]
fn the_device_can_choose_a_computed_include() {
    let project = Project::new(&[]);
    project
        .file("kernels/wide.h", "#define VALUE 64")
        .file("kernels/narrow.h", "#define VALUE 32");
    let prelude = "#ifdef cl_khr_fp64\n#define REAL \"wide.h\"\n#else\n#define REAL \"narrow.h\"\n#endif\n#include REAL\n";
    project
        .file(
            "kernels/k.cl",
            prelude.to_owned() + &kernel_source("k", "VALUE"),
        )
        .build()
        .succeeds();
    project.drivers(&[Pocl]).run(&["k"]).says("k = 64");
    project.drivers(&[Rusticl]).run(&["k"]).says("k = 32");
}

#[test]
fn cycles_and_repeats_end() {
    let project = Project::new(&[Oclgrind]);
    project.file(
        "kernels/a.h",
        "#ifndef A\n#define A\n#include \"b.h\"\nconstant int a = 1;\n#endif",
    );
    project.file(
        "kernels/b.h",
        "#pragma once\n#include \"a.h\"\n#include \"b.h\"\nconstant int b = 2;",
    );
    std::os::unix::fs::symlink("b.h", project.path("kernels/alias.h")).unwrap();
    let prelude = "#ifdef cl_xyz_none\n#include \"b.h\"\n#endif\n#include \"a.h\"\n#include \"alias.h\"\n#define VALUE (a + b)";
    expect(&project, prelude, 3);
    project.file(
        "kernels/twice.h",
        "#ifndef AGAIN\n#define AGAIN\n#include __FILE__\n#else\n#define VALUE 8\n#endif",
    );
    expect(&project, "#include \"twice.h\"", 8);
}

#[test]
fn deep_diamonds_stay_small() {
    type Header = fn(usize, String) -> String;
    let guarded: Header = |n, body| format!("#ifndef H{n}\n#define H{n}\n{body}#endif\n");
    let once: Header = |_, body| format!("#pragma once\n{body}");
    for (header, wraps) in [(guarded, false), (guarded, true), (once, false)] {
        let project = Project::new(&[Oclgrind]);
        let include = |n| match wraps {
            true => format!("#ifndef H{n}\n#include \"h{n}.h\"\n#endif\n"),
            false => format!("#include \"h{n}.h\"\n"),
        };
        for n in 0..102 {
            let body = if n < 100 {
                include(n + 1) + &include(n + 2)
            } else {
                String::new()
            };
            project.file(
                format!("kernels/h{n}.h"),
                header(n, format!("{body}constant int c{n} = {n};\n")),
            );
        }
        expect(
            &project,
            "#ifdef cl_khr_fp64\n#include \"h0.h\"\n#endif\n#include \"h0.h\"\n#define VALUE c101",
            101,
        );
        let bytes = std::fs::read(project.bundle()).unwrap();
        let bundle = Bundle::open(&bytes).unwrap();
        assert!(
            bundle
                .source("k", &bundle.program("k").unwrap().unwrap().unit)
                .unwrap()
                .text
                .len()
                < 100_000
        );
    }
}

#[test]
fn input_past_a_limit_is_refused_in_little_memory() {
    let project = Project::new(&[]);
    let refused = |root: &str, cause: &str| {
        project.file("kernels/k.cl", root);
        let script = project.script();
        let mut capped = project.command("prlimit");
        capped.envs(
            script
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        Run::of(capped.arg("--as=536870912").arg(script.get_program()))
            .fails()
            .says(cause)
            .says("kernels/");
    };
    project
        .file("kernels/a.h", "#include \"b.h\"\n")
        .file("kernels/b.h", "#include \"a.h\"\n");
    refused("#include \"a.h\"\n", "does it lack an include guard?");
    refused(
        "#if 1 + 1\n#include \"a.h\"\n#endif\n",
        "does it lack an include guard?",
    );
    for n in 0..300 {
        project.file(
            format!("kernels/bomb{n}.h"),
            format!("#include \"bomb{}.h\"\n", n + 1).repeat(10),
        );
    }
    refused("#include \"bomb0.h\"\n", "nested over the limit of 200");
    project.file("kernels/bomb12.h", "");
    refused("#include \"bomb0.h\"\n", "over the limit of 20000 includes");
    project.file("kernels/bomb12.h", "int x;\n".repeat(100_000));
    refused("#include \"bomb0.h\"\n", "over the limit of 64 MiB");
}

struct Memory(HashMap<String, Arc<SourceFile>>);

impl Files for Memory {
    fn open(&self, path: &str) -> Option<Arc<SourceFile>> {
        self.0.get(path).cloned()
    }
}

/// Random lines that include later headers, or any header that has a guard.
fn random_block(random: &mut fastrand::Rng, own: usize, guarded: &[bool], depth: usize) -> String {
    let mut text = String::new();
    for _ in 0..random.usize(1..5) {
        let (name, other) = (
            random.choice(["X", "Y", "Z", "G1", "G2"]).unwrap(),
            random.usize(..guarded.len()),
        );
        match random.usize(..10) {
            0..4 if other > own || guarded[other] && guarded[own] => {
                writeln!(text, "#include \"h{other}\"")
            }
            4 if !name.starts_with('G') => writeln!(text, "#define {name}"),
            5 if !name.starts_with('G') => writeln!(text, "#undef {name}"),
            6 | 7 if depth < 2 => {
                let test = ["ifdef", "ifndef", "if !defined", "if 1 && defined"][random.usize(..4)];
                let [then, otherwise] =
                    [0, 1].map(|_| random_block(random, own, guarded, depth + 1));
                let between = ["#else\n", "#elif defined Y\n", ""][random.usize(..3)];
                writeln!(text, "#{test} {name}\n{then}{between}{otherwise}#endif")
            }
            _ => writeln!(text, "h{own} __LINE__ /* over\ntwo lines */"),
        }
        .unwrap();
    }
    text
}

#[test]
fn random_programs_preprocess_as_their_files_do() {
    let folder = tempfile::tempdir().unwrap();
    let words = |file: &str, macros: &[&str]| {
        let mut command = Command::new("cc");
        command
            .args(["-E", "-P", "-w", "-undef", "-nostdinc", "-x", "c", file])
            .args(macros)
            .current_dir(&folder);
        let run = Run::of(&mut command);
        run.status
            .success()
            .then(|| run.stdout.split_whitespace().collect::<Vec<_>>().join(" "))
    };
    let mut compared = 0;
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(120, |it| it.parse().unwrap());
    for seed in 0..rounds {
        let mut random = fastrand::Rng::with_seed(seed);
        let guarded: Vec<_> = (0..6).map(|_| random.bool()).collect();
        let mut files = HashMap::new();
        for n in 0..guarded.len() {
            let body = format!("{}end{n}\n", random_block(&mut random, n, &guarded, 0));
            let text = match (guarded[n], random.bool()) {
                (true, true) => format!("#ifndef G{n}\n#define G{n}\n{body}#endif\n"),
                (true, false) => format!("#pragma once\n{body}"),
                (false, _) => body,
            };
            std::fs::write(folder.path().join(format!("h{n}")), &text).unwrap();
            files.insert(
                format!("h{n}"),
                Arc::new(SourceFile::new(&format!("h{n}"), text.as_bytes())),
            );
        }
        let root = "#ifdef X\n#include \"h1\"\n#endif\n#include \"h0\"\n#include \"h1\"\n#include \"h2\"\n";
        std::fs::write(folder.path().join("root"), root).unwrap();
        let defines = Defines::default();
        let flattener = Flattener {
            includes: &SearchPath {
                files: &Memory(files),
                folders: &[],
            },
            defines: &defines,
            assumptions: &Default::default(),
            driver_may_read: false,
        };
        let flattened = flattener.flatten(&[Arc::new(SourceFile::new("root", root.as_bytes()))]);
        std::fs::write(
            folder.path().join("flat"),
            flattened.unwrap().text(&defines),
        )
        .unwrap();
        for macros in [&[][..], &["-DX", "-DZ"], &["-DY"]] {
            let expected = words("root", macros);
            compared += usize::from(expected.is_some());
            assert_eq!(words("flat", macros), expected, "seed {seed}, {macros:?}");
        }
    }
    assert_eq!(compared as u64, 3 * rounds);
}
