//! Reads the calls that applications have recorded in `oclbuild-recorded/`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use oclbuild_core::compile::vendor;
use oclbuild_core::model::Additions;
use oclbuild_core::{calls, limits};
use serde::Deserialize;
use toml::Spanned;

use crate::diagnostics::render_span;
use crate::error::{Result, StageError};

/// The folder of records, beside `Cargo.toml`.
pub const RECORDS: &str = "oclbuild-recorded";

/// The keys of a record's file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    bundle: String,
    specialize: Option<String>,
    compile: Option<String>,
    options: Option<Spanned<String>>,
    defines: Option<BTreeMap<String, Spanned<String>>>,
    source: Option<String>,
}

/// One recorded call.
pub(crate) struct Record {
    /// The name of its file in the folder.
    pub file: String,
    /// The id of the bundle that was called.
    pub bundle: String,
    /// The program that was specialised or compiled.
    pub program: String,
    pub arguments: Arguments,
}

/// What a recorded call was given, apart from the name of its program.
pub(crate) enum Arguments {
    Specialize(Additions),
    Compile { source: String, options: String },
}

/// The records of the crate in `root`, sorted by file.
pub(crate) fn read_records(root: &Path) -> Result<Vec<Record>> {
    let entries = fs::read_dir(root.join(RECORDS)).into_iter().flatten();
    let names = entries.filter_map(|it| it.ok()?.file_name().into_string().ok());
    let ending = format!(".{}", calls::ENDING);
    let mut files =
        Vec::from_iter(names.filter(|it| it.ends_with(&ending) && !it.starts_with('.')));
    files.sort();
    let read = |file: String| {
        let name = format!("{RECORDS}/{file}");
        let path = root.join(&name);
        if fs::metadata(&path).is_ok_and(|it| it.len() > limits::SOURCE_SIZE as u64) {
            let limit = limits::SOURCE_SIZE >> 20;
            let cause = format!("{name} is over the limit of {limit} MiB");
            return Err(StageError::Input(cause));
        }
        let text = super::read_text(&path, &name)?;
        parse(file, &text).map_err(|(span, cause)| {
            let snippet = render_span(&name, &text, span, &cause);
            StageError::Input(format!(
                "the record {name} is damaged; delete it, and record the call again\n\n{snippet}"
            ))
        })
    };
    files.into_iter().map(read).collect()
}

/// Reads the `text` of the record `name`. An error has its span in the text and its cause.
fn parse(
    name: String,
    text: &str,
) -> std::result::Result<Record, (std::ops::Range<usize>, String)> {
    let file: File = toml::from_str(text)
        .map_err(|error| (error.span().unwrap_or_default(), error.message().to_owned()))?;
    let span = file.options.as_ref().map(Spanned::span).unwrap_or_default();
    let options = file.options.map(Spanned::into_inner).unwrap_or_default();
    let (program, arguments) = match (file.specialize, file.defines, file.compile, file.source) {
        (Some(base), Some(defines), None, None) => {
            let none: [(&str, _); 0] = [];
            let mut additions = calls::additions(none, &options).map_err(|it| (span, it))?;
            for (name, value) in defines {
                let set = additions.defines.set(&name, value.get_ref());
                set.map_err(|cause| (value.span(), cause))?;
            }
            (base, Arguments::Specialize(additions))
        }
        (None, None, Some(_), Some(_)) if vendor::options_read_files(&options) => {
            return Err((
                span,
                "these options would have the driver read a file".into(),
            ));
        }
        (None, None, Some(name), Some(source)) => (name, Arguments::Compile { source, options }),
        _ => {
            let cause =
                "a record has either `specialize` and `[defines]`, or `compile` and `source`";
            return Err((0..text.find('\n').unwrap_or(text.len()), cause.into()));
        }
    };
    Ok(Record {
        file: name,
        bundle: file.bundle,
        program,
        arguments,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_call_reads_back_as_it_was_made() {
        let mut random = fastrand::Rng::with_seed(1);
        let letters = Vec::from_iter("\"\"\"\\\n\r\t\0\u{7f}\u{85}'#= aé".chars());
        for _ in 0..2000 {
            let [name, source, options] = &[(); 3].map(|()| {
                let length = random.usize(..8);
                String::from_iter((0..length).filter_map(|_| random.choice(&letters)))
            });
            let call = calls::Call::Compile {
                name,
                source,
                options,
            };
            let (file, text) = call.record("app");
            let record = parse(file, &text).expect(&text);
            assert!(
                matches!(&record.arguments, Arguments::Compile { source: s, options: o } if s == source && o == options)
                    && record.program == *name,
                "{text}"
            );

            if let Ok(additions) = &calls::additions([("F(x)", source.clone())], options) {
                let base = name;
                let (file, text) = calls::Call::Specialize { base, additions }.record("app");
                let read = parse(file, &text).expect(&text).arguments;
                assert!(matches!(read, Arguments::Specialize(it) if it == *additions));
            }
        }
    }
}
