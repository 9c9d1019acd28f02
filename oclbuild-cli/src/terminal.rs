//! Warnings, progress and tables, for a person to read.

use std::io::{self, Write};

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

/// `text` without control characters, which names from a file or a driver might hold.
pub fn printable(text: &str) -> String {
    text.replace(|it: char| it.is_control() && !"\n\t".contains(it), " ")
}

/// Writes a line to standard error. Unlike `eprintln!`, it survives a closed pipe.
pub fn tell(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

/// Sends the `log` warnings of the oclbuild crates to standard error.
pub fn show_warnings() {
    struct Warnings;
    impl log::Log for Warnings {
        fn enabled(&self, metadata: &log::Metadata) -> bool {
            metadata.target().starts_with("oclbuild")
        }
        fn log(&self, record: &log::Record) {
            if self.enabled(record.metadata()) {
                tell(&format!("warning: {}", record.args()));
            }
        }
        fn flush(&self) {}
    }
    let _ = log::set_logger(&Warnings);
    log::set_max_level(log::LevelFilter::Warn);
}

/// A bar of `steps` steps. It shows only if standard error is a terminal, and until it is dropped.
pub fn progress(verb: &'static str, steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} [{bar:30}] {pos}/{len} {wide_msg}");
    let bar = ProgressBar::new(steps as u64)
        .with_style(style.expect("the template is valid").progress_chars("=> "))
        .with_prefix(verb)
        .with_finish(ProgressFinish::AndClear);
    bar.tick();
    bar
}

/// Such as `1 program` or `2 programs`.
pub fn count(number: usize, noun: &str) -> String {
    match (number, noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{number} {stem}ies"),
        (_, None) => format!("{number} {noun}s"),
    }
}

/// Such as `1.50 MiB`.
pub fn size(bytes: u64) -> String {
    HumanBytes(bytes).to_string()
}

/// `rows` in aligned columns, each line indented by two spaces.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|it| it.chars().count()).max().unwrap_or(0)
    };
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths);
        let line: String = cells.map(|(it, &width)| format!("  {it:width$}")).collect();
        format!("{}\n", line.trim_end())
    };
    rows.iter().map(line).collect()
}
