//! The cache is never wrong, never fatal and never in the way.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use oclbuild_core::cache::{Cache, CacheSettings, FileType, Place, Quarantine};
use oclbuild_core::model::Digest;
use oclbuild_runtime::{Miss, Origin, Settings, device};
use oclbuild_tests::Driver::{Intel, Oclgrind, Pocl, Rusticl};
use oclbuild_tests::{Driver, Project, Run, kernel_source, result_of, wait_until};

/// The programs `a` and `b`, built where there was no driver, on a machine that has `driver`.
fn source_only(driver: Driver) -> Project {
    let project = Project::new(&[]);
    project
        .file("kernels/a.cl", kernel_source("a", 1))
        .file("kernels/b.cl", kernel_source("b", 2));
    project.build().succeeds();
    project.drivers(&[driver]);
    project
}

fn embedded(driver: Driver) -> Project {
    let mut project = source_only(driver);
    Run::of(project.script().env("OCLBUILD_CACHE_DIR", "off")).succeeds();
    project.unset("FAULTS").calls();
    project
}

fn second_start_compiles_nothing(driver: Driver) {
    let project = source_only(driver);
    project
        .run(&["a"])
        .says("a = 1 from Source (embedded: built without binaries; cache: no binary");
    assert_eq!(project.calls(), ["source-build", "fetch"]);
    project
        .run(&["a"])
        .says("a = 1 from Cache (embedded: built without binaries)");
    assert_eq!(
        project.calls(),
        ["binary-create", "binary-build", "binary-kernel"]
    );
    project
        .run(&["--warm", "b"])
        .says("warmed 1")
        .says("b = 2 from Cache");
}

#[test]
fn the_second_start_compiles_nothing() {
    second_start_compiles_nothing(Oclgrind);
    second_start_compiles_nothing(Rusticl);
}

#[test]
#[ignore = "needs Intel's runtime"]
fn the_second_start_compiles_nothing_on_intel() {
    second_start_compiles_nothing(Intel);
}

#[test]
fn pocl_pays_for_a_binary_only_when_asked() {
    let project = source_only(Pocl);
    project.run(&["a"]).says("from Source");
    assert_eq!(project.calls(), ["source-build"]);
    project
        .run(&["--warm", "--warm"])
        .says("warmed 2\nwarmed 0");
    project.calls();
    project
        .run(&["a", "b"])
        .says("a = 1 from Cache")
        .says("b = 2 from Cache");
    assert_eq!(project.count("source-build"), 0);
    // What an application stored names its user's folders, so no build may embed it.
    project.build().succeeds();
    assert_eq!(project.count("source-build"), 2);
    project.run(&["--warm"]).says("warmed 0");
}

#[test]
fn from_source_ignores_every_binary() {
    let mut project = source_only(Oclgrind);
    project.build().succeeds();
    project.set("OCLBUILD_FROM_SOURCE", "1").calls();
    project
        .run(&["a"])
        .says("a = 1 from Source (embedded: source was asked for; cache: source was asked for)");
    assert_eq!(project.calls(), ["source-build"]);
}

#[test]
fn swapped_and_replaced_entries_are_misses() {
    let project = source_only(Oclgrind);
    project.run(&["a", "b"]).succeeds();
    let files = project.cache_files("bin");
    let expect_repair = || {
        project.calls();
        project
            .run(&["a", "b"])
            .says("a = 1 from Source")
            .says("b = 2 from Source")
            .says("bad binary");
        assert_eq!(project.count("binary-create"), 0);
        project
            .run(&["a", "b"])
            .says("a = 1 from Cache")
            .says("b = 2 from Cache");
    };
    let contents = [0, 1].map(|n| fs::read(&files[n]).unwrap());
    fs::write(&files[0], &contents[1])
        .and(fs::write(&files[1], &contents[0]))
        .unwrap();
    expect_repair();
    fs::remove_file(&files[0])
        .and(fs::create_dir(&files[0]))
        .and(fs::remove_file(&files[1]))
        .unwrap();
    Run::of(project.command("mkfifo").arg(&files[1])).succeeds();
    expect_repair();
    File::create(&files[0]).unwrap().set_len(1 << 40).unwrap();
    let mut newer = contents[1].clone();
    newer[8] += 1;
    fs::write(&files[1], newer).unwrap();
    expect_repair();

    fs::remove_file(&files[0])
        .and(fs::create_dir(&files[0]))
        .and(fs::write(files[0].join("work"), "mine"))
        .unwrap();
    project.run(&["a", "b"]).says("a = 1").says("b = 2");
    assert!(files[0].join("work").exists());
}

fn damaged_entries_are_repaired(driver: Driver, rounds: u64) {
    Project::in_own_process(
        || Project::new(&[driver]),
        |bundle| {
            let context = device::context().unwrap();
            let start = || {
                let library = bundle.load(&context).unwrap();
                let program = library.compile("k", &kernel_source("k", 9), "").unwrap();
                assert_eq!(result_of(&context, 0, &program.kernel("k").unwrap()), 9);
                library.warm().unwrap();
                program.origin()
            };
            start();
            let files = walkdir::WalkDir::new(std::env::var("OCLBUILD_CACHE_DIR").unwrap())
                .into_iter()
                .flatten();
            let path = files
                .map(|it| it.into_path())
                .find(|it| it.extension().is_some_and(|it| it == "bin"))
                .unwrap();
            for seed in 0..rounds {
                let mut random = fastrand::Rng::with_seed(seed);
                let whole = fs::read(&path).unwrap();
                let mut bytes = whole.clone();
                while bytes == whole {
                    oclbuild_tests::damage(&mut random, &mut bytes);
                }
                fs::write(&path, bytes).unwrap();
                let origin = start();
                assert!(
                    matches!(
                        origin,
                        Origin::Source {
                            cache: Miss::Damaged(_),
                            ..
                        }
                    ),
                    "seed {seed}: {origin}"
                );
                assert!(matches!(start(), Origin::Cache { .. }), "seed {seed}");
            }
        },
    );
}

#[test]
fn damaged_entries_are_repaired_on_pocl() {
    damaged_entries_are_repaired(Pocl, 200);
}

#[test]
fn damaged_entries_are_repaired_on_rusticl() {
    damaged_entries_are_repaired(Rusticl, 20);
}

#[test]
fn a_damaged_executable_falls_back() {
    let project = embedded(Pocl);
    let mut bytes = fs::read(project.bundle()).unwrap();
    // Binaries sort first, and are most of the bundle.
    let early = bytes.len() / 4;
    bytes[early] ^= 1;
    fs::write(project.bundle(), bytes).unwrap();
    project
        .run(&["a", "b"])
        .says("a = 1")
        .says("b = 2")
        .says("Source (embedded: bad binary");
}

#[test]
fn a_refused_binary_is_not_offered_again() {
    for (step, call) in [
        (
            "binary-create",
            "clCreateProgramWithBinary failed with CL_INVALID_BINARY",
        ),
        ("binary-build", "clBuildProgram failed"),
        ("binary-kernel", "clCreateKernel failed"),
    ] {
        let mut project = embedded(Oclgrind);
        project.set("FAULTS", format!("{step}=refuse"));
        project.run(&["a"]).says(&format!(
            "a = 1 from Source (embedded: the driver refused the binary, {call}"
        ));
        // The binary from that compile gets its own chance.
        project.run(&["a"]).says(&format!(
            "at an earlier start; cache: the driver refused the binary, {call}"
        ));
        project.calls();
        project
            .run(&["a"])
            .says("cache: the driver refused the binary at an earlier start");
        assert_eq!(project.count("binary-create"), 0);
        project
            .unset("FAULTS")
            .run(&["--warm", "a", "b"])
            .says("a = 1 from Cache")
            .says("b = 2 from Embedded");
    }
}

#[test]
fn running_short_of_memory_is_not_held_against_a_binary() {
    let mut project = embedded(Oclgrind);
    project
        .set("FAULTS", "binary-build=exhaust")
        .run(&["a"])
        .says("a = 1 from Source");
    project
        .unset("FAULTS")
        .run(&["a"])
        .says("a = 1 from Embedded");
}

#[test]
fn a_binary_that_kills_is_set_aside_for_a_while() {
    for step in ["binary-create", "binary-build", "binary-kernel"] {
        let mut project = embedded(Pocl);
        project.set("FAULTS", format!("{step}=abort"));
        let survived = [0; 4].map(|_| {
            project
                .run(&["a"])
                .stdout
                .contains("a = 1 from Source (embedded: earlier starts died")
        });
        assert_eq!(survived, [false, false, true, true], "{step}");
        project
            .unset("FAULTS")
            .run(&["b"])
            .says("b = 2 from Embedded");

        let note = File::options()
            .write(true)
            .open(&project.cache_files("crashed")[0])
            .unwrap();
        note.set_modified(SystemTime::now() - Duration::from_hours(2))
            .unwrap();
        project.run(&["a"]).says("a = 1 from Embedded");
        assert!(project.cache_files("crashed").is_empty());
    }
}

#[test]
fn an_old_death_no_longer_has_programs_load_one_at_a_time() {
    let project = Project::new(&[]);
    let settings = CacheSettings {
        place: Some(Place::Folder(project.outside("cache"))),
        size: None,
    };
    let cache = Cache::open(&settings).unwrap();
    let path = cache.path(FileType::Crashed, &Digest([1; 32]));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    // Five deaths set a binary aside for 64 hours.
    for (deaths, hours_ago, is_suspect) in
        [(1, 1, true), (1, 25, false), (5, 70, true), (5, 90, false)]
    {
        let file = File::create(&path).unwrap();
        file.set_len(deaths).unwrap();
        let then = SystemTime::now() - Duration::from_hours(hours_ago);
        file.set_modified(then).unwrap();
        assert_eq!(Quarantine::open(&cache).has_suspects(), is_suspect);
    }
}

#[test]
fn kills_and_parallel_starts_cost_a_good_binary_nothing() {
    let project = embedded(Oclgrind);
    for _ in 0..3 {
        let hang = |_| {
            project
                .probe(&["a"])
                .env("FAULTS", "binary-build=hang")
                .spawn()
                .unwrap()
        };
        let stuck = [0; 4].map(hang);
        let mut loading = 0;
        wait_until("all four are loading", || {
            loading = fs::read_to_string(project.outside("calls"))
                .unwrap()
                .matches("binary-build")
                .count();
            loading == 4
        });
        project.run(&["a"]).says("a = 1 from Embedded");
        for mut process in stuck {
            process.kill().and_then(|()| process.wait()).unwrap();
        }
        project.run(&["a"]).says("a = 1 from Embedded");
        project.calls();
    }
    assert!(project.cache_files("loading").is_empty() && project.cache_files("crashed").is_empty());
}

#[test]
fn no_place_to_write_is_no_reason_to_fail() {
    let mut project = source_only(Oclgrind);
    project
        .unset("HOME")
        .unset("OCLBUILD_CACHE_DIR")
        .run(&["a"])
        .says("a = 1")
        .says("no home folder");
    project.file("a-file", "");
    for folder in ["a-file", "a-file/below", "/proc/self/read-only", "off"] {
        project
            .set("OCLBUILD_CACHE_DIR", folder)
            .run(&["a", "--warm"])
            .says("a = 1 from Source")
            .says("warmed 0");
    }
    project
        .set("OCLBUILD_CACHE_DIR", project.outside("caché 缓存"))
        .set("OCLBUILD_CACHE_SIZE", "plenty");
    // A limit on file size fails each write as a full disk does.
    let mut full = project.command("bash");
    full.args(["-c", "trap '' XFSZ; ulimit -f 1; exec \"$0\" \"$1\" a"]);
    Run::of(
        full.arg(oclbuild_tests::built("probe"))
            .arg(project.bundle()),
    )
    .succeeds()
    .says("a = 1");
    project.run(&["a"]).says("from Source");
    project.run(&["a"]).says("from Cache");
    for folder in ["a-file", "/proc/self/read-only"] {
        project
            .set("OCLBUILD_CACHE_DIR", folder)
            .drivers(&[Pocl])
            .build()
            .succeeds();
        project.run(&["a"]).says("a = 1 from Embedded");
    }
}

#[test]
fn the_default_cache_is_private() {
    let mut project = source_only(Oclgrind);
    project.unset("OCLBUILD_CACHE_DIR").run(&["a"]).succeeds();
    let files: Vec<_> = walkdir::WalkDir::new(project.outside("home/.cache/oclbuild"))
        .into_iter()
        .flatten()
        .collect();
    assert!(files.len() > 4);
    for file in files {
        assert_eq!(
            fs::metadata(file.path()).unwrap().permissions().mode() & 0o077,
            0,
            "{file:?}"
        );
    }
}

#[test]
fn a_cache_that_others_control_is_not_used() {
    let mut project = source_only(Oclgrind);
    project.run(&["a"]).succeeds();
    for folder in ["cache", "cache/oclbuild-store"].map(|it| project.outside(it)) {
        fs::set_permissions(&folder, Permissions::from_mode(0o707)).unwrap();
        project.calls();
        project
            .run(&["a"])
            .says("a = 1 from Source")
            .says("others can write to it");
        assert_eq!(project.calls(), ["source-build"]);
        fs::set_permissions(&folder, Permissions::from_mode(0o700)).unwrap();
    }
    project.run(&["a"]).says("from Cache");
    // Root can give its folder away; anyone else finds root's at hand.
    if std::os::unix::fs::chown(project.outside("cache"), Some(54321), None).is_err() {
        project.set("OCLBUILD_CACHE_DIR", "/usr");
    }
    project
        .run(&["a"])
        .says("a = 1 from Source")
        .says("belongs to another user");
    project
        .build()
        .succeeds()
        .says("not using the kernel cache");
}

#[test]
fn settings_in_code_take_the_place_of_variables() {
    Project::in_own_process(
        || source_only(Oclgrind),
        |bundle| {
            let context = device::context().unwrap();
            let origin = |settings: &Settings| {
                bundle
                    .load_with(&context, settings)
                    .unwrap()
                    .program("a")
                    .unwrap()
                    .origin()
                    .to_string()
            };
            assert_eq!(origin(&Settings::new()), "Embedded");
            assert!(origin(&Settings::new().from_source(true)).starts_with("Source"));
            let made = |settings: &Settings| {
                let library = bundle.load_with(&context, settings).unwrap();
                matches!(
                    library
                        .compile("k", &kernel_source("k", 1), "")
                        .unwrap()
                        .origin(),
                    Origin::Cache { .. }
                )
            };
            let own = Settings::new().cache_dir("own-cache");
            let starts = [
                own.clone().cache_size(10),
                own.clone(),
                own,
                Settings::new(),
                Settings::new().no_cache(),
            ];
            assert_eq!(
                starts.each_ref().map(made),
                [false, false, true, false, false]
            );
        },
    );
}
