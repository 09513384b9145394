//! One instruction's touch of global memory, as a simulator reports it.

use std::ops::Range;

use trace_formats::AgentId;

use crate::{ones, vectorised};

/// One instruction's touch of global memory.
#[derive(Clone, Copy, Debug)]
pub struct GlobalAccess<'a> {
    /// The instruction, by any number that is its own.
    pub instruction: u32,
    /// Its line in the kernel's file.
    pub line: u32,
    /// The warp or wave.
    pub agent: AgentId,
    /// The lanes that are known to run it, at known addresses.
    pub lanes: u64,
    /// Its bytes.
    pub extent: Extent<'a>,
    /// What it does to them.
    pub operation: Operation,
    /// It is an atomic, or a load that goes past the caches, and what it reads may steer the kernel
    /// or choose an address. A word that is observed and written is a flag.
    pub observes: bool,
    /// Even an access by the same thread can race with it: it is asynchronous, or not coherent.
    pub is_detached: bool,
    /// It is a poll that reads what it read last time, and its agent has done nothing since.
    pub is_futile: bool,
}

/// The bytes of an access.
#[derive(Clone, Copy, Debug)]
pub enum Extent<'a> {
    /// Each lane touches `bytes` bytes at its own address.
    Lanes {
        /// By lane.
        addresses: &'a [u64],
        /// At least 1.
        bytes: u32,
    },
    /// The first lane touches all of these, for the others too.
    Rows(&'a [Rows]),
}

/// Evenly spaced rows of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rows {
    /// The address of the first.
    pub start: u64,
    /// The length of each; at least 1.
    pub bytes: u32,
    /// From the start of one to that of the next.
    pub stride: i64,
    /// How many there are; at least 1.
    pub count: u32,
}

/// What an access does to its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// It reads them.
    Load,
    /// It reads them, and the simulator knows that nothing in the launch writes their buffer.
    LoadOfInput,
    /// It writes them.
    Store,
    /// It reads and writes them at once.
    Update {
        /// The lanes that wrote, which those whose comparison failed did not.
        writers: u64,
        /// Its scope covers the whole device, so that it races with no other such update.
        is_device_wide: bool,
        /// What it writes does not depend on what it reads.
        overwrites: bool,
    },
}

impl Operation {
    /// Whether it may change memory.
    pub fn writes(self) -> bool {
        matches!(self, Self::Store | Self::Update { .. })
    }
}

impl Rows {
    /// One row.
    #[inline]
    pub fn one(start: u64, bytes: u32) -> Self {
        Self { start, bytes, stride: 0, count: 1 }
    }

    /// The addresses of the row at `index`.
    #[inline]
    pub(crate) fn row(self, index: u32) -> Range<u64> {
        let start = self.start.wrapping_add_signed(self.stride.wrapping_mul(index.into()));
        start..start.saturating_add(self.bytes.into())
    }

    /// The addresses of each row.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Range<u64>> {
        (0..self.count).map(move |index| self.row(index))
    }

    /// From its lowest byte to its highest.
    #[inline]
    pub(crate) fn hull(self) -> Range<u64> {
        let first = self.row(0);
        let last = self.row(self.count - 1);
        first.start.min(last.start)..first.end.max(last.end)
    }
}

impl GlobalAccess<'_> {
    /// The lanes that write.
    pub(crate) fn writers(&self) -> u64 {
        match self.operation {
            Operation::Load | Operation::LoadOfInput => 0,
            Operation::Store => self.lanes,
            Operation::Update { writers, .. } => self.lanes & writers,
        }
    }

    /// Calls `visit` with each lane and each range of its bytes.
    pub(crate) fn for_each_span(&self, mut visit: impl FnMut(usize, Range<u64>)) {
        match self.extent {
            Extent::Lanes { addresses, bytes } => {
                for lane in ones(self.lanes) {
                    visit(lane, Rows::one(addresses[lane], bytes).row(0));
                }
            }
            Extent::Rows(all) => {
                let lane = self.lanes.trailing_zeros() as usize;
                all.iter().flat_map(|rows| rows.iter()).for_each(|row| visit(lane, row));
            }
        }
    }

    /// Its bytes as few rows.
    #[inline]
    pub(crate) fn coalesced(&self) -> Coalesced<'_> {
        match self.extent {
            Extent::Lanes { addresses, bytes } => {
                Coalesced::Lanes(LaneRows::new(self.lanes, addresses, bytes))
            }
            Extent::Rows(all) => Coalesced::Rows(all),
        }
    }

    /// From its lowest byte to its highest.
    pub(crate) fn hull(&self) -> Range<u64> {
        self.coalesced().hull()
    }
}

/// The bytes of an access, with those of adjoining lanes as one row.
pub(crate) enum Coalesced<'a> {
    Lanes(LaneRows<'a>),
    Rows(&'a [Rows]),
}

impl Coalesced<'_> {
    /// From the lowest byte to the highest.
    #[inline]
    pub fn hull(&self) -> Range<u64> {
        let mut hull = Range { start: u64::MAX, end: 0 };
        let widen = |more: Range<u64>| hull = hull.start.min(more.start)..hull.end.max(more.end);
        match self {
            Self::Lanes(rows) => rows.distinct().for_each(widen),
            Self::Rows(all) => all.iter().map(|rows| rows.hull()).for_each(widen),
        }
        hull
    }
}

/// The longest rows in which one lane's bytes follow the last lane's.
pub(crate) struct LaneRows<'a> {
    addresses: &'a [u64],
    bytes: u32,
    /// The first lane of each row.
    starts: u64,
    /// The lanes whose next goes on where they end.
    goes_on: u64,
    /// The lanes that have the address of the one before.
    repeats: u64,
}

impl<'a> LaneRows<'a> {
    #[inline(always)]
    pub fn new(lanes: u64, addresses: &'a [u64], bytes: u32) -> Self {
        let [adjoins, equals] = vectorised(
            #[inline(always)]
            || match addresses.len() {
                // With a constant length the loop becomes a few vector instructions.
                32 => compare_neighbours(&addresses[..32], bytes),
                64 => compare_neighbours(&addresses[..64], bytes),
                _ => compare_neighbours(addresses, bytes),
            },
        );
        let has_next = lanes & lanes >> 1;
        let goes_on = adjoins & has_next;
        let repeats = (equals & has_next) << 1;
        Self { addresses, bytes, starts: lanes & !(goes_on << 1), goes_on, repeats }
    }

    #[inline(always)]
    pub fn row(&self, first: usize) -> Rows {
        Rows::one(self.addresses[first], (1 + (self.goes_on >> first).trailing_ones()) * self.bytes)
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.starts.count_ones() as usize
    }

    /// Each row, with its first lane.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (usize, Rows)> {
        ones(self.starts).map(|first| (first, self.row(first)))
    }

    /// The bytes of each, but for lanes that only repeat the one before, as when all read one word.
    #[inline]
    pub fn distinct(&self) -> impl Iterator<Item = Range<u64>> {
        ones(self.distinct_starts()).map(|first| self.row(first).row(0))
    }

    /// The first lanes of those.
    #[inline(always)]
    pub fn distinct_starts(&self) -> u64 {
        self.starts & (!self.repeats | self.goes_on)
    }
}

/// The lanes whose next has an address `bytes` higher, and those whose next has the same.
#[inline(always)]
fn compare_neighbours(addresses: &[u64], bytes: u32) -> [u64; 2] {
    let mut masks = [0; 2];
    let mut compare = |lanes: Range<usize>| {
        for lane in lanes {
            let distance = addresses[lane + 1].wrapping_sub(addresses[lane]);
            masks[0] |= u64::from(distance == u64::from(bytes)) << lane;
            masks[1] |= u64::from(distance == 0) << lane;
        }
    };
    // There is one pair fewer than lanes. Two parts that overlap leave none over from a vector.
    let half = addresses.len() / 2;
    compare(0..half);
    compare(half.saturating_sub(1)..addresses.len().saturating_sub(1));
    masks
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn rows_hold_the_bytes_of_their_lanes(
            count in prop::sample::select(vec![1usize, 5, 32, 64]),
            steps in prop::collection::vec(prop::sample::select(vec![0, 0, 4, 4, 4, 2, -40]), 64),
            gaps: [u64; 3],
        ) {
            let lanes = !(gaps[0] & gaps[1] & gaps[2]) >> (64 - count);
            let walk = |address: &mut i64, step: &i64| {
                *address += step;
                Some(*address as u64)
            };
            let addresses = Vec::from_iter(steps[..count].iter().scan(1 << 20, walk));
            let rows = LaneRows::new(lanes, &addresses, 4);
            let plain = Vec::from_iter(ones(lanes).flat_map(|it| addresses[it]..addresses[it] + 4));
            prop_assert_eq!(&Vec::from_iter(rows.iter().flat_map(|(_, it)| it.row(0))), &plain);
            let distinct = BTreeSet::from_iter(rows.distinct().flatten());
            prop_assert_eq!(distinct, BTreeSet::from_iter(plain));
            let adjoin = |a: usize, b: usize| b == a + 1 && addresses[b] == addresses[a] + 4;
            let active = Vec::from_iter(ones(lanes));
            prop_assert_eq!(rows.iter().count(), active.chunk_by(|&a, &b| adjoin(a, b)).count());
        }
    }
}
