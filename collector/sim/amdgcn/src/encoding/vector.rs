//! The vector ALU's formats, with their DPP and SDWA words.

use super::Bits;
use super::operands::{FIRST_VECTOR, Printer, Value};
use super::table::{Field, Format, Kind, Modifier, Operand, Row};
use crate::arch::opcodes::{Trait, split_suffix};

const SELECTORS: [&str; 7] = ["BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD"];
const UNUSED: [&str; 3] = ["UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE"];
const OUTPUT_SCALES: [&str; 4] = ["", " mul:2", " mul:4", " div:2"];
const MATRIX_FORMATS: [&str; 5] = ["FP8", "BF8", "FP6", "BF6", "FP4"];

/// A further word that the first source announces, and that holds that source.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extension {
    Sdwa,
    Dpp16,
    Dpp8 { fetches_inactive: bool },
}

pub fn single(printer: &mut Printer, row: &Row) -> Option<()> {
    let is_short = printer.bytes == 4;
    let first_source = if is_short { 0 } else { 32 };
    let generation = printer.target.generation;
    let has_source = row.fields().any(|it| (it.kind, it.bit) == (Kind::Source, first_source));
    let extension = match printer.bits.field(first_source, 9) {
        _ if !has_source || row.format == Format::Scaled || !is_short && generation < 11 => None,
        249 if generation < 11 => Some(Extension::Sdwa),
        250 => Some(Extension::Dpp16),
        code @ (233 | 234) if generation > 9 => {
            Some(Extension::Dpp8 { fetches_inactive: code == 234 })
        }
        _ => None,
    };
    let Some(extension) = extension else { return half(printer, row) };
    let word = Bits(printer.bits.0 >> (8 * printer.bytes));
    printer.bytes += 4;
    // From here on the first source is read as if it lay in its own field.
    let is_scalar = extension == Extension::Sdwa && word.has(23);
    let code = word.field(0, 8) + if is_scalar { 0 } else { FIRST_VECTOR };
    printer.bits.0 = printer.bits.0 & !(0x1ff << first_source) | u128::from(code) << first_source;
    printer.start(split_suffix(row.mnemonic).0);
    printer.append(match (extension, row.format) {
        (Extension::Sdwa, _) => "_sdwa",
        (_, Format::Vopc) => "",
        _ if is_short => "_dpp",
        _ => "_e64_dpp",
    });
    for operand in &row.operands {
        match *operand {
            Operand::Field(field) if is_short => {
                printer.value(extended(printer.read(field), field, extension, word))?
            }
            _ if extension == Extension::Sdwa && row.format == Format::Vopc && word.has(15) => {
                printer.value(Value::new(word.field(8, 7), printer.mask_width()))?
            }
            _ => printer.operand(operand)?,
        }
    }
    modifiers(printer, row)?;
    match extension {
        Extension::Sdwa => sdwa(printer, row, word)?,
        Extension::Dpp16 => dpp(printer, word)?,
        Extension::Dpp8 { fetches_inactive } => {
            let lanes = Vec::from_iter((1..=8).map(|it| word.field(5 + 3 * it, 3).to_string()));
            printer.modifier(format_args!("dpp8:[{}]", lanes.join(",")));
            printer.number("fi", fetches_inactive);
        }
    }
    Some(())
}

pub fn dual(printer: &mut Printer, x: &Row, y: &Row) -> Option<()> {
    half(printer, x)?;
    half(printer, y)
}

fn half(printer: &mut Printer, row: &Row) -> Option<()> {
    printer.start(row.mnemonic);
    for (index, operand) in row.operands.iter().enumerate() {
        match *operand {
            Operand::Field(field)
                if row.opcode.is(Trait::MixedFormats) && matches!(index, 1 | 2) =>
            {
                let mut value = printer.read(field);
                value.width = matrix_width(printer.bits, row, index, value.width);
                printer.value(value)?
            }
            // These take a 64-bit literal, which no field announces.
            Operand::Named("literal") if row.opcode.source.bits == 64 => {
                printer.value(Value::new(254, 2))?
            }
            _ => printer.operand(operand)?,
        }
    }
    modifiers(printer, row)
}

/// The registers of source `index` of a product whose modifiers choose 8, 6 or 4 bits an element.
fn matrix_width(bits: Bits, row: &Row, index: usize, widest: u8) -> u8 {
    let names = if index == 1 { ["cbsz", "matrix_a_fmt"] } else { ["blgp", "matrix_b_fmt"] };
    match row.modifiers.iter().find(|it| names.contains(&it.0)) {
        Some((_, Modifier::Number(places))) => match gather(bits, places) {
            2 | 3 => widest / 4 * 3,
            4 => widest / 2,
            _ => widest,
        },
        _ => widest,
    }
}

/// An operand of a short encoding, with what the further word says of it.
fn extended(mut value: Value, field: Field, extension: Extension, word: Bits) -> Value {
    let source = match field.bit {
        0 => 0,
        9 => 1,
        _ => return value,
    };
    match extension {
        Extension::Sdwa => {
            [value.sext, value.neg, value.abs] = [19, 20, 21].map(|bit| word.has(bit + 8 * source));
            value.code -= if source == 1 && word.has(31) { FIRST_VECTOR } else { 0 };
        }
        Extension::Dpp16 => [value.neg, value.abs] = [20, 21].map(|bit| word.has(bit + 2 * source)),
        Extension::Dpp8 { .. } => {}
    }
    value
}

fn sdwa(printer: &mut Printer, row: &Row, word: Bits) -> Option<()> {
    let selector = |first| SELECTORS.get(word.field(first, 3) as usize);
    if row.format != Format::Vopc {
        printer.append(if word.has(13) { " clamp" } else { "" });
        printer.append(OUTPUT_SCALES[word.field(14, 2) as usize]);
        let unused = UNUSED.get(word.field(11, 2) as usize)?;
        printer.modifier(format_args!("dst_sel:{} dst_unused:{unused}", selector(8)?));
    }
    printer.modifier(format_args!("src0_sel:{}", selector(16)?));
    if row.format != Format::Vop1 {
        printer.modifier(format_args!("src1_sel:{}", selector(24)?));
    }
    Some(())
}

fn dpp(printer: &mut Printer, word: Bits) -> Option<()> {
    let amount = word.field(8, 4);
    let is_gfx9 = printer.target.generation == 9;
    printer.modifier(match word.field(8, 9) {
        0..=0xff => {
            let [a, b, c, d] = [8, 10, 12, 14].map(|first| word.field(first, 2));
            format!("quad_perm:[{a},{b},{c},{d}]")
        }
        0x101..=0x10f => format!("row_shl:{amount}"),
        0x111..=0x11f => format!("row_shr:{amount}"),
        0x121..=0x12f => format!("row_ror:{amount}"),
        0x130 => "wave_shl:1".into(),
        0x134 => "wave_rol:1".into(),
        0x138 => "wave_shr:1".into(),
        0x13c => "wave_ror:1".into(),
        0x140 => "row_mirror".into(),
        0x141 => "row_half_mirror".into(),
        0x142 => "row_bcast:15".into(),
        0x143 => "row_bcast:31".into(),
        0x150..=0x15f if is_gfx9 => format!("row_newbcast:{amount}"),
        0x150..=0x15f => format!("row_share:{amount}"),
        0x160..=0x16f => format!("row_xmask:{amount}"),
        _ => return None,
    });
    let [banks, rows] = [24, 28].map(|first| word.field(first, 4));
    printer.modifier(format_args!("row_mask:{rows:#x} bank_mask:{banks:#x}"));
    printer.number("bound_ctrl", word.has(19));
    printer.number("fi", word.has(18) && !is_gfx9);
    Some(())
}

fn gather(bits: Bits, places: &[Option<u8>]) -> u32 {
    let bit = |place: &Option<u8>| place.map_or(0, |bit| bits.field(bit, 1));
    places.iter().rev().fold(0, |value, place| value << 1 | bit(place))
}

fn modifiers(printer: &mut Printer, row: &Row) -> Option<()> {
    let bits = printer.bits;
    for &(name, ref modifier) in &row.modifiers {
        match modifier {
            Modifier::Flag(bit) => printer.flags(&[(name, *bit)]),
            Modifier::Number(places) => match (name, gather(bits, places)) {
                (_, 0) => {}
                ("omod", value) => printer.append(OUTPUT_SCALES[value as usize]),
                ("matrix_a_fmt" | "matrix_b_fmt", value) => {
                    let format = MATRIX_FORMATS.get(value as usize)?;
                    printer.modifier(format_args!("{name}:MATRIX_FMT_{format}"))
                }
                ("bitop3", value @ 11..) => printer.modifier(format_args!("{name}:{value:#x}")),
                (_, value) => printer.number(name, value),
            },
            Modifier::List { bits: places, default } => {
                // The assembler gives a scaled product 0 where the text has no `op_sel_hi`.
                let is_needed = row.format == Format::Scaled && *default;
                if is_needed || places.iter().flatten().any(|&bit| bits.has(bit) != *default) {
                    let entry = |place| if gather(bits, &[place]) == 1 { "1" } else { "0" };
                    let entries = Vec::from_iter(places.iter().copied().map(entry));
                    printer.modifier(format_args!("{name}:[{}]", entries.join(",")));
                }
            }
            Modifier::Named => {}
        }
    }
    Some(())
}
