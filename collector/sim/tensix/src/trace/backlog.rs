//! One agent's newest records, held back so that an access can still be put in among them.
//!
//! Which pages an unpack or a pack touched shows only when they are popped or pushed. A
//! placeholder keeps the instruction's position until then, and drains are counted as the records
//! leave. That is why the device's `Ledger`, which counts accesses as they are issued, is not used.
//!
//! Invariant: at most [`CAPACITY`] records are held.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use trace_formats::{Access, AgentId, Digest, Event, GroupWriter, Op, Promise, QueueId, SiteId};

/// How many records are held back.
const CAPACITY: usize = 4096;
/// How far back a repeat of an access is looked for.
const REPEAT_WINDOW: usize = 12;

/// A sequence number, which orders all the work that a group's agents start.
pub type Sequence = u64;

pub enum Record {
    /// With its ticket, if it has taken effect on an object.
    Event(Event, Option<u32>),
    Access {
        access: Access,
        sequence: Sequence,
        digest: Digest,
    },
    Placeholder {
        queue: QueueId,
        /// What the unit was pointed at.
        address: u32,
        sequence: Sequence,
        accesses: Vec<Access>,
    },
    /// Proves the queue's work complete, up to and including `through`.
    Drain {
        site: SiteId,
        queue: QueueId,
        through: Sequence,
        promise: Promise,
    },
}

#[derive(Default)]
pub struct Backlog {
    held: VecDeque<Record>,
    /// The written accesses of each queue that no written drain covers.
    in_flight: FxHashMap<QueueId, VecDeque<Sequence>>,
}

impl Backlog {
    pub fn push(&mut self, agent: AgentId, record: Record, writer: &mut GroupWriter) {
        if self.merge_with_repeat(&record) {
            return;
        }
        self.held.push_back(record);
        if self.held.len() > CAPACITY {
            self.write_oldest(agent, writer);
        }
        debug_assert!(self.held.len() <= CAPACITY);
    }

    /// Lets an equal record stand for `new`, if no event or drain lies between them, and says
    /// whether one does.
    fn merge_with_repeat(&mut self, new: &Record) -> bool {
        for old in self.held.iter_mut().rev().take(REPEAT_WINDOW) {
            match (old, new) {
                (Record::Event(..) | Record::Drain { .. }, _) => break,
                (
                    Record::Access { access: old, sequence, digest: None },
                    Record::Access { access, sequence: newer, digest: None },
                ) if old == access => *sequence = *newer,
                (
                    Record::Placeholder { queue: old, address: was, sequence, .. },
                    Record::Placeholder { queue, address, sequence: newer, .. },
                ) if (*old, *was) == (*queue, *address) => {
                    *sequence = *newer;
                }
                _ => continue,
            }
            return true;
        }
        false
    }

    /// Puts an access in the placeholder of some work, and says whether that was still held.
    pub fn fill(&mut self, work: Sequence, access: Access) -> bool {
        for record in self.held.iter_mut().rev() {
            if let Record::Placeholder { sequence, accesses, .. } = record
                && *sequence == work
            {
                accesses.push(access);
                return true;
            }
        }
        false
    }

    pub fn flush(&mut self, agent: AgentId, writer: &mut GroupWriter) {
        while !self.held.is_empty() {
            self.write_oldest(agent, writer);
        }
    }

    fn write_oldest(&mut self, agent: AgentId, writer: &mut GroupWriter) {
        let Some(record) = self.held.pop_front() else { return };
        let mut write = |access: Access, sequence, digest: Digest| {
            if let Some(queue) = access.queue {
                self.in_flight.entry(queue).or_default().push_back(sequence);
            }
            let id = writer.define(agent, access);
            if digest.is_some() {
                writer.store(agent, id, &[digest])
            } else {
                writer.access(agent, id)
            }
        };
        match record {
            Record::Access { access, sequence, digest } => write(access, sequence, digest),
            Record::Placeholder { sequence, accesses, .. } => {
                accesses.into_iter().for_each(|a| write(a, sequence, None))
            }
            Record::Event(event, ticket) => writer.event_with_ticket(agent, &event, ticket),
            Record::Drain { site, queue, through, promise } => {
                let in_flight = self.in_flight.entry(queue).or_default();
                let Some(last) = in_flight.iter().rposition(|&it| it <= through) else { return };
                let pending = (in_flight.len() - last - 1) as u32;
                // What the manual does not promise is still to be proved.
                if promise == Promise::All {
                    in_flight.drain(..=last);
                }
                let mut event = Event::new(site, Op::Drain { queue, pending });
                event.promise = promise;
                writer.event(agent, &event);
            }
        }
    }
}
