//! Lays one group's streams out in logical time, for pictures.
//!
//! A tick is a step, not a length of time. Each agent's steps follow each other, and a wait ends
//! after the signal that it needs. The order is one that the recorded run could have had. Nothing
//! is judged here and lanes are not told apart, so a picture illustrates a finding and does not
//! prove it.

mod accesses;
mod objects;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::ControlFlow;

use trace_formats::{
    AccessId, AccessKind, AgentId, Event, Group, MemoryId, ObjectId, Op, SiteId, Source, Step,
};

use self::accesses::Accesses;
use self::objects::ObjectTimeline;
use crate::cursor::{Cursor, Damage};

/// A stretch of one agent's life.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Interval {
    /// Whose.
    pub agent: AgentId,
    /// As [`Mention::position`](crate::Mention::position).
    pub position: u32,
    /// The instruction, or the first of several.
    pub site: SiteId,
    /// Its first tick, from 1.
    pub begin: u64,
    /// Its last tick, unless it is a wait that never returned or an access never proved complete.
    pub end: Option<u64>,
    /// What happens in it.
    pub action: Action,
}

/// What an agent does in an [`Interval`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Action {
    /// Like accesses between two synchronisations, from the first issue to the last completion.
    #[non_exhaustive]
    Accesses {
        /// Reads or writes.
        kind: AccessKind,
        /// Of what.
        memory: MemoryId,
        /// How many.
        count: u64,
    },
    /// An event.
    #[non_exhaustive]
    Event {
        /// The event.
        event: Event,
        /// For a wait, the agent and tick of the signal that let it pass.
        cause: Option<(AgentId, u64)>,
        /// For a barrier, the generation or phase, from 0, that it joins or waits for.
        generation: Option<u32>,
        /// For an arrival that completes its generation, the tick at which that ends.
        completes: Option<u64>,
        /// For a signal, what it leaves: a value, the pages held, or a barrier's arrivals.
        value: Option<i64>,
    },
}

/// Accesses that may not begin before a tick, although no event says so.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Hold {
    agent: AgentId,
    position: u32,
    site: SiteId,
    tick: u64,
}

impl Hold {
    /// Holds back the accesses of `interval`, which an earlier walk has kept apart.
    pub fn new(interval: &Interval, tick: u64) -> Self {
        Self { agent: interval.agent, position: interval.position, site: interval.site, tick }
    }
}

/// Passes the intervals of a group to `visit`, each when it ends, until `visit` breaks.
///
/// Accesses at the sites in `apart` are not merged with others, and every event there is passed on.
pub fn walk(
    source: &dyn Source,
    index: usize,
    group: &Group,
    apart: &[SiteId],
    visit: &mut dyn FnMut(&Interval) -> ControlFlow<()>,
) -> Result<(), String> {
    walk_holding(source, index, group, apart, &[], visit)
}

/// As [`walk`], with some accesses held back.
#[doc(hidden)]
pub fn walk_holding(
    source: &dyn Source,
    index: usize,
    group: &Group,
    apart: &[SiteId],
    holds: &[Hold],
    visit: &mut dyn FnMut(&Interval) -> ControlFlow<()>,
) -> Result<(), String> {
    group.validate()?;
    let agents = (0..group.agents.len() as u32).map(AgentId);
    let walker = |agent| Walker {
        cursor: Cursor::new(source, index, group, agent),
        accesses: Accesses::new(agent, source.header().knows.completions, holds),
        now: Now { tick: 0, position: 0 },
        pending: None,
    };
    let mut walk = Walk {
        apart,
        walkers: agents.clone().map(walker).collect(),
        objects: (0..group.objects.len() as u32)
            .map(|id| ObjectTimeline::new(group, ObjectId(id)))
            .collect(),
        ready: agents.map(|agent| Reverse((0, 0, agent))).collect(),
        done: Vec::new(),
    };
    while let Some((agent, is_forced)) = walk.next_agent() {
        walk.advance(agent, is_forced).map_err(|Damage(problem)| problem)?;
        if walk.done.drain(..).try_for_each(|interval| visit(&interval)).is_break() {
            return Ok(());
        }
    }
    _ = walk.objects.iter().flat_map(ObjectTimeline::unfinished_copies).try_for_each(visit);
    Ok(())
}

/// How far an agent has come.
#[derive(Clone, Copy, Debug)]
struct Now {
    tick: u64,
    position: u32,
}

struct Walker<'a> {
    cursor: Cursor<'a>,
    accesses: Accesses,
    now: Now,
    pending: Option<Unplaced>,
}

/// An event on an object that has been read and not yet placed.
#[derive(Clone, Copy)]
struct Unplaced {
    event: Event,
    object: ObjectId,
    ticket: Option<u32>,
    /// For a [`Op::Meet`] that has arrived, the tick at which it completed its generation, if it
    /// did.
    arrived: Option<Option<u64>>,
}

struct Walk<'a> {
    apart: &'a [SiteId],
    walkers: Vec<Walker<'a>>,
    objects: Vec<ObjectTimeline>,
    /// Agents by the rank of their next step, then by their tick.
    ready: BinaryHeap<Reverse<(u8, u64, AgentId)>>,
    done: Vec<Interval>,
}

impl Walk<'_> {
    /// When all are blocked one goes on regardless, since the trace says that its wait returned.
    fn next_agent(&mut self) -> Option<(AgentId, bool)> {
        if let Some(Reverse((_, _, agent))) = self.ready.pop() {
            return Some((agent, false));
        }
        let blocked = self.walkers.iter().zip((0..).map(AgentId));
        let blocked = blocked
            .filter_map(|(walker, agent)| Some((walker.now.tick, agent, walker.pending?.object)));
        let (_, agent, object) = blocked.min()?;
        self.objects[object.index()].waiters.retain(|&waiter| waiter != agent);
        Some((agent, true))
    }

    fn schedule(&mut self, agent: AgentId) {
        let Walker { now, pending, .. } = &self.walkers[agent.index()];
        let rank = pending.map_or(0, |pending| self.objects[pending.object.index()].rank(&pending));
        self.ready.push(Reverse((rank, now.tick, agent)));
    }

    /// Places the agent's pending event, and reads on to its next one.
    fn advance(&mut self, agent: AgentId, is_forced: bool) -> Result<(), Damage> {
        if let Some(pending) = self.walkers[agent.index()].pending {
            let timeline = &mut self.objects[pending.object.index()];
            if !is_forced && !timeline.allows(agent, &pending) {
                timeline.waiters.push(agent);
                return Ok(());
            }
            self.place(agent, pending);
            self.wake(pending.object);
        }
        if self.walkers[agent.index()].pending.is_some() || self.read_on(agent)? {
            self.schedule(agent);
        }
        Ok(())
    }

    fn wake(&mut self, object: ObjectId) {
        let mut waiters = std::mem::take(&mut self.objects[object.index()].waiters);
        waiters.retain(|&waiter| {
            let pending = self.walkers[waiter.index()].pending;
            let wakes = pending
                .is_some_and(|pending| self.objects[object.index()].allows(waiter, &pending));
            if wakes {
                self.schedule(waiter);
            }
            !wakes
        });
        self.objects[object.index()].waiters = waiters;
    }

    fn place(&mut self, agent: AgentId, pending: Unplaced) {
        let Unplaced { event, object, arrived, .. } = pending;
        let walker = &mut self.walkers[agent.index()];
        let timeline = &mut self.objects[object.index()];
        let is_meeting = matches!(event.op, Op::Meet { .. });
        let begin = walker.now.tick + u64::from(arrived.is_none());
        let effect = timeline.apply(agent, &pending, begin);
        let begin = if event.op.can_block() { begin } else { effect.tick };
        walker.now.tick = effect.tick;
        if is_meeting && arrived.is_none() && event.returned {
            walker.pending =
                Some(Unplaced { ticket: None, arrived: Some(effect.completes), ..pending });
            return;
        }
        if let Op::Transfer { write, read, .. } = event.op {
            for access in [write, read].into_iter().flatten() {
                timeline.start_copy(
                    walker.accesses.copy(access, walker.now),
                    effect.generation,
                    &mut self.done,
                );
            }
        }
        if matches!(event.op, Op::WaitPhase { .. }) {
            timeline.finish_copies(effect.tick, &mut self.done);
        }
        if let Some(queue) = event.carries {
            walker.accesses.complete(queue, 0, effect.tick);
        }
        walker.accesses.flush(&mut self.done);
        let completes = arrived.unwrap_or(effect.completes);
        let cause = effect.cause;
        let generation = effect.generation;
        let value = effect.value;
        let action = Action::Event { event, cause, generation, completes, value };
        let position = walker.now.position;
        let end = event.returned.then_some(effect.tick);
        self.done.push(Interval { agent, position, site: event.site, begin, end, action });
        walker.now.position = position.wrapping_add(1);
        walker.pending = None;
    }

    /// Reads up to the agent's next event on an object, or the end of a batch. Returns false at the
    /// end of the stream.
    fn read_on(&mut self, agent: AgentId) -> Result<bool, Damage> {
        loop {
            let Walker { cursor, accesses, now, pending } = &mut self.walkers[agent.index()];
            match cursor.batch.next_step() {
                Ok(Some(Step::Accesses(ids))) => {
                    ids.iter().for_each(|&id| accesses.issue(AccessId(id), now))
                }
                Ok(Some(Step::Store(id, _))) => accesses.issue(id, now),
                Ok(Some(Step::Event(&event, ticket))) => match event.object {
                    Some(object) if event.returned || matches!(event.op, Op::Meet { .. }) => {
                        *pending = Some(Unplaced { event, object, ticket, arrived: None });
                        return Ok(true);
                    }
                    _ => self.place_alone(agent, event),
                },
                Ok(Some(_)) => {}
                Ok(None) => {
                    let goes_on = cursor.refill()?;
                    accesses.define(&cursor.batch, self.apart);
                    if !goes_on {
                        accesses.abandon(&mut self.done);
                    }
                    return Ok(goes_on);
                }
                Err(problem) => return Err(cursor.damage(problem)),
            }
        }
    }

    /// Places an event that needs nobody else: one with no object, or a wait that never returned.
    fn place_alone(&mut self, agent: AgentId, event: Event) {
        let Walker { accesses, now, .. } = &mut self.walkers[agent.index()];
        let is_apart = self.apart.contains(&event.site);
        if let Op::Drain { queue, pending } = event.op {
            // An access that was in flight across a synchronisation must be seen to end after it.
            now.tick += u64::from(accesses.has_older(queue, pending, now.position));
            accesses.complete(queue, pending, now.tick);
        }
        if is_apart
            || !event.returned
            || !matches!(
                event.op,
                Op::Drain { .. }
                    | Op::Fence
                    | Op::SyncLanes
                    | Op::Converge
                    | Op::Exchange { .. }
                    | Op::Tally { .. }
            )
        {
            now.tick += 1;
            let action = Action::Event {
                event,
                cause: None,
                generation: None,
                completes: None,
                value: None,
            };
            let begin = now.tick;
            let end = event.returned.then_some(now.tick);
            self.done.push(Interval {
                agent,
                position: now.position,
                site: event.site,
                begin,
                end,
                action,
            });
        }
        if event.op == Op::Exit {
            let tick = now.tick;
            for object in (0..self.objects.len() as u32).map(ObjectId) {
                if self.objects[object.index()].exit(agent, tick) {
                    self.wake(object);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests;
