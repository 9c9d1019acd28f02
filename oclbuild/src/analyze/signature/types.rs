//! The data types that cross between host and device, with their OpenCL C layout.

use std::sync::Arc;

use oclbuild_core::c::Location;

use super::{Reading, digest};

/// Keeps every walk over a type, its drop included, within the stack.
const MAX_DEPTH: u32 = 64;
/// The most members of a type, counting those of nested types wherever they occur. Assertions and
/// comparisons visit each one, and 30 nested pairs of structs would have a billion.
const MAX_MEMBERS: u64 = 1 << 16;
/// The largest type that a 32-bit host can hold.
const MAX_SIZE: u64 = i32::MAX as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    Char,
    Uchar,
    Short,
    Ushort,
    Int,
    Uint,
    Long,
    Ulong,
    Half,
    Float,
    Double,
}

impl Scalar {
    /// Every scalar in the order of its declaration, with its C name and size.
    const ALL: [(Self, &str, u64); 11] = [
        (Self::Char, "char", 1),
        (Self::Uchar, "uchar", 1),
        (Self::Short, "short", 2),
        (Self::Ushort, "ushort", 2),
        (Self::Int, "int", 4),
        (Self::Uint, "uint", 4),
        (Self::Long, "long", 8),
        (Self::Ulong, "ulong", 8),
        (Self::Half, "half", 2),
        (Self::Float, "float", 4),
        (Self::Double, "double", 8),
    ];

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|row| row.1 == name).map(|row| row.0)
    }

    /// Whether `word` can be one of several that spell an integer type.
    pub(super) fn is_keyword(word: &str) -> bool {
        matches!(
            word,
            "signed" | "unsigned" | "char" | "short" | "int" | "long"
        )
    }

    /// The type that keywords such as `unsigned long int` spell.
    pub(super) fn from_keywords(words: &[&str]) -> Option<Self> {
        let is_width = |word: &&str| matches!(*word, "char" | "short" | "long");
        let mut widths = words.iter().copied().filter(is_width);
        let width = widths.next().unwrap_or("int");
        let sign = if words.contains(&"unsigned") { "u" } else { "" };
        // OpenCL C reserves `long long`.
        Self::named(&format!("{sign}{width}")).filter(|_| widths.next().is_none())
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub(super) fn size(self) -> u64 {
        Self::ALL[self as usize].2
    }

    /// The values of an integer type; `None` for floating point.
    pub(super) fn range(self) -> Option<std::ops::Range<i128>> {
        let count = 1i128 << (8 * self.size());
        match self {
            Self::Char | Self::Short | Self::Int | Self::Long => Some(-count / 2..count / 2),
            Self::Uchar | Self::Ushort | Self::Uint | Self::Ulong => Some(0..count),
            Self::Half | Self::Float | Self::Double => None,
        }
    }

    pub(super) fn holds(self, value: i128) -> bool {
        self.range().is_some_and(|range| range.contains(&value))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Type {
    pub shape: Shape,
    pub size: u64,
    /// Its alignment in C, which an attribute on a typedef may have changed.
    pub align: u64,
    /// Its name, if C tells it from the scalar that has its layout, as it does `atomic_int`.
    pub(super) distinct_name: Option<String>,
    /// How deeply other types nest in it.
    depth: u32,
    /// Its scalars and vectors, with the element of an array counted once.
    members: u64,
}

#[derive(Clone, Debug)]
pub(crate) enum Shape {
    Scalar(Scalar),
    Vector(Scalar, u8),
    Array(Box<Type>, u64),
    Named(Arc<Definition>),
}

/// A type that the program itself declares.
#[derive(Debug)]
pub(crate) struct Definition {
    pub name: String,
    pub place: Location,
    pub body: Body,
    /// How C code names it, as in `struct point`, if it can.
    pub c_name: Option<String>,
    pub size: u64,
    pub align: u64,
    /// A hash of its name and layout. Definitions with the same one share a Rust type.
    pub identity: u64,
}

#[derive(Debug)]
pub(crate) enum Body {
    Alias(Type),
    Struct(Vec<Field>),
    Union(Vec<Field>),
    Enum(Scalar, Vec<Enumerator>),
}

#[derive(Debug)]
pub(crate) struct Field {
    pub name: String,
    pub place: Location,
    pub ty: Type,
    pub offset: u64,
    /// Whether it is a struct or union whose members count as those of its owner.
    pub is_anonymous: bool,
}

#[derive(Debug)]
pub(crate) struct Enumerator {
    pub name: String,
    pub place: Location,
    pub value: i128,
}

impl Body {
    /// The types that this one is made of.
    pub fn parts(&self) -> Vec<&Type> {
        match self {
            Self::Alias(target) => vec![target],
            Self::Struct(fields) | Self::Union(fields) => fields.iter().map(|f| &f.ty).collect(),
            Self::Enum(..) => Vec::new(),
        }
    }

    fn describe(&self) -> String {
        let list = |fields: &[Field]| -> String {
            let line = |f: &Field| format!("{} {} {};", f.offset, f.ty.describe(), f.name);
            fields.iter().map(line).collect()
        };
        match self {
            Self::Alias(target) => format!("typedef {}", target.describe()),
            Self::Struct(fields) => format!("struct {}", list(fields)),
            Self::Union(fields) => format!("union {}", list(fields)),
            Self::Enum(scalar, values) => {
                let line = |e: &Enumerator| format!("{}={};", e.name, e.value);
                let values: String = values.iter().map(line).collect();
                format!("enum {} {values}", scalar.name())
            }
        }
    }
}

impl Type {
    fn new(shape: Shape, size: u64, align: u64) -> Reading<Self> {
        let parts = match &shape {
            Shape::Scalar(_) | Shape::Vector(..) => Vec::new(),
            Shape::Array(element, _) => vec![&**element],
            Shape::Named(definition) => definition.body.parts(),
        };
        let depth = parts.iter().map(|it| it.depth + 1).max().unwrap_or(0);
        let members = parts.iter().map(|it| it.members).sum::<u64>().max(1);
        match size {
            _ if depth > MAX_DEPTH => Err("its types nest too deeply".into()),
            _ if members > MAX_MEMBERS => Err(format!("a type has over {MAX_MEMBERS} members")),
            0 => Err("a type without a size has no portable layout".into()),
            1..=MAX_SIZE => Ok(Self {
                shape,
                size,
                align,
                distinct_name: None,
                depth,
                members,
            }),
            _ => Err("a type is larger than 2 GiB".into()),
        }
    }

    /// A type that OpenCL C predefines under a name of one word.
    pub(super) fn builtin(name: &str) -> Option<Self> {
        let element = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let lanes: u8 = match &name[element.len()..] {
            "" => {
                let scalar = Scalar::named(name.trim_start_matches("atomic_"))?;
                let mut ty = Self::new(Shape::Scalar(scalar), scalar.size(), scalar.size()).ok()?;
                ty.distinct_name = name.starts_with("atomic_").then(|| name.to_owned());
                return Some(ty);
            }
            lanes @ ("2" | "3" | "4" | "8" | "16") => lanes.parse().ok()?,
            _ => return None,
        };
        let scalar = Scalar::named(element)?;
        let size = scalar.size() * u64::from(lanes.next_power_of_two());
        Self::new(Shape::Vector(scalar, lanes), size, size).ok()
    }

    pub(super) fn array(self, length: u64) -> Reading<Self> {
        if !self.size.is_multiple_of(self.align) {
            return Err("an array's elements are aligned beyond their size".into());
        }
        let (size, align) = (self.size.saturating_mul(length), self.align);
        Self::new(Shape::Array(Box::new(self), length), size, align)
    }

    /// A type that the program declares under `name`, and that C code can spell as `c_name`.
    pub(super) fn define(
        (name, c_name): (&str, Option<String>),
        place: Location,
        body: Body,
        size: u64,
        align: u64,
    ) -> Reading<Self> {
        let identity = digest(&format!("{name} {size} {align} {}", body.describe()));
        let definition = Definition {
            name: name.into(),
            place,
            body,
            c_name,
            size,
            align,
            identity,
        };
        Self::new(Shape::Named(Arc::new(definition)), size, align)
    }

    /// The type behind any typedefs.
    pub fn resolved(&self) -> &Self {
        match &self.shape {
            Shape::Named(definition) => match &definition.body {
                Body::Alias(target) => target.resolved(),
                _ => self,
            },
            _ => self,
        }
    }

    /// Its name in C with `declarator` applied, and with its aliases resolved. For a typedef of
    /// `float[4]` and the declarator `*`, that is `float (*)[4]`. An unnamed struct has none.
    pub(super) fn c_type(&self, declarator: &str) -> Option<String> {
        let resolved = self.resolved();
        let name = match (&resolved.shape, &resolved.distinct_name) {
            (_, Some(name)) => name.clone(),
            (Shape::Scalar(scalar), _) => scalar
                .name()
                .strip_prefix('u')
                .map_or(scalar.name().into(), |it| format!("unsigned {it}")),
            (Shape::Vector(..), _) => resolved.describe(),
            (Shape::Array(element, length), _) if declarator == "*" => {
                return element.c_type(&format!("(*)[{length}]"));
            }
            (Shape::Array(element, length), _) => {
                return element.c_type(&format!("{declarator}[{length}]"));
            }
            (Shape::Named(definition), _) => definition.c_name.clone()?,
        };
        Some(format!("{name} {declarator}").trim_end().to_owned())
    }

    /// The alignment without attributes on typedefs, which a Rust alias cannot carry.
    pub fn natural_align(&self) -> u64 {
        match &self.resolved().shape {
            Shape::Scalar(_) | Shape::Vector(..) => self.size,
            Shape::Array(element, _) => element.natural_align(),
            Shape::Named(definition) => definition.align,
        }
    }

    /// Text that is equal exactly for types of one layout and meaning; typedefs do not show.
    pub fn describe(&self) -> String {
        match &self.resolved().shape {
            Shape::Scalar(scalar) => scalar.name().into(),
            Shape::Vector(scalar, lanes) => format!("{}{lanes}", scalar.name()),
            Shape::Array(element, length) => format!("{}[{length}]", element.describe()),
            Shape::Named(definition) => format!("#{:x}", definition.identity),
        }
    }
}
