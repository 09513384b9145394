//! `bar`, `barrier` and `barrier.cluster`.

use trace_formats::{Activity, Event, Op as EventOp, Order};

use super::{Executed, Next};
use crate::machine::named_barriers::NAMED_BARRIERS;
use crate::machine::warp::{Waiting, Warp};
use crate::machine::{At, Cluster, Stop, Unknown, latency};
use crate::program::{NamedBarrier, Op, Vote};

fn barrier_id(warp: &Warp, at: At) -> usize {
    if let Op::Barrier(op) = at.step.op { warp.first(at, op.id) as u32 as usize } else { 0 }
}

pub(super) fn named(cluster: &mut Cluster, parties: &[At], op: &NamedBarrier) -> Executed {
    let at = parties[0];
    let warp = &mut cluster.warps[at.warp];
    let trace = &mut cluster.trace;
    let cta = warp.cta;
    let id = barrier_id(warp, at);
    if id >= NAMED_BARRIERS {
        let reason = format!("there is no barrier {id}; a CTA has {NAMED_BARRIERS}");
        return Err(Stop::unsupported(reason));
    }
    if let Some(&other) = parties.iter().find(|&&party| barrier_id(warp, party) != id) {
        trace.record_divergence(at, other);
    }
    let barriers = &mut cluster.ctas[cta].barriers;
    let expected = op.threads.map(|threads| warp.first(at, threads) as u32);
    let object = barriers.object(id, trace);
    let site = trace.site(at);
    // Where the order of arrivals decides who meets whom, it must be recorded as it happens.
    let is_counted = cluster.plan.facts.counted_barriers >> id & 1 == 1;
    if is_counted {
        trace.record_in_order(at, &Event::on(object, site, EventOp::Arrive { expected }));
    }
    let now = warp.clock.now();
    let generation = barriers.arrive(id, expected, now);
    for &party in parties.iter().filter(|_| op.vote.is_some()) {
        if let Some(&predicate) = party.step.data.first() {
            let taint = warp.registers.unknown(predicate).within(party.lanes).taint;
            generation.votes.cast(party, warp.registers.truth(predicate), taint);
        }
    }
    warp.effects += 1;
    if op.waits {
        let wait = if is_counted { EventOp::Await } else { EventOp::Meet { expected } };
        let event = Event::on(object, site, wait);
        warp.waiting = Some(Waiting::Barrier(event, Activity::Meet(object)));
        generation.waiters.push(at.warp);
    } else {
        trace.time_signal(warp, at, object, now);
    }
    complete_named(cluster, cta, id);
    Ok(Next::EndTurn)
}

fn complete_named(cluster: &mut Cluster, cta: usize, id: usize) {
    let Some(generation) = cluster.ctas[cta].barriers.complete(id) else { return };
    let votes = &generation.votes;
    for &(warp, pc, lanes) in &votes.voters {
        let step = &cluster.plan.program.steps[pc];
        let vote = if let Op::Barrier(op) = step.op { op.vote } else { None };
        let result = votes.result(vote.unwrap_or(Vote::Ballot));
        let unknown = Unknown::new(lanes, votes.taint);
        cluster.warps[warp].registers.set_all(step.outputs[0], lanes, result, unknown);
    }
    for &warp in &generation.waiters {
        end_wait(cluster, warp, generation.last_arrival + latency::BARRIER);
    }
}

/// Lets a warp through the barrier that it waits at, at a modelled cycle.
fn end_wait(cluster: &mut Cluster, index: usize, cycle: u64) {
    let warp = &mut cluster.warps[index];
    if let Some(Waiting::Barrier(event, activity)) = warp.waiting.take() {
        cluster.trace.record(index, &event);
        cluster.trace.time_wait(warp, event.site, activity, cycle);
    }
}

pub(super) fn cluster_arrive(cluster: &mut Cluster, at: At, order: Order) -> Next {
    let warp = &mut cluster.warps[at.warp];
    let trace = &mut cluster.trace;
    let object = cluster.barrier.object(trace);
    let mut event = Event::on(object, trace.site(at), EventOp::Arrive { expected: None });
    event.order = order;
    trace.record(at.warp, &event);
    let now = warp.clock.now();
    cluster.barrier.arrive(at.warp, now);
    warp.effects += 1;
    trace.time_signal(warp, at, object, now);
    complete_cluster(cluster);
    Next::EndTurn
}

pub(super) fn cluster_wait(cluster: &mut Cluster, at: At) -> Next {
    let object = cluster.barrier.object(&mut cluster.trace);
    let event = Event::on(object, cluster.trace.site(at), EventOp::Await);
    cluster.warps[at.warp].waiting = Some(Waiting::Barrier(event, Activity::Wait(object)));
    if cluster.barrier.try_wait(at.warp) {
        end_wait(cluster, at.warp, cluster.barrier.completed_at);
    }
    Next::EndTurn
}

fn complete_cluster(cluster: &mut Cluster) {
    while let Some(waiters) = cluster.barrier.complete() {
        for warp in waiters {
            end_wait(cluster, warp, cluster.barrier.completed_at);
        }
    }
}

/// Stops barriers with no count from waiting for a warp that has exited.
pub(super) fn leave_all(cluster: &mut Cluster, warp: usize) {
    let cta = cluster.warps[warp].cta;
    cluster.ctas[cta].barriers.leave();
    (0..NAMED_BARRIERS).for_each(|id| complete_named(cluster, cta, id));
    cluster.barrier.leave(warp);
    complete_cluster(cluster);
}
