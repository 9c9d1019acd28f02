//! What a driver says about the kernels of a program that it built from source.

use serde::{Deserialize, Serialize};

/// One kernel, as the driver reports it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelInfo {
    /// The kernel's function name.
    pub name: String,
    /// Its arguments in order, or `None` where the driver keeps no argument info.
    pub args: Option<Vec<ArgInfo>>,
}

/// One kernel argument, as the driver reports it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArgInfo {
    /// `CL_KERNEL_ARG_ADDRESS_QUALIFIER`.
    pub space: AddressSpace,
    /// `CL_KERNEL_ARG_TYPE_NAME`, such as `float4*`.
    pub type_name: String,
}

/// An OpenCL address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AddressSpace {
    /// `global`; drivers also report images here.
    Global,
    /// `constant`.
    Constant,
    /// `local`.
    Local,
    /// Passed by value.
    Private,
}
