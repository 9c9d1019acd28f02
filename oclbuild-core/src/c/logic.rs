//! Conditions on what only the device knows, such as `defined(cl_khr_fp64) && !(V < 200)`.
//!
//! Each smallest question, an atom, is a variable, and a [`Condition`] is a node of a reduced
//! binary decision diagram over them. Equal conditions are therefore the same node, and one that no
//! device can meet is [`Condition::NEVER`]. Atoms count as independent, which can only add
//! combinations that no device has, and never hides one that some device has.
//!
//! An atom may have an expected answer: nobody expects a driver to define `USE_TABLES`. That never
//! decides what reaches the device. It only decides what we propose and what we precompile.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::limits;

/// A set of devices. It has a meaning only together with its [`Logic`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Condition(u32);

impl Condition {
    /// No device.
    pub const NEVER: Self = Self(0);
    /// Every device.
    pub const ALWAYS: Self = Self(1);
}

/// One question to the device.
#[derive(Clone, Debug)]
pub struct Atom {
    /// As the operand of an `#if`.
    pub text: String,
    /// The answer that we expect of every device, if there is one.
    pub expected: Option<bool>,
}

impl Atom {
    /// The operand of an `#if` that holds where the device gives `answer`.
    pub fn term(&self, answer: bool) -> String {
        match (answer, self.text.contains(' ')) {
            (true, _) => self.text.clone(),
            (false, false) => format!("!{}", self.text),
            (false, true) => format!("!({})", self.text),
        }
    }
}

#[derive(Clone, Copy)]
struct Node {
    /// Counted from 1, with later atoms nearer the root, so that a long `#elif` chain is cheap.
    atom: usize,
    no: Condition,
    yes: Condition,
    is_plausible: bool,
}

/// The three operands of `test ? yes : no`.
type Choice = [Condition; 3];

#[derive(Default)]
struct Diagram {
    nodes: Vec<Node>,
    atoms: Vec<Atom>,
    by_text: HashMap<String, Condition>,
    by_parts: HashMap<(usize, Condition, Condition), Condition>,
    choices: HashMap<Choice, Condition>,
}

impl Diagram {
    fn node(&mut self, atom: usize, no: Condition, yes: Condition) -> Condition {
        if no == yes {
            return no;
        }
        *self.by_parts.entry((atom, no, yes)).or_insert_with(|| {
            let [if_no, if_yes] = [no, yes].map(|it| self.nodes[it.0 as usize].is_plausible);
            let expected = self.atoms[atom - 1].expected;
            self.nodes.push(Node {
                atom,
                no,
                yes,
                is_plausible: if_no && expected != Some(true) || if_yes && expected != Some(false),
            });
            Condition(self.nodes.len() as u32 - 1)
        })
    }

    /// The first node from `condition` down whose atom has no expected answer, or else a leaf.
    fn follow_expectations(&self, mut condition: Condition) -> Condition {
        loop {
            let Node { atom, no, yes, .. } = self.nodes[condition.0 as usize];
            match atom.checked_sub(1).and_then(|it| self.atoms[it].expected) {
                Some(answer) => condition = if answer { yes } else { no },
                None => return condition,
            }
        }
    }

    fn as_expected(&mut self, condition: Condition) -> Condition {
        let root = self.follow_expectations(condition);
        let mut results = HashMap::new();
        let result_of = |results: &HashMap<_, _>, it: Condition| match it {
            Condition::NEVER | Condition::ALWAYS => Some(it),
            _ => results.get(&it).copied(),
        };
        let mut open = Vec::new();
        loop {
            if let Some(result) = result_of(&results, root) {
                return result;
            }
            let current = open.pop().unwrap_or(root);
            let Node { atom, no, yes, .. } = self.nodes[current.0 as usize];
            let (no, yes) = (self.follow_expectations(no), self.follow_expectations(yes));
            match (result_of(&results, no), result_of(&results, yes)) {
                (None, _) => open.extend([current, no]),
                (_, None) => open.extend([current, yes]),
                (Some(no), Some(yes)) => _ = results.insert(current, self.node(atom, no, yes)),
            }
        }
    }

    /// The result of `choice`, if it is plain or has been worked out before.
    fn known(&self, choice: Choice) -> Option<Condition> {
        let [test, yes, no] = choice;
        match (test.0, yes.0, no.0) {
            (1, _, _) => Some(yes),
            (0, _, _) => Some(no),
            (_, 1, 0) => Some(test),
            (_, a, b) if a == b => Some(yes),
            (a, b, 0) if a == b => Some(test),
            _ => match self.choices.get(&choice) {
                // The answer no longer matters: `Logic::is_exhausted` makes the caller give up.
                None if self.choices.len() > limits::CONDITIONS => Some(Condition::NEVER),
                known => known.copied(),
            },
        }
    }

    /// What is left of `choice` once its topmost atom, `atom`, has got `answer`.
    fn given(&self, [test, yes, no]: Choice, atom: usize, answer: bool) -> Choice {
        let below = |part: Condition| match self.nodes[part.0 as usize] {
            node if node.atom != atom => part,
            node if answer => node.yes,
            node => node.no,
        };
        [below(test), below(yes), below(no)]
    }

    /// `test ? yes : no`, from which all other operations follow. It is worked out for each answer
    /// to the topmost atom, and the two results are joined in a node. A path can pass through as
    /// many atoms as a program has conditionals, which is too deep for recursion.
    fn choose(&mut self, test: Condition, yes: Condition, no: Condition) -> Condition {
        let mut next = [test, yes, no];
        // Each unfinished choice, with its topmost atom and, once known, its result for "no".
        let mut open = Vec::new();
        loop {
            let Some(mut result) = self.known(next) else {
                let atom_of = |at: usize| self.nodes[next[at].0 as usize].atom;
                let atom = atom_of(0).max(atom_of(1)).max(atom_of(2));
                open.push((next, atom, None));
                next = self.given(next, atom, false);
                continue;
            };
            next = loop {
                match open.pop() {
                    None => return result,
                    Some((choice, atom, None)) => {
                        open.push((choice, atom, Some(result)));
                        break self.given(choice, atom, true);
                    }
                    Some((choice, atom, Some(if_no))) => {
                        result = self.node(atom, if_no, result);
                        self.choices.insert(choice, result);
                    }
                }
            };
        }
    }
}

/// The conditions of one program.
pub struct Logic(RefCell<Diagram>);

impl Default for Logic {
    fn default() -> Self {
        let leaf = |it| Node {
            atom: 0,
            no: it,
            yes: it,
            is_plausible: it == Condition::ALWAYS,
        };
        Self(RefCell::new(Diagram {
            nodes: vec![leaf(Condition::NEVER), leaf(Condition::ALWAYS)],
            ..Diagram::default()
        }))
    }
}

impl Logic {
    /// The devices on which `#if text` holds.
    pub fn atom(&self, text: String, expected: Option<bool>) -> Condition {
        let diagram = &mut *self.0.borrow_mut();
        if let Some(known) = diagram.by_text.get(&text) {
            return *known;
        }
        let key = text.clone();
        diagram.atoms.push(Atom { text, expected });
        let node = diagram.node(diagram.atoms.len(), Condition::NEVER, Condition::ALWAYS);
        diagram.by_text.insert(key, node);
        node
    }

    /// An atom that is like no other, for a question that we do not spell out.
    pub fn unknown(&self, expected: Option<bool>) -> Condition {
        let number = self.0.borrow().atoms.len();
        self.atom(format!("<condition {number}>"), expected)
    }

    /// Whether it has grown past its limit, so that its answers mean nothing.
    pub fn is_exhausted(&self) -> bool {
        self.0.borrow().choices.len() > limits::CONDITIONS
    }

    /// The devices in both.
    pub fn and(&self, a: Condition, b: Condition) -> Condition {
        self.0.borrow_mut().choose(a, b, Condition::NEVER)
    }

    /// The devices in either.
    pub fn or(&self, a: Condition, b: Condition) -> Condition {
        self.0.borrow_mut().choose(a, Condition::ALWAYS, b)
    }

    /// The devices in `a` that are not in `b`.
    pub fn without(&self, a: Condition, b: Condition) -> Condition {
        self.0.borrow_mut().choose(b, Condition::NEVER, a)
    }

    /// The other devices.
    pub fn not(&self, a: Condition) -> Condition {
        self.without(Condition::ALWAYS, a)
    }

    /// Whether a device that gives only expected answers can meet `condition`.
    pub fn is_plausible(&self, condition: Condition) -> bool {
        self.0.borrow().nodes[condition.0 as usize].is_plausible
    }

    /// What `condition` comes to if every atom with an expected answer gets it.
    pub fn as_expected(&self, condition: Condition) -> Condition {
        self.0.borrow_mut().as_expected(condition)
    }

    /// The answers that one device in `condition` gives, a plausible one if there is any.
    pub fn example(&self, mut condition: Condition) -> Vec<(Atom, bool)> {
        let (diagram, mut answers) = (self.0.borrow(), Vec::new());
        while condition.0 > 1 {
            let Node { atom, no, yes, .. } = diagram.nodes[condition.0 as usize];
            let atom = diagram.atoms[atom - 1].clone();
            let rank = |next: Condition, answer: bool| {
                let is_plausible = diagram.nodes[next.0 as usize].is_plausible;
                (
                    is_plausible && atom.expected != Some(!answer),
                    next != Condition::NEVER,
                )
            };
            let answer = rank(yes, true) > rank(no, false);
            condition = if answer { yes } else { no };
            answers.push((atom, answer));
        }
        answers.reverse();
        answers
    }

    /// Runs `read` once for each class of device in `devices` that it tells apart, plausible ones
    /// first. Before each run, `goes_on` gets the number of runs so far and the devices that are
    /// left, and may stop it. Returns each class with its result, and the devices that are left.
    ///
    /// `read` is ordinary code that asks its [`Case`] yes-or-no questions. A question that the case
    /// leaves open narrows it to one answer, and the other answer waits for a later run. For
    /// `case.holds(a) && case.holds(b)` there are three runs: `a && b`, `a && !b` and `!a`.
    pub fn explore<T>(
        &self,
        mut devices: Condition,
        goes_on: impl Fn(usize, Condition) -> bool,
        mut read: impl FnMut(&mut Case) -> T,
    ) -> (Vec<(Condition, T)>, Condition) {
        let mut results = Vec::new();
        while devices != Condition::NEVER && goes_on(results.len(), devices) {
            let mut case = Case {
                logic: self,
                devices,
            };
            let result = read(&mut case);
            results.push((case.devices, result));
            devices = self.without(devices, case.devices);
        }
        (results, devices)
    }
}

/// Devices that have answered alike so far in one run of [`Logic::explore`].
pub struct Case<'a> {
    /// The logic that is being explored.
    pub logic: &'a Logic,
    /// The devices.
    pub devices: Condition,
}

impl Case<'_> {
    /// Whether `condition` holds. From now on all devices of the case agree on that.
    pub fn holds(&mut self, condition: Condition) -> bool {
        if condition == Condition::ALWAYS {
            return true;
        }
        let logic = self.logic;
        let yes = logic.and(self.devices, condition);
        if yes == self.devices || yes == Condition::NEVER {
            return yes == self.devices;
        }
        let holds = logic.is_plausible(yes) || !logic.is_plausible(self.devices);
        self.devices = match holds {
            true => yes,
            false => logic.without(self.devices, condition),
        };
        holds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cases_cover_every_device_once_and_the_plausible_come_first() {
        let logic = Logic::default();
        let (a, b) = (logic.atom("a".into(), Some(false)), logic.unknown(None));
        assert_eq!(
            logic.not(logic.and(a, b)),
            logic.or(logic.not(b), logic.not(a))
        );
        let read = |case: &mut Case| case.holds(a) && case.holds(b);
        let (cases, left) = logic.explore(Condition::ALWAYS, |_, _| true, read);
        let (both, only_a) = (logic.and(a, b), logic.without(a, b));
        assert_eq!(
            cases,
            [(logic.not(a), false), (both, true), (only_a, false)]
        );
        assert_eq!(left, Condition::NEVER);
    }

    #[test]
    fn a_condition_on_very_many_atoms_needs_no_deep_stack() {
        let logic = Logic::default();
        let (mut any, mut any_unexpected) = (Condition::NEVER, Condition::NEVER);
        for index in 0..20_000 {
            let is_expected = index % 2 == 0;
            let atom = logic.unknown(is_expected.then_some(false));
            any = logic.or(atom, any);
            if !is_expected {
                any_unexpected = logic.or(atom, any_unexpected);
            }
        }
        assert_eq!(logic.not(logic.not(any)), any);
        assert_eq!(logic.as_expected(any), any_unexpected);
        assert!(!logic.is_exhausted());
    }
}
