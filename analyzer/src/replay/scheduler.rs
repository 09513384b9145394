//! Decides whose operation on an object is replayed next.
//!
//! Tickets fix the order on an object where the trace has them. Where it has none, every enabled
//! wait goes before the next signal, so that the replay never laps a waiter by its own choice. If
//! the protocol tests pass, all such orders give the same clocks.

use std::collections::{BTreeMap, VecDeque};
use std::hash::Hash;

use trace_formats::{AgentId, Group, Object, ObjectId, ObjectKind, Op};

use super::ControlState;
use crate::Gap;
use crate::objects::{self, Context, CounterHistory, Operation, Readiness, Rules, State};

/// How many choices in a row may go to the running agent while others are on offer. Staying saves a
/// switch; the bound keeps a producer from running so far ahead that its signals pile up.
const LONGEST_STREAK: u32 = 8;

/// An operation that has been read and not yet replayed.
#[derive(Clone, Copy, Debug)]
pub struct Pending {
    pub operation: Operation,
    pub object: ObjectId,
    pub ticket: Option<u32>,
}

/// How hard the scheduler pushes an agent's pending operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Turn {
    /// It goes if that takes no choice away.
    Free,
    /// It has been chosen.
    Chosen,
    /// Nothing else can run.
    Forced,
    /// It was a [`Op::Meet`], and the last arrival has completed it.
    Released,
}

/// What became of a pending operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt {
    Done,
    /// It is done, and has ended a generation at which every agent of the group met.
    Together,
    /// It is still pending, and the scheduler will name its agent again if it can go.
    SetAside,
    /// What is left of it is a wait that never returned.
    Stuck,
}

#[derive(Default)]
struct ObjectSlot {
    rules: Option<Box<dyn Rules>>,
    owner: Option<u32>,
    /// It is a barrier that awaits the whole group, and lies in nobody else's domain.
    is_of_everyone: bool,
    next_ticket: u32,
    /// Each with its ticket.
    waiters: Vec<(AgentId, Option<u32>)>,
    /// Those in a [`Op::Meet`] whose generation is still open.
    meeting: Vec<AgentId>,
}

pub struct Scheduler {
    slots: Vec<ObjectSlot>,
    barriers: Vec<ObjectId>,
    /// A barrier hears of these when it is first used, since most may never be.
    exited: Vec<AgentId>,
    ready: VecDeque<(AgentId, Turn)>,
    /// Agents at an operation with no ticket whose turn is a choice.
    offers: VecDeque<AgentId>,
    script: VecDeque<AgentId>,
    histories: BTreeMap<ObjectId, CounterHistory>,
    streak: u32,
    pub has_chosen: bool,
}

impl Scheduler {
    pub fn new(
        group: &Group,
        script: Vec<AgentId>,
        histories: BTreeMap<ObjectId, CounterHistory>,
    ) -> Self {
        let is_barrier =
            |id: &ObjectId| matches!(group.objects[id.index()].kind, ObjectKind::Barrier { .. });
        let slot = |object: &Object| {
            let agents = || (0..).map(AgentId).zip(&group.agents);
            let is_of_everyone = matches!(&object.kind, ObjectKind::Barrier { members }
                if members.is_empty() || members.iter().copied().eq(agents().map(|(id, _)| id)))
                && agents()
                    .all(|(_, agent)| object.owner.is_none_or(|owner| owner == agent.domain));
            ObjectSlot { owner: object.owner, is_of_everyone, ..ObjectSlot::default() }
        };
        Self {
            slots: group.objects.iter().map(slot).collect(),
            barriers: (0..group.objects.len() as u32).map(ObjectId).filter(is_barrier).collect(),
            exited: Vec::new(),
            ready: (0..group.agents.len() as u32)
                .map(|agent| (AgentId(agent), Turn::Free))
                .collect(),
            offers: VecDeque::new(),
            script: script.into(),
            histories,
            streak: 0,
            has_chosen: false,
        }
    }

    /// Makes an object start in this state, and not in the one that the group declares.
    pub fn resume(&mut self, object: ObjectId, state: State) {
        let history = self.histories.remove(&object);
        self.slots[object.index()].rules = Some(objects::rules(object, state, history));
    }

    /// The generation that a barrier has open.
    pub fn generation(&self, object: ObjectId) -> u32 {
        self.slots[object.index()].rules.as_ref().map_or(0, |rules| rules.generation())
    }

    /// Sets an agent aside until the object changes.
    pub fn hold(&mut self, agent: AgentId, object: ObjectId) {
        self.slots[object.index()].waiters.push((agent, None));
    }

    /// Who runs next, unless all that is left must be forced.
    #[inline]
    pub fn next(&mut self) -> Option<(AgentId, Turn)> {
        if let Some(next) = self.ready.pop_front() {
            return Some(next);
        }
        let scripted = self
            .script
            .pop_front()
            .and_then(|next| self.offers.iter().position(|&agent| agent == next));
        let agent = match scripted {
            Some(index) => self.offers.remove(index),
            None => self.offers.pop_front(),
        }?;
        self.has_chosen = true;
        self.streak = 0;
        Some((agent, Turn::Chosen))
    }

    /// Takes an operation that would go wrong, now that it is the only way on. Signals go before
    /// waits.
    pub fn force<'p>(
        &mut self,
        pending: impl Iterator<Item = &'p Pending>,
        waits_too: bool,
    ) -> Option<AgentId> {
        let is_wait = |pending: &&Pending| !objects::changes_state(&pending.operation.event.op);
        let is_premature = |pending: &&Pending| {
            let Operation { point, event, .. } = &pending.operation;
            let rules = self.slots[pending.object.index()].rules.as_ref();
            pending.ticket.is_none()
                && (waits_too || !is_wait(pending))
                && rules.is_some_and(|rules| {
                    rules.readiness(point.agent, event) == Readiness::Premature
                })
        };
        let Pending { operation, object, .. } = pending.filter(is_premature).min_by_key(is_wait)?;
        self.slots[object.index()].waiters.retain(|&(waiter, _)| waiter != operation.point.agent);
        Some(operation.point.agent)
    }

    /// Replays an operation if it may go now.
    #[inline(always)]
    pub fn attempt(&mut self, pending: &mut Pending, turn: Turn, context: &mut Context) -> Attempt {
        if turn == Turn::Released {
            return Attempt::Done;
        }
        let Pending { operation, object, ticket } = pending;
        let agent = operation.point.agent;
        let event = &operation.event;
        let slot = &mut self.slots[object.index()];
        if slot.rules.is_none() {
            slot.rules = new_rules(*object, context, &mut self.histories, &self.exited);
        }
        let Some(rules) = &mut slot.rules else { return Attempt::SetAside };
        let is_a_choice = objects::is_a_choice(&event.op);
        // An operation that would go wrong goes only where the run shows that it did: its ticket is
        // due, nothing else can run, or a feasible order that is being followed may need it.
        let may_go = ticket.is_none_or(|ticket| ticket == slot.next_ticket)
            && match rules.readiness(agent, event) {
                Readiness::Ready => true,
                Readiness::Premature => {
                    ticket.is_some()
                        || turn == Turn::Forced
                        || is_a_choice && !self.script.is_empty()
                }
                Readiness::Blocked => false,
            };
        if !may_go {
            slot.waiters.push((agent, *ticket));
            return Attempt::SetAside;
        }
        if is_a_choice && turn == Turn::Free && ticket.is_none() {
            // Agents that are ready may hold waits, which go before any signal.
            let must_yield =
                !self.ready.is_empty() || !self.script.is_empty() || self.streak >= LONGEST_STREAK;
            if must_yield {
                self.offers.push_back(agent);
                return Attempt::SetAside;
            }
            self.has_chosen = true;
            self.streak += 1;
        }

        if !context.locks.is_unused() && event.op.can_block() && event.op != Op::Lock {
            context.locks.wait(*object, operation.point, context.clocks.progress(agent));
        }
        context.clocks.count_operation(agent, event);
        context.races.lifetimes.operation(context.names.group, operation.point, slot.owner);
        let has_changed = rules.apply(operation, context);
        if context.conclusions.is_order_uncertain {
            context.races.log.mark_order_uncertain();
        }
        let took_ticket = ticket.take().is_some();
        let meeting = slot.meeting.len() + 1;
        if has_changed || took_ticket {
            slot.next_ticket = slot.next_ticket.wrapping_add(took_ticket.into());
            slot.wake(has_changed, &mut self.ready);
        }
        if !matches!(event.op, Op::Meet { .. }) {
            return Attempt::Done;
        } else if has_changed && event.returned {
            let is_everyone = slot.is_of_everyone && meeting == context.names.group.agents.len();
            return if is_everyone { Attempt::Together } else { Attempt::Done };
        }
        operation.event.op = Op::Await;
        if !operation.event.returned {
            return Attempt::Stuck;
        }
        slot.meeting.push(agent);
        Attempt::SetAside
    }

    /// Tells a barrier of generations that every agent has passed without it.
    pub fn pass(&mut self, barrier: ObjectId, generations: u32) {
        self.slots[barrier.index()].rules.iter_mut().for_each(|rules| rules.pass(generations));
    }

    pub fn next_tickets(&self) -> impl Iterator<Item = u32> {
        self.slots.iter().map(|slot| slot.next_ticket)
    }

    pub fn turns_until(&self, object: ObjectId, ticket: u32) -> u32 {
        ticket.wrapping_sub(self.slots[object.index()].next_ticket)
    }

    /// Moves past operations that were [folded](super::fold), given by the number of their object.
    pub fn skip_tickets(&mut self, skipped: impl Fn(usize) -> u32) {
        for (object, slot) in self.slots.iter_mut().enumerate() {
            let waiting = slot.waiters.iter_mut().filter_map(|(_, ticket)| ticket.as_mut());
            for ticket in waiting.chain([&mut slot.next_ticket]) {
                *ticket = ticket.wrapping_add(skipped(object));
            }
        }
    }

    /// Adds all that its choices depend on, apart from the pending operations.
    pub fn control_state(&self, state: &mut ControlState) {
        (&self.ready, &self.offers, self.streak).hash(state);
        for slot in &self.slots {
            (slot.rules.is_some(), &slot.meeting, slot.waiters.len()).hash(state);
            slot.waiters.iter().for_each(|(agent, _)| agent.hash(state));
            slot.rules.iter().for_each(|rules| rules.control_state(state));
        }
    }

    /// Tells the barriers that an agent has exited.
    pub fn exit(&mut self, agent: AgentId, context: &mut Context) {
        self.exited.push(agent);
        for barrier in &self.barriers {
            let slot = &mut self.slots[barrier.index()];
            if slot.rules.as_mut().is_some_and(|rules| rules.exit(agent, context)) {
                slot.wake(true, &mut self.ready);
            }
        }
    }

    /// An object's rules, unless it is of an unknown kind.
    pub fn rules(
        &mut self,
        object: ObjectId,
        context: &mut Context,
    ) -> Option<&mut Box<dyn Rules>> {
        let rules = &mut self.slots[object.index()].rules;
        if rules.is_none() {
            *rules = new_rules(object, context, &mut self.histories, &self.exited);
        }
        rules.as_mut()
    }

    /// The rules of each object that has been used.
    pub fn used(&mut self) -> impl Iterator<Item = (ObjectId, &mut Box<dyn Rules>)> {
        (0..)
            .map(ObjectId)
            .zip(&mut self.slots)
            .filter_map(|(id, slot)| Some((id, slot.rules.as_mut()?)))
    }
}

#[cold]
fn new_rules(
    object: ObjectId,
    context: &mut Context,
    histories: &mut BTreeMap<ObjectId, CounterHistory>,
    exited: &[AgentId],
) -> Option<Box<dyn Rules>> {
    let state = State::new(context.names.group, object);
    let Some(state) = state else {
        let name = context.names.object(object);
        context.conclusions.add_gap(Gap::UnknownObject(name.into()));
        return None;
    };
    let mut rules = objects::rules(object, state, histories.remove(&object));
    if matches!(context.names.group.objects[object.index()].kind, ObjectKind::Barrier { .. }) {
        exited.iter().for_each(|&agent| _ = rules.exit(agent, context));
    }
    Some(rules)
}

impl ObjectSlot {
    /// Lets the waiters try again: the one whose ticket is due, and those with none.
    #[inline]
    fn wake(&mut self, has_changed: bool, ready: &mut VecDeque<(AgentId, Turn)>) {
        if has_changed {
            self.meeting.iter().for_each(|&agent| ready.push_back((agent, Turn::Released)));
            self.meeting.clear();
        }
        if !self.waiters.is_empty() {
            self.waiters.retain(|&(waiter, ticket)| {
                let wakes = ticket.map_or(has_changed, |ticket| ticket == self.next_ticket);
                if wakes {
                    ready.push_back((waiter, Turn::Free));
                }
                !wakes
            });
        }
    }
}
