//! Evaluates C's integer constant expressions, with their types and conversions.

use oclbuild_core::c::evaluate::{arithmetic, integer_literal, precedence};
use oclbuild_core::c::lexer::Lexeme;

use super::Reading;
use super::parser::{Parser, Symbols};
use super::tokens::{Token, unplaced};
use super::types::{Body, Scalar, Shape, Type};

/// A value of type `int`, `uint`, `long` or `ulong`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Integer {
    pub value: i128,
    pub ty: Scalar,
}

impl Integer {
    /// The value of `text`, if that is a constant expression which needs no declarations.
    pub fn evaluate(text: &str) -> Option<Self> {
        let lexemes = Lexeme::list(text);
        let tokens = unplaced(&lexemes);
        Parser::new(&mut Symbols::default(), &[])
            .within(&tokens, |p| p.expression())
            .ok()
    }

    pub(super) fn int(value: i128) -> Self {
        Self {
            value,
            ty: Scalar::Int,
        }
    }

    /// Converts `value` to `ty`, then promotes it.
    fn wrapped(value: i128, ty: Scalar) -> Reading<Self> {
        let range = ty.range().ok_or("a constant is not an integer")?;
        let value = value
            .wrapping_sub(range.start)
            .rem_euclid(range.end - range.start)
            + range.start;
        Ok(if ty.size() < 4 {
            Self::int(value)
        } else {
            Self { value, ty }
        })
    }

    /// The type in which C computes with both.
    fn common_type(self, other: Self) -> Scalar {
        std::cmp::max_by_key(self.ty, other.ty, |ty| (ty.size(), !ty.holds(-1)))
    }

    fn literal(text: &str) -> Option<Self> {
        use Scalar::{Int, Long, Uint, Ulong};
        let (value, radix, suffix) = integer_literal(text)?;
        let types: &[Scalar] = match &*suffix {
            "" if radix == 10 => &[Int, Long, Ulong],
            "" => &[Int, Uint, Long, Ulong],
            "u" => &[Uint, Ulong],
            "l" | "ll" => &[Long, Ulong],
            _ => &[Ulong],
        };
        types
            .iter()
            .find(|ty| ty.holds(value))
            .map(|&ty| Self { value, ty })
    }

    fn apply(self, operator: &str, other: Self) -> Reading<Self> {
        let ty = self.common_type(other);
        let a = Self::wrapped(self.value, ty)?.value;
        let b = Self::wrapped(other.value, ty)?.value;
        let (a, b, ty) = match operator {
            // OpenCL C, unlike C, takes the count modulo the width.
            "<<" | ">>" => (
                self.value,
                other.value & i128::from(8 * self.ty.size() - 1),
                self.ty,
            ),
            "||" | "&&" | "==" | "!=" | "<" | ">" | "<=" | ">=" => (a, b, Scalar::Int),
            _ => (a, b, ty),
        };
        Self::wrapped(
            arithmetic(a, operator, b).ok_or("a constant divides by zero")?,
            ty,
        )
    }
}

impl Parser<'_, '_> {
    /// Evaluates a length, size or alignment.
    pub fn count(&mut self, tokens: &[Token]) -> Reading<u64> {
        let value = self.within(tokens, |p| p.expression())?.value;
        u64::try_from(value).map_err(|_| format!("{value} is not a size"))
    }

    pub fn expression(&mut self) -> Reading<Integer> {
        let condition = self.binary(0)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let yes = self.nested(Self::expression)?;
        if !self.eat(":") {
            return self.unexpected();
        }
        let no = self.nested(Self::expression)?;
        let chosen = if condition.value == 0 { no } else { yes };
        Integer::wrapped(chosen.value, yes.common_type(no))
    }

    fn binary(&mut self, weakest: u8) -> Reading<Integer> {
        let mut left = self.unary()?;
        while let Some(level) = precedence(self.peek()).filter(|&level| level >= weakest) {
            let operator = self.peek();
            self.advance();
            left = left.apply(operator, self.nested(|p| p.binary(level + 1))?)?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Reading<Integer> {
        if self.peek() == "(" {
            return self.parenthesised();
        }
        let Some(Token { text, .. }) = self.advance() else {
            return self.unexpected();
        };
        match text {
            "+" | "-" | "~" | "!" => {
                let Integer { value, ty } = self.nested(Self::unary)?;
                match text {
                    "-" => Integer::wrapped(-value, ty),
                    "~" => Integer::wrapped(!value, ty),
                    "!" => Ok(Integer::int((value == 0).into())),
                    _ => Ok(Integer { value, ty }),
                }
            }
            "sizeof" | "_Alignof" | "__alignof" | "__alignof__" => {
                let operand = self.bracketed("(")?;
                let ty = self.type_name(operand)?;
                let bytes = if text == "sizeof" { ty.size } else { ty.align };
                Integer::wrapped(bytes.into(), Scalar::Ulong)
            }
            "true" | "false" => Ok(Integer::int((text == "true").into())),
            _ => Integer::literal(text)
                .or_else(|| self.symbols.constants.get(text).copied())
                .ok_or_else(|| format!("the value of `{text}` is not known")),
        }
    }

    /// A cast, or an expression in parentheses.
    fn parenthesised(&mut self) -> Reading<Integer> {
        let inside = self.bracketed("(")?;
        if !inside
            .first()
            .is_some_and(|token| self.starts_type(token.text))
        {
            return self.within(inside, |p| p.expression());
        }
        let target = self.type_name(inside)?;
        let scalar = match &target.resolved().shape {
            Shape::Scalar(scalar) => Some(*scalar),
            Shape::Named(definition) => match definition.body {
                Body::Enum(scalar, _) => Some(scalar),
                _ => None,
            },
            _ => None,
        };
        let scalar = scalar.ok_or("a constant is not an integer")?;
        Integer::wrapped(self.nested(Self::unary)?.value, scalar)
    }

    fn type_name(&mut self, tokens: &[Token]) -> Reading<Type> {
        self.within(tokens, |parser| {
            let base = parser.specifiers()?;
            let declared = parser.declarator(base, false)?;
            declared.attributes.understood()?;
            parser.data(&declared.ty.form)
        })
    }
}
