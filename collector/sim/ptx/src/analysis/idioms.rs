//! Idioms of libraries and compilers that work on devices, although the memory model calls them
//! races.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use trace_formats::{Order, Strength};

use crate::arithmetic::Shortcut;
use crate::program::values::Values;
use crate::program::{Idiom, Op, Pc, Reg, Step, WarpOp};

/// The writers of a value that are looked at.
const SOURCES: usize = 64;
/// How far the reduction that leads to a broadcast may stand before it.
const NEAR_STEPS: usize = 32;

pub(super) fn find(steps: &mut [Step]) {
    let mut writers: FxHashMap<Reg, Vec<Pc>> = FxHashMap::default();
    for (pc, step) in steps.iter().enumerate() {
        step.outputs.iter().for_each(|&output| writers.entry(output).or_default().push(pc));
    }
    for pc in 0..steps.len() {
        let sources = || sources(steps, &writers, steps[pc].data[0]);
        match &steps[pc].op {
            Op::Atomic(memory, atomic) if atomic.compares && memory.order == Order::Relaxed => {
                let sources = sources();
                let strength = memory.strength;
                let expects_its_own_result = sources.contains(&pc);
                if expects_its_own_result {
                    mark_retry(steps, pc, &sources, strength);
                }
            }
            Op::Warp { kind: WarpOp::Shuffle(_), .. }
                if sources().iter().any(|&pc| acquires(&steps[pc])) =>
            {
                mark_broadcast(steps, pc);
            }
            // Lanes that sum in different orders each store their copy of the sum.
            Op::Store(store) if store.address.space.may_be_shared() => {
                let format = |pc: Pc| match &steps[pc].op {
                    Op::Compute(it) => it.rounding.filter(|it| it.arithmetic_bytes().is_some()),
                    _ => None,
                };
                let last = sources().into_iter().filter(|&pc| format(pc).is_some()).max();
                steps[pc].values = last.and_then(format).map(|it| Arc::new(Values::Rounded(it)));
            }
            _ => {}
        }
    }
}

fn acquires(step: &Step) -> bool {
    matches!(&step.op, Op::Load(memory) | Op::Atomic(memory, _) if memory.order.acquires())
}

/// Marks the shuffle before it too, which is all that keeps the last result's readers from the next
/// store.
fn mark_broadcast(steps: &mut [Step], broadcast: Pc) {
    let near = steps[broadcast.saturating_sub(NEAR_STEPS)..=broadcast].iter_mut().rev();
    near.filter(|step| matches!(step.op, Op::Warp { kind: WarpOp::Shuffle(_), .. }))
        .take(2)
        .for_each(|step| step.idiom = Some(Idiom::Broadcast));
}

fn mark_retry(steps: &mut [Step], retry: Pc, sources: &FxHashSet<Pc>, strength: Strength) {
    steps[retry].idiom = Some(Idiom::Retry);
    for &pc in sources {
        if let Op::Load(load) = &mut steps[pc].op
            && !matches!(load.strength, Strength::Atomic(_))
        {
            load.strength = strength;
            steps[pc].idiom = Some(Idiom::FirstGuess);
        }
    }
}

/// The steps whose result `register` may hold unchanged.
fn sources(steps: &[Step], writers: &FxHashMap<Reg, Vec<Pc>>, register: Reg) -> FxHashSet<Pc> {
    let mut open = vec![register];
    let mut found = FxHashSet::default();
    while let Some(register) = open.pop().filter(|_| found.len() < SOURCES) {
        for &pc in writers
            .get(&register)
            .into_iter()
            .flatten()
            .take(SOURCES)
            .filter(|&&pc| found.insert(pc))
        {
            match &steps[pc].op {
                Op::Compute(compute) if compute.is_move => open.extend(&steps[pc].data),
                Op::Compute(compute) if compute.shortcut == Shortcut::Selects => {
                    open.extend(&compute.operands[..2])
                }
                _ => {}
            }
        }
    }
    found
}
