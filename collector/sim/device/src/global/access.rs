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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    pub fn iter(self) -> impl Iterator<Item = Range<u64>> {
        (0..self.count).map(move |index| self.row(index))
    }

    /// From its lowest byte to its highest.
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

    /// From its lowest byte to its highest.
    #[inline]
    pub(crate) fn hull(&self) -> Range<u64> {
        let widen =
            |(start, end): (u64, u64), more: Range<u64>| (start.min(more.start), end.max(more.end));
        let (start, end) = match self.extent {
            Extent::Lanes { addresses, bytes } => {
                let rows = adjoining_lanes(self.lanes, addresses, bytes);
                rows.map(|(_, row)| row.row(0)).fold((u64::MAX, 0), widen)
            }
            Extent::Rows(all) => all.iter().map(|rows| rows.hull()).fold((u64::MAX, 0), widen),
        };
        start..end
    }
}

/// Each longest row in which one lane's `bytes` follow the last lane's, with its first lane.
#[inline]
pub(crate) fn adjoining_lanes(
    lanes: u64,
    addresses: &[u64],
    bytes: u32,
) -> impl Iterator<Item = (usize, Rows)> {
    // Bit `lane` says whether the next lane goes on where that one ends.
    let adjoins = vectorised(
        #[inline(always)]
        || {
            let pairs = addresses.iter().zip(&addresses[1..]).enumerate();
            pairs.fold(0, |mask, (lane, (own, next))| {
                mask | u64::from(next.wrapping_sub(*own) == u64::from(bytes)) << lane
            })
        },
    );
    let goes_on = adjoins & lanes & lanes >> 1;
    ones(lanes & !(goes_on << 1)).map(move |first| {
        let count = 1 + (goes_on >> first).trailing_ones();
        (first, Rows::one(addresses[first], count * bytes))
    })
}
