//! The stored formats. `docs/formats.md` specifies them.
//!
//! Users keep packs, so each version has frozen types of its own and is converted to the model at
//! the edge. Bundles and cache entries are read only by the release that wrote them.

pub mod archive;
pub mod bundle;
pub mod codec;
pub mod entry;
pub mod pack;
mod pack_v1;
mod pack_v2;
mod pack_v3;
