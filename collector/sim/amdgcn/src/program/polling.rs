//! What the code says about spin loops: whether a kernel can have one, and what a round of one
//! reads and writes.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use rustc_hash::{FxHashMap, FxHashSet};
use trace_device::flow::{Code, Pc, Successors};
use trace_device::poll::{self, Dataflow, Effect};

use super::code::Program;
use crate::arch::registers::{EXEC, NULL, RegisterSet, SCC, VECTORS, scalar_slot};
use crate::isa::Op;
use crate::isa::control::Control;
use crate::isa::global::Role;
use crate::isa::transfer::Transfer;

/// A slot that no register has. It stands for all private memory, where unoptimised code keeps even
/// its counters.
pub(super) const PRIVATE_MEMORY: usize = VECTORS + NULL as usize + 1;

/// What instruction `pc` takes its operands from.
pub(super) fn inputs(program: &Program, pc: Pc) -> RegisterSet {
    let instruction = &program.instructions[pc];
    let mut inputs = instruction.reads(&program.target);
    if let Op::Memory(op) = &instruction.op
        && op.may_be_private()
        && op.transfer.result().is_some()
    {
        inputs.insert(PRIVATE_MEMORY);
    }
    inputs
}

/// Where it puts its results.
pub(super) fn outputs(program: &Program, pc: Pc) -> RegisterSet {
    let instruction = &program.instructions[pc];
    let mut outputs = instruction.writes(&program.target);
    if matches!(&instruction.op, Op::Memory(op) if op.may_be_private() && op.writes()) {
        outputs.insert(PRIVATE_MEMORY);
    }
    outputs
}

/// Whether it may use registers beyond those: a call, or an instruction whose registers `m0`
/// chooses.
fn hides_its_registers(program: &Program, pc: Pc) -> bool {
    let op = &program.instructions[pc].op;
    op.calls() || op.implicit(&program.target).is_indexed
}

/// Which spins a dry run must find.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spins {
    All,
    /// In a cohort, which knows from the code the reads of global memory that are coherent.
    Unmarked,
    /// Those that may be on LDS.
    InLds,
}

impl Spins {
    fn transfer(self, op: &Op) -> Option<&Transfer> {
        let is_left_out = match (self, op) {
            (Self::Unmarked, Op::Memory(op)) => {
                !op.is_flat() && (op.role == Role::Observer || op.writes())
            }
            (Self::InLds, Op::Memory(op)) => !op.is_flat(),
            _ => false,
        };
        op.transfer().filter(|_| !is_left_out)
    }
}

/// Whether a dry run of the `reachable` instructions could find a flag. That takes an exchange, an
/// arrival on a barrier in LDS, or
/// a loop with no barrier or matrix work in which a branch depends on a small load.
pub fn may_poll(program: &Program, reachable: &[Pc], spins: Spins) -> bool {
    let op_at = |pc: Pc| &program.instructions[pc].op;
    let may_arrive =
        reachable.iter().any(|&pc| matches!(op_at(pc), Op::LdsBarrier(_) | Op::Tensor(_)));
    if may_arrive
        || reachable.iter().filter_map(|&pc| spins.transfer(op_at(pc))).any(|it| it.is_exchange())
    {
        return true;
    }
    let mut graph = DiGraph::<Pc, ()>::new();
    let quiet = reachable
        .iter()
        .filter(|&&pc| !matches!(op_at(pc), Op::Barrier(_) | Op::NamedBarrier(_) | Op::Matrix(_)));
    let nodes: FxHashMap<_, _> = quiet.map(|&pc| (pc, graph.add_node(pc))).collect();
    for (&pc, &node) in &nodes {
        for &next in program.successors(pc).iter().filter_map(|next| nodes.get(next)) {
            graph.add_edge(node, next, ());
        }
    }
    let loops = kosaraju_scc(&graph).into_iter().filter(|component| component.len() > 1);
    loops
        .map(|component| component.into_iter().map(|node| graph[node]).collect::<Vec<_>>())
        .any(|body| branches_on_a_load(program, body, spins))
}

/// Whether a value that `body` loads can reach one of its branches, by forward taint analysis.
fn branches_on_a_load(program: &Program, mut body: Vec<Pc>, spins: Spins) -> bool {
    // For each instruction, the registers that may hold such a value before it.
    let mut tainted: FxHashMap<_, _> =
        body.iter().map(|&pc| (pc, RegisterSet::default())).collect();
    body.sort_unstable();
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        for &pc in &body {
            let op = &program.instructions[pc].op;
            let mut registers = tainted[&pc];
            let is_scratch = matches!(op, Op::Memory(op) if op.is_scratch());
            let is_source = !is_scratch && spins.transfer(op).is_some_and(|it| it.may_poll());
            let is_tainted = inputs(program, pc).iter().any(|slot| registers.contains(slot));
            if hides_its_registers(program, pc)
                || is_tainted && matches!(op, Op::Control(Control::Branch(_)))
            {
                return true;
            }
            for slot in outputs(program, pc).iter() {
                // Only a scalar is sure to be overwritten whole.
                if is_source || is_tainted {
                    registers.insert(slot);
                } else if slot >= VECTORS && slot != PRIVATE_MEMORY {
                    registers.remove(slot);
                }
            }
            for next in program.successors(pc) {
                if let Some(known) = tainted.get_mut(&next) {
                    has_grown |= known.union(registers) != *known;
                    *known = known.union(registers);
                }
            }
        }
    }
    false
}

/// A program, as a wave that has just gone round a loop of it has seen it.
pub struct Round<'r> {
    program: &'r Program,
    /// The updates of a mask in place that changed nothing. With the same operands they never will,
    /// so each counts as a test that must be steady, and not as a write. That breaks the cycle in
    /// the latch of a divergent loop, where `exec` depends on a comparison that depends on `exec`.
    idle_updates: &'r FxHashSet<Pc>,
    /// Whether different lanes run different instructions of the round.
    changes_exec: bool,
}

impl<'r> Round<'r> {
    /// See [`poll::never_leaves`].
    pub fn never_leaves(
        program: &'r Program,
        path: &[Pc],
        idle_updates: &'r FxHashSet<Pc>,
    ) -> bool {
        let mut round = Self { program, idle_updates, changes_exec: false };
        let is_exec = |slot: usize| slot & !1 == scalar_slot(EXEC);
        round.changes_exec = path.iter().any(|&pc| round.outputs(pc).any(is_exec));
        !path.iter().any(|&pc| hides_its_registers(program, pc)) && poll::never_leaves(&round, path)
    }
}

impl Code for Round<'_> {
    fn instruction_count(&self) -> usize {
        self.program.instruction_count()
    }

    fn successors(&self, pc: Pc) -> Successors {
        self.program.successors(pc)
    }
}

impl Dataflow for Round<'_> {
    /// A slot.
    type Register = usize;

    fn inputs(&self, pc: Pc) -> impl Iterator<Item = usize> {
        inputs(self.program, pc).iter()
    }

    fn outputs(&self, pc: Pc) -> impl Iterator<Item = usize> {
        let is_idle = self.idle_updates.contains(&pc);
        outputs(self.program, pc).iter().filter(move |&slot| !is_idle || slot == scalar_slot(SCC))
    }

    fn is_conditional(&self, pc: Pc) -> bool {
        let outputs = outputs(self.program, pc);
        let writes_lanes = outputs.iter().any(|slot| slot < VECTORS);
        let in_part =
            self.program.instructions[pc].op.implicit(&self.program.target).writes_in_part;
        outputs.contains(PRIVATE_MEMORY) || writes_lanes && (in_part || self.changes_exec)
    }

    fn effect(&self, pc: Pc) -> Effect {
        let op = &self.program.instructions[pc].op;
        match op {
            _ if self.idle_updates.contains(&pc) || hides_its_registers(self.program, pc) => {
                Effect::Other
            }
            Op::Control(Control::Branch(_)) => Effect::Branch,
            Op::Control(Control::End | Control::Indirect { label: None, .. }) => Effect::Other,
            Op::ScalarLoad(load) if load.reads_clock() => Effect::ReadsClock,
            Op::Memory(op) if op.is_scratch() && !op.touches_lds() => Effect::None,
            Op::Memory(_) | Op::ScalarLoad(_) | Op::ScalarWrite(_) => Effect::Other,
            _ if op.is_checked() => Effect::Other,
            _ => Effect::None,
        }
    }
}
