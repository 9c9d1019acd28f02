//! Typed bindings in real crates: what they launch, what they refuse, and how they read.

use std::fs;

use oclbuild_tests::{Driver, Project, Run, checkout};

fn fixture(name: &str) -> std::path::PathBuf {
    checkout().join("tests/fixtures/bindings").join(name)
}

/// A crate with the files of the fixture `name`.
fn project(name: &str, drivers: &[Driver]) -> Project {
    let project = Project::new(drivers);
    project.application("");
    let root = fixture(name);
    for entry in walkdir::WalkDir::new(&root) {
        let path = entry.unwrap().into_path();
        if path.is_file() {
            project.file(path.strip_prefix(&root).unwrap(), fs::read(&path).unwrap());
        }
    }
    project
}

fn generated(project: &Project) -> String {
    project.build().succeeds();
    fs::read_to_string(project.outside("out/oclbuild/kernels.rs")).unwrap()
}

fn launches_on(drivers: &[Driver]) {
    let project = project("launch", &[]);
    project.cargo(&["build"]).succeeds();
    for &driver in drivers {
        project.drivers(&[driver]);
        project.build().succeeds().never_says("typed launcher");
        let run = Run::of(&mut project.command(project.executable("debug")));
        run.succeeds().says("all launches agree");
        if matches!(driver, Driver::Pocl | Driver::Intel) {
            run.says("shared virtual memory agrees");
        }
    }
}

#[test]
fn every_kind_of_argument_arrives() {
    launches_on(&[Driver::Pocl, Driver::Rusticl, Driver::Oclgrind]);
}

#[test]
#[ignore = "needs Intel's runtime"]
fn every_kind_of_argument_arrives_on_intel() {
    launches_on(&[Driver::Intel]);
}

#[test]
fn misuse_does_not_compile() {
    let source = fs::read_to_string(fixture("misuse.rs")).unwrap();
    let project = project("launch", &[]);
    project.file("src/main.rs", &source);
    let run = project.cargo(&["build", "--message-format=short"]);
    run.fails();

    let marked = |(index, line): (usize, &str)| {
        Some(format!("{} E{}", index + 1, line.split_once("// E")?.1))
    };
    let reported = |line: &str| {
        let (place, rest) = line.strip_prefix("src/main.rs:")?.split_once(": error[")?;
        Some(format!(
            "{} {}",
            place.split_once(':')?.0,
            rest.split_once(']')?.0
        ))
    };
    let mut expected: Vec<String> = source.lines().enumerate().filter_map(marked).collect();
    let mut found: Vec<String> = run.stderr.lines().filter_map(reported).collect();
    expected.sort();
    found.sort();
    assert_eq!(found, expected, "{}", run.stderr);
}

#[test]
fn awkward_names_pass_the_strictest_lints_in_both_editions() {
    let project = project("names", &[]);
    let manifest = fs::read_to_string(project.path("Cargo.toml")).unwrap();
    for edition in ["2021", "2024"] {
        project.file("Cargo.toml", manifest.replace("2024", edition));
        project.cargo(&["clippy"]).succeeds().never_says("warning");
    }
}

#[test]
fn a_bundle_without_launchers_suits_a_crate_that_forbids_unsafe_code() {
    let project = project("launch", &[Driver::Oclgrind]);
    let settings = fs::read_to_string(project.path("oclbuild.toml")).unwrap();
    project.file("oclbuild.toml", format!("launchers = false\n{settings}"));
    project.file(
        "src/main.rs",
        r#"#![forbid(unsafe_code)]
        #![deny(warnings)]
        mod kernels { oclbuild_runtime::include_kernels!(); }
        fn main() -> oclbuild_runtime::Result<()> {
            let library = kernels::BUNDLE.load(&oclbuild_runtime::device::context()?)?;
            library.kernel("scale")?;
            println!("groups of {}", kernels::GROUP);
            Ok(())
        }"#,
    );
    project.cargo(&["run"]).succeeds().says("groups of 4");
}

#[test]
fn comments_stay_text() {
    let project = project("names", &[]);
    // Only a library has doctests.
    fs::rename(project.path("src/main.rs"), project.path("src/lib.rs")).unwrap();
    project
        .cargo(&["test", "--doc"])
        .succeeds()
        .says("running 0 tests");
    project
        .cargo(&["doc", "--no-deps", "--document-private-items"])
        .succeeds()
        .never_says("warning");
}

/// To accept a change, run the test with `BLESS=1`.
#[test]
fn text_is_pinned_and_needs_no_driver() {
    let project = project("launch", &[]);
    for other in ["kernels/arguments.cl", "kernels/stamp.cl"] {
        fs::remove_file(project.path(other)).unwrap();
    }
    project.file(
        "oclbuild.toml",
        "exclude = [\"kernels/fill.cl\"]\n[defines]\nGROUP = 4\n",
    );
    let text = generated(&project);
    assert_eq!(generated(project.drivers(&[Driver::Oclgrind])), text);

    // What comes before is the bundle.
    let bindings = &text[text.find("#[allow(unused_imports)]").unwrap()..];
    if std::env::var_os("BLESS").is_some() {
        fs::write(fixture("physics.snapshot"), bindings).unwrap();
    }
    assert_eq!(
        bindings,
        fs::read_to_string(fixture("physics.snapshot")).unwrap()
    );
}
