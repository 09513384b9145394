//! Commit groups. Each thread counts its own; a trace counts a warp's recorded accesses instead.

use std::collections::VecDeque;

use trace_formats::{Activity, Op as Record};

use super::record::queue_id;
use super::{At, Machine, Mask};
use crate::program::Queue;

pub(super) const QUEUES: usize = 6;
/// The open groups that are remembered. A wait for an older one proves nothing.
const OPEN_GROUPS: usize = 1 << 10;

/// The trace's queues, in the order of [`Queue`].
pub(crate) fn table() -> [trace_formats::Queue; QUEUES] {
    [
        ("cp.async", "cp.async.wait_group", false),
        ("cp.async.bulk", "cp.async.bulk.wait_group.read", false),
        ("wgmma", "wgmma.wait_group", false),
        ("tcgen05.mma", "tcgen05.commit", true),
        ("tcgen05.ld", "tcgen05.wait::ld", false),
        ("tcgen05.st", "tcgen05.wait::st", false),
    ]
    .map(|(name, wait, in_order)| {
        let mut queue = trace_formats::Queue::new(name);
        queue.wait = Some(wait.into());
        queue.in_order = in_order;
        queue
    })
}

#[derive(Default)]
pub(super) struct QueueState {
    /// How many accesses the warp has recorded on it.
    pub accesses: u64,
    /// The cycle at which all of them are complete.
    pub idle_at: u64,
    pub commits: u64,
    /// How many accesses all lanes have waited for.
    drained: u64,
    open: VecDeque<Group>,
}

/// A commit, with the queue as it stood then.
#[derive(Clone, Copy)]
pub(super) struct Group {
    /// The lanes that committed it and have not waited for it.
    lanes: Mask,
    pub number: u64,
    accesses: u64,
    complete_at: u64,
}

impl QueueState {
    /// Whether all lanes have waited for every access.
    pub fn is_drained(&self) -> bool {
        self.drained == self.accesses
    }

    /// Notes work that overlaps what is in flight.
    pub fn finish_by(&mut self, cycle: u64) {
        self.idle_at = self.idle_at.max(cycle);
    }

    /// Notes work that starts at `now` or when the queue is idle.
    pub fn occupy(&mut self, now: u64, cycles: u64) {
        self.idle_at = self.idle_at.max(now) + cycles;
    }

    /// Closes all but each lane's newest `keep` groups, and returns the newest of those for each
    /// lane.
    fn retire(&mut self, lanes: Mask, keep: u32) -> smallvec::SmallVec<[Group; 2]> {
        // Entry n holds the lanes that have been seen in more than n groups.
        let mut seen: smallvec::SmallVec<[Mask; 8]> =
            smallvec::smallvec![0; self.open.len().min(keep as usize)];
        let mut retired = smallvec::SmallVec::new();
        let mut unserved = lanes;
        for group in self.open.iter_mut().rev() {
            let old = seen.iter_mut().fold(group.lanes & lanes, |lanes, level| {
                std::mem::replace(level, *level | lanes) & lanes
            });
            if old & unserved != 0 {
                retired.push(Group { lanes: old & unserved, ..*group });
            }
            unserved &= !old;
            group.lanes &= !old;
        }
        self.open.retain(|group| group.lanes != 0);
        retired
    }
}

impl Machine<'_> {
    pub(super) fn commit(&mut self, at: At, queue: Queue) {
        let state = &mut self.warps[at.warp].queues[queue as usize];
        if state.open.len() == OPEN_GROUPS {
            state.open.pop_front();
        }
        state.commits += 1;
        state.open.push_back(Group {
            lanes: at.lanes,
            number: state.commits,
            accesses: state.accesses,
            complete_at: state.idle_at,
        });
    }

    /// Returns the newest group that the wait closed.
    pub(super) fn wait_groups(&mut self, at: At, queue: Queue, keep: u32) -> Option<Group> {
        let retired = self.warps[at.warp].queues[queue as usize].retire(at.lanes, keep);
        for group in &retired {
            self.drain(at.with(group.lanes), queue, group.accesses, group.complete_at);
        }
        retired.first().copied()
    }

    /// Records that the queue's first `accesses` accesses are complete at `cycle`, unless that is
    /// no news.
    pub(super) fn drain(&mut self, at: At, queue: Queue, accesses: u64, cycle: u64) {
        let warp = &mut self.warps[at.warp];
        let state = &mut warp.queues[queue as usize];
        if accesses <= state.drained {
            return;
        }
        if warp.registers.live & !at.lanes == 0 {
            state.drained = accesses;
        }
        match queue {
            Queue::Wgmma => warp.products.complete(accesses),
            Queue::TensorLoad => warp.loads.complete(accesses),
            _ => {}
        }
        let pending = u32::try_from(state.accesses - accesses).unwrap_or(u32::MAX);
        let event = self.event(at, Record::Drain { queue: queue_id(queue), pending });
        self.record(at, &event);
        self.spend(at.warp, event.site, Activity::Drain(queue_id(queue)), cycle);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_lane_counts_only_its_own_groups() {
        let mut state = QueueState::default();
        for (number, lanes) in (1..).zip([0b11, 0b11, 0b01]) {
            state.open.push_back(Group { lanes, number, accesses: 0, complete_at: 0 });
        }
        let mut retire = |keep| {
            state
                .retire(0b11, keep)
                .iter()
                .map(|group| (group.number, group.lanes))
                .collect::<Vec<_>>()
        };
        assert_eq!(retire(3), []);
        assert_eq!(retire(1), [(2, 0b01), (1, 0b10)]);
        assert_eq!(retire(1), []);
        assert_eq!(retire(0), [(3, 0b01), (2, 0b10)]);
    }
}
