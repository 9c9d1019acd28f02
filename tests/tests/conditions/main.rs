//! Conditions and includes mean what they mean to the device's compiler.
//!
//! Each row of a table is a folder of one crate, and is compared with what the driver makes of the
//! same files. In a row's text, `@` stands for its name.

mod headers;
mod host;
mod kernels;

use oclbuild_tests::Driver::Oclgrind;
use oclbuild_tests::{Comparison, Project};

/// A name, the files with `main.cl` first, and what the kernel `report_@` stores.
type Row<'a> = (&'a str, &'a [(&'a str, &'a str)], i32);

/// Stands for a kernel that stores the macro `VALUE`.
const REPORT: (&str, &str) = (
    "REPORT",
    "kernel void report_@(global int *out) { *out = VALUE; }",
);

fn write(project: &Project, name: &str, file: &str, text: &str) {
    let text = text.replace(REPORT.0, REPORT.1).replace('@', name);
    project.file(format!("kernels/{name}/{file}"), text + "\n");
}

fn compare<'a>(project: &Project, names: impl Iterator<Item = &'a str>) -> Vec<Comparison> {
    project.compare(names.map(|name| format!("{name}/main")))
}

/// Builds `rows` without a driver and with one. Every kernel must be there, with a launcher.
#[track_caller]
fn match_the_driver(rows: &[Row]) {
    let project = Project::new(&[]);
    for (name, files, _) in rows {
        for (file, text) in *files {
            write(&project, name, file, text);
        }
    }
    for builder in [&[][..], &[Oclgrind]] {
        project.drivers(builder).build().succeeds();
        let comparisons = compare(project.drivers(&[Oclgrind]), rows.iter().map(|row| row.0));
        let mut faults = Vec::new();
        for ((name, _, value), mut found) in rows.iter().zip(comparisons) {
            assert_eq!(
                found.report[0], *value,
                "the driver's own result for {name}"
            );
            let refused = found.kernels.difference(&found.granted);
            found
                .faults
                .extend(refused.map(|it| format!("{it} has no launcher")));
            faults.extend(found.faults.iter().map(|it| format!("{name}: {it}")));
        }
        assert!(faults.is_empty(), "built with {builder:?}: {faults:#?}");
    }
}
