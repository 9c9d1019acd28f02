//! Writes the configuration's defines as constants.

use std::collections::BTreeMap;

use super::code::{Code, number};
use super::comments::quote;
use super::names::{Case, Names};
use super::types::primitive;
use crate::signature::Integer;

pub(super) fn write(code: &mut Code, defines: &[(String, String)], mut names: Names) {
    // As in C, the last definition of a name holds. Macros with parameters have no value.
    let defines: BTreeMap<&str, &str> = defines
        .iter()
        .filter(|(name, _)| !name.contains('('))
        .map(|(name, value)| (name.as_str(), value.trim()))
        .collect();
    let identifiers = names.assign(Case::Constant, defines.keys());
    for ((name, text), identifier) in defines.into_iter().zip(identifiers) {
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

fn float(text: &str) -> Option<(&'static str, String)> {
    let text = text.trim_start_matches('(').trim_end_matches(')');
    // Rust would also read `inf`, `nan` and plain digits.
    if !text.contains(['.', 'e', 'E']) {
        return None;
    }
    match text.strip_suffix(['f', 'F']) {
        Some(digits) => digits
            .parse()
            .ok()
            .filter(|v: &f32| v.is_finite())
            .map(|v| ("f32", format!("{v:?}"))),
        None => text
            .parse()
            .ok()
            .filter(|v: &f64| v.is_finite())
            .map(|v| ("f64", format!("{v:?}"))),
    }
}
