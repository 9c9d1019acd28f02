//! Choosing a device and asking what it can do.
//!
//! ```
//! use oclbuild_runtime::device::{self, Version};
//!
//! let context = device::context()?;
//! let first = context.default_device();
//! let has_doubles = device::supports(first, "cl_khr_fp64")?;
//! assert!(device::opencl_c_versions(first)?.contains(&Version::new(1, 2)));
//! # Ok::<(), oclbuild_runtime::Error>(())
//! ```

use std::cmp::Reverse;
use std::time::Duration;

use oclbuild_core::Environment;
use oclbuild_core::compile::opencl::{self, DeviceId, failed};
use oclbuild_core::model::Identity;
use oclbuild_core::model::Selector;
pub use oclbuild_core::model::Version;
use opencl3::context::Context;
use opencl3::device::Device;
use opencl3::event::Event;

use crate::{Error, Result};

/// A context on the device that `OCLBUILD_DEVICE` selects, or else on the best one.
pub fn context() -> Result<Context> {
    context_for(&Environment::read().text(Selector::VARIABLE))
}

/// A context on the device that [`select`] picks.
pub fn context_for(selector: &str) -> Result<Context> {
    let context = Context::from_device(&select(selector)?);
    Ok(context.map_err(|error| failed("clCreateContext")(error.0))?)
}

/// The best device that matches `selector`: `gpu`, `cpu`, `PLATFORM:DEVICE` by index, part of a
/// name, or nothing for any device.
///
/// A GPU with its own memory beats an integrated one, then come accelerators, processors and
/// simulators; among equals, more compute units win. If none matches, the error lists them all.
pub fn select(selector: &str) -> Result<Device> {
    let selector = Selector::parse(selector);
    let (devices, errors) = opencl::list(&Environment::default());
    errors
        .iter()
        .for_each(|error| log::warn!("skipping a platform or device: {error}"));
    let matching = devices
        .iter()
        .filter(|(_, listing)| selector.matches(listing));
    let best = matching.min_by_key(|(_, listing)| Reverse(listing.rank()));
    best.map(|(device, _)| Device::new(device.0))
        .ok_or_else(|| Error::NoDevice(selector.no_match(devices.iter().map(|(_, it)| it))))
}

fn identity(device: impl Into<Device>) -> Result<Identity> {
    Ok(DeviceId(device.into().id()).identity(&Environment::default())?)
}

/// Whether `device` has an extension, such as `cl_khr_fp64`, or an OpenCL C feature, such as
/// `__opencl_c_images`.
pub fn supports(device: impl Into<Device>, name: &str) -> Result<bool> {
    Ok(identity(device)?.supports(name))
}

/// The OpenCL version of the platform of `device`.
pub fn platform_version(device: impl Into<Device>) -> Result<Version> {
    let text = identity(device)?.platform_version;
    Version::find(&text).ok_or_else(|| Error::NoDevice(format!("{text:?} names no OpenCL version")))
}

/// The OpenCL C versions that `device` accepts, oldest first. 3.0 does not imply 2.0.
pub fn opencl_c_versions(device: impl Into<Device>) -> Result<Vec<Version>> {
    Ok(identity(device)?.opencl_c)
}

/// Waits for the command of `event` and returns how long it ran on the device. Its queue must
/// have been made with `CL_QUEUE_PROFILING_ENABLE`.
pub fn event_duration(event: &Event) -> Result<Duration> {
    event
        .wait()
        .map_err(|error| failed("clWaitForEvents")(error.0))?;
    let time =
        |it: opencl3::Result<u64>| it.map_err(|error| failed("clGetEventProfilingInfo")(error.0));
    let (start, end) = (
        time(event.profiling_command_start())?,
        time(event.profiling_command_end())?,
    );
    Ok(Duration::from_nanos(end.saturating_sub(start)))
}
