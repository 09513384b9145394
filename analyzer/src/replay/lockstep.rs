//! A short cut for groups that go from one whole barrier to the next, as most GPU kernels do.
//!
//! Invariant: all agents know the same. So nobody needs to be scheduled or to join a clock: each
//! runs up to the barrier in turn, and then one clock is brought up to date and copied. Any other
//! step hands the group back to the scheduler, with no arrival half made. The plain replay never
//! comes here, and judges it.

use trace_formats::{AgentId, Event, ObjectId, Op, Order, Promise, SiteId, Step};

use super::{Replay, Runner};
use crate::objects::Context;

impl Replay<'_> {
    /// Carries on from a generation of `barrier` at which every agent has met.
    #[inline(never)]
    pub(super) fn run_lockstep(&mut self, barrier: ObjectId) {
        let context = &self.context;
        // Locks and windows need to hear of every operation.
        let is_watched = !context.locks.is_unused() || self.window.is_some();
        if self.options.plain || is_watched || !context.clocks.all_know_the_same() {
            return;
        }
        let mut generations = 0;
        self.folder.lockstep_changes += 1;
        'generations: loop {
            let context = &mut self.context;
            debug_assert!(context.clocks.all_know_the_same());
            self.sites.clear();
            for (agent, runner) in (0..).map(AgentId).zip(&mut self.runners) {
                let Some(site) = runner.run_to_barrier(barrier, agent, context) else {
                    break 'generations;
                };
                self.sites.push(site);
            }
            let sites = self.sites.iter().copied();
            if context.pairing.goes_wrong(sites).is_some() {
                break;
            }
            for runner in &mut self.runners {
                runner.cursor.batch.skip_plain_step();
                runner.events += 1;
            }
            context.clocks.meet_all(&self.sites);
            context.races.note_meeting(&context.clocks);
            generations += 1;
            if self.folder.is_due() {
                self.scheduler.pass(barrier, std::mem::take(&mut generations));
                self.seek_fold();
            }
        }
        self.folder.lockstep_changes += 1;
        self.scheduler.pass(barrier, generations);
    }
}

impl Runner<'_> {
    /// Replays accesses and drains, and gives the site of the next step if that is a plain meeting.
    #[inline(always)]
    fn run_to_barrier(
        &mut self,
        barrier: ObjectId,
        agent: AgentId,
        context: &mut Context,
    ) -> Option<SiteId> {
        loop {
            let Some(step) = self.cursor.batch.plain_step() else {
                self.run_store(agent, context)?;
                continue;
            };
            match step {
                Step::Accesses(ids) => {
                    let checked = context.races.run(&mut context.clocks, agent, ids);
                    self.events += ids.len() as u64;
                    if let Err(cause) = checked {
                        context.conclusions.give_up(context.names, agent, cause);
                        return None;
                    }
                }
                Step::Event(event, _) if context.clocks.state(agent).acts_as_one(event.lanes) => {
                    let Op::Drain { queue, pending } = event.op else {
                        return is_plain_meeting(event, barrier).then_some(event.site);
                    };
                    if !context.clocks.disregards(event) {
                        context.clocks.drain(agent, event.lanes, queue, pending);
                    }
                    self.events += 1;
                }
                _ => return None,
            }
            self.cursor.batch.skip_plain_step();
        }
    }

    /// Replays the next step if that is a store with digests.
    #[inline(never)]
    fn run_store(&mut self, agent: AgentId, context: &mut Context) -> Option<()> {
        let (id, digests) = self.cursor.batch.next_store()?;
        self.events += 1;
        let checked = context.races.store(&mut context.clocks, agent, id, digests);
        checked.map_err(|cause| context.conclusions.give_up(context.names, agent, cause)).ok()
    }
}

#[inline(always)]
fn is_plain_meeting(event: &Event, barrier: ObjectId) -> bool {
    matches!(event.op, Op::Meet { expected: None })
        && event.object == Some(barrier)
        && event.order == Order::AcquireRelease
        && event.carries.is_none()
        && event.promise == Promise::All
        && event.returned
}
