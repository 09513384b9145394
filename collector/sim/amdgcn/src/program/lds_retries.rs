//! Tells the loops of compare-and-swap in LDS that compute from those that take a lock.
//!
//! A lock expects a constant. A loop that computes expects first what a load gave, and then what it
//! found itself. Its word stays data, so that a missing barrier round it is a race. The load counts
//! as atomic, since a relaxed atomic load of LDS is the same instruction.

use trace_device::flow::Pc;

use super::Program;
use super::derivation::{NEAR_INSTRUCTIONS, is_derived, vector_results};
use crate::isa::Op;
use crate::isa::transfer::Transfer;

pub(super) fn annotate(program: &mut Program) {
    for swap in 0..program.instructions.len() {
        let Some(Transfer::Atomic(atomic)) = lds_transfer(program, swap) else { continue };
        let Some(expected) = atomic.expected else { continue };
        let is_expected =
            |&pc: &Pc| is_derived(program, (swap, expected.into()), vector_results(program, pc));
        if !is_expected(&swap) {
            continue;
        }
        let is_load = |&pc: &Pc| matches!(lds_transfer(program, pc), Some(Transfer::Load { .. }));
        let near = swap.saturating_sub(NEAR_INSTRUCTIONS)..swap;
        let guesses = Vec::from_iter(near.filter(is_load).filter(is_expected));
        for &pc in guesses.iter().chain([&swap]) {
            let Op::Lds(lds) = &mut program.instructions[pc].op else { continue };
            match &mut lds.transfer {
                Transfer::Atomic(atomic) => atomic.computes = !guesses.is_empty(),
                _ => lds.is_guess = true,
            }
        }
    }
}

fn lds_transfer(program: &Program, pc: Pc) -> Option<&Transfer> {
    if let Op::Lds(lds) = &program.instructions[pc].op { Some(&lds.transfer) } else { None }
}
