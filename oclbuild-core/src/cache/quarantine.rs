//! Remembers binaries that a driver refused, or that killed the process which loaded them.
//!
//! A process writes what it is loading into a file that it keeps locked. The next process to find
//! that file unlocked counts a death against each binary named there. It cannot tell a crash from
//! an ordinary kill, so one death costs nothing, and more only set the binary aside for a while.
//! A process that exits in good order deletes its file, even if another thread is still loading.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use super::{Cache, CacheFile, FileType, files};
use crate::model::Digest;

/// Marks a slot of the file that names no binary.
const FREE: Digest = Digest([0; 32]);
/// How long a binary is set aside after two deaths. Each further one makes that four times as long.
const FIRST_PAUSE: Duration = Duration::from_hours(1);
const LONGEST_PAUSE: Duration = Duration::from_hours(30 * 24);
/// How long a binary stays a suspect once it may be loaded again.
const PROBATION: Duration = Duration::from_hours(24);

/// The files to delete on exit. Each has its process's id, since a forked child inherits the list.
static OWN_FILES: Mutex<Vec<(u32, PathBuf)>> = Mutex::new(Vec::new());

thread_local! {
    static IS_LOADING: Cell<bool> = const { Cell::new(false) };
}

fn own_files() -> MutexGuard<'static, Vec<(u32, PathBuf)>> {
    OWN_FILES.lock().unwrap_or_else(PoisonError::into_inner)
}

fn delete_on_exit(path: PathBuf) {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    extern "C" fn on_exit() {
        // An exit from within a load is the driver's doing, and counts as a death.
        if let (false, Ok(files)) = (IS_LOADING.get(), OWN_FILES.try_lock()) {
            for (_, path) in files.iter().filter(|(owner, _)| *owner == process::id()) {
                let _ = fs::remove_file(path);
            }
        }
    }
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| _ = atexit(on_exit));
    own_files().push((process::id(), path));
}

/// Why a binary is not to be offered to the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offence {
    /// The driver refused it.
    Refused,
    /// Processes died while loading it.
    Crashed,
}

/// How a target's probe ended on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It gave the right values.
    Passed,
    /// It gave wrong ones, or the driver refused it.
    Failed,
    /// The process died in it. A probe is so short that one death counts.
    Died,
}

/// The quarantine as it stood when this process first asked, and what it has added.
pub struct Quarantine {
    cache: Cache,
    own_name: Digest,
    state: Mutex<State>,
}

struct State {
    /// The files of the quarantine, by type and by the id of their binary or probe.
    known: HashMap<(FileType, Digest), CacheFile>,
    /// The file that names what this process is loading. A read-only cache has none.
    own_file: Option<File>,
    /// A copy of that file: one id for each load that is under way, or `FREE`.
    slots: Vec<Digest>,
}

impl State {
    fn set_slot(&mut self, slot: usize, id: Digest) {
        self.slots[slot] = id;
        if let Some(file) = &self.own_file {
            let start = (slot * id.0.len()) as u64;
            #[cfg(unix)]
            let _ = std::os::unix::fs::FileExt::write_at(file, &id.0, start);
            #[cfg(windows)]
            let _ = std::os::windows::fs::FileExt::seek_write(file, &id.0, start);
        }
    }
}

impl Quarantine {
    /// Reads the quarantine of `cache`, and counts the deaths since anyone last did.
    pub fn open(cache: &Cache) -> Self {
        let mut found = cache.files_in(files::QUARANTINE);
        // Many processes that were killed together count as one death.
        let mut suspects = HashSet::new();
        for file in found
            .iter()
            .filter(|file| file.file_type == FileType::Loading)
        {
            let mut bytes = Vec::new();
            if let Some(file) = files::take_abandoned(&cache.path(file.file_type, &file.key)) {
                let _ = file.take(1 << 20).read_to_end(&mut bytes);
            }
            suspects.extend(bytes.as_chunks().0.iter().map(|id| Digest(*id)));
        }
        suspects.remove(&FREE);
        if !suspects.is_empty() {
            suspects
                .iter()
                .for_each(|id| tally(cache, FileType::Crashed, id));
            found = cache.files_in(files::QUARANTINE);
        }
        let own_name = files::unique_near(&FREE);
        let own_path = cache.path(FileType::Loading, &own_name);
        let known = found
            .into_iter()
            .map(|file| ((file.file_type, file.key), file));
        let state = State {
            known: known.collect(),
            own_file: files::create_locked(&own_path).ok(),
            slots: Vec::new(),
        };
        delete_on_exit(own_path);
        Self {
            cache: cache.clone(),
            own_name,
            state: Mutex::new(state),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Why the binary `id` must not be offered now, if there is a reason.
    pub fn offence(&self, id: &Digest) -> Option<Offence> {
        let state = self.state();
        if state.known.contains_key(&(FileType::Refused, *id)) {
            return Some(Offence::Refused);
        }
        let deaths = state.known.get(&(FileType::Crashed, *id))?;
        (age(deaths) < pause(deaths)).then_some(Offence::Crashed)
    }

    /// The verdict `id` of a probe, if there is one.
    pub fn verdict(&self, id: &Digest) -> Option<Verdict> {
        let notes = [
            (FileType::Refused, Verdict::Failed),
            (FileType::Crashed, Verdict::Died),
            (FileType::Passed, Verdict::Passed),
        ];
        let state = self.state();
        let found = notes
            .iter()
            .find(|it| state.known.contains_key(&(it.0, *id)));
        found.map(|it| it.1)
    }

    /// Notes for later processes that the probe `id` has passed.
    pub fn pass(&self, id: &Digest) {
        tally(&self.cache, FileType::Passed, id);
    }

    /// Whether a process has lately died while loading a binary. Old deaths do not count: the
    /// binary may never be loaded again, and then nothing would ever clear it.
    pub fn has_suspects(&self) -> bool {
        let is_suspect = |file: &CacheFile| {
            file.file_type == FileType::Crashed && age(file) < pause(file) + PROBATION
        };
        self.state().known.values().any(is_suspect)
    }

    /// Runs `load`, and has a death during it counted against each of `ids`.
    pub fn while_loading<T>(&self, ids: &[Digest], load: impl FnOnce() -> T) -> T {
        let claim = |id: &Digest| {
            let mut state = self.state();
            let slot = state
                .slots
                .iter()
                .position(|it| *it == FREE)
                .unwrap_or_else(|| {
                    state.slots.push(FREE);
                    state.slots.len() - 1
                });
            state.set_slot(slot, *id);
            slot
        };
        let slots: Vec<_> = ids.iter().map(claim).collect();
        let was_loading = IS_LOADING.replace(true);
        let result = load();
        IS_LOADING.set(was_loading);
        slots
            .into_iter()
            .for_each(|slot| self.state().set_slot(slot, FREE));
        result
    }

    /// Forgets what is held against `id`, which has just proved to work.
    pub fn release(&self, id: &Digest) {
        for file_type in [FileType::Crashed, FileType::Refused] {
            if self.state().known.remove(&(file_type, *id)).is_some() {
                self.cache.remove(file_type, id);
            }
        }
    }

    /// Notes that the driver refused `id`.
    pub fn refuse(&self, id: &Digest) {
        tally(&self.cache, FileType::Refused, id);
        let note = CacheFile {
            file_type: FileType::Refused,
            key: *id,
            size: 1,
            used: std::time::SystemTime::now(),
        };
        self.state().known.insert((note.file_type, note.key), note);
    }
}

impl Drop for Quarantine {
    fn drop(&mut self) {
        let own_path = self.cache.path(FileType::Loading, &self.own_name);
        own_files().retain(|(_, path)| *path != own_path);
        if self.state().own_file.take().is_some() {
            self.cache.remove(FileType::Loading, &self.own_name);
        }
    }
}

/// How long a binary with this record of deaths is set aside after the last of them.
fn pause(deaths: &CacheFile) -> Duration {
    match deaths.size.checked_sub(2) {
        Some(further) => LONGEST_PAUSE.min(FIRST_PAUSE * 4_u32.pow(further.min(8) as u32)),
        None => Duration::ZERO,
    }
}

/// The time since `file` was written. One from the future counts as very old, or a clock that was
/// once wrong could set a binary aside for good.
fn age(file: &CacheFile) -> Duration {
    file.used.elapsed().unwrap_or(Duration::MAX)
}

/// Counts one more event of this type against `id`. The count is the length of a file.
fn tally(cache: &Cache, file_type: FileType, id: &Digest) {
    let file = files::create(
        &cache.path(file_type, id),
        File::options().append(true).create(true),
    );
    let written: io::Result<()> = file.and_then(|mut file| file.write_all(b"x"));
    if let Err(error) = written {
        log::warn!("cannot write to the cache's quarantine: {error}");
    }
}
