//! Precompiles OpenCL kernels in `build.rs`, so that an application starts without compiling.
//!
//! ```no_run
//! // build.rs
//! fn main() -> oclbuild::Result<()> {
//!     oclbuild::compile("kernels")
//! }
//! ```
//!
//! That finds the `.cl` files below `kernels`, inlines their includes, compiles each for every
//! device of this machine, and reports errors as `rustc` would. The sources, the binaries and
//! typed bindings reach the application through `include_kernels!` of [`oclbuild-runtime`]. With
//! no OpenCL on this machine the build still succeeds, and the application compiles from source.
//!
//! Settings go into `oclbuild.toml` beside `Cargo.toml`, or into a [`Build`]:
//!
//! ```no_run
//! use oclbuild::{Build, Program};
//!
//! Build::new()
//!     .dir("kernels")
//!     .include("vendor/headers")
//!     .define("TILE", 16)
//!     .option("-cl-mad-enable")
//!     .program(
//!         Program::new("gemm_f64")
//!             .file("kernels/gemm.cl")
//!             .define("REAL", "double")
//!             .requires("cl_khr_fp64")
//!             .work_group([64, 1, 1]),
//!     )
//!     .compile()?;
//! # Ok::<(), oclbuild::Error>(())
//! ```
//!
//! Drivers run in worker processes, which are copies of the build script that never reach its
//! `main`. A driver that hangs or crashes costs a warning, not the build.
//!
//! [`oclbuild-runtime`]: https://docs.rs/oclbuild-runtime

#![allow(clippy::needless_doctest_main, reason = "a build script is all `main`")]

mod analyze;
mod cargo;
mod codegen;
mod config;
mod diagnostics;
mod error;
mod jobs;
mod message;
mod offline;
mod packs;
mod precompile;
pub mod stages;
mod targets;

use std::path::Path;

pub use anyhow::{Error, Result};
use oclbuild_core::Environment;

pub use crate::config::{Build, Condition, Precompile, Profile, Program, When};

/// The whole build step, for the `.cl` files below `dir`. It also reads `oclbuild.toml` beside
/// `Cargo.toml`, if there is one.
pub fn compile(dir: impl AsRef<Path>) -> Result<()> {
    Build::new().dir(dir).compile()
}

oclbuild_workers::before_main!(ENTRY_POINT = divert);

/// Has this process serve as a worker or a reload, if it was started as one, and never returns then.
extern "C" fn divert() {
    let environment = Environment::read();
    oclbuild_workers::serve_if_worker(&environment, compress, Some(offline::serve));
    if let Some(request) = environment.path(Environment::RELOAD) {
        let result = cargo::read_again(&request).inspect_err(|error| eprintln!("{error:#}"));
        std::process::exit(result.is_err().into());
    }
}

/// Makes this executable able to serve as its own workers. [`Build::compile`] does that itself;
/// call it before you use [`stages::Workers`].
pub fn enable_workers() {
    std::hint::black_box(&ENTRY_POINT);
}

/// LZ4 at its tightest useful level. The C library is optimised even in a build script.
fn compress(bytes: &[u8]) -> Vec<u8> {
    let mode = lz4::block::CompressionMode::HIGHCOMPRESSION(9);
    lz4::block::compress(bytes, Some(mode), false).expect("`codec::compress` bounds the input")
}
