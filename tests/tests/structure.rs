//! Imports between the top-level modules of each crate run one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use oclbuild_tests::checkout;

/// For each module of `name`, the others that its code names.
fn imports(name: &str) -> BTreeMap<String, BTreeSet<String>> {
    let root = checkout().join(name).join("src");
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for entry in walkdir::WalkDir::new(&root).into_iter().flatten() {
        let Some(text) = fs::read_to_string(entry.path()).ok() else {
            continue;
        };
        let top = entry
            .path()
            .strip_prefix(&root)
            .unwrap()
            .iter()
            .next()
            .unwrap();
        let module = top.to_str().unwrap().trim_end_matches(".rs");
        let code = text.lines().filter(|it| !it.trim_start().starts_with("//"));
        let paths = code.flat_map(|it| it.split("crate::").skip(1));
        let used = paths.filter_map(|it| {
            it.split(|it: char| !it.is_alphanumeric() && it != '_')
                .next()
        });
        imports
            .entry(module.to_owned())
            .or_default()
            .extend(used.filter(|it| *it != module).map(str::to_owned));
    }
    imports
}

#[test]
fn there_is_no_ring_of_imports() {
    for name in [
        "oclbuild",
        "oclbuild-core",
        "oclbuild-workers",
        "oclbuild-cli",
        "oclbuild-runtime",
    ] {
        let mut left = imports(name);
        assert!(left.len() > 5 && left.values().any(|it| !it.is_empty()));
        while let Some(leaf) = left
            .keys()
            .find(|it| left[*it].iter().all(|it| !left.contains_key(it)))
            .cloned()
        {
            left.remove(&leaf);
        }
        assert!(
            left.is_empty(),
            "these modules of {name} are in or above a ring: {left:#?}"
        );
    }
}
