//! Computes the values of steps that have an [`Evaluation`]. What they touch is recorded elsewhere.
//!
//! Invariant: a step is evaluated from its operands as it finds them, and its results are written
//! after all else that it does.

pub(super) mod bulk;
mod product;
mod signal;
mod tensor_memory;
mod tensor_product;
pub(super) mod tile;
mod usual_product;

use trace_device::run::Scheduler;

use super::{Context, Next};
use crate::arithmetic::Row;
use crate::machine::registers::Registers;
use crate::machine::{At, Mask, Unknown};
use crate::program::Demand;
use crate::program::evaluation::Evaluation;

/// What an evaluation leaves to be done when its step has run.
#[derive(Default)]
pub(super) struct Evaluated {
    /// For each of the step's outputs, or for none.
    results: Vec<(Row, Unknown)>,
    ends_turn: bool,
}

impl Evaluated {
    pub fn finish(self, registers: &mut Registers, at: At, next: Next) -> Next {
        for (&output, (values, unknown)) in at.step.outputs.iter().zip(&self.results) {
            registers.set(output, at.lanes, values, *unknown);
        }
        if self.ends_turn { Next::EndTurn } else { next }
    }
}

#[inline(never)]
pub(super) fn evaluate(
    cx: &mut Context,
    scheduler: &mut Scheduler,
    at: At,
    evaluation: &Evaluation,
) -> Evaluated {
    let is_wanted = at.step.demand != Demand::NONE && at.lanes == Mask::MAX;
    let results = match evaluation {
        Evaluation::Product(op) if is_wanted => usual_product::multiply(&cx.warp.registers, op)
            .unwrap_or_else(|| product::multiply(cx, at, op)),
        Evaluation::Transpose if is_wanted => vec![tile::transpose(&cx.warp.registers, at)],
        &Evaluation::Tile { fragment, packing, is_transposed } => {
            tile::move_values(cx, at, fragment, packing, is_transposed)
        }
        Evaluation::Tensor(values) => tensor_memory::apply(cx, at, values),
        Evaluation::Signal(signal) => {
            return Evaluated {
                ends_turn: signal::send(cx, scheduler, at, signal),
                results: vec![],
            };
        }
        _ => Vec::new(),
    };
    Evaluated { results, ends_turn: false }
}
