//! Finds the directives of one file. It knows comments, literals and spliced lines, and expands
//! nothing.

use std::ops::Range;
use std::sync::Arc;

/// The name of a macro.
pub type Name = Arc<str>;

/// The operand of an `#include`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// `"name"`.
    Quoted(String),
    /// `<name>`.
    Angled(String),
    /// Text that macros turn into one of the others.
    Computed(String),
}

impl Target {
    /// Reads an operand.
    pub fn parse(text: &str) -> Self {
        let text = text.trim();
        let between = |open, close| Some(text.strip_prefix(open)?.split_once(close)?.0.to_owned());
        (between('"', '"').map(Self::Quoted))
            .or_else(|| between('<', '>').map(Self::Angled))
            .unwrap_or_else(|| Self::Computed(text.to_owned()))
    }
}

/// What a condition tests, where that is plain without expanding anything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Test {
    /// `#ifdef X` or `#if defined(X)`.
    Defined(Name),
    /// `#ifndef X` or `#if !defined(X)`.
    Undefined(Name),
    /// `#if 0`.
    Never,
    /// Anything else.
    Unknown,
}

/// What a directive does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `#include`, or with `true`, `#include_next`.
    Include(Target, bool),
    /// `#if`, `#ifdef` or `#ifndef`, with its operand.
    If(Test, Arc<str>),
    /// `#elif` with its operand, or `#else` with none.
    Else(Arc<str>),
    /// `#endif`.
    Endif,
    /// `#define`, with the text after the name.
    Define(Name, Arc<str>),
    /// `#undef`.
    Undef(Name),
    /// `#pragma once`.
    Once,
    /// Another directive that makes the compiler read a file: `#import` or `#embed`.
    Unsupported(&'static str),
    /// A directive that is none of our business.
    Other,
}

/// One directive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Directive {
    /// Its bytes, from the `#` through the line feed.
    pub span: Range<usize>,
    /// Its first line, counted from 1.
    pub line: u32,
    /// The line after its last.
    pub next_line: u32,
    /// What it does.
    pub kind: Kind,
}

/// What [`scan`] finds.
#[derive(Debug, Default)]
pub struct Scan {
    /// The directives in order.
    pub directives: Vec<Directive>,
    /// From [`scan_with_code`]: the code before each directive and after the last, without
    /// comments and literals.
    pub code: Vec<Vec<u8>>,
    /// The macro of an `#ifndef` that encloses the whole file.
    pub guard: Option<Name>,
    /// The line and cause of a fault that would spill into the including file.
    pub defect: Option<(u32, String)>,
}

impl Scan {
    pub(super) fn defective(defect: (u32, String)) -> Self {
        Self {
            defect: Some(defect),
            ..Self::default()
        }
    }
}

fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// Whether `text` is one C identifier.
pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_word_character)
}

/// The identifiers in `text`.
pub fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|character| !is_word_character(character));
    words.filter(|word| is_identifier(word))
}

/// Whether `text` can end a line that we write without spilling into the next.
pub fn stays_on_its_line(text: &str) -> bool {
    !text.contains(['\n', '\r', '\0'])
        && !text.trim_end().ends_with("??/")
        && scan(format!("#define A {text}\n#undef A\n").as_bytes())
            .directives
            .len()
            == 2
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_at(text.find(|c| !is_word_character(c)).unwrap_or(text.len()))
}

fn plain_test(expression: &str) -> Test {
    let bare = expression.replace(['(', ')'], " ").replace('!', " ! ");
    match bare.split_whitespace().collect::<Vec<_>>()[..] {
        ["0"] => Test::Never,
        ["defined", name] if is_identifier(name) => Test::Defined(name.into()),
        ["!", "defined", name] if is_identifier(name) => Test::Undefined(name.into()),
        _ => Test::Unknown,
    }
}

fn classify(line: &str) -> Kind {
    let (directive, operand) = first_word(line);
    let (name, rest) = first_word(operand);
    match directive {
        "include" => Kind::Include(Target::parse(operand), false),
        "include_next" => Kind::Include(Target::parse(operand), true),
        "if" => Kind::If(plain_test(operand), operand.into()),
        "ifdef" => Kind::If(Test::Defined(name.into()), name.into()),
        "ifndef" => Kind::If(Test::Undefined(name.into()), name.into()),
        "elif" | "elifdef" | "elifndef" => Kind::Else(operand.into()),
        "else" => Kind::Else("".into()),
        "endif" => Kind::Endif,
        "define" => Kind::Define(name.into(), rest.into()),
        "undef" => Kind::Undef(name.into()),
        "pragma" if name == "once" => Kind::Once,
        "import" => Kind::Unsupported("#import"),
        "embed" => Kind::Unsupported("#embed"),
        _ => Kind::Other,
    }
}

/// Reads text with spliced lines joined. The end reads as 0, which no source holds.
struct Cursor<'a> {
    text: &'a [u8],
    at: usize,
    line: u32,
    open_comment: Option<u32>,
}

impl Cursor<'_> {
    fn peek(&mut self) -> u8 {
        while self.at < self.text.len() {
            let byte = self.text[self.at];
            if byte != b'\\' {
                return byte;
            }
            // Compilers also splice where blanks follow the backslash.
            let mut end = self.at + 1;
            while let Some(b' ' | b'\t') = self.text.get(end) {
                end += 1;
            }
            if self.text.get(end) != Some(&b'\n') {
                return byte;
            }
            self.at = end + 1;
            self.line += 1;
        }
        0
    }

    fn next(&mut self) -> u8 {
        let byte = self.peek();
        self.at += (self.at < self.text.len()) as usize;
        self.line += (byte == b'\n') as u32;
        byte
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.peek() == byte && self.next() == byte
    }

    /// After a `/`: skips the comment that it starts, if it starts one.
    fn comment(&mut self) -> bool {
        let line = self.line;
        if self.eat(b'/') {
            while !matches!(self.peek(), b'\n' | 0) {
                self.at += 1;
            }
            return true;
        }
        if !self.eat(b'*') {
            return false;
        }
        loop {
            match self.next() {
                b'*' if self.eat(b'/') => return true,
                0 => break self.open_comment = Some(line),
                _ => {}
            }
        }
        true
    }

    /// Copies the rest of a literal. One left open ends with its line, as prose in `#if 0` needs.
    fn literal(&mut self, close: u8, has_escapes: bool, out: &mut Vec<u8>) {
        let mut escaped = false;
        while !matches!(self.peek(), b'\n' | 0) {
            let byte = self.next();
            out.push(byte);
            if byte == close && !escaped {
                return;
            }
            escaped = has_escapes && byte == b'\\' && !escaped;
        }
    }

    /// Copies the rest of a directive's line, with a blank for each comment.
    fn directive(&mut self, out: &mut Vec<u8>) {
        let mut seen_literal = false;
        loop {
            match self.next() {
                b'\n' | 0 => return,
                b'/' if self.comment() => out.push(b' '),
                open @ (b'"' | b'\'' | b'<') => {
                    let names_header = !std::mem::replace(&mut seen_literal, true)
                        && matches!(out.trim_ascii(), b"include" | b"include_next");
                    out.push(open);
                    match open {
                        b'<' if names_header => self.literal(b'>', false, out),
                        b'<' => {}
                        _ => self.literal(open, !names_header, out),
                    }
                }
                byte => out.push(byte),
            }
        }
    }
}

/// Scans normalised text.
pub fn scan(text: &[u8]) -> Scan {
    run(text, false)
}

/// As [`scan`], and fills [`Scan::code`].
pub fn scan_with_code(text: &[u8]) -> Scan {
    run(text, true)
}

fn run(text: &[u8], keeps_code: bool) -> Scan {
    let (mut code, mut stretch) = (Vec::new(), Vec::new());
    let mut cursor = Cursor {
        text,
        at: 0,
        line: 1,
        open_comment: None,
    };
    let mut directives: Vec<Directive> = Vec::new();
    let mut open_ifs = Vec::new();
    let mut scratch = Vec::new();
    let mut at_line_start = true;
    // Whether all so far lies inside the first branch of the first directive.
    let mut enclosed = true;
    loop {
        cursor.peek();
        let (start, line) = (cursor.at, cursor.line);
        let mut kept = b' ';
        match cursor.next() {
            0 => break,
            b'\n' => at_line_start = true,
            b' ' | b'\t' | 0x0b | 0x0c => {}
            b'/' if cursor.comment() => {}
            first @ (b'#' | b'%') if at_line_start && (first == b'#' || cursor.eat(b':')) => {
                scratch.clear();
                cursor.directive(&mut scratch);
                let kind = classify(&String::from_utf8_lossy(&scratch));
                enclosed &= directives.is_empty() || !open_ifs.is_empty();
                match kind {
                    Kind::If(..) => open_ifs.push(line),
                    Kind::Else(_) | Kind::Endif if open_ifs.is_empty() => {
                        return Scan::defective((line, "this directive has no #if".to_owned()));
                    }
                    Kind::Else(_) => enclosed &= open_ifs.len() > 1,
                    Kind::Endif => drop(open_ifs.pop()),
                    _ => {}
                }
                code.extend(keeps_code.then(|| std::mem::take(&mut stretch)));
                directives.push(Directive {
                    span: start..cursor.at,
                    line,
                    next_line: cursor.line,
                    kind,
                });
            }
            byte => {
                (at_line_start, kept) = (false, byte);
                enclosed &= !open_ifs.is_empty();
                if let b'"' | b'\'' = byte {
                    scratch.clear();
                    cursor.literal(byte, true, &mut scratch);
                }
            }
        }
        if keeps_code {
            stretch.push(kept);
        }
    }
    code.extend(keeps_code.then_some(stretch));
    if let Some(line) = cursor.open_comment {
        return Scan::defective((line, "this comment is never closed".to_owned()));
    }
    if let Some(line) = open_ifs.pop() {
        return Scan::defective((line, "this conditional has no #endif".to_owned()));
    }
    let guard = match directives.first().map(|first| &first.kind) {
        Some(Kind::If(Test::Undefined(name), _)) if enclosed => Some(name.clone()),
        _ => None,
    };
    Scan {
        directives,
        code,
        guard,
        defect: None,
    }
}
