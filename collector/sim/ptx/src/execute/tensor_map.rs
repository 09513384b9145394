//! `tensormap.replace` and `tensormap.cp_fenceproxy`.

use super::Context;
use crate::footprint::Attributes;
use crate::layout::tensor_map::{Field, MAP_BYTES};
use crate::machine::address::Location;
use crate::machine::{At, partition};
use crate::program::Address;

/// Triton has a whole warp replace a field, so the lanes' stores to one map count as one.
pub(super) fn replace(cx: &mut Context, at: At, map: Address, field: Field) {
    let value = at.step.data[0];
    let by_map: Vec<_> =
        partition(at.lanes, |lane| cx.warp.registers.lane(map.base, lane)).collect();
    for (_, lanes) in by_map {
        let at = at.with(lanes);
        let location = cx.warp.location(at, map);
        if let Location::Shared(start) = location {
            let attributes = Attributes::WRITE.by_lanes_as_one(lanes);
            cx.trace.record_range(cx.warp, at, start, MAP_BYTES as u32, attributes);
        }
        let bytes = cx.warp.first(at, value).to_le_bytes();
        let taint = cx.warp.registers.unknown(value).of_lane(at.first_lane());
        cx.memory.write(location.plus(field.offset as u32), &bytes[..field.bytes], taint);
    }
}

pub(super) fn publish(cx: &mut Context, at: At, to: Address, from: Address) {
    let from = cx.warp.shared_address(at, from);
    cx.trace.record_range(cx.warp, at, from, MAP_BYTES as u32, Attributes::READ.collectively());
    cx.memory.copy(Location::Shared(from), cx.warp.location(at, to), MAP_BYTES as u32);
}
