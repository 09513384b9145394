//! Flags: words that are stored, updated and polled.
//!
//! A wait acquires what the write that it read published. A store starts that afresh, and a
//! read-modify-write adds to it, so a release reaches a reader through other agents' updates. This
//! is the release sequence of the C++ memory model.

use trace_formats::{AgentId, Event, Op, Until, Word};

use super::{Context, Latest, Obstacle, Operation, Readiness, Rules};
use crate::clocks::Published;
use crate::fix::Advice;

#[derive(Clone, Debug, Hash)]
pub struct State {
    pub value: Option<u64>,
    /// Where it lies, if that is in global memory.
    pub word: Option<Word>,
}

/// Whether `value` ends a wait that does not involve a depth.
pub fn satisfies(until: Until, seen: Option<u64>, value: u64) -> bool {
    match until {
        Until::AtLeast(least) => value >= least,
        Until::AtMost(most) => value <= most,
        Until::Equal(wanted) => value == wanted,
        Until::Not(unwanted) => value != unwanted,
        _ => seen.is_none_or(|seen| seen == value),
    }
}

/// Completes "waits for ...".
pub fn condition(until: Until) -> String {
    match until {
        Until::AtLeast(least) => format!("a value of at least {least}"),
        Until::AtMost(most) => format!("a value of at most {most}"),
        Until::Equal(wanted) => format!("the value {wanted}"),
        Until::Not(unwanted) => format!("a value other than {unwanted}"),
        Until::Room(room) => format!("room for {room}"),
        _ => "another value".into(),
    }
}

impl State {
    pub fn allows(&self, op: &Op) -> bool {
        match (*op, self.value) {
            (Op::Wait { until, seen }, Some(value)) => satisfies(until, seen, value),
            _ => true,
        }
    }

    pub fn step(&mut self, op: &Op) {
        if let Op::Store { value } | Op::Update { value } = *op {
            self.value = value;
        }
    }

    pub fn describe(&self) -> String {
        self.value.map_or("an unknown value".into(), |value| format!("value {value}"))
    }
}

pub struct Flag {
    state: State,
    published: Published,
    writers: Latest,
}

impl Flag {
    pub fn new(state: State) -> Self {
        Self { state, published: Published::default(), writers: Latest::default() }
    }

    /// Replays what an operation does to the value, and says whether it was a write.
    pub fn step(&mut self, operation: &Operation, context: &mut Context) -> bool {
        let Operation { point, event, ticketed } = operation;
        if matches!(event.op, Op::Wait { .. }) {
            if !ticketed && !self.state.allows(&event.op) {
                context.conclusions.contradiction(context.names, *point);
            }
            return false;
        }
        self.state.step(&event.op);
        self.writers.note(*point);
        true
    }

    fn is_untouched(&self) -> bool {
        self.state.value.is_none() && self.writers.0.is_empty()
    }
}

impl Rules for Flag {
    fn readiness(&self, _: AgentId, event: &Event) -> Readiness {
        let is_wait = matches!(event.op, Op::Wait { .. });
        if self.state.allows(&event.op) && !(is_wait && self.is_untouched()) {
            Readiness::Ready
        } else {
            Readiness::Premature
        }
    }

    fn apply(&mut self, operation: &Operation, context: &mut Context) -> bool {
        let Operation { point, event, .. } = operation;
        if matches!(event.op, Op::Store { .. }) {
            self.published.clear();
        } else {
            context.clocks.acquire(point.agent, event, &self.published);
        }
        if !matches!(event.op, Op::Wait { .. }) {
            context.clocks.release(point.agent, event, &mut self.published);
        }
        self.step(operation, context)
    }

    fn obstacle(&self, wait: &Operation, context: &mut Context) -> Option<Obstacle> {
        let Op::Wait { until, seen } = wait.event.op else { return None };
        // With the value unknown, only a flag that nobody wrote, or a spin on an old value, is
        // stuck.
        let is_stuck = match (self.state.value, until) {
            (Some(value), Until::Any) => seen.is_none_or(|seen| seen == value),
            (Some(value), _) => !satisfies(until, None, value),
            (None, _) => self.is_untouched() || matches!(until, Until::Not(_)),
        };
        let store = self.writers.0.last().map(|&write| context.names.site_at(write));
        let hint = store.map(|store| Advice::CheckStoredValue { store });
        let suppliers =
            self.writers.agents().into_iter().filter(|&agent| agent != wait.point.agent).collect();
        is_stuck.then(|| Obstacle {
            supplied: None,
            expected: condition(until),
            found: self.state.describe(),
            suppliers,
            hint,
        })
    }
}
