//! Idioms of libraries and compilers that work on devices, although the memory model calls them
//! races.

use std::cell::LazyCell;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use trace_device::float::{BF16, F16};
use trace_formats::{Order, Strength};

use super::guesses;
use super::liveness::Liveness;
use crate::arithmetic::Shortcut;
use crate::program::values::Values;
use crate::program::{
    Compute, Idiom, MemoryOp, Op, Pc, Program, Reg, Shuffle, Space, Step, WarpOp,
};

/// The writers of a value that are looked at.
const SOURCES: usize = 64;
/// How far apart the steps of one idiom may stand.
pub(super) const NEAR_STEPS: usize = 32;

pub(super) fn writers(steps: &[Step]) -> FxHashMap<Reg, Vec<Pc>> {
    let mut writers: FxHashMap<Reg, Vec<Pc>> = FxHashMap::default();
    for (pc, step) in steps.iter().enumerate() {
        step.outputs.iter().for_each(|&output| writers.entry(output).or_default().push(pc));
    }
    writers
}

pub(super) fn find(program: &mut Program) {
    let writers = writers(&program.steps);
    let mut seeds = Vec::new();
    for pc in 0..program.steps.len() {
        let steps = &program.steps;
        let sources = || sources(steps, &writers, steps[pc].data[0]);
        match &steps[pc].op {
            Op::Atomic(memory, atomic) if atomic.compares => {
                let sources = sources();
                let atomic = *memory;
                let expects_its_own_result = sources.contains(&pc);
                let is_retry = expects_its_own_result && atomic.order == Order::Relaxed;
                let loads = if is_retry {
                    sources.into_iter().filter(|&pc| matches!(steps[pc].op, Op::Load(_))).collect()
                } else {
                    fresh_guesses(steps, pc, &sources, atomic)
                };
                seeds.extend(loads.into_iter().map(|load| (load, pc, atomic)));
                if is_retry {
                    program.steps[pc].idiom = Some(Idiom::Retry);
                }
            }
            Op::Warp { kind: WarpOp::Shuffle(_), .. }
                if sources().iter().any(|&pc| acquires(&steps[pc])) =>
            {
                mark_broadcast(&mut program.steps, pc);
            }
            _ => {}
        }
    }
    mark_guesses(program, &seeds);
    mark_terms(&mut program.steps, &writers);
}

fn mark_terms(steps: &mut [Step], writers: &FxHashMap<Reg, Vec<Pc>>) {
    let is_butterfly =
        |step: &Step| matches!(step.op, Op::Warp { kind: WarpOp::Shuffle(Shuffle::Butterfly), .. });
    if !steps.iter().any(is_butterfly) {
        return;
    }
    let mut terms = Vec::new();
    for step in steps.iter() {
        let Op::Compute(Compute { sums: true, rounding: Some(format), .. }) = step.op else {
            continue;
        };
        let idiom = match format {
            _ if *format == F16 => Idiom::F16Term,
            _ if *format == BF16 => Idiom::Bf16Term,
            _ => Idiom::Term,
        };
        for pc in step.data.iter().flat_map(|&it| sources(steps, writers, it)) {
            terms.push((pc, idiom));
            // A shuffle carries 32 bits, from which a lone half is cut out.
            if let (Op::Compute(Compute { rounding: None, .. }), &[whole]) =
                (&steps[pc].op, &steps[pc].data[..])
                && idiom != Idiom::Term
            {
                terms.extend(sources(steps, writers, whole).into_iter().map(|pc| (pc, idiom)));
            }
        }
    }
    for (pc, idiom) in terms {
        if is_butterfly(&steps[pc]) {
            steps[pc].idiom.get_or_insert(idiom);
        }
    }
}

/// Marks the stores of rounded results to the spaces that are `chosen`. Lanes that sum in different
/// orders each store their copy of the sum.
pub(super) fn find_rounding(steps: &mut [Step], is_chosen: fn(Space) -> bool) {
    let writers = LazyCell::new(|| writers(steps));
    let format = |pc: Pc| match &steps[pc].op {
        Op::Compute(it) => it.rounding.filter(|it| it.arithmetic_bytes().is_some()),
        _ => None,
    };
    let mut rounded = Vec::new();
    for (pc, step) in steps.iter().enumerate() {
        if matches!(&step.op, Op::Store(store) if is_chosen(store.address.space)) {
            let sources = sources(steps, &writers, step.data[0]).into_iter();
            let last = sources.filter(|&pc| format(pc).is_some()).max();
            rounded.extend(last.and_then(format).map(|format| (pc, format)));
        }
    }
    for (pc, format) in rounded {
        steps[pc].values = Some(Arc::new(Values::Rounded(format)));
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

/// The weak loads with which a loop reads the word again before each try of `swap`. Triton's
/// kernels retry this way, since all their lanes go round until the last one has succeeded.
fn fresh_guesses(steps: &[Step], swap: Pc, sources: &FxHashSet<Pc>, atomic: MemoryOp) -> Vec<Pc> {
    let loop_start = steps[swap..].iter().find_map(|step| match step.op {
        Op::Branch(target) if target <= swap => Some(target),
        _ => None,
    });
    let word = |op: &MemoryOp| (op.address.base, op.address.offset, op.bytes());
    let reads_the_word = |pc: Pc| match &steps[pc].op {
        Op::Load(load) => !load.is_strong() && word(load) == word(&atomic),
        _ => false,
    };
    let in_loop = loop_start.unwrap_or(swap)..swap;
    sources.iter().copied().filter(|pc| in_loop.contains(pc) && reads_the_word(*pc)).collect()
}

/// Marks each load whose value is used only once its swap has confirmed it.
fn mark_guesses(program: &mut Program, loads: &[(Pc, Pc, MemoryOp)]) {
    if loads.is_empty() {
        return;
    }
    let liveness = Liveness::new(&program.steps, |pc| program.steps[pc].inputs());
    for &(pc, swap, atomic) in loads {
        let is_only_a_guess = !guesses::is_used_unconfirmed(program, &liveness, pc, swap);
        let step = &mut program.steps[pc];
        if let Op::Load(load) = &mut step.op
            && is_only_a_guess
            && !matches!(load.strength, Strength::Atomic(_))
        {
            load.strength = atomic.strength;
            load.global_scope = atomic.global_scope;
            step.idiom = Some(Idiom::FirstGuess);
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
