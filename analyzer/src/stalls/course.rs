//! Stalls over time.
//!
//! Intervals are a power of two wide, so that a longer group can join them in pairs and lose
//! nothing.

use std::ops::Range;

use super::{Distribution, add};

const MOST_INTERVALS: u64 = 32;

/// A run in up to 32 equal intervals. Each group's time counts from its own start.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Course {
    /// From the start.
    pub intervals: Vec<Interval>,
    /// How long the longest group ran.
    pub cycles: u64,
    width_bits: u32,
}

/// One stretch of a [`Course`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Interval {
    /// The cycles that agents waited in it. A long wait counts in each interval that it spans.
    pub stalled: u64,
    /// The cycles that agents ran in it.
    pub run_cycles: u64,
    /// The whole lengths of the waits that began in it.
    pub waits: Distribution,
}

impl Interval {
    /// The fraction of its running time that was spent waiting.
    pub fn share(&self) -> f64 {
        self.stalled as f64 / self.run_cycles.max(self.stalled).max(1) as f64
    }
}

impl Course {
    /// The cycles in an interval.
    pub fn width(&self) -> u64 {
        1 << self.width_bits
    }

    /// Makes room for a group of this length. Returns how many intervals have become one.
    pub(super) fn cover(&mut self, cycles: u64) -> usize {
        self.cycles = self.cycles.max(cycles);
        let narrow_bits = self.width_bits;
        while self.cycles >> self.width_bits >= MOST_INTERVALS {
            self.width_bits += 1;
        }
        let joined = 1 << (self.width_bits - narrow_bits).min(MOST_INTERVALS.ilog2());
        if joined > 1 {
            self.intervals = self.intervals.chunks(joined).map(join).collect();
        }
        self.intervals.resize_with(self.index(self.cycles) + 1, Interval::default);
        joined
    }

    fn index(&self, cycle: u64) -> usize {
        (cycle >> self.width_bits) as usize
    }

    /// The intervals that `span` touches, and its cycles in each.
    fn split(&self, span: Range<u64>) -> impl Iterator<Item = (usize, u64)> + use<> {
        let width = self.width();
        (self.index(span.start)..=self.index(span.end)).map(move |index| {
            let start = index as u64 * width;
            (index, span.end.min(start.saturating_add(width)) - span.start.max(start))
        })
    }

    pub(super) fn add_run(&mut self, span: Range<u64>) {
        for (index, cycles) in self.split(span) {
            add(&mut self.intervals[index].run_cycles, cycles);
        }
    }

    /// Adds a wait here and to its row's cycles in each interval.
    pub(super) fn add_wait(&mut self, span: Range<u64>, of_row: &mut Vec<u64>) {
        let first = self.index(span.start);
        self.intervals[first].waits.record(span.end - span.start);
        of_row.resize(self.intervals.len(), 0);
        for (index, cycles) in self.split(span) {
            add(&mut self.intervals[index].stalled, cycles);
            add(&mut of_row[index], cycles);
        }
    }
}

fn join(intervals: &[Interval]) -> Interval {
    let mut joined = Interval::default();
    for interval in intervals {
        add(&mut joined.stalled, interval.stalled);
        add(&mut joined.run_cycles, interval.run_cycles);
        joined.waits.merge(&interval.waits);
    }
    joined
}
