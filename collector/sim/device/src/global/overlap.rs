//! Finds the contested bytes: those at which accesses of two groups, or of two threads, conflict.
//!
//! The rows of all runs are sorted and swept once. For each instruction the sweep keeps the row
//! that reaches furthest, and the furthest of any other owner. One of the two is the furthest that
//! does not belong to the next row's owner, so a word that all groups share costs no more than any.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::ranges::Ranges;
use super::summary::{Effect, Run, Summary, Toucher};

/// With more rows than this to sweep, each run counts as its hull.
const MOST_ROWS: u64 = 1 << 21;

/// Where some summaries conflict.
#[derive(Debug, Default)]
pub(crate) struct Overlaps {
    pub contested: Ranges,
    /// By the two instructions, the lesser first.
    pub conflicts: BTreeMap<[u32; 2], Conflict>,
}

/// Two instructions that touch the same bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Conflict {
    /// The groups in which they do so at the lowest address, the lesser first.
    pub first: [u64; 2],
    /// Likewise at the highest.
    pub last: [u64; 2],
    /// One of them observes the bytes, so what its group does next depends on the other.
    pub steers: bool,
}

/// Rows of one owner do not race.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Owner {
    Group(u64),
    /// The byte at address `a` belongs to thread `(a + shift) / lane_bytes`.
    Threads {
        shift: u64,
        lane_bytes: u32,
    },
    /// The row with this number, and no other.
    Row(usize),
}

struct Row<'s> {
    bytes: Range<u64>,
    group: u64,
    owner: Owner,
    toucher: &'s Toucher,
}

/// The open rows of one instruction.
struct Open<'r> {
    furthest: &'r Row<'r>,
    /// Among those of other owners.
    runner_up: Option<&'r Row<'r>>,
}

impl<'r> Open<'r> {
    fn add(&mut self, row: &'r Row) {
        let has_same_owner = row.owner == self.furthest.owner;
        if row.bytes.end > self.furthest.bytes.end {
            let former = std::mem::replace(&mut self.furthest, row);
            if !has_same_owner {
                self.runner_up = Some(former);
            }
        } else if !has_same_owner && self.runner_up.is_none_or(|it| row.bytes.end > it.bytes.end) {
            self.runner_up = Some(row);
        }
    }

    fn rival_of(&self, row: &Row) -> Option<&'r Row<'r>> {
        let rival = if self.furthest.owner == row.owner { self.runner_up? } else { self.furthest };
        let conflicts = rival.toucher.conflicts_with(*row.toucher);
        (conflicts && rival.bytes.end > row.bytes.start).then_some(rival)
    }
}

impl Overlaps {
    /// Those between different groups.
    pub fn between<'s>(summaries: impl Iterator<Item = (u64, &'s Summary)> + Clone) -> Self {
        let runs = summaries.flat_map(|(group, it)| it.runs.iter().map(move |run| (group, run)));
        Self::between_runs(runs)
    }

    /// Likewise, for runs that each come with their group.
    pub fn between_runs<'s>(runs: impl Iterator<Item = (u64, &'s Run)> + Clone) -> Self {
        Self::sweep(rows(runs, |group, _, _| Some(Owner::Group(group))))
    }

    /// Those between the threads of one group.
    pub fn within(group: u64, summary: &Summary) -> Self {
        let owner = |_, run: &Run, index: u32| {
            let threads = run.threads?;
            let lane_bytes = run.toucher.lane_bytes;
            let first = i64::from(threads.first) + i64::from(threads.step) * i64::from(index);
            let shift =
                (first as u64 * u64::from(lane_bytes)).wrapping_sub(run.rows.row(index).start);
            Some(Owner::Threads { shift, lane_bytes })
        };
        Self::sweep(rows(summary.runs.iter().map(|run| (group, run)), owner))
    }

    fn sweep(mut rows: Vec<Row>) -> Self {
        rows.sort_by_key(|row| (row.bytes.start, row.group));
        let mut overlaps = Self::default();
        let mut open: Vec<Open> = Vec::new();
        for row in &rows {
            open.retain(|it| it.furthest.bytes.end > row.bytes.start);
            for rival in open.iter().filter_map(|it| it.rival_of(row)) {
                overlaps.add(rival, row);
            }
            match open.iter_mut().find(|it| it.furthest.toucher == row.toucher) {
                Some(own) => own.add(row),
                None => open.push(Open { furthest: row, runner_up: None }),
            }
        }
        overlaps
    }

    fn add(&mut self, earlier: &Row, later: &Row) {
        self.contested.push(later.bytes.start..later.bytes.end.min(earlier.bytes.end));
        let instructions = sorted([earlier, later].map(|row| row.toucher.instruction));
        let groups = sorted([earlier.group, later.group]);
        let new = Conflict { first: groups, last: groups, steers: false };
        let conflict = self.conflicts.entry(instructions).or_insert(new);
        conflict.last = groups;
        conflict.steers |= earlier.toucher.observes || later.toucher.observes;
    }
}

fn sorted<T: Ord>(mut pair: [T; 2]) -> [T; 2] {
    pair.sort();
    pair
}

/// The rows of those `runs` whose buffers are written. `owner` is given a row's group, its run and
/// its index there.
fn rows<'s>(
    runs: impl Iterator<Item = (u64, &'s Run)> + Clone,
    owner: impl Fn(u64, &Run, u32) -> Option<Owner>,
) -> Vec<Row<'s>> {
    let writes = runs.clone().filter(|(_, run)| run.toucher.effect != Effect::Read);
    let written: BTreeSet<u64> = writes.map(|(_, run)| run.buffer).collect();
    let runs = runs.filter(|(_, run)| written.contains(&run.buffer));
    let is_exact = runs.clone().map(|(_, run)| u64::from(run.rows.count)).sum::<u64>() <= MOST_ROWS;
    let mut rows = Vec::new();
    for (group, run) in runs {
        let mut push = |bytes, owner: Option<Owner>| {
            let owner = owner.unwrap_or(Owner::Row(rows.len()));
            rows.push(Row { bytes, group, owner, toucher: &run.toucher });
        };
        if is_exact || run.rows.count == 1 {
            (0..run.rows.count).for_each(|at| push(run.rows.row(at), owner(group, run, at)));
        } else {
            // Its own rows may overlap too, so the hull counts twice.
            let hull_owner = owner(group, &Run { threads: None, ..*run }, 0);
            (0..2).for_each(|_| push(run.rows.hull(), hull_owner));
        }
    }
    rows
}
