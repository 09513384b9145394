//! The shared memory that a matrix descriptor of `wgmma` or `tcgen05` stands for.

use std::ops::Range;

use super::{Swizzle, merge_chunks};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Descriptor {
    start: u32,
    leading: u32,
    stride: u32,
    swizzle: Swizzle,
    /// `leading` is the address at which a row goes on after 128 bytes.
    leading_is_address: bool,
}

/// The part of a matrix that one operation reads.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    /// The rows of `A` or the columns of `B`.
    pub rows: Range<u32>,
    /// The bytes of one of them.
    pub depth_bytes: u32,
    /// For an MN-major matrix, the size of an element.
    pub transposed: Option<u32>,
}

impl Descriptor {
    pub fn wgmma(bits: u64) -> Self {
        Self::new(bits, Swizzle::new([16, 128, 64, 32][(bits >> 62) as usize]))
    }

    pub fn tcgen05(bits: u64) -> Self {
        let swizzle = match bits >> 61 {
            1 => Swizzle { atom: 32, ..Swizzle::new(128) },
            mode => Swizzle::new([16, 128, 64, 32][mode as usize / 2]),
        };
        Self { leading_is_address: bits >> 52 & 1 == 1, ..Self::new(bits, swizzle) }
    }

    fn new(bits: u64, swizzle: Swizzle) -> Self {
        let [start, leading, stride] =
            [0, 16, 32].map(|shift| (bits >> shift & 0x3fff) as u32 * 16);
        let swizzle = Swizzle { first_row: (bits >> 49 & 7) as u32, ..swizzle };
        Self { start, leading, stride, swizzle, leading_is_address: false }
    }

    pub fn ranges(&self, shape: &Shape) -> Vec<Range<u32>> {
        let mut chunks = Vec::new();
        self.for_each_chunk(shape, |_, _, address| chunks.push(address));
        merge_chunks(chunks)
    }

    /// Calls `visit` for each 16 bytes, with the row and the depth in bytes of their first element,
    /// and their address.
    #[inline]
    pub fn for_each_chunk(&self, shape: &Shape, mut visit: impl FnMut(u32, u32, u32)) {
        if let Some(size) = shape.transposed {
            for across in (shape.rows.start * size..shape.rows.end * size).step_by(16) {
                for k in 0..shape.depth_bytes / size {
                    visit(across / size, k * size, self.swizzle.apply(self.mn_major(across, k)));
                }
            }
        } else {
            for row in shape.rows.clone() {
                for along in (0..shape.depth_bytes).step_by(16) {
                    visit(row, along, self.swizzle.apply(self.k_major(row, along)));
                }
            }
        }
    }

    /// The unswizzled address of byte `along` of a row.
    #[inline]
    fn k_major(&self, row: u32, along: u32) -> u32 {
        let width = self.swizzle.width;
        let row_offset = row / 8 * self.stride + row % 8 * width;
        match (self.start % 128 + along).checked_sub(128) {
            Some(past) if self.leading_is_address => self.leading + row_offset + past,
            _ => {
                let (spans, within) = divide(along, width);
                self.start + row_offset + spans * self.leading + within
            }
        }
    }

    /// The unswizzled address of byte `across` of the elements at depth `k`.
    #[inline]
    fn mn_major(&self, across: u32, k: u32) -> u32 {
        let Swizzle { width, atom, .. } = self.swizzle;
        let (across_step, k_step) =
            if width == 16 { (self.stride, self.leading) } else { (self.leading, self.stride) };
        let (spans, within) = divide(across, width);
        let (atoms, row) = divide(k, divide(128, atom).0);
        self.start + spans * across_step + within + atoms * k_step + row * width
    }
}

/// The quotient and the remainder by a power of two.
#[inline]
fn divide(number: u32, by: u32) -> (u32, u32) {
    debug_assert!(by.is_power_of_two());
    (number >> by.trailing_zeros(), number & (by - 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn descriptor(start: u64, leading: u64, stride: u64, mode: u64) -> Descriptor {
        Descriptor::wgmma((start / 16) | (leading / 16) << 16 | (stride / 16) << 32 | mode << 62)
    }

    fn whole(descriptors: impl Iterator<Item = Descriptor>, shape: &Shape) -> Vec<(u32, u32)> {
        let chunks: Vec<_> =
            descriptors.flat_map(|d| d.ranges(shape)).flat_map(|range| range.step_by(16)).collect();
        let ranges = merge_chunks(chunks.clone());
        assert_eq!(
            ranges.iter().map(Range::len).sum::<usize>(),
            16 * chunks.len(),
            "steps overlap"
        );
        ranges.into_iter().map(|range| (range.start, range.end)).collect()
    }

    #[test]
    fn the_steps_of_a_k_major_tile_cover_it_once() {
        let shape = Shape { rows: 0..64, depth_bytes: 32, transposed: None };
        for (mode, width) in [(1, 128), (2, 64), (3, 32)] {
            let steps =
                (0..width / 32).map(|step| descriptor(1024 + 32 * step, 16, 8 * width, mode));
            assert_eq!(whole(steps, &shape), [(1024, 1024 + 64 * width as u32)]);
        }
        assert_eq!(whole([descriptor(0, 128, 256, 0)].into_iter(), &shape), [(0, 2048)]);
    }

    #[test]
    fn the_steps_of_an_mn_major_tile_cover_it_once() {
        let shape = Shape { rows: 0..128, depth_bytes: 32, transposed: Some(2) };
        assert_eq!(
            whole((0..4).map(|step| descriptor(2048 * step, 8192, 1024, 1)), &shape),
            [(0, 16384)]
        );
    }

    #[test]
    fn a_swizzle_moves_each_row_by_its_number() {
        let shape = Shape { rows: 2..4, depth_bytes: 32, transposed: None };
        assert_eq!(descriptor(0, 16, 1024, 1).ranges(&shape), [288..320, 416..448]);
    }
}
