//! Finds the loads that are wider than their use. See [`trace_device::usage`].

use std::sync::Arc;

use smallvec::SmallVec;
use trace_device::flow::{Code, Successors};
use trace_device::usage::{Definition, Effort, Gates, Passage, Reading, ValueFlow};

use super::choices::Choices;
use super::liveness::Liveness;
use crate::arithmetic::Shortcut;
use crate::program::values::{Condition, LoadUse, Term, Values};
use crate::program::{Fragment, Guard, Op, Pc, Program, Reach, Reg, Space, Step};

/// How many steps after a load may build one of its predicates, one upon another.
const MOST_DEPTH: usize = 3;
/// Likewise in a far search.
const MOST_FAR_DEPTH: usize = 6;

/// The loads to look at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Loads {
    Shared,
    /// Triton loads a small tensor in every warp, does all its work in each, and stores from one.
    /// So these are first followed *far*: through selects, warp operations and [`Choices`], up to
    /// the stores.
    Global,
}

/// A register that holds something of a loaded value, and whether that may be another lane's.
type Holder = (Reg, bool);

pub(super) fn find(program: &mut Program, loads: Loads) {
    let near = Flow::new(program, loads, false);
    let far = (loads == Loads::Global).then(|| Flow::new(program, loads, true));
    let use_of = |pc| far.as_ref().and_then(|far| far.use_of(pc)).or_else(|| near.use_of(pc));
    let uses: Vec<_> = (0..program.steps.len()).filter_map(|pc| Some((pc, use_of(pc)?))).collect();
    for (pc, usage) in uses {
        program.steps[pc].values = Some(Arc::new(Values::PartlyUsed(usage)));
    }
}

struct Flow<'a> {
    program: &'a Program,
    loads: Loads,
    is_far: bool,
    /// Only a far search has any.
    choices: Choices,
    /// Only a far search goes far enough for dead registers to fill it.
    liveness: Option<Liveness>,
    /// For each register, the step after the last that reads it.
    read_before: Vec<Pc>,
    /// For each step, one before which no path from it leads.
    earliest: Vec<Pc>,
    /// The registers that are not worth following, as they lead to a use with no gate on the way.
    is_plainly_used: Vec<bool>,
}

/// The registers that a step reads. A `wgmma` adds to its results.
fn reads(step: &Step) -> impl Iterator<Item = Reg> {
    let accumulators = step.outputs.iter().filter(|_| matches!(step.op, Op::Wgmma(_)));
    step.inputs().chain(accumulators.copied())
}

/// What must hold in a lane for the value of `register` to get past `step`, if the step is a gate.
fn gate(step: &Step, register: Reg, is_far: bool) -> Option<Guard> {
    if is_far && passes_on(step, is_far) {
        return None;
    }
    let is_read = reads(step).any(|input| input == register);
    let is_written = step.outputs.contains(&register);
    match (&step.op, step.guard) {
        (_, Some(guard)) if guard.predicate == register => None,
        (_, Some(guard)) if is_read => Some(guard),
        (Op::Compute(_), Some(guard)) if is_written => {
            Some(Guard { negated: !guard.negated, ..guard })
        }
        (Op::Compute(compute), None) if compute.shortcut == Shortcut::Selects => {
            let [first, second, predicate, _] = compute.operands;
            let is_one_arm = (first == register) != (second == register) && predicate != register;
            is_one_arm.then_some(Guard { predicate, negated: second == register })
        }
        _ => None,
    }
}

/// Whether the search goes on from a step's inputs to its results.
fn passes_on(step: &Step, is_far: bool) -> bool {
    matches!(step.op, Op::Compute(_)) || is_far && matches!(step.op, Op::Warp { .. })
}

fn plainly_used(program: &Program, choices: &Choices, is_far: bool) -> Vec<bool> {
    // A use of a register that several steps write may be of another step's value.
    let mut is_written = vec![false; program.registers.len()];
    let mut is_replaced = is_written.clone();
    for output in program.steps.iter().flat_map(|step| &step.outputs) {
        is_replaced[output.index()] |= std::mem::replace(&mut is_written[output.index()], true);
    }
    // One pass misses what a loop carries, which only costs a search.
    let mut is_used = vec![false; program.registers.len()];
    for (pc, step) in program.steps.iter().enumerate().rev() {
        if choices.is_branch(pc) {
            continue;
        }
        if !passes_on(step, is_far) || step.outputs.iter().any(|output| is_used[output.index()]) {
            for input in reads(step).filter(|input| !is_replaced[input.index()]) {
                is_used[input.index()] =
                    is_used[input.index()] || gate(step, input, is_far).is_none();
            }
        }
    }
    is_used
}

impl<'a> Flow<'a> {
    fn new(program: &'a Program, loads: Loads, is_far: bool) -> Self {
        let choices = if is_far { Choices::find(&program.steps) } else { Choices::default() };
        let inputs =
            |pc: Pc| reads(&program.steps[pc]).chain(choices.predicates_of(pc).iter().copied());
        let liveness = is_far.then(|| Liveness::new(&program.steps, inputs));
        let mut read_before = vec![0; program.registers.len()];
        for pc in 0..program.steps.len() {
            inputs(pc).for_each(|input| read_before[input.index()] = pc + 1);
        }
        let mut earliest = vec![0; program.steps.len()];
        let mut least_target = Pc::MAX;
        for (pc, step) in program.steps.iter().enumerate().rev() {
            least_target = step.successors(pc).into_iter().fold(least_target.min(pc), Pc::min);
            earliest[pc] = least_target;
        }
        (0..earliest.len()).for_each(|pc| earliest[pc] = earliest[earliest[pc]]);
        let is_plainly_used = plainly_used(program, &choices, is_far);
        Self { program, loads, is_far, choices, liveness, read_before, earliest, is_plainly_used }
    }

    fn use_of(&self, load: Pc) -> Option<LoadUse> {
        let step = &self.program.steps[load];
        let is_chosen = |space: Space| match self.loads {
            Loads::Shared => space.may_be_shared(),
            Loads::Global => step.is_global && !step.reach.meets(Reach::SHARED),
        };
        let has_an_output_for_each_part = match &step.op {
            Op::Load(op) if is_chosen(op.address.space) && !op.is_strong() => {
                step.outputs.len() == op.elements as usize
            }
            Op::MatrixRows(op)
                if is_chosen(Space::Shared)
                    && !op.stores
                    && op.fragment != Fragment::LongColumns =>
            {
                8 * step.outputs.len() == op.rows as usize
            }
            _ => false,
        };
        if !has_an_output_for_each_part {
            return None;
        }
        let elements: Vec<_> = step.outputs.iter().map(|&it| self.conditions(load, it)).collect();
        // A load that nothing consumes was written on purpose.
        let is_never_consumed = elements.iter().all(|it| it.as_ref().is_some_and(Vec::is_empty));
        let is_wholly_used = elements.iter().all(Option::is_none);
        (!is_never_consumed && !is_wholly_used).then_some(LoadUse(elements))
    }

    fn conditions(&self, load: Pc, output: Reg) -> Option<Vec<Condition>> {
        if self.is_plainly_used[output.index()] {
            return None;
        }
        let gates = Gates::find(self, load, (output, false))?;
        let depth = if self.is_far { MOST_FAR_DEPTH } else { MOST_DEPTH };
        let condition = |&(pc, (holder, is_warp_wide)): &(Pc, Holder)| {
            let Guard { predicate, negated } = gate(&self.program.steps[pc], holder, self.is_far)?;
            let predicate = self.term(&gates, load, pc, predicate, depth)?;
            Some(Condition { predicate, negated, is_warp_wide })
        };
        gates.gates.iter().map(condition).collect()
    }

    /// The value that `register` will have at `pc`, if it can be told before `load` runs.
    fn term(
        &self,
        gates: &Gates<Holder>,
        load: Pc,
        pc: Pc,
        register: Reg,
        depth: usize,
    ) -> Option<Term> {
        let steps = &self.program.steps;
        let writes = |pc: Pc| steps[pc].outputs.contains(&register);
        if self.program.register(register).is_fixed {
            return Some(Term::Register(register));
        }
        match gates.definition(pc, writes)? {
            Definition::Unchanged => (!writes(load)).then_some(Term::Register(register)),
            Definition::At(pc) => {
                let Step { op: Op::Compute(compute), guard: None, .. } = &steps[pc] else {
                    return None;
                };
                let depth = depth.checked_sub(1)?;
                let operands =
                    compute.operands.iter().map(|&it| self.term(gates, load, pc, it, depth));
                Some(Term::Computed(compute.clone(), operands.collect::<Option<_>>()?))
            }
        }
    }
}

impl Code for Flow<'_> {
    fn instruction_count(&self) -> usize {
        self.program.instruction_count()
    }

    fn successors(&self, pc: Pc) -> Successors {
        self.program.successors(pc)
    }
}

impl ValueFlow for Flow<'_> {
    type Holder = Holder;

    fn effort(&self) -> Effort {
        if self.is_far { Effort::FAR } else { Effort::NEAR }
    }

    fn pass(&self, pc: Pc, (holder, has_crossed): Holder) -> Passage<Holder> {
        let step = &self.program.steps[pc];
        let mut holders = SmallVec::new();
        let is_dead = match &self.liveness {
            Some(liveness) => !liveness.is_live(&self.program.steps, pc, holder),
            None => self.read_before[holder.index()] <= self.earliest[pc],
        };
        if is_dead {
            return Passage { reading: Reading::None, holders };
        }
        let is_read = reads(step).any(|input| input == holder)
            || self.choices.predicates_of(pc).contains(&holder);
        let reading = match &step.op {
            _ if self.choices.is_branch(pc) => Reading::None,
            _ if gate(step, holder, self.is_far).is_some() => Reading::Gated,
            Op::Unsupported(_) => Reading::Uses,
            _ if !is_read => Reading::None,
            _ if passes_on(step, self.is_far) => Reading::Computes,
            _ => Reading::Uses,
        };
        // Where a guard may keep the old value, a step that does not read it is the gate for that.
        let may_keep = step.guard.is_some() && (is_read || reading != Reading::Gated);
        holders
            .extend((may_keep || !step.outputs.contains(&holder)).then_some((holder, has_crossed)));
        if reading == Reading::Computes {
            let has_crossed = has_crossed || matches!(step.op, Op::Warp { .. });
            holders.extend(step.outputs.iter().map(|&output| (output, has_crossed)));
        }
        Passage { reading, holders }
    }
}
