//! A warp's asynchronous operations that have not been waited for.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use trace_device::queue::{CommitGroups, Ledger, Mark};

use super::Mask;
use super::scoreboard::Scoreboard;
use crate::program::Queue;

#[derive(Default)]
pub(crate) struct QueueState {
    pub ledger: Ledger,
    pub groups: CommitGroups,
    /// The registers that its operations own.
    pub scoreboard: Scoreboard,
    /// The modelled cycle at which all its operations are complete.
    pub idle_at: u64,
    /// For `tcgen05.ld`: the point behind each pending load, and the lanes that have used its
    /// result.
    pub users: VecDeque<(Mark, Mask)>,
    /// The trace shows the accesses before this complete on a device, if not by the manual.
    pub presumed: Mark,
}

impl QueueState {
    /// Notes work that overlaps what is in flight.
    pub fn finish_by(&mut self, cycle: u64) {
        self.idle_at = self.idle_at.max(cycle);
    }

    /// Notes work that starts at `now` or when the queue is idle.
    pub fn occupy(&mut self, now: u64, cycles: u64) {
        self.idle_at = self.idle_at.max(now) + cycles;
    }

    pub fn commit(&mut self, lanes: Mask) {
        self.groups.commit(lanes.into(), self.ledger.mark(), self.idle_at);
    }

    /// Notes that `lanes` know the accesses before `mark` to be complete. Returns the `pending` of
    /// the drain to record, unless the trace shows that already.
    pub fn drain(&mut self, mark: Mark, lanes: Mask, live: Mask) -> Option<u32> {
        let is_whole_warp = live & !lanes == 0;
        let pending =
            if is_whole_warp { self.ledger.drain(mark) } else { self.ledger.pending_after(mark) }?;
        self.scoreboard.complete(mark);
        while self.users.pop_front_if(|(until, _)| *until <= mark).is_some() {}
        Some(pending)
    }
}

#[derive(Default)]
pub(crate) struct Queues([QueueState; Queue::COUNT]);

impl Queues {
    /// For each queue, whether all lanes have waited for every access.
    pub fn drained(&self) -> [bool; Queue::COUNT] {
        self.0.each_ref().map(|queue| queue.ledger.is_drained())
    }
}

impl Index<Queue> for Queues {
    type Output = QueueState;

    #[inline]
    fn index(&self, queue: Queue) -> &QueueState {
        &self.0[queue as usize]
    }
}

impl IndexMut<Queue> for Queues {
    #[inline]
    fn index_mut(&mut self, queue: Queue) -> &mut QueueState {
        &mut self.0[queue as usize]
    }
}
