//! Semaphores and circular buffers: counters whose posts and gets never block, with separate waits.
//!
//! Order passes by counting (see [`supply`]), which holds only while no operation can saturate. So
//! each is guarded. A get needs enough posts before it to cover all the gets that are not after it,
//! and a post needs likewise enough gets before it to stay within the depth.

mod iterations;
mod state;
mod supply;
mod wording;

use std::cell::Cell;

use trace_formats::{AgentId, Event, ObjectId, Op, Until};

use self::iterations::IterationCounts;
pub use self::state::State;
use self::state::{GETS, POSTS};
pub use self::supply::CounterHistory;
use self::supply::{Forgotten, Supply};
use super::{Context, Obstacle, Operation, Readiness, Rules, init};
use crate::conclusions::{Prediction, TRIES, Violation};
use crate::draft::Point;

/// A wait that has returned, and the directions in which the value could have left it behind.
#[derive(Clone, Copy, Debug)]
struct Returned {
    point: Point,
    undone_by: [bool; 2],
}

/// How the counter is waited on, which decides what its depth and its leftovers mean.
#[derive(Debug, Default)]
struct Usage {
    /// A wait has returned since the last initialisation.
    is_awaited: bool,
    for_room: bool,
    /// A poll has paced a post or get. One that only drains it before an initialisation has not.
    polled: bool,
    has_open_poll: bool,
    /// Somebody waits for a total above 1, as on a counter that only grows.
    for_total: bool,
    /// The agents that have read the value since they last changed it.
    readers: Vec<AgentId>,
    /// Somebody has changed the value without reading it first.
    has_blind_change: bool,
}

pub struct Counter {
    id: ObjectId,
    state: State,
    supplies: [Supply; 2],
    iterations: IterationCounts,
    usage: Usage,
    init: Option<Point>,
    waits: Vec<Returned>,
    /// Posts that can pass the depth. They count only if the depth turns out to be meant.
    overshoots: Vec<Prediction>,
    /// What has gone wrong while it was [only a cursor](Self::is_only_a_cursor). A wait makes it
    /// count.
    unheeded: Vec<(Violation, Prediction)>,
    /// It has several suppliers, or an agent lags behind what is kept.
    needs_history: Cell<bool>,
    /// The previous replay's history, and this one's.
    histories: Option<(CounterHistory, CounterHistory)>,
}

impl Counter {
    pub fn new(id: ObjectId, state: State, history: Option<CounterHistory>) -> Self {
        Self {
            id,
            state,
            supplies: Default::default(),
            iterations: IterationCounts::default(),
            usage: Usage::default(),
            init: None,
            waits: Vec::new(),
            overshoots: Vec::new(),
            unheeded: Vec::new(),
            needs_history: Cell::new(false),
            histories: history.map(|history| (history, CounterHistory::default())),
        }
    }

    /// All of this initialisation's operations in one direction, if a previous replay has seen
    /// them.
    fn future(&self, direction: usize) -> Option<&Supply> {
        Some(
            &self.histories.as_ref()?.0.lifetimes.get(self.state.initialisations as usize)?
                [direction],
        )
    }

    /// The total in one direction that comes before a point with this progress in every schedule.
    #[inline]
    fn total_before(&self, direction: usize, progress: &[u32]) -> i64 {
        self.supplies[direction].total_before(progress).unwrap_or_else(|Forgotten| {
            self.needs_history.set(true);
            0
        })
    }

    fn restart(&mut self, operation: &Operation, context: &mut Context) {
        let progress = context.clocks.progress(operation.point.agent);
        let unordered =
            self.supplies.iter().flat_map(Supply::latest).find(|point| !point.precedes(progress));
        match unordered {
            Some(usage) => init::restart_races_use(self.id, operation.point, usage, context),
            None => self.judge_balance(Some(operation.point), context),
        }
        self.close_lifetime(context);
        self.state.step(&operation.event.op);
        self.init = Some(operation.point);
        self.usage.has_open_poll = false;
        self.judge_initial_value(operation.point, context);
    }

    fn close_lifetime(&mut self, context: &mut Context) {
        let supplies = std::mem::take(&mut self.supplies);
        if let Some((_, history)) = &mut self.histories {
            if !supplies.iter().all(Supply::is_whole) {
                self.too_long(context);
            } else {
                history.lifetimes.push(supplies);
            }
        }
        self.iterations = IterationCounts::default();
        self.waits.clear();
        self.unheeded.clear();
        self.usage.is_awaited = false;
    }

    /// Whether it is a circular buffer that nobody has waited on. Its counts then hold nobody
    /// back: pushes and pops only step through its pages, and those are checked as memory.
    fn is_only_a_cursor(&self) -> bool {
        self.state.ring.is_some() && !self.usage.is_awaited
    }

    fn has_room_to_defer(&self, context: &Context) -> bool {
        self.unheeded.len() < TRIES && !context.conclusions.is_muted
    }

    fn change(
        &mut self,
        operation: &Operation,
        direction: usize,
        amount: i64,
        context: &mut Context,
    ) {
        let Operation { point, event, .. } = operation;
        let progress = context.clocks.progress(point.agent);
        let rivals = self
            .future(direction)
            .map_or(0, |future| future.others_not_after(*point, &context.clocks));
        // The furthest that this direction can be ahead of the other, in any schedule: all that may
        // come before this operation, less what must have come before it the other way.
        let reach = self.supplies[direction].total_of(point.agent) + amount + rivals
            - self.total_before(1 - direction, progress);
        let missed = self
            .waits
            .iter()
            .find(|wait| wait.undone_by[direction] && !wait.point.precedes(progress))
            .copied();
        if let Some(init) = self.init.filter(|init| !init.precedes(progress)) {
            init::use_races_init(self.id, *point, init, context);
        }
        let limit = self.state.depth.map_or(self.state.ceiling, i64::from);
        let can_find_it_empty = direction == GETS && reach > self.state.initial;
        let can_pass_its_depth = direction == POSTS && self.state.initial + reach > limit;
        if can_find_it_empty {
            self.underflow(operation, amount, context);
        } else if can_pass_its_depth {
            self.overflow(operation, amount, self.state.initial + reach, context);
        }
        if let Some(wait) = missed {
            self.missed_value(wait.point, *point, direction, context);
        }

        let consumed = self.histories.is_none().then(|| {
            // No wait to come needs an operation that lies further behind the other direction than
            // the counter's range. After a loss, the initial value may lie below that range.
            let range = self.state.initial.max(self.state.depth.unwrap_or(0).into());
            self.state.totals[1 - direction] - range + self.state.initial.min(0)
        });
        self.supplies[direction].push(*point, amount, consumed, |clock| {
            context.clocks.release_clock(point.agent, event, clock)
        });
        *self.needs_history.get_mut() |= self.supplies[direction].suppliers.len() > 1;
        self.usage.has_blind_change |= !self.usage.readers.contains(&point.agent);
        self.usage.readers.retain(|&reader| reader != point.agent);
        self.usage.polled |= self.usage.has_open_poll;
        self.iterations.change(*point, direction, amount);
        self.state.step(&event.op);
    }

    fn wait(
        &mut self,
        operation: &Operation,
        until: Until,
        seen: Option<u64>,
        context: &mut Context,
    ) {
        let point = operation.point;
        self.usage.is_awaited = true;
        for (violation, prediction) in self.unheeded.drain(..) {
            context.conclusions.predict(violation, || prediction);
        }
        self.usage.for_room |= matches!(until, Until::Room(_));
        self.usage.for_total |= matches!(until, Until::AtLeast(2..) | Until::Equal(2..));
        self.usage.has_open_poll |=
            matches!(until, Until::Any | Until::Equal(_) | Until::AtMost(_));
        if until == Until::Any && !self.usage.readers.contains(&point.agent) {
            self.usage.readers.push(point.agent);
        }
        self.iterations.wait(point);

        let counter_seen = self.state.counter_seen(until, seen);
        let value_seen = counter_seen.map_or(self.state.value, |(direction, total)| {
            self.state.value
                + (total - self.state.totals[direction]) * if direction == POSTS { 1 } else { -1 }
        });
        if !self.state.satisfies(until, seen, value_seen) {
            self.early_return(operation, until, value_seen, context);
        }
        let bounds = self.bounds(until, seen, operation.ticketed);
        let progress = context.clocks.progress(point.agent);
        // The wait returned, so each direction had made up for all that surely went the other way.
        let mut needed = [
            bounds[POSTS]
                .map(|least| self.total_before(GETS, progress) + least - self.state.initial),
            bounds[GETS].map(|most| self.total_before(POSTS, progress) + self.state.initial - most),
        ];
        if let Some((direction, total)) = counter_seen {
            needed[direction] = Some(needed[direction].map_or(total, |needed| needed.min(total)));
        }
        for direction in [POSTS, GETS] {
            needed[direction]
                .into_iter()
                .for_each(|needed| self.acquire(operation, direction, needed, context));
        }
        if until != Until::Any {
            self.note_return(
                Returned { point, undone_by: [bounds[GETS].is_some(), bounds[POSTS].is_some()] },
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

    fn acquire(&self, operation: &Operation, direction: usize, needed: i64, context: &mut Context) {
        let Operation { point, event, .. } = operation;
        let supply = &self.supplies[direction];
        let future = self.future(direction);
        if future.unwrap_or(supply).suppliers.len() > 1 {
            if self.histories.is_some() {
                let common = supply.common_to(needed, *point, future, &context.clocks);
                context.clocks.learn_as(point.agent, event, &common);
            }
            return;
        }
        match supply.reaching(needed) {
            Ok(Some(entry)) => context.clocks.learn_as(point.agent, event, &entry.clock),
            Ok(None) => {}
            Err(Forgotten)
                if self.total_before(direction, context.clocks.progress(point.agent)) >= needed => {
            }
            Err(Forgotten) => self.needs_history.set(true),
        }
    }

    /// Another agent's operation that nothing orders with a wait may take the value away from it.
    fn note_return(&mut self, wait: Returned, context: &mut Context) {
        for direction in [POSTS, GETS].into_iter().filter(|&direction| wait.undone_by[direction]) {
            let progress = context.clocks.progress(wait.point.agent);
            if let Some(rival) =
                self.supplies[direction].latest().find(|point| !point.precedes(progress))
            {
                self.missed_value(wait.point, rival, direction, context);
            }
        }
        match self.waits.iter_mut().find(|known| known.point.agent == wait.point.agent) {
            Some(known) => *known = wait,
            None => self.waits.push(wait),
        }
    }

    /// Whether what is left over at the end is a flaw. A constant page, a growing total, a level
    /// and a cursor that is only popped are not.
    fn must_balance(&self) -> bool {
        if self.state.totals[GETS] > 0 {
            let steps_ahead = self.is_only_a_cursor() && self.state.value < 0;
            return !self.is_level() && !steps_ahead;
        }
        self.state.ring.is_none() && !self.usage.for_total
    }

    /// Whether one agent flips it between 0 and 1 by what it reads, for others to watch. Nobody
    /// consumes it, so it may end either way.
    fn is_level(&self) -> bool {
        let mut movers = self.supplies.iter().flat_map(Supply::latest).map(|point| point.agent);
        let Some(mover) = movers.next() else { return false };
        let State { value, ring, .. } = self.state;
        (ring.is_none() && (0..=1).contains(&value) && !self.usage.has_blind_change)
            && movers.all(|other| other == mover)
            && self.waits.iter().any(|wait| wait.point.agent != mover)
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
        if is_ready { Readiness::Ready } else { Readiness::Premature }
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
            (Until::Any | Until::AtLeast(0) | Until::Room(0), Some((direction, total))) => {
                total >= self.state.totals[direction]
            }
            (Until::Any, None) => {
                seen.is_none_or(|seen| i64::try_from(seen) == Ok(self.state.value))
            }
            (Until::AtLeast(0) | Until::Room(0), None) => true,
            _ => !self.state.satisfies(until, None, self.state.value),
        };
        is_stuck.then(|| self.describe_obstacle(wait.point, until, context))
    }

    fn finish(&mut self, whole: bool, context: &mut Context) {
        if whole {
            self.judge_balance(None, context);
        }
        // A semaphore that is only polled may pass its max by design.
        let is_depth_meant = self.usage.for_room || !self.usage.polled || self.state.ring.is_some();
        if is_depth_meant {
            for prediction in self.overshoots.drain(..) {
                context.conclusions.predict(("overshoot", prediction.target.site), || prediction);
            }
        }
        self.close_lifetime(context);
    }

    fn take_history(&mut self) -> Option<CounterHistory> {
        self.histories
            .take()
            .map(|(_, history)| history)
            .or(self.needs_history.get().then(CounterHistory::default))
    }
}
