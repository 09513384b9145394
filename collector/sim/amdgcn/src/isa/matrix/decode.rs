//! Reads a product's shape and types from its name, and the rest from its modifiers. A form that
//! is not understood in full has no values.

use trace_device::float;
use trace_device::matrix::Element;

use super::layout::{Depth, Layout, Shape};
use super::{Factor, Field, Sum, Values};
use crate::arch::opcodes::Trait;
use crate::arch::registers::{Input, RegisterRange};
use crate::isa::operands::Operands;

/// The formats that `cbsz` and `blgp` choose for `f8f6f4`, with their bits.
const MIXED_FORMATS: [(&str, usize); 5] =
    [("e4m3", 8), ("e5m2", 8), ("e2m3", 6), ("e3m2", 6), ("e2m1", 4)];

/// The parts of a name such as `mfma_f32_32x32x4_2b_bf16` or `mfma_f32_32x32x8bf16_1k`.
struct Name<'a> {
    result: &'a str,
    side: usize,
    depth: usize,
    /// The types of A and B.
    factors: [&'a str; 2],
}

impl<'a> Name<'a> {
    fn parse(operation: &'a str) -> Option<Self> {
        let (before, rest) = operation.split_once('x')?;
        let mut words = before.rsplit('_');
        let (rows, result) = (words.next()?, words.next()?);
        let (_, rest) = rest.split_once('x').filter(|(columns, _)| *columns == rows)?;
        let (depth, types) = rest.split_at(rest.find(|it: char| !it.is_ascii_digit())?);
        let mut types = types.split('_').filter(|it| it.starts_with(char::is_alphabetic));
        let a = types.next()?;
        let factors = [a, types.next().unwrap_or(a)];
        Some(Self { result, side: rows.parse().ok()?, depth: depth.parse().ok()?, factors })
    }
}

fn element(name: &str, is_signed: bool, operands: &Operands) -> Option<Element> {
    let integer = if is_signed { Element::Signed } else { Element::Unsigned };
    Some(match name {
        "i32" => Element::Signed(32),
        "i8" => Element::Signed(8),
        "iu8" => integer(8),
        "iu4" => integer(4),
        "xf32" => Element::Float(float::named("tf32")?),
        _ => Element::Float(operands.target.float_format(name)?),
    })
}

/// A modifier that is 0 if it is not there.
fn number(operands: &mut Operands, name: &str) -> usize {
    operands.take_number(name).unwrap_or(0) as usize
}

pub fn decode(operands: &mut Operands) -> Option<Values> {
    let (opcode, target) = (operands.opcode, operands.target);
    let name = Name::parse(opcode.operation)?;
    let layout = match target.generation {
        9 => Layout::Cdna,
        11 => Layout::Rdna3,
        _ => Layout::Rdna4,
    };
    let (is_sparse, is_mixed) = (opcode.is(Trait::Sparse), opcode.is(Trait::MixedFormats));
    if target.features.is_cdna5 && (is_sparse || is_mixed) {
        return None;
    }
    let lanes = target.lanes as usize;
    // `bf16f32` adds a matrix of `f32`, and gives one of `bf16`.
    let types = name.result.strip_suffix("f32").filter(|it| !it.is_empty());
    let [result, addend] = types.map_or([name.result; 2], |result| [result, "f32"]);
    let result = sum(operands, 0, result, layout)?;
    let addend = if is_sparse { result } else { sum(operands, 3, addend, layout)? };
    let registers = operands.vectors(0)?;
    let elements = 32 * usize::from(registers.count) * lanes / result.pitch;
    let shape = Shape { layout, lanes, blocks: elements / name.side.pow(2), side: name.side };
    let fills_registers = |sum: Sum| match sum.input {
        Input::Vectors(range) => 32 * usize::from(range.count) * lanes == elements * sum.pitch,
        input => matches!(input, Input::Constant(_)),
    };
    let has_room = (1..=lanes / name.side).contains(&shape.blocks);
    if !has_room || !elements.is_multiple_of(name.side.pow(2)) || !fills_registers(addend) {
        return None;
    }

    let [cbsz, abid, blgp] = ["cbsz", "abid", "blgp"].map(|it| number(operands, it));
    let has_signs = name.factors[0].starts_with("iu");
    let signs = if has_signs { operands.take_bits("neg_lo").unwrap_or(0) } else { 0 };
    let factor = |index: usize| {
        let (element, pitch) = if is_mixed {
            let &(format, pitch) = MIXED_FORMATS.get([cbsz, blgp][index])?;
            (Element::Float(float::named(format)?), pitch)
        } else {
            let element = element(name.factors[index], signs >> index & 1 == 1, operands)?;
            (element, element.bits() as usize)
        };
        let count = if is_sparse && index == 0 { name.depth / 2 } else { name.depth };
        let items = (count / shape.sharers()).max(32 / pitch);
        let registers = operands.vectors(1 + index)?;
        let run = if is_mixed && pitch == 8 { items / 2 } else { items };
        let factor = Factor { registers, element, pitch, depth: Depth { count, run } };
        (items * pitch <= 32 * usize::from(registers.count)).then_some(factor)
    };
    let [a, b] = [factor(0)?, factor(1)?];
    let mut values = Values {
        shape,
        factors: [a, b],
        addend,
        result,
        registers,
        broadcast: (0, 0),
        pattern: 0,
        positions: None,
        scales: None,
        negations: 0,
        saturates: operands.take_flag("clamp"),
    };
    if is_sparse {
        // The wider forms of gfx950 deal B out in another way.
        let is_known = layout != Layout::Cdna || b.registers.count <= 4;
        let key = number(operands, "index_key") + if cbsz == 0 { abid } else { 0 };
        let bits = 2 * a.depth.run;
        let shift = key % (32 / bits).max(1) * bits;
        values.positions =
            Some(Field { register: single(operands, 3)?, shift }).filter(|_| is_known);
        values.positions?;
    } else if is_mixed && operands.count() > 4 {
        values.scales = Some(scales(operands)?);
    } else if opcode.is(Trait::Dgemm) {
        values.negations = operands.take_bits("neg").unwrap_or(0);
        (cbsz | abid | blgp == 0).then_some(())?;
    } else if !is_mixed {
        (cbsz <= shape.blocks.ilog2() as usize && abid < 1 << cbsz && blgp < 8).then_some(())?;
        values.broadcast = (cbsz, abid);
        values.pattern = blgp;
    }
    if layout == Layout::Rdna3 && result.element.bits() == 16 {
        let shift = 16 * usize::from(operands.take_bits("op_sel").unwrap_or(0) >> 2 & 1);
        values.result.shift = shift;
        values.addend.shift = shift;
    }
    // These are only hints.
    operands.take_flag("matrix_a_reuse");
    operands.take_flag("matrix_b_reuse");
    operands.has_no_other_modifiers().then_some(values)
}

fn sum(operands: &Operands, index: usize, name: &str, layout: Layout) -> Option<Sum> {
    let element = element(name, true, operands)?;
    let pitch = if layout == Layout::Rdna3 { 32 } else { element.bits() as usize };
    let input = operands.input(index, crate::isa::operands::Type::parse(name)?)?;
    Some(Sum { input, element, pitch, shift: 0 })
}

fn single(operands: &Operands, index: usize) -> Option<RegisterRange> {
    operands.vectors(index).filter(|registers| registers.count == 1)
}

/// `op_sel` and `op_sel_hi` choose a byte of each scale's register.
fn scales(operands: &mut Operands) -> Option<[Field; 2]> {
    let low = operands.take_bits("op_sel").unwrap_or(0);
    let high = operands.take_bits("op_sel_hi").unwrap_or(0);
    let field = |index: usize| {
        let byte = low >> index & 1 | (high >> index & 1) << 1;
        Some(Field { register: single(operands, 4 + index)?, shift: 8 * usize::from(byte) })
    };
    Some([field(0)?, field(1)?])
}
