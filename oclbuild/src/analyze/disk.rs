//! Source files on disk, under names that hold no path of this machine.
//!
//! A name is relative to the crate. A folder that is given by an absolute path elsewhere gets a
//! label instead: `<out>` for Cargo's `OUT_DIR`, and `<dir1>`, `<dir2>` and so on.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use oclbuild_core::c::{Files, SourceFile, paths};
use oclbuild_core::limits;

type Slot = Arc<OnceLock<Option<Arc<SourceFile>>>>;

pub(crate) struct Disk {
    root: PathBuf,
    out_dir: Option<PathBuf>,
    labels: Vec<(String, PathBuf)>,
    /// The source texts that the build script gave, by the names that we gave them.
    texts: BTreeMap<String, String>,
    /// Every name that was asked for, found or not. Each file is read and scanned once.
    asked: Mutex<BTreeMap<String, Slot>>,
}

impl Disk {
    pub fn new(root: &Path, out_dir: Option<&Path>) -> Self {
        let out_dir = out_dir.map(Path::to_owned);
        Self {
            root: root.to_owned(),
            labels: out_dir
                .iter()
                .map(|it| ("<out>".to_owned(), it.clone()))
                .collect(),
            out_dir,
            texts: BTreeMap::new(),
            asked: Mutex::default(),
        }
    }

    /// Whether `folder` holds Cargo's output, and so changes with every build.
    pub fn holds_output(&self, folder: &Path) -> bool {
        let real = |path: &Path| path.canonicalize().ok();
        let both = self.out_dir.as_deref().and_then(real).zip(real(folder));
        both.is_some_and(|(out_dir, folder)| out_dir.starts_with(folder))
    }

    /// The name for a path that the user gave.
    pub fn name(&mut self, given: &Path) -> Result<String, String> {
        let typed_on_windows = given.to_str().filter(|_| !self.root.join(given).exists());
        let given = &typed_on_windows.map_or(given.to_owned(), |it| it.replace('\\', "/").into());
        let crate_root = (String::new(), self.root.clone());
        let below = self
            .labels
            .iter()
            .chain([&crate_root])
            .find_map(|(label, base)| Some((label.clone(), given.strip_prefix(base).ok()?)));
        let (label, rest) = match below {
            Some(found) => found,
            None if given.is_relative() => (String::new(), given.as_path()),
            None => {
                let folder = given.parent().filter(|_| !given.is_dir()).unwrap_or(given);
                let number = self.labels.len() + usize::from(self.out_dir.is_none());
                self.labels
                    .push((format!("<dir{number}>"), folder.to_owned()));
                return self.name(given);
            }
        };
        Ok(self.normalise(&paths::join(&label, &slashed(rest)?)))
    }

    /// Makes `text` a file, as the part `number` of `program`, and returns its name.
    pub fn add_text(&mut self, program: &str, number: usize, text: &str) -> String {
        let name = self.normalise(&format!("<build.rs>/{program}.{number}.cl"));
        self.texts.insert(name.clone(), text.to_owned());
        name
    }

    fn normalise(&self, name: &str) -> String {
        paths::normalise(name, |folder| {
            paths::is_label(folder) || self.path(folder).is_symlink()
        })
    }

    /// Where the file or folder `name` is.
    pub fn path(&self, name: &str) -> PathBuf {
        let (first, rest) = name.split_once('/').unwrap_or((name, ""));
        match self.labels.iter().find(|(label, _)| label == first) {
            Some((_, base)) => base.join(rest),
            None => self.root.join(name),
        }
    }

    /// Whether there is a file `name`.
    pub fn has(&self, name: &str) -> bool {
        self.texts.contains_key(name) || self.path(name).is_file()
    }

    /// The text of the file `name`.
    pub fn text_of(&self, name: &str) -> Option<Vec<u8>> {
        self.open(name).map(|file| file.text.clone())
    }

    /// Every name that was looked for on the disk.
    pub fn names(&self) -> Vec<String> {
        let asked = self.asked.lock().expect("nothing panics under this lock");
        let names = asked.keys().filter(|name| !self.texts.contains_key(*name));
        names.cloned().collect()
    }

    /// Every path on which the result depends, including those where nothing was found.
    pub fn consulted(&self) -> Vec<PathBuf> {
        let paths = self.names().into_iter().map(|name| self.path(&name));
        paths.filter(|path| !path.is_dir()).collect()
    }

    fn read(&self, name: &str) -> Option<Arc<SourceFile>> {
        if let Some(text) = self.texts.get(name) {
            return Some(Arc::new(SourceFile::new(name, text.as_bytes())));
        }
        let path = self.path(name);
        fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
        let mut bytes = Vec::new();
        let most = limits::SOURCE_SIZE as u64 + 1;
        let read = File::open(&path).and_then(|file| file.take(most).read_to_end(&mut bytes));
        let mut file = SourceFile::new(name, &bytes);
        if let Err(error) = read {
            file.defect = Some((1, format!("cannot read the file: {error}")));
        }
        file.identity = path.canonicalize().unwrap_or(path).display().to_string();
        Some(Arc::new(file))
    }
}

impl Files for Disk {
    fn open(&self, path: &str) -> Option<Arc<SourceFile>> {
        let name = self.normalise(path);
        let mut asked = self.asked.lock().expect("nothing panics under this lock");
        let slot = asked.entry(name.clone()).or_default().clone();
        drop(asked);
        slot.get_or_init(|| self.read(&name)).clone()
    }
}

/// A relative path with `/` between its parts.
pub(super) fn slashed(path: &Path) -> Result<String, String> {
    let text = path
        .to_str()
        .ok_or_else(|| format!("the name {path:?} is not UTF-8"))?;
    Ok(text.replace(std::path::MAIN_SEPARATOR, "/"))
}

/// Editors and file managers leave hidden files such as `.#a.cl` and `._a.cl` around.
pub(crate) fn is_hidden(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|it| it.as_encoded_bytes().starts_with(b"."))
}
