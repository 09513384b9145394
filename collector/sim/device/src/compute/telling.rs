//! Picks, from the summaries of all groups of a launch, the few that a check must not leave out.

use rustc_hash::FxHashSet;

use crate::cohort::members::is_any_new;
use crate::global::overlap::Overlaps;
use crate::global::summary::Summary;

/// The runs that are kept to be compared. Later groups are compared only with themselves.
const MOST_RUNS: usize = 1 << 21;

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
    kept: Vec<(u64, Summary)>,
    runs: usize,
}

impl Telling {
    pub fn add(&mut self, group: u64, mut summary: Summary) {
        let within = Overlaps::within(group, &summary).conflicts;
        let strays = is_any_new(&mut self.strays, summary.strays.iter().copied());
        if is_any_new(&mut self.conflicts, within.keys().copied()) || strays {
            self.suspects.push(group);
        }
        if is_any_new(&mut self.reached, summary.reached.iter().copied()) {
            self.pioneers.push(group);
        }
        self.runs += summary.runs.len();
        if self.runs <= MOST_RUNS {
            summary.runs.shrink_to_fit();
            self.kept.push((group, Summary { runs: summary.runs, ..Summary::default() }));
        }
    }

    pub fn add_failure(&mut self, group: u64) {
        self.failures.push(group);
    }

    pub fn compared(&self) -> u64 {
        self.kept.len() as u64
    }

    pub fn into_groups(self) -> Vec<u64> {
        let between = Overlaps::between(self.kept.iter().map(|(group, it)| (*group, it)));
        let rivals = between.conflicts.values().flat_map(|conflict| conflict.first);
        let all = self.failures.into_iter().chain(self.suspects).chain(rivals).chain(self.pioneers);
        let mut seen = FxHashSet::default();
        all.filter(|&group| seen.insert(group)).collect()
    }
}
