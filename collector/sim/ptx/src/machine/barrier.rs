//! Named barriers and the cluster barrier. A warp arrives as a whole, and counts as 32 threads.

use trace_formats::{Activity, AgentId, Event, Object, ObjectId, ObjectKind, Op as Record, Order};
use trace_sim::Taint;

use super::registers::Doubt;
use super::warp::Waiting;
use super::{At, Flow, Lost, Machine, Mask, latency};
use crate::arithmetic::LANES;
use crate::program::{NamedBarrier, Op, Pc, Vote};

pub(super) const NAMED_BARRIERS: usize = 16;

#[derive(Default)]
pub(super) struct Named {
    object: Option<ObjectId>,
    generation: Generation,
    /// The generation's waiting warps.
    waiters: Vec<usize>,
}

#[derive(Default)]
struct Generation {
    warps: u32,
    /// The count of its first arrival.
    expected: Option<u32>,
    last_arrival: u64,
    /// The warps and lanes that run `bar.red`.
    voters: Vec<(usize, Pc, Mask)>,
    votes_for: u32,
    votes_against: u32,
    vote_taint: Taint,
}

#[derive(Default)]
pub(super) struct Cluster {
    object: Option<ObjectId>,
    completed: u32,
    /// The warps that have arrived for the next generation and have not exited.
    arrived: u32,
    last_arrival: u64,
    completed_at: u64,
    waiters: Vec<usize>,
}

impl<'k> Machine<'k> {
    pub(super) fn named_barrier(
        &mut self,
        parties: &[At<'k>],
        barrier: &NamedBarrier,
    ) -> Result<Flow, Lost> {
        let at = parties[0];
        let cta = self.warps[at.warp].cta;
        let id = self.barrier_id(at) as usize;
        if id >= NAMED_BARRIERS {
            return Err(format!("there is no barrier {id}; a CTA has {NAMED_BARRIERS}"));
        }
        if let Some(&other) = parties.iter().find(|&&party| self.barrier_id(party) as usize != id) {
            self.diverge(at, other);
        }
        let expected = barrier.threads.map(|threads| self.first(at, threads) as u32);
        let object = self.named_object(cta, id);
        let site = self.site(at);
        // Where the order of arrivals decides who meets whom, it must be recorded as it happens.
        let is_counted = self.program.facts.counted_barriers >> id & 1 == 1;
        if is_counted {
            self.record_in_order(at, &Event::on(object, site, Record::Arrive { expected }));
        }
        if barrier.vote.is_some() {
            parties.iter().for_each(|&party| self.cast_votes(party, id));
        }
        let warp = &mut self.warps[at.warp];
        let state = &mut self.ctas[cta].barriers[id];
        let generation = &mut state.generation;
        let now = warp.clock.now();
        generation.expected = if generation.warps == 0 { expected } else { generation.expected };
        generation.warps += 1;
        generation.last_arrival = generation.last_arrival.max(now);
        warp.effects += 1;
        if barrier.waits {
            let op = if is_counted { Record::Await } else { Record::Meet { expected } };
            warp.waiting =
                Some(Waiting::Barrier(Event::on(object, site, op), Activity::Meet(object)));
            state.waiters.push(at.warp);
        } else {
            self.time_signal(at, site, object, now);
        }
        self.complete_named(cta, id);
        Ok(Flow::Yield)
    }

    fn barrier_id(&self, at: At) -> u32 {
        if let Op::Barrier(barrier) = at.step.op { self.first(at, barrier.id) as u32 } else { 0 }
    }

    fn named_object(&mut self, cta: usize, id: usize) -> ObjectId {
        self.ctas[cta].barriers[id].object.unwrap_or_else(|| {
            let members = (0..).map(AgentId).zip(&self.warps).filter(|(_, warp)| warp.cta == cta);
            let kind = ObjectKind::Barrier { members: members.map(|(agent, _)| agent).collect() };
            let object = self.add_object(format!("barrier {id}"), cta, kind);
            *self.ctas[cta].barriers[id].object.insert(object)
        })
    }

    fn cast_votes(&mut self, at: At, id: usize) {
        let warp = &mut self.warps[at.warp];
        let generation = &mut self.ctas[warp.cta].barriers[id].generation;
        let Some(&predicate) = at.step.data.first() else { return };
        let holds = warp.registers.truth(predicate);
        generation.votes_for += (at.lanes & holds).count_ones();
        generation.votes_against += (at.lanes & !holds).count_ones();
        generation.vote_taint =
            generation.vote_taint.join(warp.registers.doubt(predicate).within(at.lanes).cause);
        generation.voters.push((at.warp, at.pc, at.lanes));
    }

    fn complete_named(&mut self, cta: usize, id: usize) {
        let live_warps = self.ctas[cta].live_warps;
        let state = &mut self.ctas[cta].barriers[id];
        let needed =
            state.generation.expected.map_or(live_warps, |threads| threads.div_ceil(LANES as u32));
        if state.generation.warps < needed.max(1) {
            return;
        }
        let generation = std::mem::take(&mut state.generation);
        let mut waiters = std::mem::take(&mut state.waiters);
        for &(warp, pc, lanes) in &generation.voters {
            let step = &self.program.steps[pc];
            let result = match step.op {
                Op::Barrier(NamedBarrier { vote: Some(Vote::All), .. }) => {
                    (generation.votes_against == 0).into()
                }
                Op::Barrier(NamedBarrier { vote: Some(Vote::Any), .. }) => {
                    (generation.votes_for > 0).into()
                }
                _ => generation.votes_for.into(),
            };
            self.warps[warp].registers.set_all(
                step.outputs[0],
                lanes,
                result,
                Doubt::new(lanes, generation.vote_taint),
            );
        }
        waiters
            .drain(..)
            .for_each(|warp| self.let_through(warp, generation.last_arrival + latency::BARRIER));
        self.ctas[cta].barriers[id].waiters = waiters;
    }

    /// Ends a warp's wait at a barrier.
    fn let_through(&mut self, warp: usize, cycle: u64) {
        if let Some(Waiting::Barrier(event, activity)) = self.warps[warp].waiting.take() {
            self.recorder.writer.event(AgentId(warp as u32), &event);
            self.spend(warp, event.site, activity, cycle);
        }
    }

    fn cluster_object(&mut self) -> ObjectId {
        let object = || Object::new("cluster barrier", ObjectKind::Barrier { members: Vec::new() });
        *self
            .cluster_barrier
            .object
            .get_or_insert_with(|| self.recorder.writer.add_object(object()))
    }

    pub(super) fn cluster_arrive(&mut self, at: At, order: Order) -> Flow {
        let object = self.cluster_object();
        let site = self.site(at);
        let mut event = Event::on(object, site, Record::Arrive { expected: None });
        event.order = order;
        self.record(at, &event);
        let warp = &mut self.warps[at.warp];
        let barrier = &mut self.cluster_barrier;
        let now = warp.clock.now();
        barrier.arrived += u32::from(warp.cluster_arrivals == barrier.completed);
        barrier.last_arrival = barrier.last_arrival.max(now);
        warp.cluster_arrivals += 1;
        warp.effects += 1;
        self.time_signal(at, site, object, now);
        self.complete_cluster();
        Flow::Yield
    }

    pub(super) fn cluster_wait(&mut self, at: At) -> Flow {
        let object = self.cluster_object();
        let site = self.site(at);
        let warp = &mut self.warps[at.warp];
        warp.waiting =
            Some(Waiting::Barrier(Event::on(object, site, Record::Await), Activity::Wait(object)));
        if warp.cluster_arrivals <= self.cluster_barrier.completed {
            self.let_through(at.warp, self.cluster_barrier.completed_at);
        } else {
            self.cluster_barrier.waiters.push(at.warp);
        }
        Flow::Yield
    }

    fn complete_cluster(&mut self) {
        let live_warps: u32 = self.ctas.iter().map(|cta| cta.live_warps).sum();
        while self.cluster_barrier.arrived >= live_warps.max(1) {
            let barrier = &mut self.cluster_barrier;
            barrier.completed += 1;
            barrier.completed_at = barrier.last_arrival + latency::CLUSTER_BARRIER;
            let completed = barrier.completed;
            let cycle = barrier.completed_at;
            let ahead = self
                .warps
                .iter()
                .filter(|warp| !warp.has_exited() && warp.cluster_arrivals > completed);
            barrier.arrived = ahead.count() as u32;
            for warp in std::mem::take(&mut barrier.waiters) {
                match self.warps[warp].cluster_arrivals <= completed {
                    true => self.let_through(warp, cycle),
                    false => self.cluster_barrier.waiters.push(warp),
                }
            }
        }
    }

    /// Stops barriers with no count from waiting for a warp that has exited.
    pub(super) fn leave_barriers(&mut self, warp: usize, cta: usize) {
        self.ctas[cta].live_warps -= 1;
        (0..NAMED_BARRIERS).for_each(|id| self.complete_named(cta, id));
        self.cluster_barrier.arrived -=
            u32::from(self.warps[warp].cluster_arrivals > self.cluster_barrier.completed);
        self.complete_cluster();
    }
}
