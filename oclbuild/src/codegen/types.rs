//! Decides which Rust types a bundle needs and what each is called.

use std::collections::{HashMap, HashSet};

use super::Module;
use super::code::number;
use super::names::{Case, Names};
use crate::analyze::signature::{Body, Definition, Interface, Scalar, Shape, Type};

/// The Rust primitive for a scalar; `half` has none.
pub(super) fn primitive(scalar: Scalar) -> Option<&'static str> {
    Some(match scalar {
        Scalar::Char => "i8",
        Scalar::Uchar => "u8",
        Scalar::Short => "i16",
        Scalar::Ushort => "u16",
        Scalar::Int => "i32",
        Scalar::Uint => "u32",
        Scalar::Long => "i64",
        Scalar::Ulong => "u64",
        Scalar::Float => "f32",
        Scalar::Double => "f64",
        Scalar::Half => return None,
    })
}

/// The definitions that a program's launchers mention, each once and after its parts.
pub(super) fn used_by(interface: &Interface) -> Vec<&Definition> {
    fn visit<'a>(ty: &'a Type, seen: &mut HashSet<u64>, found: &mut Vec<&'a Definition>) {
        match &ty.shape {
            Shape::Array(element, _) => visit(element, seen, found),
            Shape::Named(definition) if seen.insert(definition.identity) => {
                for part in definition.body.parts() {
                    visit(part, seen, found);
                }
                if !is_redundant(definition) {
                    found.push(definition);
                }
            }
            _ => {}
        }
    }

    let (mut seen, mut found) = (HashSet::new(), Vec::new());
    let signatures = interface.kernels.iter().flat_map(|kernel| &kernel.binding);
    for argument in signatures.flat_map(|signature| &signature.arguments) {
        if let Some(ty) = argument.kind.data() {
            visit(ty, &mut seen, &mut found);
        }
    }
    found
}

/// Whether this is a typedef like `typedef struct point Point`, whose two names are one in Rust.
fn is_redundant(definition: &Definition) -> bool {
    let Body::Alias(target) = &definition.body else {
        return false;
    };
    matches!(&target.resolved().shape, Shape::Named(target)
        if Case::Type.apply(&target.name) == Case::Type.apply(&definition.name))
}

/// The contents of the module `types`.
pub(super) struct Types<'a> {
    pub definitions: Vec<&'a Definition>,
    /// The Rust name of each definition, by its identity.
    identifiers: HashMap<u64, String>,
}

impl<'a> Types<'a> {
    pub fn collect(modules: &[&Module<'a>]) -> Self {
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        let mut meanings: HashMap<&str, usize> = HashMap::new();
        for module in modules {
            for definition in used_by(module.interface) {
                if seen.insert(definition.identity) {
                    *meanings.entry(&definition.name).or_default() += 1;
                    found.push((module.program, definition));
                }
            }
        }
        // If several types share a name, each is prefixed with its program. Were one to keep the
        // plain name, adding a program could silently change which type that name means.
        let names =
            found.iter().map(
                |(program, Definition { name, .. })| match meanings[name.as_str()] {
                    1 => name.clone(),
                    _ => format!("{program}_{name}"),
                },
            );
        let identifiers = Names::default().assign(Case::Type, names);
        let definitions: Vec<_> = found
            .into_iter()
            .map(|(_, definition)| definition)
            .collect();
        let identifiers = definitions
            .iter()
            .map(|d| d.identity)
            .zip(identifiers)
            .collect();
        Self {
            definitions,
            identifiers,
        }
    }

    pub fn identifier(&self, definition: &Definition) -> &str {
        &self.identifiers[&definition.identity]
    }

    /// `ty` in Rust, with `prefix` leading to the module `types`.
    pub fn path(&self, ty: &Type, prefix: &str) -> String {
        match &ty.shape {
            Shape::Scalar(scalar) => primitive(*scalar).unwrap_or("__rt::Half").into(),
            Shape::Vector(scalar, lanes) => {
                format!("__rt::{}{lanes}", Case::Type.apply(scalar.name()))
            }
            Shape::Array(element, length) => {
                format!("[{}; {}]", self.path(element, prefix), number(*length))
            }
            Shape::Named(definition) => match self.identifiers.get(&definition.identity) {
                Some(identifier) => format!("{prefix}{identifier}"),
                None => self.path(ty.resolved(), prefix),
            },
        }
    }
}
