//! Bulk and tensor copies, `st.async`, tensor maps and cluster launch control.

use std::ops::Range;

use trace_formats::{AccessId, Scope, Strength};
use trace_sim::{Taint, ones};

use super::memory::{Addresses, Spot, Target};
use super::record::{Manner, shared_memory};
use super::registers::Doubt;
use super::{At, Flow, Lost, Machine, latency, partition};
use crate::analysis::{Demand, Reach};
use crate::layout::address::OFFSET_MASK;
use crate::layout::tensor_map::{Field, MAP_BYTES, Reader, Tensor, Tile};
use crate::program::{
    Address, Atomic, BulkCopy, Direction, Extent, MemoryOp, Queue, Reg, TensorMode,
};

/// How many times `clusterlaunchcontrol.try_cancel` succeeds for one cluster.
pub(crate) const STOLEN_CLUSTERS: u64 = 3;

/// The end of one bulk copy that is not its shared address.
enum Far {
    Bytes { target: Target, bytes: u32, taint: Taint },
    Tile { tile: Tile, buffer: Option<u64>, tensor: Option<Tensor>, mode: TensorMode },
}

impl Far {
    fn transferred_bytes(&self) -> u32 {
        match self {
            Self::Bytes { bytes, .. } => *bytes,
            Self::Tile { tile, .. } => tile.transferred_bytes(),
        }
    }
}

impl<'k> Machine<'k> {
    pub(super) fn bulk_copy(&mut self, at: At<'k>, copy: &BulkCopy) -> Result<Flow, Lost> {
        // The CUTLASS DSL has every lane of a warp issue the same store.
        let registers = &self.warps[at.warp].registers;
        let is_uniform = |&input: &Reg| registers.uniform(input).is_some();
        let is_one = matches!(copy.direction, Direction::Out)
            && at.step.controls.iter().chain(&at.step.pointers).all(is_uniform);
        for at in partition(at.lanes, |lane| if is_one { 0 } else { lane })
            .map(|(_, lanes)| at.with(lanes))
        {
            let far = self.far_end(at, &copy.extent)?;
            let spot = self.spot(at, copy.shared);
            match copy.direction {
                _ if far.transferred_bytes() == 0 => {}
                Direction::Out => self.copy_out(at, spot, &far),
                Direction::In { barrier, multicast, paired } => {
                    let barrier = self.spot(at, barrier);
                    for spot in self.multicast(at, spot, multicast) {
                        let cta = match multicast {
                            None => barrier.cta,
                            Some(_) if paired => spot.cta & !1 | barrier.cta & 1,
                            Some(_) => spot.cta,
                        };
                        self.copy_in(
                            at,
                            spot,
                            &far,
                            Spot { cta: cta.min(self.ctas.len() - 1), ..barrier },
                            copy.reduces,
                        );
                    }
                }
            }
        }
        Ok(Flow::Yield)
    }

    fn far_end(&mut self, at: At, extent: &Extent) -> Result<Far, Lost> {
        let (map, rank, mode) = match *extent {
            Extent::Tensor { map, rank, mode } => (self.first_target(at, map), rank, mode),
            Extent::Bytes { other, bytes } => {
                let taint = self.warps[at.warp].registers.doubt(other.base).of(at.first_lane());
                let bytes = (self.first(at, bytes) as u32).min(OFFSET_MASK);
                return Ok(Far::Bytes { target: self.first_target(at, other), bytes, taint });
            }
        };
        let mut reader = Reader::new(rank, |field: Field| {
            self.read_number(map.plus(field.offset as u32), field.bytes as u32)
        });
        let tile = reader.tile();
        let tile_taint = reader.taint;
        let buffer = Some(reader.buffer()).filter(|_| reader.taint.is_known());
        let tensor = reader.tensor();
        if !tile_taint.is_known() {
            return Err(self.explain(Doubt::new(at.lanes, tile_taint), "the tensor map"));
        }
        let halo = if let TensorMode::Im2col { halo, .. } = mode {
            self.first(at, halo) as u16
        } else {
            0
        };
        let tile = tile.in_mode(mode, halo);
        if !(1..=1 << 19).contains(&tile.shared_bytes()) {
            return Err(
                "the bytes at this address are not a tensor map; give the argument the type `tensormap`"
                    .into(),
            );
        }
        Ok(Far::Tile { tile, buffer, tensor, mode })
    }

    fn define_near_end(&mut self, at: At, spot: Spot, far: &Far, manner: Manner) -> AccessId {
        match far {
            Far::Bytes { bytes, .. } => {
                self.define_run(at, shared_memory(spot.cta), manner, spot.offset, *bytes)
            }
            Far::Tile { tile, .. } => {
                let key = [spot.offset, tile.shared_bytes(), tile.swizzle.width, tile.swizzle.atom];
                self.define_ranges(at, shared_memory(spot.cta), manner, &key, || {
                    tile.ranges(spot.offset)
                })
            }
        }
    }

    fn copy_out(&mut self, at: At, spot: Spot, far: &Far) {
        let collective = !at.lanes.is_power_of_two();
        let manner = Manner { collective, ..Manner::READ.on(Queue::Bulk).through_proxy() };
        let id = self.define_near_end(at, spot, far, manner);
        self.access(at, manner, id);
        let warp = &mut self.warps[at.warp];
        warp.effects += 1;
        warp.queues[Queue::Bulk as usize]
            .finish_by(warp.clock.now() + latency::copy(far.transferred_bytes()));
        match far {
            Far::Bytes { .. } => self.forget_memory(at.warp, at.step.reach, Doubt::NONE),
            Far::Tile { buffer, .. } if self.kept_buffers.meets(Reach::GLOBAL) => {
                self.global.forget(*buffer)
            }
            Far::Tile { .. } => {}
        }
    }

    fn copy_in(&mut self, at: At, spot: Spot, far: &Far, barrier: Spot, reduces: bool) {
        let strength = if reduces { Strength::Atomic(Scope::Group) } else { Strength::Plain };
        let write = self.define_near_end(
            at,
            spot,
            far,
            Manner { strength, ..Manner::WRITE.through_proxy() },
        );
        let read = match *far {
            Far::Bytes { target: Target::Shared(source), bytes, .. } => Some(self.define_run(
                at,
                shared_memory(source.cta),
                Manner::READ.through_proxy(),
                source.offset,
                bytes,
            )),
            _ => None,
        };
        if self.program.facts.shared_demand != Demand::NONE {
            self.deliver(at, spot, far, reduces);
        }
        self.transfer(at, barrier, far.transferred_bytes(), Some(write), read);
    }

    /// Moves a copy's values, or makes its destination unknown.
    fn deliver(&mut self, at: At, spot: Spot, far: &Far, reduces: bool) {
        let wants_stand_ins = self.program.facts.shared_demand.includes(Demand::STAND_IN);
        let blank = |address| self.global.wholly_unknown(address).filter(|_| !wants_stand_ins);
        let (ranges, cause): (Vec<Range<u32>>, _) = match far {
            &Far::Bytes { target, bytes, taint } => {
                let cause = match target {
                    _ if reduces || !taint.is_known() => Some(taint),
                    Target::Global(address) => blank(address),
                    _ => None,
                };
                let Some(cause) = cause else {
                    return self.move_bytes(target, Target::Shared(spot), bytes);
                };
                (std::iter::once(spot.offset..spot.offset.saturating_add(bytes)).collect(), cause)
            }
            Far::Tile { tile, tensor, mode, .. } => {
                let taint = self.warps[at.warp].registers.doubts(&at.step.data).of(at.first_lane());
                let is_plain = tile.element_bits[0] >= 8
                    && taint.is_known()
                    && !matches!(mode, TensorMode::Im2col { .. });
                match tensor.as_ref().map(|tensor| (tensor, blank(tensor.address))) {
                    Some((tensor, None)) if is_plain => {
                        return self.move_tile(at, spot, tile, tensor, *mode);
                    }
                    other => (
                        tile.ranges(spot.offset),
                        other.and_then(|(_, cause)| cause).unwrap_or(taint),
                    ),
                }
            }
        };
        ranges.into_iter().for_each(|range| {
            self.ctas[spot.cta].shared.forget(range.start.into(), range.len(), cause)
        });
    }

    /// Copies in pieces of 16 bytes, and of single bytes where a piece is known only in part.
    fn move_bytes(&mut self, from: Target, to: Target, bytes: u32) {
        let mut piece = [0; 16];
        for start in (0..bytes.min(1 << 19)).step_by(piece.len()) {
            let piece = &mut piece[..(bytes - start).min(16) as usize];
            let taint = self.read(from.plus(start), piece);
            if taint.is_known() || matches!(from, Target::Global(_)) {
                self.write(to.plus(start), piece, taint);
                continue;
            }
            for byte in start..start + piece.len() as u32 {
                let (value, taint) = self.read_number(from.plus(byte), 1);
                self.write(to.plus(byte), &[value as u8], taint);
            }
        }
    }

    /// Brings a tile row by row. Elements outside the tensor are zero.
    fn move_tile(&mut self, at: At, spot: Spot, tile: &Tile, tensor: &Tensor, mode: TensorMode) {
        let start: Vec<i64> = at
            .step
            .data
            .iter()
            .map(|&coordinate| (self.first(at, coordinate) as i32).into())
            .collect();
        let size = i64::from(tile.element_bits[0] / 8);
        let row_bytes = tile.counts[0] * tile.element_bits[0] / 8;
        // The bytes of a row that lie inside the tensor.
        let [first, last] = [-start[0], tensor.sizes[0] as i64 - start[0]]
            .map(|element| (element * size).clamp(0, row_bytes.into()) as usize);
        let mut data = vec![0; row_bytes as usize];
        for row in 0..tile.shared_bytes() / row_bytes {
            let mut rest = row;
            let mut address =
                Some(tensor.address.wrapping_add_signed(start[0] * size + first as i64));
            for dimension in 1..5 {
                let index = rest % tile.counts[dimension];
                let position = match mode {
                    TensorMode::FourRows if dimension == 1 => start[1 + index as usize],
                    TensorMode::FourRows => 0,
                    _ => start.get(dimension).map_or(0, |start| {
                        start + i64::from(index) * tensor.steps[dimension] as i64
                    }),
                } as u64;
                rest /= tile.counts[dimension];
                address = address.filter(|_| position < tensor.sizes[dimension]).map(|address| {
                    address.wrapping_add(position.wrapping_mul(tensor.strides[dimension]))
                });
            }
            data.fill(0);
            let taint = address.map_or(Taint::KNOWN, |address| {
                self.global.read(address, &mut data[first..last.max(first)])
            });
            for (chunk, offset) in data.chunks(16).zip((row * row_bytes..).step_by(16)) {
                self.ctas[spot.cta].shared.write(
                    tile.swizzle.apply(spot.offset.wrapping_add(offset)).into(),
                    chunk,
                    taint,
                );
            }
        }
    }

    /// `st.async` and `red.async`.
    pub(super) fn async_store(
        &mut self,
        at: At<'k>,
        store: &MemoryOp,
        update: Option<&Atomic>,
        barrier: Address,
    ) -> Result<Flow, Lost> {
        let addresses = self.addresses(at, store.address)?;
        let ends = |lane: usize| {
            (
                self.spot(at.with(1 << lane), store.address).cta,
                self.spot(at.with(1 << lane), barrier),
            )
        };
        let mut parts: Vec<_> = partition(at.lanes, ends).collect();
        while let Some(((cta, barrier), all)) = parts.pop() {
            // Each lane's bytes count alone, so a phase that expects too few ends among them.
            let enough =
                usize::try_from(self.expected_bytes(barrier) / i64::from(store.bytes())).ok();
            let lanes = ones(all).take(enough.filter(|&count| count > 0).unwrap_or(usize::MAX));
            let lanes = lanes.fold(0, |lanes, lane| lanes | 1 << lane);
            parts.extend((lanes != all).then_some(((cta, barrier), all & !lanes)));
            let at = at.with(lanes);
            let addresses = Addresses { shared: lanes, ..addresses };
            let manner = Manner { strength: store.strength, ..Manner::WRITE };
            let write = self.define_lanes(at, cta, &addresses, store.bytes(), manner);
            match update {
                Some(update) => _ = self.update_values(at, &addresses, store, update),
                None => self.store_values(at, &addresses, store),
            }
            self.transfer(at, barrier, store.bytes() * lanes.count_ones(), Some(write), None);
        }
        Ok(Flow::Yield)
    }

    pub(super) fn try_cancel(
        &mut self,
        at: At,
        response: Address,
        barrier: Address,
        multicast: bool,
    ) -> Flow {
        let launch = &self.kernel.launch;
        for at in ones(at.lanes).map(|lane| at.with(1 << lane)) {
            self.stolen_clusters += 1;
            let victim = Some(self.cluster + self.stolen_clusters).filter(|&victim| {
                victim < launch.group_count() && self.stolen_clusters <= STOLEN_CLUSTERS
            });
            let words = victim.map_or([0; 4], |victim| {
                let [x, y, z] = [0, 1, 2]
                    .map(|axis| launch.group_position(victim)[axis] * launch.cluster[axis]);
                [x, y, z, 1]
            });
            let response = self.spot(at, response);
            let barrier = self.spot(at, barrier);
            for cta in if multicast { 0..self.ctas.len() } else { response.cta..response.cta + 1 } {
                let write = self.define_run(
                    at,
                    shared_memory(cta),
                    Manner::WRITE.through_proxy(),
                    response.offset,
                    16,
                );
                self.write(
                    Target::Shared(Spot { cta, ..response }),
                    words.map(u32::to_le_bytes).as_flattened(),
                    Taint::KNOWN,
                );
                self.transfer(at, Spot { cta, ..barrier }, 16, Some(write), None);
            }
        }
        Flow::Yield
    }

    /// Triton has a whole warp replace a field, so the lanes' stores count as one.
    pub(super) fn replace_in_map(&mut self, at: At, map: Address, field: Field) {
        let (value, registers): (Reg, _) = (at.step.data[0], &self.warps[at.warp].registers);
        for (_, lanes) in
            partition(at.lanes, |lane| registers.lane(map.base, lane)).collect::<Vec<_>>()
        {
            let at = at.with(lanes);
            let target = self.first_target(at, map);
            let taint = self.warps[at.warp].registers.doubt(value).of(at.first_lane());
            if let Target::Shared(spot) = target {
                let manner = Manner { collective: !lanes.is_power_of_two(), ..Manner::WRITE };
                self.access_run(at, shared_memory(spot.cta), manner, spot.offset, MAP_BYTES as u32);
            }
            self.write(
                target.plus(field.offset as u32),
                &self.first(at, value).to_le_bytes()[..field.bytes],
                taint,
            );
        }
    }

    pub(super) fn publish_map(&mut self, at: At, to: Address, from: Address) {
        let spot = self.spot(at, from);
        self.access_run(
            at,
            shared_memory(spot.cta),
            Manner::READ.collectively(),
            spot.offset,
            MAP_BYTES as u32,
        );
        self.move_bytes(Target::Shared(spot), self.first_target(at, to), MAP_BYTES as u32);
    }
}
