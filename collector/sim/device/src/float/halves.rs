//! Fast forms of [`Format`](super::Format)'s methods for `f16` and `bf16`. They round to nearest,
//! and keep the sign and payload of a NaN.

use half::{bf16, f16};

/// Widens an `f16`.
#[inline]
pub fn f16_to_f32(bits: u16) -> f32 {
    f16::from_bits(bits).to_f32()
}

/// Widens the `f16` in the low bits of `word`, with no branch, so that a loop of it vectorises.
#[inline(always)]
pub fn widen_f16(word: u32) -> f32 {
    const LEAST_NORMAL: u32 = (127 - 14) << 23;
    let magnitude = word & 0x7fff;
    // With the exponent of the least normal number, a subnormal one is too large by that.
    let raised = (magnitude << 13) + LEAST_NORMAL;
    let subnormal = (f32::from_bits(raised) - f32::from_bits(LEAST_NORMAL)).to_bits();
    let size = if magnitude < 0x400 { subnormal } else { raised - (1 << 23) };
    let size = if magnitude >= 0x7c00 { size | 0x7f80_0000 } else { size };
    f32::from_bits(size | (word & 0x8000) << 16)
}

/// Likewise for a `bf16`.
#[inline(always)]
pub fn widen_bf16(word: u32) -> f32 {
    f32::from_bits(word << 16)
}

/// Rounds to the nearest `f16`.
#[inline]
pub fn f32_to_f16(value: f32) -> u16 {
    f16::from_f32(value).to_bits()
}

/// Widens a `bf16`.
#[inline]
pub fn bf16_to_f32(bits: u16) -> f32 {
    bf16::from_bits(bits).to_f32()
}

/// Rounds to the nearest `bf16`.
#[inline]
pub fn f32_to_bf16(value: f32) -> u16 {
    bf16::from_f32(value).to_bits()
}
