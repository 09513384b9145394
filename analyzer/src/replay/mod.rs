//! Replays one group: rebuilds a global order from the agents' streams and the objects' semantics.
//!
//! Each agent runs until it blocks. Tickets fix the order on an object where the trace has them.
//! Where it has none, every enabled wait goes before the next signal, so that the replay never laps
//! a waiter by its own choice. If the protocol tests pass, all such orders give the same clocks.

mod ending;
mod facts;
mod hang;
mod loss;

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering;

use trace_formats::{AgentId, ObjectId, ObjectKind, Op, Source, Step};

pub use self::ending::Outcome;
pub use self::loss::hang_after_loss;
use crate::Options;
use crate::cursor::{Cursor, Damage};
use crate::draft::{Names, Place};
use crate::objects::{self, Context, Ledger, LockOrder, Operation, Origins, Readiness, Rules};
use crate::order::Order;
use crate::races::Races;
use crate::verdicts::Verdicts;

/// Clocks count in 32 bits.
const MOST_EVENTS: u64 = 1 << 31;

/// What earlier replays of a group found out, and the next one needs from its start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hindsight {
    /// The group has accesses in the asynchronous proxy.
    pub has_proxy: bool,
    pub ledgers: BTreeMap<ObjectId, Ledger>,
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

/// An operation that has been read and not yet replayed.
#[derive(Clone, Copy, Debug)]
struct Pending {
    operation: Operation,
    object: ObjectId,
    ticket: Option<u32>,
    /// It is the second half of a [`Op::Meet`], whose first half has been counted.
    is_second_half: bool,
}

struct Runner<'a> {
    cursor: Cursor<'a>,
    pending: Option<Pending>,
    /// Its waits that never returned.
    stuck: Vec<Operation>,
    end: Option<End>,
    events: u64,
}

#[derive(Default)]
struct Slot {
    rules: Option<Box<dyn Rules>>,
    next_ticket: u32,
    waiters: Vec<AgentId>,
}

/// How hard the scheduler pushes an agent's pending operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    /// It goes if that takes no choice away.
    Free,
    /// It has been chosen.
    Chosen,
    /// Nothing else can run.
    Forced,
}

pub struct Replay<'a> {
    context: Context<'a>,
    runners: Vec<Runner<'a>>,
    slots: Vec<Slot>,
    barriers: Vec<ObjectId>,
    ready: VecDeque<AgentId>,
    /// Agents at an operation with no ticket whose turn is a choice.
    offers: VecDeque<AgentId>,
    script: VecDeque<AgentId>,
    ledgers: BTreeMap<ObjectId, Ledger>,
    has_chosen: bool,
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
        hindsight: Hindsight,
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
        let is_barrier = |id: &ObjectId| matches!(group.objects[id.index()].kind, ObjectKind::Barrier { .. });
        Self {
            context: Context {
                names,
                order: Order::new(group),
                races: Races::new(names, options.plain, hindsight.has_proxy),
                verdicts: Verdicts::default(),
                locks: LockOrder::default(),
                origins: Origins::default(),
            },
            runners: agents.clone().map(runner).collect(),
            slots: group.objects.iter().map(|_| Slot::default()).collect(),
            barriers: (0..group.objects.len() as u32).map(ObjectId).filter(is_barrier).collect(),
            ready: agents.collect(),
            offers: VecDeque::new(),
            script: hindsight.script.unwrap_or_default().into(),
            ledgers: hindsight.ledgers,
            has_chosen: false,
            has_loss: false,
            damage: Vec::new(),

            options,
            reported_events: 0,
        }
    }

    pub fn run(mut self) -> Outcome {
        while !self.context.verdicts.has_given_up {
            let (agent, turn) = match self.ready.pop_front() {
                Some(agent) => (agent, Turn::Free),
                None if !self.offers.is_empty() => (self.choose(), Turn::Chosen),
                None => match self.take_reluctant() {
                    Some(agent) => (agent, Turn::Forced),
                    None => break,
                },
            };
            if let Err(Damage(problem)) = self.advance(agent, turn) {
                self.damage.push(problem);
                self.end(agent, End::Broken);
            }
        }
        self.report_progress();
        self.finish()
    }

    fn choose(&mut self) -> AgentId {
        self.has_chosen = true;
        let scripted =
            self.script.pop_front().and_then(|next| self.offers.iter().position(|&agent| agent == next));
        self.offers.remove(scripted.unwrap_or(0)).expect("there is an offer")
    }

    /// An agent whose operation would go wrong, now that it is the only way on. Signals go before waits.
    fn take_reluctant(&mut self) -> Option<AgentId> {
        let has_gap = self
            .runners
            .iter()
            .any(|runner| matches!(runner.end, Some(End::Broken | End::Stopped)) && runner.stuck.is_empty());
        let trusts_returns = self.context.names.header.knows.returns;
        let is_reluctant = |pending: &&Pending| {
            let Operation { place, event, .. } = &pending.operation;
            let rules = self.slots[pending.object.index()].rules.as_ref();
            let is_due = pending.ticket.is_none() && (objects::changes_state(&event.op) || trusts_returns);
            is_due
                && !has_gap
                && rules.is_some_and(|rules| rules.readiness(place.agent, event) == Readiness::Reluctant)
        };
        let pending = self.runners.iter().filter_map(|runner| runner.pending.as_ref()).filter(is_reluctant);
        let Pending { operation, object, .. } =
            *pending.min_by_key(|pending| !objects::changes_state(&pending.operation.event.op))?;
        self.slots[object.index()].waiters.retain(|&waiter| waiter != operation.place.agent);
        Some(operation.place.agent)
    }

    /// Runs an agent until it blocks or ends.
    fn advance(&mut self, agent: AgentId, mut turn: Turn) -> Result<(), Damage> {
        loop {
            while self.runners[agent.index()].pending.is_some() {
                if !self.attempt(agent, std::mem::replace(&mut turn, Turn::Free)) {
                    return Ok(());
                }
            }
            let (runner, context) = (&mut self.runners[agent.index()], &mut self.context);
            if runner.end == Some(End::Exited) {
                return runner.cursor.expect_end();
            } else if runner.end.is_some() || context.verdicts.has_given_up {
                return Ok(());
            }
            let checked = match runner.cursor.batch.next_step() {
                Ok(Some(Step::Accesses(ids))) => {
                    runner.events += ids.len() as u64;
                    context.races.run(&mut context.order, agent, ids)
                }
                Ok(Some(Step::Store(id, digests))) => {
                    runner.events += 1;
                    context.races.store(&mut context.order, agent, id, digests)
                }
                Ok(Some(Step::Event(event, ticket))) => {
                    runner.events += 1;
                    let place =
                        Place { agent, site: event.site, position: context.order.thread(agent).now.position };
                    let operation = |ticketed| Operation { place, event: *event, ticketed };
                    match (event.object, event.op) {
                        (_, Op::Drain { queue, pending }) => {
                            context.order.drain(agent, event.lanes, queue, pending)
                        }
                        (_, Op::Tally { .. }) => {}
                        (_, op) if !event.returned && !matches!(op, Op::Meet { .. }) => {
                            runner.stuck.push(operation(false))
                        }
                        (Some(object), _) => {
                            runner.pending = Some(Pending {
                                operation: operation(ticket.is_some()),
                                object,
                                ticket,
                                is_second_half: false,
                            })
                        }
                        (None, _) => {
                            let event = *event;
                            self.apply_local(place, &event);
                        }
                    }
                    if self.context.order.is_exhausted() {
                        Err("too many lanes of the group synchronise on their own")
                    } else {
                        Ok(())
                    }
                }
                Ok(Some(_)) => Err(facts::TOO_NEW),
                Ok(None) => self.refill(agent).map(Ok)?,
                Err(problem) => return Err(runner.cursor.damage(problem)),
            };
            if let Err(fault) = checked {
                self.context.verdicts.give_up(self.context.names, agent, fault);
            }
        }
    }

    #[cold]
    fn refill(&mut self, agent: AgentId) -> Result<(), Damage> {
        self.report_progress();
        let runner = &mut self.runners[agent.index()];
        if runner.events > MOST_EVENTS {
            self.context.verdicts.give_up(self.context.names, agent, "it has more than 2^31 events");
        } else if runner.cursor.refill()? {
            self.context.races.define(agent, &runner.cursor.batch);
        } else {
            self.end(agent, End::Stopped);
        }
        Ok(())
    }

    /// Replays the agent's pending operation if it may go now. Otherwise the agent is put aside.
    #[inline]
    fn attempt(&mut self, agent: AgentId, turn: Turn) -> bool {
        let runner = &mut self.runners[agent.index()];
        let Some(Pending { operation, object, ticket, is_second_half }) = &mut runner.pending else {
            return true;
        };
        let (slot, context, event) = (&mut self.slots[object.index()], &mut self.context, &operation.event);
        let Some(rules) = Self::rules(&mut slot.rules, *object, context, &mut self.ledgers) else {
            return false;
        };
        let may_go = match rules.readiness(agent, event) {
            _ if ticket.is_some_and(|ticket| ticket != slot.next_ticket) => false,
            Readiness::Ready => true,
            Readiness::Reluctant if !self.script.is_empty() && objects::is_a_choice(&event.op) => true,
            Readiness::Reluctant => ticket.is_some() || turn == Turn::Forced,
            Readiness::Blocked => false,
        };
        if !may_go {
            slot.waiters.push(agent);
            return false;
        }
        if turn == Turn::Free && ticket.is_none() && objects::is_a_choice(&event.op) {
            self.offers.push_back(agent);
            return false;
        }

        if !context.locks.is_unused() && event.op.can_block() && event.op != Op::Lock {
            context.locks.wait(*object, operation.place, context.order.progress(agent));
        }
        if !*is_second_half {
            context.order.count_operation(agent, event);
            context.races.lifetimes.operation(
                context.names.group,
                operation.place,
                context.names.group.objects[object.index()].owner,
            );
        }
        let has_changed = rules.apply(operation, context);
        if context.verdicts.is_in_doubt {
            context.races.log.doubt();
        }
        let (object, took_ticket) = (*object, ticket.take().is_some());
        slot.next_ticket = slot.next_ticket.wrapping_add(took_ticket.into());
        if matches!(operation.event.op, Op::Meet { .. }) {
            (operation.event.op, *is_second_half) = (Op::Await, true);
            if !operation.event.returned {
                runner.stuck.push(*operation);
                runner.pending = None;
            } else if !has_changed && !took_ticket {
                // The generation is still open, so there is no need to ask.
                slot.waiters.push(agent);
                return false;
            }
        } else {
            runner.pending = None;
        }
        if has_changed || took_ticket {
            self.wake(object, has_changed);
        }
        true
    }

    #[inline]
    fn rules<'s>(
        rules: &'s mut Option<Box<dyn Rules>>,
        object: ObjectId,
        context: &mut Context,
        ledgers: &mut BTreeMap<ObjectId, Ledger>,
    ) -> Option<&'s mut Box<dyn Rules>> {
        if rules.is_none() {
            *rules = objects::rules(context.names.group, object, ledgers.remove(&object));
            if rules.is_none() {
                context.verdicts.lack(format!(
                    "{} is of a kind that this version does not know",
                    context.names.object(object)
                ));
            }
        }
        rules.as_mut()
    }

    /// Lets the waiters of an object try again: the one whose ticket is due, and those with none.
    #[inline]
    fn wake(&mut self, object: ObjectId, has_changed: bool) {
        let Slot { waiters, next_ticket, .. } = &mut self.slots[object.index()];
        waiters.retain(|&waiter| {
            let ticket = self.runners[waiter.index()].pending.as_ref().and_then(|pending| pending.ticket);
            let wakes = ticket.map_or(has_changed, |ticket| ticket == *next_ticket);
            self.ready.extend(wakes.then_some(waiter));
            !wakes
        });
    }

    fn exit(&mut self, place: Place) {
        for index in 0..self.barriers.len() {
            let object = self.barriers[index];
            let rules = Self::rules(
                &mut self.slots[object.index()].rules,
                object,
                &mut self.context,
                &mut self.ledgers,
            );
            if rules.is_some_and(|rules| rules.exit(place.agent, &mut self.context)) {
                self.wake(object, true);
            }
        }
        self.context.races.lifetimes.exit(&mut self.context.order, place);
        self.context.verdicts.exits.push(place);
        self.end(place.agent, End::Exited);
    }

    fn end(&mut self, agent: AgentId, end: End) {
        self.runners[agent.index()].end = Some(end);
        self.context.order.thread_mut(agent).live = false;
    }

    fn events(&self) -> u64 {
        self.runners.iter().map(|runner| runner.events).sum()
    }

    fn report_progress(&mut self) {
        if let Some(progress) = self.options.progress {
            let events = self.events();
            progress
                .fetch_add(events - std::mem::replace(&mut self.reported_events, events), Ordering::Relaxed);
        }
    }
}
