//! Scalar and vector arithmetic, from the tables in `tables/`.

use crate::harness::{EVERY, GFX942, OLD};
use crate::table::check;

#[test]
fn scalar_instructions() {
    check(include_str!("tables/scalar.txt"));
}

#[test]
fn vector_integer_instructions() {
    check(include_str!("tables/integer.txt"));
}

#[test]
fn vector_float_instructions() {
    check(include_str!("tables/float.txt"));
}

#[test]
fn sub_dword_addressing() {
    check(include_str!("tables/sdwa.txt"));
}

#[test]
fn mbcnt_counts_the_bits_below_a_lane() {
    for target in EVERY {
        let count = "s_mov_b32 s8, 0x55555555 | v_mbcnt_lo_u32_b32 v2, s8, 7";
        target.expect(count, |lane| 7 + lane.min(32).div_ceil(2));
        target.expect("v_mbcnt_hi_u32_b32 v2, -1, 7", |lane| 7 + lane.saturating_sub(32));
    }
}

#[test]
fn an_inactive_lane_keeps_its_value_and_gives_no_carry() {
    let code = "s_mov_b64 vcc, -1 | s_mov_b64 exec, 15 | v_add_co_u32 v2, vcc, -2, v0";
    GFX942.expect(code, |lane| if lane < 4 { lane.wrapping_sub(2) } else { OLD });
    GFX942.expect_in("vcc_lo", code, |_| 0b1100);
}

#[test]
fn a_clock_is_unknown() {
    GFX942.expect_unknown("s2", "s_memtime s[2:3]");
}

/// The sum lies just below a tie, and rounding it to `f64` first would move it onto the tie.
#[test]
fn a_fused_multiply_add_rounds_once() {
    // (1 + 2^-23) * 2^-24 (1 - 2^-23) + (1 + 2^-23) = 1 + 2^-23 + 2^-24 - 2^-70
    check("[gfx942]\nv_fma_f32 v2, v(0x3f800001), v(0x337ffffe), v(0x3f800001) => 0x3f800001");
}

#[test]
fn a_fused_multiply_add_of_halves_rounds_once() {
    // 1.5 * (1 + 2^-10) is a tie between two halves, and -2^-24 must break it downwards.
    check("[gfx942]\nv_fma_f16 v2, v(1.5h), v(0x3c01), v(0x8001) => 0x7777:0x3e01");
}

#[test]
fn negative_zero_is_the_lesser_zero() {
    check(
        "[gfx942]
        v_min_f32 v2, v(0.0), v(-0.0) => -0.0
        v_min_f32 v2, v(-0.0), v(0.0) => -0.0
        v_max_f32 v2, v(0.0), v(-0.0) => 0.0
        v_max_f32 v2, v(-0.0), v(0.0) => 0.0
        v_min_f64 v[2:3], vv(0.0), vv(-0.0) => -0.0
        v_max_f64 v[2:3], vv(-0.0), vv(0.0) => 0.0",
    );
}

#[test]
fn a_fraction_stays_below_one() {
    check(
        "[gfx942]
        v_fract_f32 v2, v(-1.0e-30) => 0x3f7fffff
        v_fract_f64 v[2:3], vv(-1.0e-30) => 0x3fefffffffffffff",
    );
}

#[test]
fn sine_and_cosine_are_exact_at_quarter_turns() {
    check(
        "[gfx942]
        v_cos_f32 v2, v(0.25) => 0.0
        v_cos_f32 v2, v(0xff7fffff) => 1.0
        v_sin_f32 v2, v(0xff7fffff) => 0.0",
    );
}

#[test]
fn the_exponent_of_a_double_has_its_whole_range() {
    check(
        "[gfx942]
        v_ldexp_f64 v[2:3], vv(0x0010000000000000), v(2000) => 0x7d10000000000000
        v_frexp_exp_i32_f64 v2, vv(1) => -1073
        v_frexp_mant_f64 v[2:3], vv(0x7fe0000000000000) => 0.5",
    );
}
