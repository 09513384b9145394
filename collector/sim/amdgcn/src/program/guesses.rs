//! What AMD's instructions do with the first guess of a compare-and-swap.

use trace_device::flow::{Code, Pc, Successors};
use trace_device::guess::{self, Use};
use trace_device::poll::{Dataflow, Effect};

use super::Program;
use super::polling::{PRIVATE_MEMORY, inputs, outputs};
use crate::arch::registers::{EXEC, VECTORS, scalar_slot};
use crate::isa::Op;
use crate::isa::control::Control;

/// Whether the value of `load` may be used although `swap` has not confirmed it.
pub(super) fn is_used_unconfirmed(program: &Program, load: Pc, swap: Pc) -> bool {
    let use_of = |pc, slot| use_of(program, pc, slot);
    guess::is_used_unconfirmed(&Lane(program), load, swap, use_of, |_, _| true)
}

/// Whether the value of `load` goes only into tests and into `swap`, until that confirms it.
pub(super) fn is_only_tested(program: &Program, load: Pc, swap: Pc) -> bool {
    let use_of = |pc, slot| match use_of(program, pc, slot) {
        _ if pc == swap => Use::Ends,
        Use::Decides => Use::Ends,
        other => other,
    };
    !guess::is_used_unconfirmed(&Lane(program), load, swap, use_of, |_, _| true)
}

fn use_of(program: &Program, pc: Pc, slot: usize) -> Use {
    let results = outputs(program, pc);
    match &program.instructions[pc].op {
        Op::Memory(op) if op.transfer.is_compare_swap() => Use::Ends,
        Op::Memory(op) if op.is_scratch() || op.addressing.may_be_spill() => Use::Computes,
        Op::Memory(_) | Op::Lds(_) if slot == PRIVATE_MEMORY => Use::Ends,
        Op::Memory(_) | Op::Lds(_) | Op::ScalarLoad(_) | Op::ScalarWrite(_) => Use::Escapes,
        // Masks are saved before a loop and put back after it, which decides nothing anew.
        _ if slot >= VECTORS && results.contains(scalar_slot(EXEC)) => Use::Ends,
        Op::Control(Control::Branch(_)) => Use::Decides,
        Op::Compare(_) if slot < VECTORS => Use::Decides,
        _ => Use::Computes,
    }
}

/// The code as one lane runs it, whatever `exec` is.
struct Lane<'a>(&'a Program);

impl Code for Lane<'_> {
    fn instruction_count(&self) -> usize {
        self.0.instruction_count()
    }

    fn successors(&self, pc: Pc) -> Successors {
        self.0.successors(pc)
    }
}

impl Dataflow for Lane<'_> {
    /// A slot.
    type Register = usize;

    fn inputs(&self, pc: Pc) -> impl Iterator<Item = usize> {
        inputs(self.0, pc).iter().filter(|&slot| slot != scalar_slot(EXEC))
    }

    fn outputs(&self, pc: Pc) -> impl Iterator<Item = usize> {
        outputs(self.0, pc).iter()
    }

    /// A register that is written in part is mostly read in that part alone.
    fn is_conditional(&self, pc: Pc) -> bool {
        outputs(self.0, pc).contains(PRIVATE_MEMORY)
    }

    fn effect(&self, _: Pc) -> Effect {
        Effect::Other
    }
}
