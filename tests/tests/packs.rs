//! Packs: how `oclbuild pack` makes them, and how a build uses them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use oclbuild::stages::packs;
use oclbuild::stages::packs::Pack;
use oclbuild_core::format::bundle::Bundle;
use oclbuild_tests::Driver::{self, Intel, Oclgrind, Pocl, Rusticl};
use oclbuild_tests::{Project, Run, built, checkout, kernel_source, wait_until};

/// A crate with a current pack, and no cache that could stand in for it.
fn packed(driver: Driver) -> Project {
    let mut project = Project::with_two_programs(&[driver]);
    project.set("OCLBUILD_CACHE_DIR", "off");
    project.cli("pack").succeeds().says("2 new");
    project.calls();
    project
}

/// Builds with no driver, packs the stripped executable on each of `drivers`, and builds `locked`.
fn one_executable_hits_on(drivers: &[Driver]) {
    const MAIN: &str = r#"
        mod kernels { oclbuild_runtime::include_kernels!(); }
        fn main() -> oclbuild_runtime::Result<()> {
            std::fs::write("ran", "").unwrap();
            let library = kernels::BUNDLE.load(&oclbuild_runtime::device::context()?)?;
            for name in kernels::BUNDLE.program_names() {
                library.kernel(name)?;
                println!("{name}: {}", library.program(name)?.origin());
            }
            Ok(())
        }"#;
    let mut project = Project::with_two_programs(&[]);
    project.set("OCLBUILD_CACHE_DIR", "off").application(MAIN);
    project.cargo(&["build"]).succeeds();
    let executable = project.executable("debug");
    Run::of(
        project
            .command("strip")
            .args(["-o", "stripped"])
            .arg(&executable),
    )
    .succeeds();
    for &driver in drivers {
        project
            .drivers(&[driver])
            .cli("pack stripped")
            .succeeds()
            .says("2 new");
    }
    assert!(!project.path("ran").exists());

    project.set("OCLBUILD_PRECOMPILE", "locked").drivers(&[]);
    project.cargo(&["build"]).succeeds();
    let start = |driver| Run::of(&mut project.drivers(&[driver]).command(&executable));
    project.calls();
    for &driver in drivers {
        start(driver)
            .succeeds()
            .says("one: Embedded\ntwo: Embedded");
    }
    assert_eq!(project.count("source-build"), 0);
    start(Rusticl)
        .succeeds()
        .says("two: Source (embedded: built for another device");
}

#[test]
fn one_executable_hits_on_pocl_and_oclgrind_and_falls_back_on_rusticl() {
    one_executable_hits_on(&[Pocl, Oclgrind]);
}

#[test]
#[ignore = "needs Intel's runtime from conda-forge"]
fn one_executable_hits_on_pocl_and_intel_and_falls_back_on_rusticl() {
    one_executable_hits_on(&[Pocl, Intel]);
}

#[test]
fn packing_again_keeps_what_is_current_and_drops_what_is_stale() {
    let project = packed(Pocl);
    let (path, _) = project.only_pack();
    let (inode, before) = (
        fs::metadata(&path).unwrap().ino(),
        packs::read(&path).unwrap(),
    );
    project.cli("pack").succeeds().says("unchanged");
    assert_eq!(project.calls(), [""; 0]);
    assert_eq!(fs::metadata(&path).unwrap().ino(), inode);

    project.file("kernels/two.cl", kernel_source("two", 3));
    project
        .cli("pack")
        .succeeds()
        .says("1 new, 1 kept, 1 dropped");
    let after = packs::read(&path).unwrap();
    for (key, entry) in &before.entries {
        assert_eq!(
            after.entries.get(key),
            (entry.program == "one").then_some(entry)
        );
    }
    project.build_as("locked").succeeds();
    project
        .run(&["one", "two"])
        .says("one = 1 from Embedded\ntwo = 3 from Embedded");
}

#[test]
fn packing_one_bundle_keeps_the_entries_of_another() {
    let project = packed(Oclgrind);
    project.file("lib/Cargo.toml", "[package]\nname = \"lib\"");
    project.file("lib/kernels/three.cl", kernel_source("three", 3));
    let run = project.cli("pack lib --out oclbuild-packs");
    run.succeeds().says("1 new, 2 kept, 0 dropped");
    fs::remove_file(project.path("kernels/two.cl")).unwrap();
    project
        .cli("pack")
        .succeeds()
        .says("0 new, 2 kept, 1 dropped");
}

#[test]
fn a_stale_entry_is_a_warning_under_auto_and_an_error_under_locked() {
    let project = packed(Oclgrind);
    project
        .file("kernels/two.cl", kernel_source("two", 3))
        .drivers(&[]);
    let name = project.only_pack().0.display().to_string();
    let warnings = project.build().succeeds().warnings();
    assert!(
        warnings.contains(&name) && warnings.contains("`two`"),
        "{warnings}"
    );
    let run = project.drivers(&[Oclgrind]).run(&["one", "two"]);
    run.says("one = 1 from Embedded\ntwo = 3 from Source");

    let by_variable = project.build_as("locked");
    let by_key = project
        .file("oclbuild.toml", "precompile = \"locked\"")
        .build();
    for run in [by_variable, by_key] {
        run.fails()
            .says(&name)
            .says("`two`")
            .never_says("`one`")
            .says("oclbuild pack");
    }
    project.cli("pack").succeeds();
    assert_eq!(project.build().succeeds().warnings(), "");
}

#[test]
fn a_program_that_the_device_skips_does_not_make_its_pack_stale() {
    let project = packed(Oclgrind);
    project.file(
        "oclbuild.toml",
        "[[program]]\nname = \"two\"\nrequires = [\"cl_none\"]",
    );
    project.cli("pack").succeeds().says("1 kept, 1 dropped");
    assert_eq!(project.build_as("locked").succeeds().warnings(), "");
}

#[test]
fn locked_opens_no_driver_and_no_cache() {
    let mut project = packed(Oclgrind);
    project.set("OCLBUILD_CACHE_DIR", project.outside("cache"));
    fs::remove_file(project.outside("calls")).unwrap();
    let traces = || ["calls", "cache"].map(|it| project.outside(it).exists());
    project.build_as("locked").succeeds();
    assert_eq!(traces(), [false; 2]);
    // `auto` leaves both traces, and still takes its binaries from the pack.
    project.build().succeeds();
    assert_eq!(traces(), [true; 2]);
    assert_eq!(project.count("source-build"), 0);
}

#[test]
fn a_cut_altered_or_newer_pack_is_named_with_the_cause() {
    let project = packed(Oclgrind);
    let (path, sound) = project.only_pack();
    let name = path.file_name().unwrap().to_str().unwrap();
    let changed = |at: usize, mask: u8| {
        let mut bytes = sound.clone();
        bytes[at] ^= mask;
        bytes
    };
    for (bytes, cause, is_replaced) in [
        (sound[..sound.len() / 2].to_vec(), "it is cut short", true),
        (
            changed(sound.len() / 2, 1),
            "a checksum does not match",
            true,
        ),
        (changed(16, 7), "it has format version 4", false),
        (changed(16, 1), "newer than its version", true),
        (
            b"version 1 of a pointer file".to_vec(),
            "it does not start as",
            false,
        ),
    ] {
        fs::write(&path, &bytes).unwrap();
        project.build_as("locked").fails().says(name).says(cause);
        project.build().succeeds().says(name).says(cause);
        project
            .cli(&format!("inspect oclbuild-packs/{name}"))
            .exits(3)
            .says(name)
            .says(cause);
        project.cli("inspect").exits(3).says(name).says(cause);
        project
            .cli("pack")
            .exits(if is_replaced { 0 } else { 3 })
            .says(name)
            .says(cause);
        match is_replaced {
            true => assert_eq!(packs::read(&path).unwrap().entries.len(), 2),
            false => assert_eq!(fs::read(&path).unwrap(), bytes),
        }
    }
}

#[test]
fn an_interrupted_or_failed_pack_leaves_the_old_one_whole() {
    let mut project = packed(Oclgrind);
    let old = project.only_pack();
    project.file("kernels/two.cl", kernel_source("two", "undeclared"));
    project
        .cli("pack")
        .exits(1)
        .says("undeclared")
        .says("not packed");
    assert_eq!(project.only_pack(), old);

    project
        .file("kernels/two.cl", kernel_source("two", 3))
        .calls();
    let mut hanging = project.cli_command("pack");
    let mut child = hanging
        .env("FAULTS", "fetch=hang")
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let calls = || fs::read_to_string(project.outside("calls")).unwrap();
    wait_until("the driver hangs", || calls().contains("fetch"));
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(project.only_pack(), old);

    // With the binaries cached, the first large file is the new pack, and a limit kills its writer.
    project.set("OCLBUILD_CACHE_DIR", project.outside("cache"));
    project
        .set("TMPDIR", project.outside("home"))
        .cli("warm")
        .succeeds();
    let blocks = old.1.len() / 512 - 1;
    let line = format!("ulimit -c 0; ulimit -f {blocks}; exec \"$0\" pack");
    let run = Run::of(
        project
            .command("sh")
            .args(["-c", &line])
            .arg(built("oclbuild")),
    );
    assert_eq!(run.status.code(), None, "{}", run.text());
    assert_eq!(
        fs::read_dir(project.path(packs::FOLDER)).unwrap().count(),
        2
    );
    assert_eq!(project.only_pack(), old);
    project.cli("pack").succeeds().says("1 new, 1 kept");
}

const VERSION_1: &[u8] = include_bytes!("../fixtures/packs/v1/oclbuild-packs/v1.oclpack");

/// Users keep packs. If this fails, a release would make all of them stale or unreadable: change
/// the code, never the fixture.
#[test]
fn a_version_1_pack_still_opens_and_is_embedded() {
    let pack = Pack::from_bytes(VERSION_1).unwrap();
    assert_eq!(pack.to_bytes(), VERSION_1);
    assert_eq!(pack.device.identity.platform_name, "rusticl");
    let (key, entry) = pack.entries.first_key_value().unwrap();
    assert_eq!(
        key.to_string(),
        "474b8d879fbc554df4bb02d398480dcf5dd3483972177e6b71a75abe57658dd6"
    );
    assert_eq!((&*entry.bundle, &*entry.program), ("fixture", "scale"));
    let args = entry.binary.info.kernels[0].args.as_ref().unwrap();
    assert_eq!(args[0].type_name, "int*");

    let project = Project::new(&[]);
    let mut script = project.script();
    script.env(
        "CARGO_MANIFEST_DIR",
        checkout().join("tests/fixtures/packs/v1"),
    );
    assert_eq!(Run::of(&mut script).succeeds().warnings(), "");
    let bytes = fs::read(project.bundle()).unwrap();
    let bundle = Bundle::open(&bytes).unwrap();
    let unit = bundle.program("scale").unwrap().unwrap().unit;
    let today = unit.key(
        &unit.options_for(&[&pack.device.identity]),
        &pack.device.target(),
    );
    let embedded = bundle.binary(&today).unwrap();
    assert_eq!(embedded, Some(&*entry.binary.compressed));
}

#[test]
fn no_cut_and_no_changed_bit_of_a_pack_goes_unnoticed() {
    for at in 0..VERSION_1.len() {
        assert!(Pack::from_bytes(&VERSION_1[..at]).is_err(), "cut at {at}");
        let mut bytes = VERSION_1.to_vec();
        bytes[at] ^= 1 << (at % 8);
        assert!(Pack::from_bytes(&bytes).is_err(), "changed at {at}");
    }
}

/// The key of version 1 hashed the flattened text, so these programs include in every way there is.
#[test]
fn every_entry_of_each_version_of_pack_still_hits() {
    for (version, folder) in [(1, "v1-includes"), (2, "v2"), (3, "v3")] {
        let root = checkout().join("tests/fixtures/packs").join(folder);
        let [path] = packs::files_in(&root.join(packs::FOLDER))
            .try_into()
            .unwrap();
        let bytes = fs::read(path).unwrap();
        assert_eq!(bytes[16], version);
        let project = Project::new(&[]);
        let run = Run::of(project.script().env("CARGO_MANIFEST_DIR", root));
        // The sources of version 3 have had comments added since, which moved its one warning.
        let warnings = run.succeeds().warnings();
        assert_eq!(warnings.is_empty(), version < 3);
        assert_eq!(warnings.contains("kernels/scale.cl:6:15"), version == 3);
        let bundle = fs::read(project.bundle()).unwrap();
        let pack = Pack::from_bytes(&bytes).unwrap();
        assert_eq!(pack.to_bytes(), bytes);
        let names = Bundle::open(&bundle).unwrap().program_names();
        assert_eq!(names.count(), pack.entries.len());
        assert!(
            pack.entries
                .values()
                .all(|it| oclbuild_tests::contains(&bundle, &it.binary.compressed))
        );
    }
}
