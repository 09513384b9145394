//! The replay of what survives a loss: the steps in which it differs from that of a whole stream.

use trace_formats::{AgentId, Event, Op, Step};

use super::scheduler::{Attempt, Pending, Scheduler, Turn};
use super::{End, Replay};
use crate::cursor::Damage;
use crate::loss::{Treatment, Window};
use crate::objects::Context;

impl Replay<'_> {
    /// Gives the objects their starting states, and takes each stream to just after its last loss.
    pub(super) fn enter_windows(&mut self) {
        let Some(window) = &mut self.window else { return };
        for (&object, state) in &window.states {
            self.scheduler.resume(object, state.clone());
        }
        let starts: Vec<_> = window.agents.iter().map(|it| (it.losses, it.start)).collect();
        for (agent, (losses, start)) in self.context.names.agent_ids().zip(starts) {
            self.context.clocks.state_mut(agent).now.position = start;
            if self.skip_losses(agent, losses).is_err() {
                self.end(agent, End::Broken);
            }
        }
    }

    fn skip_losses(&mut self, agent: AgentId, mut losses: u32) -> Result<(), Damage> {
        while losses > 0 && self.runners[agent.index()].end.is_none() {
            let cursor = &mut self.runners[agent.index()].cursor;
            match cursor.batch.next_step() {
                Ok(Some(Step::Event(Event { op: Op::Lost { .. }, .. }, _))) => losses -= 1,
                Ok(Some(_)) => {}
                Ok(None) => self.refill(agent)?,
                Err(problem) => return Err(cursor.damage(problem)),
            }
        }
        Ok(())
    }
}

/// Like [`Scheduler::attempt`], for an operation of a window.
#[inline(never)]
pub fn attempt(
    window: &mut Window,
    scheduler: &mut Scheduler,
    pending: &mut Pending,
    turn: Turn,
    context: &mut Context,
) -> Attempt {
    let agent = pending.operation.point.agent;
    match window.treatment(agent, scheduler.generation(pending.object)) {
        Treatment::Skip => {
            context.clocks.count_operation(agent, &pending.operation.event);
            Attempt::Done
        }
        Treatment::Hold => {
            scheduler.hold(agent, pending.object);
            Attempt::SetAside
        }
        Treatment::Replay => {
            context.conclusions.is_muted = !window.admits(agent, context.clocks.progress(agent));
            let attempt = scheduler.attempt(pending, turn, context);
            context.conclusions.is_muted = false;
            attempt
        }
    }
}
