//! Values for the macros that a program needs but its plain settings leave open.

use std::sync::Arc;

use oclbuild_core::c::SourceFile;
use oclbuild_core::c::directive::DirectiveKind;
use oclbuild_core::c::lexer::TokenKind;

/// Whether `files` provide for the absence of `name`, by testing whether it is defined or by
/// defining it themselves.
pub fn is_optional(name: &str, files: &[Arc<SourceFile>]) -> bool {
    let mut directives = files.iter().flat_map(|it| &it.directives);
    directives.any(|directive| match &directive.kind {
        DirectiveKind::Define(definition) => definition.name.is(name),
        DirectiveKind::If(operand) | DirectiveKind::Elif(operand) => {
            let words = Vec::from_iter(operand.iter().filter(|it| it.kind == TokenKind::Word));
            words
                .windows(2)
                .any(|it| it[0].is("defined") && it[1].is(name))
        }
        _ => false,
    })
}

/// A value for the parameter `name`: a type if `files` use it where only a type can stand, and
/// otherwise a number that suits a size as well as the width of a vector.
pub fn guess(name: &str, files: &[Arc<SourceFile>]) -> &'static str {
    const BEFORE_A_TYPE: [&str; 6] = ["global", "local", "constant", "private", "const", "typedef"];
    let is_type = files.iter().any(|file| {
        file.code.windows(3).any(|it| {
            let word = |index: usize| it[index].bytes(&file.text);
            let precedes =
                |it: &&str| word(0).rsplit(|it| *it == b'_').next() == Some(it.as_bytes());
            *word(1) == *name.as_bytes()
                && (it[2].kind == TokenKind::Word || BEFORE_A_TYPE.iter().any(precedes))
        })
    });
    if is_type { "float" } else { "4" }
}
