//! `setmaxnreg`, `tcgen05.alloc` and `tcgen05.dealloc`: the steps that take from what a CTA has or
//! give back to it.
//!
//! A warp waits at one until nothing is in its way. Such a wait orders no memory, so the trace
//! shows it only if it never ends.

use std::ops::Range;

use smallvec::smallvec;
use trace_device::{DeviceMemory, Misuse, Request, Taint};
use trace_formats::{Event, Op as EventOp, Order, Until};

use super::{Context, Executed, Next, context};
use crate::footprint::{self, Area, Attributes, Touch};
use crate::layout::tensor_memory::DataPath;
use crate::machine::address::Location;
use crate::machine::tensor_columns::{GRANULE, Granule, TensorColumns};
use crate::machine::warp::Waiting;
use crate::machine::{At, Cluster, Stop};
use crate::program::{Address, Op, TensorOp};

/// What a step asks for.
enum Wish {
    Registers { count: u32, grows: bool },
    Columns { count: u32, result: Address },
    Free(Range<u32>),
}

/// With whether both CTAs of a pair must ask for it.
fn wish(cluster: &Cluster, at: At) -> (Wish, bool) {
    let value = |register| cluster.warps[at.warp].first(at, register) as u32;
    match &at.step.op {
        &Op::SetRegisters { count, grows } => (Wish::Registers { count, grows }, false),
        Op::Tensor(op) if let TensorOp::Allocate { result, columns, paired, .. } = **op => {
            (Wish::Columns { count: value(columns), result }, paired)
        }
        Op::Tensor(op) if let TensorOp::Free { address, columns, paired, .. } = **op => {
            let start = value(address) & 0xffff;
            (Wish::Free(start..start.saturating_add(value(columns))), paired)
        }
        _ => unreachable!("the step asks for nothing"),
    }
}

pub(super) fn request(cluster: &mut Cluster, device: &mut DeviceMemory, at: At) -> Executed {
    let (wish, is_paired) = wish(cluster, at);
    let warp = &mut cluster.warps[at.warp];
    footprint::pair(warp.issuer(), is_paired).map_err(Stop::unsupported)?;
    let total = cluster.ctas[warp.cta].tensor_columns.total;
    match wish {
        Wish::Registers { .. } if cluster.plan.entry_registers.is_none() => {
            return Ok(Next::Continue);
        }
        Wish::Registers { .. } => warp.register_changes.add(at),
        Wish::Columns { count, .. } if count > total => {
            let reason = format!("tensor memory with more than {total} columns is not modelled");
            return Err(Stop::unsupported(reason));
        }
        _ => {}
    }
    let calls = &mut cluster.ctas[warp.cta].paired_calls;
    *calls += u32::from(is_paired);
    let paired_calls = if is_paired { *calls } else { 0 };
    warp.waiting = Some(Waiting::Resource { at: (at.pc, at.lanes), paired_calls });
    warp.effects += 1;
    let can_go_on = |cluster: &Cluster, warp| {
        waiting_at(cluster, warp).is_some() && obstacle(cluster, warp).is_none()
    };
    while let Some(warp) = (0..cluster.warps.len()).find(|&warp| can_go_on(cluster, warp)) {
        grant(cluster, device, warp);
    }
    cluster.wake_after_step();
    Ok(if cluster.warps[at.warp].is_free() { Next::Continue } else { Next::EndTurn })
}

fn waiting_at<'k>(cluster: &Cluster<'k>, warp: usize) -> Option<(At<'k>, u32)> {
    let Some(Waiting::Resource { at: (pc, lanes), paired_calls }) = cluster.warps[warp].waiting
    else {
        return None;
    };
    Some((At::new(cluster.plan, warp, pc, lanes), paired_calls))
}

/// Why a warp that waits here cannot go on.
fn obstacle(cluster: &Cluster, warp: usize) -> Option<Request> {
    let (at, paired_calls) = waiting_at(cluster, warp)?;
    let warp = &cluster.warps[warp];
    let cta = &cluster.ctas[warp.cta];
    if paired_calls > 0 && cluster.ctas[warp.cta ^ 1].paired_calls < paired_calls {
        return Some(Request {
            resource: "the other CTA of its pair",
            wanted: "the same instruction".into(),
            found: format!("that no warp of CTA {} comes to it", warp.cta ^ 1),
            remedy:
                "run it in one warp of each CTA, with no wait for the other CTA between the two"
                    .into(),
        });
    }
    match wish(cluster, at).0 {
        Wish::Registers { count, grows: true }
            if count > warp.register_count + cta.free_registers =>
        {
            let entry = cluster.plan.entry_registers?;
            let warpgroups = cluster.plan.config.threads().div_ceil(128);
            Some(Request {
                resource: "the register pool",
                wanted: format!("{} more registers for each thread", count - warp.register_count),
                found: format!("{} free; every thread started with {entry}", cta.free_registers),
                remedy: format!(
                    "keep the sum of the {warpgroups} warpgroups' counts within {}, and let each \
                     `setmaxnreg.dec` run",
                    warpgroups * entry
                ),
            })
        }
        Wish::Columns { count, .. } if cta.tensor_columns.room_for(count).is_none() => {
            let taken = cta.tensor_columns.allocated().count() as u32 * GRANULE;
            Some(Request {
                resource: "tensor memory",
                wanted: format!("{count} free columns"),
                found: format!("{taken} of {} columns allocated", cta.tensor_columns.total),
                remedy: "free columns first, or allocate fewer".into(),
            })
        }
        _ => None,
    }
}

/// The wait of a warp that is still held up at the end of a run.
pub(super) fn endless_wait(cluster: &mut Cluster, warp: usize) -> Option<Event> {
    let request = obstacle(cluster, warp)?;
    let (at, _) = waiting_at(cluster, warp)?;
    Some(cluster.trace.request(at, &request))
}

fn grant(cluster: &mut Cluster, device: &mut DeviceMemory, warp: usize) {
    let Some((at, _)) = waiting_at(cluster, warp) else { return };
    let (wish, _) = wish(cluster, at);
    let cx = context!(cluster, device, at);
    let cta = &mut cluster.ctas[cx.warp.cta];
    cx.warp.waiting = None;
    match wish {
        Wish::Registers { count, grows } => {
            let held = cx.warp.register_count;
            if count == held || grows == (count > held) {
                cta.free_registers = cta.free_registers + held - count;
                cx.warp.register_count = count;
            } else {
                let verb = if grows { "raises" } else { "lowers" };
                let what = format!("{verb} its registers from {held} to {count}");
                let remedy = "raise them with `.inc`, and lower them with `.dec`";
                cx.trace.misuse(at, Misuse::undefined(what, remedy).tolerated());
            }
        }
        Wish::Columns { count, result } => allocate(cx, &mut cta.tensor_columns, at, count, result),
        Wish::Free(columns) => free(cx, &mut cta.tensor_columns, at, &columns),
    }
}

fn check_count(cx: &mut Context, at: At, count: u32) {
    let is_exclusive = matches!(&at.step.op, Op::Tensor(op) if op.is_exclusive());
    let is_whole =
        if is_exclusive { count.is_multiple_of(GRANULE) } else { count.is_power_of_two() };
    if !is_whole || count < GRANULE {
        let what = format!("names {count} columns of tensor memory");
        let remedy = match is_exclusive {
            true => format!("give a multiple of {GRANULE}"),
            false => format!("give a power of two from {GRANULE} to 512"),
        };
        cx.trace.misuse(at, Misuse::undefined(what, remedy));
    }
}

fn allocate(cx: &mut Context, all: &mut TensorColumns, at: At, count: u32, result: Address) {
    check_count(cx, at, count);
    if let Some(pc) = all.relinquished {
        let what = "allocates tensor memory after its CTA has given up the right to";
        let misuse = Misuse::undefined(what, "relinquish the permit after the last allocation");
        let misuse = misuse.with(cx.trace.site_of(pc), "it is given up here");
        cx.trace.misuse(at, misuse);
    }
    if let Some((pc, before)) = all.last_allocation.replace((at.pc, count))
        && before < count
    {
        let what = format!("allocates {count} columns of tensor memory after {before}");
        let misuse = Misuse::undefined(what, "make the largest allocation first").tolerated();
        let misuse = misuse.with(cx.trace.site_of(pc), "the smaller allocation");
        cx.trace.misuse(at, misuse);
    }
    let Some(columns) = all.room_for(count) else { return };
    if all.granules(&columns).iter().any(|it| matches!(it, Granule::Freed(_))) {
        let wait = EventOp::Wait { until: Until::Any, seen: None };
        record_on_flag(cx, all, at, wait, Order::Acquire);
    }
    all.mark(&columns, Granule::Allocated(at.pc));
    let result = cx.warp.shared_address(at, result);
    cx.trace.check_alignment(at, result.offset, 4);
    cx.trace.record_range(cx.warp, at, result, 4, Attributes::WRITE.collectively());
    cx.memory.write(Location::Shared(result), &columns.start.to_le_bytes(), Taint::KNOWN);
}

/// Another CTA may be given the columns at once, so freeing them counts as writing them.
fn free(cx: &mut Context, all: &mut TensorColumns, at: At, columns: &Range<u32>) {
    let count = columns.len() as u32;
    check_count(cx, at, count);
    if all.first_gap(columns).is_some() || columns.end > all.total {
        let what =
            format!("frees columns {columns:?} of tensor memory, which are not all allocated");
        let remedy = "free each allocation once, in one warp, with its own address and size";
        cx.trace.misuse(at, Misuse::undefined(what, remedy));
    } else {
        let path = DataPath::FULL;
        let area = Area::Cells { address: columns.start, path, columns: count, skipped: [0; 4] };
        let attributes = Attributes::WRITE.collectively();
        let touch = Touch { cta: cx.warp.cta, operand: 0, attributes, area };
        cx.trace.record_touches(cx.warp, at, smallvec![touch]);
        record_on_flag(cx, all, at, EventOp::Update { value: None }, Order::Release);
    }
    all.mark(columns, Granule::Freed(at.pc));
}

fn record_on_flag(cx: &mut Context, all: &mut TensorColumns, at: At, op: EventOp, order: Order) {
    let flag = all.flag(cx.warp.cta, cx.trace);
    let mut event = cx.trace.event_on(at, flag, op);
    event.order = order;
    cx.trace.record_in_order(at, &event);
}

/// Records the tensor memory that is still allocated when the last warp of a CTA exits.
pub(super) fn check_leak(cluster: &mut Cluster, at: At) {
    let columns = &cluster.ctas[cluster.warps[at.warp].cta].tensor_columns;
    if let Some(pc) = columns.allocated().next() {
        let count = columns.allocated().count() as u32 * GRANULE;
        let what = format!("ends its CTA with {count} columns of tensor memory still allocated");
        let misuse = Misuse::undefined(what, "free them with `tcgen05.dealloc` on every path");
        let misuse = misuse.with(cluster.trace.site(at), "the last warp exits");
        cluster.trace.misuse(cluster.trace.elsewhere(at, pc), misuse);
    }
}
