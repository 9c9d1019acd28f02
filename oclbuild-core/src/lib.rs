//! What `oclbuild`, `oclbuild-runtime` and the `oclbuild` command share: keys, device identity,
//! include flattening, the stored formats, the disk cache and the calls into the driver.
//!
//! This crate is an implementation detail with no stable interface. Depend on `oclbuild` and
//! `oclbuild-runtime` instead.

pub mod archive;
pub mod binary;
pub mod bundle;
pub mod c;
pub mod cache;
pub mod codec;
pub mod confirm;
pub mod defines;
pub mod driver;
pub mod identity;
pub mod kernel_info;
pub mod key;
pub mod limits;
pub mod pack_v1;
pub mod recipe;
pub mod selector;
pub mod vendor;

/// The variable that turns a build script or the command line tool into a worker process.
pub const WORKER_VARIABLE: &str = "OCLBUILD_INTERNAL_WORKER";

/// The value of an environment variable, unless it is unset or empty.
pub fn variable(name: &str) -> Option<std::path::PathBuf> {
    let value = std::env::var_os(name).filter(|it| !it.is_empty());
    value.map(Into::into)
}
