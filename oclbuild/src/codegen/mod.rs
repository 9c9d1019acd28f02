//! Generates the Rust that `include_kernels!` includes: a module per program, a launcher per
//! kernel, and the types that they share.
//!
//! The text reaches the runtime through the alias `__oclbuild`, and takes nothing but macros and
//! primitive types from the prelude, since the user's names may shadow the rest.

mod arguments;
mod code;
mod comments;
mod constants;
mod data;
mod family;
mod launcher;
mod names;
mod types;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use code::Code;
use comments::{Comments, quote};
use family::Family;
use names::{Case, Names};
use oclbuild_core::c::SourceFile;
use types::Types;

use crate::analyze::signature::{Body, Interface};

/// The lints that the user's choice of names, comments and signatures could trip.
const ALLOW: &str = "#[allow(
    dead_code, missing_debug_implementations, non_camel_case_types, unreachable_pub, unsafe_code,
    unused_imports, clippy::disallowed_names, clippy::doc_link_with_quotes, clippy::doc_markdown,
    clippy::duplicate_underscore_argument, clippy::large_types_passed_by_value,
    clippy::many_single_char_names, clippy::module_inception, clippy::needless_pass_by_value,
    clippy::pub_underscore_fields, clippy::similar_names, clippy::struct_field_names,
    clippy::too_many_arguments, clippy::too_many_lines, clippy::trivially_copy_pass_by_ref,
    clippy::type_complexity, clippy::upper_case_acronyms, clippy::used_underscore_items,
    rustdoc::bare_urls,
)]";

/// One program, or one combination of a template's matrix.
pub(crate) struct Module<'a> {
    /// Its name, such as `filters/3x3-blur`.
    pub program: &'a str,
    /// The template that it is a combination of. The combinations share that name's Rust module.
    pub template: Option<&'a str>,
    pub interface: &'a Interface,
    /// The defines in effect for it.
    pub defines: &'a [(String, String)],
}

impl Module<'_> {
    /// The name that its Rust module is called after.
    fn name(&self) -> &str {
        self.template.unwrap_or(self.program)
    }
}

/// A Rust module: a program, a folder of programs, or both.
#[derive(Default)]
struct Node<'a> {
    /// Nothing for a folder, one for a program, and one for each combination of a matrix.
    modules: Vec<&'a Module<'a>>,
    children: BTreeMap<&'a str, Node<'a>>,
}

/// Writes the bindings of one bundle. The files beside this one add its methods.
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
        let path = module.name().split('/');
        path.fold(&mut root, |node, name| {
            node.children.entry(name).or_default()
        })
        .modules
        .push(module);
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
    let mut names = Names::reserving(["types"]);
    generator.children(&root, &mut names, true);
    modules.retain(|it| it.template.is_none());
    generator.generic_launchers(&modules, names);
    generator.code.text
}

/// What a bundle without launchers has: the constants of its own defines.
pub(crate) fn constants_only(defines: &[(String, String)]) -> String {
    let mut code = Code::default();
    constants::write(&mut code, defines, Names::reserving(["BUNDLE"]));
    code.text
}

impl Generator<'_> {
    /// Writes the module `types`.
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

    /// Writes the module `generic`, for the kernels whose types differ between `programs`.
    fn generic_launchers(&mut self, programs: &[&Module], mut names: Names) {
        let mut families = Family::all_in(programs);
        families.retain(|it| it.instances.len() > 1);
        if families.is_empty() {
            return;
        }
        let mut meanings = HashMap::<_, usize>::new();
        for family in &families {
            *meanings.entry(&family.first().kernel.name).or_default() += 1;
        }
        // As with types, kernels that share a name are each prefixed with their program.
        let wanted = families
            .iter()
            .map(Family::first)
            .map(|it| match meanings[&it.kernel.name] {
                1 => it.kernel.name.clone(),
                _ => format!("{}_{}", it.module.program, it.kernel.name),
            });
        let identifier = &names.assign(Case::Module, ["generic"])[0];
        self.code
            .doc(&["One launcher for each kernel whose types differ between programs."]);
        self.code.add(format!(
            "{ALLOW}\npub mod {identifier} {{\nuse super::{{__rt, __types}};"
        ));
        self.launchers(&families, wanted.collect(), Names::default());
        self.code.add("}");
    }

    /// Writes a Rust module for each child of `parent`.
    fn children(&mut self, parent: &Node, names: &mut Names, is_root: bool) {
        let identifiers = names.assign(Case::Module, parent.children.keys());
        for ((name, node), identifier) in parent.children.iter().zip(identifiers) {
            let kernels = node.modules.iter().flat_map(|it| &it.interface.kernels);
            match node.modules.first() {
                Some(module) => self.code.doc(&[
                    &format!("The program {}.", quote(module.name())),
                    &launcher::unbound_section(kernels),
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
            if let [first, others @ ..] = &node.modules[..] {
                self.program(first, others, names);
            }
            self.code.add("}");
        }
    }

    /// Writes a program, or a template with `others` as its further combinations. Only the types
    /// and defines on which all of them agree get a name in the module.
    fn program(&mut self, module: &Module, others: &[&Module], mut names: Names) {
        let mut definitions = types::used_by(module.interface);
        let mut defines = module.defines.to_vec();
        for other in others {
            let theirs = types::used_by(other.interface).into_iter();
            let theirs: HashSet<u64> = theirs.map(|it| it.identity).collect();
            definitions.retain(|it| theirs.contains(&it.identity));
            defines.retain(|it| other.defines.contains(it));
        }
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
        constants::write(&mut self.code, &defines, Names::reserving(values));

        let families = Family::all_in(&[&[module], others].concat());
        let wanted: Vec<String> = families
            .iter()
            .map(|family| {
                let kernel = family.first().kernel;
                let suffix = if names.is_taken(&Case::Type.apply(&kernel.name)) {
                    "_kernel"
                } else {
                    ""
                };
                format!("{}{suffix}", kernel.name)
            })
            .collect();
        self.launchers(&families, wanted, names);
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
                template: None,
                interface: &interface,
                defines: &[],
            };
            found += super::generate(&[module], &[], &|_| None)
                .matches("fn launch(")
                .count();
        }
        assert!(found > 100, "the damage leaves too little to read");
    }
}
