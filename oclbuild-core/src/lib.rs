//! Internals shared by the oclbuild crates.

pub mod kernel_info;
