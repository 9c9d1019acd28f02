//! `OCLBUILD_RECORD`, and the builds that precompile what it has written down.

use std::fs;
use std::path::PathBuf;

use oclbuild_tests::Driver::Oclgrind;
use oclbuild_tests::{Project, Run, kernel_source};

const STEPS: [&str; 4] = [
    "--compile=made.txt -DV=3",
    "made.txt:made",
    "--specialize=k N=7",
    "tuned:k",
];

/// A built crate with the template `k`, and source for `compile` that includes one of its headers.
fn project() -> Project {
    let project = Project::new(&[Oclgrind]);
    let made = format!(
        "#include \"h.h\"\r\n{}",
        kernel_source("made", "V * H + sizeof \"\\\"\"")
    );
    project
        .file("Cargo.toml", "[package]\nname = 'app'\n")
        .file(
            "oclbuild.toml",
            "[[program]]\nname = 'k'\nparameters = ['N']\n\
            [[program.when]]\nvendor = 'oclgrind'\ndefines = { BASE = 100 }",
        )
        .file("kernels/k.cl", kernel_source("k", "BASE + N"))
        .file("kernels/h.h", "#define H 10\n")
        .file("made.txt", made);
    project.build().succeeds();
    project
}

/// Runs `steps` in four processes at once, and returns all files in the folder of records.
fn record(project: &Project, steps: &[&str]) -> Vec<PathBuf> {
    let folder = project.path("oclbuild-recorded");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                _ = Run::of(project.probe(steps).env("OCLBUILD_RECORD", &folder)).succeeds()
            });
        }
    });
    let files = fs::read_dir(folder).into_iter().flatten();
    let mut files = Vec::from_iter(files.map(|it| it.unwrap().path()));
    files.sort();
    files
}

#[test]
fn recorded_calls_start_from_embedded_binaries() {
    let mut project = project();
    let [specialised, compiled] = record(&project, &STEPS).try_into().unwrap();
    assert_eq!(
        fs::read_to_string(specialised).unwrap(),
        "bundle = \"app\"\nspecialize = \"k\"\n\n[defines]\nN = \"7\"\n"
    );
    let text = fs::read_to_string(compiled).unwrap();
    assert!(
        text.contains("\nkernel void made(") && !text.contains("oclbuild-test"),
        "{text}"
    );

    project.cli("pack").succeeds().says("2 binaries");
    project.set("OCLBUILD_CACHE_DIR", "off");
    for mode in ["locked", "auto"] {
        assert_eq!(project.build_as(mode).succeeds().warnings(), "");
        let run = project.run(&[&STEPS[..], &["--launcher=k:k@tuned"]].concat());
        run.says("made = 32 from Embedded")
            .says("k = 107 from Embedded")
            .says("k: granted");
        fs::remove_dir_all(project.path("oclbuild-packs")).ok();
    }

    project
        .file("kernels/h.h", "#define H 20\n")
        .build()
        .succeeds();
    project.run(&STEPS).says("made = 62 from Embedded");
}

#[test]
fn a_crate_with_only_records_needs_no_kernels() {
    let project = Project::new(&[Oclgrind]);
    fs::remove_dir(project.path("kernels")).unwrap();
    fs::create_dir(project.path("oclbuild-recorded")).unwrap();
    project.file("made.txt", kernel_source("made", "V"));
    assert_eq!(project.build().succeeds().warnings(), "");
    record(&project, &STEPS[..1]);
    project.build().succeeds();
    project.run(&STEPS[..2]).says("made = 3 from Embedded");
}

#[test]
fn a_call_that_names_a_path_is_not_recorded() {
    let project = project();
    let step = format!(
        "--compile=made.txt -DV=1 -I{}",
        project.path("kernels").display()
    );
    assert_eq!(record(&project, &[&step]), [] as [PathBuf; 0]);
}

#[test]
fn stale_records_are_reported_and_pruned() {
    let project = project();
    let [specialised, compiled] = record(&project, &STEPS).try_into().unwrap();
    let others = [
        ("gone", "app", "there is no program `gone`"),
        ("k", "app", "it lacks the parameter N"),
        ("foreign", "other", "a call into the crate `other`"),
    ];
    for (name, bundle, _) in others {
        let text = format!("bundle = '{bundle}'\nspecialize = '{name}'\n[defines]\n");
        project.file(format!("oclbuild-recorded/{name}.toml"), text);
    }
    fs::remove_file(project.path("kernels/h.h")).unwrap();
    let build = project.build();
    build.succeeds().says("a file that the bundle lacks");
    for (name, _, cause) in others {
        build
            .says(&format!("oclbuild-recorded/{name}.toml is stale"))
            .says(cause);
    }
    project.cli("prune .").exits(2);
    let prune = project.cli(&format!("prune {}", project.bundle().display()));
    prune.succeeds().says("4 records deleted");
    assert!(specialised.exists() && !compiled.exists());
    assert_eq!(project.build().succeeds().warnings(), "");
}

#[test]
fn a_recorded_call_that_a_driver_rejects_is_a_warning() {
    let project = project();
    let text = "bundle = 'app'\nspecialize = 'k'\n[defines]\nN = 'wrong'\n";
    let build = project.file("oclbuild-recorded/r.toml", text).build();
    build
        .succeeds()
        .says("'wrong'")
        .says("recorded in oclbuild-recorded/r.toml");
}

#[test]
fn a_damaged_record_names_file_line_and_cause() {
    let project = project();
    for (text, line, cause) in [
        (&b"bundle = 'app'\n<<<<<<< HEAD\n"[..], 2, "key"),
        (
            b"bundle = 'app'\ncompile = 'a'\nsource = \"\"\"\nkernel",
            4,
            "multi-line",
        ),
        (
            b"bundle = 'app'\nspecialize = 'k'\n",
            1,
            "either `specialize` and `[defines]`",
        ),
        (
            b"bundle = 'app'\nspecialize = 'k'\n[defines]\nN = '/*'",
            4,
            "no open comment",
        ),
        (
            b"bundle = 'app'\ncompile = 'a'\nsource = ''\noptions = '-include x'",
            4,
            "read a file",
        ),
        (b"bundle = 'app'\n\xff", 2, "not UTF-8"),
    ] {
        let build = project.file("oclbuild-recorded/r.toml", text).build();
        build
            .fails()
            .says(&format!("oclbuild-recorded/r.toml:{line}:"))
            .says(cause);
    }
}
