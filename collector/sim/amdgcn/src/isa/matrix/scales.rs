//! The scales of a product of narrow floats. Each is for a block of a row of A or a column of B.

use trace_device::{Taint, float};

use super::decode::choice;
use super::read;
use crate::arch::registers::RegisterRange;
use crate::isa::operands::Operands;
use crate::state::register_file::RegisterFile;

/// Those of one factor.
#[derive(Clone, Copy)]
pub struct Scales {
    registers: RegisterRange,
    spread: Spread,
    /// From a byte to its value.
    decode: fn(u8) -> f64,
}

/// Where the scales of a row lie.
#[derive(Clone, Copy)]
enum Spread {
    /// gfx950: in one byte of each lane that holds a part of the row.
    OverLanes { byte: usize },
    /// gfx1250: in all the bytes of one lane, in this half of the wave.
    OverBytes { half: usize },
}

/// It has no sign, and no infinity.
fn e5m3(bits: u8) -> f64 {
    let (exponent, fraction) = (i32::from(bits >> 3), f64::from(bits & 7) / 8.0);
    match exponent {
        _ if bits == u8::MAX => f64::NAN,
        0 => fraction * 2f64.powi(-14),
        _ => (1.0 + fraction) * 2f64.powi(exponent - 15),
    }
}

fn e4m3(bits: u8) -> f64 {
    float::named("e4m3").map_or(f64::NAN, |format| format.decode(bits.into()))
}

impl Scales {
    /// Those of A, or with `factor` 1 of B.
    pub fn decode(operands: &mut Operands, factor: usize) -> Option<Self> {
        let registers = operands.vectors(4 + factor).filter(|it| it.count <= 2)?;
        if !operands.target.features.is_cdna5 {
            let bit = |name| operands.clone().take_bits(name).unwrap_or(0) >> factor & 1;
            let byte = usize::from(bit("op_sel") | bit("op_sel_hi") << 1);
            let spread = Spread::OverLanes { byte };
            return Some(Self { registers, spread, decode: float::decode_scale });
        }
        let modifier = ["matrix_a_scale", "matrix_b_scale"][factor];
        let half = choice(operands, modifier, &["ROW0", "ROW1"])?;
        let format = choice(operands, &format!("{modifier}_fmt"), &["E8", "E5M3", "E4M3"])?;
        let decode = [float::decode_scale, e5m3, e4m3][format];
        Some(Self { registers, spread: Spread::OverBytes { half }, decode })
    }

    /// That of element `k` in one of `side` rows.
    #[inline]
    pub fn get(&self, registers: &RegisterFile, side: usize, row: usize, k: usize) -> (f64, Taint) {
        // Two registers hold the scales of blocks of 16, and one those of 32.
        let block = k * usize::from(self.registers.count) / 32;
        let (part, byte) = match self.spread {
            Spread::OverLanes { byte } => (k / 32, byte),
            Spread::OverBytes { half } => (half, block),
        };
        let (bits, taint) = read(registers, self.registers, row + side * part, 8 * byte, 8);
        ((self.decode)(bits as u8), taint)
    }
}
