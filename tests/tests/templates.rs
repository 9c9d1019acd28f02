//! Templates, matrices, `when`, patterns and further kinds of input.

use oclbuild_runtime::{Error, Origin};
use oclbuild_tests::Driver::{Oclgrind, Pocl, Rusticl};
use oclbuild_tests::{Driver, Project, kernel_source, result_of};

/// A crate with `config`, whose program `k` stores `value`.
fn project(drivers: &[Driver], value: &str, config: &str) -> Project {
    let project = Project::new(drivers);
    project
        .file("Cargo.toml", "[package]\nname = 'app'\n")
        .file("kernels/k.cl", kernel_source("k", value))
        .file("oclbuild.toml", config);
    project
}

#[test]
fn a_template_is_embedded_and_passed_over() {
    let project = project(&[Oclgrind], "TENS * 10 + ONES", "");
    project.file("kernels/plain.cl", kernel_source("plain", 1));
    let advice = "add `parameters = [\"TENS\"]`";
    project.build().fails().says(advice);

    let config = "[[program]]\nname = 'k'\nparameters = ['TENS', 'ONES']";
    project.file("oclbuild.toml", config);
    assert_eq!(project.build().succeeds().warnings(), "");
    let passed = "passed over k: it is a template, which takes TENS, ONES";
    project.cli("check").succeeds().says(passed);
    project.cli("pack").succeeds().says("1 binary");
    project.cli("warm").succeeds().says("1 already there");
    let run = project.run(&[
        "--preload",
        "--warm",
        "--specialize=k ONES=2 TENS=4",
        "tuned:k",
    ]);
    run.says("1 kernels").says("k = 42 from Source");
    let lacking = project.run(&["--specialize=k TENS=4"]);
    lacking
        .fails()
        .says("give Library::specialize a value for ONES");
    project.run(&["k"]).fails().says("a value for TENS, ONES");
}

const MATRIX: &str = "[[program]]\nname = 'k'\nparameters = ['A', 'B']\n\
    matrix = { A = [1, 2.5], B = [true, '(3 + 4)'] }";

#[test]
fn each_combination_is_embedded_whatever_the_order_of_its_values() {
    let prepare = || project(&[Oclgrind], "A * 100 + B", MATRIX);
    Project::with_library(prepare, |context, library, _| {
        let run = |defines: [(&str, &str); 2], options| {
            let program = library
                .specialize_with("it", "k", defines, options)
                .unwrap();
            let value = result_of(context, 0, &program.kernel("k").unwrap());
            (value, program.origin() == Origin::Embedded)
        };
        assert_eq!(run([("A", "1"), ("B", "true")], ""), (101, true));
        assert_eq!(run([("B", "(3 + 4)"), ("A", "2.5")], ""), (257, true));
        assert_eq!(run([("A", "3"), ("B", "1")], ""), (301, false));
        assert_eq!(run([("A", "1"), ("B", "1")], "-w"), (101, false));
        let refusal = library.specialize_with("it", "k", [("A", 1)], "-DB=1");
        assert!(matches!(refusal, Err(Error::Define(it)) if it.contains("-DB=1")));
    });
}

#[test]
fn combinations_are_checked_and_travel_in_packs() {
    let project = project(&[Oclgrind], "A * 100 + B", MATRIX);
    project
        .cli("check")
        .succeeds()
        .says("k[A=2.5, B=\"(3 + 4)\"]");
    project.cli("pack").succeeds().says("4 binaries");
    std::fs::remove_dir_all(project.outside("cache")).unwrap();
    project.build_as("locked").succeeds();
    let run = project.run(&["--specialize=k B=1 A=1", "tuned:k"]);
    run.says("k = 101 from Embedded");

    project.file("oclbuild.toml", MATRIX.replace("2.5", "'two'"));
    let failure = project.build();
    failure.fails().says("'two'").says("`k[A=two, B=1]`");
    failure.never_says("`k[A=1, B=1]`");
}

#[test]
fn a_matrix_can_choose_headers_and_a_program_without_parameters_stays_one() {
    let config = "[[program]]\nname = 'k'\ndefines = { HEADER = '\"a.inl\"' }\n\
        matrix = { HEADER = ['\"b.inl\"'] }";
    let project = project(&[Oclgrind], "", config);
    let source = format!("#include HEADER\n{}", kernel_source("k", "VALUE"));
    project
        .file("kernels/k.cl", source)
        .file("kernels/a.inl", "#define VALUE 1\n")
        .file("kernels/b.inl", "#define VALUE 2\n");
    project.build().succeeds();
    let steps = ["k", "--specialize=k HEADER=\"b.inl\"", "tuned:k"];
    let run = project.run(&steps);
    run.says("k = 1 from Embedded").says("k = 2 from Embedded");
    project.build_as("never").succeeds();
    std::fs::remove_dir_all(project.outside("cache")).unwrap();
    project.run(&steps).says("k = 2 from Source");
}

const WHEN: &str = "[[program]]\nname = 'k'\ndefines = { V = 1, SAME = 5 }\n\
    [[program.when]]\nvendor = 'oclgrind'\nhas = 'cl_none'\ndefines = { V = 2 }\n\
    [[program.when]]\nvendor = ['amd', 'oclgrind']\ntype = 'cpu'\nlacks = 'cl_none'\n\
    defines = { V = 3 }\noptions = ['-DEXTRA=10']\n\
    [[program.when]]\ndevice = 'SIMULATOR'\ndefines = { V = 4 }\n";

#[test]
fn each_device_takes_the_first_when_that_it_meets() {
    let mut project = project(&[Oclgrind, Rusticl], "", WHEN);
    let fallback = "#ifndef EXTRA\n#define EXTRA 0\n#endif\n";
    project.file(
        "kernels/k.cl",
        fallback.to_owned() + &kernel_source("k", "V + EXTRA + SAME * 100"),
    );
    assert_eq!(project.build().succeeds().warnings(), "");
    let code = std::fs::read_to_string(project.bundle().with_extension("rs")).unwrap();
    assert!(
        code.contains("const SAME") && !code.contains("const V:"),
        "{code}"
    );
    let steps = ["k", "--launcher=k:k", "--specialize=k SAME=6", "tuned:k"];
    for (device, value) in [("oclgrind", 13), ("rusticl", 1)] {
        let run = project.set("OCLBUILD_DEVICE", device).run(&steps);
        run.says(&format!("k = {} from Embedded", 500 + value));
        run.says("k: granted");
        run.says(&format!("k = {} from Source", 600 + value));
    }
}

#[test]
fn a_when_may_widen_a_buffer_but_not_change_its_numbers() {
    let source = "typedef struct { int a, b; } pair;\ntypedef ITEM item;\nkernel void k(global item *out) {}";
    for (item, verdict) in [
        ("pair", "k: granted"),
        ("int4", "k: granted"),
        ("float", "k: refused"),
    ] {
        let config = format!(
            "[[program]]\nname = 'k'\ndefines = {{ ITEM = 'int' }}\n\
             [[program.when]]\nvendor = 'oclgrind'\ndefines = {{ ITEM = '{item}' }}"
        );
        let project = project(&[Oclgrind], "", &config);
        project.file("kernels/k.cl", source).build().succeeds();
        project.run(&["--launcher=k:k"]).says(verdict);
    }
}

#[test]
fn unlike_devices_of_one_context_take_their_own_branches() {
    use oclbuild_runtime::Settings;
    use oclbuild_runtime::opencl3::{context::Context, device, platform};
    let prepare = || {
        let config = "[[program]]\nname = 'k'\ndefines = { V = 1, W = 0 }\n\
            [[program.when]]\ndevice = ['basic', 'minimal']\ndefines = { V = 2 }";
        let mut project = project(&[Pocl], "V + W", config);
        project.set("POCL_DEVICES", "basic pthread");
        project
    };
    Project::in_own_process(prepare, |bundle| {
        let platform = platform::get_platforms().unwrap()[0];
        let ids = platform.get_devices(device::CL_DEVICE_TYPE_ALL).unwrap();
        let context = Context::from_devices(&ids, &[], None, std::ptr::null_mut()).unwrap();
        let both = |program: &oclbuild_runtime::Program| {
            [0, 1].map(|it| result_of(&context, it, &program.kernel("k").unwrap()))
        };
        let library = bundle
            .load_with(&context, &Settings::new().no_cache())
            .unwrap();
        let program = library.program("k").unwrap();
        assert_eq!(
            (both(&program), program.origin()),
            ([2, 1], Origin::Embedded)
        );
        assert_eq!(
            (program.define("V"), program.define("W")),
            (None, Some("0"))
        );
        assert_eq!(
            both(&library.specialize("it", "k", [("W", 10)]).unwrap()),
            [12, 11]
        );
    });
}

#[test]
fn requires_takes_alternatives_and_conditions() {
    let met = "[[program]]\nname = 'k'\n\
        requires = [['cl_none', 'cl_khr_fp64'], { vendor = 'oclgrind', lacks = 'cl_none' }]";
    let project = project(&[Oclgrind], "1", met);
    project.build().succeeds();
    project.run(&["k"]).says("k = 1 from Embedded");
    project.file(
        "oclbuild.toml",
        met.replace("'cl_khr_fp64'", "{ type = 'gpu' }"),
    );
    project.build().succeeds().says("no device here takes");
    project
        .run(&["k"])
        .fails()
        .says("requires cl_none or type gpu, which");
}

#[test]
fn a_pattern_reaches_many_programs_and_their_own_entries_win() {
    let config = "[[program]]\nname = 'blas/b'\ndefines = { V = 3 }\n\
        [[program]]\npattern = 'blas/*'\ndefines = { V = 2 }\nparameters = ['N']\n\
        [defines]\nV = 1";
    let project = project(&[Oclgrind], "V", config);
    for (name, value) in [("a", "V"), ("b", "V"), ("c", "V * N")] {
        project.file(
            format!("kernels/blas/{name}.cl"),
            kernel_source(name, value),
        );
    }
    project.build().succeeds();
    let run = project.run(&["k", "a", "b", "--specialize=blas/c N=4", "tuned:c"]);
    run.says("k = 1").says("a = 2").says("b = 3").says("c = 8");

    let when = "[[program.when]]\nlacks = 'cl_none'\ndefines = { V = 5 }\n[defines]";
    project.file("oclbuild.toml", config.replace("[defines]", when));
    project.build().succeeds();
    project.run(&["a", "b"]).says("a = 5").says("b = 3");

    // The one mention of the parameter may be in the header that is missing.
    project.file(
        "kernels/blas/c.cl",
        "#include \"gone.h\"\n".to_owned() + &kernel_source("c", 1),
    );
    project
        .build()
        .fails()
        .says("gone.h")
        .never_says("mentions");
}

#[test]
fn other_endings_make_programs() {
    let project = project(&[Oclgrind], "1", "endings = ['opencl']");
    project.file("kernels/more.opencl", kernel_source("more", 2));
    project.build().succeeds();
    let run = project.run(&["k", "more"]);
    run.says("k = 1 from Embedded")
        .says("more = 2 from Embedded");
}

#[test]
fn the_builder_says_all_that_the_file_can_and_takes_source_text() {
    use oclbuild::stages::{self, Jobs};
    use oclbuild::{Build, Condition, Program, When};
    let config = "endings = ['ocl']\n[[program]]\npattern = '*'\nrequires = [['cl_a', { vendor = 'amd' }]]\n\
        [[program]]\nname = 'k'\nparameters = ['A']\nmatrix = { A = [1, 2.0] }\n\
        [[program.when]]\nvendor = 'intel'\ntype = 'gpu'\ndevice = 'arc'\nhas = 'cl_a'\nlacks = 'cl_b'\n\
        defines = { V = 4 }\noptions = ['-w']";
    let project = project(&[Oclgrind], "A", config);
    project.file("kernels/more.ocl", kernel_source("more", 2));
    let bundle = |build: &Build| {
        let project = stages::Project::new(&project.path(""), "app", build);
        let analysis = stages::analyze(&project.configured().unwrap(), &Jobs::new(None));
        analysis.unwrap().bundle
    };
    let from_file = bundle(&Build::new());
    assert_eq!(from_file.variants.len(), 5);
    project.file("oclbuild.toml", "");
    let on = Condition::new;
    let arc = on()
        .vendor("intel")
        .device_type("gpu")
        .device("arc")
        .has("cl_a")
        .lacks("cl_b");
    let template = Program::new("k").parameter("A").matrix("A", ["1", "2.0"]);
    let mut build = Build::new();
    build
        .ending("ocl")
        .program(Program::matching("*").requires_any([on().has("cl_a"), on().vendor("amd")]))
        .program(template.when(When::new(arc).define("V", 4).option("-w")));
    assert!(bundle(&build) == from_file);

    let joined = Program::new("joined")
        .source("#define A 20")
        .file("kernels/k.cl");
    let text = joined.source(kernel_source("twice", "2 * A"));
    std::fs::create_dir(project.outside("out/oclbuild")).unwrap();
    std::fs::write(
        project.bundle(),
        bundle(Build::new().program(text)).to_bytes(),
    )
    .unwrap();
    project
        .run(&["k", "twice"])
        .says("k = 20")
        .says("twice = 40");
}

#[test]
#[ignore = "needs Intel's runtime"]
fn cpp_for_opencl_gives_kernels_by_name() {
    let project = project(&[Driver::Intel], "", "std = 'CLC++2021'");
    let source = "namespace math { template <typename T> struct Twice { T operator()(T x) const { return x + x; } }; }\n\
        #ifdef __OPENCL_CPP_VERSION__\n\
        kernel void k(global int *out) { auto twice = math::Twice<int>{}; out[0] = twice(21); }\n#endif\n";
    project.file("kernels/k.cl", source);
    assert_eq!(project.build().succeeds().warnings(), "");
    assert!(project.generated().find("k", "k").is_none());
    project.run(&["k"]).says("k = 42 from Embedded");
}

#[test]
fn each_wrong_use_names_file_line_and_cause() {
    let large = format!("matrix = {{ A = {0:?}, B = {0:?} }}", Vec::from_iter(0..65));
    for (lines, cause) in [
        (
            "parameters = ['A', 'TYPO']",
            "the program `k` never mentions TYPO",
        ),
        ("parameters = ['A B']", "\"A B\" is not a macro name"),
        (
            "parameters = ['A']\nmatrix = { A = [1], B = [1] }",
            "B is not a parameter",
        ),
        (
            "matrix = { A = [1] }\nparameters = ['A', 'B']",
            "the matrix has no value for B",
        ),
        ("matrix = {}", "this matrix is empty"),
        ("matrix = { A = [] }", "the matrix has no value for A"),
        ("matrix = { A = [1, '1'] }", "the matrix has 1 twice for A"),
        ("matrix = { A = [[1]] }", "a define is a string"),
        (&large, "more than 4096 combinations"),
        (
            "[[program.when]]\nvendor = 'nvida'",
            "\"nvida\" is not a vendor; the vendors are amd,",
        ),
        ("[[program.when]]\ntype = 'fpga'", "write cpu or gpu"),
        (
            "[[program.when]]\nhas = 3",
            "`has` is a string or a list of strings",
        ),
        (
            "[[program.when]]\nvendors = 'amd'",
            "unknown field `vendors`",
        ),
        (
            "[[program.when]]\n[[program.when]]",
            "no device gets this far",
        ),
        ("requires = [{ make = 'amd' }]", "unknown condition `make`"),
        ("requires = [[]]", "an empty list of alternatives"),
        ("[[program]]", "either a `name` or a `pattern`"),
        (
            "[[program]]\npattern = 'kernels/*.cl'",
            "matches no program",
        ),
        (
            "[[program]]\npattern = '*'\nparameters = ['C']",
            "no program of this pattern mentions C",
        ),
        (
            "parameters = ['A']\n[[program]]\npattern = '*'\nmatrix = { B = [1] }",
            "the matrix has no value for A, which is a parameter of `k`",
        ),
        ("std = 'CLC++17'", "no version of C++ for OpenCL"),
    ] {
        let config = format!("[[program]]\nname = 'k'\n{lines}");
        let place = format!("oclbuild.toml:{}:", config.lines().count());
        let build = project(&[], "A + B", &config).build();
        build.fails().says(&place).says(cause);
    }
}

#[test]
fn a_matrix_gives_values_to_the_parameters_of_a_pattern() {
    let config = "[[program]]\npattern = '*'\nparameters = ['A']\n\
        [[program]]\nname = 'k'\nmatrix = { A = [7] }";
    let project = project(&[Oclgrind], "A", config);
    assert_eq!(project.build().succeeds().warnings(), "");
    let run = project.run(&["--specialize=k A=7", "tuned:k"]);
    run.says("k = 7 from Embedded");
}

#[test]
fn a_missing_header_is_not_blamed_on_the_parameter_that_it_would_mention() {
    let project = project(&[], "1", "[[program]]\nname = 'k'\nparameters = ['A']");
    let source = format!("#include \"gone.h\"\n{}", kernel_source("k", 1));
    let build = project.file("kernels/k.cl", source).build();
    build.fails().says("gone.h").never_says("never mentions");
}

#[test]
fn a_file_cannot_take_the_name_of_a_branch() {
    let config = "[[program]]\nname = 'k'\n[[program.when]]\ntype = 'gpu'";
    let project = project(&[], "1", config);
    project.file("kernels/k (when 1).cl", kernel_source("k", 2));
    let cause = "has the name of another program's variant";
    project.build().fails().says(cause);
}
