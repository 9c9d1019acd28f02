//! Divides the text of a program, as written, into top-level items, and finds what each declares.
//!
//! ```c
//! typedef float real;                       // a type, so it is fixed: it stays in every slice
//! real twice(real x) { return 2 * x; }      // declares `twice`
//! SCALE_KERNEL(half_it, 0.5f)               // declares what the macro's expansion does
//! ```
//!
//! An item ends at a `;` or `}` outside all brackets, or after a macro that could end one. Only its
//! head, the part outside braces, is expanded, once for each class of device. If a head stops in the
//! middle of a declaration, as that of `struct s { int a; } x;` does at its `}`, the item goes on.
//!
//! Wherever a function here returns `None`, the program cannot be cut safely and is built whole.

use std::ops::Range;

use super::Words;
use crate::c::directive::DirectiveKind;
use crate::c::expand::{Expander, Input};
use crate::c::lexer::{Lexeme, Token, TokenKind};
use crate::c::logic::Case;
use crate::c::reach::{self, Reach};
use crate::c::{Flattened, SourceFile, takes_arguments};
use crate::limits;

/// A function, a variable, a type, or the call of a macro that makes any of those.
#[derive(Default)]
pub(super) struct Item {
    /// Its place in the text, in bytes.
    pub span: Range<usize>,
    /// The number of its tokens.
    pub tokens: usize,
    /// The functions and variables that it declares, as numbers of [`Words`].
    pub names: Vec<usize>,
    /// All the words that it holds, numbered likewise.
    pub words: Vec<usize>,
    /// Whether it stays in every slice: it declares a type, or we cannot be sure what it does.
    pub is_fixed: bool,
}

/// What some tokens declare once their macros are expanded.
#[derive(Default)]
struct Meaning {
    names: Vec<Lexeme>,
    is_fixed: bool,
    /// Whether they declare a variable that a kernel could write.
    has_state: bool,
    /// Whether they stop in the middle of a declaration.
    is_unfinished: bool,
}

impl Meaning {
    /// Adds the declarations that `lexemes` hold.
    fn read(&mut self, lexemes: &[Lexeme]) {
        // The tokens of a declaration that lie outside all brackets, without its attributes.
        let (mut outer, mut depth) = (Vec::<&Lexeme>::new(), 0_usize);
        let mut is_attribute = false;
        for (at, lexeme) in lexemes.iter().enumerate() {
            let opens = matches!(lexeme.symbol, b'(' | b'[' | b'{');
            self.is_fixed |= depth == 0 && lexeme.is("_Pragma");
            self.has_state |= depth > 0
                && lexeme.is("static")
                && !lexemes[at..]
                    .iter()
                    .take(4)
                    .any(|it| is_constant(it.text.as_bytes()));
            if depth == 0 && takes_arguments(&lexeme.text) {
                is_attribute = true;
            } else if depth == 0 && !(opens && std::mem::take(&mut is_attribute)) {
                outer.push(lexeme);
            }
            depth = (depth + usize::from(opens))
                .saturating_sub(usize::from(matches!(lexeme.symbol, b')' | b']' | b'}')));
            let is_function = matches!(outer[..], [.., a, b] if a.symbol == b'(' && b.symbol == b'{')
                && outer.iter().all(|it| it.symbol != b'=');
            if depth == 0 && (lexeme.symbol == b';' || lexeme.symbol == b'}' && is_function) {
                self.declaration(&std::mem::take(&mut outer), is_function);
            }
        }
        self.is_unfinished |= depth > 0 || !outer.is_empty();
    }

    /// Adds one declaration, given as its tokens outside brackets and the brackets that open there.
    /// For `float f(int a) { ... }` those are `float f ( {`.
    fn declaration(&mut self, outer: &[&Lexeme], is_function: bool) {
        let is_tag = |it: &Lexeme| matches!(&*it.text, "struct" | "union" | "enum");
        let is_typedef = outer.iter().any(|it| it.is("typedef"));
        let (mut is_initialiser, mut lists) = (false, 0);
        for (at, pair) in outer.windows(2).enumerate() {
            is_initialiser = is_initialiser && pair[0].symbol != b',' || pair[0].symbol == b'=';
            let follows_tag = at > 0 && is_tag(outer[at - 1]);
            if is_initialiser {
                continue;
            }
            lists += usize::from(pair[1].symbol == b'(');
            self.is_fixed |= pair[1].symbol == b'{' && !(is_function && at + 2 == outer.len());
            if pair[0].kind == TokenKind::Word && !follows_tag && b"([=,;".contains(&pair[1].symbol)
            {
                let is_fixed_value = outer
                    .iter()
                    .any(|it| is_constant(it.text.as_bytes()) || it.is("sampler_t"));
                self.has_state |= pair[1].symbol != b'(' && !is_typedef && !is_fixed_value;
                self.names.push(pair[0].clone());
            }
        }
        // Two lists, as in `float (name)(int)`, hide the name.
        self.is_fixed |= is_typedef || lists > 1 || self.names.is_empty() && outer.len() > 1;
    }
}

fn is_constant(word: &[u8]) -> bool {
    matches!(word, b"constant" | b"__constant")
}

/// Tokens with the place in the histories of macros that applies to them.
struct At<'a>(&'a [Lexeme], usize);

impl Input for At<'_> {
    fn next(&mut self, case: &mut Case) -> Option<Lexeme> {
        Input::next(&mut self.0, case)
    }

    fn is_at_parenthesis(&self) -> bool {
        self.0.is_at_parenthesis()
    }

    fn time(&self) -> usize {
        self.1
    }
}

struct Reader<'a> {
    program: &'a Flattened,
    file: &'a SourceFile,
    reach: Vec<Reach>,
    words: &'a mut Words,
    items: Vec<Item>,
    /// The item that is being read.
    item: Item,
    /// That item's tokens outside braces.
    head: Vec<Lexeme>,
    /// The stretch in which it starts, and the number of the directive that opens its branch.
    start: (usize, usize),
    braces: usize,
    parentheses: usize,
    /// Whether the item may end when its parentheses close, because a macro there may end it.
    may_end: bool,
}

/// The items of `program`, which is one file. The words `statics` can expand to `static`.
pub(super) fn read(program: &Flattened, words: &mut Words, statics: &[usize]) -> Option<Vec<Item>> {
    let (file, reach) = (&*program.files[0], reach::of_all(&program.macros));
    let (items, item, head) = Default::default();
    let mut reader = Reader {
        program,
        file,
        reach,
        words,
        items,
        item,
        head,
        start: (0, 0),
        braces: 0,
        parentheses: 0,
        may_end: false,
    };
    // For each open conditional: the branch around it, and the depth of braces at its start and
    // at the end of those of its branches that hold code.
    let mut open = Vec::<(usize, usize, Option<usize>)>::new();
    let (mut branch, mut directives) = (0, file.directives.iter().zip(1..).peekable());
    for (index, stretch) in program.stretches.iter().enumerate() {
        while let Some((directive, number)) =
            directives.next_if(|it| it.0.position <= stretch.code.start)
        {
            match directive.kind {
                DirectiveKind::If(_) => {
                    open.push((std::mem::replace(&mut branch, number), reader.braces, None))
                }
                DirectiveKind::Elif(_) | DirectiveKind::Else | DirectiveKind::Endif => {
                    let (outer, before, after) = open.last_mut()?;
                    if reader.braces != *before
                        && *after.get_or_insert(reader.braces) != reader.braces
                    {
                        return None;
                    }
                    (branch, reader.braces) = match directive.kind {
                        DirectiveKind::Endif => (*outer, after.unwrap_or(*before)),
                        _ => (number, *before),
                    };
                    open.pop_if(|_| matches!(directive.kind, DirectiveKind::Endif));
                }
                _ => {}
            }
        }
        let is_plausible = program.logic.is_plausible(stretch.devices);
        let code = &file.code[stretch.code.clone()];
        for (at, token) in code
            .iter()
            .enumerate()
            .filter(|it| it.1.kind != TokenKind::Pragma)
        {
            if reader.item.tokens == 0 {
                (reader.item.span.start, reader.start) = (token.start as usize, (index, branch));
            }
            let ends = reader.add(token, code.get(at + 1))?;
            let is_static = token.symbol == 0
                && reader
                    .item
                    .words
                    .last()
                    .is_some_and(|it| statics.contains(it));
            let stays_fixed = || {
                code[at..]
                    .iter()
                    .take(4)
                    .any(|it| is_constant(&it.bytes(&file.text)))
            };
            if reader.braces > 0 && is_static && is_plausible && !stays_fixed() {
                return None;
            } else if ends {
                reader.finish(branch, token.symbol == b';')?;
            }
        }
    }
    (reader.item.tokens == 0).then_some(reader.items)
}

impl Reader<'_> {
    /// Adds a token to the item, and says whether the item may end with it.
    fn add(&mut self, token: &Token, next: Option<&Token>) -> Option<bool> {
        (self.item.span.end, self.item.tokens) = (token.end as usize, self.item.tokens + 1);
        if token.symbol == 0 {
            let word = token.bytes(&self.file.text);
            self.item.words.push(self.words.number(&word));
            let reach = self
                .program
                .macros
                .find(token.hash, &word)
                .map(|it| self.reach[it]);
            if reach.is_some_and(|it| it.is_unbalanced) {
                return None;
            }
            self.may_end |= self.braces == 0 && reach.is_some_and(|it| it.declares);
        }
        match token.symbol {
            b'(' if self.braces == 0 => self.parentheses += 1,
            b')' if self.braces == 0 => self.parentheses = self.parentheses.checked_sub(1)?,
            b'{' | b'}' | b';' if self.parentheses > 0 => self.may_end = true,
            b'{' => self.braces += 1,
            b'}' => self.braces = self.braces.checked_sub(1)?,
            _ => {}
        }
        if self.braces == 0 || self.braces == 1 && token.symbol == b'{' {
            self.head.push(token.lexeme(&self.file.text));
        }
        let is_outside = self.braces == 0 && self.parentheses == 0;
        let is_called = next.is_some_and(|it| it.symbol == b'(');
        Some(
            is_outside
                && (matches!(token.symbol, b';' | b'}')
                    || !is_called && std::mem::take(&mut self.may_end)),
        )
    }

    /// Ends the item if its declarations are finished, or if the caller says that it `must`. An
    /// item that ends in another `branch` than it started in is fixed.
    fn finish(&mut self, branch: usize, must: bool) -> Option<()> {
        let (logic, (stretch, first_branch)) = (&self.program.logic, self.start);
        let (devices, mut meaning) = (self.program.stretches[stretch].devices, Meaning::default());
        let goes_on = |count, left| count == 0 || count < limits::CASES && logic.is_plausible(left);
        let (cases, left) = logic.explore(devices, goes_on, |case| {
            let expanded =
                Expander::new(At(&self.head, stretch), &self.program.macros, case).finish();
            expanded.map(|it| meaning.read(&it))
        });
        if cases.iter().any(|it| it.1.is_err()) || logic.is_exhausted() {
            return None;
        } else if meaning.is_unfinished && !must {
            // Whatever comes before the rest of this item may have ended on some devices.
            self.item.is_fixed |= cases.len() > 1 && !meaning.names.is_empty();
            return Some(());
        } else if meaning.has_state && logic.is_plausible(devices) {
            return None;
        }
        let mut item = std::mem::take(&mut self.item);
        item.is_fixed |= meaning.is_fixed
            || meaning.is_unfinished
            || logic.is_plausible(left)
            || branch != first_branch;
        item.names = meaning
            .names
            .iter()
            .map(|it| self.words.number(it.text.as_bytes()))
            .collect();
        item.words.sort_unstable();
        item.words.dedup();
        self.items.push(item);
        self.head.clear();
        self.may_end = false;
        Some(())
    }
}
