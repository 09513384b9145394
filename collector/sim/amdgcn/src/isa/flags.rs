//! Synchronisation through memory: the events of flags, and the reads that poll them.
//!
//! Where a file has atomics that return a value, every atomic also orders memory, but stays an
//! access.

use trace_device::poll::{Attempt, Backoff};
use trace_device::{DeviceMemory, Purpose, mix};
use trace_formats::{Activity, Event, Object, ObjectKind, Op as EventOp, Order, Until};

use super::next::Next;
use crate::arch::addresses::{MemoryWord, Space};
use crate::state::counters::Counter;
use crate::state::dry_run::{Read, ReadKind};
use crate::state::wave::{Status, Wave};
use crate::state::workgroup::{Context, FlagObject, Workgroup};

/// Atomics on further words order nothing.
const MAX_OBJECTS: usize = 1 << 16;

/// The word at `address` as an object of the trace, if there is room for it.
fn object<'g>(
    group: &'g mut Workgroup,
    global: &DeviceMemory,
    address: u64,
) -> Option<&'g mut FlagObject> {
    if !group.flag_objects.contains_key(&address) {
        if group.flag_objects.len() >= MAX_OBJECTS && group.flags.at(address).is_none() {
            return None;
        }
        let object = Object::new(name(global, address), ObjectKind::Flag { value: None });
        let id = group.tracer.recorder.writer.add_object(object);
        group.flag_objects.insert(address, FlagObject { id, writes: 0, written_cycle: 0 });
    }
    group.flag_objects.get_mut(&address)
}

fn name(global: &DeviceMemory, address: u64) -> String {
    match (Space::of(address), global.locate(address)) {
        (Space::Lds, _) => format!("the flag at LDS {:#x}", address as u32),
        (_, Some((allocation, offset))) if allocation.purpose == Purpose::Buffer => {
            format!("the flag at byte {offset} of `{}`", allocation.name)
        }
        _ => "a flag in global memory".into(),
    }
}

/// Records a write that has been made to a flag or by an atomic. `update` is the order of an
/// atomic.
pub fn record_write(context: &mut Context, word: MemoryWord, update: Option<Order>) {
    let Context { wave, group, global } = context;
    let value = group.known_value(global, word);
    let site = group.tracer.site(wave.here());
    let Some(object) = object(group, global, word.address) else { return };
    object.writes += 1;
    object.written_cycle = wave.clock.now();
    let id = object.id;
    let op = if update.is_some() { EventOp::Update { value } } else { EventOp::Store { value } };
    let mut event = Event::on(id, site, op);
    event.order = update.unwrap_or(Order::Release);
    // LDS operations take effect in order, so this one follows the wave's earlier ones.
    event.carries = (word.space() == Space::Lds).then_some(Counter::Lds.queue());
    group.tracer.drain_all(wave);
    group.tracer.recorder.writer.event_in_order(wave.agent, &event);
    group.tracer.stall(wave, Activity::Signal(id), Some(0));
    group.schedule_mattered = true;
}

/// Records a read of a flag, unless the wave has read it since its last write.
pub fn record_read(context: &mut Context, word: MemoryWord) {
    let Context { wave, group, global } = context;
    let seen = group.known_value(global, word);
    let site = group.tracer.site(wave.here());
    let Some(&mut object) = object(group, global, word.address) else { return };
    if wave.flags_seen.insert(word.address, object.writes) != Some(object.writes) {
        let mut event = Event::on(object.id, site, EventOp::Wait { until: Until::Any, seen });
        event.order = Order::Acquire;
        group.tracer.drain_all(wave);
        group.tracer.recorder.writer.event_in_order(wave.agent, &event);
        group.tracer.stall(wave, Activity::Wait(object.id), Some(object.written_cycle));
    }
    group.schedule_mattered = true;
}

/// Records that the poll which `wave` sleeps at never ends.
pub fn record_endless_poll(wave: &mut Wave, group: &mut Workgroup, global: &DeviceMemory) {
    let Some(poll) = wave.polls.find(wave.poll_site()) else { return };
    let polled = poll.subject[0];
    let word = group.flags.at(polled.address).unwrap_or(polled);
    let seen = group.known_value(global, word);
    let site = group.tracer.site(wave.here());
    let Some(&mut FlagObject { id, .. }) = object(group, global, word.address) else { return };
    let until = seen.map_or(Until::Any, Until::Not);
    let mut event = Event::on(id, site, EventOp::Wait { until, seen });
    event.order = Order::Acquire;
    event.returned = false;
    group.tracer.recorder.writer.event_in_order(wave.agent, &event);
    group.tracer.stall(wave, Activity::Wait(id), None);
}

/// A read that changed nothing, and so may be part of a spin.
pub struct Polled<'w> {
    /// In a dry run, those that are not flags come first.
    pub words: &'w [MemoryWord],
    /// A hash of their values, which are known.
    pub values: u64,
    pub is_atomic: bool,
}

/// Decides what the wave does after such a read.
pub fn poll(context: &mut Context, polled: Polled) -> Next {
    let Context { wave, group, .. } = context;
    let Polled { words, values, is_atomic } = polled;
    let Some(first) = words.first() else { return Next::Continue };
    // Reads on two sides of a barrier are no repeats of each other.
    let reading =
        words.iter().fold(mix(values, wave.arrivals), |hash, word| mix(hash, word.address));
    let is_flag = group.flags.at(first.address).is_some();
    if !is_flag && group.dry_run.is_some() {
        let is_stale =
            words.iter().any(|word| group.stale_value(wave.agent, word.address).is_some());
        let read = Read { reading, changes: group.changes, is_stale };
        match group.dry_run.as_mut().map(|dry_run| dry_run.classify(wave, read)) {
            Some(ReadKind::Suspect) => {}
            Some(ReadKind::Poll) => {
                words.iter().for_each(|&word| group.flags.insert(word));
                return Next::Continue;
            }
            Some(ReadKind::Plain) | None => return Next::Continue,
        }
    }
    let is_of_device_memory = words.iter().any(|word| word.space() == Space::Global);
    wave.has_polled_global |= is_of_device_memory;
    let attempt = Attempt {
        site: wave.poll_site(),
        reading,
        effects: wave.effects,
        is_of_device_memory,
        is_atomic,
        is_bare_retry: false,
    };
    match wave.polls.fail(attempt, words.into()) {
        Backoff::Yield => Next::Yield,
        Backoff::Demote => Next::Demote,
        Backoff::Sleep => {
            wave.status = Status::Sleeping { changes: group.changes };
            Next::Demote
        }
    }
}
