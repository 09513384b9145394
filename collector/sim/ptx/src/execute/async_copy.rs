//! `cp.async`, `st.async` and `red.async`: what each lane moves asynchronously by itself.

use trace_device::{DeviceMemory, LaneBytes, StoredValue, Taint, ones};

use super::load_store::{store_values, taint_of_whole_read};
use super::mbarrier::{Transfer, start_transfer};
use super::{Context, Executed, Next, atomic, global};
use crate::arithmetic::LANES;
use crate::footprint::Attributes;
use crate::layout::address::OFFSET_MASK;
use crate::machine::address::Addresses;
use crate::machine::mbarriers::Mbarriers;
use crate::machine::warp::Warp;
use crate::machine::{At, latency, partition};
use crate::program::{Address, AsyncCopy, Atomic, MemoryOp, Queue};

/// What one lane of a `cp.async` brings.
fn fetch(
    device: &DeviceMemory,
    warp: &Warp,
    sources: &Addresses,
    copy: &AsyncCopy,
    lane: usize,
) -> ([u8; 16], Taint) {
    let count = warp.registers.lane(copy.source_bytes, lane).min(copy.bytes.into()) as usize;
    let mut unknown = warp.registers.unknown(copy.source_bytes);
    // A copy that only fills with zeros does not use its source.
    if count > 0 {
        unknown = unknown.or(sources.unknown);
    }
    let mut data = [0; 16];
    let taint = device.read(sources.row[lane], &mut data[..count]);
    (data, taint.join(unknown.of_lane(lane)))
}

pub(super) fn copy(cx: &mut Context, at: At, copy: &AsyncCopy) -> Executed {
    let destinations = cx.warp.addresses(at, copy.to)?;
    let sources = cx.warp.addresses(at, copy.from)?;
    let bytes = copy.bytes as usize;
    let value_of = |warp: &Warp, lane| {
        let (data, taint) = fetch(cx.memory.device, warp, &sources, copy, lane);
        StoredValue::new(&data[..bytes], taint)
    };
    let attributes = Attributes::WRITE.on(Queue::Copy);
    cx.trace.record_lane_stores(cx.warp, at, &destinations, copy.bytes, attributes, value_of);
    if at.step.is_global {
        global::copy_source(cx, at, &sources, copy);
    }
    let done = cx.warp.clock.now() + latency::copy(copy.bytes * at.lanes.count_ones());
    cx.warp.queues[Queue::Copy].finish_by(done);
    if !cx.memory.keeps_shared() {
        return Ok(Next::Continue);
    }
    let cta = cx.warp.cta;
    let offset = |lane: usize| destinations.row[lane] & u64::from(OFFSET_MASK);
    match taint_of_whole_read(cx.memory.device, at, &sources, cx.plan.facts.shared_demand) {
        // The usual size, as a constant, makes each of these one instruction.
        Some(taint) if bytes == 16 => {
            let shared = cx.memory.shared(cta);
            ones(at.lanes).for_each(|lane| shared.forget(offset(lane), 16, taint));
        }
        Some(taint) => {
            let shared = cx.memory.shared(cta);
            ones(at.lanes).for_each(|lane| shared.forget(offset(lane), bytes, taint));
        }
        None if copy_known(cx, at, &sources, &destinations, copy) => {}
        None => {
            for lane in ones(at.lanes) {
                let (data, taint) = fetch(cx.memory.device, cx.warp, &sources, copy, lane);
                cx.memory.shared(cta).write(offset(lane), &data[..bytes], taint);
            }
        }
    }
    Ok(Next::Continue)
}

/// Moves the values of all lanes at once, if each brings all its bytes or none, and they are known.
/// Returns whether it did.
fn copy_known(cx: &mut Context, at: At, from: &Addresses, to: &Addresses, op: &AsyncCopy) -> bool {
    let registers = &mut cx.warp.registers;
    let readers = at.lanes & registers.truth(op.source_bytes);
    let is_unknown = registers.unknown(op.source_bytes).or(from.unknown).any();
    let sizes = registers.row(op.source_bytes);
    if is_unknown || ones(readers).any(|lane| sizes[lane] < op.bytes.into()) {
        return false;
    }
    let mut packed = [0; 16 * LANES];
    let bytes = op.bytes as usize;
    let sources = LaneBytes { lanes: readers.into(), addresses: &from.row, bytes };
    let is_known = cx.memory.device.gather(sources, &mut packed);
    if is_known {
        let addresses = &to.row.map(|address| address & u64::from(OFFSET_MASK));
        let destinations = LaneBytes { lanes: at.lanes.into(), addresses, bytes };
        cx.memory.shared(cx.warp.cta).scatter(destinations, &packed);
    }
    is_known
}

/// `st.async`, or with an `update` `red.async`.
pub(super) fn store(
    cx: &mut Context,
    mbarriers: &mut Mbarriers,
    at: At,
    store: &MemoryOp,
    update: Option<&Atomic>,
    barrier: Address,
) -> Executed {
    let addresses = cx.warp.addresses(at, store.address)?;
    let cta_and_barrier = |lane: usize| {
        let at = at.with(1 << lane);
        (cx.warp.shared_address(at, store.address).cta, cx.warp.shared_address(at, barrier))
    };
    let mut parts: Vec<_> = partition(at.lanes, cta_and_barrier).collect();
    while let Some(((cta, barrier), all)) = parts.pop() {
        // Each lane's bytes count alone, so a phase that expects too few ends among them.
        let id = mbarriers.at(barrier, cx.trace);
        let expected_lanes = mbarriers[id].bytes / i64::from(store.bytes());
        let most = if expected_lanes > 0 { expected_lanes as usize } else { usize::MAX };
        let lanes = ones(all).take(most).fold(0, |lanes, lane| lanes | 1 << lane);
        if lanes != all {
            parts.push(((cta, barrier), all & !lanes));
        }
        let at = at.with(lanes);
        let addresses = Addresses { shared: lanes, ..addresses };
        let attributes = Attributes::WRITE.with_strength(store.strength);
        let write = cx.trace.define_lanes(at, cta, &addresses, store.bytes(), attributes).id;
        match update {
            Some(update) => _ = atomic::apply(cx, at, &addresses, store, update),
            None => store_values(cx, at, &addresses, store),
        }
        let bytes = store.bytes() * lanes.count_ones();
        start_transfer(cx, mbarriers, at, Transfer { barrier, bytes, write, read: None });
    }
    Ok(Next::EndTurn)
}
