//! What `oclbuild`, `oclbuild-runtime` and the `oclbuild` command share. Each module uses only
//! those before it in this order: [`model`], [`c`], [`format`](mod@format), [`cache`], [`compile`], [`resolve`],
//! [`calls`].
//!
//! This crate is an implementation detail with no stable interface. Depend on `oclbuild` and
//! `oclbuild-runtime` instead.
//!
//! Some large functions that only a build calls are `#[inline]`. Such a function is compiled by the
//! crates that call it, so a release build does not optimise it for an application in vain.

pub mod c;
pub mod cache;
pub mod calls;
pub mod compile;
mod environment;
pub mod format;
pub mod limits;
mod line;
pub mod model;
pub mod resolve;

pub use environment::Environment;
pub use line::one_line;
