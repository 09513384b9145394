//! Semaphores and circular buffers: counters whose posts and gets never block, with separate waits.
//!
//! Order passes by counting (see [`supply`]), which holds only while no operation can saturate. So
//! each is guarded. A get needs enough posts before it to cover all the gets that are not after it,
//! and a post needs likewise enough gets before it to stay within the depth.

mod rhythm;
mod state;
mod supply;
mod wording;

use std::cell::Cell;

use trace_formats::{AgentId, Event, ObjectId, Op, Until};

use self::rhythm::Rhythm;
pub use self::state::State;
use self::state::{GETS, POSTS};
pub use self::supply::Ledger;
use self::supply::{Forgotten, Supply};
use super::{Context, Obstacle, Operation, Readiness, Rules, init};
use crate::draft::Place;
use crate::verdicts::Suspicion;

/// A wait that has returned, and the directions in which the value could have left it behind.
#[derive(Clone, Copy, Debug)]
struct Returned {
    place: Place,
    undone_by: [bool; 2],
}

/// How the counter is waited on, which decides what its depth and its leftovers mean.
#[derive(Debug, Default)]
struct Usage {
    for_room: bool,
    /// A poll has paced a post or get. One that only drains it before an initialisation has not.
    polled: bool,
    has_open_poll: bool,
    /// Somebody waits for a total above 1, as on a counter that only grows.
    for_total: bool,
}

pub struct Counter {
    id: ObjectId,
    state: State,
    supplies: [Supply; 2],
    rhythm: Rhythm,
    usage: Usage,
    init: Option<Place>,
    waits: Vec<Returned>,
    /// Posts that can pass the depth. They count only if the depth turns out to be meant.
    overshoots: Vec<Suspicion>,
    /// It has several suppliers, or an agent lags behind what is kept.
    needs_ledger: Cell<bool>,
    /// The previous replay's ledger, and this one's.
    ledgers: Option<(Ledger, Ledger)>,
}

impl Counter {
    pub fn new(id: ObjectId, state: State, ledger: Option<Ledger>) -> Self {
        Self {
            id,
            state,
            supplies: Default::default(),
            rhythm: Rhythm::default(),
            usage: Usage::default(),
            init: None,
            waits: Vec::new(),
            overshoots: Vec::new(),
            needs_ledger: Cell::new(false),
            ledgers: ledger.map(|ledger| (ledger, Ledger::default())),
        }
    }

    /// All of this initialisation's operations in one direction, if a previous replay has seen
    /// them.
    fn future(&self, side: usize) -> Option<&Supply> {
        Some(&self.ledgers.as_ref()?.0.epochs.get(self.state.epoch as usize)?[side])
    }

    /// The total in one direction that comes before a point with this progress in every schedule.
    #[inline]
    fn total_before(&self, side: usize, progress: &[u32]) -> i64 {
        self.supplies[side].total_before(progress).unwrap_or_else(|Forgotten| {
            self.needs_ledger.set(true);
            0
        })
    }

    fn restart(&mut self, operation: &Operation, context: &mut Context) {
        let progress = context.order.progress(operation.place.agent);
        let unordered =
            self.supplies.iter().flat_map(Supply::latest).find(|place| !place.precedes(progress));
        match unordered {
            Some(usage) => init::restart_races_use(self.id, operation.place, usage, context),
            None => self.judge_balance(Some(operation.place), context),
        }
        self.close_epoch(context);
        self.state.step(&operation.event.op);
        self.init = Some(operation.place);
        self.usage.has_open_poll = false;
        self.judge_initial_value(operation.place, context);
    }

    fn close_epoch(&mut self, context: &mut Context) {
        let supplies = std::mem::take(&mut self.supplies);
        if let Some((_, ledger)) = &mut self.ledgers {
            if !supplies.iter().all(Supply::is_whole) {
                self.too_long(context);
            } else {
                ledger.epochs.push(supplies);
            }
        }
        self.rhythm = Rhythm::default();
        self.waits.clear();
    }

    fn change(&mut self, operation: &Operation, side: usize, amount: i64, context: &mut Context) {
        let Operation { place, event, .. } = operation;
        let progress = context.order.progress(place.agent);
        let rivals =
            self.future(side).map_or(0, |future| future.others_not_after(*place, &context.order));
        let reach = self.supplies[side].total_of(place.agent) + amount + rivals
            - self.total_before(1 - side, progress);
        let missed = self
            .waits
            .iter()
            .find(|wait| wait.undone_by[side] && !wait.place.precedes(progress))
            .copied();
        if let Some(init) = self.init.filter(|init| !init.precedes(progress)) {
            init::use_races_init(self.id, *place, init, context);
        }
        if side == GETS && reach > self.state.initial {
            self.underflow(operation, amount, context);
        } else if side == POSTS
            && self.state.initial + reach > self.state.depth.map_or(self.state.ceiling, i64::from)
        {
            self.overflow(operation, amount, self.state.initial + reach, context);
        }
        if let Some(wait) = missed {
            self.missed_value(wait.place, *place, side, context);
        }

        let consumed = self.ledgers.is_none().then(|| {
            self.state.totals[1 - side]
                - self.state.initial.max(self.state.depth.unwrap_or(0).into())
        });
        self.supplies[side].push(*place, amount, consumed, |clock| {
            context.order.release_clock(place.agent, event, clock)
        });
        *self.needs_ledger.get_mut() |= self.supplies[side].suppliers.len() > 1;
        self.usage.polled |= self.usage.has_open_poll;
        self.rhythm.change(*place, side, amount);
        self.state.step(&event.op);
    }

    fn wait(
        &mut self,
        operation: &Operation,
        until: Until,
        seen: Option<u64>,
        context: &mut Context,
    ) {
        let place = operation.place;
        self.usage.for_room |= matches!(until, Until::Room(_));
        self.usage.for_total |= matches!(until, Until::AtLeast(2..) | Until::Equal(2..));
        self.usage.has_open_poll |=
            matches!(until, Until::Any | Until::Equal(_) | Until::AtMost(_));
        self.rhythm.wait(place);

        let counter_seen = self.state.counter_seen(until, seen);
        let value_seen = counter_seen.map_or(self.state.value, |(side, total)| {
            self.state.value
                + (total - self.state.totals[side]) * if side == POSTS { 1 } else { -1 }
        });
        if !self.state.satisfies(until, seen, value_seen) {
            self.early_return(operation, until, value_seen, context);
        }
        let bounds = self.bounds(until, seen, operation.ticketed);
        let progress = context.order.progress(place.agent);
        let mut needed = [
            bounds[POSTS]
                .map(|least| self.total_before(GETS, progress) + least - self.state.initial),
            bounds[GETS].map(|most| self.total_before(POSTS, progress) + self.state.initial - most),
        ];
        if let Some((side, total)) = counter_seen {
            needed[side] = Some(needed[side].map_or(total, |needed| needed.min(total)));
        }
        for side in [POSTS, GETS] {
            needed[side]
                .into_iter()
                .for_each(|needed| self.acquire(operation, side, needed, context));
        }
        if until != Until::Any {
            self.note_return(
                Returned { place, undone_by: [bounds[GETS].is_some(), bounds[POSTS].is_some()] },
                context,
            );
        }
    }

    /// The least value that posts must have made, and the most that gets must have left.
    fn bounds(&self, until: Until, seen: Option<u64>, ticketed: bool) -> [Option<i64>; 2] {
        let signed = |value: u64| Some(value.min(u32::MAX.into()) as i64);
        match until {
            Until::AtLeast(0) | Until::Room(0) => [None, None],
            Until::AtLeast(least) => [signed(least), None],
            Until::Not(0) => [Some(1), None],
            Until::AtMost(most) => [None, signed(most)],
            Until::Equal(0) => [None, Some(0)],
            Until::Equal(value) => [signed(value); 2],
            Until::Room(room) => {
                [None, self.state.depth.map(|depth| i64::from(depth) - i64::from(room))]
            }
            Until::Any if self.state.ring.is_none() => {
                [seen.and_then(signed).or(ticketed.then_some(self.state.value)); 2]
            }
            _ => [None, None],
        }
    }

    fn acquire(&self, operation: &Operation, side: usize, needed: i64, context: &mut Context) {
        let Operation { place, event, .. } = operation;
        let supply = &self.supplies[side];
        let future = self.future(side);
        if future.unwrap_or(supply).suppliers.len() > 1 {
            if self.ledgers.is_some() {
                let common = supply.common_to(needed, *place, future, &context.order);
                context.order.learn_as(place.agent, event, &common);
            }
            return;
        }
        match supply.reaching(needed) {
            Ok(Some(entry)) => context.order.learn_as(place.agent, event, &entry.clock),
            Ok(None) => {}
            Err(Forgotten)
                if self.total_before(side, context.order.progress(place.agent)) >= needed => {}
            Err(Forgotten) => self.needs_ledger.set(true),
        }
    }

    /// Another agent's operation that nothing orders with a wait may take the value away from it.
    fn note_return(&mut self, wait: Returned, context: &mut Context) {
        for side in [POSTS, GETS].into_iter().filter(|&side| wait.undone_by[side]) {
            let progress = context.order.progress(wait.place.agent);
            if let Some(rival) =
                self.supplies[side].latest().find(|place| !place.precedes(progress))
            {
                self.missed_value(wait.place, rival, side, context);
            }
        }
        match self.waits.iter_mut().find(|known| known.place.agent == wait.place.agent) {
            Some(known) => *known = wait,
            None => self.waits.push(wait),
        }
    }

    /// Whether what is left over at the end is a flaw. A constant page and a growing total are not.
    fn must_balance(&self) -> bool {
        self.state.totals[GETS] > 0 || self.state.ring.is_none() && !self.usage.for_total
    }
}

impl Rules for Counter {
    fn readiness(&self, _: AgentId, event: &Event) -> Readiness {
        let state = &self.state;
        let is_ready = match event.op {
            Op::Get { count } => state.value >= count.into(),
            Op::Post { count } => state.value + i64::from(count) <= state.ceiling,
            Op::Wait { until, seen }
                if state.counter_seen(until, seen).is_some() && !state.allows(&event.op) =>
            {
                return Readiness::Blocked;
            }
            _ => state.allows(&event.op),
        };
        if is_ready { Readiness::Ready } else { Readiness::Reluctant }
    }

    fn apply(&mut self, operation: &Operation, context: &mut Context) -> bool {
        match operation.event.op {
            Op::Post { count } => self.change(operation, POSTS, count.into(), context),
            Op::Get { count } => self.change(operation, GETS, count.into(), context),
            Op::Wait { until, seen } => self.wait(operation, until, seen, context),
            _ => self.restart(operation, context),
        }
        super::changes_state(&operation.event.op)
    }

    fn obstacle(&self, wait: &Operation, context: &mut Context) -> Option<Obstacle> {
        let Op::Wait { until, seen } = wait.event.op else { return None };
        let is_stuck = match (until, self.state.counter_seen(until, seen)) {
            (Until::Any | Until::AtLeast(0) | Until::Room(0), Some((side, total))) => {
                total >= self.state.totals[side]
            }
            (Until::Any, None) => {
                seen.is_none_or(|seen| i64::try_from(seen) == Ok(self.state.value))
            }
            (Until::AtLeast(0) | Until::Room(0), None) => true,
            _ => !self.state.satisfies(until, None, self.state.value),
        };
        is_stuck.then(|| self.describe_obstacle(wait.place, until, context))
    }

    fn finish(&mut self, whole: bool, context: &mut Context) {
        if whole {
            self.judge_balance(None, context);
        }
        // A semaphore that is only polled may pass its max by design.
        if self.usage.for_room || !self.usage.polled || self.state.ring.is_some() {
            for suspicion in self.overshoots.drain(..) {
                context.verdicts.suspect(("overshoot", suspicion.target.site), || suspicion);
            }
        }
        self.close_epoch(context);
    }

    fn take_ledger(&mut self) -> Option<Ledger> {
        self.ledgers
            .take()
            .map(|(_, ledger)| ledger)
            .or(self.needs_ledger.get().then(Ledger::default))
    }
}
