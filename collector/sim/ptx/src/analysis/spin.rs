//! Tells loops that only wait from loops that get somewhere.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Demand;
use crate::program::{Initial, MbarrierAction, Op, Pc, Reg, Register, Step};

/// The longest way back that a bare retry may take.
const RETRY_STEPS: usize = 24;

/// Whether a step is an atomic or volatile read whose result may steer its thread.
pub(crate) fn is_memory_poll(step: &Step) -> bool {
    let is_strong = matches!(&step.op, Op::Load(memory) | Op::Atomic(memory, _) if memory.is_strong());
    is_strong && step.demand.includes(Demand::STEERS)
}

fn is_phase_poll(step: &Step) -> bool {
    matches!(step.op, Op::Mbarrier(mbarrier) if matches!(mbarrier.action, MbarrierAction::Wait { .. }))
}

/// Whether the step at `poll` waits for a phase, and on failure comes back to itself with nothing changed.
pub(super) fn is_bare_retry(steps: &[Step], registers: &[Register], poll: Pc) -> bool {
    if !is_phase_poll(&steps[poll]) {
        return false;
    }
    let mut values = FxHashMap::from_iter([(steps[poll].outputs[0], 0)]);
    let mut pc = poll + 1;
    for _ in 0..RETRY_STEPS {
        let value = |register: Reg| match &registers[register.index()] {
            Register { initial: Initial::Constant(value), is_fixed: true, .. } => Some(*value),
            _ => values.get(&register).copied(),
        };
        let step = &steps[pc];
        let runs =
            step.guard.map_or(Some(true), |guard| Some((value(guard.predicate)? != 0) != guard.negated));
        match (&step.op, runs) {
            _ if pc == poll => return !step.inputs().any(|input| values.contains_key(&input)),
            (_, Some(false)) | (Op::Nothing | Op::Sleep, _) => pc += 1,
            (Op::Branch(target), Some(true)) => pc = *target,
            (Op::Compute(compute), Some(true)) => {
                let [Some(a), Some(b), Some(c), Some(d)] = compute.operands.map(value) else { return false };
                values.insert(step.outputs[0], compute.function.one([a, b, c, d]));
                pc += 1;
            }
            _ => return false,
        }
    }
    false
}

/// Whether a thread that has just gone round `path` will stay in that loop for as long as its polls
/// read the same. Counters and clocks may choose how it backs off, or lead it to a `trap`.
pub(crate) fn never_leaves(steps: &[Step], path: &[Pc]) -> bool {
    let on_path: FxHashSet<Pc> = path.iter().copied().collect();
    let mut detours = FxHashSet::default();
    let mut has_choices = false;
    loop {
        let varying = varying_registers(steps, &on_path, &detours, has_choices);
        let varies = |step: &Step| step.inputs().any(|input| varying.contains(&input));
        let mut open = Vec::new();
        for (pc, step) in path.iter().map(|&pc| (pc, &steps[pc])).filter(|(_, step)| varies(step)) {
            match step.op {
                Op::Branch(_) | Op::Switch { .. } => open.extend(step.successors(pc)),
                _ if is_idle(step) => {}
                _ => return false,
            }
        }
        let before = (detours.len(), has_choices);
        has_choices |= !open.is_empty();
        while let Some(pc) = open.pop() {
            if !on_path.contains(&pc) && detours.insert(pc) {
                open.extend(steps[pc].successors(pc));
            }
        }
        if !detours.iter().all(|&pc| is_idle(&steps[pc])) {
            return false;
        }
        if before == (detours.len(), has_choices) {
            return true;
        }
    }
}

/// Whether nobody else can tell that the step ran.
fn is_idle(step: &Step) -> bool {
    use Op::{Branch, Compute, Nothing, Opaque, ReadClock, Sleep, Switch, Trap};
    matches!(step.op, Nothing | Opaque | Compute(_) | ReadClock | Sleep | Branch(_) | Switch { .. } | Trap)
}

/// The registers that may differ from one round of a loop to the next.
fn varying_registers(
    steps: &[Step],
    path: &FxHashSet<Pc>,
    detours: &FxHashSet<Pc>,
    has_choices: bool,
) -> FxHashSet<Reg> {
    let mut writers: FxHashMap<Reg, Vec<Pc>> = FxHashMap::default();
    for &pc in path.iter().chain(detours) {
        steps[pc].outputs.iter().for_each(|&output| writers.entry(output).or_default().push(pc));
    }
    let mut varying: FxHashSet<Reg> = writers.keys().copied().collect();
    loop {
        let repeats = |&pc: &Pc| {
            let step = &steps[pc];
            path.contains(&pc)
                && !matches!(step.op, Op::ReadClock)
                && !step.inputs().any(|input| varying.contains(&input))
        };
        let is_steady = |register: &&Reg| {
            let writers = &writers[*register];
            (writers.len() == 1 || !has_choices) && writers.iter().all(repeats)
        };
        let steady: Vec<Reg> = varying.iter().filter(is_steady).copied().collect();
        if steady.is_empty() {
            return varying;
        }
        steady.iter().for_each(|register| _ = varying.remove(register));
    }
}
