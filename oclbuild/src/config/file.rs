//! Reads `oclbuild.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use toml::{Spanned, Value};

use crate::config::{BadSetting, Config, Flags, Given, Precompile, ProgramConfig};

pub(crate) const FILE_NAME: &str = "oclbuild.toml";

type Text = Spanned<String>;
type DefineTable = BTreeMap<String, Spanned<Value>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    dirs: Vec<Text>,
    include: Vec<Text>,
    exclude: Vec<Text>,
    std: Option<Text>,
    options: Vec<Text>,
    targets: Vec<Text>,
    precompile: Option<Precompile>,
    timeout: Option<Spanned<f64>>,
    reload: Option<bool>,
    defines: DefineTable,
    program: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Entry {
    name: Text,
    #[serde(default)]
    files: Vec<Text>,
    std: Option<Text>,
    #[serde(default)]
    options: Vec<Text>,
    #[serde(default)]
    defines: DefineTable,
    #[serde(default)]
    requires: Vec<Text>,
    #[serde(default)]
    work_groups: Vec<Spanned<Vec<u32>>>,
}

fn given<T>(spanned: Spanned<T>) -> Given<T> {
    Given {
        span: Some(spanned.span()),
        value: spanned.into_inner(),
    }
}

fn all_given<T>(list: Vec<Spanned<T>>) -> Vec<Given<T>> {
    list.into_iter().map(given).collect()
}

fn flags(std: Option<Text>, options: Vec<Text>, defines: DefineTable) -> Result<Flags, BadSetting> {
    let define = |(name, value): (String, Spanned<Value>)| {
        let value = given(value);
        let text = match &value.value {
            Value::String(text) => text.clone(),
            Value::Integer(number) => number.to_string(),
            Value::Float(number) if number.is_finite() => format!("{number:?}"),
            Value::Boolean(truth) => u8::from(*truth).to_string(),
            _ => return Err(value.refuse("a define is a string, a finite number or a boolean")),
        };
        Ok(Given {
            value: (name, text),
            span: value.span,
        })
    };
    Ok(Flags {
        std: std.map(given),
        options: all_given(options),
        defines: defines.into_iter().map(define).collect::<Result<_, _>>()?,
    })
}

/// A time limit from a number of seconds.
pub fn time_limit(seconds: f64) -> Result<Duration, &'static str> {
    let limit = Duration::try_from_secs_f64(seconds)
        .ok()
        .filter(|it| !it.is_zero());
    limit.ok_or("a time limit is a positive number of seconds")
}

/// Adds the file `text`, which lies in `folder`, beneath what the builder has set.
pub(crate) fn merge(settings: &mut Config, text: &str, folder: &Path) -> Result<(), BadSetting> {
    let file: File = toml::from_str(text).map_err(|error| BadSetting {
        cause: error.message().to_owned(),
        span: Some(error.span().unwrap_or_default()),
    })?;
    let paths = |list: Vec<Text>| -> Vec<Given<PathBuf>> {
        let path = |Given { value, span }| Given {
            value: folder.join(value),
            span,
        };
        all_given(list).into_iter().map(path).collect()
    };
    settings.dirs.splice(0..0, paths(file.dirs));
    settings.include.splice(0..0, paths(file.include));
    for mut pattern in all_given(file.exclude) {
        let prefix = glob::Pattern::escape(&folder.to_string_lossy());
        pattern.value = oclbuild_core::c::paths::join(&prefix, &pattern.value);
        settings.exclude.push(pattern);
    }
    settings.file_flags = flags(file.std, file.options, file.defines)?;
    settings.targets.splice(0..0, all_given(file.targets));
    settings.precompile = settings.precompile.or(file.precompile);
    settings.reload = settings.reload.or(file.reload);
    if let Some(seconds) = file.timeout.map(given) {
        let limit = time_limit(seconds.value).map_err(|cause| seconds.refuse(cause))?;
        settings.timeout.get_or_insert(limit);
    }
    for entry in file.program {
        settings.programs.push(ProgramConfig {
            name: given(entry.name),
            files: paths(entry.files),
            flags: flags(entry.std, entry.options, entry.defines)?,
            requires: all_given(entry.requires),
            work_groups: all_given(entry.work_groups),
        });
    }
    Ok(())
}
