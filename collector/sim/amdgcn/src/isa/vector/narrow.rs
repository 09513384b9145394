//! Conversions to and from floats of 8 and 4 bits, and dot products of 16-bit ones.
//!
//! A result that is too large is infinite or no number, as it is unless `FP16_OVFL` is set.

use trace_device::float::{self, Format, Rounded, Rounding, bf16_to_f32, f16_to_f32};

use super::alu::Alu;
use super::decode::Issued;
use super::destination::{Destination, UnusedBits};
use super::rule::Propagation::Anywhere;
use super::rule::{Rule, rule};
use super::source::{Field, Source};
use crate::arch::registers::{Input, RegisterRange};
use crate::isa::operands::{Class, Operands, Type};
use crate::state::value::PerLane;

const SINGLE: Type = Type { class: Class::Float, bits: 32 };
/// A rule's table has four bits for each of two of these, and then its count of values.
const FORMATS: [&str; 8] = ["f32", "f16", "bf16", "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "e2m1"];

fn format_of(number: u32) -> &'static Format {
    float::named(FORMATS[number as usize % FORMATS.len()]).expect("each is a format")
}

/// The values lie in the first source, unless they are two of `f32`. The third is the scale, of
/// which only the exponent counts.
fn convert([a, b, scales]: [&PerLane; 3], table: u32, result: &mut PerLane) {
    let (from, to, count) = (format_of(table), format_of(table >> 4), table >> 8);
    for (lane, result) in result.iter_mut().enumerate() {
        let scale = float::decode_scale((scales[lane] >> 23) as u8);
        let both = u64::from(a[lane]) | u64::from(b[lane]) << 32;
        *result = (0..count).fold(0, |packed, index| {
            let value = from.decode(both >> (index * from.container));
            let value = if to.container > from.container { value * scale } else { value / scale };
            let bits = to.encode(Rounded::exact(value), Rounding::NearestEven);
            packed | (bits as u32) << (index * to.container)
        });
    }
}

/// Such as `cvt_f32_fp8`, `cvt_pk_bf8_f32` or `cvt_scalef32_pk_f16_fp4`.
pub fn decode_conversion(name: &str, operands: &mut Operands) -> Option<Issued> {
    let name = name.strip_prefix("cvt_")?;
    let unscaled = name.trim_start_matches("scalef32_");
    let types = unscaled.trim_start_matches("pk_");
    let (is_scaled, count) = (unscaled != name, if types == unscaled { 1 } else { 2 });
    let (to, from) = types.split_once('_')?;
    let [to, from] = [to, from].map(|it| operands.target.float_format(it));
    let (to, from) = (to?, from?);
    let [result_bits, source_bits] = [to, from].map(|it| (count * it.container) as u8);
    // A lone `f16` has rules of its own for the other half.
    if to.container.min(from.container) > 8 || count == 1 && result_bits != 32 {
        return None;
    }
    let values = if source_bits == 64 { 2 } else { 1 };
    (operands.count() == 1 + values + usize::from(is_scaled)).then_some(())?;
    let select = operands.take_bits("op_sel").unwrap_or(0);
    let one = Source::plain(Input::Constant(1f32.to_bits().into()));
    let mut sources = [one; 3];
    for (position, source) in sources.iter_mut().enumerate().take(values) {
        let kind = if from.container == 32 { SINGLE } else { Type::WORD };
        *source = Source::decode(operands, 1 + position, position, kind, 0)?;
    }
    if is_scaled {
        sources[2] = Source::decode(operands, 1 + values, values, SINGLE, 0)?;
    }
    if source_bits < 32 {
        let part = operands.take_number("byte_sel").map_or(select, |byte| byte as u8);
        let shift = sources[0].field.shift + part % (32 / source_bits) * source_bits;
        sources[0].field = Field { shift, bits: source_bits };
        (shift + source_bits <= 32).then_some(())?;
    }
    let registers = operands.vector_result(0)?;
    (registers.count == u16::from(result_bits.div_ceil(32))).then_some(())?;
    let number = |format| FORMATS.iter().position(|it| float::named(it) == Some(format));
    let formats = (number(from)? | number(to)? << 4) as u32;
    let alu = |sources: [Source; 3], word: u16, count: u32| {
        let register = Input::Vectors(RegisterRange::new(registers.first + word, 1));
        let rule = Rule { apply: convert, propagation: Anywhere };
        let alu = Alu::new(rule, sources.into(), Destination::whole(register));
        Alu { table: formats | count << 8, ..alu }
    };
    if result_bits == 64 {
        return Some(Issued::Pair(Box::new([0, 1].map(|word| {
            let mut sources = sources;
            let bits = source_bits / 2;
            sources[0].field = Field { shift: sources[0].field.shift + word * bits, bits };
            alu(sources, word.into(), 1)
        }))));
    }
    let mut alu = alu(sources, 0, count);
    if result_bits < 32 {
        let part =
            if result_bits == 8 { select >> 2 & 3 } else { select >> (operands.count() - 1) & 1 };
        let part = operands.operand(0)?.half.unwrap_or(part);
        alu.destination.field = Field { shift: part * result_bits, bits: result_bits };
        alu.destination.unused = UnusedBits::Kept;
    }
    Some(Issued::Single(Box::new(alu)))
}

fn dot(a: u32, b: u32, sum: u32, widen: fn(u16) -> f32) -> f32 {
    let term = |shift: u32| f64::from(widen((a >> shift) as u16) * widen((b >> shift) as u16));
    (term(0) + term(16) + f64::from(f32::from_bits(sum))) as f32
}

/// `dot2_f32_f16`, and its forms for `bf16` and those that add to their result.
pub fn decode_dot(name: &str, operands: &mut Operands) -> Option<Alu> {
    let rule = match name.split_once('_')?.1 {
        "f32_f16" => rule!(Anywhere, u32, |a, b, c| dot(a, b, c, f16_to_f32)),
        "f32_bf16" => rule!(Anywhere, u32, |a, b, c| dot(a, b, c, bf16_to_f32)),
        _ => return None,
    };
    // Which halves a small constant or a sign changes depends on the encoding.
    let factor = |index| {
        operands.operand(index).filter(|it| !it.abs && !it.neg)?;
        let input = operands.input(index, Type::WORD)?;
        let is_literal = operands.integer(index).is_some_and(|it| it > 64);
        (is_literal || !matches!(input, Input::Constant(_))).then_some(Source::plain(input))
    };
    let [a, b] = [factor(1)?, factor(2)?];
    let sum = Source::decode(operands, if operands.count() > 3 { 3 } else { 0 }, 2, SINGLE, 0)?;
    let result = operands.vector_result(0).filter(|result| result.count == 1)?;
    Some(Alu::new(rule, [a, b, sum].into(), Destination::whole(Input::Vectors(result))))
}
