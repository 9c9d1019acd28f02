//! One file for each command: its arguments, its work and its answer.

pub mod cache;
pub mod check;
pub mod clangd;
pub mod compile;
pub mod devices;
pub mod expand;
pub mod init;
pub mod inspect;
pub mod pack;
pub mod prune;
pub mod targets;
#[cfg(feature = "remote")]
mod transfer;
pub mod warm;
