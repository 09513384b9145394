//! The values of `wmma.load`, `wmma.store` and `movmatrix`.

use super::Context;
use crate::arithmetic::types::low_bits;
use crate::arithmetic::{LANES, Row};
use crate::layout::fragment::{Fragment, Packing};
use crate::machine::registers::Registers;
use crate::machine::{At, Mask, Unknown};
use crate::program::{Demand, MatrixTile, Op};

/// Whether the values of a `wmma.load` or `wmma.store` are moved.
pub fn has_values(cx: &Context, at: At, tile: &MatrixTile) -> bool {
    let is_placed = !cx.warp.registers.unknown(tile.address.base).any();
    at.step.evaluation.is_some() && at.lanes == Mask::MAX && is_placed
}

pub(super) fn move_values(
    cx: &mut Context,
    at: At,
    fragment: Fragment,
    packing: Packing,
    is_transposed: bool,
) -> Vec<(Row, Unknown)> {
    let Op::MatrixTile(tile) = &at.step.op else { unreachable!("only a tile has this evaluation") };
    if !has_values(cx, at, tile) || !tile.stores && at.step.demand == Demand::NONE {
        return Vec::new();
    }
    let start = cx.warp.location(at, tile.address);
    let stride = cx.warp.first(at, tile.stride) as u32;
    // Elements of under a byte lie side by side, so their register is moved whole.
    let piece_bits = if packing.slot_bits < 8 { 32 } else { packing.slot_bits };
    let pieces = (32 / piece_bits).max(1);
    let location = |lane, register: usize, piece: u32| {
        let (row, column) =
            fragment.place(lane, register * packing.per_register() + piece as usize);
        let (major, minor) = if is_transposed { (column, row) } else { (row, column) };
        let element = major as u64 * u64::from(stride) + minor as u64;
        start.plus((element * u64::from(packing.slot_bits) / 8) as u32)
    };
    let places = || (0..LANES).flat_map(|lane| (0..pieces).map(move |piece| (lane, piece)));
    for (number, &register) in at.step.data.iter().enumerate() {
        for (lane, piece) in places() {
            let bits = cx.warp.registers.lane(register, lane) >> (piece * piece_bits);
            let taint = cx.warp.registers.unknown(register).of_lane(lane);
            let bytes = &bits.to_le_bytes()[..piece_bits as usize / 8];
            cx.memory.write(location(lane, number, piece), bytes, taint);
        }
    }
    let load = |number| {
        let mut values = [0; LANES];
        let mut unknown = Unknown::NONE;
        for (lane, piece) in places() {
            let (bits, taint) =
                cx.memory.read_number(location(lane, number, piece), piece_bits / 8);
            values[lane] |= bits << (piece * piece_bits);
            unknown.add(lane, [taint]);
        }
        (values, unknown)
    };
    (0..at.step.outputs.len()).map(load).collect()
}

/// Transposes an 8 by 8 matrix of 16-bit elements.
pub(super) fn transpose(registers: &Registers, at: At) -> (Row, Unknown) {
    let input = at.step.data[0];
    let mut values = [0; LANES];
    let mut unknown = Unknown::NONE;
    for (lane, bits) in values.iter_mut().enumerate() {
        for half in 0..2 {
            let (row, column) = Fragment::of_sums(8, 8).place(lane, half);
            let source = 4 * column + row / 2;
            *bits |=
                (registers.lane(input, source) >> (row % 2 * 16) & low_bits(16)) << (16 * half);
            unknown.add(lane, [registers.unknown(input).of_lane(source)]);
        }
    }
    (values, unknown)
}
