//! Asynchronous copies, and the request whose response arrives like one.

use trace_formats::Route;

use super::Address;
use crate::layout::tensor_map::Tile;
use crate::program::Reg;

/// `cp.async`, which fills with zeros past `source_bytes`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AsyncCopy {
    pub to: Address,
    pub from: Address,
    pub bytes: u32,
    pub source_bytes: Reg,
    pub route: Route,
}

/// `clusterlaunchcontrol.try_cancel`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TryCancel {
    pub response: Address,
    pub barrier: Address,
    /// Every CTA of the cluster gets the response.
    pub multicast: bool,
}

impl TryCancel {
    pub const RESPONSE_BYTES: u32 = 16;
    /// How many times it succeeds for one cluster.
    pub const SUCCESSES: u64 = 3;
}

#[derive(Clone, Debug)]
pub(crate) struct BulkCopy {
    pub direction: Direction,
    /// The end in shared memory; for a copy between CTAs, the destination.
    pub shared: Address,
    pub extent: Extent,
    /// It combines with what the destination holds.
    pub reduces: bool,
    /// With `.ignore_oob`, how many bytes at each end of the source are not read.
    pub ignored: [Reg; 2],
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Direction {
    /// With `paired`, the barrier may be in the other CTA of the destination's pair.
    In {
        barrier: Address,
        multicast: Option<Reg>,
        paired: bool,
    },
    Out,
}

#[derive(Clone, Debug)]
pub(crate) enum Extent {
    /// `other` is the source of a copy inwards, and the destination of one outwards.
    Bytes { other: Address, bytes: Reg },
    /// The step's data are the coordinates, innermost first, and then the offsets of `im2col`.
    Tensor { map: Address, rank: usize, mode: TensorMode },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum TensorMode {
    Tile,
    /// `gather4` and `scatter4`.
    FourRows,
    /// With the pixels of halo, and whether they follow every 32 of 128 pixels.
    Im2col {
        halo: Reg,
        fixed: bool,
        /// It is one of the `::w` forms.
        is_wide: bool,
    },
}

impl TensorMode {
    /// What a copy moves through a map whose box is `tile`. `halo` is that of an `im2col` copy.
    pub fn moved(self, mut tile: Tile, halo: u16) -> Tile {
        match self {
            Self::Tile => {}
            Self::FourRows => tile.counts[1] = 4,
            Self::Im2col { fixed, .. } => {
                let in_box = tile.counts[1..].iter().copied().fold(1, u32::saturating_mul);
                let halo = u32::from(halo);
                let pixels = if fixed { 128 + 4 * halo } else { in_box.saturating_add(halo) };
                tile.counts = [tile.counts[0], pixels, 1, 1, 1];
            }
        }
        tile
    }
}
