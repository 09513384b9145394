//! Tells the loops of compare-and-swap in LDS that compute from those that take a lock.
//!
//! A lock expects a constant. A loop that computes expects first what a load gave, and then what it
//! found itself. Its word stays data, so that a missing barrier round it is a race. The load counts
//! as atomic, since a relaxed atomic load of LDS is the same instruction.

use rustc_hash::FxHashSet;
use trace_device::flow::{Code, Pc};

use super::Program;
use super::polling::{inputs, outputs};
use crate::arch::registers::VECTORS;
use crate::isa::Op;
use crate::isa::transfer::Transfer;

/// How far before the swap its first guess is looked for.
const NEAR_INSTRUCTIONS: usize = 256;
/// The steps that one search may take. Past that, the word is taken for a lock.
const MOST_VISITS: usize = 1 << 12;

pub(super) fn annotate(program: &mut Program) {
    for swap in 0..program.instructions.len() {
        let Some(Transfer::Atomic(atomic)) = lds_transfer(program, swap) else { continue };
        let Some(expected) = atomic.expected else { continue };
        let is_expected = |&pc: &Pc| is_copied_to(program, pc, swap, expected.into());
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

/// Whether the result of `source` can come to `swap` in the slot `wanted`, by vector arithmetic.
fn is_copied_to(program: &Program, source: Pc, swap: Pc, wanted: usize) -> bool {
    let results = |pc| outputs(program, pc).iter().filter(|&slot| slot < VECTORS);
    let mut open = Vec::from_iter(results(source).map(|slot| (source + 1, slot)));
    let mut seen = FxHashSet::default();
    while let Some((pc, slot)) = open.pop().filter(|_| seen.len() < MOST_VISITS) {
        if (pc, slot) == (swap, wanted) {
            return true;
        }
        // The loop lies near the swap, so the rest of the kernel need not be searched.
        let is_near = pc < program.instructions.len() && pc.abs_diff(swap) <= NEAR_INSTRUCTIONS;
        if pc == swap || !is_near || !seen.insert((pc, slot)) {
            continue;
        }
        let is_arithmetic =
            matches!(program.instructions[pc].op, Op::Vector(_) | Op::Pair(_) | Op::Wide(_));
        let is_passed_on = is_arithmetic && inputs(program, pc).contains(slot);
        let kept = (!outputs(program, pc).contains(slot)).then_some(slot);
        for slot in results(pc).filter(|_| is_passed_on).chain(kept) {
            open.extend(program.successors(pc).into_iter().map(|next| (next, slot)));
        }
    }
    false
}
