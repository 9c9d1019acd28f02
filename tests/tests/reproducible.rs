//! The same sources give the same executable, wherever and whenever they are built.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use oclbuild_tests::Driver::{Pocl, Rusticl};
use oclbuild_tests::{Project, Run, checkout, contains};
use walkdir::WalkDir;

const MEMBERS: [&str; 5] = [
    "example-app",
    "oclbuild",
    "oclbuild-core",
    "oclbuild-runtime",
    "oclbuild-workers",
];

/// Copies a tree, and gives its files the time `modified`.
fn copy(from: &Path, to: &Path, modified: SystemTime) {
    for entry in WalkDir::new(from).into_iter().map(Result::unwrap) {
        let path = to.join(entry.path().strip_prefix(from).unwrap());
        if entry.file_type().is_dir() {
            fs::create_dir_all(path).unwrap();
        } else {
            fs::copy(entry.path(), &path).unwrap();
            File::open(path).unwrap().set_modified(modified).unwrap();
        }
    }
}

/// Makes `project` a release of the example: with packs, and with every dependency vendored.
fn prepare(project: &Project) {
    for member in MEMBERS {
        copy(
            &checkout().join(member),
            &project.path(member),
            SystemTime::now(),
        );
    }
    let manifest = fs::read_to_string(checkout().join("Cargo.toml")).unwrap();
    let (head, rest) = manifest.split_once("members = [").unwrap();
    let tail = rest.split_once(']').unwrap().1;
    project.file("Cargo.toml", format!("{head}members = {MEMBERS:?}{tail}"));
    project.file(
        "Cargo.lock",
        fs::read(checkout().join("Cargo.lock")).unwrap(),
    );
    project.cli("pack example-app").succeeds().says("written");
    let vendored = project.cargo(&["vendor", "--respect-source-config"]);
    project.file(".cargo/config.toml", &vendored.succeeds().stdout);
}

/// Builds the copy in `folder` as `docs/how-to/offline.md` says, with an empty Cargo home.
fn build(project: &Project, folder: &Path, mode: &str) -> Vec<u8> {
    let arguments = [
        "build",
        "--release",
        "--offline",
        "--locked",
        "-p",
        "example-app",
    ];
    let mut cargo = project.cargo_command(&arguments);
    cargo
        .current_dir(folder)
        .env_remove("CARGO_TARGET_DIR")
        .env("CARGO_HOME", project.outside("home/.cargo"))
        .env(
            "RUSTFLAGS",
            format!("--remap-path-prefix={}=.", folder.display()),
        )
        .env("OCLBUILD_PRECOMPILE", mode);
    Run::of(&mut cargo).succeeds();
    fs::read(folder.join("target/release/example-app")).unwrap()
}

#[test]
fn heavy_locked_and_never_builds_are_byte_identical() {
    let first = Project::new(&[Pocl]);
    prepare(&first);
    let mut second = Project::new(&[Rusticl]);
    second.set("TZ", "Asia/Tokyo").set("LANG", "C.UTF-8");
    let (here, there) = (first.outside("crate"), second.outside("else/where"));
    let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000);
    copy(&here, &there, long_ago);

    for mode in ["locked", "never"] {
        let executable = build(&first, &here, mode);
        assert!(
            executable == build(&second, &there, mode),
            "two `{mode}` builds differ"
        );
        assert_eq!(contains(&executable, "pthread-"), mode == "locked");
        // Panic messages name vendored files, which is why the build needs its flag.
        assert!(contains(&executable, "./vendor/"));
        // Both builds had the same packs, so a path inside those would not have shown above.
        assert!(!contains(&executable, first.outside("").to_str().unwrap()));
    }
}
