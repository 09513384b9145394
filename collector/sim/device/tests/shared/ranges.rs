//! Expected footprints, for the tests of each simulator's families of instructions.

use std::ops::Range;

/// The bytes that pieces, each a start and a length, cover: sorted, and joined where they touch.
pub fn merged(pieces: impl IntoIterator<Item = (u32, u32)>) -> Vec<Range<u32>> {
    let mut pieces: Vec<_> = pieces.into_iter().collect();
    pieces.sort_unstable();
    let mut ranges: Vec<Range<u32>> = Vec::new();
    for (start, bytes) in pieces {
        match ranges.last_mut() {
            Some(last) if start <= last.end => last.end = last.end.max(start + bytes),
            _ => ranges.push(start..start + bytes),
        }
    }
    ranges
}

/// `count` pieces of `bytes` bytes, `stride` apart.
pub fn strided(start: u32, count: u32, stride: u32, bytes: u32) -> Vec<Range<u32>> {
    merged((0..count).map(|index| (start + index * stride, bytes)))
}
