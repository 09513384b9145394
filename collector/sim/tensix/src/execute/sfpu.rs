//! The SFPU's registers, which all threads share. They have no contents here.

use trace_formats::AccessKind::{Read, Write};

use super::Instruction;
use crate::opcode::*;
use crate::tile::Tile;
use crate::trace::{RangeAccess, Tracer, WorkQueue, footprint_of};

/// The registers that most instructions can write, and the constants that SFPCONFIG sets.
const GENERAL: u64 = 0xFF;
const CONSTANTS: u64 = 0x7800;

/// Records the registers of an instruction that has just started.
pub fn record_registers(tile: &mut Tile, tracer: &mut Tracer, instruction: Instruction) {
    if !instruction.who.in_kernel() {
        return;
    }
    tile.sharing.sfpu_threads |= 1 << instruction.thread;
    if tile.sharing.sfpu_threads.is_power_of_two() {
        return;
    }
    let (read, written) = operands(instruction);
    let writable = if instruction.opcode() == SFPCONFIG { CONSTANTS } else { GENERAL };
    let written = written & writable;
    for (kind, mask) in [(Read, read & (GENERAL | CONSTANTS) & !written), (Write, written)] {
        let access = RangeAccess::within(kind, tile.memories.sfpu).on(WorkQueue::Math);
        tracer.access_to(instruction.who, access, footprint_of([(0, mask)]));
    }
}

/// The registers that it reads and that it writes, as masks. Those that it names through register
/// 7, or that a macro goes on to use, are not followed.
fn operands(instruction: Instruction) -> (u64, u64) {
    let register = |low| 1u64 << instruction.bits(low + 3, low);
    let [a, b, c, d] = [16, 12, 8, 4].map(register);
    let mode = instruction.bits(3, 0);
    match instruction.opcode() {
        SFPLOAD | SFPLOADI => (0, register(20)),
        SFPLOADMACRO => (0, 1 << (instruction.bits(21, 20) | instruction.bits(0, 0) << 2)),
        SFPSTORE => (register(20), 0),
        SFPLUT => (0xF, register(20)),
        SFPLUTFP32 => (0x7F, d),
        SFPMULI | SFPADDI => (0, d),
        SFPMAD..=SFPMUL | SFPMUL24 => (a | b | c, d),
        SFPSTOCHRND => (c, d),
        SFPSETCC => (c, 0),
        SFPLE | SFPGT if !instruction.bit(3) => (c | d, 0),
        SFPSWAP => (0, c | d),
        SFPTRANSP => (0, GENERAL),
        SFPSHFT2 if mode <= 2 => (if mode == 2 { c } else { 0 }, 0xF),
        SFPCONFIG => (if instruction.bit(0) { 0 } else { 1 }, d),
        SFPPUSHC | SFPPOPC | SFPENCC | SFPCOMPC | SFPNOP => (0, 0),
        _ => (c, d),
    }
}
