//! Use through raw handles, as any other wrapper of OpenCL would.

use oclbuild_runtime::opencl3::kernel::{Kernel, create_kernel};
use oclbuild_runtime::{Origin, device};
use oclbuild_tests::Driver::Oclgrind;
use oclbuild_tests::{Project, kernel_source, result_of};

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
