//! Finds the loads with which a lane looks at a word of LDS before it exchanges that word.
//!
//! An insertion into a hash table tests a slot and swaps only if that is free, and a loop may load
//! what its swap expects in each round. A relaxed atomic load of LDS is the same instruction as a
//! plain one, so such a load counts as atomic. It still races with plain stores.

use trace_device::flow::{self, Pc};

use super::derivation::{NEAR_INSTRUCTIONS, Value, is_derived, vector_inputs, vector_results};
use super::polling::outputs;
use super::{Program, guesses};
use crate::isa::Op;
use crate::isa::lds::LdsOp;
use crate::isa::transfer::Transfer;

/// How far before a load the instruction that computes its address is looked for.
const ADDRESS_INSTRUCTIONS: usize = 16;

pub(super) fn annotate(program: &mut Program) {
    let count = program.instructions.len();
    for swap in 0..count {
        if !lds_op(program, swap).is_some_and(|op| op.transfer.is_exchange()) {
            continue;
        }
        // The blocks of a loop may stand in any order.
        for load in swap.saturating_sub(NEAR_INSTRUCTIONS)..count.min(swap + NEAR_INSTRUCTIONS) {
            if is_probe(program, load, swap)
                && let Op::Lds(op) = &mut program.instructions[load].op
            {
                op.is_guess = true;
            }
        }
    }
}

fn lds_op(program: &Program, pc: Pc) -> Option<&LdsOp> {
    if let Op::Lds(op) = &program.instructions[pc].op { Some(op) } else { None }
}

fn is_probe(program: &Program, load: Pc, swap: Pc) -> bool {
    let (Some(read), Some(exchange)) = (lds_op(program, load), lds_op(program, swap)) else {
        return false;
    };
    let (Transfer::Load { .. }, Transfer::Atomic(atomic)) = (&read.transfer, &exchange.transfer)
    else {
        return false;
    };
    let (Some(read_at), Some(exchanged_at)) = (read.address, exchange.address) else {
        return false;
    };
    // A compiler may fold a table's start into the offset of one and the register of the other.
    let index = origins(program, load, read_at.into());
    let is_as_wide = read.transfer.bytes() == atomic.bytes;
    if !is_as_wide || !is_derived(program, (swap, exchanged_at.into()), index) {
        return false;
    }
    let way = flow::between(program, load, swap);
    let keeps_address = |&pc: &Pc| pc == swap || !outputs(program, pc).contains(read_at.into());
    let is_beside = read_at == exchanged_at && read.offsets != exchange.offsets;
    if is_beside && way.iter().all(keeps_address) {
        return false;
    }
    let is_loaded = |operand| is_derived(program, operand, vector_results(program, load));
    let tests = |pc: Pc| {
        matches!(program.instructions[pc].op, Op::Compare(_) | Op::Lanes(_))
            && vector_inputs(program, pc).any(is_loaded)
    };
    let is_expected = atomic.expected.is_some_and(|it| is_loaded((swap, it.into())));
    let is_reloaded_guess = is_expected && flow::between(program, swap, load).contains(&load);
    (is_reloaded_guess || way.into_iter().any(tests))
        && guesses::is_only_tested(program, load, swap)
}

/// The address that `load` has in `slot`, and what that has just been computed from.
fn origins(program: &Program, load: Pc, slot: usize) -> impl Iterator<Item = Value> {
    let mut before = load.saturating_sub(ADDRESS_INSTRUCTIONS)..load;
    let writer = before.rfind(|&pc| outputs(program, pc).contains(slot));
    let operands = writer.into_iter().flat_map(|pc| vector_inputs(program, pc));
    operands.chain([(load, slot)])
}
