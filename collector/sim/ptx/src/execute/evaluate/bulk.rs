//! The values of bulk stores and reductions.

use std::sync::Arc;

use super::Context;
use crate::arithmetic::types::Type;
use crate::arithmetic::{self, LaneFunction};
use crate::execute::bulk_copy::FarEnd;
use crate::execute::placed_tile::PlacedTile;
use crate::machine::At;
use crate::machine::address::{Location, SharedAddress};
use crate::machine::memory::Memory;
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

/// Moves what a copy inwards reduces. Returns whether it is such a copy, and its values could be
/// computed.
pub fn load(cx: &mut Context, at: At, near: SharedAddress, far: &FarEnd) -> bool {
    matches!(at.step.evaluation.as_deref(), Some(Evaluation::Bulk(Some(_))))
        && move_pieces(cx, at, near, far, |piece| (piece.far, piece.near)).is_some()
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
        FarEnd::Bytes { .. } => return None,
        FarEnd::Tile { .. } => {
            // A store of six bits takes each from a byte of its own, which is not modelled.
            let placed =
                PlacedTile::of(cx, at, far).ok().filter(|it| it.tile.element_bits[0] != 6)?;
            let pieces = placed.pieces(near.offset).map(|piece| Piece {
                near: Location::Shared(SharedAddress { offset: piece.offset, ..near }),
                far: Location::Global(piece.address),
                bytes: piece.bytes,
            });
            (pieces.collect(), placed.tensor.element_type)
        }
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
