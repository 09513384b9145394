//! `wgmma`: its reads of shared memory, and its commit groups.
//!
//! A group belongs to the whole warpgroup, so a warp that has waited for it knows all four warps'
//! reads to be complete, and nothing else about them. The trace says so with a ring of flags: each
//! commit carries its reads to one, and each wait acquires it.

use std::ops::Range;

use trace_device::{Misuse, Taint};
use trace_formats::{Misused, Op as EventOp, Order, Until};

use super::{Context, Next, queue};
use crate::footprint;
use crate::machine::flags::WARPS_IN_WARPGROUP;
use crate::machine::warp::{Tally, Waiting, Warp};
use crate::machine::{At, Cluster, Mask, latency};
use crate::program::{Queue, Wgmma};

pub(super) fn issue(cx: &mut Context, at: At, op: &Wgmma) {
    if at.step.lacks_fence {
        let what = "starts a `wgmma` with no fence since its registers were last used";
        cx.trace.misuse(at, Misuse::new(Misused::Fence, what, "wgmma.fence.sync.aligned"));
    }
    let warp = &mut *cx.warp;
    warp.products.add(at);
    let touches = footprint::wgmma(op, warp.issuer(), |register| warp.first(at, register));
    cx.trace.record_touches(warp, at, touches);
    let queue = &mut warp.queues[Queue::Wgmma];
    queue.occupy(warp.clock.now(), latency::product(op.n));
    queue.scoreboard.reserve(at, queue.ledger.mark(), cx.plan.program.registers.len());
    warp.registers.forget(&at.step.outputs, at.lanes, Taint::UNMODELLED);
}

/// The warps of a warp's warpgroup that exist.
fn members(cluster: &Cluster, warp: usize) -> Range<usize> {
    let own = &cluster.warps[warp];
    let first = warp - own.number as usize % WARPS_IN_WARPGROUP;
    let warps = cluster.warps[first..].iter().take(WARPS_IN_WARPGROUP);
    first..first + warps.filter(|other| other.cta == own.cta).count()
}

/// Those, if all four exist and the kernel can tell them apart.
fn warpgroup(cluster: &Cluster, warp: usize) -> Option<Range<usize>> {
    let warps = cluster.plan.facts.shares_wgmma_waits.then(|| members(cluster, warp))?;
    (warps.len() == WARPS_IN_WARPGROUP).then_some(warps)
}

/// When the last warp of a warpgroup exits, records what only some of its warps have run.
pub(super) fn check_whole_warpgroup(cluster: &mut Cluster, at: At) {
    let warps = &cluster.warps[members(cluster, at.warp)];
    if !warps.iter().all(Warp::has_exited) {
        return;
    }
    let uneven = |tally: fn(&Warp) -> Tally| {
        let most = warps.iter().map(tally).max_by_key(|it| it.count).filter(|it| it.count > 0)?;
        let count = warps.iter().filter(|warp| tally(warp).count == most.count).count();
        let what =
            format!("is in a warpgroup of which only {count} of 4 warps run this every time");
        let remedy =
            "run it in all four warps, the first of which has a multiple of 4 as its number";
        (count < WARPS_IN_WARPGROUP).then(|| (most.last, Misuse::undefined(what, remedy)))
    };
    let of_registers = uneven(|it| it.register_changes).map(|(pc, it)| (pc, it.tolerated()));
    for (pc, misuse) in uneven(|it| it.products).into_iter().chain(of_registers) {
        cluster.trace.misuse(cluster.trace.elsewhere(at, pc), misuse);
    }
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
