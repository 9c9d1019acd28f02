//! Reads C declarations: their specifiers and typedefs here, and their other parts in the files
//! beside this one.
//!
//! Whatever is not understood makes the type at hand [`Form::Opaque`] or leaves its name unknown,
//! so it costs a binding only to the kernels that use it.

use std::collections::HashMap;

use oclbuild_core::model::AddressSpace;

use super::Reading;
use super::attributes::Attributes;
use super::constant::Integer;
use super::tokens::{Token, closing, split_commas};
use super::types::{Body, Scalar, Shape, Type};

/// The deepest recursion of the parser, which keeps it within the stack.
const MAX_NESTING: u32 = 64;
/// The end of every reason that is about a name which nothing declares.
pub(super) const UNKNOWN_TYPE: &str = "` is not known";

/// The names that a program has declared so far.
#[derive(Default)]
pub(super) struct Symbols {
    pub typedefs: HashMap<String, Qualified>,
    pub tags: HashMap<String, Reading<Type>>,
    pub constants: HashMap<String, Integer>,
}

/// Any C type, including those that have no layout in memory.
#[derive(Clone, Default)]
pub(super) enum Form {
    #[default]
    Void,
    Data(Type),
    /// A struct, union or enum that may be defined after this mention.
    Tag(String),
    Pointer(Box<Qualified>),
    Image(String),
    Sampler,
    /// A type without a binding, and why.
    Opaque(String),
}

impl From<Reading<Type>> for Form {
    fn from(reading: Reading<Type>) -> Self {
        reading.map_or_else(Self::Opaque, Self::Data)
    }
}

#[derive(Clone, Default)]
pub(super) struct Qualified {
    pub form: Form,
    pub space: Option<AddressSpace>,
    pub is_const: bool,
    pub is_volatile: bool,
    /// `write_only` or `read_write`.
    pub access: Option<&'static str>,
    /// Every name that a driver may give this type, from the resolved one to the last typedef.
    pub spellings: Vec<String>,
}

/// A type and the attributes of its declaration, with the declared name once there is one.
#[derive(Clone, Default)]
pub(super) struct Declared<'a> {
    pub name: Option<Token<'a>>,
    pub ty: Qualified,
    pub attributes: Attributes,
}

pub(super) struct Parser<'s, 'a> {
    pub symbols: &'s mut Symbols,
    /// What is still to be read.
    pub tokens: &'a [Token<'a>],
    /// The name of the struct that is being read. Unnamed types inside it are called after it.
    pub owner: &'a str,
    nesting: u32,
}

impl<'s, 'a> Parser<'s, 'a> {
    pub fn new(symbols: &'s mut Symbols, tokens: &'a [Token<'a>]) -> Self {
        Self {
            symbols,
            tokens,
            owner: "",
            nesting: 0,
        }
    }

    pub fn peek(&self) -> &'a str {
        self.tokens.first().map_or("", |token| token.text)
    }

    pub fn advance(&mut self) -> Option<Token<'a>> {
        self.tokens.split_off_first().copied()
    }

    pub fn eat(&mut self, text: &str) -> bool {
        self.peek() == text && self.advance().is_some()
    }

    pub fn word(&mut self) -> Option<Token<'a>> {
        self.tokens.first().filter(|token| token.is_word)?;
        self.advance()
    }

    pub fn unexpected<T>(&self) -> Reading<T> {
        Err(match self.peek() {
            "" => "a declaration ends early".into(),
            text => format!("`{text}` is not understood here"),
        })
    }

    /// Takes a pair of brackets and returns what is between them.
    pub fn bracketed(&mut self, open: &str) -> Reading<&'a [Token<'a>]> {
        match closing(self.tokens, 0) {
            Some(close) if self.peek() == open => {
                let inside = &self.tokens[1..close];
                self.tokens = &self.tokens[close + 1..];
                Ok(inside)
            }
            _ => self.unexpected(),
        }
    }

    /// Runs one level of recursion.
    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Reading<T>) -> Reading<T> {
        if self.nesting == MAX_NESTING {
            return Err("a declaration nests too deeply".into());
        }
        self.nesting += 1;
        let result = read(self);
        self.nesting -= 1;
        result
    }

    /// Reads all of `tokens` with `read`, leaving this parser's position as it is.
    pub fn within<'b, T>(
        &mut self,
        tokens: &'b [Token<'b>],
        read: impl FnOnce(&mut Parser<'_, 'b>) -> Reading<T>,
    ) -> Reading<T> {
        let mut inner = Parser::new(self.symbols, tokens);
        inner.nesting = self.nesting;
        let value = inner.nested(read)?;
        if inner.tokens.is_empty() {
            Ok(value)
        } else {
            inner.unexpected()
        }
    }

    /// Enters the types of a top-level declaration into the symbol table.
    pub fn declaration(&mut self) -> Reading<()> {
        let is_typedef = self.tokens.iter().any(|token| token.text == "typedef");
        let base = self.specifiers()?;
        if is_typedef {
            for tokens in split_commas(self.tokens) {
                let declared = self.within(tokens, |p| p.declarator(base.clone(), false))?;
                self.typedef(declared);
            }
        }
        Ok(())
    }

    fn typedef(&mut self, declared: Declared) {
        let Declared {
            name: Some(name),
            mut ty,
            attributes,
        } = declared
        else {
            return;
        };
        if let Some(doubt) = attributes.doubt {
            ty.form = Form::Opaque(doubt);
        } else if let Ok(target) = self.data(&ty.form) {
            // Compilers ignore `packed` on a typedef, and `aligned` there leaves the size alone.
            let (size, align) = (target.size, attributes.aligned.unwrap_or(target.align));
            let alias = match &target.shape {
                Shape::Named(definition) if definition.name == name.text => Ok(target),
                _ => Type::define(
                    (name.text, None),
                    name.location(),
                    Body::Alias(target),
                    size,
                    align,
                ),
            };
            let realign = |mut alias: Type| {
                alias.align = align;
                alias
            };
            ty.form = alias.map(realign).into();
        } else if attributes.aligned.is_some() {
            ty.form = Form::Opaque(format!("`{}` aligns a type without a layout", name.text));
        }
        if !matches!(ty.form, Form::Opaque(_)) {
            ty.spellings.push(name.text.into());
        }
        self.symbols.typedefs.insert(name.text.into(), ty);
    }

    /// The layout of a type that is to be stored in memory.
    pub fn data(&self, form: &Form) -> Reading<Type> {
        match form {
            Form::Data(ty) => Ok(ty.clone()),
            Form::Tag(tag) => match self.symbols.tags.get(tag) {
                Some(reading) => reading.clone(),
                None => Err(format!("`{tag}` is not defined")),
            },
            Form::Pointer(_) => Err("the size of a stored pointer depends on the device".into()),
            Form::Void | Form::Image(_) | Form::Sampler => {
                Err("`void`, images and samplers have no layout".into())
            }
            Form::Opaque(reason) => Err(reason.clone()),
        }
    }

    /// Reads the start of a declaration, such as `global const unsigned int`.
    pub fn specifiers(&mut self) -> Reading<Declared<'a>> {
        let mut declared = Declared::default();
        let mut base = None;
        let mut keywords = Vec::new();
        let mut is_typedef = false;
        loop {
            self.attributes(&mut declared.attributes)?;
            let word = self.peek();
            if self.eat("typedef") {
                is_typedef = true;
            } else if qualify(word, &mut declared.ty) {
                self.advance();
            } else if base.is_none() && Scalar::is_keyword(word) {
                keywords.push(word);
                self.advance();
            } else if base.is_some() || !keywords.is_empty() {
                break;
            } else if let Some(token) = self.word() {
                base = Some(match word {
                    "struct" | "union" | "enum" => self.tagged(token, is_typedef)?,
                    _ => self
                        .named(word)
                        .ok_or_else(|| format!("the type `{word}{UNKNOWN_TYPE}"))?,
                });
            } else {
                return self.unexpected();
            }
        }
        let mut base = base
            .or_else(|| self.named(Scalar::from_keywords(&keywords)?.name()))
            .ok_or_else(|| format!("`{}` is not an OpenCL C type", keywords.join(" ")))?;
        if let Form::Data(ty) = &mut base.form
            && keywords.contains(&"signed")
            && keywords.contains(&"char")
        {
            ty.distinct_name = Some("signed char".into());
        }
        declared.ty = Qualified {
            space: declared.ty.space.or(base.space),
            is_const: declared.ty.is_const || base.is_const,
            is_volatile: declared.ty.is_volatile || base.is_volatile,
            access: declared.ty.access.or(base.access),
            ..base
        };
        Ok(declared)
    }

    /// The type that a typedef or OpenCL C itself calls `word`.
    fn named(&self, word: &str) -> Option<Qualified> {
        if let Some(ty) = self.symbols.typedefs.get(word) {
            return Some(ty.clone());
        }
        let mut spellings = vec![word.to_owned()];
        let form = match word {
            "void" => Form::Void,
            "sampler_t" => Form::Sampler,
            "bool" | "_Bool" | "size_t" | "ptrdiff_t" | "intptr_t" | "uintptr_t" => {
                Form::Opaque(format!("the size of `{word}` depends on the device"))
            }
            _ if ["image1d_", "image2d_", "image3d_"]
                .iter()
                .any(|p| word.starts_with(p)) =>
            {
                Form::Image(word.to_owned())
            }
            _ => {
                let ty = Type::builtin(word)?;
                spellings.push(ty.describe());
                Form::Data(ty)
            }
        };
        Some(Qualified {
            form,
            spellings,
            ..Qualified::default()
        })
    }

    /// Whether `word` can begin the name of a type.
    pub fn starts_type(&self, word: &str) -> bool {
        matches!(word, "struct" | "union" | "enum")
            || Scalar::is_keyword(word)
            || is_qualifier(word)
            || self.named(word).is_some()
    }
}

pub(super) fn is_qualifier(word: &str) -> bool {
    qualify(word, &mut Qualified::default())
}

/// Applies `word` to `ty` if it is a qualifier or storage class.
fn qualify(word: &str, ty: &mut Qualified) -> bool {
    match word.strip_prefix("__").unwrap_or(word) {
        "global" => ty.space = Some(AddressSpace::Global),
        "constant" => ty.space = Some(AddressSpace::Constant),
        "local" => ty.space = Some(AddressSpace::Local),
        "private" => ty.space = Some(AddressSpace::Private),
        "const" | "const__" => ty.is_const = true,
        "volatile" | "volatile__" => ty.is_volatile = true,
        "write_only" => ty.access = Some("write_only"),
        "read_write" => ty.access = Some("read_write"),
        "read_only" | "restrict" | "restrict__" | "static" | "extern" | "inline"
        | "extension__" => {}
        _ => return false,
    }
    true
}
