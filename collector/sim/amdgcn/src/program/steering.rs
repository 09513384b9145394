//! What a kernel does with the values that it reads from global memory, by forward taint analysis.
//!
//! The assembly does not say which load is a poll or which atomic is a lock. Where its value goes
//! does, and that gives each instruction its [`Role`].

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use trace_device::flow::{Code, Pc};

use super::polling::{PRIVATE_MEMORY, inputs, outputs};
use super::{BranchRegions, Program, guesses};
use crate::arch::caches::Coherence;
use crate::arch::registers::{EXEC, RegisterSet, scalar_slot};
use crate::isa::Op;
use crate::isa::control::Control;
use crate::isa::global::Role;
use crate::isa::memory::MemoryOp;
use crate::isa::transfer::Transfer;

/// A slot that no register has. It stands for all of LDS.
const LDS: usize = PRIVATE_MEMORY + 1;
/// The instructions that one search may visit. Past that, the value may go anywhere.
const MOST_VISITS: usize = 1 << 15;
/// The instructions that may lie between a load and the atomic that it guards.
const NEAR_INSTRUCTIONS: usize = 32;

/// Where one instruction's result can go.
#[derive(Default)]
struct Flow {
    /// The branches, and the writes of `exec`, that it decides.
    choices: BTreeSet<Pc>,
    /// It chooses an address, or goes where it cannot be followed.
    escapes: bool,
    /// It chooses an address in LDS.
    addresses_lds: bool,
    /// It is stored to global memory, or is the operand of an atomic.
    is_stored: bool,
    /// The compare-and-swaps that expect it.
    comparisons: BTreeSet<Pc>,
}

impl Flow {
    fn new(program: &Program, source: Pc) -> Self {
        Self::of_all(program, [source], &BTreeSet::new())
    }

    /// A value is not followed past one of `checks`, compare-and-swaps, that expects it.
    fn of_all(
        program: &Program,
        sources: impl IntoIterator<Item = Pc>,
        checks: &BTreeSet<Pc>,
    ) -> Self {
        let mut flow = Self::default();
        let result = |pc: Pc| (pc + 1, program.instructions[pc].writes(&program.target));
        // For each instruction, the slots that may hold the value before it.
        let mut holders = FxHashMap::from_iter(sources.into_iter().map(result));
        let mut open = BTreeSet::from_iter(holders.keys().copied());
        for _ in 0..MOST_VISITS {
            let Some(pc) = open.pop_first() else { return flow };
            if pc >= program.instructions.len() {
                continue;
            }
            let after = flow.pass(program, pc, holders[&pc]);
            if checks.contains(&pc) && flow.comparisons.contains(&pc) {
                continue;
            }
            for next in program.successors(pc) {
                let known = holders.entry(next).or_default();
                if known.union(after) != *known {
                    *known = known.union(after);
                    open.insert(next);
                }
            }
        }
        Self { escapes: true, ..flow }
    }

    /// Takes the value through one instruction, and returns where it lies afterwards.
    fn pass(&mut self, program: &Program, pc: Pc, mut holders: RegisterSet) -> RegisterSet {
        let op = &program.instructions[pc].op;
        let results = outputs(program, pc);
        let mut is_passed_on = inputs(program, pc).iter().any(|slot| holders.contains(slot));
        if let Op::Lds(lds) = op {
            self.addresses_lds |= lds.address.is_some_and(|it| holders.contains(it.into()));
        }
        match op {
            Op::Control(Control::Indirect { label: None, .. }) => self.escapes = true,
            Op::Memory(memory) => is_passed_on = self.pass_memory(pc, memory, &mut holders),
            Op::ScalarLoad(_) => self.escapes |= std::mem::take(&mut is_passed_on),
            Op::Lds(lds) if is_passed_on && lds.transfer.result().is_none() => holders.insert(LDS),
            Op::Lds(_) => is_passed_on |= holders.contains(LDS),
            Op::Control(Control::Branch(_)) if is_passed_on => _ = self.choices.insert(pc),
            _ if is_passed_on && results.contains(scalar_slot(EXEC)) => {
                self.choices.insert(pc);
                is_passed_on = false;
            }
            _ => {}
        }
        let keeps_the_rest =
            op.implicit(&program.target).writes_in_part || matches!(op, Op::Lanes(_));
        for slot in results.iter() {
            if is_passed_on {
                holders.insert(slot);
            } else if !keeps_the_rest && slot != PRIVATE_MEMORY {
                holders.remove(slot);
            }
        }
        holders
    }

    /// Returns whether the instruction's outputs hold the value.
    fn pass_memory(&mut self, pc: Pc, op: &MemoryOp, holders: &mut RegisterSet) -> bool {
        self.escapes |= op.addressing.slots().any(|slot| holders.contains(slot));
        let may_be_spill = op.is_scratch() || op.is_flat() || op.addressing.may_be_spill();
        match &op.transfer {
            Transfer::Load { .. } => may_be_spill && holders.contains(PRIVATE_MEMORY),
            Transfer::Store { data, .. } => {
                let is_stored = data[0].vector_slots().any(|slot| holders.contains(slot));
                self.is_stored |= is_stored && !may_be_spill;
                is_stored && may_be_spill
            }
            Transfer::Atomic(atomic) => {
                let [operand, expected] =
                    atomic.data.map(|it| it.is_some_and(|it| holders.contains(it.into())));
                self.is_stored |= operand && !op.transfer.is_compare_swap();
                self.comparisons.extend(expected.then_some(pc));
                false
            }
        }
    }
}

/// Whether the result of a matrix instruction may decide a branch, `exec` or an address.
pub fn products_decide(program: &Program) -> bool {
    let is_product = |&pc: &Pc| matches!(program.instructions[pc].op, Op::Matrix(_));
    let flow =
        Flow::of_all(program, (0..program.instructions.len()).filter(is_product), &BTreeSet::new());
    flow.escapes || flow.addresses_lds || !flow.choices.is_empty()
}

fn global_op(program: &Program, pc: Pc) -> Option<&MemoryOp> {
    match &program.instructions.get(pc)?.op {
        Op::Memory(op) if !op.is_scratch() => Some(op),
        _ => None,
    }
}

/// Gives the instructions their roles, and lists the choices that observed values make.
pub(super) fn annotate(program: &mut Program) {
    let all = 0..program.instructions.len();
    let is_atomic =
        |&pc: &Pc| global_op(program, pc).is_some_and(|op| op.transfer.is_returning_atomic());
    let atomics: Vec<_> =
        all.clone().filter(is_atomic).map(|pc| (pc, Flow::new(program, pc))).collect();
    let mut retries: BTreeSet<_> =
        atomics.iter().filter(|(pc, flow)| flow.comparisons.contains(pc)).map(|it| it.0).collect();
    let mut roles = Vec::new();
    let mut choices = BTreeSet::new();
    for (pc, coherence) in all.filter_map(|pc| Some((pc, load_at(program, pc)?))) {
        let is_coherent = coherence > Coherence::Plain;
        let precedes_atomic = precedes_atomic(program, pc);
        if !is_coherent && !precedes_atomic && retries.is_empty() {
            continue;
        }
        // A retry confirms or replaces what a plain load gave. `guesses` looks for stale copies.
        let flow = if is_coherent {
            Flow::new(program, pc)
        } else {
            Flow::of_all(program, [pc], &retries)
        };
        let is_only_compared = !flow.escapes && !flow.is_stored;
        let steers = flow.escapes || !flow.choices.is_empty();
        // A coherent load before a compare-and-swap that is no retry may be the spin of a lock.
        let seeds =
            !flow.comparisons.is_disjoint(&retries) || !flow.comparisons.is_empty() && !is_coherent;
        if is_only_compared && seeds {
            let is_used = |&swap: &Pc| guesses::is_used_unconfirmed(program, pc, swap);
            if !flow.comparisons.iter().any(is_used) {
                roles.push((pc, Role::Seed));
            }
            retries.extend(flow.comparisons);
        } else if is_coherent && steers {
            choices.extend(flow.choices);
            roles.push((pc, Role::Observer));
        } else if is_only_compared && steers && precedes_atomic {
            roles.push((pc, Role::Guard));
        }
    }
    for (pc, flow) in atomics {
        if retries.contains(&pc) {
            roles.push((pc, Role::Retry));
        } else {
            choices.extend(flow.choices);
            roles.push((pc, Role::Observer));
        }
    }
    for (pc, role) in roles {
        match &mut program.instructions[pc].op {
            Op::Memory(op) => op.role = role,
            Op::ScalarLoad(op) => op.role = role,
            _ => debug_assert!(false, "only what reads memory has a role"),
        }
        program.facts.polls.extend((role == Role::Observer).then_some(pc));
        program.facts.guards.extend((role == Role::Guard).then_some(pc));
    }
    program.choices = choices.into_iter().collect();
}

/// The coherence of a load of global memory into registers. A scalar one is never a poll.
fn load_at(program: &Program, pc: Pc) -> Option<Coherence> {
    if let Op::ScalarLoad(load) = &program.instructions[pc].op {
        return (!load.reads_clock()).then_some(Coherence::Plain);
    }
    let op = global_op(program, pc).filter(|op| !op.writes() && !op.touches_lds())?;
    Some(op.coherence)
}

fn precedes_atomic(program: &Program, load: Pc) -> bool {
    let next = (load + 1..load + NEAR_INSTRUCTIONS).find_map(|pc| global_op(program, pc));
    next.is_some_and(|op| matches!(op.transfer, Transfer::Atomic(_)))
}

/// For each way that an observed value may choose in the `reachable` code, its global accesses.
pub fn tails(program: &Program, regions: &BranchRegions, reachable: &[Pc]) -> Vec<Vec<u32>> {
    let is_branch = |pc: Pc| matches!(program.instructions[pc].op, Op::Control(Control::Branch(_)));
    let mut ways = Vec::new();
    for &choice in program.choices.iter().filter(|pc| reachable.binary_search(pc).is_ok()) {
        let writes_exec = |pc: Pc| outputs(program, pc).contains(scalar_slot(EXEC));
        // Short code under a new mask has no branch round it.
        let rest = (choice + 1..program.instructions.len()).take_while(|&pc| !writes_exec(pc));
        let branch = [choice].into_iter().chain(rest.clone()).find(|&pc| is_branch(pc));
        match branch {
            Some(branch) => ways.extend(regions.of(program, branch).global_accesses.clone()),
            None => ways.push(rest.collect()),
        }
    }
    let is_reported = |&pc: &Pc| global_op(program, pc).is_some_and(|op| op.role != Role::Seed);
    let tails = ways
        .into_iter()
        .map(|way| way.into_iter().filter(is_reported).map(|pc| pc as u32).collect());
    tails.filter(|tail: &Vec<u32>| !tail.is_empty()).collect()
}
