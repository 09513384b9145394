//! Steers a replay through the windows, which begin at different points of the run.
//!
//! A race is a lack of order, and lost records hide order. Call an agent's *threshold* its first
//! operation after everything that it lost, or whose effect the replay leaves out. An access is
//! *admitted* to the detector once it happens after the threshold of every agent that it could pass
//! order on to. No chain of order can then lead from it into a lost record, since that would be a
//! cycle. So every chain between two admitted accesses lies inside the windows, and the replay sees
//! it: what is admitted lies beyond a consistent cut, in the sense of Chandy and Lamport,
//! "Distributed Snapshots" (1985).

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use trace_formats::{AgentId, ObjectId, Op};

use super::survey::counts_of;
use crate::Finding;
use crate::objects::{Operation, State};

#[derive(Clone, Debug)]
pub struct Window {
    pub agents: Vec<AgentWindow>,
    /// Each object's state at the start of the replay.
    pub states: BTreeMap<ObjectId, State>,
    /// Those states are proved, and not assumed.
    pub is_exact: bool,
}

#[derive(Clone, Debug, Default)]
pub struct AgentWindow {
    /// How many losses come before its window.
    pub losses: u32,
    /// The position at which its window starts.
    pub start: u32,
    /// The agents whose thresholds it must follow to be admitted, itself included.
    pub(super) peers: Vec<usize>,
    numberings: FxHashMap<ObjectId, Numbering>,
    /// The arrivals in its window that belong to generations before the replay's first.
    arrivals_to_skip: i64,
    /// How many of its operations an admitted access follows. It is unknown until they are skipped.
    threshold: Option<u32>,
    waits_seen: u32,
    /// How its pending operation stands to its barrier.
    pending: Option<Numbered>,
    /// The position from which it is admitted.
    admitted_at: Option<u32>,
}

/// Where one agent stands in the generations of one barrier.
#[derive(Clone, Copy, Debug)]
pub struct Numbering {
    /// Its arrivals so far, the lost ones included.
    arrivals: i64,
    /// Its arrivals in each generation.
    share: i64,
    /// The phase that its next wait means.
    awaited: i64,
    /// The generation with which the replay starts.
    first: i64,
    /// The agent's `waits_seen` at its last arrival in the window.
    arrived_at: Option<u32>,
}

/// The generation that an operation means.
#[derive(Clone, Copy, Debug)]
enum Numbered {
    /// One before the replay's first.
    Past,
    Arrival(i64),
    Wait(i64),
}

/// What the replay does with an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    Replay,
    /// The object's starting state includes it.
    Skip,
    /// Its barrier has yet to reach its generation.
    Hold,
}

impl Numbering {
    pub fn new(lost_arrivals: u32, share: u32, awaited: i64) -> Self {
        debug_assert!(share > 0);
        Self {
            arrivals: lost_arrivals.into(),
            share: share.into(),
            awaited,
            first: 0,
            arrived_at: None,
        }
    }

    /// The first generation of which it has lost no arrival.
    pub fn first_intact(&self) -> i64 {
        (self.arrivals + self.share - 1) / self.share
    }

    fn number(&mut self, operation: &Operation, waits_seen: u32) -> Option<Numbered> {
        let open = self.arrivals / self.share;
        let last = (self.arrivals - 1).div_euclid(self.share);
        let generation = match operation.event.op {
            Op::WaitPhase { .. } => {
                self.awaited += 1;
                return Some(Numbered::Wait(self.awaited - 1));
            }
            Op::Await => return (last < self.first).then_some(Numbered::Past),
            Op::Lock | Op::Invalidate => return None,
            // A copy that follows an arrival with no wait between them is the one that it expects.
            Op::Transfer { .. } if self.arrived_at == Some(waits_seen) => last,
            _ => open,
        };
        let amount = counts_of(&operation.event).given;
        self.arrivals += i64::from(amount);
        if amount > 0 {
            self.arrived_at = Some(waits_seen);
        }
        match operation.event.op {
            _ if generation < self.first => Some(Numbered::Past),
            Op::Unlock => None,
            _ => Some(Numbered::Arrival(generation)),
        }
    }
}

impl AgentWindow {
    pub fn new(losses: u32, start: u32) -> Self {
        Self { losses, start, ..Self::default() }
    }

    /// Numbers its operations on an object whose replay starts with generation `first`.
    pub(super) fn join(&mut self, id: ObjectId, numbering: Numbering, first: i64, surviving: u32) {
        let behind = first.saturating_mul(numbering.share) - numbering.arrivals;
        self.arrivals_to_skip += behind.clamp(0, surviving.into());
        self.numberings.insert(id, Numbering { first, ..numbering });
    }

    pub(super) fn settle_threshold(&mut self) {
        if self.arrivals_to_skip == 0 {
            self.threshold = Some(if self.losses == 0 { 0 } else { self.start.saturating_add(1) });
        }
    }
}

impl Window {
    /// Takes note of an agent's next operation, once, and drops what the loss has made meaningless.
    pub fn read(&mut self, operation: &mut Operation, object: ObjectId) {
        let agent = &mut self.agents[operation.point.agent.index()];
        operation.ticketed = false;
        // A buffer's wait saw a count of all pages so far, and the replay counts from the window.
        if let Op::Wait { seen, .. } = &mut operation.event.op
            && self.states.get(&object).is_some_and(State::is_buffer)
        {
            *seen = None;
        }
        agent.waits_seen += u32::from(operation.event.op.can_block());
        agent.pending = match operation.event.op {
            Op::Init { .. } => Some(Numbered::Past),
            _ => agent
                .numberings
                .get_mut(&object)
                .and_then(|it| it.number(operation, agent.waits_seen)),
        };
        if matches!(agent.pending, Some(Numbered::Past)) && agent.threshold.is_none() {
            agent.arrivals_to_skip -= i64::from(counts_of(&operation.event).given);
            agent.threshold = (agent.arrivals_to_skip <= 0).then_some(operation.point.position + 1);
        }
    }

    /// What to do with the operation that was read last, when its barrier is in this generation.
    ///
    /// Skipped waits no longer hold their agents back, so the numbers must keep them in step.
    pub fn treatment(&mut self, agent: AgentId, generation: u32) -> Treatment {
        let agent = &self.agents[agent.index()];
        let open = i64::from(generation);
        match agent.pending {
            Some(Numbered::Past) => Treatment::Skip,
            Some(Numbered::Arrival(number)) if number > open => Treatment::Hold,
            Some(Numbered::Wait(number)) if number >= open => Treatment::Hold,
            Some(Numbered::Wait(number)) if number < open - 1 => {
                // Only a skipped arrival lets a barrier lap a waiter, unless the protocol is wrong.
                self.is_exact &= agent.admitted_at.is_none();
                Treatment::Skip
            }
            _ => Treatment::Replay,
        }
    }

    /// Whether an agent with this progress follows the thresholds of all its peers.
    pub fn admits(&mut self, agent: AgentId, progress: &[u32]) -> bool {
        let is_passed = |&peer: &usize| {
            self.agents[peer].threshold.is_some_and(|threshold| progress[peer] >= threshold)
        };
        let own = &self.agents[agent.index()];
        if own.admitted_at.is_none() && own.peers.iter().all(is_passed) {
            self.agents[agent.index()].admitted_at = Some(progress[agent.index()]);
        }
        self.agents[agent.index()].admitted_at.is_some()
    }

    /// Whether every point of a finding was admitted. A test of an admitted operation against an
    /// earlier one can fail merely because the order between them was lost.
    pub fn has_admitted(&self, finding: &Finding) -> bool {
        finding.sites.iter().all(|mention| {
            self.agents[mention.agent.index()].admitted_at.is_some_and(|at| at <= mention.position)
        })
    }
}
