//! The values of bulk stores and reductions, and of tensor loads whose elements are under a byte.

use std::sync::Arc;

use super::Context;
use crate::arithmetic::types::Type;
use crate::arithmetic::{self, LaneFunction};
use crate::execute::bulk_copy::{FarEnd, coordinates, row_address};
use crate::layout::tensor_map::{Tensor, Tile};
use crate::machine::At;
use crate::machine::address::{Location, SharedAddress};
use crate::machine::memory::Memory;
use crate::program::TensorMode;
use crate::program::evaluation::{Evaluation, Reduction};
use crate::syntax::Instruction;

/// Bytes that lie in a row at both ends of a copy.
struct Piece {
    near: Location,
    far: Location,
    bytes: u32,
}

/// Moves what a copy outwards stores. Returns whether its values could be computed.
pub fn store(cx: &mut Context, at: At, near: SharedAddress, far: &FarEnd) -> bool {
    move_pieces(cx, at, near, far, |piece| (piece.near, piece.far)).is_some()
}

/// Moves what a copy inwards reduces or unpacks. Returns whether it is such a copy, and its values
/// could be computed.
pub fn load(cx: &mut Context, at: At, near: SharedAddress, far: &FarEnd) -> bool {
    match (at.step.evaluation.as_deref(), far) {
        (Some(Evaluation::Bulk(Some(_))), FarEnd::Bytes { .. }) => {}
        (Some(_), FarEnd::Tile { tile, .. }) if tile.element_bits[0] < 8 => {
            // What lies outside the tensor is zero.
            for range in tile.ranges(near.offset) {
                let start = Location::Shared(SharedAddress { offset: range.start, ..near });
                cx.memory.write(start, &vec![0; range.len()], trace_device::Taint::KNOWN);
            }
        }
        _ => return false,
    }
    move_pieces(cx, at, near, far, |piece| (piece.far, piece.near)).is_some()
}

/// `ends` gives the source and the destination of a piece.
fn move_pieces(
    cx: &mut Context,
    at: At,
    near: SharedAddress,
    far: &FarEnd,
    ends: impl Fn(&Piece) -> (Location, Location),
) -> Option<()> {
    let Evaluation::Bulk(reduction) = at.step.evaluation.as_deref()? else { return None };
    let (pieces, map_type) = match far {
        &FarEnd::Bytes { start, bytes, taint } if taint.is_known() => {
            (vec![Piece { near: Location::Shared(near), far: start, bytes }], None)
        }
        FarEnd::Tile { tile, tensor: Some(tensor), mode, .. } => {
            let is_placed = !cx.warp.registers.unknown_in_any(&at.step.data).within(at.lanes).any();
            if !is_placed || matches!(mode, TensorMode::Im2col { .. }) {
                return None;
            }
            (tile_pieces(near, tile, tensor, *mode, &coordinates(cx, at)), tensor.element_type)
        }
        _ => return None,
    };
    let reducer = match reduction {
        Some(Reduction { operation, ty }) => Some(Reducer::new(operation, ty.or(map_type)?)?),
        None => None,
    };
    for piece in pieces {
        let (from, to) = ends(&piece);
        match &reducer {
            Some(reducer) => reducer.apply(&mut cx.memory, from, to, piece.bytes),
            None => cx.memory.copy(from, to, piece.bytes),
        }
    }
    Some(())
}

/// The part of each 16 bytes of a tile that lies inside its tensor.
fn tile_pieces(
    near: SharedAddress,
    tile: &Tile,
    tensor: &Tensor,
    mode: TensorMode,
    start: &[i64],
) -> Vec<Piece> {
    let [bits, padded_bits] = tile.element_bits.map(i64::from);
    let row_bytes = (tile.counts[0] * tile.element_bits[1] / 8).max(1);
    let mut pieces = Vec::new();
    for row in 0..tile.shared_bytes() / row_bytes {
        let Some(address) = row_address(tile, tensor, mode, start, row) else { continue };
        for offset in (0..row_bytes).step_by(16) {
            let element_at = |offset: u32| start[0] + i64::from(offset) * 8 / padded_bits;
            let first = element_at(offset).max(0);
            let end = element_at(row_bytes.min(offset + 16)).min(tensor.sizes[0] as i64);
            if first < end {
                let chunk = tile.swizzle.apply(near.offset.wrapping_add(row * row_bytes + offset));
                let skipped = ((first - element_at(offset)) * bits / 8) as u32;
                pieces.push(Piece {
                    near: Location::Shared(SharedAddress { offset: chunk, ..near }).plus(skipped),
                    far: Location::Global(address.wrapping_add_signed(first * bits / 8)),
                    bytes: ((end - first) * bits / 8) as u32,
                });
            }
        }
    }
    pieces
}

struct Reducer {
    function: Arc<dyn LaneFunction>,
    element_bytes: u32,
}

impl Reducer {
    fn new(operation: &'static str, type_name: &'static str) -> Option<Self> {
        let ty = Type::parse(type_name)?;
        let qualifiers = [operation, type_name].into_iter().collect();
        let red = Instruction { guard: None, opcode: "red", qualifiers, operands: Vec::new() };
        Some(Self { function: arithmetic::update(&red, ty)?.function, element_bytes: ty.bits / 8 })
    }

    fn apply(&self, memory: &mut Memory, from: Location, to: Location, bytes: u32) {
        let size = self.element_bytes;
        for offset in (0..bytes).step_by(size as usize) {
            let (old, of_old) = memory.read_number(to.plus(offset), size);
            let (operand, of_operand) = memory.read_number(from.plus(offset), size);
            let new = self.function.one([old, operand, 0, 0]).to_le_bytes();
            memory.write(to.plus(offset), &new[..size as usize], of_old.join(of_operand));
        }
    }
}
