//! Reads a crate's `Cargo.toml`, and adds dependencies without disturbing the rest.

use std::fs;
use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, InlineTable, Item, TableLike};

use crate::answer::{Result, Status};

/// Each of our crates, after the table that it belongs in.
pub const DEPENDENCIES: [(&str, &str); 2] = [
    ("dependencies", "oclbuild-runtime"),
    ("build-dependencies", "oclbuild"),
];

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// `text` with the line ends that `original` has.
pub fn with_line_ends_of(original: &str, text: &str) -> String {
    match original.contains("\r\n") {
        true => text.replace("\r\n", "\n").replace('\n', "\r\n"),
        false => text.to_owned(),
    }
}

pub struct Manifest {
    pub path: PathBuf,
    original: String,
    document: DocumentMut,
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join("Cargo.toml");
        let refuse = |cause: &dyn std::fmt::Display| {
            Status::File.because(format!("cannot read {}: {cause}", path.display()))
        };
        let original = fs::read_to_string(&path).map_err(|it| refuse(&it))?;
        let document = original.parse().map_err(|it| refuse(&it))?;
        Ok(Self {
            path,
            original,
            document,
        })
    }

    /// The value that `keys` lead to.
    pub fn get(&self, keys: &[&str]) -> Option<&Item> {
        (keys.iter()).try_fold(self.document.as_item(), |item, key| item.get(key))
    }

    /// The name under which `table` has the crate `package`, for any target.
    pub fn name_of(&self, table: &str, package: &str) -> Option<&str> {
        let targets = self.get(&["target"]).and_then(Item::as_table_like);
        let targets = targets.into_iter().flat_map(TableLike::iter).map(|it| it.1);
        let owners = [self.document.as_item()].into_iter().chain(targets);
        let tables = owners.filter_map(|it| it.get(table)?.as_table_like());
        let mut all = tables.flat_map(TableLike::iter);
        let found = all
            .find(|(name, it)| it.get("package").and_then(Item::as_str).unwrap_or(name) == package);
        found.map(|it| it.0)
    }

    /// Adds `package` from `source` at the end of `table`.
    pub fn add(&mut self, table: &str, package: &str, source: InlineTable) -> Result<()> {
        let item = self.document.entry(table).or_insert_with(toml_edit::table);
        let entries = item
            .as_table_like_mut()
            .filter(|it| !it.contains_key(package));
        let Some(entries) = entries else {
            return Err(Status::File.because(format!(
                "cannot add `{package} = {source}` to [{table}] of {}, which is no table or uses that name; add it by hand",
                self.path.display()
            )));
        };
        entries.insert(package, toml_edit::value(source));
        Ok(())
    }

    /// Its text with what has been added.
    pub fn text(&self) -> String {
        let has_mark = self.original.starts_with(BYTE_ORDER_MARK);
        let mark = if has_mark { BYTE_ORDER_MARK } else { "" };
        with_line_ends_of(&self.original, &format!("{mark}{}", self.document))
    }

    /// The files at which its library and its executables may begin, the library's first.
    pub fn roots(&self) -> Vec<&str> {
        let library = self.get(&["lib", "path"]).and_then(Item::as_str);
        let executables = self.get(&["bin"]).and_then(Item::as_array_of_tables);
        let executables = executables.into_iter().flatten();
        let executables = executables.filter_map(|it| it.get("path")?.as_str());
        let usual = [library.unwrap_or("src/lib.rs"), "src/main.rs"];
        usual.into_iter().chain(executables).collect()
    }
}
