//! Checks options and defines, and turns `-D`, `-I` and `-cl-std=` into what they stand for.

use std::path::Path;

use oclbuild_core::c::lexer::Lexer;
use oclbuild_core::compile::vendor;
use oclbuild_core::model::{Defines, Standard, Version};

use super::Disk;
use crate::config::{BadSetting, Flags};

/// The flags in force for a program.
#[derive(Clone, Default)]
pub(super) struct CheckedFlags {
    pub standard: Standard,
    /// The option that names a version of C++ for OpenCL, which then takes the place of `standard`.
    pub cpp: Option<String>,
    pub options: Vec<String>,
    pub defines: Defines,
    /// The folders in which includes are looked up.
    pub search: Vec<String>,
}

fn standard(text: &str) -> Result<Standard, String> {
    let upper = text.trim().to_uppercase();
    match Version::find(upper.strip_prefix("CL").unwrap_or(&upper)) {
        _ if upper == "HIGHEST" => Ok(Standard::Highest),
        Some(
            version @ Version {
                major: 1..=9,
                minor: 0..=9,
            },
        ) => Ok(Standard::Fixed(version)),
        _ => Err(format!(
            "{text:?} is neither a version like \"CL1.2\" nor \"highest\""
        )),
    }
}

/// Splits options as a shell does, with two exceptions. A backslash is part of a path or a value,
/// and the quotes of a character constant in a value, as in `-DSEP='a'`, are part of that value.
/// `shlex` does the splitting, after those characters have been escaped for it.
fn split(options: &str) -> Option<Vec<String>> {
    let (mut escaped, mut rest) = (String::new(), options);
    let (mut quote, mut is_value) = (None, false);
    while let Some(next) = rest.chars().next() {
        let literal = Lexer::new(rest.as_bytes())
            .take(usize::from(next == '\'' && is_value && quote.is_none()))
            .next();
        let literal = literal.map(|it| &rest[..it.end as usize]);
        if let Some(literal) =
            literal.filter(|it| it.len() == 3 || it.starts_with("'\\") && it.len() <= 6)
        {
            escaped.extend(literal.chars().flat_map(|it| ['\\', it]));
            rest = &rest[literal.len()..];
            continue;
        }
        match (next, quote) {
            ('\'' | '"', None) => quote = Some(next),
            (_, Some(open)) if open == next => quote = None,
            ('\\', None | Some('"')) => escaped.push('\\'),
            (_, None) => is_value = (is_value || next == '=') && !next.is_whitespace(),
            _ => {}
        }
        escaped.push(next);
        rest = &rest[next.len_utf8()..];
    }
    shlex::split(&escaped)
}

impl CheckedFlags {
    fn set_standard(&mut self, text: &str) -> Result<(), String> {
        let upper = text.trim().to_uppercase();
        (self.standard, self.cpp) = match upper.strip_prefix("CLC++") {
            Some("" | "1.0" | "2021") => (Standard::InOptions, Some(format!("-cl-std={upper}"))),
            Some(_) => {
                return Err(format!(
                    "{text:?} is no version of C++ for OpenCL; write \"CLC++1.0\" or \"CLC++2021\""
                ));
            }
            None => (standard(text)?, None),
        };
        Ok(())
    }

    /// Applies `flags` on top of those so far.
    pub fn apply(&mut self, flags: &Flags, disk: &mut Disk) -> Result<(), BadSetting> {
        if let Some(given) = &flags.std {
            self.set_standard(&given.value)
                .map_err(|cause| given.refuse(cause))?;
        }
        let mut words = Vec::new();
        for given in &flags.options {
            let split = split(&given.value);
            let split = split.ok_or_else(|| given.refuse("this option has an open quote"))?;
            words.extend(split.into_iter().map(|word| (word, given)));
        }
        let mut words = words.into_iter();
        while let Some((word, given)) = words.next() {
            let following = || words.next().map(|(word, _)| word);
            self.option(&word, following, disk)
                .map_err(|cause| given.refuse(cause))?;
        }
        for given in &flags.defines {
            let (name, value) = &given.value;
            self.defines
                .set(name, value)
                .map_err(|cause| given.refuse(cause))?;
        }
        Ok(())
    }

    /// Applies one `word` of the options. `following` takes the next one, as `-D NAME` needs.
    fn option(
        &mut self,
        word: &str,
        following: impl FnOnce() -> Option<String>,
        disk: &mut Disk,
    ) -> Result<(), String> {
        let operand = || match &word[2..] {
            "" => following().ok_or_else(|| format!("{word} needs something after it")),
            attached => Ok(attached.to_owned()),
        };
        if word.starts_with("-D") {
            let define = operand()?;
            let (name, value) = define.split_once('=').unwrap_or((&define, "1"));
            self.defines.set(name, value)?;
        } else if word.starts_with("-I") {
            self.include(Path::new(&operand()?), disk)?;
        } else if let Some(version) = word.strip_prefix("-cl-std=") {
            self.set_standard(version)?;
        } else if vendor::options_read_files(word) {
            return Err(format!(
                "{word} would have the driver read a file; use #include, or list the file first \
                 in a [[program]]"
            ));
        } else if word.contains(|it: char| it.is_whitespace() || it.is_control() || it == '"') {
            return Err(format!(
                "drivers do not agree on how to split the option {word:?}"
            ));
        } else {
            self.options.push(word.to_owned());
        }
        Ok(())
    }

    /// Adds `folder` to those in which includes are looked up, and returns its name.
    pub fn include(&mut self, folder: &Path, disk: &mut Disk) -> Result<String, String> {
        let name = disk.name(folder)?;
        if !disk.path(&name).is_dir() {
            return Err(format!("there is no folder {}", disk.path(&name).display()));
        }
        if !self.search.contains(&name) {
            self.search.push(name.clone());
        }
        Ok(name)
    }
}
