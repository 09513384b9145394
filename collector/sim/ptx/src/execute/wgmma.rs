//! `wgmma`: its reads of shared memory, and its commit groups.
//!
//! A group belongs to the whole warpgroup, so a warp that has waited for it knows all four warps'
//! reads to be complete, and nothing else about them. The trace says so with a ring of flags: each
//! commit carries its reads to one, and each wait acquires it.

use std::ops::Range;

use trace_device::Taint;
use trace_formats::{Op as EventOp, Order, Until};

use super::{Context, Next, queue};
use crate::footprint;
use crate::machine::flags::WARPS_IN_WARPGROUP;
use crate::machine::warp::{Waiting, Warp};
use crate::machine::{At, Cluster, Mask, latency};
use crate::program::{Queue, Wgmma};

pub(super) fn issue(cx: &mut Context, at: At, op: &Wgmma) {
    let warp = &mut *cx.warp;
    let touches = footprint::wgmma(op, warp.issuer(), |register| warp.first(at, register));
    cx.trace.record_touches(warp, at, touches);
    let queue = &mut warp.queues[Queue::Wgmma];
    queue.occupy(warp.clock.now(), latency::product(op.n));
    queue.scoreboard.reserve(at, queue.ledger.mark(), cx.plan.program.registers.len());
    warp.registers.forget(&at.step.outputs, at.lanes, Taint::UNMODELLED);
}

/// The warps of a warp's warpgroup, if all four exist and the kernel can tell them apart. Without
/// mbarriers, whoever passes on a completion does so at a barrier that all four have joined.
fn warpgroup(cluster: &Cluster, warp: usize) -> Option<Range<usize>> {
    let own = &cluster.warps[warp];
    let first = warp - own.number as usize % WARPS_IN_WARPGROUP;
    let warps = first..first + WARPS_IN_WARPGROUP;
    let is_whole = cluster.warps.get(warps.end - 1).is_some_and(|last| last.cta == own.cta);
    (is_whole && cluster.plan.facts.has_mbarriers).then_some(warps)
}

fn commits(warp: &Warp) -> u64 {
    warp.queues[Queue::Wgmma].groups.commits()
}

pub(super) fn commit(cluster: &mut Cluster, at: At) -> Next {
    cluster.warps[at.warp].queues[Queue::Wgmma].commit(at.lanes);
    if let Some(warps) = warpgroup(cluster, at.warp) {
        let warp = &cluster.warps[at.warp];
        let flag = cluster.warpgroup_flags.get_or_add(warp, commits(warp), &mut cluster.trace);
        let mut event = cluster.trace.event_on(at, flag, EventOp::Update { value: None });
        event.order = Order::Relaxed;
        event.carries = Some(Queue::Wgmma.id());
        cluster.trace.record_in_order(at, &event);
        warps.clone().for_each(|warp| try_to_end_wait(cluster, warp, warps.clone()));
    }
    Next::Continue
}

pub(super) fn wait(cluster: &mut Cluster, at: At, keep: u32) -> Next {
    let warp = &mut cluster.warps[at.warp];
    let completed = queue::wait(warp, &mut cluster.trace, at, Queue::Wgmma, keep);
    let Some((group, warps)) = completed.zip(warpgroup(cluster, at.warp)) else {
        return Next::Continue;
    };
    cluster.warps[at.warp].waiting = Some(Waiting::Warpgroup { pc: at.pc, group });
    try_to_end_wait(cluster, at.warp, warps);
    Next::EndTurn
}

/// Ends a warp's wait for a group, if all of its `warpgroup` has committed that.
fn try_to_end_wait(cluster: &mut Cluster, index: usize, warpgroup: Range<usize>) {
    let Some(Waiting::Warpgroup { pc, group }) = cluster.warps[index].waiting else { return };
    if cluster.warps[warpgroup].iter().all(|other| commits(other) >= group) {
        let at = At::new(cluster.plan, index, pc, Mask::MAX);
        let warp = &mut cluster.warps[index];
        warp.waiting = None;
        let flag = cluster.warpgroup_flags.get_or_add(warp, group, &mut cluster.trace);
        let wait = EventOp::Wait { until: Until::Any, seen: None };
        let mut event = cluster.trace.event_on(at, flag, wait);
        event.order = Order::Acquire;
        cluster.trace.record_in_order(at, &event);
    }
}
