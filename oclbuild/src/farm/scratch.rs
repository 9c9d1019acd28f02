//! Temporary files and folders that do not pile up when runs are killed.
//!
//! An owner locks its file, or the file `owner` in its folder, and only then writes to it. So one
//! that has contents and no lock was left by a dead process, and the next run deletes it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::{Builder, NamedTempFile, TempDir};

const PREFIX: &str = ".oclbuild-";
const RANDOM_LETTERS: usize = 12;
const SUFFIX: &str = ".tmp";
const OWNER: &str = "owner";

/// A folder that is deleted when dropped.
pub(crate) struct Scratch {
    _owner: File,
    folder: TempDir,
}

impl Scratch {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Fails if the disk is all but full. Drivers report that as a fault of the program.
    pub fn check_room(&self) -> Result<()> {
        let file = tempfile::tempfile_in(self.path());
        let written = file.and_then(|mut file| file.write_all(&vec![1; 4 << 20]));
        written.with_context(|| format!("cannot write to {}", self.path().display()))
    }
}

/// A folder below `base`, or among the system's temporary files.
pub(crate) fn scratch_folder(base: Option<&Path>) -> Result<Scratch> {
    let base = std::path::absolute(base.map_or_else(std::env::temp_dir, Path::to_owned))?;
    let make = || {
        let folder = sweep(&base).tempdir_in(&base)?;
        let mut _owner = File::create(folder.path().join(OWNER))?;
        // Where locks do not work, nobody else can take this one either.
        let _ = _owner.lock();
        write!(_owner, "{}", std::process::id())?;
        io::Result::Ok(Scratch { _owner, folder })
    };
    make().with_context(|| format!("cannot make a folder in {}", base.display()))
}

/// A file in `folder` that is meant to be renamed, and so has the permissions of any new file.
pub(crate) fn scratch_file(folder: &Path) -> io::Result<NamedTempFile> {
    let builder = &mut sweep(folder);
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let file = builder.tempfile_in(folder)?;
    let _ = file.as_file().lock();
    Ok(file)
}

/// Deletes what dead processes left in `folder`, and returns a maker of such names.
fn sweep(folder: &Path) -> Builder<'static, 'static> {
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
    let mut builder = Builder::new();
    builder
        .prefix(PREFIX)
        .rand_bytes(RANDOM_LETTERS)
        .suffix(SUFFIX);
    builder
}
