//! Finds the recorded letters that share a byte with a given one.

use trace_formats::{Lanes, limits};

use super::access::PreparedAccess;

/// Extents of up to this many bytes lie in buckets of that size, and longer ones in wide buckets.
const NARROW: u32 = 16;
const WIDE: u32 = 128;
/// Narrow buckets wrap around after this many, so that a large memory costs no more than a small
/// one.
const NARROW_BUCKETS: usize = 1 << 14;

/// A member of a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemberId {
    pub pattern: u32,
    pub member: u32,
}

/// Bytes that each of some lanes touches whole. Lanes in lockstep count as lane 0.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    start: u32,
    end: u32,
    lanes: u64,
}

/// The letter's pieces, with those merged that no rule tells apart.
pub fn extents(prepared: &PreparedAccess, independent: bool) -> Vec<Extent> {
    let mut extents: Vec<Extent> = Vec::new();
    for segment in &prepared.segments {
        let lanes = if independent { Lanes::only(segment.lane).0 } else { 1 };
        match extents.last_mut() {
            Some(last) if (last.start, last.end) == (segment.start, segment.end) => {
                last.lanes |= lanes
            }
            Some(last) if last.lanes == lanes && segment.start <= last.end => {
                last.end = last.end.max(segment.end)
            }
            _ => extents.push(Extent { start: segment.start, end: segment.end, lanes }),
        }
    }
    extents
}

/// How many entries the extents take in an index.
pub fn weight(extents: &[Extent]) -> usize {
    extents
        .iter()
        .map(|extent| if extent.is_narrow() { 1 } else { extent.buckets(WIDE).len() })
        .sum()
}

impl Extent {
    fn is_narrow(&self) -> bool {
        self.end - self.start <= NARROW
    }

    fn buckets(&self, bytes: u32) -> std::ops::Range<usize> {
        (self.start / bytes) as usize..self.end.div_ceil(bytes) as usize
    }
}

/// Extents by address, in buckets of `BYTES` that wrap around after `COUNT`.
#[derive(Debug, Default)]
struct Buckets<const BYTES: u32, const COUNT: usize>(Vec<Vec<(Extent, MemberId)>>);

impl<const BYTES: u32, const COUNT: usize> Buckets<BYTES, COUNT> {
    fn insert(&mut self, extent: &Extent, id: MemberId) {
        self.0.resize_with(self.0.len().max(extent.buckets(BYTES).end.min(COUNT)), Vec::new);
        extent.buckets(BYTES).for_each(|number| self.0[number % COUNT].push((*extent, id)));
    }

    #[inline]
    fn overlaps(&self, extents: &[Extent], visit: &mut impl FnMut(MemberId, u64, u64)) {
        if self.0.is_empty() {
            return;
        }
        for ours in extents {
            for number in ours.buckets(BYTES) {
                for (theirs, id) in self.0.get(number % COUNT).map_or(&[][..], Vec::as_slice) {
                    // An overlap that spans buckets is reported in its first alone.
                    let start = ours.start.max(theirs.start);
                    if start < ours.end.min(theirs.end) && (start / BYTES) as usize == number {
                        visit(*id, theirs.lanes, ours.lanes);
                    }
                }
            }
        }
    }
}

#[derive(Debug, Default)]
struct Tiers {
    narrow: Buckets<NARROW, NARROW_BUCKETS>,
    wide: Buckets<WIDE, { (limits::MEMORY_BYTES / WIDE) as usize }>,
}

/// Extents by memory and address. Reads and writes lie apart, since reads need not meet each other.
#[derive(Debug, Default)]
pub struct Index {
    /// For each memory, its reads and its writes.
    memories: Vec<[Tiers; 2]>,
}

impl Index {
    pub fn clear(&mut self) {
        for tiers in self.memories.iter_mut().flatten() {
            tiers.narrow.0.iter_mut().chain(&mut tiers.wide.0).for_each(Vec::clear);
        }
    }

    pub fn insert(&mut self, prepared: &PreparedAccess, extents: &[Extent], id: MemberId) {
        let memory = prepared.access.memory.index();
        self.memories.resize_with(self.memories.len().max(memory + 1), Default::default);
        let tiers = &mut self.memories[memory][usize::from(prepared.writes())];
        for extent in extents {
            if extent.is_narrow() {
                tiers.narrow.insert(extent, id)
            } else {
                tiers.wide.insert(extent, id)
            }
        }
    }

    /// Calls `visit` with each overlap in which one side writes: the other member, its lanes and
    /// ours.
    #[inline]
    pub fn overlaps(
        &self,
        prepared: &PreparedAccess,
        extents: &[Extent],
        mut visit: impl FnMut(MemberId, u64, u64),
    ) {
        let Some(kinds) = self.memories.get(prepared.access.memory.index()) else { return };
        for tiers in &kinds[usize::from(!prepared.writes())..] {
            tiers.narrow.overlaps(extents, &mut visit);
            tiers.wide.overlaps(extents, &mut visit);
        }
    }
}
