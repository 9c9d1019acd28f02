//! Reads declarators: the name in a declaration, with the stars and brackets around it.
//!
//! C applies them from the outside in. In `float (*rows)[4]`, the `[4]` first makes an array of
//! `float`, and the `*` then makes a pointer to that array.

use super::Reading;
use super::parser::{Declared, Form, Parser, Qualified, is_qualifier};

/// One step from a type to another that is derived from it.
enum Derivation {
    Pointer,
    Array(Reading<u64>),
    Function,
}

impl<'a> Parser<'_, 'a> {
    /// Applies a declarator, with or without a name, to what the specifiers declared.
    pub fn declarator(
        &mut self,
        mut declared: Declared<'a>,
        is_parameter: bool,
    ) -> Reading<Declared<'a>> {
        let mut derivations = self.derivations(&mut declared)?;
        if is_parameter && let Some(outer @ Derivation::Array(_)) = derivations.last_mut() {
            *outer = Derivation::Pointer;
        }
        for derivation in derivations {
            declared.ty = self.derive(declared.ty, derivation);
        }
        Ok(declared)
    }

    /// The steps that a declarator takes from its base type, in the order in which they apply.
    fn derivations(&mut self, declared: &mut Declared<'a>) -> Reading<Vec<Derivation>> {
        let mut derivations = Vec::new();
        loop {
            self.attributes(&mut declared.attributes)?;
            if self.eat("*") {
                derivations.push(Derivation::Pointer);
            } else if is_qualifier(self.peek()) {
                self.advance();
            } else {
                break;
            }
        }
        let mut inner = Vec::new();
        if self.peek() == "(" {
            let tokens = self.bracketed("(")?;
            inner = self.within(tokens, |p| p.derivations(declared))?;
        } else {
            declared.name = self.word();
        }
        let mut suffixes = Vec::new();
        while let open @ ("[" | "(") = self.peek() {
            suffixes.push(match (open, self.bracketed(open)?) {
                ("(", _) => Derivation::Function,
                (_, []) => Derivation::Array(Err("an array has no length".into())),
                (_, length) => Derivation::Array(self.count(length)),
            });
        }
        self.attributes(&mut declared.attributes)?;
        derivations.extend(suffixes.into_iter().rev().chain(inner));
        Ok(derivations)
    }

    fn derive(&self, mut ty: Qualified, derivation: Derivation) -> Qualified {
        let mut spellings = std::mem::take(&mut ty.spellings);
        match derivation {
            Derivation::Pointer if matches!(ty.form, Form::Pointer(_)) => {
                ty.form = self.data(&ty.form).into();
            }
            Derivation::Pointer => {
                spellings.iter_mut().for_each(|name| name.push('*'));
                ty = Qualified {
                    form: Form::Pointer(Box::new(ty)),
                    ..Qualified::default()
                };
            }
            Derivation::Array(length) => {
                ty.form = length
                    .and_then(|length| self.data(&ty.form)?.array(length))
                    .into();
            }
            Derivation::Function => ty.form = Form::Opaque("a function is not data".into()),
        }
        Qualified { spellings, ..ty }
    }
}
