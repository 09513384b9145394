//! What a run with modelled time shows of an edited kernel.

use std::collections::{BTreeMap, BTreeSet};

use trace_collector::{Kernel, Schedule};
use trace_formats::{Activity, ObjectId};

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
    /// Every agent passes each new barrier of the whole group equally often, or else the new one
    /// is what a role lacked to keep step with the others.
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
        // How often each agent passes each new barrier, and each object at any instruction.
        let mut passes = BTreeMap::new();
        let mut totals = BTreeMap::new();
        let none = || vec![0; group.agents.len()];
        let visit = &mut |timings: &[trace_formats::Timing]| {
            for timing in timings {
                has_ended &= timing.cycles.is_some();
                let cycles = timing.cycles.unwrap_or(0);
                match timing.activity {
                    Activity::Run => own.run = own.run.max(timing.begin + cycles),
                    Activity::Signal(_) | Activity::Zone => {}
                    _ => own.stalled += cycles,
                }
                let (Activity::Meet(object) | Activity::Wait(object)) = timing.activity else {
                    continue;
                };
                totals.entry(object).or_insert_with(none)[timing.agent.index()] += 1;
                let site = &group.sites[timing.site.index()];
                let added = site.line.and_then(|line| loaded.edited.origin(line)?.added_by);
                if added.is_some_and(|it| Self::is_for_all(&loaded.patch[it])) {
                    let new = || (none(), site.aligned, BTreeSet::new());
                    let (counts, _, objects) = passes.entry(site.line).or_insert_with(new);
                    counts[timing.agent.index()] += 1;
                    objects.insert(object);
                }
            }
        };
        source.timings(0, visit).ok()?;
        // A group that waits for another stops part of the way, and its counts then say nothing.
        let is_even = |counts: &Vec<u64>| counts.iter().all(|&count| count == counts[0]);
        // Roles meet from instructions of their own at a barrier that is not aligned. If all now
        // arrive there equally often, and one barrier is new, then some lacked just that one.
        let evens_out = |objects: &BTreeSet<_>| {
            let is_even_in = |object: &ObjectId| {
                let owner = group.objects[object.index()].owner;
                let all = group.agents.iter().zip(&totals[object]);
                let members = all.filter(|(agent, _)| owner.is_none_or(|it| it == agent.domain));
                is_even(&members.map(|(_, &count)| count).collect())
            };
            passes.len() == 1 && objects.iter().all(is_even_in)
        };
        self.converges &= !has_ended
            || passes.values().all(|(counts, is_aligned, objects)| {
                is_even(counts) || !is_aligned && evens_out(objects)
            });
        self.cycles = self
            .cycles
            .filter(|_| has_ended)
            .map(|sum| Cycles { run: sum.run + own.run, stalled: sum.stalled + own.stalled });
        Some(summary.steps)
    }
}
