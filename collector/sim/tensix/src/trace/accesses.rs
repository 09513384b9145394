//! Records accesses, the work on queues that they belong to, and the waits that end that work.

use trace_formats::{Access, AccessKind, Activity, AgentId, Digest, Footprint, MemoryId};
use trace_formats::{Promise, Scope, Span, Strength, limits};

use super::backlog::Record;
use super::{Issuer, Sequence, Tracer, WorkQueue};

/// A run of addresses that an instruction reads or writes.
#[derive(Clone, Copy, Debug)]
pub struct RangeAccess {
    pub kind: AccessKind,
    pub memory: MemoryId,
    pub address: u32,
    pub bytes: u32,
    /// Without one it is complete at once.
    pub queue: Option<WorkQueue>,
    pub strength: Strength,
    pub digest: Digest,
}

impl RangeAccess {
    pub fn new(kind: AccessKind, memory: MemoryId, address: u32, bytes: u32) -> Self {
        Self { kind, memory, address, bytes, queue: None, strength: Strength::Plain, digest: None }
    }

    /// An access whose addresses are given by a footprint.
    pub fn within(kind: AccessKind, memory: MemoryId) -> Self {
        Self::new(kind, memory, 0, 0)
    }

    pub fn on(self, queue: WorkQueue) -> Self {
        Self { queue: Some(queue), ..self }
    }

    pub fn atomic_if(self, is_atomic: bool) -> Self {
        if is_atomic { Self { strength: Strength::Atomic(Scope::Group), ..self } } else { self }
    }

    /// A read that working kernels do not wait for, so that its races are warnings.
    pub fn tolerated(self) -> Self {
        debug_assert!(self.kind == AccessKind::Read && self.queue.is_some());
        Self { strength: Strength::Volatile, ..self }
    }
}

/// The addresses that are set in some masks. Each mask comes with the address of its bit 0.
pub fn footprint_of(masks: impl IntoIterator<Item = (u32, u64)>) -> Footprint {
    let mut spans: Vec<Span> = Vec::new();
    for (base, mask) in masks {
        for address in (0..u64::BITS).filter(|bit| mask >> bit & 1 != 0).map(|bit| base + bit) {
            match spans.last_mut().filter(|last| last.offset + last.bytes == address) {
                Some(last) => last.bytes += 1,
                None => spans.push(Span::new(0, address, 1)),
            }
        }
    }
    spans.into_iter().collect()
}

#[derive(Clone, Copy, Default)]
pub(super) struct QueueState {
    newest: Sequence,
    /// The newest work that has a recorded access.
    newest_access: Sequence,
    drained: Sequence,
    busy_until: u64,
    pub finishes_at: u64,
}

impl Tracer<'_> {
    /// Starts work that keeps a queue busy for `cycles`, and whose result comes `latency` later.
    pub fn start(
        &mut self,
        agent: AgentId,
        queue: WorkQueue,
        cycles: u64,
        latency: u64,
    ) -> Sequence {
        self.sequence += 1;
        let sequence = self.sequence;
        let now = self.cycle(agent);
        let state = self.queue_state(agent, queue);
        state.busy_until = state.busy_until.max(now) + cycles;
        state.newest = sequence;
        state.finishes_at = state.busy_until + latency;
        sequence
    }

    /// The agent's newest work on a queue.
    pub fn newest(&mut self, agent: AgentId, queue: WorkQueue) -> Sequence {
        self.queue_state(agent, queue).newest
    }

    /// Whether the agent has waited for that work.
    pub fn is_drained(&mut self, agent: AgentId, queue: WorkQueue, work: Sequence) -> bool {
        self.queue_state(agent, queue).drained >= work
    }

    /// Whether one of the agent's accesses on a queue has not been waited for.
    pub fn has_access_in_flight(&mut self, agent: AgentId, queue: WorkQueue) -> bool {
        let state = self.queue_state(agent, queue);
        state.newest_access > state.drained
    }

    /// Records that the agent has waited for its work on a queue, up to and including `through`.
    pub fn drain(&mut self, who: Issuer, queue: WorkQueue, through: Sequence) {
        let promise = self.promise;
        let state = self.queue_state(who.agent, queue);
        debug_assert!(state.drained <= state.newest);
        let through = through.min(state.newest);
        let end = state.finishes_at;
        if through <= state.drained {
            return;
        }
        if promise == Promise::All {
            state.drained = through;
        }
        let site = self.visit(who);
        let id = self.queue_id(queue);
        self.record(who.agent, Record::Drain { site, queue: id, through, promise });
        if queue.is_timed() {
            self.stall(who, Activity::Drain(id), end);
        }
    }

    fn describe(&mut self, who: Issuer, range: RangeAccess, footprint: Footprint) -> Access {
        let mut access =
            Access::new(self.visit(who), range.kind, range.memory, range.address, footprint);
        access.queue = range.queue.map(|queue| self.queue_id(queue));
        access.strength = range.strength;
        access
    }

    fn run_of(&mut self, bytes: u32) -> Footprint {
        let bytes = bytes.clamp(1, limits::MEMORY_BYTES);
        self.footprints.entry(bytes).or_insert_with(|| Footprint::range(0, bytes)).clone()
    }

    /// Records an access. On a queue, it belongs to the work that was started last.
    pub fn access(&mut self, who: Issuer, range: RangeAccess) {
        let footprint = self.run_of(range.bytes);
        self.access_to(who, range, footprint);
    }

    /// Likewise, for the addresses of a footprint, if it has any.
    pub fn access_to(&mut self, who: Issuer, range: RangeAccess, footprint: Footprint) {
        if footprint.spans().is_empty() {
            return;
        }
        let access = self.describe(who, range, footprint);
        let sequence = range.queue.map_or(0, |queue| {
            let state = self.queue_state(who.agent, queue);
            state.newest_access = state.newest;
            state.newest
        });
        self.record(who.agent, Record::Access { access, sequence, digest: range.digest });
    }

    /// Keeps a position for accesses of the work that was started last on a queue, and that is
    /// pointed at `address`.
    pub fn add_placeholder(&mut self, agent: AgentId, queue: WorkQueue, address: u32) {
        let sequence = self.newest(agent, queue);
        let queue = self.queue_id(queue);
        self.record(agent, Record::Placeholder { queue, address, sequence, accesses: Vec::new() });
    }

    /// Records an access of earlier work, and says whether its position was still kept.
    pub fn fill_placeholder(&mut self, who: Issuer, work: Sequence, range: RangeAccess) -> bool {
        let footprint = self.run_of(range.bytes);
        let access = self.describe(who, range, footprint);
        self.agents[who.agent.index()].backlog.fill(work, access)
    }
}
