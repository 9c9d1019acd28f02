//! The tokens of a declaration, each with the file, line and `#pragma pack` that apply to it.

use oclbuild_core::c::Location;
use oclbuild_core::c::lexer::{Lexeme, TokenKind};

/// The `#pragma pack` in force.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum PragmaPack {
    #[default]
    Natural,
    AtMost(u8),
    /// After a form of the pragma that we do not follow.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    pub is_word: bool,
    pub file: &'a str,
    pub line: u32,
    pub pack: PragmaPack,
}

impl Token<'_> {
    pub fn location(&self) -> Location {
        let (file, line) = (self.file.to_owned(), self.line);
        Location { file, line }
    }

    /// How the token changes the depth of brackets.
    pub fn nesting(&self) -> isize {
        match self.text.as_bytes() {
            [b'(' | b'[' | b'{'] => 1,
            [b')' | b']' | b'}'] => -1,
            _ => 0,
        }
    }
}

/// The index of the bracket that closes the one at `open`.
pub(super) fn closing(tokens: &[Token], open: usize) -> Option<usize> {
    let mut depth = 0;
    (open..tokens.len()).find(|&at| {
        depth += tokens[at].nesting();
        depth <= 0
    })
}

/// Splits at the commas that are outside all brackets.
pub(super) fn split_commas<'a>(tokens: &'a [Token<'a>]) -> impl Iterator<Item = &'a [Token<'a>]> {
    let mut depth = 0;
    tokens.split(move |token| {
        depth += token.nesting();
        depth == 0 && token.text == ","
    })
}

/// The tokens on one line, spaced as a person would write a declaration.
pub(super) fn spell(tokens: &[Token]) -> String {
    let mut text = String::new();
    for token in tokens {
        let tight = text.is_empty()
            || text.ends_with(['(', '[', '*'])
            || matches!(token.text, "(" | ")" | "[" | "]" | ",");
        if !tight {
            text.push(' ');
        }
        text.push_str(token.text);
    }
    text
}

/// `lexemes` as tokens that belong to no file.
pub(super) fn unplaced(lexemes: &[Lexeme]) -> Vec<Token<'_>> {
    let mut packing = Packing::default();
    lexemes
        .iter()
        .filter_map(|it| packing.token(it, "", 1))
        .collect()
}

/// Follows `#pragma pack` through a program.
#[derive(Default)]
pub(super) struct Packing {
    pack: PragmaPack,
    pushed_packs: Vec<PragmaPack>,
}

impl Packing {
    /// The token for `lexeme`, unless that is a pragma, which is carried out instead.
    pub fn token<'a>(&mut self, lexeme: &'a Lexeme, file: &'a str, line: u32) -> Option<Token<'a>> {
        if lexeme.kind == TokenKind::Pragma {
            self.pragma_pack(lexeme.text.split(['(', ')']).nth(1).unwrap_or("?"));
            return None;
        }
        let (text, is_word, pack) = (&*lexeme.text, lexeme.kind == TokenKind::Word, self.pack);
        Some(Token {
            text,
            is_word,
            file,
            line,
            pack,
        })
    }

    fn pragma_pack(&mut self, arguments: &str) {
        let limit = |text: &str| match text.parse() {
            Ok(bytes @ (1 | 2 | 4 | 8 | 16)) => PragmaPack::AtMost(bytes),
            _ => PragmaPack::Unknown,
        };
        let arguments: Vec<&str> = arguments.split(',').map(str::trim).collect();
        if arguments[0] == "push" {
            self.pushed_packs.push(self.pack);
        }
        self.pack = match arguments[..] {
            [""] => PragmaPack::Natural,
            ["push"] => self.pack,
            ["pop"] => self.pushed_packs.pop().unwrap_or(PragmaPack::Unknown),
            ["push", bytes] | [bytes] => limit(bytes),
            _ => {
                self.pushed_packs.clear();
                PragmaPack::Unknown
            }
        };
    }
}
