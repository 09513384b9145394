//! `cp.async.bulk` and `cp.reduce.async.bulk`, with their tensor forms.

use smallvec::SmallVec;
use trace_device::Taint;
use trace_device::global::{Operation, Rows};
use trace_formats::{Scope, Strength};

use super::mbarrier::{Transfer, start_transfer};
use super::placed_tile::PlacedTile;
use super::{Context, Executed, Next, evaluate, global};
use crate::footprint::Attributes;
use crate::layout::address::OFFSET_MASK;
use crate::layout::tensor_map::{Field, Reader, Tensor, Tile};
use crate::machine::accesses::Defined;
use crate::machine::address::{Location, SharedAddress};
use crate::machine::mbarriers::Mbarriers;
use crate::machine::trace::Trace;
use crate::machine::{At, Stop, Unknown, latency, partition};
use crate::program::{BulkCopy, Demand, Direction, Extent, Op, Queue, Reach, Reg, TensorMode};

/// The end of a copy that is not its [`BulkCopy::shared`] address.
#[expect(clippy::large_enum_variant, reason = "one lives on the stack for the length of a copy")]
pub(super) enum FarEnd {
    /// `taint` is that of the address.
    Bytes { start: Location, bytes: u32, taint: Taint },
    /// `buffer` is the tensor's address and `tensor` its shape, if they are known.
    Tile { tile: Tile, buffer: Option<u64>, tensor: Option<Tensor>, mode: TensorMode },
}

impl FarEnd {
    fn transferred_bytes(&self) -> u32 {
        match self {
            Self::Bytes { bytes, .. } => *bytes,
            Self::Tile { tile, .. } => tile.transferred_bytes(),
        }
    }
}

pub(super) fn copy(cx: &mut Context, mbarriers: &mut Mbarriers, at: At, op: &BulkCopy) -> Executed {
    // The CUTLASS DSL has every lane of a warp issue the same store.
    let is_uniform = |&input: &Reg| cx.warp.registers.uniform(input).is_some();
    let is_one_copy = matches!(op.direction, Direction::Out)
        && at.step.controls.iter().chain(&at.step.pointers).all(is_uniform);
    for (_, lanes) in partition(at.lanes, |lane| if is_one_copy { 0 } else { lane }) {
        let at = at.with(lanes);
        let far = far_end(cx, at, &op.extent)?;
        if let FarEnd::Bytes { start: Location::Global(start), bytes: 1.., taint: Taint::KNOWN } =
            far
            && at.step.is_global
        {
            global::check_alignment(cx, at, start, 16);
        }
        let near = cx.warp.shared_address(at, op.shared);
        match op.direction {
            _ if far.transferred_bytes() == 0 => {}
            Direction::Out => copy_out(cx, at, op, near, &far),
            Direction::In { barrier, multicast, paired } => {
                let named = cx.warp.shared_address(at, barrier);
                for near in cx.warp.multicast(at, near, multicast) {
                    let cta = match multicast {
                        None => named.cta,
                        Some(_) if paired => near.cta & !1 | named.cta & 1,
                        Some(_) => near.cta,
                    };
                    let barrier = SharedAddress { cta: cta.min(cx.plan.ctas() - 1), ..named };
                    let transfer = copy_in(cx, at, op, near, &far, barrier);
                    start_transfer(cx, mbarriers, at, transfer);
                }
            }
        }
    }
    Ok(Next::EndTurn)
}

fn far_end(cx: &mut Context, at: At, extent: &Extent) -> Executed<FarEnd> {
    let warp = &*cx.warp;
    let (map, rank, mode) = match *extent {
        Extent::Tensor { map, rank, mode } => (warp.location(at, map), rank, mode),
        Extent::Bytes { other, bytes } => {
            let taint = warp.registers.unknown(other.base).of_lane(at.first_lane());
            let bytes = (warp.first(at, bytes) as u32).min(OFFSET_MASK);
            return Ok(FarEnd::Bytes { start: warp.location(at, other), bytes, taint });
        }
    };
    let mut reader = Reader::new(rank, |field: Field| {
        cx.memory.read_number(map.plus(field.offset as u32), field.bytes as u32)
    });
    let tile = reader.tile();
    if !reader.taint.is_known() {
        return Err(Stop::Unknown { what: "the tensor map", taint: reader.taint });
    }
    let buffer = Some(reader.buffer()).filter(|_| reader.taint.is_known());
    let halo = if let TensorMode::Im2col { halo, .. } = mode { warp.first(at, halo) } else { 0 };
    let tile = mode.moved(tile, halo as u16);
    if !tile.is_plausible() {
        return Err(Stop::unsupported(
            "the bytes at this address are not a tensor map; give the argument the type \
             `tensormap`",
        ));
    }
    Ok(FarEnd::Tile { tile, buffer, tensor: reader.tensor(), mode })
}

/// The bytes of global memory at the far end, or the taint of what says which they are.
fn global_rows(cx: &Context, at: At, far: &FarEnd) -> Result<SmallVec<[Rows; 4]>, Taint> {
    match far {
        &FarEnd::Bytes { taint, .. } if !taint.is_known() => Err(taint),
        &FarEnd::Bytes { start: Location::Global(start), bytes, .. } => {
            let ignored =
                if let Op::BulkCopy(op) = &at.step.op { op.ignored } else { [Reg::ZERO; 2] };
            let [left, right] = ignored.map(|it| cx.warp.first(at, it) as u32);
            let read = bytes.saturating_sub(left).saturating_sub(right);
            Ok((read > 0)
                .then(|| Rows::one(start.wrapping_add(left.into()), read))
                .into_iter()
                .collect())
        }
        FarEnd::Bytes { .. } => Ok(SmallVec::new()),
        FarEnd::Tile { .. } => PlacedTile::of(cx, at, far).map(|it| it.global_rows()),
    }
}

fn define_near_end(
    trace: &mut Trace,
    at: At,
    near: SharedAddress,
    far: &FarEnd,
    attributes: Attributes,
) -> Defined {
    let attributes = attributes.through_proxy();
    match far {
        FarEnd::Bytes { bytes, .. } => trace.define_range(at, near, *bytes, attributes),
        FarEnd::Tile { tile, .. } => {
            let key = [near.offset, tile.shared_bytes(), tile.swizzle.width, tile.swizzle.atom];
            trace.define_ranges(at, near.cta, attributes, &key, || tile.ranges(near.offset))
        }
    }
}

fn copy_out(cx: &mut Context, at: At, op: &BulkCopy, near: SharedAddress, far: &FarEnd) {
    let attributes = Attributes::READ.on(Queue::Bulk).by_lanes_as_one(at.lanes);
    let read = define_near_end(cx.trace, at, near, far, attributes);
    cx.trace.record_access(cx.warp, at, read);
    cx.warp.effects += 1;
    let done = cx.warp.clock.now() + latency::copy(far.transferred_bytes());
    cx.warp.queues[Queue::Bulk].finish_by(done);
    let rows = if at.step.is_global { global_rows(cx, at, far) } else { Err(Taint::UNMODELLED) };
    let has_values = evaluate::bulk::store(cx, at, near, far);
    match &rows {
        _ if has_values => {}
        // Other groups may poll words that lie beside these bytes.
        Ok(rows) if cx.trace.is_in_cohort() => forget_rows(cx, rows),
        _ => forget_buffer(cx, at, far),
    }
    if at.step.is_global {
        let mut attributes = Attributes::WRITE.on(Queue::BulkWrite).by_lanes_as_one(at.lanes);
        let mut operation = Operation::Store;
        if op.reduces {
            attributes.strength = Strength::Atomic(Scope::Device);
            let writers = at.lanes.into();
            operation = Operation::Update { writers, is_device_wide: true, overwrites: false };
        }
        let rows = rows.as_deref().map_err(|&taint| taint);
        global::rows(cx, at, rows, operation, attributes.through_proxy());
    }
}

/// The values that a bulk store writes are not always computed, and then become unknown.
fn forget_rows(cx: &mut Context, all: &[Rows]) {
    for row in all.iter().flat_map(|rows| rows.iter()) {
        cx.memory.device.forget_range(row);
    }
}

/// Likewise, with all of their buffer.
fn forget_buffer(cx: &mut Context, at: At, far: &FarEnd) {
    let (address, reach) = match *far {
        FarEnd::Bytes { start: Location::Global(address), taint, .. } if taint.is_known() => {
            (Some(address), at.step.reach)
        }
        FarEnd::Bytes { .. } => (None, at.step.reach),
        FarEnd::Tile { buffer, .. } => (buffer, Reach::GLOBAL),
    };
    match address {
        Some(address) if cx.memory.keeps(reach) => cx.memory.device.forget(address),
        Some(_) => {}
        None => cx.memory.forget(at.warp, reach, Unknown::NONE),
    }
}

fn copy_in(
    cx: &mut Context,
    at: At,
    op: &BulkCopy,
    near: SharedAddress,
    far: &FarEnd,
    barrier: SharedAddress,
) -> Transfer {
    let strength = if op.reduces { Strength::Atomic(Scope::Group) } else { Strength::Plain };
    let attributes = Attributes::WRITE.with_strength(strength);
    let write = define_near_end(cx.trace, at, near, far, attributes).id;
    let read = match *far {
        FarEnd::Bytes { start: Location::Shared(source), bytes, .. } => {
            Some(cx.trace.define_range(at, source, bytes, Attributes::READ.through_proxy()).id)
        }
        _ if at.step.is_global => {
            let rows = global_rows(cx, at, far);
            global::bulk_source(cx, at, rows.as_deref().map_err(|&taint| taint))
        }
        _ => None,
    };
    if cx.memory.keeps_shared() && !evaluate::bulk::load(cx, at, near, far) {
        deliver(cx, at, op, near, far);
    }
    Transfer { barrier, bytes: far.transferred_bytes(), write, read }
}

/// Moves a copy's values, or makes its destination unknown.
fn deliver(cx: &mut Context, at: At, op: &BulkCopy, near: SharedAddress, far: &FarEnd) {
    let wants_stand_ins = cx.plan.facts.shared_demand.includes(Demand::STAND_IN);
    let unknown_buffer =
        |address| cx.memory.device.wholly_unknown(address).filter(|_| !wants_stand_ins);
    match far {
        &FarEnd::Bytes { start, bytes, taint } => {
            let unknown = match start {
                _ if op.reduces || !taint.is_known() => Some(taint),
                Location::Global(address) => unknown_buffer(address),
                _ => None,
            };
            match unknown {
                Some(taint) => cx.memory.forget_shared(near, bytes, taint),
                None => cx.memory.copy(start, Location::Shared(near), bytes),
            }
        }
        FarEnd::Tile { tile, tensor, .. } => {
            let of_buffer = tensor.as_ref().and_then(|tensor| unknown_buffer(tensor.address));
            let taint = match of_buffer.map_or_else(|| PlacedTile::of(cx, at, far), Err) {
                Ok(placed) => return placed.load(&mut cx.memory, near),
                Err(taint) => taint,
            };
            for range in tile.ranges(near.offset) {
                cx.memory.shared(near.cta).forget(range.start.into(), range.len(), taint);
            }
        }
    }
}
