//! `oclbuild cache push` and `pull`, through a folder and through an S3 server.

mod s3;
mod slow;

use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use oclbuild_core::cache::{Cache, CacheSettings, FileType, Place};
use oclbuild_core::format::codec;
use oclbuild_core::model::{Binary, BinaryInfo, Provenance};
use oclbuild_core::model::{Digest, Hasher};
use oclbuild_tests::Driver::Oclgrind;
use oclbuild_tests::{Project, Run, wait_until};

const OTHER_DEVICE: Digest = Digest([7; 32]);

fn key(number: u32) -> Digest {
    Hasher::new("test")
        .field("number", number.to_le_bytes())
        .finish()
}

fn cache_of(project: &Project) -> Cache {
    let place = Some(Place::Folder(project.outside("cache")));
    Cache::open(&CacheSettings { place, size: None }).unwrap()
}

/// Fills a cache with made-up binaries of about 2 KiB each.
fn fill(project: &Project, numbers: Range<u32>, device: Digest, provenance: Provenance) {
    let cache = cache_of(project);
    for number in numbers {
        let mut binary = [0; 2000];
        fastrand::fill(&mut binary);
        let info = BinaryInfo {
            target: device,
            provenance,
            log: String::new(),
            anchors: Default::default(),
            kernels: Vec::new(),
            contradictions: Vec::new(),
            tested: Vec::new(),
        };
        let packed = codec::compress(&binary, codec::QUICK).unwrap();
        let payload = oclbuild_core::format::entry::encode(&Binary {
            info,
            compressed: packed,
        });
        cache
            .try_put(FileType::Binary, &key(number), &payload)
            .unwrap();
    }
}

fn binaries(project: &Project) -> Vec<Vec<u8>> {
    let files = project.cache_files("bin");
    files.iter().map(|it| fs::read(it).unwrap()).collect()
}

/// Two machines that reach the same folder as `../store`, and that folder.
fn sharing() -> (Project, Project, PathBuf) {
    let [from, to] = [(); 2].map(|()| Project::with_two_programs(&[Oclgrind]));
    let store = from.outside("store");
    std::os::unix::fs::symlink(&store, to.outside("store")).unwrap();
    (from, to, store)
}

#[test]
fn a_folder_carries_binaries_to_the_machines_that_they_fit() {
    let (from, to, store) = sharing();
    from.cli("warm").succeeds();
    fill(&from, 0..3, OTHER_DEVICE, Provenance::Shippable);
    from.cli("cache push ../store")
        .succeeds()
        .says("copied 5 binaries");
    let run = from.cli(&format!("cache push file://{}", store.display()));
    run.succeeds()
        .says("copied 0 binaries")
        .says("5 already there");
    fs::write(store.join("v2/README"), "not ours").unwrap();

    to.cli("cache pull ../store")
        .succeeds()
        .says("copied 2 binaries");
    to.build_as("never").succeeds();
    to.run(&["one", "two"])
        .says("one = 1 from Cache")
        .says("two = 2 from Cache");
    assert_eq!(to.count("source-build"), 0);
    to.drivers(&[]).cli("cache pull ../store").exits(4);
    to.cli("cache pull ../store --all")
        .succeeds()
        .says("copied 3")
        .says("2 already there");
    assert_eq!(binaries(&to), binaries(&from));
}

#[test]
fn a_better_binary_follows_a_worse_one_and_never_the_reverse() {
    let (from, to, _) = sharing();
    fill(&to, 0..2, OTHER_DEVICE, Provenance::Fetched);
    fill(&from, 0..2, OTHER_DEVICE, Provenance::Fetched);
    fill(&from, 0..1, OTHER_DEVICE, Provenance::Shippable);
    from.cli("cache push ../store").says("copied 2");
    to.cli("cache push ../store").says("2 already there");
    fill(&from, 1..2, OTHER_DEVICE, Provenance::Shippable);
    from.cli("cache push ../store").says("copied 1");
    to.cli("cache pull ../store --all").says("copied 2");
    assert_eq!(binaries(&to), binaries(&from));
}

#[test]
fn damaged_objects_stay_out_of_the_cache_until_a_push_repairs_them() {
    let (from, to, store) = sharing();
    fill(&from, 0..5, OTHER_DEVICE, Provenance::Shippable);
    from.cli("cache push ../store").succeeds();
    let object = |number| store.join(format!("v2/{OTHER_DEVICE}/{}.shippable", key(number)));
    let sound = fs::read(object(0)).unwrap();
    fs::write(object(0), &sound[..1000]).unwrap();
    fs::write(object(1), &sound).unwrap();
    fs::write(object(2), "").unwrap();
    fill(&to, 3..4, Digest([8; 32]), Provenance::Shippable);
    fs::rename(&to.cache_files("bin")[0], object(3)).unwrap();

    let run = to.cli("cache pull ../store --all");
    run.exits(3).says("copied 1 binary").says("--repair");
    for (number, cause) in (0..).zip(["checksum", "another key", "cut short", "another's name"]) {
        let is_about = |line: &str| line.contains(&key(number).to_string()) && line.contains(cause);
        assert!(run.stderr.lines().any(is_about), "{}", run.stderr);
    }
    assert_eq!(binaries(&to).len(), 1);
    from.cli("cache push ../store --repair")
        .succeeds()
        .says("copied 4");
    to.cli("cache pull ../store --all").succeeds();
    assert_eq!(binaries(&to), binaries(&from));
}

#[test]
fn pull_takes_no_more_than_the_cache_keeps() {
    let (from, mut to, _) = sharing();
    fill(&from, 0..20, OTHER_DEVICE, Provenance::Shippable);
    from.cli("cache push ../store").succeeds();
    to.set("OCLBUILD_CACHE_SIZE", "12K");
    to.cli("cache pull ../store --all")
        .succeeds()
        .says("copied 5")
        .says("left out 15");
    to.cli("cache pull ../store --all")
        .succeeds()
        .says("copied 0");
    assert_eq!(binaries(&to).len(), 5);
}

#[test]
fn a_store_that_is_none_is_named() {
    let project = Project::new(&[]);
    project.file("file", "");
    for (line, cause) in [
        ("pull absent", "absent: No such file"),
        ("pull file", "file: Not a directory"),
        ("push file/below", "file/below: Not a directory"),
        ("push nonsense://x", "a store is s3://"),
    ] {
        project.cli(&format!("cache {line}")).exits(6).says(cause);
    }
}

#[test]
#[ignore = "needs SeaweedFS from conda-forge"]
fn s3_with_many_entries_a_damaged_object_and_a_server_that_stops() {
    // A listing comes in pages of 1,000.
    const MANY: u32 = 1050;
    let mut server = s3::Server::new();
    let [mut from, mut to, mut late] = [(); 3].map(|()| Project::new(&[Oclgrind]));
    [&mut from, &mut to, &mut late]
        .into_iter()
        .for_each(|it| server.serve(it));
    let json = from.cli("devices --json").json();
    let device = Digest::from_hex(json["devices"][0]["digest"].as_str().unwrap()).unwrap();
    fill(&from, 0..MANY, device, Provenance::Shippable);
    let fitting = binaries(&from);
    fill(&from, MANY..MANY + 5, OTHER_DEVICE, Provenance::Shippable);
    from.cli("cache push s3://kernels/ci")
        .succeeds()
        .says("copied 1055 binaries");
    from.cli("cache push s3://kernels/ci")
        .succeeds()
        .says("1055 already there");

    let object = format!("ci/v2/{device}/{}.shippable", key(500));
    let mut bytes = cache_of(&from).export(FileType::Binary, &key(500)).unwrap();
    bytes[1000] ^= 1;
    assert!(server.put(&object, &bytes));
    let run = to.cli("cache pull s3://kernels/ci");
    run.exits(3)
        .says("copied 1049 binaries")
        .says(&object)
        .says("checksum");
    from.cli("cache push s3://kernels/ci --repair")
        .succeeds()
        .says("copied 1 binary");
    to.cli("cache pull s3://kernels/ci")
        .succeeds()
        .says("copied 1 binary");
    assert!(binaries(&to) == fitting);

    let mut stranger = from.cli_command("cache push s3://kernels/ci");
    let run = Run::of(stranger.env("AWS_SECRET_ACCESS_KEY", "mistyped"));
    run.exits(6).says("403").never_says("mistyped");

    // One transfer at a time, so that each has a thousand round trips left when the server goes.
    let transfers = [
        (&to, "push s3://kernels/second"),
        (&late, "pull s3://kernels/ci"),
    ];
    let start = |(project, line): (&Project, &str)| {
        let mut command = project.cli_command(&format!("cache {line} --jobs 1"));
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let signal = |name: &str, child: &Child| {
        Run::of(from.command("kill").args([name, &child.id().to_string()])).succeeds();
    };
    let pull = start(transfers[1]);
    wait_until("the pull has begun", || !late.cache_files("bin").is_empty());
    signal("-STOP", &pull);
    let before = server.stored_bytes();
    let push = start(transfers[0]);
    wait_until("the push has begun", || {
        server.stored_bytes() > before + 20_000
    });
    server.stop();
    signal("-CONT", &pull);
    for child in [push, pull] {
        Run::from(child.wait_with_output().unwrap())
            .exits(6)
            .says("cannot use the store s3://");
    }
    assert!(binaries(&late).len() < fitting.len());
    late.cli("cache verify").succeeds();

    server.start();
    for (project, line) in transfers {
        project.cli(&format!("cache {line}")).succeeds();
    }
    assert!(binaries(&late) == fitting);
    late.cli("cache clear").succeeds();
    late.cli("cache pull s3://kernels/second").succeeds();
    assert!(binaries(&late) == fitting);
}
