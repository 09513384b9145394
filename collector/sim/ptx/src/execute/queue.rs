//! Waits for commit groups.

use trace_device::queue::Mark;
use trace_formats::{Activity, Op as EventOp};

use crate::machine::trace::Trace;
use crate::machine::warp::Warp;
use crate::machine::{At, Mask};
use crate::program::Queue;

/// Waits for all but each lane's newest `keep` groups. Returns the number of the newest group that
/// this completes.
pub(super) fn wait(
    warp: &mut Warp,
    trace: &mut Trace,
    at: At,
    queue: Queue,
    keep: u32,
) -> Option<u64> {
    let completed = warp.queues[queue].groups.wait(at.lanes.into(), keep);
    for group in &completed {
        drain(warp, trace, at.with(group.lanes as Mask), queue, group.mark, group.done_cycle);
    }
    completed.first().map(|group| group.number)
}

/// Records that the queue's accesses before `mark` are complete at `cycle`, unless that is no news.
pub(super) fn drain(
    warp: &mut Warp,
    trace: &mut Trace,
    at: At,
    queue: Queue,
    mark: Mark,
    cycle: u64,
) {
    if let Some(pending) = warp.queues[queue].drain(mark, at.lanes, warp.registers.live) {
        let event = trace.event(at, EventOp::Drain { queue: queue.id(), pending });
        trace.record(at.warp, &event);
        trace.time_wait(warp, event.site, Activity::Drain(queue.id()), cycle);
    }
}
