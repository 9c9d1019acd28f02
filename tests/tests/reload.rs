//! After `reload`, no way to a program leads to its old code. One Cargo build serves for all.

use oclbuild_tests::Driver::Oclgrind;
use oclbuild_tests::{Project, Run};

const SCRIPT: &str = r#"
fn main() -> oclbuild::Result<()> {
    let program = oclbuild::Program::new("halves").define("OWN", 2.0_f64);
    oclbuild::Build::new().dir("kernels").define("SHARED", 2.0_f32).program(program).compile()
}"#;

const MAIN: &str = r##"
use oclbuild_runtime::opencl3::{command_queue::CommandQueue, kernel::ExecuteKernel, memory::Buffer};
use oclbuild_runtime::{Program, Result};

mod kernels { oclbuild_runtime::include_kernels!(); }

fn main() -> Result<()> {
    let context = oclbuild_runtime::device::context()?;
    let library = kernels::BUNDLE.load(&context)?;
    let show = |what: &str, program: Program| unsafe {
        let queue = CommandQueue::create_default(&context, 0).unwrap();
        let buffer = Buffer::<i32>::create(&context, 1, 1, std::ptr::null_mut()).unwrap();
        let (kernel, mut result) = (program.kernel("k").unwrap(), [0]);
        ExecuteKernel::new(&kernel).set_arg(&buffer).set_global_work_size(1).enqueue_nd_range(&queue).unwrap();
        queue.enqueue_read_buffer(&buffer, 1, 0, &mut result, &[]).unwrap();
        println!("{what}: {}", result[0]);
    };
    let edit = |path: &str, old: &str, new: &str| {
        std::fs::write(path, std::fs::read_to_string(path).unwrap().replace(old, new)).unwrap();
    };
    show("floats", library.program("halves")?);
    show("before", library.specialize("existing", "k", [("EXTRA", 1)])?);

    edit("kernels/k.cl", "100", "200");
    library.reload()?;
    show("existing", library.program("existing")?);
    show("repeated", library.specialize("existing", "k", [("EXTRA", 1)])?);
    show("fresh", library.specialize("fresh", "k", [("EXTRA", 2)])?);
    kernels::k::K::new(&library.program("fresh")?)?;
    library.remove("k");
    show("removed", library.program("k")?);

    edit("oclbuild.toml", "LIMIT = 10", "LIMIT = 20");
    println!("constant: {:?}", library.reload());
    show("kept", library.program("k")?);
    edit("oclbuild.toml", "LIMIT = 20", "LIMIT = 10");

    // Only the device can tell that this changes the signature.
    edit("kernels/k.cl", "#ifdef NEVER", "#ifdef WIDE");
    let launcher = library.reload().and_then(|_| kernels::k::Fill::new(&library));
    println!("contradicted: {:?}", launcher.map(drop));
    Ok(())
}"##;

const SOURCE: &str = "\
#ifndef EXTRA
#define EXTRA 0
#endif
#ifdef NEVER
typedef long cell;
#else
typedef char cell;
#endif
kernel void k(global int *out) { *out = 100 + LIMIT + EXTRA; }
kernel void fill(global cell *cells) {}
";

#[test]
fn a_reload_reaches_every_program_and_spares_what_rust_holds() {
    let mut project = Project::new(&[Oclgrind]);
    let halves = "kernel void k(global int *out) { *out = 1 / SHARED * 100 + 1 / OWN * 10; }\n";
    project
        .driver_options("-DWIDE")
        .application(MAIN)
        .file("build.rs", SCRIPT)
        .file("oclbuild.toml", "reload = true\n[defines]\nLIMIT = 10\n")
        .file("kernels/k.cl", SOURCE)
        .file("kernels/halves.cl", halves);
    project.cargo(&["build"]).succeeds();
    let run = Run::of(&mut project.command(project.executable("debug")));
    run.succeeds()
        .says("floats: 55\nbefore: 111\nexisting: 211\nrepeated: 211\nfresh: 212\nremoved: 210\n")
        .says("kept: 210\n");
    for (step, named) in [("constant", "LIMIT"), ("contradicted", "cell")] {
        let (_, error) = run
            .stdout
            .split_once(&format!("{step}: Err("))
            .expect(&run.stdout);
        assert!(error.lines().next().unwrap().contains(named), "{error}");
    }
}
