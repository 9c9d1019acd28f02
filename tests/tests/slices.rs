//! With no binary, a kernel is compiled alone, and means what it does in its program.

use oclbuild_core::c::predefined::Assumptions;
use oclbuild_core::c::slice::Cutter;
use oclbuild_core::model::Source;
use oclbuild_runtime::Library;
use oclbuild_runtime::opencl3::context::Context;
use oclbuild_tests::Driver::{Oclgrind, Pocl};
use oclbuild_tests::{Project, kernel_source, large_kernel_source, result_of};

fn slice(text: &str, kernel: &str) -> Option<String> {
    let source = Source {
        text: format!("{text}\n").into(),
        ..Source::default()
    };
    let slice = Cutter::new(source, &Assumptions::default())?.slice([&kernel.to_owned()])?;
    Some(String::from_utf8(slice.source.text).unwrap())
}

/// What `kernel` stores, and all the kernels of `text`.
fn run(context: &Context, library: &Library, text: &str, kernel: &str) -> (i32, String) {
    let program = library
        .compile("made", text, "")
        .unwrap_or_else(|it| panic!("{it}\n{text}"));
    let names = Vec::from_iter(program.kernel_names()).join(" ");
    (
        result_of(context, 0, &program.kernel(kernel).unwrap()),
        names,
    )
}

fn bare_project() -> Project {
    let project = Project::new(&[Oclgrind]);
    project.file("kernels/k.cl", kernel_source("k", 1));
    project
}

const K: &str = "kernel void k(global int *o)";
const OTHER: &str = "kernel void other(global int *o)";

#[test]
fn each_rule_keeps_the_meaning() {
    // A program, and the kernels that the slice of `k` has.
    let cases = [
        (format!("{OTHER} {{\n#define N 3\n}}\n{K} {{ *o = N; }}"), "k"),
        (format!("#define N 1\n{OTHER} {{\n#undef N\n}}\n#ifdef N\n#error\n#endif\n{K} {{ *o = 2; }}"), "k"),
        (format!("{OTHER} {{\n\n/* a\nb */ *o = \\\n1;\n}}\n{K} {{ *o = __LINE__; }}"), "k"),
        (format!("{OTHER} {{\n#line 70\n}}\n{K} {{ *o = __LINE__; }}"), "k"),
        (format!("#define C __COUNTER__\n{OTHER} {{ *o = C; }}\n{K} {{ *o = C; }}"), "k other"),
        (format!("{OTHER} {{ *o = 4; }}\n{K} {{ other(o); }}"), "k other"),
        (format!("{OTHER};\n{K} {{ other(o); }}\n{OTHER} {{ *o = 4; }}"), "k other"),
        ("#define MAKE(n, v) kernel void n(global int *o) { *o = v; }\nMAKE(other, 1)\nMAKE(k, 2)\nMAKE(last, 3)".into(), "k"),
        (format!("#define Q kernel\n#define ARGS() global int *o\nQ void other(ARGS()) {{}}\n{K} {{ *o = 5; }}"), "k"),
        (format!("#define CALL(a, b) a##b()\nint f1(void) {{ return 8; }}\n{OTHER} {{}}\n{K} {{ *o = CALL(f, 1); }}"), "k"),
        (format!("#define OVER __attribute__((overloadable))\nint OVER f(int x) {{ return 1; }}\nint OVER f(float x) {{ return 2; }}\n{OTHER} {{}}\n{K} {{ *o = f(1.0f); }}"), "k"),
        (format!("constant int a = 1, b[] = {{ 2, 3 }};\nenum {{ E = 4 }};\nstruct s {{ int x; }};\n{OTHER} {{}}\n{K} {{ *o = b[1] + E + sizeof(struct s); }}"), "k"),
        (format!("{OTHER} {{\n#pragma unroll\nfor (int i = 0; i < 2; i++) o[0] = '}}';\n}}\n{K} {{ *o = sizeof(\"{{\"); }}"), "k"),
        (format!("{OTHER} {{\n#ifdef cl_khr_fp64\nif (1) {{\n#else\nif (0) {{\n#endif\n}} }}\n{K} {{ *o = 6; }}"), "k"),
    ];
    Project::with_library(bare_project, |context, library, _| {
        for (text, kernels) in &cases {
            let cut = slice(text, "k").unwrap_or_else(|| panic!("no slice of\n{text}"));
            let expected = (run(context, library, text, "k").0, (*kernels).to_owned());
            assert_eq!(run(context, library, &cut, "k"), expected, "{text}");
        }
    });
}

#[test]
fn what_kernels_could_share_or_we_cannot_follow_is_not_cut() {
    for start in [
        "global int shared;",
        "int shared = 3;",
        "#define VARIABLE(n) global int n;\nVARIABLE(shared)",
        "int next(void) { static global int count; return count++; }",
        "#define OPEN {\nvoid f(void) OPEN }",
    ] {
        let text = format!("{start}\n{OTHER} {{}}\n{K} {{}}");
        assert_eq!(slice(&text, "k"), None, "{text}");
    }
}

/// A program whose kernels are `k_0` to `k_3`, and whose items use earlier ones in many ways.
fn random_program(random: &mut fastrand::Rng) -> String {
    let mut text = "#define JOIN(a, b) a##b\n#define KERNEL(n, v) kernel void JOIN(k, n)(global int *o) { *o = v; }\n".to_owned();
    let (mut values, mut kernels) = (vec!["__LINE__".to_owned(), "1".to_owned()], 0);
    for n in 0.. {
        let [a, b] = [(); 2].map(|()| random.choice(&values).unwrap().clone());
        let sum = format!("({a} + 3 * {b}) % 1009");
        let (item, value) = match random.usize(..12) {
            0 => (
                format!("int f{n}(void) {{ return {sum}; }}"),
                format!("f{n}()"),
            ),
            1 => (
                format!("int f{n}(void);\nint f{n}(void)\n{{\nreturn {sum};\n}}"),
                format!("JOIN(f, {n})()"),
            ),
            2 => (format!("#define M{n} ({sum})"), format!("M{n}")),
            3 => (
                format!("constant int c{n}[] = {{ {n}, __LINE__ }};"),
                format!("c{n}[1]"),
            ),
            4 => (
                format!("typedef struct {{ char x[{n} + 1]; }} t{n};"),
                format!("(int)sizeof(t{n})"),
            ),
            5 => (
                format!("void g{n}(void) {{ /* }} */\n#define I{n} {n}\n}}"),
                format!("I{n}"),
            ),
            6 => (
                format!(
                    "#ifdef cl_khr_fp16\nint f{n}(void) {{ return {a}; }}\n#else\nint f{n}(void) {{ return {b}; }}\n#endif"
                ),
                format!("f{n}()"),
            ),
            7 => (
                format!("#define D{n}(name) int name(void) {{ return {sum}; }}\nD{n}(f{n})"),
                format!("f{n}()"),
            ),
            8 if random.usize(..4) == 0 => (String::new(), "__COUNTER__".to_owned()),
            8 | 9 => (
                format!(
                    "#if __OPENCL_VERSION__ >= 120\nstatic\n#endif\nint f{n}(void) {{ return {sum}; }}"
                ),
                format!("f{n}()"),
            ),
            10 => (format!("KERNEL(_{kernels}, {sum})"), String::new()),
            _ => (kernel_source(&format!("k_{kernels}"), sum), String::new()),
        };
        text += &(item + "\n");
        kernels += usize::from(value.is_empty());
        values.extend(Some(value).filter(|it| !it.is_empty()));
        if kernels == 4 {
            break;
        }
    }
    text
}

#[test]
fn random_slices_compute_what_their_programs_do() {
    Project::with_library(bare_project, |context, library, _| {
        let mut alone = 0;
        for seed in 0..40 {
            let text = random_program(&mut fastrand::Rng::with_seed(seed));
            let kernel = format!("k_{}", seed % 4);
            let cut = slice(&text, &kernel).unwrap_or_else(|| panic!("no slice of\n{text}"));
            let (value, kernels) = run(context, library, &cut, &kernel);
            assert_eq!(value, run(context, library, &text, &kernel).0, "{text}");
            alone += usize::from(kernels == kernel);
        }
        assert!(alone >= 30, "only {alone} slices have no other kernel");
    });
}

/// A program with the small kernels `a` and `b`, and the large kernel `c`.
fn write_program(project: &Project, start: &str, b: i32) {
    let kernels = [
        large_kernel_source("c", 3),
        kernel_source("b", b),
        kernel_source("a", 1),
    ];
    project.file("kernels/p.cl", start.to_owned() + &kernels.concat());
    project.build().succeeds();
}

fn unbuilt(driver: oclbuild_tests::Driver) -> Project {
    let mut project = Project::new(&[driver]);
    project.set("OCLBUILD_PRECOMPILE", "never");
    write_program(&project, "", 2);
    project
}

#[test]
fn a_slice_is_compiled_once_and_survives_an_edit_to_another_kernel() {
    let project = unbuilt(Oclgrind);
    project
        .run(&["a", "a", "--holder=a"])
        .says("a = 1 from Source")
        .says("holds a\n");
    assert_eq!(project.count("source-build"), 1);
    project.run(&["a"]).says("a = 1 from Cache");
    project.run(&["b"]).says("b = 2 from Source");
    write_program(&project, "// More lines.\n\n", 5);
    project
        .run(&["a", "b"])
        .says("a = 1 from Cache")
        .says("b = 5 from Source");
    project.run(&["p:a", "--holder=a"]).says("holds a b c\n");
}

#[test]
fn a_warmed_program_takes_the_place_of_a_cached_slice() {
    let project = unbuilt(Oclgrind);
    project.run(&["a", "--holder=a"]).says("holds a\n");
    project.file("oclbuild.toml", "dirs = ['kernels']");
    project.file("Cargo.toml", "[package]\nname = 'app'\n");
    project.cli("warm").succeeds();
    let run = project.run(&["a", "--holder=a"]);
    run.says("a = 1 from Cache").says("holds a b c\n");
}

#[test]
fn a_refused_slice_leaves_no_copy_in_the_cache() {
    let mut project = unbuilt(Oclgrind);
    project.run(&["a"]).says("a = 1 from Source");
    project.set("FAULTS", "binary-create=refuse");
    project.run(&["a"]).says("the driver refused the binary");
    project.run(&["a"]).says("at an earlier start");
    assert!(project.cache_files("bin").is_empty());
}

#[test]
fn a_slice_that_can_see_its_lines_does_not_survive_their_move() {
    let project = unbuilt(Oclgrind);
    for (start, expected) in [("", "a = 1 from Source"), ("\n\n\n", "a = 2 from Source")] {
        let choice = "#if __LINE__ < 3\n#define V 1\n#else\n#define V 2\n#endif\n";
        let text = [
            start,
            choice,
            &kernel_source("a", "V"),
            &large_kernel_source("c", 3),
        ];
        project
            .file("kernels/p.cl", text.concat())
            .build()
            .succeeds();
        project
            .run(&["a", "--holder=a"])
            .says(expected)
            .says("holds a\n");
    }
}

#[test]
fn whole_programs_are_built_where_they_are_as_cheap_or_asked_for() {
    let mut project = unbuilt(Oclgrind);
    project
        .run(&["--holder=c", "--holder=a"])
        .says("holds a b c\nholds a b c\n");
    project
        .set("OCLBUILD_FROM_SOURCE", "1")
        .run(&["--holder=a"])
        .says("holds a b c\n");
    project
        .unset("OCLBUILD_FROM_SOURCE")
        .unset("OCLBUILD_PRECOMPILE")
        .build()
        .succeeds();
    project
        .run(&["a", "--holder=a"])
        .says("from Embedded")
        .says("holds a b c\n");
}

#[test]
fn a_slice_that_fails_gives_way_to_the_whole_program() {
    let mut project = unbuilt(Pocl);
    project.file(
        "kernels/p.cl",
        large_kernel_source("c", 3)
            + "int hidden(void) { return 9; }\n"
            + &kernel_source("a", "OF_THE_DRIVER()"),
    );
    project
        .driver_options("-DOF_THE_DRIVER=hidden")
        .build()
        .succeeds();
    project
        .run(&["a", "--holder=a"])
        .says("a = 9")
        .says("holds a c\n");
    assert!(project.count("source-build") > 1);
}

#[test]
fn a_launcher_compiles_only_its_kernel() {
    Project::with_library(
        || unbuilt(Oclgrind),
        |_, library, generated| {
            generated.binding("p", "a").launcher(library).unwrap();
            assert_eq!(library.to_compile().unwrap(), ["p"]);
            assert!(library.remove("p") && !library.remove("p"));
        },
    );
}
