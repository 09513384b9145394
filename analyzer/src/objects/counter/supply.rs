//! The posts, or the gets, of one counter, with their clocks: the counting rule.
//!
//! A wait that needs a total of k follows the operation that reaches k and no later one. With
//! several suppliers any k will do, so it follows only what all such choices follow: for each
//! component, the k-th smallest clock among the operations that are not ordered after the wait.
//! This is the safe order of Helmbold, McDowell and Wang, "Determining Possible Event Orders by
//! Analyzing Sequential Traces" (1993). It can miss order, and never adds any.
//!
//! Some of those operations lie later in the replay. They are taken from the [`CounterHistory`] of
//! the previous replay, and replays are repeated until it stays the same. Clocks only shrink on the
//! way. Any fixed point is sound, by induction over a real execution, and starting from above finds
//! the greatest.

use std::collections::VecDeque;

use trace_formats::AgentId;

use crate::clocks::{Clock, Component, HappensBefore};
use crate::draft::Point;

/// How many consumed operations are kept, and how many at most. If one that is gone is needed after
/// all, the replay is repeated with a history.
const CONSUMED_KEPT: usize = 8;
const MOST_KEPT: usize = 1 << 16;
/// How many of the newest operations are looked at before a search by halves.
const RECENT: usize = 4;
/// The most operations of one agent that a history holds.
const MOST_IN_HISTORY: usize = 1 << 18;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub point: Point,
    pub amount: i64,
    /// Its agent's total, this one included.
    pub total: i64,
    pub clock: Clock,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Supplier {
    pub agent: AgentId,
    /// The position of its first operation, which may have been dropped.
    first: u32,
    /// Never empty.
    pub entries: VecDeque<Entry>,
}

/// The operations in one direction since an initialisation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Supply {
    pub suppliers: Vec<Supplier>,
}

/// Every operation on a counter with several suppliers, for each initialisation and direction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CounterHistory {
    pub(super) lifetimes: Vec<[Supply; 2]>,
}

/// An operation that was needed has been dropped.
#[derive(Debug)]
pub struct Forgotten;

impl Supplier {
    pub fn last(&self) -> &Entry {
        debug_assert!(!self.entries.is_empty());
        &self.entries[self.entries.len() - 1]
    }

    /// How many of the entries come before a point with this progress.
    #[inline]
    fn count_before(&self, progress: &[u32]) -> usize {
        let known = progress[self.agent.index()];
        // It is nearly always all but the last few.
        let recent =
            self.entries.iter().rev().take(RECENT).position(|entry| entry.point.position < known);
        match recent {
            Some(later) => self.entries.len() - later,
            None => self.entries.partition_point(|entry| entry.point.position < known),
        }
    }

    #[inline]
    fn total_of(&self, count: usize) -> i64 {
        count.checked_sub(1).map_or(0, |last| self.entries[last].total)
    }

    /// How many of the entries are not ordered after `point`.
    fn count_not_after(&self, point: Point, clocks: &HappensBefore) -> usize {
        self.entries.partition_point(|entry| !point.precedes(clocks.progress_in(&entry.clock)))
    }
}

impl Supply {
    /// Appends an operation, whose clock `fill` writes. What lies well below `consumed` is dropped.
    #[inline]
    pub fn push(
        &mut self,
        point: Point,
        amount: i64,
        consumed: Option<i64>,
        fill: impl FnOnce(&mut Clock),
    ) {
        let index = self
            .suppliers
            .iter()
            .position(|supplier| supplier.agent == point.agent)
            .unwrap_or_else(|| {
                self.suppliers.push(Supplier {
                    agent: point.agent,
                    first: point.position,
                    entries: VecDeque::new(),
                });
                self.suppliers.len() - 1
            });
        let entries = &mut self.suppliers[index].entries;
        debug_assert!(entries.back().is_none_or(|last| last.point.position < point.position));
        let total = entries.back().map_or(0, |last| last.total) + amount;
        let is_full = match consumed {
            Some(consumed) => {
                entries.len() >= MOST_KEPT
                    || entries.get(CONSUMED_KEPT).is_some_and(|entry| entry.total <= consumed)
            }
            None => entries.len() >= MOST_IN_HISTORY,
        };
        let mut clock = is_full
            .then(|| entries.pop_front())
            .flatten()
            .map(|oldest| oldest.clock)
            .unwrap_or_default();
        clock.clear();
        fill(&mut clock);
        entries.push_back(Entry { point, amount, total, clock });
    }

    pub fn is_whole(&self) -> bool {
        self.suppliers
            .iter()
            .all(|supplier| supplier.entries[0].total == supplier.entries[0].amount)
    }

    /// The total that comes before a point with this progress in every schedule.
    #[inline]
    pub fn total_before(&self, progress: &[u32]) -> Result<i64, Forgotten> {
        let mut total = 0;
        for supplier in &self.suppliers {
            match supplier.count_before(progress) {
                0 if supplier.first < progress[supplier.agent.index()] => return Err(Forgotten),
                count => total += supplier.total_of(count),
            }
        }
        Ok(total)
    }

    /// The total of other agents that can come before `point` in some schedule.
    pub fn others_not_after(&self, point: Point, clocks: &HappensBefore) -> i64 {
        let others = self.suppliers.iter().filter(|supplier| supplier.agent != point.agent);
        others.map(|supplier| supplier.total_of(supplier.count_not_after(point, clocks))).sum()
    }

    #[inline]
    pub fn total_of(&self, agent: AgentId) -> i64 {
        self.suppliers
            .iter()
            .find(|supplier| supplier.agent == agent)
            .map_or(0, |supplier| supplier.last().total)
    }

    /// Each agent's last operation.
    pub fn latest(&self) -> impl Iterator<Item = Point> {
        self.suppliers.iter().map(|supplier| supplier.last().point)
    }

    /// With one supplier: the operation that brings the total to `needed`, or else the last one.
    #[inline]
    pub fn reaching(&self, needed: i64) -> Result<Option<&Entry>, Forgotten> {
        let Some(Supplier { entries, .. }) = self.suppliers.first().filter(|_| needed > 0) else {
            return Ok(None);
        };
        let recent =
            entries.iter().rev().take(RECENT).find(|entry| entry.total - entry.amount < needed);
        let entry = recent.unwrap_or_else(|| {
            &entries[entries.partition_point(|entry| entry.total < needed).min(entries.len() - 1)]
        });
        if entry.total - entry.amount < needed { Ok(Some(entry)) } else { Err(Forgotten) }
    }

    /// With several: what every way to reach `needed` has in common. `future` is this supply's
    /// history.
    pub fn common_to(
        &self,
        needed: i64,
        wait: Point,
        future: Option<&Self>,
        clocks: &HappensBefore,
    ) -> Clock {
        let progress = clocks.progress(wait.agent);
        let missing = needed - self.total_before(progress).unwrap_or(0);
        if missing <= 0 {
            return Clock::default();
        }
        let mut candidates: Vec<&Entry> = Vec::new();
        for supplier in
            future.unwrap_or(self).suppliers.iter().filter(|supplier| supplier.agent != wait.agent)
        {
            let replayed = self
                .suppliers
                .iter()
                .find(|known| known.agent == supplier.agent)
                .map(|known| &known.entries);
            let from = supplier.count_before(progress);
            let to = supplier.count_not_after(wait, clocks);
            let entries = (from..to).map(|index| {
                replayed.and_then(|entries| entries.get(index)).unwrap_or(&supplier.entries[index])
            });
            candidates.extend(entries.take_while(|entry| {
                entry.total - entry.amount - supplier.total_of(from) < missing
            }));
        }
        let mut column = Vec::new();
        let smallest = |component| {
            column.clear();
            column.extend(candidates.iter().map(|entry| {
                (entry.clock.get(&clocks.layout, Component(component)), entry.amount)
            }));
            column.sort_unstable();
            let mut total = 0;
            column
                .iter()
                .find(|(_, amount)| {
                    total += amount;
                    total >= missing
                })
                .map_or(0, |(value, _)| *value)
        };
        (0..clocks.layout.width() as u32).map(smallest).collect()
    }
}
