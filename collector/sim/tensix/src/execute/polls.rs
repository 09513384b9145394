//! A core's loads from outside itself, any of which may be a poll.
//!
//! A poll that fails leaves no event. One that passes is recorded as a wait, and so is one in which
//! the core is stuck when the run ends.

use trace_formats::{AccessKind, Op, Until};

use super::core_stores;
use crate::arch::CoreId;
use crate::memory::Word;
use crate::poll::{Course, Poll, Prediction};
use crate::riscv::Load;
use crate::tile::address::Region;
use crate::tile::agents::{Attempt, Processor, Stop};
use crate::tile::core::{LoadKind, Proof};
use crate::tile::{Tile, noc};
use crate::trace::{SyncObject, Tracer};

fn poll<'t>(tile: &'t Tile, tracer: &Tracer, core: CoreId, load: Load) -> Poll<'t> {
    Poll { tile, core, load, cycle: tracer.cycle(tile.agents.id(Processor::Core(core))) }
}

/// Whether the core gets past a load of `value`, or only goes round its loop once more. It stops
/// where another round would change nothing.
fn gets_past(
    tile: &mut Tile,
    tracer: &Tracer,
    core: CoreId,
    load: Load,
    value: Word,
) -> Attempt<bool> {
    let Prediction { course, watched, .. } = poll(tile, tracer, core, load).predict(value);
    let processor = Processor::Core(core);
    match course {
        Course::Proceeds => {
            tile.agents.end_forcing(processor);
            Ok(true)
        }
        Course::EntersSpin => Ok(false),
        Course::MayTimeOut if tile.agents.use_forced_try(processor) => Ok(false),
        _ => Err(Stop::Poll { load, watched, may_time_out: course == Course::MayTimeOut }),
    }
}

pub(super) fn load_l1(
    tile: &mut Tile,
    tracer: &mut Tracer,
    core: CoreId,
    load: Load,
) -> Attempt<Word> {
    let Load { address, bytes, .. } = load;
    let who = tile.core_issuer(core).labelled("load");
    let value = tile.l1.ram.load(address, bytes);
    let is_firmwares_own = tile.l1.is_firmware_flag(address) && !who.in_kernel();
    let is_poll = !is_firmwares_own && is_polling_instruction(tile, tracer, core, load, value);
    if tile.l1.is_firmware_flag(address) {
        gets_past(tile, tracer, core, load, value)?;
        tile.l1.acquire_firmware_flags(tracer, who, address, bytes);
        let may_be_data = tile.l1.provenance.is_some() && !is_poll;
        return Ok(if !may_be_data || tile.l1.note_load(address) { value } else { Word::UNKNOWN });
    }
    if is_poll {
        tile.l1.add_flag_word(address);
    }
    if tile.l1.is_data(address) {
        tracer.access(who, tile.l1.range(AccessKind::Read, address, bytes));
        if core.thread().is_some() && who.in_kernel() {
            tile.arguments.note_load(&tile.l1.ram, address);
        }
        return Ok(if tile.l1.note_load(address) { value } else { Word::UNKNOWN });
    }
    if gets_past(tile, tracer, core, load, value)? {
        let until = poll(tile, tracer, core, load).flag_condition();
        tile.l1.acquire_flag_word(tracer, who.labelled("semaphore wait"), address & !3, until);
    }
    Ok(value)
}

/// Each instruction is tried once in a launch, since looking ahead at every load would be slow.
fn is_polling_instruction(
    tile: &mut Tile,
    tracer: &Tracer,
    core: CoreId,
    load: Load,
    value: Word,
) -> bool {
    let pc = tile.cores[core.index()].cpu.pc;
    if let Some(&kind) = tile.cores[core.index()].load_kinds.get(&pc) {
        return kind != LoadKind::Plain;
    }
    let kind = poll(tile, tracer, core, load).classify(value.bits);
    tile.cores[core.index()].load_kinds.insert(pc, kind);
    kind != LoadKind::Plain
}

pub(super) fn load_register(
    tile: &mut Tile,
    tracer: &mut Tracer,
    core: CoreId,
    load: Load,
) -> Attempt<Word> {
    let value = tile.peek(core, load).unwrap_or(Word::UNKNOWN);
    let who = tile.core_issuer(core);
    let is_poll = who.in_kernel() && is_polling_instruction(tile, tracer, core, load, value);
    if !gets_past(tile, tracer, core, load, value)? {
        return Ok(value);
    }
    let poll = poll(tile, tracer, core, load);
    match Region::of(load.address, tile.arch) {
        Region::Semaphore(index) => {
            let until = poll.semaphore_condition(index);
            tile.semaphores.record_wait(tracer, who.labelled("semaphore poll"), index, until);
        }
        Region::BufferCounter(number, counter) => {
            let passes = |count| poll.passes(count);
            let least = tile.buffers.least_passing_count(number, counter, who.agent, passes);
            if let Some(least) = least {
                let thread = core.thread().map(|thread| &tile.threads[thread]);
                tile.buffers.record_wait(tracer, who, number, counter, least, thread);
            }
        }
        Region::Noc { noc, offset } => tile.noc.record_barrier(tracer, who, core, noc, offset),
        region @ (Region::Config(_) | Region::Gpr(_)) if who.in_kernel() => {
            if is_poll {
                core_stores::follow_thread(tile, tracer, core);
            }
            if let Region::Config(index) = region {
                tile.cores[core.index()].loaded_config = Some(index);
            }
            core_stores::prove_by(tile, tracer, core, load, Proof::StoresDone);
        }
        _ => {}
    }
    Ok(value)
}

/// Whether a core that spins on `address` waits for something that the model keeps. If not, the
/// hardware may well end the wait.
pub fn is_modelled(tile: &Tile, address: u32) -> bool {
    match Region::of(address, tile.arch) {
        Region::L1 | Region::Semaphore(_) | Region::BufferCounter(..) | Region::MailboxTest(_) => {
            true
        }
        Region::Noc { offset, .. } => noc::is_counter(offset),
        _ => false,
    }
}

/// Records the poll in which a core is stuck.
pub fn record_stuck(tile: &Tile, tracer: &mut Tracer, core: CoreId, load: Load) {
    debug_assert!(is_modelled(tile, load.address));
    let poll = poll(tile, tracer, core, load);
    let value = tile.peek(core, load).unwrap_or(Word::UNKNOWN).bits;
    let wait = |until| Some(Op::Wait { until, seen: Some(value.into()) });
    let (label, object, op) = match Region::of(load.address, tile.arch) {
        Region::Semaphore(index) => {
            let until = poll.semaphore_condition(index);
            ("semaphore poll", tile.semaphores.object(tracer, index), wait(until))
        }
        Region::BufferCounter(number, counter) => {
            let until = tile.buffers.missing_pages(number, counter, |count| poll.passes(count));
            (counter.wait_label(), tile.buffers.object(tracer, number), wait(until))
        }
        Region::MailboxTest(from) => {
            let mailbox = tracer.object(tile.name, SyncObject::Mailbox { from, to: core });
            ("mailbox poll", mailbox, Some(Op::Receive))
        }
        Region::Noc { noc, offset } => {
            let until = poll.word_condition(value);
            ("NoC barrier", tile.noc.counter_object(tracer, noc, offset), wait(until))
        }
        _ if tile.l1.is_firmware_flag(load.address) => {
            ("semaphore wait", tile.l1.firmware_object(tracer, load.address, load.bytes), None)
        }
        _ => {
            let word = load.address & !3;
            let seen = u64::from(tile.l1.ram.load(word, 4).bits);
            // All that is known of a loop with no simple condition is that this value fails.
            let until = match poll.flag_condition() {
                Until::Any => Until::Not(seen),
                until => until,
            };
            let wait = Op::Wait { until, seen: Some(seen) };
            ("semaphore wait", tile.l1.flag_object(tracer, word), Some(wait))
        }
    };
    tracer.stuck(tile.core_issuer(core).labelled(label), object, op);
}
