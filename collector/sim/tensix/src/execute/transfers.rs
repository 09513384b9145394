//! The unpackers and the packer.

use trace_formats::AccessKind::{self, Read, Write};

use super::{Instruction, read_config, thread_config};
use crate::arch::{bit, bits};
use crate::latency;
use crate::tile::Tile;
use crate::tile::agents::{Attempt, Processor, Stop};
use crate::tile::config::{Config, ThreadConfig};
use crate::tile::config_fields::Reader;
use crate::tile::dest::{Dest, ROWS};
use crate::tile::src_banks::{Banks, SrcCondition, selected_srcs};
use crate::tile::thread::{Thread, Transfer};
use crate::trace::{RangeAccess, Tracer, WorkQueue};

/// The bytes of L1 that a unit touches for certain. Only a circular buffer's pages give the full
/// extent.
const FIRST_BYTES: u32 = 16;
/// The bytes that a pack with no buffer is taken to fill with unknown data: a tile of 16-bit
/// numbers.
const TILE_BYTES: u32 = 2048;
const TILE_ROWS: u32 = 64;

/// UNPACR.
pub fn unpack(tile: &mut Tile, tracer: &mut Tracer, instruction: Instruction) -> Attempt {
    let Instruction { who, thread, .. } = instruction;
    let src = instruction.index(23, 23);
    let layout = &tile.arch.config;
    let state = &mut tile.threads[thread];
    let only_steps_the_context = instruction.bit(13);
    if only_steps_the_context {
        step_context_counter(&tile.config, state, src, state.context_counters[src]);
        return Ok(());
    }
    let only_flushes_a_cache = instruction.bit(1);
    if only_flushes_a_cache {
        return Ok(());
    }
    let uses_contexts = instruction.bit(7);
    let uses_counter = instruction.bit(3);
    let named = if uses_counter { state.context_counters[src] } else { instruction.index(12, 10) };
    let offset = state.config.read(layout.thread_unpack_context) as usize >> (8 * src) & 15;
    let context = uses_contexts.then_some((named + offset) % 8);
    let thread_config = &tile.threads[thread].config;
    let dest_rows = match src {
        0 => unpacked_rows(tile.dest(thread), &tile.config, thread_config, context)?,
        _ => None,
    };
    // An unpack to Dest waits for SrcA's bank too.
    tile.src.wait_for(tracer, who, [SrcCondition::UnpackerBankFree(src)])?;
    let unpacks_zeros = instruction.bit(4);
    let reader = Reader::Unpacker { src, context, reads_l1: !unpacks_zeros };
    let context = context.unwrap_or(0);
    let word = |index| tile.config.read(thread_config, layout.unpack_address[src] + index).bits;
    let header = word(context).wrapping_add(word(16 + context % 4) & 0xFFFF);
    let kind = (!unpacks_zeros).then_some(Read);
    start(tile, tracer, instruction, WorkQueue::Unpacker(src), header, kind);
    read_config(tile, tracer, instruction, reader, WorkQueue::Unpacker(src));
    if uses_contexts && uses_counter {
        step_context_counter(&tile.config, &mut tile.threads[thread], src, context);
    }
    let target = dest_rows.unwrap_or(tile.src.access(Write, src, Banks::Unpackers));
    tracer.access(who, target.on(WorkQueue::Unpacker(src)));
    if instruction.bit(6) {
        tile.src.set_valid(tracer, who, src);
        tile.refresh_wait_gates();
    }
    Ok(())
}

/// Sets an unpacker's counter to the context after `context`.
fn step_context_counter(config: &Config, thread: &mut Thread, src: usize, context: usize) {
    let word = config.read(&thread.config, config.arch.config.unpack_config[src]).bits;
    let context_count = 1 << bits(word, 7, 6);
    thread.context_counters[src] = if context + 1 < context_count { context + 1 } else { 0 };
}

/// The rows that unpacker 0 writes in a context, if it is set to write Dest and not SrcA.
fn unpacked_rows(
    dest: Dest,
    config: &Config,
    thread: &ThreadConfig,
    context: Option<usize>,
) -> Attempt<Option<RangeAccess>> {
    let layout = &config.arch.config;
    let word = |index| config.read(thread, index);
    let targets_dest = match context {
        None => bit(word(layout.unpack_config[0]).bits, 11),
        Some(context) => {
            bit(word(layout.unpack_config[0] + 1).bits, (4 + context % 4 + context / 4 * 16) as u32)
        }
    };
    if !targets_dest {
        return Ok(None);
    }
    let context =
        context.ok_or_else(|| Stop::not_modelled("unpacking to Dest without contexts"))?;
    let addresses = word(layout.unpack_dest_address + context / 2 % 2).get();
    let addresses =
        addresses.ok_or_else(|| Stop::not_modelled("unpacking to Dest at a computed address"))?;
    // The address counts numbers, 16 to a row, and the first four rows are skipped.
    let row = ((addresses >> (context % 2 * 16) & 0xFFFF) / 16 + ROWS - 4) % ROWS;
    Ok(Some(dest.rows(Write, row, TILE_ROWS)))
}

/// UNPACR_NOP, in the forms that zero a bank or hand it over.
pub fn unpack_nothing(tile: &mut Tile, tracer: &mut Tracer, instruction: Instruction) -> Attempt {
    let src = instruction.index(23, 23);
    let is_blackhole = tile.arch.is_blackhole;
    let zeroes_a_bank = instruction.bits(1, 0) == 1;
    if zeroes_a_bank {
        let condition = match instruction.bit(if is_blackhole { 5 } else { 4 }) {
            true => SrcCondition::UnpackerBankFree(src),
            false => SrcCondition::FpuBankFree(src),
        };
        let who = instruction.who;
        tile.src.wait_for(tracer, who, [condition])?;
        let zeroes_both = instruction.bit(if is_blackhole { 4 } else { 3 });
        let banks = if zeroes_both { Banks::Both } else { Banks::Unpackers };
        let unit = WorkQueue::Unpacker(src);
        tracer.start(who.agent, unit, 0, 0);
        tracer.access(who, tile.src.access(Write, src, banks).on(unit));
    }
    let hands_over = if is_blackhole { instruction.bit(8) } else { instruction.bits(2, 0) == 7 };
    if hands_over { set_dvalid(tile, tracer, instruction, 1 << src) } else { Ok(()) }
}

/// Hands the unpackers' banks of the Srcs in `mask` to the FPU.
///
/// The hardware does not wait for a bank to be free, and kernels rely on timing to keep in step. So
/// the model waits, but only while anyone else can run.
pub fn set_dvalid(
    tile: &mut Tile,
    tracer: &mut Tracer,
    instruction: Instruction,
    mask: u32,
) -> Attempt {
    let is_forced = tile.agents.end_forcing(Processor::Thread(instruction.thread));
    let conditions = selected_srcs(mask).map(SrcCondition::UnpackerBankFree);
    let banks_are_free = tile.src.wait_for(tracer, instruction.who, conditions).is_ok();
    if !banks_are_free && !is_forced {
        return Err(Stop::SrcBankBusy);
    }
    for src in selected_srcs(mask) {
        tile.src.set_valid(tracer, instruction.who, src);
        tile.refresh_wait_gates();
    }
    Ok(())
}

/// PACR.
pub fn pack(tile: &mut Tile, tracer: &mut Tracer, instruction: Instruction) -> Attempt {
    let word = |index| tile.config.read(&tile.threads[instruction.thread].config, index);
    let Some(offset) = word(tile.arch.config.pack_dest_offset).get() else {
        return Err(Stop::Abandoned("the packer's offset into Dest is not known".into()));
    };
    let header = word(tile.arch.config.pack_address).bits;
    let is_flush = instruction.bit(1);
    let packs_zeros = instruction.bit(12);
    start(tile, tracer, instruction, WorkQueue::Packer, header, (!is_flush).then_some(Write));
    if !is_flush {
        let reader = Reader::Packers(instruction.bits(11, 8));
        read_config(tile, tracer, instruction, reader, WorkQueue::Packer);
        let words = thread_config::packer_words(tile.arch, instruction);
        thread_config::record_reads(tile, tracer, instruction, words, WorkQueue::Packer);
    }
    if !is_flush && !packs_zeros {
        let rows = tile.dest(instruction.thread).packed_from(offset);
        tracer.access(instruction.who, rows.on(WorkQueue::Packer));
    }
    Ok(())
}

/// Starts an unpack or a pack of the tile that follows `header`, which counts 16-byte units of L1.
/// `kind` is what it does to L1.
fn start(
    tile: &mut Tile,
    tracer: &mut Tracer,
    instruction: Instruction,
    unit: WorkQueue,
    header: u32,
    kind: Option<AccessKind>,
) {
    let who = instruction.who;
    let cycles = if unit == WorkQueue::Packer { latency::PACK } else { latency::UNPACK };
    let sequence = tracer.start(who.agent, unit, cycles, latency::UNIT_RESULT);
    let address = ((header & 0x1_FFFF) + 1) * 16;
    let has_buffers = tile.has_launched;
    if has_buffers {
        let thread = &mut tile.threads[instruction.thread];
        let number = thread.frontend.retired_count() + 1;
        thread.add_transfer(unit, Transfer { who, sequence, number, address });
        tracer.add_placeholder(who.agent, unit, address);
    }
    // A unit whose address was never set, or has offsets that are not followed, may seem to point
    // at flags or past L1. That must not become a finding.
    let points_at_data = tile.l1.is_data(address) && address < tile.l1.ram.len();
    if let Some(kind) = kind.filter(|_| points_at_data) {
        tracer.access(who, tile.l1.range(kind, address, FIRST_BYTES).on(unit));
        if kind == Write {
            let bytes = if has_buffers { FIRST_BYTES } else { TILE_BYTES };
            tile.l1.ram.forget(address, bytes);
            tile.l1.note_write(address, bytes);
        }
    }
}
