//! OpenCL's 16-bit floating-point type.

use std::fmt;

use bytemuck::{Pod, Zeroable};

const SIGN: u16 = 0x8000;
const INFINITY: u16 = 0x7c00;
const QUIET_NAN: u16 = 0x7e00;
const SMALLEST_NORMAL: u16 = 0x0400;
/// The distance between subnormal values.
const STEP: f32 = 1.0 / (1 << 24) as f32;
/// How many more bits of fraction an `f32` has.
const EXTRA_BITS: u32 = 13;
/// The difference of the two exponent biases, in the place of an `f32`'s exponent.
const REBIAS: u32 = (127 - 15) << 23;

/// A `half`, as its IEEE 754 binary16 bits. It is for storage: compute in `f32`.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Half(pub u16);

impl Half {
    /// The nearest `half`, with ties to even, as `vstore_half` rounds.
    #[must_use]
    pub fn from_f32(value: f32) -> Self {
        let magnitude = value.abs();
        let bits = if value.is_nan() {
            QUIET_NAN
        } else if magnitude < f32::from(SMALLEST_NORMAL) * STEP {
            (magnitude / STEP).round_ties_even() as u16
        } else {
            let bits = magnitude.to_bits() - REBIAS;
            let below_half = (1 << (EXTRA_BITS - 1)) - 1;
            let rounded = (bits + below_half + ((bits >> EXTRA_BITS) & 1)) >> EXTRA_BITS;
            rounded.min(INFINITY.into()) as u16
        };
        Self(if value.is_sign_negative() {
            bits | SIGN
        } else {
            bits
        })
    }

    /// The same value, exactly.
    #[must_use]
    pub fn to_f32(self) -> f32 {
        let magnitude = match self.0 & !SIGN {
            bits @ ..SMALLEST_NORMAL => f32::from(bits) * STEP,
            bits @ ..INFINITY => f32::from_bits((u32::from(bits) << EXTRA_BITS) + REBIAS),
            INFINITY => f32::INFINITY,
            _ => f32::NAN,
        };
        if self.0 & SIGN == 0 {
            magnitude
        } else {
            -magnitude
        }
    }
}

impl From<Half> for f32 {
    fn from(half: Half) -> Self {
        half.to_f32()
    }
}

impl PartialEq for Half {
    fn eq(&self, other: &Self) -> bool {
        self.to_f32() == other.to_f32()
    }
}

impl fmt::Debug for Half {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.to_f32().fmt(f)
    }
}

// SAFETY: a transparent `u16`.
unsafe impl Zeroable for Half {}
// SAFETY: a transparent `u16`.
unsafe impl Pod for Half {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_value_survives_and_every_tie_goes_to_even() {
        for bits in 0..INFINITY {
            let value = Half(bits).to_f32();
            assert_eq!(Half::from_f32(value).0, bits);
            assert_eq!(Half::from_f32(-value).0, bits | SIGN);
            let tie = value.midpoint(Half(bits + 1).to_f32().min(65536.0));
            assert_eq!(Half::from_f32(tie.next_down()).0, bits);
            assert_eq!(Half::from_f32(tie).0, bits + bits % 2);
            assert_eq!(Half::from_f32(tie.next_up()).0, bits + 1);
        }
    }

    #[test]
    fn landmarks() {
        for (bits, value) in [
            (0x3c00, 1.0),
            (0xc000, -2.0),
            (0x7bff, 65504.0),
            (1, 5.960_464_5e-8),
        ] {
            assert_eq!(Half(bits).to_f32(), value);
        }
        assert_eq!(Half::from_f32(f32::MAX).to_f32(), f32::INFINITY);
        assert!(Half::from_f32(f32::NAN).to_f32().is_nan());
    }
}
