//! The directives whose operands are expanded: which devices pass an `#if`, and how the text tells
//! the device which of several expansions is its own.

use std::collections::HashMap;

use super::walk::{Result, Walk, mark};
use crate::c::directive::{Directive, DirectiveKind, Header, INCLUDE_LEVEL};
use crate::c::evaluate::Evaluator;
use crate::c::expand::{Expander, Overflow};
use crate::c::lexer::Lexeme;
use crate::c::logic::{Case, Condition};
use crate::c::macros::asks_for_files;
use crate::c::{Location, Lookup, SourceFile};
use crate::limits;

/// An operand as one class of device expands it.
pub(super) struct Expansion {
    pub lexemes: Vec<Lexeme>,
    /// The macros that it went through, each with the event that was in force.
    consulted: Vec<(usize, usize)>,
    /// For each `__has_include` in it, whether we could answer.
    answers: Vec<bool>,
}

/// Each class of device, with its expansion and what was read from that.
type Cases<T> = Vec<(Condition, Expansion, T)>;

impl Walk<'_> {
    /// Expands `operand`. The names after `defined` stay, and what the driver would get wrong
    /// because it sees none of our files is replaced by its answer.
    fn expand(
        &self,
        file: &SourceFile,
        operand: &[Lexeme],
        case: &mut Case,
    ) -> std::result::Result<Expansion, Overflow> {
        let mut expander = Expander::new(operand, &self.program.macros, case);
        let (mut lexemes, mut answers) = (Vec::new(), Vec::new());
        while let Some(word) = expander.next()? {
            match &*word.text {
                "defined" => {
                    let count = if expander.is_at_parenthesis() { 2 } else { 1 };
                    lexemes.push(word);
                    lexemes.extend(std::iter::from_fn(|| expander.next_raw()).take(count));
                }
                "__FILE__" => lexemes.extend(Lexeme::list(&format!("\"{}\"", file.name))),
                INCLUDE_LEVEL => lexemes.extend(Lexeme::list(&(self.stack.len() - 1).to_string())),
                "__has_include" | "__has_include_next" if expander.is_at_parenthesis() => {
                    let mut call = vec![word];
                    while call.last().is_some_and(|it| it.symbol != b')')
                        && let Some(next) = expander.next()?
                    {
                        call.push(next);
                    }
                    let header = Header::read(&call[2..], call[0].text.ends_with("next"));
                    let answer = match header.map(|it| self.setup.includes.find(&it, file)) {
                        Some(Lookup::File(_)) => Some("1"),
                        Some(Lookup::Missing) if !self.setup.driver_may_read => Some("0"),
                        _ => None,
                    };
                    answers.push(answer.is_some());
                    lexemes.extend(answer.map_or(call, Lexeme::list));
                }
                _ => lexemes.push(word),
            }
        }
        let consulted = std::mem::take(&mut expander.consulted);
        Ok(Expansion {
            lexemes,
            consulted,
            answers,
        })
    }

    /// Expands `operand` for each class of device here, and has `read` look at each expansion.
    /// Also returns the devices that were left out: those past the limit, and unless the caller
    /// `needs_all`, the implausible ones.
    pub fn expansions<T>(
        &self,
        file: &SourceFile,
        operand: &[Lexeme],
        needs_all: bool,
        read: impl Fn(&[Lexeme], &mut Case) -> T,
    ) -> Result<(Cases<T>, Condition)> {
        let overflow = std::cell::Cell::new(None);
        let is_needed = |left| needs_all || self.program.logic.is_plausible(left);
        let goes_on = |count, left| {
            count == 0 || count < limits::CASES && is_needed(left) && overflow.get().is_none()
        };
        let (cases, left) = self.program.logic.explore(self.devices, goes_on, |case| {
            let expansion = self.expand(file, operand, case);
            let expansion = expansion.map_err(|it| overflow.set(Some(it))).ok()?;
            Some((read(&expansion.lexemes, case), expansion))
        });
        let cases = cases
            .into_iter()
            .filter_map(|(devices, it)| it.map(|it| (devices, it.1, it.0)));
        overflow
            .get()
            .map_or(Ok((cases.collect(), left)), |it| Err(self.error(it)))
    }

    /// For each of `expansions`, the operand of an `#if` that holds just on its devices. Two
    /// expansions can only differ because some macro has another definition in each, so testing
    /// the marks of such macros is enough.
    pub fn selectors<T>(&mut self, expansions: &[(Condition, Expansion, T)]) -> Vec<String> {
        let mut events = HashMap::new();
        for &(history, event) in expansions.iter().flat_map(|it| &it.1.consulted) {
            let first = events.entry(history).or_insert(Some(event));
            first.take_if(|it| *it != event);
        }
        let mut selector = |expansion: &Expansion| {
            let mut terms = vec!["1".to_owned()];
            for (history, event) in expansion
                .consulted
                .iter()
                .filter(|it| events[&it.0].is_none())
            {
                let name = &self.program.macros.histories[*history].name;
                terms.push(format!("{} == {event}", mark(name)));
                self.wants_marks.insert(name.clone());
            }
            terms[usize::from(terms.len() > 1)..].join(" && ")
        };
        expansions.iter().map(|it| selector(&it.1)).collect()
    }

    /// Narrows the devices to those that pass an `#if` or `#elif`, and says whether we rewrote it.
    pub fn test(
        &mut self,
        file: &SourceFile,
        directive: &Directive,
        operand: &[Lexeme],
    ) -> Result<bool> {
        let (macros, assumptions) = (&self.program.macros, self.setup.assumptions);
        let evaluate = |rest: &[Lexeme], case: &mut Case| {
            Evaluator {
                rest,
                case,
                macros,
                assumptions,
            }
            .run()
        };
        let needs_all = self.asks_for_files || asks_for_files(operand);
        let (cases, left) = self.expansions(file, operand, needs_all, evaluate)?;
        let logic = &self.program.logic;
        let mut passing = cases.iter().fold(Condition::NEVER, |sum, it| {
            logic.or(sum, logic.and(it.0, it.2))
        });
        if logic.is_plausible(left) {
            passing = logic.or(passing, logic.and(left, logic.unknown(None)));
        }
        if left != Condition::NEVER {
            // Any default such as `#ifndef N`, `#define N 1` could be overridden by a compiler.
            // Following each combination of those would swamp the logic, so one new atom stands
            // for all the ways in which this test could come out otherwise than we expect.
            let (usual, surprise) = (logic.as_expected(passing), logic.unknown(Some(false)));
            let outcome = logic.or(
                logic.without(usual, surprise),
                logic.without(surprise, usual),
            );
            passing = logic.and(self.devices, outcome);
        }

        let answers = || cases.iter().flat_map(|it| &it.1.answers);
        let is_open = |it: &(Condition, Expansion, _)| it.1.answers.contains(&false);
        let rewrites = answers().next().is_some();
        if rewrites {
            let is_unanswered = cases
                .iter()
                .any(|it| is_open(it) && logic.is_plausible(it.0));
            if left != Condition::NEVER || is_unanswered && !self.setup.driver_may_read {
                return Err(self.error("cannot tell which file this __has_include asks for"));
            }
            self.program.reads_files |= self.setup.driver_may_read && cases.iter().any(is_open);
            let selectors = self.selectors(&cases).into_iter();
            let term = |(selector, case): (String, &(_, Expansion, _))| match is_open(case)
                && !self.setup.driver_may_read
            {
                // The operand would be malformed, so the term makes it an error for its devices only.
                true => format!("({selector} && 1 / 0)"),
                false => {
                    let words = Vec::from_iter(case.1.lexemes.iter().map(|it| &*it.text));
                    format!("({selector} && ({}))", words.join(" "))
                }
            };
            let terms: Vec<_> = selectors.zip(&cases).map(term).collect();
            let keyword = if matches!(directive.kind, DirectiveKind::If(_)) {
                "if"
            } else {
                "elif"
            };
            self.copy(directive.span.start, directive.span.end);
            self.output
                .write(&format!("#{keyword} {}", terms.join(" || ")));
        }
        self.devices = passing;
        Ok(rewrites)
    }

    /// Notes a `#line` of the user's, which our markers must carry on from.
    pub fn renumber(&mut self, directive: &Directive, operand: &[Lexeme]) -> Result {
        let Some(frame) = self.stack.last() else {
            return Ok(());
        };
        let (cases, _) = self.expansions(&frame.file, operand, false, |_, _| ())?;
        let plausible = cases
            .iter()
            .filter(|it| self.program.logic.is_plausible(it.0));
        let earlier = frame.renumbered.last().and_then(|it| it.2.as_ref());
        let read = |words: &[Lexeme]| {
            let named = words
                .get(1)
                .map(|it| it.text.trim_matches('"').replace("\\\\", "\\"));
            let file = named.or(earlier.map(|it| it.file.clone()));
            Some(Location {
                file: file.unwrap_or_else(|| frame.file.name.to_string()),
                line: words.first()?.text.parse().ok()?,
            })
        };
        let mut places = plausible.chain(cases.first()).map(|it| read(&it.1.lexemes));
        let first = places.next().flatten();
        let place = first.filter(|it| places.all(|other| other.as_ref() == Some(it)));
        let entry = (self.devices, directive.next_line, place);
        self.stack
            .last_mut()
            .into_iter()
            .for_each(|it| it.renumbered.push(entry.clone()));
        Ok(())
    }
}
