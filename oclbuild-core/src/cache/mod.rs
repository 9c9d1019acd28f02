//! The disk cache that build scripts, applications and the command line tool share.
//!
//! ```text
//! ROOT/oclbuild-store/
//!     3f/3f…9a.bin      a binary, by key
//!     3f/3f…9a.tuned    the winner of a tuning
//!     3f/3f…9a.tmp      one that is being written
//!     notes/            the quarantine: binaries that were refused or that killed a process,
//!                       and the verdicts of probes
//!     ledger            the size log, which spares a write from listing the cache
//! ```
//!
//! Nothing here waits for another process. Locks are only ever tried, to learn whether a file's
//! owner is still alive. Only files with names of these shapes are ever deleted.

mod evict;
mod files;
mod place;
mod quarantine;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use self::files::{CacheFile, FileType};
pub use self::place::{CacheSettings, Place, Unusable, parse_size};
pub use self::quarantine::{Offence, Quarantine, Verdict};
use crate::format::codec::FormatError;
use crate::format::entry;
use crate::model::Binary;
use crate::model::Digest;

/// Why the cache gave nothing for a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Absent {
    /// It has no such entry.
    NoEntry,
    /// It had one that was no good, which is now gone.
    Damaged(FormatError),
}

/// An open cache.
#[derive(Clone, Debug)]
pub struct Cache {
    store: PathBuf,
    limit: u64,
}

impl Cache {
    /// Opens the cache, creating its folder if need be.
    pub fn open(settings: &CacheSettings) -> Result<Self, Unusable> {
        Ok(Self {
            store: settings.private_store()?,
            limit: settings.size.unwrap_or(place::DEFAULT_SIZE),
        })
    }

    /// The folder that holds its files.
    pub fn folder(&self) -> &Path {
        &self.store
    }

    /// Its size limit in bytes.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Where the entry for `key` is or would be.
    pub fn path(&self, file_type: FileType, key: &Digest) -> PathBuf {
        let name = file_type.file_name(key);
        match file_type {
            FileType::Binary | FileType::Tuning | FileType::Temporary => {
                self.store.join(&name[..2])
            }
            FileType::Refused | FileType::Crashed | FileType::Loading | FileType::Passed => {
                self.store.join(files::QUARANTINE)
            }
        }
        .join(name)
    }

    /// Reads and verifies an entry, and returns its open file and all its bytes.
    fn read(&self, file_type: FileType, key: &Digest) -> Result<(File, Vec<u8>), Absent> {
        let path = self.path(file_type, key);
        let not_a_file = FormatError::Damaged("it is not a readable file");
        let read = files::open(&path, File::options().read(true)).and_then(|file| {
            let size = file.metadata()?.len();
            if size > entry::MAX_SIZE {
                return Ok(Err(FormatError::TooLarge));
            }
            let mut bytes = Vec::with_capacity(size as usize + 1);
            (&file).take(size).read_to_end(&mut bytes)?;
            Ok(entry::payload(&bytes, key)
                .map(drop)
                .map(|()| (file, bytes)))
        });
        let error = match read {
            Ok(Ok(entry)) => return Ok(entry),
            Ok(Err(error)) => error,
            // A file that we merely cannot open now, for want of descriptors say, stays.
            Err(_) if fs::symlink_metadata(&path).map_or(true, |it| it.is_file()) => {
                return Err(Absent::NoEntry);
            }
            Err(_) => not_a_file,
        };
        log::warn!("dropping the cache entry {}: {error}", path.display());
        files::clear_away(&path);
        Err(Absent::Damaged(error))
    }

    /// A verified entry as it is on disk, for copying. This does not count as a use.
    pub fn export(&self, file_type: FileType, key: &Digest) -> Result<Vec<u8>, Absent> {
        self.read(file_type, key).map(|(_, bytes)| bytes)
    }

    /// The verified payload of an entry.
    pub fn get(&self, file_type: FileType, key: &Digest) -> Result<Vec<u8>, Absent> {
        let (file, mut bytes) = self.read(file_type, key)?;
        // The time of modification orders eviction; that of access is often not kept.
        let _ = file.set_modified(SystemTime::now());
        bytes.drain(..entry::HEADER);
        Ok(bytes)
    }

    /// The binary with this key.
    pub fn binary(&self, key: &Digest) -> Result<Binary, Absent> {
        entry::decode(&self.get(FileType::Binary, key)?).map_err(Absent::Damaged)
    }

    /// Stores an entry. A failure is logged, and the result says whether there was none.
    pub fn put(&self, file_type: FileType, key: &Digest, payload: &[u8]) -> bool {
        let result = self.try_put(file_type, key, payload);
        if let Err(error) = &result {
            log::warn!(
                "cannot write to the cache {}: {error}",
                self.store.display()
            );
        }
        result.is_ok()
    }

    /// Stores an entry, whole or not at all.
    pub fn try_put(&self, file_type: FileType, key: &Digest, payload: &[u8]) -> io::Result<()> {
        let size = (entry::HEADER + payload.len()) as u64;
        if size > self.keep_size().min(entry::MAX_SIZE) {
            return Err(io::Error::other("the entry is larger than the cache"));
        }
        let path = self.path(file_type, key);
        let temporary =
            path.with_file_name(FileType::Temporary.file_name(&files::unique_near(key)));
        let mut file = files::create_locked(&temporary)?;
        // No sync: the checksum catches what a power cut leaves behind.
        let written = (file.write_all(&entry::header(key, payload)))
            .and_then(|()| file.write_all(payload))
            .map(|()| self.record(size))
            .and_then(|()| fs::rename(&temporary, &path));
        drop(file);
        if written.is_err() {
            let _ = fs::remove_file(&temporary);
        }
        self.enforce_limit();
        written
    }

    /// Deletes one of our files, if it is there.
    pub fn remove(&self, file_type: FileType, key: &Digest) -> bool {
        fs::remove_file(self.path(file_type, key)).is_ok()
    }
}
