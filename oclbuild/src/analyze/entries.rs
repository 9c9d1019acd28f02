//! Applies to one program the `[[program]]` entries that are about it: first those whose pattern
//! matches its name, then its own.

use std::collections::BTreeSet;

use oclbuild_core::c::lexer::is_identifier;
use oclbuild_core::limits;
use oclbuild_core::model::{Defines, Filter, Scope};

use super::Disk;
use super::flags::CheckedFlags;
use crate::config::{BadSetting, Condition, Given, ProgramConfig};

/// A macro that a template leaves open.
#[derive(Clone)]
pub(super) struct Parameter {
    pub name: Given<String>,
    /// Whether `specialize` must give it.
    pub is_required: bool,
    /// Its values in the matrix, if it is there.
    pub values: Vec<String>,
    /// Whether a pattern gave it, so that it is meant only for the programs that mention it.
    pub is_from_pattern: bool,
}

/// The checked settings of one program.
#[derive(Clone, Default)]
pub(super) struct ProgramSettings {
    /// The flags on a device that meets no `when`.
    pub flags: CheckedFlags,
    /// The complete flags under each `when`, in the order of `scope.branches`.
    pub branches: Vec<CheckedFlags>,
    /// The extensions and features that a device must have.
    pub requires: Vec<String>,
    /// Its other requirements, and the condition of each `when`.
    pub scope: Scope,
    pub work_groups: Vec<[u32; 3]>,
    pub parameters: Vec<Parameter>,
}

impl ProgramSettings {
    /// The settings that `entries` make of the `shared` flags. Later entries win.
    pub fn new(
        shared: &CheckedFlags,
        entries: &[&ProgramConfig],
        disk: &mut Disk,
    ) -> Result<Self, BadSetting> {
        let mut settings = Self {
            flags: shared.clone(),
            ..Self::default()
        };
        for entry in entries {
            settings.flags.apply(&entry.flags, disk)?;
            for alternatives in &entry.requires {
                settings.require(alternatives)?;
            }
            for given in &entry.work_groups {
                settings.work_groups.push(work_group(given)?);
            }
            for mut new in parameters(entry)? {
                let others = &mut settings.parameters;
                // A matrix for a parameter that a pattern has declared leaves it a parameter.
                let is_declared =
                    |it: &Parameter| it.name.value == new.name.value && it.is_required;
                new.is_required |= others.iter().any(is_declared);
                others.retain(|it| it.name.value != new.name.value);
                others.push(new);
            }
        }
        let mut sizes = settings.parameters.iter().map(|it| it.values.len().max(1));
        let count = sizes.try_fold(1_usize, usize::checked_mul);
        if let Some(last) = settings.parameters.iter().rfind(|it| !it.values.is_empty())
            && count.is_none_or(|it| it > limits::COMBINATIONS)
        {
            return Err(last.name.refuse(format!(
                "this matrix has more than {} combinations, which is the limit",
                limits::COMBINATIONS
            )));
        }
        // A device takes the first `when` that it meets, so those of the winning entry come first.
        for (index, entry) in entries.iter().enumerate().rev() {
            if settings.add_branches(entry, &entries[index + 1..], disk)? {
                break;
            }
        }
        Ok(settings)
    }

    /// Adds the `when` entries of `entry`, and says whether one of them takes all other devices.
    /// The flags of `later` entries win over theirs.
    fn add_branches(
        &mut self,
        entry: &ProgramConfig,
        later: &[&ProgramConfig],
        disk: &mut Disk,
    ) -> Result<bool, BadSetting> {
        for (index, when) in entry.when.iter().enumerate() {
            let (filter, mut flags) = (when.condition.value.check()?, self.flags.clone());
            flags.apply(&when.flags, disk)?;
            // Options add up and are there already, so only defines and the standard are set again.
            let options = flags.options.clone();
            for winner in later {
                flags.apply(&winner.flags, disk)?;
            }
            flags.options = options;
            if filter == Filter::default() {
                if let Some(next) = entry.when.get(index + 1) {
                    let cause = "no device gets this far, since the `when` before has no condition";
                    return Err(next.condition.refuse(cause));
                }
                self.flags = flags;
                return Ok(true);
            } else if self.branches.len() == limits::BRANCHES {
                let cause = format!("a program has at most {} `when` entries", limits::BRANCHES);
                return Err(when.condition.refuse(cause));
            }
            self.scope.branches.push(filter);
            self.branches.push(flags);
        }
        Ok(false)
    }

    /// Adds one item of `requires`.
    fn require(&mut self, given: &Given<Vec<Condition>>) -> Result<(), BadSetting> {
        let filters = given.value.iter().map(Condition::check);
        let filters = filters.collect::<Result<Vec<_>, _>>()?;
        let only = |has: &Vec<String>| Filter {
            has: has.clone(),
            ..Filter::default()
        };
        match &filters[..] {
            [] => return Err(given.refuse("no device can meet an empty list of alternatives")),
            [one] if *one == only(&one.has) => self.requires.extend(one.has.clone()),
            _ => self.scope.require(filters),
        }
        Ok(())
    }
}

fn work_group(given: &Given<Vec<u32>>) -> Result<[u32; 3], BadSetting> {
    match given.value[..] {
        [x @ (1..)] => Ok([x, 1, 1]),
        [x @ (1..), y @ (1..)] => Ok([x, y, 1]),
        [x @ (1..), y @ (1..), z @ (1..)] => Ok([x, y, z]),
        _ => Err(given.refuse("a work-group size is one to three numbers, each at least 1")),
    }
}

/// The `parameters` and the `matrix` of `entry`, which must agree if it has both.
fn parameters(entry: &ProgramConfig) -> Result<Vec<Parameter>, BadSetting> {
    let parameter = |name: &Given<String>, values| match is_identifier(&name.value) {
        true => Ok(Parameter {
            name: name.clone(),
            is_required: !entry.parameters.is_empty(),
            values,
            is_from_pattern: entry.is_pattern,
        }),
        false => Err(name.refuse(format!("{:?} is not a macro name", name.value))),
    };
    if entry.matrix.is_empty() {
        let all = entry.parameters.iter();
        return all.map(|it| parameter(it, Vec::new())).collect();
    }
    let declared = Vec::from_iter(entry.parameters.iter().map(|it| &*it.value));
    let mut all = Vec::new();
    for given in &entry.matrix {
        let (name, values) = &given.value;
        let refuse = |cause: String| Err(given.refuse(cause));
        if !declared.is_empty() && !declared.contains(&&**name) {
            let declared = declared.join(", ");
            return refuse(format!(
                "{name} is not a parameter; the parameters are {declared}"
            ));
        } else if values.is_empty() {
            return refuse(format!("the matrix has no value for {name}"));
        }
        all.push(parameter(&given.with(name.clone()), values.clone())?);
        let (mut seen, mut defines) = (BTreeSet::new(), Defines::default());
        for value in values {
            defines
                .set(name, value)
                .map_err(|cause| given.refuse(cause))?;
            if !seen.insert(value.clone()) {
                return Err(given.refuse(format!("the matrix has {value} twice for {name}")));
            }
        }
    }
    let is_left_out = |it: &&Given<String>| entry.matrix.iter().all(|row| row.value.0 != it.value);
    match entry.parameters.iter().find(is_left_out) {
        Some(name) => Err(name.refuse(format!("the matrix has no value for {}", name.value))),
        None => Ok(all),
    }
}
