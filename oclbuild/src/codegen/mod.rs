//! Generates the Rust that `include_kernels!` includes: a module per program, a launcher per
//! kernel, and the types that they share.
//!
//! The text reaches the runtime through the alias `__oclbuild`, and takes nothing but macros and
//! primitive types from the prelude, since the user's names may shadow the rest.

mod code;
mod comments;
mod constants;
mod data;
mod launcher;
mod names;
mod types;

use std::collections::BTreeMap;
use std::sync::Arc;

use code::Code;
use comments::{Comments, quote};
use names::{Case, Names};
use oclbuild_core::c::SourceFile;
use types::Types;

use crate::analyze::signature::{Body, Interface};

/// The lints that the user's choice of names, comments and signatures could trip.
const ALLOW: &str = "#[allow(
    dead_code, non_camel_case_types, unreachable_pub, unsafe_code, unused_imports,
    clippy::disallowed_names, clippy::doc_link_with_quotes, clippy::doc_markdown,
    clippy::duplicate_underscore_argument, clippy::large_types_passed_by_value,
    clippy::many_single_char_names, clippy::module_inception, clippy::pub_underscore_fields,
    clippy::similar_names, clippy::struct_field_names, clippy::too_many_arguments,
    clippy::too_many_lines, clippy::trivially_copy_pass_by_ref, clippy::upper_case_acronyms,
    rustdoc::bare_urls,
)]";

/// One program.
pub(crate) struct Module<'a> {
    /// Its name, such as `filters/3x3-blur`.
    pub program: &'a str,
    pub interface: &'a Interface,
    /// The defines in effect for it.
    pub defines: &'a [(String, String)],
}

/// A Rust module: a program, a folder of programs, or both.
#[derive(Default)]
struct Node<'a> {
    module: Option<&'a Module<'a>>,
    children: BTreeMap<&'a str, Node<'a>>,
}

struct Generator<'a> {
    code: Code,
    comments: Comments<'a>,
    types: Types<'a>,
}

/// The bindings of a bundle. `source` gives a file, for its comments.
pub(crate) fn generate(
    modules: &[Module],
    defines: &[(String, String)],
    source: &dyn Fn(&str) -> Option<Arc<SourceFile>>,
) -> String {
    let mut modules: Vec<&Module> = modules.iter().collect();
    modules.sort_by_key(|module| module.program);
    let mut root = Node::default();
    for &module in &modules {
        let path = module.program.split('/');
        path.fold(&mut root, |node, name| {
            node.children.entry(name).or_default()
        })
        .module = Some(module);
    }

    let mut generator = Generator {
        code: Code::default(),
        comments: Comments(source),
        types: Types::collect(&modules),
    };
    generator.code.add(
        "#[allow(unused_imports)]
        use self::{__oclbuild::typed::generated as __rt, types as __types};",
    );
    constants::write(&mut generator.code, defines, Names::reserving(["BUNDLE"]));
    generator.shared_types();
    generator.children(&root, &mut Names::reserving(["types"]), true);
    generator.code.text
}

impl Generator<'_> {
    fn shared_types(&mut self) {
        self.code
            .doc(&["The types that the kernels take, shared by all programs."]);
        self.code
            .add(format!("{ALLOW}\npub mod types {{\nuse super::__rt;"));
        for definition in self.types.definitions.clone() {
            self.definition(definition);
        }
        self.code.add("}");
    }

    fn children(&mut self, parent: &Node, names: &mut Names, is_root: bool) {
        let identifiers = names.assign(Case::Module, parent.children.keys());
        for ((name, node), identifier) in parent.children.iter().zip(identifiers) {
            match node.module {
                Some(module) => self.code.doc(&[
                    &format!("The program {}.", quote(module.program)),
                    &launcher::unbound_section(&module.interface.kernels),
                ]),
                None => self
                    .code
                    .doc(&[&format!("The programs in {}.", quote(name))]),
            }
            if is_root {
                self.code.add(ALLOW);
            }
            self.code.add(format!(
                "pub mod {identifier} {{\nuse super::{{__rt, __types}};"
            ));
            let mut names = Names::default();
            self.children(node, &mut names, false);
            if let Some(module) = node.module {
                self.program(module, names);
            }
            self.code.add("}");
        }
    }

    fn program(&mut self, module: &Module, mut names: Names) {
        let definitions = types::used_by(module.interface);
        let identifiers = names.assign(Case::Type, definitions.iter().map(|each| &each.name));
        // An enum is a tuple struct, whose name is also a value, like a constant's.
        let mut values = Vec::new();
        for (definition, identifier) in definitions.iter().zip(&identifiers) {
            self.code.add(match self.types.identifier(definition) {
                shared if shared == identifier => format!("pub use __types::{shared};"),
                shared => format!("pub use __types::{shared} as {identifier};"),
            });
            if matches!(definition.body, Body::Enum(..)) {
                values.push(identifier.as_str());
            }
        }
        constants::write(&mut self.code, module.defines, Names::reserving(values));

        let kernels = module.interface.kernels.iter();
        let bound: Vec<_> = kernels
            .filter_map(|k| Some((k, k.binding.as_ref().ok()?)))
            .collect();
        let wanted: Vec<String> = bound
            .iter()
            .map(|(kernel, _)| {
                let suffix = if names.is_taken(&Case::Type.apply(&kernel.name)) {
                    "_kernel"
                } else {
                    ""
                };
                format!("{}{suffix}", kernel.name)
            })
            .collect();
        for ((kernel, signature), ty) in bound.into_iter().zip(names.assign(Case::Type, wanted)) {
            self.launcher(&ty, module.program, kernel, signature);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::analyze::signature::assertions;
    use crate::analyze::signature::tests::interface;

    #[test]
    fn damaged_text_is_survived() {
        let words: Vec<&str> = "typedef struct s { int a [ 2 << sizeof ( long ) ] ; union { char b ; } ; } \
        __attribute__ ( ( packed , aligned ( 8 ) ) ) t ; enum e { A = - 1 ? 'x' : 2 , B } ; \n # 3 \"f \n \
        kernel __attribute__ ( ( reqd_work_group_size ( 1 , B , 1 ) ) ) void k ( global t * p , enum e é ) { }"
        .split(' ')
        .collect();
        let mut random = fastrand::Rng::with_seed(1);
        let mut found = 0;
        for _ in 0..5000 {
            let mut text = words.clone();
            for _ in 0..random.usize(1..6) {
                text[random.usize(..words.len())] = words[random.usize(..words.len())];
            }
            let interface = interface(&text.join(" "));
            assertions(&interface.kernels);
            let module = super::Module {
                program: "p",
                interface: &interface,
                defines: &[],
            };
            found += super::generate(&[module], &[], &|_| None)
                .matches("fn launch")
                .count();
        }
        assert!(found > 100, "the damage leaves too little to read");
    }
}
