//! `compile_commands.json`, which may hold the user's own entries beside ours.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::answer::{Result, Status};

const NAME: &str = "compile_commands.json";

/// The files from which clangd takes the commands for a folder, in the order in which it tries them.
const PLACES: [&str; 3] = [NAME, "build/compile_commands.json", "compile_flags.txt"];

/// The command for one file.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    directory: String,
    pub file: String,
    /// We write the bundle's name here, to know our entries again: Clang refuses a key of our own.
    #[serde(default)]
    output: String,
    #[serde(default)]
    arguments: Vec<String>,
}

fn mark(bundle: &str) -> String {
    format!("oclbuild:{bundle}")
}

impl Entry {
    pub fn new(bundle: &str, directory: &Path, file: &Path, flags: Vec<String>) -> Self {
        let file = file.to_string_lossy().into_owned();
        Self {
            directory: directory.to_string_lossy().into_owned(),
            output: mark(bundle),
            arguments: [vec!["clang".to_owned()], flags, vec![file.clone()]].concat(),
            file,
        }
    }

    /// One name for its file, however the entry spells it.
    fn identity(&self) -> PathBuf {
        let path = Path::new(&self.directory).join(&self.file);
        path.canonicalize().unwrap_or(path)
    }
}

/// The database of one folder.
pub struct Database {
    pub path: PathBuf,
    /// Each entry with its text, so that the user's are written back as they were.
    entries: Vec<(String, String)>,
    /// The `output` of the entry for each file.
    owners: BTreeMap<PathBuf, String>,
}

/// The first file in `folders` from which clangd would take commands.
fn first_in<'a>(folders: impl Iterator<Item = &'a Path>) -> Option<PathBuf> {
    let mut paths = folders.flat_map(|folder| PLACES.map(|it| folder.join(it)));
    paths.find(|it| it.is_file())
}

impl Database {
    /// Reads the database in `folder`, or starts one.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(NAME);
        let refuse = |cause: &dyn std::fmt::Display| {
            Status::File.because(format!(
                "cannot add to {}: {cause}; it is unchanged, so mend it or choose another folder with --out",
                path.display()
            ))
        };
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
                String::new()
            }
            other => other.map_err(|it| refuse(&it))?,
        };
        let text = match text.trim_start_matches('\u{feff}') {
            blank if blank.trim().is_empty() => "[]",
            text => text,
        };
        let read: Vec<Entry> = serde_json::from_str(text).map_err(|it| refuse(&it))?;
        let written: Vec<&RawValue> = serde_json::from_str(text).map_err(|it| refuse(&it))?;
        let pairs = read.iter().zip(written);
        Ok(Self {
            entries: Vec::from_iter(pairs.map(|(it, text)| (it.output.clone(), text.to_string()))),
            owners: BTreeMap::from_iter(read.iter().map(|it| (it.identity(), it.output.clone()))),
            path,
        })
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Fails if this database is new, and clangd would prefer it to one that the user has now.
    pub fn refuse_to_hide_another(&self) -> Result<()> {
        let Some(other) = first_in(self.folder().ancestors()).filter(|it| *it != self.path) else {
            return Ok(());
        };
        let advice = match other.parent().filter(|_| other.ends_with(NAME)) {
            Some(folder) => format!("`--out {}` adds the kernels to it", folder.display()),
            None => "`--out` with the kernel folder keeps the two apart".to_owned(),
        };
        Err(Status::File.because(format!(
            "clangd now reads {}, which a new {NAME} in the crate would hide; {advice}",
            other.display()
        )))
    }

    /// Drops the entries that an earlier run wrote for `bundle`.
    pub fn forget(&mut self, bundle: &str) {
        let mark = mark(bundle);
        self.entries.retain(|it| it.0 != mark);
        self.owners.retain(|_, it| *it != mark);
    }

    /// What will keep clangd from using `entry`, if anything.
    pub fn obstacle(&self, entry: &Entry) -> Option<String> {
        let (file, ours) = (Path::new(&entry.file), mark(""));
        if let Some(owner) = self.owners.get(&entry.identity()) {
            let remark = format!("{} keeps the entry that it had", entry.file);
            return (!owner.starts_with(&ours)).then_some(remark);
        }
        let file = file
            .canonicalize()
            .ok()
            .filter(|_| file.iter().any(|it| it == ".."))
            .unwrap_or(file.into());
        let is_here =
            |folder: &Path| folder == self.folder() || folder.join("build") == self.folder();
        let folders = || file.ancestors().skip(1);
        if !folders().any(is_here) {
            return Some(format!(
                "clangd looks for commands only in the folders above a file, so it will not find those for {}; --out names another folder",
                file.parent()?.display()
            ));
        }
        let nearer = first_in(folders().take_while(|it| !is_here(it)))?;
        Some(format!(
            "clangd will prefer {} for the files below it",
            nearer.display()
        ))
    }

    /// Adds `entry`, unless its file has one, and says whether it did.
    pub fn add(&mut self, entry: &Entry) -> bool {
        let file = entry.identity();
        let is_new = !self.owners.contains_key(&file);
        if is_new {
            let text = serde_json::to_string(entry).expect("it holds only strings");
            self.entries.push((entry.output.clone(), text));
            self.owners.insert(file, entry.output.clone());
        }
        is_new
    }

    /// The number of its entries.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// The contents of its file.
    pub fn text(&self) -> String {
        let entries = Vec::from_iter(self.entries.iter().map(|it| &*it.1));
        format!("[\n  {}\n]\n", entries.join(",\n  "))
    }
}
