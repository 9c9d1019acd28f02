//! Real Cargo builds.

use std::fs;

use oclbuild_core::format::bundle::Bundle;
use oclbuild_tests::Driver::{Oclgrind, Pocl, Rusticl};
use oclbuild_tests::{Project, Run, built, contains, kernel_source};

/// The start of a `main.rs`, with `result`, which runs a kernel that stores one `int`.
const PRELUDE: &str = r#"
use oclbuild_runtime::opencl3::{command_queue::CommandQueue, context::Context, kernel::{ExecuteKernel, Kernel}, memory::Buffer};

fn result(context: &Context, kernel: &Kernel) -> i32 {
    let queue = CommandQueue::create_default(context, 0).unwrap();
    let mut result = [0];
    unsafe {
        let buffer = Buffer::<i32>::create(context, 1, 1, std::ptr::null_mut()).unwrap();
        ExecuteKernel::new(kernel).set_arg(&buffer).set_global_work_size(1).enqueue_nd_range(&queue).unwrap();
        queue.enqueue_read_buffer(&buffer, 1, 0, &mut result, &[]).unwrap();
    }
    result[0]
}
"#;

/// Prints what each kernel of each program stores.
const RUN_ALL: &str = r#"
mod kernels { oclbuild_runtime::include_kernels!(); }

fn main() -> oclbuild_runtime::Result<()> {
    let context = oclbuild_runtime::device::context()?;
    let library = kernels::BUNDLE.load(&context)?;
    for name in kernels::BUNDLE.program_names() {
        let program = library.program(name)?;
        for kernel in program.kernel_names() {
            println!("{name} = {} from {}", result(&context, &program.kernel(kernel)?), program.origin());
        }
    }
    Ok(())
}
"#;

fn application(project: &Project) -> Run {
    Run::of(&mut project.command(project.executable("debug")))
}

#[test]
fn the_script_reruns_just_when_its_output_would_differ() {
    let project = Project::new(&[]);
    project.application(&format!("{PRELUDE}{RUN_ALL}"));
    let script = "fn main() -> oclbuild::Result<()> {
        let runs = concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/../runs\");
        std::fs::write(runs, std::fs::read_to_string(runs).unwrap_or_default() + \"x\")?;
        oclbuild::Build::new().dir(\"kernels\").include(\"early\").include(\"late\").compile()
    }";
    project
        .file("build.rs", script)
        .file("early/unused.h", "")
        .file("late/deep.h", "#define DEEP 1\n");
    project.file(
        "kernels/k.cl",
        "#include \"outer.h\"\n".to_owned() + &kernel_source("k", "DEEP"),
    );
    project.file("kernels/outer.h", "#include <deep.h>\n");
    let runs = || {
        project.cargo(&["build"]).succeeds();
        let runs = fs::read_to_string(project.outside("runs")).unwrap_or_default();
        fs::write(project.outside("runs"), "").unwrap();
        runs.len()
    };
    let expect = |output: &str| {
        assert_eq!([runs(), runs()], [1, 0], "before {output:?}");
        application(&project).says(output);
    };
    assert_eq!([runs(), runs()], [1, 0]);
    project.drivers(&[Oclgrind]);
    expect("k = 1 from Embedded");
    project
        .file("README.md", "unrelated")
        .file("early/unused.h", "// edited")
        .file("late/new.h", "");
    assert_eq!(runs(), 0);
    project.file("late/deep.h", "#define DEEP 2\n");
    expect("k = 2 from Embedded");
    project.file("early/deep.h", "#ifndef DEEP\n#define DEEP 3\n#endif\n");
    expect("k = 3 from Embedded");
    project.file("oclbuild.toml", "defines.DEEP = 4\n");
    expect("k = 4 from Embedded");
    project.file("kernels/new/added.cl", kernel_source("added", 5));
    expect("new/added = 5 from Embedded");
    fs::rename(
        project.path("kernels/new/added.cl"),
        project.path("kernels/new/moved.cl"),
    )
    .unwrap();
    expect("new/moved = 5 from Embedded");
    fs::remove_file(project.path("kernels/new/moved.cl")).unwrap();
    expect("k = 4 from Embedded");
    application(&project).never_says("moved");

    project.calls();
    project.cargo(&["clippy"]).succeeds();
    assert_eq!(project.count("source-build"), 0, "clippy reuses the cache");
    project
        .file("kernels/k.cl", kernel_source("k", "oops"))
        .cargo(&["build"])
        .fails()
        .says("--> kernels/k.cl:1:");
}

#[test]
fn the_executable_stands_alone() {
    let mut project = Project::new(&[Pocl]);
    project
        .unset("OCLBUILD_CACHE_DIR")
        .application(&format!("{PRELUDE}{RUN_ALL}"));
    project.file(
        "kernels/k.cl",
        "#include \"value.h\"\n".to_owned() + &kernel_source("k", "VALUE"),
    );
    project
        .file("kernels/value.h", "#define VALUE 11\n")
        .cargo(&["build"])
        .succeeds();
    let moved = project.outside("moved");
    fs::copy(project.executable("debug"), &moved).unwrap();
    fs::remove_dir_all(project.path("kernels"))
        .and(fs::remove_dir_all(project.outside("home/.cache")))
        .unwrap();
    Run::of(&mut project.command(&moved)).says("k = 11 from Embedded");
    Run::of(&mut project.drivers(&[Rusticl]).command(&moved))
        .says("k = 11 from Source (embedded: built for another device");

    let bytes = fs::read(&moved).unwrap();
    assert!(!contains(&bytes, project.outside("home").to_str().unwrap()));
    let of_the_build_side = "OCLBUILD_PRECOMPILE";
    assert!(contains(
        &fs::read(built("script")).unwrap(),
        of_the_build_side
    ));
    assert!(
        !contains(&bytes, of_the_build_side),
        "the build side is not linked"
    );
    // Compression could hide a path, so look inside the binary too.
    let starts = (0..bytes.len()).filter(|&at| bytes[at] == Bundle::MAGIC[0]);
    let bundle = starts
        .filter_map(|at| Bundle::open(&bytes[at..]).ok())
        .find(|it| it.archive().verify().is_ok())
        .unwrap();
    let (device, unit) = (
        &bundle.devices().unwrap()[0],
        bundle.program("k").unwrap().unwrap().unit,
    );
    let key = unit.key(
        &unit.options_for(&[device]),
        &oclbuild_core::model::Target::Device(device.digest()),
    );
    let binary =
        oclbuild_core::format::codec::decompress(bundle.binary(&key).unwrap().unwrap()).unwrap();
    assert!(
        contains(&binary, "pocl/tempfile"),
        "PoCL does record its cache"
    );
    for path in ["/tmp/", "/home/", "/root/", "test-crates"] {
        assert!(!contains(&binary, path), "{path}");
    }
}

#[test]
fn a_library_and_its_application_each_embed_bundles() {
    let project = Project::new(&[Oclgrind]);
    let main = r#"
        mod kernels { oclbuild_runtime::include_kernels!(); }
        mod extra { oclbuild_runtime::include_kernels!("extra"); }
        fn main() -> oclbuild_runtime::Result<()> {
            let context = oclbuild_runtime::device::context()?;
            for bundle in [&kernels::BUNDLE, &extra::BUNDLE, &inner::BUNDLE] {
                let library = bundle.load(&context)?;
                print!("{} {};", result(&context, &library.kernel("k")?), library.program("k")?.origin());
            }
            Ok(())
        }"#;
    project.application(&format!("{PRELUDE}{main}"));
    let manifest = fs::read_to_string(project.path("Cargo.toml")).unwrap();
    let renamed = manifest.replace(
        "oclbuild-runtime = {",
        "renamed = { package = \"oclbuild-runtime\",",
    );
    project.file(
        "inner/Cargo.toml",
        renamed
            .replace("name = \"t-", "name = \"inner\" # ")
            .replace("[workspace]", ""),
    );
    project.file("Cargo.toml", manifest + "inner = { path = \"inner\" }\n");
    project.file(
        "inner/build.rs",
        fs::read(project.path("build.rs")).unwrap(),
    );
    project
        .file("inner/src/lib.rs", "renamed::include_kernels!();")
        .file("inner/kernels/k.cl", kernel_source("k", 3));
    let script = r#"fn main() -> oclbuild::Result<()> {
        oclbuild::compile("kernels")?;
        assert!(oclbuild::compile("kernels").is_err(), "one bundle would overwrite the other");
        let variant = oclbuild::Program::new("k").file("kernels/k.cl").define("N", 2).work_group([1, 1, 1]);
        oclbuild::Build::new().name("extra").std("CL1.1").option("-w").program(variant).compile()
    }"#;
    project
        .file("build.rs", script)
        .file("kernels/k.cl", kernel_source("k", "N"))
        .file("oclbuild.toml", "defines.N = 1");
    project
        .cargo(&["run"])
        .says("1 Embedded;2 Embedded;3 Embedded;");
}

#[test]
fn a_debug_build_reloads_changed_programs() {
    let project = Project::new(&[Oclgrind]);
    let main = r#"
        mod kernels { oclbuild_runtime::include_kernels!(); }
        fn main() -> oclbuild_runtime::Result<()> {
            let context = oclbuild_runtime::device::context()?;
            let library = kernels::BUNDLE.load(&context)?;
            library.preload()?;
            for edit in std::env::args().skip(1) {
                std::fs::write("kernels/body.h", edit).unwrap();
                let reloaded = library.reload().map_err(|error| error.to_string());
                let launcher = kernels::k::K::new(&library)?;
                println!("{reloaded:?} gives {}", result(&context, launcher.kernel()));
            }
            Ok(())
        }"#;
    project
        .application(&format!("{PRELUDE}{main}"))
        .file("oclbuild.toml", "reload = true");
    let original = "typedef int T;\n#define VALUE 1\n";
    project.file(
        "kernels/k.cl",
        "#include \"body.h\"\nkernel void k(global T *out) { out[0] = VALUE; }\n",
    );
    project
        .file("kernels/same.cl", kernel_source("same", 0))
        .file("kernels/body.h", original);
    project.cargo(&["build"]).succeeds();
    let edits = [
        original,
        &original.replace('1', "2"),
        &original.replace("int", "float"),
        &original.replace('1', "oops"),
        "#include <gone.h>",
        original,
    ];
    let run = Run::of(project.command(project.executable("debug")).args(edits));
    let lines: Vec<_> = run.succeeds().stdout.lines().collect();
    assert_eq!(
        [lines[0], lines[1], lines[5]],
        [
            "Ok([]) gives 1",
            "Ok([\"k\"]) gives 2",
            "Ok([\"k\"]) gives 1"
        ]
    );
    for (line, cause) in
        lines[2..5]
            .iter()
            .zip(["has another signature", "kernels/k.cl:2:", "gone.h"])
    {
        assert!(line.contains(cause) && line.ends_with("gives 2"), "{line}");
    }

    // Without debug assertions nothing of it is left, and a release build never has it.
    assert!(contains(
        &fs::read(project.executable("debug")).unwrap(),
        "kernels.request"
    ));
    project
        .cargo(&["rustc", "--", "-Cdebug-assertions=off"])
        .succeeds();
    assert!(!contains(
        &fs::read(project.executable("debug")).unwrap(),
        "kernels.request"
    ));
    Run::of(project.command(project.executable("debug")).arg(original))
        .says("it takes a debug build");
    Run::of(project.script().env("PROFILE", "release")).succeeds();
    let generated = fs::read_to_string(project.outside("out/oclbuild/kernels.rs")).unwrap();
    assert!(!generated.contains("with_reload") && !generated.contains("/tmp/"));
}

#[test]
fn a_typed_launcher_refuses_defines_that_could_change_its_signature() {
    let project = Project::new(&[Oclgrind]);
    let main = r#"
        mod kernels { oclbuild_runtime::include_kernels!(); }
        fn main() -> oclbuild_runtime::Result<()> {
            let library = kernels::BUNDLE.load(&oclbuild_runtime::device::context()?)?;
            for define in [("UNROLL", "8"), ("REAL", "int"), ("LANES", "8"), ("WIDE", "1")] {
                let program = library.specialize("tuned", "k", [define])?;
                println!("{} {}", define.0, kernels::k::K::new(&program).is_ok());
            }
            Ok(())
        }"#;
    let source = "#ifndef UNROLL\n#define UNROLL 2\n#endif\n#define COUNT (LANES * 2)\n\
                  typedef struct __attribute__((packed)) { REAL x[COUNT];\n#ifdef WIDE\nlong more;\n#endif\n} S;\n\
                  kernel void k(global S *s) {\n#if UNROLL > 4\ns->x[1] = UNROLL;\n#endif\ns->x[0] = '}'; }\n";
    project
        .application(main)
        .file("kernels/k.cl", source)
        .file("oclbuild.toml", "[defines]\nREAL = 'float'\nLANES = 4");
    project
        .cargo(&["run"])
        .says("UNROLL true\nREAL false\nLANES false\nWIDE false");
}

#[test]
fn the_example_checks_its_image() {
    let project = Project::new(&[Pocl]);
    Run::of(project.command(built("example-app")).arg("out.png"))
        .succeeds()
        .says("pixels match the CPU")
        .says("filters/blur");
    assert!(
        fs::read(project.path("out.png"))
            .unwrap()
            .starts_with(b"\x89PNG")
    );
}
