//! Kernels and their launchers under conditions.

use oclbuild_tests::Driver::{Oclgrind, Pocl};
use oclbuild_tests::{Project, kernel_source};

use crate::{Row, compare, match_the_driver, write};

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
fn names_beyond_ascii_have_launchers() {
    let source = "kernel void größe(global int *maß) {}\nkernel void a$b(global int *c$) {}\n\
                  #define VALUE 8\nREPORT";
    match_the_driver(&[("names", &[("main.cl", source)], 8)]);
}
