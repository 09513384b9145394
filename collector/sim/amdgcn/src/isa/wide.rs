//! Vector arithmetic on 64-bit values, and the operations with a carry.

use smallvec::SmallVec;

use super::ieee::{exponent, fraction, max, maximum, min, minimum, scale};
use super::operands::{Implicit, Operands, Type};
use super::vector::Source;
use crate::arch::registers::RegisterRange;
use crate::state::register_file::RegisterFile;
use crate::state::value::{Scalar64, StandIns, UnknownHalves, Vector};

type Values = [u64; 64];

#[derive(Clone, Copy)]
struct Rule {
    /// Replaces the first source with the result, and returns the lanes that carry.
    apply: fn(&mut [Values; 3]) -> u64,
    propagation: Propagation,
}

/// Which words of the result an unknown word of a source can reach.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Propagation {
    Anywhere,
    /// The low word depends on low words alone. Compilers leave junk in the high ones when they
    /// need no more.
    Upward,
}

pub struct Wide {
    rule: Rule,
    sources: SmallVec<[Source; 3]>,
    result: RegisterRange,
    carry: Option<RegisterRange>,
}

macro_rules! rule {
    ($propagation:ident, |$a:pat_param, $b:pat_param, $c:pat_param| $value:expr) => {
        rule!($propagation, |$a, $b, $c| $value, |_, _, _| false)
    };
    ($propagation:ident, |$a:pat_param, $b:pat_param, $c:pat_param| $value:expr, $carries:expr) => {
        Rule {
            apply: |sources| {
                (0..64).fold(0, |lanes, lane| {
                    let [a, b, c] = [0, 1, 2].map(|source| sources[source][lane]);
                    let [$a, $b, $c] = [a, b, c];
                    let carries: fn(u64, u64, u64) -> bool = $carries;
                    sources[0][lane] = $value;
                    lanes | u64::from(carries(a, b, c)) << lane
                })
            },
            propagation: Propagation::$propagation,
        }
    };
}

macro_rules! double {
    (|$a:pat_param, $b:pat_param, $c:pat_param| $value:expr) => {
        rule!(Anywhere, |a, b, c| {
            let [$a, $b, $c] = [a, b, c].map(f64::from_bits);
            f64::to_bits($value)
        })
    };
}

fn low(value: u64) -> u64 {
    value & 0xffff_ffff
}

fn signed(value: u64) -> i64 {
    (value as i32).into()
}

fn find(name: &str) -> Option<Rule> {
    Some(match name {
        "add_co_u32" | "addc_co_u32" => {
            rule!(Anywhere, |a, b, c| low(a) + low(b) + low(c), |a, b, c| (low(a)
                + low(b)
                + low(c))
                >> 32
                != 0)
        }
        "sub_co_u32" | "subb_co_u32" => {
            rule!(Anywhere, |a, b, c| a.wrapping_sub(low(b) + low(c)), |a, b, c| low(b) + low(c)
                > low(a))
        }
        "subrev_co_u32" | "subbrev_co_u32" => {
            rule!(Anywhere, |a, b, c| b.wrapping_sub(low(a) + low(c)), |a, b, c| low(a) + low(c)
                > low(b))
        }
        "mad_u64_u32" | "mad_co_u64_u32" => {
            rule!(Upward, |a, b, c| (low(a) * low(b)).wrapping_add(c), |a, b, c| (low(a) * low(b))
                .overflowing_add(c)
                .1)
        }
        "mad_i64_i32" | "mad_co_i64_i32" => {
            rule!(Upward, |a, b, c| ((signed(a) * signed(b)) as u64).wrapping_add(c), |a, b, c| {
                i128::from(signed(a) * signed(b)) + i128::from(c as i64) < 0
            })
        }
        "lshl_add_u64" => rule!(Upward, |a, b, c| (a << (b & 7)).wrapping_add(c)),
        "add_u64" => rule!(Upward, |a, b, _| a.wrapping_add(b)),
        "sub_u64" => rule!(Upward, |a, b, _| a.wrapping_sub(b)),
        "mul_u64" => rule!(Upward, |a, b, _| a.wrapping_mul(b)),
        "min_u64" => rule!(Anywhere, |a, b, _| a.min(b)),
        "max_u64" => rule!(Anywhere, |a, b, _| a.max(b)),
        "min_i64" => rule!(Anywhere, |a, b, _| (a as i64).min(b as i64) as u64),
        "max_i64" => rule!(Anywhere, |a, b, _| (a as i64).max(b as i64) as u64),
        "lshlrev_b64" => rule!(Upward, |a, b, _| b << (a & 63)),
        "lshrrev_b64" => rule!(Anywhere, |a, b, _| b >> (a & 63)),
        "ashrrev_i64" => rule!(Anywhere, |a, b, _| (b as i64 >> (a & 63)) as u64),

        // Nothing is scaled, because the last step of a division computes the quotient afresh.
        "div_scale_f32" | "div_scale_f64" => rule!(Anywhere, |a, _, _| a),
        "div_fixup_f64" => double!(|_, b, c| c / b),
        "add_f64" => double!(|a, b, _| a + b),
        "mul_f64" => double!(|a, b, _| a * b),
        "fma_f64" | "fmac_f64" | "div_fmas_f64" => double!(|a, b, c| a.mul_add(b, c)),
        "min_f64" => double!(|a, b, _| min(a, b)),
        "max_f64" => double!(|a, b, _| max(a, b)),
        "minimum_f64" => double!(|a, b, _| minimum(a, b)),
        "maximum_f64" => double!(|a, b, _| maximum(a, b)),
        "rcp_f64" => double!(|a, _, _| a.recip()),
        "sqrt_f64" => double!(|a, _, _| a.sqrt()),
        "rsq_f64" => double!(|a, _, _| a.sqrt().recip()),
        "trunc_f64" => double!(|a, _, _| a.trunc()),
        "floor_f64" => double!(|a, _, _| a.floor()),
        "ceil_f64" => double!(|a, _, _| a.ceil()),
        "rndne_f64" => double!(|a, _, _| a.round_ties_even()),
        "fract_f64" => double!(|a, _, _| fraction(a, 1f64.next_down())),
        "ldexp_f64" => double!(|a, b, _| scale(a, b.to_bits() as i32)),
        "frexp_mant_f64" => double!(|a, _, _| scale(a, -exponent(a))),
        "frexp_exp_i32_f64" => rule!(Anywhere, |a, _, _| exponent(f64::from_bits(a)) as u64),
        "cvt_f64_i32" => rule!(Anywhere, |a, _, _| f64::from(a as i32).to_bits()),
        "cvt_f64_u32" => rule!(Anywhere, |a, _, _| f64::from(a as u32).to_bits()),
        "cvt_f64_f32" => rule!(Anywhere, |a, _, _| f64::from(f32::from_bits(a as u32)).to_bits()),
        "cvt_f32_f64" => rule!(Anywhere, |a, _, _| (f64::from_bits(a) as f32).to_bits().into()),
        "cvt_i32_f64" => rule!(Anywhere, |a, _, _| f64::from_bits(a) as i32 as u64),
        "cvt_u32_f64" => rule!(Anywhere, |a, _, _| (f64::from_bits(a) as u32).into()),
        _ => return None,
    })
}

pub fn has_rule(name: &str) -> bool {
    find(name).is_some()
}

pub fn decode(name: &str, operands: &mut Operands) -> Option<Wide> {
    let rule = find(name)?;
    let (result_type, source_type) = (operands.opcode.result, operands.opcode.source);
    let result = operands.vector_result(0).filter(|result| result.count <= 2)?;
    let has_carry = operands.has_carry_out();
    let carry = if has_carry {
        Some(operands.scalar_result(1).filter(|carry| carry.count <= 2)?)
    } else {
        None
    };
    let first = 1 + usize::from(has_carry);
    let mut sources = SmallVec::new();
    for position in 0..operands.count().checked_sub(first).filter(|&count| count <= 3)? {
        let mut source = |kind| Source::decode(operands, first + position, position, kind, 0);
        sources.push(match position {
            2 if name.ends_with("_co_u32") => {
                Source::lane_bit(operands.uniform(first + 2, Type::DOUBLE_WORD)?)
            }
            2 if name.starts_with("mad") => source(result_type)?,
            1 if name.starts_with("ldexp") => source(Type::WORD)?,
            _ => source(source_type)?,
        });
    }
    if name == "fmac_f64" && sources.len() == 2 {
        sources.push(Source::decode(operands, 0, 2, source_type, 0)?);
    }
    if operands.text.contains("dst_sel:DWORD") {
        operands.take("dst_sel");
        operands.take("dst_unused");
    }
    Some(Wide { rule, sources, result, carry })
}

impl Wide {
    pub fn reads_as_number(&self, slot: usize) -> bool {
        self.sources.iter().any(|source| source.reads_as_number(slot))
    }

    pub fn note_implicit(&self, implicit: &mut Implicit) {
        self.sources.iter().for_each(|source| implicit.read(source.input));
    }

    pub fn execute(&self, registers: &mut RegisterFile, stand_ins: StandIns) {
        let exec = registers.exec();
        let unknown = self
            .sources
            .iter()
            .map(|source| source.unknown(registers, 0))
            .find(|unknown| unknown.covers(exec.possible()));
        if let Some(unknown) = unknown.filter(|_| stand_ins == StandIns::Dropped) {
            registers.forget(self.result, unknown.taint, exec.possible());
            return self.set_carry(
                registers,
                0,
                UnknownHalves { taint: unknown.taint.without_bits(), ..unknown },
            );
        }
        let mut values = [[0; 64]; 3];
        let mut unknowns = [UnknownHalves::default(); 2];
        for (values, source) in values.iter_mut().zip(&self.sources) {
            let (fetched, [low, high]) = source.fetch_wide(registers);
            *values = fetched;
            unknowns = [unknowns[0].or(low), unknowns[1].or(low).or(high)];
        }
        let carries = (self.rule.apply)(&mut values);
        for (word, register) in self.result.iter().enumerate() {
            let unknown =
                unknowns[if self.rule.propagation == Propagation::Upward { word } else { 1 }];
            registers.set_vector(
                register,
                &Vector { bits: values[0].map(|value| (value >> (32 * word)) as u32), unknown },
                exec,
            );
        }
        self.set_carry(registers, carries, unknowns[1]);
    }

    fn set_carry(&self, registers: &mut RegisterFile, carries: u64, unknown: UnknownHalves) {
        if let Some(carry) = self.carry {
            registers.set_lane_mask(
                carry,
                Scalar64 { bits: carries, unknown: unknown.lanes(), taint: unknown.taint },
            );
        }
    }
}
