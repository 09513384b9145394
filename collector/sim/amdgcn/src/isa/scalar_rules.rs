//! What scalar integer arithmetic and comparisons compute, and which bits of that are known.

use crate::arch::registers::RegisterRange;
use crate::state::register_file::RegisterFile;
use crate::state::value::Scalar64;

#[derive(Clone, Copy)]
pub struct Rule {
    /// The result and the new `scc` from the inputs and the old one.
    apply: fn(u64, u64, bool) -> (u64, bool),
    pub scc: Scc,
    propagation: Propagation,
}

/// What an operation does with `scc`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scc {
    Kept,
    /// It says whether the result is other than 0.
    NonZero,
    /// The rule gives it.
    Set,
    /// The rule takes it as a carry, and gives it.
    Chained,
}

/// Which bits of the result an unknown input bit can reach.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Propagation {
    Anywhere,
    /// Its own and higher ones.
    Upward,
    /// Those it is copied to. The second input, which says where, must be known.
    Shifted,
    /// Those it is copied to, from either input.
    Packed,
}

macro_rules! rule {
    ($scc:ident, $propagation:ident, $kind:ty, |$a:pat_param, $b:pat_param| $value:expr) => {
        rule!($scc, $propagation, $kind, |$a, $b, _| ($value, false))
    };
    (
        $scc:ident,
        $propagation:ident,
        $kind:ty,
        |$a:pat_param, $b:pat_param, $carry:pat_param| $both:expr
    ) => {
        Rule {
            apply: |a, b, $carry| {
                let $a = a as $kind;
                let $b = b as $kind;
                let (value, scc) = $both;
                (value as u64, scc)
            },
            scc: Scc::$scc,
            propagation: Propagation::$propagation,
        }
    };
}

/// The `width` bits of `value` from `offset`.
fn bit_field(value: u64, offset: u64, width: u64) -> u64 {
    value >> offset & u64::MAX.checked_shr(64 - width.min(64) as u32).unwrap_or(0)
}

/// Likewise, sign-extended.
pub fn signed_bit_field(value: i64, offset: u64, width: u64) -> i64 {
    match 64 - width.min(64) {
        64 => 0,
        spare => value >> offset << spare >> spare,
    }
}

/// The result of a search for a bit that has passed `count` of `width` bits: all ones if there is
/// no such bit.
pub fn position(count: u32, width: u32) -> u32 {
    if count == width { u32::MAX } else { count }
}

/// The lowest bit of each group of four that has any set.
fn occupied_quads(bits: u64) -> u64 {
    (bits | bits >> 1 | bits >> 2 | bits >> 3) & 0x1111_1111_1111_1111
}

fn shift_add(a: u32, shift: u32, b: u32) -> (u64, bool) {
    let sum = (u64::from(a) << shift) + u64::from(b);
    (sum, sum >> 32 != 0)
}

pub fn arithmetic(name: &str) -> Option<Rule> {
    Some(match name {
        "add_u32" => rule!(Set, Upward, u32, |a, b, _| a.overflowing_add(b)),
        "sub_u32" => rule!(Set, Upward, u32, |a, b, _| a.overflowing_sub(b)),
        "add_i32" => rule!(Set, Upward, i32, |a, b, _| a.overflowing_add(b)),
        "sub_i32" => rule!(Set, Upward, i32, |a, b, _| a.overflowing_sub(b)),
        "addc_u32" => rule!(Chained, Upward, u32, |a, b, carry| a.carrying_add(b, carry)),
        "subb_u32" => rule!(Chained, Upward, u32, |a, b, borrow| a.borrowing_sub(b, borrow)),
        "add_u64" => rule!(Kept, Upward, u64, |a, b| a.wrapping_add(b)),
        "sub_u64" => rule!(Kept, Upward, u64, |a, b| a.wrapping_sub(b)),
        "mul_i32" | "mul_u64" => rule!(Kept, Upward, u64, |a, b| a.wrapping_mul(b)),
        "mul_hi_u32" => rule!(Kept, Anywhere, u32, |a, b| (u64::from(a) * u64::from(b)) >> 32),
        "mul_hi_i32" => rule!(Kept, Anywhere, i32, |a, b| (i64::from(a) * i64::from(b)) >> 32),
        "min_i32" => rule!(Set, Anywhere, i32, |a, b, _| (a.min(b), a < b)),
        "min_u32" => rule!(Set, Anywhere, u32, |a, b, _| (a.min(b), a < b)),
        "max_i32" => rule!(Set, Anywhere, i32, |a, b, _| (a.max(b), a >= b)),
        "max_u32" => rule!(Set, Anywhere, u32, |a, b, _| (a.max(b), a >= b)),
        "abs_i32" => rule!(NonZero, Anywhere, i32, |a, _| a.wrapping_abs()),
        "absdiff_i32" => rule!(NonZero, Anywhere, i32, |a, b| a.wrapping_sub(b).wrapping_abs()),
        "lshl1_add_u32" => rule!(Set, Upward, u32, |a, b, _| shift_add(a, 1, b)),
        "lshl2_add_u32" => rule!(Set, Upward, u32, |a, b, _| shift_add(a, 2, b)),
        "lshl3_add_u32" => rule!(Set, Upward, u32, |a, b, _| shift_add(a, 3, b)),
        "lshl4_add_u32" => rule!(Set, Upward, u32, |a, b, _| shift_add(a, 4, b)),
        "lshl_b32" => rule!(NonZero, Shifted, u32, |a, b| a << (b & 31)),
        "lshr_b32" => rule!(NonZero, Shifted, u32, |a, b| a >> (b & 31)),
        "ashr_i32" => rule!(NonZero, Shifted, i32, |a, b| a >> (b & 31)),
        "lshl_b64" => rule!(NonZero, Shifted, u64, |a, b| a << (b & 63)),
        "lshr_b64" => rule!(NonZero, Shifted, u64, |a, b| a >> (b & 63)),
        "ashr_i64" => rule!(NonZero, Shifted, i64, |a, b| a >> (b & 63)),
        "bfe_u32" => rule!(NonZero, Shifted, u64, |a, b| bit_field(a, b & 31, b >> 16 & 127)),
        "bfe_i32" => rule!(NonZero, Shifted, u64, |a, b| signed_bit_field(
            (a as i32).into(),
            b & 31,
            b >> 16 & 127
        )),
        "bfe_u64" => rule!(NonZero, Shifted, u64, |a, b| bit_field(a, b & 63, b >> 16 & 127)),
        "bfe_i64" => {
            rule!(NonZero, Shifted, u64, |a, b| signed_bit_field(a as i64, b & 63, b >> 16 & 127))
        }
        "bfm_b32" => rule!(Kept, Anywhere, u32, |a, b| ((1u32 << (a & 31)) - 1) << (b & 31)),
        "bfm_b64" => rule!(Kept, Anywhere, u64, |a, b| ((1u64 << (a & 63)) - 1) << (b & 63)),
        "brev_b32" => rule!(Kept, Shifted, u32, |a, _| a.reverse_bits()),
        "brev_b64" => rule!(Kept, Shifted, u64, |a, _| a.reverse_bits()),
        "wqm_b32" | "wqm_b64" => rule!(NonZero, Packed, u64, |a, _| occupied_quads(a) * 15),
        "sext_i32_i8" => rule!(Kept, Shifted, i8, |a, _| a),
        "sext_i32_i16" => rule!(Kept, Shifted, i16, |a, _| a),
        "pack_ll_b32_b16" => rule!(Kept, Packed, u32, |a, b| a & 0xffff | b << 16),
        "pack_lh_b32_b16" => rule!(Kept, Packed, u32, |a, b| a & 0xffff | b & 0xffff_0000),
        "pack_hl_b32_b16" => rule!(Kept, Packed, u32, |a, b| a >> 16 | b << 16),
        "pack_hh_b32_b16" => rule!(Kept, Packed, u32, |a, b| a >> 16 | b & 0xffff_0000),
        "bcnt1_i32_b32" | "bcnt1_i32_b64" => rule!(NonZero, Anywhere, u64, |a, _| a.count_ones()),
        "bcnt0_i32_b32" => rule!(NonZero, Anywhere, u32, |a, _| a.count_zeros()),
        "bcnt0_i32_b64" => rule!(NonZero, Anywhere, u64, |a, _| a.count_zeros()),
        "ff1_i32_b32" | "ff1_i32_b64" | "ctz_i32_b32" | "ctz_i32_b64" => {
            rule!(Kept, Anywhere, u64, |a, _| position(a.trailing_zeros(), 64))
        }
        "ff0_i32_b32" => rule!(Kept, Anywhere, u32, |a, _| position(a.trailing_ones(), 32)),
        "ff0_i32_b64" => rule!(Kept, Anywhere, u64, |a, _| position(a.trailing_ones(), 64)),
        "flbit_i32_b32" | "clz_i32_u32" => {
            rule!(Kept, Anywhere, u32, |a, _| position(a.leading_zeros(), 32))
        }
        "flbit_i32_b64" | "clz_i32_u64" => {
            rule!(Kept, Anywhere, u64, |a, _| position(a.leading_zeros(), 64))
        }
        "flbit_i32" | "cls_i32" => {
            rule!(Kept, Anywhere, i32, |a, _| position((a ^ a >> 31).leading_zeros(), 32))
        }
        "flbit_i32_i64" | "cls_i32_i64" => {
            rule!(Kept, Anywhere, i64, |a, _| position((a ^ a >> 63).leading_zeros(), 64))
        }
        "bitset0_b32" => rule!(Kept, Shifted, u32, |a, b| a & !(1 << (b & 31))),
        "bitset1_b32" => rule!(Kept, Shifted, u32, |a, b| a | 1 << (b & 31)),
        "bitset0_b64" => rule!(Kept, Shifted, u64, |a, b| a & !(1 << (b & 63))),
        "bitset1_b64" => rule!(Kept, Shifted, u64, |a, b| a | 1 << (b & 63)),
        _ => return None,
    })
}

/// Comparisons, whose result is only tested.
pub fn comparison(name: &str) -> Option<Rule> {
    Some(match name {
        "cmp_eq_i32" | "cmp_eq_u32" | "cmp_eq_u64" => rule!(NonZero, Anywhere, u64, |a, b| a == b),
        "cmp_lg_i32" | "cmp_lg_u32" | "cmp_lg_u64" => rule!(NonZero, Anywhere, u64, |a, b| a != b),
        "cmp_gt_i32" => rule!(NonZero, Anywhere, i32, |a, b| a > b),
        "cmp_ge_i32" => rule!(NonZero, Anywhere, i32, |a, b| a >= b),
        "cmp_lt_i32" => rule!(NonZero, Anywhere, i32, |a, b| a < b),
        "cmp_le_i32" => rule!(NonZero, Anywhere, i32, |a, b| a <= b),
        "cmp_gt_u32" => rule!(NonZero, Anywhere, u32, |a, b| a > b),
        "cmp_ge_u32" => rule!(NonZero, Anywhere, u32, |a, b| a >= b),
        "cmp_lt_u32" => rule!(NonZero, Anywhere, u32, |a, b| a < b),
        "cmp_le_u32" => rule!(NonZero, Anywhere, u32, |a, b| a <= b),
        "bitcmp0_b32" => rule!(NonZero, Shifted, u32, |a, b| !a >> (b & 31) & 1),
        "bitcmp1_b32" => rule!(NonZero, Shifted, u32, |a, b| a >> (b & 31) & 1),
        "bitcmp0_b64" => rule!(NonZero, Shifted, u64, |a, b| !a >> (b & 63) & 1),
        "bitcmp1_b64" => rule!(NonZero, Shifted, u64, |a, b| a >> (b & 63) & 1),
        _ => return None,
    })
}

impl Rule {
    #[inline]
    pub fn execute(
        &self,
        registers: &mut RegisterFile,
        result: RegisterRange,
        a: Scalar64,
        b: Scalar64,
    ) {
        let carry = if self.scc == Scc::Chained { registers.scc() } else { Scalar64::default() };
        let (bits, scc) = (self.apply)(a.bits, b.bits, carry.bits == 1);
        let unknown = a.unknown | b.unknown | carry.unknown;
        let taint = a.taint.join(b.taint).join(carry.taint);
        let unknown = match self.propagation {
            _ if unknown == 0 => 0,
            Propagation::Upward => u64::MAX << unknown.trailing_zeros(),
            Propagation::Shifted if b.unknown != 0 => u64::MAX,
            Propagation::Shifted | Propagation::Packed => {
                (self.apply)(a.certain(), b.certain(), false).0
                    ^ (self.apply)(a.possible(), b.possible(), false).0
            }
            Propagation::Anywhere => u64::MAX,
        };
        let value = Scalar64 { bits, unknown, taint }.and(u64::MAX >> (64 - 32 * result.count));
        registers.set_scalars(result, value);
        match self.scc {
            Scc::Kept => {}
            Scc::NonZero => registers.set_scc(value.any()),
            Scc::Set | Scc::Chained => registers.set_scc(Scalar64::tainted(scc.into(), taint)),
        }
    }
}
