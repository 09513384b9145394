//! The queues of one agent of a recorded run, whose waits count commit groups.

use trace_device::queue::{CommitGroups, Ledger};
use trace_formats::{Lanes, QueueId};

#[derive(Default)]
struct Queue {
    ledger: Ledger,
    groups: CommitGroups,
}

/// One agent's queues.
#[derive(Default)]
pub struct Queues(Vec<Queue>);

impl Queues {
    fn of(&mut self, queue: QueueId) -> &mut Queue {
        self.0.resize_with(self.0.len().max(queue.index() + 1), Queue::default);
        &mut self.0[queue.index()]
    }

    pub fn issue(&mut self, queue: QueueId) {
        self.of(queue).ledger.record();
    }

    pub fn commit(&mut self, queue: QueueId, lanes: Lanes) {
        let queue = self.of(queue);
        // A device's own clock times the run, so no completion is modelled.
        queue.groups.commit(lanes.0, queue.ledger.mark(), 0);
    }

    /// For a wait that leaves `keep` commit groups open: each set of lanes for which it proves
    /// something, with how many accesses it leaves pending.
    pub fn drain(&mut self, queue: QueueId, lanes: Lanes, keep: u32) -> Vec<(Lanes, u32)> {
        let Queue { ledger, groups } = self.of(queue);
        let complete = groups.wait(lanes.0, keep).into_iter();
        complete.filter_map(|it| Some((Lanes(it.lanes), ledger.pending_after(it.mark)?))).collect()
    }
}
