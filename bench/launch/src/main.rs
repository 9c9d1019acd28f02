//! Times a typed launch against hand-written `clSetKernelArg` and enqueue.
//!
//! Run with `cargo run --release -p bench-launch`. `OCLBUILD_DEVICE` picks the device. It fails if
//! a typed launch allocates.

mod allocations;

use std::error::Error;
use std::ptr;
use std::time::Instant;

use oclbuild_runtime::opencl3::command_queue::CommandQueue;
use oclbuild_runtime::opencl3::context::Context;
use oclbuild_runtime::opencl3::device::Device;
use oclbuild_runtime::opencl3::error_codes::ClError;
use oclbuild_runtime::opencl3::event::{
    CL_COMPLETE, Event, create_user_event, set_user_event_status,
};
use oclbuild_runtime::opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use oclbuild_runtime::typed::Grid;

mod kernels {
    oclbuild_runtime::include_kernels!();
}

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ITEMS: usize = 64;
const LAUNCHES: usize = 100;
const ROUNDS: usize = 1000;

fn main() -> Result<()> {
    let context = oclbuild_runtime::device::context()?;
    let device = Device::new(context.default_device());
    let queue = CommandQueue::create_default(&context, 0)?;
    // SAFETY: there is no host pointer.
    let buffer =
        || unsafe { Buffer::<f32>::create(&context, CL_MEM_READ_WRITE, ITEMS, ptr::null_mut()) };
    let (x, y, mut out) = (buffer()?, buffer()?, buffer()?);

    let launcher = kernels::blas::Axpby::new(&kernels::BUNDLE.load(&context)?)?;
    let (n, out_handle) = (ITEMS as u32, out.get());
    let mut typed = || {
        let grid = Grid::new([ITEMS]).local([ITEMS]);
        // SAFETY: each buffer has `n` elements, and the queue runs in order.
        Ok(unsafe { launcher.launch(&queue, grid, n, 2.0, &x, 3.0, &y, &mut out) }?)
    };
    let mut by_hand = || {
        let kernel = launcher.kernel();
        // SAFETY: as above, and the arguments are those of `axpby`.
        unsafe {
            kernel.set_arg(0, &n)?;
            kernel.set_arg(1, &2.0f32)?;
            kernel.set_arg(2, &x.get())?;
            kernel.set_arg(3, &3.0f32)?;
            kernel.set_arg(4, &y.get())?;
            kernel.set_arg(5, &out_handle)?;
            Ok(queue.enqueue_nd_range_kernel(kernel.get(), 1, ptr::null(), &ITEMS, &ITEMS, &[])?)
        }
    };

    let mut times = [Vec::with_capacity(ROUNDS), Vec::with_capacity(ROUNDS)];
    let allocations_before = allocations::count();
    for round in 0..ROUNDS {
        // Taking turns to go first cancels any drift of the machine.
        for side in [round % 2, 1 - round % 2] {
            times[side].push(match side {
                0 => time_batch(&context, &queue, &mut typed)?,
                _ => time_batch(&context, &queue, &mut by_hand)?,
            });
        }
    }
    let allocations = allocations::count() - allocations_before;

    let ratio = median(times[0].iter().zip(&times[1]).map(|(a, b)| a / b).collect());
    let [typed, by_hand] = times.map(median);
    println!(
        "{}, median of {ROUNDS} rounds of {LAUNCHES} launches",
        device.name()?
    );
    println!("typed        {typed:.0} ns");
    println!("by hand      {by_hand:.0} ns");
    println!("ratio        {ratio:.3}");
    println!("allocations  {allocations}");
    if allocations > 0 {
        return Err("a launch allocated".into());
    }
    Ok(())
}

/// Nanoseconds per launch. The queue is held back meanwhile, so running kernels, which would
/// hide a difference between the callers, are no part of it.
fn time_batch(
    context: &Context,
    queue: &CommandQueue,
    launch: &mut impl FnMut() -> Result<Event>,
) -> Result<f64> {
    let gate = Event::new(create_user_event(context.get()).map_err(ClError)?);
    // SAFETY: the event is alive.
    unsafe { queue.enqueue_barrier_with_wait_list(&[gate.get()]) }?;
    let start = Instant::now();
    for _ in 0..LAUNCHES {
        launch()?;
    }
    let elapsed = start.elapsed();
    set_user_event_status(gate.get(), CL_COMPLETE).map_err(ClError)?;
    queue.finish()?;
    Ok(elapsed.as_secs_f64() * 1e9 / LAUNCHES as f64)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
