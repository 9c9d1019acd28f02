//! Temporary files and folders that do not pile up when runs are killed.
//!
//! An owner locks its file, or the file `owner` in its folder, and only then writes to it. So one
//! that has contents and no lock was left by a dead process, and the next run deletes it.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const PREFIX: &str = ".oclbuild-";
const RANDOM_LETTERS: usize = 12;
const SUFFIX: &str = ".tmp";
const OWNER: &str = "owner";

/// A path of ours that is deleted when dropped. Applications link this crate, and a library for
/// temporary files would add a quarter to the crates that they compile.
pub(crate) struct Temporary(PathBuf);

impl Temporary {
    /// Has `create` make something, which must not exist yet, under a random name in `folder`.
    fn new<T>(folder: &Path, create: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<(Self, T)> {
        let random = RandomState::new().hash_one(std::process::id()) >> 16;
        let path = folder.join(format!("{PREFIX}{random:0RANDOM_LETTERS$x}{SUFFIX}"));
        create(&path).map(|made| (Self(path), made))
    }

    /// A new folder in `folder`, for this user alone.
    pub fn folder_in(folder: &Path) -> io::Result<Self> {
        let builder = &mut fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
        Ok(Self::new(folder, |path| builder.create(path))?.0)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0).or_else(|_| fs::remove_file(&self.0));
    }
}

/// A temporary folder that shows whether its owner is alive.
pub(crate) struct Scratch {
    _owner: File,
    folder: Temporary,
}

impl Scratch {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Fails if the disk is all but full. Drivers report that as a fault of the program.
    pub fn check_room(&self) -> io::Result<()> {
        let file = Temporary::new(self.path(), |path| File::create_new(path));
        let written = file.and_then(|mut file| file.1.write_all(&vec![1; 4 << 20]));
        written.map_err(|it| explain("cannot write to", self.path(), it))
    }

    /// A folder below `base`, or among the system's temporary files.
    pub fn new(base: Option<&Path>) -> io::Result<Self> {
        let base = std::path::absolute(base.map_or_else(std::env::temp_dir, Path::to_owned))?;
        let make = || {
            sweep(&base);
            let folder = Temporary::folder_in(&base)?;
            let mut _owner = File::create(folder.path().join(OWNER))?;
            // Where locks do not work, nobody else can take this one either.
            let _ = _owner.lock();
            write!(_owner, "{}", std::process::id())?;
            Ok(Self { _owner, folder })
        };
        make().map_err(|it| explain("cannot make a folder in", &base, it))
    }
}

fn explain(what: &str, path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{what} {}: {error}", path.display()))
}

/// Makes `bytes` the contents of the file at `path`, whole or not at all.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // A rename would put a plain file in the place of a link, or of `/dev/null`.
    if fs::metadata(path).is_ok_and(|it| !it.is_file()) {
        return fs::write(path, bytes);
    }
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    sweep(folder);
    let (temporary, mut file) = Temporary::new(folder, |path| File::create_new(path))?;
    let _ = file.lock();
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(temporary.path(), &path)
}

/// Deletes what dead processes left in `folder`.
fn sweep(folder: &Path) {
    let is_ours = |entry: &fs::DirEntry| {
        let name = entry.file_name().into_string().unwrap_or_default();
        let random = name
            .strip_prefix(PREFIX)
            .and_then(|it| it.strip_suffix(SUFFIX));
        random.is_some_and(|it| it.len() == RANDOM_LETTERS)
    };
    let is_abandoned = |path: &Path| {
        fs::symlink_metadata(path).is_ok_and(|it| it.is_file() && it.len() > 0)
            && (File::options().read(true).write(true).open(path))
                .is_ok_and(|it| it.try_lock().is_ok())
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    for path in entries.filter(is_ours).map(|entry| entry.path()) {
        if is_abandoned(&path) {
            let _ = fs::remove_file(path);
        } else if is_abandoned(&path.join(OWNER)) {
            let _ = fs::remove_dir_all(path);
        }
    }
}
