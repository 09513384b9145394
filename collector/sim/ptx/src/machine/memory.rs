//! From lanes' addresses to bytes in every state space. Only shared memory is recorded.

use smallvec::SmallVec;
use trace_formats::{AccessId, Digest, Span};
use trace_sim::{Bytes, Taint, ones};

use super::record::{Manner, shared_memory};
use super::registers::Doubt;
use super::{At, Lost, Machine, Mask, latency, partition};
use crate::analysis::Reach;
use crate::arithmetic::{LANES, Row};
use crate::layout::address::{CONSTANTS, LOCAL, OFFSET_MASK, RANK_SHIFT, Window};
use crate::program::{Address, Reg, Space};

/// A byte of shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Spot {
    pub cta: usize,
    pub offset: u32,
}

/// A byte of any memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Target {
    Shared(Spot),
    Global(u64),
    /// An offset in one warp's local memory.
    Local(usize, u64),
    Constant(u64),
}

impl Target {
    pub fn plus(self, bytes: u32) -> Self {
        match self {
            Self::Shared(Spot { cta, offset }) => {
                Self::Shared(Spot { cta, offset: offset.wrapping_add(bytes) })
            }
            Self::Global(address) => Self::Global(address.wrapping_add(bytes.into())),
            Self::Local(warp, offset) => Self::Local(warp, offset.saturating_add(bytes.into())),
            Self::Constant(offset) => Self::Constant(offset.wrapping_add(bytes.into())),
        }
    }
}

/// The addresses of one step.
pub(super) struct Addresses {
    pub row: Row,
    pub space: Space,
    /// The running lanes whose address is in shared memory.
    pub shared: Mask,
    pub doubt: Doubt,
}

impl<'k> Machine<'k> {
    /// A register's value in the first running lane.
    #[inline]
    pub(super) fn first(&self, at: At, register: Reg) -> u64 {
        self.warps[at.warp].registers.lane(register, at.first_lane())
    }

    #[inline]
    pub(super) fn first_address(&self, at: At, address: Address) -> u64 {
        self.first(at, address.base).wrapping_add_signed(address.offset)
    }

    /// Where the first running lane's address lies, taken as one of shared memory.
    #[inline]
    pub(super) fn spot(&self, at: At, address: Address) -> Spot {
        self.shared_spot(at, address.space, self.first_address(at, address) as u32)
    }

    #[inline]
    fn shared_spot(&self, at: At, space: Space, address: u32) -> Spot {
        let own = self.warps[at.warp].cta;
        let rank = (address >> RANK_SHIFT) as usize;
        match space {
            // An address that names no CTA of the cluster is far out of bounds.
            _ if rank >= self.ctas.len() => Spot { cta: own, offset: address },
            Space::Shared => Spot { cta: own, offset: address & OFFSET_MASK },
            _ => Spot { cta: rank, offset: address & OFFSET_MASK },
        }
    }

    #[inline]
    pub(super) fn target(&self, at: At, space: Space, address: u64, lane: usize) -> Target {
        let window = match space {
            Space::Shared | Space::Cluster => Window::Shared,
            Space::Global => Window::Global,
            Space::Local => Window::Local,
            Space::Constant | Space::Generic => Window::of(address),
        };
        match window {
            Window::Shared => Target::Shared(self.shared_spot(at, space, address as u32)),
            Window::Global => Target::Global(address),
            Window::Constant => Target::Constant(address.wrapping_sub(CONSTANTS)),
            Window::Local => {
                let offset = address.wrapping_sub(LOCAL);
                let frame = u64::from(self.program.local_bytes);
                Target::Local(
                    at.warp,
                    if offset < frame { lane as u64 * frame + offset } else { u64::MAX },
                )
            }
        }
    }

    pub(super) fn first_target(&self, at: At, address: Address) -> Target {
        self.target(at, address.space, self.first_address(at, address), at.first_lane())
    }

    #[inline]
    pub(super) fn lane_target(&self, at: At, addresses: &Addresses, lane: usize) -> Target {
        self.target(at, addresses.space, addresses.row[lane], lane)
    }

    /// Fails if an address that may be one of shared memory is unknown.
    #[inline]
    pub(super) fn addresses(
        &mut self,
        at: At,
        Address { space, base, offset }: Address,
    ) -> Result<Addresses, Lost> {
        let registers = &mut self.warps[at.warp].registers;
        let doubt = registers.doubt(base).within(at.lanes);
        let row = registers.row_plus(base, offset);
        let may_be_shared =
            matches!(space, Space::Shared | Space::Cluster) || at.step.reach.meets(Reach::SHARED);
        if may_be_shared && doubt.lanes != 0 {
            return Err(self.explain(doubt, "the address"));
        }
        let shared = match space {
            Space::Shared | Space::Cluster => at.lanes,
            Space::Generic => ones(at.lanes & !doubt.lanes)
                .filter(|&lane| Window::of(row[lane]) == Window::Shared)
                .fold(0, |all, lane| all | 1 << lane),
            _ => 0,
        };
        Ok(Addresses { row, space, shared, doubt })
    }

    /// Threads start with zeros in their local memory, because compilers copy what they never set.
    fn local_memory(&mut self, warp: usize) -> &mut Bytes {
        let local = &mut self.warps[warp].local;
        let bytes = LANES * self.program.local_bytes as usize;
        if local.size() < bytes {
            local.grow(bytes);
            local.write(0, &vec![0; bytes], Taint::KNOWN);
        }
        local
    }

    #[inline]
    pub(super) fn read(&mut self, target: Target, into: &mut [u8]) -> Taint {
        match target {
            Target::Shared(spot) => self.ctas[spot.cta].shared.read(spot.offset.into(), into),
            Target::Global(address) => self.global.read(address, into),
            Target::Local(warp, offset) => self.local_memory(warp).read(offset, into),
            Target::Constant(offset) => self.program.constants.read(offset, into),
        }
    }

    pub(super) fn read_number(&mut self, target: Target, bytes: u32) -> (u64, Taint) {
        let mut number = [0; 8];
        let taint = self.read(target, &mut number[..bytes as usize]);
        (u64::from_le_bytes(number), taint)
    }

    /// Returns whether anything changed, and if so wakes the warps that poll.
    #[inline]
    pub(super) fn write(&mut self, target: Target, bytes: &[u8], taint: Taint) -> bool {
        let changed = match target {
            Target::Shared(spot) => {
                self.ctas[spot.cta].shared.write(spot.offset.into(), bytes, taint)
            }
            Target::Global(address) => self.global.write(address, bytes, taint),
            Target::Local(warp, offset) => {
                return self.local_memory(warp).write(offset, bytes, taint);
            }
            Target::Constant(_) => false,
        };
        if changed {
            self.wake_sleepers();
        }
        changed
    }

    /// Accounts for stores by the lanes in `doubt` to unknown places in unchecked memory.
    pub(super) fn forget_memory(&mut self, warp: usize, reach: Reach, doubt: Doubt) {
        if reach.meets(Reach::LOCAL) {
            let frame = self.program.local_bytes as usize;
            ones(doubt.lanes).for_each(|lane| {
                self.local_memory(warp).forget((lane * frame) as u64, frame, doubt.cause)
            });
        }
        if reach.meets(Reach::GLOBAL) && reach.meets(self.kept_buffers) {
            match reach.arguments() {
                Some(arguments) => arguments
                    .for_each(|index| self.global.forget(Some(self.kernel.launch.address(index)))),
                None => self.global.forget(None),
            }
        }
    }

    /// Splits the lanes in shared memory by their CTA.
    #[inline]
    fn by_cta(&self, at: At, addresses: &Addresses) -> SmallVec<[(usize, Mask); 2]> {
        match addresses.space {
            _ if addresses.shared == 0 => SmallVec::new(),
            space if space == Space::Shared || self.ctas.len() == 1 => {
                smallvec::smallvec![(self.warps[at.warp].cta, addresses.shared)]
            }
            space => partition(addresses.shared, |lane| {
                self.shared_spot(at, space, addresses.row[lane] as u32).cta
            })
            .collect(),
        }
    }

    /// The id of an access of `bytes` bytes by each running lane, all in the shared memory of
    /// `cta`.
    #[inline]
    pub(super) fn define_lanes(
        &mut self,
        at: At,
        cta: usize,
        addresses: &Addresses,
        bytes: u32,
        manner: Manner,
    ) -> AccessId {
        let mut key = [0; LANES];
        key.iter_mut().zip(&addresses.row).for_each(|(key, &address)| *key = address as u32);
        ones(!at.lanes).for_each(|lane| key[lane] = 0);
        let ranks = self.ctas.len() as u32;
        let offset = move |address: u32| {
            if address >> RANK_SHIFT < ranks { address & OFFSET_MASK } else { address }
        };
        let spans =
            || ones(at.lanes).map(|lane| Span::new(lane as u8, offset(key[lane]), bytes)).collect();
        self.define(at, shared_memory(cta), manner, &key, spans)
    }

    /// Records the lanes that are in shared memory, with no values.
    #[inline]
    pub(super) fn record_lanes(
        &mut self,
        at: At,
        addresses: &Addresses,
        bytes: u32,
        manner: Manner,
    ) {
        for (cta, lanes) in self.by_cta(at, addresses) {
            let id = self.define_lanes(at.with(lanes), cta, addresses, bytes, manner);
            self.access(at, manner, id);
        }
        self.warps[at.warp].clock.advance(if addresses.shared == 0 {
            0
        } else {
            latency::SHARED_ACCESS
        });
    }

    /// Records the lanes that store to shared memory, with digests if their stores may overlap.
    #[inline]
    pub(super) fn record_stores(
        &mut self,
        at: At,
        addresses: &Addresses,
        bytes: u32,
        manner: Manner,
        mut digest: impl FnMut(&mut Self, usize) -> Digest,
    ) {
        for (cta, lanes) in self.by_cta(at, addresses) {
            let id = self.define_lanes(at.with(lanes), cta, addresses, bytes, manner);
            let site = self.site(at);
            if self.recorder.wants_digests(at.agent(), site) {
                let digests: SmallVec<[Digest; LANES]> =
                    ones(lanes).map(|lane| digest(self, lane)).collect();
                self.count_access(at, manner);
                self.recorder.writer.store(at.agent(), id, &digests);
            } else {
                self.access(at, manner, id);
            }
            self.warps[at.warp].clock.advance(latency::SHARED_ACCESS);
        }
        self.warps[at.warp].effects += 1;
    }
}
