//! The cache stays within its limit, alone and among processes that die, and deletes only its own.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime};

use oclbuild_core::cache::{Cache, CacheSettings, FileType, Place};
use oclbuild_core::model::{Digest, Hasher};
use oclbuild_tests::{Driver, Project, Run, kernel_source};

fn open(folder: &Path, size: u64) -> Cache {
    let (place, size) = (Some(Place::Folder(folder.join("cache"))), Some(size));
    Cache::open(&CacheSettings { place, size }).unwrap()
}

fn key(number: u64) -> Digest {
    Hasher::new("test")
        .field("number", number.to_le_bytes())
        .finish()
}

fn size_of(folder: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    entries
        .filter(|it| it.file_type().is_file())
        .map(|it| it.metadata().unwrap().len())
        .sum()
}

#[test]
fn the_least_recently_used_entry_goes_first() {
    let folder = tempfile::tempdir().unwrap();
    let cache = open(folder.path(), 10_000);
    for number in 0..9 {
        assert!(cache.put(FileType::Binary, &key(number), &[0; 1000]));
        let file = File::open(cache.path(FileType::Binary, &key(number))).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(100 - number))
            .unwrap();
    }
    cache.get(FileType::Binary, &key(0)).unwrap();
    cache.put(FileType::Binary, &key(9), &[0; 1000]);
    let left: Vec<_> = (0..10)
        .filter(|&it| cache.get(FileType::Binary, &key(it)).is_ok())
        .collect();
    assert_eq!(left, [0, 3, 4, 5, 6, 7, 8, 9]);
    assert!(!cache.put(FileType::Binary, &key(10), &[0; 20_000]));
    assert!(
        cache.get(FileType::Binary, &key(0)).is_ok(),
        "an oversized entry evicts nothing"
    );
}

#[test]
fn a_damaged_ledger_does_not_lift_the_limit() {
    let folder = tempfile::tempdir().unwrap();
    let cache = open(folder.path(), 10_000);
    let ledger = cache.folder().join("ledger");
    for number in 0..60 {
        match number % 20 {
            5 => fs::write(&ledger, ""),
            10 => fs::write(&ledger, "garbage"),
            15 => fs::remove_file(&ledger).and(fs::create_dir(&ledger)),
            _ => Ok(()),
        }
        .unwrap();
        assert!(cache.put(FileType::Binary, &key(number), &[0; 1000]));
        assert!(size_of(folder.path()) <= 10_000);
    }
}

#[test]
fn only_our_own_files_are_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let cache = open(folder.path(), 3000);
    let name = key(0).to_string();
    let theirs = [
        "thesis.tmp".to_owned(),
        "ledger".to_owned(),
        format!("{}/{name}.bin", &name[..2]),
        "oclbuild-store/notes/todo.txt".to_owned(),
        format!("oclbuild-store/work/{name}.bin"),
        format!("oclbuild-store/{}/{name}.bin.bak", &name[..2]),
    ]
    .map(|relative| folder.path().join("cache").join(relative));
    for path in &theirs {
        fs::create_dir_all(path.parent().unwrap())
            .and(fs::write(path, [7; 5000]))
            .unwrap();
    }
    (0..50).for_each(|number| assert!(cache.put(FileType::Binary, &key(number), &[0; 1000])));
    cache.sweep(0);
    assert!(cache.files().is_empty());
    theirs
        .iter()
        .for_each(|path| assert_eq!(fs::read(path).unwrap(), [7; 5000], "{path:?}"));
}

fn signal(child: &Child, name: &str) {
    Run::of(Command::new("kill").args([name, &child.id().to_string()])).succeeds();
}

/// Starts 32 processes, stops one, kills about a third at random moments, and returns what the
/// others did. They must finish while the one is stopped.
fn storm(random: &mut fastrand::Rng, spread: Duration, start: impl Fn(u64) -> Command) -> Vec<Run> {
    let spawn = |_| {
        start(random.u64(..))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let mut children: Vec<Child> = (0..32).map(spawn).collect();
    random.shuffle(&mut children);
    let mut victims = children.split_off(21);
    for (position, victim) in victims.iter_mut().enumerate() {
        std::thread::sleep(spread.mul_f64(random.f64() / 5.0));
        if position == 3 {
            signal(victim, "-STOP")
        } else {
            victim.kill().unwrap()
        }
    }
    let runs = children
        .into_iter()
        .map(|child| child.wait_with_output().unwrap().into())
        .collect();
    victims
        .iter_mut()
        .for_each(|victim| drop(victim.kill().and_then(|()| victim.wait())));
    runs
}

const LIMIT: u64 = 400_000;

fn payload(number: u64) -> Vec<u8> {
    vec![number as u8; 1000 + number as usize * 700]
}

/// With no driver in the way, nearly every kill falls into a write or a sweep.
#[test]
fn writers_that_are_killed_leave_no_lasting_trace() {
    if let Ok(seed) = std::env::var("WRITER_SEED") {
        let cache = open(Path::new(""), LIMIT);
        let mut random = fastrand::Rng::with_seed(seed.parse().unwrap());
        for number in (0..20).map(|_| random.u64(..60)) {
            match cache.get(FileType::Binary, &key(number)) {
                Ok(bytes) => assert!(bytes == payload(number)),
                Err(absent) => {
                    assert_eq!(
                        absent,
                        oclbuild_core::cache::Absent::NoEntry,
                        "no one sees half an entry"
                    );
                    cache.put(FileType::Binary, &key(number), &payload(number));
                }
            }
        }
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let test = std::thread::current().name().unwrap().to_owned();
    for round in 0..50 {
        let runs = storm(&mut random, Duration::from_millis(20), |seed| {
            let mut command = Command::new(std::env::current_exe().unwrap());
            command
                .args(["--exact", &test])
                .env("WRITER_SEED", seed.to_string())
                .current_dir(&folder);
            command
        });
        runs.iter()
            .for_each(|run| _ = run.succeeds().says("1 passed"));
        // Whatever the dead left undone, the next write sees to.
        let cache = open(folder.path(), LIMIT);
        assert!(cache.put(FileType::Binary, &key(100 + round), &[0; 50_000]));
        assert!(size_of(folder.path()) <= LIMIT, "round {round}");
        if round % 10 == 9 {
            cache.sweep(LIMIT);
            assert!(
                cache
                    .files()
                    .iter()
                    .all(|file| file.file_type == FileType::Binary)
            );
        }
    }
}

#[test]
fn applications_that_race_all_get_the_right_result() {
    let mut project = Project::new(&[]);
    for number in 0..12 {
        project.file(
            format!("kernels/k{number}.cl"),
            kernel_source(&format!("k{number}"), number),
        );
    }
    Run::of(project.script().env("OCLBUILD_CACHE_DIR", "off")).succeeds();
    project.drivers(&[Driver::Oclgrind]);
    project.run(&["k0"]).succeeds();
    let limit = size_of(&project.outside("cache")) * 10;
    fs::remove_dir_all(project.outside("cache")).unwrap();
    project.set("OCLBUILD_CACHE_SIZE", limit.to_string());

    let mut random = fastrand::Rng::with_seed(2);
    let (mut compiled, mut cached) = (0, 0);
    for round in 0..50 {
        for run in storm(&mut random, Duration::from_millis(300), |seed| {
            project.probe(&[&format!("k{}", seed % 12)])
        }) {
            let (name, rest) = run.succeeds().stdout.split_once(" = ").unwrap();
            assert!(
                rest.starts_with(&format!("{} from ", &name[1..])),
                "round {round}: {run:?}"
            );
            run.never_says("bad binary");
            compiled += usize::from(rest.contains("from Source"));
            cached += usize::from(rest.contains("from Cache"));
        }
    }
    assert!(
        compiled > 12 && cached > 12,
        "{compiled} compiled, {cached} cached"
    );
    // More than fit, so that there is an eviction.
    project.file("large.cl", kernel_source("large", "N"));
    let steps: Vec<_> = (0..12)
        .map(|it| format!("--compile=large.cl -DN={it}"))
        .collect();
    project
        .run(&steps.iter().map(String::as_str).collect::<Vec<_>>())
        .succeeds();
    assert!(project.cache_files("tmp").is_empty() && project.cache_files("loading").is_empty());
    assert!(size_of(&project.outside("cache")) <= limit);
}
