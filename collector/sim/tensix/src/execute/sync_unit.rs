//! The Sync Unit's instructions on semaphores, and the waits that it latches.

use trace_device::ones;
use trace_formats::{Op, Until};

use super::Instruction;
use crate::arch::{StallConditions, bit};
use crate::opcode::{SEMINIT, SEMPOST, STALLWAIT};
use crate::tile::Tile;
use crate::tile::agents::{Attempt, Stop};
use crate::tile::src_banks::SrcBanks;
use crate::tile::sync_unit::{SemaphoreOp, Semaphores};
use crate::tile::thread::Thread;
use crate::tile::wait_gate::{BLOCKS_FPU, Condition, SemWait, StallWait};
use crate::trace::{Issuer, Sequence, SyncObject, Tracer, WorkQueue};

/// STALLWAIT's conditions for the two unpackers.
const UNPACKER_CONDITIONS: [u32; 2] = [1 << 1, 1 << 2];

pub fn change_semaphore(
    tile: &mut Tile,
    tracer: &mut Tracer,
    who: Issuer,
    index: usize,
    op: SemaphoreOp,
) {
    tile.semaphores.apply(tracer, who, index, op);
    tile.refresh_wait_gates();
}

/// SEMINIT, SEMPOST and SEMGET.
pub fn change_semaphores(tile: &mut Tile, tracer: &mut Tracer, instruction: Instruction) {
    let mask = instruction.bits(9, 2);
    let op = match instruction.opcode() {
        SEMINIT => {
            SemaphoreOp::Init { value: instruction.bits(19, 16), max: instruction.bits(23, 20) }
        }
        SEMPOST => SemaphoreOp::Post,
        _ => SemaphoreOp::Get,
    };
    tile.threads[instruction.thread].wait_gate.note_own_change(mask);
    ones(mask).for_each(|index| change_semaphore(tile, tracer, instruction.who, index, op));
}

/// STALLWAIT and SEMWAIT.
pub fn latch_wait(tile: &mut Tile, tracer: &mut Tracer, instruction: Instruction) -> Attempt {
    let thread = &mut tile.threads[instruction.thread];
    let condition = match instruction.opcode() {
        STALLWAIT => Condition::Units(stall_wait(&tile.arch.stall, thread, tracer, instruction)),
        _ if instruction.bits(1, 0) == 0 => {
            return Err(Stop::Abandoned("a SEMWAIT with no condition is undefined".into()));
        }
        _ => Condition::Semaphores(SemWait {
            mask: instruction.bits(9, 2),
            needs_value: instruction.bit(0),
            needs_room: instruction.bit(1),
            changed_since: 0,
        }),
    };
    let block_mask = nonzero_or(instruction.bits(23, 15), BLOCKS_FPU);
    thread.wait_gate.latch(instruction.who, block_mask, condition);
    tile.refresh_wait_gates();
    Ok(())
}

fn nonzero_or(field: u32, default: u32) -> u32 {
    if field == 0 { default } else { field }
}

/// Whether `word` is a STALLWAIT for its core's stores.
pub fn awaits_core_stores(masks: &StallConditions, word: u32) -> bool {
    word >> 24 == STALLWAIT && word & masks.core_stores != 0
}

/// What a STALLWAIT waits for.
fn stall_wait(
    masks: &StallConditions,
    thread: &Thread,
    tracer: &mut Tracer,
    Instruction { who, word, .. }: Instruction,
) -> StallWait {
    let newest = tracer.sequence;
    let conditions = nonzero_or(word & masks.all, masks.default);
    let if_named = |mask: u32, work: Sequence| if conditions & mask != 0 { work } else { 0 };
    let fpu = if_named(masks.fpu, thread.last_fpu_work);
    let sfpu = if_named(masks.sfpu, thread.last_sfpu_work);
    // Until the instruction that released a bank has finished, the FPU still points at that bank,
    // which is valid.
    let mut is_stale = |src: usize| {
        let release = thread.last_releases[src];
        release > fpu.max(sfpu) && !tracer.is_drained(who.agent, WorkQueue::Math, release)
    };
    StallWait {
        stale_srcs: u32::from(is_stale(0)) | u32::from(is_stale(1)) << 1,
        core_stores: awaits_core_stores(masks, word),
        unpackers: UNPACKER_CONDITIONS.map(|mask| if_named(mask, newest)),
        packer: if_named(masks.packer, newest),
        math: fpu.max(sfpu),
        src_bits: conditions >> masks.first_src_bit,
    }
}

/// Ends and records the latched wait, if it blocks `instruction`.
pub fn pass_wait_gate(tile: &mut Tile, tracer: &mut Tracer, instruction: Instruction) -> Attempt {
    let wait_gate = &mut tile.threads[instruction.thread].wait_gate;
    let Some(wait) = wait_gate.wait_that_blocks(tile.arch, instruction.word) else { return Ok(()) };
    if !wait.was_met
        && let Some(stop) = wait.condition.first_unmet(&tile.semaphores, &tile.src)
    {
        return Err(stop);
    }
    wait_gate.unlatch();
    let who = Issuer { agent: instruction.who.agent, ..wait.who };
    match wait.condition {
        Condition::Semaphores(wait) => record_semwait(&tile.semaphores, tracer, who, wait),
        Condition::Units(wait) => {
            record_stallwait(&tile.src, tracer, who, wait);
            if wait.core_stores {
                receive_stores(tile, tracer, who, instruction.thread);
            }
        }
    }
    Ok(())
}

/// Orders a thread after the stores of its core that its STALLWAITs so far have asked for.
pub fn receive_stores(tile: &mut Tile, tracer: &mut Tracer, who: Issuer, thread: usize) {
    for _ in 0..std::mem::take(&mut tile.threads[thread].unreceived_stores) {
        let stores = tracer.object(tile.name, SyncObject::CoreStores(thread));
        tracer.wait(who, stores, Op::Receive);
    }
}

fn record_semwait(semaphores: &Semaphores, tracer: &mut Tracer, who: Issuer, wait: SemWait) {
    for (index, until) in wait.parts() {
        // The condition may be history by now. The wait then follows what made the present value.
        let still_holds =
            !bit(wait.changed_since, index as u32) && semaphores.satisfies(index, until);
        semaphores.record_wait(tracer, who, index, if still_holds { until } else { Until::Any });
    }
}

fn record_stallwait(src: &SrcBanks, tracer: &mut Tracer, who: Issuer, wait: StallWait) {
    for (index, work) in wait.unpackers.into_iter().enumerate() {
        tracer.drain(who, WorkQueue::Unpacker(index), work);
    }
    tracer.drain(who, WorkQueue::Packer, wait.packer);
    tracer.drain(who, WorkQueue::Math, wait.math);
    let proved = StallWait { src_bits: wait.src_bits & !(wait.stale_srcs << 2), ..wait };
    proved.src_conditions().for_each(|condition| src.acquire(tracer, who, condition));
}
