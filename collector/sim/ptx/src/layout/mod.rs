//! Where things lie: the address map, and the bytes that descriptors and tensor maps stand for.

pub(crate) mod address;
pub(crate) mod descriptor;
pub(crate) mod fragment;
pub(crate) mod tensor_map;
pub(crate) mod tensor_memory;

use std::ops::Range;

/// Sorts 16-byte chunks, given by their addresses, into the fewest ranges.
pub(crate) fn merge_chunks(mut chunks: Vec<u32>) -> Vec<Range<u32>> {
    chunks.sort_unstable();
    let mut ranges: Vec<Range<u32>> = Vec::new();
    for chunk in chunks {
        match ranges.last_mut() {
            Some(last) if last.end >= chunk => last.end = chunk.saturating_add(16),
            _ => ranges.push(chunk..chunk.saturating_add(16)),
        }
    }
    ranges
}

/// A permutation of the chunks within each 128 bytes of shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Swizzle {
    /// 32, 64 or 128; 16 for none.
    pub width: u32,
    /// The bytes that stay together: 16, 32 or 64.
    pub atom: u32,
    /// The row of 128 bytes, modulo 8, at which the pattern starts.
    pub first_row: u32,
}

impl Swizzle {
    pub const fn new(width: u32) -> Self {
        Self { width, atom: 16, first_row: 0 }
    }

    #[inline]
    pub fn apply(self, address: u32) -> u32 {
        let row = (address >> 7).wrapping_sub(self.first_row);
        address ^ (row.wrapping_mul(self.atom) & (self.width - 1))
    }
}
