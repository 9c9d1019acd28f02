//! One source file, split into code and directives. Nothing is expanded here, so a header is read
//! once however many programs include it.

use std::sync::{Arc, OnceLock};

use super::digest::FileDigests;
use super::directive::{Directive, DirectiveKind, INCLUDE_LEVEL, pragma_text};
use super::lexer::{Lexeme, Lexer, Token, TokenKind};
use crate::limits;
use crate::model::{Digest, Hasher};

/// A line, and a fault there that would spill into the including file.
pub type Defect = (u32, String);

/// One file, with line ends and byte order mark normalised and all other bytes left alone.
#[derive(Debug)]
pub struct SourceFile {
    /// Its relative name, as `#line` markers and messages show it.
    pub name: Arc<str>,
    /// What it shares with other names of the same file, for `#pragma once`. Never stored.
    pub identity: String,
    /// Its text, which is empty or ends with a line feed.
    pub text: Vec<u8>,
    /// The digest of `text`.
    pub digest: Digest,
    /// The tokens outside directives and comments.
    pub code: Vec<Token>,
    /// Its directives in order.
    pub directives: Vec<Directive>,
    /// Its comments in order.
    pub comments: Vec<Token>,
    /// Why it cannot be used, if it cannot.
    pub defect: Option<Defect>,
    /// The positions of the braces in `code`, by which function bodies are skipped.
    pub(super) braces: Vec<usize>,
    /// The deepest nesting of parentheses in `code`.
    pub(super) nesting: usize,
    /// Each `__INCLUDE_LEVEL__`, in code or in a directive.
    pub include_levels: Vec<Token>,
    /// Its digests without comments, once a key has needed them.
    pub(super) digests: OnceLock<FileDigests>,
}

impl SourceFile {
    /// Normalises and reads `bytes`. What cannot be source becomes its `defect`.
    pub fn new(name: &str, bytes: &[u8]) -> Self {
        let text = normalise(bytes);
        let mut file = Self {
            name: name.into(),
            identity: name.to_owned(),
            text: Vec::new(),
            digest: Digest([0; 32]),
            code: Vec::new(),
            directives: Vec::new(),
            comments: Vec::new(),
            defect: None,
            braces: Vec::new(),
            nesting: 0,
            include_levels: Vec::new(),
            digests: OnceLock::new(),
        };
        let read = text.and_then(|text| {
            let read = file.read(&text);
            file.text = text;
            read.and_then(|()| file.check_conditionals())
        });
        if let Err(defect) = read {
            (file.defect, file.directives) = (Some(defect), Vec::new());
        }
        file.digest = Hasher::new("file").field("text", &file.text).finish();
        file
    }

    /// The next token that is no comment.
    fn next(&mut self, lexer: &mut Lexer, text: &[u8]) -> Option<Token> {
        loop {
            let token = lexer.next()?;
            let is_long_enough = (token.end - token.start) as usize >= INCLUDE_LEVEL.len();
            if matches!(token.kind, TokenKind::Comment) {
                self.comments.push(token);
                continue;
            } else if is_long_enough && *token.bytes(text) == *INCLUDE_LEVEL.as_bytes() {
                self.include_levels.push(token);
            }
            return Some(token);
        }
    }

    fn read(&mut self, text: &[u8]) -> Result<(), Defect> {
        let mut lexer = Lexer::new(text);
        let (mut starts_line, mut depth) = (true, 0_usize);
        while let Some(token) = self.next(&mut lexer, text) {
            match token.symbol {
                _ if matches!(token.kind, TokenKind::Newline) => {
                    starts_line = true;
                    continue;
                }
                b'#' if starts_line => {
                    self.directive(token, &mut lexer, text);
                    continue;
                }
                b'{' | b'}' => self.braces.push(self.code.len()),
                b'(' => (depth, self.nesting) = (depth + 1, self.nesting.max(depth + 1)),
                b')' => depth = depth.saturating_sub(1),
                _ => {}
            }
            starts_line = false;
            self.code.push(token);
            if token.symbol == b')' {
                self.pragma_operator(text);
            }
        }
        let cause = |line| Err((line, "this comment is never closed".to_owned()));
        lexer.open_comment.map_or(Ok(()), cause)
    }

    /// Reads the line that `hash` starts.
    fn directive(&mut self, hash: Token, lexer: &mut Lexer, text: &[u8]) {
        let (mut tokens, mut words) = (Vec::new(), Vec::<Lexeme>::new());
        let mut end = text.len();
        while let Some(token) = self.next(lexer, text) {
            if token.kind == TokenKind::Newline {
                end = token.end as usize;
                break;
            }
            tokens.push(token);
            words.push(token.lexeme(text));
            lexer.expects_header_name = match &words[..] {
                [only] => only.is("include") || only.is("include_next"),
                [.., name, open] => open.symbol == b'(' && name.text.starts_with("__has_include"),
                _ => false,
            };
        }
        self.directives.push(Directive {
            span: hash.start as usize..end,
            line: hash.line,
            next_line: lexer.line,
            position: self.code.len(),
            tokens: tokens.clone(),
            kind: DirectiveKind::read(&words),
        });
        if let ([pragma, pack, ..], [_, first, .., last]) = (&words[..], &tokens[..])
            && pragma.is("pragma")
            && pack.is("pack")
        {
            let mut operand = *first;
            (operand.kind, operand.end) = (TokenKind::Pragma, last.end);
            self.code.push(operand);
        }
    }

    /// Turns a `_Pragma("...")` that ends the code into a directive, if it bears on includes.
    fn pragma_operator(&mut self, text: &[u8]) {
        let [.., operator, open, literal, close] = self.code[..] else {
            return;
        };
        let position = self.code.len() - 4;
        if matches!(literal.kind, TokenKind::Literal)
            && open.symbol == b'('
            && *operator.bytes(text) == *b"_Pragma"
            && self
                .directives
                .last()
                .is_none_or(|it| it.position <= position)
        {
            let kind = DirectiveKind::pragma(&Lexeme::list(&pragma_text(&literal.lexeme(text))));
            if !matches!(kind, DirectiveKind::Other) {
                let tokens = self.code.split_off(position);
                self.directives.push(Directive {
                    span: operator.start as usize..close.end as usize,
                    line: operator.line,
                    next_line: close.line,
                    position,
                    tokens,
                    kind,
                });
            }
        }
    }

    fn check_conditionals(&self) -> Result<(), Defect> {
        let mut open = Vec::new();
        for Directive { kind, line, .. } in &self.directives {
            match kind {
                DirectiveKind::If(_) => open.push(*line),
                DirectiveKind::Elif(_) | DirectiveKind::Else | DirectiveKind::Endif
                    if open.is_empty() =>
                {
                    return Err((*line, "this directive has no #if".to_owned()));
                }
                DirectiveKind::Endif => drop(open.pop()),
                _ => {}
            }
        }
        let cause = |line| Err((line, "this conditional has no #endif".to_owned()));
        open.pop().map_or(Ok(()), cause)
    }

    /// The macro of an `#ifndef` that encloses the whole file, apart from a `#pragma once`.
    pub fn guard(&self) -> Option<&Lexeme> {
        let is_other = |it: &&Directive| !matches!(it.kind, DirectiveKind::Once);
        let mut directives = self.directives.iter().filter(is_other);
        let name = directives.next().filter(|it| it.position == 0)?;
        let name = name.kind.tests_undefined()?;
        let mut depth = 0;
        let end = directives.find(|it| {
            let ends = depth == 0
                && matches!(
                    it.kind,
                    DirectiveKind::Elif(_) | DirectiveKind::Else | DirectiveKind::Endif
                );
            depth += i32::from(matches!(it.kind, DirectiveKind::If(_)));
            depth -= i32::from(matches!(it.kind, DirectiveKind::Endif));
            ends
        })?;
        (end.position == self.code.len() && directives.next().is_none()).then_some(name)
    }

    /// Whether it has a `#pragma once`.
    pub fn is_read_once(&self) -> bool {
        let mut directives = self.directives.iter();
        directives.any(|it| matches!(it.kind, DirectiveKind::Once))
    }
}

/// Whether `text` can end a line that we write without spilling into the next.
pub fn stays_on_its_line(text: &str) -> bool {
    let lines = format!("{text}\nnext");
    !text.contains(['\n', '\r', '\0'])
        && Lexer::new(lines.as_bytes()).any(|it| it.kind == TokenKind::Newline)
}

fn normalise(bytes: &[u8]) -> Result<Vec<u8>, Defect> {
    if bytes.len() > limits::SOURCE_SIZE {
        let limit = limits::SOURCE_SIZE >> 20;
        return Err((1, format!("the file is over the limit of {limit} MiB")));
    }
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = bytes {
        return Err((1, "the file is UTF-16; save it as UTF-8".to_owned()));
    }
    if bytes.contains(&0) {
        let before = bytes.iter().take_while(|&&byte| byte != 0);
        let line = 1 + before.filter(|&&byte| byte == b'\n').count() as u32;
        let cause = "the file holds a NUL byte; if it is UTF-16, save it as UTF-8";
        return Err((line, cause.to_owned()));
    }
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let mut text = Vec::with_capacity(bytes.len() + 1);
    if bytes.contains(&b'\r') {
        for (index, part) in bytes.split(|&byte| byte == b'\r').enumerate() {
            if index > 0 && !part.starts_with(b"\n") {
                text.push(b'\n');
            }
            text.extend_from_slice(part);
        }
    } else {
        text.extend_from_slice(bytes);
    }
    if text.last().is_some_and(|&byte| byte != b'\n') {
        text.push(b'\n');
    }
    Ok(text)
}
