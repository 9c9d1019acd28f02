//! The walk over a program's directives, in order and through every branch that a device can take.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Flattened, Flattener, Output, Stretch};
use crate::c::directive::{Directive, DirectiveKind, INCLUDE_LEVEL};
use crate::c::lexer::Lexeme;
use crate::c::logic::Condition;
use crate::c::macros::{Change, Macro};
use crate::c::markers::{self, Step};
use crate::c::{Location, SourceError, SourceFile};
use crate::limits;

pub(super) type Result<T = ()> = std::result::Result<T, SourceError>;
/// The names of the macros whose definitions get a mark.
pub(super) type Marked = HashSet<Arc<str>>;

/// The macro that tells the device which `#define` or `#undef` of `name` it has taken.
pub(super) fn mark(name: &str) -> String {
    format!("__oclbuild_took_{name}")
}

/// A file that is being inlined.
pub(super) struct Frame {
    pub file: Arc<SourceFile>,
    /// Its index among the program's files.
    index: usize,
    /// The line that has been reached.
    pub line: u32,
    /// The first byte that is not yet in the output.
    copied: usize,
    /// Each of the file's own `#line` directives so far: who reaches it, the line after it, and
    /// what it calls that line, unless devices differ on that.
    pub renumbered: Vec<(Condition, u32, Option<Location>)>,
}

/// A conditional that is open.
struct Conditional {
    /// The devices that reach it.
    outer: Condition,
    /// Those of them that have taken no branch yet.
    undecided: Condition,
    /// A `#line` marker in a skipped branch has no effect, so the next branch needs another.
    holds_marker: bool,
}

pub(super) struct Walk<'a> {
    pub setup: &'a Flattener<'a>,
    pub program: Flattened,
    pub output: Output,
    /// The devices that reach this point.
    pub devices: Condition,
    pub stack: Vec<Frame>,
    pub inclusions: usize,
    /// By file identity, the macro that stands in for its `#pragma once`.
    pub once_macros: HashMap<String, Lexeme>,
    /// Whether any macro so far holds `__has_include`.
    pub asks_for_files: bool,
    /// The macros that get marks in this walk, and those that have turned out to need them.
    marked: &'a Marked,
    pub wants_marks: Marked,
    conditionals: Vec<Conditional>,
    /// By name, each file's index among the program's files.
    indices: HashMap<Arc<str>, usize>,
    /// The defines from outside the source.
    configured: Vec<Arc<Macro>>,
}

/// Walks `roots` once, and returns the program and the macros that need marks.
pub(super) fn run(
    setup: &Flattener,
    roots: &[Arc<SourceFile>],
    marked: &Marked,
) -> Result<(Flattened, Marked)> {
    let mut walk = Walk {
        setup,
        program: Flattened::default(),
        output: Output::default(),
        devices: Condition::ALWAYS,
        stack: Vec::new(),
        inclusions: 0,
        once_macros: HashMap::new(),
        asks_for_files: false,
        marked,
        wants_marks: Marked::new(),
        conditionals: Vec::new(),
        indices: HashMap::new(),
        configured: Vec::new(),
    };
    for directive in setup.defines.file().directives {
        if let DirectiveKind::Define(definition) = directive.kind {
            let mark = walk.record(&definition.name, Change::Define(definition.clone()));
            mark.inspect(|it| walk.output.write(it));
            walk.configured.push(definition);
        }
    }
    for root in roots {
        walk.inline(root, Step::Stay)?;
    }
    walk.program.pieces = walk.output.pieces;
    Ok((walk.program, walk.wants_marks))
}

impl Walk<'_> {
    /// The places that are being read, innermost first.
    pub fn places(&self) -> Vec<Location> {
        let place = |frame: &Frame| Location {
            file: frame.file.name.to_string(),
            line: frame.line,
        };
        self.stack.iter().rev().map(place).collect()
    }

    pub fn error(&self, cause: impl ToString) -> SourceError {
        let mut places = self.places().into_iter();
        SourceError {
            at: places.next().unwrap_or_default(),
            included_from: places.collect(),
            cause: cause.to_string(),
        }
    }

    pub fn check_limits(&self) -> Result {
        let limit = if self.output.size > limits::FLATTENED_SIZE {
            format!("{} MiB", limits::FLATTENED_SIZE >> 20)
        } else if self.inclusions > limits::INCLUSIONS {
            format!("{} includes", limits::INCLUSIONS)
        } else if self.program.logic.is_exhausted() {
            let limit = limits::CONDITIONS;
            return Err(self.error(format!(
                "its conditions take over the limit of {limit} steps to follow"
            )));
        } else {
            return Ok(());
        };
        Err(self.error(format!(
            "with its includes inlined the program is over the limit of {limit}; \
             does a header lack an include guard?"
        )))
    }

    /// Makes the current line an error for every device that reaches it.
    pub fn trap(&mut self, cause: String) -> Result {
        let error = self.error(cause);
        if self.devices == Condition::ALWAYS {
            return Err(error);
        }
        let marker = markers::write(&error.at.file, error.at.line, Step::Stay);
        self.output.write(&format!(
            "{marker}#error {}\n",
            markers::quote(&error.cause)
        ));
        if self.devices != Condition::NEVER {
            self.program.faults.push((self.devices, error));
            self.inclusions += 1;
        }
        self.check_limits()
    }

    /// Adds to the history of `name`, and returns the lines of its mark if it needs one.
    pub fn record(&mut self, name: &Lexeme, change: Change) -> Option<String> {
        self.asks_for_files |= matches!(&change, Change::Define(it) if it.asks_for_files);
        let time = self.program.stretches.len();
        let event = self.program.macros.record(name, time, self.devices, change);
        let mark = self.marked.contains(&name.text).then(|| mark(&name.text))?;
        Some(format!("\n#undef {mark}\n#define {mark} {event}\n"))
    }

    /// Copies the current file up to the byte `end`, and passes over what follows up to `resume`.
    pub fn copy(&mut self, end: usize, resume: usize) {
        let Some(frame) = self.stack.last_mut() else {
            return;
        };
        let uses = &frame.file.include_levels;
        let uses = &uses[uses.partition_point(|it| (it.start as usize) < frame.copied)..];
        for token in uses.iter().take_while(|it| it.end as usize <= end) {
            self.output
                .copy(frame.index, frame.copied..token.start as usize);
            self.output.write(&mark(INCLUDE_LEVEL));
            self.wants_marks.insert(INCLUDE_LEVEL.into());
            frame.copied = token.end as usize;
        }
        self.output.copy(frame.index, frame.copied..end);
        frame.copied = frame.copied.max(resume);
    }

    /// Sets the macro that stands in for `__INCLUDE_LEVEL__`, which is always 0 in one text.
    pub fn set_level(&mut self, level: usize) {
        if self.marked.contains(INCLUDE_LEVEL) {
            let mark = mark(INCLUDE_LEVEL);
            self.output
                .write(&format!("\n#undef {mark}\n#define {mark} {level}"));
        }
    }

    /// Writes the marker that makes what follows `line` of the current file.
    pub fn resume(&mut self, line: u32, step: Step) -> Result {
        let (Some(frame), logic) = (self.stack.last(), &self.program.logic) else {
            return Ok(());
        };
        let mut renumbered = frame.renumbered.iter().rev();
        let marker = match renumbered.find(|it| logic.and(it.0, self.devices) != Condition::NEVER) {
            None => markers::write(&frame.file.name, line, step),
            Some((devices, from, Some(to)))
                if logic.without(self.devices, *devices) == Condition::NEVER =>
            {
                markers::write(
                    &to.file,
                    to.line.saturating_add(line.saturating_sub(*from)),
                    step,
                )
            }
            Some(_) => {
                return self.trap(
                    "a #line that depends on the device cannot come before an include".into(),
                );
            }
        };
        self.output.write(&marker);
        self.conditionals
            .iter_mut()
            .for_each(|it| it.holds_marker = true);
        Ok(())
    }

    /// Reads the whole of `file`.
    pub fn read(&mut self, file: &Arc<SourceFile>) -> Result {
        let Flattened {
            files,
            readers,
            logic,
            ..
        } = &mut self.program;
        let index = *self.indices.entry(file.name.clone()).or_insert_with(|| {
            files.push(file.clone());
            readers.push(Condition::NEVER);
            files.len() - 1
        });
        readers[index] = logic.or(readers[index], self.devices);
        self.stack.push(Frame {
            file: file.clone(),
            index,
            line: file.defect.as_ref().map_or(1, |it| it.0),
            copied: 0,
            renumbered: Vec::new(),
        });
        if let Some((_, cause)) = &file.defect {
            return self.trap(cause.clone());
        }
        let (top, mut start) = (self.stack.len() - 1, 0);
        for (position, directive) in file.directives.iter().enumerate() {
            self.add_code(index, start..directive.position);
            (start, self.stack[top].line) = (directive.position, directive.line);
            self.trust_wrapped_guard(file, &file.directives[position..]);
            if self.directive(file, directive)? {
                self.copy(directive.span.end, directive.span.end);
                self.resume(directive.next_line, Step::Stay)?;
            }
        }
        self.add_code(index, start..file.code.len());
        self.copy(file.text.len(), 0);
        Ok(())
    }

    fn add_code(&mut self, file: usize, code: std::ops::Range<usize>) {
        if !code.is_empty() && self.devices != Condition::NEVER {
            let devices = self.devices;
            self.program.stretches.push(Stretch {
                file,
                code,
                devices,
            });
        }
    }

    /// Carries out one directive, and says whether the lines after it need a marker.
    fn directive(&mut self, file: &Arc<SourceFile>, directive: &Directive) -> Result<bool> {
        let span = &directive.span;
        let addition = match &directive.kind {
            DirectiveKind::If(_)
            | DirectiveKind::Elif(_)
            | DirectiveKind::Else
            | DirectiveKind::Endif => {
                return self.branch(file, directive);
            }
            DirectiveKind::Include { operand, is_next } => {
                return self.include(file, directive, operand, *is_next);
            }
            DirectiveKind::Unsupported(name)
                if name.starts_with('#') && self.setup.driver_may_read =>
            {
                self.program.reads_files = true;
                None
            }
            DirectiveKind::Unsupported(name) => {
                self.copy(span.start, span.end);
                return self.trap(format!("{name} is not supported")).map(|()| true);
            }
            DirectiveKind::Once => {
                self.copy(span.start, span.end);
                self.once(file)
            }
            _ if self.devices == Condition::NEVER => None,
            DirectiveKind::Define(definition) => {
                if let Some(conflict) = self.conflict(definition) {
                    self.copy(span.start, span.end);
                    return self.trap(conflict).map(|()| true);
                }
                self.record(&definition.name, Change::Define(definition.clone()))
            }
            DirectiveKind::Undef(name) => self.record(name, Change::Undefine),
            DirectiveKind::PushMacro(name) | DirectiveKind::PopMacro(name) => {
                let Flattened {
                    macros,
                    logic,
                    stretches,
                    ..
                } = &mut self.program;
                let pushes = matches!(directive.kind, DirectiveKind::PushMacro(_));
                match pushes {
                    true => macros.push(name, self.devices),
                    false => macros.pop(name, stretches.len(), self.devices, logic),
                }
                let verb = if pushes { "push" } else { "pop" };
                let line = || format!("\n#pragma {verb}_macro(\"{}\")\n", mark(&name.text));
                self.marked.contains(&name.text).then(line)
            }
            DirectiveKind::Line(operand) => {
                return self.renumber(directive, operand).map(|()| false);
            }
            DirectiveKind::Error => {
                self.program.errors.push(self.devices);
                None
            }
            DirectiveKind::Other => None,
        };
        if let Some(lines) = &addition {
            self.copy(span.end, span.end);
            self.output.write(lines);
        }
        Ok(addition.is_some())
    }

    /// Carries out an `#if`, `#elif`, `#else` or `#endif`, and says whether a marker must follow.
    fn branch(&mut self, file: &SourceFile, directive: &Directive) -> Result<bool> {
        let mut conditional = match directive.kind {
            DirectiveKind::If(_) => None,
            _ => self.conditionals.pop(),
        }
        .unwrap_or(Conditional {
            outer: self.devices,
            undecided: self.devices,
            holds_marker: false,
        });
        let mut needs_marker = conditional.holds_marker;
        self.devices = conditional.undecided;
        match &directive.kind {
            DirectiveKind::If(operand) | DirectiveKind::Elif(operand)
                if self.devices != Condition::NEVER =>
            {
                needs_marker |= self.test(file, directive, operand)?;
            }
            DirectiveKind::Endif => {
                self.devices = conditional.outer;
                return Ok(needs_marker);
            }
            _ => {}
        }
        conditional.undecided = self
            .program
            .logic
            .without(conditional.undecided, self.devices);
        self.conditionals.push(conditional);
        self.check_limits().map(|()| needs_marker)
    }

    /// What to say if `definition` silently replaces a define from outside the source.
    fn conflict(&self, definition: &Macro) -> Option<String> {
        let (name, logic) = (&definition.name, &self.program.logic);
        let is_its_own = |it: &&Arc<Macro>| it.name.hash == name.hash && it.name.text == name.text;
        let given = self.configured.iter().find(is_its_own)?;
        let later = self.program.macros.history(name)?.events.iter().skip(1);
        let unchanged = later.filter(|it| !matches!(it.change, Change::Define(_)));
        let is_in_force = unchanged
            .into_iter()
            .all(|it| logic.and(it.devices, self.devices) == Condition::NEVER);
        (is_in_force && !given.is_same(definition)).then(|| {
            let (name, ours, theirs) = (
                &name.text,
                Lexeme::join(&definition.body),
                Lexeme::join(&given.body),
            );
            format!(
                "this defines {name} as `{ours}`, but it was given as `{theirs}`; to make this a \
                 default, put it inside #ifndef {name}"
            )
        })
    }
}
