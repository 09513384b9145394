//! The way of a Tensix instruction: from its core's push, through the wait gate, to a unit.

use trace_formats::Op;

use super::{Instruction, config_unit, math, registers, scalar_unit, sync_unit, transfers};
use crate::arch::{CoreId, bit};
use crate::opcode::*;
use crate::tile::Tile;
use crate::tile::agents::{Attempt, Processor, Stop};
use crate::tile::core::PushedMop;
use crate::tile::expanders::MOP;
use crate::tile::frontend::QueuedInstruction;
use crate::trace::{Issuer, SyncObject, Tracer, WorkQueue};

/// Queues an instruction for a TRISC's own thread. One from BRISC runs at once on `named_thread`,
/// as BRISC's own work.
pub fn push(
    tile: &mut Tile,
    tracer: &mut Tracer,
    id: CoreId,
    named_thread: usize,
    word: u32,
) -> Attempt {
    if matches!(word >> 24, ATGETM | ATRELM | SEMINIT..=SEMWAIT) {
        tracer.cover(tile.cores[id.index()].location());
    }
    let Some(thread) = id.thread() else {
        return execute_at_once(tile, tracer, id, named_thread, word);
    };
    let who = tile.core_issuer(id);
    let core = &mut tile.cores[id.index()];
    let frontend = &mut tile.threads[thread].frontend;
    if frontend.is_full() {
        return Err(Stop::Wait(SyncObject::ThreadIdle(thread), None));
    }
    let queued = frontend.push(tile.arch, word, core.location(), tracer.cycle(who.agent));
    for (index, instruction) in queued.enumerate() {
        let awaits_stores = sync_unit::awaits_core_stores(&tile.arch.stall, instruction.word);
        if awaits_stores && std::mem::take(&mut core.has_unawaited_store) {
            instruction.awaits_stores = true;
            let stores = tracer.object(tile.name, SyncObject::CoreStores(thread));
            tracer.signal(who.labelled("STALLWAIT"), stores, Op::Send, Some(WorkQueue::CoreStores));
        }
        // Most pushes follow each other directly, and the thread is already ordered after all else.
        if index == 0 && tracer.record_count(who.agent) != core.published_records {
            instruction.has_edge = true;
            let fifo = tracer.object(tile.name, SyncObject::InstructionFifo(thread));
            tracer.signal(who.labelled("push"), fifo, Op::Send, None);
            core.published_records = tracer.record_count(who.agent);
        }
    }
    core.has_signed_off = false;
    if word >> 24 == MOP {
        core.mop = Some(PushedMop {
            who: who.labelled("MOP"),
            first_word: if bit(word, 23) { 0 } else { 1 },
            pushed: frontend.pushed_count(),
            waits: tracer.wait_count(who.agent),
        });
    }
    Ok(())
}

fn execute_at_once(
    tile: &mut Tile,
    tracer: &mut Tracer,
    core: CoreId,
    thread: usize,
    word: u32,
) -> Attempt {
    // A core is too slow to push the next instruction within a cycle.
    tile.config_accesses.fresh[thread] = None;
    if word >> 24 == NOP {
        return Ok(());
    }
    let who = tile.core_issuer(core).labelled(mnemonic(word));
    execute(tile, tracer, Instruction { who, thread, word }).map_err(|stop| match stop {
        Stop::Abandoned(_) | Stop::UnknownOperand(_) => stop,
        _ => Stop::Abandoned(format!("{} pushes {word:#010x}, which has to wait", core.name())),
    })
}

/// Runs a thread's next instruction.
pub fn step(tile: &mut Tile, tracer: &mut Tracer, thread: usize) -> Attempt {
    let agent = tile.agents.id(Processor::Thread(thread));
    let Some(next) = tile.threads[thread].frontend.next_mut() else {
        return Err(Stop::Wait(SyncObject::InstructionFifo(thread), Some(Op::Receive)));
    };
    let QueuedInstruction { word, awaits_stores, follows_nop, .. } = *next;
    let who = Issuer { agent, location: Some(next.location), label: mnemonic(word) };
    tracer.advance_to(agent, next.cycle);
    if std::mem::take(&mut next.has_edge) {
        let fifo = tracer.object(tile.name, SyncObject::InstructionFifo(thread));
        tracer.wait(who, fifo, Op::Receive);
    }
    if follows_nop {
        tile.config_accesses.fresh[thread] = None;
    }
    execute(tile, tracer, Instruction { who, thread, word })?;
    tile.threads[thread].unreceived_stores += u32::from(awaits_stores);
    tracer.spend(agent, 1);
    let frontend = &mut tile.threads[thread].frontend;
    let was_full = frontend.is_full();
    frontend.retire();
    if was_full && !frontend.is_full() {
        let core = tile.agents.id(Processor::Core(CoreId::of_thread(thread)));
        tracer.advance_to(core, tracer.cycle(agent));
    }
    Ok(())
}

/// Takes an instruction through the wait gate and runs it.
fn execute(tile: &mut Tile, tracer: &mut Tracer, instruction: Instruction) -> Attempt {
    let Instruction { who, thread, word } = instruction;
    sync_unit::pass_wait_gate(tile, tracer, instruction)?;
    match instruction.opcode() {
        ATGETM => tile.mutexes.lock(tracer, who, thread, instruction.bits(15, 0))?,
        ATRELM => tile.mutexes.unlock(tracer, who, thread, instruction.bits(15, 0))?,
        STALLWAIT | SEMWAIT => sync_unit::latch_wait(tile, tracer, instruction)?,
        SEMINIT..=SEMGET => sync_unit::change_semaphores(tile, tracer, instruction),
        _ if tile.threads[thread].wait_gate.has_semwait() => {
            let who = who.labelled(unblocked_label(word));
            dispatch(tile, tracer, Instruction { who, ..instruction })?;
        }
        _ => dispatch(tile, tracer, instruction)?,
    }
    if instruction.opcode() != WRCFG {
        tile.config_accesses.fresh[thread] = None;
    }
    if let Some(history) = &mut tile.threads[thread].history {
        history.push(word);
    }
    Ok(())
}

/// Runs an instruction of any unit but the Sync Unit.
fn dispatch(tile: &mut Tile, tracer: &mut Tracer, instruction: Instruction) -> Attempt {
    let Instruction { who, thread, word } = instruction;
    scalar_unit::record_gprs(tile, tracer, instruction);
    match instruction.opcode() {
        UNPACR => transfers::unpack(tile, tracer, instruction)?,
        UNPACR_NOP => transfers::unpack_nothing(tile, tracer, instruction)?,
        SETDVALID => transfers::set_dvalid(tile, tracer, instruction, word & 3)?,
        PACR => transfers::pack(tile, tracer, instruction)?,
        CONV3S1..=APOOL3S1 | MPOOL3S2 | APOOL3S2 | MFCONV3S1 | RSTDMA | FLUSHDMA | TBUFCMD => {
            return Err(Stop::not_modelled(mnemonic(word)));
        }
        0x08..=0x3A => math::execute_on_fpu(tile, tracer, instruction)?,
        0x70..=0x99 => math::execute_on_sfpu(tile, tracer, instruction),
        XMOV | PACR_SETREG | LOADIND | STOREIND | ATINCGET..=ATCAS | STREAMWAIT => {
            return Err(Stop::not_modelled(mnemonic(word)));
        }
        STOREREG => {
            let address = scalar_unit::store_address(tile.arch, instruction)?;
            let value = tile.threads[thread].gprs[instruction.index(23, 18)];
            registers::write(tile, tracer, who, address, value)?;
        }
        REG2FLOP | 0xB0..=0xB8 => {
            config_unit::execute(tile, tracer, instruction);
        }
        // The range has the address counters and the arithmetic.
        NOP | 0x05 | SETDMAREG | 0x50..=0x5E | DMANOP | LOADREG => {
            scalar_unit::execute(&mut tile.threads[thread].gprs, instruction)
        }
        _ => {
            let reason = format!("{word:#010x} is not a Tensix instruction of {}", tile.arch.name);
            return Err(Stop::Abandoned(reason));
        }
    }
    Ok(())
}
