//! Precompiles OpenCL kernels in `build.rs`.
