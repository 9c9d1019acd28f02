//! Tuning: who wins, who drops out, and when the winner is remembered.

use std::ptr::null;

use oclbuild_runtime::opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use oclbuild_runtime::opencl3::context::Context;
use oclbuild_runtime::{Library, Result, Settings, Tuned, device};
use oclbuild_tests::Driver::{Oclgrind, Pocl};
use oclbuild_tests::{Driver, Project};

const SPIN: &str = "\
#ifndef STEPS
#define STEPS 1
#endif
kernel void spin(void) {
    volatile int sum = 0;
    for (int i = 0; i < STEPS; i++)
        sum = sum + i;
}
";

fn project(driver: Driver) -> Project {
    let project = Project::new(&[driver]);
    project.file("kernels/spin.cl", SPIN);
    project
}

/// Tunes the number of steps, and counts the runs. The closure rejects 0 steps as a wrong result.
fn tune(
    library: &Library,
    queue: &CommandQueue,
    name: &str,
    steps: &[&str],
) -> (Result<Tuned>, usize) {
    let (candidates, mut runs) = (Vec::from_iter(steps.iter().map(|it| [("STEPS", *it)])), 0);
    let tuned = library.tune(name, "spin", &candidates, |program, [(_, steps)]| {
        runs += 1;
        if *steps == "0" {
            return Err("the result is wrong".into());
        }
        let kernel = program.kernel("spin")?;
        // SAFETY: the kernel takes no argument and touches no memory.
        let event =
            unsafe { queue.enqueue_nd_range_kernel(kernel.get(), 1, null(), &1, null(), &[]) };
        Ok([event?])
    });
    (tuned, runs)
}

fn queue(context: &Context) -> CommandQueue {
    CommandQueue::create_default(context, CL_QUEUE_PROFILING_ENABLE).unwrap()
}

#[test]
fn the_quickest_that_works_wins_and_is_remembered() {
    Project::in_own_process(
        || project(Oclgrind),
        |bundle| {
            let context = device::context().unwrap();
            let (queue, start) = (queue(&context), || bundle.load(&context).unwrap());
            let (steps, library) = (["5000", "undeclared", "0", "2"], start());
            let tuned = tune(&library, &queue, "small", &steps).0.unwrap();
            let shortest = tuned.trials.iter().flatten().min().copied();
            assert_eq!(tuned.trials[tuned.index].clone().ok(), shortest);
            assert!(tuned.trials[0].is_ok() && tuned.trials[3].is_ok());
            assert!(tuned.trials[1].as_ref().unwrap_err().contains("undeclared"));
            assert_eq!(tuned.trials[2], Err("the result is wrong".to_owned()));
            let kept = [format!("small#{}", tuned.index), "spin".to_owned()];
            assert!(library.program_names().eq(kept));

            let (again, runs) = tune(&start(), &queue, "small", &steps);
            let again = again.unwrap();
            assert_eq!((again.index, again.trials.len(), runs), (tuned.index, 0, 0));

            assert!(tune(&start(), &queue, "large", &steps).1 > 0);
            assert!(tune(&start(), &queue, "small", &["2", "3"]).1 > 0);
            let uncached = bundle.load_with(&context, &Settings::new().no_cache());
            assert!(tune(&uncached.unwrap(), &queue, "small", &steps).1 > 0);
        },
    );
}

#[test]
fn without_a_winner_the_error_gives_the_cause() {
    Project::with_library(
        || project(Pocl),
        |context, library, _| {
            let unprofiled = CommandQueue::create_default(context, 0).unwrap();
            for (queue, steps, cause) in [
                (&queue(context), &[][..], "there are no candidates"),
                (&queue(context), &["0"], "the result is wrong"),
                (&unprofiled, &["1"], "CL_QUEUE_PROFILING_ENABLE"),
            ] {
                let error = tune(library, queue, "none", steps).0.unwrap_err();
                assert!(error.to_string().contains(cause), "{error}");
            }
        },
    );
}
