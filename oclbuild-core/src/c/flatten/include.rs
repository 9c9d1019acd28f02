//! Replaces an include by the file that it names, or by each file that it could name.

use std::sync::Arc;

use super::walk::{Result, Walk};
use crate::c::directive::{Directive, DirectiveKind, Header};
use crate::c::lexer::Lexeme;
use crate::c::logic::Condition;
use crate::c::macros::{Change, Macro};
use crate::c::markers::{self, Step};
use crate::c::{Lookup, SourceFile, predefined};
use crate::limits;

const UNREACHABLE: &str = "oclbuild took this include for one that no device reaches";

/// The include guard of `file`, if it surely is one. A header that only supplies a macro which some
/// devices lack, as with `#ifndef M_PI_F`, has the same shape.
fn own_guard(file: &SourceFile) -> Option<&Lexeme> {
    let guard = file.guard()?;
    let bare = guard.text.trim_matches('_').to_uppercase();
    let names_file = ["_H", "_CL", "_CLH", "_INC", "_INCLUDED"]
        .iter()
        .any(|it| bare.ends_with(it));
    let defines_it = |it: &Directive| matches!(&it.kind, DirectiveKind::Define(it) if it.name.text == guard.text);
    let has_contents = file.directives.len() > 3 || !file.code.is_empty();
    (has_contents
        && file.directives.iter().any(defines_it)
        && (names_file || !predefined::varies(&guard.text)))
    .then_some(guard)
}

impl Walk<'_> {
    /// Takes it that no compiler defines the guard `name`. Otherwise all of every header would
    /// depend on the device. A compiler that does define it meets an `#error` before it can miss
    /// anything.
    fn trust(&mut self, name: &Lexeme) {
        if !self.program.macros.mentions(name) {
            self.program
                .macros
                .record(name, 0, Condition::ALWAYS, Change::Undefine);
        }
    }

    /// Trusts a guard early if `rest` starts by testing it around the include of its header.
    pub fn trust_wrapped_guard(&mut self, file: &SourceFile, rest: &[Directive]) {
        if let [test, include, ..] = rest
            && let Some(header) = include.kind.header()
            && let Some(name) = test.kind.tests_undefined()
            && self.devices != Condition::NEVER
            && let Lookup::File(found) = self.setup.includes.find(&header, file)
            && own_guard(&found).is_some_and(|it| it.text == name.text)
        {
            self.trust(name);
        }
    }

    /// The devices here on which `name` is not defined.
    fn lacking(&self, name: &Lexeme) -> Condition {
        let logic = &self.program.logic;
        let by_device = || self.setup.assumptions.defines(&name.text, logic);
        logic.without(
            self.devices,
            self.program
                .macros
                .defined(name, self.devices, logic, by_device),
        )
    }

    /// Carries out a `#pragma once`, and returns the line that stands in for it.
    pub fn once(&mut self, file: &SourceFile) -> Option<String> {
        let name = self.once_macros.get(&file.identity)?.clone();
        let definition = Macro::read(std::slice::from_ref(&name))?;
        self.record(&name, Change::Define(definition.into()));
        Some(format!("\n#define {}", name.text))
    }

    /// Writes `file`, unless every device here has read it and a guard says so.
    pub fn inline(&mut self, file: &Arc<SourceFile>, step: Step) -> Result {
        let once = file.is_read_once().then(|| {
            let name = format!("__oclbuild_once_{}", self.once_macros.len());
            let known = self.once_macros.entry(file.identity.clone());
            known
                .or_insert_with(|| Lexeme::list(&name).remove(0))
                .clone()
        });
        once.iter()
            .chain(own_guard(file))
            .for_each(|it| self.trust(it));
        let outer = self.devices;
        let mut readers = outer;
        for guard in once.iter().chain(file.guard()) {
            readers = self.program.logic.and(readers, self.lacking(guard));
        }
        if readers == Condition::NEVER {
            let guards = once.iter().chain(file.guard());
            let guards = Vec::from_iter(guards.map(|it| format!("!defined {}", it.text)));
            let test = guards.join(" && ");
            self.output
                .write(&format!("\n#if {test}\n#error {UNREACHABLE}\n#endif\n"));
            return Ok(());
        }
        let copies = self
            .stack
            .iter()
            .filter(|it| it.file.identity == file.identity);
        if copies.count() >= limits::RECURSION {
            let (name, limit) = (&file.name, limits::RECURSION);
            return self.trap(format!(
                "{name} includes itself over {limit} times; does it lack an include guard?"
            ));
        } else if self.stack.len() >= limits::INCLUDE_DEPTH {
            return self.trap(format!(
                "includes are nested over the limit of {}",
                limits::INCLUDE_DEPTH
            ));
        }

        if let Some(name) = &once {
            self.output.write(&format!("\n#ifndef {}", name.text));
            self.devices = self.lacking(name);
        }
        let from = match step {
            Step::Enter(line) => Some(line),
            _ => None,
        };
        self.set_level(self.stack.len());
        self.output.write(&markers::write(&file.name, 1, step));
        self.inclusions += 1;
        self.read(file)?;
        // Two line feeds end a last line that ends in a backslash.
        self.output
            .write(if once.is_some() { "\n\n#endif" } else { "\n" });
        self.check_limits()?;
        self.stack.pop();
        self.set_level(self.stack.len().saturating_sub(1));
        self.devices = outer;
        from.map_or(Ok(()), |line| self.resume(line, Step::Back))
    }

    /// Replaces an include. As for any directive, the result says whether a marker must follow.
    pub fn include(
        &mut self,
        file: &SourceFile,
        directive: &Directive,
        operand: &[Lexeme],
        is_next: bool,
    ) -> Result<bool> {
        let (outer, span) = (self.devices, &directive.span);
        let read =
            |words: &[Lexeme]| Header::read(words, is_next).ok_or_else(|| Lexeme::join(words));
        let (cases, left) = self.expansions(file, operand, true, |words, _| read(words))?;
        let find = |header: &std::result::Result<Header, String>| match header {
            Ok(header) => match self.setup.includes.find(header, file) {
                Lookup::File(found) => Ok(found),
                _ => Err(format!("cannot find the include `{}`", header.name)),
            },
            Err(text) => Err(format!(
                "the include expands to `{text}`, which is neither \"name\" nor <name>"
            )),
        };
        let found: Vec<_> = cases.iter().map(|it| find(&it.2)).collect();
        if self.setup.driver_may_read
            && (left != Condition::NEVER || found.iter().any(|it| it.is_err()))
        {
            self.program.reads_files = true;
            return Ok(true);
        }
        if directive.kind.header().is_none() {
            let headers = cases.iter().map(|it| (it.0, it.2.clone()));
            let places = self.places();
            self.program
                .computed
                .entry(places)
                .or_default()
                .extend(headers);
        }
        self.copy(span.start, span.end);
        let choose = |walk: &mut Self, found: &std::result::Result<_, String>| match found {
            Ok(header) => walk.inline(header, Step::Enter(directive.line)),
            Err(cause) => walk.trap(cause.clone()),
        };
        let Some(first) = cases.first() else {
            return self.trap(UNREACHABLE.to_owned()).map(|()| true);
        };
        if left == Condition::NEVER && cases.iter().all(|it| it.2 == first.2) {
            return choose(self, &found[0]).map(|()| true);
        }

        let selectors = self.selectors(&cases);
        self.output.write("\n#if 0");
        for (position, (_, _, header)) in cases.iter().enumerate() {
            if cases[..position].iter().all(|it| it.2 != *header) {
                let alike = || cases.iter().zip(&selectors).filter(|it| it.0.2 == *header);
                let logic = &self.program.logic;
                self.devices = alike().fold(Condition::NEVER, |sum, it| logic.or(sum, it.0.0));
                let test = Vec::from_iter(alike().map(|it| &**it.1)).join(" || ");
                self.output.write(&format!("\n#elif {test}"));
                choose(self, &found[position])?;
            }
        }
        self.output.write("\n#else");
        self.devices = left;
        self.trap(format!(
            "this include names over the limit of {} files, by device",
            limits::CASES
        ))?;
        self.output.write("#endif");
        self.devices = outer;
        Ok(true)
    }
}
