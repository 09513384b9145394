//! Adds up the groups of any number of traces.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use trace_formats::Source;

use super::group::GroupTally;
use super::operands::Operands;
use super::rows::{Names, RowSums, Rows, ZONE};
use super::survey::{Input, Survey};
use super::sweep::{Room, Sweep};
use super::{Gap, Grouping, LongWait, Row, Table};

/// The start of each group, which is left out. A stall belongs to it if it begins there.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum WarmUp {
    /// So many cycles.
    Cycles(u64),
    /// So much time.
    Nanoseconds(f64),
    /// So much of the group's length.
    Percent(f64),
}

/// Builds a [`Table`] from any number of traces.
#[derive(Debug, Default)]
pub struct Tally {
    pub(super) table: Table,
    pub(super) rows: Rows,
    pub(super) all: RowSums,
    /// The running time of the agents with each name.
    pub(super) runs: FxHashMap<String, u64>,
    warm_up: Option<WarmUp>,
}

impl Tally {
    /// An empty tally.
    pub fn new(grouping: Grouping) -> Self {
        Self { table: Table { grouping, ..Table::default() }, ..Self::default() }
    }

    /// Leaves out the warm-up of the traces that are added after this.
    pub fn skip(&mut self, warm_up: WarmUp) {
        self.warm_up = Some(warm_up);
    }

    /// Adds a trace whose sites count their lines in `file`. Returns what is missing from it, a
    /// sentence each.
    pub fn add(&mut self, source: &dyn Source, file: &str) -> Vec<String> {
        self.add_named(source, file, file).iter().map(ToString::to_string).collect()
    }

    /// Adds a trace that reports call `name`, and whose sites count their lines in `file`.
    pub fn add_named(&mut self, source: &dyn Source, name: &str, file: &str) -> Vec<Gap> {
        let damaged = |problem: String| Gap::Damaged { problem };
        let mut gaps: Vec<_> = source.damage().iter().map(|it| damaged(it.to_string())).collect();
        let mut has_timings = false;
        for index in 0..source.group_count() {
            let group = source.group(index).map_err(|error| error.to_string());
            let more = match group.and_then(|group| group.validate().map(|()| group)) {
                Ok(group) => {
                    let input = Input { source, index, group: &group };
                    let kernel = source.header().kernel.as_deref();
                    let survey = Survey::of(input);
                    has_timings |= !survey.chunks.is_empty();
                    let names = Names { group: &group, input: name, file, kernel };
                    self.add_group(input, &survey, names)
                }
                Err(problem) => vec![damaged(problem)],
            };
            for gap in more {
                // The first of a kind is always kept, since a step of the clock decides limits.
                let is_new_kind = gaps.iter().all(|other| other.name() != gap.name());
                if is_new_kind || gaps.len() < crate::MOST_REASONS && !gaps.contains(&gap) {
                    gaps.push(gap);
                }
            }
        }
        gaps.extend((!has_timings).then_some(Gap::NoTimings));
        gaps
    }

    fn add_group(&mut self, input: Input, survey: &Survey, names: Names) -> Vec<Gap> {
        let operands = Operands::of(input, survey);
        let mut gaps = Vec::from_iter(survey.fault.clone().or(operands.gap.clone()));
        let length = survey.span.end - survey.span.start;
        let skipped = self.warm_up_cycles(input.source, length, &mut gaps);
        if self.warm_up.is_some() && survey.has_totals {
            gaps.push(Gap::WarmUpOfTotals);
        } else if skipped > 0 && skipped >= length {
            gaps.push(Gap::AllSkipped { group: input.group.name.clone(), cycles: length });
        }
        let joined = self.table.course.cover(length);
        if joined > 1 {
            self.rows.join_intervals(joined);
        }

        let from = survey.span.start.saturating_add(skipped);
        let mut group = GroupTally::new(self, names, survey, from);
        let path = Sweep::new(input, survey, &operands, Room::default()).run(from, &mut group);
        gaps.extend(group.finish(&path));
        gaps
    }

    fn warm_up_cycles(&self, source: &dyn Source, length: u64, gaps: &mut Vec<Gap>) -> u64 {
        match (self.warm_up, source.header().time.and_then(|time| time.hertz)) {
            (None, _) => 0,
            (Some(WarmUp::Cycles(cycles)), _) => cycles,
            (Some(WarmUp::Percent(percent)), _) => (length as f64 * percent / 100.0) as u64,
            (Some(WarmUp::Nanoseconds(time)), Some(hertz @ 1..)) => {
                (time * hertz as f64 / 1e9).round() as u64
            }
            (Some(WarmUp::Nanoseconds(_)), _) => {
                gaps.push(Gap::WarmUpNeedsFrequency);
                0
            }
        }
    }

    /// Keeps a wait if it is among the longest of those that returned, or of those that did not.
    pub(super) fn keep_if_long(
        &mut self,
        has_returned: bool,
        cycles: u64,
        wait: impl FnOnce() -> LongWait,
    ) {
        let longest = &mut self.table.longest;
        let rank = |wait: &LongWait| (wait.has_returned, Reverse(wait.cycles));
        let first = longest.partition_point(|other| !other.has_returned && has_returned);
        let place = longest.partition_point(|other| rank(other) <= (has_returned, Reverse(cycles)));
        let past_last = first + LongWait::MOST;
        if place < past_last {
            longest.insert(place, wait());
            if longest.get(past_last).is_some_and(|other| other.has_returned == has_returned) {
                longest.remove(past_last);
            }
        }
    }

    /// Ranks the rows.
    pub fn finish(self) -> Table {
        let Self { mut table, rows, all, runs, .. } = self;
        let mut rows = rows.finish();
        let share = |row: &Row, run_cycles: u64| match run_cycles {
            0 => 0.0,
            _ => row.cycles.total() as f64 / run_cycles as f64,
        };
        for row in &mut rows {
            let is_agent = table.grouping == Grouping::Agent && row.kind.is_none();
            let own = runs.get(&row.name).filter(|_| is_agent);
            row.share = share(row, *own.unwrap_or(&table.run_cycles));
            if !row.over_time.is_empty() {
                row.over_time.resize(table.course.intervals.len(), 0);
            }
        }
        // A wait that never returned is longer than any that did.
        rows.sort_by_key(|row| {
            Reverse((row.never_returned > 0, row.cycles.total(), row.never_returned))
        });
        table.zones = rows.extract_if(.., |row| row.kind == Some(ZONE)).collect();
        table.stalls = rows;
        table.all = all.finish();
        table.all.name = "all stalls".into();
        table.all.share = share(&table.all, table.run_cycles);
        table.all.over_time = table.course.intervals.iter().map(|it| it.stalled).collect();
        debug_assert!(table.all.share <= 1.0);
        table
    }
}
