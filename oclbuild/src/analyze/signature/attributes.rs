//! Reads the attributes that bear on a layout.

use super::Reading;
use super::parser::Parser;
use super::tokens::{Token, split_commas};

/// The largest alignment that Rust accepts.
const MAX_ALIGN: u64 = 1 << 29;

#[derive(Clone, Default)]
pub(super) struct Attributes {
    pub packed: bool,
    pub aligned: Option<u64>,
    /// Why their effect on a layout is not known.
    pub doubt: Option<String>,
}

impl Attributes {
    pub fn understood(&self) -> Reading<()> {
        self.doubt.clone().map_or(Ok(()), Err)
    }

    pub fn is_empty(&self) -> bool {
        !self.packed && self.aligned.is_none() && self.doubt.is_none()
    }
}

impl Parser<'_, '_> {
    /// Adds any `__attribute__((..))` at this position to `found`.
    pub fn attributes(&mut self, found: &mut Attributes) -> Reading<()> {
        while matches!(self.peek(), "__attribute__" | "__attribute") {
            self.advance();
            let outer = self.bracketed("(")?;
            let list = self.within(outer, |p| p.bracketed("("))?;
            for attribute in split_commas(list) {
                if let Err(doubt) = self.attribute(attribute, found) {
                    found.doubt = Some(doubt);
                }
            }
        }
        Ok(())
    }

    fn attribute(&mut self, tokens: &[Token], found: &mut Attributes) -> Reading<()> {
        let Some((name, argument)) = tokens.split_first() else {
            return Ok(());
        };
        match name.text.trim_matches('_') {
            "packed" => found.packed = true,
            "aligned" if argument.is_empty() => {
                return Err("`aligned` without a number depends on the device".into());
            }
            "aligned" => match self.count(argument)? {
                bytes @ ..=MAX_ALIGN if bytes.is_power_of_two() => {
                    found.aligned = found.aligned.max(Some(bytes));
                }
                bytes => return Err(format!("{bytes} is not an alignment")),
            },
            "unused" | "maybe_unused" | "used" | "deprecated" | "may_alias" | "nosvm"
            | "nonnull" | "noescape" | "annotate" => {}
            // Hints on a parameter, which say how the kernel uses it and leave its type alone.
            "sub_group_uniform" | "max_constant_size" | "align_value" | "noalias" | "restrict"
            | "nodebug" | "maybe_undef" | "buffer_location" | "local_mem_size" => {}
            other => return Err(format!("the attribute `{other}` may change a layout")),
        }
        Ok(())
    }
}
