//! Spells registers and constants, and puts an instruction's text together.

use std::fmt::{Display, Write};

use super::table::{Field, Kind, Operand};
use super::{Bits, Decoded, immediates};
use crate::arch::target::Target;

/// A source field names a vector register from here on.
pub const FIRST_VECTOR: u32 = 256;
const LITERAL: u32 = 255;
const WIDE_LITERAL: u32 = 254;
const FLOATS: [&str; 8] = ["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0"];

/// An operand, with what modifies it.
#[derive(Clone, Copy, Default)]
pub struct Value {
    /// As a 9-bit source field holds it.
    pub code: u32,
    /// Its registers. 0 is half of one.
    pub width: u8,
    pub is_high_half: bool,
    pub is_accumulator: bool,
    pub abs: bool,
    pub neg: bool,
    pub sext: bool,
}

impl Value {
    pub fn new(code: u32, width: u8) -> Self {
        Self { code, width, ..Self::default() }
    }

    fn is_constant(self) -> bool {
        matches!(self.code, 128..=208 | 240..=248 | WIDE_LITERAL | LITERAL)
    }
}

pub struct Printer<'t> {
    pub bits: Bits,
    pub target: &'t Target,
    /// The length without a literal, which follows.
    pub bytes: usize,
    literal_bytes: usize,
    text: String,
    has_operands: bool,
}

impl<'t> Printer<'t> {
    pub fn new(bits: Bits, target: &'t Target, bytes: usize) -> Self {
        let text = String::with_capacity(64);
        Self { bits, target, bytes, literal_bytes: 0, text, has_operands: false }
    }

    pub fn finish(self) -> Decoded {
        Decoded { text: self.text, bytes: self.bytes + self.literal_bytes }
    }

    /// Starts the instruction, or its second half.
    pub fn start(&mut self, mnemonic: &str) {
        self.text += if self.text.is_empty() { "" } else { " :: " };
        self.text += mnemonic;
        self.has_operands = false;
    }

    /// Goes on with the last word.
    pub fn append(&mut self, text: impl Display) {
        _ = write!(self.text, "{text}");
    }

    /// Adds an operand that is spelt already.
    pub fn spelt(&mut self, text: impl Display) {
        self.text += if std::mem::replace(&mut self.has_operands, true) { ", " } else { " " };
        self.append(text);
    }

    pub fn modifier(&mut self, text: impl Display) {
        self.append(format_args!(" {text}"));
    }

    /// Adds the names whose bits are set.
    pub fn flags(&mut self, flags: &[(&str, u8)]) {
        let bits = self.bits;
        flags.iter().filter(|it| bits.has(it.1)).for_each(|it| self.modifier(it.0));
    }

    /// Adds `name:value`, unless that is 0.
    pub fn number(&mut self, name: &str, value: impl Into<i64>) {
        let value = value.into();
        if value != 0 {
            self.modifier(format_args!("{name}:{value}"));
        }
    }

    /// The code of `null`, which also turns off a scalar operand.
    pub fn null(&self) -> u32 {
        if self.target.generation >= 11 { 124 } else { 125 }
    }

    /// The registers in a lane mask.
    pub fn mask_width(&self) -> u8 {
        (self.target.lanes / 32) as u8
    }

    pub fn operand(&mut self, operand: &Operand) -> Option<()> {
        match *operand {
            Operand::Field(field) => self.value(self.read(field))?,
            Operand::Named("vcc") => self.value(Value::new(106, self.mask_width()))?,
            Operand::Named("literal") => self.value(Value::new(LITERAL, 1))?,
            Operand::Named(spelling) => {
                self.spelt(immediates::spell(spelling, self.bits, self.target)?)
            }
        }
        Some(())
    }

    pub fn read(&self, field: Field) -> Value {
        let bits = self.bits;
        let has = |bit: Option<u8>| bit.is_some_and(|bit| bits.has(bit));
        let mut code = match field.kind {
            Kind::Vector => FIRST_VECTOR + bits.field(field.bit, 8),
            Kind::Scalar => bits.field(field.bit, 7),
            Kind::Source => bits.field(field.bit, 9),
            Kind::ScalarSource => bits.field(field.bit, 8),
            Kind::Aligned(size) => bits.field(field.bit, 7 - size.ilog2() as u8) * size,
            Kind::DualResult => FIRST_VECTOR + 2 * bits.field(field.bit, 7) + 1 - bits.field(56, 1),
        };
        let width = field.widths[usize::from(self.target.lanes == 64)];
        // The short encodings keep the half in the register's highest bit.
        let has_half_in_code =
            width == 0 && field.high_half.is_none() && code >= FIRST_VECTOR + 128;
        code -= if has_half_in_code { 128 } else { 0 };
        Value {
            code,
            width,
            is_high_half: has_half_in_code || has(field.high_half),
            is_accumulator: field.is_always_accumulator || has(field.accumulator),
            abs: has(field.abs),
            neg: has(field.neg),
            sext: has(field.sext),
        }
    }

    pub fn value(&mut self, value: Value) -> Option<()> {
        let (open, close) = match value {
            Value { sext: true, .. } => ("sext(", ")"),
            Value { neg: true, abs: true, .. } => ("-|", "|"),
            Value { abs: true, .. } => ("|", "|"),
            Value { neg: true, .. } if value.is_constant() => ("neg(", ")"),
            Value { neg: true, .. } => ("-", ""),
            _ => ("", ""),
        };
        self.spelt(open);
        self.bare(value)?;
        self.text += close;
        Some(())
    }

    fn bare(&mut self, value: Value) -> Option<()> {
        let Value { code, width, .. } = value;
        // Hardware ignores the low bits of a wide scalar operand's number.
        let is_ordinary = code < 106 || (108..124).contains(&code);
        let code =
            if is_ordinary && width > 1 { code & !if width == 2 { 1 } else { 3 } } else { code };
        let is_gfx9 = self.target.generation == 9;
        let is_cdna5 = self.target.features.is_cdna5;
        match code {
            FIRST_VECTOR.. => {
                let file = if value.is_accumulator { "a" } else { "v" };
                self.registers(
                    file,
                    code - FIRST_VECTOR,
                    width,
                    if is_cdna5 { 1024 } else { 256 },
                )?;
                if width == 0 {
                    self.text += if value.is_high_half { ".h" } else { ".l" };
                }
            }
            102 | 103 if is_gfx9 => self.pair("flat_scratch", code, width)?,
            104 | 105 if is_gfx9 => self.pair("xnack_mask", code, width)?,
            0..=105 => self.registers("s", code, width, 106)?,
            106 | 107 => self.pair("vcc", code, width)?,
            108..=123 => self.registers("ttmp", code - 108, width, 16)?,
            _ if code == self.null() => self.text += "null",
            124 | 125 => self.text += "m0",
            126 | 127 => self.pair("exec", code, width)?,
            128..=192 => self.append(code - 128),
            193..=208 => self.append(192 - code as i32),
            230 if is_cdna5 => self.text += "src_flat_scratch_base_lo",
            231 if is_cdna5 => self.text += "src_flat_scratch_base_hi",
            235 => self.text += "src_shared_base",
            236 => self.text += "src_shared_limit",
            237 => self.text += "src_private_base",
            238 => self.text += "src_private_limit",
            239 => self.text += "src_pops_exiting_wave_id",
            240..=247 => self.text += FLOATS[code as usize - 240],
            248 if width == 2 => self.text += "0.15915494309189532",
            248 => self.text += "0.15915494",
            251 => self.text += "src_vccz",
            252 => self.text += "src_execz",
            253 => self.text += "src_scc",
            WIDE_LITERAL if is_cdna5 => self.literal(8)?,
            LITERAL => self.literal(4)?,
            _ => return None,
        }
        Some(())
    }

    fn literal(&mut self, bytes: usize) -> Option<()> {
        self.literal_bytes = self.literal_bytes.max(bytes);
        let value = self.bits.0.checked_shr(8 * self.bytes as u32)? as u64;
        match bytes {
            4 => self.append(format_args!("{:#x}", value as u32)),
            _ if value >> 32 == 0 => self.append(format_args!("lit64({value:#x})")),
            _ => self.append(format_args!("{value:#x}")),
        }
        Some(())
    }

    fn registers(&mut self, file: &str, first: u32, width: u8, size: u32) -> Option<()> {
        match first + u32::from(width.max(1)) - 1 {
            last if last >= size => return None,
            last if last == first => self.append(format_args!("{file}{first}")),
            last => self.append(format_args!("{file}[{first}:{last}]")),
        }
        Some(())
    }

    fn pair(&mut self, name: &str, code: u32, width: u8) -> Option<()> {
        self.text += name;
        self.text += match (width, code % 2) {
            (0 | 1, 0) => "_lo",
            (0 | 1, _) => "_hi",
            (2, 0) => "",
            _ => return None,
        };
        Some(())
    }
}
