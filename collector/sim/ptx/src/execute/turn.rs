//! A cluster as the device's run loop drives it.

use std::io;

use trace_device::DeviceMemory;
use trace_device::global::Port;
use trace_device::run::{AgentState, Ending, Machine, Turn};
use trace_formats::AgentId;

use super::step::step;
use super::{Executed, Next, abandon, abandon_for, collective, hang, log, poll};
use crate::machine::splits::{Split, SplitState};
use crate::machine::warp::Waiting;
use crate::machine::{At, Cluster, Mask};

impl Machine for Cluster<'_> {
    fn agent_count(&self) -> usize {
        self.warps.len()
    }

    #[inline]
    fn can_run(&mut self, agent: AgentId) -> bool {
        self.warps[agent.index()].can_run()
    }

    fn take_turn(&mut self, agent: AgentId, turn: &mut Turn) {
        let warp = agent.index();
        while self.warps[warp].is_free()
            && let Some(mut split) = self.warps[warp].splits.take(SplitState::Ready)
        {
            let executed = run_split(self, turn, agent, &mut split);
            if put_back(self, turn, warp, split, executed) == Next::EndTurn {
                return;
            }
        }
    }

    #[cold]
    fn break_stall(&mut self, turn: &mut Turn) -> bool {
        let mut has_moved = false;
        for warp in 0..self.warps.len() {
            // The rest of its warpgroup may never commit, and a device would not wait for that.
            let is_for_warpgroup = |it: &mut Waiting| matches!(it, Waiting::Warpgroup { .. });
            has_moved |= self.warps[warp].waiting.take_if(is_for_warpgroup).is_some();
            if !self.warps[warp].is_free() {
                continue;
            }
            if let Some(mut split) = self.warps[warp].splits.take(SplitState::Asleep) {
                let executed = poll::examine(self, turn, warp, &mut split);
                put_back(self, turn, warp, split, executed);
                has_moved = true;
            }
            has_moved |= self.warps[warp].splits.give_up_joins(Mask::MAX);
        }
        has_moved
    }

    fn wake_pollers(&mut self) {
        self.wake_all_pollers();
    }

    fn state(&self, agent: AgentId) -> AgentState {
        let warp = &self.warps[agent.index()];
        if warp.is_abandoned {
            AgentState::Abandoned
        } else if warp.has_exited() {
            AgentState::Exited
        } else if !warp.can_run() && warp.sleeping_poll_of_device_memory().is_some() {
            AgentState::PollingDeviceMemory
        } else {
            AgentState::Active
        }
    }

    fn abandon(&mut self, agent: AgentId, reason: &str) {
        let warp = &self.warps[agent.index()];
        let ready = warp.splits.iter().find(|split| split.state == SplitState::Ready);
        let polling = || warp.sleeping_poll_of_device_memory().map(|site| site.pc);
        let pc = ready.map(|split| split.pc).or_else(polling).unwrap_or(0);
        abandon(self, At::new(self.plan, agent.index(), pc, 0), reason);
    }

    fn must_stop(&self) -> bool {
        self.trace.has_failed()
    }

    fn global_port(&mut self) -> Option<&mut Port> {
        Some(&mut self.trace.recorder.global)
    }

    fn finish(mut self: Box<Self>, ending: Ending, memory: &DeviceMemory) -> io::Result<bool> {
        for warp in 0..self.warps.len() {
            if ending == Ending::Whole {
                hang::record_endless_waits(&mut self, memory, warp);
            }
            let exit = At::new(self.plan, warp, self.plan.program.exit(), 0);
            self.trace.time_run(&self.warps[warp], exit);
        }
        self.trace.finish()
    }
}

/// The inner loop.
fn run_split(
    cluster: &mut Cluster,
    turn: &mut Turn,
    agent: AgentId,
    split: &mut Split,
) -> Executed {
    let program = &cluster.plan.program;
    let warp = agent.index();
    let is_watched = turn.watches(agent);
    while !turn.is_over() {
        let next_step = &program.steps[split.pc];
        if next_step.is_join {
            let warp = &mut cluster.warps[warp];
            if warp.splits.must_wait_at_join(split, warp.registers.live) {
                return Ok(Next::SwitchSplit);
            }
        }
        let next = if is_watched {
            let line = program.listing.instructions[next_step.instruction].line;
            if turn.scheduler.holds(agent, line) {
                break;
            }
            watched_step(cluster, turn, warp, split)?
        } else {
            step(cluster, turn, warp, split)?
        };
        if next != Next::Continue {
            return Ok(next);
        }
    }
    Ok(Next::EndTurn)
}

/// Runs one step, and notes it in the log if there is one.
#[inline(never)]
pub(super) fn watched_step(
    cluster: &mut Cluster,
    turn: &mut Turn,
    warp: usize,
    split: &mut Split,
) -> Executed {
    let at = At::new(cluster.plan, warp, split.pc, split.lanes);
    let (lanes, unknown) = cluster.warps[warp].guarded(at);
    let next = step(cluster, turn, warp, split)?;
    // A collective step that waits for more lanes is noted when it runs.
    if !matches!(split.state, SplitState::AtCollective(_)) {
        log::note(cluster, turn, at.with(lanes | unknown.lanes()));
    }
    Ok(next)
}

/// Returns a split to its warp, and does whatever its stopping has made possible.
fn put_back(
    cluster: &mut Cluster,
    turn: &mut Turn,
    warp: usize,
    split: Split,
    executed: Executed,
) -> Next {
    cluster.warps[warp].splits.put(split);
    match executed {
        Ok(next) => collective::run_converged(cluster, turn, warp).unwrap_or(next),
        Err(stop) => {
            abandon_for(cluster, turn.memory, At::new(cluster.plan, warp, split.pc, 0), stop);
            Next::EndTurn
        }
    }
}
