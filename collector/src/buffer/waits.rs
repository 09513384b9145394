//! Where the lanes of one agent stand: alive, in a wait, or past a barrier that others have
//! reported.
//!
//! Lanes that are threads record for themselves, but a trace's barriers count whole agents. So an
//! arrival is written when the last lanes make it, and a return when the first lanes report it.

use trace_formats::{Event, Lanes, ObjectId, Op};

use super::entry::Ticket;

/// A wait that has been entered.
#[derive(Clone, Copy)]
pub struct OpenWait {
    pub lanes: u64,
    pub event: Event,
    pub begin: u64,
}

/// An arrival that not every live lane has made.
struct PartialArrival {
    lanes: u64,
    event: Event,
    ticket: Ticket,
}

pub struct Waits {
    pub live: u64,
    entered: Vec<OpenWait>,
    /// Lanes whose return from a barrier on this object, or among lanes, has been written already.
    reported: Vec<(u64, Option<ObjectId>)>,
    partial_arrivals: Vec<PartialArrival>,
}

impl Waits {
    pub fn new(lanes: Lanes) -> Self {
        Self {
            live: lanes.0,
            entered: Vec::new(),
            reported: Vec::new(),
            partial_arrivals: Vec::new(),
        }
    }

    /// Forgets all but who is alive, after a loss.
    pub fn reset(&mut self) {
        *self = Self::new(Lanes(self.live));
    }

    /// Notes that `lanes` have made another entry, and so are in no earlier wait.
    #[inline]
    pub fn move_on(&mut self, lanes: u64) {
        self.entered.retain_mut(|wait| {
            wait.lanes &= !lanes;
            wait.lanes != 0
        });
        self.reported.retain_mut(|(behind, _)| {
            *behind &= !lanes;
            *behind != 0
        });
    }

    pub fn enter(&mut self, wait: OpenWait) {
        self.entered.push(wait);
    }

    /// The wait on `object` that any of `lanes` are in.
    pub fn find(&self, lanes: u64, object: Option<ObjectId>) -> Option<OpenWait> {
        self.entered
            .iter()
            .find(|wait| wait.lanes & lanes != 0 && wait.event.object == object)
            .copied()
    }

    /// Whether the return of `lanes` from a barrier has been written on the word of other lanes.
    pub fn is_reported(&self, lanes: u64, object: Option<ObjectId>) -> bool {
        self.reported.iter().any(|&(behind, barrier)| behind & lanes != 0 && barrier == object)
    }

    /// Notes that a barrier has let go of `behind` too, which have yet to say so.
    pub fn report(&mut self, behind: u64, object: Option<ObjectId>) {
        if behind != 0 {
            self.move_on(behind);
            self.reported.push((behind, object));
        }
    }

    /// Adds `lanes` to the arrival that is gathering on the event's barrier.
    pub fn gather(&mut self, lanes: u64, event: Event, ticket: Ticket) {
        match self
            .partial_arrivals
            .iter_mut()
            .find(|other| other.event.object == event.object && other.lanes & lanes == 0)
        {
            Some(gathering) => gathering.lanes |= lanes,
            None => self.partial_arrivals.push(PartialArrival { lanes, event, ticket }),
        }
    }

    /// An arrival that is to be written now, and whether it takes a ticket: every live lane has
    /// made it, or its barrier has `returned`, or so many are open that the rest are not coming.
    pub fn gathered(&mut self, returned: Option<ObjectId>) -> Option<(Event, Ticket)> {
        const MOST_OPEN: usize = 64;
        let is_overfull = self.partial_arrivals.len() > MOST_OPEN;
        let is_due = |other: &PartialArrival| {
            is_overfull || self.live & !other.lanes == 0 || other.event.object == returned
        };
        let gathering =
            self.partial_arrivals.remove(self.partial_arrivals.iter().position(is_due)?);
        Some((gathering.event, gathering.ticket))
    }

    /// The waits in which the agent is stuck, if the run is over.
    ///
    /// A barrier that only some lanes have entered is left out: it waits for the agent's other
    /// lanes.
    pub fn stuck(&self) -> Vec<OpenWait> {
        let is_barrier = |event: &Event| matches!(event.op, Op::Meet { .. } | Op::Await);
        let key = |event: &Event| (event.site, event.object, event.op);
        let mut merged: Vec<OpenWait> = Vec::new();
        for wait in self
            .entered
            .iter()
            .filter(|wait| wait.event.op.can_block() && wait.event.op != Op::SyncLanes)
        {
            let is_same = |other: &&mut OpenWait| match is_barrier(&wait.event) {
                true => other.event.object == wait.event.object,
                false => key(&other.event) == key(&wait.event),
            };
            match merged.iter_mut().find(is_same) {
                Some(other) => other.lanes |= wait.lanes,
                None => merged.push(*wait),
            }
        }
        merged.retain(|wait| !is_barrier(&wait.event) || self.live & !wait.lanes == 0);
        merged
    }
}
