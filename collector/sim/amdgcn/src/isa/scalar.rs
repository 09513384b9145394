//! Scalar integer arithmetic, comparisons and lane-mask logic.

use super::operands::{Class, Type};
use super::{Decoded, Input, Op, Operands};
use crate::machine::registers::{EXEC, M0, NULL, Registers, Scalar, VCC};
use crate::machine::{Mask, Next, Step, Wave, Workgroup};

pub struct ScalarOp {
    kind: Kind,
    result: Registers,
    inputs: [Input; 2],
}

enum Kind {
    Move,
    /// The first input if `scc` is set, else the second.
    Select,
    Logic(Logic, fn(u32, u32) -> u32),
    /// Sets `exec` from the first input and itself. The result is the old `exec` if `saves`, else
    /// the new.
    Exec {
        operation: fn(u32, u32) -> u32,
        saves: bool,
    },
    Arithmetic(Rule),
    /// A move whose source, or else whose result, is `m0` registers further on.
    Relative {
        source: bool,
    },
    /// Sets the index in `m0`, and which vector operands it applies to.
    Indexing(Option<u8>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Logic {
    AndNot,
    Xor,
    Other,
}

#[derive(Clone, Copy)]
struct Rule {
    /// The result and the new `scc` from the inputs and the old one.
    apply: fn(u64, u64, bool) -> (u64, bool),
    scc: Scc,
    spread: Spread,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scc {
    Kept,
    NonZero,
    Set,
    Chained,
}

/// Which bits of the result an unknown input bit can reach.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Spread {
    Anywhere,
    /// Its own and higher ones.
    Upward,
    /// Those it is copied to. The second input, which says where, must be known.
    Shifted,
    /// Those it is copied to, from either input.
    Packed,
}

macro_rules! rule {
    ($scc:ident, $spread:ident, $kind:ty, |$a:pat_param, $b:pat_param| $value:expr) => {
        rule!($scc, $spread, $kind, |$a, $b, _| ($value, false))
    };
    ($scc:ident, $spread:ident, $kind:ty, |$a:pat_param, $b:pat_param, $carry:pat_param| $both:expr) => {
        Rule {
            apply: |a, b, $carry| {
                let $a = a as $kind;
                let $b = b as $kind;
                let (value, scc) = $both;
                (value as u64, scc)
            },
            scc: Scc::$scc,
            spread: Spread::$spread,
        }
    };
}

/// The `width` bits of `value` from `offset`, sign-extended if `signed`.
pub fn bit_field(value: u64, offset: u64, width: u64, signed: bool) -> u64 {
    let shifted = if signed { (value as i64 >> offset) as u64 } else { value >> offset };
    match 64 - width.min(64) {
        64 => 0,
        spare if signed => ((shifted << spare) as i64 >> spare) as u64,
        spare => shifted << spare >> spare,
    }
}

/// A bit position, or all ones where there is `none`.
pub fn position(found: u32, none: bool) -> u32 {
    if none { u32::MAX } else { found }
}

/// The lowest bit of each group of four that has any set.
fn occupied_quads(bits: u64) -> u64 {
    (bits | bits >> 1 | bits >> 2 | bits >> 3) & 0x1111_1111_1111_1111
}

fn shift_add(a: u32, shift: u32, b: u32) -> (u64, bool) {
    let sum = (u64::from(a) << shift) + u64::from(b);
    (sum, sum >> 32 != 0)
}

#[rustfmt::skip]
fn arithmetic(name: &str) -> Option<Rule> {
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
        "bfe_u32" => rule!(NonZero, Shifted, u64, |a, b| bit_field(a, b & 31, b >> 16 & 127, false)),
        "bfe_i32" => rule!(NonZero, Shifted, u64, |a, b| bit_field(a as i32 as u64, b & 31, b >> 16 & 127, true)),
        "bfe_u64" => rule!(NonZero, Shifted, u64, |a, b| bit_field(a, b & 63, b >> 16 & 127, false)),
        "bfe_i64" => rule!(NonZero, Shifted, u64, |a, b| bit_field(a, b & 63, b >> 16 & 127, true)),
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
        "ff1_i32_b32" | "ff1_i32_b64" | "ctz_i32_b32" | "ctz_i32_b64" =>
            rule!(Kept, Anywhere, u64, |a, _| position(a.trailing_zeros(), a == 0)),
        "ff0_i32_b32" => rule!(Kept, Anywhere, u32, |a, _| position(a.trailing_ones(), !a == 0)),
        "ff0_i32_b64" => rule!(Kept, Anywhere, u64, |a, _| position(a.trailing_ones(), !a == 0)),
        "flbit_i32_b32" | "clz_i32_u32" => rule!(Kept, Anywhere, u32, |a, _| position(a.leading_zeros(), a == 0)),
        "flbit_i32_b64" | "clz_i32_u64" => rule!(Kept, Anywhere, u64, |a, _| position(a.leading_zeros(), a == 0)),
        "flbit_i32" | "cls_i32" => rule!(Kept, Anywhere, i32, |a, _| position((a ^ a >> 31).leading_zeros(), a == a >> 31)),
        "flbit_i32_i64" | "cls_i32_i64" =>
            rule!(Kept, Anywhere, i64, |a, _| position((a ^ a >> 63).leading_zeros(), a == a >> 63)),
        "bitset0_b32" => rule!(Kept, Shifted, u32, |a, b| a & !(1 << (b & 31))),
        "bitset1_b32" => rule!(Kept, Shifted, u32, |a, b| a | 1 << (b & 31)),
        "bitset0_b64" => rule!(Kept, Shifted, u64, |a, b| a & !(1 << (b & 63))),
        "bitset1_b64" => rule!(Kept, Shifted, u64, |a, b| a | 1 << (b & 63)),
        _ => return None,
    })
}

/// Comparisons, whose result is only tested.
#[rustfmt::skip]
fn comparison(name: &str) -> Option<Rule> {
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

type Bitwise = fn(u32, u32) -> u32;

fn logic(name: &str) -> Option<(Logic, Bitwise)> {
    Some(match name {
        "andn2" => (Logic::AndNot, |a, b| a & !b),
        "xor" => (Logic::Xor, |a, b| a ^ b),
        "and" => (Logic::Other, |a, b| a & b),
        "or" => (Logic::Other, |a, b| a | b),
        "not" => (Logic::Other, |a, _| !a),
        "nand" => (Logic::Other, |a, b| !(a & b)),
        "nor" => (Logic::Other, |a, b| !(a | b)),
        "xnor" => (Logic::Other, |a, b| !(a ^ b)),
        "andn1" => (Logic::Other, |a, b| !a & b),
        "orn1" => (Logic::Other, |a, b| !a | b),
        "orn2" => (Logic::Other, |a, b| a | !b),
        _ => return None,
    })
}

const ZERO: Input = Input::Constant(0);

pub fn decode(name: &str, operands: &mut Operands) -> Decoded {
    let kind = Type::of(name).1;
    let op = |kind, result, inputs| Some(Op::Scalar(ScalarOp { kind, result, inputs }));
    let (stem, rest) = name.split_once('_')?;
    // The 16-bit immediate of a `k` form.
    let short = || {
        Some(operands.integer(1)? as i16)
            .map(|k| if kind.class == Class::Signed { k as u32 } else { (k as u16).into() })
    };
    let short = short().map(|value| Input::Constant(value.into()));
    let first = operands.uniform(0, kind);
    let second = operands.uniform(1, kind);
    let nowhere = Registers::new(NULL, 1);
    match (stem, rest) {
        ("cmp" | "bitcmp0" | "bitcmp1", _) => {
            return op(Kind::Arithmetic(comparison(name)?), nowhere, [first?, second?]);
        }
        ("cmpk", _) => {
            return op(
                Kind::Arithmetic(comparison(&format!("cmp_{rest}"))?),
                nowhere,
                [first?, short?],
            );
        }
        ("set", "gpr_idx_on") => {
            return op(Kind::Indexing(Some(indexed_operands(operands)?)), nowhere, [first?, ZERO]);
        }
        ("set", "gpr_idx_idx") => return op(Kind::Indexing(None), nowhere, [first?, ZERO]),
        ("set", "gpr_idx_off") => {
            return op(
                Kind::Indexing(Some(0)),
                nowhere,
                [Input::Scalars(Registers::new(M0, 1)), ZERO],
            );
        }
        _ => {}
    }
    let third = if operands.count() > 2 { operands.uniform(2, kind)? } else { ZERO };
    let (kind, inputs) = match (stem, rest) {
        ("mov", _) => (Kind::Move, [second?, ZERO]),
        ("movk", _) => (Kind::Move, [short?, ZERO]),
        ("getreg", _) => (Kind::Move, [aperture_field(operands.argument(1)?.text)?, ZERO]),
        ("cselect", _) => (Kind::Select, [second?, third]),
        ("cmov", _) => (Kind::Select, [second?, first?]),
        ("cmovk", _) => (Kind::Select, [short?, first?]),
        ("addk", _) => (Kind::Arithmetic(arithmetic("add_i32")?), [first?, short?]),
        ("mulk", _) => (Kind::Arithmetic(arithmetic("mul_i32")?), [first?, short?]),
        ("bitset0" | "bitset1", _) => (Kind::Arithmetic(arithmetic(name)?), [first?, second?]),
        ("movrels" | "movreld", _) => {
            (Kind::Relative { source: stem == "movrels" }, [second?, ZERO])
        }
        _ if rest.contains("exec_") => (
            Kind::Exec { operation: logic(stem)?.1, saves: rest.starts_with("save") },
            [second?, ZERO],
        ),
        _ => (
            logic(stem)
                .map(|(logic, apply)| Kind::Logic(logic, apply))
                .or_else(|| arithmetic(name).map(Kind::Arithmetic))?,
            [second?, third],
        ),
    };
    op(kind, operands.scalar_result(0).filter(|result| result.count <= 2)?, inputs)
}

/// The operands in `gpr_idx(SRC0,DST)`, the sources in bits 0 to 2 and the result in bit 3.
fn indexed_operands(operands: &Operands) -> Option<u8> {
    let text = operands.argument(1)?.text;
    let named = (0..)
        .zip(["SRC0", "SRC1", "SRC2", "DST"])
        .map(|(bit, name)| u8::from(text.contains(name)) << bit);
    Some(operands.integer(1).map_or(named.sum(), |bits| bits as u8))
}

/// Older compilers read the apertures from a hardware register.
fn aperture_field(register: &str) -> Option<Input> {
    let base = match register.split_once("MEM_BASES")?.1.replace(' ', "").as_str() {
        ",16,16)" => crate::machine::SHARED_APERTURE,
        ",0,16)" => crate::machine::PRIVATE_APERTURE,
        _ => return None,
    };
    Some(Input::Constant(base >> 48))
}

impl ScalarOp {
    pub fn writes_exec(&self) -> bool {
        self.result.first == EXEC || matches!(self.kind, Kind::Exec { .. })
    }

    /// The lanes that this takes out of `exec` at the end of a loop, and whether they are all that
    /// have left so far.
    pub fn removed_lanes(&self) -> Option<(Registers, bool)> {
        match (&self.kind, self.inputs) {
            (&Kind::Logic(logic, _), [Input::Scalars(from), Input::Scalars(gone)])
                if from.first == EXEC && logic != Logic::Other =>
            {
                Some((gone, logic == Logic::AndNot))
            }
            _ => None,
        }
    }

    #[inline]
    pub fn execute(&self, group: &Workgroup, wave: &mut Wave) -> Step {
        let [a, b] = self.inputs;
        match self.kind {
            Kind::Move => set(wave, self.result, [wave.word(a, 0), wave.word(a, 1)]),
            Kind::Select => set(
                wave,
                self.result,
                [0, 1].map(|word| select(wave.scc(), wave.word(a, word), wave.word(b, word))),
            ),
            Kind::Logic(_, operation) => _ = combine(wave, self.result, self.inputs, operation),
            Kind::Exec { operation, saves } => {
                let exec = Registers::new(EXEC, self.result.count);
                let old = [wave.scalar(EXEC), wave.scalar(EXEC + 1)];
                let new = combine(wave, exec, [a, Input::Scalars(exec)], operation);
                set(wave, self.result, if saves { old } else { new });
            }
            Kind::Arithmetic(rule) => {
                rule.execute(wave, self.result, wave.number(a), wave.number(b))
            }
            Kind::Relative { source } => return self.move_relative(group, wave, source),
            Kind::Indexing(operands) => {
                wave.set_scalar(M0, wave.number(a).and(0xff).word(0));
                wave.indexed_operands = operands.unwrap_or(wave.indexed_operands);
            }
        }
        Ok(Next::Continue)
    }

    fn move_relative(&self, group: &Workgroup, wave: &mut Wave, source: bool) -> Step {
        let index = wave.scalar(M0);
        if index.unknown != 0 {
            return Err(group.unknown("the register index", index.taint));
        }
        let moved = |registers: Registers| {
            let first = u32::from(registers.first)
                .checked_add(index.bits)
                .filter(|&first| first < VCC.into());
            first
                .map(|first| Registers::new(first as u16, registers.count))
                .ok_or("the register index is out of range")
        };
        let (result, input) = match self.inputs[0] {
            Input::Scalars(registers) if source => (self.result, Input::Scalars(moved(registers)?)),
            input => (moved(self.result)?, input),
        };
        set(wave, result, [wave.word(input, 0), wave.word(input, 1)]);
        Ok(Next::Continue)
    }
}

#[inline]
fn set(wave: &mut Wave, result: Registers, words: [Scalar; 2]) {
    result.iter().zip(words).for_each(|(register, word)| wave.set_scalar(register, word));
}

fn select(condition: Mask, a: Scalar, b: Scalar) -> Scalar {
    let chosen = if condition.bits == 1 { a } else { b };
    if condition.unknown == 0 {
        return chosen;
    }
    let taint = condition.taint.join(a.taint).join(b.taint);
    Scalar {
        bits: chosen.bits,
        unknown: a.unknown | b.unknown | a.bits ^ b.bits,
        taint,
        identity: 0,
    }
}

#[inline]
fn combine(
    wave: &mut Wave,
    result: Registers,
    [a, b]: [Input; 2],
    operation: fn(u32, u32) -> u32,
) -> [Scalar; 2] {
    let mut words = [Scalar::default(); 2];
    for word in 0..result.count {
        words[usize::from(word)] =
            wave.formulas.combine(wave.word(a, word), wave.word(b, word), operation);
    }
    set(wave, result, words);
    wave.set_scc(Mask::from_words(words[0], words[1]).any());
    words
}

impl Rule {
    #[inline]
    fn execute(&self, wave: &mut Wave, result: Registers, a: Mask, b: Mask) {
        let carry = if self.scc == Scc::Chained { wave.scc() } else { Mask::default() };
        let (bits, scc) = (self.apply)(a.bits, b.bits, carry.bits == 1);
        let unknown = a.unknown | b.unknown | carry.unknown;
        let taint = a.taint.join(b.taint).join(carry.taint);
        let unknown = match self.spread {
            _ if unknown == 0 => 0,
            Spread::Upward => u64::MAX << unknown.trailing_zeros(),
            Spread::Shifted if b.unknown != 0 => u64::MAX,
            Spread::Shifted | Spread::Packed => {
                (self.apply)(a.certain(), b.certain(), false).0
                    ^ (self.apply)(a.possible(), b.possible(), false).0
            }
            Spread::Anywhere => u64::MAX,
        };
        let value = Mask { bits, unknown, taint }.and(u64::MAX >> (64 - 32 * result.count));
        wave.set_scalars(result, value);
        match self.scc {
            Scc::Kept => {}
            Scc::NonZero => wave.set_scc(value.any()),
            Scc::Set | Scc::Chained => wave.set_scc(Mask::tainted(scc.into(), taint)),
        }
    }
}
