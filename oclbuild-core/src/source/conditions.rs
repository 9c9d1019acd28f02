//! What is certain about macros while conditionals are left for the device to decide.
//!
//! Flattening must inline a guarded header again wherever its first copy may have been skipped,
//! and must not where it cannot have been, or diamonds and cycles would never end.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::scan::{Name, Test, identifiers};

/// Whether `name` has the form of an extension's or an OpenCL C feature's macro.
pub fn is_capability(name: &str) -> bool {
    ["cl_", "cles_", "__opencl_c_"]
        .iter()
        .any(|family| name.starts_with(family))
}

/// One branch of a conditional.
struct Branch {
    parent: usize,
    /// The operand that opens it, and the earlier branch that must not be taken.
    condition: Arc<str>,
    earlier: Option<usize>,
    /// The branch that is taken exactly when this one is: itself, or one around it.
    same_as: usize,
    /// Whether it lies in a further copy of a guarded file, which counts as taken because either
    /// it or an earlier copy is. Only what every copy does alike is then certain.
    is_repeat: bool,
    is_open: bool,
    is_dead: bool,
    /// Whether its own test is certain to hold, which kills the branches after it.
    holds: bool,
}

#[derive(Default)]
struct Macro {
    /// Branches in which it has been defined since its last `#undef`.
    defined_in: Vec<usize>,
    /// Every branch that defines or undefines it, with the text of the definition.
    history: Vec<(usize, Arc<str>)>,
    /// The digest of the file that it guards, while nothing else defines it.
    only_definer: Option<[u8; 32]>,
    was_undefined: bool,
}

pub struct Conditions {
    /// Branch 0 is the top level.
    branches: Vec<Branch>,
    current: usize,
    macros: HashMap<Name, Macro>,
    guards: HashSet<Name>,
    /// Once a guard has been undefined, "included before" no longer implies "all of it is known".
    guard_was_undefined: bool,
}

impl Conditions {
    pub fn new() -> Self {
        let top = Branch {
            parent: 0,
            condition: "".into(),
            earlier: None,
            same_as: 0,
            is_repeat: false,
            is_open: true,
            is_dead: false,
            holds: true,
        };
        Self {
            branches: vec![top],
            current: 0,
            macros: HashMap::new(),
            guards: HashSet::new(),
            guard_was_undefined: false,
        }
    }

    /// Whether no device can reach this point.
    pub fn is_dead(&self) -> bool {
        self.branches[self.current].is_dead
    }

    /// Whether every device reaches this point.
    pub fn is_certain(&self) -> bool {
        self.branches[self.current].same_as == 0
    }

    /// Whether this point counts as reached only because an earlier copy of it may have been.
    pub fn is_repeat(&self) -> bool {
        self.branches[self.current].is_repeat
    }

    /// Whether `name` is defined whenever this point is reached.
    pub fn is_defined(&self, name: &str) -> bool {
        let branches = self.macros.get(name).map_or(&[][..], |it| &it.defined_in);
        branches.iter().any(|&branch| self.branches[branch].is_open)
    }

    /// Whether the program defines or undefines `name` anywhere.
    pub fn mentions(&self, name: &str) -> bool {
        self.macros.contains_key(name)
    }

    /// Whether skipping the file `digest` because of its guard `name` can only mean that it was
    /// read before. Its contents have then taken effect either way.
    pub fn trusts_guard(&mut self, name: &Name, digest: [u8; 32]) -> bool {
        self.guards.insert(name.clone());
        let known = self.macros.get(name);
        !is_capability(name)
            && !self.guard_was_undefined
            && known.is_none_or(|it| it.only_definer == Some(digest))
    }

    /// Enters an `#if`. A `transparent` one counts as taken whenever it is reached.
    pub fn open(&mut self, test: &Test, condition: &Arc<str>, transparent: bool) {
        let (holds, fails) = match test {
            Test::Defined(name) => (self.is_defined(name), false),
            Test::Undefined(name) => (false, self.is_defined(name)),
            Test::Never => (false, true),
            Test::Unknown => (false, false),
        };
        let (same_as, in_repeat) = (self.branches[self.current].same_as, self.is_repeat());
        let was_read = matches!(test, Test::Undefined(name) if self.mentions(name));
        self.push(condition, None, holds, fails);
        if (transparent || holds && !in_repeat) && !fails {
            let branch = &mut self.branches[self.current];
            (branch.same_as, branch.is_repeat) = (same_as, in_repeat || was_read);
        }
    }

    /// Enters an `#elif` or `#else`.
    pub fn otherwise(&mut self, condition: &Arc<str>) {
        let earlier = self.current;
        let settled = self.branches[earlier].holds;
        self.close();
        self.push(condition, Some(earlier), settled, settled);
    }

    fn push(&mut self, condition: &Arc<str>, earlier: Option<usize>, holds: bool, fails: bool) {
        self.branches.push(Branch {
            parent: self.current,
            condition: condition.clone(),
            earlier,
            same_as: self.branches.len(),
            is_repeat: false,
            is_open: true,
            is_dead: fails || self.is_dead(),
            holds,
        });
        self.current = self.branches.len() - 1;
    }

    /// Leaves a conditional.
    pub fn close(&mut self) {
        self.branches[self.current].is_open = false;
        self.current = self.branches[self.current].parent;
    }

    /// Notes a `#define`, which is the guard of the file `guarding` if that is given.
    pub fn define(&mut self, name: &Name, text: &Arc<str>, guarding: Option<[u8; 32]>) {
        if self.is_dead() {
            return;
        }
        let branches = &self.branches;
        let it = self.macros.entry(name.clone()).or_default();
        let is_only = it.history.is_empty() || it.only_definer == guarding;
        it.only_definer = guarding.filter(|_| is_only);
        it.defined_in.retain(|&branch| branches[branch].is_open);
        if it.defined_in.is_empty() {
            // An earlier copy's definition may have been undone since.
            let is_doubtful = branches[self.current].is_repeat && it.was_undefined;
            let branch = if is_doubtful {
                self.current
            } else {
                branches[self.current].same_as
            };
            it.defined_in.push(branch);
        }
        it.history.push((self.current, text.clone()));
    }

    /// Notes an `#undef`.
    pub fn undefine(&mut self, name: &Name) {
        if self.is_dead() {
            return;
        }
        self.guard_was_undefined |= self.guards.contains(name);
        let it = self.macros.entry(name.clone()).or_default();
        it.defined_in.clear();
        (it.only_definer, it.was_undefined) = (None, true);
        it.history.push((self.current, "".into()));
    }

    /// The operands of all conditionals that a device can reach.
    pub fn tests(&self) -> impl Iterator<Item = &str> {
        let reachable = |branch: &&Branch| !self.branches[branch.parent].is_dead;
        self.branches
            .iter()
            .filter(reachable)
            .map(|it| &*it.condition)
    }

    /// The identifiers in `texts` and all that their values can depend on, through definitions
    /// and through the conditions around those.
    pub fn dependencies<'a>(&'a self, texts: impl Iterator<Item = &'a str>) -> BTreeSet<String> {
        let mut texts: Vec<&str> = texts.collect();
        let mut names = BTreeSet::new();
        let mut seen_branches = HashSet::from([0]);
        while let Some(text) = texts.pop() {
            for name in identifiers(text) {
                if !names.insert(name) {
                    continue;
                }
                let mut branches = Vec::new();
                for (branch, text) in self.macros.get(name).map_or(&[][..], |it| &it.history) {
                    texts.push(text);
                    branches.push(*branch);
                }
                while let Some(index) = branches.pop() {
                    if seen_branches.insert(index) {
                        let branch = &self.branches[index];
                        texts.push(&branch.condition);
                        branches.push(branch.parent);
                        branches.extend(branch.earlier);
                    }
                }
            }
        }
        names.into_iter().map(str::to_owned).collect()
    }
}
