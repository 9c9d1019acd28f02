//! The walk over a program's directives that writes its flattened text.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::conditions::Conditions;
use super::markers::{self, Step};
use super::scan::{self, Directive, Kind, Name, Target, Test};
use super::{
    Choice, Flattened, Flattener, Location, PROBE, PROBE_SWITCH, Piece, Probe, SourceError,
    SourceFile,
};
use crate::limits;

pub(super) fn run(setup: &Flattener, roots: &[Arc<SourceFile>]) -> Result<Flattened, SourceError> {
    let mut run = Run {
        setup,
        out: Flattened {
            files: Vec::new(),
            pieces: Vec::new(),
            probes: Vec::new(),
            reads_files: false,
            deciders: Vec::new(),
            conditions: Conditions::new(),
        },
        indices: HashMap::new(),
        once_macros: HashMap::new(),
        stack: Vec::new(),
        size: 0,
        inclusions: 0,
    };
    for directive in scan::scan(setup.defines.text().as_bytes()).directives {
        if let Kind::Define(name, text) = &directive.kind {
            run.out.conditions.define(name, text, None);
        }
    }
    for root in roots {
        run.inline(root, Step::Stay)?;
    }
    Ok(run.out)
}

/// A file that is being inlined, and the line reached in it.
struct Frame {
    file: Arc<SourceFile>,
    line: u32,
}

struct Run<'a> {
    setup: &'a Flattener<'a>,
    out: Flattened,
    indices: HashMap<Arc<str>, u32>,
    /// By file identity, the macro that stands in for its `#pragma once`.
    once_macros: HashMap<String, Name>,
    stack: Vec<Frame>,
    size: usize,
    inclusions: usize,
}

impl Run<'_> {
    fn error(&self, cause: String) -> SourceError {
        let mut places = self.stack.iter().rev().map(|frame| Location {
            file: frame.file.name.to_string(),
            line: frame.line,
        });
        SourceError {
            at: places.next().unwrap_or(Location {
                file: String::new(),
                line: 1,
            }),
            included_from: places.collect(),
            cause,
        }
    }

    fn write(&mut self, text: &str) {
        self.size += text.len();
        match self.out.pieces.last_mut() {
            Some(Piece::Text(last)) => last.push_str(text),
            _ => self.out.pieces.push(Piece::Text(text.to_owned())),
        }
    }

    fn copy(&mut self, file: u32, span: Range<usize>) {
        if !span.is_empty() {
            self.size += span.len();
            let (start, end) = (span.start as u32, span.end as u32);
            self.out.pieces.push(Piece::Span { file, start, end });
        }
    }

    fn check_limits(&self) -> Result<(), SourceError> {
        let limit = if self.size > limits::FLATTENED_SIZE {
            format!("{} MiB", limits::FLATTENED_SIZE >> 20)
        } else if self.inclusions > limits::INCLUSIONS {
            format!("{} includes", limits::INCLUSIONS)
        } else {
            return Ok(());
        };
        Err(self.error(format!(
            "with its includes inlined the program is over the limit of {limit}; \
             does a header lack an include guard?"
        )))
    }

    fn probe(&mut self, probe: Probe, operand: &str) {
        let index = self.out.probes.len();
        self.out.probes.push(probe);
        self.write(&format!(
            "\n#ifdef {PROBE_SWITCH}\n{PROBE} {index} {operand}\n#endif\n"
        ));
    }

    /// Makes the current line an error for every device that reaches it.
    fn trap(&mut self, cause: String) -> Result<(), SourceError> {
        let error = self.error(cause);
        if self.out.conditions.is_certain() {
            return Err(error);
        }
        let marker = markers::write(&error.at.file, error.at.line, Step::Stay);
        let message = markers::quote(&error.cause);
        self.write(&format!(
            "\n#ifndef {PROBE_SWITCH}{marker}#error {message}\n#endif"
        ));
        self.inclusions += 1;
        self.probe(Probe::Trap(error), "");
        self.check_limits()
    }

    fn inline(&mut self, file: &Arc<SourceFile>, step: Step) -> Result<(), SourceError> {
        let once = (file.scan.directives.iter().any(|it| it.kind == Kind::Once)).then(|| {
            let name = format!("__oclbuild_once_{}", self.once_macros.len());
            let known = self.once_macros.entry(file.identity.clone());
            known.or_insert_with(|| name.into()).clone()
        });
        let mut guards = once.iter().chain(&file.scan.guard);
        let is_skipped = guards.any(|guard| self.out.conditions.is_defined(guard));
        if is_skipped {
            return Ok(());
        }
        let is_open = |frame: &&Frame| frame.file.identity == file.identity;
        if self.stack.iter().filter(is_open).count() >= limits::RECURSION {
            return self.trap(format!(
                "{} includes itself over {} times; does it lack an include guard?",
                file.name,
                limits::RECURSION
            ));
        }
        if self.stack.len() >= limits::INCLUDE_DEPTH {
            let limit = limits::INCLUDE_DEPTH;
            return self.trap(format!("includes are nested over the limit of {limit}"));
        }

        if let Some(name) = &once {
            self.write(&format!("\n#ifndef {name}"));
            let conditions = &mut self.out.conditions;
            let trusted = conditions.trusts_guard(name, file.digest.0);
            conditions.open(&Test::Undefined(name.clone()), name, trusted);
        }
        let is_include = matches!(step, Step::Enter(_));
        self.write(&markers::write(&file.name, 1, step));
        self.inclusions += 1;
        self.stack.push(Frame {
            file: file.clone(),
            line: file.scan.defect.as_ref().map_or(1, |(line, _)| *line),
        });
        match &file.scan.defect {
            Some((_, cause)) => self.trap(cause.clone())?,
            None => self.body(file, once.as_ref())?,
        }
        // Two line feeds end a last line that ends in a backslash.
        self.write(if once.is_some() { "\n\n#endif" } else { "\n" });
        if once.is_some() {
            self.out.conditions.close();
        }
        self.check_limits()?;
        self.stack.pop();
        if let Some(Frame { file, line }) = self.stack.last().filter(|_| is_include) {
            self.write(&markers::write(&file.name, *line, Step::Back));
        }
        Ok(())
    }

    fn body(&mut self, file: &Arc<SourceFile>, once: Option<&Name>) -> Result<(), SourceError> {
        let files = &mut self.out.files;
        let index = *self.indices.entry(file.name.clone()).or_insert_with(|| {
            files.push(file.clone());
            files.len() as u32 - 1
        });
        let mut copied = 0;
        // A marker inside a skipped branch has no effect, so each conditional that holds one
        // needs another after it. These are the depths now open that hold one.
        let (mut depth, mut marked_depth) = (0, 0);
        let directives = &file.scan.directives;
        for (position, directive) in directives.iter().enumerate() {
            if let Some(frame) = self.stack.last_mut() {
                frame.line = directive.line;
            }
            let mut needs_marker = false;
            match &directive.kind {
                Kind::If(test, operand) => {
                    depth += 1;
                    let transparent = self.is_guard(file, &directives[position..], position == 0);
                    self.out.conditions.open(test, operand, transparent);
                }
                Kind::Else(operand) => {
                    needs_marker = depth <= marked_depth;
                    self.out.conditions.otherwise(operand);
                }
                Kind::Endif => {
                    needs_marker = depth <= marked_depth;
                    depth -= 1;
                    self.out.conditions.close();
                }
                Kind::Define(name, text) => {
                    let is_guard = file.scan.guard.as_ref() == Some(name);
                    let guarding = is_guard.then_some(file.digest.0);
                    self.out.conditions.define(name, text, guarding);
                }
                Kind::Undef(name) => self.out.conditions.undefine(name),
                Kind::Other => {}
                Kind::Once | Kind::Include(..) | Kind::Unsupported(_) => {
                    self.copy(index, copied..directive.span.start);
                    let is_replaced = self.replace(file, directive, once)?;
                    let Range { start, end } = directive.span;
                    copied = if is_replaced { end } else { start };
                    needs_marker = true;
                }
            }
            if let Kind::If(_, operand) | Kind::Else(operand) = &directive.kind
                && let Some(answered) = self.answer_has_include(operand, file)
            {
                self.copy(index, copied..directive.span.start);
                copied = directive.span.end;
                let is_if = matches!(directive.kind, Kind::If(..));
                self.write(&format!(
                    "#{} {answered}",
                    if is_if { "if" } else { "elif" }
                ));
                needs_marker = true;
            }
            if needs_marker {
                self.copy(index, copied..directive.span.end);
                copied = directive.span.end;
                self.write(&markers::write(&file.name, directive.next_line, Step::Stay));
                marked_depth = depth;
            }
            marked_depth = marked_depth.min(depth);
        }
        self.copy(index, copied..file.text.len());
        Ok(())
    }

    /// Whether the conditional that starts `rest` only keeps a header from being read twice:
    /// as the guard of `file`, or wrapped around the include of a header with the same guard.
    fn is_guard(&mut self, file: &Arc<SourceFile>, rest: &[Directive], is_first: bool) -> bool {
        let kinds: Vec<_> = rest.iter().take(3).map(|it| &it.kind).collect();
        let (name, header) = match kinds[..] {
            [
                Kind::If(Test::Undefined(name), _),
                Kind::Include(target, false),
                Kind::Endif,
            ] => (name, self.setup.find(target, file, false)),
            [Kind::If(Test::Undefined(name), _), ..] if is_first => (name, Some(file.clone())),
            _ => return false,
        };
        header.is_some_and(|header| {
            let defines_it = |it: &Directive| matches!(&it.kind, Kind::Define(n, _) if n == name);
            let includes = |it: &Directive| matches!(it.kind, Kind::Include(..));
            let directives = &header.scan.directives;
            let trusted = header.scan.guard.as_ref() == Some(name)
                && directives.iter().any(defines_it)
                && self.out.conditions.trusts_guard(name, header.digest.0);
            if trusted && directives.iter().any(includes) {
                self.out.deciders.push(name.clone());
            }
            trusted
        })
    }

    /// Writes what stands in for `directive`, or returns false to leave it to the driver.
    fn replace(
        &mut self,
        file: &SourceFile,
        directive: &Directive,
        once: Option<&Name>,
    ) -> Result<bool, SourceError> {
        if self.out.conditions.is_dead() {
            return Ok(true);
        }
        match (&directive.kind, self.setup.resolutions) {
            (Kind::Once, _) => {
                if let Some(name) = once {
                    self.write(&format!("#define {name}"));
                    let guarding = Some(file.digest.0);
                    self.out.conditions.define(name, &"".into(), guarding);
                }
            }
            (Kind::Include(Target::Computed(operand), next), Some(resolutions)) => {
                let chain = self.stack.iter();
                let chain = chain.map(|frame| format!("{}:{}\n", frame.file.name, frame.line));
                let site: String = chain.collect();
                let choices = resolutions.get(&site).map_or(&[][..], Vec::as_slice);
                self.out.deciders.push(operand.as_str().into());
                let is_whole = scan::stays_on_its_line(operand);
                self.probe(Probe::Computed(site), if is_whole { operand } else { "" });
                self.choose(file, directive.line, choices, *next)?;
            }
            (Kind::Include(target, next), resolutions) => {
                let found = self.setup.find(target, file, *next);
                if found.is_none() && resolutions.is_none() {
                    self.out.reads_files = true;
                    return Ok(false);
                }
                self.include(found, target, directive.line)?;
            }
            (Kind::Unsupported(name), Some(_)) => self.trap(format!("{name} is not supported"))?,
            _ => {
                self.out.reads_files = true;
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn include(
        &mut self,
        found: Option<Arc<SourceFile>>,
        target: &Target,
        line: u32,
    ) -> Result<(), SourceError> {
        match (found, target) {
            (Some(header), _) => self.inline(&header, Step::Enter(line)),
            (None, Target::Quoted(name) | Target::Angled(name)) => {
                self.trap(format!("cannot find the include `{name}`"))
            }
            (None, Target::Computed(text)) => self.trap(format!(
                "the include expands to `{text}`, which is neither \"name\" nor <name>"
            )),
        }
    }

    /// Inlines the expansions of a computed include, each under its condition.
    fn choose(
        &mut self,
        file: &SourceFile,
        line: u32,
        choices: &[Choice],
        next: bool,
    ) -> Result<(), SourceError> {
        // A later round may correct an expansion, so a missing file is no certain error yet.
        if let [Choice { condition, target }] = choices
            && condition.is_empty()
            && !self.out.conditions.is_repeat()
            && let Some(header) = self.setup.find(target, file, next)
        {
            return self.inline(&header, Step::Enter(line));
        }
        self.write("\n#if 0");
        self.out.conditions.open(&Test::Never, &"".into(), false);
        for Choice { condition, target } in choices {
            let condition = if condition.is_empty() { "1" } else { condition };
            self.write(&format!("\n#elif {condition}"));
            self.out.conditions.otherwise(&condition.into());
            self.include(self.setup.find(target, file, next), target, line)?;
        }
        self.write("\n#else");
        self.out.conditions.otherwise(&"".into());
        self.trap("the build could not tell which file this include names here".to_owned())?;
        self.write("\n#endif");
        self.out.conditions.close();
        Ok(())
    }

    /// `operand` with each `__has_include` answered, since the driver sees none of our files.
    fn answer_has_include(&mut self, operand: &str, file: &SourceFile) -> Option<String> {
        let (first, rest) = operand.split_once("__has_include")?;
        let mut answered = first.to_owned();
        for part in rest.split("__has_include") {
            let call = part.trim_start().strip_prefix('(');
            let Some((argument, after)) = call.and_then(|call| call.split_once(')')) else {
                answered += &format!("__has_include{part}");
                continue;
            };
            let target = Target::parse(argument);
            let is_found = self.setup.find(&target, file, false).is_some();
            if is_found
                || self.setup.resolutions.is_some() && !matches!(target, Target::Computed(_))
            {
                answered += &format!("{}{after}", u8::from(is_found));
            } else {
                self.out.reads_files = true;
                answered += &format!("__has_include{part}");
            }
        }
        (answered != operand && scan::stays_on_its_line(&answered)).then_some(answered)
    }
}
