//! Whichever compiler builds a program confirms its launchers. A contradiction costs the launcher,
//! and never the kernel by name.

use std::fs;
use std::ptr::null_mut;

use oclbuild_runtime::opencl3::command_queue::CommandQueue;
use oclbuild_runtime::opencl3::memory::{Buffer, CL_MEM_READ_WRITE};
use oclbuild_runtime::opencl3::types::CL_BLOCKING;
use oclbuild_runtime::typed::generated::Arg;
use oclbuild_runtime::{Error, Library};
use oclbuild_tests::Driver::{Oclgrind, Pocl, Rusticl};
use oclbuild_tests::{Driver, Project, Run, result_of};

/// `fill`, on line 7, takes bytes unless the driver defines `WIDE`.
const SOURCE: &str = "\
#ifdef WIDE
typedef long cell;
#else
typedef char cell;
#endif
kernel void size(global int *out) { *out = sizeof(cell); }
kernel void fill(global cell *cells) { *cells = 8; }
";

/// A crate with [`SOURCE`], on a machine whose drivers define `WIDE`.
fn contradicted(drivers: &[Driver]) -> Project {
    let mut project = Project::new(drivers);
    project.file("Cargo.toml", "[package]\nname = \"app\"\n");
    project
        .driver_options("-DWIDE")
        .file("kernels/k.cl", SOURCE);
    project
}

#[track_caller]
fn warns_at_the_declaration(build: &Run) {
    let warnings = build.succeeds().warnings();
    assert!(
        warnings.contains("kernels/k.cl:7") && warnings.contains("typed launcher"),
        "{warnings:?}"
    );
    assert!(!warnings.contains("kernels/k.cl:6"), "{warnings}");
}

/// Asserts that the launcher of `fill` is refused for the type `cell`, and that all else works.
#[track_caller]
fn refuses_only_the_launcher(project: &Project, origin: &str) {
    let run = project.run(&[
        "--launcher=k:fill",
        "--launcher=k:size",
        "k:size",
        "--origin=k",
    ]);
    run.succeeds()
        .says("size: granted")
        .says("size = 8")
        .says(&format!("k: {origin}"));
    let verdict = run.stdout.lines().next().unwrap();
    assert!(
        verdict.starts_with("fill: refused") && verdict.contains("cell"),
        "{verdict}"
    );
}

#[test]
fn a_contradiction_at_build_time_is_kept_in_the_bundle_and_the_cache() {
    for driver in [Oclgrind, Pocl] {
        let project = contradicted(&[driver]);
        warns_at_the_declaration(&project.build());
        assert_eq!(project.generated().resolve("Cell"), "i8");
        project.calls();
        warns_at_the_declaration(&project.build());
        fs::remove_dir_all(project.outside("cache")).unwrap();
        refuses_only_the_launcher(&project, "Embedded");
        assert_eq!(project.count("source-build"), 0, "{driver:?}");
    }
}

#[test]
fn a_contradiction_on_another_machine_is_kept_in_its_cache() {
    for driver in [Oclgrind, Pocl] {
        let project = contradicted(&[]);
        project.build().succeeds().never_says("typed launcher");
        refuses_only_the_launcher(project.drivers(&[driver]), "Source");
        project.run(&["--warm"]).succeeds();
        project.calls();
        refuses_only_the_launcher(&project, "Cache");
        assert_eq!(project.count("source-build"), 0, "{driver:?}");
    }
}

#[test]
fn a_contradiction_is_kept_in_a_pack() {
    let project = contradicted(&[Oclgrind]);
    project.cli("pack").succeeds();
    fs::remove_dir_all(project.outside("cache")).unwrap();
    project.calls();
    warns_at_the_declaration(&project.drivers(&[]).build_as("locked"));
    refuses_only_the_launcher(project.drivers(&[Oclgrind]), "Embedded");
    assert_eq!(project.count("source-build"), 0);
}

#[test]
fn a_confirmed_launcher_costs_no_second_compile() {
    for driver in [Oclgrind, Rusticl, Pocl] {
        let project = Project::new(&[]);
        project.file("kernels/k.cl", SOURCE).build().succeeds();
        let run = project.drivers(&[driver]).run(&["--launcher=k:fill"]);
        run.succeeds().says("fill: granted");
        assert_eq!(project.count("source-build"), 1, "{driver:?}");
    }
}

#[test]
fn a_compiler_without_the_builtins_still_gives_launchers() {
    let mut project = Project::new(&[]);
    let source = "typedef struct { char tag; long value[2]; } item;\n\
                  kernel void k(global item *items, float4 scale) {}\n";
    project.file("kernels/k.cl", source);
    for builtin in [
        "__builtin_offsetof",
        "__builtin_types_compatible_p",
        "__typeof__",
    ] {
        project.driver_options(&format!("-D{builtin}=nope"));
        for builder in [&[][..], &[Oclgrind]] {
            project
                .drivers(builder)
                .build()
                .succeeds()
                .never_says("typed launcher");
            let run = project.drivers(&[Oclgrind]).run(&["--launcher=k:k"]);
            run.succeeds().says("k: granted");
        }
    }
}

#[test]
fn every_kind_of_difference_is_noticed() {
    // The name, what the host expects of `@`, what the device has, and the argument.
    let pointer = "global @ *data";
    let rows = [
        ("width", "char @", "long @", pointer),
        ("kind", "int @", "float @", pointer),
        ("sign", "int @", "uint @", pointer),
        ("lanes", "float3 @", "float4 @", pointer),
        ("by_value", "int @", "long @", "@ value"),
        ("scratch", "int @", "long @", "local @ *data"),
        (
            "order",
            "struct { int a, b; } @",
            "struct { int b, a; } @",
            pointer,
        ),
        (
            "member",
            "struct { int a; } @",
            "struct { float a; } @",
            pointer,
        ),
        (
            "renamed",
            "struct { int a; } @",
            "struct { int b; } @",
            pointer,
        ),
        (
            "length",
            "struct { long a; char b[2]; } @",
            "struct { long a; char b[3]; } @",
            pointer,
        ),
        (
            "nested",
            "struct { struct { short a; char b; } inner; } @",
            "struct { struct { char b; short a; } inner; } @",
            pointer,
        ),
        (
            "packing",
            "struct { char a; int b; } @",
            "struct __attribute__((packed)) { char a; int b; } @",
            pointer,
        ),
        ("space", "global int *@", "local int *@", "@ data"),
        ("access", "global const int *@", "global int *@", "@ data"),
    ];
    let mut project = Project::new(&[]);
    for (name, expected, actual, argument) in rows {
        let source = format!(
            "#ifdef OTHER\ntypedef {actual};\n#else\ntypedef {expected};\n#endif\nkernel void k({argument}) {{}}\n"
        );
        project.file(
            format!("kernels/{name}.cl"),
            source.replace('@', &format!("{name}_t")),
        );
    }
    let longer = "kernel void k(int a\n#ifdef OTHER\n, int b\n#endif\n) {}\n";
    project.file("kernels/longer.cl", longer).build().succeeds();

    let names = rows.iter().map(|row| row.0).chain(["longer"]);
    let steps: Vec<_> = names.map(|name| format!("--launcher={name}:k")).collect();
    project.drivers(&[Oclgrind]);
    let run = Run::of(project.probe(&[]).args(&steps));
    assert_eq!(run.succeeds().stdout, "k: granted\n".repeat(steps.len()));

    let run = Run::of(project.driver_options("-DOTHER").probe(&[]).args(&steps));
    let verdicts = &run.succeeds().never_says("granted").stdout;
    for ((name, .., argument), verdict) in rows.iter().zip(verdicts.lines()) {
        // A typedef of a pointer is the argument's whole type, which may be spelt out.
        assert!(
            *argument == "@ data" || verdict.contains(&format!("{name}_t")),
            "{name}: {verdict}"
        );
    }
}

/// A crate with the program `k`, on Oclgrind.
fn tunable(source: &str) -> Project {
    let project = Project::new(&[Oclgrind]);
    project.file("kernels/k.cl", source);
    project
}

fn specialize(library: &Library, name: &str, value: &str) -> oclbuild_runtime::Program {
    library.specialize("tuned", "k", [(name, value)]).unwrap()
}

#[test]
fn specializing_a_layout_costs_the_launcher() {
    let source = "#ifndef REAL\n#define REAL int\n#endif\n#define STRUCT(name) struct name\n\
                  STRUCT(pair) { REAL a; };\n\
                  kernel void pairs(global struct pair *data) {}\n\
                  kernel void floats(global float *data) {}\n\
                  kernel void sizes(global int *out) { *out = 10 * sizeof(REAL) + sizeof(float); }\n";
    Project::with_library(
        || tunable(source),
        |context, library, generated| {
            for (name, value, sizes, changed, named, unchanged) in [
                ("REAL", "long", 84, "pairs", "pair", "floats"),
                ("float", "double", 48, "floats", "float", "pairs"),
            ] {
                let program = specialize(library, name, value);
                let launcher = |kernel| generated.binding("k", kernel).launcher(&program);
                match launcher(changed) {
                    Err(Error::Signature { cause, .. }) => {
                        assert!(cause.contains(named), "{cause}")
                    }
                    other => panic!("{name}={value} gave {other:?}"),
                }
                launcher(unchanged).unwrap();
                program.kernel(changed).unwrap();
                assert_eq!(
                    result_of(context, 0, launcher("sizes").unwrap().kernel()),
                    sizes
                );
            }
        },
    );
}

#[test]
fn the_verdict_on_a_specialized_program_is_cached() {
    let project = tunable(SOURCE);
    project.build().succeeds();
    let steps = [
        "--specialize=k WIDE=1",
        "--launcher=k:fill@tuned",
        "--launcher=k:size@tuned",
    ];
    let verdicts = |run: Run| {
        run.succeeds().says("fill: refused").says("size: granted");
    };
    verdicts(Run::of(project.probe(&steps).arg("--warm")));
    project.calls();
    verdicts(project.run(&steps));
    assert_eq!(project.count("source-build"), 0);
}

#[test]
fn specializing_anything_else_keeps_the_launcher() {
    let source = "#ifndef GROUP\n#define GROUP 2\n#endif\n#ifndef ITEM\n#define ITEM int\n#endif\n\
                  #ifdef INLINED\n#define HELPER static inline\n#else\n#define HELPER\n#endif\n\
                  HELPER int width(\n#if SHARED\nlocal int *scratch\n#else\nvoid\n#endif\n\
                  ) { return get_local_size(0); }\n\
                  kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void k(global ITEM *out) {\n\
                  #if SHARED\nlocal int scratch[1];\nint size = 100 + width(scratch);\n\
                  #else\nint size = width();\n#endif\nif (get_global_id(0) == 0) *out = size;\n}\n";
    Project::with_library(
        || tunable(source),
        |context, library, generated| {
            for (name, value, stored) in [
                ("INLINED", "1", 2),
                ("SHARED", "1", 102),
                ("ITEM", "signed int", 2),
                ("GROUP", "4", 4),
            ] {
                let program = specialize(library, name, value);
                let launcher = generated.binding("k", "k").launcher(&program).expect(name);
                let mut result = [0];
                // SAFETY: the kernel writes one `int` into a buffer of one, and we wait for it.
                unsafe {
                    let queue = CommandQueue::create(context, context.devices()[0], 0).unwrap();
                    let out =
                        Buffer::<i32>::create(context, CL_MEM_READ_WRITE, 1, null_mut()).unwrap();
                    launcher
                        .launch(&queue, 8, &[Arg::memory(&out)])
                        .expect(name);
                    queue
                        .enqueue_read_buffer(&out, CL_BLOCKING, 0, &mut result, &[])
                        .unwrap();
                }
                assert_eq!(result, [stored], "{name}");
            }
        },
    );
}

#[test]
fn a_launcher_takes_the_work_group_size_of_the_program_that_it_is_given() {
    let prepare = || {
        let project = Project::new(&[Oclgrind]);
        let (fixed, kernel) = (
            "__attribute__((reqd_work_group_size(4, 1, 1)))",
            "kernel void k(global int *out) {}\n",
        );
        project.file("kernels/fixed.cl", format!("{fixed} {kernel}"));
        project.file("kernels/free.cl", kernel);
        project
    };
    Project::with_library(prepare, |_, library, generated| {
        for (launcher, program, size) in
            [("fixed", "free", None), ("free", "fixed", Some([4, 1, 1]))]
        {
            let program = library.program(program).unwrap();
            let launcher = generated.binding(launcher, "k").launcher(&program).unwrap();
            assert_eq!(launcher.work_group_size(), size);
        }
    });
}
