//! Splits a program into its top-level declarations and keeps those that shape an interface.

use std::fmt::Write;

use super::lexer::{Lexer, Pack, Token};

/// A kernel or a declaration of types, without function body, initialiser or final `;`.
#[derive(Default)]
pub(super) struct Item<'a> {
    pub tokens: Vec<Token<'a>>,
    pub is_kernel: bool,
    pub has_body: bool,
    declares_type: bool,
}

/// Whether the parentheses after `word` belong to it rather than to a declarator.
pub(super) fn takes_arguments(word: &str) -> bool {
    is_attribute(word) || matches!(word, "kernel_exec" | "__kernel_exec")
}

pub(super) fn is_attribute(word: &str) -> bool {
    matches!(word, "__attribute__" | "__attribute")
}

pub(super) fn items(text: &str) -> impl Iterator<Item = Item<'_>> {
    let mut lexer = Lexer::new(text);
    std::iter::from_fn(move || next_item(&mut lexer))
        .filter(|item| item.is_kernel || item.declares_type)
}

fn next_item<'a>(lexer: &mut Lexer<'a>) -> Option<Item<'a>> {
    let mut item = Item::default();
    let mut depth = 0;
    let mut has_parameters = false;
    loop {
        let token = lexer.next()?;
        if depth == 0 {
            let previous = item.tokens.last().map_or("", |token| token.text);
            match token.text {
                // A lone `}` ends an `extern "C"` block.
                ";" | "}" => return Some(item),
                "{" if previous.starts_with('"') => return Some(item),
                "{" if has_parameters => {
                    lexer.skip_block();
                    item.has_body = true;
                    return Some(item);
                }
                "=" => {
                    skip_initialiser(lexer);
                    return Some(item);
                }
                "(" => has_parameters |= !takes_arguments(previous),
                "struct" | "union" | "enum" => has_parameters = false,
                "{" | "typedef" => item.declares_type = true,
                "kernel" | "__kernel" | "kernel_exec" | "__kernel_exec" => item.is_kernel = true,
                _ => {}
            }
            // Attributes on a forward declaration carry over to the definition.
            item.declares_type |=
                is_attribute(token.text) && matches!(previous, "struct" | "union");
        }
        depth = (depth + token.nesting()).max(0);
        item.tokens.push(token);
    }
}

fn skip_initialiser(lexer: &mut Lexer) {
    while let Some(token) = lexer.next() {
        match token.text {
            ";" => return,
            "{" => lexer.skip_block(),
            _ => {}
        }
    }
}

/// Cuts the output of the C preprocessor down to what [`read`](super::read) needs.
pub(crate) fn skeleton(preprocessed: &str) -> String {
    let mut text = String::new();
    let (mut file, mut line, mut pack) = ("", 1u32, Pack::Natural);
    for item in items(preprocessed) {
        for token in &item.tokens {
            let repacked = token.pack != pack;
            if repacked {
                let _ = match token.pack {
                    Pack::Natural => write!(text, "\n#pragma pack()"),
                    Pack::AtMost(bytes) => write!(text, "\n#pragma pack({bytes})"),
                    Pack::Unknown => write!(text, "\n#pragma pack(?)"),
                };
            }
            let _ = match token.line.checked_sub(line) {
                _ if token.file != file => writeln!(text, "\n# {} \"{}\"", token.line, token.file),
                Some(0) if !repacked => write!(text, " "),
                Some(gap @ 1..8) if !repacked => write!(text, "{}", "\n".repeat(gap as usize)),
                _ => writeln!(text, "\n# {}", token.line),
            };
            (file, line, pack) = (token.file, token.line, token.pack);
            text.push_str(token.text);
        }
        text.push_str(if item.has_body { "{}" } else { ";" });
    }
    text
}
