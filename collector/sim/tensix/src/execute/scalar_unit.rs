//! The Scalar Unit, as far as page counts and addresses go through a thread's registers.

use trace_formats::AccessKind::{Read, Write};

use super::{Instruction, config_unit};
use crate::arch::Arch;
use crate::memory::Word;
use crate::opcode::*;
use crate::tile::Tile;
use crate::tile::address::{LOCAL_RAM, Region};
use crate::tile::agents::{Attempt, Stop};
use crate::trace::{RangeAccess, Tracer, footprint_of};

/// Runs an instruction that changes nothing but registers. Those on address counters do nothing.
pub fn execute(gprs: &mut [Word; 64], instruction: Instruction) {
    match instruction.opcode() {
        // These two forms read the packers' results.
        SETDMAREG if instruction.bit(7) && instruction.bit(23) => {
            gprs[instruction.index(6, 3) * 4..][..4].fill(Word::UNKNOWN);
        }
        SETDMAREG if instruction.bit(7) => gprs[instruction.index(6, 1)] = Word::UNKNOWN,
        SETDMAREG => {
            // Half of an unknown register is worth knowing: page counts use the low half alone.
            let gpr = &mut gprs[instruction.index(6, 1)];
            let shift = 16 * instruction.bits(0, 0);
            *gpr = Word::new(gpr.bits & !(0xFFFF << shift) | instruction.bits(23, 8) << shift);
        }
        ADDDMAREG..=CMPDMAREG => {
            let left = gprs[instruction.index(5, 0)];
            let right = match instruction.bit(23) {
                true => Word::new(instruction.bits(11, 6)),
                false => gprs[instruction.index(11, 6)],
            };
            gprs[instruction.index(17, 12)] =
                left.combine(right, |a, b| compute(instruction, a, b));
        }
        LOADREG => gprs[instruction.index(23, 18)] = Word::UNKNOWN,
        _ => {}
    }
}

/// Records an instruction's use of the registers that its core stores to as well.
pub fn record_gprs(tile: &Tile, tracer: &mut Tracer, instruction: Instruction) {
    let shared = tile.sharing.stored_gprs[instruction.thread];
    if shared == 0 || !instruction.who.in_kernel() {
        return;
    }
    let gpr = |low| 1u64 << instruction.bits(low + 5, low);
    let (read, written) = match instruction.opcode() {
        SETDMAREG => (0, gpr(1)),
        ADDDMAREG..=CMPDMAREG => (gpr(0) | if instruction.bit(23) { 0 } else { gpr(6) }, gpr(12)),
        STOREREG => (gpr(18), 0),
        LOADREG => (0, gpr(18)),
        RDCFG => (0, gpr(16)),
        _ => match config_unit::copied_gprs(&tile.config, instruction) {
            Some((gprs, _)) => (gprs.map(|index| 1 << index).sum(), 0),
            None => return,
        },
    };
    for (kind, mask) in [(Read, read & shared), (Write, written & shared)] {
        if mask != 0 {
            let access = RangeAccess::within(kind, tile.memories.gprs[instruction.thread]);
            tracer.access_to(instruction.who, access, footprint_of([(0, mask)]));
        }
    }
}

fn compute(instruction: Instruction, a: u32, b: u32) -> u32 {
    match (instruction.opcode(), instruction.bits(20, 18)) {
        (ADDDMAREG, _) => a.wrapping_add(b),
        (SUBDMAREG, _) => a.wrapping_sub(b),
        (MULDMAREG, _) => (a & 0xFFFF) * (b & 0xFFFF),
        (BITWOPDMAREG, 0) => a & b,
        (BITWOPDMAREG, 1) => a | b,
        (BITWOPDMAREG, _) => a ^ b,
        (SHIFTDMAREG, 0) => a.wrapping_shl(b),
        (SHIFTDMAREG, _) => a.wrapping_shr(b),
        (_, 0) => (a > b).into(),
        (_, 1) => (a < b).into(),
        _ => (a == b).into(),
    }
}

/// The device register that a STOREREG writes.
pub fn store_address(arch: &Arch, instruction: Instruction) -> Attempt<u32> {
    let address = LOCAL_RAM + 4 * instruction.bits(17, 0);
    match Region::of(address, arch) {
        Region::Noc { .. } => Err(Stop::not_modelled("a thread's store to the NoC's registers")),
        _ => Ok(address),
    }
}
