//! Sets of addresses.

use std::ops::Range;

/// A set of addresses.
///
/// Invariant: its ranges rise, and no two of them touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ranges(Vec<Range<u64>>);

impl Ranges {
    /// Adds a range that starts no lower than any before it.
    pub fn push(&mut self, range: Range<u64>) {
        debug_assert!(self.0.last().is_none_or(|last| last.start <= range.start));
        match self.0.last_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => self.0.push(range),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().cloned()
    }

    /// Whether it holds any address of `range`.
    pub fn meets(&self, range: &Range<u64>) -> bool {
        let first = self.0.partition_point(|own| own.end <= range.start);
        self.0.get(first).is_some_and(|own| own.start < range.end)
    }
}

impl FromIterator<Range<u64>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut ranges = Vec::from_iter(ranges);
        ranges.sort_unstable_by_key(|range| range.start);
        let mut all = Self::default();
        ranges.into_iter().for_each(|range| all.push(range));
        all
    }
}
