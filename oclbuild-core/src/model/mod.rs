//! What is compiled, for what, and the key that joins the two. Nothing here does any I/O.

pub mod architecture;
mod binary;
mod defines;
mod device;
mod key;
mod layout;
mod scope;
mod selector;
mod source;
mod unit;
mod variant;

pub use self::{
    binary::*, defines::*, device::*, key::*, layout::*, scope::*, selector::*, source::*, unit::*,
    variant::*,
};
