//! Reads a product's shape and types from its name, and the rest from its modifiers. A form that
//! is not understood in full has no values.

use trace_device::float;
use trace_device::matrix::Element;

use super::layout::{Depth, Layout, Shape};
use super::scales::Scales;
use super::{Factor, Positions, Sum, Values};
use crate::arch::opcodes::Trait;
use crate::arch::registers::{Input, RegisterRange};
use crate::isa::operands::Operands;

/// As gfx1250 names the next.
const FORMAT_NAMES: [&str; 5] = ["FP8", "BF8", "FP6", "BF6", "FP4"];
/// The formats that `cbsz` and `blgp` choose for `f8f6f4`, with their bits.
const MIXED_FORMATS: [(&str, usize); 5] =
    [("e4m3", 8), ("e5m2", 8), ("e2m3", 6), ("e3m2", 6), ("e2m1", 4)];

/// The parts of a name such as `mfma_f32_32x32x4_2b_bf16` or `mfma_f32_32x32x8bf16_1k`.
struct Name<'a> {
    result: &'a str,
    side: usize,
    /// So many square products, one below the other, share B.
    stack: usize,
    depth: usize,
    /// The types of A and B.
    factors: [&'a str; 2],
}

impl<'a> Name<'a> {
    fn parse(operation: &'a str) -> Option<Self> {
        let (before, rest) = operation.split_once('x')?;
        let mut words = before.rsplit('_');
        let (rows, result) = (words.next()?, words.next()?);
        let (side, rest) = rest.split_once('x')?;
        let side = side.parse().ok()?;
        let stack = rows.parse::<usize>().ok()?.checked_div(side)?;
        let (depth, types) = rest.split_at(rest.find(|it: char| !it.is_ascii_digit())?);
        let mut types = types.split('_').filter(|it| it.starts_with(char::is_alphabetic));
        let a = types.next()?;
        let factors = [a, types.next().unwrap_or(a)];
        Some(Self { result, side, stack, depth: depth.parse().ok()?, factors })
    }
}

fn element(name: &str, is_signed: bool, operands: &Operands) -> Option<Element> {
    let integer = if is_signed { Element::Signed } else { Element::Unsigned };
    Some(match name {
        "i32" => Element::Signed(32),
        "i8" => Element::Signed(8),
        "iu8" => integer(8),
        "iu4" => integer(4),
        "f4" => Element::Float(float::named("e2m1")?),
        "xf32" => Element::Float(float::named("tf32")?),
        _ => Element::Float(operands.target.float_format(name)?),
    })
}

/// A modifier that is 0 if it is not there.
fn number(operands: &mut Operands, name: &str) -> usize {
    operands.take_number(name).unwrap_or(0) as usize
}

/// Likewise, and its value may be a word that ends with one of `names`.
pub(super) fn choice(operands: &mut Operands, modifier: &str, names: &[&str]) -> Option<usize> {
    let number = number(operands, modifier);
    let named = |word: &str| names.iter().position(|name| word.ends_with(name));
    operands.take(modifier).map_or(Some(number), named).filter(|&it| it < names.len())
}

/// Each of the square products that the instruction makes.
pub fn decode(operands: &Operands) -> Option<Vec<Values>> {
    let name = Name::parse(operands.opcode.operation)?;
    (0..name.stack).map(|level| square(&name, level as u16, &mut operands.clone())).collect()
}

/// So many neighbours of a row of A or a column of B lie side by side among the `items` of a lane.
fn run(name: &Name, operands: &Operands, items: usize, pitch: usize) -> usize {
    let is_wide = match operands.target.generation {
        9 => items * pitch > 128,
        _ => name.depth * pitch > 512,
    };
    match (operands.opcode.is(Trait::Sparse), operands.target.features.is_cdna5) {
        (true, _) if is_wide => items / 2,
        (false, _) if operands.opcode.is(Trait::MixedFormats) && pitch == 8 => 16,
        (false, true) if operands.opcode.is(Trait::MixedFormats) => 32,
        _ => items,
    }
}

fn square(name: &Name, level: u16, operands: &mut Operands) -> Option<Values> {
    let (opcode, target) = (operands.opcode, operands.target);
    let own = |all: RegisterRange| {
        let count = all.count / name.stack as u16;
        RegisterRange::new(all.first + level * count, count)
    };
    let layout = match target.generation {
        9 => Layout::Cdna,
        11 => Layout::Rdna3,
        _ => Layout::Rdna4,
    };
    let (is_sparse, is_mixed) = (opcode.is(Trait::Sparse), opcode.is(Trait::MixedFormats));
    let lanes = target.lanes as usize;
    // `bf16f32` adds a matrix of `f32`, and gives one of `bf16`.
    let types = name.result.strip_suffix("f32").filter(|it| !it.is_empty());
    let [result, addend] = types.map_or([name.result; 2], |result| [result, "f32"]);
    let result = sum(operands, 0, result, layout)?;
    let mut addend = sum(operands, if is_sparse { 0 } else { 3 }, addend, layout)?;
    if let Input::Vectors(all) = &mut addend.input {
        *all = own(*all);
    }
    let mut registers = own(operands.vectors(0)?);
    if is_sparse {
        registers.count /= (addend.pitch / result.pitch) as u16;
    }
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
    let mut formats = [cbsz, blgp];
    if is_mixed && target.features.is_cdna5 {
        formats[0] = choice(operands, "matrix_a_fmt", &FORMAT_NAMES)?;
        formats[1] = choice(operands, "matrix_b_fmt", &FORMAT_NAMES)?;
    }
    let factor = |index: usize| {
        let (element, pitch) = if is_mixed && name.factors[0] != "f4" {
            let &(format, pitch) = MIXED_FORMATS.get(formats[index])?;
            (Element::Float(float::named(format)?), pitch)
        } else {
            let element = element(name.factors[index], signs >> index & 1 == 1, operands)?;
            (element, element.bits() as usize)
        };
        let count = if is_sparse && index == 0 { name.depth / 2 } else { name.depth };
        let items = (count / shape.sharers()).max(32 / pitch);
        let all = operands.vectors(1 + index)?;
        let registers = if index == 0 { own(all) } else { all };
        let run = run(name, operands, items, pitch);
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
        tables: Default::default(),
    };
    if is_sparse {
        let key = number(operands, "index_key") + if cbsz == 0 { abid } else { 0 };
        let run = (a.depth.count / shape.sharers()).max(a.depth.run);
        let registers = operands.vectors(3).filter(|it| 16 * usize::from(it.count) >= run)?;
        let shift = key % (16 / run).max(1) * 2 * run;
        values.positions = Some(Positions { registers, shift, depth: Depth { run, ..a.depth } });
    } else if is_mixed && operands.count() > 4 {
        values.scales = Some([Scales::decode(operands, 0)?, Scales::decode(operands, 1)?]);
        ["op_sel", "op_sel_hi"].iter().for_each(|it| _ = operands.take(it));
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
