//! One workgroup, as the device's run loop sees it.

use std::collections::BTreeSet;
use std::io;

use trace_device::flow::Pc;
use trace_device::global::Port;
use trace_device::run::{AgentState, Ending, Machine, Neighbours, Progress};
use trace_device::run::{RunOptions, RunningGroup, Turn};
use trace_device::timing::{Exposure, Margin};
use trace_device::{DeviceMemory, Discard, mix};
use trace_formats::{AgentId, Sink};

use super::journal::Journal;
use super::sleeper;
use super::step::Stepper;
use crate::arch::addresses::Space;
use crate::arch::caches::Caches;
use crate::isa::{NamedBarrierOp, Next, Op, flags};
use crate::program::{BranchRegions, Program};
use crate::state::tracer::{self, Tracer};
use crate::state::value::{Products, StandIns};
use crate::state::wave::{Status, Wave};
use crate::state::workgroup::{Shape, Workgroup};

/// A dry run that has found no flag in this many steps is given up.
const FRUITLESS_DRY_STEPS: u64 = 1 << 20;
/// How often a dry run pretends that another workgroup has signalled.
const MOST_PRETENDED_SIGNALS: usize = 256;

/// What all workgroups of a launch start from.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub program: &'a Program,
    pub regions: &'a BranchRegions,
    pub entry: Pc,
    pub shape: Shape,
    pub caches: Caches,
    /// Whether a dry run could find a flag.
    pub may_poll: bool,
    /// Whether a flag in LDS may lie behind a wait for another workgroup.
    pub looks_past_waits: bool,
    /// The steps after which stand-ins are dropped, unless stores have been seen to overlap.
    pub stand_in_steps: u64,
    pub products: Products,
}

pub struct WorkgroupMachine<'a> {
    setup: Setup<'a>,
    options: &'a RunOptions,
    group: Workgroup<'a>,
    waves: Vec<Wave>,
    /// The instructions executed by the end of the last turn.
    steps: u64,
    /// Whether the flags that lie ahead are yet to be found. A dry run gets no further than the
    /// real one, so another follows each change of memory from outside.
    needs_dry_run: bool,
    journal: Option<Journal>,
}

impl<'a> WorkgroupMachine<'a> {
    pub fn new(
        setup: Setup<'a>,
        name: String,
        waves: Vec<Wave>,
        options: &'a RunOptions,
        sink: &'a mut dyn Sink,
    ) -> Self {
        let program = setup.program;
        let tables = tracer::tables(name, &program.target, setup.caches, setup.shape);
        let mut tracer = Tracer::new(sink, tables, &program.listing);
        tracer.is_discarded = options.computes_launch();
        if options.timings {
            tracer.model_time(&program.target);
        }
        let mut group = Workgroup::new(&program.facts, program, setup.caches, tracer, setup.shape);
        group.products = setup.products;
        Self {
            setup,
            options,
            group,
            waves,
            steps: 0,
            needs_dry_run: setup.may_poll,
            journal: None,
        }
    }

    /// Runs it with a journal, and gives the margin of each exposure.
    pub fn margins(
        mut self,
        neighbours: Neighbours,
        memory: &mut DeviceMemory,
        exposures: &[Exposure],
    ) -> Vec<Option<Margin>> {
        self.journal = Some(Journal::default());
        let (program, options) = (self.setup.program, self.options);
        let mut running = RunningGroup::new(Box::new(self), options, neighbours);
        running.resume(memory);
        let journal = running.into_machine().journal.take().unwrap_or_default();
        exposures.iter().map(|exposure| journal.margin(program, exposure)).collect()
    }

    fn stepper(&self) -> Stepper<'a> {
        Stepper { program: self.setup.program, regions: self.setup.regions }
    }

    /// Runs a copy of the workgroup on from here, and takes over the flags that it finds.
    fn discover_flags(&mut self, turn: &Turn) {
        let mut setup = self.setup;
        setup.may_poll = false;
        let program = setup.program;
        // Here stand-ins serve only to tell which memory a flat address is in.
        if !program.has_flat_accesses {
            setup.stand_in_steps = 0;
        }
        let options = &RunOptions::dry(self.options.step_limit);
        let mut sink = Discard;
        let tables = tracer::tables(String::new(), &program.target, setup.caches, setup.shape);
        let group =
            self.group.for_dry_run(Tracer::new(&mut sink, tables, &program.listing), setup.shape);
        let waves = self.waves.clone();
        let copy = WorkgroupMachine {
            setup,
            options,
            group,
            waves,
            steps: 0,
            needs_dry_run: false,
            journal: None,
        };
        let mut dry_run = RunningGroup::new(Box::new(copy), options, turn.neighbours);
        let mut memory = turn.memory.clone();
        let is_parked = dry_run.resume(&mut memory) == Progress::Parked;
        let mut copy = dry_run.into_machine();
        if std::mem::take(&mut self.setup.looks_past_waits) && is_parked {
            let options = &RunOptions::dry(FRUITLESS_DRY_STEPS.min(options.step_limit));
            let mut dry_run = RunningGroup::new(copy, options, turn.neighbours);
            for _ in 0..MOST_PRETENDED_SIGNALS {
                if dry_run.resume(&mut memory) == Progress::Ended {
                    break;
                }
                dry_run.machine().pretend_signals(&mut memory);
            }
            self.group.flags = std::mem::take(&mut dry_run.into_machine().group.flags);
        } else {
            self.group.flags = std::mem::take(&mut copy.group.flags);
        }
    }

    /// Adds 1 to each word of global memory on which a wave is stuck, as a signal would.
    ///
    /// A flag in LDS must be known before its first write, and one wave may make that while the
    /// wave that will spin on it still waits for another workgroup.
    fn pretend_signals(&self, memory: &mut DeviceMemory) {
        let stuck = self.waves.iter().filter(|wave| matches!(wave.status, Status::Stuck { .. }));
        let polls = stuck.filter_map(|wave| wave.polls.find(wave.poll_site()));
        let words = polls.flat_map(|poll| &poll.subject).filter(|it| it.space() == Space::Global);
        for (address, bytes) in BTreeSet::from_iter(words.map(|it| (it.address, it.bytes))) {
            let (value, taint) = memory.read_number(address, bytes);
            memory.write(address, &value.wrapping_add(1).to_le_bytes()[..bytes], taint);
        }
    }

    fn drop_stand_ins_when_due(&mut self) {
        let group = &mut self.group;
        let is_due = group.stand_ins == StandIns::Kept && self.steps >= self.setup.stand_in_steps;
        // Only stand-ins can tell a replicated store from a race.
        if is_due && !group.tracer.recorder.saw_replicated_store() {
            group.drop_stand_ins();
        }
    }

    /// Decides whether the waves that [spin past barriers](crate::state::spin) are stuck.
    fn examine_barrier_spins(&mut self) -> bool {
        let is_due =
            |wave: &Wave| matches!(wave.status, Status::Sleeping { .. }) && wave.spin.is_due();
        if !self.waves.iter().any(is_due) {
            return false;
        }
        let hash = |all, wave: &Wave| mix(mix(all, wave.pc as u64), wave.state_hash());
        let changes = self.group.changes;
        let state_hash = self.waves.iter().fold(changes, hash);
        for wave in self.waves.iter_mut().filter(|wave| is_due(wave)) {
            let is_stuck = wave.spin.is_stuck(state_hash);
            wave.status = if is_stuck { Status::Stuck { changes } } else { Status::Running };
        }
        true
    }

    /// Lets through the waves whose barrier is complete. A wait with no signal before it never
    /// ends.
    fn release_barrier(&mut self) {
        let Self { group, setup, .. } = self;
        for (member, waves) in self.waves.chunks_mut(setup.shape.waves).enumerate() {
            let live = waves.iter().filter(|wave| wave.status != Status::Exited);
            let complete = live.map(|wave| wave.arrivals).min().unwrap_or(0);
            for wave in waves {
                match wave.status {
                    Status::AtBarrier
                        if (wave.barriers_passed + 1..=complete).contains(&wave.arrivals) =>
                    {
                        group.enter(member);
                        let end = group.barrier.completion_cycle(wave.arrivals);
                        record_barrier_wait(setup.program, wave, group, Some(end));
                        wave.status = Status::Running;
                        wave.barriers_passed = wave.arrivals;
                        group.dry_run.iter_mut().for_each(|dry_run| dry_run.publish());
                    }
                    Status::AtNamedBarrier => {
                        group.enter(member);
                        named_barrier_at(setup.program, wave).release(wave, group);
                    }
                    _ => {}
                }
            }
        }
    }

    /// The guide does not say what becomes of the cluster's barrier when a workgroup has ended.
    fn abandon_waits_for_ended_workgroups(&mut self) -> bool {
        let has_ended = |waves: &[Wave]| waves.iter().all(|wave| wave.status == Status::Exited);
        let mut has_abandoned = false;
        if self.waves.chunks(self.setup.shape.waves).any(has_ended) {
            for wave in self.waves.iter_mut().filter(|wave| wave.status == Status::AtNamedBarrier) {
                if named_barrier_at(self.setup.program, wave).is_of_cluster() {
                    let reason = "a workgroup has ended without signalling the cluster barrier";
                    abandon(wave, &mut self.group.tracer, wave.here(), reason);
                    has_abandoned = true;
                }
            }
        }
        has_abandoned
    }
}

fn record_barrier_wait(
    program: &Program,
    wave: &mut Wave,
    group: &mut Workgroup,
    end: Option<u64>,
) {
    let Op::Barrier(barrier) = program.instructions[wave.here()].op else {
        unreachable!("a wave waits at the barrier only in a barrier instruction")
    };
    barrier.record_wait(wave, &mut group.tracer, group.barrier.object, end);
}

fn named_barrier_at(program: &Program, wave: &Wave) -> NamedBarrierOp {
    let Op::NamedBarrier(barrier) = program.instructions[wave.here()].op else {
        unreachable!("a wave waits at a named barrier only in its instruction")
    };
    barrier
}

/// Records that `wave` is not followed past instruction `pc`.
fn abandon(wave: &mut Wave, tracer: &mut Tracer, pc: Pc, reason: &str) {
    tracer.drain_all(wave);
    let site = tracer.site(pc);
    tracer.recorder.unknown(wave.agent, site, reason);
    wave.status = Status::Abandoned;
}

impl Machine for WorkgroupMachine<'_> {
    fn agent_count(&self) -> usize {
        self.waves.len()
    }

    fn can_run(&mut self, agent: AgentId) -> bool {
        match self.waves[agent.index()].status {
            Status::Sleeping { changes } | Status::Stuck { changes } => {
                changes != self.group.changes
            }
            status => status == Status::Running,
        }
    }

    fn take_turn(&mut self, agent: AgentId, turn: &mut Turn) {
        if std::mem::take(&mut self.needs_dry_run) {
            self.discover_flags(turn);
        }
        self.drop_stand_ins_when_due();
        let stepper = self.stepper();
        let wave = &mut self.waves[agent.index()];
        self.group.enter(wave.member);
        wave.status = Status::Running;
        let executed = match &mut self.journal {
            Some(journal) => stepper.run_with_journal(journal, wave, &mut self.group, turn),
            None => stepper.run(wave, &mut self.group, turn),
        };
        match executed {
            Ok(Next::Demote) => turn.scheduler.demote(agent),
            Ok(_) => {}
            Err(stop) => {
                abandon(wave, &mut self.group.tracer, wave.here(), &stop.reason(turn.memory))
            }
        }
        self.steps = turn.steps;
        self.release_barrier();
    }

    fn break_stall(&mut self, turn: &mut Turn) -> bool {
        if self.examine_barrier_spins() {
            return true;
        }
        let stepper = self.stepper();
        let is_asleep = |wave: &&mut Wave| matches!(wave.status, Status::Sleeping { .. });
        let mut has_moved = false;
        // Each gets its round, so that one which goes on for long does not starve the others.
        for wave in self.waves.iter_mut().filter(is_asleep) {
            self.group.enter(wave.member);
            if let Err(stop) = sleeper::examine(stepper, wave, &mut self.group, turn) {
                abandon(wave, &mut self.group.tracer, wave.here(), &stop.reason(turn.memory));
            }
            has_moved = true;
        }
        self.release_barrier();
        has_moved || self.abandon_waits_for_ended_workgroups()
    }

    fn wake_pollers(&mut self) {
        self.group.changes += 1;
        self.needs_dry_run = self.setup.may_poll;
    }

    fn state(&self, agent: AgentId) -> AgentState {
        let wave = &self.waves[agent.index()];
        match wave.status {
            Status::Stuck { .. } if wave.has_polled_global => AgentState::PollingDeviceMemory,
            Status::Exited => AgentState::Exited,
            Status::Abandoned => AgentState::Abandoned,
            _ => AgentState::Active,
        }
    }

    fn abandon(&mut self, agent: AgentId, reason: &str) {
        let wave = &mut self.waves[agent.index()];
        // A wave that is stopped between instructions is reported at the next one.
        let pc = if wave.status == Status::Running { wave.pc } else { wave.here() };
        abandon(
            wave,
            &mut self.group.tracer,
            pc.min(self.setup.program.instructions.len()),
            reason,
        );
    }

    fn must_stop(&self) -> bool {
        let has_found_nothing = self.group.dry_run.is_some() && self.group.flags.is_empty();
        has_found_nothing && self.steps > FRUITLESS_DRY_STEPS
            || self.journal.as_ref().is_some_and(Journal::is_full)
            || self.group.tracer.recorder.writer.has_failed()
    }

    fn global_port(&mut self) -> Option<&mut Port> {
        Some(&mut self.group.tracer.recorder.global)
    }

    fn finish(mut self: Box<Self>, ending: Ending, memory: &DeviceMemory) -> io::Result<bool> {
        let group = &mut self.group;
        for wave in &mut self.waves {
            group.enter(wave.member);
            match (ending, wave.status) {
                (Ending::Whole, Status::AtBarrier) => {
                    record_barrier_wait(self.setup.program, wave, group, None)
                }
                (Ending::Whole, Status::AtNamedBarrier) => {
                    named_barrier_at(self.setup.program, wave).record_endless_wait(wave, group)
                }
                (Ending::Whole, Status::Stuck { .. }) => {
                    flags::record_endless_poll(wave, group, memory)
                }
                _ => {}
            }
            if self.options.timings {
                let site = group.tracer.site(self.setup.entry);
                let has_exited = wave.status == Status::Exited;
                group.tracer.recorder.writer.timing(wave.clock.run(site, has_exited));
            }
        }
        self.group.tracer.recorder.finish()?;
        Ok(self.group.schedule_mattered)
    }
}
