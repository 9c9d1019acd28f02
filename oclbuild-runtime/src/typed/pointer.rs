//! What a `global` or `constant` pointer may point at when arguments are given by name.

use std::ptr;

use bytemuck::Pod;
use opencl3::memory::Buffer;
use opencl3::svm::SvmVec;

use super::launcher::Arg;

/// Memory that a kernel may read through a pointer to `T`: a `Buffer`, an `SvmVec`, an [`Svm`]
/// pointer, [`Null`], or an `Option` of one of these.
pub trait Input<T> {
    #[doc(hidden)]
    fn argument(&self) -> Arg<'static>;
}

/// Memory that a kernel may also write: every [`Input`] that is not behind a shared reference.
pub trait Output<T>: Input<T> {}

/// The target of a pointer to `void` or `char`, which takes memory with elements of any type.
#[derive(Clone, Copy, Debug)]
pub enum Untyped {}

/// Says that memory with elements of this type suits a pointer to `T`.
#[diagnostic::on_unimplemented(
    message = "the kernel takes a pointer to `{T}`, but this memory holds `{Self}`"
)]
pub trait Element<T> {}

impl<T: Pod> Element<T> for T {}
impl<E> Element<Untyped> for E {}

/// A null pointer, for a buffer that the kernel does not use: `bias: &Null`, `mask: &mut Null`.
#[derive(Clone, Copy, Debug)]
pub struct Null;

/// An address in shared virtual memory, such as one in the middle of an allocation.
#[derive(Clone, Copy, Debug)]
pub struct Svm<T>(pub *mut T);

impl<T> Input<T> for Null {
    fn argument(&self) -> Arg<'static> {
        Arg::Handle(ptr::null_mut())
    }
}

impl<T, E: Element<T>> Input<T> for Buffer<E> {
    fn argument(&self) -> Arg<'static> {
        Arg::memory(self)
    }
}

impl<T, E: Element<T>> Input<T> for Svm<E> {
    fn argument(&self) -> Arg<'static> {
        Arg::Svm(self.0.cast())
    }
}

impl<T, E: Element<T>> Input<T> for SvmVec<'_, E> {
    fn argument(&self) -> Arg<'static> {
        // A vector that has never allocated holds a null pointer, of which no slice can be made.
        match self.cap() {
            0 => Arg::Handle(ptr::null_mut()),
            _ => Arg::Svm(self.as_ptr().cast_mut().cast()),
        }
    }
}

impl<T, M: Input<T>> Input<T> for Option<M> {
    fn argument(&self) -> Arg<'static> {
        self.as_ref()
            .map_or(Arg::Handle(ptr::null_mut()), M::argument)
    }
}

impl<T, M: Input<T> + ?Sized> Input<T> for &M {
    fn argument(&self) -> Arg<'static> {
        M::argument(self)
    }
}

impl<T, M: Input<T> + ?Sized> Input<T> for &mut M {
    fn argument(&self) -> Arg<'static> {
        M::argument(self)
    }
}

impl<T> Output<T> for Null {}
impl<T, E: Element<T>> Output<T> for Buffer<E> {}
impl<T, E: Element<T>> Output<T> for Svm<E> {}
impl<T, E: Element<T>> Output<T> for SvmVec<'_, E> {}
impl<T, M: Output<T>> Output<T> for Option<M> {}
impl<T, M: Output<T> + ?Sized> Output<T> for &mut M {}
