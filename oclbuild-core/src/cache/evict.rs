//! Keeps the cache under its limit without listing it on every write, and without a lock.
//!
//! Each writer appends its entry's size to the size log. A sweep empties the size log, lists and
//! evicts, and appends the size that it left with the top bit set. Races can count an entry twice,
//! which only brings the next sweep forward. A size log with no such total, as a killed sweep
//! leaves it, calls for a sweep as well.

use std::fs::{self, File};
use std::io::{self, Read, Write};

use super::{Cache, FileType, files};

const SIZE_LOG: &str = "ledger";
const RECORD: u64 = 8;
const IS_TOTAL: u64 = 1 << 63;
/// Reading the size log must stay cheap, so this many records call for a sweep too.
const MAX_RECORDS: u64 = 8192;

impl Cache {
    fn size_log(&self) -> io::Result<File> {
        let path = self.store.join(SIZE_LOG);
        files::create(&path, File::options().read(true).append(true).create(true))
    }

    /// A size log that cannot be written cannot be read either, and every write then sweeps.
    pub(super) fn record(&self, size: u64) {
        let record = (size + RECORD).to_le_bytes();
        let _ = self.size_log().and_then(|mut it| it.write_all(&record));
    }

    fn estimate(&self) -> Option<u64> {
        let mut bytes = Vec::new();
        let mut size_log = self.size_log().ok()?.take(MAX_RECORDS * RECORD);
        size_log.read_to_end(&mut bytes).ok()?;
        let (records, []) = bytes.as_chunks() else {
            return None;
        };
        let (mut total, mut written) = (None, 0_u64);
        for record in records.iter().map(|bytes| u64::from_le_bytes(*bytes)) {
            match record & IS_TOTAL {
                0 => written = written.saturating_add(record),
                _ => total = total.max(Some(record & !IS_TOTAL)),
            }
        }
        total
            .filter(|_| size_log.limit() > 0)
            .map(|it| it.saturating_add(written))
    }

    /// The size that a sweep leaves, so that the next few writes need none.
    pub fn keep_size(&self) -> u64 {
        self.limit - self.limit / 10
    }

    pub(super) fn enforce_limit(&self) {
        // Writes that overlap a sweep can call for another, but never keep us here.
        for _ in 0..3 {
            if self.estimate().is_some_and(|size| size <= self.limit) {
                break;
            }
            self.sweep(self.keep_size());
        }
    }

    /// Deletes what dead processes left, then the least recently used files until at most `keep`
    /// bytes remain. Returns the number of files and of bytes deleted.
    pub fn sweep(&self, keep: u64) -> (usize, u64) {
        files::clear_away(&self.store.join(SIZE_LOG));
        let mut found = self.files();
        found.sort_by_key(|file| (file.file_type != FileType::Temporary, file.used));
        let before: u64 = found.iter().map(|file| file.size).sum();
        let (mut count, mut size) = (0, before);
        let mut in_progress = Vec::new();
        for file in &found {
            let path = self.path(file.file_type, &file.key);
            let is_gone = match file.file_type {
                // Whoever next loads a binary reads these before deleting them.
                FileType::Loading => false,
                FileType::Temporary => files::take_abandoned(&path).is_some(),
                _ => size > keep && (fs::remove_file(&path).is_ok() || !path.exists()),
            };
            if is_gone {
                (count, size) = (count + 1, size - file.size);
            } else if file.file_type == FileType::Temporary {
                in_progress.push(file);
            }
        }
        // A stopped writer's file goes last. It loses its entry and nothing else.
        for file in in_progress {
            if size > self.limit && self.remove(file.file_type, &file.key) {
                (count, size) = (count + 1, size - file.size);
            }
        }
        self.record(size | IS_TOTAL);
        (count, before - size)
    }
}
