//! Cuts slices, for as long as they are likely to be cheaper than whole programs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use oclbuild_core::c::predefined::Assumptions;
use oclbuild_core::c::slice::{Cutter, Slice};
use oclbuild_core::format::bundle::Bundle;
use oclbuild_core::model::{Source, Unit};

use crate::definition::Definition;
use crate::{Result, lock};

/// A slice is worth cutting only if it costs at most this share of its program.
const WORTHWHILE: f64 = 0.7;
/// The share of a program's cost that its slices may take before it is built whole.
const PROGRAM_BUDGET: f64 = 0.5;
/// The same share for all slices together, of the cost of all programs. An application that goes
/// on to take every kernel has lost about this much.
const BUNDLE_BUDGET: f64 = 0.08;

/// Cuts the slices of one library, and knows what they have cost.
#[derive(Default)]
pub(crate) struct Cutting {
    pub is_on: bool,
    /// By program, the share of its cost that has gone into slices, and its weight.
    spent: Mutex<HashMap<String, (f64, usize)>>,
    total_weight: OnceLock<usize>,
    /// The program that was cut last, with its cutter if it can be cut.
    last: Mutex<Option<(Unit, Option<Arc<Cutter>>)>>,
}

impl Cutting {
    pub fn new(is_on: bool) -> Self {
        Self {
            is_on,
            ..Self::default()
        }
    }

    /// The slice that `definition` asks for, and the number of tokens in its whole program.
    pub fn cut(&self, definition: &Definition) -> Result<Option<(Slice, usize)>> {
        let unit = &definition.record.unit;
        let whole = Unit {
            kernels: None,
            ..unit.clone()
        };
        let known = lock(&self.last).clone().filter(|it| it.0 == whole);
        let cutter = match known {
            Some((_, cutter)) => cutter,
            None => Cutter::new(definition.source()?, &Assumptions::of(unit)).map(Arc::new),
        };
        *lock(&self.last) = Some((whole, cutter.clone()));
        let cut = |it: Arc<Cutter>| Some((it.slice(unit.kernels.as_ref()?)?, it.tokens()));
        Ok(cutter.and_then(cut))
    }

    /// What a compiler gets for `definition`: its slice if it has one, or else all of it.
    pub fn source(&self, definition: &Definition) -> Result<Source> {
        let slice = definition
            .record
            .unit
            .kernels
            .as_ref()
            .map(|_| self.cut(definition));
        slice
            .transpose()?
            .flatten()
            .map_or_else(|| definition.source(), |it| Ok(it.0.source))
    }

    /// Books a slice that costs `share` of its program, if the budgets allow for it.
    pub fn afford(&self, bundle: Option<Bundle>, definition: &Definition, share: f64) -> bool {
        let total = *self.total_weight.get_or_init(|| {
            let programs = bundle.and_then(|it| it.programs().ok());
            programs.iter().flatten().map(|it| it.1.weight).sum()
        });
        let (mut spent, weight) = (lock(&self.spent), definition.record.weight);
        let own = spent.get(&definition.name).map_or(0.0, |it| it.0);
        let all: f64 = spent
            .values()
            .chain([&(share, weight)])
            .map(|it| it.0 * it.1 as f64)
            .sum();
        let is_allowed = share <= WORTHWHILE
            && (own == 0.0 || own + share <= PROGRAM_BUDGET)
            && (spent.is_empty() || all <= BUNDLE_BUDGET * total as f64);
        if is_allowed {
            spent.insert(definition.name.clone(), (own + share, weight));
        }
        is_allowed
    }
}
