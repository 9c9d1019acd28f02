//! `oclbuild init`: adds the dependencies, the build script and the module to a crate.

mod manifest;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use oclbuild::stages::replace_file;
use serde_json::json;
use toml_edit::{InlineTable, Item};
use walkdir::{DirEntry, WalkDir};

use self::manifest::{DEPENDENCIES, Manifest, with_line_ends_of};
use crate::answer::{Answer, Result, Status};

#[derive(clap::Args)]
pub struct Arguments {
    /// The crate's folder
    #[arg(value_name = "CRATE", default_value = ".")]
    folder: PathBuf,
    /// Depend on this checkout of oclbuild
    #[arg(long, value_name = "DIR", conflicts_with = "git")]
    path: Option<PathBuf>,
    /// Depend on this git repository of oclbuild
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    /// The commit to take from that repository
    #[arg(long, value_name = "COMMIT", requires = "git")]
    rev: Option<String>,
}

const FIRST_KERNEL: &str = "\
/// Adds `a` times `x` to `y`.
kernel void saxpy(float a, global const float *x, global float *y) {
    size_t i = get_global_id(0);
    y[i] += a * x[i];
}
";

impl Arguments {
    /// Where the crate in `root` is to get `package` from.
    fn source(&self, root: &Path, table: &str, package: &str) -> Result<InlineTable> {
        let shares = |it: Manifest| it.get(&["workspace", "dependencies", package]).is_some();
        let mut manifests = root.ancestors().filter_map(|it| Manifest::read(it).ok());
        let workspace = manifests.find(|it| it.get(&["workspace"]).is_some());
        let mut source = InlineTable::new();
        if let Some(checkout) = &self.path {
            let folder = checkout.join(package);
            if !folder.join("Cargo.toml").is_file() {
                return Err(Status::File.because(format!(
                    "{} is no checkout of oclbuild, since it lacks {package}/Cargo.toml",
                    checkout.display()
                )));
            }
            // A relative path stays relative, so that the two folders can move together.
            let relative = pathdiff::diff_paths(folder.canonicalize()?, root);
            let path = relative.filter(|_| folder.is_relative()).unwrap_or(folder);
            let path = path.to_string_lossy().replace(MAIN_SEPARATOR, "/");
            source.insert("path", path.into());
        } else if let Some(url) = &self.git {
            source.insert("git", url.into());
            source.extend(self.rev.iter().map(|it| ("rev", it)));
        } else if workspace.is_some_and(shares) {
            source.insert("workspace", true.into());
        } else {
            return Err(Status::Usage.because(format!(
                "[{table}] lacks {package}, which is not published yet; give --path with a checkout of \
                 oclbuild, or --git with its URL"
            )));
        }
        Ok(source)
    }
}

/// What to do about one piece.
enum Step {
    /// Write a file that does not exist.
    Create(String),
    /// Write a file's old text with something added, and say what.
    Extend(String, String),
    /// Nothing, since the piece is there.
    Keep,
    /// Tell the user what to do.
    ByHand(String),
}

/// A crate that is being set up.
struct Crate {
    root: PathBuf,
    manifest: Manifest,
}

impl Crate {
    /// Whether something has the name `file`, even a link that leads nowhere.
    fn has(&self, file: &str) -> bool {
        self.root.join(file).symlink_metadata().is_ok()
    }

    fn text(&self, file: impl AsRef<Path>) -> String {
        let bytes = fs::read(self.root.join(file)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Whether `file` has `words` outside its line comments.
    fn says(&self, file: impl AsRef<Path>, words: &str) -> bool {
        let text = self.text(file);
        let mut code = text.lines().filter_map(|it| it.split("//").next());
        code.any(|it| it.contains(words))
    }

    /// Its files with this ending, outside other crates, hidden folders and Cargo's output.
    fn files(&self, ending: &str) -> Vec<PathBuf> {
        let is_ours = |entry: &DirEntry| {
            let holds = |name| entry.path().join(name).exists();
            let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            entry.depth() == 0 || !(is_hidden || holds("Cargo.toml") || holds("CACHEDIR.TAG"))
        };
        let walker = WalkDir::new(&self.root)
            .follow_links(true)
            .sort_by_file_name();
        let entries = walker.into_iter().filter_entry(is_ours).flatten();
        let paths = entries.filter_map(|it| Some(it.path().strip_prefix(&self.root).ok()?.into()));
        let has_ending = |it: &PathBuf| {
            it.extension()
                .is_some_and(|it| it.eq_ignore_ascii_case(ending))
        };
        paths.filter(has_ending).collect()
    }

    /// The name by which its Rust code knows one of [`DEPENDENCIES`].
    fn rust_name(&self, (table, package): (&str, &str)) -> String {
        let name = self.manifest.name_of(table, package);
        name.unwrap_or(package).replace('-', "_")
    }

    fn dependencies(&mut self, arguments: &Arguments) -> Result<Step> {
        let mut added = Vec::new();
        for (table, package) in DEPENDENCIES {
            if self.manifest.name_of(table, package).is_none() {
                let source = arguments.source(&self.root, table, package)?;
                self.manifest.add(table, package, source)?;
                added.push(package);
            }
        }
        Ok(match added.is_empty() {
            true => Step::Keep,
            false => Step::Extend(self.manifest.text(), added.join(" and ")),
        })
    }

    /// Whether its `oclbuild.toml` says where the kernels are.
    fn lists_kernels(&self) -> bool {
        let settings = self.text("oclbuild.toml").parse::<toml::Table>();
        settings.is_ok_and(|it| it.contains_key("dirs") || it.contains_key("program"))
    }

    fn script(&self) -> (String, Step) {
        let name = self.rust_name(DEPENDENCIES[1]);
        let call = match self.lists_kernels() {
            true => format!("{name}::Build::new().compile()"),
            false => format!("{name}::compile(\"kernels\")"),
        };
        let script = format!(
            "//! Precompiles the OpenCL kernels.\n\nfn main() -> {name}::Result<()> {{\n    {call}\n}}\n"
        );
        let setting = self.manifest.get(&["package", "build"]);
        let file = setting.and_then(Item::as_str).unwrap_or("build.rs");
        let step = if setting.and_then(Item::as_bool) == Some(false) {
            Step::ByHand("remove `build = false` from Cargo.toml, and run this again".to_owned())
        } else if !self.has(file) {
            Step::Create(script)
        } else if self.says(file, &format!("{name}::")) {
            Step::Keep
        } else {
            Step::ByHand(format!(
                "add this to its `main`:\n\n    {call}.expect(\"cannot build the OpenCL kernels\");\n"
            ))
        };
        (file.to_owned(), step)
    }

    fn module(&self) -> (String, Step) {
        let files = self.files("rs");
        if let Some(file) = files.iter().find(|it| self.says(it, "include_kernels!")) {
            return (file.display().to_string(), Step::Keep);
        }
        let roots = self.manifest.roots();
        let root = roots.iter().position(|it| self.root.join(it).is_file());
        let module = format!(
            "/// The OpenCL kernels, as the build script has compiled them.\n\
             {}mod kernels {{\n    {}::include_kernels!();\n}}\n",
            if root == Some(0) { "pub " } else { "" },
            self.rust_name(DEPENDENCIES[0]),
        );
        let by_hand = |how: &str| {
            let lines = String::from_iter(module.lines().map(|it| format!("    {it}\n")));
            Step::ByHand(format!("{how}:\n\n{lines}"))
        };
        let Some(file) = root.map(|it| roots[it]) else {
            let step = by_hand("add this to the file that has your `main`");
            return ("src".to_owned(), step);
        };
        let is_taken = ["mod kernels", "::kernels", "as kernels"].map(|it| self.says(file, it));
        let step = match fs::read_to_string(self.root.join(file)) {
            Ok(_) if is_taken.contains(&true) => {
                by_hand("it has a `kernels` already, so add this under another name")
            }
            Ok(text) => Step::Extend(with_item(&text, &module), "the module `kernels`".to_owned()),
            Err(error) => by_hand(&format!("it cannot be read ({error}), so add this")),
        };
        (file.to_owned(), step)
    }

    /// What the folder `kernels` needs, and what to say about kernels that lie elsewhere.
    fn kernels(&self) -> Vec<(String, Step)> {
        let (inside, outside): (Vec<_>, Vec<_>) =
            (self.files("cl").into_iter()).partition(|it| it.starts_with("kernels"));
        if !inside.is_empty() || self.lists_kernels() {
            return Vec::new();
        }
        let mut steps = vec![
            match self.has("kernels") && !self.root.join("kernels").is_dir() {
                true => (
                    "kernels".to_owned(),
                    Step::ByHand("make this a folder, and run this again".to_owned()),
                ),
                false => (
                    "kernels/blas.cl".to_owned(),
                    Step::Create(FIRST_KERNEL.to_owned()),
                ),
            },
        ];
        if let Some(folder) = outside.first().and_then(|it| it.parent()) {
            let folder = Path::new(".")
                .join(folder)
                .to_string_lossy()
                .replace(MAIN_SEPARATOR, "/");
            let folder = toml_edit::Value::from(folder.trim_start_matches("./"));
            let advice = format!(
                "to compile the kernels that the crate has, list their folders, as in:\n\n    dirs = [\"kernels\", {folder}]\n"
            );
            steps.push(("oclbuild.toml".to_owned(), Step::ByHand(advice)));
        }
        steps
    }
}

/// The Rust source `text` with `item` at its end, or before its tests, where Clippy wants it.
fn with_item(text: &str, item: &str) -> String {
    let tests = text.rfind(&with_line_ends_of(text, "\n\n#[cfg(test)]\nmod "));
    let (before, after) = text.split_at(tests.unwrap_or(text.len()));
    let item = match tests {
        Some(_) => format!("\n\n{}", item.trim_end()),
        None if text.is_empty() => item.to_owned(),
        None if text.ends_with('\n') => format!("\n{item}"),
        None => format!("\n\n{item}"),
    };
    format!("{before}{}{after}", with_line_ends_of(text, &item))
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    File::create_new(path)?.write_all(text.as_bytes())
}

/// Replaces the file whole, and keeps who may read it.
fn extend(path: &Path, text: &str) -> io::Result<()> {
    let permissions = fs::metadata(path)?.permissions();
    if permissions.readonly() {
        return Err(io::Error::other("it is read-only"));
    }
    replace_file(path, text.as_bytes())?;
    fs::set_permissions(path, permissions)
}

pub fn run(arguments: &Arguments) -> Result<Answer> {
    let manifest = Manifest::read(&arguments.folder)?;
    if manifest.get(&["package"]).is_none() {
        let path = manifest.path.display();
        let cause = format!("{path} has no [package]; name the folder of one of its members");
        return Err(Status::Usage.because(cause));
    }
    let root = arguments.folder.canonicalize()?;
    let mut target = Crate { root, manifest };

    // Everything is decided before anything is written, so a refusal leaves the crate as it was.
    let dependencies = ("Cargo.toml".to_owned(), target.dependencies(arguments)?);
    let (script, module) = (target.script(), target.module());
    let kernels = match script.1 {
        // A script that already calls us may name any folder.
        Step::Keep => Vec::new(),
        _ => target.kernels(),
    };
    let forbids_unsafe = target.says(&module.0, "forbid(unsafe_code")
        || (target.manifest.get(&["lints", "rust", "unsafe_code"])).and_then(Item::as_str)
            == Some("forbid");
    let mut steps = Vec::from_iter([dependencies, script, module].into_iter().chain(kernels));
    if forbids_unsafe && !target.says("oclbuild.toml", "launchers") {
        let advice =
            "the crate forbids unsafe code, so add this at the top:\n\n    launchers = false\n";
        steps.push(("oclbuild.toml".to_owned(), Step::ByHand(advice.to_owned())));
    }
    steps.sort_by_key(|it| matches!(it.1, Step::ByHand(_)));

    let (mut answer, mut done) = (Answer::default(), Vec::new());
    for (file, step) in steps {
        let path = target.root.join(&file);
        let (outcome, detail, written) = match step {
            Step::Create(text) => ("created", "created".to_owned(), create(&path, &text)),
            Step::Extend(text, what) => ("extended", format!("added {what}"), extend(&path, &text)),
            Step::Keep => ("kept", "has its part already".to_owned(), Ok(())),
            Step::ByHand(advice) => ("by hand", format!("unchanged; {advice}"), Ok(())),
        };
        if let Err(error) = written {
            answer.add_error(Status::File, &format!("cannot write {file}: {error}"));
            break;
        }
        answer.text += &format!("{file}: {detail}\n");
        done.push(json!({ "file": file, "outcome": outcome, "detail": detail }));
    }
    answer.json = json!({ "steps": done });
    Ok(answer)
}
