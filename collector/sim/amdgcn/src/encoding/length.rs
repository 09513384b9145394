//! How long the assembler makes an instruction that is given as text.

use super::table::{Format, Kind, Operand, Row, Table};
use crate::arch::opcodes::{Family, Opcode, split_suffix};
use crate::arch::registers::VCC;
use crate::arch::target::Target;
use crate::code::{self, OperandKind, split_operands, split_word};

/// What decides the encoding of one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shape {
    Vector,
    Vcc,
    /// Another scalar register, or an inline constant.
    Scalar,
    /// A constant that takes this many bytes after the instruction.
    Literal(usize),
    /// It has `abs` or `neg`, which the short encodings lack.
    Modified,
}

/// Whether the assembler can give an instruction with no suffix this short encoding.
fn fits(row: &Row, operands: &[Shape]) -> bool {
    let fits = |(operand, shape): (&Operand, &Shape)| match *operand {
        Operand::Field(field) if field.kind == Kind::Vector => *shape == Shape::Vector,
        Operand::Named("vcc") => *shape == Shape::Vcc,
        _ => *shape != Shape::Modified,
    };
    // It may leave out a `vcc` that is implied.
    let stated = row
        .operands
        .iter()
        .filter(|it| operands.len() == row.operands.len() || !matches!(it, Operand::Named("vcc")));
    stated.zip(operands).all(fits)
}

fn shape(
    text: &str,
    opcode: &Opcode,
    constant: &dyn Fn(&str) -> Option<i64>,
    target: &Target,
) -> Shape {
    const FLOATS: [f64; 5] = [0.0, 0.5, 1.0, 2.0, 4.0];
    let is_wide = opcode.source.bits == 64;
    let Ok(operand) = code::Operand::parse(text, constant) else { return Shape::Scalar };
    let is_inline_float = |bits: i64| {
        let encoded = |float: f64| match opcode.source.bits {
            64 => float.to_bits() as i64,
            16 => trace_device::float::f32_to_f16(float as f32).into(),
            _ => (float as f32).to_bits().into(),
        };
        FLOATS[1..].iter().any(|&it| [it, -it].map(encoded).contains(&bits))
            || bits == encoded(0.159_154_943_091_895_32)
    };
    match operand.kind {
        _ if text.starts_with("lit64(") => Shape::Literal(8),
        _ if text.starts_with("lit(") => Shape::Literal(4),
        OperandKind::Integer(-16..=64) => Shape::Scalar,
        OperandKind::Integer(0xffff_fff0..=0xffff_ffff) if !is_wide => Shape::Scalar,
        OperandKind::Integer(bits) if is_inline_float(bits) => Shape::Scalar,
        OperandKind::Integer(-0x8000_0000..=0xffff_ffff) => Shape::Literal(4),
        OperandKind::Integer(_) => Shape::Literal(if target.features.is_cdna5 { 8 } else { 4 }),
        OperandKind::Float(value)
            if FLOATS.contains(&value.abs()) || value as f32 == 0.159_154_94 =>
        {
            Shape::Scalar
        }
        OperandKind::Other if text.contains("64") && text.contains('@') && is_wide => {
            Shape::Literal(8)
        }
        OperandKind::Other
            if text.starts_with("src_") || text.contains('(') && !text.starts_with('(') =>
        {
            Shape::Scalar
        }
        OperandKind::Float(_) | OperandKind::Other => Shape::Literal(4),
        _ if operand.neg || operand.abs => Shape::Modified,
        OperandKind::Vectors(_) => Shape::Vector,
        OperandKind::Scalars(range) if range.first == VCC => Shape::Vcc,
        _ => Shape::Scalar,
    }
}

/// The bytes of an instruction. `constant` gives the symbols that are numbers.
pub fn length(code: &str, constant: &dyn Fn(&str) -> Option<i64>, target: &Target) -> usize {
    let half = |text: &str| {
        let (mnemonic, rest) = split_word(text.trim());
        let opcode = Opcode::named(mnemonic);
        // The most common instructions need no look at their operands.
        if matches!(opcode.family, Family::Wait | Family::Barrier) {
            return (4, 0);
        }
        let (operands, modifiers) = match opcode.unit {
            "s" | "v" if opcode.family != Family::Matrix => split_operands(rest),
            _ => Default::default(),
        };
        let shapes = Vec::from_iter(operands.iter().map(|it| shape(it, opcode, constant, target)));
        let modifiers = Vec::from_iter(modifiers.iter().map(|it| it.0));
        parts(mnemonic, opcode, &shapes, &modifiers, target)
    };
    let (bytes, literal) =
        code.splitn(2, "::").map(half).fold((0, 0), |a, b| (a.0.max(b.0), a.1.max(b.1)));
    bytes + literal
}

/// The bytes of an instruction with these operands and modifiers, and those of its literal.
fn parts(
    mnemonic: &str,
    opcode: &Opcode,
    operands: &[Shape],
    modifiers: &[&str],
    target: &Target,
) -> (usize, usize) {
    let (_, suffix) = split_suffix(mnemonic);
    let has = |starts: &[&str]| modifiers.iter().any(|it| starts.iter().any(|s| it.starts_with(s)));
    let has_dpp = has(&["quad_perm", "row_", "wave_", "dpp8"]);
    let is_extended = has_dpp || suffix == "_sdwa" || has(&["dst_sel", "src0_sel", "src1_sel"]);
    let rows = || Table::of(target).named(opcode.mnemonic);
    let is_wanted = |row: &&Row| match row.format {
        Format::Vop1 | Format::Vop2 | Format::Vopc => {
            let is_plain = modifiers.is_empty() && fits(row, operands);
            !suffix.starts_with("_e64") && (suffix == "_e32" || is_extended || is_plain)
        }
        Format::Vopdx | Format::Vopdy => modifiers.is_empty() && fits(row, operands),
        _ => false,
    };
    let longest = || rows().max_by_key(|row| row.format.bytes(target));
    let row = rows().find(is_wanted).or_else(longest);
    // An alias of another generation's name has no row.
    let bytes = row.map(|row| row.format.bytes(target)).unwrap_or(match opcode.family {
        Family::Memory | Family::Cache | Family::Copy => Format::Global.bytes(target),
        Family::ScalarLoad | Family::ScalarWrite | Family::Matrix => 8,
        _ if opcode.unit == "ds" || suffix == "_e64" => 8,
        _ => 4,
    });
    let is_immediate = |row: &Row| matches!(row.format, Format::Sopk | Format::Sopp | Format::Smem);
    let takes_literals = match row {
        Some(row) => !is_immediate(row),
        None => matches!(opcode.family, Family::Scalar | Family::Vector | Family::Compare),
    };
    let literal = |shape: &Shape| if let Shape::Literal(bytes) = shape { *bytes } else { 0 };
    let stated = operands.iter().map(literal).max().filter(|_| takes_literals).unwrap_or(0);
    let has_fixed =
        |row: &Row| row.operands.iter().any(|it| matches!(it, Operand::Named("literal")));
    let fixed =
        if row.is_some_and(has_fixed) { usize::from(opcode.source.bits / 8).max(4) } else { 0 };
    (bytes + 4 * usize::from(is_extended), stated.max(fixed))
}
