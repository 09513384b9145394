//! mbarriers. Their state is kept beside shared memory, by address.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use trace_formats::{ObjectId, ObjectKind};

use super::address::SharedAddress;
use super::handoffs::Handoff;
use super::latency;
use super::trace::Trace;

pub(crate) const MBARRIER_BYTES: u32 = 8;

/// The most arrivals or bytes that an mbarrier can count.
pub(crate) const LARGEST_COUNT: u64 = (1 << 20) - 1;

#[derive(Clone, Copy, Debug)]
pub(crate) struct MbarrierId(pub usize);

#[derive(Default)]
pub(crate) struct MbarrierState {
    pub object: ObjectId,
    is_valid: bool,
    /// How many phases are complete.
    pub phase: u32,
    /// How many of those some wait has seen to be.
    pub seen_phases: u32,
    /// The last signal that followed a use of tensor memory.
    pub handoff: Option<Handoff>,
    /// The arrivals and the bytes that the current phase still needs.
    pub pending: i64,
    pub bytes: i64,
    /// The arrivals that each phase starts with.
    expected: i64,
    /// The cycle of the current phase's last signal, and that at which the phase before ended.
    last_signal: u64,
    pub completed_at: u64,
    /// The warps whose waits have failed in the current phase.
    waiters: SmallVec<[usize; 4]>,
}

impl MbarrierState {
    /// What an arrival returns. As on a device, the top bit is the parity, which an instrumented
    /// kernel reads.
    pub fn token(&self) -> u64 {
        let phase = u64::from(self.phase);
        phase | (self.pending as u64 & LARGEST_COUNT) << 32 | phase << 63
    }

    /// Whether a wait for the phase with this parity or token passes. Hardware keeps one bit.
    pub fn has_completed(&self, phase: u32) -> bool {
        self.is_valid && (self.phase ^ phase) & 1 == 1
    }
}

/// Those of all CTAs of a cluster.
#[derive(Default)]
pub(crate) struct Mbarriers {
    ids: FxHashMap<SharedAddress, MbarrierId>,
    states: Vec<MbarrierState>,
    /// A wait may have another result than at the last [`take_change`](Self::take_change).
    has_changed: bool,
    to_wake: Vec<usize>,
}

impl std::ops::Index<MbarrierId> for Mbarriers {
    type Output = MbarrierState;

    fn index(&self, id: MbarrierId) -> &MbarrierState {
        &self.states[id.0]
    }
}

impl std::ops::IndexMut<MbarrierId> for Mbarriers {
    fn index_mut(&mut self, id: MbarrierId) -> &mut MbarrierState {
        &mut self.states[id.0]
    }
}

impl Hash for Mbarriers {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.states.iter().for_each(|it| (it.phase, it.pending, it.bytes).hash(hasher));
    }
}

impl Mbarriers {
    /// The barrier at `address`, which is not valid if it is new.
    pub fn at(&mut self, address: SharedAddress, trace: &mut Trace) -> MbarrierId {
        *self.ids.entry(address).or_insert_with(|| {
            let name = format!("mbarrier {:#x}", address.offset);
            let kind = ObjectKind::PhaseBarrier { count: None };
            let object = trace.add_object(name, address.cta, kind);
            self.states.push(MbarrierState { object, ..MbarrierState::default() });
            MbarrierId(self.states.len() - 1)
        })
    }

    /// Starts a barrier afresh, or with no count makes it invalid.
    pub fn reset(&mut self, id: MbarrierId, count: Option<u32>) {
        self.wake_waiters(id);
        let expected = count.unwrap_or(0).into();
        self.states[id.0] = MbarrierState {
            object: self[id].object,
            is_valid: count.is_some(),
            pending: expected,
            expected,
            ..MbarrierState::default()
        };
    }

    /// Makes every later phase expect `count` arrivals fewer.
    pub fn drop_arrivals(&mut self, id: MbarrierId, count: u32) {
        self.states[id.0].expected -= i64::from(count);
    }

    /// Counts arrivals, and bytes that are expected or, if negative, have come. They take effect at
    /// the modelled cycle `due`.
    pub fn count(&mut self, id: MbarrierId, arrivals: u32, bytes: i64, due: u64) {
        let state = &mut self.states[id.0];
        state.bytes += bytes;
        state.pending -= i64::from(arrivals);
        state.last_signal = state.last_signal.max(due);
        let completes_phase = state.is_valid && state.pending <= 0 && state.bytes == 0;
        if completes_phase {
            // Arrivals past the count are undefined. They spill into later phases, as in the
            // analyzer.
            let phases = 1 - state.pending / state.expected.max(1);
            state.phase = state.phase.wrapping_add(phases as u32);
            state.pending += phases * state.expected;
            state.completed_at = state.last_signal + latency::BARRIER;
            self.wake_waiters(id);
        }
    }

    /// Has `warp` woken when the barrier's phase changes.
    pub fn add_waiter(&mut self, id: MbarrierId, warp: usize) {
        let waiters = &mut self.states[id.0].waiters;
        if !waiters.contains(&warp) {
            waiters.push(warp);
        }
    }

    fn wake_waiters(&mut self, id: MbarrierId) {
        self.to_wake.extend(self.states[id.0].waiters.drain(..));
        self.has_changed = true;
    }

    /// If any phase has changed since the last call, the warps that were waiting for that.
    #[inline]
    pub(super) fn take_change(&mut self) -> Option<impl Iterator<Item = usize>> {
        std::mem::take(&mut self.has_changed).then(|| self.to_wake.drain(..))
    }
}
