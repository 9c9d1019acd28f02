//! The contender oclbuild, built once for each set. Usage: `app JOB preload|each|kernel|warm`

use std::collections::BTreeSet;

use harness::{Job, Result, Watch};
use oclbuild_runtime::Origin;

mod kernels {
    oclbuild_runtime::include_kernels!();
}

fn main() -> Result<()> {
    let job = Job::from_args()?;
    let way = std::env::args().nth(2).unwrap_or_default();
    let context = harness::context()?;

    let mut watch = Watch::start()?;
    let library = kernels::BUNDLE.load(&context)?;
    watch.reach("opened");
    match &*way {
        "preload" => library.preload()?,
        "warm" => library.warm().map(drop)?,
        _ => {}
    }
    let mut kernels = Vec::new();
    if way == "kernel" {
        kernels.push(library.kernel(&job.probe)?);
    } else {
        for wanted in &job.programs {
            let program = library.program(&wanted.name)?;
            for name in &wanted.kernels {
                kernels.push(program.kernel(name)?);
            }
        }
    }
    watch.finish(&context, &job, &kernels)?;

    let mut origins = BTreeSet::new();
    for wanted in &job.programs {
        origins.insert(match library.program(&wanted.name)?.origin() {
            Origin::Embedded => "Embedded",
            Origin::Cache { .. } => "Cache",
            Origin::Source { .. } => "Source",
        });
    }
    println!("origin={}", Vec::from_iter(origins).join("+"));
    Ok(())
}
