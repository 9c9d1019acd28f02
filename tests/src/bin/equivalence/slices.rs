//! Compares the PTX of each kernel's slice with that of its whole program.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use oclbuild_core::c::predefined::Assumptions;
use oclbuild_core::c::slice::Cutter;
use oclbuild_core::format::bundle::Bundle;
use oclbuild_runtime::device;
use oclbuild_runtime::opencl3::kernel::Kernel;
use oclbuild_runtime::opencl3::program::Program;

use crate::{Result, cases};

/// The words with which a function or a variable starts.
const STARTS: [&str; 7] = [
    ".entry", ".func", ".const", ".global", ".shared", ".visible", ".extern",
];

/// The functions and variables of `ptx`, without comments. Names that the compiler numbers across
/// the whole module are numbered afresh in each.
fn definitions(ptx: &str) -> BTreeSet<String> {
    let (mut all, mut numbers) = (Vec::<String>::new(), HashMap::new());
    for line in ptx.lines().filter_map(|it| it.split("//").next()) {
        if STARTS.iter().any(|it| line.starts_with(it)) {
            all.push(String::new());
            numbers.clear();
        }
        let Some(text) = all.last_mut() else { continue };
        let words = line.split(|it: char| it.is_whitespace() || "\0,;:[]+()".contains(it));
        for word in words.filter(|it| !it.is_empty()) {
            let next = format!("#{}", numbers.len());
            *text += match word.contains('$') || word.starts_with("__local_depot") {
                true => numbers.entry(word).or_insert(next),
                false => word,
            };
            text.push(' ');
        }
    }
    all.into_iter().collect()
}

/// Leaves the PTX of the slices that differ without a known reason, and of their programs, in `keep`.
pub fn compare(bundle: &Path, keep: &Path) -> Result {
    let (bytes, context) = (fs::read(bundle)?, device::context()?);
    let bundle = Bundle::open(&bytes)?;
    let build = |text: &[u8]| -> Result<(Program, String)> {
        let text = String::from_utf8_lossy(text);
        let program = Program::create_and_build_from_source(&context, &text, "-cl-std=CL1.2")?;
        let ptx = String::from_utf8(program.get_binaries()?.remove(0)).ok();
        Ok((
            program,
            ptx.filter(|it| it.contains(".entry"))
                .ok_or("this check needs NVIDIA's driver")?,
        ))
    };
    let computes_the_same = |a: &Program, b: &Program, name: &str| -> Result<bool> {
        let mut outcomes = Vec::new();
        for (_, arguments) in cases::rescheduled().filter(|it| it.0 == name) {
            let run = |program| cases::run(&context, &Kernel::create(program, name)?, &arguments);
            let (ours, theirs) = (run(a)?, run(b)?);
            outcomes.push((ours == theirs, ours.1));
        }
        let (same, written): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
        println!("{name} has other code; same bits: {same:?}; any output: {written:?}");
        Ok(same.iter().all(|it| *it) && written.contains(&true))
    };
    let (mut same, mut others) = (0, Vec::new());
    for (name, record) in bundle
        .programs()?
        .into_iter()
        .filter(|it| !it.1.kernels.is_empty())
    {
        let source = bundle.source(name, &record.unit)?;
        let (program, whole) = build(&source.text)?;
        let cutter = Cutter::new(source, &Assumptions::of(&record.unit));
        let (cutter, known) = (
            cutter.ok_or(format!("{name} cannot be cut"))?,
            definitions(&whole),
        );
        for kernel in record.kernels.keys() {
            let slice = cutter
                .slice([kernel])
                .ok_or(format!("{kernel} has no slice"))?;
            let (alone, own) = build(&slice.source.text)?;
            if definitions(&own).is_subset(&known) && own.contains(&format!(".entry {kernel}(")) {
                same += 1;
            } else if !computes_the_same(&alone, &program, kernel)? {
                fs::create_dir_all(keep)?;
                fs::write(keep.join(format!("{name}.ptx")), &whole)?;
                fs::write(keep.join(format!("{name}.{kernel}.ptx")), own)?;
                others.push(kernel.clone());
            }
        }
    }
    println!("{same} slices have the same code as in their programs");
    match others.is_empty() {
        true => Ok(()),
        false => Err(format!("these differ; see {}: {others:?}", keep.display()).into()),
    }
}
