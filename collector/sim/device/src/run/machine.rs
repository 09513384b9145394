//! What the run loop asks of a simulator, and what it lends it for a turn.

use std::io;

use trace_formats::AgentId;

use super::{InstructionLog, Neighbours, Scheduler};
use crate::DeviceMemory;
use crate::global::Port;

/// The state of one group in one simulator: its agents, its shared memory and its recorder.
pub trait Machine {
    /// How many warps, waves or cores it has. They are the agents `0..count` of its trace.
    fn agent_count(&self) -> usize;

    /// Whether `agent` has an instruction to run.
    fn can_run(&mut self, agent: AgentId) -> bool;

    /// Runs `agent` up to its next synchronisation, atomic or poll, or until the turn
    /// [is over](Turn::is_over).
    fn take_turn(&mut self, agent: AgentId, turn: &mut Turn);

    /// Finds something to do when no agent can run, and says whether there was anything. This is
    /// where each sleeper is [examined](crate::poll::examine).
    fn break_stall(&mut self, turn: &mut Turn) -> bool;

    /// Lets the agents that sleep at a poll look again, since device memory has changed.
    fn wake_pollers(&mut self);

    /// Where `agent` stands. It is asked only between turns.
    fn state(&self, agent: AgentId) -> AgentState;

    /// Records that `agent` is not followed past the instruction that it is at, and why.
    fn abandon(&mut self, agent: AgentId, reason: &str);

    /// Whether going on is useless: the sink has failed, or a dry run has learnt what it can.
    fn must_stop(&self) -> bool;

    /// Its recorder's port, if it reports its accesses to [global memory](crate::global).
    fn global_port(&mut self) -> Option<&mut Port> {
        None
    }

    /// Records the last events and ends the group's trace. Returns whether another schedule could
    /// record other events even if nothing races.
    fn finish(self: Box<Self>, ending: Ending, memory: &DeviceMemory) -> io::Result<bool>;
}

/// Where an agent stands between turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AgentState {
    /// It can run, or waits for something in its own group.
    Active,
    /// It sleeps at a poll of device memory.
    PollingDeviceMemory,
    /// It has run its last instruction.
    Exited,
    /// It met something that the simulator cannot follow.
    Abandoned,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Every agent was followed as far as it gets, so one that still waits will wait for ever.
    Whole,
    /// Some agent was abandoned. Record no wait as never returning.
    CutShort,
}

/// What a machine may use during one turn.
pub struct Turn<'t, 'log> {
    /// Global memory.
    pub memory: &'t mut DeviceMemory,
    /// For holding an agent at a line, and for demoting one that spins.
    pub scheduler: &'t mut Scheduler,
    /// Where to note each instruction, if anywhere.
    pub log: Option<&'t mut InstructionLog<'log>>,
    /// Whether another group may write device memory.
    pub neighbours: Neighbours,
    /// The instructions that the group has executed. The machine adds to it.
    pub steps: u64,
    /// The turn is over when `steps` comes to this.
    pub last_step: u64,
}

impl Turn<'_, '_> {
    /// Whether the agent has had its share of instructions.
    #[inline]
    pub fn is_over(&self) -> bool {
        self.steps >= self.last_step
    }

    /// Whether each instruction of `agent` needs a look, for the log or for a hold. Ask once in a
    /// turn, so that the inner loop tests one flag.
    #[inline]
    pub fn watches(&self, agent: AgentId) -> bool {
        self.log.is_some() || self.scheduler.hold_line(agent).is_some()
    }
}
