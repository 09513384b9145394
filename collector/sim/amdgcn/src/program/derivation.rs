//! Whether an operand is derived from a value that an instruction near it has.

use rustc_hash::FxHashSet;
use trace_device::flow::{Code, Pc};

use super::Program;
use super::polling::{inputs, outputs};
use crate::arch::registers::VECTORS;
use crate::isa::Op;

/// How far from the operand's instruction a search goes.
pub(super) const NEAR_INSTRUCTIONS: usize = 256;
/// The steps that one search may take. Past that, the operand counts as not derived.
const MOST_VISITS: usize = 1 << 12;

/// A vector register, as it is before an instruction.
pub(super) type Value = (Pc, usize);

pub(super) fn vector_inputs(program: &Program, pc: Pc) -> impl Iterator<Item = Value> {
    inputs(program, pc).iter().filter(|&slot| slot < VECTORS).map(move |slot| (pc, slot))
}

pub(super) fn vector_results(program: &Program, pc: Pc) -> impl Iterator<Item = Value> {
    outputs(program, pc).iter().filter(|&slot| slot < VECTORS).map(move |slot| (pc + 1, slot))
}

/// Whether vector arithmetic takes one of `sources` to `operand`, on some path with no barrier.
pub(super) fn is_derived(
    program: &Program,
    operand: Value,
    sources: impl IntoIterator<Item = Value>,
) -> bool {
    let (user, _) = operand;
    let mut open = Vec::from_iter(sources);
    let mut seen = FxHashSet::default();
    while let Some((pc, slot)) = open.pop().filter(|_| seen.len() < MOST_VISITS) {
        if (pc, slot) == operand {
            return true;
        }
        let is_near = pc < program.instructions.len() && pc.abs_diff(user) <= NEAR_INSTRUCTIONS;
        if pc == user || !is_near || !seen.insert((pc, slot)) {
            continue;
        }
        let is_passed_on = match program.instructions[pc].op {
            Op::Barrier(_) | Op::NamedBarrier(_) => continue,
            Op::Vector(_) | Op::Pair(_) | Op::Wide(_) => inputs(program, pc).contains(slot),
            _ => false,
        };
        let results = vector_results(program, pc).filter(|_| is_passed_on).map(|(_, slot)| slot);
        let kept = (!outputs(program, pc).contains(slot)).then_some(slot);
        for slot in results.chain(kept) {
            open.extend(program.successors(pc).into_iter().map(|next| (next, slot)));
        }
    }
    false
}
