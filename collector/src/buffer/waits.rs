//! Where the lanes of one agent stand: alive, in a wait, or past a barrier that others have
//! reported.
//!
//! Lanes that are threads record for themselves, but a trace's barriers count whole agents. So an
//! arrival is written when the last lanes make it, and a return when the first lanes report it.

use trace_formats::{Event, Lanes, ObjectId, Op};

/// A wait that has been entered.
#[derive(Clone, Copy)]
pub struct Entered {
    pub lanes: u64,
    pub event: Event,
    pub begin: u64,
}

/// An arrival that not every live lane has made.
struct Gathering {
    lanes: u64,
    event: Event,
    in_order: bool,
}

pub struct Waits {
    pub live: u64,
    entered: Vec<Entered>,
    /// Lanes whose return from a barrier on this object, or among lanes, has been written already.
    reported: Vec<(u64, Option<ObjectId>)>,
    gatherings: Vec<Gathering>,
}

impl Waits {
    pub fn new(lanes: Lanes) -> Self {
        Self { live: lanes.0, entered: Vec::new(), reported: Vec::new(), gatherings: Vec::new() }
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

    pub fn enter(&mut self, wait: Entered) {
        self.entered.push(wait);
    }

    /// The wait on `object` that any of `lanes` are in.
    pub fn find(&self, lanes: u64, object: Option<ObjectId>) -> Option<Entered> {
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
    pub fn gather(&mut self, lanes: u64, event: Event, in_order: bool) {
        match self
            .gatherings
            .iter_mut()
            .find(|other| other.event.object == event.object && other.lanes & lanes == 0)
        {
            Some(gathering) => gathering.lanes |= lanes,
            None => self.gatherings.push(Gathering { lanes, event, in_order }),
        }
    }

    /// An arrival that is to be written now, and whether it takes a ticket: every live lane has
    /// made it, or its barrier has `returned`, or so many are open that the rest are not coming.
    pub fn gathered(&mut self, returned: Option<ObjectId>) -> Option<(Event, bool)> {
        const MOST_OPEN: usize = 64;
        let is_overfull = self.gatherings.len() > MOST_OPEN;
        let is_due = |other: &Gathering| {
            is_overfull || self.live & !other.lanes == 0 || other.event.object == returned
        };
        let gathering = self.gatherings.remove(self.gatherings.iter().position(is_due)?);
        Some((gathering.event, gathering.in_order))
    }

    /// The waits in which the agent is stuck, if the run is over.
    ///
    /// A barrier that only some lanes have entered is left out: it waits for the agent's other
    /// lanes.
    pub fn stuck(&self) -> Vec<Entered> {
        let is_barrier = |event: &Event| matches!(event.op, Op::Meet { .. } | Op::Await);
        let key = |event: &Event| (event.site, event.object, event.op);
        let mut merged: Vec<Entered> = Vec::new();
        for wait in self
            .entered
            .iter()
            .filter(|wait| wait.event.op.can_block() && wait.event.op != Op::SyncLanes)
        {
            let is_same = |other: &&mut Entered| match is_barrier(&wait.event) {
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
