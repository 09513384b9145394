//! The barriers of `bar` and `barrier`. A warp arrives as a whole, and counts as 32 threads.

use trace_device::Taint;
use trace_formats::{AgentId, ObjectId, ObjectKind};

use super::handoffs::Handoff;
use super::trace::Trace;
use super::{At, Mask};
use crate::arithmetic::LANES;
use crate::program::{Pc, Vote};

pub(crate) const NAMED_BARRIERS: usize = 16;

/// Those of one CTA.
pub(crate) struct NamedBarriers {
    cta: usize,
    warps: u32,
    live_warps: u32,
    objects: [Option<ObjectId>; NAMED_BARRIERS],
    open: [Generation; NAMED_BARRIERS],
    /// The barriers of the whole CTA that were the last of some warp that has exited.
    pub last_of_exited: Vec<Pc>,
}

/// The arrivals at a barrier since it last completed.
#[derive(Default)]
pub(crate) struct Generation {
    warps: u32,
    /// The thread count of its first arrival.
    expected: Option<u32>,
    pub last_arrival: u64,
    /// Each with its step.
    pub waiters: smallvec::SmallVec<[(usize, Pc); 8]>,
    pub votes: Votes,
    /// The step of its first arrival.
    pub first: Option<Pc>,
    pub handoffs: Vec<Handoff>,
}

/// The predicates of `bar.red`.
#[derive(Default)]
pub(crate) struct Votes {
    /// The warp, the step and the lanes of each.
    pub voters: Vec<(usize, Pc, Mask)>,
    ayes: u32,
    noes: u32,
    pub taint: Taint,
}

impl Votes {
    /// `holds` has the lanes whose predicate is true.
    pub fn cast(&mut self, at: At, holds: Mask, taint: Taint) {
        self.ayes += (at.lanes & holds).count_ones();
        self.noes += (at.lanes & !holds).count_ones();
        self.taint = self.taint.join(taint);
        self.voters.push((at.warp, at.pc, at.lanes));
    }

    pub fn result(&self, vote: Vote) -> u64 {
        match vote {
            Vote::All => (self.noes == 0).into(),
            Vote::Any => (self.ayes > 0).into(),
            Vote::Uniform | Vote::Ballot => self.ayes.into(),
        }
    }
}

impl NamedBarriers {
    pub(super) fn new(cta: usize, warps: u32) -> Self {
        Self {
            cta,
            warps,
            live_warps: warps,
            objects: [None; _],
            open: Default::default(),
            last_of_exited: Vec::new(),
        }
    }

    pub fn object(&mut self, id: usize, trace: &mut Trace) -> ObjectId {
        *self.objects[id].get_or_insert_with(|| {
            let first = self.cta as u32 * self.warps;
            let members = (first..first + self.warps).map(AgentId).collect();
            trace.add_object(format!("barrier {id}"), self.cta, ObjectKind::Barrier { members })
        })
    }

    /// Counts a warp's arrival at cycle `now`, and returns the generation that it has joined.
    pub fn arrive(&mut self, id: usize, expected: Option<u32>, now: u64) -> &mut Generation {
        let generation = &mut self.open[id];
        if generation.warps == 0 {
            generation.expected = expected;
        }
        generation.warps += 1;
        generation.last_arrival = generation.last_arrival.max(now);
        generation
    }

    /// Stops barriers with no count from waiting for a warp that has exited.
    pub fn leave(&mut self, last_barrier: Option<Pc>) {
        self.live_warps -= 1;
        self.last_of_exited.extend(last_barrier);
    }

    pub fn have_all_left(&self) -> bool {
        self.live_warps == 0
    }

    /// Ends the barrier's generation, if all have arrived.
    pub fn complete(&mut self, id: usize) -> Option<Generation> {
        let generation = &mut self.open[id];
        let counted = generation.expected.map(|threads| threads.div_ceil(LANES as u32));
        let needed = counted.unwrap_or(self.live_warps).max(1);
        (generation.warps >= needed).then(|| std::mem::take(generation))
    }
}
