//! Conditions and includes mean what they mean to the device's compiler.
//!
//! Each row of a table is a folder of one crate, and is compared with what the driver makes of the
//! same files. In a row's text, `@` stands for its name.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use oclbuild_tests::Driver::{Oclgrind, Pocl};
use oclbuild_tests::{Comparison, Project, Run, built, kernel_source};

/// A name, the files with `main.cl` first, and what the kernel `report_@` stores.
type Row<'a> = (&'a str, &'a [(&'a str, &'a str)], i32);

/// Stands for a kernel that stores the macro `VALUE`.
const REPORT: (&str, &str) = (
    "REPORT",
    "kernel void report_@(global int *out) { *out = VALUE; }",
);

fn write(project: &Project, name: &str, file: &str, text: &str) {
    let text = text.replace(REPORT.0, REPORT.1).replace('@', name);
    project.file(format!("kernels/{name}/{file}"), text + "\n");
}

fn compare<'a>(project: &Project, names: impl Iterator<Item = &'a str>) -> Vec<Comparison> {
    project.compare(names.map(|name| format!("{name}/main")))
}

/// Builds `rows` without a driver and with one. Every kernel must be there, with a launcher.
#[track_caller]
fn match_the_driver(rows: &[Row]) {
    let project = Project::new(&[]);
    for (name, files, _) in rows {
        for (file, text) in *files {
            write(&project, name, file, text);
        }
    }
    for builder in [&[][..], &[Oclgrind]] {
        project.drivers(builder).build().succeeds();
        let comparisons = compare(project.drivers(&[Oclgrind]), rows.iter().map(|row| row.0));
        let mut faults = Vec::new();
        for ((name, _, value), mut found) in rows.iter().zip(comparisons) {
            assert_eq!(
                found.report[0], *value,
                "the driver's own result for {name}"
            );
            let refused = found.kernels.difference(&found.granted);
            found
                .faults
                .extend(refused.map(|it| format!("{it} has no launcher")));
            faults.extend(found.faults.iter().map(|it| format!("{name}: {it}")));
        }
        assert!(faults.is_empty(), "built with {builder:?}: {faults:#?}");
    }
}

#[test]
fn a_launcher_has_the_layout_of_the_device_or_is_refused() {
    // The name, the lines that open the conditional, and whether no device could disagree.
    let rows = [
        ("truth", "#define WIDE true\n#if WIDE", true),
        (
            "trigraph",
            "#define WIDE 1\n// Really??/\n#undef WIDE\n#if WIDE",
            true,
        ),
        (
            "limits",
            "#if UINT_MAX == 0xffffffff && CHAR_BIT == 8",
            false,
        ),
        ("value", "#if __SIZEOF_POINTER__ == 8", false),
        (
            "range",
            "#if __clang_major__ > 5 && __clang_major__ < 90",
            false,
        ),
        ("future", "#ifndef CL_VERSION_3_1", false),
        ("attribute", "#if __has_attribute(overloadable)", false),
        ("builtin", "#if __has_builtin(__builtin_expect)", false),
        (
            "fallback",
            "#ifndef __OPENCL_VERSION__\n#define __OPENCL_VERSION__ 0\n#endif\n\
             #if __OPENCL_VERSION__ >= 200",
            false,
        ),
        (
            "indirect",
            "#define LEVEL __OPENCL_VERSION__\n#ifdef __OPENCL_VERSION__\n#endif\n#if LEVEL >= 200",
            false,
        ),
        (
            "five",
            "#if defined(__clang__) && defined(cl_khr_fp64) && defined(__IMAGE_SUPPORT__) \
             && !defined(__AMDGCN__) && !defined(__NV_CL_C_VERSION)",
            false,
        ),
    ];
    let project = Project::new(&[]);
    for (name, condition, _) in rows {
        let text = format!(
            "{condition}\ntypedef long @_cell;\n#else\ntypedef char @_cell;\n#endif\n\
             typedef struct {{ @_cell a, b; }} @_pair;\n#define VALUE sizeof(@_cell)\nREPORT\n\
             kernel void cells_@(global @_cell *cells) {{}}\n\
             kernel void pairs_@(global @_pair *pairs) {{}}"
        );
        write(&project, name, "main.cl", &text);
    }
    project.build().succeeds();
    let generated = project.generated();
    let mut faults = Vec::new();
    for driver in [Oclgrind, Pocl] {
        let comparisons = compare(project.drivers(&[driver]), rows.iter().map(|row| row.0));
        for ((name, _, is_settled), mut found) in rows.into_iter().zip(comparisons) {
            for (kernel, cells, is_due) in [
                ("cells", 1, is_settled),
                ("pairs", 2, is_settled),
                ("report", 0, true),
            ] {
                let kernel = format!("{kernel}_{name}");
                if !found.granted.contains(&kernel) {
                    found
                        .faults
                        .extend(is_due.then(|| format!("{kernel} has no launcher")));
                } else if cells > 0 {
                    let binding = generated.binding(&format!("{name}/main"), &kernel);
                    let size = generated.size_of(&binding.arguments[0]);
                    if size != cells * found.report[0] {
                        found
                            .faults
                            .push(format!("{kernel} takes {size} bytes in Rust"));
                    }
                }
            }
            faults.extend(
                found
                    .faults
                    .iter()
                    .map(|it| format!("{name} on {driver:?}: {it}")),
            );
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn a_kernel_under_a_condition_is_found_where_the_device_has_it() {
    match_the_driver(&[
        (
            "truth",
            &[(
                "main.cl",
                "#define ON true\n#define VALUE 8\n#if ON\nREPORT\n#endif",
            )],
            8,
        ),
        (
            "own_default",
            &[(
                "main.cl",
                "#if defined(EMULATED) || !defined(__OPENCL_VERSION__)\n#define __IMAGE_SUPPORT__ 1\n\
                 #endif\n#define VALUE 8\n#ifdef __IMAGE_SUPPORT__\nREPORT\n#endif",
            )],
            8,
        ),
        (
            "value",
            &[(
                "main.cl",
                "#define VALUE 8\n#if __SIZEOF_POINTER__ == 8\nREPORT\n#endif",
            )],
            8,
        ),
        (
            "attribute",
            &[(
                "main.cl",
                "#define VALUE 8\n#if __has_attribute(overloadable)\nREPORT\n#endif",
            )],
            8,
        ),
    ]);
}

#[test]
fn a_file_with_kernels_only_under_ordinary_macros_is_embedded_but_not_precompiled() {
    let mut project = Project::new(&[Oclgrind]);
    let source = format!("#ifdef EXTRA\n{}#endif\n", kernel_source("extra", 8));
    project.file("kernels/k.cl", source).build().succeeds();
    assert_eq!(project.count("source-build"), 0);
    project.run(&["extra"]).fails().says("`extra`");
    project
        .driver_options("-DEXTRA")
        .run(&["extra"])
        .succeeds()
        .says("extra = 8");
}

#[test]
fn the_device_chooses_the_header() {
    let (wide, narrow) = (
        ("wide.h", "#define VALUE 1"),
        ("narrow.h", "#define VALUE 0"),
    );
    let computed = |condition| {
        format!(
            "#if {condition}\n#define NAME \"wide.h\"\n#else\n#define NAME \"narrow.h\"\n#endif\n\
             #include NAME\nREPORT"
        )
    };
    let present = |lines| {
        format!("{lines}\n#include \"wide.h\"\n#else\n#include \"narrow.h\"\n#endif\nREPORT")
    };
    let sources = [
        ("value", computed("__SIZEOF_POINTER__ == 8"), 1),
        ("attribute", computed("__has_attribute(overloadable)"), 1),
        ("vendor", computed("defined(__NV_CL_C_VERSION)"), 0),
        (
            "of_a_macro",
            present("#define NAME \"wide.h\"\n#if __has_include(NAME)"),
            1,
        ),
        (
            "in_a_macro",
            present("#define HAS(x) __has_include(x)\n#if HAS(\"wide.h\")"),
            1,
        ),
        (
            "as_a_macro",
            present("#define HAS __has_include(\"wide.h\")\n#if HAS"),
            1,
        ),
        (
            "absent",
            present("#define NAME \"absent.h\"\n#if __has_include(NAME)"),
            0,
        ),
    ];
    let files = sources
        .each_ref()
        .map(|it| [("main.cl", it.1.as_str()), wide, narrow]);
    let rows = sources
        .iter()
        .zip(&files)
        .map(|(it, files)| (it.0, &files[..], it.2));
    match_the_driver(&rows.collect::<Vec<_>>());
}

#[test]
fn an_include_for_the_host_is_no_fault() {
    let source = |condition| {
        format!("{condition}\n#include <limits.h>\n#endif\n#define VALUE INT_MAX\nREPORT")
    };
    match_the_driver(&[
        (
            "limit",
            &[("main.cl", &source("#ifndef INT_MAX"))],
            i32::MAX,
        ),
        (
            "value",
            &[("main.cl", &source("#if __SIZEOF_POINTER__ != 8"))],
            i32::MAX,
        ),
    ]);
}

#[test]
fn a_missing_include_fails_wherever_it_is_reached() {
    let project = Project::new(&[]);
    let source = |condition| {
        format!(
            "#if {condition}\n#include \"gone.h\"\n#endif\n{}",
            kernel_source("k", 1)
        )
    };
    project.file("kernels/k.cl", source("1 + 1"));
    project
        .build()
        .fails()
        .says("gone.h")
        .says("kernels/k.cl:2");

    project
        .file("kernels/k.cl", source("__SIZEOF_POINTER__ == 8"))
        .build()
        .succeeds();
    project.drivers(&[Oclgrind]);
    for run in [project.run(&["k"]), project.build()] {
        run.fails().says("gone.h").says("kernels/k.cl:2");
    }
}

#[test]
fn a_keyword_in_a_fallback_define_is_no_macro_of_the_device() {
    let fallback =
        |name, value, rest| format!("#ifndef {name}\n#define {name} {value}\n#endif\n{rest}");
    let space = fallback(
        "SPACE",
        "__global",
        "kernel void report_@(__global int *out) { *out = 8; }",
    );
    let entry = fallback(
        "ENTRY",
        "__kernel",
        "ENTRY void report_@(global int *out) { *out = 8; }",
    );
    let tight = fallback(
        "TIGHT",
        "__attribute__((__packed__))",
        "typedef struct TIGHT { char tag; int value; } item;\n#define VALUE sizeof(item)\nREPORT\n\
         kernel void take(global item *items) {}",
    );
    let rows: [Row; 3] = [
        ("space", &[("main.cl", &space)], 8),
        ("entry", &[("main.cl", &entry)], 8),
        ("tight", &[("main.cl", &tight)], 5),
    ];
    match_the_driver(&rows);

    let project = Project::new(&[]);
    write(&project, "entry", "main.cl", &entry);
    project.build().succeeds();
    assert!(!project.generated().text.contains("exists only on"));
}

#[test]
fn what_depends_on_the_bounds_of_files_survives_inlining() {
    match_the_driver(&[
        (
            "once",
            &[
                (
                    "main.cl",
                    "#include \"h.h\"\n#include \"h.h\"\n#define VALUE eight()\nREPORT",
                ),
                ("h.h", "_Pragma(\"once\")\nint eight(void) { return 8; }"),
            ],
            8,
        ),
        (
            "popped",
            &[
                (
                    "main.cl",
                    "#pragma push_macro(\"GUARD\")\n#include \"h.h\"\n#pragma pop_macro(\"GUARD\")\n\
                     #undef VALUE\n#include \"h.h\"\nREPORT",
                ),
                (
                    "h.h",
                    "#ifndef GUARD\n#define GUARD\n#define VALUE 8\n#endif",
                ),
            ],
            8,
        ),
        (
            "level",
            &[(
                "main.cl",
                "#if __INCLUDE_LEVEL__ == 0\n#define VALUE 8\n#include \"main.cl\"\n#else\nREPORT\n#endif",
            )],
            8,
        ),
        (
            "level_in_code",
            &[
                (
                    "main.cl",
                    "#include \"h.h\"\n#define VALUE (10 * inner + __INCLUDE_LEVEL__)\nREPORT",
                ),
                ("h.h", "enum { inner = __INCLUDE_LEVEL__ };"),
            ],
            10,
        ),
        (
            "line",
            &[
                (
                    "main.cl",
                    "#line 500 \"x.y\"\n#include \"h.h\"\n\
                     #define VALUE (1000 * sizeof(__FILE__) + __LINE__)\nREPORT",
                ),
                ("h.h", "// Nothing."),
            ],
            4502,
        ),
        (
            "trigraph",
            &[
                ("main.cl", "??=include \"h.h\"\nREPORT"),
                ("h.h", "#define VALUE 8"),
            ],
            8,
        ),
    ]);
}

#[test]
fn guarded_headers_under_a_condition_are_not_inlined_exponentially() {
    let header = |index: i32| {
        let earlier = (0..index).rev().take(2);
        let includes: String = earlier
            .map(|it| format!("#include \"h{it}.h\"\n"))
            .collect();
        let text = format!(
            "#ifndef H{index}\n#define H{index}\n#ifdef __OPENCL_VERSION__\n{includes}#endif\n\
             enum {{ value{index} = {index} }};\n#endif"
        );
        (format!("h{index}.h"), text)
    };
    let headers: Vec<_> = (0..30).map(header).collect();
    let mut files = vec![(
        "main.cl",
        "#include \"h29.h\"\n#define VALUE (value0 + value29)\nREPORT",
    )];
    files.extend(
        headers
            .iter()
            .map(|(name, text)| (name.as_str(), text.as_str())),
    );
    match_the_driver(&[("ladder", &files, 29)]);
}

#[test]
fn names_beyond_ascii_have_launchers() {
    let source = "kernel void größe(global int *maß) {}\nkernel void a$b(global int *c$) {}\n\
                  #define VALUE 8\nREPORT";
    match_the_driver(&[("names", &[("main.cl", source)], 8)]);
}

#[test]
fn a_header_named_with_a_backslash_includes_from_its_own_folder() {
    let project = Project::new(&[Oclgrind]);
    project
        .file(
            "kernels/k.cl",
            format!("#include \"sub\\h.h\"\n{}", kernel_source("k", "VALUE")),
        )
        .file("kernels/sub/h.h", "#include \"v.h\"\n")
        .file("kernels/sub/v.h", "#define VALUE 1\n")
        .file("kernels/v.h", "#define VALUE 2\n");
    project.build().succeeds();
    project.run(&["k"]).says("k = 1 ");
}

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
