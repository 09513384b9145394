//! What a core writes past its thread's queue, and the loads that order that with the thread.
//!
//! A store to the configuration or to a Tensix register travels on a queue of its own, so it can
//! overtake earlier pushes and be overtaken by later ones (`BackendConfiguration.md`). A load
//! proves something only once it has its value (`MemoryOrdering.md`).

use trace_formats::AccessKind::{Read, Write};

use crate::arch::CoreId;
use crate::memory::Word;
use crate::riscv::{self, Load};
use crate::tile::Tile;
use crate::tile::agents::{Attempt, Processor, Stop};
use crate::tile::core::Proof;
use crate::trace::{Issuer, RangeAccess, Sequence, SyncObject, Tracer, WorkQueue};

const UNITS: [WorkQueue; 4] =
    [WorkQueue::Unpacker(0), WorkQueue::Unpacker(1), WorkQueue::Packer, WorkQueue::Math];
const MOP_WORDS: u32 = 9;

fn start_store(tile: &mut Tile, tracer: &mut Tracer, who: Issuer, core: CoreId) {
    tracer.start(who.agent, WorkQueue::CoreStores, 0, 0);
    tile.cores[core.index()].has_unawaited_store = true;
}

pub fn store_config(tile: &mut Tile, tracer: &mut Tracer, core: CoreId, index: usize, value: Word) {
    let who = tile.core_issuer(core).labelled("store");
    let written = tile.config.write_mapped(index, value);
    // A load and a store of one word put back the other bits, whatever has happened to them since.
    if tile.cores[core.index()].loaded_config.take() == Some(index) {
        let who = who.labelled("load and store of a whole word");
        tile.config_accesses.load(tracer, who, (written.position, written.kept));
    }
    if written.changed != 0 && who.in_kernel() {
        start_store(tile, tracer, who, core);
    }
    tile.config_accesses.write(tracer, who, core.thread(), written, Some(WorkQueue::CoreStores));
}

/// `index` counts over the registers of all threads, but a TRISC reaches only those of its own.
pub fn store_gpr(tile: &mut Tile, tracer: &mut Tracer, core: CoreId, index: usize, value: Word) {
    let who = tile.core_issuer(core).labelled("store");
    let thread = core.thread().unwrap_or(index / 64);
    let old = std::mem::replace(&mut tile.threads[thread].gprs[index % 64], value);
    if who.in_kernel() && (old != value || !value.known) {
        tile.sharing.stored_gprs[thread] |= 1 << (index % 64);
        start_store(tile, tracer, who, core);
        let write = RangeAccess::new(Write, tile.memories.gprs[thread], index as u32 % 64, 1);
        tracer.access(who, write.on(WorkQueue::CoreStores));
    }
}

/// Only a change of its words can show that a MOP is still being expanded, so the expander's read
/// is recorded then.
pub fn store_mop(tile: &mut Tile, tracer: &mut Tracer, thread: usize, index: usize, value: u32) {
    let core = CoreId::of_thread(thread);
    let who = tile.core_issuer(core).labelled("store");
    let frontend = &mut tile.threads[thread].frontend;
    let is_change = frontend.set_mop_config(index, value);
    let Some(mop) = tile.cores[core.index()].mop.filter(|_| is_change) else { return };
    // The core may have learnt from its wait that the thread is past the MOP. If it has not,
    // another schedule shows the thread behind.
    let has_waited = tracer.wait_count(who.agent) > mop.waits;
    if has_waited && frontend.retired_count() >= mop.pushed {
        return;
    }
    let memory = tile.memories.mops[thread];
    let queue = WorkQueue::MopExpander;
    tracer.start(who.agent, queue, 0, 0);
    let read = RangeAccess::new(Read, memory, mop.first_word, MOP_WORDS - mop.first_word);
    tracer.access(mop.who, read.on(queue));
    tracer.access(who, RangeAccess::new(Write, memory, index as u32, 1));
    tracer.drain(who, queue, Sequence::MAX);
}

/// How many instructions can overtake the load that a core is at, if that matters.
fn overtakers(tile: &Tile, core: CoreId, load: Load) -> Option<u64> {
    let location = tile.cores[core.index()].location();
    let following = (1..).map_while(|count| tile.fetch(location.pc.wrapping_add(4 * count)));
    riscv::overtakers(load, following).filter(|_| location.in_kernel)
}

/// Lets the core know `proof` from the first instruction that must wait for its load.
pub fn prove_by(tile: &mut Tile, tracer: &mut Tracer, core: CoreId, load: Load, proof: Proof) {
    let label = match proof {
        Proof::ThreadIdle => "tensix_sync",
        Proof::MopsDone => "mop_sync",
        Proof::StoresDone => "load",
    };
    let who = tile.core_issuer(core).labelled(label);
    settle(tile, tracer, core);
    let early = overtakers(tile, core, load);
    let cycle = tracer.cycle(who.agent) + 1 + early.unwrap_or(0);
    tile.cores[core.index()].pending_proof = Some((cycle, who, proof));
    if early.is_none() {
        settle(tile, tracer, core);
    }
}

/// Records what the core's pending load proves, if it has one.
pub fn settle(tile: &mut Tile, tracer: &mut Tracer, id: CoreId) {
    let core = &mut tile.cores[id.index()];
    let Some((_, who, proof)) = core.pending_proof.take() else { return };
    if matches!(proof, Proof::StoresDone | Proof::ThreadIdle) {
        core.has_unawaited_store = false;
        tracer.drain(who, WorkQueue::CoreStores, Sequence::MAX);
    }
    if matches!(proof, Proof::MopsDone | Proof::ThreadIdle) {
        core.mop = None;
    }
    if let (Proof::ThreadIdle, Some(thread)) = (proof, id.thread()) {
        let idle = tracer.object(tile.name, SyncObject::ThreadIdle(thread));
        tracer.acquire(who, idle);
    }
}

/// A core's wait for its thread and that thread's units to finish.
pub fn tensix_sync(tile: &mut Tile, tracer: &mut Tracer, id: CoreId, load: Load) -> Attempt {
    let Some(thread) = id.thread() else { return Ok(()) };
    if !tile.threads[thread].frontend.is_empty() {
        return Err(Stop::Wait(SyncObject::ThreadIdle(thread), None));
    }
    let core = tile.core_issuer(id).labelled("tensix_sync");
    let idle = tracer.object(tile.name, SyncObject::ThreadIdle(thread));
    let who = Issuer { agent: tile.agents.id(Processor::Thread(thread)), ..core };
    let finish = |tracer: &mut Tracer| {
        UNITS.into_iter().for_each(|unit| tracer.drain(who, unit, Sequence::MAX));
        tracer.release(who, idle, None);
    };
    // Working kernels leave the value unused, so what overtakes the load is only a warning.
    if overtakers(tile, id, load).is_some() {
        tracer.unpromised(finish);
        tracer.acquire(core, idle);
    }
    finish(tracer);
    tile.cores[id.index()].has_signed_off = true;
    prove_by(tile, tracer, id, load, Proof::ThreadIdle);
    Ok(())
}

/// Orders a core after its thread, when its poll has seen what that thread wrote.
pub fn follow_thread(tile: &Tile, tracer: &mut Tracer, id: CoreId) {
    let Some(thread) = id.thread() else { return };
    let core = tile.core_issuer(id).labelled("poll");
    let progress = tracer.object(tile.name, SyncObject::ThreadIdle(thread));
    let who = Issuer { agent: tile.agents.id(Processor::Thread(thread)), ..core };
    tracer.release(who, progress, None);
    tracer.acquire(core, progress);
}
