//! `oclbuild init`, on new crates and on crates that have parts of their own.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use oclbuild_tests::Driver::Oclgrind;
use oclbuild_tests::{Project, checkout};

const GIT: &str = "init --git https://example.invalid/oclbuild";

/// Every file of the crate, with its contents.
fn snapshot(project: &Project) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = walkdir::WalkDir::new(project.path(""))
        .into_iter()
        .flatten();
    let files = entries.filter_map(|it| Some((it.path().into(), fs::read(it.path()).ok()?)));
    files.collect()
}

fn text(project: &Project, file: &str) -> String {
    fs::read_to_string(project.path(file)).unwrap()
}

fn with_manifest(manifest: &str) -> Project {
    let project = Project::new(&[]);
    project
        .file("Cargo.toml", manifest)
        .file("src/main.rs", "fn main() {}\n");
    project
}

#[test]
fn a_new_crate_builds_and_a_second_run_changes_nothing() {
    let project = Project::new(&[Oclgrind]);
    fs::remove_dir(project.path("kernels")).unwrap();
    project
        .cargo(&["init", "--vcs=none", "--name=t-init"])
        .succeeds();
    let mut init = project.cli_command("init --path");
    oclbuild_tests::Run::of(init.arg(checkout())).exits(0);
    let after = snapshot(&project);
    project
        .cli("init")
        .exits(0)
        .never_says("added")
        .never_says("created");
    assert_eq!(snapshot(&project), after);

    project.file(
        "Cargo.lock",
        fs::read(checkout().join("Cargo.lock")).unwrap(),
    );
    project.cargo(&["build"]).succeeds().never_says("warning");
    let body = "let context = oclbuild_runtime::device::context().unwrap();\n\
                let library = kernels::BUNDLE.load(&context).unwrap();\n\
                kernels::blas::Saxpy::new(&library).unwrap();\n\
                println!(\"{:?}\", library.program(\"blas\").unwrap().origin());";
    let main = text(&project, "src/main.rs").replace("println!(\"Hello, world!\");", body);
    project
        .file("src/main.rs", main)
        .cargo(&["run"])
        .succeeds()
        .says("Embedded");
}

#[test]
fn comments_layout_and_line_ends_survive() {
    let before = "# Mine.\n[package]\nname   = 'app' # short\n\n[dependencies]\nlog  = \"0.4\"  # why\n\n\
                  # Last.\n[features]\n";
    let source = "{ git = \"https://example.invalid/oclbuild\", rev = \"abc\" }";
    let after = before.replace("# why\n", &format!("# why\noclbuild-runtime = {source}\n"));
    let after = after + &format!("\n[build-dependencies]\noclbuild = {source}\n");
    for (mark, end) in [("", "\n"), ("\u{feff}", "\r\n")] {
        let saved = |text: &str| mark.to_owned() + &text.replace('\n', end);
        let project = with_manifest(&saved(before));
        project.file(
            "src/lib.rs",
            saved("pub fn a() {}\n\n#[cfg(test)]\nmod tests {}\n"),
        );
        project.cli(&format!("{GIT} --rev abc")).exits(0);
        assert_eq!(text(&project, "Cargo.toml"), saved(&after));
        let library = "pub fn a() {}\n\n/// The OpenCL kernels, as the build script has compiled them.\n\
                       pub mod kernels {\n    oclbuild_runtime::include_kernels!();\n}\n\n#[cfg(test)]\nmod tests {}\n";
        assert_eq!(text(&project, "src/lib.rs"), saved(library));
        assert_eq!(text(&project, "src/main.rs"), "fn main() {}\n");
    }
}

#[test]
fn what_cannot_be_added_is_spelled_out() {
    let project = with_manifest("[package]\nname = 'app'\nbuild = 'make.rs'\n");
    let (script, main) = (
        "fn main() {}\n",
        "#![forbid(unsafe_code)]\nmod kernels;\nfn main() {}\n",
    );
    project
        .file("make.rs", script)
        .file("src/main.rs", main)
        .file("src/cl/old.cl", "");
    project
        .cli(GIT)
        .exits(0)
        .says("make.rs: unchanged; add this to its `main`:\n\n    oclbuild::compile(\"kernels\").expect(")
        .says("add this under another name")
        .says("oclbuild_runtime::include_kernels!();")
        .says("dirs = [\"kernels\", \"src/cl\"]")
        .says("launchers = false");
    assert_eq!(
        [text(&project, "make.rs"), text(&project, "src/main.rs")],
        [script, main]
    );
    assert!(!project.path("build.rs").exists());
}

#[test]
fn a_refusal_writes_nothing() {
    for (manifest, line, code, cause) in [
        ("[package]\nname = 'app'\n", "init", 2, "give --path"),
        (
            "[package]\nname = 'app'\n",
            "init --path src",
            3,
            "no checkout of oclbuild",
        ),
        ("[workspace]\n", GIT, 2, "has no [package]"),
        ("[package]\nname = \n", GIT, 3, "line 2"),
        (
            "build-dependencies = 1\n[package]\n",
            GIT,
            3,
            "add it by hand",
        ),
    ] {
        let project = with_manifest(manifest);
        let before = snapshot(&project);
        project.cli(line).exits(code).says(cause);
        assert_eq!(snapshot(&project), before);
    }
}

#[test]
fn it_follows_the_workspace_the_crates_names_and_its_kernels() {
    let project = with_manifest("[workspace.dependencies]\noclbuild-runtime = '0.1'\n");
    let member = "[package]\nname = 'm'\n[build-dependencies]\nmy-cl = { package = 'oclbuild' }\n";
    project
        .file("m/Cargo.toml", member)
        .file("m/src/main.rs", "")
        .file("m/kernels/own.cl", "");
    project.cli("init m").exits(0);
    let added = "\n[dependencies]\noclbuild-runtime = { workspace = true }\n";
    assert_eq!(text(&project, "m/Cargo.toml"), format!("{member}{added}"));
    assert!(text(&project, "m/build.rs").contains("my_cl::compile(\"kernels\")"));
    assert!(!project.path("m/kernels/blas.cl").exists());
}

#[test]
fn a_relative_checkout_is_named_from_the_crate() {
    let project = with_manifest("");
    for name in ["oclbuild", "oclbuild-runtime"] {
        project.file(format!("vendor/{name}/Cargo.toml"), "");
    }
    project
        .file("shared.toml", "[package]\nname = 'm'\n")
        .file("m/src/main.rs", "");
    symlink("../shared.toml", project.path("m/Cargo.toml")).unwrap();
    project.cli("init m --path vendor").exits(0);
    assert!(text(&project, "shared.toml").contains("oclbuild = { path = \"../vendor/oclbuild\" }"));
}
