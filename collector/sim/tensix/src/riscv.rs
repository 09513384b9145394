//! RV32IM with Zaamo, Zba, Zbb and the packing of Zbkb, on values that may be unknown. It knows no
//! memory map.

use crate::arch::{bit, bits};
use crate::memory::Word;

const RETURN_ADDRESS: usize = 1;
const GLOBAL_POINTER: usize = 3;

/// The registers of one core.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cpu {
    pub pc: u32,
    /// The registers whose values are unknown, as a mask.
    unknown: u32,
    pub registers: [u32; 32],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Load {
    pub address: u32,
    pub bytes: u32,
    register: usize,
    signed: bool,
}

/// What an instruction needs from outside the core.
///
/// The first three are complete. For the others the caller finishes the instruction, or tries it
/// again.
#[derive(Clone, Copy, Debug)]
pub enum Effect {
    Nothing,
    Call,
    Return,
    Load(Load),
    Store {
        address: u32,
        bytes: u32,
        value: Word,
    },
    Atomic {
        load: Load,
        operand: Word,
        operation: fn(u32, u32) -> u32,
    },
    /// A Tensix instruction, placed in the code with `.ttinsn`.
    Push(u32),
    Break,
    /// A jump to itself.
    Spin,
    /// The named operand, which decides what happens next, is unknown.
    UnknownOperand(&'static str),
    NotModelled,
}

impl Cpu {
    pub fn at(pc: u32) -> Self {
        Self { pc, ..Self::default() }
    }

    #[inline]
    pub fn read(&self, register: u32) -> Word {
        Word {
            bits: self.registers[register as usize & 31],
            known: !bit(self.unknown, register & 31),
        }
    }

    #[inline]
    fn write(&mut self, register: usize, value: Word) {
        if register != 0 {
            self.registers[register & 31] = value.bits;
            self.unknown = self.unknown & !(1 << register) | u32::from(!value.known) << register;
        }
    }

    /// Finishes a store or a push.
    #[inline]
    pub fn advance(&mut self) {
        self.pc = self.pc.wrapping_add(4);
    }

    /// Finishes a load or an atomic, which read `value`.
    #[inline]
    pub fn finish_load(&mut self, load: Load, value: Word) {
        let spare = 32 - 8 * load.bytes;
        let high = value.bits << spare;
        let extended = if load.signed { (high as i32 >> spare) as u32 } else { high >> spare };
        self.write(load.register, Word { bits: extended, known: value.known });
        self.advance();
    }

    /// Starts the instruction `word`, which lies at the program counter.
    #[inline]
    pub fn execute(&mut self, word: u32) -> Effect {
        let rd = bits(word, 11, 7) as usize;
        let funct3 = bits(word, 14, 12);
        let a = self.read(word >> 15);
        let b = self.read(word >> 20);
        let immediate = (word as i32 >> 20) as u32;
        let result = match word & 0x7F {
            0x37 => Word::new(word & !0xFFF),
            0x17 => Word::new(self.pc.wrapping_add(word & !0xFFF)),
            0x13 | 0x33 => {
                let (value, known) = match bit(word, 5) {
                    true => (with_register(word, a.bits, b.bits), a.known && b.known),
                    false => (with_immediate(word, a.bits, immediate), a.known),
                };
                let Some(value) = value else { return Effect::NotModelled };
                if known { Word::new(value) } else { Word::UNKNOWN }
            }
            0x6F => return self.jump(rd, self.pc.wrapping_add(jump_offset(word))),
            0x67 if !a.known => return Effect::UnknownOperand("a jump"),
            0x67 => {
                let is_return = rd == 0 && bits(word, 19, 15) as usize == RETURN_ADDRESS;
                return match self.jump(rd, a.bits.wrapping_add(immediate) & !1) {
                    Effect::Nothing if is_return => Effect::Return,
                    effect => effect,
                };
            }
            0x63 => return self.branch(word, a, b),
            0x03 | 0x23 | 0x2F => return memory_effect(word, a, b),
            // Fences and CSRs control caches, which the model does not have.
            0x0F => Word::new(0),
            0x73 if funct3 != 0 => Word::new(0),
            0x73 if word == 0x0010_0073 => return Effect::Break,
            _ if word & 3 != 3 => return Effect::Push(word.rotate_right(2)),
            _ => return Effect::NotModelled,
        };
        self.write(rd, result);
        self.advance();
        Effect::Nothing
    }

    /// The core as a kernel at `pc` finds it. Only the global pointer is sure to be as it is now.
    pub fn entering(&self, pc: u32) -> Self {
        let mut cpu = Self { pc, unknown: !1, ..Self::default() };
        cpu.write(GLOBAL_POINTER, self.read(GLOBAL_POINTER as u32));
        cpu
    }

    /// Makes a register unknown.
    pub fn forget(&mut self, register: u32) {
        self.write(register as usize, Word::UNKNOWN);
    }

    /// Keeps only the values that `other` has too, and says whether it lost any.
    pub fn keep_common(&mut self, other: &Self) -> bool {
        let unknown = self.unknown;
        for register in 0..32 {
            if self.read(register) != other.read(register) {
                self.forget(register);
            }
        }
        self.unknown != unknown
    }

    fn jump(&mut self, link: usize, target: u32) -> Effect {
        if target == self.pc {
            return Effect::Spin;
        }
        self.write(link, Word::new(self.pc.wrapping_add(4)));
        self.pc = target;
        if link == RETURN_ADDRESS { Effect::Call } else { Effect::Nothing }
    }

    #[inline]
    fn branch(&mut self, word: u32, a: Word, b: Word) -> Effect {
        let (Some(a), Some(b)) = (a.get(), b.get()) else {
            return Effect::UnknownOperand("a branch");
        };
        let holds = match bits(word, 14, 13) {
            0 => a == b,
            2 => (a as i32) < b as i32,
            3 => a < b,
            _ => return Effect::NotModelled,
        };
        let offset = if holds != bit(word, 12) { branch_offset(word) } else { 4 };
        self.jump(0, self.pc.wrapping_add(offset))
    }
}

/// The manual's name for an instruction's major opcode, and the register that it writes.
pub fn classify(word: u32) -> (&'static str, Option<u32>) {
    let destination = Some(bits(word, 11, 7)).filter(|&register| register != 0);
    match word & 0x7F {
        0x03 => ("LOAD", destination),
        0x0F => ("MISC-MEM", None),
        0x13 => ("OP-IMM", destination),
        0x17 => ("AUIPC", destination),
        0x23 => ("STORE", None),
        0x2F => ("AMO", destination),
        0x33 => ("OP", destination),
        0x37 => ("LUI", destination),
        0x63 => ("BRANCH", None),
        0x67 => ("JALR", destination),
        0x6F => ("JAL", destination),
        0x73 => ("SYSTEM", destination),
        _ => (".ttinsn", None),
    }
}

/// Where the instruction at `pc` may go, if it is a conditional branch.
pub fn branch_target(pc: u32, word: u32) -> Option<u32> {
    (word & 0x7F == 0x63).then(|| pc.wrapping_add(branch_offset(word)))
}

/// The registers that an instruction reads.
pub fn sources(word: u32) -> impl Iterator<Item = u32> {
    let count = match word & 0x7F {
        0x23 | 0x2F | 0x33 | 0x63 => 2,
        0x03 | 0x13 | 0x67 => 1,
        _ => 0,
    };
    [bits(word, 19, 15), bits(word, 24, 20)].into_iter().take(count)
}

/// How many of the instructions that follow `load` can start before it has its value, if one of
/// them is a store or a push. A use of the value waits for it, and so does the eighth instruction
/// (`MemoryOrdering.md`). A jump is taken to wait too.
pub fn overtakers(load: Load, following: impl Iterator<Item = u32>) -> Option<u64> {
    let mut register = Some(load.register as u32).filter(|&register| register != 0);
    let mut waits = |&word: &u32| {
        let is_use = sources(word).any(|source| Some(source) == register);
        register = register.filter(|&own| classify(word).1 != Some(own));
        is_use || matches!(word & 0x7F, 0x63 | 0x67 | 0x6F | 0x73)
    };
    let early: Vec<_> = following.take(7).take_while(|word| !waits(word)).collect();
    let stores = |word: &u32| word & 0x7F == 0x23 || word & 3 != 3;
    early.iter().any(stores).then_some(early.len() as u64)
}

fn sign(word: u32, from_bit: u32) -> u32 {
    ((word as i32 >> 31) as u32) << from_bit
}

fn jump_offset(word: u32) -> u32 {
    sign(word, 20) | word & 0xF_F000 | bits(word, 20, 20) << 11 | bits(word, 30, 21) << 1
}

fn branch_offset(word: u32) -> u32 {
    sign(word, 12) | bits(word, 7, 7) << 11 | bits(word, 30, 25) << 5 | bits(word, 11, 8) << 1
}

#[inline]
fn memory_effect(word: u32, base: Word, value: Word) -> Effect {
    let Some(base) = base.get() else { return Effect::UnknownOperand("an address") };
    let funct3 = bits(word, 14, 12);
    let register = bits(word, 11, 7);
    let bytes = 1 << (funct3 & 3);
    let load = |address| Load { address, bytes, register: register as usize, signed: funct3 < 4 };
    let immediate = (word as i32 >> 20) as u32;
    match (word & 0x7F, funct3) {
        (0x03, 0..=2 | 4 | 5) => Effect::Load(load(base.wrapping_add(immediate))),
        (0x23, 0..=2) => {
            Effect::Store { address: base.wrapping_add(immediate & !31 | register), bytes, value }
        }
        (0x2F, 2) => atomic_operation(word >> 27).map_or(Effect::NotModelled, |operation| {
            Effect::Atomic { load: load(base), operand: value, operation }
        }),
        _ => Effect::NotModelled,
    }
}

fn atomic_operation(funct5: u32) -> Option<fn(u32, u32) -> u32> {
    Some(match funct5 {
        0 => u32::wrapping_add,
        1 => |_, new| new,
        4 => |a, b| a ^ b,
        8 => |a, b| a | b,
        12 => |a, b| a & b,
        16 => |a, b| (a as i32).min(b as i32) as u32,
        20 => |a, b| (a as i32).max(b as i32) as u32,
        24 => u32::min,
        28 => u32::max,
        _ => return None,
    })
}

#[inline]
fn basic(funct3: u32, a: u32, b: u32) -> u32 {
    match funct3 {
        0 => a.wrapping_add(b),
        1 => a.wrapping_shl(b),
        2 => ((a as i32) < b as i32).into(),
        3 => (a < b).into(),
        4 => a ^ b,
        5 => a.wrapping_shr(b),
        6 => a | b,
        _ => a & b,
    }
}

#[inline]
fn with_immediate(word: u32, a: u32, immediate: u32) -> Option<u32> {
    Some(match (bits(word, 14, 12), word >> 20) {
        (funct3 @ (0 | 2..=4 | 6 | 7), _) | (funct3, 0..32) => basic(funct3, a, immediate),
        (5, 0x400..0x420) => (a as i32).wrapping_shr(immediate) as u32,
        (5, 0x600..0x620) => a.rotate_right(immediate),
        (5, 0x287) => {
            u32::from_le_bytes(a.to_le_bytes().map(|byte| if byte == 0 { 0 } else { 0xFF }))
        }
        (5, 0x687) => a.reverse_bits().swap_bytes(),
        (5, 0x698) => a.swap_bytes(),
        (1, 0x600) => a.leading_zeros(),
        (1, 0x601) => a.trailing_zeros(),
        (1, 0x602) => a.count_ones(),
        (1, 0x604) => a as i8 as u32,
        (1, 0x605) => a as i16 as u32,
        _ => return None,
    })
}

#[inline]
fn with_register(word: u32, a: u32, b: u32) -> Option<u32> {
    let signed_a = i64::from(a as i32);
    let signed_b = i64::from(b as i32);
    Some(match (word >> 25, bits(word, 14, 12)) {
        (0, funct3) => basic(funct3, a, b),
        (0x20, 0) => a.wrapping_sub(b),
        (0x20, 5) => (a as i32).wrapping_shr(b) as u32,
        (1, 0) => a.wrapping_mul(b),
        (1, 1) => ((signed_a * signed_b) >> 32) as u32,
        (1, 2) => ((signed_a * i64::from(b)) >> 32) as u32,
        (1, 3) => ((u64::from(a) * u64::from(b)) >> 32) as u32,
        (1, 4) => signed_a.checked_div(signed_b).unwrap_or(-1) as u32,
        (1, 5) => a.checked_div(b).unwrap_or(u32::MAX),
        (1, 6) => signed_a.checked_rem(signed_b).unwrap_or(signed_a) as u32,
        (1, 7) => a.checked_rem(b).unwrap_or(a),
        (0x10, funct3 @ (2 | 4 | 6)) => (a << (funct3 / 2)).wrapping_add(b),
        (0x20, funct3 @ (4 | 6 | 7)) => basic(funct3, a, !b),
        (5, 4) => signed_a.min(signed_b) as u32,
        (5, 5) => a.min(b),
        (5, 6) => signed_a.max(signed_b) as u32,
        (5, 7) => a.max(b),
        (4, 4) => a & 0xFFFF | b << 16,
        (4, 7) => a & 0xFF | (b & 0xFF) << 8,
        (0x30, 1) => a.rotate_left(b),
        (0x30, 5) => a.rotate_right(b),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs one instruction that reads a1 and a2 and writes a0.
    fn result(word: u32, a1: Word, a2: u32) -> Word {
        let mut cpu = Cpu::default();
        cpu.write(11, a1);
        cpu.write(12, Word::new(a2));
        assert!(matches!(cpu.execute(word), Effect::Nothing), "{word:#x}");
        cpu.read(10)
    }

    #[test]
    fn arithmetic_follows_the_manual_at_its_edges() {
        const MIN: u32 = 1 << 31;
        for (name, word, a1, a2, expected) in [
            ("div overflow", 0x02C5_C533, MIN, u32::MAX, MIN),
            ("div by zero", 0x02C5_C533, 7, 0, u32::MAX),
            ("rem by zero", 0x02C5_E533, -7i32 as u32, 0, -7i32 as u32),
            ("mulhsu", 0x02C5_A533, u32::MAX, u32::MAX, u32::MAX),
            ("mulhu", 0x02C5_B533, u32::MAX, u32::MAX, u32::MAX - 1),
            ("srai 4", 0x4045_D513, MIN, 0, 0xF800_0000),
            ("sltiu -1", 0xFFF5_B513, 5, 0, 1),
            ("sh2add", 0x20C5_C533, 3, 1, 13),
            ("andn", 0x40C5_F533, 0b1100, 0b1010, 0b0100),
            ("clz", 0x6005_9513, 1, 0, 31),
            ("packh", 0x08C5_F533, 0x1234, 0x5678, 0x7834),
            ("brev8", 0x6875_D513, 0x0103, 0, 0x80C0),
            ("min", 0x0AC5_C533, u32::MAX, 1, u32::MAX),
        ] {
            assert_eq!(result(word, Word::new(a1), a2), Word::new(expected), "{name}");
        }
    }

    #[test]
    fn an_unknown_value_spreads_and_stops_a_branch() {
        assert_eq!(result(0x00C5_8533, Word::UNKNOWN, 1), Word::UNKNOWN);
        let mut cpu = Cpu::default();
        cpu.write(11, Word::UNKNOWN);
        assert!(matches!(cpu.execute(0x0005_8463), Effect::UnknownOperand("a branch")));
    }
}
