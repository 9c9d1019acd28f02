//! Where the cache is, how large it may grow, and whether it can be trusted.

use std::fs;
use std::path::{Path, PathBuf};

use super::files;
use crate::Environment;

const STORE: &str = "oclbuild-store";
pub(super) const DEFAULT_SIZE: u64 = 2 << 30;

/// A choice of cache folder.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Place {
    /// No cache.
    Off,
    /// This folder.
    Folder(PathBuf),
}

/// Where the cache is and how large it may grow.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct CacheSettings {
    /// In place of `OCLBUILD_CACHE_DIR`.
    pub place: Option<Place>,
    /// In place of `OCLBUILD_CACHE_SIZE`.
    pub size: Option<u64>,
}

/// Why there is no cache.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unusable {
    /// It is switched off.
    #[error("the cache is off")]
    Off,
    /// The user has no home folder, and named no other.
    #[error("there is no home folder; set OCLBUILD_CACHE_DIR")]
    NoHome,
    /// Its folder cannot be made.
    #[error("cannot use {}: {cause}", .folder.display())]
    Inaccessible {
        /// The folder.
        folder: PathBuf,
        /// The system's message.
        cause: String,
    },
    /// Someone else could put code there that we would run.
    #[error("{} belongs to another user, or others can write to it", .0.display())]
    NotPrivate(PathBuf),
}

/// Reads a size such as `2G`, `1.5 GiB`, `500MB` or `4096`. Units are powers of 1024.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_uppercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit
        .strip_suffix("IB")
        .or(unit.strip_suffix('B'))
        .unwrap_or(unit);
    let power = ["", "K", "M", "G", "T"].iter().position(|it| *it == unit)?;
    let number = number.trim().parse::<f64>().ok().filter(|it| *it >= 0.0)?;
    Some((number * 1024_f64.powi(power as i32)) as u64)
}

fn default_folder(environment: &Environment) -> Option<PathBuf> {
    let absolute = |name| environment.path(name).filter(|path| path.is_absolute());
    let base = if cfg!(windows) {
        absolute("LOCALAPPDATA")
    } else if cfg!(target_os = "macos") {
        absolute("HOME").map(|home| home.join("Library/Caches"))
    } else {
        absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))
    };
    base.map(|base| base.join("oclbuild"))
}

impl CacheSettings {
    /// These settings, with what they leave open taken from `environment`.
    pub fn or_from(&self, environment: &Environment) -> Self {
        let size = || {
            let text = environment.get("OCLBUILD_CACHE_SIZE")?;
            let size = text.to_str().and_then(parse_size);
            if size.is_none() {
                log::warn!("ignoring OCLBUILD_CACHE_SIZE={text:?}: expected a size such as 2G");
            }
            size
        };
        let place = || match environment.path("OCLBUILD_CACHE_DIR") {
            Some(word) if word.as_os_str().eq_ignore_ascii_case("off") => Some(Place::Off),
            folder => folder
                .or_else(|| default_folder(environment))
                .map(Place::Folder),
        };
        Self {
            place: self.place.clone().or_else(place),
            size: self.size.or_else(size),
        }
    }

    /// The folder for our files, which exists and is ours alone.
    pub(super) fn private_store(&self) -> Result<PathBuf, Unusable> {
        let Place::Folder(root) = self.place.clone().ok_or(Unusable::NoHome)? else {
            return Err(Unusable::Off);
        };
        // The application may change its working folder later.
        let root = std::path::absolute(&root).unwrap_or(root);
        let store = root.join(STORE);
        claim(&root).and_then(|()| claim(&store)).map(|()| store)
    }
}

fn claim(folder: &Path) -> Result<(), Unusable> {
    let found = fs::metadata(folder).ok().filter(fs::Metadata::is_dir);
    let make = || files::create_folder(folder).and_then(|()| fs::metadata(folder));
    let metadata = found
        .map_or_else(make, Ok)
        .map_err(|error| Unusable::Inaccessible {
            folder: folder.to_owned(),
            cause: error.to_string(),
        })?;
    is_private(&metadata)
        .then_some(())
        .ok_or_else(|| Unusable::NotPrivate(folder.to_owned()))
}

#[cfg(unix)]
fn is_private(metadata: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    // SAFETY: `geteuid` takes nothing and cannot fail.
    let user = unsafe { libc::geteuid() };
    // Where each user has a group of their own, folders are commonly writable by it.
    let has_own_group = user != 0 && metadata.gid() == user;
    metadata.uid() == user && metadata.mode() & if has_own_group { 0o002 } else { 0o022 } == 0
}

/// Elsewhere the default folder is private by the system's own rules.
#[cfg(not(unix))]
fn is_private(_: &fs::Metadata) -> bool {
    true
}
