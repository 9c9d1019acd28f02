//! Preparation in the background, and helper processes.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use oclbuild_tests::Driver::{self, Oclgrind, Pocl};
use oclbuild_tests::{Project, Run, kernel_source, wait_until};

/// Four programs with no binary, `k0` to `k3`, whose kernels store their number.
fn unbuilt(driver: Driver) -> Project {
    let mut project = Project::new(&[driver]);
    for n in 0..4 {
        project.file(
            format!("kernels/k{n}.cl"),
            kernel_source(&format!("k{n}"), n),
        );
    }
    let temporary = project.outside("home");
    project
        .set("TMPDIR", temporary)
        .set("OCLBUILD_PRECOMPILE", "never");
    project.build().succeeds();
    project
}

#[test]
fn everything_is_prepared_once_with_or_without_helpers() {
    for helpers in [&[][..], &["--helpers"]] {
        let project = unbuilt(Oclgrind);
        let steps = [
            helpers,
            &[
                "--to-compile",
                "--prepare",
                "k3",
                "k0",
                "--wait",
                "--to-compile",
            ],
        ]
        .concat();
        let run = project.run(&steps);
        run.succeeds()
            .says("to compile: k0 k1 k2 k3\n")
            .says("k3 = 3 from Source");
        run.says("4 of 4, 100%\nto compile: \n");
        assert_eq!(project.count("source-build"), 4);
        project
            .run(&["--to-compile", "k2"])
            .says("to compile: \nk2 = 2 from Cache");
    }
}

#[test]
fn a_list_is_prepared_and_its_first_error_is_reported() {
    let project = unbuilt(Oclgrind);
    project
        .run(&["--prepare=k1", "--wait", "--to-compile"])
        .says("1 of 1, 100%\nto compile: k0 k2 k3\n");
    project.run(&["--prepare=k9"]).fails().says("k9");
    project
        .file("kernels/k2.cl", kernel_source("k2", "oops"))
        .build()
        .succeeds();
    project
        .run(&["--helpers", "--prepare", "--wait"])
        .fails()
        .says("4 of 4")
        .says("k2.cl:1");
}

#[test]
fn a_crash_or_a_hang_in_a_helper_is_an_error() {
    let mut project = unbuilt(Oclgrind);
    project.set("FAULTS", "source-build=abort");
    project
        .run(&["--helpers", "k1"])
        .fails()
        .says("the driver crashed");
    project
        .set("FAULTS", "source-build=hang")
        .set("OCLBUILD_TIMEOUT", "1");
    project.run(&["--helpers", "k1"]).fails().says("timed out");
    project.unset("FAULTS").set("OCLBUILD_TIMEOUT", "0");
    project.run(&["--helpers", "k1"]).says("k1 = 1");
    assert_eq!(project.processes(), [""; 0]);
}

#[test]
fn work_goes_on_in_process_where_helpers_cannot_start() {
    for (name, value) in [("TMPDIR", "missing/folder"), ("FAULT_EXCLUSIVE", "context")] {
        let mut project = unbuilt(Oclgrind);
        let path = project.outside(value);
        let run = project
            .set(name, path)
            .run(&["--helpers", "k1", "--prepare", "--wait", "k2"]);
        run.succeeds().says("k1 = 1").says("4 of 4").says("k2 = 2");
        assert_eq!(project.count("source-build"), 4);
    }
}

#[test]
fn a_helper_that_died_while_idle_is_not_blamed_on_the_next_program() {
    let project = unbuilt(Oclgrind);
    let mut command = project.probe(&["--helpers", "k0", "--pause", "k1"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.next().unwrap().unwrap().starts_with("k0 = 0"));

    let mut helpers = project.processes();
    helpers.retain(|it| *it != child.id().to_string());
    assert_eq!(helpers.len(), 1);
    Run::of(Command::new("sh").args(["-c", "kill -9 $0", &helpers[0]])).succeeds();
    drop(child.stdin.take());
    assert!(child.wait().unwrap().success());
    assert!(lines.next().unwrap().unwrap().starts_with("k1 = 1"));
}

const PLUG_IN: &str = r#"
oclbuild_runtime::enable_helpers!();

#[unsafe(no_mangle)]
extern "C" fn run() {
    let context = oclbuild_runtime::device::context().unwrap();
    let library = oclbuild_runtime::Bundle::EMPTY.load(&context).unwrap();
    let program = library.compile("p", "kernel void k(global int *a) {}", "").unwrap();
    println!("{}", program.origin());
}
"#;

/// Leaves a letter in a file each time that it starts, and calls the plug-in.
const HOST: &str = r#"
use std::ffi::{CString, c_char, c_void};
use std::io::Write;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: i32) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<extern "C" fn()>;
}

fn main() {
    let starts = std::env::var("STARTS").unwrap();
    let file = std::fs::File::options().append(true).create(true).open(starts);
    file.unwrap().write_all(b"x").unwrap();
    let path = std::env::current_exe().unwrap().with_file_name("libplug_in.so");
    let path = CString::new(path.to_str().unwrap()).unwrap();
    let run = unsafe { dlsym(dlopen(path.as_ptr(), 2), c"run".as_ptr()) };
    run.unwrap()();
}
"#;

#[test]
fn a_plug_in_never_starts_its_host_as_a_helper() {
    let mut project = Project::new(&[Oclgrind]);
    project.application(HOST).file("src/lib.rs", PLUG_IN);
    fs::remove_file(project.path("build.rs")).unwrap();
    let manifest = fs::read_to_string(project.path("Cargo.toml")).unwrap();
    let library = "[lib]\nname = 'plug_in'\ncrate-type = ['cdylib']\n";
    project.file("Cargo.toml", manifest + library);
    project.cargo(&["build"]).succeeds();

    let starts = project.outside("starts");
    project.set("STARTS", &starts);
    Run::of(&mut project.command(project.executable("debug")))
        .succeeds()
        .says("Source (embedded: made at run time");
    assert_eq!(fs::read_to_string(starts).unwrap(), "x");
}

#[test]
fn an_end_in_the_middle_leaves_no_process_and_no_damage() {
    for end in ["--cancel", "--exit", "kill"] {
        let mut project = unbuilt(Oclgrind);
        project.run(&["k0"]).succeeds();
        project.calls();
        project.set("FAULTS", "source-build=hang");
        let mut command =
            project.probe(&["--helpers", "k0", "--prepare", "--pause", end, "--pause"]);
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        wait_until("a helper compiles", || project.count("source-build") > 0);
        let mut input = child.stdin.take().unwrap();
        match end {
            "kill" => child.kill().unwrap(),
            _ => input.write_all(b"\n").unwrap(),
        }
        if end == "--cancel" {
            wait_until("only the application is left", || {
                project.processes().len() == 1
            });
            drop(input);
        }
        assert_eq!(child.wait().unwrap().success(), end != "kill");
        wait_until("no helper is left", || project.processes().is_empty());
        let run = project
            .unset("FAULTS")
            .run(&["k0", "--prepare", "--wait", "k3"]);
        run.says("k0 = 0 from Cache")
            .says("k3 = 3 from Source")
            .never_says("damaged")
            .never_says("crashed");
    }
}

#[test]
fn an_exit_while_this_process_compiles_is_orderly() {
    for _ in 0..3 {
        let project = unbuilt(Pocl);
        let mut child = project
            .probe(&["--prepare", "--pause"])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        wait_until("it compiles", || project.count("source-build") > 0);
        drop(child.stdin.take());
        assert!(child.wait().unwrap().success());
    }
}

#[test]
fn helpers_fill_the_cache_on_pocl_while_the_application_idles() {
    let project = unbuilt(Pocl);
    let mut child = project
        .probe(&["--helpers", "k1", "--pause"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("the binary is stored", || {
        !project.cache_files("bin").is_empty()
    });
    drop(child.stdin.take());
    assert!(child.wait().unwrap().success());
    project.run(&["k1"]).says("k1 = 1 from Cache");
}
