//! A wave's wait counters.
//!
//! Operations on one counter complete in order, and only a wait or a full counter proves
//! it. Scalar loads complete in any order, so they have a counter of their own that only 0 empties.

use trace_device::flow::Pc;
use trace_device::queue::WaitCounter;
use trace_formats::QueueId;

use crate::arch::target::Target;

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

    pub fn queue(self) -> QueueId {
        QueueId(self as u32)
    }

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

    /// The operations that it can hold. One more stalls until the oldest is complete.
    fn capacity(self, target: &Target) -> u64 {
        match self {
            Self::Lds if target.generation == 9 => 15,
            // A full counter does not say which of them has completed.
            Self::Scalar => u64::MAX,
            _ => 63,
        }
    }
}

#[derive(Clone)]
pub struct Counters {
    counters: [WaitCounter; 4],
    /// For each counter, the modelled cycle until which a delayed operation holds up later ones.
    busy_until: [u64; 4],
}

impl Counters {
    pub fn new(target: &Target) -> Self {
        let counters = Counter::ALL.map(|counter| WaitCounter::new(counter.capacity(target)));
        Self { counters, busy_until: [0; 4] }
    }

    /// Makes the operation that is about to issue at cycle `now` take `cycles` longer.
    pub fn delay(&mut self, counter: Counter, now: u64, cycles: u32) {
        let until = &mut self.busy_until[counter as usize];
        *until = (now + counter.latency()).max(*until) + u64::from(cycles);
    }

    /// Counts an operation of instruction `pc`, after any access that it makes has been recorded.
    #[inline]
    pub fn issue(&mut self, counter: Counter, pc: Pc, lanes: u64, now: u64) {
        let done_cycle = self.busy_until[counter as usize].max(now + counter.latency());
        self[counter].issue(pc, lanes, done_cycle);
    }
}

impl std::ops::Index<Counter> for Counters {
    type Output = WaitCounter;

    #[inline]
    fn index(&self, counter: Counter) -> &WaitCounter {
        &self.counters[counter as usize]
    }
}

impl std::ops::IndexMut<Counter> for Counters {
    #[inline]
    fn index_mut(&mut self, counter: Counter) -> &mut WaitCounter {
        &mut self.counters[counter as usize]
    }
}
