//! Tells loops that only wait from loops that get somewhere.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Demand, Idiom};
use crate::program::{Initial, MbarrierAction, Op, Pc, Reg, Register, Step};

/// The longest way back that a bare retry may take.
const RETRY_STEPS: usize = 24;

/// Whether a step is an atomic or volatile read whose result may steer its thread.
pub(crate) fn is_memory_poll(step: &Step) -> bool {
    let is_strong =
        matches!(&step.op, Op::Load(memory) | Op::Atomic(memory, _) if memory.is_strong());
    is_strong && step.demand.includes(Demand::STEERS) && step.idiom != Some(Idiom::FirstGuess)
}

fn is_phase_poll(step: &Step) -> bool {
    matches!(step.op, Op::Mbarrier(mbarrier) if matches!(mbarrier.action, MbarrierAction::Wait { .. }))
}

/// Whether the step at `poll` waits for a phase, and on failure comes back to itself with nothing
/// changed.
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
        let runs = step
            .guard
            .map_or(Some(true), |guard| Some((value(guard.predicate)? != 0) != guard.negated));
        match (&step.op, runs) {
            _ if pc == poll => return !step.inputs().any(|input| values.contains_key(&input)),
            (_, Some(false)) | (Op::Nothing | Op::Sleep, _) => pc += 1,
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

/// Whether a thread that has just gone round `path` will stay in that loop for as long as its polls
/// read the same. Counters and clocks may choose how it backs off, or lead it to a `trap`.
pub(crate) fn never_leaves(steps: &[Step], path: &[Pc]) -> bool {
    let on_path: FxHashSet<Pc> = path.iter().copied().collect();
    let mut detours = FxHashSet::default();
    let mut has_choices = false;
    loop {
        let steady = steady_steps(steps, path, &detours, has_choices);
        let mut open = Vec::new();
        for (pc, step) in path.iter().filter(|pc| !steady.contains(pc)).map(|&pc| (pc, &steps[pc]))
        {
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
    matches!(
        step.op,
        Nothing | Opaque | Compute(_) | ReadClock | Sleep | Branch(_) | Switch { .. } | Trap
    )
}

/// The steps of `path` that have the same operands and results in every round.
fn steady_steps(
    steps: &[Step],
    path: &[Pc],
    detours: &FxHashSet<Pc>,
    has_choices: bool,
) -> FxHashSet<Pc> {
    let (mut writers, mut before) =
        (FxHashMap::<Reg, Vec<Pc>>::default(), FxHashMap::<Pc, Vec<Pc>>::default());
    for &pc in path.iter().chain(detours).collect::<FxHashSet<_>>() {
        steps[pc].outputs.iter().for_each(|&output| writers.entry(output).or_default().push(pc));
        steps[pc]
            .successors(pc)
            .into_iter()
            .for_each(|next| before.entry(next).or_default().push(pc));
    }
    // The steps that a step takes its operands from, unless the way round the loop chooses among
    // them.
    let sources = |&pc: &Pc| {
        let mut all = Vec::new();
        for input in steps[pc].inputs() {
            let writers = writers.get(&input).map_or(&[][..], Vec::as_slice);
            match (writers.len() > 1).then(|| only_writer(steps, &before, pc, input)) {
                Some(Some(writer)) => all.push(writer),
                Some(None) if has_choices => return None,
                _ => all.extend(writers),
            }
        }
        (!matches!(steps[pc].op, Op::ReadClock)).then_some((pc, all))
    };
    let (candidates, mut steady): (Vec<_>, _) =
        (path.iter().filter_map(sources).collect(), FxHashSet::default());
    loop {
        let count = steady.len();
        for (pc, sources) in &candidates {
            if sources.iter().all(|source| steady.contains(source)) {
                steady.insert(*pc);
            }
        }
        if steady.len() == count {
            return steady;
        }
    }
}

/// The one step of a loop whose write of `register` can reach `pc`. `before` has each step's
/// predecessors.
fn only_writer(
    steps: &[Step],
    before: &FxHashMap<Pc, Vec<Pc>>,
    pc: Pc,
    register: Reg,
) -> Option<Pc> {
    let mut open = vec![pc];
    let mut seen = FxHashSet::default();
    let mut found = None;
    while let Some(pc) = open.pop() {
        for &earlier in
            before.get(&pc).into_iter().flatten().filter(|&&earlier| seen.insert(earlier))
        {
            let writes = steps[earlier].outputs.contains(&register);
            if writes && found.replace(earlier).is_some() {
                return None;
            }
            open.extend((!writes || steps[earlier].guard.is_some()).then_some(earlier));
        }
    }
    found
}
