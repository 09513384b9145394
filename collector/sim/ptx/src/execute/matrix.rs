//! Warp-wide moves of matrices: `ldmatrix`, `stmatrix`, `wmma.load` and `wmma.store`.

use std::array::from_fn;

use trace_device::global::{Operation, Rows};
use trace_device::{LaneBytes, StoredValue, Taint, ones};

use super::evaluate::tile::has_values;
use super::{Context, Executed, global};
use crate::arithmetic::{LANES, Row};
use crate::footprint::Attributes;
use crate::layout::fragment::spread;
use crate::machine::address::{Addresses, Location, SharedAddress};
use crate::machine::warp::Warp;
use crate::machine::{At, Mask, Stop, Unknown};
use crate::program::{Demand, Fragment, MatrixRows, MatrixTile};

const ROW_BYTES: u32 = 16;

/// The row that holds a byte of a lane's register, and its place there. Rows count as the lanes
/// that name them.
#[inline]
fn place(fragment: Fragment, register: usize, lane: usize, byte: usize) -> (usize, usize) {
    let (quad, member) = (lane / 4, lane % 4);
    match fragment {
        Fragment::Rows => (8 * register + quad, 4 * member + byte),
        Fragment::Columns => (8 * register + 2 * member + byte / 2, 2 * quad + byte % 2),
        Fragment::LongColumns => (register / 2 * 16 + 4 * member + byte, register % 2 * 8 + quad),
        Fragment::ShortColumns => (8 * register + 2 * member + byte % 2, byte / 2 * 8 + quad),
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
    if at.step.demand != Demand::NONE && !load_known_rows(cx, at, op, &addresses) {
        load_rows(cx, at, op, &addresses);
    }
    Ok(())
}

/// The lanes that name the rows of the matrices which some lane uses.
fn rows_used(users: &[u64]) -> u64 {
    users.iter().rfold(0, |rows, &lanes| rows << 8 | if lanes == 0 { 0 } else { 0xff })
}

/// Loads matrices of 16-bit elements, if they are known. Returns whether it did.
fn load_known_rows(cx: &mut Context, at: At, op: &MatrixRows, addresses: &Addresses) -> bool {
    const MATRIX_BYTES: usize = 8 * ROW_BYTES as usize;
    let mut matrices = [[0; MATRIX_BYTES]; LANES / 8];
    let is_usual = op.packed_bits == 8 && matches!(op.fragment, Fragment::Rows | Fragment::Columns);
    let naming = Mask::MAX >> (LANES as u32 - op.rows);
    let spare = &mut None;
    let Some((Location::Shared(start), addresses)) = addresses.in_one_memory(naming, spare) else {
        return false;
    };
    let from = LaneBytes { lanes: naming.into(), addresses, bytes: ROW_BYTES as usize };
    if !is_usual || !cx.memory.shared(start.cta).gather(from, matrices.as_flattened_mut()) {
        return false;
    }
    for (matrix, &output) in matrices.iter().zip(&at.step.outputs) {
        let half = |index: usize| u64::from(u16::from_le_bytes(matrix.as_chunks().0[index]));
        let values: Row = match op.fragment {
            Fragment::Rows => from_fn(|lane| u32::from_le_bytes(matrix.as_chunks().0[lane]).into()),
            _ => from_fn(|lane| {
                let first = lane % 4 * 16 + lane / 4;
                half(first) | half(first + 8) << 16
            }),
        };
        cx.warp.registers.set(output, at.lanes, &values, Unknown::NONE);
    }
    true
}

fn load_rows(cx: &mut Context, at: At, op: &MatrixRows, addresses: &Addresses) {
    let mut rows = [([0; ROW_BYTES as usize], Taint::KNOWN); LANES];
    for (lane, (row, taint)) in rows.iter_mut().enumerate().take(op.rows as usize) {
        // The padding after narrow elements need not have been written.
        *taint = cx.memory.read(addresses.location(lane), &mut row[..2 * op.packed_bits as usize]);
        if op.packed_bits < 8 {
            *row = spread(*row, op.packed_bits);
        }
    }
    let is_known = rows.iter().all(|(_, taint)| taint.is_known());
    for (register, &output) in at.step.outputs.iter().enumerate() {
        let places = |lane| [0, 1, 2, 3].map(|byte| place(op.fragment, register, lane, byte));
        let word = |lane| u32::from_le_bytes(places(lane).map(|(row, byte)| rows[row].0[byte]));
        let values: Row = from_fn(|lane| word(lane).into());
        let mut unknown = Unknown::NONE;
        for lane in (0..LANES).filter(|_| !is_known) {
            places(lane).iter().for_each(|&(row, _)| unknown.add(lane, [rows[row].1]));
        }
        cx.warp.registers.set(output, at.lanes, &values, unknown);
    }
}

/// The row whose address `naming_lane` gives.
fn stored_row(
    warp: &Warp,
    at: At,
    op: &MatrixRows,
    naming_lane: usize,
) -> ([u8; ROW_BYTES as usize], Taint) {
    let (input, row) = (at.step.data[naming_lane / 8], naming_lane % 8);
    let unknown = warp.registers.unknown(input);
    let mut bytes = [0; ROW_BYTES as usize];
    if unknown.leaves_no_bits(at.lanes) {
        return (bytes, unknown.taint.without_bits());
    }
    let mut taint = Taint::KNOWN;
    for (column, byte) in bytes.iter_mut().enumerate() {
        let (lane, index) = match op.fragment {
            Fragment::Rows => (4 * row + column / 4, column % 4),
            Fragment::Columns => (column / 2 * 4 + row / 2, row % 2 * 2 + column % 2),
            _ => (column % 8 * 4 + row / 2, column / 8 * 2 + row % 2),
        };
        debug_assert_eq!(place(op.fragment, 0, lane, index), (row, column));
        *byte = (warp.registers.lane(input, lane) >> (8 * index)) as u8;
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
