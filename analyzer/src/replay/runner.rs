//! Runs one agent's stream for as long as it needs nobody else.

use trace_formats::{AgentId, Event, ObjectId, Op, Step};

use super::scheduler::{Attempt, Pending, Scheduler, Turn};
use super::{End, windows};
use crate::Abandonment;
use crate::cursor::Cursor;
use crate::draft::Point;
use crate::loss::Window;
use crate::objects::{Context, Operation};

pub struct Runner<'a> {
    pub cursor: Cursor<'a>,
    pub pending: Option<Pending>,
    /// Its waits that never returned.
    pub stuck: Vec<Operation>,
    pub(super) end: Option<End>,
    pub events: u64,
}

/// Why an agent has stopped running by itself.
pub enum Pause {
    SetAside,
    /// It has come to an event with no object.
    Local(Point, Event),
    /// It has ended a generation at which every agent of the group met.
    Together(ObjectId),
    EndOfBatch,
    Abandoned(Abandonment),
    Damaged(&'static str),
}

impl Runner<'_> {
    /// A second copy of [`Self::run`], so that the first has no test for a window left in it.
    #[inline(never)]
    pub fn run_window(
        &mut self,
        agent: AgentId,
        turn: Turn,
        scheduler: &mut Scheduler,
        context: &mut Context,
        window: &mut Window,
    ) -> Pause {
        self.run(agent, turn, scheduler, context, Some(window))
    }

    /// The hot loop: replays the pending operation, and then steps for as long as they need nothing
    /// else.
    #[inline(always)]
    pub fn run(
        &mut self,
        agent: AgentId,
        mut turn: Turn,
        scheduler: &mut Scheduler,
        context: &mut Context,
        mut window: Option<&mut Window>,
    ) -> Pause {
        loop {
            if let Some(pending) = &mut self.pending {
                let turn = std::mem::replace(&mut turn, Turn::Free);
                let attempt = match &mut window {
                    None => scheduler.attempt(pending, turn, context),
                    Some(window) => windows::attempt(window, scheduler, pending, turn, context),
                };
                match attempt {
                    Attempt::Done => {}
                    Attempt::Together => {
                        let barrier = pending.object;
                        self.pending = None;
                        return Pause::Together(barrier);
                    }
                    Attempt::SetAside => return Pause::SetAside,
                    Attempt::Stuck => self.stuck.push(pending.operation),
                }
                self.pending = None;
            }
            let is_admitted = window
                .as_mut()
                .is_none_or(|window| window.admits(agent, context.clocks.progress(agent)));
            while self.pending.is_none() {
                if context.clocks.is_exhausted() {
                    return Pause::Abandoned(Abandonment::TooManyClocks);
                }
                let (event, ticket) = match self.cursor.batch.next_step() {
                    Ok(Some(Step::Event(event, ticket))) => (event, ticket),
                    Ok(Some(Step::Accesses(_) | Step::Store(..))) if !is_admitted => continue,
                    Ok(Some(Step::Accesses(ids))) => {
                        self.events += ids.len() as u64;
                        match context.races.run(&mut context.clocks, agent, ids) {
                            Ok(()) => context.races.anticipate(agent, self.cursor.batch.unread()),
                            Err(cause) => return Pause::Abandoned(cause),
                        }
                        continue;
                    }
                    Ok(Some(Step::Store(id, digests))) => {
                        self.events += 1;
                        match context.races.store(&mut context.clocks, agent, id, digests) {
                            Ok(()) => continue,
                            Err(cause) => return Pause::Abandoned(cause),
                        }
                    }
                    Ok(Some(_)) => return Pause::Abandoned(Abandonment::UnknownEvent),
                    Ok(None) => return Pause::EndOfBatch,
                    Err(problem) => return Pause::Damaged(problem),
                };
                self.events += 1;
                if let Op::Drain { queue, pending } = event.op {
                    if !context.clocks.disregards(event) {
                        context.clocks.drain(agent, event.lanes, queue, pending);
                    }
                    continue;
                }
                let point = Point {
                    agent,
                    site: event.site,
                    position: context.clocks.state(agent).now.position,
                };
                let operation = |ticketed| Operation { point, event: *event, ticketed };
                match (event.object, &event.op) {
                    (_, Op::Tally { .. }) => {}
                    (_, op) if !event.returned && !matches!(op, Op::Meet { .. }) => {
                        self.stuck.push(operation(false))
                    }
                    (Some(object), _) => {
                        let mut operation = operation(ticket.is_some());
                        // Tickets count operations that were lost.
                        let ticket = ticket.filter(|_| window.is_none());
                        if let Some(window) = &mut window {
                            window.read(&mut operation, object);
                        }
                        self.pending = Some(Pending { operation, object, ticket });
                    }
                    (None, _) => return Pause::Local(point, *event),
                }
            }
        }
    }
}
