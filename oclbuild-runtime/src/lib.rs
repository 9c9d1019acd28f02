//! Loads the kernels that `oclbuild` embedded.

pub use opencl3;
