//! Walks the kernel folders and applies the `[[program]]` entries.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use oclbuild_core::c::lexer::is_identifier;
use oclbuild_core::c::paths;
use oclbuild_core::format::bundle::NotAProgram;
use walkdir::{DirEntry, WalkDir};

use super::disk::{Disk, is_hidden, slashed};
use super::exclude::Exclusions;
use super::flags::Checked;
use crate::config::{BadSetting, Config, Given, ProgramConfig};

const HEADER_ENDINGS: [&str; 4] = ["h", "clh", "hcl", "inc"];

/// A `[[program]]`, or a `.cl` file that is a program unless it proves to be a fragment.
pub(super) struct Candidate {
    pub name: String,
    /// At least one.
    pub files: Vec<String>,
    pub flags: Checked,
    pub requires: Vec<String>,
    pub work_groups: Vec<[u32; 3]>,
    pub is_declared: bool,
}

pub(super) struct Layout {
    /// The flags of all programs.
    pub shared: Checked,
    pub folders: Vec<String>,
    pub candidates: Vec<Candidate>,
    pub headers: Vec<String>,
    /// The `.cl` files that a `[[program]]` of another name uses.
    pub parts: BTreeMap<String, NotAProgram>,
}

pub(super) fn layout(settings: &Config, disk: &mut Disk) -> Result<Layout, BadSetting> {
    let mut shared = Checked::default();
    for given in &settings.include {
        shared
            .include(&given.value, disk)
            .map_err(|cause| given.refuse(cause))?;
    }
    shared.apply(&settings.file_flags, disk)?;
    shared.apply(&settings.flags, disk)?;

    let default = [Given::from(PathBuf::from("kernels"))];
    let needs_folder =
        settings.programs.is_empty() || settings.programs.iter().any(|it| it.files.is_empty());
    let dirs = if settings.dirs.is_empty() && needs_folder {
        &default
    } else {
        &settings.dirs[..]
    };
    let mut excluded = Exclusions::new(&settings.exclude)?;
    let (mut folders, mut headers) = (Vec::new(), Vec::new());
    // Program names and their files.
    let mut found = BTreeMap::<String, String>::new();
    let mut seen = BTreeSet::new();
    for given in dirs {
        let folder = shared
            .include(&given.value, disk)
            .map_err(|cause| given.refuse(cause))?;
        for relative in walk(&folder, &mut excluded, disk).map_err(|cause| given.refuse(cause))? {
            let file = paths::join(&folder, &relative);
            let (stem, ending) = relative.rsplit_once('.').unwrap_or((&relative, ""));
            if !seen.insert(file.clone()) {
                continue;
            } else if !ending.eq_ignore_ascii_case("cl") {
                headers.push(file);
            } else if let Some(other) = found.insert(stem.to_owned(), file.clone()) {
                return Err(given.refuse(format!(
                    "{other} and {file} would both be the program `{stem}`"
                )));
            }
        }
        folders.push(folder);
    }
    excluded.conclude()?;

    let mut candidates = Vec::new();
    let mut users = BTreeMap::new();
    let mut declared = BTreeMap::new();
    for entry in &settings.programs {
        let candidate = declare(entry, &shared, &found, disk)?;
        if declared
            .insert(candidate.name.clone(), &entry.name)
            .is_some()
        {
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
        match (users.get(&file), declared.get(&name)) {
            (Some(_), Some(_)) => {}
            (Some(user), None) => drop(parts.insert(name, NotAProgram::PartOf(user.clone()))),
            (None, Some(given)) => {
                return Err(given.refuse(format!("{file} is already the program `{name}`")));
            }
            (None, None) => candidates.push(Candidate {
                name,
                files: vec![file],
                flags: shared.clone(),
                requires: Vec::new(),
                work_groups: Vec::new(),
                is_declared: false,
            }),
        }
    }
    Ok(Layout {
        shared,
        folders,
        candidates,
        headers,
        parts,
    })
}

/// The programs and headers below `folder`, relative to it and sorted.
fn walk(folder: &str, excluded: &mut Exclusions, disk: &Disk) -> Result<Vec<String>, String> {
    let root = disk.path(folder);
    let relative = |path: &Path| slashed(path.strip_prefix(&root).unwrap_or(path));
    let is_source = |path: &Path| {
        let ending = path.extension().unwrap_or_default();
        !is_hidden(path)
            && HEADER_ENDINGS
                .iter()
                .chain(&["cl"])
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

fn declare(
    entry: &ProgramConfig,
    shared: &Checked,
    found: &BTreeMap<String, String>,
    disk: &mut Disk,
) -> Result<Candidate, BadSetting> {
    let name = &entry.name.value;
    if name.is_empty() {
        return Err(entry.name.refuse("a program's name cannot be empty"));
    }
    let mut files = Vec::new();
    for given in &entry.files {
        let file = disk
            .name(&given.value)
            .map_err(|cause| given.refuse(cause))?;
        if !disk.path(&file).is_file() {
            return Err(given.refuse(format!("there is no file {}", disk.path(&file).display())));
        }
        files.push(file);
    }
    if files.is_empty() {
        let missing =
            || format!("no kernel folder has a file {name}.cl; list the program's `files`");
        files.push(
            found
                .get(name)
                .ok_or_else(|| entry.name.refuse(missing()))?
                .clone(),
        );
    }
    let mut flags = shared.clone();
    flags.apply(&entry.flags, disk)?;
    let requirement = |given: &Given<String>| match is_identifier(&given.value) {
        true => Ok(given.value.clone()),
        false => Err(given.refuse(format!(
            "{:?} is not the name of one extension or feature",
            given.value
        ))),
    };
    let work_group = |given: &Given<Vec<u32>>| match given.value[..] {
        [x @ (1..)] => Ok([x, 1, 1]),
        [x @ (1..), y @ (1..)] => Ok([x, y, 1]),
        [x @ (1..), y @ (1..), z @ (1..)] => Ok([x, y, z]),
        _ => Err(given.refuse("a work-group size is one to three numbers, each at least 1")),
    };
    Ok(Candidate {
        name: name.clone(),
        files,
        flags,
        requires: entry
            .requires
            .iter()
            .map(requirement)
            .collect::<Result<_, _>>()?,
        work_groups: entry
            .work_groups
            .iter()
            .map(work_group)
            .collect::<Result<_, _>>()?,
        is_declared: true,
    })
}
