//! Floating-point operations in which the hardware and Rust's library differ. They are written for
//! `f64`, which holds every narrower value exactly.

use std::f64::consts::TAU;

use trace_device::float::{F16, Rounded, Rounding};

/// It ignores a NaN, and -0 is the lesser zero.
#[inline]
pub fn min(a: f64, b: f64) -> f64 {
    if a == b { f64::from_bits(a.to_bits() | b.to_bits()) } else { a.min(b) }
}

#[inline]
pub fn max(a: f64, b: f64) -> f64 {
    if a == b { f64::from_bits(a.to_bits() & b.to_bits()) } else { a.max(b) }
}

/// Unlike [`min`], it passes a NaN on.
#[inline]
pub fn minimum(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { min(a, b) }
}

#[inline]
pub fn maximum(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { max(a, b) }
}

pub fn median(a: f64, b: f64, c: f64) -> f64 {
    if a.is_nan() || b.is_nan() || c.is_nan() {
        min(min(a, b), c)
    } else {
        max(min(a, b), min(max(a, b), c))
    }
}

/// `value - floor(value)`, but at most `limit`: the result type's greatest value below 1.
pub fn fraction(value: f64, limit: f64) -> f64 {
    let fraction = value - value.floor();
    if fraction > limit { limit } else { fraction }
}

/// The sine of an angle in turns. It is exact at every quarter of one.
pub fn sine(turns: f64) -> f64 {
    if turns == 0.0 {
        return turns;
    }
    let angle = turns - turns.round();
    let folded = if angle.abs() > 0.25 { 0.5f64.copysign(angle) - angle } else { angle };
    (folded * TAU).sin()
}

pub fn cosine(turns: f64) -> f64 {
    sine(0.25 - (turns - turns.round()).abs())
}

/// The `e` for which `value / 2^e` has a magnitude in 0.5..1, or 0 if there is none.
pub fn exponent(value: f64) -> i32 {
    if value.is_subnormal() {
        exponent(scale(value, 64)) - 64
    } else if value.is_normal() {
        (value.to_bits() >> 52 & 0x7ff) as i32 - 1022
    } else {
        0
    }
}

/// `value * 2^exponent`, rounded once.
pub fn scale(mut value: f64, exponent: i32) -> f64 {
    let two_to = |power: i32| f64::from_bits(((power + 1023) as u64) << 52);
    // Past this, every finite value overflows or vanishes.
    let mut left = exponent.clamp(-2200, 2200);
    while !(-1022..=1023).contains(&left) {
        // A step down leaves 53 bits of room, so it rounds only what the rest will make 0.
        let step = if left > 0 { 1023 } else { -1022 + 53 };
        value *= two_to(step);
        left -= step;
    }
    value * two_to(left)
}

/// `a * b + c` for three `f16` values: an `f32` that rounds to the same `f16` as the exact result.
#[inline]
pub fn half_multiply_add(a: f32, b: f32, c: f32) -> f32 {
    // The product of two halves is exact in `f32`.
    let single = a * b + c;
    // A second rounding goes wrong only from a tie between two halves, whose low bits are 0.
    let may_be_a_tie = single.to_bits() & 0xfff == 0 && single.is_finite();
    if may_be_a_tie { plain_half_multiply_add(a, b, c) } else { single }
}

fn plain_half_multiply_add(a: f32, b: f32, c: f32) -> f32 {
    let exact = Rounded::fused_multiply_add(a.into(), b.into(), c.into());
    F16.decode(F16.encode(exact, Rounding::NearestEven)) as f32
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use trace_device::float::{f16_to_f32, f32_to_f16};

    use super::*;

    proptest! {
        #![proptest_config(crate::tests::seeded(4096))]

        /// Short mantissas and a tiny addend make ties common.
        #[test]
        fn the_fast_multiply_add_of_halves_agrees_with_the_plain_one(a: u16, b: u16, c: u16) {
            for halves in [[a, b, c], [a & 0xfe00, b, c & 0x8003]] {
                let [a, b, c] = halves.map(f16_to_f32);
                let [fast, plain] = [half_multiply_add(a, b, c), plain_half_multiply_add(a, b, c)];
                let are_nan = fast.is_nan() && plain.is_nan();
                prop_assert!(f32_to_f16(fast) == f32_to_f16(plain) || are_nan);
            }
        }

        #[test]
        fn a_value_is_its_mantissa_scaled_by_its_exponent(bits: u64, shift in 0..64) {
            let value = f64::from_bits(bits >> shift);
            prop_assume!(value.is_finite() && value != 0.0);
            let mantissa = scale(value, -exponent(value));
            prop_assert!((0.5..1.0).contains(&mantissa.abs()));
            prop_assert_eq!(scale(mantissa, exponent(value)), value);
        }
    }
}
