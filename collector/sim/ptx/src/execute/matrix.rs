//! Warp-wide moves of matrices: `ldmatrix`, `stmatrix`, `wmma.load` and `wmma.store`.

use trace_device::global::{Operation, Rows};
use trace_device::{StoredValue, Taint, ones};

use super::evaluate::tile::has_values;
use super::{Context, Executed, global};
use crate::arithmetic::{LANES, Row};
use crate::footprint::Attributes;
use crate::machine::address::{Addresses, Location, SharedAddress};
use crate::machine::memory::Memory;
use crate::machine::warp::Warp;
use crate::machine::{At, Mask, Stop, Unknown};
use crate::program::{Demand, Fragment, MatrixRows, MatrixTile};

const ROW_BYTES: u32 = 16;

/// The lane and the half of its register that hold an element of an 8 by 8 matrix.
fn holder(row: usize, column: usize, fragment: Fragment) -> (usize, usize) {
    match fragment {
        Fragment::Rows => (4 * row + column / 2, column % 2),
        Fragment::Columns => (4 * column + row / 2, row % 2),
    }
}

/// `ldmatrix` and `stmatrix`.
pub(super) fn move_rows(cx: &mut Context, at: At, op: &MatrixRows) -> Executed<()> {
    let naming_rows = at.with(at.lanes & Mask::MAX >> (LANES as u32 - op.rows));
    let addresses = cx.warp.addresses(naming_rows, op.address)?;
    if addresses.shared != naming_rows.lanes {
        return Err(Stop::unsupported("the address is not one of shared memory"));
    }
    let attributes = Attributes::of_move(op.stores).collectively();
    if op.stores {
        let value_of = |warp: &Warp, lane| {
            let (row, taint) = stored_row(warp, at, op, lane);
            StoredValue::new(&row, taint)
        };
        let trace = &mut cx.trace;
        trace.record_lane_stores(cx.warp, naming_rows, &addresses, ROW_BYTES, attributes, value_of);
        if cx.memory.keeps_shared() {
            for lane in ones(naming_rows.lanes) {
                let (row, taint) = stored_row(cx.warp, at, op, lane);
                cx.memory.write(addresses.location(lane), &row, taint);
            }
        }
        return Ok(());
    }
    let used = at.step.load_use().map(|usage| rows_used(&cx.warp.registers.users(usage)));
    cx.trace.record_parts(cx.warp, naming_rows, &addresses, ROW_BYTES, attributes, used.as_slice());
    match op.fragment {
        _ if at.step.demand == Demand::NONE => {}
        None => cx.warp.registers.forget(&at.step.outputs, at.lanes, Taint::UNMODELLED),
        Some(fragment) => {
            for (matrix, &output) in at.step.outputs.iter().enumerate() {
                let (values, unknown) = load_matrix(&mut cx.memory, &addresses, matrix, fragment);
                cx.warp.registers.set(output, at.lanes, &values, unknown);
            }
        }
    }
    Ok(())
}

/// The lanes that name the rows of the matrices which some lane uses.
fn rows_used(users: &[u64]) -> u64 {
    users.iter().rfold(0, |rows, &lanes| rows << 8 | if lanes == 0 { 0 } else { 0xff })
}

fn load_matrix(
    memory: &mut Memory,
    addresses: &Addresses,
    matrix: usize,
    fragment: Fragment,
) -> (Row, Unknown) {
    let mut values = [0; LANES];
    let mut unknown = Unknown::NONE;
    for row in 0..8 {
        let mut bytes = [0; ROW_BYTES as usize];
        let taint = memory.read(addresses.location(8 * matrix + row), &mut bytes);
        for (column, &element) in bytes.as_chunks().0.iter().enumerate() {
            let (lane, half) = holder(row, column, fragment);
            values[lane] |= u64::from(u16::from_le_bytes(element)) << (16 * half);
            unknown.add(lane, [taint]);
        }
    }
    (values, unknown)
}

/// The row whose address `naming_lane` gives.
fn stored_row(
    warp: &Warp,
    at: At,
    op: &MatrixRows,
    naming_lane: usize,
) -> ([u8; ROW_BYTES as usize], Taint) {
    let input = at.step.data[naming_lane / 8];
    let unknown = warp.registers.unknown(input);
    let mut bytes = [0; ROW_BYTES as usize];
    let Some(fragment) = op.fragment.filter(|_| !unknown.leaves_no_bits(at.lanes)) else {
        return (bytes, unknown.taint.without_bits());
    };
    let mut taint = Taint::KNOWN;
    for (column, element) in bytes.as_chunks_mut().0.iter_mut().enumerate() {
        let (lane, half) = holder(naming_lane % 8, column, fragment);
        *element = ((warp.registers.lane(input, lane) >> (16 * half)) as u16).to_le_bytes();
        taint = taint.join(unknown.of_lane(lane));
    }
    (bytes, taint)
}

/// `wmma.load` and `wmma.store`. Unless they are evaluated, the values are unknown.
pub(super) fn move_tile(cx: &mut Context, at: At, tile: &MatrixTile) -> Executed<()> {
    let addresses = cx.warp.addresses(at, tile.address)?;
    let first = cx.warp.shared_address(at, tile.address);
    let stride = cx.warp.first(at, tile.stride) as u32;
    cx.warp.registers.forget(&at.step.outputs, at.lanes, Taint::UNMODELLED);
    let bytes = |elements: u32| elements.wrapping_mul(tile.element_bits) / 8;
    let row_bytes = bytes(tile.row_elements);

    let loses_values = tile.stores && !has_values(cx, at, tile);
    let attributes =
        Attributes { scattered: tile.stores, ..Attributes::of_move(tile.stores).collectively() };
    if addresses.shared == 0 {
        if loses_values {
            cx.memory.forget(at.warp, at.step.written(), Unknown::new(at.lanes, Taint::UNMODELLED));
        }
        let unknown = addresses.unknown.or(cx.warp.registers.unknown(tile.stride).within(at.lanes));
        let start = addresses.row[at.first_lane()];
        let is_global = matches!(addresses.location(at.first_lane()), Location::Global(_));
        if at.step.is_global && (is_global || unknown.any()) {
            let stride = i64::from(stride) * i64::from(tile.element_bits) / 8;
            let rows = [Rows { start, bytes: row_bytes, stride, count: tile.rows }];
            let placed = if unknown.any() { Err(unknown.taint) } else { Ok(&rows[..]) };
            let operation = if tile.stores { Operation::Store } else { Operation::Load };
            global::rows(cx, at, placed, operation, attributes);
        }
        return Ok(());
    }
    let row_start = |row: u32| first.offset.wrapping_add(row.wrapping_mul(bytes(stride)));
    let starts = || (0..tile.rows).map(row_start);
    let ranges = || starts().map(|start| start..start.saturating_add(row_bytes)).collect();
    let access = cx.trace.define_ranges(at, first.cta, attributes, &[first.offset, stride], ranges);
    cx.trace.record_access(cx.warp, at, access);
    if loses_values {
        for offset in starts() {
            let row = SharedAddress { offset, ..first };
            cx.memory.forget_shared(row, row_bytes, Taint::UNMODELLED);
        }
    }
    Ok(())
}
