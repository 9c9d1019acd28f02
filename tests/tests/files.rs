//! Finding programs, files as people save them, and `oclbuild.toml`.

use oclbuild_tests::Driver::{Oclgrind, Pocl};
use oclbuild_tests::{Project, bundle_from, kernel_source};

fn names(project: &Project) -> Vec<&'static str> {
    bundle_from(project.bundle()).program_names().collect()
}

#[test]
fn files_as_people_save_them_give_the_clean_result() {
    let project = Project::new(&[Pocl]);
    let header = "#pragma once\n#define SUM(a, b) \\\n    ((a) + \\\n     (b))\n";
    let main = |name: &str| {
        format!(
            "#include \"{name}.h\"\n{}",
            kernel_source(name, "SUM(40, 2)")
        )
    };
    type Save = fn(String) -> Vec<u8>;
    let ways: [(&str, Save); 7] = [
        ("bom", |text| format!("\u{feff}{text}").into()),
        ("crlf", |text| text.replace('\n', "\r\n").into()),
        ("cr", |text| text.replace('\n', "\r").into()),
        ("unended", |text| text.trim_end().into()),
        ("unended_comment", |text| {
            format!("{text}// the end \\").into()
        }),
        ("latin1", |text| {
            [b"// Jos\xe9 \xa9\n/* \xff */", text.as_bytes()].concat()
        }),
        ("padded", |text| {
            text.replace("\\\n", "\\ \t\n")
                .replace('#', " \t#  ")
                .into()
        }),
    ];
    for (name, save) in ways {
        project.file(format!("kernels/{name}.h"), save(header.to_owned()));
        project.file(format!("kernels/{name}.cl"), save(main(name)));
    }
    project.file(
        "kernels/My Folder/LOUD \"é\".CL",
        "#include \"..\\crlf.h\"\n".to_owned() + &kernel_source("loud", "SUM(40, 2)"),
    );
    project.file("kernels/back\\slash??.cl", kernel_source("slash", 42));
    project
        .file("kernels/empty.cl", "")
        .file("kernels/._junk.cl", b"\0\x05\x16\x07");
    std::os::unix::fs::symlink("user@host.123", project.path("kernels/.#lock.cl")).unwrap();
    project.file("oclbuild.toml", "\u{feff}dirs = ['.\\kernels\\']\r\n");
    project.build().succeeds();

    assert!(names(&project).contains(&"My Folder/LOUD \"é\"") && names(&project).len() == 9);
    let kernels: Vec<_> = ways
        .iter()
        .map(|(name, _)| *name)
        .chain(["loud", "slash"])
        .collect();
    let run = project.run(&[&kernels[..], &["--preload"]].concat());
    assert_eq!(
        run.says("9 programs embedded")
            .stdout
            .matches(" = 42")
            .count(),
        9,
        "{run:?}"
    );
}

#[test]
fn a_kernel_with_no_break_spaces_reaches_the_driver() {
    let (project, source) = (Project::new(&[Pocl]), kernel_source("k", 1));
    project.file("kernels/k.cl", &source).build().succeeds();
    project.file("kernels/k.cl", source.replace(' ', "\u{a0}"));
    project.build().fails().says("kernels/k.cl:1:");
}

#[test]
fn bytes_in_literals_are_kept() {
    let project = Project::new(&[Oclgrind]);
    project.file(
        "kernels/k.cl",
        b"constant uchar S[] = \"\xe9\";\nkernel void k(global int *out) { out[0] = S[0]; }",
    );
    project.build().succeeds();
    project.run(&["k"]).says("k = 233");
}

#[test]
fn what_cannot_be_source_is_named() {
    let utf16 = |bom: &[u8]| {
        [
            bom.to_vec(),
            "kernel".encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ]
        .concat()
    };
    for (bytes, line, cause) in [
        (utf16(b"\xff\xfe"), 1, "is UTF-16"),
        (utf16(b""), 1, "if it is UTF-16"),
        (b"\n\n/* open\n".to_vec(), 3, "comment is never closed"),
        (b"\n#ifdef A\n".to_vec(), 2, "has no #endif"),
        (b"#endif\n".to_vec(), 1, "has no #if"),
        (vec![b' '; (32 << 20) + 1], 1, "over the limit of 32 MiB"),
    ] {
        let project = Project::new(&[]);
        project
            .file("kernels/a.cl", &bytes)
            .file("kernels/b.h", &bytes)
            .file("kernels/c.cl", "#include \"b.h\"\n");
        let run = project.build();
        run.fails()
            .says(cause)
            .says(&format!("kernels/a.cl:{line}"))
            .says(&format!("kernels/b.h:{line}"));
    }
}

#[test]
fn a_file_that_is_no_program_says_why() {
    let project = Project::new(&[Oclgrind]);
    project.file("kernels/main.cl", "#include \"part.cl\"\n");
    project.file("kernels/part.cl", kernel_source("part", 1));
    project.file(
        "kernels/helpers.cl",
        "int twice(int x) { return 2 * x; } // not a kernel\n",
    );
    project.file(
        "kernels/gemm.cl",
        kernel_source("gemm", "twice(sizeof(REAL)) + TILE"),
    );
    project.file("kernels/spare.cl", "int spare(void) { return 0; }\n");
    project.file("kernels/drafts/deep/broken.cl", "#include \"nowhere.h\"\n");
    let variant = |real| {
        format!(
            "[[program]]\nname = 'gemm_{real}'\nfiles = ['kernels/helpers.cl', 'kernels/gemm.cl']\ndefines = {{ REAL = '{real}' }}\n"
        )
    };
    project.file("oclbuild.toml", format!("dirs = ['kernels']\nexclude = ['kernels/drafts/**']\n[defines]\nTILE = 100\nREAL = 'char'\n{}{}", variant("float"), variant("long")));
    project.build().succeeds();

    assert_eq!(names(&project), ["gemm_float", "gemm_long", "main"]);
    project
        .run(&["gemm_float:gemm", "gemm_long:gemm", "part"])
        .says("gemm = 108")
        .says("gemm = 116")
        .says("part = 1");
    for (step, message) in [
        ("--origin=part", "kernels/main.cl includes it"),
        ("--origin=gemm", "a file of the program `gemm_float`"),
        ("--origin=spare", "it has no kernel"),
        ("--origin=mian", "the nearest is `main`"),
        ("gemm", "in the programs `gemm_float` and `gemm_long`"),
        ("Prat", "the nearest is `part`"),
        ("main:nul\u{1}", "there is no kernel"),
    ] {
        project.run(&[step]).fails().says(message);
    }
}

#[test]
fn a_kernel_too_broken_to_read_is_still_reported() {
    let project = Project::new(&[Oclgrind]);
    project.file(
        "kernels/k.cl",
        "kernel void k(global int *out { out[0] = 1; }\n",
    );
    project.build().fails().says("kernels/k.cl:1:");
}

#[test]
fn kernels_from_macros_and_device_conditions_are_found_by_name() {
    let project = Project::new(&[]);
    let source = "#define MAKE(n) __kernel void made_##n(global int *out) { out[0] = n; }\nMAKE(1) MAKE(2)\n\
                  #if defined(cl_khr_fp64) && !defined(cl_xyz_none)\nMAKE(3)\n#endif\n\
                  #ifdef cl_xyz_none\nMAKE(4)\n#endif\n\
                  #define NEW (__OPENCL_VERSION__ >= 300)\n#if NEW\nMAKE(5)\n#endif\n";
    project.file("kernels/made.cl", source).build().succeeds();
    project
        .drivers(&[Pocl])
        .run(&["made_2", "made_3", "made_5"])
        .says("= 2")
        .says("= 3")
        .says("= 5");
    project
        .run(&["made_4"])
        .fails()
        .says("`made_4` of the program `made` is not compiled in on");
}

#[test]
fn defines_and_options_stay_text() {
    let project = Project::new(&[Pocl]);
    project.file("more headers/extra.h", "#define EXTRA 1000\n");
    project.file("kernels/k.cl", "#include <extra.h>\n".to_owned() + &kernel_source("k", "sizeof(TEXT) + SQUARE(N) + ON + (int)(HALF * 200) + EXTRA + sizeof(QUOTED) * 10000"));
    let config = r#"options = ["-D", "N=3", "-I 'more headers' -cl-mad-enable", "'-DQUOTED=\"a b\"'"]
        [defines]
        TEXT = '"two  words -DN=9"'
        "SQUARE(x)" = "((x) * (x)) // squares"
        ON = true
        HALF = 0.5"#;
    project.file("oclbuild.toml", config).build().succeeds();
    project
        .run(&["k"])
        .says(&format!("k = {}", 17 + 9 + 1 + 100 + 1000 + 40000));
}

#[test]
fn an_exclusion_leaves_its_files_out_or_says_why_it_cannot() {
    let project = Project::new(&[]);
    project
        .file("kernels/k.cl", kernel_source("k", 1))
        .file("kernels/drafts/old.cl", kernel_source("secret", 2));
    let build = |patterns: &str| {
        let config = format!("\nexclude = [{patterns}]");
        project.file("oclbuild.toml", config).build()
    };
    for patterns in [
        "'kernels/drafts'",
        "'./kernels/drafts/'",
        "'kernels\\drafts\\*'",
        "'**/old.cl'",
        "'**/old.cl', 'kernels/*/old.cl', 'kernels/not-packaged/**'",
    ] {
        build(patterns).succeeds();
        assert_eq!(names(&project), ["k"], "{patterns}");
    }
    for (pattern, cause) in [
        ("'drafts/**'", "kernels/drafts/old.cl; `**/drafts/**` would"),
        ("'old.cl'", "`**/old.cl` would"),
        ("'/kernels/drafts'", "matches nothing"),
        ("'kernels/{drafts,old}/**'", "give a pattern for each"),
    ] {
        build(pattern).fails().says(cause).says("oclbuild.toml:2:");
    }
}

#[test]
fn errors_in_the_configuration_point_at_their_line() {
    let project = Project::new(&[]);
    project
        .file("kernels/k.cl", kernel_source("k", 1))
        .file("other/k.cl", kernel_source("k", 2));
    for (config, line, cause) in [
        ("\nopitons = []", 2, "unknown field `opitons`"),
        (
            "[[program]]\nname = 'k'\nwork_groups = []",
            3,
            "unknown field `work_groups`",
        ),
        ("\n\nstd = CL1.2", 3, "string"),
        ("\nstd = 'newest'", 2, "neither a version"),
        ("dirs = [\n'kernels',\n'gone']", 3, "there is no folder"),
        (
            "dirs = ['kernels',\n'other']",
            2,
            "would both be the program `k`",
        ),
        ("\nexclude = ['a**b']", 2, "bad pattern"),
        ("\ntimeout = 0", 2, "positive number"),
        ("\nprecompile = 'yes'", 2, "unknown variant"),
        (
            "\noptions = ['-include a.h']",
            2,
            "would have the driver read a file",
        ),
        ("\noptions = ['-D']", 2, "needs something after it"),
        ("[defines]\nA = \"1\\n#include <x>\"", 2, "must be one line"),
        ("[defines]\nA = '1 /*'", 2, "must be one line"),
        ("[defines]\nA = '1 \\'", 2, "must be one line"),
        ("[defines]\n'A B' = 1", 2, "is not a macro name"),
        ("[defines]\nA = [1]", 2, "a define is a string"),
        (
            "[[program]]\nname = 'q'",
            2,
            "no kernel folder has a file q.cl",
        ),
        (
            "[[program]]\nname = 'q'\nfiles = ['gone.cl']",
            3,
            "there is no file",
        ),
        (
            "[[program]]\nname = 'k'\n[[program]]\nname = 'k'",
            4,
            "two programs named `k`",
        ),
        (
            "dirs = ['kernels']\n[[program]]\nname = 'k'\nfiles = ['other/k.cl']",
            3,
            "already the program `k`",
        ),
        (
            "[[program]]\nname = 'k'\nwork-groups = [[8, 0]]",
            3,
            "one to three numbers",
        ),
        (
            "[[program]]\nname = 'k'\nrequires = ['a b']",
            3,
            "not the name of one extension",
        ),
    ] {
        project
            .file("oclbuild.toml", config)
            .build()
            .fails()
            .says(cause)
            .says(&format!("oclbuild.toml:{line}:"));
    }
    project
        .file("oclbuild.toml", b"\n# Jos\xe9\n")
        .build()
        .fails()
        .says("oclbuild.toml:2: this is not UTF-8");
}
