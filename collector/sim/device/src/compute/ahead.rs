//! Runs groups ahead of their turn, on several threads.
//!
//! Invariant: the launch comes to just what it does on one thread, in every byte and count. A
//! *share* of consecutive groups runs on a fork of memory, and shares are merged in order. One is
//! dropped, with all behind it, if it touched bytes that an earlier one wrote, or if a group of it
//! did anything but run to its end: waited, failed, printed or allocated. Those then run in turn.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::telling::Traits;
use super::{Resident, Runner, SLICE_TURNS, Shared, Touched};
use crate::cohort::START_STEPS;
use crate::memory::{Merged, Parent, Writes};
use crate::run::{Progress, RunOptions};
use crate::{DeviceMemory, Launch};

/// The instructions of a share, which pay for making and merging its fork.
const SHARE_STEPS: u64 = 1 << 14;
/// On stale data a loop may never end, so a share is dropped at so many times its likely length.
const PATIENCE: u64 = 16;
/// The least and the most shares that each thread gets between two merges.
const ROUND_SHARES: Range<usize> = 2..32;
/// As much as a main thread has.
const STACK_BYTES: usize = 8 << 20;

/// When to run ahead, and how far. Groups that depend on each other are tried ever more seldom.
pub(super) struct Pace {
    threads: usize,
    shares_per_thread: usize,
    /// The groups before this one run in turn.
    next_try: u64,
    /// So many shares run in turn after the next that is dropped.
    pause: u64,
    /// The groups that have been merged.
    pub groups: u64,
}

impl Pace {
    pub fn new(threads: usize) -> Self {
        // The first group shows how long one takes, and which allocations are written.
        Self { threads, shares_per_thread: ROUND_SHARES.start, next_try: 1, pause: 1, groups: 0 }
    }
}

/// What the groups of a share came to.
struct Share {
    /// The instructions of each, and what tells it from others.
    groups: Vec<(u64, Traits)>,
    touched: Touched,
}

impl Runner<'_> {
    /// Runs some of the next groups ahead, if that is worth it, and returns whether it tried. No
    /// group may be resident.
    pub(super) fn run_ahead(&mut self, memory: &mut DeviceMemory) -> bool {
        let Pace { threads, shares_per_thread, next_try, .. } = self.pace;
        if threads < 2 || self.started < next_try || !memory.is_lasting() {
            return false;
        }
        let group_steps = self.steps / self.started;
        let share_groups = SHARE_STEPS.div_ceil(group_steps);
        let count = self.group_count();
        let starts = (self.started..count).step_by(share_groups as usize);
        let share = |start: u64| start..count.min(start.saturating_add(share_groups));
        let shares =
            Vec::from_iter(starts.take(threads.saturating_mul(shares_per_thread)).map(share));
        if shares.len() < 2 {
            return false;
        }
        let Self { launch, options, .. } = *self;
        let most_steps = PATIENCE.saturating_mul(share_groups * group_steps);
        let shared = self.shared.borrow();
        let touched = &shared.touched;
        let results = memory.with_forks(|parent| {
            map_while(shares.len(), threads, |index| {
                run(launch, options, parent, touched, shares[index].clone(), most_steps)
            })
        });
        drop(shared);
        let merged = &mut Merged::default();
        let merges = results.into_iter().map(|(share, it)| self.merge(share, it, memory, merged));
        let is_whole = merges.take_while(|&is_merged| is_merged).count() == shares.len();
        let pace = &mut self.pace;
        if is_whole {
            pace.shares_per_thread = (2 * shares_per_thread).min(ROUND_SHARES.end);
            pace.pause = pace.pause.div_ceil(2);
        } else {
            pace.shares_per_thread = ROUND_SHARES.start;
            pace.next_try = self.started.saturating_add(pace.pause.saturating_mul(share_groups));
            pace.pause = pace.pause.saturating_mul(4);
        }
        true
    }

    /// Takes in the next share, unless it must be dropped.
    fn merge(
        &mut self,
        share: Share,
        writes: Writes,
        memory: &mut DeviceMemory,
        merged: &mut Merged,
    ) -> bool {
        let mut steps = self.steps;
        // Where a launch is given up must not depend on the shares.
        let is_given_up = share.groups.iter().zip(self.started + 1..).any(|(group, exited)| {
            steps += group.0;
            self.passes_limit(steps, Some(exited))
        });
        if is_given_up || !memory.merge(writes, merged) {
            return false;
        }
        self.steps = steps;
        self.pace.groups += share.groups.len() as u64;
        self.shared.borrow_mut().touched.append(share.touched);
        for (_, traits) in share.groups {
            self.telling.add(self.started, traits);
            self.started += 1;
        }
        true
    }
}

/// Runs `groups` one after another on a fork, unless one of them does not simply exit.
fn run(
    launch: &Launch,
    options: &RunOptions,
    parent: &Parent,
    earlier: &Touched,
    groups: Range<u64>,
    most_steps: u64,
) -> Option<(Share, Writes)> {
    parent.fork(|memory| {
        let shared = Shared { touched: earlier.sequel(), ..Shared::default() };
        let shared = Rc::new(RefCell::new(shared));
        let mut steps_left = most_steps;
        let run_group = |number| {
            let mut resident = Resident::start(launch, number, options, &shared, memory);
            loop {
                let progress = resident.group.run_for(SLICE_TURNS, memory);
                let steps = START_STEPS + resident.group.steps();
                if progress == Some(Progress::Ended) && resident.group.has_exited() {
                    steps_left = steps_left.saturating_sub(steps);
                    return Some((steps, resident.take_traits(number)));
                }
                let stops = progress.is_some() || resident.group.is_abandoned();
                if stops || resident.spins() || steps > steps_left {
                    return None;
                }
            }
        };
        let groups = groups.map(run_group).collect::<Option<_>>()?;
        let Shared { mut touched, console } = shared.take();
        // Merging is serial, and groups mostly read what earlier ones have.
        touched.drop_known(earlier);
        console.is_empty().then_some(Share { groups, touched })
    })
}

/// The results of `work` for `0..count`, up to the first that is `None`.
fn map_while<T: Send>(
    count: usize,
    threads: usize,
    work: impl Fn(usize) -> Option<T> + Sync,
) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let end = AtomicUsize::new(count);
    let take_part = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        Vec::from_iter(indices.take_while(|&index| index < end.load(Relaxed)).map(|index| {
            let result = work(index);
            end.fetch_min(if result.is_some() { count } else { index }, Relaxed);
            (index, result)
        }))
    };
    let mut results = std::thread::scope(|scope| {
        // The caller works too, so a refused thread costs only time.
        let spawn = |_| {
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, take_part).ok()
        };
        let others = Vec::from_iter((1..threads.min(count)).filter_map(spawn));
        let mut results = take_part();
        for other in others {
            results.extend(other.join().unwrap_or_else(|it| std::panic::resume_unwind(it)));
        }
        results
    });
    results.sort_unstable_by_key(|&(index, _)| index);
    results.into_iter().map_while(|(_, result)| result).collect()
}
