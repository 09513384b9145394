//! Finds the loads of shared memory that are wider than their use. See [`trace_device::usage`].

use std::sync::Arc;

use smallvec::SmallVec;
use trace_device::flow::{Code, Successors};
use trace_device::usage::{Definition, Gates, Passage, Reading, ValueFlow};

use crate::arithmetic::Shortcut;
use crate::program::values::{Condition, LoadUse, Term, Values};
use crate::program::{Guard, Op, Pc, Program, Reg, Step};

/// How many steps after a load may build one of its predicates, one upon another.
const MOST_DEPTH: usize = 3;

pub(super) fn find(program: &mut Program) {
    let flow = Flow::new(program);
    let uses: Vec<_> =
        (0..program.steps.len()).filter_map(|pc| Some((pc, flow.use_of(pc)?))).collect();
    for (pc, usage) in uses {
        program.steps[pc].values = Some(Arc::new(Values::PartlyUsed(usage)));
    }
}

struct Flow<'a> {
    program: &'a Program,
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
fn gate(step: &Step, register: Reg) -> Option<Guard> {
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

fn plainly_used(program: &Program) -> Vec<bool> {
    let mut is_replaced = vec![false; program.registers.len()];
    let guarded = |step: &&Step| step.guard.is_some() && matches!(step.op, Op::Compute(_));
    program.steps.iter().filter(guarded).for_each(|it| is_replaced[it.outputs[0].index()] = true);
    // One pass misses what a loop carries, which only costs a search.
    let mut is_used = vec![false; program.registers.len()];
    for step in program.steps.iter().rev() {
        if !matches!(step.op, Op::Compute(_)) || is_used[step.outputs[0].index()] {
            for input in reads(step).filter(|input| !is_replaced[input.index()]) {
                is_used[input.index()] = is_used[input.index()] || gate(step, input).is_none();
            }
        }
    }
    is_used
}

impl<'a> Flow<'a> {
    fn new(program: &'a Program) -> Self {
        let mut read_before = vec![0; program.registers.len()];
        for (pc, step) in program.steps.iter().enumerate() {
            reads(step).for_each(|input| read_before[input.index()] = pc + 1);
        }
        let mut earliest = vec![0; program.steps.len()];
        let mut least_target = Pc::MAX;
        for (pc, step) in program.steps.iter().enumerate().rev() {
            least_target = step.successors(pc).into_iter().fold(least_target.min(pc), Pc::min);
            earliest[pc] = least_target;
        }
        (0..earliest.len()).for_each(|pc| earliest[pc] = earliest[earliest[pc]]);
        Self { program, read_before, earliest, is_plainly_used: plainly_used(program) }
    }

    fn use_of(&self, load: Pc) -> Option<LoadUse> {
        let step = &self.program.steps[load];
        let has_an_output_for_each_part = match &step.op {
            Op::Load(op) if op.address.space.may_be_shared() && !op.is_strong() => {
                step.outputs.len() == op.elements as usize
            }
            Op::MatrixRows(op) if !op.stores && op.fragment.is_some() => {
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
        let gates = Gates::find(self, load, output)?;
        let condition = |&(pc, holder): &(Pc, Reg)| {
            let Guard { predicate, negated } = gate(&self.program.steps[pc], holder)?;
            let predicate = self.term(&gates, load, pc, predicate, MOST_DEPTH)?;
            Some(Condition { predicate, negated })
        };
        gates.gates.iter().map(condition).collect()
    }

    /// The value that `register` will have at `pc`, if it can be told before `load` runs.
    fn term(
        &self,
        gates: &Gates<Reg>,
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
    type Holder = Reg;

    fn pass(&self, pc: Pc, holder: Reg) -> Passage<Reg> {
        let step = &self.program.steps[pc];
        let mut holders = SmallVec::new();
        if self.read_before[holder.index()] <= self.earliest[pc] {
            return Passage { reading: Reading::None, holders };
        }
        let is_read = reads(step).any(|input| input == holder);
        let reading = match &step.op {
            _ if gate(step, holder).is_some() => Reading::Gated,
            Op::Unsupported(_) => Reading::Uses,
            _ if !is_read => Reading::None,
            Op::Compute(_) => Reading::Computes,
            _ => Reading::Uses,
        };
        // Where a guard may keep the old value, a step that does not read it is the gate for that.
        let may_keep = step.guard.is_some() && (is_read || reading != Reading::Gated);
        holders.extend((may_keep || !step.outputs.contains(&holder)).then_some(holder));
        holders.extend((reading == Reading::Computes).then(|| step.outputs[0]));
        Passage { reading, holders }
    }
}
