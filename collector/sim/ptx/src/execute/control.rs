//! Branches and exits.

use trace_formats::{Event, Op as EventOp};

use super::{Executed, Next, barrier, resources, wgmma};
use crate::analysis::LaunchPlan;
use crate::machine::splits::Split;
use crate::machine::trace::Trace;
use crate::machine::warp::Warp;
use crate::machine::{At, Cluster, Stop, partition};
use crate::program::{Pc, Reg};

#[inline]
pub(super) fn branch(plan: &LaunchPlan, warp: &mut Warp, at: At, split: &mut Split, target: Pc) {
    if at.lanes == split.lanes {
        split.pc = target;
    } else {
        diverge(plan, warp, at, split, target);
        split.pc += 1;
    }
}

/// Takes the lanes of `at` out of their split, and sends them to `target`.
pub(super) fn diverge(plan: &LaunchPlan, warp: &mut Warp, at: At, split: &mut Split, target: Pc) {
    // Threads that meet only at the exit need not wait for each other.
    if at.step.join != plan.program.exit() {
        warp.splits.expect_at(at.step.join, split.lanes);
    }
    split.lanes &= !at.lanes;
    warp.splits.put(Split::ready(target, at.lanes));
}

/// `brx`, with an index that is known.
pub(super) fn switch(
    plan: &LaunchPlan,
    warp: &mut Warp,
    at: At,
    split: &mut Split,
    index: Reg,
    targets: &[Pc],
) -> Executed {
    let ways = partition(at.lanes, |lane| targets.get(warp.registers.lane(index, lane) as usize));
    let ways: Option<Vec<_>> = ways.map(|(target, lanes)| Some((*target?, lanes))).collect();
    let past_the_end = || Stop::unsupported("the index is past the end of the branch table");
    for (target, lanes) in ways.ok_or_else(past_the_end)? {
        diverge(plan, warp, at.with(lanes), split, target);
    }
    split.pc += 1;
    Ok(Next::SwitchSplit)
}

pub(super) fn trap(trace: &mut Trace) -> Stop {
    if let Some(mut console) = trace.recorder.global.console() {
        console.has_trapped = true;
    }
    Stop::unsupported("the kernel traps here; check the launch's sizes and arguments")
}

pub(super) fn exit(cluster: &mut Cluster, at: At, split: &mut Split) -> Next {
    let warp = &mut cluster.warps[at.warp];
    warp.registers.live &= !split.lanes;
    split.lanes = 0;
    warp.splits.recheck_joins();
    if !warp.has_exited() {
        return Next::SwitchSplit;
    }
    let barriers = &mut cluster.ctas[warp.cta].barriers;
    barriers.leave(warp.last_barrier);
    if barriers.have_all_left() {
        resources::check_leak(cluster, at);
    }
    wgmma::check_whole_warpgroup(cluster, at);
    let site = cluster.trace.site(at);
    cluster.trace.record(at.warp, &Event::new(site, EventOp::Exit));
    barrier::leave_all(cluster, at.warp);
    Next::EndTurn
}
