//! What the `f32` operations compute in one lane.
//!
//! They use the host's arithmetic. The hardware's estimates, such as `v_rcp_f32`, may differ in the
//! last bit, which the integer steps of a compiled division correct.

use trace_device::float::{f16_to_f32, f32_to_bf16, f32_to_f16};
use trace_device::vectorised;

use super::rule::Propagation::Anywhere;
use super::rule::{Rule, rule};
use crate::isa::ieee::{cosine, exponent, fraction, half_multiply_add, scale, sine};
use crate::isa::ieee::{max, maximum, median, min, minimum};
use crate::state::value::PerLane;

/// The greatest `f32` and `f16` below 1.
const SINGLE_BELOW_ONE: f64 = 1f32.next_down() as f64;
const HALF_BELOW_ONE: f64 = 1.0 - 1.0 / 2048.0;

/// A [`Rule`] that is computed in `f64`.
macro_rules! widened {
    (|$a:pat_param, $b:pat_param, $c:pat_param| $value:expr) => {
        rule!(Anywhere, f32, |a, b, c| {
            let [$a, $b, $c] = [a, b, c].map(f64::from);
            $value as f32
        })
    };
}

/// It rounds once, and needs no library call where the host has the instruction.
fn fused_multiply_add(sources: [&PerLane; 3], _: u32, result: &mut PerLane) {
    vectorised(
        #[inline(always)]
        || {
            for (lane, result) in result.iter_mut().enumerate() {
                let read = |source: usize| f32::from_bits(sources[source][lane]);
                *result = read(0).mul_add(read(1), read(2)).to_bits();
            }
        },
    )
}

fn pack(low: u16, high: u16) -> u32 {
    u32::from(low) | u32::from(high) << 16
}

fn half_toward_zero(value: f32) -> u16 {
    let nearest = f32_to_f16(value);
    nearest - u16::from(f16_to_f32(nearest).abs() > value.abs())
}

pub fn find(name: &str) -> Option<Rule> {
    Some(match name {
        "add_f32" => rule!(Anywhere, f32, |a, b, _| (a + b)),
        "sub_f32" => rule!(Anywhere, f32, |a, b, _| (a - b)),
        "subrev_f32" => rule!(Anywhere, f32, |a, b, _| (b - a)),
        "mul_f32" => rule!(Anywhere, f32, |a, b, _| (a * b)),
        "mul_legacy_f32" | "mul_dx9_zero_f32" => {
            rule!(Anywhere, f32, |a, b, _| if a == 0.0 || b == 0.0 { 0.0 } else { a * b })
        }
        "fma_f32" | "fmac_f32" | "fmamk_f32" | "fmaak_f32" | "div_fmas_f32" => {
            Rule { apply: fused_multiply_add, propagation: Anywhere }
        }
        "fma_f16" | "fmac_f16" | "fmamk_f16" | "fmaak_f16" => {
            rule!(Anywhere, f32, |a, b, c| half_multiply_add(a, b, c))
        }
        "mad_f32" | "mac_f32" | "madmk_f32" | "madak_f32" => {
            rule!(Anywhere, f32, |a, b, c| (a * b + c))
        }
        "div_fixup_f32" => rule!(Anywhere, f32, |_, b, c| (c / b)),
        "min_f32" => widened!(|a, b, _| min(a, b)),
        "max_f32" => widened!(|a, b, _| max(a, b)),
        "min3_f32" => widened!(|a, b, c| min(min(a, b), c)),
        "max3_f32" => widened!(|a, b, c| max(max(a, b), c)),
        "med3_f32" => widened!(|a, b, c| median(a, b, c)),
        "minmax_f32" => widened!(|a, b, c| max(min(a, b), c)),
        "maxmin_f32" => widened!(|a, b, c| min(max(a, b), c)),
        "minimum_f32" => widened!(|a, b, _| minimum(a, b)),
        "maximum_f32" => widened!(|a, b, _| maximum(a, b)),
        "minimum3_f32" => widened!(|a, b, c| minimum(minimum(a, b), c)),
        "maximum3_f32" => widened!(|a, b, c| maximum(maximum(a, b), c)),
        "minimummaximum_f32" => widened!(|a, b, c| maximum(minimum(a, b), c)),
        "maximumminimum_f32" => widened!(|a, b, c| minimum(maximum(a, b), c)),
        "rcp_f32" | "rcp_iflag_f32" => rule!(Anywhere, f32, |a, _, _| a.recip()),
        "sqrt_f32" => rule!(Anywhere, f32, |a, _, _| a.sqrt()),
        "rsq_f32" => rule!(Anywhere, f32, |a, _, _| a.sqrt().recip()),
        "exp_f32" => rule!(Anywhere, f32, |a, _, _| a.exp2()),
        "log_f32" => rule!(Anywhere, f32, |a, _, _| a.log2()),
        "sin_f32" => widened!(|a, _, _| sine(a)),
        "cos_f32" => widened!(|a, _, _| cosine(a)),
        "trunc_f32" => rule!(Anywhere, f32, |a, _, _| a.trunc()),
        "floor_f32" => rule!(Anywhere, f32, |a, _, _| a.floor()),
        "ceil_f32" => rule!(Anywhere, f32, |a, _, _| a.ceil()),
        "rndne_f32" => rule!(Anywhere, f32, |a, _, _| a.round_ties_even()),
        "fract_f32" => widened!(|a, _, _| fraction(a, SINGLE_BELOW_ONE)),
        "fract_f16" => widened!(|a, _, _| fraction(a, HALF_BELOW_ONE)),
        "ldexp_f32" => rule!(Anywhere, f32, |a, b, _| scale(a.into(), b.to_bits() as i32) as f32),
        "frexp_exp_i32_f32" => rule!(Anywhere, f32, |a, _, _| exponent(a.into())),
        "frexp_mant_f32" => {
            rule!(Anywhere, f32, |a, _, _| scale(a.into(), -exponent(a.into())) as f32)
        }

        "cvt_f32_u32" => rule!(Anywhere, u32, |a, _, _| a as f32),
        "cvt_f32_i32" => rule!(Anywhere, i32, |a, _, _| a as f32),
        "cvt_u32_f32" => rule!(Anywhere, f32, |a, _, _| a as u32),
        "cvt_i32_f32" => rule!(Anywhere, f32, |a, _, _| a as i32),
        "cvt_u16_f16" => rule!(Anywhere, f32, |a, _, _| u32::from(a as u16)),
        "cvt_i16_f16" => rule!(Anywhere, f32, |a, _, _| i32::from(a as i16)),
        "cvt_flr_i32_f32" | "cvt_floor_i32_f32" => rule!(Anywhere, f32, |a, _, _| a.floor() as i32),
        "cvt_rpi_i32_f32" | "cvt_nearest_i32_f32" => {
            rule!(Anywhere, f32, |a, _, _| (a + 0.5).floor() as i32)
        }
        "cvt_pk_f16_f32" | "pack_b32_f16" => {
            rule!(Anywhere, f32, |a, b, _| pack(f32_to_f16(a), f32_to_f16(b)))
        }
        "cvt_pk_bf16_f32" => rule!(Anywhere, f32, |a, b, _| pack(f32_to_bf16(a), f32_to_bf16(b))),
        "cvt_pkrtz_f16_f32" | "cvt_pk_rtz_f16_f32" => {
            rule!(Anywhere, f32, |a, b, _| pack(half_toward_zero(a), half_toward_zero(b)))
        }
        _ => return None,
    })
}
