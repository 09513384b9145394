//! The FPU and the SFPU: the Src banks that an instruction waits for and frees, and the rows of
//! Dest that it touches.

use trace_formats::AccessKind::{self, Read, Write};

use super::{Instruction, read_config, sfpu, thread_config};
use crate::arch::{Arch, bit};
use crate::latency;
use crate::opcode::*;
use crate::tile::Tile;
use crate::tile::agents::Attempt;
use crate::tile::config::{Config, ThreadConfig};
use crate::tile::config_fields::Reader;
use crate::tile::dest::{Dest, DestRwc, HALF_ROWS, ROWS};
use crate::tile::src_banks::{Banks, SrcCondition, selected_srcs};
use crate::tile::thread::Thread;
use crate::trace::{Issuer, RangeAccess, Sequence, Tracer, WorkQueue};

/// A word of a thread's own configuration.
const MATH_OFFSET: usize = 1;
/// Words of the shared configuration.
const ROW_BASE: usize = 6;
/// On Blackhole, bit 3 makes ZEROACC count faces as Wormhole does.
const DEST_ACCESS: usize = 220;

const FACE_ROWS: u32 = 16;
const SRC_A: u32 = 0b01;
const SRC_B: u32 = 0b10;

pub fn execute_on_fpu(tile: &mut Tile, tracer: &mut Tracer, instruction: Instruction) -> Attempt {
    let Instruction { who, thread, .. } = instruction;
    let released = match instruction.opcode() {
        MVMUL..=DOTPV | ELWSUB | GMPOOL | GAPOOL | SETRWC => instruction.bits(23, 22),
        _ => 0,
    };
    let needed = match instruction.opcode() {
        MVMUL..=DOTPV | ELWSUB | GMPOOL | GAPOOL => SRC_A | SRC_B,
        MOVA2D | SHIFTXA => SRC_A,
        MOVB2D | MOVB2A | TRNSPSRCB | SHIFTXB => SRC_B,
        // The manual has no wait here, but stock kernels lose step without one.
        SETRWC => released,
        _ => 0,
    };
    tile.src.wait_for(tracer, who, selected_srcs(needed).map(SrcCondition::FpuBankValid))?;
    access_srcs(tile, tracer, instruction, needed);
    let dest = tile.dest(thread);
    let state = &mut tile.threads[thread];
    match instruction.opcode() {
        CLEARDVALID => {
            state.last_fpu_work = start(tracer, who);
            clear_dvalid(tile, tracer, instruction);
        }
        ZEROACC if instruction.bit(20) => clear_half_or_all(dest, state, tracer, instruction),
        _ => {
            state.last_fpu_work = start(tracer, who);
            access_dest(dest, &tile.config, state, tracer, instruction);
        }
    }
    let reader = match instruction.opcode() {
        MVMUL..=DOTPV | ELWSUB | GMPOOL | GAPOOL | MOVD2A | MOVD2B => Some(Reader::Fpu),
        MOVA2D | MOVB2D | MOVDBGA2D | MOVB2A => Some(Reader::FpuMove),
        _ => None,
    };
    if let Some(reader) = reader {
        read_config(tile, tracer, instruction, reader, WorkQueue::Math);
        let words = thread_config::fpu_words(tile.arch, instruction);
        thread_config::record_reads(tile, tracer, instruction, words, WorkQueue::Math);
    }
    let kept_valid = tile.threads[thread].config.read(tile.arch.config.thread_clear_dvalid_disable);
    for src in selected_srcs(released) {
        if !bit(kept_valid, src as u32) {
            tile.src.clear_valid(tracer, who, src);
        }
        flip(tile, thread, src);
        tile.refresh_wait_gates();
    }
    Ok(())
}

/// Turns the FPU to the other bank of a Src. The hardware does that as the instruction finishes.
fn flip(tile: &mut Tile, thread: usize, src: usize) {
    let thread = &mut tile.threads[thread];
    thread.last_releases[src] = thread.last_fpu_work;
    tile.src.flip_fpu_bank(src);
}

/// Records the banks that an FPU instruction touches. It has waited for the Srcs of `needed`.
fn access_srcs(tile: &Tile, tracer: &mut Tracer, instruction: Instruction, needed: u32) {
    let (read, written, banks) = match instruction.opcode() {
        SETRWC => return,
        MOVD2A => (0, SRC_A, Banks::Fpus),
        MOVD2B => (0, SRC_B, Banks::Fpus),
        MOVB2A => (SRC_B, SRC_A, Banks::Fpus),
        TRNSPSRCB | SHIFTXA | SHIFTXB => (0, needed, Banks::Fpus),
        ZEROSRC if instruction.bit(2) => (0, instruction.bits(1, 0), Banks::Both),
        ZEROSRC if instruction.bit(3) => (0, instruction.bits(1, 0), Banks::Fpus),
        ZEROSRC => (0, instruction.bits(1, 0), Banks::Unpackers),
        _ => (needed, 0, Banks::Fpus),
    };
    for (kind, srcs) in [(Read, read), (Write, written)] {
        for src in selected_srcs(srcs).filter(|_| instruction.who.in_kernel()) {
            tracer.access(instruction.who, tile.src.access(kind, src, banks));
        }
    }
}

pub fn execute_on_sfpu(tile: &mut Tile, tracer: &mut Tracer, instruction: Instruction) {
    let dest = tile.dest(instruction.thread);
    let thread = &mut tile.threads[instruction.thread];
    thread.last_sfpu_work = start(tracer, instruction.who);
    let named_mode = address_mode(tile.arch, instruction);
    let mode = thread.dest_rwc.selected_mode(tile.arch, &thread.config, named_mode);
    access_dest(dest, &tile.config, thread, tracer, instruction);
    sfpu::record_registers(tile, tracer, instruction);
    if matches!(instruction.opcode(), SFPLOAD | SFPSTORE | SFPLOADMACRO) {
        read_config(tile, tracer, instruction, Reader::Sfpu, WorkQueue::Math);
        let words = thread_config::sfpu_words(tile.arch, mode);
        thread_config::record_reads(tile, tracer, instruction, words, WorkQueue::Math);
    }
}

fn start(tracer: &mut Tracer, who: Issuer) -> Sequence {
    tracer.start(who.agent, WorkQueue::Math, latency::MATH, latency::UNIT_RESULT)
}

fn clear_dvalid(tile: &mut Tile, tracer: &mut Tracer, instruction: Instruction) {
    let is_reset = instruction.bit(0);
    let flips = is_reset || !instruction.bit(1);
    let srcs = match is_reset {
        true => vec![0, 0, 1, 1],
        false => selected_srcs(instruction.bits(23, 22)).collect(),
    };
    for src in srcs {
        tile.src.clear_valid(tracer, instruction.who, src);
        if flips {
            flip(tile, instruction.thread, src);
        }
        tile.refresh_wait_gates();
    }
    if is_reset {
        tile.src.rewind();
        tile.refresh_wait_gates();
    }
}

/// This ZEROACC takes effect before later FPU work, so stock kernels do not wait for it. It is in
/// flight only if it queues behind the thread's earlier math.
fn clear_half_or_all(
    dest: Dest,
    thread: &mut Thread,
    tracer: &mut Tracer,
    instruction: Instruction,
) {
    let who = instruction.who;
    let mut access = match instruction.bit(19) {
        true => dest.all(Write),
        false => dest.half(Write, instruction.bits(0, 0) * HALF_ROWS),
    };
    if tracer.has_access_in_flight(who.agent, WorkQueue::Math) {
        thread.last_fpu_work = start(tracer, who);
        access = access.on(WorkQueue::Math);
    }
    tracer.access(who, access);
}

/// Records the access of an FPU or SFPU instruction, and moves the thread's RWC.
fn access_dest(
    dest: Dest,
    config: &Config,
    thread: &mut Thread,
    tracer: &mut Tracer,
    instruction: Instruction,
) {
    let arch = config.arch;
    let rows = |kind: AccessKind, count: u32| {
        let base =
            thread.config.read(MATH_OFFSET) + config.read(&thread.config, ROW_BASE).bits % ROWS;
        Some(dest.rows(kind, base + thread.dest_rwc.row + instruction.word % ROWS, count))
    };
    let access = match instruction.opcode() {
        SETRWC | INCRWC => return move_rwc(&mut thread.dest_rwc, instruction),
        MVMUL..=DOTPV | ELWSUB => rows(Write, 8),
        GMPOOL | GAPOOL | SFPSTORE | SFPLOADMACRO => rows(Write, 4),
        // Kernels load a constant register to apply an address mode and nothing else.
        SFPLOAD if instruction.bit(23) => None,
        SFPLOAD => rows(Read, 4),
        MOVD2A | MOVD2B => rows(Read, if instruction.bit(13) { 4 } else { 1 }),
        MOVA2D | MOVDBGA2D => rows(Write, if instruction.bit(13) { 8 } else { 1 }),
        MOVB2D if arch.is_blackhole => rows(Write, [1, 8, 4, 8][instruction.index(13, 12)]),
        MOVB2D => rows(Write, [1, 8, 4, 8][instruction.index(14, 13)]),
        ZEROACC if instruction.bit(19) => cleared_face(dest, config, &thread.config, instruction),
        ZEROACC => rows(Write, 1),
        // These have an address mode, and leave Dest as it is.
        MOVB2A | SHIFTXB | 0x22..=0x25 | 0x31 | 0x32 | 0x3A => None,
        _ => return,
    };
    if let Some(access) = access {
        tracer.access(instruction.who, access.on(WorkQueue::Math));
    }
    thread.dest_rwc.apply_address_mode(arch, &thread.config, address_mode(arch, instruction));
}

/// SETRWC and INCRWC.
fn move_rwc(rwc: &mut DestRwc, instruction: Instruction) {
    let rows = instruction.bits(17, 14);
    let from_carriage_return = instruction.bit(20);
    match instruction.opcode() {
        INCRWC if from_carriage_return => rwc.increment_carriage_return(rows),
        INCRWC => rwc.increment(rows),
        _ if instruction.bit(21) => rwc.set(rwc.row + rows),
        // It sets only the counters of the Srcs.
        _ if !instruction.bit(2) => {}
        _ if from_carriage_return => rwc.increment_carriage_return(rows),
        _ => rwc.set(rows),
    }
}

fn address_mode(arch: &Arch, instruction: Instruction) -> u32 {
    match (arch.is_blackhole, instruction.opcode()) {
        (true, SFPLOAD..) => instruction.bits(15, 13),
        (true, GMPOOL | GAPOOL) => instruction.bits(17, 15),
        (true, _) => instruction.bits(16, 14),
        (false, SFPLOAD..) => instruction.bits(15, 14),
        (false, _) => instruction.bits(16, 15),
    }
}

/// ZEROACC of 16 rows. Its operand counts faces: on Wormhole from the start of Dest, on Blackhole
/// from the half that the thread's offset lies in.
fn cleared_face(
    mut dest: Dest,
    config: &Config,
    thread: &ThreadConfig,
    instruction: Instruction,
) -> Option<RangeAccess> {
    let is_blackhole = config.arch.is_blackhole;
    dest.holds_32_bits = instruction.bit(if is_blackhole { 18 } else { 21 });
    let half = if dest.holds_32_bits { HALF_ROWS / 2 } else { HALF_ROWS };
    let row = instruction.bits(7, 0) * FACE_ROWS;
    let keeps_the_numbers = is_blackhole && instruction.bit(17);
    // Kernels name a face past the end to apply an address mode and nothing else.
    let is_past_the_end = row >= 2 * half;
    if keeps_the_numbers || is_past_the_end {
        return None;
    }
    let is_relative = is_blackhole && !bit(config.read(thread, DEST_ACCESS).bits, 3);
    let is_in_upper_half = thread.read(MATH_OFFSET) % ROWS >= half;
    let row = if is_relative && is_in_upper_half { row | half } else { row };
    Some(dest.rows(Write, row, FACE_ROWS))
}
