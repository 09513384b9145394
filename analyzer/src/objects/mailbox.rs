//! Mailboxes. The n-th receive follows the n-th send, and a send follows the receive that made
//! room.

use std::collections::VecDeque;

use trace_formats::{AgentId, Event, ObjectId, Op};

use super::{Context, Latest, Obstacle, Operation, Readiness, Rules};
use crate::clocks::Clock;
use crate::draft::{Point, counted};
use crate::fix::Advice;
use crate::{Grade, Kind, Role};

/// A mailbox with more room than this is taken never to fill, and orders nothing towards its
/// senders.
const MOST_ROOM: u32 = 1 << 12;

#[derive(Clone, Debug, Hash)]
pub struct State {
    capacity: u32,
    /// After a loss it may lie outside the capacity, until the agent that is behind catches up.
    pub held: i64,
}

impl State {
    pub fn new(capacity: u32) -> Self {
        Self { capacity, held: 0 }
    }

    pub fn allows(&self, op: &Op) -> bool {
        if matches!(op, Op::Send) { self.held < self.capacity.into() } else { self.held > 0 }
    }

    pub fn step(&mut self, op: &Op) {
        self.held = if matches!(op, Op::Send) { self.held + 1 } else { self.held - 1 };
    }

    pub fn describe(&self) -> String {
        counted(self.held, "message")
    }
}

pub struct Mailbox {
    id: ObjectId,
    state: State,
    messages: VecDeque<(Point, Clock)>,
    /// The receives whose slots have not been filled again, once the first sends have used them
    /// all.
    vacancies: VecDeque<Clock>,
    /// The sends so far, counted so that the messages held at the start are the first.
    sent: i64,
    /// The messages held at the start, whose sends were lost. If negative, the sends to come whose
    /// receives were lost.
    unrecorded: i64,
    senders: Latest,
    receivers: Latest,
}

impl Mailbox {
    pub fn new(id: ObjectId, state: State) -> Self {
        Self {
            id,
            messages: VecDeque::new(),
            vacancies: VecDeque::new(),
            sent: state.held,
            unrecorded: state.held,
            state,
            senders: Latest::default(),
            receivers: Latest::default(),
        }
    }
}

impl Rules for Mailbox {
    fn readiness(&self, _: AgentId, event: &Event) -> Readiness {
        if self.state.allows(&event.op) { Readiness::Ready } else { Readiness::Blocked }
    }

    fn apply(
        &mut self,
        &Operation { point, ref event, .. }: &Operation,
        context: &mut Context,
    ) -> bool {
        let mut clock = Clock::default();
        if matches!(event.op, Op::Send) {
            self.sent += 1;
            if self.sent > self.state.capacity.into()
                && let Some(vacancy) = self.vacancies.pop_front()
            {
                context.clocks.learn(point.agent, event.lanes, &vacancy);
            }
            context.clocks.release_clock(point.agent, event, &mut clock);
            if self.unrecorded < 0 {
                self.unrecorded += 1;
            } else {
                self.messages.push_back((point, clock));
            }
            self.senders.note(point);
        } else {
            if self.unrecorded > 0 {
                self.unrecorded -= 1;
            } else if let Some((_, message)) = self.messages.pop_front() {
                context.clocks.learn_as(point.agent, event, &message);
            }
            // A slot that a lost send has filled again is no vacancy.
            let is_refilled = self.state.held > self.state.capacity.into();
            if self.state.capacity <= MOST_ROOM && !is_refilled {
                context.clocks.release_clock(point.agent, event, &mut clock);
                self.vacancies.push_back(clock);
            }
            self.receivers.note(point);
        }
        self.state.step(&event.op);
        true
    }

    fn obstacle(&self, wait: &Operation, _: &mut Context) -> Option<Obstacle> {
        let (expected, suppliers) = if matches!(wait.event.op, Op::Send) {
            ("room", &self.receivers)
        } else {
            ("a message", &self.senders)
        };
        let obstacle = || Obstacle {
            supplied: None,
            expected: expected.into(),
            found: self.state.describe(),
            suppliers: suppliers.agents(),
            hint: None,
        };
        (!self.state.allows(&wait.event.op)).then(obstacle)
    }

    fn finish(&mut self, whole: bool, context: &mut Context) {
        let (Some(&(first, _)), true) = (self.messages.front(), whole) else { return };
        let names = context.names;
        let received = self.sent - self.state.held;
        let message = format!(
            "{} ends with {} that nobody receives",
            names.object(self.id),
            self.state.describe()
        );
        let finding = names
            .draft(Kind::PostGetDrift, Grade::Observed, message)
            .at(Role::Post, first, format!("send {} is the first that is left over", received + 1))
            .note(format!("{}, {}", counted(self.sent, "send"), counted(received, "receive")))
            .about(self.id)
            .fix(Advice::DropSend);
        context.conclusions.add(finding);
    }
}
