//! Reads `oclbuild.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use oclbuild_core::model::spell;
use serde::Deserialize;
use toml::{Spanned, Value};

use crate::config::{
    BadSetting, Condition, Config, Embedding, Flags, Given, Part, Precompile, ProgramConfig, When,
};

pub(crate) const FILE_NAME: &str = "oclbuild.toml";

type Text = Spanned<String>;
type DefineTable = BTreeMap<String, Spanned<Value>>;
type MatrixTable = BTreeMap<String, Spanned<Vec<Spanned<Value>>>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    dirs: Vec<Text>,
    include: Vec<Text>,
    exclude: Vec<Text>,
    endings: Vec<Text>,
    std: Option<Text>,
    options: Vec<Text>,
    targets: Vec<Text>,
    precompile: Option<Precompile>,
    devices: Option<Vec<Text>>,
    profile: BTreeMap<Text, ProfileEntry>,
    timeout: Option<Spanned<f64>>,
    reload: Option<bool>,
    launchers: Option<bool>,
    defines: DefineTable,
    program: Vec<Spanned<Entry>>,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as [profile.dev]"
)]
struct ProfileEntry {
    precompile: Option<Precompile>,
    devices: Option<Vec<Text>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Entry {
    name: Option<Text>,
    pattern: Option<Text>,
    files: Vec<Text>,
    std: Option<Text>,
    options: Vec<Text>,
    defines: DefineTable,
    requires: Vec<Spanned<Value>>,
    work_groups: Vec<Spanned<Vec<u32>>>,
    parameters: Vec<Text>,
    matrix: Option<Spanned<MatrixTable>>,
    when: Vec<Spanned<WhenEntry>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WhenEntry {
    vendor: Option<Spanned<Value>>,
    r#type: Option<Spanned<Value>>,
    device: Option<Spanned<Value>>,
    has: Option<Spanned<Value>>,
    lacks: Option<Spanned<Value>>,
    defines: DefineTable,
    options: Vec<Text>,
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

/// The value of a define as C.
fn in_c(given: &Given<Value>) -> Result<String, BadSetting> {
    Ok(match &given.value {
        Value::String(text) => text.clone(),
        Value::Integer(number) => number.to_string(),
        Value::Float(number) if number.is_finite() => format!("{number:?}"),
        Value::Boolean(truth) => u8::from(*truth).to_string(),
        _ => return Err(given.refuse("a define is a string, a finite number or a boolean")),
    })
}

fn flags(std: Option<Text>, options: Vec<Text>, defines: DefineTable) -> Result<Flags, BadSetting> {
    let define = |(name, value): (String, Spanned<Value>)| {
        let value = given(value);
        Ok(value.with((name, in_c(&value)?)))
    };
    Ok(Flags {
        std: std.map(given),
        options: all_given(options),
        defines: defines.into_iter().map(define).collect::<Result<_, _>>()?,
    })
}

fn when(entry: Spanned<WhenEntry>) -> Result<When, BadSetting> {
    let (span, entry) = (Some(entry.span()), entry.into_inner());
    let mut value = Condition::new();
    for (key, part) in [
        ("vendor", entry.vendor),
        ("type", entry.r#type),
        ("device", entry.device),
        ("has", entry.has),
        ("lacks", entry.lacks),
    ] {
        part.map_or(Ok(()), |it| value.read(key, &given(it)))?;
    }
    Ok(When {
        condition: Given { value, span },
        flags: flags(None, entry.options, entry.defines)?,
    })
}

/// A `[[program]]` entry of a file that lies in `folder`.
fn program(entry: Spanned<Entry>, folder: &Path) -> Result<ProgramConfig, BadSetting> {
    let entry = given(entry);
    let unnamed = entry.refuse("a [[program]] has either a `name` or a `pattern`");
    let entry = entry.value;
    let (name, is_pattern) = match (entry.name, entry.pattern) {
        (Some(name), None) => (given(name), false),
        (None, Some(pattern)) => (given(pattern), true),
        _ => return Err(unnamed),
    };
    let file = |it: Given<String>| Part::File(it.with(folder.join(&it.value)));
    let requirement = |it: Given<Value>| Ok(it.with(Condition::alternatives(&it)?));
    // A float is spelled as `specialize` spells it, since the text decides which binary it finds.
    let value = |it: &Spanned<Value>| match it.get_ref() {
        Value::Float(number) if number.is_finite() => Ok(spell(number)),
        _ => in_c(&given(it.clone())),
    };
    let mut matrix = Vec::new();
    if let Some(table) = entry.matrix.map(given) {
        if table.value.is_empty() {
            return Err(
                table.refuse("this matrix is empty; give it values, as in { TILE = [8, 16] }")
            );
        }
        for (name, row) in table.value {
            let row = given(row);
            let values = row.value.iter().map(value).collect::<Result<_, _>>()?;
            matrix.push(row.with((name, values)));
        }
    }
    let requires = all_given(entry.requires).into_iter().map(requirement);
    Ok(ProgramConfig {
        name,
        is_pattern,
        parts: all_given(entry.files).into_iter().map(file).collect(),
        flags: flags(entry.std, entry.options, entry.defines)?,
        requires: requires.collect::<Result<_, _>>()?,
        work_groups: all_given(entry.work_groups),
        parameters: all_given(entry.parameters),
        matrix,
        when: entry.when.into_iter().map(when).collect::<Result<_, _>>()?,
    })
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
    let embedding = |precompile, devices: Option<_>| Embedding {
        precompile,
        devices: devices.map(all_given),
    };
    let profiles = &mut settings.file_profiles;
    profiles.all = embedding(file.precompile, file.devices);
    for (name, entry) in file.profile {
        let name = given(name);
        let own = match &*name.value {
            "dev" => &mut profiles.dev,
            "release" => &mut profiles.release,
            _ => {
                return Err(name.refuse(
                    "a profile is `dev` or `release`, since Cargo tells a build script only which of those its profile inherits from",
                ));
            }
        };
        *own = embedding(entry.precompile, entry.devices);
    }
    settings.reload = settings.reload.or(file.reload);
    settings.launchers = settings.launchers.or(file.launchers);
    if let Some(seconds) = file.timeout.map(given) {
        let limit =
            oclbuild_workers::time_limit(seconds.value).map_err(|cause| seconds.refuse(cause))?;
        settings.timeout.get_or_insert(limit);
    }
    settings.endings.extend(all_given(file.endings));
    let programs = file.program.into_iter().map(|it| program(it, folder));
    let (patterns, named): (Vec<_>, Vec<_>) = (programs.collect::<Result<Vec<_>, _>>()?)
        .into_iter()
        .partition(|it| it.is_pattern);
    settings.programs.splice(0..0, patterns);
    settings.programs.extend(named);
    Ok(())
}
