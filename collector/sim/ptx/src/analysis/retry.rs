//! Finds the waits for an mbarrier that do nothing on failure but try again.

use rustc_hash::FxHashMap;

use crate::program::{Mbarrier, MbarrierAction, Op, Pc, Reg, Register, Step};

/// The longest way back that a bare retry may take.
const RETRY_STEPS: usize = 24;

/// Whether the step at `poll` waits for a phase, and on failure comes back to itself with nothing
/// changed. It follows the failure by constant propagation.
pub(super) fn is_bare_retry(steps: &[Step], registers: &[Register], poll: Pc) -> bool {
    if !matches!(steps[poll].op, Op::Mbarrier(Mbarrier { action: MbarrierAction::Wait(_), .. })) {
        return false;
    }
    let mut values = FxHashMap::from_iter([(steps[poll].outputs[0], 0)]);
    let mut pc = poll + 1;
    for _ in 0..RETRY_STEPS {
        let value = |register: Reg| {
            registers[register.index()].constant().or_else(|| values.get(&register).copied())
        };
        let step = &steps[pc];
        let runs = match step.guard {
            Some(guard) => value(guard.predicate).map(|holds| (holds != 0) != guard.negated),
            None => Some(true),
        };
        match (&step.op, runs) {
            _ if pc == poll => return !step.inputs().any(|input| values.contains_key(&input)),
            (_, Some(false)) | (Op::Nothing | Op::Notice(_) | Op::Sleep, _) => pc += 1,
            (Op::Branch(target), Some(true)) => pc = *target,
            (Op::Compute(compute), Some(true)) => {
                let [Some(a), Some(b), Some(c), Some(d)] = compute.operands.map(value) else {
                    return false;
                };
                values.insert(step.outputs[0], compute.function.one([a, b, c, d]));
                pc += 1;
            }
            _ => return false,
        }
    }
    false
}
