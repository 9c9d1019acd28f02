//! Finds the kernels and the declarations of types in a flattened program, for every device.
//!
//! The reader keeps a queue of places, each with the devices that have got there. It takes the
//! earliest, reads one declaration for each class of device that sees it differently, and queues
//! the places where those end. Devices that end in the same place go on together, so the work
//! grows with the number of conditionals and not with the number of their combinations.

use std::collections::BTreeMap;

use super::directive::pragma_text;
use super::expand::{Expander, Input, Overflow};
use super::lexer::{Lexeme, TokenKind};
use super::logic::{Case, Condition};
use super::reach::{self, Reach, declares, is_kernel_keyword};
use super::{Flattened, Location, SourceError};
use crate::limits;

/// Past this many classes of device, one declaration is not read again for implausible ones.
const IMPLAUSIBLE_CASES: usize = 16;
/// Calls nested this deeply in a file could multiply a small macro past the limit.
const DEEP_NESTING: usize = 16;

/// A token and where it is, or where the macro that made it was called.
#[derive(Clone, Debug)]
pub struct Placed {
    /// The token.
    pub lexeme: Lexeme,
    /// An index into the program's files.
    pub file: usize,
    /// The line there.
    pub line: u32,
}

/// A kernel, a declaration of types or a `#pragma pack`, with its macros expanded, and without a
/// function's body, an initialiser or the final `;`.
#[derive(Clone, Debug)]
pub struct Declaration {
    /// The devices that see it so. For an implausible one, only a kernel's name can be relied on.
    pub devices: Condition,
    /// Its tokens.
    pub tokens: Vec<Placed>,
    /// Whether it is a kernel, perhaps one too broken to read.
    pub is_kernel: bool,
    /// Whether it is a function's definition.
    pub has_body: bool,
}

/// A position in the program's code, and the number of braces that are being skipped there.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    stretch: usize,
    token: usize,
    depth: usize,
}

/// The code of a program from some place on.
struct Code<'a> {
    program: &'a Flattened,
    place: Place,
    /// The file and line of the last token.
    last: (usize, u32),
}

impl Input for Code<'_> {
    fn next(&mut self, case: &mut Case) -> Option<Lexeme> {
        let Place { stretch, token, .. } = &mut self.place;
        let mut current = self.program.stretches.get(*stretch)?;
        while *token == current.code.end {
            *stretch += 1;
            current = self.program.stretches.get(*stretch)?;
            *token = if case.holds(current.devices) {
                current.code.start
            } else {
                current.code.end
            };
        }
        let file = &self.program.files[current.file];
        let found = &file.code[*token];
        (*token, self.last) = (*token + 1, (current.file, found.line));
        Some(found.lexeme(&file.text))
    }

    fn is_at_parenthesis(&self) -> bool {
        self.program
            .stretches
            .get(self.place.stretch)
            .is_some_and(|it| {
                self.place.token < it.code.end
                    && self.program.files[it.file].code[self.place.token].symbol == b'('
            })
    }

    fn time(&self) -> usize {
        self.place.stretch
    }
}

/// Reads the declarations of one program.
struct Reader<'a> {
    program: &'a Flattened,
    /// For each macro, what its expansion could bring about.
    reach: Vec<Reach>,
    /// Whether any macro has to be expanded in function bodies.
    looks_into_bodies: bool,
}

/// The declarations of `program`. Those that one device sees are in the order in which it does.
#[inline]
pub fn outline(program: &Flattened) -> Result<Vec<Declaration>, SourceError> {
    let reach = reach::of_all(&program.macros);
    let reader = Reader {
        program,
        looks_into_bodies: reach.iter().any(|it| it.matters_in_bodies),
        reach,
    };
    let (logic, mut declarations) = (&program.logic, Vec::new());
    // By the number of braces that they are skipping, the devices that come to the next stretch.
    let mut arriving = BTreeMap::from([(0, Condition::ALWAYS)]);
    let mut queue = BTreeMap::<Place, Condition>::new();
    let join = |known: &mut Condition, devices| *known = logic.or(*known, devices);
    for (index, stretch) in program.stretches.iter().enumerate() {
        for (&depth, devices) in &mut arriving {
            let start = Place {
                stretch: index,
                token: stretch.code.start,
                depth,
            };
            let end = Place {
                token: stretch.code.end,
                ..start
            };
            // Inside a body, a stretch that changes nothing need not tell devices apart.
            if depth == 0 || reader.skip(start) != end {
                let entering = logic.and(*devices, stretch.devices);
                *devices = logic.without(*devices, entering);
                join(queue.entry(start).or_insert(Condition::NEVER), entering);
            }
        }
        arriving.retain(|_, it| *it != Condition::NEVER);
        while let Some(entry) = queue.first_entry().filter(|it| it.key().stretch == index) {
            let (place, devices) = entry.remove_entry();
            let place = reader.skip(place);
            if place.token == stretch.code.end {
                join(
                    arriving.entry(place.depth).or_insert(Condition::NEVER),
                    devices,
                );
                continue;
            }
            for (devices, next) in reader.read_all(place, devices, &mut declarations)? {
                join(queue.entry(next).or_insert(Condition::NEVER), devices);
            }
        }
    }
    Ok(declarations)
}

impl Reader<'_> {
    /// Passes over bodies, plain functions and variables without expanding anything, up to the end
    /// of the stretch or to the first thing that needs a closer look.
    #[inline]
    fn skip(&self, mut place: Place) -> Place {
        let stretch = &self.program.stretches[place.stretch];
        let (file, end) = (&*self.program.files[stretch.file], stretch.code.end);
        let is_deep = file.nesting > DEEP_NESTING;
        let mut at = place.token;
        while at < end {
            if place.depth > 0 && !self.looks_into_bodies && !is_deep {
                let mut brace = file.braces.partition_point(|it| *it < at);
                at = end;
                while brace < file.braces.len() && file.braces[brace] < end {
                    match file.code[file.braces[brace]].symbol {
                        b'{' => place.depth += 1,
                        _ => place.depth -= 1,
                    }
                    if place.depth == 0 {
                        at = file.braces[brace] + 1;
                        break;
                    }
                    brace += 1;
                }
                place.token = at;
                continue;
            }
            let token = &file.code[at];
            let needs_look = match token.kind {
                TokenKind::Word => {
                    let word = token.bytes(&file.text);
                    let reach = self
                        .program
                        .macros
                        .find(token.hash, &word)
                        .map(|it| self.reach[it]);
                    match (place.depth, reach) {
                        (0, None) => declares(&word),
                        (0, Some(reach)) => reach.declares || is_deep || declares(&word),
                        (_, reach) => reach.is_some_and(|it| it.matters_in_bodies || is_deep),
                    }
                }
                // The string may be that of an `extern "C"` block.
                TokenKind::Pragma | TokenKind::Literal => place.depth == 0,
                _ => false,
            };
            if needs_look {
                break;
            }
            at += 1;
            match token.symbol {
                b'{' => place.depth += 1,
                b'}' => place.depth = place.depth.saturating_sub(1),
                b';' => {}
                _ if place.depth == 0 => continue,
                _ => {}
            }
            place.token = at;
        }
        place
    }

    /// Reads from `place` for each class of `devices`, and returns where each goes on.
    #[inline]
    fn read_all(
        &self,
        place: Place,
        devices: Condition,
        declarations: &mut Vec<Declaration>,
    ) -> Result<Vec<(Condition, Place)>, SourceError> {
        let (logic, overflow) = (&self.program.logic, std::cell::Cell::new(None));
        let goes_on = |count, left| {
            let limit = match logic.is_plausible(left) {
                true => limits::CASES,
                // Inside a body we only look for its end and for an overflow.
                false if place.depth > 0 => 1,
                false => IMPLAUSIBLE_CASES,
            };
            count < limit && overflow.get().is_none()
        };
        let read = |case: &mut Case| self.read(place, case).map_err(|it| overflow.set(Some(it)));
        let (cases, left) = logic.explore(devices, goes_on, read);
        let cause = overflow.get().map(|it| it.to_string());
        let too_intricate = || super::TOO_INTRICATE.to_owned();
        if let Some(cause) = cause.or_else(|| logic.is_exhausted().then(too_intricate)) {
            let file = &self.program.files[self.program.stretches[place.stretch].file];
            let (line, file) = (file.code[place.token].line, file.name.to_string());
            let (at, included_from) = (Location { file, line }, Vec::new());
            return Err(SourceError {
                at,
                cause,
                included_from,
            });
        }
        let mut ends = Vec::new();
        for (devices, (found, end)) in cases
            .into_iter()
            .filter_map(|(it, read)| Some((it, read.ok()?)))
        {
            declarations.extend(found.into_iter().map(|it| Declaration { devices, ..it }));
            ends.push((devices, end));
        }
        // The classes that were too many to read go on where the first did.
        ends.extend(
            ends.first()
                .map(|it| (left, it.1))
                .filter(|it| it.0 != Condition::NEVER),
        );
        Ok(ends)
    }

    /// Reads one declaration, or several if a macro makes them, and returns the place after them.
    #[inline]
    fn read(&self, place: Place, case: &mut Case) -> Result<(Vec<Declaration>, Place), Overflow> {
        let code = Code {
            program: self.program,
            place,
            last: (0, 0),
        };
        let mut expander = Expander::new(code, &self.program.macros, case);
        let (mut found, mut item, mut depth) = (Vec::new(), Item::default(), place.depth);
        let is_deep =
            self.program.files[self.program.stretches[place.stretch].file].nesting > DEEP_NESTING;
        loop {
            let is_plausible = expander.case.logic.is_plausible(expander.case.devices);
            let wants_all = is_deep || depth == 0 && (is_plausible || item.brackets == 0);
            let matters = |index: usize| wants_all || self.reach[index].matters_in_bodies;
            let Some(mut lexeme) = expander.next_where(&matters)? else {
                found.extend(item.finish(false).filter(|it| it.is_kernel));
                break;
            };
            if lexeme.is("_Pragma") && expander.is_at_parenthesis() {
                let call = [expander.next()?, expander.next()?, expander.next()?];
                lexeme.text = call[1].as_ref().map(pragma_text).unwrap_or_default().into();
                lexeme.kind = TokenKind::Pragma;
            }
            let (file, line) = expander.input.last;
            match lexeme.symbol {
                b'{' if depth > 0 => depth += 1,
                b'}' if depth > 0 => depth -= 1,
                _ if depth > 0
                    || lexeme.kind == TokenKind::Pragma && !lexeme.text.starts_with("pack") => {}
                _ => {
                    if let Some(opens_body) = item.add(Placed { lexeme, file, line }) {
                        depth = usize::from(opens_body);
                        found.extend(std::mem::take(&mut item).finish(opens_body));
                    }
                }
            }
            if item.tokens.is_empty() && expander.is_drained() {
                break;
            }
        }
        Ok((
            found,
            Place {
                depth,
                ..expander.input.place
            },
        ))
    }
}

/// The declaration that is being read.
#[derive(Default)]
struct Item {
    tokens: Vec<Placed>,
    /// The number of brackets of any kind that are open.
    brackets: usize,
    is_kernel: bool,
    /// Whether it declares a type or is a `#pragma pack`, and so may bear on a signature.
    is_wanted: bool,
    has_parameters: bool,
    has_initialiser: bool,
}

/// Whether the parentheses after `word` belong to it rather than to a declarator.
pub fn takes_arguments(word: &str) -> bool {
    matches!(
        word,
        "__attribute__" | "__attribute" | "kernel_exec" | "__kernel_exec"
    )
}

impl Item {
    /// Adds a token. If that ends the declaration, says whether it opens braces to be skipped.
    fn add(&mut self, token: Placed) -> Option<bool> {
        let lexeme = &token.lexeme;
        let previous = self.tokens.last().map_or("", |it| &it.lexeme.text);
        match lexeme.symbol {
            _ if self.brackets > 0 => {}
            // A lone `}` ends an `extern "C"` block.
            b';' | b'}' => return Some(false),
            b'{' if self.has_parameters || self.has_initialiser => return Some(true),
            b'{' if previous.starts_with('"') => return Some(false),
            b'{' => self.is_wanted = true,
            b'=' => self.has_initialiser = true,
            b'(' if !takes_arguments(previous) => self.has_parameters = true,
            _ => match &*lexeme.text {
                "struct" | "union" | "enum" => self.has_parameters = false,
                "typedef" => self.is_wanted = true,
                // Attributes on a forward declaration carry over to the definition.
                word if takes_arguments(word) && matches!(previous, "struct" | "union") => {
                    self.is_wanted = true
                }
                word => self.is_kernel |= is_kernel_keyword(word.as_bytes()),
            },
        }
        match lexeme.symbol {
            b'(' | b'[' | b'{' => self.brackets += 1,
            b')' | b']' | b'}' => self.brackets = self.brackets.saturating_sub(1),
            _ => {}
        }
        let is_pragma = lexeme.kind == TokenKind::Pragma;
        self.is_wanted |= is_pragma;
        self.tokens.push(token);
        (is_pragma && self.tokens.len() == 1).then_some(false)
    }

    /// The declaration, if it is a kernel or may bear on one. The caller fills in its devices.
    fn finish(mut self, opens_body: bool) -> Option<Declaration> {
        if self.has_initialiser {
            let equals = self.tokens.iter().rposition(|it| it.lexeme.symbol == b'=');
            self.tokens.truncate(equals.unwrap_or_default());
        }
        (self.is_wanted || self.is_kernel).then_some(Declaration {
            devices: Condition::NEVER,
            tokens: self.tokens,
            is_kernel: self.is_kernel,
            has_body: opens_body && !self.has_initialiser,
        })
    }
}
