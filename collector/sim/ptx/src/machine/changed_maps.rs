//! The tensor maps in global memory that a cluster has written or copied through.

use rustc_hash::FxHashMap;

use super::mbarriers::MbarrierId;
use crate::program::Pc;

/// By their addresses. Only a kernel that writes maps keeps any.
pub(crate) type ChangedMaps = FxHashMap<u64, MapState>;

#[derive(Default)]
pub(crate) struct MapState {
    /// The step that last wrote it, and its CTA.
    pub writer: Option<(Pc, usize)>,
    pub is_released: bool,
    /// The CTAs that have acquired it since it was released, as bits.
    pub acquired: u64,
    pub last_load: Option<MapLoad>,
}

/// A copy that may still read its map.
#[derive(Clone, Copy)]
pub(crate) struct MapLoad {
    pub pc: Pc,
    pub warp: usize,
    pub barrier: MbarrierId,
    /// The barrier's phase when the copy started.
    pub phase: u32,
}
