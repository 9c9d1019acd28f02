//! The keys of version 1 of packs, which must keep hitting. Nothing here may change.
//!
//! Such a key hashes the flattened text exactly as that release wrote it, so this file writes that
//! text again, though no driver ever sees it. Where that release would have misread a program, its
//! binary is wrong, and there is no key.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use oclbuild_core::c::directive::{Directive, DirectiveKind, Header};
use oclbuild_core::c::evaluate::arithmetic;
use oclbuild_core::c::lexer::{Lexeme, Lexer, TokenKind};
use oclbuild_core::c::logic::Condition;
use oclbuild_core::c::markers::{self, Step};
use oclbuild_core::c::{
    Flattened, Includes, Location, Lookup, Output, Piece, Replay, SourceFile, predefined,
    stays_on_its_line,
};
use oclbuild_core::format::bundle::Bundle;
use oclbuild_core::limits;
use oclbuild_core::model::*;

/// `unit`, of the program `name` in `bundle`, with the digest that version 1 gave its source.
pub(in crate::packs) fn unit(bundle: &Bundle, name: &str, unit: &Unit) -> Option<Unit> {
    let source = bundle.source_record(name).ok()?;
    let replay = bundle.replay(&source.includes).ok()?;
    let today = replay.flatten(unit).ok()?;
    let mut run = Run {
        replay: &replay,
        today: &today,
        output: Output::default(),
        files: Vec::new(),
        stack: Vec::new(),
        once_macros: HashMap::new(),
        probes: 0,
        known: Knowledge::default(),
    };
    run.known.branches.push(Branch {
        is_open: true,
        holds: true,
        ..Branch::default()
    });
    for directive in &unit.defines.file().directives {
        if let DirectiveKind::Define(definition) = &directive.kind {
            run.known.define(&definition.name.text, None);
        }
    }
    for root in replay.roots() {
        run.inline(&root, Step::Stay)?;
    }
    let mut hasher = Hasher::new("source");
    for piece in &run.output.pieces {
        match *piece {
            Piece::Text(ref text) => hasher.field("text", text),
            Piece::Span { file, start, end } => hasher
                .field("file", run.files[file as usize].0)
                .field("span", format!("{start} {end}")),
        };
    }
    Some(Unit {
        source: hasher.finish(),
        ..unit.clone()
    })
}

/// One branch of a conditional. Branch 0 is the top level.
#[derive(Clone, Copy, Default)]
struct Branch {
    parent: usize,
    /// The branch that is taken exactly when this one is: itself, or one around it.
    same_as: usize,
    /// Whether it lies in a further copy of a guarded file.
    is_repeat: bool,
    is_open: bool,
    is_dead: bool,
    /// Whether its test is certain to hold.
    holds: bool,
}

#[derive(Default)]
struct Macro {
    defined_in: Vec<usize>,
    /// The file that it guards, while nothing else defines it.
    only_definer: Option<Digest>,
    was_undefined: bool,
}

/// What version 1 took for certain about macros.
#[derive(Default)]
struct Knowledge {
    branches: Vec<Branch>,
    current: usize,
    macros: HashMap<Arc<str>, Macro>,
    guards: HashSet<Arc<str>>,
    guard_was_undefined: bool,
}

impl Knowledge {
    fn here(&self) -> Branch {
        self.branches[self.current]
    }

    fn is_defined(&self, name: &str) -> bool {
        let mut branches = self
            .macros
            .get(name)
            .into_iter()
            .flat_map(|it| &it.defined_in);
        branches.any(|&it| self.branches[it].is_open)
    }

    fn trusts_guard(&mut self, name: &Arc<str>, file: Digest) -> bool {
        self.guards.insert(name.clone());
        let is_its_own = self
            .macros
            .get(name)
            .is_none_or(|it| it.only_definer == Some(file));
        !predefined::is_capability(name) && !self.guard_was_undefined && is_its_own
    }

    fn open(&mut self, test: &DirectiveKind, is_guard: bool) {
        let undefined = test.tests_undefined().map(|it| &it.text);
        let holds =
            matches!(test.plain_test()[..], [a, b] if a.is("defined") && self.is_defined(&b.text));
        let fails = test.is_never() || undefined.is_some_and(|it| self.is_defined(it));
        let (outer, was_read) = (
            self.here(),
            undefined.is_some_and(|it| self.macros.contains_key(it)),
        );
        self.push(holds, fails);
        if (is_guard || holds && !outer.is_repeat) && !fails {
            let branch = &mut self.branches[self.current];
            (branch.same_as, branch.is_repeat) = (outer.same_as, outer.is_repeat || was_read);
        }
    }

    fn otherwise(&mut self) {
        let is_settled = self.here().holds;
        self.close();
        self.push(is_settled, is_settled);
    }

    fn push(&mut self, holds: bool, fails: bool) {
        let (parent, same_as, is_dead) = (
            self.current,
            self.branches.len(),
            fails || self.here().is_dead,
        );
        self.branches.push(Branch {
            parent,
            same_as,
            is_repeat: false,
            is_open: true,
            is_dead,
            holds,
        });
        self.current = same_as;
    }

    fn close(&mut self) {
        self.branches[self.current].is_open = false;
        self.current = self.here().parent;
    }

    fn define(&mut self, name: &Arc<str>, guarding: Option<Digest>) {
        let (here, is_new) = (self.here(), !self.macros.contains_key(name));
        let it = self.macros.entry(name.clone()).or_default();
        it.only_definer = guarding.filter(|_| is_new || it.only_definer == guarding);
        it.defined_in
            .retain(|&branch| self.branches[branch].is_open);
        if it.defined_in.is_empty() {
            let is_doubtful = here.is_repeat && it.was_undefined;
            it.defined_in.push(if is_doubtful {
                self.current
            } else {
                here.same_as
            });
        }
    }
}

/// The guard of `file`. Version 1 saw none if the file also had a `#pragma once` outside it.
fn guard(file: &SourceFile) -> Option<&Arc<str>> {
    let is_outer =
        |it: Option<&Directive>| it.is_some_and(|it| !matches!(it.kind, DirectiveKind::Once));
    let is_enclosed = is_outer(file.directives.first()) && is_outer(file.directives.last());
    file.guard().filter(|_| is_enclosed).map(|it| &it.text)
}

/// The text after a directive's name, with a blank for each comment.
fn operand(file: &SourceFile, directive: &Directive) -> String {
    let line = &file.text[directive.span.clone()];
    let (mut text, mut end, mut words) = (Vec::new(), 0, 0);
    for token in Lexer::new(line) {
        if words >= 2 {
            let gap = &line[end..token.start as usize];
            text.extend(gap.iter().filter(|it| !b"\\\n".contains(it)));
            match token.kind {
                TokenKind::Comment => text.push(b' '),
                TokenKind::Newline => {}
                _ => text.extend(&*token.bytes(line)),
            }
        }
        words += usize::from(token.kind != TokenKind::Comment);
        end = token.end as usize;
    }
    String::from_utf8_lossy(&text).into_owned()
}

struct Run<'a> {
    replay: &'a Replay<'a>,
    today: &'a Flattened,
    output: Output,
    files: Vec<Digest>,
    stack: Vec<(Arc<SourceFile>, u32)>,
    once_macros: HashMap<String, Arc<str>>,
    probes: usize,
    known: Knowledge,
}

impl Run<'_> {
    fn probe(&mut self, operand: &str) {
        let index = self.probes;
        self.probes += 1;
        let line =
            format!("\n#ifdef __oclbuild_probing\n__oclbuild_probe {index} {operand}\n#endif\n");
        self.output.write(&line);
    }

    fn trap(&mut self, cause: &str) -> Option<()> {
        let (file, line) = self.stack.last()?;
        let (marker, message) = (
            markers::write(&file.name, *line, Step::Stay),
            markers::quote(cause),
        );
        self.output.write(&format!(
            "\n#ifndef __oclbuild_probing{marker}#error {message}\n#endif"
        ));
        self.probe("");
        (self.probes <= limits::INCLUSIONS).then_some(())
    }

    fn inline(&mut self, file: &Arc<SourceFile>, step: Step) -> Option<()> {
        let once = file.is_read_once().then(|| {
            let name = format!("__oclbuild_once_{}", self.once_macros.len());
            self.once_macros
                .entry(file.identity.clone())
                .or_insert(name.into())
                .clone()
        });
        let copies = self
            .stack
            .iter()
            .filter(|it| it.0.identity == file.identity)
            .count();
        if once
            .iter()
            .chain(guard(file))
            .any(|it| self.known.is_defined(it))
        {
            return Some(());
        } else if copies >= 16 {
            let name = &file.name;
            return self.trap(&format!(
                "{name} includes itself over 16 times; does it lack an include guard?"
            ));
        } else if self.stack.len() >= 200 {
            return self.trap("includes are nested over the limit of 200");
        } else if self.files.len() > 20_000 || !file.include_levels.is_empty() {
            return None;
        }
        if let Some(name) = &once {
            self.output.write(&format!("\n#ifndef {name}"));
            let is_trusted = self.known.trusts_guard(name, file.digest);
            self.known.open(
                &DirectiveKind::If(Lexeme::list(&format!("!defined {name}"))),
                is_trusted,
            );
        }
        let is_include = matches!(step, Step::Enter(_));
        self.output.write(&markers::write(&file.name, 1, step));
        self.stack
            .push((file.clone(), file.defect.as_ref().map_or(1, |it| it.0)));
        match &file.defect {
            Some((_, cause)) => self.trap(cause)?,
            None => self.body(file, once.as_ref())?,
        }
        self.output
            .write(if once.is_some() { "\n\n#endif" } else { "\n" });
        once.inspect(|_| self.known.close());
        self.stack.pop();
        if let Some((file, line)) = self.stack.last().filter(|_| is_include) {
            self.output
                .write(&markers::write(&file.name, *line, Step::Back));
        }
        Some(())
    }

    fn body(&mut self, file: &Arc<SourceFile>, once: Option<&Arc<str>>) -> Option<()> {
        let index = self.files.len();
        self.files.push(file.digest);
        let (mut copied, mut depth, mut marked_depth) = (0, 0, 0);
        for (position, directive) in file.directives.iter().enumerate() {
            self.stack.last_mut()?.1 = directive.line;
            let (kind, span, is_dead) =
                (&directive.kind, &directive.span, self.known.here().is_dead);
            let mut needs_marker = matches!(
                kind,
                DirectiveKind::Elif(_) | DirectiveKind::Else | DirectiveKind::Endif
            ) && depth <= marked_depth;
            match kind {
                DirectiveKind::If(_) => {
                    depth += 1;
                    let is_guard = self.is_guard(file, position);
                    self.known.open(kind, is_guard);
                }
                DirectiveKind::Elif(_) | DirectiveKind::Else => self.known.otherwise(),
                DirectiveKind::Endif => {
                    depth -= 1;
                    self.known.close();
                }
                DirectiveKind::Define(it) if !is_dead => {
                    if it.asks_for_files {
                        return None;
                    }
                    let guarding = (guard(file) == Some(&it.name.text)).then_some(file.digest);
                    self.known.define(&it.name.text, guarding);
                }
                DirectiveKind::Undef(name) if !is_dead => {
                    self.known.guard_was_undefined |= self.known.guards.contains(&name.text);
                    let undefined = Macro {
                        was_undefined: true,
                        ..Macro::default()
                    };
                    self.known.macros.insert(name.text.clone(), undefined);
                }
                DirectiveKind::PopMacro(name) if self.known.guards.contains(&name.text) => {
                    return None;
                }
                DirectiveKind::Once
                | DirectiveKind::Include { .. }
                | DirectiveKind::Unsupported(_) => {
                    self.output.copy(index, copied..span.start);
                    (copied, needs_marker) = (span.end, true);
                    match kind {
                        _ if is_dead => {}
                        DirectiveKind::Unsupported(name) => {
                            self.trap(&format!("{name} is not supported"))?
                        }
                        DirectiveKind::Include { .. } => self.include(file, directive)?,
                        _ => {
                            self.output.write(&format!("#define {}", once?));
                            self.known.define(once?, Some(file.digest));
                        }
                    }
                }
                _ => {}
            }
            if let DirectiveKind::If(words) | DirectiveKind::Elif(words) = kind
                && words
                    .windows(2)
                    .any(|it| it[0].is("__has_include") && it[1].symbol == b'(')
            {
                self.output.copy(index, copied..span.start);
                (copied, needs_marker) = (span.end, true);
                let keyword = if matches!(kind, DirectiveKind::If(_)) {
                    "if"
                } else {
                    "elif"
                };
                let answered = self.answer_has_include(&operand(file, directive), file)?;
                self.output.write(&format!("#{keyword} {answered}"));
            }
            if needs_marker {
                self.output.copy(index, copied..span.end);
                (copied, marked_depth) = (span.end, depth);
                self.output
                    .write(&markers::write(&file.name, directive.next_line, Step::Stay));
            }
            marked_depth = marked_depth.min(depth);
        }
        self.output.copy(index, copied..file.text.len());
        Some(())
    }

    fn find(&self, header: &Header, from: &SourceFile) -> Option<Arc<SourceFile>> {
        match self.replay.find(header, from) {
            Lookup::File(file) => Some(file),
            _ => None,
        }
    }

    /// Whether the conditional at `position` only keeps a header from being read twice.
    fn is_guard(&mut self, file: &Arc<SourceFile>, position: usize) -> bool {
        let rest = &file.directives[position..];
        let header = match rest {
            [_, include, end, ..]
                if matches!(
                    (&include.kind, &end.kind),
                    (
                        DirectiveKind::Include { is_next: false, .. },
                        DirectiveKind::Endif
                    )
                ) =>
            {
                include.kind.header().and_then(|it| self.find(&it, file))
            }
            _ => (position == 0).then(|| file.clone()),
        };
        header.zip(rest[0].kind.tests_undefined()).is_some_and(|(header, name)| {
            let defines_it = |it: &Directive| matches!(&it.kind, DirectiveKind::Define(it) if it.name.text == name.text);
            guard(&header) == Some(&name.text)
                && header.directives.iter().any(defines_it)
                && self.known.trusts_guard(&name.text, header.digest)
        })
    }

    fn choose(
        &mut self,
        header: &Result<Header, String>,
        from: &SourceFile,
        line: u32,
    ) -> Option<()> {
        match header.as_ref().map(|it| (self.find(it, from), &it.name)) {
            Ok((Some(found), _)) => self.inline(&found, Step::Enter(line)),
            Ok((None, name)) => self.trap(&format!("cannot find the include `{name}`")),
            Err(text) => self.trap(&format!(
                "the include expands to `{text}`, which is neither \"name\" nor <name>"
            )),
        }
    }

    fn include(&mut self, file: &SourceFile, directive: &Directive) -> Option<()> {
        if let Some(header) = directive.kind.header() {
            return self.choose(&Ok(header), file, directive.line);
        }
        let text = operand(file, directive);
        self.probe(
            Some(text.trim())
                .filter(|it| stays_on_its_line(it))
                .unwrap_or_default(),
        );
        let choices = self.choices();
        if let [(_, header @ Ok(name))] = &choices[..]
            && !self.known.here().is_repeat
            && self.find(name, file).is_some()
        {
            return self.choose(header, file, directive.line);
        }
        self.output.write("\n#if 0");
        self.known.push(false, true);
        for (condition, header) in &choices {
            self.output.write(&format!(
                "\n#elif {}",
                if choices.len() == 1 { "1" } else { condition }
            ));
            self.known.otherwise();
            self.choose(header, file, directive.line)?;
        }
        self.output.write("\n#else");
        self.known.otherwise();
        self.trap("the build could not tell which file this include names here")?;
        self.output.write("\n#endif");
        self.known.close();
        Some(())
    }

    /// The headers that plausible devices get from the computed include here. Version 1 listed,
    /// for each, every combination of the deciding device macros that leads to it.
    fn choices(&self) -> Vec<(String, Result<Header, String>)> {
        let place = |(file, line): &(Arc<SourceFile>, u32)| Location {
            file: file.name.to_string(),
            line: *line,
        };
        let (site, logic) = (
            Vec::from_iter(self.stack.iter().rev().map(place)),
            &self.today.logic,
        );
        let all = self
            .today
            .computed
            .values()
            .flatten()
            .filter(|it| logic.is_plausible(it.0));
        let atoms = all
            .flat_map(|it| logic.example(it.0))
            .filter(|it| it.0.expected.is_none());
        // By macro, the atoms that ask about it.
        let mut axes = BTreeMap::<_, BTreeSet<_>>::new();
        for (atom, _) in atoms {
            let name = atom
                .text
                .trim_start_matches("defined(")
                .split([' ', ')'])
                .next();
            axes.entry(name.unwrap_or_default().to_owned())
                .or_default()
                .insert(atom.text);
        }
        let mut views = vec![(Vec::new(), Condition::ALWAYS)];
        for (name, atoms) in axes.iter().take(4) {
            let is_compared = atoms.iter().any(|it| it.contains(' '));
            let values: &[Option<i128>] = match is_compared {
                true if name.starts_with("__OPENCL_") => &[Some(120), Some(200), Some(300)],
                true => &[None, Some(1), Some(99_999)],
                false => &[None, Some(1)],
            };
            let view = |(terms, devices): &(Vec<String>, Condition), value: &Option<i128>| {
                let term = match value {
                    None => format!("!defined({name})"),
                    Some(_) if !is_compared => format!("defined({name})"),
                    Some(value) => format!("{name} == {value}"),
                };
                let answer = |devices, text: &String| {
                    let holds = match Vec::from_iter(text.split(' '))[..] {
                        [_, test, bound] => {
                            bound
                                .parse()
                                .ok()
                                .and_then(|it| arithmetic(value.unwrap_or(0), test, it))
                                == Some(1)
                        }
                        _ => value.is_some(),
                    };
                    let yes = logic.atom(text.clone(), None);
                    if holds {
                        logic.and(devices, yes)
                    } else {
                        logic.without(devices, yes)
                    }
                };
                (
                    [&terms[..], &[term]].concat(),
                    atoms.iter().fold(*devices, answer),
                )
            };
            views = views
                .iter()
                .flat_map(|it| values.iter().map(|value| view(it, value)))
                .collect();
        }
        let mut choices = BTreeMap::new();
        for (devices, header) in self.today.computed.get(&site).into_iter().flatten() {
            let order = header
                .as_ref()
                .map_or_else(Clone::clone, |it| match it.is_angled {
                    true => format!("<{}>", it.name),
                    false => format!("\"{}\"", it.name),
                });
            for (terms, _) in views
                .iter()
                .filter(|it| logic.is_plausible(logic.and(it.1, *devices)))
            {
                let choice = choices
                    .entry(order.clone())
                    .or_insert((BTreeSet::new(), header.clone()));
                choice.0.insert(format!("({})", terms.join(" && ")));
            }
        }
        choices
            .into_values()
            .map(|(terms, header)| (Vec::from_iter(terms).join(" || "), header))
            .collect()
    }

    fn answer_has_include(&self, operand: &str, file: &SourceFile) -> Option<String> {
        let mut parts = operand.split("__has_include");
        let mut answered = parts.next()?.to_owned();
        for part in parts {
            let Some((argument, after)) = part
                .trim_start()
                .strip_prefix('(')
                .and_then(|it| it.split_once(')'))
            else {
                answered += &format!("__has_include{part}");
                continue;
            };
            let header = Header::read(&Lexeme::list(argument), false)?;
            answered += &format!("{}{after}", u8::from(self.find(&header, file).is_some()));
        }
        Some(answered)
    }
}
