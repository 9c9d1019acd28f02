//! Expands macros as C does, for the devices of one [`Case`].
//!
//! Tokens are read from a stack of replacements, and from the input once that is empty. A macro is
//! open while its replacement is on the stack, and is not expanded then. With `#define A B + A` and
//! `#define B 1`, reading `A` pushes `B + A` and then `1`, and gives `1 + A`.

use std::sync::Arc;

use super::lexer::{Lexeme, TokenKind};
use super::logic::Case;
use super::macros::{Macro, Macros};
use crate::limits;

/// An expansion that is over a limit.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error(
    "macros expand past the limit of {} tokens, or of {} nested calls",
    limits::EXPANSION,
    limits::MACRO_NESTING
)]
pub(super) struct Overflow;

/// Where the tokens to expand come from.
pub(super) trait Input {
    /// The next token. Reaching it may take a decision on a conditional.
    fn next(&mut self, case: &mut Case) -> Option<Lexeme>;
    /// Whether a `(` follows, with no directive before it.
    fn is_at_parenthesis(&self) -> bool;
    /// The place in the histories of macros that applies to the last token.
    fn time(&self) -> usize;
}

/// The operand of the directive that is being read.
impl Input for &[Lexeme] {
    fn next(&mut self, _: &mut Case) -> Option<Lexeme> {
        self.split_off_first().cloned()
    }

    fn is_at_parenthesis(&self) -> bool {
        self.first().is_some_and(|it| it.symbol == b'(')
    }

    fn time(&self) -> usize {
        usize::MAX
    }
}

/// A replacement that is being read.
struct Frame {
    lexemes: Arc<[Lexeme]>,
    at: usize,
    /// The history of the macro that it replaces. An argument has none, and reading stops at its end.
    history: Option<usize>,
}

pub(super) struct Expander<'a, 'l, I> {
    pub input: I,
    pub case: &'a mut Case<'l>,
    macros: &'a Macros,
    frames: Vec<Frame>,
    /// Whether the name that was just replaced had space before it.
    spacing: Option<bool>,
    /// The tokens made so far, and the arguments now open, for the limits.
    size: usize,
    nesting: usize,
    /// The history of each macro that was looked up, with the event that was in force.
    pub consulted: Vec<(usize, usize)>,
}

impl<I> Drop for Expander<'_, '_, I> {
    fn drop(&mut self) {
        for index in self.frames.iter().filter_map(|it| it.history) {
            self.macros.histories[index].is_open.set(false);
        }
    }
}

impl<'a, 'l, I: Input> Expander<'a, 'l, I> {
    pub fn new(input: I, macros: &'a Macros, case: &'a mut Case<'l>) -> Self {
        Self {
            input,
            case,
            macros,
            frames: Vec::new(),
            spacing: None,
            size: 0,
            nesting: 0,
            consulted: Vec::new(),
        }
    }

    /// Whether the next token comes from the input, rather than from a replacement.
    pub fn is_drained(&mut self) -> bool {
        while let Some(frame) = self.frames.last() {
            match frame.history {
                Some(index) if frame.at == frame.lexemes.len() => {
                    self.macros.histories[index].is_open.set(false);
                    self.frames.pop();
                }
                _ => return false,
            }
        }
        true
    }

    /// The next token, unexpanded, and the history of the macro that it may call.
    fn read(&mut self) -> Option<(Lexeme, Option<usize>)> {
        let mut lexeme = if self.is_drained() {
            self.input.next(self.case)?
        } else {
            let frame = self.frames.last_mut()?;
            let lexeme = frame.lexemes.get(frame.at)?.clone();
            frame.at += 1;
            lexeme
        };
        if let Some(is_spaced) = self.spacing.take() {
            lexeme.is_spaced = is_spaced;
        }
        if matches!(lexeme.kind, TokenKind::Word)
            && let Some(index) = self.macros.find(lexeme.hash, lexeme.text.as_bytes())
        {
            lexeme.is_final |= self.macros.histories[index].is_open.get();
            let index = if lexeme.is_final { None } else { Some(index) };
            return Some((lexeme, index));
        }
        Some((lexeme, None))
    }

    /// The next token, unexpanded.
    pub fn next_raw(&mut self) -> Option<Lexeme> {
        Some(self.read()?.0)
    }

    pub fn is_at_parenthesis(&mut self) -> bool {
        self.is_drained();
        match self.frames.last() {
            Some(frame) => (&frame.lexemes[frame.at..]).is_at_parenthesis(),
            None => self.input.is_at_parenthesis(),
        }
    }

    /// The next token that is no macro.
    pub fn next(&mut self) -> Result<Option<Lexeme>, Overflow> {
        self.next_where(&|_| true)
    }

    /// As [`Self::next`], but leaves alone the macros whose history `matters` does not pick.
    pub fn next_where(
        &mut self,
        matters: &dyn Fn(usize) -> bool,
    ) -> Result<Option<Lexeme>, Overflow> {
        let macros = self.macros;
        loop {
            let (name, index) = match self.read() {
                Some((name, Some(index))) if matters(index) => (name, index),
                other => return Ok(other.map(|it| it.0)),
            };
            let history = &macros.histories[index];
            let event = history.in_force(self.input.time(), self.case);
            if self.consulted.len() < limits::MACRO_NESTING
                && !self.consulted.contains(&(index, event))
            {
                self.consulted.push((index, event));
            }
            let lexemes = match history.definition(event) {
                Some(it) if it.parameters.is_none() && !it.summary().pastes => it.body.clone(),
                Some(it) if it.parameters.is_none() => self.substitute(it, Vec::new())?.into(),
                Some(it) if self.is_at_parenthesis() => {
                    let arguments = self.arguments(it)?;
                    self.substitute(it, arguments)?.into()
                }
                _ => return Ok(Some(name)),
            };
            self.count(lexemes.len() + 1)?;
            history.is_open.set(true);
            self.spacing = Some(name.is_spaced);
            self.frames.push(Frame {
                lexemes,
                at: 0,
                history: Some(index),
            });
        }
    }

    /// All the rest, expanded.
    pub fn finish(&mut self) -> Result<Vec<Lexeme>, Overflow> {
        std::iter::from_fn(|| self.next().transpose()).collect()
    }

    fn count(&mut self, tokens: usize) -> Result<(), Overflow> {
        self.size += tokens;
        match self.size > limits::EXPANSION || self.nesting > limits::MACRO_NESTING {
            true => Err(Overflow),
            false => Ok(()),
        }
    }

    /// Reads the parenthesised arguments of a call.
    fn arguments(&mut self, called: &Macro) -> Result<Vec<Vec<Lexeme>>, Overflow> {
        let count = called.parameters.as_ref().map_or(0, Vec::len);
        let (mut arguments, mut argument, mut depth) = (Vec::new(), Vec::new(), 0);
        self.read();
        while let Some((lexeme, _)) = self.read() {
            self.count(1)?;
            match lexeme.symbol {
                b')' if depth == 0 => break,
                b',' if depth == 0 && !(called.is_variadic && arguments.len() + 1 >= count) => {
                    arguments.push(std::mem::take(&mut argument));
                    continue;
                }
                b'(' => depth += 1,
                b')' => depth -= 1,
                _ => {}
            }
            argument.push(lexeme);
        }
        arguments.push(argument);
        // A wrong number of arguments is for the device to report.
        arguments.resize(count, Vec::new());
        Ok(arguments)
    }

    fn expand_argument(&mut self, argument: &[Lexeme]) -> Result<Vec<Lexeme>, Overflow> {
        self.nesting += 1;
        self.count(0)?;
        self.frames.push(Frame {
            lexemes: argument.into(),
            at: 0,
            history: None,
        });
        let expanded = self.finish()?;
        self.frames.pop();
        self.nesting -= 1;
        Ok(expanded)
    }

    /// The body of `called` with its parameters replaced and its `#` and `##` carried out.
    fn substitute(
        &mut self,
        called: &Macro,
        arguments: Vec<Vec<Lexeme>>,
    ) -> Result<Vec<Lexeme>, Overflow> {
        let rest = arguments
            .len()
            .checked_sub(1)
            .filter(|_| called.is_variadic);
        let body = optional_parts(
            &called.body,
            rest.is_some_and(|it| !arguments[it].is_empty()),
        );
        let mut body = body.into_iter().peekable();
        let mut expanded = vec![None; arguments.len()];
        let mut out = Vec::<Lexeme>::new();
        // Whether `##` came last, and whether its left operand has no tokens.
        let (mut pastes, mut is_left_empty) = (false, true);
        while let Some(word) = body.next() {
            if word.is("##") {
                pastes = true;
                continue;
            }
            let start = out.len();
            let parameter = called.parameter(word);
            let quoted =
                body.next_if(|next| word.symbol == b'#' && called.parameter(next).is_some());
            match (parameter, quoted.and_then(|it| called.parameter(it))) {
                (_, Some(index)) => out.extend(stringify(&arguments[index])),
                (Some(index), _) if pastes || body.peek().is_some_and(|it| it.is("##")) => {
                    out.extend_from_slice(&arguments[index]);
                }
                (Some(index), _) => out.extend_from_slice(match &mut expanded[index] {
                    Some(known) => known,
                    none => none.insert(self.expand_argument(&arguments[index])?),
                } as &Vec<_>),
                _ => out.push(word.clone()),
            }
            self.count(out.len() - start)?;
            let is_empty = out.len() == start;
            if !is_empty {
                out[start].is_spaced = word.is_spaced;
            }
            if pastes && !is_left_empty && start > 0 {
                if out[start - 1].symbol == b',' && parameter.is_some() && parameter == rest {
                    // `, ## __VA_ARGS__` drops the comma when there are no such arguments.
                    out.truncate(out.len() - usize::from(is_empty));
                } else if !is_empty {
                    let text = format!("{}{}", out[start - 1].text, out[start].text);
                    self.count(text.len())?;
                    let mut joined = Lexeme::list(&text);
                    joined
                        .iter_mut()
                        .for_each(|it| it.is_spaced = out[start - 1].is_spaced);
                    out.splice(start - 1..=start, joined);
                }
            }
            is_left_empty = is_empty && (!pastes || is_left_empty);
            pastes = false;
        }
        Ok(out)
    }
}

/// `body` with each `__VA_OPT__(...)` replaced by its contents, or by nothing.
fn optional_parts(body: &[Lexeme], keeps: bool) -> Vec<&Lexeme> {
    let mut depth: Option<i32> = None;
    let is_kept = |word: &&Lexeme| {
        let Some(before) = depth else {
            depth = word.is("__VA_OPT__").then_some(0);
            return depth.is_none();
        };
        let after = before + i32::from(word.symbol == b'(') - i32::from(word.symbol == b')');
        depth = (after > 0).then_some(after);
        keeps && before > 0 && after > 0
    };
    body.iter().filter(is_kept).collect()
}

/// The string literal that `#` makes of an argument.
fn stringify(argument: &[Lexeme]) -> Vec<Lexeme> {
    let mut argument = argument.to_vec();
    for literal in argument
        .iter_mut()
        .filter(|it| it.kind == TokenKind::Literal)
    {
        literal.text = literal
            .text
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .into();
    }
    Lexeme::list(&format!("\"{}\"", Lexeme::join(&argument)))
}
