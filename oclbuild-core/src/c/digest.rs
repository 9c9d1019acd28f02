//! Digests of source that leave out its comments and its layout.
//!
//! These two files have the same tokens, so they get the same binary:
//!
//! ```c
//! #define HALF(x) ((x)/2)          #define HALF(x) ((x) / 2) // rounds down
//! int f(int a){return HALF(a);}    int f(int a) {
//!                                      return HALF(a);
//!                                  }
//! ```
//!
//! That would not hold if a macro turned its argument into a string, or if the code used
//! `__LINE__`. So each file is digested at every [`Detail`], and a program is keyed at the finest
//! that any of its files can see.

use std::collections::HashSet;

use super::SourceFile;
use super::directive::{Directive, DirectiveKind};
use super::lexer::{TRIGRAPHS, Token, TokenKind};
use super::slice::can_be_joined;
use crate::model::{CodeDigests, Detail, Digest, Hasher};

/// What a key needs to know about one file.
#[derive(Debug)]
pub(super) struct FileDigests {
    code: CodeDigests,
    /// Whether it has the start of one of [`Detail::WORDS`], such as `__LI`, which `##` could
    /// complete to `__LINE__`.
    has_first_piece: bool,
}

impl Directive {
    /// Whether it is a plain `#line`, which changes nothing but the places that code can see.
    pub(super) fn is_marker(&self) -> bool {
        matches!(&self.kind, DirectiveKind::Line(operand) if matches!(&operand[..],
            [line, file] if line.kind == TokenKind::Number && file.kind == TokenKind::Literal))
    }

    /// Whether a space before its token at `index` is part of its meaning. That is so in the free
    /// text of `#pragma` or `#error`, and between `#define F (x)` and `#define F(x)`.
    fn minds_space_at(&self, index: usize) -> bool {
        match self.kind {
            DirectiveKind::Define(_) => index == 2 && self.tokens[index].symbol == b'(',
            DirectiveKind::If(_) | DirectiveKind::Elif(_) => false,
            DirectiveKind::Include { .. } => index >= 2,
            _ => index >= 1,
        }
    }

    /// Whether it can make one string or file name of several tokens.
    fn joins_tokens(&self) -> bool {
        match &self.kind {
            DirectiveKind::Define(_) => self.tokens.iter().any(|it| it.symbol == b'#'),
            DirectiveKind::Include { .. } => self.kind.header().is_none(),
            _ => false,
        }
    }
}

/// A file written out three times: its tokens, the spaces before them and their lines.
struct Transcript<'a> {
    text: &'a [u8],
    tokens: Vec<u8>,
    spacing: Vec<u8>,
    lines: Vec<u8>,
    line: u32,
    follows_word: bool,
    seen: Detail,
    has_first_piece: bool,
}

impl Transcript<'_> {
    /// Tokens hold no NUL, so this ends each of them.
    const END: u8 = 0;

    fn token(&mut self, token: &Token, minds_space: bool) {
        let written = &self.text[token.start as usize..token.end as usize];
        // To the compiler, `L"text"` is one token.
        let has_prefix = self.follows_word && matches!(token.kind, TokenKind::Literal);
        if token.is_spaced && (minds_space || has_prefix) {
            self.tokens.push(b' ');
        }
        self.tokens.extend_from_slice(written);
        self.tokens.push(Self::END);
        self.move_to(token.line);
        self.spacing.push(token.is_spaced as u8);
        self.follows_word = matches!(token.kind, TokenKind::Word);
        if written[0] == b'_' {
            let word = token.bytes(self.text);
            for (name, detail) in Detail::WORDS {
                if name.as_bytes().starts_with(&word) {
                    match name.len() == word.len() {
                        true => self.seen = self.seen.max(detail),
                        false => self.has_first_piece = true,
                    }
                }
            }
        }
    }

    fn move_to(&mut self, line: u32) {
        if line != self.line {
            self.line = line;
            let entry = [self.spacing.len() as u32, line].map(u32::to_le_bytes);
            self.lines.extend_from_slice(entry.as_flattened());
        }
    }

    fn code(&mut self, tokens: &[Token]) {
        for token in tokens {
            // The operand of a `#pragma pack` is also among the tokens of its directive.
            if !matches!(token.kind, TokenKind::Pragma) {
                self.token(token, false);
            }
        }
    }

    fn directive(&mut self, directive: &Directive) {
        self.follows_word = false;
        if directive.is_marker() {
            self.move_to(directive.line);
            self.lines.extend(&self.text[directive.span.clone()]);
            return;
        }
        self.tokens.extend([b'\n', Self::END]);
        for (index, token) in directive.tokens.iter().enumerate() {
            self.token(token, directive.minds_space_at(index));
            self.follows_word &= index > 0;
        }
        self.tokens.extend([b'\r', Self::END]);
        self.move_to(directive.next_line);
        if directive.joins_tokens() {
            self.seen = self.seen.max(Detail::Spacing);
        }
    }
}

impl FileDigests {
    fn new(file: &SourceFile) -> Self {
        let mut it = Transcript {
            text: &file.text,
            tokens: Vec::with_capacity(file.text.len()),
            spacing: Vec::with_capacity(file.code.len()),
            lines: Vec::new(),
            line: 0,
            follows_word: false,
            seen: Detail::Tokens,
            has_first_piece: false,
        };
        let mut written = 0;
        for directive in &file.directives {
            it.code(&file.code[written..directive.position]);
            it.directive(directive);
            written = directive.position;
        }
        it.code(&file.code[written..]);

        // A compiler that ignores trigraphs would disagree with us on where a comment ends.
        let text = String::from_utf8_lossy(&file.text);
        let has_trigraph = text.match_indices('?').any(|(at, _)| {
            matches!(text.as_bytes()[at..], [_, b'?', third, ..] if TRIGRAPHS.contains(&third))
        });
        let mut hasher = Hasher::new("code");
        if has_trigraph || file.defect.is_some() {
            hasher.field("text", file.digest.0);
        }
        let digests = [&it.tokens, &it.spacing, &it.lines];
        Self {
            code: CodeDigests {
                seen: it.seen,
                digests: digests.map(|part| hasher.field("part", part).finish()),
            },
            has_first_piece: it.has_first_piece,
        }
    }
}

impl SourceFile {
    fn digests(&self) -> &FileDigests {
        self.digests.get_or_init(|| FileDigests::new(self))
    }
}

/// The digests of the program that is made of `files`. `combine` makes one digest of those of
/// the files, which it gets in the same order.
pub(super) fn code_digests(
    files: &[&SourceFile],
    combine: impl Fn(&[Digest]) -> Digest,
) -> CodeDigests {
    let each = Vec::from_iter(files.iter().map(|it| it.digests()));
    let mut seen = (each.iter().map(|it| it.code.seen)).fold(Detail::Tokens, Detail::max);
    if each.iter().any(|it| it.has_first_piece) {
        seen = seen.max(seen_through_pasting(files));
    }
    let at = |level: usize| {
        combine(&Vec::from_iter(
            each.iter().map(|it| it.code.digests[level]),
        ))
    };
    CodeDigests {
        seen,
        digests: [0, 1, 2].map(at),
    }
}

/// What the code can see through words that `##` could join from those of `files`.
fn seen_through_pasting(files: &[&SourceFile]) -> Detail {
    let mut words = HashSet::new();
    for file in files {
        let in_directives = file.directives.iter().flat_map(|it| &it.tokens);
        let tokens = file.code.iter().chain(in_directives);
        let only_words = tokens.filter(|it| matches!(it.kind, TokenKind::Word));
        words.extend(only_words.map(|it| it.bytes(&file.text)));
    }
    let is_joinable = |name: &str| can_be_joined(name.as_bytes(), |piece| words.contains(piece));
    let joinable = Detail::WORDS.iter().filter(|it| is_joinable(it.0));
    joinable.map(|it| it.1).fold(Detail::Tokens, Detail::max)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Target, Unit};

    fn key(text: &str, options: &str) -> Digest {
        let file = SourceFile::new("a.cl", text.as_bytes());
        let unit = Unit {
            source: file.digest,
            code: Some(code_digests(&[&file], |it| it[0])),
            ..Unit::default()
        };
        unit.key(options, &Target::Device(Digest::default()))
    }

    #[test]
    fn layout_that_cannot_change_the_code_keeps_the_key() {
        for (before, after) in [
            ("int a=1;", "// one\n\nint a /* is */ =\n\t1 ;"),
            ("#define A (1+2)\nA", " # define A \\\n (1 + 2) // 3\n\nA"),
            ("#if A&&B\n#endif", "#if A && B /* both */\n#endif // A"),
            ("#include\"a.h\"", "#include \"a.h\" // a"),
            (
                "#define S(x) #x\nS(a b)",
                "#define S(x) #x\n\nS(a /**/\n b)",
            ),
            ("int a = __LINE__; // x", "  int a = __LINE__; // y"),
            ("#define J(a) a ## _\nint b;", "#define J(a) a##_\n\nint b;"),
        ] {
            assert_eq!(key(before, ""), key(after, ""), "{before}");
        }
    }

    #[test]
    fn layout_that_can_change_the_code_changes_the_key() {
        for (before, after, options) in [
            ("a + +b", "a ++b", ""),
            ("\"a b\"", "\"a  b\"", ""),
            ("\"// a\"", "\"// b\"", ""),
            ("L\"a\"", "L \"a\"", ""),
            ("#define F(x)", "#define F (x)", ""),
            ("#define A 1\n+ 2", "#define A 1 + 2", ""),
            ("a\n#undef b", "a #undef b", ""),
            ("// a\nb", "// a\\\nb", ""),
            ("// a??/\nb", "// a??/\nc", ""),
            ("// a???/\nb", "// a???/\nc", ""),
            ("#include <a//b>", "#include <a//c>", ""),
            ("#warning a.b", "#warning a. b", ""),
            ("#define S(x) #x\nS(a+b)", "#define S(x) #x\nS(a + b)", ""),
            ("#define S(x) %:x\nS(a+b)", "#define S(x) %:x\nS(a\n+b)", ""),
            ("__LINE__", "\n__LINE__", ""),
            ("__LI\\\nNE__", "\n__LI\\\nNE__", ""),
            ("#define L __LINE__\nL", "#define L __LINE__\n/*\n*/L", ""),
            ("J(__LI, NE__)", "\nJ(__LI, NE__)", ""),
            ("#line 5 \"a\"\n__FILE__", "#line 5 \"b\"\n__FILE__", ""),
            ("#line 5\n__LINE__", "#line 5 /*\n*/\n\n__LINE__", ""),
            ("__builtin_COLUMN()", " __builtin_COLUMN()", ""),
            ("a", " a", "-cl-mad-enable -g"),
            ("a", "a // b", "-Werror"),
            ("R\"(\n// a\n)\"", "R\"(\n// b\n)\"", "-cl-std=CLC++2021"),
            ("L", "\nL", "-DL=__LINE__"),
        ] {
            assert_ne!(key(before, options), key(after, options), "{before}");
        }
    }

    #[test]
    fn random_layouts_share_a_key_and_random_edits_do_not() {
        let words = ["a", "b", "1.5f", "+", "++", "(", ")", "\"/* s */\"", "'\"'"];
        let gaps = [" ", "\n", "\t", " /* \" */", " // '\n", " \\\n", "\n\n"];
        let mut random = fastrand::Rng::with_seed(14);
        for _ in 0..300 {
            let mut list = Vec::from_iter((0..12).map(|_| random.usize(..words.len())));
            let mut laid_out = |list: &[usize]| {
                let pair = |it: &usize| [words[*it], gaps[random.usize(..gaps.len())]];
                key(&String::from_iter(list.iter().flat_map(pair)), "")
            };
            let first = laid_out(&list);
            assert_eq!(laid_out(&list), first);
            list[5] = (list[5] + 1) % words.len();
            assert_ne!(laid_out(&list), first);
        }
    }
}
