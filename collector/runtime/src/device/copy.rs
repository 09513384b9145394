//! Copies, fills, and frees that a stream orders.

use std::ops::Range;
use std::sync::Arc;

use trace_device::compute::{Class, Effect, Footprint, Touch};
use trace_device::{DeviceMemory, Taint};

use super::history::{Actor, Operation};
use super::queue::Place;
use super::{Device, State, fault};
use crate::status::{Answer, Status, require};
use crate::target::MEMORY_BYTES;

/// The bytes that are moved at a time. It is a multiple of every element's size.
const PIECE_BYTES: u64 = 1 << 20;
const MOST_ROWS: u64 = 1 << 24;

/// The bytes of a row, the rows of a slice, and the slices.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent(pub [u64; 3]);

impl Extent {
    pub fn linear(bytes: u64) -> Self {
        Self([bytes, 1, 1])
    }

    pub fn is_empty(self) -> bool {
        self.0.contains(&0)
    }
}

/// Where a copy's bytes lie on one side.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CopyEnd {
    pub address: u64,
    /// From one row to the next, and from one slice to the next.
    pub pitches: [u64; 2],
    /// The caller has said that it lies on the device.
    pub must_be_on_device: bool,
}

impl CopyEnd {
    pub fn linear(address: u64, must_be_on_device: bool) -> Self {
        Self { address, pitches: [0; 2], must_be_on_device }
    }

    /// From its first byte to its last, if its rows rise and do not overlap.
    fn hull(self, Extent([width, height, depth]): Extent) -> Answer<Range<u64>> {
        let [row, slice] = self.pitches;
        let slice_bytes = row.saturating_mul(height - 1).saturating_add(width);
        require(
            (height == 1 || row >= width) && (depth == 1 || slice >= slice_bytes),
            Status::INVALID_PITCH,
        )?;
        require(height.saturating_mul(depth) <= MOST_ROWS, Status::INVALID_VALUE)?;
        let bytes = slice.saturating_mul(depth - 1).saturating_add(slice_bytes);
        Ok(self.address..self.address.checked_add(bytes).ok_or(Status::INVALID_VALUE)?)
    }

    fn rows(self, Extent([width, height, depth]): Extent) -> impl Iterator<Item = Range<u64>> {
        (0..height * depth).map(move |row| {
            let start =
                self.address + row % height * self.pitches[0] + row / height * self.pitches[1];
            start..start + width
        })
    }

    /// The address and the size of each piece.
    fn pieces(self, extent: Extent) -> impl Iterator<Item = (u64, usize)> {
        self.rows(extent).flat_map(|row| {
            let starts = row.clone().step_by(PIECE_BYTES as usize);
            starts.map(move |start| (start, (row.end - start).min(PIECE_BYTES) as usize))
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Copy {
    /// The function that asked for it.
    pub call: Arc<str>,
    pub to: CopyEnd,
    pub from: CopyEnd,
    pub extent: Extent,
    /// The pieces of its source, if the host was free to change that before the copy was due.
    pub staged: Option<Arc<Vec<Vec<u8>>>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Fill {
    pub call: Arc<str>,
    pub to: CopyEnd,
    pub extent: Extent,
    /// One, two or four bytes.
    pub element: Vec<u8>,
}

/// Whose memory one end of a copy is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Device,
    /// The host's, which the device can reach.
    Mapped,
    Pageable,
}

impl Side {
    pub fn is_pageable(self) -> bool {
        self == Self::Pageable
    }

    pub fn is_on_device(self) -> bool {
        self == Self::Device
    }
}

fn touches(
    end: CopyEnd,
    extent: Extent,
    side: Side,
    effect: Effect,
) -> Option<(Class, Vec<Touch>)> {
    let rows = end.rows(extent).map(|bytes| Touch { bytes, instruction: 0 });
    (side != Side::Pageable).then(|| (Class { effect, ..Class::default() }, rows.collect()))
}

impl Device {
    /// Finds out whose memory an end is. One that leaves its allocation is a fault, and fails.
    pub fn side(
        &self,
        state: &State,
        call: &Arc<str>,
        end: CopyEnd,
        extent: Extent,
        writes: bool,
    ) -> Answer<Side> {
        let hull = end.hull(extent)?;
        let memory = &state.allocations.memory;
        let located = memory.locate(hull.start);
        // The host may have memory among the device's addresses, as a stack under Valgrind is.
        // Where an allocation has them too, a copy that leaves it must still be reported.
        let is_only_the_hosts = || located.is_none() && self.host.get::<u8>(hull.start).is_ok();
        let claims_device = || {
            end.must_be_on_device
                || DeviceMemory::is_device_address(hull.start) && !is_only_the_hosts()
        };
        match located {
            Some((allocation, _)) if hull.end <= allocation.addresses().end => {
                return Ok(if allocation.is_on_host() { Side::Mapped } else { Side::Device });
            }
            _ if !claims_device() => {
                require(hull.end - hull.start <= MEMORY_BYTES, Status::INVALID_VALUE)?;
                self.host.get::<u8>(hull.start).and(self.host.get::<u8>(hull.end - 1))?;
                return Ok(Side::Pageable);
            }
            _ => {}
        }
        let touch = Touch { bytes: hull, instruction: 0 };
        let fault = fault::stray(&Actor::Call(call.clone()), &touch, writes, memory);
        self.observer.fault(&self.program, fault);
        Err(Status::INVALID_VALUE)
    }

    /// Reads the source of a copy now.
    pub fn stage(&self, copy: &mut Copy) -> Answer {
        let pieces =
            copy.from.pieces(copy.extent).map(|(at, bytes)| self.host.array(at, bytes as u64));
        copy.staged = Some(Arc::new(pieces.collect::<Answer<_>>()?));
        Ok(())
    }

    pub(super) fn copy(&self, state: &mut State, copy: &Copy, place: Place) -> Answer {
        let Copy { call, to, from, extent, staged } = copy;
        let target = self.side(state, call, *to, *extent, true)?;
        let source = match staged {
            Some(_) => Side::Pageable,
            None => self.side(state, call, *from, *extent, false)?,
        };
        let parts = [
            touches(*from, *extent, source, Effect::Read),
            touches(*to, *extent, target, Effect::Write),
        ];
        self.transfer(state, call, place, parts.into_iter().flatten().collect(), |state| {
            let mut data = Vec::new();
            for (index, ((from, bytes), (to, _))) in
                from.pieces(*extent).zip(to.pieces(*extent)).enumerate()
            {
                let allocations = &mut state.allocations;
                let mut unknown = Vec::new();
                data.resize(bytes, 0);
                match (staged, source, target) {
                    (Some(pieces), ..) => data.copy_from_slice(&pieces[index]),
                    (_, Side::Device, Side::Device) => {
                        unknown = allocations.memory.load(from, &mut data)
                    }
                    (_, Side::Device, _) => {
                        allocations
                            .load_for_host(from, &mut data)
                            .into_iter()
                            .for_each(|it| self.lacks(it));
                    }
                    _ => self.host.read(from, &mut data)?,
                }
                self.store(state, target, to, &data)?;
                for (run, taint) in unknown {
                    state.allocations.memory.store(to + run.start as u64, &data[run], taint);
                }
            }
            Ok(())
        })
    }

    pub(super) fn fill(&self, state: &mut State, fill: &Fill, place: Place) -> Answer {
        let Fill { call, to, extent, element } = fill;
        let target = self.side(state, call, *to, *extent, true)?;
        let data = element.repeat(extent.0[0].min(PIECE_BYTES) as usize / element.len());
        let footprint = Vec::from_iter(touches(*to, *extent, target, Effect::Write));
        self.transfer(state, call, place, footprint, |state| {
            to.pieces(*extent)
                .try_for_each(|(to, bytes)| self.store(state, target, to, &data[..bytes]))
        })
    }

    fn store(&self, state: &mut State, side: Side, address: u64, data: &[u8]) -> Answer {
        if side != Side::Device {
            return self.host.write(address, data);
        }
        state.allocations.memory.store(address, data, Taint::KNOWN);
        Ok(())
    }

    /// Does `work`, and compares its footprint with those of other operations.
    fn transfer(
        &self,
        state: &mut State,
        call: &Arc<str>,
        place: Place,
        footprint: Footprint,
        work: impl FnOnce(&mut State) -> Answer,
    ) -> Answer {
        let operation = Operation { actor: Actor::Call(call.clone()), place, footprint };
        // A clone makes the first write to an allocation copy it, so it is taken only if needed.
        let before =
            state.history.has_rival_writes(&operation).then(|| state.allocations.memory.clone());
        work(state)?;
        self.add_to_history(state, operation, before.as_ref());
        Ok(())
    }

    /// A free counts as a write of the whole buffer.
    pub(super) fn free_in_order(&self, state: &mut State, address: u64, place: Place) -> Answer {
        let buffer = state.allocations.find(address).ok_or(Status::INVALID_VALUE)?;
        let whole = touches(
            CopyEnd::linear(address, true),
            Extent::linear(buffer.bytes),
            Side::Device,
            Effect::Write,
        );
        let actor = Actor::Call("an asynchronous free".into());
        self.add_to_history(
            state,
            Operation { actor, place, footprint: Vec::from_iter(whole) },
            None,
        );
        state.allocations.free(address);
        Ok(())
    }
}
