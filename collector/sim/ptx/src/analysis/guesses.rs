//! What PTX does with the guess of a compare-and-swap. See [`trace_device::guess`].

use trace_device::flow::{Code, Region, Successors};
use trace_device::guess::{self, Use};

use super::liveness::Liveness;
use crate::program::{Op, Pc, Program, Reg, Step};

/// Whether the value of `load` may be used although `swap` has not confirmed it.
pub(super) fn is_used_unconfirmed(
    program: &Program,
    liveness: &Liveness,
    load: Pc,
    swap: Pc,
) -> bool {
    let code = UpToSwap { program, swap };
    let use_of = |pc, register| code.use_of(pc, register);
    let is_live = |pc, register| liveness.is_live(&program.steps, pc, register);
    guess::is_used_unconfirmed(program, load, swap, use_of, is_live)
}

/// The code with no way on from the swap, since what follows that is the swap's doing.
struct UpToSwap<'a> {
    program: &'a Program,
    swap: Pc,
}

impl UpToSwap<'_> {
    fn use_of(&self, pc: Pc, register: Reg) -> Use {
        let step = &self.program.steps[pc];
        let is_guard = step.guard.is_some_and(|guard| guard.predicate == register);
        let is_operand = !is_guard && !step.pointers.contains(&register);
        match &step.op {
            Op::Branch(_) | Op::Switch { .. } => self.use_by_branch(pc, step.join),
            Op::Compute(_) | Op::Warp { .. } | Op::Opaque => Use::Computes,
            _ if is_guard && pc == self.swap => Use::Skips,
            Op::Atomic(_, atomic) if atomic.compares && is_operand => Use::Ends,
            _ if is_guard && changes_only_registers(step) => Use::Computes,
            _ => Use::Escapes,
        }
    }

    fn use_by_branch(&self, branch: Pc, join: Pc) -> Use {
        let region = Region::new(self, branch, join);
        let has_effect = |pc| pc != self.swap && !changes_only_registers(&self.program.steps[pc]);
        if region.instructions().any(has_effect) {
            Use::Escapes
        } else if region.instructions().any(|pc| pc == self.swap) {
            Use::Skips
        } else {
            Use::Branches { join }
        }
    }
}

impl Code for UpToSwap<'_> {
    fn instruction_count(&self) -> usize {
        self.program.instruction_count()
    }

    fn successors(&self, pc: Pc) -> Successors {
        if pc == self.swap { Successors::new() } else { self.program.successors(pc) }
    }
}

fn changes_only_registers(step: &Step) -> bool {
    let computes = matches!(step.op, Op::Compute(_) | Op::Warp { .. } | Op::Opaque);
    let reads = matches!(step.op, Op::Load(_) | Op::ActiveLanes | Op::ReadClock);
    let steers = matches!(step.op, Op::Branch(_) | Op::Switch { .. });
    let waits = matches!(step.op, Op::Nothing | Op::Sleep | Op::Fence { .. });
    computes || reads || steers || waits
}
