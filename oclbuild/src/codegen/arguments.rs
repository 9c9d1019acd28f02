//! Writes the two ways to pass a kernel's arguments: in order, and by name in a struct.

use std::fmt::Write;

use super::Generator;
use super::comments::quote;
use super::family::Family;
use super::names::{Case, Names};
use crate::analyze::signature::{ArgumentKind, Scalar, Shape};

/// One argument of a kernel, in Rust.
pub(super) struct Parameter {
    identifier: String,
    /// Its declaration in C and the author's comment, as Markdown.
    description: String,
    /// Its type in `launch`. A plain `Buffer` lets Rust infer elements and see through an `Arc`.
    in_order: String,
    /// Its type in the struct.
    by_name: String,
    /// The expression that makes an `Arg` of the field of `arguments`.
    value: String,
}

impl Generator<'_> {
    /// The arguments of `family`, whose type parameters are called `generics`.
    pub(super) fn parameters(&self, family: &Family, generics: &[String]) -> Vec<Parameter> {
        let first = family.first();
        let arguments = &first.signature.arguments;
        let names = arguments.iter().map(|argument| &argument.name);
        let identifiers = Names::reserving(["queue", "grid"]).assign(Case::Variable, names);
        let mut parameters = Vec::new();
        for (index, (argument, identifier)) in arguments.iter().zip(identifiers).enumerate() {
            let generic = family.parameters[index].map(|it| generics[it].clone());
            let is_char = |it: &Shape| matches!(it, Shape::Scalar(Scalar::Char));
            let data = argument.kind.data();
            let is_untyped = generic.is_none() && data.is_none_or(|it| is_char(&it.shape));
            let path = generic.or_else(|| match family.instances.len() {
                1 => Some(self.types.path(data?, "__types::")),
                // A typedef's name may belong to one of the variants.
                _ => Some(self.types.path(data?.resolved(), "__types::")),
            });
            let field = format!("arguments.{identifier}");
            let (in_order, by_name, value) = forms(&argument.kind, path, is_untyped, &field);
            let comment = self.comments.on_member(&argument.place, first.kernel.line);
            parameters.push(Parameter {
                identifier,
                description: format!("{} {}", quote(&argument.text), comment.replace('\n', " ")),
                in_order,
                by_name,
                value,
            });
        }
        parameters
    }

    /// Writes the struct `name` of the launcher `ty`, and returns its type.
    pub(super) fn arguments_struct(
        &mut self,
        (ty, name): (&str, &str),
        generics: &[String],
        parameters: &[Parameter],
    ) -> String {
        let borrows = parameters.iter().any(|it| it.by_name.starts_with('&'));
        let with_lifetime = |lifetime: &str| {
            let lifetime = borrows.then(|| lifetime.to_owned());
            angled(lifetime.iter().chain(generics))
        };
        self.code
            .doc(&[&format!("The arguments of [`{ty}::launch_with`].")]);
        self.code
            .add(format!("pub struct {name}{} {{", with_lifetime("'a")));
        for it in parameters {
            self.code.add(format!(
                "/// {}\npub {}: {},",
                it.description, it.identifier, it.by_name
            ));
        }
        self.code.add("}");
        format!("{name}{}", with_lifetime("'_"))
    }

    /// Writes `launch`, and `launch_with` for the struct `name` with the type `arguments`.
    pub(super) fn launch_methods(
        &mut self,
        summary: &str,
        (name, arguments): (&str, &str),
        parameters: &[Parameter],
    ) {
        let (mut list, mut declared, mut values) = (String::new(), String::new(), String::new());
        for it in parameters {
            let _ = writeln!(list, "* `{}`: {}", it.identifier, it.description);
            let _ = writeln!(declared, "{}: {},", it.identifier, it.in_order);
            let _ = writeln!(values, "{},", it.value);
        }
        let fields = Vec::from_iter(parameters.iter().map(|it| &*it.identifier)).join(", ");
        let call = match parameters {
            [] => "self.launcher.launch(queue, grid, &[])".to_owned(),
            _ => format!("self.launch_with(queue, grid, {name} {{ {fields} }})"),
        };
        self.code.doc(&[
            summary,
            list.trim_end(),
            "# Errors",
            "If the driver refuses an argument or the grid.",
            "# Safety",
            "With these arguments and this grid, the kernel must stay within its memory and have\n\
             no other undefined behaviour. Until the returned event completes, nothing else may\n\
             write what it reads or access what it writes, and host memory behind its buffers\n\
             must stay alive.",
        ]);
        self.code.add(format!(
            "#[inline]
            pub unsafe fn launch(
                &self,
                queue: &__rt::CommandQueue,
                grid: impl __rt::Geometry,
                {declared}) -> __rt::Result<__rt::Event> {{
                // SAFETY: the arguments have the kernel's types; the caller promises the rest.
                unsafe {{ {call} }}
            }}"
        ));
        if parameters.is_empty() {
            return;
        }
        self.code.add(format!(
            "
            /// As [`launch`](Self::launch), with arguments by name and any kind of memory.
            ///
            /// # Errors
            ///
            /// If the driver refuses an argument or the grid.
            ///
            /// # Safety
            ///
            /// As for `launch`. Shared virtual memory must stay alive until the event completes.
            #[inline]
            pub unsafe fn launch_with(
                &self,
                queue: &__rt::CommandQueue,
                grid: impl __rt::Geometry,
                arguments: {arguments},
            ) -> __rt::Result<__rt::Event> {{
                // SAFETY: the arguments have the kernel's types; the caller promises the rest.
                unsafe {{
                    self.launcher.launch(queue, grid, &[
                        {values}])
                }}
            }}"
        ));
    }
}

/// `items` as a list of generic arguments, which is nothing if there are none.
pub(super) fn angled(items: impl IntoIterator<Item = impl ToString>) -> String {
    match Vec::from_iter(items.into_iter().map(|it| it.to_string())).join(", ") {
        list if list.is_empty() => list,
        list => format!("<{list}>"),
    }
}

/// The [`Parameter::in_order`], [`Parameter::by_name`] and [`Parameter::value`] of the argument in
/// `field`. `data` is the type of its value or elements, unless that is `void`. A buffer that
/// `is_untyped` is one of `void` or `char`, for which the struct takes memory of any type.
fn forms(
    kind: &ArgumentKind,
    data: Option<String>,
    is_untyped: bool,
    field: &str,
) -> (String, String, String) {
    let same = |ty: String, value| (ty.clone(), ty.replace('&', "&'a "), value);
    let mutable = |written: bool| if written { "mut " } else { "" };
    match kind {
        ArgumentKind::Value(_) => same(
            data.unwrap_or_default(),
            format!("__rt::Arg::value(&{field})"),
        ),
        ArgumentKind::Buffer { written, .. } => {
            let element = data.as_deref().unwrap_or("impl ::core::marker::Sized");
            let target = if is_untyped { "__rt::Untyped" } else { element };
            let access = if *written { "Output" } else { "Input" };
            let mutable = mutable(*written);
            (
                format!("&{mutable}__rt::Buffer<{element}>"),
                format!("&'a {mutable}dyn __rt::{access}<{target}>"),
                format!("__rt::Arg::pointer({field})"),
            )
        }
        ArgumentKind::Local(_) => same(
            format!("__rt::Local<{}>", data.as_deref().unwrap_or("u8")),
            format!("__rt::Arg::local({field})"),
        ),
        ArgumentKind::Image { written } => same(
            format!("&{}__rt::Image", mutable(*written)),
            format!("__rt::Arg::memory({field})"),
        ),
        ArgumentKind::Sampler => same(
            "&__rt::Sampler".into(),
            format!("__rt::Arg::sampler({field})"),
        ),
    }
}
