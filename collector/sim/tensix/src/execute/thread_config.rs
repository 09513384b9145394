//! A thread's own configuration as checked memory, by word.
//!
//! Only its `SETC16` writes there, so the one race is with its own unfinished instructions. The
//! manual does not say when those read a word, and such a race is a warning.
//!
//! Stock kernels change some words with no stall, so these are taken to be read at the gate: the
//! state, the offset into Dest, the unpackers' words, and the address modes of the FPU.

use trace_formats::AccessKind::{Read, Write};

use super::Instruction;
use crate::arch::Arch;
use crate::opcode::{DOTPV, ELWSUB, GAPOOL, GMPOOL, MVMUL};
use crate::tile::Tile;
use crate::trace::{RangeAccess, Tracer, WorkQueue, footprint_of};

/// One word, as a mask, by its numbers on Wormhole and on Blackhole.
fn word(arch: &Arch, wormhole: usize, blackhole: usize) -> u64 {
    1 << if arch.is_blackhole { blackhole } else { wormhole }
}

/// What a load or a store of the SFPU reads, which applies the address mode `mode`.
pub fn sfpu_words(arch: &Arch, mode: usize) -> u64 {
    let base = if arch.is_blackhole { 0 } else { 1 << 2 };
    let srcs = word(arch, 7 + 2 * mode, 12 + mode);
    let bias = word(arch, 48 + mode, 47 + mode);
    base | srcs | bias | 1 << (arch.config.thread_dest_address_modes + mode)
}

/// What an instruction of the FPU reads, which computes or moves numbers.
pub fn fpu_words(arch: &Arch, instruction: Instruction) -> u64 {
    let forced_format = word(arch, 56, 55);
    let fidelity = word(arch, 6, 11);
    let releases = instruction.bits(23, 22) != 0;
    let kept_valid = u64::from(releases) << arch.config.thread_clear_dvalid_disable;
    match instruction.opcode() {
        MVMUL..=DOTPV | ELWSUB | GAPOOL => forced_format | kept_valid | fidelity,
        GMPOOL => forced_format | kept_valid,
        _ => forced_format,
    }
}

/// The address mode of a PACR.
pub fn packer_words(arch: &Arch, instruction: Instruction) -> u64 {
    word(arch, 31, 37) << instruction.bits(16, 15)
}

/// Records that an instruction, which has just started on `unit`, reads a mask of words.
pub fn record_reads(
    tile: &Tile,
    tracer: &mut Tracer,
    instruction: Instruction,
    words: u64,
    unit: WorkQueue,
) {
    let Instruction { who, thread, .. } = instruction;
    let words = words & tile.sharing.changed_own_words[thread];
    if words != 0 && who.in_kernel() {
        let read = RangeAccess::within(Read, tile.memories.thread_configs[thread]);
        tracer.access_to(who, read.on(unit).tolerated(), footprint_of([(0, words)]));
    }
}

/// Records a SETC16 that is about to run, unless it leaves its word as it is.
pub fn record_write(tile: &mut Tile, tracer: &mut Tracer, instruction: Instruction) {
    let Instruction { who, thread, .. } = instruction;
    let index = instruction.bits(23, 16);
    let changes = tile.threads[thread].config.read(index as usize) != instruction.bits(15, 0);
    if changes && index < u64::BITS && who.in_kernel() {
        tile.sharing.changed_own_words[thread] |= 1 << index;
        tracer.access(who, RangeAccess::new(Write, tile.memories.thread_configs[thread], index, 1));
    }
}
