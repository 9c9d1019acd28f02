//! Templates, and the names under which a bundle holds a program's variants.
//!
//! A variant is a program under further defines and options: a combination of its `matrix`, or a
//! recorded call of `specialize`. A branch is a program or a variant under one `[[program.when]]`.
//! Each is compiled like any program, and has a name such as `gemm[REAL=float, TILE=8] (when 2)`.

use serde::{Deserialize, Serialize};

use super::{Defines, Unit};

/// What a call of `specialize` adds to a program.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Additions {
    /// Macros, which win over the program's own.
    pub defines: Defines,
    /// Compiler options, which follow the program's own.
    pub options: String,
}

impl Additions {
    /// The name of the variant of `program` that they make. Other additions give another name.
    pub fn variant_of(&self, program: &str) -> String {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "_.+-".contains(it);
        let define = |(name, value): (String, String)| match in_c(&value) {
            value if value.chars().all(is_plain) => format!("{name}={value}"),
            value => format!("{name}={value:?}"),
        };
        let options = (!self.options.is_empty()).then(|| format!("{:?}", self.options));
        let parts = self.defines.pairs().into_iter().map(define).chain(options);
        match Vec::from_iter(parts).join(", ") {
            parts if parts.is_empty() => program.to_owned(),
            parts => format!("{program}[{parts}]"),
        }
    }

    /// Adds them to `unit`.
    pub fn apply(&self, unit: &mut Unit) {
        unit.defines.extend(&self.defines);
        if !self.options.is_empty() {
            let options = format!("{} {}", unit.options, self.options);
            unit.options = options.trim_start().to_owned();
        }
    }
}

/// `oclbuild.toml` writes a boolean as the number that OpenCL C expands it to, and Rust as a word.
fn in_c(value: &str) -> &str {
    match value {
        "true" => "1",
        "false" => "0",
        other => other,
    }
}

/// The name of one `branch` of a program or a variant.
pub fn branch_of(name: &str, branch: Option<usize>) -> String {
    match branch {
        Some(index) => format!("{name} (when {})", index + 1),
        None => name.to_owned(),
    }
}

/// The macros that a program leaves to `specialize`. A plain program has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Template {
    /// Those that every call must give.
    pub parameters: Vec<String>,
    /// Those that have values to precompile, and those values.
    pub matrix: Vec<(String, Vec<String>)>,
}

impl Template {
    /// The parameters that `given` lacks.
    pub fn missing(&self, given: &Defines) -> Vec<String> {
        let is_missing = |name: &&String| given.get(name).is_none();
        self.parameters.iter().filter(is_missing).cloned().collect()
    }

    /// Every combination of the matrix, with the last name varying fastest.
    pub fn combinations(&self) -> Vec<Additions> {
        let mut all = Vec::from_iter((!self.matrix.is_empty()).then(Additions::default));
        for (name, values) in &self.matrix {
            let with = |earlier: &Additions, value| {
                let mut longer = earlier.clone();
                longer.defines.insert(name, value);
                longer
            };
            let pairs = (all.iter()).flat_map(|it| values.iter().map(move |value| (it, value)));
            all = pairs.map(|(it, value)| with(it, value)).collect();
        }
        all
    }

    /// The combination that shares the most values with `given`. A program that is specialised
    /// outside the matrix is expected to have its signatures. If `given` names nothing of the
    /// matrix, this adds nothing, and the program itself is the nearest.
    pub fn nearest(&self, given: &Defines) -> Additions {
        let mut nearest = Additions::default();
        if self.matrix.iter().any(|it| given.get(&it.0).is_some()) {
            for (name, values) in &self.matrix {
                let wanted = given.get(name).map(in_c);
                let same = values.iter().find(|it| Some(in_c(it)) == wanted);
                if let Some(value) = same.or(values.first()) {
                    nearest.defines.insert(name, value);
                }
            }
        }
        nearest
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn no_two_sets_of_additions_share_a_name() {
        let texts = ["", "1", "1, B=1", "\"1\"", "1]", "\\", "1, \"-w\"", "-w"];
        let values = texts.map(Some).into_iter().chain([None]);
        let mut names = BTreeMap::new();
        for (a, b) in (values.clone()).flat_map(|a| values.clone().map(move |b| (a, b))) {
            for options in texts {
                let mut additions = Additions {
                    options: options.to_owned(),
                    ..Additions::default()
                };
                a.inspect(|it| additions.defines.insert("A", it));
                b.inspect(|it| additions.defines.insert("B", it));
                assert_eq!(names.insert(additions.variant_of("p"), additions), None);
            }
        }
    }
}
