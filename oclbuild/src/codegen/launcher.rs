//! Writes the typed launcher of a kernel and its variants, or the reason why it has none.
//!
//! The methods are generic or `#[inline]`, so a launcher that is not used is never compiled to
//! machine code, and all the work is in the runtime's `Launcher`.

use std::collections::HashSet;
use std::fmt::Write;

use super::Generator;
use super::arguments::angled;
use super::comments::{printable, quote};
use super::family::{Family, Member, required_size};
use super::names::{Case, Names};
use crate::analyze::signature::{Kernel, Unbound};

/// The fingerprint of `kernel` as a Rust literal.
fn fingerprint(kernel: &Kernel) -> String {
    let groups =
        [48, 32, 16, 0].map(|shift| format!("{:04x}", (kernel.fingerprint() >> shift) & 0xffff));
    format!("0x{}", groups.join("_"))
}

impl Generator<'_> {
    /// Writes a launcher for each of `families`, under the name that it `wanted` if that is free.
    pub(super) fn launchers(&mut self, families: &[Family], wanted: Vec<String>, mut names: Names) {
        let launchers = names.assign(Case::Type, wanted);
        // These come last, so that they never displace a name from the source.
        let structs = names.assign(Case::Type, launchers.iter().map(|it| format!("{it}Args")));
        for ((family, ty), arguments) in families.iter().zip(&launchers).zip(&structs) {
            self.launcher(ty, arguments, family);
        }
    }

    /// Writes the launcher `ty`, and the struct `by_name` of its arguments.
    fn launcher(&mut self, ty: &str, by_name: &str, family: &Family) {
        let Member { module, kernel, .. } = family.first();
        let Kernel {
            name, file, line, ..
        } = kernel;
        let members = Vec::from_iter(family.instances.iter().flatten());
        let required = required_size(members.iter().copied());
        let letters = (0..family.types_of(family.first()).len()).map(|it| {
            ["T", "U", "V"]
                .get(it)
                .map_or(format!("T{it}"), ToString::to_string)
        });
        let generics = Names::reserving([ty]).assign(Case::Type, letters);
        let parameters = self.parameters(family, &generics);
        let arguments = match parameters[..] {
            [] => String::new(),
            _ => self.arguments_struct((ty, by_name), &generics, &parameters),
        };

        let comment = self.comments.above(file, *line);
        let availability = match kernel.condition.as_deref() {
            None => String::new(),
            Some("") => "It exists only on some devices.".into(),
            Some(text) => format!("It exists only on devices with {}.", quote(text)),
        };
        let origin = format!("The kernel {} of {}.", quote(name), quote(file));
        self.code.doc(&[&comment, &origin, &availability]);
        let (mut field, mut fields) = (String::new(), "launcher");
        if !generics.is_empty() {
            let types = generics.join(", ");
            field = format!("types: ::core::marker::PhantomData<fn({types})>,\n");
            fields = "launcher, types: ::core::marker::PhantomData";
        }
        let (listed, bounded) = (
            angled(&generics),
            angled(
                generics
                    .iter()
                    .map(|it| format!("{it}: __rt::bytemuck::Pod")),
            ),
        );
        self.code.add(format!(
            "#[derive(Debug)]
            pub struct {ty}{listed} {{
                launcher: __rt::Launcher,
                {field}}}

            impl{bounded} {ty}{listed} {{"
        ));

        let (bound, constructor) = match members[..] {
            [_] => {
                let (program, fingerprint) = (module.program, fingerprint(kernel));
                let call = format!("new(source, {program:?}, {name:?}, {fingerprint})");
                ("", call)
            }
            _ => (
                " where Self: __rt::Variant",
                format!("of_variant::<Self>(source, {name:?})"),
            ),
        };
        self.code.add(format!(
            "/// Creates the kernel from a `Library` or a `Program`.
            ///
            /// # Errors
            ///
            /// If the program does not load, or lacks the kernel with this signature.
            pub fn new(source: &impl __rt::KernelSource) -> __rt::Result<Self>{bound} {{
                let launcher = __rt::Launcher::{constructor};
                launcher.map(|launcher| Self {{ {fields} }})
            }}

            /// The plain kernel, for queries such as its largest work-group size.
            #[inline]
            #[must_use]
            pub fn kernel(&self) -> &__rt::Kernel {{
                self.launcher.kernel()
            }}"
        ));
        if members
            .iter()
            .any(|it| !it.kernel.required_sizes.is_empty())
        {
            self.work_group_size(required);
        }
        let size = required.map(|size| format!(", in work-groups of `{size:?}`"));
        let summary = format!(
            "Enqueues the kernel over `grid`{}.",
            size.unwrap_or_default()
        );
        self.launch_methods(&summary, (by_name, &arguments), &parameters);
        self.code.add("}");
        if members.len() > 1 {
            self.instances(ty, family);
        }
    }

    /// Writes the getter of the required work-group size, and a constant if all variants agree.
    fn work_group_size(&mut self, agreed: Option<[u32; 3]>) {
        if let Some(size) = agreed {
            self.code.add(format!(
                "
                /// The kernel's `reqd_work_group_size` under the defines of the build.
                pub const WORK_GROUP_SIZE: [usize; 3] = {size:?};"
            ));
        }
        self.code.add(
            "
            /// The `reqd_work_group_size` in the program that this launcher was created from.
            #[inline]
            #[must_use]
            pub fn work_group_size(&self) -> ::core::option::Option<[usize; 3]> {
                self.launcher.work_group_size()
            }",
        );
    }

    /// Says for which types the launcher `ty` exists, and in which programs.
    fn instances(&mut self, ty: &str, family: &Family) {
        let needs_values = family.first().module.template.is_some();
        for members in &family.instances {
            let types = family.types_of(members[0]).into_iter();
            let types = angled(types.map(|it| self.types.path(it, "__types::")));
            let programs = Vec::from_iter(members.iter().map(|it| it.module.program));
            let programs = match members[0].module.template {
                // No one combination is the default. Naming the template makes `new` fail on a
                // `Library` with an error that lists the parameters to give.
                Some(template) if needs_values && members.len() > 1 => vec![template],
                // A program with a matrix but no parameters is itself the default.
                None if members.iter().all(|it| it.module.name() == programs[0]) => {
                    vec![programs[0]]
                }
                _ => programs,
            };
            let fingerprint = fingerprint(members[0].kernel);
            self.code.add(format!(
                "
                impl __rt::Variant for {ty}{types} {{
                    const PROGRAMS: &'static [&'static str] = &{programs:?};
                    const FINGERPRINT: u64 = {fingerprint};
                }}"
            ));
        }
    }
}

/// The section of a program's documentation on its kernels without a launcher; empty if none.
pub(super) fn unbound_section<'a>(kernels: impl Iterator<Item = &'a Kernel>) -> String {
    let (mut list, mut listed) = (String::new(), HashSet::new());
    for kernel in kernels {
        let reason = match &kernel.binding {
            Ok(_) => continue,
            Err(_) if !listed.insert(&kernel.name) => continue,
            Err(Unbound::Inexpressible(reason)) => printable(reason),
            Err(Unbound::DeviceDependent {
                what,
                conditions: [one, other],
            }) => format!(
                "{what} differs between devices with {} and with {}. To pin it, let a define \
                 make that choice, and set the define in a `[[program]]` variant in `oclbuild.toml`",
                quote(one),
                quote(other),
            ),
        };
        let _ = write!(list, "\n* {}: {reason}.", quote(&kernel.name));
    }
    if list.is_empty() {
        return list;
    }
    format!(
        "# Kernels without a binding\n\nThese are available by name, from `Program::kernel`.\n{list}"
    )
}
