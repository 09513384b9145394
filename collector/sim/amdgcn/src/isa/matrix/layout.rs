//! Which lane holds each element of a matrix instruction's operands, and as which of its items.
//!
//! The sources are "General input layout" and "General output layout" in the CDNA guides, and the
//! WMMA sections of those for RDNA. The scaled and the wider sparse forms of gfx950 and gfx1250 lie
//! as in AMD's emulator, rocjitsu. Where only the order of a sum depends on a choice, A and B just
//! make the same one.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Cdna,
    /// Every 16 lanes hold all of A and B, and each result has a register to itself.
    Rdna3,
    /// Also that of gfx1250.
    Rdna4,
}

/// One instruction makes `blocks` square products.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub layout: Layout,
    pub lanes: usize,
    pub blocks: usize,
    pub side: usize,
}

/// How A or B lies along the dimension that is summed.
#[derive(Clone, Copy, Debug)]
pub struct Depth {
    /// The elements that are stored.
    pub count: usize,
    /// So many neighbours lie in one lane.
    pub run: usize,
}

/// A lane, and the number of an element among those that it holds.
pub type Cell = (usize, usize);

impl Shape {
    /// How many lanes share one row of A or one column of B.
    pub fn sharers(&self) -> usize {
        if self.layout == Layout::Rdna3 { 1 } else { self.lanes / (self.side * self.blocks) }
    }

    /// In wave64, RDNA4 gives the upper 32 lanes the second half of what each lower one would hold.
    fn ordered(&self, part: usize, parts: usize) -> usize {
        if self.layout == Layout::Rdna4 && parts == 4 { [0, 2, 1, 3][part] } else { part }
    }

    /// Of element `k` in a row of A or a column of B.
    #[inline]
    pub fn input(&self, depth: Depth, block: usize, row: usize, k: usize) -> Cell {
        let (part, sharers) = (k / depth.run, self.sharers());
        let sharer = self.ordered(part % sharers, sharers.min(depth.count / depth.run));
        let item = part / sharers * depth.run + k % depth.run;
        (row + self.side * (block + self.blocks * sharer), item)
    }

    /// Of an element of C or D, which has 64 bits if it `is_wide`.
    #[inline]
    pub fn output(&self, is_wide: bool, block: usize, row: usize, column: usize) -> Cell {
        let Self { side, lanes, .. } = *self;
        let sharers = lanes / side;
        match self.layout {
            Layout::Rdna3 => (column + side * (row % sharers), row / sharers),
            Layout::Rdna4 => {
                let run = side / sharers;
                (column + side * self.ordered(row / run, sharers), row % run)
            }
            Layout::Cdna => {
                let run = if is_wide { 1 } else { 4 };
                let blocks_abreast = lanes.div_ceil(side * side / run);
                let sharer = block % blocks_abreast + row / run % sharers * blocks_abreast;
                let item = block * (side * side / lanes) + row / (run * sharers) * run + row % run;
                (column + side * sharer, item)
            }
        }
    }
}

/// The lane whose B an MFMA reads in place of `lane`'s, under the modifier `blgp`.
pub fn permuted(lane: usize, pattern: usize) -> usize {
    match pattern {
        0 => lane,
        1 | 2 => lane % 32 + 32 * (pattern - 1),
        3 => (lane + 16) % 64,
        _ => lane % 16 + 16 * (pattern % 4),
    }
}
