//! The files of packs, in a folder beside `Cargo.toml`.

use std::fs;
use std::path::{Path, PathBuf};

use oclbuild_core::format::codec::FormatError;
use oclbuild_core::model::Device;

use super::Pack;
use crate::analyze::is_hidden;

/// The name of that folder.
pub const FOLDER: &str = "oclbuild-packs";
/// The ending of a pack's name.
pub const ENDING: &str = "oclpack";

/// A pack that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the pack {}: {cause}", .path.display())]
pub struct BadPack {
    /// Its file.
    pub path: PathBuf,
    /// What is wrong with it.
    pub cause: String,
    /// Whether it is a pack that was cut or altered, rather than a newer one or some other file.
    pub is_damaged: bool,
}

/// The packs in `folder`, sorted.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let is_pack = |path: &PathBuf| {
        !is_hidden(path)
            && path
                .extension()
                .is_some_and(|it| it.eq_ignore_ascii_case(ENDING))
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.map(|it| it.path()).filter(is_pack).collect();
    files.sort();
    files
}

/// The file name for the pack of a device. No other device or driver gets the same.
pub fn file_name(device: &Device) -> String {
    let name = device.identity.device_name.to_ascii_lowercase();
    let words = name
        .split(|it: char| !it.is_ascii_alphanumeric())
        .filter(|it| !it.is_empty());
    let words: String = words.take(6).map(|word| format!("{word}-")).collect();
    format!("{words}{}.{ENDING}", device.digest.short())
}

/// Reads and verifies the pack at `path`.
pub fn read(path: &Path) -> Result<Pack, BadPack> {
    let bad = |cause, is_damaged| BadPack {
        path: path.into(),
        cause,
        is_damaged,
    };
    let bytes = fs::read(path).map_err(|it| bad(it.to_string(), false))?;
    Pack::from_bytes(&bytes).map_err(|it| {
        bad(
            it.to_string(),
            matches!(it, FormatError::Cut | FormatError::Damaged(_)),
        )
    })
}
