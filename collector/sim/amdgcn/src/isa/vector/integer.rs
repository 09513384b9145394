//! What the integer operations compute in one lane.

use trace_device::{mix, stand_in};

use super::rule::Propagation::{Anywhere, Chosen, Routed, Unmodelled, Upward};
use super::rule::{Rule, rule, shift_rule};
use crate::isa::scalar_rules::{position, signed_bit_field};

pub fn unmodelled() -> Rule {
    rule!(Unmodelled, u32, |a, b, c, seed| stand_in(
        [a, b, c].into_iter().fold(seed.into(), |hash, x| mix(hash, x.into()))
    ))
}

fn low24(value: u32) -> u64 {
    (value & 0xff_ffff).into()
}

fn signed24(value: i32) -> i64 {
    (value << 8 >> 8).into()
}

fn pair(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// `v_perm_b32`: each byte of `selectors` picks a byte of `bytes`, a sign, or a constant.
fn permute(bytes: u64, selectors: u32) -> u32 {
    u32::from_le_bytes(selectors.to_le_bytes().map(|selector| match selector {
        0..8 => (bytes >> (8 * selector)) as u8,
        8..12 => ((bytes >> (16 * (selector - 8) + 15)) as u8 & 1) * 0xff,
        12 => 0,
        _ => 0xff,
    }))
}

/// Bit `i` of `table` is the result where `a`, `b` and `c` are the bits of `i`, from the top.
fn look_up(a: u32, b: u32, c: u32, table: u32) -> u32 {
    let where_is = |value: u32, bit: u32| value ^ (bit & 1).wrapping_sub(1);
    let term = |row: u32| {
        (table >> row & 1).wrapping_neg()
            & where_is(a, row >> 2)
            & where_is(b, row >> 1)
            & where_is(c, row)
    };
    (0..8).fold(0, |result, row| result | term(row))
}

/// Sums `term` over the four bytes of `a` and `b`.
fn sum_bytes(a: u32, b: u32, start: u32, term: fn(u8, u8) -> u32) -> u32 {
    a.to_le_bytes()
        .into_iter()
        .zip(b.to_le_bytes())
        .fold(start, |sum, (a, b)| sum.wrapping_add(term(a, b)))
}

/// The lanes below `lane`.
fn below(lane: u32) -> u64 {
    (1 << (lane & 63)) - 1
}

pub fn saturating(name: &str) -> Option<Rule> {
    Some(match name {
        "add_u32" => rule!(Anywhere, u32, |a, b, _| a.saturating_add(b)),
        "sub_u32" => rule!(Anywhere, u32, |a, b, _| a.saturating_sub(b)),
        "subrev_u32" => rule!(Anywhere, u32, |a, b, _| b.saturating_sub(a)),
        "add_i32" => rule!(Anywhere, i32, |a, b, _| a.saturating_add(b)),
        "sub_i32" => rule!(Anywhere, i32, |a, b, _| a.saturating_sub(b)),
        "add_u16" => rule!(Anywhere, u32, |a, b, _| a.saturating_add(b).min(0xffff)),
        "sub_u16" => rule!(Anywhere, u32, |a, b, _| a.saturating_sub(b)),
        "add_i16" => rule!(Anywhere, i32, |a, b, _| a.saturating_add(b).clamp(-0x8000, 0x7fff)),
        "sub_i16" => rule!(Anywhere, i32, |a, b, _| a.saturating_sub(b).clamp(-0x8000, 0x7fff)),
        _ => return None,
    })
}

pub fn find(name: &str) -> Option<Rule> {
    Some(match name {
        "mov_b32" | "accvgpr_read_b32" | "accvgpr_write_b32" | "accvgpr_mov_b32"
        | "accvgpr_read" | "accvgpr_write" | "movrels_b32" | "movreld_b32" | "movrelsd_b32" => {
            rule!(Routed(0), u32, |a, _, _| a)
        }
        "cndmask_b32" => rule!(Chosen, u32, |a, b, c| if c == 0 { a } else { b }),

        "add_u32" | "add_i32" => rule!(Upward, u32, |a, b, _| a.wrapping_add(b)),
        "sub_u32" | "sub_i32" => rule!(Upward, u32, |a, b, _| a.wrapping_sub(b)),
        "subrev_u32" => rule!(Upward, u32, |a, b, _| b.wrapping_sub(a)),
        "add3_u32" => rule!(Upward, u32, |a, b, c| a.wrapping_add(b).wrapping_add(c)),
        "lshl_add_u32" => shift_rule!(Upward, |a, b, c| a.wrapping_shl(b).wrapping_add(c)),
        "add_lshl_u32" => shift_rule!(Upward, |a, b, c| a.wrapping_add(b).wrapping_shl(c)),
        "xad_u32" => rule!(Upward, u32, |a, b, c| (a ^ b).wrapping_add(c)),
        "mul_lo_u32" | "mul_lo_i32" | "mad_u32" => {
            rule!(Upward, u32, |a, b, c| a.wrapping_mul(b).wrapping_add(c))
        }
        "mul_u32_u24" | "mad_u32_u24" => {
            rule!(Upward, u32, |a, b, c| ((low24(a) * low24(b)) as u32).wrapping_add(c))
        }
        "mul_i32_i24" | "mad_i32_i24" => {
            rule!(Upward, i32, |a, b, c| ((signed24(a) * signed24(b)) as i32).wrapping_add(c))
        }
        "mul_hi_u32" => {
            rule!(Anywhere, u32, |a, b, _| ((u64::from(a) * u64::from(b)) >> 32) as u32)
        }
        "mul_hi_i32" => {
            rule!(Anywhere, i32, |a, b, _| ((i64::from(a) * i64::from(b)) >> 32) as i32)
        }
        "mul_hi_u32_u24" => rule!(Anywhere, u32, |a, b, _| ((low24(a) * low24(b)) >> 32) as u32),
        "mul_hi_i32_i24" => {
            rule!(Anywhere, i32, |a, b, _| ((signed24(a) * signed24(b)) >> 32) as i32)
        }
        "sad_u32" => rule!(Anywhere, u32, |a, b, c| a.abs_diff(b).wrapping_add(c)),
        "sad_u8" => rule!(Anywhere, u32, |a, b, c| sum_bytes(a, b, c, |a, b| a.abs_diff(b).into())),
        "dot4_u32_u8" => {
            rule!(Anywhere, u32, |a, b, c| sum_bytes(a, b, c, |a, b| u32::from(a) * u32::from(b)))
        }
        "dot4_i32_i8" | "dot4c_i32_i8" => {
            rule!(Anywhere, u32, |a, b, c| sum_bytes(a, b, c, |a, b| (i32::from(a as i8)
                * i32::from(b as i8))
                as u32))
        }

        "min_u32" => rule!(Anywhere, u32, |a, b, _| a.min(b)),
        "min_i32" => rule!(Anywhere, i32, |a, b, _| a.min(b)),
        "max_u32" => rule!(Anywhere, u32, |a, b, _| a.max(b)),
        "max_i32" => rule!(Anywhere, i32, |a, b, _| a.max(b)),
        "min3_u32" => rule!(Anywhere, u32, |a, b, c| a.min(b).min(c)),
        "min3_i32" => rule!(Anywhere, i32, |a, b, c| a.min(b).min(c)),
        "max3_u32" => rule!(Anywhere, u32, |a, b, c| a.max(b).max(c)),
        "max3_i32" => rule!(Anywhere, i32, |a, b, c| a.max(b).max(c)),
        "med3_u32" => rule!(Anywhere, u32, |a, b, c| a.min(b).max(a.max(b).min(c))),
        "med3_i32" => rule!(Anywhere, i32, |a, b, c| a.min(b).max(a.max(b).min(c))),
        "minmax_u32" => rule!(Anywhere, u32, |a, b, c| a.min(b).max(c)),
        "minmax_i32" => rule!(Anywhere, i32, |a, b, c| a.min(b).max(c)),
        "maxmin_u32" => rule!(Anywhere, u32, |a, b, c| a.max(b).min(c)),
        "maxmin_i32" => rule!(Anywhere, i32, |a, b, c| a.max(b).min(c)),

        "and_b32" => rule!(Routed(0), u32, |a, b, _| a & b),
        "or_b32" | "or3_b32" => rule!(Routed(0), u32, |a, b, c| a | b | c),
        "and_or_b32" => rule!(Routed(0), u32, |a, b, c| a & b | c),
        "xor_b32" | "xor3_b32" => rule!(Upward, u32, |a, b, c| a ^ b ^ c),
        "xnor_b32" | "not_b32" => rule!(Upward, u32, |a, b, _| !(a ^ b)),
        "bitop3_b32" => rule!(Upward, u32, |a, b, c, table| look_up(a, b, c, table)),
        "bfi_b32" => rule!(Routed(1), u32, |a, b, c| a & b | !a & c),
        "lshlrev_b32" => shift_rule!(Routed(1), |a, b, _| b.wrapping_shl(a)),
        "lshrrev_b32" => shift_rule!(Routed(1), |a, b, _| b.wrapping_shr(a)),
        "ashrrev_i32" => rule!(Routed(1), i32, |a, b, _| b.wrapping_shr(a as u32)),
        "lshl_or_b32" => shift_rule!(Routed(2), |a, b, c| a.wrapping_shl(b) | c),
        "bfe_u32" => rule!(Routed(6), u32, |a, b, c| a.wrapping_shr(b) & ((1 << (c & 31)) - 1)),
        "bfe_i32" => rule!(Routed(6), i32, |a, b, c| signed_bit_field(
            a.into(),
            b as u64 & 31,
            c as u64 & 31
        ) as u32),
        "bfm_b32" => rule!(Anywhere, u32, |a, b, _| ((1u32 << (a & 31)) - 1).wrapping_shl(b)),
        "alignbit_b32" => rule!(Routed(4), u32, |a, b, c| (pair(a, b) >> (c & 31)) as u32),
        "alignbyte_b32" => rule!(Routed(4), u32, |a, b, c| (pair(a, b) >> (8 * (c & 3))) as u32),
        "perm_b32" => rule!(Routed(4), u32, |a, b, c| permute(pair(a, b), c)),
        "bfrev_b32" => rule!(Routed(0), u32, |a, _, _| a.reverse_bits()),
        "bcnt_u32_b32" => rule!(Anywhere, u32, |a, b, _| a.count_ones().wrapping_add(b)),
        "mbcnt_lo_u32_b32" => {
            rule!(Anywhere, u32, |a, b, lane| (a & below(lane) as u32).count_ones().wrapping_add(b))
        }
        "mbcnt_hi_u32_b32" => rule!(Anywhere, u32, |a, b, lane| (a & (below(lane) >> 32) as u32)
            .count_ones()
            .wrapping_add(b)),
        "ffbh_u32" | "clz_i32_u32" => {
            rule!(Anywhere, u32, |a, _, _| position(a.leading_zeros(), 32))
        }
        "ffbl_b32" | "ctz_i32_b32" => {
            rule!(Anywhere, u32, |a, _, _| position(a.trailing_zeros(), 32))
        }
        "ffbh_i32" | "cls_i32" => {
            rule!(Anywhere, i32, |a, _, _| position((a ^ a >> 31).leading_zeros(), 32))
        }
        "cvt_pk_u16_u32" => rule!(Anywhere, u32, |a, b, _| a.min(0xffff) | b.min(0xffff) << 16),
        "cvt_pk_i16_i32" => rule!(Anywhere, i32, |a, b, _| a.clamp(-0x8000, 0x7fff) & 0xffff
            | b.clamp(-0x8000, 0x7fff) << 16),
        _ => return None,
    })
}
