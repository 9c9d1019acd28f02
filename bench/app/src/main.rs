//! The contender oclbuild, built once for each set. Usage: `app JOB WAY [SECONDS]`
//!
//! The ways are `preload`, `each`, `kernel`, `warm`, `helpers`, which preloads with those, and
//! `asked` or `asked-helpers`, which take the job's kernels by name and then live for `SECONDS`.

use std::collections::BTreeSet;
use std::time::Duration;

use harness::{Job, Result, Watch};
use oclbuild_runtime::{Origin, Settings};

mod kernels {
    oclbuild_runtime::include_kernels!();
}

oclbuild_runtime::enable_helpers!();

fn main() -> Result<()> {
    let job = Job::from_args()?;
    let way = std::env::args().nth(2).unwrap_or_default();
    let context = harness::context()?;

    let mut watch = Watch::start()?;
    let settings = match way.ends_with("helpers") {
        true => Settings::new(),
        false => Settings::new().no_helpers(),
    };
    let library = kernels::BUNDLE.load_with(&context, &settings)?;
    watch.reach("opened");
    match &*way {
        "preload" | "helpers" => library.preload()?,
        "warm" => library.warm().map(drop)?,
        _ => {}
    }
    let mut kernels = Vec::new();
    if way == "kernel" || way.starts_with("asked") {
        for wanted in &job.programs {
            for name in &wanted.kernels {
                // Two programs may hold one name.
                let kernel = library.kernel(name);
                kernels.push(kernel.or_else(|_| library.program(&wanted.name)?.kernel(name))?);
            }
        }
    } else {
        for wanted in &job.programs {
            let program = library.program(&wanted.name)?;
            for name in &wanted.kernels {
                kernels.push(program.kernel(name)?);
            }
        }
    }
    watch.finish(&context, &job, &kernels)?;
    if let Some(seconds) = std::env::args().nth(3) {
        std::thread::sleep(Duration::from_secs(seconds.parse()?));
        return Ok(());
    }

    let mut origins = BTreeSet::new();
    for wanted in &job.programs {
        origins.insert(match library.program(&wanted.name)?.origin() {
            Origin::Embedded => "Embedded",
            Origin::Cache { .. } => "Cache",
            _ => "Source",
        });
    }
    println!("origin={}", Vec::from_iter(origins).join("+"));
    Ok(())
}
