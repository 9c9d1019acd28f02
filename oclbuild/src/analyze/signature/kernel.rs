//! Reads the name, arguments and required work-group size of one kernel.

use oclbuild_core::c::Location;
use oclbuild_core::c::takes_arguments;
use oclbuild_core::model::AddressSpace;

use super::Reading;
use super::parser::{Form, Parser, Qualified};
use super::tokens::{Token, closing, spell, split_commas};
use super::types::{Shape, Type};

#[derive(Clone, Debug)]
pub(crate) struct Argument {
    pub name: String,
    pub place: Location,
    /// The C text that declares it.
    pub text: String,
    pub kind: ArgumentKind,
    /// Its type in C, with no typedef or macro that could stand for something else on a device.
    pub(super) c_type: String,
    pub(super) space: AddressSpace,
    /// Every name that a driver may report for its type.
    pub(super) spellings: Vec<String>,
}

/// What the host passes. An element of `None` is `void`.
#[derive(Clone, Debug)]
pub(crate) enum ArgumentKind {
    Value(Type),
    Buffer {
        element: Option<Type>,
        written: bool,
    },
    Local(Option<Type>),
    Image {
        written: bool,
    },
    Sampler,
}

impl ArgumentKind {
    /// The type of the data, where there is one.
    pub fn data(&self) -> Option<&Type> {
        match self {
            Self::Value(ty) => Some(ty),
            Self::Buffer { element, .. } | Self::Local(element) => element.as_ref(),
            Self::Image { .. } | Self::Sampler => None,
        }
    }
}

impl Argument {
    /// Text that is equal exactly for arguments that a launcher treats alike.
    pub(super) fn describe(&self) -> String {
        let data = self.kind.data().map(Type::describe).unwrap_or_default();
        format!("{} {data} {}", self.kind_name(), self.name)
    }

    /// Its kind, whether it has data, and its name. One generic launcher can serve arguments that
    /// agree in these.
    pub fn role(&self) -> (&'static str, bool, &str) {
        (self.kind_name(), self.kind.data().is_some(), &self.name)
    }

    fn kind_name(&self) -> &'static str {
        match self.kind {
            ArgumentKind::Value(_) => "value",
            ArgumentKind::Buffer { written: false, .. } => "input",
            ArgumentKind::Buffer { written: true, .. } => "output",
            ArgumentKind::Local(_) => "local",
            ArgumentKind::Image { written: false } => "input image",
            ArgumentKind::Image { written: true } => "output image",
            ArgumentKind::Sampler => "sampler",
        }
    }
}

/// The name of a function and the tokens of its parameter list.
pub(super) fn split_header<'a, 't>(tokens: &'t [Token<'a>]) -> Option<(&'a str, &'t [Token<'a>])> {
    let mut found = None;
    let mut at = 0;
    while at < tokens.len() {
        let close = closing(tokens, at)?;
        if tokens[at].text == "(" {
            // The name may be in parentheses, which keeps a macro of that name from expanding.
            let name = tokens[..at].iter().rfind(|token| token.text != ")")?;
            if name.is_word && !takes_arguments(name.text) {
                found = Some((name.text, tokens.get(at + 1..close)?));
            }
        }
        at = close + 1;
    }
    found
}

impl Parser<'_, '_> {
    /// The `reqd_work_group_size` of the declaration that this parser is on.
    pub fn required_size(&mut self) -> Option<Reading<[u32; 3]>> {
        while self.advance()?.text.trim_matches('_') != "reqd_work_group_size" {}
        let sizes = self.bracketed("(").and_then(|list| {
            let mut sizes = Vec::new();
            for size in split_commas(list) {
                sizes.push(u32::try_from(self.count(size)?).unwrap_or(0));
            }
            let sizes = <[u32; 3]>::try_from(sizes)
                .ok()
                .filter(|sizes| !sizes.contains(&0));
            sizes.ok_or_else(|| "three positive sizes are needed".into())
        });
        Some(sizes.map_err(|reason| format!("in `reqd_work_group_size`, {reason}")))
    }

    pub fn arguments(&mut self, list: &[Token]) -> Reading<Vec<Argument>> {
        if matches!(list, [] | [Token { text: "void", .. }]) {
            return Ok(Vec::new());
        }
        split_commas(list)
            .map(|tokens| {
                self.within(tokens, |parser| parser.argument())
                    .map_err(|reason| format!("for `{}`, {reason}", spell(tokens)))
            })
            .collect()
    }

    fn argument(&mut self) -> Reading<Argument> {
        let tokens = self.tokens;
        let base = self.specifiers()?;
        let declared = self.declarator(base, true)?;
        declared.attributes.understood()?;
        let (kind, space, c_type) = self.kind(&declared.ty)?;
        Ok(Argument {
            name: declared.name.map_or("unnamed", |name| name.text).into(),
            place: tokens[0].location(),
            text: spell(tokens),
            kind,
            c_type,
            space,
            spellings: declared.ty.spellings,
        })
    }

    /// What the host passes for a parameter of the type `ty`, its address space and its C type.
    fn kind(&self, ty: &Qualified) -> Reading<(ArgumentKind, AddressSpace, String)> {
        use AddressSpace::{Constant, Global, Local, Private};
        const UNNAMED: &str = "its type has no name by which a compiler could confirm it";
        match &ty.form {
            Form::Image(name) => {
                let access = ty.access.unwrap_or("read_only");
                let written = access != "read_only";
                Ok((
                    ArgumentKind::Image { written },
                    Global,
                    format!("__{access} {name}"),
                ))
            }
            Form::Sampler => Ok((ArgumentKind::Sampler, Private, "sampler_t".into())),
            Form::Pointer(target) => {
                let element = match &target.form {
                    Form::Void => None,
                    form => Some(self.data(form)?),
                };
                let pointer = element
                    .as_ref()
                    .map_or(Some("void *".into()), |it| it.c_type("*"));
                let (kind, space, keyword) = match target.space {
                    Some(Local) => (ArgumentKind::Local(element), Local, "__local"),
                    Some(Constant) => (
                        ArgumentKind::Buffer {
                            element,
                            written: false,
                        },
                        Constant,
                        "__constant",
                    ),
                    Some(Global) => (
                        ArgumentKind::Buffer {
                            element,
                            written: !target.is_const,
                        },
                        Global,
                        "__global",
                    ),
                    _ => return Err("the pointer is not `global`, `constant` or `local`".into()),
                };
                let qualifiers = [
                    (target.is_const, "const "),
                    (target.is_volatile, "volatile "),
                ];
                let qualifiers: String =
                    qualifiers.iter().filter(|it| it.0).map(|it| it.1).collect();
                Ok((
                    kind,
                    space,
                    format!("{keyword} {qualifiers}{}", pointer.ok_or(UNNAMED)?),
                ))
            }
            form => {
                let value = self.data(form)?;
                match &value.resolved().shape {
                    // An array behind a typedef decays like any other.
                    Shape::Array(element, _) => {
                        let element = Qualified {
                            form: Form::Data((**element).clone()),
                            ..ty.clone()
                        };
                        self.kind(&Qualified {
                            form: Form::Pointer(Box::new(element)),
                            ..Qualified::default()
                        })
                    }
                    _ => Ok((
                        ArgumentKind::Value(value.clone()),
                        Private,
                        value.c_type("").ok_or(UNNAMED)?,
                    )),
                }
            }
        }
    }
}
