//! From the addresses in registers to bytes of each state space.

use smallvec::{SmallVec, smallvec};
use trace_device::ones;

use super::{Mask, Unknown, partition};
use crate::arithmetic::Row;
use crate::layout::address::{CONSTANTS, LOCAL, OFFSET_MASK, RANK_SHIFT, Window};
use crate::program::Space;

/// A byte of shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SharedAddress {
    pub cta: usize,
    pub offset: u32,
}

/// A byte of any memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Location {
    Shared(SharedAddress),
    Global(u64),
    /// An offset in a warp's local memory, which holds that of each lane in turn.
    Local {
        warp: usize,
        offset: u64,
    },
    /// An offset in the constant window.
    Constant(u64),
}

impl Location {
    /// The first byte of its memory, and its offset from that.
    #[inline]
    fn split(self) -> (Self, u64) {
        match self {
            Self::Shared(it) => (Self::Shared(SharedAddress { offset: 0, ..it }), it.offset.into()),
            Self::Global(address) => (Self::Global(0), address),
            Self::Local { warp, offset } => (Self::Local { warp, offset: 0 }, offset),
            Self::Constant(offset) => (Self::Constant(0), offset),
        }
    }

    #[inline]
    pub fn plus(self, bytes: u32) -> Self {
        match self {
            Self::Shared(SharedAddress { cta, offset }) => {
                Self::Shared(SharedAddress { cta, offset: offset.wrapping_add(bytes) })
            }
            Self::Global(address) => Self::Global(address.wrapping_add(bytes.into())),
            Self::Local { warp, offset } => {
                Self::Local { warp, offset: offset.saturating_add(bytes.into()) }
            }
            Self::Constant(offset) => Self::Constant(offset.wrapping_add(bytes.into())),
        }
    }
}

/// What addresses mean to the threads of one warp.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AddressMap {
    pub warp: usize,
    pub cta: usize,
    /// The CTAs of the cluster.
    pub ctas: usize,
    /// The local memory of one thread.
    pub local_bytes: u32,
}

impl AddressMap {
    #[inline]
    pub fn shared(&self, space: Space, address: u32) -> SharedAddress {
        let rank = (address >> RANK_SHIFT) as usize;
        match space {
            // An address that names no CTA of the cluster is far out of bounds.
            _ if rank >= self.ctas => SharedAddress { cta: self.cta, offset: address },
            Space::Shared => SharedAddress { cta: self.cta, offset: address & OFFSET_MASK },
            _ => SharedAddress { cta: rank, offset: address & OFFSET_MASK },
        }
    }

    #[inline]
    pub fn locate(&self, space: Space, address: u64, lane: usize) -> Location {
        let window = match space {
            Space::Shared | Space::Cluster => Window::Shared,
            Space::Global => Window::Global,
            Space::Local => Window::Local,
            Space::Constant | Space::Generic => Window::of(address),
        };
        match window {
            Window::Shared => Location::Shared(self.shared(space, address as u32)),
            Window::Global => Location::Global(address),
            Window::Constant => Location::Constant(address.wrapping_sub(CONSTANTS)),
            Window::Local => {
                let own = address.wrapping_sub(LOCAL);
                let frame = u64::from(self.local_bytes);
                // One thread's stray address must not reach another's memory.
                let offset = if own < frame { lane as u64 * frame + own } else { u64::MAX };
                Location::Local { warp: self.warp, offset }
            }
        }
    }
}

/// Each lane's address in one step.
///
/// Invariant: no address of shared memory is unknown, and one in a shared space has 32 bits.
pub(crate) struct Addresses {
    pub row: Row,
    pub space: Space,
    /// The running lanes whose address is in shared memory.
    pub shared: Mask,
    pub unknown: Unknown,
    pub map: AddressMap,
}

impl Addresses {
    #[inline]
    pub fn location(&self, lane: usize) -> Location {
        self.map.locate(self.space, self.row[lane], lane)
    }

    /// The memory that all of `lanes` point into, as its first byte, and each one's offset there.
    /// Offsets that differ from the addresses are kept in `spare`.
    #[inline(always)]
    pub fn in_one_memory<'a>(
        &'a self,
        lanes: Mask,
        spare: &'a mut Option<Row>,
    ) -> Option<(Location, &'a Row)> {
        match self.space {
            _ if self.unknown.any() => None,
            Space::Global => Some((Location::Global(0), &self.row)),
            Space::Shared | Space::Cluster if self.map.ctas == 1 => {
                Some((Location::Shared(SharedAddress { cta: 0, offset: 0 }), &self.row))
            }
            _ => self.locate_each(lanes, spare.insert([0; _])),
        }
    }

    #[inline(never)]
    fn locate_each<'a>(&self, lanes: Mask, offsets: &'a mut Row) -> Option<(Location, &'a Row)> {
        let (first, _) = self.location(ones(lanes).next()?).split();
        for lane in ones(lanes) {
            let (memory, offset) = self.location(lane).split();
            offsets[lane] = (memory == first).then_some(offset)?;
        }
        Some((first, offsets))
    }

    /// The offset of a lane's address in the shared memory of its CTA.
    #[inline]
    pub fn shared_offset(&self, lane: usize) -> u32 {
        self.map.shared(self.space, self.row[lane] as u32).offset
    }

    /// Splits the lanes in shared memory by the CTA that holds their bytes.
    #[inline]
    pub fn by_cta(&self) -> SmallVec<[(usize, Mask); 2]> {
        debug_assert_eq!(self.shared & self.unknown.lanes(), 0);
        if self.shared == 0 {
            SmallVec::new()
        } else if self.space == Space::Shared || self.map.ctas == 1 {
            smallvec![(self.map.cta, self.shared)]
        } else {
            let cta_of = |lane: usize| self.map.shared(self.space, self.row[lane] as u32).cta;
            partition(self.shared, cta_of).collect()
        }
    }
}
