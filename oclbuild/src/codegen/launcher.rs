//! Writes the typed launcher of one kernel, or the reason why it has none.
//!
//! The methods are generic or `#[inline]`, so a launcher that is not used is never compiled to
//! machine code, and all the work is in the runtime's `Launcher`.

use std::fmt::Write;

use super::Generator;
use super::comments::{printable, quote};
use super::names::{Case, Names};
use crate::analyze::signature::{ArgumentKind, Kernel, Signature, Type, Unbound};

impl Generator<'_> {
    pub(super) fn launcher(
        &mut self,
        ty: &str,
        program: &str,
        kernel: &Kernel,
        signature: &Signature,
    ) {
        let Kernel {
            name, file, line, ..
        } = kernel;
        let comment = self.comments.above(file, *line);
        let availability = match kernel.condition.as_deref() {
            None => String::new(),
            Some("") => "It exists only on some devices.".into(),
            Some(text) => format!("It exists only on devices with {}.", quote(text)),
        };
        let origin = format!("The kernel {} of {}.", quote(name), quote(file));
        self.code.doc(&[&comment, &origin, &availability]);

        let fingerprint = [48, 32, 16, 0]
            .map(|shift| format!("{:04x}", (kernel.fingerprint() >> shift) & 0xffff));
        let fingerprint = fingerprint.join("_");
        let required = kernel.required_size.unwrap_or_default();
        self.code.add(format!(
            "#[derive(Debug)]
            pub struct {ty} {{
                launcher: __rt::Launcher,
            }}

            impl {ty} {{
                /// Creates the kernel from a `Library` or a `Program`.
                ///
                /// # Errors
                ///
                /// If the program does not load, or lacks the kernel with this signature.
                pub fn new(source: &impl __rt::KernelSource) -> __rt::Result<Self> {{
                    let launcher = __rt::Launcher::new(source, {program:?}, {name:?}, 0x{fingerprint}, {required:?});
                    launcher.map(|launcher| Self {{ launcher }})
                }}

                /// The plain kernel, for queries such as its largest work-group size.
                #[inline]
                #[must_use]
                pub fn kernel(&self) -> &__rt::Kernel {{
                    self.launcher.kernel()
                }}"
        ));
        self.launch_method(kernel, signature);
    }

    fn launch_method(&mut self, kernel: &Kernel, signature: &Signature) {
        let names = signature.arguments.iter().map(|argument| &argument.name);
        let identifiers = Names::reserving(["queue", "grid"]).assign(Case::Variable, names);
        let (mut list, mut parameters, mut values) = (String::new(), String::new(), String::new());
        for (argument, identifier) in signature.arguments.iter().zip(identifiers) {
            let comment = self
                .comments
                .on_member(&argument.place, kernel.line)
                .replace('\n', " ");
            let (path, constructor) = self.parameter(&argument.kind);
            let _ = writeln!(
                list,
                "* `{identifier}`: {} {comment}",
                quote(&argument.text)
            );
            let _ = writeln!(parameters, "{identifier}: {path},");
            let _ = writeln!(values, "__rt::Arg::{constructor}{identifier}),");
        }
        let size = kernel
            .required_size
            .map(|size| format!(", in work-groups of `{size:?}`"));
        self.code.doc(&[
            &format!(
                "Enqueues the kernel over `grid`{}.",
                size.unwrap_or_default()
            ),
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
                {parameters}) -> __rt::Result<__rt::Event> {{
                // SAFETY: the arguments have the kernel's types; the caller promises the rest.
                unsafe {{
                    self.launcher.launch(queue, grid, &[
                        {values}])
                }}
            }}
            }}"
        ));
    }

    /// The Rust type of a parameter, and the start of the call that makes it an `Arg`.
    fn parameter(&self, kind: &ArgumentKind) -> (String, &'static str) {
        let path = |ty: &Type| self.types.path(ty, "__types::");
        let borrow = |written: bool| if written { "&mut " } else { "&" };
        match kind {
            ArgumentKind::Value(ty) => (path(ty), "value(&"),
            ArgumentKind::Buffer { element, written } => {
                let element = element
                    .as_ref()
                    .map_or("impl ::core::marker::Sized".into(), path);
                (
                    format!("{}__rt::Buffer<{element}>", borrow(*written)),
                    "memory(",
                )
            }
            ArgumentKind::Local(element) => (
                format!(
                    "__rt::Local<{}>",
                    element.as_ref().map_or("u8".into(), path)
                ),
                "local(",
            ),
            ArgumentKind::Image { written } => {
                (format!("{}__rt::Image", borrow(*written)), "memory(")
            }
            ArgumentKind::Sampler => ("&__rt::Sampler".into(), "sampler("),
        }
    }
}

/// The section of a program's documentation on its kernels without a launcher; empty if none.
pub(super) fn unbound_section(kernels: &[Kernel]) -> String {
    let mut list = String::new();
    for kernel in kernels {
        let reason = match &kernel.binding {
            Ok(_) => continue,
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
