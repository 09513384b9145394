//! Atomics, fences, and words that order memory.
//!
//! A word becomes a flag of the trace when a release, a strong write after a fence or the taking
//! of a lock first touches it, and only in a memory that some thread polls. Other atomics are plain
//! accesses with a strength. In a cohort, the flags in global memory are the device crate's.

use std::hash::{Hash, Hasher};

use smallvec::{SmallVec, smallvec};
use trace_device::global::half_of;
use trace_device::{Taint, mix, ones};
use trace_formats::{ObjectId, Op as EventOp, Order, Scope, Until};

use super::{Context, Executed, Next, global};
use crate::arithmetic::{LANES, Row};
use crate::footprint::Attributes;
use crate::machine::address::{Addresses, Location};
use crate::machine::flags::Flags;
use crate::machine::memory::Memory;
use crate::machine::trace::Trace;
use crate::machine::warp::{Polled, Warp, poll_site};
use crate::machine::{At, Mask, Unknown, latency, partition};
use crate::program::{Atomic, Demand, FenceKind, MemoryOp, Reach};

/// The lanes of a step that touch one word, and what that held before.
struct Word {
    location: Location,
    lanes: Mask,
    before: Option<u64>,
}

type Words = SmallVec<[Word; 2]>;

fn known_value(memory: &mut Memory, location: Location, access: &MemoryOp) -> Option<u64> {
    let (value, taint) = memory.read_number(location, access.bytes().min(8));
    taint.is_known().then_some(value)
}

/// The words that a step touches, if any of them can be a flag or is polled.
fn words(cx: &mut Context, at: At, addresses: &Addresses, access: &MemoryOp) -> Words {
    if !at.step.reach.meets(cx.plan.facts.polled) {
        return Words::new();
    }
    let word = |(_, lanes): (u64, Mask)| {
        let location = addresses.location(lanes.trailing_zeros() as usize);
        Word { location, lanes, before: known_value(&mut cx.memory, location, access) }
    };
    partition(at.lanes & !addresses.unknown.lanes(), |lane| addresses.row[lane]).map(word).collect()
}

/// A hash of which words were read, and of what they held.
fn reading(words: &[Word]) -> u64 {
    let mut hasher = rustc_hash::FxHasher::default();
    words.iter().for_each(|word| word.location.hash(&mut hasher));
    words.iter().fold(hasher.finish(), |state, word| mix(state, word.before.unwrap_or(u64::MAX)))
}

/// Whether a write passes on the order of what its thread did before. By the manual's release
/// pattern, a fence makes a later strong write do so.
fn publishes(warp: &Warp, write: &MemoryOp) -> bool {
    write.order.releases() || write.is_strong() && warp.has_fenced
}

/// Records one half of an access to a flag, which takes only that half of the access's order.
fn record_on_flag(trace: &mut Trace, at: At, flag: ObjectId, access: &MemoryOp, what: EventOp) {
    let mut event = trace.event_on(at, flag, what);
    event.scope = access.scope;
    event.order = half_of(access.order, &event.op);
    trace.record_in_order(at, &event);
}

/// Records that the lanes of `at` have seen a word hold `seen`, if it is a flag.
fn read_flag(
    trace: &mut Trace,
    flags: &Flags,
    at: At,
    location: Location,
    access: &MemoryOp,
    seen: Option<u64>,
) {
    if let Some(flag) = flags.get(location) {
        record_on_flag(trace, at, flag, access, EventOp::Wait { until: Until::Any, seen });
    }
}

fn read_flags(trace: &mut Trace, flags: &Flags, at: At, words: &[Word], access: &MemoryOp) {
    for word in words {
        read_flag(trace, flags, at.with(word.lanes), word.location, access, word.before);
    }
}

/// Records a write to a word, if that is a flag or becomes one.
fn write_flag(
    cx: &mut Context,
    flags: &mut Flags,
    at: At,
    word: &Word,
    access: &MemoryOp,
    what: EventOp,
) {
    let is_of_cohort = cx.trace.is_in_cohort() && matches!(word.location, Location::Global(_));
    // A report of a deadlock names who holds each lock, which may never have been freed.
    let takes_lock = at.step.is_memory_poll()
        && access.order.acquires()
        && matches!(word.location, Location::Shared(_));
    let is_flag = publishes(cx.warp, access) || takes_lock || flags.get(word.location).is_some();
    if !is_of_cohort && is_flag {
        let flag = flags.get_or_add(word.location, word.before, cx.memory.device, cx.trace);
        record_on_flag(cx.trace, at, flag, access, what);
    }
}

/// Records what a store does to flags, before its values are written. `value_of` gives the first
/// bytes that a lane stores, if they are known.
pub(super) fn signal_by_store(
    cx: &mut Context,
    flags: &mut Flags,
    at: At,
    addresses: &Addresses,
    store: &MemoryOp,
    value_of: impl Fn(&Warp, usize) -> Option<u64>,
) {
    let is_flag = |lane| flags.get(addresses.location(lane)).is_some();
    let concerns_flags =
        publishes(cx.warp, store) || !flags.is_empty() && ones(at.lanes).any(is_flag);
    if !concerns_flags {
        return;
    }
    for word in words(cx, at, addresses, store) {
        // Lanes store in rising order, so the highest wins.
        let value = value_of(cx.warp, word.lanes.ilog2() as usize);
        write_flag(cx, flags, at.with(word.lanes), &word, store, EventOp::Store { value });
    }
}

/// Records a load that may be a poll or an acquire.
pub(super) fn strong_load(
    cx: &mut Context,
    flags: &Flags,
    at: At,
    addresses: &Addresses,
    load: &MemoryOp,
) -> Next {
    let words = words(cx, at, addresses, load);
    let is_futile = cx.warp.poll_is_futile(at, reading(&words));
    if at.step.is_global {
        global::load(cx, at, addresses, load, &[], is_futile);
    }
    if !is_futile {
        read_flags(cx.trace, flags, at, &words, load);
        let attributes = Attributes::READ.with_strength(load.strength);
        cx.trace.record_lanes(cx.warp, at, addresses, load.bytes(), attributes);
    }
    after_read(cx, at, &words)
}

/// Ends a step that has read `words` and changed nothing.
fn after_read(cx: &mut Context, at: At, words: &[Word]) -> Next {
    let is_poll = at.step.is_memory_poll();
    cx.trace.schedule_mattered |= is_poll;
    match words.first() {
        Some(&Word { location, before: Some(value), .. }) if is_poll => {
            Next::BackOff(cx.warp.fail_poll(at, reading(words), Polled::Word { location, value }))
        }
        _ => Next::EndTurn,
    }
}

/// `atom` and `red`.
pub(super) fn atomic(
    cx: &mut Context,
    flags: &mut Flags,
    at: At,
    access: &MemoryOp,
    update: &Atomic,
) -> Executed {
    let is_observed = at.step.reach.meets(Reach::SHARED) || cx.memory.keeps(at.step.reach);
    if !is_observed {
        cx.warp.effects += 1;
        if at.step.is_global {
            let addresses = cx.warp.addresses(at, access.address)?;
            global::update(cx, at, &addresses, (access, update), at.lanes, false);
        }
        return Ok(Next::Continue);
    }
    let addresses = cx.warp.addresses(at, access.address)?;
    let is_poll = at.step.is_memory_poll();
    let may_order = is_poll
        || access.order != Order::Relaxed
        || publishes(cx.warp, access)
        || !flags.is_empty();
    let words = if may_order { words(cx, at, &addresses, access) } else { Words::new() };
    let applied = apply(cx, at, &addresses, access, update);
    if addresses.shared == 0 && update.reads {
        cx.warp.clock.advance(latency::GLOBAL_READ);
    }
    // Another vain try at a lock adds nothing to the trace.
    let is_futile = is_poll && !applied.changed && cx.warp.poll_is_futile(at, reading(&words));
    if at.step.is_global {
        global::update(cx, at, &addresses, (access, update), applied.writers, is_futile);
    }
    if !is_futile {
        // A relaxed read counts too if it steers, since a later fence may make it an acquire.
        let observes = update.reads && (is_poll || access.order.acquires());
        if observes {
            read_flags(cx.trace, flags, at, &words, access);
        }
        let attributes = Attributes::WRITE.with_strength(access.strength);
        cx.trace.record_lanes(cx.warp, at, &addresses, access.bytes(), attributes);
        for word in words.iter().filter(|word| word.lanes & applied.writers != 0) {
            let value = known_value(&mut cx.memory, word.location, access);
            let writers = at.with(word.lanes & applied.writers);
            write_flag(cx, flags, writers, word, access, EventOp::Update { value });
            // Later lanes have read what earlier ones wrote.
            if observes && !word.lanes.is_power_of_two() {
                read_flag(cx.trace, flags, at.with(word.lanes), word.location, access, value);
            }
        }
    }
    if !applied.changed {
        return Ok(after_read(cx, at, &words));
    }
    cx.trace.schedule_mattered |= is_poll;
    cx.warp.effects += 1;
    cx.warp.polls.forget(poll_site(at));
    Ok(Next::EndTurn)
}

/// What an atomic did to memory.
pub(super) struct Applied {
    /// The lanes that wrote, which those whose comparison failed did not.
    writers: Mask,
    changed: bool,
}

/// Applies an atomic lane by lane, and sets its results.
pub(super) fn apply(
    cx: &mut Context,
    at: At,
    addresses: &Addresses,
    access: &MemoryOp,
    update: &Atomic,
) -> Applied {
    let registers = &mut cx.warp.registers;
    let count = access.elements as usize;
    let size = access.element_bytes;
    let mut olds: SmallVec<[(Row, Unknown); 1]> = smallvec![([0; LANES], addresses.unknown); count];
    let mut applied = Applied { writers: 0, changed: addresses.unknown.any() };
    let keeps_bits = at.step.keeps_bits && count == 1 && !addresses.unknown.any();
    let mut known_bits = if keeps_bits { u64::MAX } else { 0 };
    for lane in ones(at.lanes & !addresses.unknown.lanes()) {
        let element = |index: usize| addresses.location(lane).plus(index as u32 * size);
        let operands: SmallVec<[u64; 4]> =
            at.step.data.iter().map(|&input| registers.lane(input, lane)).collect();
        let mut taint = registers.unknown_in_any(&at.step.data).of_lane(lane);
        for (index, (values, unknown)) in olds.iter_mut().enumerate() {
            let (old, old_taint) = cx.memory.read_number(element(index), size);
            values[lane] = old;
            unknown.add(lane, [old_taint]);
            if !update.overwrites {
                taint = taint.join(old_taint);
            }
        }
        if keeps_bits && olds[0].1.lanes() >> lane & 1 == 1 {
            known_bits &= cx.memory.known_bits(element(0), size);
        }
        let differs = || olds.iter().zip(&operands).any(|((old, _), &wanted)| old[lane] != wanted);
        let comparison_fails = update.compares && taint.is_known() && differs();
        if comparison_fails {
            continue;
        }
        applied.writers |= 1 << lane;
        let operand = at.step.data[0];
        if count == 1 && update.overwrites && registers.is_known_in_part(operand) {
            let unknown_bits = registers.unknown_bits(operand, lane);
            let value = (operands[0], taint);
            applied.changed |= cx.memory.write_in_part(element(0), size, value, unknown_bits);
            continue;
        }
        // Adding 0 is a way to read a word, and must not spread its unknown part.
        let adds_nothing = operands[0] == 0 && registers.unknown_bits(operand, lane) == 0;
        if keeps_bits && update.is_sum && adds_nothing {
            continue;
        }
        for (index, (old, _)) in olds.iter().enumerate() {
            let swapped_in = operands.get(count + index).copied().unwrap_or(0);
            let new = update.function.one([old[lane], operands[index], swapped_in, 0]);
            let bytes = &new.to_le_bytes()[..size as usize];
            applied.changed |= cx.memory.write(element(index), bytes, taint);
        }
    }
    if addresses.unknown.any() {
        cx.memory.forget(at.warp, at.step.reach, addresses.unknown);
    }
    if at.step.demand != Demand::NONE {
        for (&output, (values, unknown)) in at.step.outputs.iter().zip(&olds) {
            registers.set_in_part(output, at.lanes, values, *unknown, known_bits);
        }
    }
    applied
}

/// Records a compare-and-swap that may not run, and makes its word and its result unknown.
pub(super) fn speculate(cx: &mut Context, at: At, access: &MemoryOp, taint: Taint) -> Executed<()> {
    let addresses = cx.warp.addresses(at, access.address)?;
    let attributes = Attributes::WRITE.with_strength(access.strength);
    cx.trace.record_lanes(cx.warp, at, &addresses, access.bytes(), attributes);
    let any_bytes = &[0; MemoryOp::MOST_BYTES as usize][..access.bytes() as usize];
    for lane in ones(addresses.shared) {
        cx.memory.write(addresses.location(lane), any_bytes, taint.without_bits());
    }
    cx.warp.registers.forget(&at.step.outputs, at.lanes, taint);
    Ok(())
}

pub(super) fn fence(cx: &mut Context, at: At, order: Order, scope: Scope, kind: FenceKind) {
    if kind == FenceKind::Tensor {
        cx.warp.handoffs.fence(order.releases());
    }
    if cx.plan.facts.records_fence(kind) {
        cx.warp.has_fenced |= !kind.is_for_barriers();
        let mut event = cx.trace.event(at, EventOp::Fence);
        event.order = order;
        event.scope = scope;
        event.promise = kind.promise();
        cx.trace.record(at.warp, &event);
    }
}
