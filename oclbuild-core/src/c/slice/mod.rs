//! Cuts one kernel, with all that it reaches, out of a flattened program.
//!
//! The cut is made in the text as written. Whole functions and constants are blanked out, and
//! everything else stays: every directive, every type and every line number. So the device's
//! preprocessor sees the same macros and takes the same branches as in the whole program.
//!
//! An item stays if kept text spells one of its names, directly, through macros, or in pieces that
//! `##` could join. Its prototypes go with it, so if we ever removed too much, the slice would fail
//! to compile rather than mean something else, and the caller would build the whole program.

mod items;

use std::collections::HashMap;
use std::ops::Range;

use self::items::Item;
use super::digest::code_digests;
use super::directive::DirectiveKind;
use super::lexer::Lexer;
use super::macros::Change;
use super::predefined::Assumptions;
use super::{Flattener, IncludeGraph, Replay, SourceFile};
use crate::model::{CodeDigests, Digest, Hasher, Source};

/// Functions that a compiler may call although no code names them.
const IMPLICIT: [&str; 3] = ["memcpy", "memmove", "memset"];

/// The words of a program, numbered.
#[derive(Default)]
struct Words(HashMap<Vec<u8>, usize>);

impl Words {
    fn number(&mut self, word: &[u8]) -> usize {
        let next = self.0.len();
        let known = self.0.get(word).copied();
        known.unwrap_or_else(|| *self.0.entry(word.to_vec()).or_insert(next))
    }
}

/// A program that is ready to be cut.
pub struct Cutter {
    source: Source,
    words: Words,
    items: Vec<Item>,
    /// For each word, the items that declare it, and the words of the macros of that name.
    declarers: HashMap<usize, Vec<usize>>,
    bodies: HashMap<usize, Vec<usize>>,
    /// The directives that stay when the item around them goes.
    directives: Vec<Range<usize>>,
}

/// One kernel with all that it reaches.
pub struct Slice {
    /// What a compiler gets.
    pub source: Source,
    /// The number of tokens of code in it.
    pub tokens: usize,
}

impl Cutter {
    /// Reads a program. There is no cutter for one whose kernels could share a variable, or whose
    /// braces balance only after macros are expanded.
    pub fn new(source: Source, assumptions: &Assumptions) -> Option<Self> {
        let (graph, defines) = (&IncludeGraph::default(), &Default::default());
        let includes = &Replay {
            graph,
            files: Default::default(),
        };
        let flattener = Flattener {
            includes,
            defines,
            assumptions,
            driver_may_read: false,
        };
        let program = flattener
            .flatten(&[SourceFile::new("", &source.text).into()])
            .ok()?;
        let file = program
            .files
            .first()
            .filter(|it| it.text.len() == source.text.len())?;

        let (mut words, mut bodies) = (Words::default(), HashMap::<_, Vec<_>>::new());
        for history in &program.macros.histories {
            for event in &history.events {
                if let Change::Define(definition) = &event.change {
                    let body = definition.body.iter().filter(|it| it.symbol == 0);
                    let body = Vec::from_iter(body.map(|it| words.number(it.text.as_bytes())));
                    bodies
                        .entry(words.number(history.name.as_bytes()))
                        .or_default()
                        .extend(body);
                }
            }
        }
        let mut leading_to = |word: &str| leading_to(words.number(word.as_bytes()), &bodies);
        let (counters, statics) = (leading_to("__COUNTER__"), leading_to("static"));
        let mut items = items::read(&program, &mut words, &statics)?;
        let mut declarers = HashMap::<_, Vec<_>>::new();
        for (index, item) in items.iter_mut().enumerate() {
            // Removing a use of `__COUNTER__` would change all later ones.
            item.is_fixed |= item.words.iter().any(|it| counters.contains(it));
            item.names
                .iter()
                .for_each(|it| declarers.entry(*it).or_default().push(index));
        }
        let lasting = file.directives.iter().filter(|it| {
            !matches!(it.kind, DirectiveKind::Other)
                || outlasts_its_block(&file.text[it.span.clone()])
        });
        let directives = lasting.map(|it| it.span.clone()).collect();
        Some(Self {
            source,
            words,
            items,
            declarers,
            bodies,
            directives,
        })
    }

    /// The number of tokens of code in the whole program.
    pub fn tokens(&self) -> usize {
        self.items.iter().map(|it| it.tokens).sum()
    }

    /// Which items the `kernels` reach.
    fn reach(&self, kernels: &[usize]) -> Vec<bool> {
        let mut is_kept = Vec::from_iter(self.items.iter().map(|it| it.is_fixed));
        let mut is_reached = vec![false; self.words.0.len()];
        let fixed = self
            .items
            .iter()
            .filter(|it| it.is_fixed)
            .flat_map(|it| &it.words);
        let implicit = IMPLICIT
            .iter()
            .filter_map(|it| self.words.0.get(it.as_bytes()));
        let mut waiting = Vec::from_iter(fixed.chain(implicit).chain(kernels).copied());
        while !waiting.is_empty() {
            while let Some(word) = waiting.pop() {
                if !std::mem::replace(&mut is_reached[word], true) {
                    waiting.extend(self.bodies.get(&word).into_iter().flatten());
                    for &index in self.declarers.get(&word).into_iter().flatten() {
                        is_kept[index] = true;
                        waiting.extend(&self.items[index].words);
                    }
                }
            }
            let has = |word: &[u8]| self.words.0.get(word).is_some_and(|it| is_reached[*it]);
            if has(b"##") {
                let is_name =
                    |it: &usize| self.declarers.contains_key(it) || self.bodies.contains_key(it);
                let open = self
                    .words
                    .0
                    .iter()
                    .filter(|it| !is_reached[*it.1] && is_name(it.1));
                waiting.extend(open.filter(|it| can_be_joined(it.0, has)).map(|it| *it.1));
            }
        }
        is_kept
    }

    /// The slice of `kernels`, unless the program does not plainly declare one of them.
    pub fn slice<'a>(
        &self,
        kernels: impl IntoIterator<Item = &'a String> + Clone,
    ) -> Option<Slice> {
        let number = |name: &String| {
            self.words
                .0
                .get(name.as_bytes())
                .copied()
                .filter(|it| self.declarers.contains_key(it))
        };
        let numbers = kernels
            .clone()
            .into_iter()
            .map(number)
            .collect::<Option<Vec<_>>>()?;
        let is_kept = self.reach(&numbers);
        let whole = &self.source.text;
        let (mut text, mut copied, mut tokens) = (Vec::new(), 0, 0);
        let blank =
            |text: &mut Vec<u8>, span: &[u8]| text.extend(span.iter().filter(|it| **it == b'\n'));
        for (item, is_kept) in self.items.iter().zip(is_kept) {
            if is_kept {
                tokens += item.tokens;
                continue;
            }
            text.extend(&whole[copied..item.span.start]);
            copied = item.span.start;
            let inside =
                &self.directives[self.directives.partition_point(|it| it.start < copied)..];
            for directive in inside.iter().take_while(|it| it.start < item.span.end) {
                blank(&mut text, &whole[copied..directive.start]);
                text.extend(&whole[directive.clone()]);
                copied = directive.end;
            }
            blank(&mut text, &whole[copied..item.span.end]);
            copied = item.span.end;
        }
        text.extend(&whole[copied..]);
        let mut assertions = self.source.assertions.clone();
        for assertion in &mut assertions.list {
            assertion
                .kernels
                .retain(|name| kernels.clone().into_iter().any(|it| it == name));
        }
        assertions.list.retain(|it| !it.kernels.is_empty());
        Some(Slice {
            source: Source { text, assertions },
            tokens,
        })
    }
}

impl Slice {
    /// Its digests, to the byte and without comments. The other kernels leave only blank lines in
    /// it, so an edit to one of them changes the first and not the second.
    pub fn digests(&self) -> (Digest, CodeDigests) {
        let mut assertions = Hasher::new("assertions");
        for it in &self.source.assertions.list {
            // Assertions are numbered by their place in the whole program, which may change.
            assertions
                .field("assertion", it.kernels.join(" "))
                .field("cause", &it.cause);
        }
        let combine = |text: &[Digest]| {
            Hasher::new("slice")
                .field("assertions", assertions.finish().0)
                .field("text", text[0].0)
                .finish()
        };
        let file = SourceFile::new("", &self.source.text);
        (combine(&[file.digest]), code_digests(&[&file], combine))
    }
}

/// `word`, and the macros whose expansion can hold it.
fn leading_to(word: usize, bodies: &HashMap<usize, Vec<usize>>) -> Vec<usize> {
    let mut found = vec![word];
    loop {
        let is_new = |(name, body): &(&usize, &Vec<usize>)| {
            !found.contains(name) && body.iter().any(|it| found.contains(it))
        };
        let more = Vec::from_iter(bodies.iter().filter(is_new).map(|it| *it.0));
        if more.is_empty() {
            return found;
        }
        found.extend(more);
    }
}

/// Whether `name` is a run of pieces that are all `known`.
pub(super) fn can_be_joined(name: &[u8], known: impl Fn(&[u8]) -> bool) -> bool {
    let mut starts = vec![0];
    for end in 1..=name.len() {
        starts.extend(
            starts
                .iter()
                .any(|&start| known(&name[start..end]))
                .then_some(end),
        );
    }
    starts.last() == Some(&name.len())
}

/// Whether a directive that only the device reads keeps its effect after the function that holds
/// it. Others, such as `#pragma unroll` or `FP_CONTRACT`, must go with the function.
fn outlasts_its_block(line: &[u8]) -> bool {
    let words = Vec::from_iter(Lexer::new(line).skip(1).take(3).map(|it| it.bytes(line)));
    match Vec::from_iter(words.iter().map(|it| &**it))[..] {
        [b"pragma", b"OPENCL", b"EXTENSION"]
        | [b"pragma", b"pack", ..]
        | [b"pragma", _, b"diagnostic"] => true,
        [b"pragma", ..] => false,
        _ => true,
    }
}
