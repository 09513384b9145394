//! What the `f32` operations compute in one lane.
//!
//! They use the host's arithmetic. The hardware's estimates, such as `v_rcp_f32`, may differ in the
//! last bit, which the integer steps of a compiled division correct.

use std::f32::consts::TAU;

use half::{bf16, f16};

use super::Flow::Anywhere;
use super::{Rule, rule};

/// A fused multiply-add that needs no library call.
fn fma(a: f32, b: f32, c: f32) -> f32 {
    (f64::from(a) * f64::from(b) + f64::from(c)) as f32
}

/// Unlike `min`, it passes a NaN on.
fn minimum(a: f32, b: f32) -> f32 {
    if a.is_nan() || b.is_nan() { f32::NAN } else { a.min(b) }
}

fn maximum(a: f32, b: f32) -> f32 {
    if a.is_nan() || b.is_nan() { f32::NAN } else { a.max(b) }
}

fn median(a: f32, b: f32, c: f32) -> f32 {
    if a.is_nan() || b.is_nan() || c.is_nan() {
        a.min(b).min(c)
    } else {
        a.min(b).max(a.max(b).min(c))
    }
}

fn pack(low: u16, high: u16) -> u32 {
    u32::from(low) | u32::from(high) << 16
}

fn half_toward_zero(value: f32) -> u16 {
    let nearest = f16::from_f32(value);
    nearest.to_bits() - u16::from(nearest.to_f32().abs() > value.abs())
}

/// The `e` for which `value / 2^e` has a magnitude in 0.5..1.
pub fn exponent(value: f64) -> i32 {
    if value.is_normal() { (value.to_bits() >> 52 & 0x7ff) as i32 - 1022 } else { 0 }
}

pub fn scale(value: f64, exponent: i32) -> f64 {
    value * 2f64.powi(exponent.clamp(-1022, 1023))
}

#[rustfmt::skip]
pub fn find(name: &str) -> Option<Rule> {
    Some(match name {
        "add_f32" => rule!(Anywhere, f32, |a, b, _| (a + b)),
        "sub_f32" => rule!(Anywhere, f32, |a, b, _| (a - b)),
        "subrev_f32" => rule!(Anywhere, f32, |a, b, _| (b - a)),
        "mul_f32" => rule!(Anywhere, f32, |a, b, _| (a * b)),
        "mul_legacy_f32" | "mul_dx9_zero_f32" => rule!(Anywhere, f32, |a, b, _| if a == 0.0 || b == 0.0 { 0.0 } else { a * b }),
        "fma_f32" | "fmac_f32" | "fmamk_f32" | "fmaak_f32" | "div_fmas_f32" => rule!(Anywhere, f32, |a, b, c| fma(a, b, c)),
        "mad_f32" | "mac_f32" | "madmk_f32" | "madak_f32" => rule!(Anywhere, f32, |a, b, c| (a * b + c)),
        "div_fixup_f32" => rule!(Anywhere, f32, |_, b, c| (c / b)),
        "min_f32" => rule!(Anywhere, f32, |a, b, _| a.min(b)),
        "max_f32" => rule!(Anywhere, f32, |a, b, _| a.max(b)),
        "min3_f32" => rule!(Anywhere, f32, |a, b, c| a.min(b).min(c)),
        "max3_f32" => rule!(Anywhere, f32, |a, b, c| a.max(b).max(c)),
        "med3_f32" => rule!(Anywhere, f32, |a, b, c| median(a, b, c)),
        "minmax_f32" => rule!(Anywhere, f32, |a, b, c| a.min(b).max(c)),
        "maxmin_f32" => rule!(Anywhere, f32, |a, b, c| a.max(b).min(c)),
        "minimum_f32" => rule!(Anywhere, f32, |a, b, _| minimum(a, b)),
        "maximum_f32" => rule!(Anywhere, f32, |a, b, _| maximum(a, b)),
        "minimum3_f32" => rule!(Anywhere, f32, |a, b, c| minimum(minimum(a, b), c)),
        "maximum3_f32" => rule!(Anywhere, f32, |a, b, c| maximum(maximum(a, b), c)),
        "minimummaximum_f32" => rule!(Anywhere, f32, |a, b, c| maximum(minimum(a, b), c)),
        "maximumminimum_f32" => rule!(Anywhere, f32, |a, b, c| minimum(maximum(a, b), c)),
        "rcp_f32" | "rcp_iflag_f32" => rule!(Anywhere, f32, |a, _, _| a.recip()),
        "sqrt_f32" => rule!(Anywhere, f32, |a, _, _| a.sqrt()),
        "rsq_f32" => rule!(Anywhere, f32, |a, _, _| a.sqrt().recip()),
        "exp_f32" => rule!(Anywhere, f32, |a, _, _| a.exp2()),
        "log_f32" => rule!(Anywhere, f32, |a, _, _| a.log2()),
        "sin_f32" => rule!(Anywhere, f32, |a, _, _| (a * TAU).sin()),
        "cos_f32" => rule!(Anywhere, f32, |a, _, _| (a * TAU).cos()),
        "trunc_f32" => rule!(Anywhere, f32, |a, _, _| a.trunc()),
        "floor_f32" => rule!(Anywhere, f32, |a, _, _| a.floor()),
        "ceil_f32" => rule!(Anywhere, f32, |a, _, _| a.ceil()),
        "rndne_f32" => rule!(Anywhere, f32, |a, _, _| a.round_ties_even()),
        "fract_f32" => rule!(Anywhere, f32, |a, _, _| (a - a.floor())),
        "ldexp_f32" => rule!(Anywhere, f32, |a, b, _| scale(a.into(), b.to_bits() as i32) as f32),
        "frexp_exp_i32_f32" => rule!(Anywhere, f32, |a, _, _| exponent(a.into())),
        "frexp_mant_f32" => rule!(Anywhere, f32, |a, _, _| scale(a.into(), -exponent(a.into())) as f32),

        "cvt_f32_u32" => rule!(Anywhere, u32, |a, _, _| a as f32),
        "cvt_f32_i32" => rule!(Anywhere, i32, |a, _, _| a as f32),
        "cvt_u32_f32" => rule!(Anywhere, f32, |a, _, _| a as u32),
        "cvt_i32_f32" => rule!(Anywhere, f32, |a, _, _| a as i32),
        "cvt_u16_f16" => rule!(Anywhere, f32, |a, _, _| u32::from(a as u16)),
        "cvt_i16_f16" => rule!(Anywhere, f32, |a, _, _| i32::from(a as i16)),
        "cvt_flr_i32_f32" | "cvt_floor_i32_f32" => rule!(Anywhere, f32, |a, _, _| a.floor() as i32),
        "cvt_rpi_i32_f32" | "cvt_nearest_i32_f32" => rule!(Anywhere, f32, |a, _, _| (a + 0.5).floor() as i32),
        "cvt_pk_f16_f32" | "pack_b32_f16" =>
            rule!(Anywhere, f32, |a, b, _| pack(f16::from_f32(a).to_bits(), f16::from_f32(b).to_bits())),
        "cvt_pk_bf16_f32" => rule!(Anywhere, f32, |a, b, _| pack(bf16::from_f32(a).to_bits(), bf16::from_f32(b).to_bits())),
        "cvt_pkrtz_f16_f32" | "cvt_pk_rtz_f16_f32" => rule!(Anywhere, f32, |a, b, _| pack(half_toward_zero(a), half_toward_zero(b))),
        _ => return None,
    })
}
