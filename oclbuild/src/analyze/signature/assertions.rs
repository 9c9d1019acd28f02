//! Writes the C with which a device's compiler confirms what we have read.
//!
//! For `kernel void k(global const point *p, cell n)` that is a redeclaration in plain types, which
//! conflicts with the definition if any argument differs, and one assertion for each struct:
//!
//! ```c
//! __kernel void k(__global const struct point *, long);
//! typedef char ok[((sizeof(struct point) == 8) & (__builtin_offsetof(struct point, y) == 4)) ? 1 : -1];
//! ```

use std::collections::HashMap;

use oclbuild_core::model::Assertion;

use super::{Argument, ArgumentKind, Body, Definition, Field, Kernel, Shape, Type};

/// The assertions that the launchers of `kernels` rely on.
pub(crate) fn assertions(kernels: &[Kernel]) -> Vec<Assertion> {
    let mut writer = Writer::default();
    for kernel in kernels {
        if let Ok(signature) = &kernel.binding {
            writer.kernel(kernel, &signature.arguments);
        }
    }
    writer.list
}

#[derive(Default)]
struct Writer {
    list: Vec<Assertion>,
    /// By the identity of a type, the position of its assertion and the named types inside it.
    types: HashMap<u64, (usize, Vec<Type>)>,
}

/// The C conditions that hold if a type has the layout that we have read.
#[derive(Default)]
struct Facts {
    /// Those that need only standard C.
    plain: Vec<String>,
    /// Those that need builtins, which a compiler may lack.
    exact: Vec<String>,
    /// The types of the members, which need assertions of their own.
    parts: Vec<Type>,
}

/// Declarations that compile only if all of `facts` hold. `name` makes their names unique.
fn all_hold(name: &str, facts: &[String]) -> String {
    // Short runs keep a compiler from recursing deeply, and `&&` on constants draws a warning.
    let each = |(run, facts): (usize, &[String])| {
        format!(
            "typedef char __oclbuild_{name}_{run}[(({})) ? 1 : -1];",
            facts.join(") & (")
        )
    };
    facts.chunks(64).enumerate().map(each).collect()
}

fn is_type(ty: &str, expected: &str) -> String {
    format!("__builtin_types_compatible_p({ty}, {expected})")
}

impl Writer {
    fn kernel(&mut self, kernel: &Kernel, arguments: &[Argument]) {
        let declare = |types: Vec<String>| {
            let list = if types.is_empty() {
                "void".to_owned()
            } else {
                types.join(", ")
            };
            // The empty macro keeps a macro of the kernel's name from being called. Parentheses
            // would too, but NVIDIA's compiler then takes the declaration for another type.
            format!("__kernel void {} __oclbuild_nothing({list});", kernel.name)
        };
        let plain = Vec::from_iter(arguments.iter().map(|it| it.c_type.clone()));
        let mut lanes = Vec::new();
        let loose = arguments
            .iter()
            .map(|it| any_width(it, &mut lanes).unwrap_or_else(|| it.c_type.clone()));
        let loose = declare(loose.collect());
        let shown = plain.join(", ").replace("__", "");
        self.list.push(Assertion {
            kernels: vec![kernel.name.clone()],
            cause: format!(
                "`{}` does not take `({shown})`, as its launcher does",
                kernel.declaration
            ),
            guard: kernel.guard.clone(),
            plain: declare(plain),
            exact: String::new(),
            specialised: (!lanes.is_empty())
                .then(|| loose + &all_hold(&format!("k{}", self.list.len()), &lanes)),
        });
        let mut waiting = Vec::from_iter(arguments.iter().filter_map(|it| it.kind.data().cloned()));
        while let Some(ty) = waiting.pop() {
            match &ty.resolved().shape {
                Shape::Array(element, _) => waiting.push((**element).clone()),
                Shape::Named(definition) => waiting.extend(self.rely_on(definition, kernel)),
                _ => {}
            }
        }
    }

    /// Makes `kernel` rely on the layout of `definition`. Returns the types of its members, unless
    /// the kernel already relied on it.
    fn rely_on(&mut self, definition: &Definition, kernel: &Kernel) -> Vec<Type> {
        let (position, parts) = self.types.entry(definition.identity).or_insert_with(|| {
            let (name, mut facts) = (
                definition.c_name.as_deref().unwrap_or_default(),
                Facts::default(),
            );
            facts
                .plain
                .push(format!("sizeof({name}) == {}", definition.size));
            facts.members(name, "", 0, &definition.body);
            let (position, place) = (self.list.len(), &definition.place);
            self.list.push(Assertion {
                cause: format!(
                    "the type `{}` ({}:{}) has another layout than in Rust",
                    definition.name, place.file, place.line
                ),
                guard: kernel.guard.clone(),
                plain: all_hold(&format!("p{position}"), &facts.plain),
                exact: all_hold(&format!("e{position}"), &facts.exact),
                ..Assertion::default()
            });
            (position, facts.parts)
        });
        let assertion = &mut self.list[*position];
        if assertion.kernels.last() == Some(&kernel.name) {
            return Vec::new();
        }
        assertion.kernels.push(kernel.name.clone());
        if kernel.guard.is_empty() {
            assertion.guard.clear();
        } else if !assertion.guard.is_empty()
            && assertion.guard.split(" || ").all(|it| it != kernel.guard)
        {
            assertion.guard += &format!(" || {}", kernel.guard);
        }
        parts.clone()
    }
}

/// A tuner varies the vector width through which a kernel reads a buffer, as from `float` to
/// `float4`. The buffer holds the same numbers either way, so a specialised program may do that.
/// Returns the argument by its typedef's name, and adds the fact that this is such a vector.
fn any_width(argument: &Argument, facts: &mut Vec<String>) -> Option<String> {
    let ArgumentKind::Buffer {
        element: Some(element),
        ..
    } = &argument.kind
    else {
        return None;
    };
    let (Shape::Named(alias), Shape::Scalar(scalar) | Shape::Vector(scalar, 2 | 4 | 8 | 16)) =
        (&element.shape, &element.resolved().shape)
    else {
        return None;
    };
    let widths =
        ["", "2", "4", "8", "16"].map(|it| is_type(&alias.name, &format!("{}{it}", scalar.name())));
    let plain = element.c_type("*")?;
    facts.push(format!(
        "{} | {}",
        is_type(&alias.name, &element.c_type("")?),
        widths.join(" | ")
    ));
    Some(format!(
        "{}{} *",
        argument.c_type.strip_suffix(&plain)?,
        alias.name
    ))
}

impl Facts {
    /// The facts about the members of `body`, which lies at `offset` and `path` in the type `owner`.
    fn members(&mut self, owner: &str, path: &str, offset: u64, body: &Body) {
        match body {
            Body::Struct(fields) | Body::Union(fields) => {
                for Field {
                    name,
                    ty,
                    offset: own,
                    is_anonymous,
                    ..
                } in fields
                {
                    match &ty.resolved().shape {
                        Shape::Named(inner) if *is_anonymous => {
                            self.members(owner, path, offset + own, &inner.body)
                        }
                        _ => {
                            let (path, offset) = (format!("{path}{name}"), offset + own);
                            self.exact
                                .push(format!("__builtin_offsetof({owner}, {path}) == {offset}"));
                            self.member(owner, &path, offset, ty);
                        }
                    }
                }
            }
            Body::Enum(_, values) => self.plain.extend(
                values
                    .iter()
                    .map(|it| format!("{} == {}", it.name, it.value)),
            ),
            Body::Alias(_) => {}
        }
    }

    fn member(&mut self, owner: &str, path: &str, offset: u64, ty: &Type) {
        let member = format!("(({owner} *)0)->{path}");
        self.plain.push(format!("sizeof({member}) == {}", ty.size));
        match (&ty.resolved().shape, ty.c_type("")) {
            (Shape::Array(element, _), _) => {
                self.member(owner, &format!("{path}[0]"), offset, element)
            }
            (Shape::Named(unnamed), None) => {
                self.members(owner, &format!("{path}."), offset, &unnamed.body)
            }
            (_, name) => {
                self.exact
                    .extend(name.map(|it| is_type(&format!("__typeof__({member})"), &it)));
                self.parts.push(ty.clone());
            }
        }
    }
}
