//! Vector arithmetic on 64-bit values, and the operations with a carry.

use smallvec::SmallVec;

use super::operands::{Class, Type};
use super::vector::{Source, exponent, scale};
use super::{Decoded, Op, Operands};
use crate::machine::registers::{Doubt, Registers, Row};
use crate::machine::{Mask, Wave, Workgroup};

type Values = [u64; 64];

#[derive(Clone, Copy)]
struct Rule {
    /// Replaces the first source with the result, and returns the lanes that carry.
    apply: fn(&mut [Values; 3]) -> u64,
    /// The low word depends on low words alone. Compilers leave junk in the high ones when they
    /// need no more.
    upward: bool,
}

pub struct Wide {
    rule: Rule,
    sources: SmallVec<[Source; 3]>,
    result: Registers,
    carry: Option<Registers>,
}

macro_rules! rule {
    ($upward:expr, |$a:pat_param, $b:pat_param, $c:pat_param| $value:expr, $carry:expr) => {
        Rule {
            apply: |sources| {
                (0..64).fold(0, |carries, lane| {
                    let $a = sources[0][lane];
                    let $b = sources[1][lane];
                    let $c = sources[2][lane];
                    sources[0][lane] = $value;
                    carries | u64::from($carry) << lane
                })
            },
            upward: $upward,
        }
    };
}

macro_rules! double {
    (|$a:pat_param, $b:pat_param, $c:pat_param| $value:expr) => {
        rule!(
            false,
            |a, b, c| {
                let [$a, $b, $c] = [a, b, c].map(f64::from_bits);
                f64::to_bits($value)
            },
            false
        )
    };
}

fn low(value: u64) -> u64 {
    value & 0xffff_ffff
}

fn signed(value: u64) -> i64 {
    (value as i32).into()
}

#[rustfmt::skip]
fn find(name: &str) -> Option<Rule> {
    Some(match name {
        "add_co_u32" | "addc_co_u32" => rule!(false, |a, b, c| low(a) + low(b) + low(c), (low(a) + low(b) + low(c)) >> 32 != 0),
        "sub_co_u32" | "subb_co_u32" => rule!(false, |a, b, c| a.wrapping_sub(low(b) + low(c)), low(b) + low(c) > low(a)),
        "subrev_co_u32" | "subbrev_co_u32" => rule!(false, |a, b, c| b.wrapping_sub(low(a) + low(c)), low(a) + low(c) > low(b)),
        "mad_u64_u32" | "mad_co_u64_u32" =>
            rule!(true, |a, b, c| (low(a) * low(b)).wrapping_add(c), (low(a) * low(b)).overflowing_add(c).1),
        "mad_i64_i32" | "mad_co_i64_i32" => rule!(true, |a, b, c| ((signed(a) * signed(b)) as u64).wrapping_add(c),
            i128::from(signed(a) * signed(b)) + i128::from(c as i64) < 0),
        "lshl_add_u64" => rule!(true, |a, b, c| (a << (b & 7)).wrapping_add(c), false),
        "add_u64" => rule!(true, |a, b, _| a.wrapping_add(b), false),
        "sub_u64" => rule!(true, |a, b, _| a.wrapping_sub(b), false),
        "mul_u64" => rule!(true, |a, b, _| a.wrapping_mul(b), false),
        "lshlrev_b64" => rule!(true, |a, b, _| b << (a & 63), false),
        "lshrrev_b64" => rule!(false, |a, b, _| b >> (a & 63), false),
        "ashrrev_i64" => rule!(false, |a, b, _| (b as i64 >> (a & 63)) as u64, false),

        // Nothing is scaled, because the last step of a division computes the quotient afresh.
        "div_scale_f32" | "div_scale_f64" => rule!(false, |a, _, _| a, false),
        "div_fixup_f64" => double!(|_, b, c| c / b),
        "add_f64" => double!(|a, b, _| a + b),
        "mul_f64" => double!(|a, b, _| a * b),
        "fma_f64" | "fmac_f64" | "div_fmas_f64" => double!(|a, b, c| a.mul_add(b, c)),
        "min_f64" => double!(|a, b, _| a.min(b)),
        "max_f64" => double!(|a, b, _| a.max(b)),
        "minimum_f64" => double!(|a, b, _| if a.is_nan() || b.is_nan() { f64::NAN } else { a.min(b) }),
        "maximum_f64" => double!(|a, b, _| if a.is_nan() || b.is_nan() { f64::NAN } else { a.max(b) }),
        "rcp_f64" => double!(|a, _, _| a.recip()),
        "sqrt_f64" => double!(|a, _, _| a.sqrt()),
        "rsq_f64" => double!(|a, _, _| a.sqrt().recip()),
        "trunc_f64" => double!(|a, _, _| a.trunc()),
        "floor_f64" => double!(|a, _, _| a.floor()),
        "ceil_f64" => double!(|a, _, _| a.ceil()),
        "rndne_f64" => double!(|a, _, _| a.round_ties_even()),
        "fract_f64" => double!(|a, _, _| a - a.floor()),
        "ldexp_f64" => double!(|a, b, _| scale(a, b.to_bits() as i32)),
        "frexp_mant_f64" => double!(|a, _, _| scale(a, -exponent(a))),
        "frexp_exp_i32_f64" => rule!(false, |a, _, _| exponent(f64::from_bits(a)) as u64, false),
        "cvt_f64_i32" => rule!(false, |a, _, _| f64::from(a as i32).to_bits(), false),
        "cvt_f64_u32" => rule!(false, |a, _, _| f64::from(a as u32).to_bits(), false),
        "cvt_f64_f32" => rule!(false, |a, _, _| f64::from(f32::from_bits(a as u32)).to_bits(), false),
        "cvt_f32_f64" => rule!(false, |a, _, _| (f64::from_bits(a) as f32).to_bits().into(), false),
        "cvt_i32_f64" => rule!(false, |a, _, _| f64::from_bits(a) as i32 as u64, false),
        "cvt_u32_f64" => rule!(false, |a, _, _| (f64::from_bits(a) as u32).into(), false),
        _ => return None,
    })
}

pub fn decode(name: &str, operands: &mut Operands) -> Decoded {
    let rule = find(name)?;
    let (result_type, source_type) = Type::of(name);
    let result = operands.vector_result(0).filter(|result| result.count <= 2)?;
    let has_carry = name.contains("_co_")
        || name.starts_with("div_scale")
        || name.starts_with("mad") && operands.count() == 5;
    let carry = if has_carry {
        Some(operands.scalar_result(1).filter(|carry| carry.count <= 2)?)
    } else {
        None
    };
    let first = 1 + usize::from(has_carry);
    let mut sources = SmallVec::new();
    for position in 0..operands.count().checked_sub(first).filter(|&count| count <= 3)? {
        let mut source = |kind| Source::decode(operands, first + position, position, kind, false);
        sources.push(match position {
            2 if name.ends_with("_co_u32") => Source::lane_bit(
                operands.uniform(first + 2, Type { class: Class::Unsigned, bits: 64 })?,
            ),
            2 if name.starts_with("mad") => source(result_type)?,
            1 if name.starts_with("ldexp") => source(Type::WORD)?,
            _ => source(source_type)?,
        });
    }
    if name == "fmac_f64" && sources.len() == 2 {
        sources.push(Source::decode(operands, 0, 2, source_type, false)?);
    }
    if operands.text.contains("dst_sel:DWORD") {
        _ = (operands.take("dst_sel"), operands.take("dst_unused"));
    }
    Some(Op::Wide(Box::new(Wide { rule, sources, result, carry })))
}

impl Wide {
    pub fn execute(&self, group: &Workgroup, wave: &mut Wave) {
        let exec = wave.exec();
        let unknown = self
            .sources
            .iter()
            .map(|source| source.doubt(wave, 0))
            .find(|doubt| doubt.covers(exec.possible()));
        if let Some(doubt) = unknown.filter(|_| !group.stand_ins) {
            wave.forget(self.result, doubt.taint, exec.possible());
            return self.set_carry(wave, 0, Doubt { taint: doubt.taint.without_bits(), ..doubt });
        }
        let mut values = [[0; 64]; 3];
        let mut doubts = [Doubt::default(); 2];
        for (values, source) in values.iter_mut().zip(&self.sources) {
            let [low, high];
            (*values, [low, high]) = source.fetch_wide(wave);
            doubts = [doubts[0].or(low), doubts[1].or(low).or(high)];
        }
        let carries = (self.rule.apply)(&mut values);
        for (word, register) in self.result.iter().enumerate() {
            let doubt = doubts[if self.rule.upward { word } else { 1 }];
            wave.set_vector(
                register,
                &Row { bits: values[0].map(|value| (value >> (32 * word)) as u32), doubt },
                exec,
            );
        }
        self.set_carry(wave, carries, doubts[1]);
    }

    fn set_carry(&self, wave: &mut Wave, carries: u64, doubt: Doubt) {
        if let Some(carry) = self.carry {
            wave.set_lane_mask(
                carry,
                Mask { bits: carries, unknown: doubt.lanes(), taint: doubt.taint },
            );
        }
    }
}
