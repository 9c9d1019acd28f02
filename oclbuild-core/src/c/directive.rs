//! What one preprocessing directive says.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::lexer::{Lexeme, Token, TokenKind};
use super::macros::Macro;

/// The file that an include names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Header {
    /// The text between the delimiters.
    pub name: String,
    /// Whether those are `<` and `>`.
    pub is_angled: bool,
    /// Whether the search starts after the including file's folder, as for `#include_next`.
    pub is_next: bool,
}

impl Header {
    /// Reads an operand whose macros have been expanded.
    pub fn read(operand: &[Lexeme], is_next: bool) -> Option<Self> {
        let text = Lexeme::join(operand);
        let is_angled = text.starts_with('<');
        let (open, close) = if is_angled { ('<', '>') } else { ('"', '"') };
        Some(Self {
            name: text.strip_prefix(open)?.split_once(close)?.0.to_owned(),
            is_angled,
            is_next,
        })
    }
}

/// What a directive does. `#ifdef X` and its kin read as `#if defined X`.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each is named after its directive")]
pub enum DirectiveKind {
    Include {
        operand: Vec<Lexeme>,
        is_next: bool,
    },
    If(Vec<Lexeme>),
    Elif(Vec<Lexeme>),
    Else,
    Endif,
    Define(Arc<Macro>),
    Undef(Lexeme),
    Line(Vec<Lexeme>),
    Error,
    /// `#pragma once`, or `_Pragma("once")`.
    Once,
    PushMacro(Lexeme),
    PopMacro(Lexeme),
    /// Something that cannot be inlined faithfully, by name.
    Unsupported(&'static str),
    /// A directive that only the device needs.
    Other,
}

/// One directive of a file.
#[derive(Clone, Debug)]
pub struct Directive {
    /// Its bytes, from the `#` through the line feed.
    pub span: Range<usize>,
    /// Its first line, counted from 1.
    pub line: u32,
    /// The line on which the text after it starts.
    pub next_line: u32,
    /// The number of the file's code tokens that come before it.
    pub position: usize,
    /// Its tokens after the `#`, or all four of a `_Pragma`.
    pub tokens: Vec<Token>,
    /// What it does.
    pub kind: DirectiveKind,
}

impl DirectiveKind {
    /// Reads the tokens that follow a `#`.
    pub(super) fn read(words: &[Lexeme]) -> Self {
        let Some((directive, operand)) = words.split_first() else {
            return Self::Other;
        };
        let name = operand.first().filter(|it| it.kind == TokenKind::Word);
        let test = |prefix| [Lexeme::list(prefix), Vec::from_iter(name.cloned())].concat();
        match &*directive.text {
            "include" | "include_next" => Self::Include {
                operand: operand.to_vec(),
                is_next: directive.is("include_next"),
            },
            "if" => Self::If(operand.to_vec()),
            "ifdef" => Self::If(test("defined")),
            "ifndef" => Self::If(test("!defined")),
            "elif" => Self::Elif(operand.to_vec()),
            "elifdef" => Self::Elif(test("defined")),
            "elifndef" => Self::Elif(test("!defined")),
            "else" => Self::Else,
            "endif" => Self::Endif,
            "define" if operand.windows(3).any(is_once_operator) => {
                Self::Unsupported("_Pragma(\"once\") inside a macro")
            }
            "define" => Macro::read(operand).map_or(Self::Other, |it| Self::Define(it.into())),
            "undef" => name.cloned().map_or(Self::Other, Self::Undef),
            "line" => Self::Line(operand.to_vec()),
            _ if directive.kind == TokenKind::Number => Self::Line(words.to_vec()),
            "error" => Self::Error,
            "pragma" => Self::pragma(operand),
            "import" => Self::Unsupported("#import"),
            "embed" => Self::Unsupported("#embed"),
            _ => Self::Other,
        }
    }

    /// Reads the tokens that follow `#pragma`.
    pub(super) fn pragma(operand: &[Lexeme]) -> Self {
        let name = || Lexeme::list(operand.get(2)?.text.trim_matches('"')).pop();
        match operand.first().map(|it| &*it.text) {
            Some("once") => Self::Once,
            Some("push_macro") => name().map_or(Self::Other, Self::PushMacro),
            Some("pop_macro") => name().map_or(Self::Other, Self::PopMacro),
            _ => Self::Other,
        }
    }

    /// The header of an include that needs no macro expanded.
    pub fn header(&self) -> Option<Header> {
        match self {
            Self::Include { operand, is_next } => Header::read(operand, *is_next),
            _ => None,
        }
    }

    /// The words of an `#if`, apart from parentheses, for recognising its simplest forms.
    pub fn plain_test(&self) -> Vec<&Lexeme> {
        let Self::If(operand) = self else {
            return Vec::new();
        };
        let is_word = |it: &&Lexeme| !matches!(it.symbol, b'(' | b')');
        operand.iter().filter(is_word).take(4).collect()
    }

    /// The `X` of `#ifndef X` or `#if !defined(X)`.
    pub fn tests_undefined(&self) -> Option<&Lexeme> {
        match self.plain_test()[..] {
            [not, defined, name] if not.is("!") && defined.is("defined") => Some(name),
            _ => None,
        }
    }

    /// Whether it is `#if 0`.
    pub fn is_never(&self) -> bool {
        matches!(self.plain_test()[..], [only] if only.is("0"))
    }
}

/// The macro with which a compiler counts the includes that are open.
pub(super) const INCLUDE_LEVEL: &str = "__INCLUDE_LEVEL__";

fn is_once_operator(words: &[Lexeme]) -> bool {
    words[0].is("_Pragma") && words[2].is("\"once\"")
}

/// The pragma that the string of a `_Pragma` operator holds.
pub(super) fn pragma_text(literal: &Lexeme) -> String {
    let inside = literal
        .text
        .strip_prefix('"')
        .and_then(|it| it.strip_suffix('"'));
    inside.unwrap_or_default().replace("\\\"", "\"")
}
