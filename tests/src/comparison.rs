//! Compares a program with what the driver makes of the original files, given `-I`.
//!
//! The program has one kernel whose name starts with `report`. Only that one is launched, since a
//! first launch is slow on PoCL. The comparing runs in `probe`, which prints a line of JSON.

use std::collections::BTreeSet;
use std::path::Path;

use oclbuild_runtime::opencl3::context::Context;
use oclbuild_runtime::opencl3::kernel::Kernel;
use oclbuild_runtime::opencl3::program::Program;
use oclbuild_runtime::{Error, Library, Result};

use crate::{Generated, Project, results_of};

/// The most values that a report may store.
const REPORT_LENGTH: usize = 256;

type Names = BTreeSet<String>;

/// One program on one driver.
#[derive(Debug)]
pub struct Comparison {
    /// What the report stores when the driver compiles the original files.
    pub report: Vec<i32>,
    /// The kernels that the driver finds in the original files.
    pub kernels: Names,
    /// The kernels whose launchers can be created.
    pub granted: Names,
    /// Each way in which oclbuild differs from the driver.
    pub faults: Vec<String>,
}

impl Project {
    /// Compares `programs` of the last build, in one process.
    #[track_caller]
    pub fn compare(&self, programs: impl IntoIterator<Item = String>) -> Vec<Comparison> {
        let steps = programs.into_iter().map(|it| format!("--compare={it}"));
        let steps: Vec<_> = steps.collect();
        let run = crate::Run::of(self.probe(&[]).args(&steps));
        let parse = |line| {
            let (report, kernels, granted, faults) = serde_json::from_str(line).expect(line);
            Comparison {
                report,
                kernels,
                granted,
                faults,
            }
        };
        let comparisons: Vec<_> = run.succeeds().stdout.lines().map(parse).collect();
        assert_eq!(comparisons.len(), steps.len());
        comparisons
    }
}

/// Compares the program `name` with the file `kernels/NAME.cl`, and prints the outcome.
pub fn print_comparison(context: &Context, library: &Library, generated: &Generated, name: &str) {
    let path = Path::new("kernels").join(format!("{name}.cl"));
    let path = path.canonicalize().unwrap();
    let source = std::fs::read_to_string(&path).unwrap();
    let options = format!("-cl-std=CL1.2 -I {}", path.parent().unwrap().display());
    let original = Program::create_and_build_from_source(context, &source, &options)
        .unwrap_or_else(|log| panic!("the driver rejects the original of {name}: {log}"));
    let kernels: Names = original
        .kernel_names()
        .split(';')
        .map(str::to_owned)
        .collect();
    let reporter = kernels
        .iter()
        .find(|it| it.starts_with("report"))
        .expect(name);
    let run = |kernel| results_of(context, 0, &kernel, REPORT_LENGTH);
    let report = run(Kernel::create(&original, reporter).unwrap());

    let (mut granted, mut faults) = (Names::new(), Vec::new());
    let mut compare = || -> Result<()> {
        let program = library.program(name)?;
        let ours: Names = program.kernel_names().map(str::to_owned).collect();
        if ours != kernels {
            faults.push(format!("the kernels are {ours:?}, not {kernels:?}"));
        }
        for kernel in &kernels {
            faults.extend(library.kernel(kernel).err().map(|it| it.to_string()));
        }
        for binding in generated.bindings.iter().filter(|it| it.program == name) {
            let kernel = binding.kernel;
            match (binding.launcher(library), kernels.contains(kernel)) {
                (Ok(_), true) => drop(granted.insert(kernel.to_owned())),
                (Ok(_), false) => {
                    faults.push(format!("{kernel} has a launcher but should not exist"))
                }
                (Err(Error::Signature { .. }), _)
                | (Err(Error::KernelNotOnDevice { .. }), false) => {}
                (Err(error), _) => faults.push(format!("the launcher of {kernel}: {error}")),
            }
        }
        let results = run(program.kernel(reporter)?).into_iter().zip(&report);
        for (index, (ours, right)) in results.enumerate().filter(|(_, (a, b))| a != *b) {
            faults.push(format!("{reporter} stores {ours} at {index}, not {right}"));
        }
        Ok(())
    };
    let error = compare().err();
    faults.extend(error.map(|it| it.to_string()));
    println!("{}", serde_json::json!([report, kernels, granted, faults]));
}
