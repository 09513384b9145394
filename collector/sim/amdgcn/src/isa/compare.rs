//! Vector comparisons, and the scalar ones of floats.

use std::cmp::Ordering;

use trace_device::ones;

use super::operands::{Class, Implicit, Operands, Type};
use super::vector::Source;
use crate::arch::registers::{EXEC, Input, RegisterRange, SCC};
use crate::state::register_file::RegisterFile;
use crate::state::value::Scalar64;

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

#[derive(Clone)]
pub struct Compare {
    /// The relations that pass, or `None` for a test of the class.
    accepts: Option<u8>,
    kind: Type,
    sources: [Source; 2],
    result: Option<RegisterRange>,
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

fn comparison(test_and_type: &str, operands: &mut Operands) -> Option<Compare> {
    let (test, kind) = test_and_type.split_once('_')?;
    let kind =
        Type::parse(kind).filter(|kind| kind.class != Class::BrainFloat && kind.bits >= 16)?;
    let first = operands.count().checked_sub(2)?;
    let accepts = if test == "class" { None } else { Some(relations(test)?) };
    let high = operands.take_bits("op_sel").unwrap_or(0);
    let mut a = Source::decode(operands, first, 0, kind, high & 1)?;
    if accepts.is_none() {
        // Widening would make a signalling NaN quiet.
        a.keep_narrow();
    }
    let b = Source::decode(
        operands,
        first + 1,
        1,
        if accepts.is_some() { kind } else { Type::WORD },
        high >> 1 & 1,
    )?;
    operands.has_no_other_modifiers().then_some(Compare {
        accepts,
        kind,
        sources: [a, b],
        result: None,
        writes_exec: false,
    })
}

pub fn decode(name: &str, operands: &mut Operands) -> Option<Compare> {
    let (stem, rest) = name.split_once('_').filter(|(stem, _)| stem.starts_with("cmp"))?;
    let writes_exec = stem == "cmpx";
    let compare = comparison(rest, operands)?;
    let result = if writes_exec && operands.count() == 2 {
        None
    } else {
        Some(operands.scalar_result(0).filter(|result| result.count <= 2)?)
    };
    Some(Compare { result, writes_exec, ..compare })
}

/// The scalar comparisons of floats of gfx11.5 and gfx12.
pub fn decode_scalar(name: &str, operands: &mut Operands) -> Option<Compare> {
    let compare = comparison(name.strip_prefix("cmp_")?, operands)?;
    Some(Compare { result: Some(RegisterRange::new(SCC, 1)), ..compare })
}

fn relation(ordering: Option<Ordering>) -> u8 {
    ordering.map_or(UNORDERED, |ordering| 1 << (ordering as i8 + 1))
}

/// The bit of a `v_cmp_class` mask that stands for a float of `width` bits.
fn class_bit(bits: u64, width: u8) -> u64 {
    let mantissa_bits = match width {
        16 => 10,
        64 => 52,
        _ => 23,
    };
    let magnitude_mask = u64::MAX >> (65 - width);
    let magnitude = bits & magnitude_mask;
    let infinity = magnitude_mask >> mantissa_bits << mantissa_bits;
    let size = match magnitude {
        // A signalling NaN is bit 0, and a quiet one bit 1.
        _ if magnitude > infinity => return 1 << (magnitude >> (mantissa_bits - 1) & 1),
        0 => 0,
        _ if magnitude >> mantissa_bits == 0 => 1,
        _ if magnitude < infinity => 2,
        _ => 3,
    };
    let is_negative = bits >> (width - 1) & 1 == 1;
    1 << if is_negative { 5 - size } else { 6 + size }
}

impl Compare {
    /// Whether its only result is the lane mask in `mask`.
    pub fn defines(&self, mask: Input) -> bool {
        self.result.map(Input::Scalars) == Some(mask) && !self.writes_exec
    }

    pub fn writes_exec(&self) -> bool {
        self.writes_exec
    }

    pub fn note_implicit(&self, implicit: &mut Implicit) {
        if self.result.is_some_and(|result| result.first == SCC) {
            implicit.write_scalar(SCC);
        }
        if self.writes_exec {
            implicit.write_lane_mask(EXEC);
        }
    }

    /// The lanes that pass, active or not.
    pub fn passed(&self, registers: &RegisterFile) -> Scalar64 {
        let (a, a_unknown) = self.sources[0].fetch_wide(registers);
        let (b, b_unknown) = self.sources[1].fetch_wide(registers);
        let unknown = a_unknown[0].or(a_unknown[1]).or(b_unknown[0]).or(b_unknown[1]);
        let bits = self.passing_lanes(&a, &b);
        let lanes = unknown.lanes() & registers.exec().possible();
        let varies = |values: &[u64; 64]| {
            ones(lanes).any(|lane| values[lane] != values[lanes.trailing_zeros() as usize])
        };
        let is_coarse = unknown.taint.has_bits()
            && [0, lanes].contains(&(bits & lanes))
            && (a_unknown[0].any() && varies(&a) || b_unknown[0].any() && varies(&b));
        let taint = if is_coarse { unknown.taint.coarse() } else { unknown.taint };
        Scalar64 { bits, unknown: unknown.lanes(), taint }
    }

    pub fn execute(&self, registers: &mut RegisterFile) {
        let passed = self.passed(registers);
        match self.result {
            Some(RegisterRange { first: SCC, .. }) => registers.set_scc(passed),
            Some(result) => registers.set_lane_mask(result, passed),
            None => {}
        }
        if self.writes_exec {
            registers.set_lane_mask(registers.lane_registers(EXEC), passed);
        }
    }

    fn passing_lanes(&self, a: &[u64; 64], b: &[u64; 64]) -> u64 {
        fn each(a: &[u64; 64], b: &[u64; 64], test: impl Fn(u64, u64) -> bool) -> u64 {
            (0..64).fold(0, |lanes, lane| lanes | u64::from(test(a[lane], b[lane])) << lane)
        }
        let single = |bits: u64| f32::from_bits(bits as u32);
        let double = f64::from_bits;
        let Some(accepts) = self.accepts else {
            return each(a, b, |a, b| class_bit(a, self.kind.bits) & b != 0);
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
