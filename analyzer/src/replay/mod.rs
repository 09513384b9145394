//! Replays one group: rebuilds a global order from the agents' streams and the objects' semantics.
//!
//! Each agent runs until it blocks, and then the [`Scheduler`] names the next.

mod ending;
mod facts;
mod hang;
mod lockstep;
mod loss;
mod scheduler;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use trace_formats::{AgentId, Event, ObjectId, Op, SiteId, Source, Step};

pub use self::ending::ReplayResult;
pub use self::loss::hang_after_loss;
use self::scheduler::{Attempt, Pending, Scheduler, Turn};
use crate::clocks::HappensBefore;
use crate::conclusions::Conclusions;
use crate::cursor::{Cursor, Damage};
use crate::draft::{Names, Point};
use crate::objects::{Context, CounterHistory, LockOrder, Operation, Origins};
use crate::races::Races;
use crate::{Abandonment, Options};

/// Clocks count in 32 bits.
const MOST_EVENTS: u64 = 1 << 31;

/// What earlier replays of a group found out, and the next one needs from its start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReplayHints {
    /// The group has accesses in the asynchronous proxy.
    pub has_proxy: bool,
    pub histories: BTreeMap<ObjectId, CounterHistory>,
    /// Who goes next at each choice, in an order that lets every wait return.
    pub script: Option<Vec<AgentId>>,
}

/// Why an agent's replay is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum End {
    Exited,
    /// Its stream ends with no exit.
    Stopped,
    /// Its evidence ends, for a reason that has been noted.
    Broken,
}

struct Runner<'a> {
    cursor: Cursor<'a>,
    pending: Option<Pending>,
    /// Its waits that never returned.
    stuck: Vec<Operation>,
    end: Option<End>,
    events: u64,
}

/// Why an agent has stopped running by itself.
enum Pause {
    SetAside,
    /// It has come to an event with no object.
    Local(Point, Event),
    /// It has ended a generation at which every agent of the group met.
    Together(ObjectId),
    EndOfBatch,
    Fault(Abandonment),
    Damaged(&'static str),
}

impl Runner<'_> {
    /// The hot loop: replays the pending operation, and then steps for as long as they need nothing
    /// else.
    #[inline(always)]
    fn run(
        &mut self,
        agent: AgentId,
        mut turn: Turn,
        scheduler: &mut Scheduler,
        context: &mut Context,
    ) -> Pause {
        loop {
            if let Some(pending) = &mut self.pending {
                match scheduler.attempt(pending, std::mem::replace(&mut turn, Turn::Free), context)
                {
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
            while self.pending.is_none() {
                if context.clocks.is_exhausted() {
                    return Pause::Fault(Abandonment::TooManyClocks);
                }
                let (event, ticket) = match self.cursor.batch.next_step() {
                    Ok(Some(Step::Event(event, ticket))) => (event, ticket),
                    Ok(Some(Step::Accesses(ids))) => {
                        self.events += ids.len() as u64;
                        match context.races.run(&mut context.clocks, agent, ids) {
                            Ok(()) => continue,
                            Err(fault) => return Pause::Fault(fault),
                        }
                    }
                    Ok(Some(Step::Store(id, digests))) => {
                        self.events += 1;
                        match context.races.store(&mut context.clocks, agent, id, digests) {
                            Ok(()) => continue,
                            Err(fault) => return Pause::Fault(fault),
                        }
                    }
                    Ok(Some(_)) => return Pause::Fault(Abandonment::UnknownEvent),
                    Ok(None) => return Pause::EndOfBatch,
                    Err(problem) => return Pause::Damaged(problem),
                };
                self.events += 1;
                if let Op::Drain { queue, pending } = event.op {
                    context.clocks.drain(agent, event.lanes, queue, pending);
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
                        let operation = operation(ticket.is_some());
                        self.pending = Some(Pending { operation, object, ticket });
                    }
                    (None, _) => return Pause::Local(point, *event),
                }
            }
        }
    }
}

pub struct Replay<'a> {
    context: Context<'a>,
    runners: Vec<Runner<'a>>,
    scheduler: Scheduler,
    /// Scratch: where each agent meets the others.
    sites: Vec<SiteId>,
    has_loss: bool,
    damage: Vec<String>,

    options: Options<'a>,
    reported_events: u64,
}

impl<'a> Replay<'a> {
    pub fn new(
        source: &'a dyn Source,
        index: usize,
        names: Names<'a>,
        hints: ReplayHints,
        options: Options<'a>,
    ) -> Self {
        let group = names.group;
        let agents = (0..group.agents.len() as u32).map(AgentId);
        let runner = |agent| Runner {
            cursor: Cursor::new(source, index, group, agent),
            pending: None,
            stuck: Vec::new(),
            end: None,
            events: 0,
        };
        Self {
            context: Context {
                names,
                clocks: HappensBefore::new(group),
                races: Races::new(names, options.plain, hints.has_proxy),
                conclusions: Conclusions::default(),
                locks: LockOrder::default(),
                origins: Origins::default(),
            },
            runners: agents.map(runner).collect(),
            scheduler: Scheduler::new(group, hints.script.unwrap_or_default(), hints.histories),
            sites: Vec::new(),
            has_loss: false,
            damage: Vec::new(),

            options,
            reported_events: 0,
        }
    }

    pub fn run(mut self) -> ReplayResult {
        while !self.context.conclusions.has_given_up {
            let Some((agent, turn)) = self.scheduler.next().or_else(|| self.force()) else { break };
            if let Err(Damage(problem)) = self.advance(agent, turn) {
                self.damage.push(problem);
                self.end(agent, End::Broken);
            }
        }
        self.report_progress();
        self.finish()
    }

    /// An agent whose operation would go wrong. Where evidence is missing, that may be why, so none
    /// is named.
    #[cold]
    fn force(&mut self) -> Option<(AgentId, Turn)> {
        let has_gap = |runner: &Runner| {
            matches!(runner.end, Some(End::Broken | End::Stopped)) && runner.stuck.is_empty()
        };
        if self.runners.iter().any(has_gap) {
            return None;
        }
        let pending = self.runners.iter().filter_map(|runner| runner.pending.as_ref());
        Some((
            self.scheduler.force(pending, self.context.names.header.knows.returns)?,
            Turn::Forced,
        ))
    }

    /// Runs an agent until it blocks or ends.
    #[inline]
    fn advance(&mut self, agent: AgentId, mut turn: Turn) -> Result<(), Damage> {
        loop {
            let runner = &mut self.runners[agent.index()];
            match runner.end {
                Some(End::Exited) => return runner.cursor.expect_end(),
                None if !self.context.conclusions.has_given_up => {}
                _ => return Ok(()),
            }
            match runner.run(
                agent,
                std::mem::replace(&mut turn, Turn::Free),
                &mut self.scheduler,
                &mut self.context,
            ) {
                Pause::SetAside => return Ok(()),
                Pause::Local(point, event) => self.apply_local(point, &event),
                Pause::Together(barrier) => self.run_lockstep(barrier),
                Pause::EndOfBatch => self.refill(agent)?,
                Pause::Fault(fault) => {
                    self.context.conclusions.give_up(self.context.names, agent, fault)
                }
                Pause::Damaged(problem) => return Err(runner.cursor.damage(problem)),
            }
        }
    }

    #[cold]
    fn refill(&mut self, agent: AgentId) -> Result<(), Damage> {
        self.report_progress();
        let runner = &mut self.runners[agent.index()];
        if runner.events > MOST_EVENTS {
            self.context.conclusions.give_up(self.context.names, agent, Abandonment::TooManyEvents);
        } else if runner.cursor.refill()? {
            self.context.races.define(agent, &runner.cursor.batch);
        } else {
            self.end(agent, End::Stopped);
        }
        Ok(())
    }

    fn exit(&mut self, point: Point) {
        self.scheduler.exit(point.agent, &mut self.context);
        self.context.races.lifetimes.exit(&mut self.context.clocks, point);
        self.context.conclusions.exits.push(point);
        self.end(point.agent, End::Exited);
    }

    fn end(&mut self, agent: AgentId, end: End) {
        self.runners[agent.index()].end = Some(end);
        self.context.clocks.state_mut(agent).live = false;
    }

    fn events(&self) -> u64 {
        self.runners.iter().map(|runner| runner.events).sum()
    }

    fn report_progress(&mut self) {
        if let Some(progress) = self.options.progress {
            let events = self.events();
            progress.fetch_add(
                events - std::mem::replace(&mut self.reported_events, events),
                Ordering::Relaxed,
            );
        }
    }
}
