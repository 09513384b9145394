//! `tensormap.replace`, `tensormap.cp_fenceproxy`, and the fences that a changed map needs.

use trace_device::Misuse;
use trace_device::global::{Operation, Rows};
use trace_formats::Misused;

use super::{Context, global};
use crate::footprint::Attributes;
use crate::layout::tensor_map::{Field, MAP_BYTES};
use crate::machine::address::Location;
use crate::machine::changed_maps::{ChangedMaps, MapLoad, MapState};
use crate::machine::mbarriers::Mbarriers;
use crate::machine::{At, partition};
use crate::program::{Address, BulkCopy, Direction, Extent, Notice, Op};

const BYTES: u32 = MAP_BYTES as u32;

pub(super) fn operation(cx: &mut Context, maps: &mut ChangedMaps, mbarriers: &Mbarriers, at: At) {
    let cta = cx.warp.cta;
    match at.step.op {
        // Triton has a whole warp replace a field, so the lanes' stores to one map count as one.
        Op::ReplaceInMap { map, field } => {
            let base = |lane| cx.warp.registers.lane(map.base, lane);
            for (_, lanes) in partition(at.lanes, base).collect::<Vec<_>>() {
                replace(cx, at.with(lanes), map, field);
                note_write(cx, maps, mbarriers, at.with(lanes), map);
            }
        }
        Op::PublishMap { to, from } => {
            publish(cx, at, to, from);
            note_write(cx, maps, mbarriers, at, to);
        }
        Op::Notice(Notice::ReleaseMaps) => {
            let is_own = |map: &&mut MapState| map.writer.is_some_and(|(_, writer)| writer == cta);
            maps.values_mut().filter(is_own).for_each(|map| map.is_released = true);
        }
        Op::Notice(Notice::AcquireMap { offset }) => {
            let base = at.step.data[0];
            let is_unknown = cx.warp.registers.unknown(base).within(at.lanes).any();
            let names = |address: u64| {
                at.each_lane()
                    .any(|at| cx.warp.first(at, base).wrapping_add_signed(offset) == address)
            };
            for (&address, map) in maps.iter_mut().filter(|(_, map)| map.is_released) {
                map.acquired |= u64::from(is_unknown || names(address)) << cta;
            }
        }
        _ => unreachable!("the step concerns no tensor map"),
    }
}

fn replace(cx: &mut Context, at: At, map: Address, field: Field) {
    let value = at.step.data[0];
    let location = cx.warp.location(at, map);
    if let Location::Shared(start) = location {
        let attributes = Attributes::WRITE.by_lanes_as_one(at.lanes);
        cx.trace.record_range(cx.warp, at, start, BYTES, attributes);
    }
    let bytes = cx.warp.first(at, value).to_le_bytes();
    let taint = cx.warp.registers.unknown(value).of_lane(at.first_lane());
    cx.memory.write(location.plus(field.offset as u32), &bytes[..field.bytes], taint);
}

fn publish(cx: &mut Context, at: At, to: Address, from: Address) {
    let from = cx.warp.shared_address(at, from);
    cx.trace.record_range(cx.warp, at, from, BYTES, Attributes::READ.collectively());
    cx.memory.copy(Location::Shared(from), cx.warp.location(at, to), BYTES);
}

fn touch_global(cx: &mut Context, at: At, address: u64, writes: bool) {
    if at.step.is_global {
        let operation = if writes { Operation::Store } else { Operation::Load };
        let attributes = Attributes::of_move(writes).by_lanes_as_one(at.lanes);
        global::rows(cx, at, Ok(&[Rows::one(address, BYTES)]), operation, attributes);
    }
}

fn note_write(
    cx: &mut Context,
    maps: &mut ChangedMaps,
    mbarriers: &Mbarriers,
    at: At,
    map: Address,
) {
    let Location::Global(address) = cx.warp.location(at, map) else { return };
    touch_global(cx, at, address, true);
    let is_released = matches!(at.step.op, Op::PublishMap { .. });
    let new = MapState { writer: Some((at.pc, cx.warp.cta)), is_released, ..MapState::default() };
    if let Some(load) = maps.insert(address, new).and_then(|old| old.last_load)
        && mbarriers[load.barrier].seen_phases <= load.phase
    {
        let what = "changes a tensor map that a copy may still read";
        let remedy = "wait for the copy first, or write the new map to other bytes";
        let misuse = Misuse::undefined(what, remedy).tolerated();
        let misuse = misuse.with(cx.trace.site_of(load.pc), "nobody has waited for this copy");
        cx.trace.misuse(at, misuse);
    }
}

/// Notes the map that a copy is about to read, if the kernel writes any.
#[inline]
pub(super) fn note_copy(
    cx: &mut Context,
    maps: &mut ChangedMaps,
    mbarriers: &mut Mbarriers,
    at: At,
    copy: &BulkCopy,
) {
    let Extent::Tensor { map, .. } = copy.extent else { return };
    let Location::Global(address) = cx.warp.location(at, map) else { return };
    if !cx.plan.facts.changes_maps {
        return;
    }
    touch_global(cx, at, address, false);
    let map = maps.entry(address).or_default();
    if let Some((writer, _)) = map.writer.filter(|_| map.acquired >> cx.warp.cta & 1 == 0) {
        let (half, fence) = match map.is_released {
            true => ("acquired", "fence.proxy.tensormap::generic.acquire.gpu"),
            false => ("released", "fence.proxy.tensormap::generic.release.gpu"),
        };
        let what = format!("copies through a tensor map that was changed, and not {half}");
        let misuse = Misuse::new(Misused::Fence, what, fence);
        let misuse = misuse.with(cx.trace.site_of(writer), "it is changed here");
        cx.trace.misuse(at, misuse);
    }
    if let Direction::In { barrier, multicast, .. } = copy.direction {
        let named = cx.warp.shared_address(at, barrier);
        let Some(address) = cx.warp.multicast(at, named, multicast).next() else { return };
        let barrier = mbarriers.at(address, cx.trace);
        let phase = mbarriers[barrier].phase;
        map.last_load = Some(MapLoad { pc: at.pc, warp: at.warp, barrier, phase });
    }
}

/// CUTLASS waits for a bulk group to be sure that its loads have read their maps.
pub(super) fn note_bulk_wait(maps: &mut ChangedMaps, at: At) {
    maps.values_mut().for_each(|map| _ = map.last_load.take_if(|load| load.warp == at.warp));
}
