//! Finds the recorded accesses that share a byte with a given one.
//!
//! Extents lie in buckets by address, in three tiers by length, so that an extent takes few buckets
//! and a bucket holds few extents that do not overlap it.

use trace_formats::Lanes;

use super::access::PreparedAccess;

/// The bytes in a bucket of each tier.
const NARROW: u32 = 16;
const WIDE: u32 = 128;
const HUGE: u32 = 1 << 16;
/// The longest extent of the wide tier.
const LONGEST_WIDE: u32 = 1 << 15;
/// Buckets wrap around after this many, so that a large memory costs no more than a small one.
const BUCKETS: usize = 1 << 14;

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

/// The access's segments, with those merged that no rule tells apart.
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
    let entries = |extent: &Extent| match extent.bucket_bytes() {
        NARROW => 1,
        bytes => extent.buckets(bytes).len(),
    };
    extents.iter().map(entries).sum()
}

impl Extent {
    /// The size of the buckets of its tier.
    fn bucket_bytes(&self) -> u32 {
        match self.end - self.start {
            length if length <= NARROW => NARROW,
            length if length <= LONGEST_WIDE => WIDE,
            _ => HUGE,
        }
    }

    fn buckets(&self, bytes: u32) -> std::ops::Range<usize> {
        (self.start / bytes) as usize..self.end.div_ceil(bytes) as usize
    }
}

/// Extents by address, in buckets of `BYTES`.
#[derive(Debug, Default)]
struct Buckets<const BYTES: u32>(Vec<Vec<(Extent, MemberId)>>);

impl<const BYTES: u32> Buckets<BYTES> {
    fn insert(&mut self, extent: &Extent, id: MemberId) {
        debug_assert!(extent.buckets(BYTES).len() <= BUCKETS, "an extent never wraps onto itself");
        self.0.resize_with(self.0.len().max(extent.buckets(BYTES).end.min(BUCKETS)), Vec::new);
        extent.buckets(BYTES).for_each(|number| self.0[number % BUCKETS].push((*extent, id)));
    }

    fn remove(&mut self, extent: &Extent, id: MemberId) {
        for number in extent.buckets(BYTES) {
            self.0[number % BUCKETS].retain(|(_, known)| *known != id);
        }
    }

    fn clear(&mut self) {
        self.0.iter_mut().for_each(Vec::clear);
    }

    #[inline]
    fn overlaps(&self, extents: &[Extent], visit: &mut impl FnMut(MemberId, u64, u64)) {
        if self.0.is_empty() {
            return;
        }
        for ours in extents {
            let numbers = ours.buckets(BYTES);
            for number in numbers.start..numbers.end.min(numbers.start + BUCKETS) {
                let bucket = number % BUCKETS;
                for (theirs, id) in self.0.get(bucket).map_or(&[][..], Vec::as_slice) {
                    // An overlap that spans buckets is reported in its first alone.
                    let start = ours.start.max(theirs.start);
                    if start < ours.end.min(theirs.end)
                        && (start / BYTES) as usize % BUCKETS == bucket
                    {
                        visit(*id, theirs.lanes, ours.lanes);
                    }
                }
            }
        }
    }
}

#[derive(Debug, Default)]
struct Tiers {
    narrow: Buckets<NARROW>,
    wide: Buckets<WIDE>,
    huge: Buckets<HUGE>,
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
            tiers.narrow.clear();
            tiers.wide.clear();
            tiers.huge.clear();
        }
    }

    pub fn insert(&mut self, prepared: &PreparedAccess, extents: &[Extent], id: MemberId) {
        let memory = prepared.access.memory.index();
        self.memories.resize_with(self.memories.len().max(memory + 1), Default::default);
        let tiers = &mut self.memories[memory][usize::from(prepared.writes())];
        for extent in extents {
            match extent.bucket_bytes() {
                NARROW => tiers.narrow.insert(extent, id),
                WIDE => tiers.wide.insert(extent, id),
                _ => tiers.huge.insert(extent, id),
            }
        }
    }

    pub fn remove(&mut self, prepared: &PreparedAccess, extents: &[Extent], id: MemberId) {
        let tiers =
            &mut self.memories[prepared.access.memory.index()][usize::from(prepared.writes())];
        for extent in extents {
            match extent.bucket_bytes() {
                NARROW => tiers.narrow.remove(extent, id),
                WIDE => tiers.wide.remove(extent, id),
                _ => tiers.huge.remove(extent, id),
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
            tiers.huge.overlaps(extents, &mut visit);
        }
    }
}
