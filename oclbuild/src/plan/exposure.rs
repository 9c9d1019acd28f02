//! Finds the text whose macros could change a kernel's signature, so that a typed launcher can
//! refuse a program in which one of them was redefined at run time. It errs towards too much.

use oclbuild_core::cache::Cache;
use oclbuild_core::key::Digest;
use oclbuild_core::source::Flattened;
use oclbuild_core::source::scan::{self, Kind};

use super::memo::Memo;

/// A shorter text is read again in about the time that it takes to write a file.
const WORTH_KEEPING: usize = 4 << 10;

/// The macros that can change a signature of `flattened`, whose `text` has this `digest`.
pub(super) fn signature_macros(
    flattened: &Flattened,
    text: &[u8],
    digest: &Digest,
    cache: Option<&Cache>,
) -> Vec<String> {
    let cache = cache.filter(|_| text.len() >= WORTH_KEEPING);
    let memo = Memo::new(cache, "exposed", "", digest);
    memo.recall().unwrap_or_else(|| {
        let exposed = outside_function_bodies(text);
        let macros = Vec::from_iter(flattened.macros_behind(exposed.iter().map(String::as_str)));
        memo.keep(&macros);
        macros
    })
}

/// The code outside function bodies, and the conditions that such code stands under.
fn outside_function_bodies(text: &[u8]) -> Vec<String> {
    let scan = scan::scan_with_code(text);
    let mut exposed = Vec::new();
    // The operands of each open conditional that are not yet in `exposed`, and its depth.
    let mut conditionals: Vec<(Vec<String>, usize)> = Vec::new();
    let (mut depth, mut in_body) = (0_usize, false);
    // The declaration so far, while at the top level or inside a type.
    let mut declaration = Vec::new();
    let mut is_reliable = true;
    for (position, code) in scan.code.iter().enumerate() {
        let mut outside = Vec::new();
        for &byte in code {
            match byte {
                b'{' if depth == 0 => in_body = starts_function_body(&declaration),
                b'}' => is_reliable &= depth > 0,
                _ => {}
            }
            depth += usize::from(byte == b'{');
            if !in_body {
                outside.push(byte);
                declaration.push(byte);
            }
            depth -= usize::from(byte == b'}' && depth > 0);
            if depth == 0 && (byte == b';' || in_body) {
                declaration.clear();
                in_body = false;
            }
        }
        if !outside.trim_ascii().is_empty() {
            exposed.push(String::from_utf8_lossy(&outside).into_owned());
            exposed.extend(
                conditionals
                    .iter_mut()
                    .flat_map(|(operands, _)| operands.drain(..)),
            );
        }
        let kind = scan.directives.get(position).map(|it| &it.kind);
        if let (Some(Kind::Else(_) | Kind::Endif), Some((_, opened_at))) =
            (kind, conditionals.last())
        {
            is_reliable &= *opened_at == depth;
        }
        match (kind, conditionals.last_mut()) {
            (Some(Kind::If(_, operand)), _) => {
                conditionals.push((vec![operand.to_string()], depth))
            }
            (Some(Kind::Else(operand)), Some((operands, _))) => operands.push(operand.to_string()),
            (Some(Kind::Endif), _) => drop(conditionals.pop()),
            _ => {}
        }
    }
    // Braces that only balance after preprocessing leave us not knowing where bodies end.
    if is_reliable && depth == 0 {
        exposed
    } else {
        vec![String::from_utf8_lossy(text).into_owned()]
    }
}

/// Whether a `{` after `declaration` opens a function: it follows a `)`, and no type's keyword
/// stands before the first `(`, as in `struct __attribute__((packed)) {`.
fn starts_function_body(declaration: &[u8]) -> bool {
    let declaration = String::from_utf8_lossy(declaration);
    let head = declaration.split('(').next().unwrap_or_default();
    let opens_type = |word| matches!(word, "struct" | "union" | "enum" | "typedef");
    declaration.trim_end().ends_with(')') && !scan::identifiers(head).any(opens_type)
}
