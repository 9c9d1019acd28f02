use std::fmt::Display;
use std::fs;

use anyhow::{Context as _, Result};
use opencl3::context::Context;
use opencl3::kernel::Kernel;

use crate::{Job, probe};

/// `CLOCK_MONOTONIC` in nanoseconds. Unlike an `Instant`, it means the same in other processes.
pub fn now() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

fn resident_kib() -> Result<i64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let mut words = status.split_whitespace().skip_while(|it| *it != "VmRSS:");
    Ok(words.nth(1).context("there is no VmRSS")?.parse()?)
}

/// Notes when a contender reaches each stage, and prints its line.
pub struct Watch {
    resident_kib: i64,
    stages: Vec<(&'static str, u64)>,
}

impl Watch {
    /// Starts the clock. Call it once the context is ready.
    pub fn start() -> Result<Self> {
        let mut watch = Self {
            resident_kib: resident_kib()?,
            stages: Vec::new(),
        };
        watch.reach("context");
        Ok(watch)
    }

    /// Notes the time of `stage`.
    pub fn reach(&mut self, stage: &'static str) {
        self.stages.push((stage, now()));
    }

    /// Stops the clock for `kernels`, which are in the job's order, and again for the result.
    pub fn finish(mut self, context: &Context, job: &Job, kernels: &[Kernel]) -> Result<()> {
        self.reach("ready");
        let sum = match &*job.probe {
            "" => 0.0,
            _ => probe::launch(context, &kernels[job.probe_index()?], &job.arguments)?,
        };
        self.report(kernels.len(), sum)
    }

    /// Stops the clock for the result, and prints the line.
    pub fn report(mut self, kernels: usize, sum: impl Display) -> Result<()> {
        self.reach("result");
        let grown = resident_kib()? - self.resident_kib;
        for (stage, time) in self.stages {
            print!("{stage}={time} ");
        }
        println!("kernels={kernels} sum={sum} grown={grown}");
        Ok(())
    }
}
