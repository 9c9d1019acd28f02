//! Loads the OpenCL kernels that [`oclbuild`] embedded, with no compile at start.
//!
//! With `oclbuild::compile("kernels")` in `build.rs`, include what it generated:
//!
//! ```
//! # macro_rules! include_kernels { () => { pub static BUNDLE: oclbuild_runtime::Bundle = oclbuild_runtime::Bundle::EMPTY; } }
//! mod kernels {
//! #   include_kernels!();
//! #   #[cfg(any())]
//!     oclbuild_runtime::include_kernels!();
//! }
//!
//! fn start() -> oclbuild_runtime::Result<()> {
//!     let context = oclbuild_runtime::device::context()?; // or any opencl3 Context of yours
//!     let library = kernels::BUNDLE.load(&context)?; // loads no program yet
//!     let kernel = library.kernel("saxpy")?; // loads what holds it
//!     println!("{}", library.program_of("saxpy")?.origin());
//!     Ok(())
//! }
//! ```
//!
//! A program comes from the first of three places that has it: a binary in the executable, a
//! binary in the user's disk cache, or its source, which is always embedded. A binary goes only to
//! the device and driver that made it, or to a card of the architecture that it was built for.
//! [`Program::origin`] says which place served, and why the quicker ones did not.
//!
//! With no binary, only the kernel that is asked for is compiled. [`Library::prepare`] does the rest
//! in the background, and with [`enable_helpers!`] on every core.
//!
//! The macro also yields a module for each program, with a type-checked launcher for each kernel;
//! see [`typed`]. Programs made at run time use the same cache:
//!
//! ```
//! use oclbuild_runtime::{Bundle, device};
//!
//! let library = Bundle::EMPTY.load(&device::context()?)?;
//! let source = "kernel void fill(global int *out) { out[get_global_id(0)] = VALUE; }";
//! let program = library.compile("fill", source, "-DVALUE=7")?;
//! assert!(program.kernel_names().eq(["fill"]));
//! # Ok::<(), oclbuild_runtime::Error>(())
//! ```
//!
//! This crate never panics or prints. It logs through [`log`].
//!
//! [`oclbuild`]: https://docs.rs/oclbuild

#[cfg(any(target_os = "android", all(test, target_os = "linux")))]
mod android;
mod bundle;
mod cutting;
mod definition;
pub mod device;
mod error;
mod exit;
mod helpers;
mod library;
mod loader;
#[cfg(feature = "ocl")]
pub mod ocl;
mod preload;
mod preparation;
mod probes;
mod program;
mod queue;
mod recording;
mod reload;
mod slices;
mod threads;
mod tune;
pub mod typed;
mod variants;

#[doc(hidden)]
pub use {crate::helpers::start_up as __start_up, oclbuild_workers::before_main as __before_main};
pub use {bytemuck, opencl3};

pub use crate::bundle::{Bundle, Settings};
pub use crate::error::{Error, Result};
pub use crate::library::Library;
pub use crate::preparation::Preparation;
pub use crate::program::Program;
pub use crate::queue::Progress;
pub use crate::tune::Tuned;
pub use oclbuild_core::c::{Location, SourceError};
pub use oclbuild_core::cache::Unusable;
pub use oclbuild_core::compile::opencl::CallError;
pub use oclbuild_core::format::bundle::NotAProgram;
pub use oclbuild_core::format::codec::FormatError;
pub use oclbuild_core::model::Difference;
pub use oclbuild_core::resolve::{Miss, Origin};

/// Includes what `oclbuild` generated: the static `BUNDLE` and a module for each program.
///
/// Use it in a module of its own. `include_kernels!("name")` includes the bundle that was given
/// that name with `Build::name`.
#[macro_export]
macro_rules! include_kernels {
    () => {
        $crate::include_kernels!(@file "kernels");
    };
    ($name:literal) => {
        $crate::include_kernels!(@file "kernels-", $name);
    };
    (@file $($part:expr),+) => {
        use $crate as __oclbuild;
        ::core::include!(::core::concat!(
            ::core::env!("OUT_DIR", "include_kernels! needs a build.rs that calls oclbuild"),
            "/oclbuild/",
            $($part,)+
            ".rs"
        ));
    };
}

/// Locks `mutex` whether or not it is poisoned: no update under our locks can be left half done.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
