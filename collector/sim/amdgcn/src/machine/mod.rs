//! Runs the waves of one workgroup.
//!
//! A wave runs until it waits, touches a flag or has used its turn. Data moves when an instruction
//! issues; when it is complete is left to the counters, and so to the trace.

pub mod counters;
mod flags;
mod formulas;
mod hazards;
pub mod memory;
pub mod record;
pub mod registers;
mod wave;

use std::io;

use trace_formats::{Activity, Agent, Event, Group, Memory, Object, ObjectId, ObjectKind};
use trace_formats::{Op as EventOp, Queue, Sink, SiteId};
use trace_sim::{Discard, Global, Outcome, Recorder, Run, Scheduler, Taint};

use self::counters::Counter;
pub use self::flags::Flags;
use self::memory::Lds;
pub use self::registers::Mask;
pub use self::wave::{Status, Wave};
use crate::Kernel;
use crate::isa::{Op, barrier, control};

/// Flat addresses of LDS and of private memory. They lie above every buffer.
pub const SHARED_APERTURE: u64 = 1 << 48;
pub const PRIVATE_APERTURE: u64 = 2 << 48;
/// The base in the buffer descriptor through which older targets reach private memory.
pub const SCRATCH_BUFFER: u64 = 0xff << 40;
pub const BARRIER: ObjectId = ObjectId(0);

const STEPS_IN_TURN: u64 = 1 << 14;

/// A dry run that has found no flag in this many steps is given up.
const SURVEY_STEPS: u64 = 1 << 20;

/// What a wave does after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Continue,
    /// Others may run.
    Yield,
    /// Others should run, because this wave is getting nowhere.
    StepBack,
}

/// The result of an instruction, or why the wave cannot be followed past it.
pub type Step = Result<Next, Box<str>>;

/// Everything of a running workgroup but its waves.
pub struct Workgroup<'r> {
    pub kernel: &'r Kernel,
    pub recorder: Recorder<'r>,
    pub lds: Lds,
    pub global: Global,
    pub flags: Flags,
    /// Whether unknown values are still given stand-ins.
    pub stand_ins: bool,
    /// Counts the writes that changed LDS or global memory.
    pub changes: u64,
    pub schedule_mattered: bool,
    /// The modelled cycle of the latest arrival at the barrier, for even and odd generations.
    pub arrival_cycles: [u64; 2],
    pub generations_begun: u64,
    run: &'r Run,
    steps: u64,
    stand_in_steps: u64,
}

/// Runs workgroup `index`, and returns global memory as it left it.
pub fn run(
    kernel: &Kernel,
    index: u64,
    run: &Run,
    flags: Flags,
    sink: &mut dyn Sink,
) -> io::Result<(Outcome, Global)> {
    let (mut group, mut waves) = Workgroup::new(kernel, index, run, flags, sink);
    group.run_waves(&mut waves);
    group.record_unfinished(&mut waves);
    let outcome = Outcome::new(group.schedule_mattered);
    group.recorder.finish().map(|()| (outcome, group.global))
}

/// Finds the flags of workgroup `index` by a dry run.
pub fn survey(kernel: &Kernel, index: u64, step_limit: u64) -> Flags {
    let run = Run::dry(step_limit);
    let mut sink = Discard;
    let (mut group, mut waves) = Workgroup::new(kernel, index, &run, Flags::survey(), &mut sink);
    // Here stand-ins serve only to tell which memory a flat address is in.
    if !kernel.program.any(|op| matches!(op, Op::Memory(memory) if memory.is_flat())) {
        group.stand_in_steps = 0;
    }
    group.run_waves(&mut waves);
    group.flags.into_found()
}

impl<'r> Workgroup<'r> {
    fn new(
        kernel: &'r Kernel,
        index: u64,
        run: &'r Run,
        flags: Flags,
        sink: &'r mut dyn Sink,
    ) -> (Self, Vec<Wave>) {
        let target = &kernel.target;
        let position = kernel.launch.group_position(index);
        let mut tables =
            Group::new(format!("workgroup ({}, {}, {})", position[0], position[1], position[2]));
        tables.add_memory(Memory::new("LDS", kernel.lds_bytes));
        tables.add_object(Object::new(
            "the workgroup barrier",
            ObjectKind::Barrier { members: Vec::new() },
        ));
        for counter in Counter::ALL {
            let (name, wait) = counter.spelling(target);
            let mut queue = Queue::new(name);
            queue.wait = Some(wait.into());
            queue.in_order = counter != Counter::Scalar;
            tables.add_queue(queue);
        }
        let start = |index| {
            let agent = tables.add_agent(Agent::new(format!("wave {index}"), target.lanes));
            let mut wave = Wave::new(agent, target, kernel.entry, kernel.program.lds_instructions);
            kernel.abi.start(&mut wave, index, position, &kernel.launch, target);
            wave
        };
        let waves = (0..kernel.launch.threads().div_ceil(target.lanes)).map(start).collect();
        let group = Self {
            kernel,
            recorder: Recorder::new(sink, tables),
            lds: Lds::new(kernel.lds_bytes),
            global: kernel.global.clone(),
            flags,
            stand_ins: true,
            changes: 0,
            schedule_mattered: false,
            arrival_cycles: [0; 2],
            generations_begun: 0,
            run,
            steps: 0,
            stand_in_steps: kernel.stand_in_steps,
        };
        (group, waves)
    }

    fn run_waves(&mut self, waves: &mut [Wave]) {
        let mut scheduler = Scheduler::new(&self.run.schedule, waves.len());
        while !(self.recorder.writer.has_failed()
            || self.steps > SURVEY_STEPS && self.flags.survey_is_fruitless())
        {
            if self.stand_ins
                && self.steps >= self.stand_in_steps
                && !self.recorder.saw_replicated_store()
            {
                self.stand_ins = false;
                self.lds.drop_stand_ins();
            }
            barrier::release(self, waves);
            let Some(agent) = scheduler.pick(|agent| self.can_run(&waves[agent.index()])) else {
                break;
            };
            let wave = &mut waves[agent.index()];
            wave.status = Status::Running;
            match self.take_turn(wave, &mut scheduler) {
                Ok(Next::StepBack) => scheduler.demote(agent),
                Ok(_) => {}
                Err(reason) => self.lose(wave, &reason),
            }
            if self.steps >= self.run.step_limit && wave.status == Status::Running {
                return self.lose(wave, &self.run.step_limit_reason());
            }
        }
    }

    fn can_run(&self, wave: &Wave) -> bool {
        match wave.status {
            Status::Spinning { changes, .. } => changes != self.changes,
            status => status == Status::Running,
        }
    }

    fn take_turn(&mut self, wave: &mut Wave, scheduler: &mut Scheduler) -> Step {
        let instructions = &self.kernel.program.instructions[..];
        let hold_line = scheduler.hold_line(wave.agent).unwrap_or(0);
        let end = self.run.step_limit.max(self.steps + 1).min(self.steps + STEPS_IN_TURN);
        while self.steps < end {
            if wave.guards.last().is_some_and(|guard| guard.region.join == wave.pc) {
                control::leave_guards(self, wave);
            }
            let Some(instruction) = instructions.get(wave.pc) else {
                wave.pc = instructions.len() + 1;
                return Err("the wave runs past the last instruction".into());
            };
            if instruction.line == hold_line && scheduler.holds(wave.agent, hold_line) {
                return Ok(Next::Yield);
            }
            self.steps = self.steps + 1;
            wave.pc = wave.pc + 1;
            self.check_registers(wave, instruction);
            wave.clock.advance(instruction.cycles.into());
            match instruction.op.execute(self, wave)? {
                Next::Continue => {}
                next => return Ok(next),
            }
        }
        // A wave that is stopped between instructions is reported at the next one.
        wave.pc += usize::from(self.steps >= self.run.step_limit);
        Ok(Next::Yield)
    }

    fn lose(&mut self, wave: &mut Wave, reason: &str) {
        self.record_drains(wave);
        let site = self.site(wave.here());
        self.recorder.unknown(wave.agent, site, reason);
        wave.status = Status::Lost;
    }

    /// Ends `wave`, which waits for all its counters.
    pub fn exit(&mut self, wave: &mut Wave) {
        let here = wave.here();
        Counter::ALL.into_iter().for_each(|counter| _ = wave.counters[counter].retire(0, here));
        self.record_drains(wave);
        let site = self.site(here);
        self.recorder.writer.event(wave.agent, &Event::new(site, EventOp::Exit));
        wave.status = Status::Exited;
    }

    /// Records the waits that never returned, unless a wave that might have ended them was lost.
    fn record_unfinished(&mut self, waves: &mut [Wave]) {
        let other_groups = self.kernel.launch.group_count() > 1;
        for wave in waves.iter_mut() {
            if matches!(wave.status, Status::Spinning { flag, .. } if other_groups && flag < SHARED_APERTURE)
            {
                self.lose(wave, "the wave polls global memory, which another workgroup may write");
            }
        }
        let whole = waves.iter().all(|wave| wave.status != Status::Lost);
        for wave in waves {
            match wave.status {
                Status::AtBarrier if whole => barrier::record_wait(self, wave, None),
                Status::Spinning { flag, .. } if whole => self.record_stuck_poll(wave, flag),
                _ => {}
            }
            if self.run.timings {
                let site = self.site(self.kernel.entry);
                self.recorder.writer.timing(wave.clock.run(site, wave.status == Status::Exited));
            }
        }
    }

    #[inline]
    pub fn site(&mut self, instruction: usize) -> SiteId {
        self.recorder.site(instruction, || self.kernel.site(instruction))
    }

    /// Makes the current instruction last until modelled cycle `until`, or for ever.
    #[inline]
    pub fn stall(&mut self, wave: &mut Wave, activity: Activity, until: Option<u64>) {
        if self.run.timings {
            let site = self.site(wave.here());
            let timing = match until {
                Some(until) => wave.clock.wait(site, activity, until),
                None => wave.clock.stuck(site, activity),
            };
            self.recorder.writer.timing(timing);
        }
    }

    /// The reason for stopping where `what` is unknown.
    #[cold]
    pub fn unknown(&self, what: &str, taint: Taint) -> Box<str> {
        taint.explain(what, &self.kernel.launch).into()
    }
}
