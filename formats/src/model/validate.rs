//! Checks that ids and sizes fit their group, so that consumers may index without looking.

use super::{
    Access, AccessId, AgentId, Event, Group, ObjectKind, Op, QueueId, SiteId, TextId, Until,
};
use crate::{Activity, Batch, Timing, limits};

fn at_most(what: &str, found: usize, limit: usize) -> Result<(), String> {
    if found <= limit { Ok(()) } else { Err(format!("{found} {what}; the limit is {limit}")) }
}

#[inline]
fn declared(what: &str, index: usize, count: usize) -> Result<(), String> {
    if index < count { Ok(()) } else { Err(format!("{what} {index} is not declared")) }
}

impl Group {
    /// Says what is wrong with the tables, if anything.
    pub fn validate(&self) -> Result<(), String> {
        at_most("agents", self.agents.len(), limits::AGENTS)?;
        at_most("memories", self.memories.len(), limits::MEMORIES)?;
        at_most("queues", self.queues.len(), limits::QUEUES)?;
        at_most("objects", self.objects.len(), limits::TABLE_ENTRIES)?;
        at_most("sites", self.sites.len(), limits::TABLE_ENTRIES)?;
        at_most("texts", self.texts.len(), limits::TABLE_ENTRIES)?;
        if let Some(agent) =
            self.agents.iter().find(|agent| !(1..=limits::LANES).contains(&agent.lanes))
        {
            return Err(format!(
                "{} has {} lanes; 1 to {} are allowed",
                agent.name,
                agent.lanes,
                limits::LANES
            ));
        }
        for fed in self.agents.iter().filter_map(|agent| agent.feeds) {
            declared("agent", fed.index(), self.agents.len())?;
        }
        for memory in &self.memories {
            at_most("bytes in one memory", memory.bytes as usize, limits::MEMORY_BYTES as usize)?;
        }
        for object in &self.objects {
            if let Some(word) = object.word {
                declared("memory", word.memory.index(), self.memories.len())?;
                let is_global = self.memories[word.memory.index()].window.is_some();
                if !is_global || !matches!(object.kind, ObjectKind::Flag { .. }) {
                    return Err(format!(
                        "{} has a word, which only a flag in global memory can",
                        object.name
                    ));
                }
            }
            match &object.kind {
                ObjectKind::Barrier { members } => {
                    members.iter().try_for_each(|member| {
                        declared("agent", member.index(), self.agents.len())
                    })?;
                }
                ObjectKind::CircularBuffer { counter_bits: bits @ (0 | 33..), .. } => {
                    return Err(format!(
                        "{} has counters of {bits} bits; 1 to 32 are allowed",
                        object.name
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Says what is wrong with the definitions of a batch of `agent`, if anything.
    #[doc(hidden)]
    pub fn validate_definitions(&self, agent: AgentId, batch: &Batch) -> Result<(), String> {
        let lanes = self.agents.get(agent.index()).map_or(0, |agent| agent.lanes);
        let spans_fit = batch
            .span_bounds
            .is_some_and(|it| it.lane < lanes && it.last_byte < limits::MEMORY_BYTES);
        batch.definitions().iter().try_for_each(|access| match spans_fit {
            true => self.validate_ids(agent, access),
            false => self.validate_access(agent, access),
        })
    }

    #[inline(always)]
    fn validate_ids(&self, agent: AgentId, access: &Access) -> Result<(), String> {
        declared("agent", agent.index(), self.agents.len())?;
        declared("memory", access.memory.index(), self.memories.len())?;
        self.has_site(access.site)?;
        access.queue.map_or(Ok(()), |queue| self.has_queue(queue))
    }

    /// Says what is wrong with an access of `agent`, if anything.
    pub fn validate_access(&self, agent: AgentId, access: &Access) -> Result<(), String> {
        self.validate_ids(agent, access)?;
        at_most("spans in one footprint", access.footprint.spans().len(), limits::SPANS)?;
        access.footprint.spans().iter().try_for_each(|span| {
            declared("lane", span.lane.into(), self.agents[agent.index()].lanes as usize)?;
            at_most("bytes in one span", span.bytes as usize, limits::MEMORY_BYTES as usize)?;
            if span.bytes == 0 { Err("a span has no bytes".into()) } else { Ok(()) }
        })
    }

    /// Says what is wrong with an event of a stream that has `defined` accesses, if anything.
    pub fn validate_event(&self, event: &Event, defined: usize) -> Result<(), String> {
        let has_access =
            |id: Option<AccessId>| id.map_or(Ok(()), |id| declared("access", id.index(), defined));
        self.has_site(event.site)?;
        event.carries.map_or(Ok(()), |queue| self.has_queue(queue))?;
        match event.op {
            Op::Drain { queue, .. } | Op::Settle { queue } => self.has_queue(queue)?,
            Op::Transfer { write, read, .. } => has_access(write).and(has_access(read))?,
            Op::WaitPhase { origin: Some(origin), .. } => self.has_site(origin.site)?,
            Op::TouchRegister { register, owner, queue, .. } => {
                self.has_text(register).and(self.has_site(owner)).and(self.has_queue(queue))?;
            }
            Op::Diverge { at, .. } | Op::Exchange { load: at } => self.has_site(at)?,
            Op::Unknown { reason } => self.has_text(reason)?,
            Op::Misuse { what, remedy, related, .. } => {
                self.has_text(what).and(self.has_text(remedy))?;
                related.map_or(Ok(()), |it| self.has_site(it.site).and(self.has_text(it.label)))?;
            }
            Op::Request { .. } if event.returned => {
                return Err("a request is recorded only if it is stuck".into());
            }
            Op::Request { resource, wanted, found, remedy } => [resource, wanted, found, remedy]
                .into_iter()
                .try_for_each(|it| self.has_text(it))?,
            Op::Overrun { buffer, .. } | Op::ReadUnwritten { buffer, .. } => {
                self.has_text(buffer)?
            }
            _ => {}
        }
        if !event.returned && !event.op.can_block() {
            return Err("only a wait can fail to return".into());
        }
        let Some(id) = event.object else {
            return if applies(&event.op, None) {
                Ok(())
            } else {
                Err("the operation needs an object".into())
            };
        };
        declared("object", id.index(), self.objects.len())?;
        let object = &self.objects[id.index()];
        if applies(&event.op, Some(&object.kind)) {
            Ok(())
        } else {
            Err(format!(
                "the operation does not apply to {}, which is {}",
                object.name,
                noun(&object.kind)
            ))
        }
    }

    /// Says what is wrong with a timing, if anything.
    pub fn validate_timing(&self, timing: &Timing) -> Result<(), String> {
        declared("agent", timing.agent.index(), self.agents.len())?;
        self.has_site(timing.site)?;
        match timing.activity {
            Activity::Wait(object) | Activity::Signal(object) | Activity::Meet(object) => {
                declared("object", object.index(), self.objects.len())
            }
            Activity::Drain(queue) => self.has_queue(queue),
            Activity::Run | Activity::Stall | Activity::Zone | Activity::Total { .. } => Ok(()),
            Activity::ClockStep => Ok(()),
        }
    }

    fn has_site(&self, site: SiteId) -> Result<(), String> {
        declared("site", site.index(), self.sites.len())
    }

    fn has_queue(&self, queue: QueueId) -> Result<(), String> {
        declared("queue", queue.index(), self.queues.len())
    }

    fn has_text(&self, text: TextId) -> Result<(), String> {
        declared("text", text.index(), self.texts.len())
    }
}

fn applies(op: &Op, kind: Option<&ObjectKind>) -> bool {
    use {ObjectKind::*, Op::*};
    let counts = matches!(kind, Some(Semaphore { .. } | CircularBuffer { .. }));
    let phases = matches!(kind, Some(PhaseBarrier { .. }));
    let flag = matches!(kind, Some(Flag { .. }));
    match op {
        Arrive { .. } | Await | Meet { .. } => matches!(kind, Some(Barrier { .. })),
        Init { .. } => counts || phases,
        Invalidate | Signal { .. } | Transfer { .. } | WaitPhase { .. } => phases,
        Post { .. } | Get { .. } | Wait { until: Until::Room(_), .. } => counts,
        Wait { .. } => counts || flag,
        Send | Receive => matches!(kind, Some(Mailbox { .. })),
        Lock | Unlock => matches!(kind, Some(Mutex)),
        Store { .. } | Update { .. } => flag,
        Drain { .. } | SyncLanes | Fence | ProxyFence | TouchRegister { .. } | Diverge { .. } => {
            kind.is_none()
        }
        Converge | Exchange { .. } => kind.is_none(),
        WriteBack | Settle { .. } | InvalidateCache => kind.is_none(),
        Overrun { .. } | ReadUnwritten { .. } | CannotStart { .. } => kind.is_none(),
        Misuse { .. } | Request { .. } => kind.is_none(),
        Tally { .. } => kind.is_some(),
        Exit | Unknown { .. } | Lost { .. } => kind.is_none(),
    }
}

fn noun(kind: &ObjectKind) -> &'static str {
    match kind {
        ObjectKind::Barrier { .. } => "a barrier",
        ObjectKind::PhaseBarrier { .. } => "a phase barrier",
        ObjectKind::Semaphore { .. } => "a semaphore",
        ObjectKind::CircularBuffer { .. } => "a circular buffer",
        ObjectKind::Mailbox { .. } => "a mailbox",
        ObjectKind::Mutex => "a mutex",
        ObjectKind::Flag { .. } => "a flag",
    }
}
