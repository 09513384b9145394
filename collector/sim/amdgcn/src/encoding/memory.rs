//! The formats of memory instructions.

use super::immediates;
use super::operands::{Printer, Value};
use super::table::{Field, Format, Kind, Row};
use crate::arch::caches;
use crate::arch::opcodes::Family;

const SCOPES: [&str; 4] = ["", " scope:SCOPE_SE", " scope:SCOPE_DEV", " scope:SCOPE_SYS"];
const LOAD_HINTS: [&str; 8] = ["RT", "NT", "HT", "LU", "NT_RT", "RT_NT", "NT_HT", "RESERVED"];
const STORE_HINTS: [&str; 8] = ["RT", "NT", "HT", "WB", "NT_RT", "RT_NT", "NT_HT", "NT_WB"];
const ATOMIC_HINTS: [&str; 8] = [
    "RT",
    "RETURN",
    "NT",
    "NT_RETURN",
    "CASCADE_RT",
    "CASCADE_RETURN",
    "CASCADE_NT",
    "CASCADE_NT_RETURN",
];

/// Adds a register of data, which the bit `accumulator` may move to the other file.
fn data(printer: &mut Printer, field: Field, accumulator: u8) -> Option<()> {
    let is_accumulator =
        printer.target.features.has_unified_registers && printer.bits.has(accumulator);
    printer.value(Value { is_accumulator, ..printer.read(field) })
}

fn is_atomic(row: &Row) -> bool {
    row.opcode.operation.contains("atomic")
}

pub fn lds(printer: &mut Printer, row: &Row) -> Option<()> {
    let bits = printer.bits;
    printer.start(row.mnemonic);
    for field in row.fields() {
        match field.bit {
            32 => printer.value(printer.read(field))?,
            _ => data(printer, field, 25)?,
        }
    }
    for &(name, _) in &row.modifiers {
        match name {
            "offset0" => printer.number(name, bits.field(0, 8)),
            "offset1" => printer.number(name, bits.field(8, 8)),
            _ if row.opcode.operation == "swizzle_b32" && bits.field(0, 16) != 0 => {
                printer.modifier(format_args!("offset:{}", immediates::swizzle(bits)))
            }
            _ => printer.number(name, bits.field(0, 16)),
        }
    }
    let features = printer.target.features;
    let has_gds = features.generation < 12 && !features.has_unified_registers;
    if has_gds || row.opcode.operation.starts_with("gws") {
        printer.flags(&[("gds", if features.generation == 9 { 16 } else { 17 })]);
    }
    Some(())
}

pub fn scalar(printer: &mut Printer, row: &Row) -> Option<()> {
    let bits = printer.bits;
    let generation = printer.target.generation;
    printer.start(row.mnemonic);
    for field in row.fields() {
        if field.bit != 57 {
            printer.value(printer.read(field))?;
            continue;
        }
        let offset = bits.signed(32, if generation == 12 { 24 } else { 21 });
        let sign = if offset < 0 { "-" } else { "" };
        let spelt = format!("{sign}{:#x}", offset.unsigned_abs());
        let (register, has_offset) = match generation {
            9 if bits.has(14) => (Some(bits.field(57, 7)), bits.has(17)),
            9 => ((!bits.has(17)).then_some(bits.field(32, 7)), false),
            _ => {
                let register = Some(bits.field(57, 7)).filter(|&code| code != printer.null());
                (register, offset != 0 || generation == 12)
            }
        };
        match register {
            Some(code) => printer.value(Value::new(code, 1))?,
            None => printer.spelt(&spelt),
        }
        if register.is_some() && has_offset {
            printer.modifier(format_args!("offset:{spelt}"));
        }
    }
    match generation {
        9 => printer.flags(&[("glc", 16)]),
        10 => printer.flags(&[("glc", 16), ("dlc", 14)]),
        11 => printer.flags(&[("glc", 14), ("dlc", 13)]),
        _ => {
            printer.flags(&[("scale_offset", 56)]);
            policy(printer, row, bits.field(23, 2), bits.field(21, 2));
            printer.flags(&[("nv", 20)]);
        }
    }
    Some(())
}

/// The temporal hint and the scope of gfx12.
fn policy(printer: &mut Printer, row: &Row, hint: u32, scope: u32) {
    let (kind, hints) = match row.opcode.operation.contains("store") {
        _ if is_atomic(row) => ("ATOMIC", ATOMIC_HINTS),
        true => ("STORE", STORE_HINTS),
        false => ("LOAD", LOAD_HINTS),
    };
    let bypasses = (hint, scope) == (3, 3) && !is_atomic(row);
    if hint != 0 {
        let name = if bypasses { "BYPASS" } else { hints[hint as usize] };
        printer.modifier(format_args!("th:TH_{kind}_{name}"));
    }
    printer.append(SCOPES[scope as usize]);
}

fn vector_policy(printer: &mut Printer, row: &Row) {
    policy(printer, row, printer.bits.field(52, 3), printer.bits.field(50, 2));
    printer.flags(&[("nv", 7)]);
}

/// The three cache bits of gfx9, by the names that the target gives them.
fn gfx9_policy(printer: &mut Printer, [glc, slc, scc]: [u8; 3]) {
    match printer.target.features.caches {
        caches::Family::SeveralL2s => printer.flags(&[("sc0", glc), ("nt", slc), ("sc1", scc)]),
        _ if printer.target.features.has_unified_registers => {
            printer.flags(&[("glc", glc), ("slc", slc), ("scc", scc)])
        }
        _ => printer.flags(&[("glc", glc), ("slc", slc)]),
    }
}

pub fn flat(printer: &mut Printer, row: &Row) -> Option<()> {
    let bits = printer.bits;
    let features = printer.target.features;
    let generation = features.generation;
    let (result_bit, address_bit, scalar_bit, returns_bit) = match generation {
        9 | 10 => (56, 32, 48, 16),
        11 => (56, 32, 48, 14),
        _ => (32, 64, 0, 52),
    };
    let scalar = bits.field(scalar_bit, 7);
    let has_scalar = scalar != 127 && (generation == 9 || scalar != printer.null());
    let is_scratch = row.format == Format::Scratch;
    let has_address = match generation {
        _ if !is_scratch => true,
        9 if features.caches == caches::Family::SeveralL2s => bits.has(13),
        9 => !has_scalar,
        10 => scalar == printer.null(),
        11 => bits.has(55),
        _ => bits.has(49),
    };
    let is_into_lds =
        generation < 11 && features.caches != caches::Family::SeveralL2s && bits.has(13);
    let has_result = !is_into_lds && (!is_atomic(row) || bits.has(returns_bit));
    let mut fields: Vec<_> = row.fields().filter(|it| has_result || it.bit != result_bit).collect();
    // The probe of some scratch instructions had a scalar address alone.
    if is_scratch && !fields.iter().any(|it| it.bit == address_bit) {
        let address =
            Field { kind: Kind::Vector, bit: address_bit, widths: [1; 2], ..*fields.last()? };
        fields.insert(usize::from(fields[0].bit == result_bit), address);
    }
    printer.start(row.mnemonic);
    let takes_scalar = fields.iter().any(|it| it.bit == scalar_bit);
    for field in fields {
        let value = printer.read(field);
        match field.bit {
            bit if bit == address_bit && !has_address => printer.spelt("off"),
            bit if bit == address_bit => {
                let is_whole = !(is_scratch || takes_scalar && has_scalar);
                printer.value(Value { width: 1 + u8::from(is_whole), ..value })?
            }
            bit if bit == scalar_bit && has_scalar => printer.value(value)?,
            bit if bit == scalar_bit && row.format == Format::Flat => {}
            bit if bit == scalar_bit => printer.spelt("off"),
            _ => data(printer, field, 55)?,
        }
    }
    let offset = match (generation, row.format) {
        _ if row.opcode.family == Family::Cache => 0,
        (12, _) => bits.signed(72, 24),
        (9 | 11, Format::Flat) => bits.field(0, 13) as i32,
        (10, Format::Flat) => bits.field(0, 12) as i32,
        (10, _) => bits.signed(0, 12),
        _ => bits.signed(0, 13),
    };
    printer.number("offset", offset);
    match generation {
        9 => gfx9_policy(printer, [16, 17, 25]),
        10 => printer.flags(&[("glc", 16), ("slc", 17), ("dlc", 12)]),
        11 => printer.flags(&[("glc", 14), ("slc", 15), ("dlc", 13)]),
        _ => {
            printer.flags(&[("scale_offset", 48)]);
            vector_policy(printer, row)
        }
    }
    printer.append(if is_into_lds { " lds" } else { "" });
    Some(())
}

pub fn buffer(printer: &mut Printer, row: &Row) -> Option<()> {
    let bits = printer.bits;
    let features = printer.target.features;
    let (data_bit, address_bit, offen, idxen, tfe) = match features.generation {
        9 | 10 => (40, 32, 12, 13, 55),
        11 => (40, 32, 54, 55, 53),
        _ => (32, 64, 62, 63, 22),
    };
    let is_into_lds = features.generation < 11 && bits.has(16);
    printer.start(row.mnemonic);
    for field in row.fields() {
        let width = u8::from(bits.has(offen)) + u8::from(bits.has(idxen));
        match field.bit {
            bit if bit == data_bit && is_into_lds => {}
            bit if bit == data_bit => data(printer, field, 55)?,
            bit if bit == address_bit && width == 0 => printer.spelt("off"),
            bit if bit == address_bit => printer.value(Value { width, ..printer.read(field) })?,
            _ => printer.value(printer.read(field))?,
        }
    }
    if !row.operands.is_empty() {
        printer.flags(&[("idxen", idxen), ("offen", offen)]);
        let offset = if features.generation == 12 { bits.field(72, 24) } else { bits.field(0, 12) };
        printer.number("offset", offset);
    }
    match features.generation {
        // The one write back of gfx90a has no bits.
        _ if row.operands.is_empty() && features.caches != caches::Family::SeveralL2s => {}
        9 => gfx9_policy(printer, [14, 17, 15]),
        10 => printer.flags(&[("glc", 14), ("slc", 54), ("dlc", 15)]),
        11 => printer.flags(&[("glc", 14), ("slc", 12), ("dlc", 13)]),
        _ => vector_policy(printer, row),
    }
    printer.append(if is_into_lds { " lds" } else { "" });
    printer.append(if bits.has(tfe) && !features.has_unified_registers { " tfe" } else { "" });
    Some(())
}

/// Of these only the tensor mover's have their operands decoded. No wave gets past the others.
pub fn image(printer: &mut Printer, row: &Row) -> Option<()> {
    let bits = printer.bits;
    printer.start(row.mnemonic);
    match (row.format, printer.target.generation) {
        (Format::Image, 10) => printer.bytes += 4 * bits.field(1, 2) as usize,
        (Format::Image, 11) => printer.bytes += 4 * bits.field(0, 1) as usize,
        _ if row.opcode.family == Family::Tensor => {
            let is_short = [80, 88].iter().all(|&first| bits.field(first, 8) == printer.null());
            let groups = [(64, 4), (72, 8), (80, 4), (88, 4)];
            for &(first, width) in &groups[..if is_short { 2 } else { 4 }] {
                printer.value(Value::new(bits.field(first, 7), width))?;
            }
            vector_policy(printer, row);
        }
        _ => {}
    }
    Some(())
}
