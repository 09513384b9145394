//! The hardware registers and modes that change what later instructions do.

use super::next::{Executed, Next, Stop};
use super::operands::{Implicit, Operands, Type};
use crate::arch::addresses::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::arch::counts::DEPENDENCIES;
use crate::arch::registers::{CLUSTER_STATE, Input, RegisterRange};
use crate::code::{number, split_outside};
use crate::encoding;
use crate::state::value::Scalar32;
use crate::state::wave::Wave;

const MODE: u32 = 1;
const MEMORY_BASES: u32 = 15;
const SCHEDULING_MODE: u32 = 26;
const SECOND_STATUS: u32 = 28;
/// Where `MODE` has the high bits of vector registers on gfx1250, and VSKIP on gfx9.
const HIGH_BITS_SHIFT: u32 = 12;
const SKIP_BIT: u32 = 28;

/// Two high bits of a register's number for each of three sources and then for the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HighBits {
    pub bits: u8,
    pub unknown: u8,
}

impl HighBits {
    pub const CLEAR: Self = Self { bits: 0, unknown: 0 };

    pub fn join(self, other: Self) -> Self {
        let unknown = self.unknown | other.unknown | self.bits ^ other.bits;
        Self { bits: self.bits & !unknown, unknown }
    }
}

/// A write of some of those bits.
#[derive(Clone, Copy)]
pub struct HighBitsChange {
    written: u8,
    value: HighBits,
}

impl HighBitsChange {
    pub fn applied_to(self, old: HighBits) -> HighBits {
        let merge = |old: u8, new: u8| old & !self.written | new & self.written;
        HighBits {
            bits: merge(old.bits, self.value.bits),
            unknown: merge(old.unknown, self.value.unknown),
        }
    }
}

pub enum ModeOp {
    /// It does nothing when it runs, since the instructions after it were decoded with it.
    SetHighBits(HighBitsChange),
    /// Vector instructions are skipped while bit `bit` of `value` is set.
    Skip {
        value: Input,
        bit: Input,
    },
    /// In mode 2, software orders vector results and memory instructions.
    SetScheduling(Input),
    /// How many vector results, and reads of a memory instruction's sources, may be outstanding.
    WaitForAlu {
        results: Option<u32>,
        sources: Option<u32>,
    },
    Get {
        result: RegisterRange,
        from: Input,
        field: Field,
    },
}

/// Some bits of a hardware register.
#[derive(Clone, Copy)]
pub struct Field {
    register: u32,
    first: u32,
    mask: u32,
}

/// `hwreg(NAME, FIRST, COUNT)`, or the number that encodes that.
fn field(operands: &Operands, index: usize) -> Option<Field> {
    let [register, first, count] = match operands.integer(index) {
        Some(bits) => [bits & 63, bits >> 6 & 31, (bits >> 11 & 31) + 1],
        None => {
            let inside = operands.operand(index)?.text.strip_prefix("hwreg(")?.strip_suffix(')')?;
            let parts = split_outside(inside, |_, byte| byte == b',');
            let named = || encoding::hardware_register(parts[0], operands.target).map(i64::from);
            let part =
                |index: usize, default| parts.get(index).map_or(Some(default), |it| number(it));
            // One that the tables do not name has none of the meanings here.
            [
                number(parts[0]).or_else(named).unwrap_or(0),
                part(1, 0)? & 31,
                part(2, 32)?.clamp(1, 32),
            ]
        }
    };
    Some(Field { register: register as u32, first: first as u32, mask: u32::MAX >> (32 - count) })
}

/// A write of a hardware register. The inner result is `None` if it changes nothing that is
/// modelled.
pub fn decode_write(name: &str, operands: &mut Operands) -> Option<Option<ModeOp>> {
    let features = operands.target.features;
    match name {
        "set_vgpr_msb" => {
            let value = HighBits { bits: operands.integer(0)? as u8, unknown: 0 };
            return Some(Some(ModeOp::SetHighBits(HighBitsChange { written: u8::MAX, value })));
        }
        "setvskip" => {
            let [value, bit] = [0, 1].map(|index| operands.uniform(index, Type::WORD));
            return Some(Some(ModeOp::Skip { value: value?, bit: bit? }));
        }
        _ => {}
    }
    let Field { register, first, mask } = field(operands, 0)?;
    let value = operands.uniform(1, Type::WORD)?;
    Some(match register {
        MODE if features.is_cdna5 => high_bits(first, mask, value).map(ModeOp::SetHighBits),
        MODE if features.generation == 9 && mask << first >> SKIP_BIT & 1 == 1 => {
            Some(ModeOp::Skip { value, bit: Input::Constant((SKIP_BIT - first).into()) })
        }
        SCHEDULING_MODE if features.generation == 12 && first == 0 => {
            Some(ModeOp::SetScheduling(value))
        }
        _ => None,
    })
}

/// What a write of `MODE` does to the high bits, which it keeps with the result's first.
fn high_bits(first: u32, mask: u32, value: Input) -> Option<HighBitsChange> {
    let reorder = |mode: u32| ((mode >> HIGH_BITS_SHIFT) as u8).rotate_right(2);
    let written = reorder(mask << first);
    let known = |mode| HighBits { bits: reorder(mode), unknown: 0 };
    Some(match value {
        // An immediate sets them even if they lie outside its field, and LLVM relies on that.
        Input::Constant(bits) if written == 0 => {
            HighBitsChange { written: u8::MAX, value: known(bits as u32) }
        }
        Input::Constant(bits) => HighBitsChange { written, value: known((bits as u32) << first) },
        _ if written == 0 => return None,
        _ => HighBitsChange { written, value: HighBits { bits: 0, unknown: u8::MAX } },
    })
}

/// A read of a hardware register whose value is known.
pub fn decode_read(operands: &mut Operands) -> Option<ModeOp> {
    let field = field(operands, 1)?;
    let from = match (field.register, operands.target.generation) {
        (MEMORY_BASES, ..12) => {
            Input::Constant(SHARED_APERTURE >> 48 << 16 | PRIVATE_APERTURE >> 48)
        }
        (SECOND_STATUS, 12) => Input::Scalars(RegisterRange::new(CLUSTER_STATE, 1)),
        _ => return None,
    };
    Some(ModeOp::Get { result: operands.scalar_result(0)?, from, field })
}

/// An `s_wait_alu`. Only two of its counts are ever left to software.
pub fn decode_wait(operands: &Operands) -> Option<ModeOp> {
    let named = super::wait::named_counts(operands.text);
    let count = |wanted: &str| {
        let &(_, first, width) = DEPENDENCIES.iter().find(|it| it.0 == wanted)?;
        let most = (1 << width) - 1;
        let stated = match (number(operands.text), &named) {
            (Some(bits), _) => bits >> first & most,
            (None, named) => named.iter().flatten().find(|it| it.0.ends_with(wanted))?.1,
        };
        (stated < most).then_some(stated as u32)
    };
    Some(ModeOp::WaitForAlu { results: count("va_vdst"), sources: count("vm_vsrc") })
}

impl ModeOp {
    pub fn high_bits(&self) -> Option<HighBitsChange> {
        if let Self::SetHighBits(change) = self { Some(*change) } else { None }
    }

    /// Whether it changes how later instructions run.
    pub fn steers(&self) -> bool {
        matches!(self, Self::Skip { .. })
    }

    pub fn note_implicit(&self, implicit: &mut Implicit) {
        implicit.is_indexed |= self.steers();
    }

    pub fn execute(&self, wave: &mut Wave) -> Executed {
        let registers = &mut wave.registers;
        match *self {
            Self::SetHighBits(_) => {}
            Self::Skip { value, bit } => {
                let [value, bit] = [value, bit].map(|input| registers.word(input, 0));
                if bit.unknown & 31 != 0 || value.unknown >> (bit.bits & 31) & 1 == 1 {
                    return Err(Stop::Unknown(
                        "whether vector instructions are skipped",
                        value.taint.join(bit.taint),
                    ));
                }
                wave.modes.skips_vectors = value.bits >> (bit.bits & 31) & 1 == 1;
            }
            Self::SetScheduling(mode) => {
                let mode = registers.word(mode, 0);
                if mode.unknown & 3 != 0 {
                    return Err(Stop::Unknown("the scheduling mode", mode.taint));
                }
                let order = wave.modes.software_order.take();
                wave.modes.software_order = (mode.bits & 3 == 2).then(|| order.unwrap_or_default());
            }
            Self::WaitForAlu { results, sources } => {
                wave.modes.software_order.iter_mut().for_each(|order| order.wait(results, sources))
            }
            Self::Get { result, from, field } => {
                let whole = registers.word(from, 0);
                let [bits, unknown] =
                    [whole.bits, whole.unknown].map(|it| it >> field.first & field.mask);
                registers.set_scalar(
                    result.first,
                    Scalar32 { bits, unknown, taint: whole.taint, value_number: 0 },
                );
            }
        }
        Ok(Next::Continue)
    }
}
