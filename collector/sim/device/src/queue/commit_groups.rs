//! Commit groups, as `cp.async` and `wgmma` have them: each thread closes its operations into
//! groups, and waits until at most its newest few are open.

use std::collections::VecDeque;

use smallvec::{SmallVec, smallvec};

use super::Mark;

/// The open groups that are remembered. A wait for an older one proves nothing.
const REMEMBERED_GROUPS: usize = 1 << 10;

/// A commit, with the queue as it stood then.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CommitGroup {
    /// The lanes that committed it and have not waited for it.
    pub lanes: u64,
    /// Its number among the agent's commits, from 1.
    pub number: u64,
    /// The point behind its last access.
    pub mark: Mark,
    /// The modelled cycle at which it is complete.
    pub done_cycle: u64,
}

/// The open groups of one agent on one queue.
#[derive(Clone, Debug, Default)]
pub struct CommitGroups {
    open: VecDeque<CommitGroup>,
    commits: u64,
}

impl CommitGroups {
    /// How many commits there have been.
    pub fn commits(&self) -> u64 {
        self.commits
    }

    /// Closes the operations of `lanes` before `mark` into a group.
    pub fn commit(&mut self, lanes: u64, mark: Mark, done_cycle: u64) {
        if self.open.len() == REMEMBERED_GROUPS {
            self.open.pop_front();
        }
        self.commits += 1;
        self.open.push_back(CommitGroup { lanes, number: self.commits, mark, done_cycle });
    }

    /// Waits for all but each lane's newest `keep` groups. Returns the newest of those for each
    /// lane, newest first; it stands for all older ones.
    pub fn wait(&mut self, lanes: u64, keep: u32) -> SmallVec<[CommitGroup; 2]> {
        // Entry n holds the lanes that have been met in more than n groups so far.
        let mut met: SmallVec<[u64; 8]> = smallvec![0; self.open.len().min(keep as usize)];
        let mut newest = SmallVec::new();
        let mut unserved = lanes;
        for group in self.open.iter_mut().rev() {
            // Counting in unary: the lanes that carry out of the last entry have `keep` newer ones.
            let mut complete = group.lanes & lanes;
            for level in &mut met {
                let carried = *level & complete;
                *level |= complete;
                complete = carried;
            }
            if complete & unserved != 0 {
                newest.push(CommitGroup { lanes: complete & unserved, ..*group });
            }
            unserved &= !complete;
            group.lanes &= !complete;
        }
        self.open.retain(|group| group.lanes != 0);
        newest
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::ones;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn each_lane_counts_only_its_own_groups(
            steps in prop::collection::vec((1..16u64, prop::option::weighted(0.3, 0..4u32)), 40)
        ) {
            let mut groups = CommitGroups::default();
            let mut plain: [Vec<u64>; 4] = Default::default();
            for (lanes, keep) in steps {
                let Some(keep) = keep else {
                    groups.commit(lanes, Mark::default(), 0);
                    ones(lanes).for_each(|lane| plain[lane].push(groups.commits()));
                    continue;
                };
                let newest = groups.wait(lanes, keep);
                for lane in ones(lanes) {
                    let complete = plain[lane].len().saturating_sub(keep as usize);
                    let expected = plain[lane].drain(..complete).next_back();
                    let found = newest.iter().find(|group| group.lanes >> lane & 1 == 1);
                    prop_assert_eq!(found.map(|group| group.number), expected);
                }
            }
        }
    }
}
