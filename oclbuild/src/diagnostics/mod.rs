//! Collects what went wrong, each message once, and shows it as `rustc` would.

mod log;
mod render;

use std::collections::{BTreeMap, BTreeSet};

use oclbuild_core::c::markers::SourceMap;
use oclbuild_core::c::{Location, SourceError};
use oclbuild_core::compile::CompileError;
use oclbuild_core::compile::opencl::CallError;
use oclbuild_core::format::bundle::Bundle;
use oclbuild_core::model::BinaryInfo;
use oclbuild_core::model::Identity;
use oclbuild_core::resolve::Origin;

use self::log::Position;
pub(crate) use self::render::{error_at, render_span};
use crate::error::{Result, StageError};
use crate::message::Message;
use crate::precompile::{Compiled, Outcome};

/// An overloaded built-in function has dozens of candidates.
const MAX_NOTES: usize = 6;
/// Compilers stop after a few errors, but not after any number of warnings.
const MAX_WARNINGS: usize = 50;

type Sources<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

/// A position with its line of source, where we have that file.
#[derive(Clone, Debug)]
struct Excerpt {
    at: Position,
    line: Option<Vec<u8>>,
}

impl Excerpt {
    fn new(at: &Position, sources: Sources) -> Self {
        let line = sources(&at.file).and_then(|text| {
            let mut lines = text.split(|&byte| byte == b'\n');
            lines
                .nth(at.line.checked_sub(1)? as usize)
                .map(<[u8]>::to_vec)
        });
        let at = at.clone();
        Self { at, line }
    }
}

#[derive(Debug, Default)]
struct Diagnostic {
    /// Whether it fails the run, which a compiler's error need not.
    is_fatal: bool,
    text: String,
    excerpt: Option<Excerpt>,
    notes: Vec<(String, Excerpt)>,
    included_from: Vec<Location>,
    /// A log that we could not read.
    raw_log: Option<String>,
    help: Option<String>,
    programs: BTreeSet<String>,
    devices: BTreeSet<String>,
}

/// The advice for a compiler's `message` about an unknown name in capitals, which is likely a macro.
fn suggest_parameter(message: &str) -> Option<String> {
    let (start, rest) = message.split_once('\'')?;
    let (name, _) = rest.split_once('\'')?;
    let is_unknown = ["use of undeclared identifier ", "unknown type name "].contains(&start);
    let is_macro = name.starts_with(char::is_uppercase) && !name.contains(char::is_lowercase);
    (is_unknown && is_macro && !name.starts_with("CLK_")).then(|| {
        format!(
            "if the application gives {name} to `specialize`, add `parameters = [\"{name}\"]` to \
             the program's [[program]] entry"
        )
    })
}

/// The diagnostics of one run.
#[derive(Debug, Default)]
pub struct Report {
    diagnostics: Vec<Diagnostic>,
    index: BTreeMap<(String, Option<Position>, Option<String>), usize>,
}

impl Report {
    /// Adds `new`, or merges it into the same message from another device or program.
    fn add(&mut self, new: Diagnostic) {
        let at = new.excerpt.as_ref().map(|it| it.at.clone());
        let key = (new.text.clone(), at, new.raw_log.clone());
        let position = *self.index.entry(key).or_insert(self.diagnostics.len());
        let Some(known) = self.diagnostics.get_mut(position) else {
            return self.diagnostics.push(new);
        };
        known.is_fatal |= new.is_fatal;
        known.programs.extend(new.programs);
        known.devices.extend(new.devices);
        // PoCL leaves out notes, and the names of macros.
        let detail = |notes: &[(String, Excerpt)]| {
            notes
                .iter()
                .map(|(it, _)| 1 + usize::from(it.contains('\'')))
                .sum::<usize>()
        };
        if detail(&new.notes) > detail(&known.notes) {
            known.notes = new.notes;
        }
    }

    /// Adds all of `other`.
    pub fn append(&mut self, other: Self) {
        other.diagnostics.into_iter().for_each(|it| self.add(it));
    }

    /// Adds a message that has no place in the source.
    pub fn add_message(&mut self, is_fatal: bool, text: &str) {
        self.add(Diagnostic {
            is_fatal,
            text: text.to_owned(),
            ..Diagnostic::default()
        });
    }

    pub(crate) fn add_source_error(
        &mut self,
        program: &str,
        error: &SourceError,
        is_fatal: bool,
        sources: Sources,
    ) {
        let at = Position {
            file: error.at.file.clone(),
            line: error.at.line,
            column: None,
        };
        self.add(Diagnostic {
            is_fatal,
            text: error.cause.clone(),
            excerpt: Some(Excerpt::new(&at, sources)),
            included_from: error.included_from.clone(),
            programs: [program.to_owned()].into(),
            ..Diagnostic::default()
        });
    }

    /// Adds a warning about the line `at` of `program`, as `device` builds it.
    fn add_warning(
        &mut self,
        bundle: &Bundle,
        program: &str,
        device: &Identity,
        at: Location,
        text: String,
    ) {
        let at = Position {
            file: at.file,
            line: at.line,
            column: None,
        };
        self.add(Diagnostic {
            text,
            excerpt: Some(Excerpt::new(&at, &|name| bundle.file(name).ok()?)),
            programs: [program.to_owned()].into(),
            devices: [device.to_string()].into(),
            ..Diagnostic::default()
        });
    }

    /// Adds the messages of `log`, and says whether an error was among them.
    fn add_log(
        &mut self,
        bundle: &Bundle,
        program: &str,
        device: &Identity,
        log: &str,
        is_fatal: bool,
    ) -> Result<bool> {
        let (mut messages, mut warnings) = (log::parse(log), 0..);
        messages.retain(|it| it.is_error || warnings.next() < Some(MAX_WARNINGS));
        let record = if messages.is_empty() {
            None
        } else {
            bundle.unit(program)?
        };
        let Some(record) = record else {
            return Ok(false);
        };
        let map = SourceMap::new(&bundle.source(program, &record.unit)?.text);
        let defines = record.unit.defines.text();
        let sources = |name: &str| match name {
            "<defines>" => defines.split_once('\n').map(|(_, lines)| lines.into()),
            _ => bundle.file(name).ok()?,
        };
        let has_error = messages.iter().any(|message| message.is_error);
        for message in messages {
            let notes = message
                .notes
                .iter()
                .map(|(text, at)| (text.clone(), Excerpt::new(at, &sources)));
            self.add(Diagnostic {
                is_fatal: is_fatal && message.is_error,
                help: match &record.recorded_in {
                    Some(file) => Some(format!("this is the call that is recorded in {file}")),
                    None => suggest_parameter(&message.text),
                },
                text: match message.is_error && !is_fatal {
                    true => format!("no binary for a device that rejects this: {}", message.text),
                    false => message.text,
                },
                excerpt: Some(Excerpt::new(&message.at, &sources)),
                notes: notes
                    .filter(|(_, it)| it.line.is_some())
                    .take(MAX_NOTES)
                    .collect(),
                included_from: map.included_from(&message.at.file),
                raw_log: None,
                programs: [program.to_owned()].into(),
                devices: [device.to_string()].into(),
            });
        }
        Ok(has_error)
    }

    /// Adds the warnings about a program that built: those in its log, each launcher that its
    /// compiler has contradicted, and each kernel that the driver lacks although it should not.
    fn add_warnings(
        &mut self,
        bundle: &Bundle,
        program: &str,
        device: &Identity,
        info: &BinaryInfo,
    ) -> Result<()> {
        let is_reported = |name: &str| info.kernels.iter().any(|it| it.name == name);
        for declared in bundle.source_record(program)?.declarations {
            let (name, at) = (
                &declared.name,
                Location {
                    file: declared.file,
                    line: declared.line,
                },
            );
            let text = match info.contradictions.iter().find(|it| it.kernel == *name) {
                _ if !is_reported(name) && declared.is_conditional => continue,
                _ if !is_reported(name) => format!(
                    "the driver has no kernel `{name}`; is that also the name of a built-in function?"
                ),
                Some(it) => format!(
                    "{}; the typed launcher of `{name}` will refuse it, and it stays available by name",
                    it.cause
                ),
                None => continue,
            };
            self.add_warning(bundle, program, device, at, text);
        }
        self.add_log(bundle, program, device, &info.log, false)
            .map(drop)
    }

    /// Adds what there is to say about one program of `bundle` on one device. `is_fatal` says
    /// whether a missing binary is an error or a warning.
    pub fn add_outcome(
        &mut self,
        bundle: &Bundle,
        compiled: &Compiled,
        is_fatal: bool,
    ) -> Result<()> {
        let (program, device) = (compiled.program, &compiled.device.identity);
        let (cause, raw_log) = match &compiled.outcome {
            // A bundle keeps nothing that could be said about its binaries.
            Outcome::Built(it, Origin::Embedded) if it.info.kernels.is_empty() => return Ok(()),
            Outcome::Built(it, _) => return self.add_warnings(bundle, program, device, &it.info),
            Outcome::Skipped(_) => return Ok(()),
            Outcome::Failed(CompileError::Rejected { code, log }) => {
                if self.add_log(bundle, program, device, log, is_fatal)? {
                    return Ok(());
                }
                let error = CallError {
                    call: "clBuildProgram",
                    code: *code,
                };
                let log = if log.is_empty() {
                    error.to_string()
                } else {
                    log.clone()
                };
                ("the driver rejects it".to_owned(), Some(log))
            }
            Outcome::Failed(cause) => (cause.to_string(), None),
        };
        let roots = bundle.source_record(program)?.includes.roots;
        let file = roots.first().map_or(program, |it| it);
        self.add(Diagnostic {
            is_fatal,
            text: format!("no binary for {file}: {cause}"),
            raw_log,
            programs: [program.to_owned()].into(),
            devices: [device.to_string()].into(),
            ..Diagnostic::default()
        });
        Ok(())
    }

    /// Whether anything in it fails the run.
    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(|it| it.is_fatal)
    }

    /// The programs that have an error, each with the text of its first.
    pub fn failing_programs(&self) -> BTreeMap<&str, &str> {
        let mut programs = BTreeMap::new();
        for error in self.diagnostics.iter().filter(|it| it.is_fatal) {
            for program in &error.programs {
                programs.entry(&**program).or_insert(&*error.text);
            }
        }
        programs
    }

    /// The warnings, or the error that holds every diagnostic.
    pub fn conclude(&self) -> Result<String> {
        let text = self.render();
        let title = match self.failing_programs().len() {
            _ if !self.has_errors() => return Ok(text),
            0 => "cannot embed the OpenCL programs".to_owned(),
            1 => "cannot build 1 OpenCL program".to_owned(),
            count => format!("cannot build {count} OpenCL programs"),
        };
        Err(StageError::Input(format!("{title}\n\n{text}")))
    }

    /// All of it, with the errors last, where a terminal shows them.
    pub fn messages(&self) -> Vec<Message> {
        let mut messages = Vec::from_iter(self.diagnostics.iter().map(render::message));
        messages.sort_by_key(|it| it.is_error);
        messages
    }

    /// All of it as plain text.
    pub fn render(&self) -> String {
        Vec::from_iter(self.messages().into_iter().map(|it| it.rendered)).join("\n\n")
    }
}
