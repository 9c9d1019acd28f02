//! The commands `devices`, `check`, `inspect` and `warm`, and what all commands share.

use std::fs;

use oclbuild_core::format::bundle::Bundle;
use oclbuild_tests::Driver::{Oclgrind, Pocl, Rusticl};
use oclbuild_tests::{Project, Run, built, contains, kernel_source};
use serde_json::json;

const BUNDLE: &str = "../out/oclbuild/kernels.bundle";

#[test]
fn devices_shows_the_identity_and_indices_that_select() {
    let project = Project::new(&[Pocl, Oclgrind]);
    let run = project.cli("devices");
    run.succeeds()
        .says("Portable Computing Language")
        .says("OpenCL C versions");
    let all = project.cli("devices --json").json();
    let all = all["devices"].as_array().unwrap();
    assert_eq!(all.len(), 2);
    for device in all {
        assert!(device["identity"]["driver_version"].is_string());
        let index = device["index"].as_str().unwrap();
        let chosen = project.cli(&format!("devices --json -d {index}")).json();
        assert_eq!(chosen["devices"], json!([device]));
    }
    project
        .cli("devices -d absent")
        .exits(4)
        .says("\"absent\"")
        .says("Oclgrind");
    project
        .drivers(&[])
        .cli("devices")
        .exits(4)
        .says("no OpenCL device");
}

#[test]
fn a_broken_driver_does_not_hide_a_good_one() {
    let mut project = Project::with_two_programs(&[Pocl, Oclgrind]);
    fs::write(project.outside("vendors/gone.icd"), "libgone.so").unwrap();
    project.set("FAULT_PLATFORM", "Portable");
    for (fault, cause) in [("abort", "crashed"), ("refuse", "CL_INVALID_PLATFORM")] {
        project.set("FAULTS", format!("list={fault}"));
        let run = project.cli("devices");
        run.succeeds().says("libpocl").says(cause);
        run.says("libgone.so is registered, but shows no device");
        assert!(run.stdout.contains("Oclgrind Simulator"));
    }
    // These promise every device, so they do what they can and then say that it was not all.
    project.cli("check").exits(5).says("Oclgrind");
    project.cli("pack").exits(5).says("written");
    project.cli("pack -d oclgrind").succeeds();
}

#[test]
fn check_tabulates_programs_against_devices() {
    let project = Project::with_two_programs(&[Oclgrind, Rusticl]);
    project.file(
        "oclbuild.toml",
        "[[program]]\nname = \"two\"\nrequires = [\"cl_none\"]",
    );
    let run = project.cli("check");
    run.succeeds()
        .says("[1] Oclgrind")
        .says("skipped (no cl_none)");
    assert!(
        run.stdout
            .lines()
            .any(|it| it.split_whitespace().eq(["one", "ok", "ok"]))
    );

    project.file("kernels/bad.cl", kernel_source("bad", "undeclared"));
    let run = project.cli("check . --json");
    run.exits(1).says("kernels/bad.cl:1").says("undeclared");
    let json = run.json();
    assert_eq!(json["exit_code"], 1);
    assert_eq!(json["programs"][0]["name"], "bad");
    assert_eq!(json["programs"][0]["results"][1]["outcome"], "error");
    assert_eq!(json["programs"][1]["results"][1]["outcome"], "ok");
}

#[test]
fn check_goes_on_past_a_missing_include() {
    let project = Project::with_two_programs(&[Oclgrind]);
    let lost = format!("#include \"gone.h\"\n{}", kernel_source("lost", 0));
    project.file("kernels/lost.cl", lost);
    let run = project.cli("check");
    run.exits(1).says("kernels/lost.cl:1").says("`gone.h`");
    let cells = Vec::from_iter(run.stdout.split_whitespace());
    assert!(cells.ends_with(&["lost", "error", "one", "ok", "two", "ok"]));

    project.file("kernels/bad.cl", kernel_source("bad", "undeclared"));
    let both = project.cli("check");
    both.exits(1).says("`gone.h`").says("undeclared");
    let no_device = project.cli("check --device none-such");
    no_device.exits(1).says("`gone.h`");
    project.cli("pack").exits(1).says("`gone.h`");
    assert!(!project.path("oclbuild-packs").exists());
}

#[test]
fn check_gives_two_versions_of_a_crate_their_own_rows() {
    let project = Project::with_two_programs(&[Oclgrind]);
    let mut executable = Vec::new();
    for value in ["1", "undeclared"] {
        project.file("kernels/one.cl", kernel_source("one", value));
        project.build_as("never").succeeds();
        executable.extend(fs::read(project.bundle()).unwrap());
    }
    let run = project.file("both", executable).cli("check both --json");
    let json = run.exits(1).json();
    let rows = json["programs"].as_array().unwrap().iter();
    let widths = rows.map(|it| it["results"].as_array().unwrap().len());
    assert_eq!(Vec::from_iter(widths), [1; 4]);
}

#[test]
fn inspect_says_what_would_hit_or_which_field_differs() {
    let mut project = Project::with_two_programs(&[Oclgrind]);
    project.cli("pack").succeeds();
    project.build_as("locked").succeeds();
    let origins = |project: &Project, target: &str| {
        let json = project
            .cli(&format!("inspect --json {target}"))
            .succeeds()
            .json();
        json!([0, 1].map(|at| &json["bundles"][0]["programs"][at]["origins"][0]))
    };
    assert_eq!(origins(&project, BUNDLE), json!(["embedded", "embedded"]));
    project.file("kernels/two.cl", kernel_source("two", 3));
    assert_eq!(origins(&project, "."), json!(["embedded", "source"]));
    project.cli("inspect").says("1 of 2 programs");
    project.cli("warm").succeeds();
    assert_eq!(origins(&project, "."), json!(["embedded", "cache"]));

    let pack = project.only_pack().0.display().to_string();
    project
        .cli(&format!("inspect {pack}"))
        .succeeds()
        .says("two")
        .says(": matches");
    project.set("FAULT_IDENTITY", "driver-version").calls();
    assert_eq!(origins(&project, BUNDLE), json!(["source", "source"]));
    for target in [BUNDLE, &pack] {
        let run = project.cli(&format!("inspect {target}"));
        run.succeeds()
            .says("driver version is")
            .never_says("extensions is");
    }
    assert_eq!(project.calls(), [""; 0]);
    project
        .drivers(&[])
        .cli(&format!("inspect {BUNDLE}"))
        .succeeds()
        .says("2 of 2 programs");
}

#[test]
fn warm_spares_the_application_its_compiling() {
    let mut project = Project::with_two_programs(&[Oclgrind]);
    project.build_as("never").succeeds();
    let warm = format!("warm {BUNDLE}");
    project.cli(&warm).succeeds().says("2 compiled");
    project.calls();
    project
        .cli(&warm)
        .succeeds()
        .says("0 compiled, 2 already there");
    project.run(&["one"]).says("one = 1 from Cache");
    assert_eq!(project.count("source-build"), 0);

    project.build().succeeds();
    project.cli("cache clear").succeeds();
    project
        .cli(&warm)
        .succeeds()
        .says("0 compiled, 0 already there, 2 embedded");

    project.set("OCLBUILD_CACHE_SIZE", "100");
    project
        .cli("warm")
        .exits(3)
        .says("the cache did not keep 2 binaries");
    project.set("OCLBUILD_CACHE_DIR", "off");
    project.cli("warm").exits(3).says("the cache is off");
}

#[test]
fn every_bundle_of_a_file_is_found_among_false_matches() {
    let mut project = Project::with_two_programs(&[Oclgrind]);
    let bundle_of = |name| {
        let mut script = project.script();
        Run::of(
            script
                .env("CARGO_PKG_NAME", name)
                .env("OCLBUILD_PRECOMPILE", "never"),
        )
        .succeeds();
        fs::read(project.bundle()).unwrap()
    };
    let (app, library) = (bundle_of("app"), bundle_of("library"));
    // An executable holds all that is needed: no Cargo, and no preprocessor.
    project.set("PATH", "");
    let magic = &Bundle::MAGIC[..];
    let decoy = [magic, &[1, 0, 0, 0], &[0; 4], &[36], &[0; 11]].concat();
    project.file(
        "both",
        [magic, b"text", &library, &decoy, &app, &app, magic].concat(),
    );
    let json = project.cli("inspect both --json").succeeds().json();
    let ids = json["bundles"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["id"]);
    assert!(ids.eq(["app", "library"]));
    project
        .cli("check both")
        .succeeds()
        .says("app: one")
        .says("library: two");
    project
        .cli("inspect both --bundle library")
        .succeeds()
        .never_says("bundle app");
    project
        .cli("inspect both --bundle x")
        .exits(3)
        .says("only `app`, `library`");

    let (mut altered, mut newer) = (app.clone(), app.clone());
    *altered.last_mut().unwrap() ^= 1;
    newer[16] = 99;
    for (bytes, cause) in [
        ([&library[..], &altered].concat(), "damaged"),
        (newer, "format version 99"),
        (app[..app.len() - 1].to_vec(), "no whole bundle"),
        (Vec::new(), "no whole bundle"),
    ] {
        project.file("bad", bytes);
        project
            .cli("pack bad")
            .exits(3)
            .says("cannot use bad")
            .says(cause);
    }
}

#[test]
fn a_bad_target_or_option_is_named() {
    let mut project = Project::with_two_programs(&[Oclgrind]);
    project
        .cli("check absent")
        .exits(3)
        .says("absent: No such file");
    project
        .cli("check /dev/null")
        .exits(3)
        .says("not a plain file");
    project
        .cli("check ../home")
        .exits(3)
        .says("neither oclbuild.toml nor");
    project.cli("check --jobs 0").exits(2).says("--jobs");
    project
        .cli("check --timeout soon")
        .exits(2)
        .says("positive number of seconds");
    let json = project.cli("--json check absent").exits(3).json();
    assert!(json["diagnostics"].as_str().unwrap().contains("absent"));

    project
        .set("OCLBUILD_TIMEOUT", "")
        .set("OCLBUILD_DEVICE", "gpu0");
    project.cli("check").exits(4).says("\"gpu0\"");
    project.file("build.rs", "fn main() { oclbuild::Build::new(); }");
    project
        .cli("check -d oclgrind")
        .succeeds()
        .says("settings made in build.rs");
    project.file("oclbuild.toml", "\nunknown = 1");
    project.cli("check").exits(1).says("oclbuild.toml:2");
}

#[test]
fn output_that_nobody_reads_is_no_failure_but_output_that_is_lost_is() {
    let project = Project::new(&[]);
    project
        .cli("completions bash")
        .succeeds()
        .says("--older-than");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    Run::of(project.cli_command("completions zsh").stdout(writer)).succeeds();
    let full = fs::File::create("/dev/full").unwrap();
    let run = Run::of(project.cli_command("cache stats").stdout(full));
    run.exits(3).says("cannot write to standard output");
}

#[test]
fn progress_shows_only_on_a_terminal() {
    let mut project = Project::with_two_programs(&[Oclgrind]);
    project.set("TERM", "xterm");
    assert_eq!(project.cli("check").succeeds().stderr, "");
    let line = format!("'{}' check", built("oclbuild").display());
    let output = project
        .command("script")
        .args(["-qec", &line, "/dev/null"])
        .output();
    assert!(contains(&output.unwrap().stdout, "Compiling ["));
}
