//! Compares the arguments that we read with those that a driver reports.

use oclbuild_core::c::lexer::Lexeme;
use oclbuild_core::model::ArgInfo;

use super::kernel::{Argument, ArgumentKind};
use super::parser::is_qualifier;
use super::types::Scalar;

pub(super) fn check(arguments: &[Argument], reported: &[ArgInfo]) -> Result<(), String> {
    if arguments.len() != reported.len() {
        let (ours, theirs) = (arguments.len(), reported.len());
        return Err(format!(
            "the source has {ours} arguments, but the driver reports {theirs}"
        ));
    }
    for (argument, info) in arguments.iter().zip(reported) {
        // Drivers disagree about the address space of what is not a pointer or a value.
        let is_handle = matches!(
            argument.kind,
            ArgumentKind::Image { .. } | ArgumentKind::Sampler
        );
        let name = normalise(&info.type_name);
        let names_type = |ours: &String| {
            // An array behind a typedef is reported as the pointer that it decays to.
            *ours == name
                || !matches!(argument.kind, ArgumentKind::Value(_))
                    && name.strip_suffix('*') == Some(ours)
        };
        if !(is_handle || argument.space == info.space)
            || !argument.spellings.iter().any(names_type)
        {
            let space = format!("{:?}", info.space).to_lowercase();
            return Err(format!(
                "the source declares `{}`, but the driver reports `{space} {}`",
                argument.text, info.type_name
            ));
        }
    }
    Ok(())
}

/// Brings a driver's name for a type into the form of our spellings.
fn normalise(reported: &str) -> String {
    let mut words = Vec::new();
    let mut in_array = false;
    let lexemes = Lexeme::list(reported);
    for token in &lexemes {
        match &*token.text {
            "[" | "]" => in_array = token.is("["),
            // What remains of `float __attribute__((ext_vector_type(4)))` spells `float4`.
            "(" | ")" | "*" | "__attribute__" | "ext_vector_type" => {}
            "struct" | "union" | "enum" | "_Atomic" => {}
            word if in_array || is_qualifier(word) => {}
            word => words.push(word),
        }
    }
    let (keywords, rest) =
        words.split_at(words.iter().take_while(|w| Scalar::is_keyword(w)).count());
    let scalar = Scalar::from_keywords(keywords).filter(|_| !keywords.is_empty());
    let pointer = if reported.contains('*') { "*" } else { "" };
    format!(
        "{}{}{pointer}",
        scalar.map_or("", Scalar::name),
        rest.concat()
    )
}
