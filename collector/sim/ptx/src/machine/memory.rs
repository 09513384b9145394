//! Loads and stores in every state space. Only shared memory is recorded.

use smallvec::SmallVec;
use trace_formats::{AccessId, Digest, Origin, Span};
use trace_sim::{Bytes, Taint, digest};

use super::record::{Manner, shared_memory};
use super::registers::Doubt;
use super::warp::Strand;
use super::{At, Flow, Lost, Machine, Mask, lanes_of, latency, partition};
use crate::analysis::{Demand, Reach, spin};
use crate::arithmetic::types::{Class, Type, low_bits};
use crate::arithmetic::{LANES, Row};
use crate::layout::address::{CONSTANTS, LOCAL, OFFSET_MASK, RANK_SHIFT, Window};
use crate::program::{Address, MemoryOp, Queue, Reg, Space};

/// The most bytes that one lane of one instruction moves.
const VECTOR_BYTES: usize = 128;
/// The distinct loads that a warp remembers as origins.
const ORIGINS: usize = 1 << 8;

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

/// The bytes that one lane stores, and their taint together.
pub(super) type Packed = ([u8; VECTOR_BYTES], Taint);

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
        let (own, rank) = (self.warps[at.warp].cta, (address >> RANK_SHIFT) as usize);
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
                let (offset, frame) = (address.wrapping_sub(LOCAL), u64::from(self.program.local_bytes));
                Target::Local(at.warp, if offset < frame { lane as u64 * frame + offset } else { u64::MAX })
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
        let (doubt, row) = (
            registers.doubt(base).within(at.lanes),
            registers.row(base).map(|base| base.wrapping_add_signed(offset)),
        );
        let may_be_shared =
            matches!(space, Space::Shared | Space::Cluster) || at.step.reach.meets(Reach::SHARED);
        if may_be_shared && doubt.lanes != 0 {
            return Err(self.explain(doubt, "the address"));
        }
        let shared = match space {
            Space::Shared | Space::Cluster => at.lanes,
            Space::Generic => lanes_of(at.lanes & !doubt.lanes)
                .filter(|&lane| Window::of(row[lane]) == Window::Shared)
                .fold(0, |all, lane| all | 1 << lane),
            _ => 0,
        };
        Ok(Addresses { row, space, shared, doubt })
    }

    /// Threads start with zeros in their local memory, because compilers copy what they never set.
    fn local_memory(&mut self, warp: usize) -> &mut Bytes {
        let (local, bytes) = (&mut self.warps[warp].local, LANES * self.program.local_bytes as usize);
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
            Target::Shared(spot) => self.ctas[spot.cta].shared.write(spot.offset.into(), bytes, taint),
            Target::Global(address) => self.global.write(address, bytes, taint),
            Target::Local(warp, offset) => return self.local_memory(warp).write(offset, bytes, taint),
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
            lanes_of(doubt.lanes)
                .for_each(|lane| self.local_memory(warp).forget((lane * frame) as u64, frame, doubt.cause));
        }
        if reach.meets(Reach::GLOBAL) && reach.meets(self.kept_buffers) {
            match reach.arguments() {
                Some(arguments) => {
                    arguments.for_each(|index| self.global.forget(Some(self.kernel.launch.address(index))))
                }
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

    /// The id of an access of `bytes` bytes by each running lane, all in the shared memory of `cta`.
    #[inline]
    pub(super) fn define_lanes(
        &mut self,
        at: At,
        cta: usize,
        addresses: &Addresses,
        bytes: u32,
        manner: Manner,
    ) -> AccessId {
        let key: [u32; LANES] =
            std::array::from_fn(
                |lane| if at.lanes >> lane & 1 == 1 { addresses.row[lane] as u32 } else { 0 },
            );
        let ranks = self.ctas.len() as u32;
        let offset =
            move |address: u32| if address >> RANK_SHIFT < ranks { address & OFFSET_MASK } else { address };
        let spans =
            || lanes_of(at.lanes).map(|lane| Span::new(lane as u8, offset(key[lane]), bytes)).collect();
        self.define(at, shared_memory(cta), manner, &key, spans)
    }

    /// Records the lanes that are in shared memory, with no values.
    #[inline]
    pub(super) fn record_lanes(&mut self, at: At, addresses: &Addresses, bytes: u32, manner: Manner) {
        for (cta, lanes) in self.by_cta(at, addresses) {
            let id = self.define_lanes(at.with(lanes), cta, addresses, bytes, manner);
            self.access(at, manner, id);
        }
        self.warps[at.warp].clock.advance(if addresses.shared == 0 { 0 } else { latency::SHARED_ACCESS });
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
            let (id, site) =
                (self.define_lanes(at.with(lanes), cta, addresses, bytes, manner), self.site(at));
            if self.recorder.wants_digests(at.agent(), site) {
                let digests: SmallVec<[Digest; LANES]> =
                    lanes_of(lanes).map(|lane| digest(self, lane)).collect();
                self.count_access(at, manner);
                self.recorder.writer.store(at.agent(), id, &digests);
            } else {
                self.access(at, manner, id);
            }
            self.warps[at.warp].clock.advance(latency::SHARED_ACCESS);
        }
        self.warps[at.warp].effects += 1;
    }

    pub(super) fn load(&mut self, at: At<'k>, strand: &mut Strand, load: &MemoryOp) -> Result<Flow, Lost> {
        if matches!(load.address.space, Space::Global | Space::Generic) {
            self.warps[at.warp].clock.advance(latency::GLOBAL_READ);
        }
        if at.step.demand == Demand::NONE && !at.step.reach.meets(Reach::SHARED) && !load.order.acquires() {
            return Ok(Flow::Go);
        }
        let addresses = self.addresses(at, load.address)?;
        if at.step.demand != Demand::NONE {
            self.load_values(at, &addresses, load);
        }
        if spin::is_memory_poll(at.step) || load.order.acquires() {
            return Ok(self.strong_load(at, strand, &addresses, load));
        }
        self.record_lanes(at, &addresses, load.bytes(), Manner { strength: load.strength, ..Manner::READ });
        Ok(Flow::Go)
    }

    fn load_values(&mut self, at: At, addresses: &Addresses, load: &MemoryOp) {
        if let Some(cause) = self.blank_source(at, addresses, at.step.demand) {
            return self.warps[at.warp].registers.forget(&at.step.outputs, at.lanes, cause);
        }
        let (size, mut values) = (load.element_bytes, [0; LANES]);
        let class = if load.signed { Class::Signed } else { Class::Unsigned };
        let widener = Type { class, ..Type::unsigned(8 * size) }.widener();
        for (index, &output) in (0..).zip(&at.step.outputs) {
            let (mask, mut doubt) = (low_bits(self.program.registers[output.index()].bits), addresses.doubt);
            for lane in lanes_of(at.lanes) {
                let (value, taint) =
                    self.read_number(self.lane_target(at, addresses, lane).plus(index * size), size);
                values[lane] = widener.widen(value) & mask;
                doubt.add(lane, taint);
            }
            self.warps[at.warp].registers.set(output, at.lanes, &values, doubt);
            if addresses.shared != 0
                && self.program.facts.has_mbarriers
                && at.step.demand.includes(Demand::STEERS)
            {
                self.note_origin(at, output, values[at.first_lane()]);
            }
        }
    }

    /// The taint of a whole read of global memory, if it is not worth making.
    fn blank_source(&self, at: At, addresses: &Addresses, demand: Demand) -> Option<Taint> {
        if addresses.doubt.blanks(at.lanes) {
            return Some(addresses.doubt.cause);
        }
        if addresses.space != Space::Global || demand.includes(Demand::STAND_IN) {
            return None;
        }
        let unknown = |lane| self.global.wholly_unknown(addresses.row[lane]);
        lanes_of(at.lanes).try_fold(addresses.doubt.cause, |all, lane| Some(all.join(unknown(lane)?)))
    }

    fn note_origin(&mut self, at: At, register: Reg, value: u64) {
        let origin = Origin::new(self.site(at), value);
        let warp = &mut self.warps[at.warp];
        let known = warp.origins.iter().position(|other| *other == origin);
        let index = known.or_else(|| {
            warp.origins
                .iter()
                .rposition(|other| other.site == origin.site)
                .filter(|_| warp.origins.len() >= ORIGINS)
        });
        let index = index.unwrap_or_else(|| {
            warp.origins.push(origin);
            warp.origins.len() - 1
        });
        warp.origins[index] = origin;
        warp.registers.set_origin(register, index as u32 + 1);
    }

    /// What one lane of a store writes.
    #[inline]
    pub(super) fn pack(&self, at: At, element_bytes: u32, lane: usize) -> Packed {
        let (registers, mut bytes) = (&self.warps[at.warp].registers, [0; VECTOR_BYTES]);
        for (index, &input) in at.step.data.iter().enumerate() {
            bytes[index * element_bytes as usize..][..8]
                .copy_from_slice(&registers.lane(input, lane).to_le_bytes());
        }
        (bytes, registers.doubts(&at.step.data).of(lane))
    }

    pub(super) fn store(&mut self, at: At<'k>, store: &MemoryOp) -> Result<Flow, Lost> {
        let is_kept = at.step.reach.meets(self.kept_buffers | Reach::SHARED | Reach::LOCAL);
        if !is_kept {
            self.warps[at.warp].effects += 1;
            return Ok(Flow::Go);
        }
        let (addresses, bytes) = (self.addresses(at, store.address)?, store.bytes());
        let manner = Manner { strength: store.strength, ..Manner::WRITE };
        self.record_stores(at, &addresses, bytes, manner, |machine, lane| {
            let (packed, taint) = machine.pack(at, store.element_bytes, lane);
            digest(&packed[..bytes as usize], taint)
        });
        if at.step.reach.meets(self.program.facts.polled) {
            self.signal_by_store(at, &addresses, store);
        }
        self.store_values(at, &addresses, store.element_bytes);
        Ok(if store.is_strong() { Flow::Yield } else { Flow::Go })
    }

    pub(super) fn store_values(&mut self, at: At, addresses: &Addresses, size: u32) {
        let unread = if self.program.facts.shared_demand == Demand::NONE { addresses.shared } else { 0 };
        for (index, &input) in (0..).zip(&at.step.data) {
            let registers = &mut self.warps[at.warp].registers;
            let (doubt, values) = (registers.doubt(input), *registers.row(input));
            for lane in lanes_of(at.lanes & !addresses.doubt.lanes & !unread) {
                let target = self.lane_target(at, addresses, lane).plus(index * size);
                self.write(target, &values[lane].to_le_bytes()[..size as usize], doubt.of(lane));
            }
        }
        if addresses.doubt.lanes != 0 {
            self.forget_memory(at.warp, at.step.reach, addresses.doubt);
        }
    }

    /// `st.bulk`.
    pub(super) fn zero_fill(&mut self, at: At, address: Address, bytes: Reg) {
        for at in lanes_of(at.lanes).map(|lane| at.with(1 << lane)) {
            let (spot, bytes) =
                (self.spot(at, address), self.first(at, bytes).min(OFFSET_MASK.into()) as u32);
            if bytes > 0 {
                let id = self.define_run(at, shared_memory(spot.cta), Manner::WRITE, spot.offset, bytes);
                self.recorder.writer.store(at.agent(), id, &[digest(&[0], Taint::KNOWN)]);
                self.write(Target::Shared(spot), &vec![0; bytes as usize], Taint::KNOWN);
            }
        }
    }

    /// `cp.async`.
    pub(super) fn small_copy(
        &mut self,
        at: At<'k>,
        to: Address,
        from: Address,
        bytes: u32,
        source_bytes: Reg,
    ) -> Result<Flow, Lost> {
        let (destinations, sources) = (self.addresses(at, to)?, self.addresses(at, from)?);
        let (demand, size_doubt) =
            (self.program.facts.shared_demand, self.warps[at.warp].registers.doubt(source_bytes));
        let fetch = |machine: &mut Self, lane: usize| {
            let (mut data, count) =
                ([0; 16], machine.warps[at.warp].registers.lane(source_bytes, lane).min(bytes.into()));
            let taint = machine.global.read(sources.row[lane], &mut data[..count as usize]);
            (
                data,
                taint.join(size_doubt.of(lane)).join(if count > 0 {
                    sources.doubt.of(lane)
                } else {
                    Taint::KNOWN
                }),
            )
        };
        self.record_stores(at, &destinations, bytes, Manner::WRITE.on(Queue::Copy), |machine, lane| {
            let (data, taint) = fetch(machine, lane);
            digest(&data[..bytes as usize], taint)
        });
        let warp = &mut self.warps[at.warp];
        warp.queues[Queue::Copy as usize]
            .finish_by(warp.clock.now() + latency::copy(bytes * at.lanes.count_ones()));
        let (cta, blank) =
            (warp.cta, self.blank_source(at, &sources, demand).filter(|_| !demand.includes(Demand::STEERS)));
        for lane in lanes_of(if demand == Demand::NONE { 0 } else { at.lanes }) {
            let offset = destinations.row[lane] & u64::from(OFFSET_MASK);
            if let Some(cause) = blank {
                self.ctas[cta].shared.forget(offset, bytes as usize, cause);
            } else {
                let (data, taint) = fetch(self, lane);
                self.ctas[cta].shared.write(offset, &data[..bytes as usize], taint);
            }
        }
        Ok(Flow::Go)
    }
}
