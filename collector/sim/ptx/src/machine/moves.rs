//! `ld`, `st`, `st.bulk` and `cp.async`: what each lane moves by itself.

use trace_formats::Origin;
use trace_sim::{Taint, digest, ones};

use super::memory::{Addresses, Target};
use super::record::{Manner, shared_memory};
use super::warp::Strand;
use super::{At, Flow, Lost, Machine, latency};
use crate::analysis::{Demand, Reach, spin};
use crate::arithmetic::LANES;
use crate::arithmetic::types::{Class, Type, low_bits};
use crate::layout::address::OFFSET_MASK;
use crate::program::{Address, MemoryOp, Queue, Reg, Space};

/// The distinct loads that a warp remembers as origins.
const ORIGINS: usize = 1 << 8;

/// The bytes of one lane, with room to take any element as 8 bytes.
type Vector = [u8; MemoryOp::MOST_BYTES as usize + 8];
const EMPTY: Vector = [0; _];

fn element(vector: &Vector, offset: usize) -> u64 {
    vector[offset..].first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes))
}

impl<'k> Machine<'k> {
    pub(super) fn load(
        &mut self,
        at: At<'k>,
        strand: &mut Strand,
        load: &MemoryOp,
    ) -> Result<Flow, Lost> {
        if matches!(load.address.space, Space::Global | Space::Generic) {
            self.warps[at.warp].clock.advance(latency::GLOBAL_READ);
        }
        if at.step.demand == Demand::NONE
            && !at.step.reach.meets(Reach::SHARED)
            && !load.order.acquires()
        {
            return Ok(Flow::Go);
        }
        let addresses = self.addresses(at, load.address)?;
        if at.step.demand != Demand::NONE {
            self.load_values(at, &addresses, load);
        }
        if spin::is_memory_poll(at.step) || load.order.acquires() {
            return Ok(self.strong_load(at, strand, &addresses, load));
        }
        self.record_lanes(
            at,
            &addresses,
            load.bytes(),
            Manner { strength: load.strength, ..Manner::READ },
        );
        Ok(Flow::Go)
    }

    fn load_values(&mut self, at: At, addresses: &Addresses, load: &MemoryOp) {
        if let Some(cause) = self.blank_source(at, addresses, at.step.demand) {
            return self.warps[at.warp].registers.forget(&at.step.outputs, at.lanes, cause);
        }
        let mut vectors = [EMPTY; LANES];
        let mut doubt = addresses.doubt;
        for lane in ones(at.lanes) {
            let into = &mut vectors[lane][..load.bytes() as usize];
            doubt.add(lane, self.read(self.lane_target(at, addresses, lane), into));
        }
        let size = load.element_bytes;
        let steers = at.step.demand.includes(Demand::STEERS);
        let class = if load.signed { Class::Signed } else { Class::Unsigned };
        let widener = Type { class, ..Type::unsigned(8 * size) }.widener();
        for (offset, &output) in (0..).step_by(size as usize).zip(&at.step.outputs) {
            // An element that steers must not be spoilt by an unknown neighbour.
            let mut own = if steers { addresses.doubt } else { doubt };
            for lane in ones(if steers { doubt.lanes } else { 0 }) {
                own.add(
                    lane,
                    self.read_number(self.lane_target(at, addresses, lane).plus(offset), size).1,
                );
            }
            if own.blanks(at.lanes) {
                self.warps[at.warp].registers.forget(&[output], at.lanes, own.cause);
                continue;
            }
            let mask = low_bits(self.program.registers[output.index()].bits);
            let values = vectors
                .each_ref()
                .map(|vector| widener.widen(element(vector, offset as usize)) & mask);
            self.warps[at.warp].registers.set(output, at.lanes, &values, own);
            if steers && addresses.shared != 0 && self.program.facts.has_mbarriers {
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
        // Buffers lie much further apart than this.
        let first = addresses.row[at.first_lane()];
        let is_near = ones(at.lanes).all(|lane| (addresses.row[lane] ^ first) >> 32 == 0);
        Some(self.global.wholly_unknown(first).filter(|_| is_near)?.join(addresses.doubt.cause))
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
    fn pack(&self, at: At, element_bytes: u32, lane: usize) -> Vector {
        let registers = &self.warps[at.warp].registers;
        let mut vector = EMPTY;
        for (offset, &input) in (0..).step_by(element_bytes as usize).zip(&at.step.data) {
            vector[offset..][..8].copy_from_slice(&registers.lane(input, lane).to_le_bytes());
        }
        vector
    }

    /// The first 8 bytes that one lane of a store writes, if they are known.
    pub(super) fn stored_word(&self, at: At, store: &MemoryOp, lane: usize) -> Option<u64> {
        let is_known = self.warps[at.warp].registers.doubts(&at.step.data).of(lane).is_known();
        is_known.then(|| {
            element(&self.pack(at, store.element_bytes, lane), 0) & low_bits(8 * store.bytes())
        })
    }

    pub(super) fn store(&mut self, at: At<'k>, store: &MemoryOp) -> Result<Flow, Lost> {
        self.warps[at.warp].effects += 1;
        if !at.step.reach.meets(self.kept_buffers | Reach::SHARED | Reach::LOCAL) {
            return Ok(Flow::Go);
        }
        let addresses = self.addresses(at, store.address)?;
        let bytes = store.bytes();
        let doubt = self.warps[at.warp].registers.doubts(&at.step.data);
        let manner = Manner { strength: store.strength, ..Manner::WRITE };
        self.record_stores(at, &addresses, bytes, manner, |machine, lane| {
            Some(doubt.of(lane)).filter(|taint| taint.has_bits()).and_then(|taint| {
                digest(&machine.pack(at, store.element_bytes, lane)[..bytes as usize], taint)
            })
        });
        if at.step.reach.meets(self.program.facts.polled) {
            self.signal_by_store(at, &addresses, store);
        }
        self.store_values(at, &addresses, store);
        Ok(if store.is_strong() { Flow::Yield } else { Flow::Go })
    }

    pub(super) fn store_values(&mut self, at: At, addresses: &Addresses, store: &MemoryOp) {
        let unread =
            if self.program.facts.shared_demand == Demand::NONE { addresses.shared } else { 0 };
        let registers = &self.warps[at.warp].registers;
        let doubt = registers.doubts(&at.step.data);
        let size = store.element_bytes;
        let is_mixed =
            at.step.data.iter().any(|&input| registers.doubt(input).lanes != doubt.lanes);
        for lane in ones(at.lanes & !addresses.doubt.lanes & !unread) {
            let target = self.lane_target(at, addresses, lane);
            match target {
                _ if is_mixed => {
                    for (offset, &input) in (0..).step_by(size as usize).zip(&at.step.data) {
                        let registers = &self.warps[at.warp].registers;
                        let bytes = registers.lane(input, lane).to_le_bytes();
                        let taint = registers.doubt(input).of(lane);
                        self.write(target.plus(offset), &bytes[..size as usize], taint);
                    }
                }
                Target::Shared(spot) if !doubt.of(lane).has_bits() => {
                    self.ctas[spot.cta].shared.forget(
                        spot.offset.into(),
                        store.bytes() as usize,
                        doubt.cause,
                    );
                }
                _ => {
                    _ = self.write(
                        target,
                        &self.pack(at, size, lane)[..store.bytes() as usize],
                        doubt.of(lane),
                    )
                }
            }
        }
        if addresses.doubt.lanes != 0 {
            self.forget_memory(at.warp, at.step.reach, addresses.doubt);
        }
    }

    /// `st.bulk`.
    pub(super) fn zero_fill(&mut self, at: At, address: Address, bytes: Reg) {
        for at in ones(at.lanes).map(|lane| at.with(1 << lane)) {
            let spot = self.spot(at, address);
            let bytes = self.first(at, bytes).min(OFFSET_MASK.into()) as u32;
            if bytes > 0 {
                let id =
                    self.define_run(at, shared_memory(spot.cta), Manner::WRITE, spot.offset, bytes);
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
        let destinations = self.addresses(at, to)?;
        let sources = self.addresses(at, from)?;
        let size_doubt = self.warps[at.warp].registers.doubt(source_bytes);
        let fetch = |machine: &Self, lane: usize| {
            let count = machine.warps[at.warp].registers.lane(source_bytes, lane).min(bytes.into())
                as usize;
            let mut data = [0; 16];
            let doubt = if count > 0 { size_doubt.or(sources.doubt) } else { size_doubt };
            let taint = machine.global.read(sources.row[lane], &mut data[..count]);
            (data, taint.join(doubt.of(lane)))
        };
        self.record_stores(
            at,
            &destinations,
            bytes,
            Manner::WRITE.on(Queue::Copy),
            |machine, lane| {
                let (data, taint) = fetch(machine, lane);
                digest(&data[..bytes as usize], taint)
            },
        );
        let warp = &mut self.warps[at.warp];
        let demand = self.program.facts.shared_demand;
        warp.queues[Queue::Copy as usize]
            .finish_by(warp.clock.now() + latency::copy(bytes * at.lanes.count_ones()));
        if demand == Demand::NONE {
            return Ok(Flow::Go);
        }
        let cta = warp.cta;
        let offset = |lane: usize| destinations.row[lane] & u64::from(OFFSET_MASK);
        match self.blank_source(at, &sources, demand) {
            // The usual size, as a constant, makes each of these one instruction.
            Some(cause) if bytes == 16 => ones(at.lanes)
                .for_each(|lane| self.ctas[cta].shared.forget(offset(lane), 16, cause)),
            Some(cause) => ones(at.lanes)
                .for_each(|lane| self.ctas[cta].shared.forget(offset(lane), bytes as usize, cause)),
            None => ones(at.lanes).for_each(|lane| {
                let (data, taint) = fetch(self, lane);
                self.ctas[cta].shared.write(offset(lane), &data[..bytes as usize], taint);
            }),
        }
        Ok(Flow::Go)
    }
}
