//! Which lane and register of a warp hold each element of a matrix.
//!
//! The manual draws these for `mma` and `wgmma`. For `wmma` it leaves them open, and the same
//! pattern is used.

use trace_device::float;
use trace_device::matrix::Element;

/// How the elements of one matrix lie in registers or memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Packing {
    pub element: Element,
    /// The bits from one element to the next in a register.
    pub slot_bits: u32,
    /// The bits that hold the number. In shared memory, 16 narrow ones lie together.
    pub bits: u32,
}

impl Packing {
    /// That of a type such as `e4m3` or `s8`. With `fills_byte`, a narrow float has a byte.
    pub fn named(name: &str, fills_byte: bool) -> Option<Self> {
        let element = match name {
            "b1" => Element::Unsigned(1),
            "s4" | "s8" | "s32" => Element::Signed(name[1..].parse().ok()?),
            "u4" | "u8" => Element::Unsigned(name[1..].parse().ok()?),
            _ => Element::Float(float::named(name)?),
        };
        let bits = if matches!(name, "e3m2" | "e2m3") { 6 } else { element.bits() };
        let slot_bits = if fills_byte { element.bits().max(8) } else { element.bits() };
        Some(Self { element, slot_bits, bits })
    }

    /// The elements in one register.
    #[inline]
    pub fn per_register(self) -> usize {
        (32 / self.slot_bits).max(1) as usize
    }

    /// Element `index` of a register or of a cell of tensor memory.
    #[inline]
    pub fn unpack(self, register: u64, index: usize) -> f64 {
        self.element.decode(register >> self.first_bit(index))
    }

    /// Where that starts.
    #[inline]
    pub fn first_bit(self, index: usize) -> u32 {
        // Four bits lie in the middle of their byte, as if they were six.
        let shift = if (self.bits, self.slot_bits) == (4, 8) { 2 } else { 0 };
        index as u32 * self.slot_bits + shift
    }
}

/// The share of a matrix that each lane holds. The rows of `B` are those of its transpose.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fragment {
    /// Four lanes share a row, each with `run` elements side by side. Later elements go down by 8
    /// rows, and then to the right. Any beyond the last column are copies.
    Tiled { rows: usize, columns: usize, run: usize },
    /// `m8n8k4` of `f16`, in which each pair of quads makes a product of its own. These are taken
    /// as the blocks on the diagonal of one product of 32 by 32.
    OfQuadPair(QuadPairPart),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum QuadPairPart {
    /// `A` by rows, or `B` by columns.
    AlongDepth,
    AcrossDepth,
    HalfSums,
    SingleSums,
}

impl Fragment {
    /// That of a factor with so many rows and such a depth.
    pub fn of_factor(rows: usize, depth: usize, packing: Packing) -> Self {
        Self::Tiled { rows, columns: depth, run: packing.per_register() }
    }

    pub fn of_sums(rows: usize, columns: usize) -> Self {
        Self::Tiled { rows, columns, run: 2 }
    }

    /// Whether so many registers hold it, once or with copies.
    pub fn fits(self, registers: usize, packing: Packing) -> bool {
        let elements = registers * packing.per_register();
        match self {
            Self::Tiled { rows, columns, run } => {
                let is_tiled = rows > 0 && rows % 8 == 0 && columns > 0 && columns % (4 * run) == 0;
                is_tiled && elements > 0 && (32 * elements).is_multiple_of(rows * columns)
            }
            Self::OfQuadPair(QuadPairPart::AlongDepth | QuadPairPart::AcrossDepth) => elements == 4,
            Self::OfQuadPair(_) => elements == 8,
        }
    }

    /// The row and column of a lane's element `index`.
    #[inline]
    pub fn place(self, lane: usize, index: usize) -> (usize, usize) {
        match self {
            Self::Tiled { rows, columns, run } => {
                let tile = index / run;
                let row = lane / 4 + 8 * (tile % (rows / 8));
                (row, ((tile / (rows / 8) * 4 + lane % 4) * run + index % run) % columns)
            }
            Self::OfQuadPair(part) => {
                let block = lane % 16 / 4 * 8;
                let first_row = block + lane / 16 * 4;
                match part {
                    QuadPairPart::AlongDepth => (first_row + lane % 4, index),
                    QuadPairPart::AcrossDepth => (first_row + index, lane % 4),
                    QuadPairPart::HalfSums => (first_row + lane % 4, block + index),
                    QuadPairPart::SingleSums => {
                        (first_row + (lane & 1) + (index & 2), block + (index & 5) + (lane & 2))
                    }
                }
            }
        }
    }
}

/// Gives each of the 16 elements of `bits` that start `packed` the low bits of a byte.
pub(crate) fn spread(packed: [u8; 16], bits: u32) -> [u8; 16] {
    let all = u128::from_le_bytes(packed);
    std::array::from_fn(|index| (all >> (index as u32 * bits)) as u8 & u8::MAX >> (8 - bits))
}
