//! Finds the loads of checked memory whose values pass through a warp operation to a store.
//!
//! No lane has the operation's result before all its members have given their operands, so the
//! store cannot overtake any of their loads.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::program::values::Values;
use crate::program::{Op, Pc, Program, Reg, Space, Step};

/// How far the warp operation may stand after the load.
const NEAR_STEPS: usize = 128;

pub(super) fn find(program: &mut Program, is_checked: fn(Space) -> bool) {
    let steps = &program.steps;
    let is_stored = stored_registers(program, is_checked);
    let leads_to_store = |step: &Step| {
        matches!(step.op, Op::Warp { .. }) && step.outputs.iter().any(|it| is_stored[it.index()])
    };
    let mut loads = FxHashMap::<Pc, Vec<Pc>>::default();
    for (load, step) in steps.iter().enumerate() {
        let may_be_exchanged = step.outputs.iter().any(|it| is_stored[it.index()])
            && matches!(&step.op, Op::Load(op) if is_checked(op.address.space));
        if may_be_exchanged && let Some(exchange) = first_dependent(steps, load, leads_to_store) {
            loads.entry(exchange).or_default().push(load);
        }
    }
    for (exchange, loads) in loads {
        program.steps[exchange].values = Some(Arc::new(Values::Exchanged(loads)));
    }
}

/// The registers that a write of checked memory depends on, other than round a loop.
fn stored_registers(program: &Program, is_checked: fn(Space) -> bool) -> Vec<bool> {
    let mut is_stored = vec![false; program.registers.len()];
    for step in program.steps.iter().rev() {
        let passes_on = match &step.op {
            Op::Store(op) | Op::Atomic(op, _) => is_checked(op.address.space),
            Op::Compute(_) | Op::Warp { .. } => step.outputs.iter().any(|it| is_stored[it.index()]),
            _ => false,
        };
        step.inputs().filter(|_| passes_on).for_each(|input| is_stored[input.index()] = true);
    }
    is_stored
}

/// The first step after `load` that is `wanted` and needs its value. Lanes that leave by a
/// conditional branch are not followed.
fn first_dependent(steps: &[Step], load: Pc, wanted: impl Fn(&Step) -> bool) -> Option<Pc> {
    let mut holders: SmallVec<[Reg; 16]> = steps[load].outputs.iter().copied().collect();
    let mut pc = load;
    for _ in 0..NEAR_STEPS {
        pc = match (&steps[pc].op, steps[pc].guard) {
            (&Op::Branch(target), None) if target > pc => target,
            (Op::Branch(_) | Op::Trap, None) | (Op::Switch { .. } | Op::Exit, _) => return None,
            // It orders the load by itself.
            (Op::Barrier(_), None) => return None,
            _ => pc + 1,
        };
        let step = &steps[pc];
        let needs_it = step.data.iter().any(|input| holders.contains(input));
        if needs_it && wanted(step) {
            return Some(pc);
        }
        holders.retain(|holder| !step.outputs.contains(holder));
        if needs_it && matches!(step.op, Op::Compute(_)) {
            holders.push(step.outputs[0]);
        }
    }
    None
}
