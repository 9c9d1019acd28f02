//! Evaluates the operand of an `#if`, whose macros are expanded, to the devices on which it holds.
//!
//! What is known is computed, and each test of what is not becomes an atom. So
//! `2 > 1 && __OPENCL_VERSION__ < 200` gives "not `__OPENCL_VERSION__ >= 200`". An unknown number
//! carries samples, its likely values on four versions of OpenCL. A test that comes out the same for
//! all four, such as `__OPENCL_VERSION__ >= 110`, is expected to do so on every device.

use super::lexer::{Lexeme, TokenKind, is_identifier};
use super::logic::{Case, Condition};
use super::macros::Macros;
use super::predefined::{Assumptions, Samples, is_capability};
use crate::limits;

/// How tightly a binary operator of C binds.
pub fn precedence(operator: &str) -> Option<u8> {
    Some(match operator {
        "||" => 0,
        "&&" => 1,
        "|" => 2,
        "^" => 3,
        "&" => 4,
        "==" | "!=" => 5,
        "<" | ">" | "<=" | ">=" => 6,
        "<<" | ">>" => 7,
        "+" | "-" => 8,
        "*" | "/" | "%" => 9,
        _ => return None,
    })
}

/// `a operator b` on exact integers, or `None` where C gives it no value.
pub fn arithmetic(a: i128, operator: &str, b: i128) -> Option<i128> {
    let shift = || u32::try_from(b).ok().filter(|it| *it < 64);
    Some(match operator {
        "||" => (a != 0 || b != 0).into(),
        "&&" => (a != 0 && b != 0).into(),
        "==" => (a == b).into(),
        "!=" => (a != b).into(),
        "<" => (a < b).into(),
        ">" => (a > b).into(),
        "<=" => (a <= b).into(),
        ">=" => (a >= b).into(),
        "<<" => a << shift()?,
        ">>" => a >> shift()?,
        "|" => a | b,
        "^" => a ^ b,
        "&" => a & b,
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "*" => a.wrapping_mul(b),
        "/" => a.checked_div(b)?,
        _ => a.checked_rem(b)?,
    })
}

/// The value and the radix of an integer or a plain character constant, and its suffix.
pub fn integer_literal(text: &str) -> Option<(i128, u32, String)> {
    if let [b'\'', byte @ 0..0x80, b'\''] = text.as_bytes() {
        return Some(((*byte).into(), 10, String::new()));
    }
    let text = text.to_ascii_lowercase();
    let number = text.trim_end_matches(['u', 'l']);
    let (digits, radix) = match number.as_bytes() {
        [b'0', b'x', ..] => (&number[2..], 16),
        [b'0', b'b', ..] => (&number[2..], 2),
        [b'0', ..] => (number, 8),
        _ => (number, 10),
    };
    let value = u64::from_str_radix(digits, radix).ok()?.into();
    Some((value, radix, text[number.len()..].to_owned()))
}

enum Value {
    /// A number of 64 bits, and whether it is unsigned.
    Known(i128, bool),
    /// 1 on these devices and 0 on the others.
    Truth(Condition),
    /// A number that only the device knows: its text, and what we expect of it.
    Open(String, Option<Samples>),
}

fn wrapped(value: i128, is_unsigned: bool) -> i128 {
    match is_unsigned {
        true => (value as u64).into(),
        false => (value as i64).into(),
    }
}

/// Evaluates one operand, by precedence climbing.
pub(super) struct Evaluator<'a, 'l> {
    pub rest: &'a [Lexeme],
    pub case: &'a mut Case<'l>,
    pub macros: &'a Macros,
    pub assumptions: &'a Assumptions,
}

impl<'a> Evaluator<'a, '_> {
    /// The devices on which the operand holds. One that we cannot read may hold on any.
    pub fn run(mut self) -> Condition {
        match self.conditional(0).filter(|_| self.rest.is_empty()) {
            Some(value) => self.truth(value),
            None => self.case.logic.unknown(None),
        }
    }

    fn take(&mut self) -> Option<&'a Lexeme> {
        self.rest.split_off_first()
    }

    fn eat(&mut self, symbol: u8) -> bool {
        self.rest.first().is_some_and(|it| it.symbol == symbol) && self.take().is_some()
    }

    fn truth(&self, value: Value) -> Condition {
        let logic = self.case.logic;
        match value {
            Value::Known(0, _) => Condition::NEVER,
            Value::Known(..) => Condition::ALWAYS,
            Value::Truth(devices) => devices,
            // An extension's macro is 1 wherever it is defined.
            Value::Open(name, _) if is_capability(&name) && is_identifier(&name) => {
                let is_set = logic.atom(name.clone(), Some(true));
                logic.and(self.assumptions.defines(&name, logic), is_set)
            }
            Value::Open(text, samples) => {
                let answers = samples.map(|it| it.map(|value| value != 0));
                let agreed = answers.filter(|it| *it == [it[0]; 4]);
                logic.atom(text, agreed.map(|it| it[0]))
            }
        }
    }

    fn conditional(&mut self, depth: usize) -> Option<Value> {
        let test = self.binary(0, depth)?;
        if !self.eat(b'?') {
            return Some(test);
        }
        let yes = self.conditional(depth + 1)?;
        self.eat(b':').then_some(())?;
        let no = self.conditional(depth + 1)?;
        let is_unsigned =
            matches!(yes, Value::Known(_, true)) || matches!(no, Value::Known(_, true));
        let test = self.truth(test);
        Some(match if self.case.holds(test) { yes } else { no } {
            Value::Known(value, _) => Value::Known(wrapped(value, is_unsigned), is_unsigned),
            other => other,
        })
    }

    fn binary(&mut self, weakest: u8, depth: usize) -> Option<Value> {
        let mut left = self.unary(depth)?;
        while let Some(operator) = self.rest.first()
            && let Some(level) = precedence(&operator.text).filter(|it| *it >= weakest)
        {
            self.take();
            let right = self.binary(level + 1, depth)?;
            left = self.apply(left, &operator.text, right)?;
        }
        Some(left)
    }

    /// A value for arithmetic: its text, its samples, and if it is known, whether it is unsigned.
    fn number(&mut self, value: Value) -> (String, Option<Samples>, Option<bool>) {
        match value {
            Value::Known(value, is_unsigned) => {
                let suffix = if is_unsigned { "u" } else { "" };
                (
                    format!("{value}{suffix}"),
                    Some([value; 4]),
                    Some(is_unsigned),
                )
            }
            Value::Truth(devices) => {
                let value = Value::Known(self.case.holds(devices).into(), false);
                self.number(value)
            }
            Value::Open(text, samples) if text.contains(' ') => {
                (format!("({text})"), samples, None)
            }
            Value::Open(text, samples) => (text, samples, None),
        }
    }

    fn apply(&mut self, left: Value, operator: &str, right: Value) -> Option<Value> {
        let logic = self.case.logic;
        // Each comparison has one spelling, so that `V >= 200` and `V < 200` exclude each other.
        let (test, is_negated) = match operator {
            "&&" => return Some(Value::Truth(logic.and(self.truth(left), self.truth(right)))),
            "||" => return Some(Value::Truth(logic.or(self.truth(left), self.truth(right)))),
            "!=" => ("==", true),
            "<" => (">=", true),
            "<=" => (">", true),
            other => (other, false),
        };
        let is_comparison = matches!(test, "==" | ">=" | ">");
        let ((a, ours, a_unsigned), (b, theirs, b_unsigned)) =
            (self.number(left), self.number(right));
        let is_shift = matches!(test, "<<" | ">>");
        let is_unsigned = a_unsigned == Some(true) || b_unsigned == Some(true) && !is_shift;
        let is_known = a_unsigned.and(b_unsigned).is_some();
        let convert = |value| {
            if is_known {
                wrapped(value, is_unsigned)
            } else {
                value
            }
        };
        let samples = ours.zip(theirs).and_then(|(ours, theirs)| {
            let [a, b, c, d] =
                [0, 1, 2, 3].map(|at| arithmetic(convert(ours[at]), test, convert(theirs[at])));
            Some([a?, b?, c?, d?].map(convert))
        });
        let value = match samples {
            Some([value, ..]) if is_known => Value::Known(value, is_unsigned),
            _ if a.len() + b.len() > 4096 => return None,
            _ => Value::Open(format!("{a} {test} {b}"), samples),
        };
        Some(match (is_comparison, is_negated) {
            (false, _) => value,
            (true, false) => Value::Truth(self.truth(value)),
            (true, true) => Value::Truth(logic.not(self.truth(value))),
        })
    }

    fn unary(&mut self, depth: usize) -> Option<Value> {
        let word = self.take().filter(|_| depth < limits::MACRO_NESTING)?;
        let logic = self.case.logic;
        match (word.symbol, word.kind) {
            (b'(', _) => self.conditional(depth + 1).filter(|_| self.eat(b')')),
            (b'+', _) => self.unary(depth + 1),
            (b'!', _) => {
                let operand = self.unary(depth + 1)?;
                Some(Value::Truth(logic.not(self.truth(operand))))
            }
            (b'-' | b'~', _) => {
                let operand = self.unary(depth + 1)?;
                self.apply(
                    Value::Known(-i128::from(word.symbol == b'~'), false),
                    "-",
                    operand,
                )
            }
            (_, TokenKind::Word) if word.is("defined") => {
                let has_parentheses = self.eat(b'(');
                let name = self.take().filter(|_| !has_parentheses || self.eat(b')'))?;
                let by_device = || self.assumptions.defines(&name.text, logic);
                Some(Value::Truth(self.macros.defined(
                    name,
                    self.case.devices,
                    logic,
                    by_device,
                )))
            }
            (_, TokenKind::Word) => self.name(word),
            _ => {
                let (value, _, suffix) = integer_literal(&word.text)?;
                Some(Value::Known(
                    value,
                    suffix.contains('u') || value > i64::MAX.into(),
                ))
            }
        }
    }

    /// The value of a word that is no macro of the program's, or of a call such as
    /// `__has_builtin(x)`. Only the device knows it, unless the program has undefined the word.
    fn name(&mut self, word: &Lexeme) -> Option<Value> {
        if self.rest.first().is_some_and(|it| it.symbol == b'(') {
            let mut depth = 0;
            let close = self.rest.iter().position(|it| {
                depth += i32::from(it.symbol == b'(') - i32::from(it.symbol == b')');
                depth == 0
            })?;
            let arguments = self.rest.split_off(..=close)?.iter().map(|it| &*it.text);
            return Some(Value::Open(
                word.text.to_string() + &String::from_iter(arguments),
                None,
            ));
        }
        let history = self.macros.history(word).filter(|_| !word.is("true"));
        if history.is_some_and(|it| it.in_force(usize::MAX, self.case) > 0) {
            return Some(Value::Known(0, false));
        }
        // These differ from one use to the next, so no atom can stand for them.
        let is_steady = !word.is("__LINE__") && !word.is("__COUNTER__");
        is_steady.then(|| Value::Open(word.text.to_string(), self.assumptions.value(&word.text)))
    }
}
