//! A row's lengths in a few bins, by count and by the time that they took.
//!
//! The scale is always logarithmic: bins double, or where lengths are close, grow by a root of two.

use std::ops::RangeInclusive;

use trace_analyzer::stalls::{Distribution, Row};

use super::figures;
use crate::words::grouped;

/// Bins are made finer until there are so many.
const LEAST_BINS: usize = 6;
/// Bins in a doubling. The finest are still far wider than a bucket of the distribution.
const FINENESSES: [u32; 5] = [1, 2, 4, 8, 16];
const MARKS: [(&str, f64); 3] = [("p50", 50.0), ("p99", 99.0), ("p99.9", 99.9)];

pub struct Bin {
    pub lengths: RangeInclusive<u64>,
    pub count: u64,
    /// The lengths added up, at most 0.1% too high.
    pub total: u64,
}

/// A line of a drawn histogram: a bin, or a run of empty ones.
pub struct Bar {
    pub cycles: String,
    /// Where the bin starts, if the clock's frequency is known.
    pub time: Option<String>,
    pub count: String,
    /// The bin's part of the row's total.
    pub share: String,
    /// The lengths of the two bars, from 0 to 1.
    pub by_count: f64,
    pub by_time: f64,
    /// The percentiles that lie in the bin.
    pub marks: String,
}

/// The least length of each bin, from the one that holds `least` to the one that holds `most`.
fn edges(least: u64, most: u64, fineness: u32) -> Vec<u64> {
    let edge = |step: u32| {
        let within = (f64::from(step % fineness) / f64::from(fineness)).exp2();
        ((1u64 << (step / fineness)) as f64 * within).ceil() as u64
    };
    let edges = [0].into_iter().chain((0..u64::BITS * fineness).map(edge));
    let mut edges: Vec<_> = edges.take_while(|&edge| edge <= most).collect();
    edges.dedup();
    edges.split_off(edges.partition_point(|&edge| edge <= least) - 1)
}

/// The bins from the shortest length to the longest, empty ones included.
pub fn bins(cycles: &Distribution) -> Vec<Bin> {
    let buckets: Vec<_> = cycles.buckets().collect();
    let Some((&(least, _), &(most, _))) = buckets.first().zip(buckets.last()) else {
        return Vec::new();
    };
    let mut starts = Vec::new();
    for fineness in FINENESSES {
        if starts.len() < LEAST_BINS {
            starts = edges(least, most, fineness);
        }
    }
    let ends = starts.iter().skip(1).map(|next| next - 1).chain([most]);
    let empty = |(&start, end)| Bin { lengths: start..=end, count: 0, total: 0 };
    let mut bins: Vec<_> = starts.iter().zip(ends).map(empty).collect();
    for (length, count) in buckets {
        let bin = &mut bins[starts.partition_point(|&start| start <= length) - 1];
        bin.count += count;
        bin.total = bin.total.saturating_add(length.saturating_mul(count));
    }
    bins
}

/// Whether a row's waits have more than one length.
pub fn is_worth_drawing(row: &Row) -> bool {
    row.cycles.buckets().nth(1).is_some()
}

pub fn bars(cycles: &Distribution, hertz: Option<u64>) -> Vec<Bar> {
    let bins = bins(cycles);
    let most_count = bins.iter().map(|bin| bin.count).max().unwrap_or(0);
    let most_total = bins.iter().map(|bin| bin.total).max().unwrap_or(0);
    let whole = bins.iter().map(|bin| bin.total).fold(0, u64::saturating_add);
    let marks = MARKS.map(|(name, percent)| (name, cycles.percentile(percent).unwrap_or(0)));
    let bar = |run: &[Bin]| {
        let Bin { ref lengths, count, total } = run[0];
        let marks = marks.iter().filter(|(_, length)| lengths.contains(length));
        let unless_empty = |text: String| if count == 0 { String::new() } else { text };
        let is_elided = run.len() > 1;
        let start = *lengths.start();
        Bar {
            cycles: if is_elided { "⋮".into() } else { range(lengths) },
            time: figures::time(start, hertz).map(|it| if is_elided { String::new() } else { it }),
            count: unless_empty(grouped(count)),
            share: unless_empty(format!("{:.0}%", 100.0 * figures::fraction(total, whole))),
            by_count: figures::fraction(count, most_count),
            by_time: figures::fraction(total, most_total),
            marks: marks.map(|&(name, _)| name).collect::<Vec<_>>().join(" "),
        }
    };
    bins.chunk_by(|one, next| one.count == 0 && next.count == 0).map(bar).collect()
}

fn range(range: &RangeInclusive<u64>) -> String {
    match (*range.start(), *range.end()) {
        (start, end) if start == end => grouped(start),
        (start, end) => format!("{}–{}", grouped(start), grouped(end)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edges_grow_by_one_factor_and_hold_both_ends() {
        assert_eq!(edges(0, 9, 1), [0, 1, 2, 4, 8]);
        assert_eq!(edges(600, 1100, 4), [512, 609, 725, 862, 1024]);
        assert_eq!(edges(3, 4, 16), [3, 4]);
        assert_eq!(edges(u64::MAX, u64::MAX, 1), [1 << 63]);
    }
}
