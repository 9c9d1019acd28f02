//! Has the device's compiler confirm the signatures that launchers were generated for.
//!
//! The build appends assertions to the text. They make no code, so where they hold they cost
//! nothing. Where one fails, the program is built again without it: that costs the kernels which
//! rely on it their launchers, and nothing else.
//!
//! The assertions get a file name and line numbers of their own, so a log says which has failed:
//!
//! | The log has errors | What follows |
//! |---|---|
//! | only in the user's files | The program itself is wrong, and the error is returned. |
//! | at `<confirm>:1`, the canary | The compiler lacks the builtins, so only standard C is asserted. |
//! | at `<confirm>:5` | The assertion at position 3 is dropped. |
//! | nowhere that we can place | All assertions are dropped. |

use std::collections::BTreeSet;

use super::CompileError;
use crate::c::Flattened;
use crate::c::lexer::Lexeme;
use crate::model::{Assertions, Contradiction, Source};

/// The name under which the assertions appear in a compiler's log.
const FILE: &str = "<confirm>";

/// Holds on every compiler that has the builtins which the assertions use.
const CANARY: &str = "struct __oclbuild_s { int a; }; typedef char __oclbuild_can[\
    __builtin_offsetof(struct __oclbuild_s, a) + 1 == __builtin_types_compatible_p(\
    __typeof__(((struct __oclbuild_s *)0)->a), int) ? 1 : -1];";

impl Assertions {
    /// Makes their words mean what they say, whatever macros `program` has at its end.
    pub fn unshadow(&mut self, program: &Flattened) {
        let texts = self
            .list
            .iter()
            .flat_map(|it| [&it.plain, &it.exact].into_iter().chain(&it.specialised));
        let words = texts
            .map(String::as_str)
            .chain([CANARY])
            .flat_map(Lexeme::list);
        let macros = words.filter(|it| program.macros.replaces(it, &program.logic));
        self.shadowed = BTreeSet::from_iter(macros.map(|it| it.text.to_string()))
            .into_iter()
            .collect();
    }
}

impl Source {
    /// The text with the assertions at the positions `open`. The canary is line 1, and the
    /// assertion at position `n` is line `n + 2`.
    fn render(&self, open: &[usize], has_builtins: bool) -> Vec<u8> {
        let Assertions {
            shadowed,
            list,
            is_specialised,
        } = &self.assertions;
        if open.is_empty() {
            return self.text.clone();
        }
        let mut lines = format!("\n\n#line 1 \"{FILE}\"\n#define __oclbuild_nothing\n");
        for (ty, extension) in [("half", "cl_khr_fp16"), ("double", "cl_khr_fp64")] {
            if list
                .iter()
                .any(|it| it.plain.contains(ty) || it.exact.contains(ty))
            {
                lines += &format!(
                    "#ifdef {extension}\n#pragma OPENCL EXTENSION {extension} : enable\n#endif\n"
                );
            }
        }
        lines.extend(shadowed.iter().map(|name| format!("#undef {name}\n")));
        if has_builtins {
            lines += &format!("#line 1 \"{FILE}\"\n{CANARY}\n");
        }
        for &position in open {
            let it = &list[position];
            let guard = if it.guard.is_empty() { "1" } else { &it.guard };
            let text = match (&it.specialised, has_builtins) {
                (Some(text), true) if *is_specialised => text.clone(),
                (_, true) => format!("{} {}", it.plain, it.exact),
                (_, false) => it.plain.clone(),
            };
            lines += &format!(
                "#if {guard}\n#line {} \"{FILE}\"\n{text}\n#endif\n",
                position + 2
            );
        }
        [&self.text, lines.as_bytes()].concat()
    }

    /// Has `build` compile the text with as many assertions as hold, and says which did not.
    pub fn confirm<T>(
        &self,
        mut build: impl FnMut(&[u8]) -> Result<T, CompileError>,
    ) -> Result<(T, Vec<Contradiction>), CompileError> {
        let list = &self.assertions.list;
        let (mut open, mut has_builtins) = (Vec::from_iter(0..list.len()), true);
        let mut contradictions = Vec::new();
        loop {
            let failure = match build(&self.render(&open, has_builtins)) {
                Ok(built) => return Ok((built, contradictions)),
                Err(failure) => failure,
            };
            let (CompileError::Rejected { log, .. }, false) = (&failure, open.is_empty()) else {
                return Err(failure);
            };
            let (lines, is_elsewhere) = failed_lines(log, &self.text);
            if is_elsewhere && !log.contains(FILE) {
                return Err(failure);
            } else if has_builtins
                && !is_elsewhere
                && (lines.contains(&1) || lines.is_empty() && build(CANARY.as_bytes()).is_err())
            {
                has_builtins = false;
                continue;
            }
            // A log that names none of them leaves all of them in doubt.
            let is_named = |position: &usize| lines.contains(&(position + 2));
            let is_clear = !is_elsewhere && open.iter().any(is_named);
            for position in open.extract_if(.., |it| !is_clear || is_named(it)) {
                let cause = match is_clear {
                    true => &list[position].cause,
                    false => {
                        "the compiler does not confirm its signature, and its log does not say why"
                    }
                };
                contradictions.extend(list[position].kernels.iter().map(|kernel| Contradiction {
                    kernel: kernel.clone(),
                    cause: cause.to_owned(),
                }));
            }
        }
    }
}

/// The lines of the assertions at which `log` has errors, and whether it has one in `text`.
fn failed_lines(log: &str, text: &[u8]) -> (Vec<usize>, bool) {
    let first_number = |it: &str| it.split(':').find_map(|part| part.parse::<usize>().ok());
    // A driver that ignores `#line` reports an assertion under its own name for the whole source,
    // at a line past the end of the text.
    let last_line = text.split(|it| *it == b'\n').count();
    let (mut lines, mut is_elsewhere) = (Vec::new(), false);
    for message in log.lines().filter(|it| it.contains("error: ")) {
        match message.split_once(&format!("{FILE}:")) {
            Some((_, rest)) => lines.extend(first_number(rest)),
            None => is_elsewhere |= first_number(message).is_some_and(|it| it <= last_line),
        }
    }
    (lines, is_elsewhere)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Assertion;

    /// Compiles `text` and a false assertion as a driver would that ignores `#line`.
    fn confirm_without_markers(text: &str) -> Result<Vec<Contradiction>, CompileError> {
        let mut source = Source {
            text: text.into(),
            ..Source::default()
        };
        source.assertions.list.push(Assertion {
            kernels: vec!["k".into()],
            plain: "wrong".into(),
            ..Assertion::default()
        });
        let build = |text: &[u8]| {
            let mut lines = str::from_utf8(text).unwrap().lines();
            match lines.position(|it| it.contains("wrong")) {
                None => Ok(()),
                Some(index) => Err(CompileError::Rejected {
                    code: -11,
                    log: format!("<source>:{}:1: error: no", index + 1),
                }),
            }
        };
        source.confirm(build).map(|it| it.1)
    }

    #[test]
    fn a_driver_that_ignores_markers_loses_only_the_launcher() {
        let contradictions = confirm_without_markers("kernel void k() {}\n").unwrap();
        assert!(matches!(&contradictions[..], [only] if only.kernel == "k"));
        assert!(confirm_without_markers("kernel void k() { wrong }\n").is_err());
    }
}
