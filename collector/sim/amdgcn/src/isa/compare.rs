//! Vector comparisons, and the scalar ones of floats.

use std::cmp::Ordering;
use std::num::FpCategory;

use half::f16;

use super::operands::{Class, Type};
use super::vector::Source;
use super::{Decoded, Op, Operands};
use crate::machine::registers::{EXEC, Registers, SCC};
use crate::machine::{Mask, Wave};

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

pub struct Compare {
    /// The relations that pass, or `None` for a test of the class.
    accepts: Option<u8>,
    kind: Type,
    sources: [Source; 2],
    result: Option<Registers>,
    writes_exec: bool,
}

fn relations(test: &str) -> Option<u8> {
    Some(match test {
        "f" => 0,
        "lt" => LESS,
        "eq" => EQUAL,
        "le" => LESS | EQUAL,
        "gt" => GREATER,
        "lg" | "ne" => LESS | GREATER,
        "ge" => GREATER | EQUAL,
        "o" => !UNORDERED,
        "u" => UNORDERED,
        "t" | "tru" => u8::MAX,
        _ => !relations(test.strip_prefix('n').filter(|test| test.len() == 2)?)?,
    })
}

fn comparison(test_and_type: &str, operands: &mut Operands) -> Decoded<Compare> {
    let (test, kind) = test_and_type.split_once('_')?;
    let kind = Type::parse(kind).filter(|kind| kind.class != Class::BrainFloat)?;
    let first = operands.count().checked_sub(2)?;
    let accepts = if test == "class" { None } else { Some(relations(test)?) };
    let high = operands.take_bits("op_sel").unwrap_or(0);
    let a = Source::decode(operands, first, 0, kind, high & 1 != 0)?;
    let b = Source::decode(
        operands,
        first + 1,
        1,
        if accepts.is_some() { kind } else { Type::WORD },
        high & 2 != 0,
    )?;
    operands.has_no_other_modifiers().then_some(Compare {
        accepts,
        kind,
        sources: [a, b],
        result: None,
        writes_exec: false,
    })
}

pub fn decode(name: &str, operands: &mut Operands) -> Decoded {
    let (stem, rest) = name.split_once('_')?;
    let writes_exec = stem == "cmpx";
    let Some(compare) = comparison(rest, operands) else {
        return super::opaque::decode_vector(name, operands);
    };
    let result = if writes_exec && operands.count() == 2 {
        None
    } else {
        Some(operands.scalar_result(0).filter(|r| r.count <= 2)?)
    };
    Some(Op::Compare(Box::new(Compare { result, writes_exec, ..compare })))
}

pub fn decode_scalar(test_and_type: &str, operands: &mut Operands) -> Decoded {
    Some(Op::Compare(Box::new(Compare {
        result: Some(Registers::new(SCC, 1)),
        ..comparison(test_and_type, operands)?
    })))
}

fn relation(ordering: Option<Ordering>) -> u8 {
    ordering.map_or(UNORDERED, |ordering| 1 << (ordering as i8 + 1))
}

/// The bit of a `v_cmp_class` mask that stands for a value.
fn class_bit(category: FpCategory, negative: bool) -> u64 {
    let size = match category {
        FpCategory::Nan => return 3,
        FpCategory::Zero => 0,
        FpCategory::Subnormal => 1,
        FpCategory::Normal => 2,
        FpCategory::Infinite => 3,
    };
    1 << if negative { 5 - size } else { 6 + size }
}

impl Compare {
    pub fn execute(&self, wave: &mut Wave) {
        let [(a, a_doubt), (b, b_doubt)] =
            [self.sources[0].fetch_wide(wave), self.sources[1].fetch_wide(wave)];
        let doubt = a_doubt[0].or(a_doubt[1]).or(b_doubt[0]).or(b_doubt[1]);
        let passed =
            Mask { bits: self.passing_lanes(&a, &b), unknown: doubt.lanes(), taint: doubt.taint };
        match self.result {
            Some(Registers { first: SCC, .. }) => wave.set_scc(passed),
            Some(result) => wave.set_lane_mask(result, passed),
            None => {}
        }
        if self.writes_exec {
            wave.set_lane_mask(wave.lane_registers(EXEC), passed);
        }
    }

    fn passing_lanes(&self, a: &[u64; 64], b: &[u64; 64]) -> u64 {
        fn each(a: &[u64; 64], b: &[u64; 64], test: impl Fn(u64, u64) -> bool) -> u64 {
            (0..64).fold(0, |lanes, lane| lanes | u64::from(test(a[lane], b[lane])) << lane)
        }
        let single = |bits: u64| f32::from_bits(bits as u32);
        let double = f64::from_bits;
        let Some(accepts) = self.accepts else {
            return match self.kind.bits {
                16 => each(a, b, |a, b| {
                    let half = f16::from_f32(single(a));
                    class_bit(half.classify(), half.is_sign_negative()) & b != 0
                }),
                64 => each(a, b, |a, b| {
                    class_bit(double(a).classify(), double(a).is_sign_negative()) & b != 0
                }),
                _ => each(a, b, |a, b| {
                    class_bit(single(a).classify(), single(a).is_sign_negative()) & b != 0
                }),
            };
        };
        let passes = |ordering| relation(ordering) & accepts != 0;
        match (self.kind.class, self.kind.bits) {
            (Class::Float, 64) => each(a, b, |a, b| passes(double(a).partial_cmp(&double(b)))),
            (Class::Float, _) => each(a, b, |a, b| passes(single(a).partial_cmp(&single(b)))),
            (Class::Signed, 64) => each(a, b, |a, b| passes((a as i64).partial_cmp(&(b as i64)))),
            (Class::Signed, _) => each(a, b, |a, b| passes((a as i32).partial_cmp(&(b as i32)))),
            (_, 64) => each(a, b, |a, b| passes(a.partial_cmp(&b))),
            _ => each(a, b, |a, b| passes((a as u32).partial_cmp(&(b as u32)))),
        }
    }
}
