//! Loads a bundle from a file, so that a machine with no Cargo can compare bundles. The file is
//! mapped, as an executable's own bundle would be. Nothing is launched, since simulated cards run
//! nothing. Each usage prints JSON.
//!
//! | Usage | What it does |
//! |---|---|
//! | `targets start BUNDLE` | Times the way from a context to every kernel, through the runtime |
//! | `targets offline BUNDLE PROCESSOR` | Loads each binary on one of AMD's offline devices |

use std::collections::BTreeSet;
use std::fs::File;
use std::ptr::null_mut;
use std::time::Instant;

use anyhow::{Context as _, Result, bail};
use oclbuild_core::compile::opencl::{ClProgram, Context, DeviceId};
use oclbuild_core::format::bundle::Bundle;
use oclbuild_core::format::codec;
use oclbuild_core::model::Device;
use opencl3::context::context::{CL_CONTEXT_DEVICES, CL_CONTEXT_PLATFORM};
use opencl3::context::context::{create_context_from_type, get_context_info};
use opencl3::device::CL_DEVICE_TYPE_ALL;
use opencl3::error_codes::ClError;
use serde_json::{Value, json};

const CL_CONTEXT_OFFLINE_DEVICES_AMD: isize = 0x403f;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let answer = match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["start", file] => start(map(file)?)?,
        ["offline", file, processor] => offline(map(file)?, processor)?,
        _ => bail!("say start BUNDLE or offline BUNDLE PROCESSOR"),
    };
    println!("{answer}");
    Ok(())
}

fn map(file: &str) -> Result<&'static [u8]> {
    // SAFETY: the suite does not write a bundle while it is being loaded.
    let mapped = unsafe { memmap2::Mmap::map(&File::open(file)?) }?;
    Ok(Box::leak(Box::new(mapped)))
}

fn start(bytes: &'static [u8]) -> Result<Value> {
    let context = harness::context()?;
    let began = harness::now();
    let library = oclbuild_runtime::Bundle::new(bytes).load(&context)?;
    library.preload()?;
    let (mut programs, mut kernels) = (Vec::new(), Vec::new());
    for name in library.program_names() {
        let program = library.program(&name)?;
        for name in program.kernel_names() {
            kernels.push(program.kernel(name)?);
        }
        programs.push(program);
    }
    let clock = harness::now();
    let ready = (clock - began) as f64 / 1e6;
    let describe = |it: &oclbuild_runtime::Program| {
        let origin = it.origin().to_string();
        let word = origin.split(' ').next().unwrap_or_default();
        it.target().unwrap_or_else(|| word.to_owned())
    };
    let origins = BTreeSet::from_iter(programs.iter().map(describe));
    Ok(json!({ "ready": ready, "clock": clock, "kernels": kernels.len(), "origins": origins }))
}

/// The runtime itself would use no binary here, since these devices cannot run its probe.
fn offline(bytes: &[u8], processor: &str) -> Result<Value> {
    let platforms = opencl3::platform::get_platforms()?;
    let platform = platforms.first().context("there is no platform")?.id() as isize;
    let properties = [
        CL_CONTEXT_PLATFORM,
        platform,
        CL_CONTEXT_OFFLINE_DEVICES_AMD,
        1,
        0,
    ];
    let raw = create_context_from_type(CL_DEVICE_TYPE_ALL, properties.as_ptr(), None, null_mut());
    let raw = raw.map_err(ClError)?;
    let ids: Vec<isize> = get_context_info(raw, CL_CONTEXT_DEVICES)
        .map_err(ClError)?
        .into();
    let is_wanted = |it: &DeviceId| {
        opencl3::device::Device::new(it.0)
            .name()
            .is_ok_and(|it| it == processor)
    };
    let device = ids.into_iter().map(|it| DeviceId(it as _)).find(is_wanted);
    let device = device.context("the runtime has no such offline device")?;
    // SAFETY: the context has just been made, and is never released.
    let context = unsafe { Context::retain(raw) }?;

    let bundle = Bundle::open(bytes)?;
    let target = bundle.targets(&format!("amd:{processor}"))?.pop();
    let target = Device::from(target.context("the bundle has no such target")?);
    let (began, mut programs, mut kernels) = (Instant::now(), 0, 0);
    for (name, record) in bundle.programs()? {
        let options = record.unit.options_for(&[&target.identity]);
        let binary = bundle.binary(&record.unit.key(&options, &target.target()))?;
        let binary = codec::decompress(binary.with_context(|| format!("{name} has no binary"))?)?;
        let program = ClProgram::from_binaries(&context, &[device], &[binary], &options)?;
        (programs, kernels) = (programs + 1, kernels + program.kernels()?.len());
    }
    let ready = began.elapsed().as_secs_f64() * 1e3;
    Ok(json!({ "ready": ready, "programs": programs, "kernels": kernels }))
}
