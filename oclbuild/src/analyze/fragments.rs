//! Tells the `.cl` files that are programs from those that are only parts of other programs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use oclbuild_core::c::directive::DirectiveKind;
use oclbuild_core::c::lexer::TokenKind;
use oclbuild_core::c::{SourceError, SourceFile};

use super::discover::Candidate;
use super::program::ProgramAnalysis;
use super::variants::BranchSet;

type Outcome = Result<BranchSet, SourceError>;

/// For each candidate that is a fragment, the file that includes it.
///
/// If `main.cl` plainly includes `part.cl`, then `part.cl` is a fragment, unless it includes
/// `main.cl` in turn. If the include stands under a macro that nothing defines, `part.cl` is a
/// fragment only if it could not be compiled alone. A `[[program]]` is never one.
pub(super) fn includers<'a>(
    candidates: &'a [Candidate],
    outcomes: &[Outcome],
) -> Vec<Option<&'a str>> {
    // For each file, the candidates that could include it.
    let mut users = HashMap::<&str, Vec<usize>>::new();
    for (index, outcome) in outcomes.iter().enumerate() {
        for name in file_names(outcome, |it| &it.files) {
            if candidates[index].files.iter().all(|own| own != name) {
                users.entry(name).or_default().push(index);
            }
        }
    }
    let read = Vec::from_iter(outcomes.iter().map(|it| file_names(it, |it| &it.read)));
    let file_of = |index: usize| &*candidates[index].files[0];
    let reads = |index: usize, other: usize| read[index].contains(&file_of(other));
    let includer = |index: usize| {
        let mut users = users.get(file_of(index))?.clone();
        users.retain(|&user| !candidates[index].is_declared && !reads(index, user));
        let is_needed = |user: &&usize| match (&outcomes[index], &outcomes[**user]) {
            (Ok(own), Ok(user)) => !stands_alone(&own.plain, &user.plain),
            _ => true,
        };
        let user = users.iter().find(|user| reads(**user, index));
        Some(file_of(*user.or_else(|| users.iter().find(is_needed))?))
    };
    (0..candidates.len()).map(includer).collect()
}

/// The names in one `list` of a program's files. If reading the program failed, they are the files
/// that were open at its error.
fn file_names(outcome: &Outcome, list: fn(&ProgramAnalysis) -> &[Arc<SourceFile>]) -> Vec<&str> {
    match outcome {
        Ok(set) => list(&set.plain).iter().map(|it| &*it.name).collect(),
        Err(error) => {
            let open = error.included_from.iter().chain([&error.at]);
            open.map(|it| &*it.file).collect()
        }
    }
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
    let mut provided = declared(&own.read);
    provided.extend((own.record.unit.defines.names()).map(|it| it.as_bytes().to_vec()));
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
