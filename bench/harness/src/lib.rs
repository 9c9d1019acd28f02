//! What the contenders in Rust share: the job, the clock and the launch that gives a result.
//!
//! A contender in any language takes the path of a [`Job`] as its first argument, and prints one
//! line of `name=value` words:
//!
//! | Name | Value |
//! |---|---|
//! | `context`, `ready`, `result` | `CLOCK_MONOTONIC` in nanoseconds, when it had each |
//! | `kernels` | How many kernels it holds |
//! | `sum` | The sum of the probe's buffer |

mod job;
mod probe;
mod watch;

pub use anyhow::Result;
use anyhow::anyhow;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device};
use opencl3::platform::get_platforms;

pub use crate::job::{Job, Wanted};
pub use crate::probe::{Argument, INPUT, ITEMS};
pub use crate::watch::{Watch, now};

/// A context on the first device. The suite registers one driver at a time.
pub fn context() -> Result<Context> {
    let platforms = get_platforms()?;
    let platform = platforms.first().ok_or(anyhow!("there is no platform"))?;
    let devices = platform.get_devices(CL_DEVICE_TYPE_ALL)?;
    let device = devices.first().ok_or(anyhow!("there is no device"))?;
    Ok(Context::from_device(&Device::new(*device))?)
}
