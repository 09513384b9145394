//! What a run with modelled time shows of an edited kernel.

use std::collections::{BTreeMap, BTreeSet};

use trace_collector::{Kernel, Schedule};
use trace_formats::Activity;

use super::bench::Loaded;
use super::patch::{Change, Sort};
use crate::{Options, evidence};

/// Modelled cycles, added up over one group of each launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Cycles {
    /// Until the last agent ends.
    pub run: u64,
    /// The waits of all agents.
    pub stalled: u64,
}

pub struct Timed {
    /// There are none if some agent never ends.
    pub cycles: Option<Cycles>,
    /// Every agent passes each new barrier of the whole group equally often.
    pub converges: bool,
    /// Those of the accesses and synchronisations that ran, in the edited text.
    pub lines: BTreeSet<u32>,
}

impl Default for Timed {
    fn default() -> Self {
        Self { cycles: Some(Cycles::default()), converges: true, lines: BTreeSet::new() }
    }
}

impl Timed {
    /// Whether it adds a barrier that names no count of threads.
    pub fn is_for_all(change: &Change) -> bool {
        matches!(change.sort, Sort::Barrier | Sort::GroupBarrier)
            && change.text().is_some_and(|text| !text.contains(','))
    }

    /// Runs one more group, and returns the instructions that this took.
    pub fn add(
        &mut self,
        kernel: &Kernel,
        index: u64,
        options: &Options,
        loaded: &Loaded,
    ) -> Option<u64> {
        let run = options.timed_run(Schedule::default());
        let (source, summary) = evidence::record(kernel, &[index], &run).ok()?;
        let group = source.group(0).ok()?;
        self.lines.extend(group.sites.iter().filter_map(|site| site.line));
        let mut own = Cycles::default();
        let mut has_ended = true;
        let mut passes = BTreeMap::new();
        let visit = &mut |timings: &[trace_formats::Timing]| {
            for timing in timings {
                has_ended &= timing.cycles.is_some();
                let cycles = timing.cycles.unwrap_or(0);
                match timing.activity {
                    Activity::Run => own.run = own.run.max(timing.begin + cycles),
                    Activity::Signal(_) | Activity::Zone => {}
                    _ => own.stalled += cycles,
                }
                let line = group.sites[timing.site.index()].line;
                let added = line.and_then(|line| loaded.edited.origin(line)?.added_by);
                let is_barrier = added.is_some_and(|it| Self::is_for_all(&loaded.patch[it]));
                if is_barrier && matches!(timing.activity, Activity::Meet(_) | Activity::Wait(_)) {
                    let counts = passes.entry(line).or_insert_with(|| vec![0; group.agents.len()]);
                    counts[timing.agent.index()] += 1;
                }
            }
        };
        source.timings(0, visit).ok()?;
        // A group that waits for another stops part of the way, and its counts then say nothing.
        let is_even = |counts: &Vec<u64>| counts.iter().all(|&count| count == counts[0]);
        self.converges &= !has_ended || passes.values().all(is_even);
        self.cycles = self
            .cycles
            .filter(|_| has_ended)
            .map(|sum| Cycles { run: sum.run + own.run, stalled: sum.stalled + own.stalled });
        Some(summary.steps)
    }
}
