//! The last events of a run that nothing cut short: the waits that never returned.

use trace_device::DeviceMemory;
use trace_formats::{Activity, Event, Op as EventOp, Until};

use super::{abandon, resources};
use crate::machine::address::Location;
use crate::machine::warp::{Polled, Waiting};
use crate::machine::{At, Cluster, Mask};

pub(super) fn record_endless_waits(cluster: &mut Cluster, device: &DeviceMemory, warp: usize) {
    if let Some(event) = resources::endless_wait(cluster, warp) {
        return never_returns(cluster, warp, event, Activity::Stall);
    }
    if let Some(Waiting::Barrier(event, activity)) = cluster.warps[warp].waiting.take() {
        return never_returns(cluster, warp, event, activity);
    }
    let polls: Vec<_> = cluster.warps[warp].sleeping_polls().collect();
    // Lanes that wait for one that polls are not the cause of the hang.
    if polls.is_empty() {
        return record_waits_for_lanes(cluster, warp);
    }
    for site in polls {
        let at = At::new(cluster.plan, warp, site.pc, site.lanes as Mask);
        let events = match cluster.warps[warp].polls.find(site).map(|poll| &poll.subject) {
            Some(Polled::Phases(events)) => events.to_vec(),
            Some(&Polled::Word { location, value }) => {
                let trace = &mut cluster.trace;
                let of_cohort = match location {
                    Location::Global(address) => trace.recorder.global.flag(address),
                    _ => None,
                };
                let own = || cluster.flags.get_or_add(location, Some(value), device, trace);
                let flag = of_cohort.unwrap_or_else(own);
                let wait = EventOp::Wait { until: Until::Not(value), seen: Some(value) };
                vec![trace.event_on(at, flag, wait)]
            }
            None => {
                let reason = "the warp is stuck in more polls than the simulator keeps";
                return abandon(cluster, at, reason);
            }
        };
        for event in events {
            let activity = event.object.map_or(Activity::Stall, Activity::Wait);
            never_returns(cluster, warp, event, activity);
        }
    }
}

/// Lanes that wait for each other at different instructions.
fn record_waits_for_lanes(cluster: &mut Cluster, warp: usize) {
    let splits = cluster.warps[warp].splits.iter();
    let waiting: Vec<_> = splits.map(|it| At::new(cluster.plan, warp, it.pc, it.lanes)).collect();
    if let Some(&aligned) = waiting.iter().find(|at| at.step.is_aligned())
        && let Some(&absent) = waiting.iter().find(|other| other.pc != aligned.pc)
    {
        cluster.trace.record_divergence(aligned, absent);
    }
    for at in waiting {
        let event = cluster.trace.event(at, EventOp::SyncLanes);
        never_returns(cluster, warp, event, Activity::Stall);
    }
}

fn never_returns(cluster: &mut Cluster, warp: usize, mut event: Event, activity: Activity) {
    // Under another schedule the wait might pass, and lead to other events.
    cluster.trace.schedule_mattered = true;
    event.returned = false;
    cluster.trace.record(warp, &event);
    cluster.trace.time(cluster.warps[warp].clock.stuck(event.site, activity));
}
