//! Reports accesses to global memory to the device crate, which decides what becomes of them.
//!
//! The assembly has no orderings. So a flag orders memory only within its workgroup, and between
//! workgroups the analyzer goes by the waits, write backs and invalidations around it.
//!
//! Invariant: an access is reported once it has changed memory, and only in the lanes that are
//! known to make it at a known address. Any other lane only puts its line under `not checked`.

use std::ops::Range;

use trace_device::global::{Details, Extent, GlobalAccess, Operation};
use trace_device::{Taint, ones, vectorised};
use trace_formats::{Order, Route, Scope, Strength};

use super::memory::MemoryOp;
use super::places::Places;
use super::transfer::Transfer;
use crate::arch::addresses::{MemoryWord, Space};
use crate::arch::caches::Coherence;
use crate::state::counters::Counter;
use crate::state::wave::Outcome;
use crate::state::workgroup::Context;

/// What the code around an instruction does with the value that it reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Data,
    /// An atomic with a result, or a coherent load that may steer the kernel or choose an address.
    Observer,
    /// A compare-and-swap that is tried again with what it has read.
    Retry,
    /// A load that only makes the first guess of such a one.
    Seed,
    /// A plain load that only decides whether to try an atomic.
    Guard,
}

/// Puts the current instruction under `not checked`.
fn note_unknown(context: &mut Context, taint: Taint) {
    context.group.tracer.note_unplaced(context.wave.here(), taint);
}

/// The lanes that are known to touch global memory at a known address.
pub fn placed_lanes(context: &Context, places: &Places) -> u64 {
    if !context.wave.unknown_branches.is_empty() {
        return 0;
    }
    let known = places.known_lanes() & context.wave.registers.exec().certain();
    let is_global = |lane: &usize| Space::of(places.addresses[*lane]) == Space::Global;
    // Both apertures lie above every buffer.
    let highest = vectorised(
        #[inline(always)]
        || places.addresses.iter().fold(0, |bits, address| bits | address),
    );
    if Space::is_below_apertures(highest) {
        known
    } else {
        ones(known).filter(is_global).map(|lane| 1 << lane).sum()
    }
}

/// Why some lane of an instruction may touch what is not reported.
fn doubt(context: &Context, places: &Places) -> Option<Taint> {
    let exec = context.wave.registers.exec();
    if !context.wave.unknown_branches.is_empty() {
        Some(context.wave.control_taint())
    } else if places.unknown.any() {
        Some(places.unknown.taint)
    } else {
        (exec.unknown & places.lanes != 0).then_some(exec.taint)
    }
}

/// Reports a vector memory instruction, before it takes its place on its counter.
pub fn report(context: &mut Context, op: &MemoryOp, places: &Places) {
    let outcome = std::mem::take(&mut context.wave.outcome);
    if op.role == Role::Seed {
        return;
    }
    // A retry touches what its first try did.
    let is_retry = op.role == Role::Retry && !places.unknown.any();
    if let Some(taint) = doubt(context, places).filter(|_| !is_retry) {
        note_unknown(context, taint);
    }
    let lanes = placed_lanes(context, places);
    let bytes = op.transfer.bytes() as u32;
    // A buffer's range check drops each word by itself.
    let room = |lane: usize| places.end.saturating_sub(places.addresses[lane]);
    let can_be_cut = bytes > 4 && places.end != u64::MAX;
    let cut = if can_be_cut { lanes & lanes_without_room(places, bytes) } else { 0 };
    report_lanes(context, op, places, outcome, lanes & !cut, bytes);
    for lane in ones(cut).filter(|&lane| room(lane) > 0) {
        report_lanes(
            context,
            op,
            places,
            outcome,
            1 << lane,
            room(lane).next_multiple_of(4) as u32,
        );
    }
}

/// The lanes that have fewer than `bytes` before the end of their buffer.
fn lanes_without_room(places: &Places, bytes: u32) -> u64 {
    let Some(last_start) = places.end.checked_sub(bytes.into()) else { return u64::MAX };
    vectorised(
        #[inline(always)]
        || {
            (0..64)
                .fold(0, |mask, lane| mask | u64::from(places.addresses[lane] > last_start) << lane)
        },
    )
}

fn report_lanes(
    context: &mut Context,
    op: &MemoryOp,
    places: &Places,
    outcome: Outcome,
    lanes: u64,
    bytes: u32,
) {
    if lanes == 0 {
        return;
    }
    let first = MemoryWord {
        address: places.addresses[lanes.trailing_zeros() as usize],
        bytes: bytes as usize,
    };
    // A wave has been found to spin on it, whatever the bits of this access say.
    let is_on_flag = !context.group.flags.is_empty() && context.group.flags.is_exactly(first);
    let observes = match op.role {
        Role::Retry => is_handoff(context, op, places, lanes),
        role => role == Role::Observer || is_on_flag && op.transfer.result().is_some(),
    };
    let operation = match &op.transfer {
        Transfer::Load { .. } => Operation::Load,
        Transfer::Store { .. } => Operation::Store,
        Transfer::Atomic(atomic) => {
            let compares = op.transfer.is_compare_swap();
            Operation::Update {
                writers: if compares { !outcome.unchanged } else { u64::MAX },
                is_device_wide: op.coherence >= Coherence::Device,
                overwrites: atomic.exchanges && !compares,
            }
        }
    };
    let extent = Extent::Lanes { addresses: &places.addresses, bytes };
    let access = GlobalAccess {
        observes,
        is_futile: outcome.is_futile,
        ..access(context, lanes, extent, operation)
    };
    if observes {
        context.wave.caches.observation = context.wave.counters[Counter::Load].issued() + 1;
    }
    if context.group.tracer.recorder.global.note(&access, context.global) {
        record_vector(context, op, &access, is_on_flag, bytes);
    }
}

/// A scatter of compare-and-swaps, or one of unknown data, is arithmetic and orders nothing.
fn is_handoff(context: &Context, op: &MemoryOp, places: &Places, lanes: u64) -> bool {
    let Transfer::Atomic(atomic) = &op.transfer else { return false };
    let first = places.addresses[lanes.trailing_zeros() as usize];
    ones(lanes).all(|lane| places.addresses[lane] == first)
        && !atomic.swaps_unknown_data(&context.wave.registers)
}

pub(super) fn access<'a>(
    context: &Context,
    lanes: u64,
    extent: Extent<'a>,
    operation: Operation,
) -> GlobalAccess<'a> {
    let pc = context.wave.here();
    GlobalAccess {
        instruction: pc as u32,
        line: context.group.tracer.listing.instructions[pc].line,
        agent: context.wave.agent,
        lanes,
        extent,
        operation,
        observes: false,
        is_detached: false,
        is_futile: false,
    }
}

#[cold]
fn record_vector(
    context: &mut Context,
    op: &MemoryOp,
    access: &GlobalAccess,
    is_on_flag: bool,
    bytes: u32,
) {
    let Context { wave, group, global } = context;
    let caches = group.caches;
    let pc = wave.here();
    group.tracer.drain_all(wave);
    let mut details = Details::new(group.tracer.site(pc));
    details.queue = Some(op.counter.queue());
    details.order = Order::AcquireRelease;
    details.scope = Scope::Domain;
    details.strength = match op.coherence {
        // An invalidation in its loop makes a plain poll as good as a coherent one.
        Coherence::Plain
            if is_on_flag && op.transfer.result().is_some() && group.facts.acquires =>
        {
            Strength::Atomic(Scope::Device)
        }
        Coherence::Plain if is_on_flag => Strength::Atomic(Scope::Domain),
        coherence => coherence.strength(),
    };
    let mut used = Vec::new();
    match op.transfer {
        Transfer::Load { result, .. } => {
            details.route = caches.load_route(op.coherence);
            if !access.observes {
                // A load of data reads no flag, even if it covers one.
                details.order = Order::Relaxed;
                used = group.lookahead.users(wave, global, result.vector_slots());
                used.truncate(bytes.div_ceil(4) as usize);
            }
        }
        Transfer::Store { .. } => {
            details.route = caches.store_route(op.coherence);
            details.is_strong_on_flags = caches.stores_are_unmarked();
            details.rounding = group.facts.rounded_stores.get(&pc).copied();
        }
        Transfer::Atomic(_) => {
            details.route = Route::Bypassing;
            details.strength = Strength::Atomic(if op.coherence >= Coherence::Device {
                Scope::Device
            } else {
                Scope::Domain
            });
            details.order = if access.observes { Order::AcquireRelease } else { Order::Release };
        }
    }
    let data = op.transfer.store_data();
    let value = data.map(|data| {
        let wave = &**wave;
        move |lane| data.value(wave, lane, 0, bytes as usize)
    });
    let details = Details { used: &used, values: value.as_ref().map(|it| it as _), ..details };
    let count = group.tracer.recorder.record_global(access, &details, global);
    (0..count).for_each(|_| wave.counters[op.counter].ledger.record());
}

/// Reports a scalar load of `bytes` bytes into the registers of `slots`.
pub fn report_scalar(
    context: &mut Context,
    from: MemoryWord,
    taint: Taint,
    slots: Range<usize>,
    route: Route,
) {
    let taint = taint.join(context.wave.control_taint());
    if !taint.is_known() {
        return note_unknown(context, taint);
    }
    let addresses = [from.address];
    let extent = Extent::Lanes { addresses: &addresses, bytes: from.bytes as u32 };
    let mut access = access(context, 1, extent, Operation::Load);
    let Context { wave, group, global } = context;
    access.is_detached = route == Route::Incoherent;
    if !group.tracer.recorder.global.note(&access, global) {
        return;
    }
    group.tracer.drain_all(wave);
    let mut used = group.lookahead.users(wave, global, slots);
    used.truncate(from.bytes.div_ceil(4));
    used.iter_mut().for_each(|lanes| *lanes = (*lanes != 0).into());
    let details = Details::new(group.tracer.site(wave.here()));
    let details = Details { route, queue: Some(Counter::Scalar.queue()), used: &used, ..details };
    let count = group.tracer.recorder.record_global(&access, &details, global);
    (0..count).for_each(|_| wave.counters[Counter::Scalar].ledger.record());
}
