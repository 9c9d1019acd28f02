//! OpenCL's vector types, with the size and alignment that they have on the device.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};

use super::{Half, Padding};

macro_rules! vector {
    ($name:ident, $element:ty, $lanes:literal, $size:literal $(, $padding:ty)?) => {
        #[doc = concat!("A vector of ", $lanes, " `", stringify!($element), "`, whose size and alignment are ", $size, " bytes.")]
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        #[repr(C, align($size))]
        pub struct $name(pub [$element; $lanes] $(, $padding)?);

        impl $name {
            /// The vector with these lanes.
            #[inline]
            #[must_use]
            pub const fn new(lanes: [$element; $lanes]) -> Self {
                Self(lanes $(, <$padding>::ZERO)?)
            }
        }

        impl From<[$element; $lanes]> for $name {
            #[inline]
            fn from(lanes: [$element; $lanes]) -> Self {
                Self::new(lanes)
            }
        }

        impl Deref for $name {
            type Target = [$element; $lanes];

            #[inline]
            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }

        impl DerefMut for $name {
            #[inline]
            fn deref_mut(&mut self) -> &mut Self::Target {
                &mut self.0
            }
        }

        const _: () = assert!(size_of::<[$element; $lanes]>() $(+ size_of::<$padding>())? == $size);
        // SAFETY: the fields are `Pod`.
        unsafe impl Zeroable for $name {}
        // SAFETY: the fields are `Pod` and, as asserted, leave no gap.
        unsafe impl Pod for $name {}
    };
}

/// The vectors of each element type; the sizes are those of 1, 2, 4, 8 and 16 lanes.
macro_rules! vectors {
    ($($element:ty: $v2:ident $v3:ident $v4:ident $v8:ident $v16:ident,
        $s1:literal $s2:literal $s4:literal $s8:literal $s16:literal;)*) => {$(
        vector!($v2, $element, 2, $s2);
        vector!($v3, $element, 3, $s4, Padding<$s1>);
        vector!($v4, $element, 4, $s4);
        vector!($v8, $element, 8, $s8);
        vector!($v16, $element, 16, $s16);
    )*};
}

vectors! {
    i8: Char2 Char3 Char4 Char8 Char16, 1 2 4 8 16;
    u8: Uchar2 Uchar3 Uchar4 Uchar8 Uchar16, 1 2 4 8 16;
    i16: Short2 Short3 Short4 Short8 Short16, 2 4 8 16 32;
    u16: Ushort2 Ushort3 Ushort4 Ushort8 Ushort16, 2 4 8 16 32;
    i32: Int2 Int3 Int4 Int8 Int16, 4 8 16 32 64;
    u32: Uint2 Uint3 Uint4 Uint8 Uint16, 4 8 16 32 64;
    i64: Long2 Long3 Long4 Long8 Long16, 8 16 32 64 128;
    u64: Ulong2 Ulong3 Ulong4 Ulong8 Ulong16, 8 16 32 64 128;
    Half: Half2 Half3 Half4 Half8 Half16, 2 4 8 16 32;
    f32: Float2 Float3 Float4 Float8 Float16, 4 8 16 32 64;
    f64: Double2 Double3 Double4 Double8 Double16, 8 16 32 64 128;
}
