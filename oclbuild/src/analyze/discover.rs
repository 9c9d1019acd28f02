//! Walks the kernel folders and applies the `[[program]]` entries.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use glob::Pattern;
use oclbuild_core::c::paths;
use oclbuild_core::format::bundle::NotAProgram;
use walkdir::{DirEntry, WalkDir};

use super::disk::{Disk, is_hidden, slashed};
use super::entries::ProgramSettings;
use super::exclude::{self, Exclusions};
use super::flags::CheckedFlags;
use crate::config::{BadSetting, Config, Given, Part, ProgramConfig, Project, RECORDS};

const HEADER_ENDINGS: [&str; 4] = ["h", "clh", "hcl", "inc"];

/// A `[[program]]`, or a `.cl` file that is a program unless it proves to be a fragment.
pub(super) struct Candidate {
    pub name: String,
    /// The files that are joined to make it, of which there is at least one.
    pub files: Vec<String>,
    pub settings: ProgramSettings,
    /// Whether a `[[program]]` entry names it.
    pub is_declared: bool,
}

/// What the kernel folders and the settings hold, before any source is read.
pub(super) struct Layout {
    /// The flags of all programs.
    pub shared: CheckedFlags,
    pub folders: Vec<String>,
    pub candidates: Vec<Candidate>,
    /// The headers in the kernel folders, whether or not a program includes them.
    pub headers: Vec<String>,
    /// The `.cl` files that a `[[program]]` of another name uses.
    pub parts: BTreeMap<String, NotAProgram>,
}

pub(super) fn layout(project: &Project, disk: &mut Disk) -> Result<Layout, BadSetting> {
    let settings = &project.settings;
    let mut shared = CheckedFlags::default();
    for given in &settings.include {
        shared
            .include(&given.value, disk)
            .map_err(|cause| given.refuse(cause))?;
    }
    shared.apply(&settings.file_flags, disk)?;
    shared.apply(&settings.flags, disk)?;

    let default = [Given::from(PathBuf::from("kernels"))];
    let (patterns, named): (Vec<_>, Vec<_>) =
        settings.programs.iter().partition(|it| it.is_pattern);
    let mut patterns = Patterns::new(&patterns)?;
    // A crate that has only records needs no kernel folder. Outside a build we cannot tell such a
    // crate from one whose build script names another folder.
    let has_only_records =
        project.out_dir.is_some() && disk.path(RECORDS).is_dir() && !disk.path("kernels").exists();
    let needs_folder =
        named.is_empty() && !has_only_records || named.iter().any(|it| it.parts.is_empty());
    let dirs = if settings.dirs.is_empty() && needs_folder {
        &default
    } else {
        &settings.dirs[..]
    };
    let Contents {
        folders,
        programs: found,
        headers,
    } = contents(dirs, settings, &mut shared, disk)?;

    let mut candidates = Vec::new();
    // For each file that an entry lists, the first such entry's name.
    let mut users = BTreeMap::new();
    let mut declared = BTreeSet::new();
    for &entry in &named {
        let mut entries = patterns.matching(&entry.name.value);
        entries.push(entry);
        let candidate = Candidate {
            name: entry.name.value.clone(),
            files: files_of(entry, &found, disk)?,
            settings: ProgramSettings::new(&shared, &entries, disk)?,
            is_declared: true,
        };
        if !declared.insert(candidate.name.clone()) {
            return Err(entry
                .name
                .refuse(format!("there are two programs named `{}`", candidate.name)));
        }
        for file in &candidate.files {
            users.entry(file.clone()).or_insert(candidate.name.clone());
        }
        candidates.push(candidate);
    }
    let mut parts = BTreeMap::new();
    for (name, file) in found {
        let entry = named.iter().find(|it| it.name.value == name);
        match (users.get(&file), entry.map(|it| &it.name)) {
            (Some(_), Some(_)) => {}
            (Some(user), None) => drop(parts.insert(name, NotAProgram::PartOf(user.clone()))),
            (None, Some(given)) => {
                return Err(given.refuse(format!("{file} is already the program `{name}`")));
            }
            (None, None) => candidates.push(Candidate {
                settings: ProgramSettings::new(&shared, &patterns.matching(&name), disk)?,
                name,
                files: vec![file],
                is_declared: false,
            }),
        }
    }
    patterns.conclude()?;
    Ok(Layout {
        shared,
        folders,
        candidates,
        headers,
        parts,
    })
}

/// What the kernel folders hold.
struct Contents {
    folders: Vec<String>,
    /// The file of each program that they may hold, by the program's name.
    programs: BTreeMap<String, String>,
    headers: Vec<String>,
}

/// Walks the kernel folders `dirs`, and adds them to the include folders of `shared`.
fn contents(
    dirs: &[Given<PathBuf>],
    settings: &Config,
    shared: &mut CheckedFlags,
    disk: &mut Disk,
) -> Result<Contents, BadSetting> {
    let endings = endings(settings)?;
    let mut excluded = Exclusions::new(&settings.exclude)?;
    let (mut folders, mut headers) = (Vec::new(), Vec::new());
    let mut programs = BTreeMap::new();
    let mut seen = BTreeSet::new();
    for given in dirs {
        let folder = shared
            .include(&given.value, disk)
            .map_err(|cause| given.refuse(cause))?;
        for relative in
            walk(&folder, &endings, &mut excluded, disk).map_err(|cause| given.refuse(cause))?
        {
            let file = paths::join(&folder, &relative);
            let (stem, ending) = relative.rsplit_once('.').unwrap_or((&relative, ""));
            if !seen.insert(file.clone()) {
                continue;
            } else if !endings.iter().any(|it| ending.eq_ignore_ascii_case(it)) {
                headers.push(file);
            } else if let Some(other) = programs.insert(stem.to_owned(), file.clone()) {
                return Err(given.refuse(format!(
                    "{other} and {file} would both be the program `{stem}`"
                )));
            }
        }
        folders.push(folder);
    }
    excluded.conclude()?;
    Ok(Contents {
        folders,
        programs,
        headers,
    })
}

/// The entries that have a pattern, each with whether it has matched a program.
struct Patterns<'a>(Vec<(Pattern, &'a ProgramConfig, bool)>);

impl<'a> Patterns<'a> {
    fn new(entries: &[&'a ProgramConfig]) -> Result<Self, BadSetting> {
        let read = |&entry: &&'a ProgramConfig| match Pattern::new(&entry.name.value) {
            Ok(pattern) if entry.parts.is_empty() => Ok((pattern, entry, false)),
            Ok(_) => Err(entry
                .name
                .refuse("an entry with a pattern cannot list files")),
            Err(error) => Err(entry.name.refuse(format!("bad pattern: {}", error.msg))),
        };
        entries.iter().map(read).collect::<Result<_, _>>().map(Self)
    }

    fn matching(&mut self, name: &str) -> Vec<&'a ProgramConfig> {
        let mut entries = Vec::new();
        for (pattern, entry, has_matched) in &mut self.0 {
            if pattern.matches_with(name, exclude::OPTIONS) {
                entries.push(*entry);
                *has_matched = true;
            }
        }
        entries
    }

    /// Refuses a pattern that has matched no program.
    fn conclude(self) -> Result<(), BadSetting> {
        match self.0.iter().find(|it| !it.2) {
            Some((pattern, entry, _)) => Err(entry.name.refuse(format!(
                "the pattern `{pattern}` matches no program; a name has no kernel folder and no ending"
            ))),
            None => Ok(()),
        }
    }
}

/// The endings of programs' files.
fn endings(settings: &Config) -> Result<Vec<&str>, BadSetting> {
    let mut endings = vec!["cl"];
    for given in &settings.endings {
        let ending = given.value.strip_prefix('.').unwrap_or(&given.value);
        if ending.is_empty() || ending.contains(['.', '/', '*']) {
            return Err(
                given.refuse("an ending is what follows a name's last dot, as in \"opencl\"")
            );
        }
        endings.push(ending);
    }
    Ok(endings)
}

/// The programs and headers below `folder`, relative to it and sorted.
fn walk(
    folder: &str,
    endings: &[&str],
    excluded: &mut Exclusions,
    disk: &Disk,
) -> Result<Vec<String>, String> {
    let root = disk.path(folder);
    let relative = |path: &Path| slashed(path.strip_prefix(&root).unwrap_or(path));
    let is_source = |path: &Path| {
        let ending = path.extension().unwrap_or_default();
        !is_hidden(path)
            && HEADER_ENDINGS
                .iter()
                .chain(endings)
                .any(|it| ending.eq_ignore_ascii_case(it))
    };
    let is_wanted = |entry: &DirEntry| {
        let path = entry.path();
        let name = paths::join(folder, &relative(path).unwrap_or_default());
        let is_output = || path.join("CACHEDIR.TAG").exists() || disk.holds_output(path);
        entry.depth() == 0
            || !(is_hidden(path)
                || excluded.covers(&name)
                || entry.file_type().is_dir() && is_output())
    };
    let mut files = Vec::new();
    let walker = WalkDir::new(&root).follow_links(true).sort_by_file_name();
    for entry in walker.into_iter().filter_entry(is_wanted) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_source(entry.path()) => {
                files.push(relative(entry.path())?);
            }
            Ok(_) => {}
            // A link that leads nowhere or in a circle only matters if it claims to be source.
            Err(error)
                if error
                    .path()
                    .is_some_and(|it| it.is_symlink() && !is_source(it)) => {}
            Err(error) => return Err(error.to_string()),
        }
    }
    Ok(files)
}

/// The files of the program that `entry` declares. `found` has those of the kernel folders.
fn files_of(
    entry: &ProgramConfig,
    found: &BTreeMap<String, String>,
    disk: &mut Disk,
) -> Result<Vec<String>, BadSetting> {
    let name = &entry.name.value;
    if name.is_empty() {
        return Err(entry.name.refuse("a program's name cannot be empty"));
    }
    let mut files = Vec::new();
    for (number, part) in (1..).zip(&entry.parts) {
        files.push(match part {
            Part::Text(text) => disk.add_text(name, number, text),
            Part::File(given) => {
                let file = disk.name(&given.value).map_err(|it| given.refuse(it))?;
                let path = disk.path(&file);
                if !path.is_file() {
                    return Err(given.refuse(format!("there is no file {}", path.display())));
                }
                file
            }
        });
    }
    if files.is_empty() {
        let missing = format!("no kernel folder has a file {name}.cl; list the program's `files`");
        files.push(
            found
                .get(name)
                .ok_or_else(|| entry.name.refuse(missing))?
                .clone(),
        );
    }
    Ok(files)
}
