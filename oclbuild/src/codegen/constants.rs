//! Writes the configuration's defines as constants.

use oclbuild_core::c::lexer::{Lexeme, TokenKind};

use super::code::{Code, number};
use super::comments::quote;
use super::names::{Case, Names};
use super::types::primitive;
use crate::analyze::signature::Integer;

/// Writes a constant for each of `defines`, under an identifier that is free in `names`.
pub(super) fn write(code: &mut Code, defines: &[(String, String)], mut names: Names) {
    // A macro with parameters has no value.
    let defines = Vec::from_iter(defines.iter().filter(|(name, _)| !name.contains('(')));
    let identifiers = names.assign(Case::Constant, defines.iter().map(|it| &it.0));
    for ((name, text), identifier) in defines.into_iter().zip(identifiers) {
        let text = text.trim();
        let (ty, value) = integer(text)
            .or_else(|| float(text))
            .unwrap_or_else(|| ("&str", format!("{text:?}")));
        code.doc(&[&format!("The define {}.", quote(name))]);
        code.add(format!(
            "#[allow(dead_code, clippy::approx_constant, clippy::unreadable_literal)]
            pub const {identifier}: {ty} = {value};"
        ));
    }
}

fn integer(text: &str) -> Option<(&'static str, String)> {
    let Integer { value, ty } = Integer::evaluate(text)?;
    Some((primitive(ty)?, number(value)))
}

/// A floating constant, with any signs and parentheses around it.
fn float(text: &str) -> Option<(&'static str, String)> {
    let lexemes = Lexeme::list(text);
    let (mut rest, mut sign) = (&lexemes[..], 1.0);
    let literal = loop {
        rest = match rest {
            [only] if only.kind == TokenKind::Number => break only.text.to_ascii_lowercase(),
            [open, inside @ .., close] if open.is("(") && close.is(")") => inside,
            [minus, operand @ ..] if minus.is("-") || minus.is("+") => {
                sign *= if minus.is("-") { -1.0 } else { 1.0 };
                operand
            }
            _ => return None,
        };
    };
    let digits = literal.strip_suffix('f').unwrap_or(&literal);
    let is_single = digits.len() < literal.len();
    let value = sign
        * match digits.strip_prefix("0x") {
            Some(digits) => hexadecimal(digits)?,
            // Plain digits are an integer in C, although Rust would parse them as a float.
            None if !digits.contains(['.', 'e']) => return None,
            None if is_single => digits.parse::<f32>().ok()?.into(),
            None => digits.parse().ok()?,
        };
    match is_single {
        true => (value as f32)
            .is_finite()
            .then(|| ("f32", format!("{:?}", value as f32))),
        false => value.is_finite().then(|| ("f64", format!("{value:?}"))),
    }
}

/// Reads what follows the `0x` of a constant such as `0x1.8p+0`.
fn hexadecimal(text: &str) -> Option<f64> {
    let (digits, exponent) = text.split_once('p')?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mantissa = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok()?;
    let exponent = i32::from(exponent.parse::<i16>().ok()?) - 4 * fraction.len() as i32;
    // In two steps, since the power alone may be out of range where the product is not.
    Some(mantissa as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2))
}
