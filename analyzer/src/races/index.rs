//! Finds the recorded letters that share a byte with a given one.

use trace_formats::Lanes;

use super::letter::Letter;

const BUCKET_BYTES: u32 = 64;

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
pub fn extents(letter: &Letter, independent: bool) -> Vec<Extent> {
    let mut extents: Vec<Extent> = Vec::new();
    for piece in &letter.pieces {
        let lanes = if independent { Lanes::only(piece.lane).0 } else { 1 };
        match extents.last_mut() {
            Some(last) if (last.start, last.end) == (piece.start, piece.end) => last.lanes |= lanes,
            Some(last) if last.lanes == lanes && piece.start <= last.end => {
                last.end = last.end.max(piece.end)
            }
            _ => extents.push(Extent { start: piece.start, end: piece.end, lanes }),
        }
    }
    extents
}

/// How many entries the extents take in an index.
pub fn weight(extents: &[Extent]) -> usize {
    extents.iter().map(|extent| extent.buckets().len()).sum()
}

impl Extent {
    fn buckets(&self) -> std::ops::Range<usize> {
        (self.start / BUCKET_BYTES) as usize..self.end.div_ceil(BUCKET_BYTES) as usize
    }
}

type Buckets = Vec<Vec<(Extent, MemberId)>>;

/// Extents by memory and address. Reads and writes lie apart, since reads need not meet each other.
#[derive(Debug, Default)]
pub struct Index {
    /// For each memory, its reads and its writes.
    memories: Vec<[Buckets; 2]>,
}

impl Index {
    pub fn clear(&mut self) {
        self.memories.iter_mut().flatten().flatten().for_each(Vec::clear);
    }

    pub fn insert(&mut self, letter: &Letter, extents: &[Extent], id: MemberId) {
        let memory = letter.access.memory.index();
        self.memories.resize_with(self.memories.len().max(memory + 1), Default::default);
        let buckets = &mut self.memories[memory][usize::from(letter.writes())];
        for extent in extents {
            buckets.resize_with(buckets.len().max(extent.buckets().end), Vec::new);
            buckets[extent.buckets()].iter_mut().for_each(|bucket| bucket.push((*extent, id)));
        }
    }

    /// Calls `visit` with each overlap in which one side writes: the other member, its lanes and ours.
    #[inline]
    pub fn overlaps(&self, letter: &Letter, extents: &[Extent], mut visit: impl FnMut(MemberId, u64, u64)) {
        let Some(sides) = self.memories.get(letter.access.memory.index()) else { return };
        for buckets in &sides[usize::from(!letter.writes())..] {
            for ours in extents {
                for (number, bucket) in
                    ours.buckets().map_while(|number| Some((number, buckets.get(number)?)))
                {
                    for (theirs, id) in bucket {
                        // An overlap that spans buckets is reported in its first alone.
                        let start = ours.start.max(theirs.start);
                        if start < ours.end.min(theirs.end) && (start / BUCKET_BYTES) as usize == number {
                            visit(*id, theirs.lanes, ours.lanes);
                        }
                    }
                }
            }
        }
    }
}
