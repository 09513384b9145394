//! Reports accesses to global memory to the device crate, which decides what becomes of them.
//!
//! Invariant: an access is reported once it has changed memory, and only in the lanes that are
//! known to make it at a known address. Any other lane only puts its line under `not checked`.

use trace_device::global::{Details, Extent, GlobalAccess, Operation, Rows};
use trace_device::{Misuse, StoredValue, Taint, ones};
use trace_formats::{AccessId, Route, Scope, Strength};

use super::Context;
use crate::footprint::Attributes;
use crate::layout::address::Window;
use crate::machine::address::Addresses;
use crate::machine::warp::Warp;
use crate::machine::{At, Mask, lanes_where, partition};
use crate::program::{AsyncCopy, Atomic, MemoryOp, Op, Queue, Space};

/// The lanes of `at` that are known to touch global memory at a known address.
#[inline]
fn placed_lanes(cx: &mut Context, at: At, addresses: &Addresses) -> Mask {
    let unknown = addresses.unknown.within(at.lanes);
    if unknown.any() {
        cx.trace.note_unplaced(at, unknown.taint);
    }
    let known = at.lanes & !unknown.lanes() & !cx.trace.doubtful_lanes;
    match addresses.space {
        Space::Global => known,
        _ => lanes_where(known, |lane| Window::of(addresses.row[lane]) == Window::Global),
    }
}

#[inline]
fn access<'a>(cx: &Context, at: At, extent: Extent<'a>, operation: Operation) -> GlobalAccess<'a> {
    let is_input = operation == Operation::Load && cx.plan.facts.is_input(at.step.reach);
    GlobalAccess {
        instruction: at.step.instruction as u32,
        line: cx.plan.program.listing.instructions[at.step.instruction].line,
        agent: at.agent(),
        lanes: at.lanes.into(),
        extent,
        operation: if is_input { Operation::LoadOfInput } else { operation },
        observes: at.step.observes(),
        is_detached: false,
        is_futile: false,
    }
}

#[inline(always)]
fn by_lanes<'a>(
    cx: &mut Context,
    at: At,
    addresses: &'a Addresses,
    bytes: u32,
    operation: Operation,
) -> GlobalAccess<'a> {
    let at = at.with(placed_lanes(cx, at, addresses));
    if !matches!(at.step.op, Op::AsyncCopy(copy) if copy.bytes != bytes) {
        let bits = match at.lanes {
            Mask::MAX => addresses.row.iter().fold(0, |all, address| all | address),
            lanes => ones(lanes).fold(0, |all, lane| all | addresses.row[lane]),
        };
        check_alignment(cx, at, bits, bytes);
    }
    access(cx, at, Extent::Lanes { addresses: &addresses.row, bytes }, operation)
}

/// `bits` has those of every address. With assumed arguments they are no evidence.
#[inline]
pub(super) fn check_alignment(cx: &mut Context, at: At, bits: u64, alignment: u32) {
    if bits & u64::from(alignment - 1) != 0
        && alignment.is_power_of_two()
        && cx.plan.config.checks_bounds
    {
        let what = format!("uses a global address that is no multiple of {alignment}");
        let remedy = format!(
            "keep the pointer and its offset aligned to {alignment} bytes, or move less at once"
        );
        cx.trace.misuse(at, Misuse::undefined(what, remedy));
    }
}

fn details<'a>(cx: &mut Context, at: At, op: &MemoryOp) -> Details<'a> {
    let mut details = Details::new(cx.trace.site(at));
    details.order = op.order;
    (details.strength, details.scope) = match op.strength {
        Strength::Atomic(_) => (Strength::Atomic(op.global_scope), op.global_scope),
        Strength::Volatile => (Strength::Volatile, Scope::System),
        strength => (strength, Scope::Domain),
    };
    details
}

/// The way through the caches of a read with this scope.
fn read_route(op: &MemoryOp, scope: Scope) -> Route {
    if scope == Scope::Domain { op.route } else { Route::Bypassing }
}

/// `used` has the lanes that use each element, or is empty.
#[inline]
pub(super) fn load(
    cx: &mut Context,
    at: At,
    addresses: &Addresses,
    load: &MemoryOp,
    used: &[u64],
    is_futile: bool,
) {
    let users = used.iter().copied().reduce(|all, more| all | more).unwrap_or(u64::MAX);
    let at = at.with(at.lanes & users as Mask);
    let mut access = by_lanes(cx, at, addresses, load.bytes(), Operation::Load);
    access.is_detached = load.route == Route::Incoherent;
    access.is_futile = is_futile;
    if cx.trace.recorder.global.note(&access, cx.memory.device) {
        let details = details(cx, at, load);
        let details = Details { route: read_route(load, details.scope), used, ..details };
        cx.trace.record_global(&access, &details, cx.memory.device);
    }
}

#[inline]
pub(super) fn store(
    cx: &mut Context,
    at: At,
    addresses: &Addresses,
    store: &MemoryOp,
    value_of: impl Fn(&Warp, usize) -> StoredValue,
) {
    let access = by_lanes(cx, at, addresses, store.bytes(), Operation::Store);
    if cx.trace.recorder.global.note(&access, cx.memory.device) {
        let mut details = details(cx, at, store);
        // `ptxas` makes `st.cg` the very instruction of `st.relaxed.gpu`, and `st.wt` that of
        // `st.volatile`. Triton has no atomic store, so its scans raise their flags with these.
        if store.route == Route::Bypassing && !store.is_strong() {
            details.is_strong_on_flags = true;
            details.scope = Scope::Device;
        }
        let values = |lane| value_of(cx.warp, lane);
        let details = Details { values: Some(&values), rounding: at.step.rounding(), ..details };
        cx.trace.record_global(&access, &details, cx.memory.device);
    }
}

/// `writers` are the lanes whose comparison did not fail.
pub(super) fn update(
    cx: &mut Context,
    at: At,
    addresses: &Addresses,
    (op, update): (&MemoryOp, &Atomic),
    writers: Mask,
    is_futile: bool,
) {
    let operation = Operation::Update {
        writers: writers.into(),
        is_device_wide: matches!(op.global_scope, Scope::Device | Scope::System),
        overwrites: update.overwrites,
    };
    let access = GlobalAccess { is_futile, ..by_lanes(cx, at, addresses, op.bytes(), operation) };
    if cx.trace.recorder.global.note(&access, cx.memory.device) {
        let details = Details { route: Route::Bypassing, ..details(cx, at, op) };
        cx.trace.record_global(&access, &details, cx.memory.device);
    }
}

/// The reads of a `cp.async`. A lane that only fills with zeros reads nothing.
#[inline]
pub(super) fn copy_source(cx: &mut Context, at: At, sources: &Addresses, copy: &AsyncCopy) {
    let unknown = cx.warp.registers.unknown(copy.source_bytes).within(at.lanes);
    if unknown.any() {
        cx.trace.note_unplaced(at, unknown.taint);
    }
    let at = at.with(at.lanes & !unknown.lanes());
    let clamped = |bytes: u64| bytes.min(copy.bytes.into()) as u32;
    if let Some(bytes) = cx.warp.registers.uniform(copy.source_bytes) {
        return copy_source_of_size(cx, at, sources, copy, clamped(bytes));
    }
    let sizes = *cx.warp.registers.row(copy.source_bytes);
    for (bytes, lanes) in partition(at.lanes, |lane| clamped(sizes[lane])) {
        copy_source_of_size(cx, at.with(lanes), sources, copy, bytes);
    }
}

#[inline]
fn copy_source_of_size(cx: &mut Context, at: At, from: &Addresses, copy: &AsyncCopy, bytes: u32) {
    if bytes == 0 {
        return;
    }
    let access =
        GlobalAccess { is_detached: true, ..by_lanes(cx, at, from, bytes, Operation::Load) };
    if cx.trace.recorder.global.note(&access, cx.memory.device) {
        let details = Details::new(cx.trace.site(at));
        let details = Details { route: copy.route, queue: Some(Queue::Copy.id()), ..details };
        let count = cx.trace.record_global(&access, &details, cx.memory.device);
        (0..count).for_each(|_| cx.warp.queues[Queue::Copy].ledger.record());
    }
}

/// The bytes that a bulk copy or a `wmma` moves, or the taint of what says which they are.
pub(super) type Placed<'a> = Result<&'a [Rows], Taint>;

/// Reports rows, and returns what to record if anything.
fn note_rows<'a>(
    cx: &mut Context,
    at: At,
    rows: Placed<'a>,
    operation: Operation,
    attributes: Attributes,
) -> Option<(GlobalAccess<'a>, Details<'a>)> {
    let rows = rows.inspect_err(|&taint| cx.trace.note_unplaced(at, taint)).ok()?;
    let at = at.with(at.lanes & !cx.trace.doubtful_lanes);
    let access = access(cx, at, Extent::Rows(rows), operation);
    if !cx.trace.recorder.global.note(&access, cx.memory.device) {
        return None;
    }
    let mut details = Details::new(cx.trace.site(at));
    details.strength = attributes.strength;
    details.queue = attributes.queue.map(Queue::id);
    details.async_proxy = attributes.async_proxy;
    details.collective = attributes.collective;
    details.scattered = attributes.scattered;
    // The copy engine works on the device's cache, and not on that of a multiprocessor.
    details.route = if attributes.async_proxy { Route::Bypassing } else { Route::Cached };
    Some((access, details))
}

/// A bulk store, or a `wmma.load` or `wmma.store`.
pub(super) fn rows(cx: &mut Context, at: At, rows: Placed, operation: Operation, how: Attributes) {
    let Some((access, details)) = note_rows(cx, at, rows, operation, how) else { return };
    let count = cx.trace.record_global(&access, &details, cx.memory.device);
    if let Some(queue) = how.queue {
        (0..count).for_each(|_| cx.warp.queues[queue].ledger.record());
    }
}

/// The read of a bulk load, for its transfer to name.
pub(super) fn bulk_source(cx: &mut Context, at: At, rows: Placed) -> Option<AccessId> {
    let attributes = Attributes::READ.through_proxy();
    let (access, details) = note_rows(cx, at, rows, Operation::Load, attributes)?;
    cx.trace.recorder.define_global_source(&access, &details, cx.memory.device)
}
