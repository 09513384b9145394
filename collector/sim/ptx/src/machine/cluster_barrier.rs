//! The barrier of `barrier.cluster`, at which every warp that has not exited arrives.

use trace_formats::{ObjectId, ObjectKind};

use super::latency;
use super::trace::Trace;

pub(crate) struct ClusterBarrier {
    object: Option<ObjectId>,
    /// How many times each warp has arrived, until it exits.
    arrivals: Vec<Option<u32>>,
    /// How many generations are complete.
    completed: u32,
    /// The warps that have not exited, and have not arrived for the next generation.
    missing: usize,
    last_arrival: u64,
    /// The modelled cycle at which the last generation let its waiters go.
    pub completed_at: u64,
    waiters: Vec<usize>,
}

impl ClusterBarrier {
    pub(super) fn new(warps: usize) -> Self {
        Self {
            object: None,
            arrivals: vec![Some(0); warps],
            completed: 0,
            missing: warps,
            last_arrival: 0,
            completed_at: 0,
            waiters: Vec::new(),
        }
    }

    pub fn object(&mut self, trace: &mut Trace) -> ObjectId {
        let kind = ObjectKind::Barrier { members: Vec::new() };
        *self.object.get_or_insert_with(|| trace.add_cluster_object("cluster barrier".into(), kind))
    }

    /// Whether every generation that `warp` has arrived for is complete.
    fn is_level(&self, warp: usize) -> bool {
        self.arrivals[warp].is_some_and(|arrivals| arrivals <= self.completed)
    }

    pub fn arrive(&mut self, warp: usize, now: u64) {
        self.missing -= usize::from(self.is_level(warp));
        self.arrivals[warp] = self.arrivals[warp].map(|arrivals| arrivals + 1);
        self.last_arrival = self.last_arrival.max(now);
    }

    /// Whether a wait of `warp` passes at once. If not, it is among the waiters.
    pub fn try_wait(&mut self, warp: usize) -> bool {
        let passes = self.is_level(warp);
        if !passes {
            self.waiters.push(warp);
        }
        passes
    }

    pub fn leave(&mut self, warp: usize) {
        self.missing -= usize::from(self.is_level(warp));
        self.arrivals[warp] = None;
    }

    /// Ends a generation if all have arrived, and returns the waiters that may go on.
    pub fn complete(&mut self) -> Option<Vec<usize>> {
        if self.missing > 0 || self.arrivals.iter().all(Option::is_none) {
            return None;
        }
        self.completed += 1;
        self.completed_at = self.last_arrival + latency::CLUSTER_BARRIER;
        self.missing = (0..self.arrivals.len()).filter(|&warp| self.is_level(warp)).count();
        let waiters = std::mem::take(&mut self.waiters);
        Some(waiters.into_iter().filter(|&warp| self.try_wait(warp)).collect())
    }
}
