//! `oclbuild clangd`: a compilation database, with which clangd reads each kernel file as a build does.

mod context;
mod database;
mod flags;
mod macros;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use oclbuild::stages::{Jobs, replace_file};
use oclbuild_core::Environment;
use oclbuild_core::c::paths;
use oclbuild_core::format::bundle::crate_of;
use oclbuild_core::model::{Additions, Hasher, Identity};
use serde_json::json;

use self::context::{Context, Reader};
use self::database::{Database, Entry};
use crate::answer::{Answer, Result, Status};
use crate::input::{Input, OwnedBundle, absolute, package_name};
use crate::terminal::count;
use crate::viewpoint::Viewpoint;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// The folder of compile_commands.json [default: the crate's]
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    viewpoint: Viewpoint,
}

/// The entries of one bundle, and the files that they need beside the database.
struct Commands<'a> {
    owned: &'a OwnedBundle,
    /// The crate's folder.
    root: &'a Path,
    /// The folder of `generated`, which holds nothing else.
    folder: PathBuf,
    generated: BTreeMap<PathBuf, Vec<u8>>,
    entries: Vec<Entry>,
    remarks: BTreeSet<String>,
}

impl<'a> Commands<'a> {
    fn new(owned: &'a OwnedBundle, root: &'a Path, out: &Path) -> Self {
        // clangd keeps its own index in `.cache`, so that folder is commonly ignored already.
        let digest = Hasher::new("clangd").field("bundle", &owned.id).finish();
        Self {
            owned,
            root,
            folder: out.join(".cache").join("oclbuild").join(digest.short()),
            generated: BTreeMap::new(),
            entries: Vec::new(),
            remarks: BTreeSet::new(),
        }
    }

    /// Where we put a copy of `name`, if an executable has it from a folder that it does not name.
    fn copy_of(&self, name: &str) -> Option<PathBuf> {
        let (label, rest) = name.split_once('/').unwrap_or((name, ""));
        let is_unknown = paths::is_label(label) && !self.owned.paths.contains_key(name);
        let parts = [label].into_iter().chain(rest.split('/'));
        // No name may lead out of our folder.
        let parts = parts.map(|it| it.replace("..", "__").replace(['<', '>', ':', '\\'], "_"));
        is_unknown.then(|| self.folder.join(PathBuf::from_iter(parts)))
    }

    /// Where clangd finds the file or folder `name`.
    fn path(&self, name: &str) -> PathBuf {
        let own = || self.root.join(self.owned.path(name));
        self.copy_of(name).unwrap_or_else(own)
    }

    fn add(&mut self, file: &str, context: Context, device: Option<&Identity>) -> Result<()> {
        if let Some(copy) = self.copy_of(file) {
            let text = self.owned.bundle().file(file)?.unwrap_or_default();
            self.generated.insert(copy, text);
        }
        let mut arguments = flags::of(&context.unit, device);
        let mut add = |option: &str, path: PathBuf| {
            arguments.extend([option.to_owned(), path.to_string_lossy().into_owned()]);
        };
        for folder in &context.search {
            add("-I", self.path(folder));
        }
        for earlier in &context.earlier {
            add("-include", self.path(earlier));
        }
        for (includer, text) in context.preludes {
            // The includes of a copy must still be found beside its original.
            add("-iquote", self.path(paths::folder(&includer)));
            let digest = Hasher::new("prelude").field("text", &text).finish();
            let prelude = self.folder.join(format!("prelude-{}.h", digest.short()));
            add("-include", prelude.clone());
            self.generated.insert(prelude, text);
        }
        if context.is_inside_a_declaration {
            self.remarks.insert(format!(
                "{file} is included in the middle of a declaration, so clangd cannot read it alone"
            ));
        }
        let entry = Entry::new(&self.owned.id, self.root, &self.path(file), arguments);
        self.entries.push(entry);
        Ok(())
    }

    fn add_all(&mut self, given: &Additions, device: Option<&Identity>) -> Result<()> {
        let mut reader = Reader::new(self.owned, given, device);
        for (file, context) in reader.contexts()? {
            self.add(&file, context, device)?;
        }
        self.remarks.extend(reader.guesses.iter().map(|(name, value)| {
            format!("nothing gives the parameter {name} a value, so it is {value}; -D {name}=VALUE sets another")
        }));
        Ok(())
    }

    fn write_generated(&self) -> io::Result<()> {
        if self.folder.exists() {
            fs::remove_dir_all(&self.folder)?;
        }
        for (path, text) in &self.generated {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            fs::write(path, text)?;
        }
        match self.generated.is_empty() {
            true => Ok(()),
            false => fs::write(self.folder.join(".gitignore"), "*\n"),
        }
    }
}

pub fn run(arguments: &Arguments, environment: &Environment) -> Result<Answer> {
    let (input, viewpoint) = (&arguments.input, &arguments.viewpoint);
    let given = viewpoint.additions()?;
    let (mut bundles, faults) = input.read(&Jobs::new(None))?;
    let root = input.crate_folder()?;
    if !input.path.is_dir() {
        // An executable names its files relative to their crates, and does not say where those are.
        let name = package_name(&root).unwrap_or_default();
        bundles.retain(|it| crate_of(&it.id) == name);
        if bundles.is_empty() {
            let cause = "run this in the folder of the crate whose kernels the executable holds";
            return Err(Status::Usage.because(cause));
        }
    }
    let device = viewpoint
        .names_a_device()
        .then(|| viewpoint.device(environment));
    let device = device.transpose()?;
    let out = match &arguments.out {
        Some(folder) => absolute(folder)?,
        None => root.clone(),
    };
    let mut database = Database::open(&out)?;
    if arguments.out.is_none() {
        database.refuse_to_hide_another()?;
    }
    let cannot_write = |path: &Path, error| {
        Status::File.because(format!("cannot write {}: {error}", path.display()))
    };

    bundles.iter().for_each(|it| database.forget(&it.id));
    let (mut files, mut remarks) = (Vec::new(), BTreeSet::new());
    for owned in &bundles {
        let mut commands = Commands::new(owned, &root, &out);
        commands.add_all(&given, device.as_ref())?;
        let written = commands.write_generated();
        written.map_err(|it| cannot_write(&commands.folder, it))?;
        remarks.append(&mut commands.remarks);
        for entry in commands.entries {
            remarks.extend(database.obstacle(&entry));
            files.extend(database.add(&entry).then_some(entry.file));
        }
    }
    let path = &database.path;
    replace_file(path, database.text().as_bytes()).map_err(|it| cannot_write(path, it))?;

    let others = database.len() - files.len();
    let mut text = format!("{}: {}", path.display(), count(files.len(), "kernel file"));
    if others > 0 {
        text += &format!(", beside the {} that it had", count(others, "other entry"));
    }
    text += "\n";
    text.extend(remarks.iter().map(|it| format!("note: {it}\n")));
    let json = json!({ "path": path.to_string_lossy(), "files": files, "notes": remarks });
    let mut answer = Answer::new(text, json);
    answer.diagnostics = faults.render();
    if faults.has_errors() {
        let advice = "those programs have only the shared settings; mend them and run this again";
        answer.add_error(Status::Source, advice);
    }
    Ok(answer)
}
