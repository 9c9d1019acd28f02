//! The stored formats that an application reads. `docs/formats.md` specifies them.
//!
//! Bundles and cache entries are read only by the release that wrote them. Packs, which last, are
//! in the crate `oclbuild`, since only builds and the command open them.

pub mod archive;
pub mod bundle;
pub mod codec;
pub mod entry;
