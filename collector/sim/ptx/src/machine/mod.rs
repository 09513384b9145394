//! Runs one cluster under one schedule. Each warp is an agent of the trace.
//!
//! Invariant: every operation takes effect when it is issued, and is recorded then. An asynchronous
//! one is marked as such in the trace, and the analyzer works out what else could have happened.
//! A warp that meets something unknown stops there, and the others go on as far as they can.

mod atomic;
mod barrier;
mod bulk;
mod claims;
mod control;
mod ending;
mod exchange;
mod gather;
mod latency;
mod matrix;
mod mbarrier;
mod memory;
mod moves;
mod polling;
mod queues;
mod record;
mod registers;
mod tcgen05;
mod unsure;
mod warp;
mod wgmma;

use std::io;
use std::rc::Rc;

pub(crate) use bulk::STOLEN_CLUSTERS;
pub(crate) use queues::table as queue_table;
use rustc_hash::FxHashMap;
use trace_formats::{AgentId, Op as Record, Sink};
use trace_sim::{Bytes, Global, Outcome, Recorder, Run, Scheduler, Taint, ones};

use crate::Kernel;
use crate::analysis::region::Region;
use crate::analysis::{Demand, Reach};
use crate::arithmetic::LANES;
use crate::program::{FenceKind, Op, Pc, Program, Step};
use registers::Doubt;
use warp::{State, Strand, Warp};

/// A set of a warp's lanes.
type Mask = u32;

/// The steps of one turn, if nothing ends it sooner.
const TURN_STEPS: u64 = 1 << 12;

/// Why a warp cannot be followed any further.
type Lost = String;

/// What a strand does after a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flow {
    Go,
    /// It could go on, but the step may matter to other warps, so the turn ends.
    Yield,
    /// It waits, or other lanes of its warp should be looked at.
    Pause,
}

/// A step, and the lanes that are running it.
#[derive(Clone, Copy)]
struct At<'k> {
    warp: usize,
    pc: Pc,
    step: &'k Step,
    lanes: Mask,
}

struct Cta {
    shared: Bytes,
    barriers: [barrier::Named; barrier::NAMED_BARRIERS],
    live_warps: u32,
    /// The stretches of tensor memory's columns that are allocated.
    columns: Vec<std::ops::Range<u32>>,
}

impl Cta {
    fn new(program: &Program, live_warps: u32) -> Self {
        let mut shared = Bytes::new(program.dynamic_shared.end as usize);
        program
            .reserved_shared
            .clone()
            .for_each(|offset| _ = shared.write(offset, &[0], Taint::KNOWN));
        Self { shared, barriers: Default::default(), live_warps, columns: Vec::new() }
    }
}

struct Machine<'k> {
    kernel: &'k Kernel,
    program: &'k Program,
    run: &'k Run,
    /// The cluster's index in the grid.
    cluster: u64,
    recorder: Recorder<'k>,
    scheduler: Scheduler,
    warps: Vec<Warp>,
    ctas: Vec<Cta>,
    global: Global,
    /// The global memory whose contents anybody will read.
    kept_buffers: Reach,
    cluster_barrier: barrier::Cluster,
    mbarriers: mbarrier::Table,
    flags: atomic::Flags,
    warpgroups: wgmma::Warpgroups,
    /// The warps to wake at any change of memory or of a phase.
    sleepers: Vec<usize>,
    regions: FxHashMap<Pc, Option<Rc<Region>>>,
    stolen_clusters: u64,
    steps_left: u64,
    schedule_mattered: bool,
}

/// Runs cluster `index`. With `keep_global`, no store to global memory is left out as unread.
pub(crate) fn run(
    kernel: &Kernel,
    index: u64,
    run: &Run,
    keep_global: bool,
    sink: &mut dyn Sink,
) -> io::Result<(Outcome, Global)> {
    let program = &kernel.program;
    let launch = &kernel.launch;
    let ranks = launch.cluster.iter().product();
    let warps_in_cta = launch.threads().div_ceil(LANES as u32);
    let warps: Vec<_> = (0..ranks * warps_in_cta)
        .map(|agent| Warp::new(kernel, index, agent, warps_in_cta))
        .collect();

    let mut machine = Machine {
        kernel,
        program,
        run,
        cluster: index,
        recorder: Recorder::new(sink, record::group(kernel, index, &warps)),
        scheduler: Scheduler::new(&run.schedule, warps.len()),
        warps,
        ctas: (0..ranks).map(|_| Cta::new(program, warps_in_cta)).collect(),
        global: program.global.clone(),
        kept_buffers: if keep_global { Reach::GLOBAL } else { program.facts.read_buffers },
        cluster_barrier: barrier::Cluster::default(),
        mbarriers: mbarrier::Table::default(),
        flags: atomic::Flags::default(),
        warpgroups: wgmma::Warpgroups::default(),
        sleepers: Vec::new(),
        regions: FxHashMap::default(),
        stolen_clusters: 0,
        steps_left: run.step_limit,
        schedule_mattered: false,
    };
    machine.run_warps();
    machine.end();
    machine.recorder.finish()?;
    Ok((Outcome::new(machine.schedule_mattered), machine.global))
}

/// Splits a mask into the sets of lanes that have the same key, by their lowest lane.
fn partition<K: PartialEq>(
    mut mask: Mask,
    key: impl Fn(usize) -> K,
) -> impl Iterator<Item = (K, Mask)> {
    std::iter::from_fn(move || {
        let first = key(ones(mask).next()?);
        let same =
            ones(mask).filter(|&lane| key(lane) == first).fold(0, |same, lane| same | 1 << lane);
        mask &= !same;
        Some((first, same))
    })
}

impl At<'_> {
    fn agent(&self) -> AgentId {
        AgentId(self.warp as u32)
    }

    fn first_lane(&self) -> usize {
        self.lanes.trailing_zeros() as usize
    }

    fn with(self, lanes: Mask) -> Self {
        Self { lanes, ..self }
    }
}

impl<'k> Machine<'k> {
    fn at(&self, warp: usize, pc: Pc, lanes: Mask) -> At<'k> {
        At { warp, pc, step: &self.program.steps[pc], lanes }
    }

    fn run_warps(&mut self) {
        while !self.recorder.writer.has_failed() {
            let warps = &self.warps;
            match self.scheduler.pick(|agent| warps[agent.index()].can_run()) {
                Some(agent) if self.steps_left == 0 => return self.give_up(agent.index()),
                Some(agent) => self.take_turn(agent.index()),
                None if self.break_stall() => {}
                None => return,
            }
        }
    }

    fn take_turn(&mut self, warp: usize) {
        let last = self.steps_left.saturating_sub(TURN_STEPS);
        while let Some(mut strand) = self.warps[warp].take_ready() {
            let flow = self.run_strand(warp, &mut strand, last);
            if self.put_back(warp, strand, flow) == Flow::Yield {
                return;
            }
        }
    }

    fn run_strand(&mut self, warp: usize, strand: &mut Strand, last: u64) -> Result<Flow, Lost> {
        let program = self.program;
        let agent = AgentId(warp as u32);
        let held_line = self.scheduler.hold_line(agent);
        while self.steps_left > last {
            let step = &program.steps[strand.pc];
            if step.is_join && self.warps[warp].parks(strand) {
                return Ok(Flow::Pause);
            }
            if held_line.is_some() && self.scheduler.holds(agent, program.places[step.place].line) {
                break;
            }
            match self.step(warp, strand)? {
                Flow::Go => {}
                flow => return Ok(flow),
            }
        }
        Ok(Flow::Yield)
    }

    /// Returns a strand to its warp, and does whatever its stopping has made possible.
    fn put_back(&mut self, warp: usize, strand: Strand, flow: Result<Flow, Lost>) -> Flow {
        let pc = strand.pc;
        self.warps[warp].put(strand);
        match flow {
            Ok(flow) => return if self.settle(warp) { Flow::Yield } else { flow },
            Err(reason) => self.lose(self.at(warp, pc, 0), &reason),
        }
        Flow::Yield
    }

    /// Runs one step. On failure the strand stays at that step.
    #[inline(always)]
    fn step(&mut self, warp: usize, strand: &mut Strand) -> Result<Flow, Lost> {
        let mut at = self.at(warp, strand.pc, strand.lanes);
        self.steps_left = self.steps_left.saturating_sub(1);
        self.warps[warp].clock.advance(latency::ISSUE);
        let doubt;
        (at.lanes, doubt) = self.guarded(at);
        if doubt.lanes != 0 {
            return self.step_in_doubt(at, strand, doubt);
        }
        self.check_claims(at);
        let flow = match &at.step.op {
            _ if at.lanes == 0 => Flow::Go,
            Op::Compute(_) | Op::Opaque if at.step.demand == Demand::NONE => Flow::Go,
            Op::Compute(compute) => {
                self.warps[warp].registers.compute(compute, at.step.outputs[0], at.lanes);
                Flow::Go
            }
            Op::Opaque => {
                self.warps[warp].registers.forget(&at.step.outputs, at.lanes, Taint::UNMODELLED);
                Flow::Go
            }
            Op::Branch(target) => return Ok(self.branch(at, strand, *target)),
            _ => return self.perform(at, strand),
        };
        strand.pc += 1;
        Ok(flow)
    }

    /// The lanes in which a step's guard or its stand-in holds, and those in which it is unknown.
    #[inline(always)]
    fn guarded(&mut self, at: At) -> (Mask, Doubt) {
        let Some(guard) = at.step.guard else { return (at.lanes, Doubt::NONE) };
        let registers = &mut self.warps[at.warp].registers;
        let truth = registers.truth(guard.predicate);
        (
            at.lanes & if guard.negated { !truth } else { truth },
            registers.doubt(guard.predicate).within(at.lanes),
        )
    }

    /// Runs any step but the commonest.
    #[inline(never)]
    fn perform(&mut self, at: At<'k>, strand: &mut Strand) -> Result<Flow, Lost> {
        let flow = match &at.step.op {
            Op::Switch { index, targets } => return self.switch(at, strand, *index, targets),
            Op::Exit => return Ok(self.exit(at, strand)),
            _ => {
                self.require_controls(at)?;
                match self.members(at) {
                    Some(members) => return self.gather(at, strand, members),
                    None => self.perform_alone(at, strand)?,
                }
            }
        };
        strand.pc += 1;
        Ok(flow)
    }

    /// Runs a step that needs no other lanes.
    fn perform_alone(&mut self, at: At<'k>, strand: &mut Strand) -> Result<Flow, Lost> {
        let warp = &mut self.warps[at.warp];
        match &at.step.op {
            Op::Nothing => {}
            Op::Opaque => warp.registers.forget(&at.step.outputs, at.lanes, Taint::UNMODELLED),
            Op::ReadClock => {
                warp.registers.set_all(at.step.outputs[0], at.lanes, warp.clock.now(), Doubt::NONE)
            }
            Op::ActiveLanes => {
                warp.registers.set_all(at.step.outputs[0], at.lanes, at.lanes.into(), Doubt::NONE)
            }
            Op::Sleep => warp.clock.advance(latency::SLEEP),
            Op::Unsupported(reason) => return Err(reason.to_string()),
            Op::Trap => {
                return Err("the kernel traps here; check the launch's sizes and arguments".into());
            }
            Op::Load(load) => return self.load(at, strand, load),
            Op::Store(store) => return self.store(at, store),
            Op::Atomic(memory, atomic) => return self.atomic(at, strand, memory, atomic),
            Op::ZeroFill { address, bytes } => self.zero_fill(at, *address, *bytes),
            Op::Fence { kind: FenceKind::Barriers, .. }
                if !self.program.facts.has_relaxed_barriers => {}
            &Op::Fence { order, scope, kind } => {
                warp.has_fenced |= kind == FenceKind::Memory;
                let mut event = self.event(at, Record::Fence);
                event.order = order;
                event.scope = scope;
                self.record(at, &event);
            }
            Op::ProxyFence => self.record_op(at, Record::ProxyFence),
            Op::Mbarrier(mbarrier) => return Ok(self.mbarrier(at, strand, mbarrier)),
            &Op::Copy { to, from, bytes, source_bytes } => {
                return self.small_copy(at, to, from, bytes, source_bytes);
            }
            Op::BulkCopy(copy) => return self.bulk_copy(at, copy),
            Op::AsyncStore { store, update, barrier } => {
                return self.async_store(at, store, update.as_ref(), *barrier);
            }
            &Op::TryCancel { response, barrier, multicast } => {
                return Ok(self.try_cancel(at, response, barrier, multicast));
            }
            &Op::ReplaceInMap { map, field } => self.replace_in_map(at, map, field),
            Op::Commit(queue) => self.commit(at, *queue),
            &Op::WaitGroups { queue, keep } => _ = self.wait_groups(at, queue, keep),
            Op::Tensor(op) => self.tensor_operation(at, op)?,
            _ => unreachable!("collective and control steps are run elsewhere"),
        }
        Ok(Flow::Go)
    }

    fn require_controls(&self, at: At) -> Result<(), Lost> {
        let doubt = self.warps[at.warp].registers.doubts(&at.step.controls).within(at.lanes);
        if doubt.lanes == 0 {
            return Ok(());
        }
        let is_access =
            matches!(at.step.op, Op::Load(_) | Op::Store(_) | Op::Atomic(..) | Op::Copy { .. });
        Err(self.explain(doubt, if is_access { "the address" } else { "an operand" }))
    }

    fn explain(&self, doubt: Doubt, what: &str) -> Lost {
        doubt.cause.explain(what, &self.kernel.launch)
    }

    /// Stops a warp for good.
    #[cold]
    fn lose(&mut self, at: At, reason: &str) {
        let site = self.site(at);
        self.recorder.unknown(at.agent(), site, reason);
        self.warps[at.warp].is_lost = true;
    }

    fn give_up(&mut self, warp: usize) {
        let pc = self.warps[warp]
            .strands
            .iter()
            .find(|strand| strand.state == State::Ready)
            .map_or(0, |strand| strand.pc);
        self.lose(self.at(warp, pc, 0), &self.run.step_limit_reason());
    }
}
