//! Independent thread scheduling.
//!
//! A warp's threads run in *splits*: sets of lanes at one step (Meng, Tarjan and Skadron, "Dynamic
//! Warp Subdivision", ISCA 2010). Those that a branch has parted reconverge at its join, unless
//! that would keep the kernel from going on.
//!
//! Invariant: no lane is in two splits.

use smallvec::{SmallVec, smallvec};

use super::Mask;
use crate::program::Pc;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Split {
    pub pc: Pc,
    pub lanes: Mask,
    pub state: SplitState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SplitState {
    Ready,
    /// It waits at a join for the other paths.
    AtJoin,
    /// It waits at a collective step for these lanes.
    AtCollective(Mask),
    /// It sleeps just past a poll that keeps failing.
    Asleep,
    /// Likewise, and its loop has been examined since it last woke.
    Stuck,
}

impl Split {
    pub fn ready(pc: Pc, lanes: Mask) -> Self {
        Self { pc, lanes, state: SplitState::Ready }
    }

    pub fn sleeps(&self) -> bool {
        matches!(self.state, SplitState::Asleep | SplitState::Stuck)
    }
}

/// Lanes that mean to meet at a step.
struct Join {
    pc: Pc,
    lanes: Mask,
}

/// The splits of one warp, but for the one that is running.
pub(crate) struct Splits {
    /// Those that have waited longest come first.
    splits: SmallVec<[Split; 2]>,
    joins: Vec<Join>,
}

impl Splits {
    pub(super) fn new(lanes: Mask) -> Self {
        Self { splits: smallvec![Split::ready(0, lanes)], joins: Vec::new() }
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &Split> {
        self.splits.iter()
    }

    /// Takes out the first that is in `state`.
    #[inline]
    pub fn take(&mut self, state: SplitState) -> Option<Split> {
        let index = self.splits.iter().position(|split| split.state == state)?;
        Some(self.splits.remove(index))
    }

    /// Drops those that hold any of `lanes`.
    pub fn remove(&mut self, lanes: Mask) {
        self.splits.retain(|split| split.lanes & lanes == 0);
    }

    /// Adds a split, or merges it with another that is ready at the same step.
    #[inline]
    pub fn put(&mut self, split: Split) {
        debug_assert!(self.splits.iter().all(|other| other.lanes & split.lanes == 0));
        let is_ready_there = |it: &Split| it.pc == split.pc && it.state == SplitState::Ready;
        let mut others = self.splits.iter_mut();
        match others.find(|other| is_ready_there(other) && is_ready_there(&split)) {
            Some(other) => other.lanes |= split.lanes,
            None if split.lanes != 0 => self.splits.push(split),
            None => {}
        }
    }

    /// Notes that `lanes`, which are about to part, will all come to `pc`.
    pub fn expect_at(&mut self, pc: Pc, lanes: Mask) {
        match self.joins.iter_mut().find(|join| join.pc == pc && join.lanes & lanes != 0) {
            Some(join) => join.lanes |= lanes,
            None => self.joins.push(Join { pc, lanes }),
        }
    }

    /// Merges the running split with those that wait at its step, and says whether it must wait
    /// there for more of the `live` lanes.
    #[inline]
    pub fn must_wait_at_join(&mut self, split: &mut Split, live: Mask) -> bool {
        if self.joins.is_empty() {
            return false;
        }
        self.splits.retain(|other| {
            let can_go_on = matches!(other.state, SplitState::AtJoin | SplitState::Ready);
            let merges = other.pc == split.pc && can_go_on;
            if merges {
                split.lanes |= other.lanes;
            }
            !merges
        });
        let missing = live & !split.lanes;
        self.joins.retain(|join| {
            let awaited = if join.pc == split.pc { join.lanes & missing } else { join.lanes };
            awaited != 0
        });
        let mut joins = self.joins.iter();
        let waits = joins.any(|join| join.pc == split.pc && join.lanes & split.lanes != 0);
        split.state = if waits { SplitState::AtJoin } else { SplitState::Ready };
        waits
    }

    /// Lets the splits that wait at a join with any of `lanes` go on alone, and says whether there
    /// were any.
    pub fn give_up_joins(&mut self, lanes: Mask) -> bool {
        let mut any = false;
        for split in &mut self.splits {
            if split.state != SplitState::AtJoin || split.lanes & lanes == 0 {
                continue;
            }
            for join in self.joins.iter_mut().filter(|join| join.pc == split.pc) {
                join.lanes &= !split.lanes;
            }
            split.state = SplitState::Ready;
            any = true;
        }
        any
    }

    /// Makes the splits at a join look again for the lanes that they wait for.
    pub fn recheck_joins(&mut self) {
        self.make_ready(|split| split.state == SplitState::AtJoin);
    }

    /// Makes those that sleep poll again.
    pub fn wake(&mut self) {
        self.make_ready(Split::sleeps);
    }

    fn make_ready(&mut self, waits: impl Fn(&Split) -> bool) {
        for split in self.splits.iter_mut().filter(|split| waits(split)) {
            split.state = SplitState::Ready;
        }
    }
}
