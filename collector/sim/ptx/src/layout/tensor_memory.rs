//! Tensor memory: 128 lanes, each a row of cells of 4 bytes.

use std::ops::Range;

const LANES: u32 = 128;

/// Its size. A cell's address is `4 * (columns * lane + column)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TensorMemory {
    pub columns: u32,
}

impl TensorMemory {
    pub const USUAL: Self = Self { columns: 512 };
    /// Values are kept in this on every target.
    pub const WIDEST: Self = Self { columns: 576 };

    pub fn of(target: Option<&str>) -> Self {
        if target.is_some_and(|it| it.starts_with("sm_107")) { Self::WIDEST } else { Self::USUAL }
    }

    pub const fn bytes(self) -> u32 {
        4 * self.columns * LANES
    }

    /// The bytes of `count` cells in each of `lanes`, both counted from `address`.
    pub fn cells(
        self,
        address: u32,
        lanes: impl Iterator<Item = u32>,
        count: u32,
    ) -> Vec<Range<u32>> {
        let column = address & 0xffff;
        let range = |lane: u32| {
            // A run that passes the last column is out of bounds, and does not spill into the next
            // lane.
            let lane = if column + count > self.columns { LANES } else { (address >> 16) + lane };
            let start = 4 * (lane * self.columns + column);
            start..start + 4 * count
        };
        lanes.map(range).collect()
    }
}

/// The first byte of the value so many lanes and columns from `address`.
#[inline]
pub(crate) fn cell(address: u32, lane: u32, column: u32) -> u64 {
    const COLUMNS: u32 = TensorMemory::WIDEST.columns;
    let column = (address & 0xffff) + column;
    let lane = if column < COLUMNS { (address >> 16) + lane } else { LANES };
    4 * u64::from(lane * COLUMNS + column % COLUMNS)
}

/// How an operation spreads one CTA's rows over the lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DataPath {
    /// It uses the first `width` lanes of each of the first `quarters` quarters.
    quarters: u32,
    width: u32,
    /// Each row is cut into this many pieces, which lie in different lanes.
    pub pieces: u32,
}

impl DataPath {
    pub const FULL: Self = Self { quarters: 4, width: 32, pieces: 1 };
    pub const ONE_QUARTER: Self = Self { quarters: 1, ..Self::FULL };
    pub const ONE_IN_EACH_QUARTER: Self = Self { width: 1, ..Self::FULL };

    /// The path of a product. `folds` is true of `.ws`, and of a dense product of two CTAs.
    pub fn new(rows: u32, folds: bool) -> Option<Self> {
        match (rows, folds) {
            (128, _) => Some(Self::FULL),
            (64, false) => Some(Self { width: 16, ..Self::FULL }),
            (32 | 64, true) => Some(Self { pieces: LANES / rows, ..Self::FULL }),
            _ => None,
        }
    }

    pub fn lanes(self) -> impl Iterator<Item = u32> {
        (0..32 * self.quarters).filter(move |lane| lane % 32 < self.width)
    }

    /// The lane that holds a piece of a row.
    #[inline]
    pub fn lane(self, row: u32, piece: u32) -> u32 {
        row / self.width * 32 + row % self.width + piece * (LANES / self.pieces)
    }

    /// A number that decides its lanes.
    pub fn key(self) -> u32 {
        self.quarters << 8 | self.width
    }
}
