//! What the user asked for, through the builder and in `oclbuild.toml`.

mod builder;
mod condition;
mod file;
mod profile;
mod records;
mod settings;

use std::path::{Path, PathBuf};

use oclbuild_core::model::Selector;
use oclbuild_core::model::architecture::TargetName;
use serde::{Deserialize, Serialize};

pub use self::builder::{Build, Program};
pub use self::condition::{Condition, When};
pub use self::profile::Profile;
pub(crate) use self::profile::{Embedding, Profiles};
pub use self::records::RECORDS;
pub(crate) use self::records::{Arguments, Record};
pub use self::settings::Precompile;
pub(crate) use self::settings::{BadSetting, Config, Flags, Given, Part, ProgramConfig};
use crate::diagnostics;
use crate::error::{Result, StageError};

/// A crate and what its build script asked for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Project {
    /// The folder of `Cargo.toml`.
    pub(crate) root: PathBuf,
    /// Cargo's `OUT_DIR`.
    pub(crate) out_dir: Option<PathBuf>,
    pub(crate) crate_name: String,
    pub(crate) settings: Config,
    reads_records: bool,
    /// The name and text of the configuration file, once that is read.
    config: Option<(String, String)>,
}

impl Project {
    /// The crate `crate_name` in the folder `root`, as `build` describes it.
    pub fn new(root: &Path, crate_name: &str, build: &Build) -> Self {
        Self {
            root: root.to_owned(),
            out_dir: None,
            crate_name: crate_name.to_owned(),
            settings: build.0.clone(),
            reads_records: true,
            config: None,
        }
    }

    /// This project without the calls that are recorded in its folder.
    #[must_use]
    pub fn without_records(mut self) -> Self {
        self.reads_records = false;
        self
    }

    pub(crate) fn records(&self) -> Result<Vec<Record>> {
        match self.reads_records {
            true => records::read_records(&self.root),
            false => Ok(Vec::new()),
        }
    }

    /// The configuration file that applies, whether or not it exists.
    pub(crate) fn config_file(&self) -> Option<PathBuf> {
        let default = self.settings.name.is_none().then(|| file::FILE_NAME.into());
        self.settings.config.clone().or(default)
    }

    /// This project with its configuration file read.
    pub fn configured(&self) -> Result<Self> {
        let mut project = self.clone();
        let is_asked_for = self.settings.config.is_some();
        let file = self.config_file();
        let Some(file) = file.filter(|it| is_asked_for || self.root.join(it).exists()) else {
            return Ok(project);
        };
        let name = file.display().to_string();
        let text = read_text(&self.root.join(&file), &name)?;
        let folder = file.parent().unwrap_or(Path::new(""));
        let merged = file::merge(&mut project.settings, &text, folder);
        project.config = Some((name, text));
        merged.map_err(|bad| project.explain(bad))?;
        Ok(project)
    }

    /// The targets that it asks for.
    pub(crate) fn targets(&self) -> Result<Vec<TargetName>> {
        let parse = |name: &Given<String>| {
            name.value
                .parse()
                .map_err(|it| self.explain(name.refuse(it)))
        };
        self.settings.targets.iter().map(parse).collect()
    }

    fn embedding(&self, is_debug: bool) -> Embedding {
        let from_file = self.settings.file_profiles.get(is_debug);
        self.settings.profiles.get(is_debug).or(&from_file)
    }

    /// The mode that it asks for in a debug build, or in a release build.
    pub(crate) fn precompile(&self, is_debug: bool) -> Precompile {
        self.embedding(is_debug).precompile.unwrap_or_default()
    }

    /// The devices of this machine that get binaries in such a build: those that match any of these.
    pub(crate) fn devices(&self, is_debug: bool) -> Result<Vec<Selector>> {
        let Some(list) = self.embedding(is_debug).devices else {
            return Ok(vec![Selector::Any]);
        };
        let parse = |it: &Given<String>| match Selector::parse(&it.value) {
            Selector::Any => Err(self.explain(it.refuse(
                "a device is `gpu`, `cpu` or part of a name; for no device, leave the list empty",
            ))),
            selector => Ok(selector),
        };
        list.iter().map(parse).collect()
    }

    pub(crate) fn explain(&self, bad: BadSetting) -> StageError {
        match (&self.config, bad.span) {
            (Some((name, text)), Some(span)) => StageError::Setting {
                file: name.clone(),
                message: diagnostics::error_at(name, text, span, &bad.cause).into(),
            },
            _ => StageError::Input(bad.cause),
        }
    }
}

/// The text of the file at `path`, which messages call `name`.
fn read_text(path: &Path, name: &str) -> Result<String> {
    let bytes =
        std::fs::read(path).map_err(|it| StageError::File(format!("cannot read {name}: {it}")))?;
    String::from_utf8(bytes).map_err(|error| {
        let before = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = before.split(|&byte| byte == b'\n').count();
        StageError::Input(format!(
            "{name}:{line}: this is not UTF-8; save the file as UTF-8"
        ))
    })
}
