//! Use through raw handles, as any other wrapper of OpenCL would, and from the `ocl` crate.

use std::fs;
use std::os::unix::fs::symlink;

use oclbuild_core::Environment;
use oclbuild_core::compile::opencl::loader_file;
use oclbuild_runtime::opencl3::kernel::{Kernel, create_kernel};
use oclbuild_runtime::{Origin, device};
use oclbuild_tests::Driver::{Oclgrind, Pocl};
use oclbuild_tests::{Project, Run, checkout, kernel_source, result_of};

fn project() -> Project {
    let project = Project::new(&[Oclgrind]);
    project.file("kernels/value.h", "#define VALUE 42\n");
    let head = "#include \"value.h\"\n#warning mind the gap\n";
    project.file(
        "kernels/k.cl",
        head.to_owned() + &kernel_source("k", "VALUE"),
    );
    project
}

#[test]
fn raw_handles_give_an_embedded_program() {
    Project::in_own_process(project, |bundle| {
        let context = device::context().unwrap();
        // SAFETY: `context` is alive.
        let library = unsafe { bundle.load_raw(context.get()) }.unwrap();
        let program = library.program("k").unwrap();
        let kernel = Kernel::new(create_kernel(program.as_raw(), c"k").unwrap());
        assert_eq!(result_of(&context, 0, &kernel), 42);
        assert_eq!(program.origin(), Origin::Embedded);

        assert!(program.source().unwrap().contains("#define VALUE 42"));
        assert!(program.binary().unwrap().starts_with(b"BC"));
        assert_eq!(program.build_log(), "");
        for is_cached in [false, true] {
            library.remove("made");
            let made = library
                .compile("made", &program.source().unwrap(), "")
                .unwrap();
            library.warm().unwrap();
            assert_eq!(matches!(made.origin(), Origin::Cache { .. }), is_cached);
            let log = made.build_log();
            assert!(log.contains("mind the gap"), "{log}");
        }
    });
}

#[test]
fn a_raw_handle_is_never_that_of_a_refused_binary() {
    let faulty = || {
        let mut project = project();
        project.build().succeeds();
        project.set("FAULTS", "binary-kernel=refuse");
        project
    };
    Project::with_library(faulty, |context, library, _| {
        let program = library.program("k").unwrap();
        assert_eq!(program.origin(), Origin::Embedded);
        let kernel = Kernel::new(create_kernel(program.as_raw(), c"k").unwrap());
        assert_eq!(result_of(context, 0, &kernel), 42);
    });
}

/// `ocl` checks types wherever it finds argument info, and programs rely on there being none.
#[test]
fn given_text_has_argument_info_only_on_request() {
    Project::in_own_process(
        || Project::new(&[Pocl]),
        |bundle| {
            let library = bundle.load(&device::context().unwrap()).unwrap();
            for (name, options) in [("plain", ""), ("asked", "-cl-kernel-arg-info")] {
                let program = library.compile(name, &kernel_source("k", 1), options);
                let info = program.unwrap().kernel("k").unwrap().get_arg_name(0);
                assert_eq!(info.is_ok(), name == "asked");
            }
        },
    );
}

#[test]
fn an_ocl_program_keeps_its_builders_and_can_use_launchers() {
    let mut project = Project::new(&[Oclgrind]);
    // `ocl` links to the loader by a name that only its development package installs.
    let loader = loader_file(&Environment::default()).unwrap();
    symlink(loader, project.outside("libOpenCL.so")).unwrap();
    project.set("LIBRARY_PATH", project.outside(""));
    project
        .application(&fs::read_to_string(checkout().join("tests/fixtures/ocl/main.rs")).unwrap());
    let manifest = fs::read_to_string(project.path("Cargo.toml")).unwrap();
    let with_ocl = "oclbuild-runtime\", features = [\"ocl\"] }\nocl = \"0.19\"";
    project.file(
        "Cargo.toml",
        manifest.replace("oclbuild-runtime\" }", with_ocl),
    );
    project.file(
        "kernels/add.cl",
        "kernel void add(global float *data, float amount) { data[get_global_id(0)] += amount; }\n",
    );
    project.cargo(&["build"]).succeeds();
    let run = Run::of(&mut project.command(project.executable("debug")));
    run.succeeds()
        .says("origin: Embedded")
        .says("[111.0, 111.0, 11.0, 11.0]");
}
