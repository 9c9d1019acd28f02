//! Contexts, threads, and programs made at run time.

use std::assert_matches;
use std::ptr::null_mut;
use std::{fs, thread};

use oclbuild_runtime::device::{self, Version};
use oclbuild_runtime::opencl3::context::Context;
use oclbuild_runtime::opencl3::device::{CL_DEVICE_TYPE_ALL, get_all_devices};
use oclbuild_runtime::{Bundle, Error, Library, Miss, Origin, Program};
use oclbuild_tests::Driver::{Oclgrind, Pocl};
use oclbuild_tests::{Driver, Project, kernel_source, result_of};

fn project(driver: Driver) -> Project {
    let project = Project::new(&[driver]);
    project.file("kernels/lib/value.h", "#pragma once\n#define VALUE 40\n");
    project.file(
        "kernels/echo.cl",
        "kernel void echo(global int *out, int x) { out[0] = x; }\n",
    );
    project.file(
        "kernels/k.cl",
        "#ifndef N\n#define N 7\n#endif\n".to_owned() + &kernel_source("k", "N"),
    );
    project
}

fn calls(step: &str) -> usize {
    fs::read_to_string(std::env::var("FAULT_CALLS").unwrap())
        .unwrap()
        .lines()
        .filter(|it| *it == step)
        .count()
}

#[test]
fn contexts_are_retained_and_released() {
    Project::in_own_process(
        || project(Pocl),
        |bundle| {
            for _ in 0..100 {
                let context = device::context().unwrap();
                let before = context.reference_count().unwrap();
                let library = bundle.load(&context).unwrap();
                assert_eq!(context.reference_count().unwrap(), before + 1);
                let kernel = library.kernel("k").unwrap();
                drop((library, kernel));
                assert_eq!(context.reference_count().unwrap(), before);
            }
            let library = bundle.load(&device::context().unwrap()).unwrap();
            let program = library.program("k").unwrap();
            drop(library);
            assert_eq!(program.kernel("k").unwrap().function_name().unwrap(), "k");
        },
    );
}

#[test]
fn threads_share_programs_and_own_their_kernels() {
    fn is_shareable<T: Send + Sync>() {}
    is_shareable::<(Library, Program, Error)>();
    Project::in_own_process(
        || project(Pocl),
        |bundle| {
            let context = device::context().unwrap();
            let library = bundle.load(&context).unwrap();
            assert_eq!(
                calls("binary-create"),
                0,
                "loading a bundle loads no program"
            );
            let barrier = std::sync::Barrier::new(16);
            thread::scope(|scope| {
                for number in 0..16 {
                    let (library, barrier, context) = (&library, &barrier, &context);
                    scope.spawn(move || {
                        barrier.wait();
                        if number % 4 == 0 {
                            library.preload().unwrap();
                        }
                        library
                            .compile("made", &kernel_source("made", 1), "")
                            .unwrap();
                        let kernel = library.kernel("echo").unwrap();
                        // SAFETY: the second argument is an `int`.
                        unsafe { kernel.set_arg(1, &number) }.unwrap();
                        barrier.wait();
                        assert_eq!(result_of(context, 0, &kernel), number);
                    });
                }
            });
            assert_eq!((calls("binary-create"), calls("source-build")), (2, 1));
        },
    );
}

fn two_devices(selector: &str) -> Project {
    let mut project = project(Pocl);
    project
        .set("POCL_DEVICES", "pthread basic")
        .set("OCLBUILD_DEVICE", selector);
    project
}

fn context_of_all() -> Context {
    Context::from_devices(
        &get_all_devices(CL_DEVICE_TYPE_ALL).unwrap(),
        &[],
        None,
        null_mut(),
    )
    .unwrap()
}

#[test]
fn a_context_of_two_devices_gets_both_binaries() {
    Project::in_own_process(
        || two_devices(""),
        |bundle| {
            let context = context_of_all();
            let program = bundle.load(&context).unwrap().program("k").unwrap();
            assert_eq!(program.origin(), Origin::Embedded);
            assert_eq!(
                [0, 1].map(|it| result_of(&context, it, &program.kernel("k").unwrap())),
                [7, 7]
            );
        },
    );
}

#[test]
fn two_devices_of_which_one_has_a_binary() {
    Project::in_own_process(
        || two_devices("0:1"),
        |bundle| {
            let context = context_of_all();
            let run = |library: Library, devices: &[usize]| {
                let program = library.program("k").unwrap();
                devices.iter().for_each(|&it| {
                    assert_eq!(result_of(&context, it, &program.kernel("k").unwrap()), 7)
                });
                program.origin()
            };
            let both = run(bundle.load(&context).unwrap(), &[0, 1]);
            assert!(
                matches!(
                    both,
                    Origin::Source {
                        embedded: Miss::OtherDevice(_),
                        ..
                    }
                ),
                "{both}"
            );
            assert_eq!(
                run(
                    bundle.load_for(&context, context.devices()[1]).unwrap(),
                    &[1]
                ),
                Origin::Embedded
            );
            assert_matches!(
                run(
                    bundle.load_for(&context, context.devices()[0]).unwrap(),
                    &[0]
                ),
                Origin::Source { .. }
            );
            assert_eq!(bundle.load(&context).unwrap().warm().unwrap(), 2);
            assert_matches!(
                run(bundle.load(&context).unwrap(), &[0, 1]),
                Origin::Cache { .. }
            );
            let alone = device::context().unwrap();
            assert_matches!(
                bundle.load_for(&alone, context.devices()[0]),
                Err(Error::NoDevice(_))
            );
        },
    );
}

#[test]
fn programs_made_at_run_time_are_cached_listed_and_dropped() {
    Project::in_own_process(
        || project(Oclgrind),
        |bundle| {
            let context = device::context().unwrap();
            let source = "#include \"lib/value.h\"\n#include <lib/../lib/value.h>\n".to_owned()
                + &kernel_source("made", "VALUE + M");
            let start = |options| {
                let library = bundle.load(&context).unwrap();
                let origin = library.compile("mine", &source, options).unwrap().origin();
                (
                    result_of(&context, 0, &library.kernel("made").unwrap()),
                    matches!(origin, Origin::Cache { .. }),
                )
            };
            assert_eq!(
                ["-DM=2", "-DM=2", "-DM=3"].map(start),
                [(42, false), (42, true), (43, false)]
            );

            let library = bundle.load(&context).unwrap();
            library.compile("mine", &source, "-DM=2").unwrap();
            library
                .compile("mine", &kernel_source("made", 5), "")
                .unwrap();
            let kernel = library.kernel("made").unwrap();
            assert!(library.program_names().eq(["echo", "k", "mine"]));
            assert_eq!(
                [
                    library.remove("mine"),
                    library.remove("mine"),
                    library.remove("k")
                ],
                [true, false, false]
            );
            assert_matches!(library.program("mine"), Err(Error::UnknownProgram { .. }));
            assert_eq!(result_of(&context, 0, &kernel), 5);

            assert_matches!(library.compile("k", "", ""), Err(Error::NameTaken(_)));
            assert_eq!(
                library
                    .compile("empty", "", "")
                    .unwrap()
                    .kernel_names()
                    .count(),
                0
            );
            assert!(
                matches!(library.compile("nul", "\n\0", ""), Err(Error::Source(it)) if it.at.line == 2)
            );
            assert_matches!(library.compile("nul", "", "\0"), Err(Error::Build { .. }));
            let Err(Error::Build { log, error, .. }) =
                library.compile("bad", "#include \"lib/value.h\"\nint x = ;", "")
            else {
                panic!("it must not compile");
            };
            assert!(
                log.contains("<bad>:2:") && error.code_name() == "CL_BUILD_PROGRAM_FAILURE",
                "{log}"
            );
            library.compile("twin", &kernel_source("k", 1), "").unwrap();
            assert!(
                matches!(library.kernel("k"), Err(Error::AmbiguousKernel { programs, .. }) if programs == ["k", "twin"])
            );
        },
    );
}

#[test]
fn a_program_that_reads_other_files_is_not_cached() {
    Project::in_own_process(
        || project(Oclgrind),
        |_| {
            let context = device::context().unwrap();
            let library = Bundle::EMPTY.load(&context).unwrap();
            let folder = std::env::current_dir().unwrap();
            for (prelude, options) in [
                (
                    "#include \"outside.h\"\n",
                    format!("-I {}", folder.display()),
                ),
                (
                    "#define NAME <outside.h>\n#include NAME\n",
                    format!("-I {}", folder.display()),
                ),
                ("", format!("-include {}/outside.h", folder.display())),
            ] {
                for value in [1, 2] {
                    fs::write("outside.h", format!("#define OUTSIDE {value}\n")).unwrap();
                    let program = library
                        .compile(
                            "open",
                            &(prelude.to_owned() + &kernel_source("open", "OUTSIDE")),
                            &options,
                        )
                        .unwrap();
                    assert_eq!(
                        result_of(&context, 0, &program.kernel("open").unwrap()),
                        value
                    );
                    assert_matches!(
                        program.origin(),
                        Origin::Source {
                            cache: Miss::ReadsFiles,
                            ..
                        }
                    );
                }
            }
            assert_eq!((library.warm().unwrap(), calls("fetch")), (0, 0));
        },
    );
}

#[test]
fn an_embedded_program_takes_further_defines() {
    let prepare = || {
        let project = project(Oclgrind);
        let prelude = "#ifdef OTHER\n#define HEADER \"gone.h\"\n#else\n#define HEADER \"lib/value.h\"\n#endif\n#include HEADER\n";
        project.file(
            "kernels/computed.cl",
            prelude.to_owned() + &kernel_source("computed", "VALUE + STEP"),
        );
        project.file(
            "oclbuild.toml",
            "[[program]]\nname = 'computed'\ndefines = { STEP = 1 }\n",
        );
        project
    };
    Project::in_own_process(prepare, |bundle| {
        let context = device::context().unwrap();
        let start = |(base, name, value): (&str, &str, i32)| {
            let library = bundle.load(&context).unwrap();
            let program = library.specialize("tuned", base, [(name, value)]).unwrap();
            library
                .kernel(base)
                .expect("the base program still owns the name");
            let origin = program.origin().to_string();
            format!(
                "{} {}",
                result_of(&context, 0, &program.kernel(base).unwrap()),
                origin.split(' ').next().unwrap()
            )
        };
        let starts = [
            ("k", "N", 8),
            ("k", "N", 8),
            ("k", "N", 9),
            ("computed", "STEP", 2),
            ("computed", "STEP", 1),
        ];
        assert_eq!(
            starts.map(start),
            [
                "8 Source",
                "8 Cache",
                "9 Source",
                "42 Source",
                "41 Embedded"
            ]
        );
        let library = bundle.load(&context).unwrap();
        for (name, value, cause) in [
            ("OTHER", "1", "decides which files"),
            ("STEP", "1\n#error", "one line"),
        ] {
            let error = library
                .specialize("tuned", "computed", [(name, value)])
                .unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    });
}

#[test]
fn devices_say_what_they_support() {
    let prepare = || {
        let project = project(Oclgrind);
        project.drivers(&[Oclgrind, Pocl]);
        project
    };
    Project::in_own_process(prepare, |_| {
        let (new, old) = (
            device::select("pocl").unwrap(),
            device::select("Oclgrind").unwrap(),
        );
        assert_eq!(device::select("").unwrap().id(), new.id());
        let versions = |device| {
            device::opencl_c_versions(device)
                .unwrap()
                .iter()
                .map(Version::to_string)
                .collect::<Vec<_>>()
        };
        assert_eq!(versions(old), ["1.0", "1.1", "1.2"]);
        assert_eq!(versions(new), ["1.0", "1.1", "1.2", "3.0"]);
        assert_eq!(
            [old, new].map(|it| device::platform_version(it).unwrap()),
            [Version::new(1, 2), Version::new(3, 0)]
        );
        let supports = |name| device::supports(new, name).unwrap();
        assert_eq!(
            ["cl_khr_fp64", "__opencl_c_images", "cl_khr_fp6"].map(supports),
            [true, true, false]
        );
    });
}
