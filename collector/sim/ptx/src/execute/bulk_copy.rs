//! `cp.async.bulk` and `cp.reduce.async.bulk`, with their tensor forms.

use smallvec::SmallVec;
use trace_device::Taint;
use trace_device::global::{Operation, Rows};
use trace_formats::{Scope, Strength};

use super::mbarrier::{Transfer, start_transfer};
use super::{Context, Executed, Next, evaluate, global};
use crate::footprint::Attributes;
use crate::layout::address::OFFSET_MASK;
use crate::layout::tensor_map::{Field, Reader, Tensor, Tile};
use crate::machine::accesses::Defined;
use crate::machine::address::{Location, SharedAddress};
use crate::machine::mbarriers::Mbarriers;
use crate::machine::memory::Memory;
use crate::machine::trace::Trace;
use crate::machine::{At, Stop, Unknown, latency, partition};
use crate::program::{BulkCopy, Demand, Direction, Extent, Op, Queue, Reach, Reg, TensorMode};

/// The end of a copy that is not its [`BulkCopy::shared`] address.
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
        FarEnd::Tile { tile, tensor, mode, .. } => {
            let taint = cx.warp.registers.unknown_in_any(&at.step.data).of_lane(at.first_lane());
            let is_modelled = |tensor: &&Tensor| {
                let is_dense = tile.element_bits[0] >= 8 && tensor.steps[0] == 1;
                is_dense
                    && taint.is_known()
                    && !matches!(mode, TensorMode::Im2col { is_wide: true, .. })
            };
            let tensor =
                tensor.as_ref().filter(is_modelled).ok_or(taint.join(Taint::UNMODELLED))?;
            let rank = match &at.step.op {
                Op::BulkCopy(op) if let Extent::Tensor { rank, .. } = op.extent => rank,
                _ => 0,
            };
            tile_rows(tile, tensor, *mode, &coordinates(cx, at), rank).ok_or(Taint::UNMODELLED)
        }
    }
}

pub(super) fn coordinates(cx: &Context, at: At) -> SmallVec<[i64; 5]> {
    at.step.data.iter().map(|&register| i64::from(cx.warp.first(at, register) as i32)).collect()
}

/// The part of the tile at the coordinates `start` that lies inside its tensor.
fn tile_rows(
    tile: &Tile,
    tensor: &Tensor,
    mode: TensorMode,
    start: &[i64],
    rank: usize,
) -> Option<SmallVec<[Rows; 4]>> {
    let size = i64::from(tile.element_bits[0] / 8);
    let first = start[0].max(0);
    let end = (start[0] + i64::from(tile.counts[0])).min(tensor.sizes[0] as i64);
    let Ok(bytes @ 1..) = u32::try_from((end - first) * size) else { return Some(SmallVec::new()) };
    let rows = tile.counts[1..].iter().product();
    if matches!(mode, TensorMode::Im2col { .. }) {
        let (start, offsets) = start.split_at(rank);
        let pixels = tensor.pixels(start, offsets, rows)?.into_iter();
        return Some(
            pixels.map(|it| Rows::one(it.wrapping_add_signed(first * size), bytes)).collect(),
        );
    }
    let row_start = |row| {
        row_address(tile, tensor, mode, start, row).map(|it| it.wrapping_add_signed(first * size))
    };
    if matches!(mode, TensorMode::FourRows) {
        return Some(
            (0..rows).filter_map(row_start).map(|start| Rows::one(start, bytes)).collect(),
        );
    }
    // The rows of each plane that lie inside follow each other.
    let step = tensor.steps[1] as i64;
    let top = start.get(1).copied().unwrap_or(0);
    let rows_below = |limit: i64| ((limit - top + step - 1) / step).clamp(0, tile.counts[1].into());
    let inside = rows_below(0) as u32..rows_below(tensor.sizes[1] as i64) as u32;
    let stride = (tensor.strides[1] as i64).wrapping_mul(step);
    let planes = (0..rows).step_by(tile.counts[1] as usize).filter(|_| !inside.is_empty());
    let starts = planes.filter_map(|plane| row_start(plane + inside.start));
    Some(starts.map(|start| Rows { start, bytes, stride, count: inside.len() as u32 }).collect())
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
        FarEnd::Tile { tile, tensor, mode, .. } => {
            let registers = &cx.warp.registers;
            let of_coordinates = registers.unknown_in_any(&at.step.data).of_lane(at.first_lane());
            let of_buffer = tensor.as_ref().and_then(|tensor| unknown_buffer(tensor.address));
            let is_modelled =
                tile.element_bits[0] >= 8 && !matches!(mode, TensorMode::Im2col { .. });
            let has_values = is_modelled && of_coordinates.is_known() && of_buffer.is_none();
            if let Some(tensor) = tensor.as_ref().filter(|_| has_values) {
                let start = coordinates(cx, at);
                return load_tile(&mut cx.memory, near, tile, tensor, *mode, &start);
            }
            let taint = of_buffer.unwrap_or(of_coordinates);
            for range in tile.ranges(near.offset) {
                cx.memory.shared(near.cta).forget(range.start.into(), range.len(), taint);
            }
        }
    }
}

/// Brings the tile at the coordinates `start` row by row. Elements outside the tensor are zero.
fn load_tile(
    memory: &mut Memory,
    to: SharedAddress,
    tile: &Tile,
    tensor: &Tensor,
    mode: TensorMode,
    start: &[i64],
) {
    let size = i64::from(tile.element_bits[0] / 8);
    let row_bytes = tile.counts[0] * tile.element_bits[0] / 8;
    let byte_in_row = |element: i64| (element * size).clamp(0, row_bytes.into()) as usize;
    let first_inside = byte_in_row(-start[0]);
    let inside = first_inside..byte_in_row(tensor.sizes[0] as i64 - start[0]).max(first_inside);
    let mut data = vec![0; row_bytes as usize];
    for row in 0..tile.shared_bytes() / row_bytes {
        data.fill(0);
        let taint = row_address(tile, tensor, mode, start, row).map_or(Taint::KNOWN, |address| {
            let address = address.wrapping_add_signed(start[0] * size + first_inside as i64);
            memory.device.read(address, &mut data[inside.clone()])
        });
        for (chunk, offset) in data.chunks(16).zip((row * row_bytes..).step_by(16)) {
            let swizzled = tile.swizzle.apply(to.offset.wrapping_add(offset));
            memory.shared(to.cta).write(swizzled.into(), chunk, taint);
        }
    }
}

/// The address of the tensor's row that holds a row of the tile, unless that lies outside.
pub(super) fn row_address(
    tile: &Tile,
    tensor: &Tensor,
    mode: TensorMode,
    start: &[i64],
    row: u32,
) -> Option<u64> {
    let mut rest = row;
    let mut address = tensor.address;
    for dimension in 1..5 {
        let index = rest % tile.counts[dimension];
        rest /= tile.counts[dimension];
        let stepped = |start: &i64| start + i64::from(index) * tensor.steps[dimension] as i64;
        let position = match mode {
            TensorMode::FourRows if dimension == 1 => start[1 + index as usize],
            TensorMode::FourRows => 0,
            _ => start.get(dimension).map_or(0, stepped),
        };
        let position = u64::try_from(position).ok().filter(|&it| it < tensor.sizes[dimension])?;
        address = address.wrapping_add(position.wrapping_mul(tensor.strides[dimension]));
    }
    Some(address)
}
