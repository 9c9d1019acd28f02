//! The names of our files, and how they are opened, made and found.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;
use std::time::SystemTime;

use super::Cache;
use crate::model::Digest;

/// The folder of the quarantine's files.
pub(super) const QUARANTINE: &str = "notes";

/// A kind of file in the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileType {
    /// A [`crate::model::Binary`].
    Binary,
    /// An entry that is being written.
    Temporary,
    /// Says that the driver refused a binary.
    Refused,
    /// Counts the processes that died while loading a binary.
    Crashed,
    /// Says which binaries a process is loading now.
    Loading,
    /// Says that a target's probe passed on a device.
    Passed,
    /// The candidate that won a tuning.
    Tuning,
}

const ENDINGS: [(FileType, &str); 7] = [
    (FileType::Binary, "bin"),
    (FileType::Temporary, "tmp"),
    (FileType::Refused, "refused"),
    (FileType::Crashed, "crashed"),
    (FileType::Loading, "loading"),
    (FileType::Passed, "passed"),
    (FileType::Tuning, "tuned"),
];

impl FileType {
    pub(super) fn file_name(self, key: &Digest) -> String {
        format!("{key}.{}", ENDINGS[self as usize].1)
    }

    fn parse(file_name: &str) -> Option<(Self, Digest)> {
        let (key, ending) = file_name.split_once('.')?;
        let (file_type, _) = ENDINGS.iter().find(|(_, known)| *known == ending)?;
        Some((*file_type, Digest::from_hex(key)?))
    }
}

/// One of our files.
#[derive(Clone, Debug)]
pub struct CacheFile {
    /// What it holds.
    pub file_type: FileType,
    /// The key in its name.
    pub key: Digest,
    /// Its length in bytes.
    pub size: u64,
    /// When it was last used.
    pub used: SystemTime,
}

impl Cache {
    /// Our files in the folder `name` of the store.
    pub(super) fn files_in(&self, name: &str) -> Vec<CacheFile> {
        let folder = self.store.join(name);
        let found = fs::read_dir(&folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| {
                let (file_type, key) = FileType::parse(entry.file_name().to_str()?)?;
                let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
                (self.path(file_type, &key).parent() == Some(&folder)).then_some(CacheFile {
                    file_type,
                    key,
                    size: metadata.len(),
                    used: metadata.modified().ok()?,
                })
            });
        found.collect()
    }

    /// All our files, apart from the size log.
    pub fn files(&self) -> Vec<CacheFile> {
        let entries = fs::read_dir(&self.store).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
        let names = folders.filter_map(|entry| entry.file_name().into_string().ok());
        names.flat_map(|name| self.files_in(&name)).collect()
    }
}

/// Opens a plain file: a link would lead out of the cache, and a pipe would block.
pub(super) fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::OpenOptionsExt;
        options
            .mode(0o600)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    }
    let file = options.open(path)?;
    match file.metadata()?.is_file() {
        true => Ok(file),
        false => Err(io::Error::other("it is not a plain file")),
    }
}

/// Creates `path` and the folders above it for this user alone.
pub(super) fn create_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Opens a file that `options` create, making its folder if that is missing.
pub(super) fn create(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    open(path, options).or_else(|_| {
        create_folder(path.parent().unwrap_or(path))?;
        open(path, options)
    })
}

/// Creates a new file and holds its lock, which tells others that we are alive.
pub(super) fn create_locked(path: &Path) -> io::Result<File> {
    let file = create(path, File::options().write(true).create_new(true))?;
    // Without the lock someone may delete the file early, which only costs this one write.
    let _ = file.try_lock();
    Ok(file)
}

/// Deletes a file from [`create_locked`] if its maker is gone, and returns it, still open.
pub(super) fn take_abandoned(path: &Path) -> Option<File> {
    let file = open(path, File::options().read(true).write(true)).ok()?;
    file.try_lock().ok()?;
    fs::remove_file(path).ok().map(|()| file)
}

/// Frees one of our names. A folder goes only if it is empty: we did not make what is in it.
pub(super) fn clear_away(path: &Path) {
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
}

/// A name that no other process picks, in the same folder as `key`.
pub(super) fn unique_near(key: &Digest) -> Digest {
    let mut unique = *key;
    let random = RandomState::new().hash_one((std::process::id(), SystemTime::now()));
    unique.0[24..].copy_from_slice(&random.to_le_bytes());
    unique
}
