//! Idioms of libraries and compilers that work on devices, although the memory model calls them
//! races.

use std::cell::LazyCell;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use trace_device::float::{BF16, F16};
use trace_device::guess::{self, Use};
use trace_formats::{Order, Strength};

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
    for pc in 0..program.steps.len() {
        let steps = &program.steps;
        let sources = || sources(steps, &writers, steps[pc].data[0]);
        match &steps[pc].op {
            Op::Atomic(memory, atomic) if atomic.compares => {
                let sources = sources();
                let atomic = *memory;
                let expects_its_own_result = sources.contains(&pc);
                if expects_its_own_result && atomic.order == Order::Relaxed {
                    program.steps[pc].idiom = Some(Idiom::Retry);
                    sources.iter().for_each(|&load| mark_guess(program, load, pc, atomic));
                } else {
                    mark_fresh_guesses(program, pc, &sources, atomic);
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

/// Marks the weak loads with which a loop reads the word again before each try of `swap`. Triton's
/// kernels retry this way, since all their lanes go round until the last one has succeeded.
fn mark_fresh_guesses(program: &mut Program, swap: Pc, sources: &FxHashSet<Pc>, atomic: MemoryOp) {
    let loop_start = program.steps[swap..].iter().find_map(|step| match step.op {
        Op::Branch(target) if target <= swap => Some(target),
        _ => None,
    });
    let Some(loop_start) = loop_start else { return };
    let word = |op: &MemoryOp| (op.address.base, op.address.offset, op.bytes());
    for &pc in sources.iter().filter(|pc| (loop_start..swap).contains(pc)) {
        let op = &program.steps[pc].op;
        if matches!(op, Op::Load(it) if !it.is_strong() && word(it) == word(&atomic)) {
            mark_guess(program, pc, swap, atomic);
        }
    }
}

/// Marks the step at `pc` if it is a load whose value is used only once `swap` has confirmed it.
fn mark_guess(program: &mut Program, pc: Pc, swap: Pc, atomic: MemoryOp) {
    let use_of = |pc: Pc, register| use_of(&program.steps[pc], register);
    let is_only_a_guess = matches!(program.steps[pc].op, Op::Load(_))
        && !guess::is_used_unconfirmed(program, pc, swap, use_of);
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

fn use_of(step: &Step, register: Reg) -> Use {
    match &step.op {
        _ if step.guard.is_some_and(|guard| guard.predicate == register) => Use::Decides,
        Op::Compute(_) | Op::Warp { .. } | Op::Opaque => Use::Computes,
        Op::Atomic(_, atomic) if atomic.compares && !step.pointers.contains(&register) => Use::Ends,
        Op::Switch { .. } => Use::Decides,
        _ => Use::Escapes,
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
