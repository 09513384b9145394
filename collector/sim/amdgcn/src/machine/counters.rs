//! A wave's wait counters.
//!
//! Invariant: operations on one counter complete in order, and only a wait or a full counter proves
//! it. Scalar loads complete in any order, so they have a counter of their own that only 0 empties.

use crate::target::Target;

/// More than any counter holds.
const RING: usize = 128;

/// The counters that results and LDS accesses arrive on. The values are the trace's queue ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Counter {
    #[default]
    Lds,
    Load,
    Scalar,
    /// Stores, on the targets that count them apart from loads.
    Store,
}

impl Counter {
    pub const ALL: [Self; 4] = [Self::Lds, Self::Load, Self::Scalar, Self::Store];

    /// Its name, and the instruction that empties it.
    pub fn spelling(self, target: &Target) -> (&'static str, &'static str) {
        match (self, target.generation >= 12) {
            (Self::Lds | Self::Scalar, false) => ("lgkmcnt", "s_waitcnt lgkmcnt(0)"),
            (Self::Load, false) => ("vmcnt", "s_waitcnt vmcnt(0)"),
            (Self::Store, false) => ("vscnt", "s_waitcnt_vscnt null, 0x0"),
            (Self::Lds, true) => ("dscnt", "s_wait_dscnt 0x0"),
            (Self::Load, true) => ("loadcnt", "s_wait_loadcnt 0x0"),
            (Self::Scalar, true) => ("kmcnt", "s_wait_kmcnt 0x0"),
            (Self::Store, true) => ("storecnt", "s_wait_storecnt 0x0"),
        }
    }

    /// Modelled cycles from issue to completion.
    fn latency(self) -> u64 {
        match self {
            Self::Lds => 64,
            Self::Scalar => 100,
            Self::Load | Self::Store => 500,
        }
    }
}

/// One operation.
#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    pub instruction: usize,
    pub lanes: u64,
    /// The accesses that had been recorded on the counter once this operation was issued.
    accesses: u64,
    done_cycle: u64,
}

/// The operations of one counter, numbered from 1.
#[derive(Clone, Debug)]
pub struct Tally {
    capacity: u64,
    pub issued: u64,
    pub retired: u64,
    /// The instruction that proved the last retirement.
    pub proved_at: usize,
    /// The accesses recorded on it.
    pub accesses: u64,
    /// The accesses that the trace already shows complete.
    drained: u64,
    ring: [Entry; RING],
}

pub struct Counters([Tally; 4]);

impl Counters {
    pub fn new(target: &Target) -> Self {
        Self(Counter::ALL.map(|counter| {
            let capacity = match counter {
                Counter::Lds if target.generation == 9 => 15,
                Counter::Scalar => u64::MAX,
                _ => 63,
            };
            Tally {
                capacity,
                issued: 0,
                retired: 0,
                proved_at: 0,
                accesses: 0,
                drained: 0,
                ring: [Entry::default(); RING],
            }
        }))
    }

    /// Counts an operation of instruction `at`, after any access that it makes has been recorded.
    #[inline]
    pub fn issue(&mut self, counter: Counter, at: usize, lanes: u64, cycle: u64) {
        let tally = &mut self[counter];
        tally.issued += 1;
        tally.ring[tally.issued as usize % RING] = Entry {
            instruction: at,
            lanes,
            accesses: tally.accesses,
            done_cycle: cycle + counter.latency(),
        };
        tally.retire(tally.capacity, at);
    }
}

impl Tally {
    /// A recent operation.
    #[inline]
    pub fn entry(&self, number: u64) -> &Entry {
        &self.ring[number as usize % RING]
    }

    /// Leaves at most `most` operations outstanding, and returns the cycle at which that is so, if
    /// it is news.
    #[inline]
    pub fn retire(&mut self, most: u64, at: usize) -> Option<u64> {
        (self.issued - self.retired > most).then(|| {
            self.retired = self.issued - most;
            self.proved_at = at;
            self.entry(self.retired).done_cycle
        })
    }

    /// How many recorded accesses are still in flight, if the trace does not know yet that the
    /// others are not.
    #[inline]
    pub fn take_news(&mut self) -> Option<u32> {
        let proved = self.entry(self.retired).accesses;
        (proved > self.drained).then(|| {
            self.drained = proved;
            (self.accesses - proved) as u32
        })
    }
}

impl std::ops::Index<Counter> for Counters {
    type Output = Tally;

    #[inline]
    fn index(&self, counter: Counter) -> &Tally {
        &self.0[counter as usize]
    }
}

impl std::ops::IndexMut<Counter> for Counters {
    #[inline]
    fn index_mut(&mut self, counter: Counter) -> &mut Tally {
        &mut self.0[counter as usize]
    }
}
