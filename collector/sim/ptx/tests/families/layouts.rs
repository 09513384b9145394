//! Where the manual puts a matrix in shared memory: the swizzling modes (5.5.7) and the canonical
//! layouts (9.7.15.5.1.2, 9.7.16.3.3). These are expectations for other files, not tests.

use std::ops::Range;

use crate::harness::merged;

/// The widths of the swizzling modes, in bytes. 16 is no swizzle.
pub const WIDTHS: [u32; 4] = [16, 32, 64, 128];

/// Each line of 128 bytes permutes its 16-byte chunks by its number, in a pattern that repeats
/// after `width / 16` lines.
pub fn swizzle(address: u32, width: u32) -> u32 {
    let line = address / 128 % (width / 16);
    address ^ (16 * line)
}

/// The fields of a matrix descriptor, in bytes.
#[derive(Clone, Copy)]
pub struct Matrix {
    pub start: u32,
    pub leading: u32,
    pub stride: u32,
    pub width: u32,
}

impl Matrix {
    /// A matrix whose offsets leave gaps, so that a wrong use of either shows.
    pub fn spread(start: u32, width: u32) -> Self {
        Self { start, leading: 256, stride: 1024, width }
    }

    fn offsets(self) -> u64 {
        u64::from(self.start >> 4)
            | u64::from(self.leading >> 4) << 16
            | u64::from(self.stride >> 4) << 32
    }

    pub fn wgmma_descriptor(self) -> u64 {
        let mode = match self.width {
            128 => 1,
            64 => 2,
            32 => 3,
            _ => 0,
        };
        self.offsets() | mode << 62
    }

    pub fn tcgen05_descriptor(self) -> u64 {
        let mode = match self.width {
            128 => 2,
            64 => 4,
            32 => 6,
            _ => 0,
        };
        self.offsets() | 1 << 46 | mode << 61
    }

    fn chunks(self, offsets: impl Iterator<Item = u32>) -> Vec<Range<u32>> {
        merged(offsets.map(|offset| (swizzle(self.start + offset, self.width), 16)))
    }

    /// The bytes of `rows` of a K-major matrix that is `depth` bytes deep.
    pub fn k_major(self, rows: Range<u32>, depth: u32) -> Vec<Range<u32>> {
        let next_chunk = if self.width == 16 { self.leading } else { 16 };
        self.chunks(rows.flat_map(|row| {
            let row_start = row / 8 * self.stride + row % 8 * self.width;
            (0..depth / 16).map(move |chunk| row_start + chunk * next_chunk)
        }))
    }

    /// The bytes of `rows` of an MN-major matrix of 16-bit elements that is `depth` elements deep.
    pub fn mn_major(self, rows: Range<u32>, depth: u32) -> Vec<Range<u32>> {
        let (next_rows, next_columns) = match self.width {
            16 => (self.stride, self.leading),
            _ => (self.leading, self.stride),
        };
        self.chunks(rows.step_by(8).flat_map(|row| {
            let row_start = 2 * row / self.width * next_rows + 2 * row % self.width;
            (0..depth).map(move |k| row_start + k / 8 * next_columns + k % 8 * self.width)
        }))
    }
}

/// The bytes of two footprints together.
pub fn union(a: Vec<Range<u32>>, b: Vec<Range<u32>>) -> Vec<Range<u32>> {
    merged(a.into_iter().chain(b).map(|range| (range.start, range.end - range.start)))
}
