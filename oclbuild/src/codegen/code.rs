//! Collects lines of Rust and indents them.

#[derive(Default)]
pub(super) struct Code {
    pub text: String,
    depth: usize,
}

impl Code {
    /// Adds lines. A bracket that ends a line indents those up to the bracket that starts one.
    pub fn add(&mut self, lines: impl AsRef<str>) {
        for line in lines.as_ref().split('\n').map(str::trim) {
            if line.starts_with(['}', ')', ']']) {
                self.depth = self.depth.saturating_sub(1);
            }
            let indent = if line.is_empty() { 0 } else { self.depth };
            self.text.extend([&"    ".repeat(indent), line, "\n"]);
            if line.ends_with(['{', '(', '[']) && !line.starts_with("//") {
                self.depth += 1;
            }
        }
    }

    /// Starts an item with its documentation; empty paragraphs are left out.
    pub fn doc(&mut self, paragraphs: &[&str]) {
        if !self.text.is_empty() && !self.text.ends_with("{\n") {
            self.add("");
        }
        let paragraphs: Vec<&str> = paragraphs
            .iter()
            .copied()
            .filter(|p| !p.is_empty())
            .collect();
        for line in paragraphs.join("\n\n").lines() {
            self.add(format!("/// {line}"));
        }
    }
}

/// A number with its digits grouped, as clippy wants long literals.
pub(super) fn number(value: impl Into<i128>) -> String {
    let mut text = value.into().to_string();
    let sign = usize::from(text.starts_with('-'));
    if text.len() - sign > 5 {
        for at in (sign + 1..text.len() - 2).rev().step_by(3) {
            text.insert(at, '_');
        }
    }
    text
}
