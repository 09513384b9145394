//! One agent's newest records, held back so that an access can still be put in among them.
//!
//! Which pages an unpack or a pack touched shows only when they are popped or pushed. A slot keeps
//! the instruction's place until then, and drains are counted as the records leave.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use trace_formats::{Access, AgentId, Digest, Event, GroupWriter, Op, QueueId, SiteId};

/// How many records are held back.
const HELD: usize = 1024;
/// How far back a repeat of an access is looked for.
const REPEATS: usize = 4;

/// Orders all the work that a group's agents start.
pub type Serial = u64;

pub enum Record {
    Event(Event, Option<u32>),
    Access {
        access: Access,
        serial: Serial,
        digest: Digest,
    },
    Slot {
        queue: QueueId,
        serial: Serial,
        accesses: Vec<Access>,
    },
    /// Proves the queue's work complete, up to and including a serial.
    Drain {
        site: SiteId,
        queue: QueueId,
        through: Serial,
    },
}

#[derive(Default)]
pub struct Stream {
    held: VecDeque<Record>,
    /// The written accesses of each queue that no written drain covers.
    in_flight: FxHashMap<QueueId, VecDeque<Serial>>,
}

impl Stream {
    pub fn push(&mut self, agent: AgentId, record: Record, writer: &mut GroupWriter) {
        if self.renews(&record) {
            return;
        }
        self.held.push_back(record);
        if self.held.len() > HELD {
            self.write_oldest(agent, writer);
        }
    }

    /// Lets an equal record stand for `new`, if no event or drain lies between them.
    fn renews(&mut self, new: &Record) -> bool {
        for old in self.held.iter_mut().rev().take(REPEATS) {
            match (old, new) {
                (Record::Event(..) | Record::Drain { .. }, _) => break,
                (
                    Record::Access { access: old, serial, digest: None },
                    Record::Access { access, serial: newer, digest: None },
                ) if old == access => *serial = *newer,
                (
                    Record::Slot { queue: old, serial, .. },
                    Record::Slot { queue, serial: newer, .. },
                ) if old == queue => {
                    *serial = *newer;
                }
                _ => continue,
            }
            return true;
        }
        false
    }

    /// Puts an access in a slot, unless that has been written.
    pub fn fill(&mut self, slot: Serial, access: Access) {
        for record in self.held.iter_mut().rev() {
            if let Record::Slot { serial, accesses, .. } = record
                && *serial == slot
            {
                return accesses.push(access);
            }
        }
    }

    pub fn flush(&mut self, agent: AgentId, writer: &mut GroupWriter) {
        while !self.held.is_empty() {
            self.write_oldest(agent, writer);
        }
    }

    fn write_oldest(&mut self, agent: AgentId, writer: &mut GroupWriter) {
        let Some(record) = self.held.pop_front() else { return };
        let mut write = |access: Access, serial, digest: Digest| {
            if let Some(queue) = access.queue {
                self.in_flight.entry(queue).or_default().push_back(serial);
            }
            let id = writer.define(agent, access);
            if digest.is_some() {
                writer.store(agent, id, &[digest])
            } else {
                writer.access(agent, id)
            }
        };
        match record {
            Record::Access { access, serial, digest } => write(access, serial, digest),
            Record::Slot { serial, accesses, .. } => {
                accesses.into_iter().for_each(|a| write(a, serial, None))
            }
            Record::Event(event, ticket) => writer.event_with_ticket(agent, &event, ticket),
            Record::Drain { site, queue, through } => {
                let in_flight = self.in_flight.entry(queue).or_default();
                if let Some(last) = in_flight.iter().rposition(|&serial| serial <= through) {
                    in_flight.drain(..=last);
                    writer.event(
                        agent,
                        &Event::new(site, Op::Drain { queue, pending: in_flight.len() as u32 }),
                    );
                }
            }
        }
    }
}
