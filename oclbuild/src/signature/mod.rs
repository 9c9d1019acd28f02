//! Reads the kernels of a program, and the types that they take, from preprocessed source.
//!
//! The rule throughout: a signature is either known exactly or refused with a reason.

mod attributes;
mod check;
mod constant;
mod items;
mod kernel;
mod lexer;
mod parser;
mod records;
#[cfg(test)]
mod tests;
mod types;

use std::collections::HashMap;

use oclbuild_core::kernel_info::ArgInfo;
use oclbuild_core::key::Hasher;

pub(crate) use constant::Integer;
pub(crate) use items::skeleton;
pub(crate) use kernel::{Argument, Kind};
use lexer::Token;
use parser::{Parser, Scope};
pub(crate) use types::{Body, Definition, Enumerator, Field, Scalar, Shape, Type};

/// A part of a signature, or the reason why it cannot have a binding.
type Reading<T> = Result<T, String>;

/// The program as one class of device sees it.
pub(crate) struct View {
    /// C text such as `defined(cl_khr_fp64)`; empty when the program tests no device macro.
    pub condition: String,
    /// What [`skeleton`] left of the preprocessed program.
    pub skeleton: String,
}

/// What a program offers to the host.
#[derive(Debug, Default)]
pub(crate) struct Interface {
    /// The kernels of all views, in order of first appearance.
    pub kernels: Vec<Kernel>,
}

#[derive(Clone, Debug)]
pub(crate) struct Kernel {
    pub name: String,
    pub file: String,
    /// Where its declaration starts.
    pub line: u32,
    /// Every `reqd_work_group_size` that a view gives it.
    pub required_sizes: Vec<[u32; 3]>,
    pub binding: Result<Signature, Unbound>,
    /// The conditions of the views that have it; empty when all do.
    only_where: Vec<String>,
    declaration: String,
}

/// All that a launcher relies on.
#[derive(Clone, Debug)]
pub(crate) struct Signature {
    pub arguments: Vec<Argument>,
    pub required_size: Option<[u32; 3]>,
    fingerprint: u64,
}

/// Why a kernel has no typed binding.
#[derive(Clone, Debug)]
pub(crate) enum Unbound {
    Inexpressible(String),
    /// `what` differs between two views; these are the terms in which their conditions differ.
    DeviceDependent {
        what: String,
        conditions: [String; 2],
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub file: String,
    pub line: u32,
}

impl Place {
    fn of(token: &Token) -> Self {
        Self {
            file: lexer::unescape(token.file),
            line: token.line,
        }
    }
}

impl Kernel {
    /// A stable hash of the signature; 0 exactly when the kernel has no typed binding.
    pub(crate) fn fingerprint(&self) -> u64 {
        self.binding
            .as_ref()
            .map_or(0, |signature| signature.fingerprint)
    }

    /// The declaration as one line of C.
    pub(crate) fn declaration(&self) -> String {
        self.declaration.clone()
    }

    /// Compares the binding, if there is one, with a driver's argument info.
    pub(crate) fn check(&self, reported: &[ArgInfo]) -> Result<(), String> {
        self.binding.as_ref().map_or(Ok(()), |signature| {
            check::check(&signature.arguments, reported)
        })
    }

    /// If some devices lack it, what the others have in common, which may be nothing.
    pub(crate) fn condition(&self) -> Option<String> {
        let (first, rest) = self.only_where.split_first()?;
        Some(select_terms(first, |term| {
            rest.iter().all(|view| has_term(view, term))
        }))
    }

    /// Takes in the same kernel as another view has it.
    fn merge(&mut self, other: Self) {
        for size in other.required_sizes {
            if !self.required_sizes.contains(&size) {
                self.required_sizes.push(size);
            }
        }
        match (&mut self.binding, other.binding) {
            (Err(_), _) => {}
            (Ok(ours), Ok(theirs)) if ours.fingerprint == theirs.fingerprint => {
                for (ours, theirs) in ours.arguments.iter_mut().zip(theirs.arguments) {
                    ours.spellings.extend(theirs.spellings);
                }
            }
            (Ok(ours), theirs) => {
                let what = theirs.map_or("its signature".into(), |theirs| ours.difference(&theirs));
                let (one, another) = (&self.only_where[0], &other.only_where[0]);
                let conditions = [(one, another), (another, one)]
                    .map(|(own, rest)| select_terms(own, |term| !has_term(rest, term)));
                self.binding = Err(Unbound::DeviceDependent { what, conditions });
            }
        }
        self.only_where.extend(other.only_where);
    }
}

impl Signature {
    fn new(arguments: Vec<Argument>, required_size: Option<[u32; 3]>) -> Self {
        let [x, y, z] = required_size.unwrap_or_default();
        let lines: Vec<String> = arguments.iter().map(Argument::describe).collect();
        let fingerprint = digest(&format!("{x} {y} {z};{}", lines.join(";"))).max(1);
        Self {
            arguments,
            required_size,
            fingerprint,
        }
    }

    fn difference(&self, other: &Self) -> String {
        let mut pairs = self.arguments.iter().zip(&other.arguments);
        match pairs.find(|(ours, theirs)| ours.describe() != theirs.describe()) {
            Some((argument, _)) => format!("the argument `{}`", argument.name),
            None if self.required_size == other.required_size => "the number of arguments".into(),
            None => "the required work-group size".into(),
        }
    }
}

/// Reads the kernels of all views. C that is not understood costs a binding, never the build.
pub(crate) fn read<'a>(views: &'a [View]) -> Interface {
    let mut kernels: Vec<Kernel> = Vec::new();
    let mut positions = HashMap::new();
    // Most device macros change only function bodies, so most views look alike.
    let mut readings = HashMap::new();
    let read_view = |view: &'a View| {
        let reading = readings.entry(&view.skeleton);
        let found = reading.or_insert_with(|| read_skeleton(&view.skeleton));
        found.clone().into_iter().map(|kernel| Kernel {
            only_where: vec![view.condition.clone()],
            ..kernel
        })
    };
    for kernel in views.iter().flat_map(read_view) {
        let position = *positions
            .entry(kernel.name.clone())
            .or_insert(kernels.len());
        match kernels.get_mut(position) {
            Some(known) => known.merge(kernel),
            None => kernels.push(kernel),
        }
    }
    for kernel in &mut kernels {
        if kernel.only_where.len() >= views.len() {
            kernel.only_where.clear();
        }
    }
    Interface { kernels }
}

fn read_skeleton(skeleton: &str) -> Vec<Kernel> {
    let mut scope = Scope::default();
    let mut required_sizes = HashMap::new();
    let mut kernels = Vec::new();
    for item in items::items(skeleton) {
        let mut parser = Parser::new(&mut scope, &item.tokens);
        if !item.is_kernel {
            // A failure leaves its names undeclared, which the kernels that use them report.
            let _ = parser.declaration();
            continue;
        }
        let Some((name, list)) = kernel::split_header(&item.tokens) else {
            continue;
        };
        // A definition inherits the attributes of its prototype.
        if let Some(size) = parser.required_size() {
            required_sizes.insert(name.to_owned(), size);
        }
        if item.has_body {
            let required = required_sizes.remove(name).transpose();
            let Place { file, line } = Place::of(&item.tokens[0]);
            kernels.push(Kernel {
                name: name.into(),
                file,
                line,
                required_sizes: required.iter().flatten().copied().collect(),
                binding: required
                    .and_then(|size| Ok(Signature::new(parser.arguments(list)?, size)))
                    .map_err(Unbound::Inexpressible),
                only_where: Vec::new(),
                declaration: format!("kernel void {name}({})", lexer::spell(list)),
            });
        }
    }
    kernels
}

fn has_term(condition: &str, term: &str) -> bool {
    condition.split(" && ").any(|each| each == term)
}

fn select_terms(condition: &str, keep: impl Fn(&str) -> bool) -> String {
    let terms: Vec<&str> = condition.split(" && ").filter(|term| keep(term)).collect();
    terms.join(" && ")
}

fn digest(text: &str) -> u64 {
    let [a, b, c, d, e, f, g, h, ..] = Hasher::new("signature").field("text", text).finish().0;
    u64::from_le_bytes([a, b, c, d, e, f, g, h])
}
