//! Reads structs, unions and enums, and lays them out as OpenCL C compilers do.

use super::Reading;
use super::attributes::Attributes;
use super::constant::Integer;
use super::parser::{Declared, Form, Parser, Qualified, is_qualifier};
use super::tokens::{PragmaPack, Token, split_commas};
use super::types::{Body, Enumerator, Field, Scalar, Type};

/// A field before it has an offset.
struct Member {
    field: Field,
    attributes: Attributes,
}

impl<'a> Parser<'_, 'a> {
    /// Reads what follows `struct`, `union` or `enum`.
    pub fn tagged(&mut self, keyword: Token<'a>, in_typedef: bool) -> Reading<Qualified> {
        let mut attributes = Attributes::default();
        self.attributes(&mut attributes)?;
        let tag = self.word().map(|tag| tag.text);
        let form = match tag {
            Some(tag) if self.peek() != "{" => {
                if !attributes.is_empty() {
                    let reason = format!("`{tag}` has attributes away from its definition");
                    self.symbols.tags.insert(tag.into(), Err(reason));
                }
                Form::Tag(tag.into())
            }
            _ => self.definition(keyword, tag, in_typedef, attributes)?,
        };
        let spellings = tag.into_iter().map(String::from).collect();
        Ok(Qualified {
            form,
            spellings,
            ..Qualified::default()
        })
    }

    fn definition(
        &mut self,
        keyword: Token<'a>,
        tag: Option<&str>,
        in_typedef: bool,
        mut attributes: Attributes,
    ) -> Reading<Form> {
        let body = self.bracketed("{")?;
        self.attributes(&mut attributes)?;

        // The name that C code uses for the type: its typedef, else its tag, else its field.
        let mut rest = self
            .tokens
            .iter()
            .skip_while(|token| is_qualifier(token.text));
        let declarator = rest.next().filter(|token| token.is_word);
        let is_array = rest.next().is_some_and(|token| token.text == "[");
        let name = match (declarator, tag) {
            (Some(typedef), _) if in_typedef && !is_array => typedef.text.to_owned(),
            (_, Some(tag)) => tag.to_owned(),
            (Some(field), None) => format!("{}_{}", self.owner, field.text),
            (None, None) => format!("{}_{}", self.owner, keyword.text),
        };

        let c_name = match (tag, declarator, self.tokens) {
            (Some(tag), ..) => Some(format!("{} {tag}", keyword.text)),
            _ if !in_typedef => None,
            (_, Some(array), _) if is_array => Some(format!("__typeof__(**({} *)0)", array.text)),
            (_, Some(typedef), _) => Some(typedef.text.to_owned()),
            (_, None, [star, pointer, ..]) if star.text == "*" => {
                Some(format!("__typeof__(*({})0)", pointer.text))
            }
            _ => None,
        };

        let reading = self.within(body, |parser| {
            parser.owner = &name;
            let (body, size, align) = match keyword.text {
                "enum" => enumeration(parser.enumerators()?, &attributes)?,
                _ => record(keyword, body, parser.members()?, &attributes)?,
            };
            attributes.understood()?;
            Type::define((&name, c_name), keyword.location(), body, size, align)
        });
        let reading = reading.map_err(|reason| format!("in `{name}`, {reason}"));
        Ok(match tag {
            Some(tag) => self
                .symbols
                .tags
                .entry(tag.into())
                .or_insert(reading)
                .clone()
                .into(),
            None => reading.into(),
        })
    }

    fn members(&mut self) -> Reading<Vec<Member>> {
        let mut members = Vec::new();
        while let Some(first) = self.tokens.first() {
            if self.eat(";") {
                continue;
            }
            let is_untagged = self.tokens.get(1).is_some_and(|token| token.text == "{");
            let base = self.specifiers()?;
            if self.peek() == ";" {
                // Only an untagged struct or union is a field without having a name.
                match first.text {
                    "struct" | "union" if is_untagged => members.push(self.member(base, first)?),
                    "enum" => {}
                    _ => return Err("a member has no name".into()),
                }
                continue;
            }
            loop {
                let declared = self.declarator(base.clone(), false)?;
                match self.peek() {
                    ":" => return Err("bit-fields have no portable layout".into()),
                    "," | ";" | "" if declared.name.is_some() => {}
                    _ => return self.unexpected(),
                }
                members.push(self.member(declared, first)?);
                if !self.eat(",") {
                    break;
                }
            }
        }
        Ok(members)
    }

    fn member(&self, declared: Declared, first: &Token) -> Reading<Member> {
        declared.attributes.understood()?;
        let field = Field {
            name: declared.name.map_or("unnamed", |name| name.text).into(),
            place: declared.name.as_ref().unwrap_or(first).location(),
            ty: self.data(&declared.ty.form)?,
            offset: 0,
            is_anonymous: declared.name.is_none(),
        };
        Ok(Member {
            field,
            attributes: declared.attributes,
        })
    }

    fn enumerators(&mut self) -> Reading<Vec<Enumerator>> {
        let mut enumerators: Vec<Enumerator> = Vec::new();
        for tokens in split_commas(std::mem::take(&mut self.tokens)) {
            let (name, value) = match tokens {
                [] => continue,
                [name] => (name, enumerators.last().map_or(0, |last| last.value + 1)),
                [name, equals, value @ ..] if equals.text == "=" => {
                    (name, self.within(value, |p| p.expression())?.value)
                }
                [name, ..] => return Err(format!("`{}` is not understood", name.text)),
            };
            // The type of a wider enumerator changes at the closing brace, so none is reused.
            if Scalar::Int.holds(value) {
                self.symbols
                    .constants
                    .insert(name.text.into(), Integer::int(value));
            }
            enumerators.push(Enumerator {
                name: name.text.into(),
                place: name.location(),
                value,
            });
        }
        Ok(enumerators)
    }
}

/// The body, size and alignment of a struct or union.
fn record(
    keyword: Token,
    tokens: &[Token],
    members: Vec<Member>,
    attributes: &Attributes,
) -> Reading<(Body, u64, u64)> {
    let limit = match keyword.pack {
        pack if pack == PragmaPack::Unknown || tokens.iter().any(|token| token.pack != pack) => {
            return Err("the `#pragma pack` in force is not understood".into());
        }
        PragmaPack::AtMost(bytes) => bytes.into(),
        _ => u64::MAX,
    };
    let is_union = keyword.text == "union";
    let (mut end, mut align) = (0u64, attributes.aligned.unwrap_or(1));
    let mut fields = Vec::new();
    for Member {
        mut field,
        attributes: own,
    } in members
    {
        let natural = if attributes.packed || own.packed {
            1
        } else {
            field.ty.align
        };
        let field_align = natural.max(own.aligned.unwrap_or(1)).min(limit);
        if !is_union {
            field.offset = end.next_multiple_of(field_align);
        }
        end = end.max(field.offset + field.ty.size);
        align = align.max(field_align);
        fields.push(field);
    }
    let body = if is_union {
        Body::Union(fields)
    } else {
        Body::Struct(fields)
    };
    Ok((body, end.next_multiple_of(align), align))
}

/// The body, size and alignment of an enum.
fn enumeration(values: Vec<Enumerator>, attributes: &Attributes) -> Reading<(Body, u64, u64)> {
    use Scalar::{Char, Int, Short, Uchar, Uint, Ushort};
    if attributes.aligned.is_some() {
        return Err("`aligned` on an enum differs between compilers".into());
    }
    let scalar = [Uchar, Char, Ushort, Short, Uint, Int]
        .into_iter()
        .skip(if attributes.packed { 0 } else { 4 })
        .find(|scalar| values.iter().all(|each| scalar.holds(each.value)))
        .ok_or("the values need more than 32 bits")?;
    Ok((Body::Enum(scalar, values), scalar.size(), scalar.size()))
}
