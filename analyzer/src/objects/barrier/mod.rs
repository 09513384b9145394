//! Counting barriers: whole-group, named and split. Arrivals pair by count, never by site.
//!
//! With an explicit count, any arrivals fill a generation. So every arrival must come after the
//! whole previous generation in every schedule, or it could have been counted there instead.

mod findings;
mod state;

use std::hash::Hash;
use std::rc::Rc;

use trace_formats::{AgentId, Event, ObjectId, Op, SiteId};

pub use self::state::State;
use super::{Context, Obstacle, Operation, Readiness, Rules};
use crate::clocks::{AcquireMode, Published};
use crate::draft::{Point, counted};
use crate::fix::Advice;
use crate::replay::ControlState;

pub struct Barrier {
    id: ObjectId,
    state: State,
    /// What the arrivals of this generation have published.
    current: Published,
    arrivals: Vec<Point>,
    previous: Vec<Point>,
    /// The previous generation waited for every member.
    previous_was_whole: bool,
    /// The arrivals that wait as well. The end of the generation orders them all at once.
    meeting: Vec<(AgentId, AcquireMode)>,
    /// The agents that will wait later, if at all.
    passing: Vec<AgentId>,
    /// For each of those, what the generation of its last arrival published, from the end of that
    /// generation until the wait.
    results: Vec<Option<Rc<Published>>>,
    spares: [Rc<Published>; 2],
    /// What exited members published, and whether they left after arriving in this generation.
    departed: Vec<(Published, bool)>,
}

impl Barrier {
    pub fn new(id: ObjectId, state: State) -> Self {
        Self {
            id,
            results: vec![None; state.participants.len()],
            state,
            current: Published::default(),
            arrivals: Vec::new(),
            previous: Vec::new(),
            meeting: Vec::new(),
            passing: Vec::new(),
            previous_was_whole: true,
            spares: Default::default(),
            departed: Vec::new(),
        }
    }

    fn arrive(
        &mut self,
        operation: &Operation,
        expected: Option<u32>,
        context: &mut Context,
    ) -> bool {
        let Operation { point, event, .. } = operation;
        let has_not_waited = self.results[point.agent.index()].take().is_some();
        let disagrees = expected != self.state.expected || self.state.has_arrived(point.agent);
        // An agent that has waited for a generation of all members follows all its arrivals. In any
        // other case it may be ahead of one.
        let may_be_early = expected.is_some() || !self.previous_was_whole || has_not_waited;
        if self.state.arrivals > 0 && disagrees {
            self.judge_misuse(operation, expected, context);
        } else if may_be_early {
            self.test_early_arrival(operation, context);
        }
        context.clocks.release(point.agent, event, &mut self.current);
        self.arrivals.push(*point);
        if matches!(event.op, Op::Meet { .. }) && event.returned {
            self.meeting.push((point.agent, event.into()));
        } else {
            self.passing.push(point.agent);
        }
        self.step(point.agent, &event.op, context)
    }

    /// Steps the state, and hands out the generation if that completes it.
    #[inline(always)]
    fn step(&mut self, agent: AgentId, op: &Op, context: &mut Context) -> bool {
        let generation = self.state.generation;
        self.state.step(agent, op);
        let has_ended = self.state.generation != generation;
        if has_ended {
            self.complete_generation(context);
        }
        has_ended
    }

    fn complete_generation(&mut self, context: &mut Context) {
        self.previous_was_whole = self.state.expected.is_none();
        let sites = self.arrivals.iter().map(|arrival| arrival.site);
        if self.previous_was_whole
            && let Some(fault) = context.pairing.goes_wrong(sites)
        {
            let generation = self.state.generation.wrapping_sub(1);
            context.pairing.record(self.id, generation, &self.arrivals, fault);
            if let Some(slip) = context.pairing.slip.filter(|_| fault.diverges) {
                context.conclusions.add(slip.divergence(context.names));
            }
        }
        // An exit stands for an arrival at every later generation of all members.
        for (published, too_late) in &mut self.departed {
            if !std::mem::take(too_late) && self.previous_was_whole {
                self.current.merge(&context.clocks.layout, published);
            }
        }
        for &(agent, mode) in &self.meeting {
            context.clocks.acquire(agent, mode, &self.current);
        }
        self.meeting.clear();
        if !self.passing.is_empty() {
            let spare = &mut self.spares[self.state.generation as usize % 2];
            std::mem::swap(Rc::make_mut(spare), &mut self.current);
            self.passing
                .drain(..)
                .for_each(|agent| self.results[agent.index()] = Some(spare.clone()));
        }
        self.current.clear();
        std::mem::swap(&mut self.arrivals, &mut self.previous);
        self.arrivals.clear();
    }
}

impl Rules for Barrier {
    fn readiness(&self, agent: AgentId, event: &Event) -> Readiness {
        match event.op {
            // It belongs to the generation that never completed, so everybody else goes first.
            Op::Meet { expected: Some(_) } if !event.returned => Readiness::Premature,
            _ if self.state.allows(agent, &event.op) => Readiness::Ready,
            _ => Readiness::Blocked,
        }
    }

    fn apply(&mut self, operation: &Operation, context: &mut Context) -> bool {
        let Operation { point, event, .. } = operation;
        if let Op::Arrive { expected } | Op::Meet { expected } = event.op {
            return self.arrive(operation, expected, context);
        }
        match self.results[point.agent.index()].take() {
            Some(published) => context.clocks.acquire(point.agent, event, &published),
            None => self.judge_lone_wait(*point, context),
        }
        false
    }

    fn exit(&mut self, agent: AgentId, context: &mut Context) -> bool {
        if !self.state.participants[agent.index()].awaited {
            return false;
        }
        let too_late = self.state.has_arrived(agent);
        if self.departed.last().is_none_or(|(_, last)| *last != too_late) {
            self.departed.push((Published::default(), too_late));
        }
        if let Some((published, _)) = self.departed.last_mut() {
            context.clocks.release(agent, &Event::new(SiteId(0), Op::Exit), published);
        }
        self.step(agent, &Op::Exit, context)
    }

    fn control_state(&self, control: &mut ControlState) {
        let state = &self.state;
        (state.arrivals, state.expected, state.absent, self.previous_was_whole).hash(control);
        for (participant, result) in state.participants.iter().zip(&self.results) {
            let has_arrived = participant.arrived == Some(state.generation);
            (participant.awaited, has_arrived, result.is_some()).hash(control);
        }
    }

    fn generation(&self) -> u32 {
        self.state.generation
    }

    fn pass(&mut self, generations: u32) {
        let state = &mut self.state;
        state.generation += generations;
        state
            .participants
            .iter_mut()
            .for_each(|participant| participant.arrived = Some(state.generation - 1));
    }

    fn obstacle(&self, wait: &Operation, _: &mut Context) -> Option<Obstacle> {
        let state = &self.state;
        let waiter = wait.point.agent;
        if !state.has_arrived(waiter) && self.results[waiter.index()].is_none() {
            return Some(Obstacle {
                supplied: None,
                expected: "a generation at which it has not arrived".into(),
                found: state.describe(),
                suppliers: Vec::new(),
                hint: Some(Advice::ArriveBeforeWait),
            });
        }
        let agents = (0..state.participants.len() as u32)
            .map(AgentId)
            .filter(|&agent| !state.has_arrived(agent));
        let participant = |agent: &AgentId| state.participants[agent.index()];
        let has_history = agents.clone().any(|agent| participant(&agent).arrived.is_some());
        let by_history = state.expected.is_some() && has_history;
        let suppliers = agents.filter(|agent| {
            if by_history {
                participant(agent).arrived.is_some()
            } else {
                participant(agent).awaited
            }
        });
        state.has_arrived(waiter).then(|| Obstacle {
            supplied: None,
            expected: state
                .expected
                .map_or("every member".into(), |expected| counted(expected, "thread")),
            found: state.describe(),
            suppliers: suppliers.collect(),
            hint: state.expected.map(|_| Advice::CheckCounts),
        })
    }

    fn finish(&mut self, whole: bool, context: &mut Context) {
        if !whole {
            return;
        }
        self.judge_slip(context);
        self.judge_unanswered_arrivals(context);
    }
}
