//! What a wave has done about caches, as far as the trace of a cohort still needs to hear of it.

use trace_device::flow::Pc;

use super::counters::Counter;

#[derive(Clone, Debug, Default)]
pub struct CacheState {
    /// For each counter, the last wait for it, unless that is in the trace.
    pub unsettled: [Option<Pc>; Counter::ALL.len()],
    /// The number of its last write back on the counter of loads, or 0.
    pub write_back: u64,
    /// Likewise, of its last read that may be a poll.
    pub observation: u64,
    /// What it has invalidated since it could last have learnt of a write.
    pub emptied: Emptied,
}

/// Some of the caches that a load goes through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Emptied {
    /// That of its compute unit.
    pub near: bool,
    /// Those between that and the point at which the device is coherent.
    pub far: bool,
}
