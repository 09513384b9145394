//! `bar`, `barrier` and `barrier.cluster`.

use trace_device::Misuse;
use trace_formats::{Activity, Event, Misused, Op as EventOp, Order};

use super::{Executed, Next};
use crate::machine::named_barriers::NAMED_BARRIERS;
use crate::machine::trace::Trace;
use crate::machine::warp::{Waiting, Warp};
use crate::machine::{At, Cluster, Mask, Stop, Unknown, latency};
use crate::program::{NamedBarrier, Op, Program, Vote};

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
    if let Some(count) = expected.filter(|&count| count == 0 || !count.is_multiple_of(32)) {
        let what = format!("gives a barrier a count of {count} threads, which is no whole warps");
        let misuse = Misuse::new(Misused::Barrier, what, "count 32 for each warp that arrives");
        let is_whole_cta = count == cluster.plan.config.threads();
        trace.misuse(at, if is_whole_cta { misuse.tolerated() } else { misuse });
    }
    check_bypass(&cluster.plan.program, warp, trace, at);
    warp.last_barrier = at.step.is_aligned_cta_barrier().then_some(at.pc);
    let object = barriers.object(id, trace);
    let site = trace.site(at);
    // Where the order of arrivals decides who meets whom, it must be recorded as it happens.
    let is_counted = cluster.plan.facts.counted_barriers >> id & 1 == 1;
    if is_counted {
        trace.record_in_order(at, &Event::on(object, site, EventOp::Arrive { expected }));
    }
    let now = warp.clock.now();
    let generation = barriers.arrive(id, expected, now);
    generation.handoffs.extend(warp.handoffs.signal(at));
    let first = trace.elsewhere(at, *generation.first.get_or_insert(at.pc));
    if matches!(first.step.op, Op::Barrier(other) if other.vote.is_some() != op.vote.is_some()) {
        let what = "meets a warp at a barrier that is a reduction for only one of them";
        let misuse = Misuse::new(Misused::Barrier, what, "give the reduction a barrier of its own");
        let misuse = misuse.with(trace.site(first), "the other warp arrives here");
        trace.misuse(at, misuse);
    }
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
        generation.waiters.push((at.warp, at.pc));
    } else {
        trace.time_signal(warp, at, object, now);
    }
    complete_named(cluster, cta, id);
    Ok(Next::EndTurn)
}

/// Records it if lanes have gone round an aligned barrier, done more work, and exited.
fn check_bypass(program: &Program, warp: &mut Warp, trace: &mut Trace, at: At) {
    let Some((lanes, pc)) = warp.bypass.take() else { return };
    let skipped = lanes & !warp.registers.live;
    if skipped != 0 && !program.only_exits(pc) {
        let what = format!("runs a barrier that {} of its lanes go round", skipped.count_ones());
        let remedy = "move the barrier to where every thread of the block runs it";
        let misuse = Misuse::new(Misused::Barrier, what, remedy).tolerated();
        let misuse = misuse.with(trace.site_of(pc), "those lanes go on from here");
        trace.misuse(at, misuse);
    }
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
    for &(warp, pc) in &generation.waiters {
        let at = At::new(cluster.plan, warp, pc, Mask::MAX);
        if cluster.ctas[cta].barriers.last_of_exited.contains(&pc) {
            let what = "runs a barrier in a loop that another warp has left";
            let remedy =
                "give every warp the same number of rounds, and guard the work in them instead";
            cluster.trace.misuse(at, Misuse::new(Misused::Barrier, what, remedy).tolerated());
        }
        cluster.warps[warp].handoffs.receive(at, &generation.handoffs);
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

/// Completes the barriers that waited only for a warp that has exited.
pub(super) fn leave_all(cluster: &mut Cluster, warp: usize) {
    let cta = cluster.warps[warp].cta;

    (0..NAMED_BARRIERS).for_each(|id| complete_named(cluster, cta, id));
    cluster.barrier.leave(warp);
    complete_cluster(cluster);
}
