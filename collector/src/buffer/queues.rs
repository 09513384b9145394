//! Commit groups. Hardware waits count them for each thread, and a trace counts the agent's
//! accesses.

use std::collections::VecDeque;

use trace_formats::{Lanes, QueueId};

/// Far more than any wait can leave pending.
const REMEMBERED_COMMITS: usize = 1 << 12;

#[derive(Default)]
struct Progress {
    issued: u32,
    /// The lanes of each commit, and how many accesses had been issued by then. The newest is last.
    commits: VecDeque<(Lanes, u32)>,
}

/// One agent's queues.
#[derive(Default)]
pub struct Queues(Vec<Progress>);

impl Queues {
    fn of(&mut self, queue: QueueId) -> &mut Progress {
        self.0.resize_with(self.0.len().max(queue.index() + 1), Progress::default);
        &mut self.0[queue.index()]
    }

    pub fn issue(&mut self, queue: QueueId) {
        let progress = self.of(queue);
        progress.issued = progress.issued.wrapping_add(1);
    }

    pub fn commit(&mut self, queue: QueueId, lanes: Lanes) {
        let progress = self.of(queue);
        if progress.commits.len() == REMEMBERED_COMMITS {
            progress.commits.pop_front();
        }
        progress.commits.push_back((lanes, progress.issued));
    }

    /// For a wait that leaves `groups` commit groups pending: each set of lanes for which it proves
    /// something, with how many accesses it leaves pending.
    pub fn drain(&mut self, queue: QueueId, lanes: Lanes, groups: u32) -> Vec<(Lanes, u32)> {
        let progress = self.of(queue);
        // Each set of lanes, with how many of its commits are still to be passed over.
        let mut open = vec![(lanes.0, groups)];
        let mut proved = Vec::new();
        for &(committed, issued) in progress.commits.iter().rev() {
            for index in 0..open.len() {
                let hit = open[index].0 & committed.0;
                let left = open[index].1;
                open[index].0 &= !hit;
                match left.checked_sub(1) {
                    _ if hit == 0 => {}
                    Some(left) => open.push((hit, left)),
                    None => proved.push((Lanes(hit), progress.issued.wrapping_sub(issued))),
                }
            }
            open.retain(|&(lanes, _)| lanes != 0);
            if open.is_empty() {
                break;
            }
        }
        proved
    }
}
