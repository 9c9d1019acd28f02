//! The formats of `oclbuild check` that editors read.

use cargo_metadata::diagnostic::{DiagnosticLevel, DiagnosticSpan};
use cargo_metadata::{CompilerMessage, Message, Metadata};
use oclbuild_tests::Driver::Oclgrind;
use oclbuild_tests::{Project, Run, built};

/// The line of `kernels/lib/a b.h` with a mistake, after a character of two bytes.
const FAULTY: &str = "int f(void) { return /* é */ nope; }";

fn faulty() -> Project {
    let project = Project::new(&[Oclgrind]);
    project
        .file(
            "Cargo.toml",
            "[package]\nname = \"app\"\nedition = \"2024\"\n[workspace]\n",
        )
        .file(
            "build.rs",
            "fn main() {\n    // oclbuild::compile(\"kernels\")\n}\n",
        )
        .file("src/main.rs", "fn main() {\n    let _: u8 = \"\";\n}\n")
        .file("kernels/lib/a b.h", format!("\r\n{FAULTY}\r\n"))
        .file(
            "kernels/one.cl",
            "#include \"lib/a b.h\"\nkernel void one(void) {}\n",
        )
        .file(
            "kernels/two.cl",
            "#warning mind this\nkernel void two(void) {}\n",
        );
    project
}

/// Runs `oclbuild check --message-format json` with further `arguments`, where it can find Cargo.
fn check(project: &Project, arguments: &[&str]) -> Run {
    let cargo = project.cargo_command(&[]);
    let mut command = project.command(built("oclbuild"));
    command.envs(cargo.get_envs().filter_map(|(name, it)| Some((name, it?))));
    command.env("CARGO", env!("CARGO"));
    Run::of(
        command
            .args(["check", "--message-format", "json"])
            .args(arguments),
    )
}

/// The compiler's messages in the output of `run`, all of which must be Cargo's JSON.
fn messages(run: &Run) -> Vec<CompilerMessage> {
    let read = |message: std::io::Result<Message>| match message.unwrap() {
        Message::CompilerMessage(it) => Some(it),
        Message::TextLine(line) => panic!("this is no message of Cargo: {line}"),
        _ => None,
    };
    Message::parse_stream(run.stdout.as_bytes())
        .filter_map(read)
        .collect()
}

fn place(span: &DiagnosticSpan) -> (&str, usize, usize, usize) {
    let file = span.file_name.rsplit('/').next().unwrap();
    (file, span.line_start, span.column_start, span.column_end)
}

#[test]
fn short_lines_name_the_file_from_the_working_folder() {
    let project = faulty();
    let expected = "kernels/two.cl:1:2: warning: mind this\n\
                    kernels/lib/a b.h:2:30: error: use of undeclared identifier 'nope'\n";
    let run = project.cli("check --message-format short");
    assert_eq!((&*run.exits(1).stdout, &*run.stderr), (expected, ""));
    let mut above = project.cli_command("check crate --message-format short");
    let run = Run::of(above.current_dir(project.outside("")));
    assert_eq!(run.stdout, expected.replace("kernels/", "crate/kernels/"));
    assert_eq!(project.cli("check --json").json()["exit_code"], 1);
}

#[test]
fn faults_that_need_no_driver_have_their_place_too() {
    let project = faulty();
    project.drivers(&[]);
    let short = |code| {
        project
            .cli("check --message-format short")
            .exits(code)
            .stdout
            .clone()
    };
    assert!(short(4).starts_with("oclbuild: error: "));
    let [message] = messages(check(&project, &[]).exits(4)).try_into().unwrap();
    assert_eq!(place(&message.message.spans[0]).0, "build.rs");
    project.file("kernels/two.cl", "\n  #include \"lost.h\"\n");
    assert!(short(1).starts_with("kernels/two.cl:2:3: error: cannot find the include"));
    project.file("oclbuild.toml", "# é\nstd = 'CL'\n");
    assert!(
        short(1).starts_with("oclbuild.toml:2:7: error: "),
        "{}",
        short(1)
    );
}

#[test]
fn json_is_what_cargo_would_print_for_the_package() {
    let project = faulty();
    let run = check(&project, &[]);
    run.exits(1)
        .says("{\"reason\":\"build-finished\",\"success\":false}\n");
    let [warning, error] = messages(&run).try_into().unwrap();
    assert_eq!(warning.message.level, DiagnosticLevel::Warning);
    assert_eq!(error.message.level, DiagnosticLevel::Error);
    assert_eq!(error.message.message, "use of undeclared identifier 'nope'");
    assert!(error.message.rendered.unwrap().contains(FAULTY));
    let notes = &error.message.children;
    assert_eq!(notes[0].message, "included from kernels/one.cl:1");

    let [kernel, script, link] = error.message.spans.try_into().unwrap();
    assert_eq!(
        (place(&kernel), kernel.is_primary),
        (("a b.h", 2, 30, 34), true)
    );
    assert_eq!(
        (place(&script), script.is_primary),
        (("build.rs", 2, 5, 36), true)
    );
    assert_eq!((place(&link), link.is_primary), (place(&kernel), false));
    let text = std::fs::read(&kernel.file_name).unwrap();
    assert_eq!(
        &text[kernel.byte_start as usize..kernel.byte_end as usize],
        b"nope"
    );

    let metadata = project.cargo(&["metadata", "--no-deps", "--format-version=1"]);
    let metadata: Metadata = serde_json::from_str(&metadata.stdout).unwrap();
    assert_eq!(error.package_id, metadata.packages[0].id);
    assert!(error.target.is_custom_build());
}

#[test]
fn one_command_gives_the_errors_of_rust_and_of_the_kernels() {
    let project = faulty();
    let cargo = ["--", env!("CARGO"), "check", "--message-format=json"];
    let files = || {
        let all = messages(check(&project, &cargo).exits(1));
        let spans = all.iter().filter_map(|it| it.message.spans.first());
        Vec::from_iter(spans.map(|it| place(it).0.to_owned()))
    };
    assert_eq!(files(), ["main.rs", "two.cl", "a b.h"]);
    project.file("kernels/lib/a b.h", "");
    assert_eq!(files(), ["main.rs", "two.cl"]);
    project.file("src/main.rs", "fn main() {}\n");
    check(&project, &cargo).exits(0);
    check(&project, &["--", "no-such-command"])
        .exits(2)
        .says("cannot run no-such-command");
}
