//! The data types that cross between host and device, with their OpenCL C layout.

use std::sync::Arc;

use super::{Place, Reading, digest};

/// Keeps every walk over a type, its drop included, within the stack.
const MAX_DEPTH: u32 = 64;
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
    /// In C, where an attribute on a typedef may have changed it.
    pub align: u64,
    /// Its name, if C tells it from the scalar that has its layout, as it does `atomic_int`.
    pub(super) distinct_name: Option<String>,
    depth: u32,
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
    pub place: Place,
    pub body: Body,
    /// How C code names it, as in `struct point`, if it can.
    pub c_name: Option<String>,
    pub size: u64,
    pub align: u64,
    /// Equal for definitions that can be one Rust type.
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
    pub place: Place,
    pub ty: Type,
    pub offset: u64,
    /// Whether it is a struct or union whose members count as those of its owner.
    pub is_anonymous: bool,
}

#[derive(Debug)]
pub(crate) struct Enumerator {
    pub name: String,
    pub place: Place,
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
    fn new(shape: Shape, size: u64, align: u64, depth: u32) -> Reading<Self> {
        match size {
            _ if depth > MAX_DEPTH => Err("its types nest too deeply".into()),
            0 => Err("a type without a size has no portable layout".into()),
            1..=MAX_SIZE => Ok(Self {
                shape,
                size,
                align,
                distinct_name: None,
                depth,
            }),
            _ => Err("a type is larger than 2 GiB".into()),
        }
    }

    pub(super) fn scalar(scalar: Scalar) -> Self {
        let size = scalar.size();
        Self {
            shape: Shape::Scalar(scalar),
            size,
            align: size,
            distinct_name: None,
            depth: 0,
        }
    }

    /// A type that OpenCL C predefines under a name of one word.
    pub(super) fn builtin(name: &str) -> Option<Self> {
        let element = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let lanes: u8 = match &name[element.len()..] {
            "" => {
                let scalar = Self::scalar(Scalar::named(name.trim_start_matches("atomic_"))?);
                let distinct_name = name.starts_with("atomic_").then(|| name.to_owned());
                return Some(Self {
                    distinct_name,
                    ..scalar
                });
            }
            lanes @ ("2" | "3" | "4" | "8" | "16") => lanes.parse().ok()?,
            _ => return None,
        };
        let scalar = Scalar::named(element)?;
        let size = scalar.size() * u64::from(lanes.next_power_of_two());
        Self::new(Shape::Vector(scalar, lanes), size, size, 0).ok()
    }

    pub(super) fn array(self, length: u64) -> Reading<Self> {
        if !self.size.is_multiple_of(self.align) {
            return Err("an array's elements are aligned beyond their size".into());
        }
        let (size, align, depth) = (self.size.saturating_mul(length), self.align, self.depth);
        Self::new(Shape::Array(Box::new(self), length), size, align, depth + 1)
    }

    pub(super) fn define(
        (name, c_name): (&str, Option<String>),
        place: Place,
        body: Body,
        size: u64,
        align: u64,
    ) -> Reading<Self> {
        let depth = body.parts().iter().map(|part| part.depth + 1).max();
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
        Self::new(
            Shape::Named(Arc::new(definition)),
            size,
            align,
            depth.unwrap_or(0),
        )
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

    /// The C type that `declarator`, such as `*` or nothing, makes of it, with no typedef in it
    /// that stands for another type.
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
