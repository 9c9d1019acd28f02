//! Relative file names with `/` between their parts, the same on every host.

/// The folder of `name`, which is empty for a name with no `/`.
pub fn folder(name: &str) -> &str {
    name.rfind('/').map_or("", |end| &name[..end.max(1)])
}

/// `relative` below `folder`, unless it is absolute.
pub fn join(folder: &str, relative: &str) -> String {
    if folder.is_empty() || std::path::Path::new(relative).is_absolute() {
        relative.to_owned()
    } else {
        format!("{folder}/{relative}")
    }
}

/// Removes `.` and resolves `..`, except after a folder that `is_opaque`, such as a link.
pub fn normalise(path: &str, is_opaque: impl Fn(&str) -> bool) -> String {
    let root = if path.starts_with('/') { "/" } else { "" };
    let text = |parts: &[&str]| format!("{root}{}", parts.join("/"));
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|it| *it != "..") && !is_opaque(&text(&parts)) => {
                parts.pop();
            }
            _ => parts.push(part),
        }
    }
    text(&parts)
}

/// Whether `name` stands for a folder outside the crate, as `<out>` does.
pub fn is_label(name: &str) -> bool {
    name.starts_with('<') && !name.contains('/')
}
