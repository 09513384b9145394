//! The run loop: gives turns to the agents of one group until none can run.
//!
//! A group is resumable. One that waits for device memory is parked, and goes on from there once
//! another group or the host has written. Its trace ends only when the caller finishes it.
//!
//! Invariant: a wait is recorded as never returning only if nothing could have ended it: no agent
//! of the group was abandoned, and no other group may write what it polls.

mod log;
mod machine;
mod schedule;
mod scheduler;
#[cfg(test)]
mod tests;

use std::io;

use trace_formats::AgentId;

pub use self::log::InstructionLog;
pub use self::machine::{AgentState, Ending, Machine, Turn};
pub(crate) use self::schedule::Policy;
pub use self::schedule::{Company, MOST_LAUNCHES, Schedule};
pub use self::scheduler::Scheduler;
use crate::DeviceMemory;
use crate::global::{Port, Tracking};

/// The instructions of one turn, if nothing ends it sooner.
const TURN_STEPS: u64 = 1 << 12;

const WAITS_FOR_ANOTHER_GROUP: &str =
    "the loop polls global memory that another group may write, but each group runs alone";

/// How to run a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunOptions {
    /// Who runs when.
    pub schedule: Schedule,
    /// The instructions that the group's agents may execute together before the run is given up.
    pub step_limit: u64,
    /// Whether to record modelled timings.
    pub timings: bool,
    /// Which stores must reach device memory.
    pub stores: Stores,
    /// What is kept of its accesses to global memory.
    pub tracking: Tracking,
}

/// Which stores must reach device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stores {
    /// All of them, because the caller or another launch will read it.
    All,
    /// Those that the group itself may read back. The caller throws the memory away.
    ReadBack,
}

impl RunOptions {
    /// The default of [`step_limit`](Self::step_limit).
    pub const STEP_LIMIT: u64 = 100_000_000;

    /// The options of a dry run, which learns about a program that will then run within
    /// `step_limit`. It follows that limit, so that an endless program ends as soon as the user
    /// asked, but a low one does not change what is learnt.
    pub fn dry(step_limit: u64) -> Self {
        Self { step_limit: step_limit.max(1 << 18), ..Self::default() }
    }

    /// Whether the run is one of [`Launch::compute`](crate::Launch::compute): every group runs
    /// once, and what it writes lasts.
    pub fn computes_launch(&self) -> bool {
        self.stores == Stores::All && self.tracking == Tracking::Summary
    }

    /// The reason to record for an agent that is stopped by the step limit.
    pub fn step_limit_reason(&self) -> String {
        let limit = self.step_limit;
        format!("the step limit of {limit} instructions was reached; raise it with --step-limit")
    }
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            schedule: Schedule::default(),
            step_limit: Self::STEP_LIMIT,
            timings: false,
            stores: Stores::All,
            tracking: Tracking::None,
        }
    }
}

/// Whether anything outside a group may write the device memory that it polls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Neighbours {
    /// The group is the whole launch.
    None,
    /// There are other groups.
    MayWrite,
}

/// Why [`RunningGroup::resume`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Nothing outside the group can help it on: it has exited, hung or been given up.
    Ended,
    /// No agent can run, and one polls device memory. A write there may let it go on.
    Parked,
}

/// What a run learnt that its trace does not hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunSummary {
    /// The result of a poll or an atomic may have reached a branch, an address or a
    /// synchronisation, so another schedule may record other events.
    pub schedule_mattered: bool,
    /// The run was given up at its step limit.
    pub step_limit_reached: bool,
    /// The instructions that its agents executed.
    pub steps: u64,
    /// All that cut it short is a wait for a group that did not run.
    pub waits_for_others: bool,
}

/// One group between its start and the end of its trace.
///
/// `M` is the simulator's state. A simulator that wants to look at it after a dry run names the
/// type, and takes it back with [`into_machine`](Self::into_machine).
pub struct RunningGroup<'a, M: Machine + ?Sized + 'a = dyn Machine + 'a> {
    machine: Box<M>,
    options: &'a RunOptions,
    neighbours: Neighbours,
    scheduler: Scheduler,
    log: Option<InstructionLog<'a>>,
    steps: u64,
    step_limit_reached: bool,
    /// The version of device memory when the group last ran.
    seen_version: Option<u64>,
}

impl<'a, M: Machine + ?Sized> RunningGroup<'a, M> {
    /// A group that has not run yet.
    pub fn new(machine: Box<M>, options: &'a RunOptions, neighbours: Neighbours) -> Self {
        Self {
            scheduler: Scheduler::new(&options.schedule, machine.agent_count()),
            machine,
            options,
            neighbours,
            log: None,
            steps: 0,
            step_limit_reached: false,
            seen_version: None,
        }
    }

    /// Writes a line to `out` for each instruction from now on.
    pub fn log_to(&mut self, out: &'a mut dyn io::Write) {
        self.log = Some(InstructionLog::new(out));
    }

    /// Runs until no agent can.
    pub fn resume(&mut self, memory: &mut DeviceMemory) -> Progress {
        if self.seen_version.is_some_and(|seen| seen != memory.version()) {
            self.wake_pollers();
        }
        while !self.must_stop() && self.advance(memory) {}
        self.seen_version = Some(memory.version());
        self.progress()
    }

    /// Gives at most so many turns, and wakes nobody. Returns `None` if it could go on.
    pub(crate) fn run_for(&mut self, turns: usize, memory: &mut DeviceMemory) -> Option<Progress> {
        let goes_on = (0..turns).all(|_| !self.must_stop() && self.advance(memory));
        (!goes_on).then(|| self.progress())
    }

    fn progress(&self) -> Progress {
        let is_parked = !self.must_stop() && self.any_agent_is(AgentState::PollingDeviceMemory);
        if is_parked { Progress::Parked } else { Progress::Ended }
    }

    pub(crate) fn wake_pollers(&mut self) {
        self.machine.wake_pollers();
    }

    pub(crate) fn set_neighbours(&mut self, neighbours: Neighbours) {
        self.neighbours = neighbours;
    }

    pub(crate) fn global_port(&mut self) -> Option<&mut Port> {
        self.machine.global_port()
    }

    pub(crate) fn steps(&self) -> u64 {
        self.steps
    }

    pub(crate) fn has_exited(&self) -> bool {
        self.agents().all(|agent| self.machine.state(agent) == AgentState::Exited)
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.any_agent_is(AgentState::Abandoned)
    }

    fn must_stop(&self) -> bool {
        let log_has_failed = self.log.as_ref().is_some_and(InstructionLog::has_failed);
        self.step_limit_reached || log_has_failed || self.machine.must_stop()
    }

    /// Gives one turn, and says whether there was anything to do.
    fn advance(&mut self, memory: &mut DeviceMemory) -> bool {
        match self.scheduler.pick(|agent| self.machine.can_run(agent)) {
            Some(agent) if self.steps >= self.options.step_limit => {
                self.machine.abandon(agent, &self.options.step_limit_reason());
                self.step_limit_reached = true;
                false
            }
            Some(agent) => {
                self.with_turn(memory, |machine, turn| machine.take_turn(agent, turn));
                true
            }
            None => self.with_turn(memory, M::break_stall),
        }
    }

    fn with_turn<T>(
        &mut self,
        memory: &mut DeviceMemory,
        work: impl FnOnce(&mut M, &mut Turn) -> T,
    ) -> T {
        let mut turn = Turn {
            memory,
            scheduler: &mut self.scheduler,
            log: self.log.as_mut(),
            neighbours: self.neighbours,
            steps: self.steps,
            last_step: self.options.step_limit.min(self.steps.saturating_add(TURN_STEPS)),
        };
        let result = work(&mut self.machine, &mut turn);
        self.steps = turn.steps;
        result
    }

    fn agents(&self) -> impl Iterator<Item = AgentId> + use<M> {
        (0..self.machine.agent_count() as u32).map(AgentId)
    }

    fn any_agent_is(&self, state: AgentState) -> bool {
        self.agents().any(|agent| self.machine.state(agent) == state)
    }

    /// Records how each agent ended, and ends the group's trace. It fails if the sink or the log
    /// has.
    pub fn finish(mut self, memory: &DeviceMemory) -> io::Result<RunSummary> {
        let was_abandoned = self.is_abandoned();
        // Whoever was to write the word may be in a group that has not run, so this is no hang.
        if self.neighbours == Neighbours::MayWrite {
            for agent in self.agents() {
                if self.machine.state(agent) == AgentState::PollingDeviceMemory {
                    self.machine.abandon(agent, WAITS_FOR_ANOTHER_GROUP);
                }
            }
        }
        // An abandoned agent might have gone on to end the others' waits.
        let is_cut_short = self.is_abandoned();
        debug_assert!(is_cut_short || !self.step_limit_reached);
        let ending = if is_cut_short { Ending::CutShort } else { Ending::Whole };
        let waits_for_others = is_cut_short && !was_abandoned;
        Ok(RunSummary { waits_for_others, ..self.finish_as(ending, memory)? })
    }

    /// Ends the group's trace, whatever its agents are doing.
    pub(crate) fn finish_as(self, ending: Ending, memory: &DeviceMemory) -> io::Result<RunSummary> {
        let schedule_mattered = self.machine.finish(ending, memory)?;
        self.log.map_or(Ok(()), InstructionLog::finish)?;
        Ok(RunSummary {
            schedule_mattered,
            step_limit_reached: self.step_limit_reached,
            steps: self.steps,
            waits_for_others: false,
        })
    }

    /// The simulator's state, as the last turn left it.
    pub fn machine(&self) -> &M {
        &self.machine
    }

    /// Ends a dry run, whose trace nobody wants.
    pub fn into_machine(self) -> Box<M> {
        self.machine
    }
}
