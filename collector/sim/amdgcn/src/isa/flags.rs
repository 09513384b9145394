//! Synchronisation through memory: the events of flags, and the reads that poll them.
//!
//! Where a file has atomics that return a value, every atomic also orders memory, but stays an
//! access.

use trace_device::poll::{Attempt, Backoff};
use trace_device::{DeviceMemory, Purpose, mix, ones};
use trace_formats::{Activity, Event, Object, ObjectKind, Op as EventOp, Order, Until};

use super::lds_barrier;
use super::next::Next;
use super::places::Places;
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
    // Each workgroup of a cluster has its own LDS.
    let key = (address, if Space::of(address) == Space::Lds { group.member } else { 0 });
    if !group.flag_objects.contains_key(&key) {
        if group.flag_objects.len() >= MAX_OBJECTS && group.flags.at(address).is_none() {
            return None;
        }
        let object = Object::new(name(global, address), ObjectKind::Flag { value: None });
        let id = group.tracer.recorder.writer.add_object(object);
        group.flag_objects.insert(key, FlagObject { id, writes: 0, written_cycle: 0 });
    }
    group.flag_objects.get_mut(&key)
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

/// Whether the events of this word are the cohort's to record.
fn is_shared(group: &Workgroup, word: MemoryWord) -> bool {
    word.space() == Space::Global && group.tracer.recorder.global.is_in_cohort()
}

/// In a dry run, makes a flag of each word with whose store a lane gives back a lock.
pub fn find_unlocks(context: &mut Context, places: &[Places], bytes: usize) {
    let Context { wave, group, .. } = context;
    // A wider store fills memory, and is no atomic release.
    let Some(dry_run) = group.dry_run.as_ref().filter(|_| bytes <= 8) else { return };
    let [places] = places else { return };
    for lane in ones(places.known_lanes()) {
        let address = places.addresses[lane];
        if dry_run.claimed_from((wave.agent, lane), address).is_some() {
            group.flags.insert(MemoryWord { address, bytes });
        }
    }
}

/// Records a write that has been made to a flag or by an atomic. `update` is the order of an
/// atomic.
pub fn record_write(context: &mut Context, word: MemoryWord, update: Option<Order>) {
    if context.group.flags.is_barrier(word) {
        return lds_barrier::record_store(context, word);
    }
    let Context { wave, group, global } = context;
    if is_shared(group, word) {
        group.schedule_mattered = true;
        return;
    }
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
    group.schedule_mattered = true;
    if is_shared(group, word) {
        return;
    }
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
}

/// Records that the poll which `wave` sleeps at never ends.
pub fn record_endless_poll(wave: &mut Wave, group: &mut Workgroup, global: &DeviceMemory) {
    let Some(poll) = wave.polls.find(wave.poll_site()) else { return };
    let polled = poll.subject[0];
    let word = group.flags.at(polled.address).unwrap_or(polled);
    let seen = group.known_value(global, word);
    let site = group.tracer.site(wave.here());
    let shared = group.tracer.recorder.global.flag(word.address);
    let until = seen.map_or(Until::Any, Until::Not);
    let barrier = lds_barrier::endless_wait(group, word);
    let flag = || {
        Some((
            shared.or_else(|| Some(object(group, global, word.address)?.id))?,
            EventOp::Wait { until, seen },
        ))
    };
    let Some((id, op)) = barrier.or_else(flag) else { return };
    let mut event = Event::on(id, site, op);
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

/// Decides what the wave does after a load that may poll `bytes` bytes at each of `addresses`,
/// although no dry run has shown that it does.
pub fn observe(context: &mut Context, addresses: impl Iterator<Item = u64>, bytes: usize) -> Next {
    let parts = |address: u64| {
        let part = move |at: usize| MemoryWord {
            address: address.wrapping_add(at as u64),
            bytes: (bytes - at).min(8),
        };
        (0..bytes).step_by(8).map(part)
    };
    let mut words: Vec<_> = addresses.flat_map(parts).collect();
    words.dedup();
    let value = |word: &MemoryWord| context.global.read_number(word.address, word.bytes).0;
    let values = words.iter().map(value).fold(0, mix);
    context.group.schedule_mattered |= context.group.tracer.recorder.global.is_in_cohort();
    poll(context, Polled { words: &words, values, is_atomic: false })
}

/// Decides what the wave does after such a read.
pub fn poll(context: &mut Context, polled: Polled) -> Next {
    let Context { wave, group, .. } = context;
    let Polled { words, values, is_atomic } = polled;
    let Some(first) = words.first() else { return Next::Continue };
    let seen = words.iter().fold(values, |hash, word| mix(hash, word.address));
    // Reads on two sides of a barrier are no repeats of each other.
    let reading = mix(seen, wave.arrivals);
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
    wave.outcome.is_futile = wave.polls.is_futile(attempt.site, reading, wave.effects);
    let backoff = wave.polls.fail(attempt, words.into());
    let round = mix(mix(seen, attempt.site.pc as u64), group.changes);
    let may_spin_past_barriers = is_of_device_memory
        && wave.unknown_branches.is_empty()
        && wave.spin.note(round, wave.arrivals);
    match if may_spin_past_barriers { Backoff::Sleep } else { backoff } {
        Backoff::Yield => Next::Yield,
        Backoff::Demote => Next::Demote,
        Backoff::Sleep => {
            wave.status = Status::Sleeping { changes: group.changes };
            Next::Demote
        }
    }
}
