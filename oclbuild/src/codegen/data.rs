//! Writes structs, unions, enums and typedefs, each asserting the layout that C gives it.

use oclbuild_core::c::Location;

use super::Generator;
use super::code::number;
use super::comments::quote;
use super::names::{Case, Names};
use super::types::primitive;
use crate::analyze::signature::{Body, Definition, Enumerator, Field, Scalar};

impl Generator<'_> {
    /// Writes the Rust type for `definition`.
    pub(super) fn definition(&mut self, definition: &Definition) {
        let Definition {
            name, place, body, ..
        } = definition;
        let ty = self.types.identifier(definition).to_owned();
        let kind = match body {
            Body::Alias(_) => "typedef",
            Body::Struct(_) => "struct",
            Body::Union(_) => "union",
            Body::Enum(..) => "enum",
        };
        self.code.doc(&[
            &self.comments.above(&place.file, place.line),
            &format!("The {kind} {} of {}.", quote(name), quote(&place.file)),
        ]);
        let offsets = match body {
            Body::Alias(target) => {
                return self
                    .code
                    .add(format!("pub type {ty} = {};", self.types.path(target, "")));
            }
            Body::Struct(fields) => self.structure(&ty, definition, fields),
            Body::Union(fields) => {
                self.union(&ty, definition, fields);
                Vec::new()
            }
            Body::Enum(scalar, values) => {
                self.enumeration(&ty, place, *scalar, values);
                Vec::new()
            }
        };
        self.plain_data(&ty, definition, &offsets);
    }

    /// Documents a member with its author's comment, or with `summary` if it has none.
    fn member_doc(&mut self, owner: &Location, place: &Location, summary: &str) {
        let comment = self.comments.on_member(place, owner.line);
        self.code.doc(&[if comment.is_empty() {
            summary
        } else {
            &comment
        }]);
    }

    fn open_record(&mut self, ty: &str, definition: &Definition) {
        self.code.add(format!(
            "#[derive(Clone, Copy, Debug, PartialEq)]
            #[repr(C, align({}))]
            pub struct {ty} {{",
            definition.align
        ));
    }

    /// Writes a struct with explicit padding, and returns the identifier and offset of each field.
    fn structure(
        &mut self,
        ty: &str,
        definition: &Definition,
        fields: &[Field],
    ) -> Vec<(String, u64)> {
        self.open_record(ty, definition);
        let identifiers = field_identifiers(fields);
        let mut end = 0;
        for (field, identifier) in fields.iter().zip(&identifiers) {
            self.padding(end, field.offset);
            end = field.offset + field.ty.size;
            // `repr(packed)` cannot hold an aligned type, have an alignment or pack one field.
            let align = field.ty.natural_align();
            let mut path = self.types.path(&field.ty, "");
            if align > definition.align || !field.offset.is_multiple_of(align) {
                path = format!("__rt::Unaligned<{path}>");
            }
            self.member_doc(
                &definition.place,
                &field.place,
                &format!("The field {}.", quote(&field.name)),
            );
            self.code.add(format!("pub {identifier}: {path},"));
        }
        self.padding(end, definition.size);
        self.code.add("}");
        identifiers
            .into_iter()
            .zip(fields.iter().map(|field| field.offset))
            .collect()
    }

    fn padding(&mut self, start: u64, end: u64) {
        if start < end {
            self.code
                .doc(&["Padding; `..Default::default()` fills it."]);
            self.code.add(format!(
                "pub _pad{start}: __rt::Padding<{}>,",
                number(end - start)
            ));
        }
    }

    /// Writes a union as bytes with a getter and a setter for each member. A Rust `union` would
    /// leave the bytes beyond its active member uninitialised.
    fn union(&mut self, ty: &str, definition: &Definition, fields: &[Field]) {
        self.open_record(ty, definition);
        self.code.doc(&["The bytes that the members share."]);
        self.code.add(format!(
            "pub bytes: [u8; {}],\n}}\n\nimpl {ty} {{",
            number(definition.size)
        ));
        for (field, identifier) in fields.iter().zip(field_identifiers(fields)) {
            let (path, size) = (self.types.path(&field.ty, ""), number(field.ty.size));
            let name = quote(&field.name);
            self.member_doc(
                &definition.place,
                &field.place,
                &format!("Reads the member {name}."),
            );
            self.code.add(format!(
                "#[must_use]
                pub fn get_{identifier}(&self) -> {path} {{
                    __rt::bytemuck::pod_read_unaligned(&self.bytes[..{size}])
                }}

                /// Writes the member {name}.
                pub fn set_{identifier}(&mut self, value: {path}) {{
                    self.bytes[..{size}].copy_from_slice(__rt::bytemuck::bytes_of(&value));
                }}"
            ));
        }
        self.code.add("}");
    }

    /// Writes an enum as a wrapped integer with constants. A Rust `enum` could not hold the other
    /// values that a kernel may store.
    fn enumeration(&mut self, ty: &str, place: &Location, scalar: Scalar, values: &[Enumerator]) {
        self.code.add(format!(
            "#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
            #[repr(transparent)]
            pub struct {ty}(pub {});

            impl {ty} {{",
            primitive(scalar).unwrap_or_default()
        ));
        let identifiers =
            Names::default().assign(Case::Constant, values.iter().map(|each| &each.name));
        for (each, identifier) in values.iter().zip(identifiers) {
            self.member_doc(
                place,
                &each.place,
                &format!("The value {}.", quote(&each.name)),
            );
            self.code.add(format!(
                "pub const {identifier}: Self = Self({});",
                number(each.value)
            ));
        }
        self.code.add("}");
    }

    /// Asserts the layout of `ty`, and implements `Pod` and `Default` for it.
    fn plain_data(&mut self, ty: &str, definition: &Definition, offsets: &[(String, u64)]) {
        self.code.add(format!(
            "
            const _: () = {{
                assert!(::core::mem::size_of::<{ty}>() == {});
                assert!(::core::mem::align_of::<{ty}>() == {});",
            number(definition.size),
            number(definition.align),
        ));
        for (field, offset) in offsets {
            let offset = number(*offset);
            self.code.add(format!(
                "assert!(::core::mem::offset_of!({ty}, {field}) == {offset});"
            ));
        }
        self.code.add(format!(
            "}};

            // SAFETY: every field is `Pod`.
            unsafe impl __rt::bytemuck::Zeroable for {ty} {{}}
            // SAFETY: every field is `Pod`, and the fields cover the size asserted above.
            unsafe impl __rt::bytemuck::Pod for {ty} {{}}

            impl ::core::default::Default for {ty} {{
                fn default() -> Self {{
                    __rt::bytemuck::Zeroable::zeroed()
                }}
            }}"
        ));
    }
}

fn field_identifiers(fields: &[Field]) -> Vec<String> {
    Names::default().assign(Case::Variable, fields.iter().map(|field| &field.name))
}
