//! What expanding a macro could do, judged from its definitions alone. Function bodies are nearly
//! all of a program, and this is what lets us pass over them without expanding anything.
//!
//! | Macro | Its reach |
//! |---|---|
//! | `#define SQUARE(x) ((x) * (x))` | None. It is passed over everywhere. |
//! | `#define KERNEL __kernel void` | It declares, so it is expanded outside function bodies. |
//! | `#define END }` | It is unbalanced, so it is expanded inside them as well. |
//!
//! A macro also has the reach of every macro that its body names.

use super::lexer::{Lexeme, TokenKind};
use super::macros::{Change, Macro, Macros};
use crate::limits;

/// Whether `word` can start or mark a declaration that bears on a kernel's signature.
pub(super) fn declares(word: &[u8]) -> bool {
    is_kernel_keyword(word)
        || matches!(
            word,
            b"typedef" | b"struct" | b"union" | b"enum" | b"_Pragma"
        )
}

/// Whether `word` makes a function a kernel.
pub(super) fn is_kernel_keyword(word: &[u8]) -> bool {
    matches!(
        word,
        b"kernel" | b"__kernel" | b"kernel_exec" | b"__kernel_exec"
    )
}

/// What one definition holds. It is worked out once, however many programs include it.
#[derive(Debug, Default)]
pub(super) struct Summary {
    /// Whether it holds `##`, and so could make any word.
    pub pastes: bool,
    declares: bool,
    is_unbalanced: bool,
    /// The words that are no parameters, each with the number of times that it occurs.
    words: Vec<(Lexeme, f64)>,
    /// The most times that one parameter occurs.
    repeats: f64,
    /// How deeply calls nest in it.
    calls: i32,
}

impl Macro {
    pub(super) fn summary(&self) -> &Summary {
        self.reach.get_or_init(|| {
            let mut summary = Summary::default();
            let mut uses = vec![0.0; self.parameters.as_ref().map_or(0, Vec::len)];
            let (mut words, mut braces, mut parentheses) = (Vec::new(), 0, Vec::new());
            let mut follows_word = false;
            for word in self.body.iter() {
                let outer = parentheses.last().copied().unwrap_or(0);
                match word.symbol {
                    b'(' => parentheses.push(outer + i32::from(follows_word)),
                    b')' => summary.is_unbalanced |= parentheses.pop().is_none(),
                    b'{' => braces += 1,
                    b'}' => braces -= 1,
                    _ => {}
                }
                summary.calls = summary.calls.max(outer);
                summary.is_unbalanced |= braces < 0;
                summary.pastes |= word.is("##");
                summary.declares |=
                    matches!(word.symbol, b';' | b'{') || declares(word.text.as_bytes());
                follows_word = word.kind == TokenKind::Word;
                match self.parameter(word) {
                    Some(index) => uses[index] += 1.0,
                    None => words.extend(follows_word.then_some(word)),
                }
            }
            summary.is_unbalanced |= braces != 0 || !parentheses.is_empty();
            summary.repeats = uses.into_iter().fold(1.0, f64::max);
            words.sort_by_key(|it| &it.text);
            let runs = words.chunk_by(|a, b| a.text == b.text);
            summary.words = runs.map(|it| (it[0].clone(), it.len() as f64)).collect();
            summary
        })
    }
}

/// What a name could expand to, under any of its definitions.
#[derive(Clone, Copy, Default)]
pub(super) struct Reach {
    /// Whether the expansion could start, mark or end a declaration.
    pub declares: bool,
    /// Whether even a function body has to expand it: it could open or close the body, or be over
    /// the limit of size, which we would rather report than leave to a driver's memory.
    pub matters_in_bodies: bool,
    /// Whether it could open or close a bracket that lies outside it.
    pub is_unbalanced: bool,
    /// A generous estimate of the number of its tokens.
    size: f64,
    /// A generous estimate of how many copies it makes of an argument.
    gain: f64,
}

/// The reach of each history of `macros`.
pub(super) fn of_all(macros: &Macros) -> Vec<Reach> {
    let mut known = vec![None; macros.histories.len()];
    let all = 0..known.len();
    all.map(|index| of(macros, index, &mut known, 0)).collect()
}

fn of(macros: &Macros, index: usize, known: &mut [Option<Reach>], depth: usize) -> Reach {
    if let Some(reach) = known[index] {
        return reach;
    }
    let mut reach = Reach::default();
    // A macro that leads back to itself is not expanded again, and so adds nothing.
    known[index] = Some(reach);
    let is_too_deep = depth > limits::MACRO_NESTING;
    for event in macros.histories[index]
        .events
        .iter()
        .filter(|_| !is_too_deep)
    {
        let Change::Define(definition) = &event.change else {
            continue;
        };
        let own = definition.summary();
        reach.declares |= own.declares || own.pastes;
        reach.is_unbalanced |= own.is_unbalanced;
        let (mut size, mut gain) = (definition.body.len() as f64, 1_f64);
        for (word, count) in &own.words {
            if let Some(other) = macros.find(word.hash, word.text.as_bytes()) {
                let other = of(macros, other, known, depth + 1);
                reach.declares |= other.declares;
                reach.matters_in_bodies |= other.matters_in_bodies;
                reach.is_unbalanced |= other.is_unbalanced;
                (size, gain) = (size + count * other.size, gain.max(other.gain));
            }
        }
        let nested = gain.powi(own.calls);
        reach.size = reach.size.max(size * nested);
        reach.gain = reach.gain.max(own.repeats * nested);
    }
    reach.is_unbalanced |= is_too_deep;
    reach.matters_in_bodies |=
        reach.is_unbalanced || reach.size.max(reach.gain) > limits::EXPANSION as f64;
    reach.declares |= reach.matters_in_bodies;
    known[index] = Some(reach);
    reach
}
