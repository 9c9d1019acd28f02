//! Includes under conditions, and what must survive the inlining of headers.

use oclbuild_tests::Driver::Oclgrind;
use oclbuild_tests::{Project, kernel_source};

use crate::match_the_driver;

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
