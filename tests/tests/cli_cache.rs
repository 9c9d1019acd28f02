//! `oclbuild cache stats`, `verify`, `prune` and `clear`.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use oclbuild_tests::Driver::Oclgrind;
use oclbuild_tests::Project;

fn warmed() -> Project {
    let project = Project::with_two_programs(&[Oclgrind]);
    project.cli("warm").succeeds();
    project
}

#[test]
fn verify_names_and_deletes_a_damaged_entry() {
    let project = warmed();
    project.cli("cache verify").succeeds().says("0 damaged");
    let [damaged, sound] = project.cache_files("bin").try_into().unwrap();
    File::options()
        .write(true)
        .open(&damaged)
        .unwrap()
        .set_len(100)
        .unwrap();
    let run = project.cli("cache verify");
    run.exits(3)
        .says("1 damaged")
        .says(damaged.to_str().unwrap());
    assert_eq!(project.cache_files("bin"), [sound]);
}

#[test]
fn prune_goes_by_age_and_by_size() {
    let project = warmed();
    let [old, new] = project.cache_files("bin").try_into().unwrap();
    let then = SystemTime::now() - Duration::from_hours(10 * 24);
    File::open(old).unwrap().set_modified(then).unwrap();
    project
        .cli("cache prune --older-than 11")
        .succeeds()
        .says("deleted 0 files");
    project
        .cli("cache prune --older-than 9")
        .succeeds()
        .says("deleted 1 file,");
    assert_eq!(project.cache_files("bin"), [new]);
    project
        .cli("cache prune --size 1M")
        .succeeds()
        .says("deleted 0 files");
    project.cli("cache prune --size 0").succeeds();
    assert_eq!(project.cli("cache stats --json").json()["size"], 0);
    project
        .cli("cache prune --size much")
        .exits(2)
        .says("such as 500M");
}

#[test]
fn clear_deletes_our_files_and_no_others() {
    let project = warmed();
    let stats = project.cli("cache stats --json").succeeds().json();
    assert_eq!(stats["binaries"]["count"], 2);
    let entry = &project.cache_files("bin")[0];
    let foreign = [
        project.outside("cache").join(entry.file_name().unwrap()),
        project.outside("cache/oclbuild-store/thesis.bin"),
        entry.with_extension("txt"),
    ];
    for path in &foreign {
        fs::write(path, "mine").unwrap();
    }
    project.cli("cache verify").succeeds();
    assert_eq!(
        project.cli("cache clear --json").succeeds().json()["size"],
        stats["size"]
    );
    assert!(!entry.exists() && foreign.iter().all(|it| it.exists()));
}
