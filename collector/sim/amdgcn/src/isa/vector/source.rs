//! A vector instruction's source, with its modifiers.

use trace_device::float::f16_to_f32;

use crate::arch::registers::Input;
use crate::isa::operands::{Class, Operands, Type};
use crate::state::register_file::RegisterFile;
use crate::state::value::{PerLane, UnknownHalves, Vector};

/// Some bits of a register. It is the whole, or lies within one half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub shift: u8,
    pub bits: u8,
}

impl Field {
    pub const WHOLE: Self = Self { shift: 0, bits: 32 };

    pub fn half(half: u8) -> Self {
        Self { shift: 16 * half, bits: 16 }
    }

    /// An SDWA selector such as `BYTE_1`.
    pub fn named(name: &str) -> Option<Self> {
        match name.split_once('_') {
            Some(("BYTE", index @ ("0" | "1" | "2" | "3"))) => {
                Some(Self { shift: 8 * index.parse::<u8>().ok()?, bits: 8 })
            }
            Some(("WORD", index @ ("0" | "1"))) => Some(Self::half(index.parse().ok()?)),
            _ => (name == "DWORD").then_some(Self::WHOLE),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reading {
    Value,
    /// Each lane reads its own bit of a lane mask.
    LaneBit,
    /// Each lane reads its own number.
    LaneNumber,
}

#[derive(Clone, Copy, Debug)]
pub struct Source {
    pub input: Input,
    reading: Reading,
    pub field: Field,
    pub signed: bool,
    /// The field is an `f16` that is widened to `f32`.
    pub from_half: bool,
    abs: bool,
    pub neg: bool,
    /// The bit that `abs` and `neg` change, counted over both words.
    sign_bit: u8,
}

impl Source {
    /// Whether each lane takes the whole of `slot`, and not just its own bit.
    pub fn reads_as_number(&self, slot: usize) -> bool {
        self.reading != Reading::LaneBit && self.input.slots().contains(&slot)
    }

    pub fn plain(input: Input) -> Self {
        let reading = Reading::Value;
        let field = Field::WHOLE;
        Self {
            input,
            reading,
            field,
            signed: false,
            from_half: false,
            abs: false,
            neg: false,
            sign_bit: 31,
        }
    }

    pub fn lane_bit(mask: Input) -> Self {
        Self { reading: Reading::LaneBit, ..Self::plain(mask) }
    }

    pub fn lane_number() -> Self {
        Self { reading: Reading::LaneNumber, ..Self::plain(Input::Constant(0)) }
    }

    /// OperandKind `index` read as `kind`. `position` is its number among the sources, and `op_sel`
    /// its bit of that modifier.
    pub fn decode(
        operands: &mut Operands,
        index: usize,
        position: usize,
        kind: Type,
        op_sel: u8,
    ) -> Option<Self> {
        let operand = operands.operand(index)?;
        let mut source = Self::plain(operands.input(index, kind)?);
        source.abs = operand.abs;
        source.neg = operand.neg;
        source.signed = operand.sext;
        let selector = operands
            .take(&format!("src{position}_sel"))
            .map_or(Some(Field::WHOLE), Field::named)?;
        if kind.bits == 16 && selector.bits != 8 {
            let half = operand.half.unwrap_or(op_sel | u8::from(selector.shift == 16));
            operands.narrow(index, half);
            source.field = Field::half(half);
            source.signed = kind.class == Class::Signed;
        } else {
            source.field = operand.half.map_or(selector, Field::half);
        }
        source.from_half = kind.bits == 16 && kind.class == Class::Float;
        source.sign_bit = match kind.bits {
            16 if !source.from_half => 15,
            64 => 63,
            _ => 31,
        };
        Some(source)
    }

    /// Leaves an `f16` as its 16 bits.
    pub fn keep_narrow(&mut self) {
        if self.from_half {
            self.from_half = false;
            self.sign_bit = 15;
        }
    }

    #[inline(always)]
    pub fn unknown(&self, registers: &RegisterFile, word: u16) -> UnknownHalves {
        if self.reading == Reading::LaneBit {
            let mask = registers.number(self.input);
            return UnknownHalves::new(mask.unknown & registers.all_lanes(), mask.taint);
        }
        let unknown = registers.input_unknown(self.input, word);
        if self.field == Field::WHOLE {
            unknown
        } else {
            UnknownHalves::new(unknown.parts[usize::from(self.field.shift / 16)], unknown.taint)
        }
    }

    /// The bits of the first word, which are kept in `spare` unless they are a register's.
    #[inline]
    pub fn borrow<'a>(
        &self,
        registers: &'a RegisterFile,
        spare: &'a mut Option<PerLane>,
    ) -> &'a PerLane {
        if self.reading == Reading::Value && self.field == Field::WHOLE && !self.abs && !self.neg {
            registers.borrow(self.input, 0, spare)
        } else {
            spare.insert(self.fetch(registers, 0).bits)
        }
    }

    /// Word `word` of the source in every lane.
    #[inline]
    pub fn fetch(&self, registers: &RegisterFile, word: u16) -> Vector {
        let mut bits = match self.reading {
            Reading::Value => registers.input(self.input, word).bits,
            _ if word > 0 => [0; 64],
            Reading::LaneNumber => std::array::from_fn(|lane| lane as u32),
            Reading::LaneBit => {
                let mask = registers.number(self.input).bits;
                std::array::from_fn(|lane| (mask >> lane) as u32 & 1)
            }
        };
        if self.field != Field::WHOLE {
            let up = 32 - self.field.shift - self.field.bits;
            let down = 32 - self.field.bits;
            let extend = |bits: u32| {
                if self.signed { ((bits << up) as i32 >> down) as u32 } else { bits << up >> down }
            };
            bits.iter_mut().for_each(|bits| *bits = extend(*bits));
        }
        if self.from_half {
            bits.iter_mut().for_each(|bits| *bits = f16_to_f32(*bits as u16).to_bits());
        }
        if (self.abs || self.neg) && u16::from(self.sign_bit / 32) == word {
            let [clear, flip] =
                [self.abs, self.neg].map(|on| u32::from(on) << (self.sign_bit % 32));
            bits.iter_mut().for_each(|bits| *bits = *bits & !clear ^ flip);
        }
        Vector { bits, unknown: self.unknown(registers, word) }
    }

    /// The source as 64 bits in every lane, with what is unknown in each word.
    #[inline(always)]
    pub fn fetch_wide(&self, registers: &RegisterFile) -> ([u64; 64], [UnknownHalves; 2]) {
        let low = self.fetch(registers, 0);
        if self.input.slots().len() == 1 {
            return (low.bits.map(u64::from), [low.unknown.spread(), UnknownHalves::default()]);
        }
        let high = self.fetch(registers, 1);
        let values = std::array::from_fn(|lane| {
            u64::from(low.bits[lane]) | u64::from(high.bits[lane]) << 32
        });
        (values, [low.unknown.spread(), high.unknown.spread()])
    }
}
