//! Tells the `.cl` files that are programs from those that are only parts of other programs.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use oclbuild_core::c::directive::DirectiveKind;
use oclbuild_core::c::lexer::TokenKind;
use oclbuild_core::c::{SourceError, SourceFile};

use super::discover::Candidate;
use super::program::ProgramAnalysis;
use super::variants::Family;

type Outcome = Result<Family, SourceError>;

/// For each candidate that is a fragment, the file that includes it.
///
/// A file that a plausible device includes is one, unless it includes its includer in turn. A file
/// that is included only in some other branch is one only if it could not stand alone.
pub(super) fn includers<'a>(
    candidates: &'a [Candidate],
    outcomes: &[Outcome],
) -> Vec<Option<&'a str>> {
    let reads = |index: usize, name: &str| match &outcomes[index] {
        Ok(analysis) => analysis.plain.read.iter().any(|it| &*it.name == name),
        Err(error) => error
            .included_from
            .iter()
            .chain([&error.at])
            .any(|it| it.file == name),
    };
    let mut users = BTreeMap::<&str, Vec<usize>>::new();
    for (index, outcome) in outcomes.iter().enumerate() {
        let names = match outcome {
            Ok(analysis) => Vec::from_iter(analysis.plain.files.iter().map(|it| &*it.name)),
            Err(error) => Vec::from_iter(
                error
                    .included_from
                    .iter()
                    .chain([&error.at])
                    .map(|it| &*it.file),
            ),
        };
        for name in names
            .into_iter()
            .filter(|it| candidates[index].files.iter().all(|own| own != it))
        {
            users.entry(name).or_default().push(index);
        }
    }
    let includer = |(index, candidate): (usize, &Candidate)| {
        let file = &*candidate.files[0];
        let users = || {
            users
                .get(file)
                .into_iter()
                .flatten()
                .filter(|it| !reads(index, &candidates[**it].files[0]))
        };
        let depends = |user: &&usize| match (&outcomes[index], &outcomes[**user]) {
            (Ok(own), Ok(user)) => !stands_alone(&own.plain, &user.plain),
            _ => true,
        };
        let user = users()
            .find(|it| reads(**it, file))
            .or_else(|| users().find(depends));
        user.filter(|_| !candidate.is_declared)
            .map(|it| &*candidates[*it].files[0])
    };
    candidates.iter().enumerate().map(includer).collect()
}

/// Whether `own` has kernels that `user` lacks, and needs nothing that only `user` declares.
fn stands_alone(own: &ProgramAnalysis, user: &ProgramAnalysis) -> bool {
    let is_shared = |name: &str| user.interface.kernels.iter().any(|it| it.name == name);
    if !own.interface.has_kernels
        || own.likely_fault.is_some()
        || own.interface.kernels.iter().any(|it| is_shared(&it.name))
    {
        return false;
    }
    let defines = own
        .record
        .unit
        .defines
        .names()
        .map(|it| it.as_bytes().to_vec());
    let provided: HashSet<_> = declared(&own.read).into_iter().chain(defines).collect();
    let offered = declared(&user.read);
    own.read.iter().all(|file| {
        let mut words = file.code.iter().map(|it| it.bytes(&file.text));
        words.all(|word| !offered.contains(&*word) || provided.contains(&*word))
    })
}

/// The macros, functions, variables, types and enumerators that `files` seem to declare.
fn declared(files: &[Arc<SourceFile>]) -> HashSet<Vec<u8>> {
    let mut names = HashSet::new();
    for file in files {
        for directive in &file.directives {
            if let DirectiveKind::Define(definition) = &directive.kind {
                names.insert(definition.name.text.as_bytes().to_vec());
            }
        }
        let (mut depth, mut in_enum) = (0, false);
        for pair in file.code.windows(2) {
            let word = pair[0].bytes(&file.text);
            depth += i32::from(b"({".contains(&pair[0].symbol))
                - i32::from(b")}".contains(&pair[0].symbol));
            in_enum = (in_enum || *word == *b"enum") && pair[0].symbol != b';';
            let is_name = pair[0].kind == TokenKind::Word
                && !word.starts_with(b"__")
                && !matches!(&*word, b"struct" | b"union" | b"enum");
            if is_name && (depth == 0 || in_enum) && b"(;=[,{}".contains(&pair[1].symbol) {
                names.insert(word.into_owned());
            }
        }
    }
    names
}
