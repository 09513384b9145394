//! Loads, stores and products of matrices, and tensor memory.

use super::Address;
use crate::program::Reg;

#[derive(Clone, Copy, Debug)]
pub(crate) struct MatrixRows {
    pub address: Address,
    /// Lanes `0..rows` each name a row of 16 bytes.
    pub rows: u32,
    pub stores: bool,
    pub fragment: Fragment,
    /// The bits of each of the 16 elements in a row that a load spreads over bytes, or else 8.
    pub packed_bits: u32,
}

/// What four lanes in a row hold of a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fragment {
    Rows,
    /// `.trans`, of 16-bit elements.
    Columns,
    /// `m16n16`: a column of bytes, in the first register of a pair, and the eighth after it.
    LongColumns,
    /// `m16n8`: a column of bytes and the eighth after it.
    ShortColumns,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct MatrixTile {
    pub address: Address,
    /// Elements from one row to the next.
    pub stride: Reg,
    pub rows: u32,
    pub row_elements: u32,
    pub element_bits: u32,
    pub stores: bool,
}

/// Its outputs are the accumulator, and its data the registers of `A`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wgmma {
    pub a: Option<Reg>,
    pub b: Reg,
    pub n: u32,
    pub sparse: bool,
    pub transposed: [bool; 2],
}

#[derive(Clone, Debug)]
pub(crate) enum TensorOp {
    Allocate {
        result: Address,
        columns: Reg,
        paired: bool,
        exclusive: bool,
    },
    Free {
        address: Reg,
        columns: Reg,
        paired: bool,
        exclusive: bool,
    },
    /// `tcgen05.ld` and `tcgen05.st`. `second` is the column of the other half of `.16x32bx2`.
    Move {
        address: Address,
        lanes: u32,
        columns: u32,
        second: Option<u32>,
        stores: bool,
    },
    /// `tcgen05.cp`.
    Copy {
        address: Address,
        descriptor: Reg,
        rows: u32,
        row_bytes: u32,
        paired: bool,
    },
    Shift {
        address: Address,
        paired: bool,
    },
    Mma(TensorMma),
}

impl TensorOp {
    /// Whether it allocates or frees with `.exclusive`, which can name every column.
    pub fn is_exclusive(&self) -> bool {
        matches!(self, Self::Allocate { exclusive: true, .. } | Self::Free { exclusive: true, .. })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct TensorMma {
    pub accumulator: Address,
    pub a: TensorInput,
    pub b: Reg,
    pub instruction: Reg,
    pub metadata: Option<Address>,
    pub scales: Option<[Address; 2]>,
    /// Masks of the tensor memory lanes that keep their values, four for each CTA.
    pub disabled: Vec<Reg>,
    pub element_bytes: u32,
    /// Bit 31 of the instruction descriptor chooses a depth of 48 bytes.
    pub may_be_deep: bool,
    /// A scale covers 16 elements.
    pub has_short_blocks: bool,
    pub weight_stationary: bool,
    /// The zero-column mask descriptor of a `.ws` product, which may shift the columns of `B`.
    pub column_mask: Option<Reg>,
    pub shifts_a: bool,
    pub paired: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum TensorInput {
    Shared { descriptor: Reg },
    Tensor(Address),
}
