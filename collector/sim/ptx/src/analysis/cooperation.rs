//! What running clusters together needs to know about a program.

use rustc_hash::FxHashMap;

use trace_device::flow::Region;
use trace_device::global::{Facts, Residency};

use super::LaunchPlan;
use crate::arithmetic::LANES;
use crate::program::{Idiom, LaunchBounds, Op, Pc, Program, Reach, Reg, Step};

/// The steps that may lie between a load and the atomic that it guards.
const NEAR_STEPS: usize = 16;

pub(crate) fn facts(plan: &LaunchPlan) -> Facts {
    Facts {
        agents: plan.ctas() * plan.config.threads().div_ceil(LANES as u32) as usize,
        memories: plan.ctas() * (1 + usize::from(plan.facts.has_tensor_memory)),
        residency: residency(plan),
        lines: lines(&plan.program),
        tails: tails(&plan.program),
    }
}

/// The limits of one multiprocessor are those of CCCL's `cuda/__device/arch_traits.h`. PTX does not
/// say how many registers a kernel takes, but its directives may bound them.
fn residency(plan: &LaunchPlan) -> Residency {
    let LaunchPlan { program, config, .. } = plan;
    let target = program.listing.file.target.as_deref().unwrap_or_default();
    let number = target.trim_start_matches("sm_").trim_end_matches(['a', 'f']).parse();
    // The multiprocessors of the largest device, and the blocks, warps and KiB that each holds.
    let [multiprocessors, blocks, warps, kibibytes]: [u64; 4] = match number.unwrap_or(0u32) {
        70 | 72 => [84, 32, 64, 96],
        75 => [72, 16, 32, 64],
        80 => [108, 32, 64, 164],
        86 | 88 => [84, 16, 48, 100],
        87 => [16, 16, 48, 164],
        89 => [142, 24, 48, 100],
        90 => [132, 32, 64, 228],
        100..=103 => [160, 32, 64, 228],
        120 | 121 => [188, 24, 48, 100],
        // PTX for an old target is mostly compiled for a newer device when it is loaded.
        _ => [188, 32, 64, 228],
    };
    let own_warps = u64::from(config.threads().div_ceil(LANES as u32));
    let by_memory = |reserved| (kibibytes << 10) / (u64::from(plan.dynamic_shared.end) + reserved);
    let by_registers = |each: u32| {
        let in_quarter =
            LaunchBounds::REGISTERS_IN_QUARTER / 32 / each.clamp(1, 256).next_multiple_of(8);
        u64::from(4 * in_quarter) / own_warps
    };
    let by_slots = blocks.min(warps / own_warps);
    let most = by_slots.min(by_memory(1)).min(plan.entry_registers.map_or(u64::MAX, by_registers));
    // From sm_80 on, the driver keeps 1 KiB for each block.
    let usual =
        most.min(by_memory(1024)).min(program.bounds.most_registers().map_or(1, by_registers));
    let groups = |on_each: u64| multiprocessors * on_each.max(1) / config.blocks_in_group();
    Residency { usual: groups(usual), most: groups(most) }
}

fn lines(program: &Program) -> Vec<(u32, u32)> {
    let others = Reach::SHARED | Reach::LOCAL | Reach::CONSTANT;
    let global = program.steps.iter().filter(|step| step.is_global && !step.reach.meets(others));
    let line = |index: usize| (index as u32, program.listing.instructions[index].line);
    global.map(|step| line(step.instruction)).collect()
}

/// For each way that an observed value may choose, the global accesses on it.
fn tails(program: &Program) -> Vec<Vec<u32>> {
    let steps = &program.steps;
    if !steps.iter().any(Step::observes) {
        return Vec::new();
    }
    let is_derived = derived_registers(program);
    let accesses = |way: &[Pc]| {
        let global = way.iter().map(|&pc| &steps[pc]).filter(|step| step.is_global);
        global.map(|step| step.instruction as u32).collect::<Vec<_>>()
    };
    let mut tails = Vec::new();
    for (pc, step) in steps.iter().enumerate() {
        let is_chosen = step.guard.is_some_and(|guard| is_derived[guard.predicate.index()]);
        match step.op {
            Op::Switch { index, .. } if !is_chosen && !is_derived[index.index()] => {}
            Op::Branch(_) if !is_chosen => {}
            Op::Branch(_) | Op::Switch { .. } => {
                let sides = Region::new(program, pc, step.join).sides;
                tails.extend(sides.iter().map(|side| accesses(&side.instructions)));
            }
            _ => tails.extend(is_chosen.then(|| accesses(&[pc]))),
        }
    }
    tails.retain(|tail| !tail.is_empty());
    tails
}

/// The registers that may hold something computed from an observed value, also by way of shared or
/// local memory. Control flow is disregarded.
fn derived_registers(program: &Program) -> Vec<bool> {
    let mut is_derived = vec![false; program.registers.len()];
    let mut holders = Reach::NONE;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for step in &program.steps {
            let has_derived_input = step.data.iter().any(|input| is_derived[input.index()]);
            let more = step.written().only(Reach::SHARED | Reach::LOCAL);
            if has_derived_input && holders | more != holders {
                holders |= more;
                changed = true;
            }
            if has_derived_input || step.observes() || step.reach.meets(holders) {
                for output in step.outputs.iter().filter(|&&output| output != Reg::SINK) {
                    changed |= !std::mem::replace(&mut is_derived[output.index()], true);
                }
            }
        }
    }
    is_derived
}

/// Marks the weak loads that only decide whether to try an atomic, as in
/// `if (*p < v) atomicMax(p, v)`.
pub(super) fn find_guards(program: &mut Program) {
    let mut readers = FxHashMap::<Reg, Vec<Pc>>::default();
    for (pc, step) in program.steps.iter().enumerate() {
        step.inputs().for_each(|input| readers.entry(input).or_default().push(pc));
    }
    for pc in 0..program.steps.len() {
        let step = &program.steps[pc];
        let is_weak_load = matches!(&step.op, Op::Load(op) if !op.is_strong() && op.elements == 1);
        if is_weak_load && step.is_global && only_guards(program, &readers, pc) {
            program.steps[pc].idiom = Some(Idiom::Guard);
        }
    }
}

fn only_guards(program: &Program, readers: &FxHashMap<Reg, Vec<Pc>>, load: Pc) -> bool {
    let steps = &program.steps;
    let is_its_atomic =
        |step: &Step| matches!(step.op, Op::Atomic(..)) && step.reach == steps[load].reach;
    let mut open = vec![steps[load].outputs[0]];
    let mut guards_one = false;
    for _ in 0..NEAR_STEPS {
        let Some(register) = open.pop() else { return guards_one };
        for &pc in readers.get(&register).into_iter().flatten() {
            let step = &steps[pc];
            let is_guard = step.guard.is_some_and(|guard| guard.predicate == register);
            match step.op {
                Op::Compute(_) if !is_guard => open.push(step.outputs[0]),
                Op::Branch(_) => {
                    let region = Region::new(program, pc, step.join);
                    let mut effects = region.instructions().map(|pc| &steps[pc]);
                    let is_pure = |it: &Step| matches!(it.op, Op::Compute(_) | Op::Branch(_));
                    let Some(first) = effects.find(|it| !is_pure(it)) else { return false };
                    if !is_its_atomic(first) || !effects.all(is_pure) {
                        return false;
                    }
                    guards_one = true;
                }
                _ if is_guard && is_its_atomic(step) => guards_one = true,
                _ => return false,
            }
        }
    }
    false
}
