//! The caches between a wave and global memory, and what an instruction's bits do about them.
//!
//! The source is the code sequences of the memory model in LLVM's AMDGPU guide, and for gfx12 those
//! that clang emits.

use trace_device::global::Residency;
use trace_formats::{Route, Scope, Strength, Vocabulary};

use super::processors::Features;
use super::target::Target;

/// The waves for which an access is coherent, by its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coherence {
    /// It has no such bits.
    Plain,
    Workgroup,
    Device,
    /// Also the bits of a volatile access.
    System,
}

/// Which targets spell coherence alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// gfx9 with one L2, up to gfx90a.
    OneL2,
    /// gfx942 and gfx950, whose dies each have an L2 that holds writes back.
    SeveralL2s,
    Gfx10,
    Gfx11,
    Gfx12,
}

impl Family {
    /// Adds the instructions that help texts name.
    pub fn describe(self, vocabulary: &mut Vocabulary) {
        let rdna = |scope| {
            ["s_waitcnt_vscnt null, 0x0", "buffer_gl1_inv; buffer_gl0_inv", "buffer_gl0_inv", scope]
        };
        let [release, acquire, private_acquire, scope] = match self {
            Self::OneL2 => {
                ["s_waitcnt vmcnt(0)", "buffer_wbinvl1_vol", "buffer_wbinvl1_vol", "glc"]
            }
            Self::SeveralL2s => {
                ["buffer_wbl2 sc1; s_waitcnt vmcnt(0)", "buffer_inv sc1", "buffer_inv sc0", "sc1"]
            }
            Self::Gfx10 => rdna("glc dlc"),
            Self::Gfx11 => rdna("glc"),
            Self::Gfx12 => [
                "s_wait_storecnt 0x0",
                "global_inv scope:SCOPE_DEV",
                "global_inv scope:SCOPE_SE",
                "scope:SCOPE_DEV",
            ],
        };
        vocabulary.release = Some(release.into());
        vocabulary.acquire = Some(acquire.into());
        vocabulary.private_acquire = Some(private_acquire.into());
        vocabulary.device_scope = Some(scope.into());
    }
}

/// The caches as one kernel meets them.
#[derive(Clone, Copy, Debug)]
pub struct Caches {
    pub family: Family,
    /// The waves of a workgroup may lie on several compute units, as they do in WGP mode and with
    /// `tgsplit`. They then share neither the order of their accesses nor their nearest cache.
    pub is_split: bool,
}

impl Caches {
    pub fn load_route(self, coherence: Coherence) -> Route {
        match coherence {
            Coherence::Plain if self.is_split => Route::Private,
            Coherence::Plain | Coherence::Workgroup => Route::Cached,
            Coherence::Device | Coherence::System => Route::Bypassing,
        }
    }

    /// No store needs an acquire, since none is served from a cache.
    pub fn store_route(self, coherence: Coherence) -> Route {
        let stays_in_l2 = self.family == Family::SeveralL2s && coherence < Coherence::Device;
        if stays_in_l2 { Route::Dirty } else { Route::Bypassing }
    }

    /// Whether an atomic store of device scope is the same instruction as a plain one.
    pub fn stores_are_unmarked(self) -> bool {
        matches!(self.family, Family::OneL2 | Family::Gfx10 | Family::Gfx11)
    }
}

impl Coherence {
    /// That of a load or a store.
    pub fn strength(self) -> Strength {
        match self {
            Self::Plain => Strength::Plain,
            Self::Workgroup => Strength::Atomic(Scope::Domain),
            Self::Device => Strength::Atomic(Scope::Device),
            Self::System => Strength::Volatile,
        }
    }
}

/// How many workgroups the largest device of a target holds.
pub fn residency(target: &Target, waves: u64, lds_bytes: u32, registers: u64) -> Residency {
    let Features { units, wave_slots, .. } = *target.features;
    let halves = if target.generation >= 10 { 2 } else { 1 };
    let by_lds = halves * u64::from(target.features.lds_bytes) / u64::from(lds_bytes.max(1));
    // The vector registers of each lane in one of a unit's four SIMDs, on the best of its family.
    let file = match target.generation {
        9 => 512,
        10 => 1024 * 32 / u64::from(target.lanes),
        _ => 1536 * 32 / u64::from(target.lanes),
    };
    let wave_slots = wave_slots.min(4 * (file / registers.max(1)));
    Residency { usual: units, most: units * (wave_slots / waves).min(by_lds).max(1) }
}
