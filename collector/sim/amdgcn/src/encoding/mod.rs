//! Machine code. It is decoded into the text that LLVM prints for it, so that binaries and assembly
//! share the parser of operands and all that follows.
//!
//! The layouts of the formats are written here by hand, from AMD's ISA guides. Each opcode's name
//! and operands come from `tables/`. A field that an opcode does not use is ignored.

mod immediates;
mod length;
mod memory;
mod operands;
mod table;
#[cfg(test)]
mod tests;
mod vector;

use self::operands::Printer;
use self::table::{Format, Table};
use crate::arch::target::Target;

pub use self::length::length;
pub use self::table::{hardware_register, passes};

/// One instruction, or one word that is none.
#[derive(Debug, PartialEq, Eq)]
pub struct Decoded {
    pub text: String,
    pub bytes: usize,
}

/// The 16 bytes from the start of an instruction.
#[derive(Clone, Copy)]
struct Bits(u128);

impl Bits {
    fn field(self, first: u8, count: u8) -> u32 {
        (self.0 >> first) as u32 & (u32::MAX >> (32 - count))
    }

    fn signed(self, first: u8, count: u8) -> i32 {
        (self.field(first, count) << (32 - count)) as i32 >> (32 - count)
    }

    fn has(self, bit: u8) -> bool {
        self.field(bit, 1) == 1
    }
}

/// Decodes the instruction that `code` starts with. What is none comes back as a `.long`.
pub fn decode(code: &[u8], target: &Target) -> Decoded {
    let mut bytes = [0; 16];
    let available = code.len().min(16);
    bytes[..available].copy_from_slice(&code[..available]);
    let bits = Bits(u128::from_le_bytes(bytes));
    let whole = instruction(bits, target).filter(|decoded| decoded.bytes <= available);
    whole
        .unwrap_or_else(|| Decoded { text: format!(".long {:#010x}", bits.field(0, 32)), bytes: 4 })
}

fn instruction(bits: Bits, target: &Target) -> Option<Decoded> {
    let table = Table::of(target);
    let (format, opcode) = classify(bits, target)?;
    let row = match format {
        Format::Vop3p
            if let Some((Format::Vop3p, product)) = classify(Bits(bits.0 >> 64), target)
                && let Some(row) = table.row(Format::Scaled, opcode << 8 | product) =>
        {
            row
        }
        _ => table.row(format, opcode)?,
    };
    let mut printer = Printer::new(bits, target, row.format.bytes(target));
    match row.format {
        Format::Sop1 | Format::Sop2 | Format::Sopc | Format::Sopk | Format::Sopp => {
            printer.start(row.mnemonic);
            row.operands.iter().try_for_each(|operand| printer.operand(operand))?;
        }
        Format::Vopdx => {
            vector::dual(&mut printer, row, table.row(Format::Vopdy, bits.field(17, 5))?)?
        }
        Format::Vopd3x => {
            vector::dual(&mut printer, row, table.row(Format::Vopd3y, bits.field(12, 6))?)?
        }
        Format::Ds => memory::lds(&mut printer, row)?,
        Format::Smem => memory::scalar(&mut printer, row)?,
        Format::Flat | Format::Global | Format::Scratch => memory::flat(&mut printer, row)?,
        Format::Mubuf => memory::buffer(&mut printer, row)?,
        Format::Mtbuf | Format::Image => memory::image(&mut printer, row)?,
        _ => vector::single(&mut printer, row)?,
    }
    Some(printer.finish())
}

/// The format of an instruction, and its opcode there.
fn classify(bits: Bits, target: &Target) -> Option<(Format, u32)> {
    let generation = target.generation;
    let at = |format, first, count| Some((format, bits.field(first, count)));
    let segment =
        |number: u32| [Format::Flat, Format::Scratch, Format::Global].get(number as usize);
    match (bits.field(23, 9), bits.field(26, 6), generation) {
        (0x17d, ..) => at(Format::Sop1, 8, 8),
        (0x17e, ..) => at(Format::Sopc, 16, 7),
        (0x17f, ..) => at(Format::Sopp, 16, 7),
        (0x160.., ..0x30, _) => at(Format::Sopk, 23, 5),
        (0x100.., ..0x30, _) => at(Format::Sop2, 23, 7),
        (0xfc..0x100, ..) => at(Format::Vop1, 9, 8),
        (0xf8..0xfc, ..) => at(Format::Vopc, 17, 8),
        (..0xf8, ..) => at(Format::Vop2, 25, 6),
        (0x1a7, _, 9) => at(Format::Vop3p, 16, 7),
        (0x198 | 0x199, _, 10..) => at(Format::Vop3p, 16, 8),
        (0x19e | 0x19f, _, 12) => at(Format::Vopd3x, 18, 6),
        (_, 0x34, 9) | (_, 0x35, 10..) => at(Format::Vop3, 16, 10),
        (_, 0x32, 11..) => at(Format::Vopdx, 22, 4),
        (_, 0x36, 9) => at(Format::Ds, 17, 8),
        (_, 0x36, _) => at(Format::Ds, 18, 8),
        (_, 0x30, 9) | (_, 0x3d, 10 | 11) => at(Format::Smem, 18, 8),
        (_, 0x3d, 12) => at(Format::Smem, 13, 6),
        (_, 0x37, 9 | 10) => at(*segment(bits.field(14, 2))?, 18, 7),
        (_, 0x37, 11) => at(*segment(bits.field(16, 2))?, 18, 7),
        (_, 0x3b, 12) => at(*segment(bits.field(24, 2))?, 14, 8),
        (_, 0x38, 9) => at(Format::Mubuf, 18, 7),
        (_, 0x38, 10 | 11) => at(Format::Mubuf, 18, 8),
        (_, 0x31, 12) => at(Format::Mubuf, 14, 8),
        (_, 0x3a, 10) => at(Format::Mtbuf, 16, 3),
        (_, 0x3a, 9 | 11) => at(Format::Mtbuf, 15, 4),
        (_, 0x3c, 9..=11) => at(Format::Image, 18, 7),
        (_, 0x34, 12) => at(Format::Image, 14, 8),
        _ => None,
    }
}
