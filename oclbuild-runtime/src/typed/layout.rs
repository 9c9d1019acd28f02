//! The field types with which generated structs reproduce a C layout.

use std::fmt;

use bytemuck::{Pod, Zeroable};

/// `N` bytes between fields. A kernel may leave anything in them, so they always compare equal.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Padding<const N: usize>([u8; N]);

impl<const N: usize> Padding<N> {
    /// The default, for use in constants.
    pub const ZERO: Self = Self([0; N]);
}

impl<const N: usize> Default for Padding<N> {
    fn default() -> Self {
        Self::ZERO
    }
}

impl<const N: usize> PartialEq for Padding<N> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<const N: usize> fmt::Debug for Padding<N> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("_")
    }
}

// SAFETY: a transparent array of bytes.
unsafe impl<const N: usize> Zeroable for Padding<N> {}
// SAFETY: a transparent array of bytes.
unsafe impl<const N: usize> Pod for Padding<N> {}

/// A field that `packed` has moved off its natural alignment.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C, packed)]
pub struct Unaligned<T>(pub T);

impl<T: Copy> Unaligned<T> {
    /// A copy of the value; Rust allows no reference to it.
    pub const fn get(self) -> T {
        self.0
    }
}

impl<T> From<T> for Unaligned<T> {
    fn from(value: T) -> Self {
        Self(value)
    }
}

// SAFETY: it has the bytes of `T` and no others.
unsafe impl<T: Zeroable> Zeroable for Unaligned<T> {}
// SAFETY: it has the bytes of `T` and no others.
unsafe impl<T: Pod> Pod for Unaligned<T> {}
