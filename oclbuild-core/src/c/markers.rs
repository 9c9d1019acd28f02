//! The `#line` markers in flattened text, written and read back.
//!
//! ```text
//! #line 1 "kernels/main.cl"             a file of the program begins
//! #line 1 "kernels/util.h" // from 3    it includes this one on its line 3
//! #line 4 "kernels/main.cl" // back     and resumes
//! ```

use super::Location;

/// How a marker relates to the one before.
pub enum Step {
    /// It is at the same depth of includes.
    Stay,
    /// It starts a file that was included on this line.
    Enter(u32),
    /// It returns to the including file.
    Back,
}

/// `text` as a C string literal that fits on one line.
pub fn quote(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    // Two question marks could start a trigraph.
    let escaped = text.replace('\\', "\\\\").replace('"', "\\\"");
    format!("\"{}\"", escaped.replace('?', "\\?"))
}

/// A marker. It starts with a line feed, because a comment or a splice may precede it.
pub fn write(file: &str, line: u32, step: Step) -> String {
    let step = match step {
        Step::Stay => String::new(),
        Step::Enter(from) => format!(" // from {from}"),
        Step::Back => " // back".to_owned(),
    };
    format!("\n#line {line} {}{step}\n", quote(file))
}

fn read(line: &str) -> Option<(Location, Step)> {
    let (number, rest) = line.strip_prefix("#line ")?.split_once(" \"")?;
    let mut file = String::new();
    let mut characters = rest.chars();
    loop {
        match characters.next()? {
            '"' => break,
            '\\' => file.push(characters.next()?),
            other => file.push(other),
        }
    }
    let step = match characters.as_str() {
        " // back" => Step::Back,
        rest => (rest.strip_prefix(" // from ").and_then(|n| n.parse().ok()))
            .map_or(Step::Stay, Step::Enter),
    };
    let line = number.parse().ok()?;
    Some((Location { file, line }, step))
}

/// A run of lines that came from one place.
struct Run {
    first_line: u32,
    origin: Location,
    /// The run before the `#include` that led here, and that directive's line.
    included_from: Option<(usize, u32)>,
}

/// Leads from flattened text back to the files that it came from.
pub struct SourceMap {
    runs: Vec<Run>,
}

impl SourceMap {
    /// Reads the markers of `text`.
    pub fn new(text: &[u8]) -> Self {
        let mut runs: Vec<Run> = Vec::new();
        for (line, number) in String::from_utf8_lossy(text).lines().zip(1..) {
            let Some((origin, step)) = read(line) else {
                continue;
            };
            let outer = runs.last().and_then(|run| run.included_from);
            let included_from = match step {
                Step::Stay => outer,
                Step::Enter(line) => runs.len().checked_sub(1).map(|run| (run, line)),
                Step::Back => outer.and_then(|(run, _)| runs[run].included_from),
            };
            runs.push(Run {
                first_line: number + 1,
                origin,
                included_from,
            });
        }
        Self { runs }
    }

    /// Where the `line` of the flattened text came from.
    pub(super) fn original(&self, line: u32) -> Option<Location> {
        let after = self.runs.partition_point(|run| run.first_line <= line);
        let run = self.runs.get(after.checked_sub(1)?)?;
        Some(Location {
            file: run.origin.file.clone(),
            line: run.origin.line.saturating_add(line - run.first_line),
        })
    }

    /// The includes that lead to the first copy of `file`, innermost first.
    pub fn included_from(&self, file: &str) -> Vec<Location> {
        let first = self.runs.iter().find(|run| run.origin.file == file);
        let outer = |&(run, _): &(usize, u32)| self.runs[run].included_from;
        std::iter::successors(first.and_then(|run| run.included_from), outer)
            .map(|(run, line)| Location {
                file: self.runs[run].origin.file.clone(),
                line,
            })
            .collect()
    }

    /// Rewrites the locations in a log from a driver that ignores markers, and counts the lines
    /// of the whole text under the name `own_name`.
    pub fn restore(&self, log: &str, own_name: &str) -> String {
        let restored = |line: &str| {
            let rest = line.strip_prefix(own_name)?.strip_prefix(':')?;
            let (number, rest) = rest.split_once(':')?;
            Some(format!("{}:{rest}", self.original(number.parse().ok()?)?))
        };
        let lines = log.lines();
        let lines = lines.map(|line| restored(line).unwrap_or_else(|| line.to_owned()));
        lines.collect::<Vec<_>>().join("\n")
    }
}
