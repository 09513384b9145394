//! One object in logical time: its hardware state, and the ticks of the signals that waits need.

use std::collections::VecDeque;

use trace_formats::{AgentId, Group, ObjectId, Op, Until};

use super::{Interval, Unplaced};
use crate::objects::{State, changes_state, is_a_choice};

/// Copies in flight past this many are given up as never complete.
const MOST_COPIES: usize = 256;

/// An agent and a tick.
type AgentTick = (AgentId, u64);

#[derive(Default)]
pub struct ObjectTimeline {
    state: Option<State>,
    pub waiters: Vec<AgentId>,
    next_ticket: u32,
    /// The last signal that gave to a waiter, and the last that made room.
    given: Option<AgentTick>,
    taken: Option<AgentTick>,
    /// For a barrier: the open generation, its arrivals and the latest of them.
    generation: u32,
    arrivals: Vec<AgentId>,
    latest: Option<AgentTick>,
    /// For each agent of a counting barrier, the generation that it last joined and what ended
    /// that.
    joined: Vec<(u32, Option<AgentTick>)>,
    copies: VecDeque<(Interval, u32)>,
}

/// What placing an event comes to.
#[derive(Default)]
pub struct Effect {
    pub tick: u64,
    pub cause: Option<AgentTick>,
    pub generation: Option<u32>,
    pub completes: Option<u64>,
    pub value: Option<i64>,
}

impl Unplaced {
    /// The half of the event that is due.
    fn op(&self) -> Op {
        if self.arrived.is_some() { Op::Await } else { self.event.op }
    }
}

impl ObjectTimeline {
    pub fn new(group: &Group, object: ObjectId) -> Self {
        let state = State::new(group, object);
        let members = if matches!(state, Some(State::Barrier(_))) { group.agents.len() } else { 0 };
        Self { state, joined: vec![(0, None); members], ..Self::default() }
    }

    /// Steps of a lower rank go first, so that no signal overtakes a wait or a post that it may
    /// follow.
    pub fn rank(&self, pending: &Unplaced) -> u8 {
        match pending.op() {
            op if pending.ticket.is_some() || !is_a_choice(&op) => 0,
            Op::Init { .. } => 0,
            Op::Get { count } if self.value().is_some_and(|value| value < count.into()) => 2,
            _ => 1,
        }
    }

    pub fn allows(&self, agent: AgentId, pending: &Unplaced) -> bool {
        match pending.ticket {
            Some(ticket) => ticket <= self.next_ticket,
            None => self.state.as_ref().is_none_or(|state| state.allows(agent, &pending.op())),
        }
    }

    fn value(&self) -> Option<i64> {
        match self.state.as_ref()? {
            State::Counter(counter) => Some(counter.value),
            State::Phase(phase) => Some(phase.expected - phase.pending),
            State::Barrier(_) => Some(self.arrivals.len() as i64),
            State::Flag(flag) => flag.value.map(|value| value as i64),
            _ => None,
        }
    }

    /// Applies an event that its agent reaches at `tick`.
    pub fn apply(&mut self, agent: AgentId, pending: &Unplaced, tick: u64) -> Effect {
        self.next_ticket = pending
            .ticket
            .map_or(self.next_ticket, |ticket| self.next_ticket.max(ticket.saturating_add(1)));
        let op = pending.op();
        let mut effect = match (&self.state, op) {
            (_, Op::Tally { .. }) | (None, _) => return Effect { tick, ..Effect::default() },
            (_, Op::Await) => {
                let (generation, cause) = self.joined[agent.index()];
                let tick = cause.map_or(tick, |(_, at)| tick.max(at));
                Effect { tick, cause, generation: Some(generation), ..Effect::default() }
            }
            (_, Op::WaitPhase { .. }) => {
                Effect { generation: self.generation.checked_sub(1), ..after(self.given, tick) }
            }
            (Some(State::Barrier(_) | State::Phase(_)), _) => self.arrive(agent, &op, tick),
            _ => self.count(agent, &op, tick),
        };
        effect.value = self.value().filter(|_| changes_state(&op));
        effect
    }

    /// Notes an exit, and says whether it ended a generation.
    pub fn exit(&mut self, agent: AgentId, tick: u64) -> bool {
        let Some(state @ State::Barrier(_)) = &mut self.state else { return false };
        state.step(agent, &Op::Exit);
        let has_ended = self.arrivals.first().is_some_and(|&first| state.allows(first, &Op::Await));
        has_ended && self.end_generation((agent, tick)) > 0
    }

    fn arrive(&mut self, agent: AgentId, op: &Op, tick: u64) -> Effect {
        let Some(state) = &mut self.state else { return Effect::default() };
        state.step(agent, op);
        let generation = self.generation;
        let tick = tick.max(self.given.map_or(0, |(_, at)| at + 1));
        let (has_ended, next) = match state {
            State::Phase(phase) => (phase.completed > generation, phase.completed),
            _ => (state.allows(agent, &Op::Await), generation.wrapping_add(1)),
        };
        if matches!(op, Op::Init { .. } | Op::Invalidate) {
            self.generation = next;
            self.latest = None;
            self.given = Some((agent, tick));
            return Effect { tick, ..Effect::default() };
        }
        if let Some(joined) = self.joined.get_mut(agent.index()) {
            *joined = (generation, None);
            self.arrivals.push(agent);
        }
        self.latest = self.latest.filter(|&(_, at)| at > tick).or(Some((agent, tick)));
        let completes = has_ended.then(|| self.end_generation((agent, tick)));
        self.generation = if has_ended { next } else { generation };
        Effect { tick, generation: Some(generation), completes, ..Effect::default() }
    }

    /// Returns the tick at which it ends: that of its latest arrival, which need not be the last
    /// one placed.
    fn end_generation(&mut self, last: AgentTick) -> u64 {
        let latest = self.latest.take().filter(|&(_, at)| at > last.1).unwrap_or(last);
        self.given = Some(latest);
        self.generation = self.generation.wrapping_add(1);
        self.arrivals.drain(..).for_each(|agent| self.joined[agent.index()].1 = Some(latest));
        latest.1
    }

    /// An event on a semaphore, buffer, mailbox, mutex or flag.
    fn count(&mut self, agent: AgentId, op: &Op, tick: u64) -> Effect {
        if let Some(state) = &mut self.state {
            state.step(agent, op);
        }
        let needs = match op {
            Op::Wait { until: Until::Room(_) | Until::AtMost(_), .. } => self.taken,
            Op::Wait { .. } | Op::Receive | Op::Lock => self.given,
            _ => None,
        };
        let mut effect = after(needs, tick);
        if changes_state(op) {
            // Changes keep their order, so that the values can be plotted.
            effect.tick = [self.given, self.taken]
                .into_iter()
                .flatten()
                .fold(effect.tick, |tick, (_, at)| tick.max(at + 1));
            let takes = matches!(op, Op::Get { .. } | Op::Receive | Op::Lock);
            *(if takes { &mut self.taken } else { &mut self.given }) = Some((agent, effect.tick));
        }
        effect
    }

    pub fn start_copy(&mut self, copy: Interval, phase: Option<u32>, done: &mut Vec<Interval>) {
        self.copies.push_back((copy, phase.unwrap_or(0)));
        done.extend(
            self.copies
                .drain(..self.copies.len().saturating_sub(MOST_COPIES))
                .map(|(copy, _)| copy),
        );
    }

    /// Ends the copies of past phases at a wait that sees them.
    pub fn finish_copies(&mut self, tick: u64, done: &mut Vec<Interval>) {
        let past = self.copies.iter().take_while(|(_, phase)| *phase < self.generation).count();
        done.extend(
            self.copies
                .drain(..past)
                .map(|(copy, _)| Interval { end: Some(tick.max(copy.begin)), ..copy }),
        );
    }

    pub fn unfinished_copies(&self) -> impl Iterator<Item = &Interval> {
        self.copies.iter().map(|(copy, _)| copy)
    }
}

/// A wait that is reached at `tick` and needs `cause`.
fn after(cause: Option<AgentTick>, tick: u64) -> Effect {
    Effect { tick: cause.map_or(tick, |(_, at)| tick.max(at + 1)), cause, ..Effect::default() }
}
