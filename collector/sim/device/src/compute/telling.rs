//! Picks, from the summaries of all groups of a launch, the few that a check must not leave out.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::cohort::members::is_any_new;
use crate::global::Rows;
use crate::global::overlap::Overlaps;
use crate::global::summary::{Run, Summary, Toucher};

/// The runs that are kept to be compared. Later groups are compared only with themselves.
const MOST_RUNS: usize = 1 << 21;
/// Only groups with so few runs come in such numbers that their copies are worth leaving out.
const FEW_RUNS: usize = 64;
/// The runs whose copies are looked for.
const RECENT_RUNS: usize = 1 << 10;

/// What may tell one group from others.
pub(super) struct Traits {
    summary: Summary,
    /// The instructions that conflict within it.
    conflicts: Vec<[u32; 2]>,
}

impl Traits {
    pub fn of(group: u64, mut summary: Summary) -> Self {
        let conflicts = Overlaps::within(group, &summary).conflicts.into_keys().collect();
        summary.runs.iter_mut().for_each(Run::join_rows);
        Self { summary, conflicts }
    }
}

#[derive(Default)]
pub(super) struct Telling {
    failures: Vec<u64>,
    /// The first to stray at an instruction, or to have two that conflict within itself.
    suspects: Vec<u64>,
    /// The first to reach an instruction.
    pioneers: Vec<u64>,
    strays: FxHashSet<u32>,
    conflicts: FxHashSet<[u32; 2]>,
    reached: FxHashSet<u32>,
    kept: Vec<(u64, Run)>,
    compared: u64,
    runs: usize,
    /// Some of the runs that are kept, each with its first group and whether it has a second.
    recent: FxHashMap<(Rows, Toucher), (u64, bool)>,
}

impl Telling {
    pub fn add(&mut self, group: u64, Traits { mut summary, conflicts }: Traits) {
        let strays = is_any_new(&mut self.strays, summary.strays.iter().copied());
        if is_any_new(&mut self.conflicts, conflicts.into_iter()) || strays {
            self.suspects.push(group);
        }
        if is_any_new(&mut self.reached, summary.reached.iter().copied()) {
            self.pioneers.push(group);
        }
        if summary.runs.len() <= FEW_RUNS {
            summary.runs.retain(|run| self.is_news(group, run));
        }
        self.runs += summary.runs.len();
        if self.runs <= MOST_RUNS {
            self.kept.extend(summary.runs.into_iter().map(|run| (group, run)));
            self.compared += 1;
        }
    }

    /// Of the groups that have one run, as when all add to a counter, two show every conflict: they
    /// conflict with each other if any do, and a third group differs from one of them.
    fn is_news(&mut self, group: u64, run: &Run) -> bool {
        if self.recent.len() >= RECENT_RUNS {
            self.recent.clear();
        }
        let (first, has_second) =
            self.recent.entry((run.rows, run.toucher)).or_insert((group, false));
        *first == group || !std::mem::replace(has_second, true)
    }

    pub fn add_failure(&mut self, group: u64) {
        self.failures.push(group);
    }

    pub fn compared(&self) -> u64 {
        self.compared
    }

    pub fn into_groups(self) -> Vec<u64> {
        let between = Overlaps::between_runs(self.kept.iter().map(|(group, it)| (*group, it)));
        let rivals = between.conflicts.values().flat_map(|conflict| conflict.first);
        let all = self.failures.into_iter().chain(self.suspects).chain(rivals).chain(self.pioneers);
        let mut seen = FxHashSet::default();
        all.filter(|&group| seen.insert(group)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::global::summary::Effect;

    #[test]
    fn a_word_that_all_groups_read_is_kept_twice_and_still_conflicts() {
        let run = |instruction, effect| {
            let toucher = Toucher { instruction, effect, observes: false, lane_bytes: 4 };
            Run { rows: Rows::one(64, 4), buffer: 64, toucher, threads: None }
        };
        for (writer, expected) in [(0, [0, 1]), (900, [0, 900])] {
            let mut telling = Telling::default();
            for group in 0..1000 {
                let mut runs = vec![run(1, Effect::Read)];
                runs.extend((group == writer).then(|| run(2, Effect::Write)));
                let summary = Summary { runs, ..Summary::default() };
                telling.add(group, Traits { summary, conflicts: Vec::new() });
            }
            assert_eq!((telling.kept.len(), telling.compared()), (3, 1000));
            assert_eq!(telling.into_groups(), expected);
        }
    }
}
