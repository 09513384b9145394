//! Writes the code that stands before and after one instruction, and records it.
//!
//! Invariant: an instruction that the simulator would record is recorded here too, or else leaves
//! an `unknown` entry. Operands are copied before the instruction, which may overwrite them.

mod access;
mod copy;
mod operands;
mod poll;
mod sync;

use std::mem::discriminant;

use rustc_hash::FxHashMap;
use trace_formats::buffer::Layout;
use trace_formats::buffer::code::kind;

use super::code::{Term, Width, compute, emit};
use super::manifest::Tables;
use super::provenance::Provenance;
use super::ring::{Event, Ring};
use crate::analysis::LaunchPlan;
use crate::footprint::Attributes;
use crate::program::{Op, Pc, Program, Step};
use crate::syntax::{Function, Instruction, Operand};

/// Why an instruction cannot be recorded.
type Probed<T = ()> = Result<T, String>;

/// What all probes of a kernel share.
pub(super) struct ProbePlan<'k> {
    pub launch: &'k LaunchPlan,
    pub provenance: Provenance<'k>,
    pub records_accesses: bool,
    pub has_clusters: bool,
}

/// The registers in which a thread remembers things from one probe to the next.
struct Carried {
    /// Which poll made its last entry, or 0, with the object and the value that it saw.
    poll: Term,
    polled: Term,
    seen: Term,
    /// How many `wgmma` groups it has committed.
    commits: Term,
    /// What each load last read, where a wait's operands come from it.
    origins: FxHashMap<usize, Term>,
}

/// The probes of one function.
pub(super) struct Prober<'p, 'k> {
    pub ring: Ring,
    pub tables: &'p mut Tables<'k>,
    plan: &'p ProbePlan<'k>,
    program: &'k Program,
    carried: Carried,
    /// The instruction that is being probed, and its site.
    instruction: usize,
    site: u32,
    /// Whether the instruction runs in this thread, and the thread records.
    runs: Term,
    /// The code that goes before the instruction, once that after it has been started.
    before: Option<String>,
}

impl<'p, 'k> Prober<'p, 'k> {
    pub fn new(plan: &'p ProbePlan<'k>, tables: &'p mut Tables<'k>, layout: Layout) -> Self {
        let mut ring = Ring::new(layout);
        let [poll, polled, seen, commits] = [(); 4].map(|()| ring.code.fresh(Width::Word));
        let carried = Carried { poll, polled, seen, commits, origins: FxHashMap::default() };
        Self {
            runs: ring.is_on,
            ring,
            tables,
            plan,
            program: &plan.launch.program,
            carried,
            instruction: 0,
            site: 0,
            before: None,
        }
    }

    /// Clears what the thread remembers. It belongs in the prologue, and is written after all
    /// probes.
    pub fn clear_carried(&mut self) {
        let Carried { poll, polled, seen, commits, origins } = &self.carried;
        for register in [poll, polled, seen, commits].into_iter().chain(origins.values()) {
            emit!(self.ring.code, "mov.u32 {register}, 0");
        }
    }

    /// The code for before and after the instruction at `index` of the listing. It may be empty.
    pub fn probe(
        &mut self,
        instruction: &Instruction,
        index: usize,
        function: &Function,
    ) -> [String; 2] {
        let program = self.program;
        let plan = self.plan;
        // A function that is called twice has its steps twice.
        let mut steps: Vec<Pc> = Vec::new();
        for &pc in plan.provenance.steps_at(index) {
            let is_same = |&other: &Pc| {
                discriminant(&program.steps[other].op) == discriminant(&program.steps[pc].op)
            };
            if self.is_recorded(instruction, &program.steps[pc]) && !steps.iter().any(is_same) {
                steps.push(pc);
            }
        }
        let exits =
            instruction.opcode == "exit" || instruction.opcode == "ret" && function.is_entry;
        if steps.is_empty() && !exits {
            return Default::default();
        }
        self.instruction = index;
        self.site = self.tables.site(index);
        let runs = self.guard(instruction);
        let preamble = self.ring.code.take();
        self.runs = runs;
        if exits {
            self.record(|ring, site| ring.exit(site));
        }
        if let Err(reason) = steps.iter().try_for_each(|&pc| self.step(pc, &program.steps[pc])) {
            self.before = None;
            self.runs = runs;
            self.ring.code.take();
            self.site = self.tables.reason(index, &reason);
            self.event(Event::new(kind::UNKNOWN));
        }
        let last = self.ring.code.take();
        match self.before.take() {
            Some(before) => [preamble + &before, last],
            None => [preamble + &last, String::new()],
        }
    }

    fn guard(&mut self, instruction: &Instruction) -> Term {
        let code = &mut self.ring.code;
        let is_on = self.ring.is_on;
        match &instruction.guard {
            Some(Operand::Name(name, _)) => compute!(code, Truth, "and.pred", is_on, name),
            Some(Operand::Not(inner)) if let Operand::Name(name, _) = **inner => {
                compute!(code, Truth, "and.pred", is_on, compute!(code, Truth, "not.pred", name))
            }
            _ => is_on,
        }
    }

    fn is_recorded(&self, instruction: &Instruction, step: &Step) -> bool {
        let accesses = self.plan.records_accesses;
        match &step.op {
            Op::Nothing
            | Op::Opaque
            | Op::Compute(_)
            | Op::ReadClock
            | Op::Sleep
            | Op::Allocate
            | Op::ActiveLanes => false,
            Op::Branch(_) | Op::Switch { .. } | Op::Exit => false,
            Op::Notice(_) | Op::SetRegisters { .. } => false,
            _ if instruction.opcode == "multimem" && !matches!(step.op, Op::BulkCopy(_)) => false,
            // The simulator's limits on inlining are not the device's.
            Op::Unsupported(_) => {
                instruction.opcode != "call" || self.plan.provenance.calls_outside(instruction)
            }
            Op::Warp { kind, .. } => matches!(kind, crate::program::WarpOp::Sync),
            Op::Fence { kind, .. } => self.plan.launch.facts.records_fence(*kind),
            Op::Load(memory) | Op::Store(memory) | Op::Atomic(memory, _) => {
                accesses && operands::may_be_shared(memory.address)
                    || poll::is_flag(self, step, memory)
            }
            Op::MatrixTile(tile) => accesses && operands::may_be_shared(tile.address),
            Op::ReplaceInMap { map, .. } => accesses && operands::may_be_shared(*map),
            Op::ZeroFill { .. } | Op::AsyncCopy(_) | Op::PublishMap { .. } | Op::MatrixRows(_) => {
                accesses
            }
            Op::Wgmma(_) | Op::Tensor(_) => accesses,
            _ => true,
        }
    }

    fn step(&mut self, pc: Pc, step: &'k Step) -> Probed {
        match &step.op {
            Op::Unsupported(reason) => return Err(reason.to_string()),
            Op::Trap => return Err("the kernel traps here".into()),
            Op::Load(load) => access::load(self, step, load)?,
            Op::Store(store) => access::store(self, step, store)?,
            Op::Atomic(memory, atomic) => access::atomic(self, step, memory, atomic)?,
            &Op::ZeroFill { address, bytes } => access::zero_fill(self, address, bytes)?,
            &Op::Fence { order, scope, .. } => {
                self.event(Event::new(kind::FENCE).ordered(order, scope))
            }
            Op::ProxyFence(_) => self.event(Event::new(kind::PROXY_FENCE)),
            &Op::Warp { members, .. } => sync::sync_lanes(self, members)?,
            Op::Barrier(barrier) => sync::named_barrier(self, barrier)?,
            &Op::ClusterArrive { order, .. } => sync::cluster_arrive(self, order),
            &Op::ClusterWait { aligned } => sync::cluster_wait(self, aligned),
            Op::Mbarrier(mbarrier) => sync::mbarrier(self, pc, step, mbarrier)?,
            Op::AsyncCopy(copy) => access::small_copy(self, copy.to, copy.bytes)?,
            Op::BulkCopy(copy) => copy::bulk_copy(self, copy)?,
            Op::AsyncStore { store, barrier, .. } => copy::async_store(self, store, *barrier)?,
            &Op::TryCancel(op) => copy::try_cancel(self, op)?,
            &Op::ReplaceInMap { map, .. } => access::touch_map(self, map, Attributes::WRITE)?,
            &Op::PublishMap { from, .. } => access::touch_map(self, from, Attributes::READ)?,
            &Op::Commit(queue) => sync::commit(self, queue),
            &Op::WaitGroups { queue, keep, .. } => sync::wait_groups(self, queue, keep),
            Op::MatrixRows(rows) => access::matrix_rows(self, step, rows)?,
            Op::MatrixTile(tile) => access::matrix_tile(self, tile)?,
            Op::Wgmma(_) => access::wgmma(self, step)?,
            Op::Tensor(op) => access::tensor_operation(self, step, op)?,
            _ => unreachable!("the step is not recorded"),
        }
        Ok(())
    }

    /// Later code goes after the instruction.
    fn pass_instruction(&mut self) {
        let before = self.ring.code.take();
        self.before = Some(self.before.take().unwrap_or_default() + &before);
    }

    /// Makes entries in the threads in which `condition` holds. That ends any poll of theirs.
    fn record_if(&mut self, condition: Term, body: impl FnOnce(&mut Ring, u32)) {
        let site = self.site;
        let poll = self.carried.poll;
        self.ring.when(condition, |ring| {
            emit!(ring.code, "mov.u32 {poll}, 0");
            body(ring, site);
        });
    }

    fn record(&mut self, body: impl FnOnce(&mut Ring, u32)) {
        self.record_if(self.runs, body);
    }

    fn event(&mut self, event: Event) {
        self.record(|ring, site| ring.event(site, event));
    }

    /// Records a wait that the instruction itself blocks in.
    fn wait(&mut self, event: Event) {
        self.event(event.entering());
        self.pass_instruction();
        self.event(event.returning());
    }
}
