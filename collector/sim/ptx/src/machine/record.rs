//! The trace's tables, and the helpers through which steps write events and accesses.

use std::ops::Range;

use smallvec::SmallVec;
use trace_formats::limits;
use trace_formats::{
    Access, AccessId, AccessKind, Activity, Agent, Event, Group, Lanes, Memory, MemoryId,
};
use trace_formats::{Object, ObjectId, ObjectKind, Op as Record, QueueId, SiteId, Span, Timing};
use trace_sim::{ones, relative_footprint};

use super::warp::Warp;
use super::{At, Machine, queues};
use crate::Kernel;
use crate::arithmetic::LANES;
pub(super) use crate::footprint::Manner;
use crate::footprint::{Issuer, Touches};
use crate::layout::tensor_memory;
use crate::program::Queue;

/// A group whose memories are each CTA's shared memory, and then, if used, each one's tensor
/// memory.
pub(super) fn group(kernel: &Kernel, index: u64, warps: &[Warp]) -> Group {
    let ranks = warps.last().map_or(1, |warp| warp.cta + 1);
    let [x, y, z] = kernel.launch.group_position(index);
    let mut group =
        Group::new(format!("{} ({x}, {y}, {z})", if ranks > 1 { "cluster" } else { "CTA" }));
    for warp in warps {
        let mut agent =
            Agent::new(of_cta(format!("warp {}", warp.number), warp.cta, ranks), LANES as u32);
        agent.independent_lanes = true;
        agent.domain = warp.cta as u32;
        group.add_agent(agent);
    }
    let tensor =
        kernel.program.facts.has_tensor_memory.then_some(("tensor memory", tensor_memory::BYTES));
    for (name, bytes) in
        std::iter::once(("shared memory", kernel.program.dynamic_shared.end)).chain(tensor)
    {
        for cta in 0..ranks {
            let mut memory = Memory::new(of_cta(name.into(), cta, ranks), bytes);
            memory.owner = Some(cta as u32);
            group.add_memory(memory);
        }
    }
    group.queues.extend(queues::table());
    group
}

fn of_cta(name: String, cta: usize, ranks: usize) -> String {
    if ranks > 1 { format!("{name} of CTA {cta}") } else { name }
}

pub(super) fn shared_memory(cta: usize) -> MemoryId {
    MemoryId(cta as u32)
}

pub(super) fn queue_id(queue: Queue) -> QueueId {
    QueueId(queue as u32)
}

impl Machine<'_> {
    pub(super) fn tensor_memory(&self, cta: usize) -> MemoryId {
        MemoryId((self.ctas.len() + cta) as u32)
    }

    #[inline]
    pub(super) fn site(&mut self, at: At) -> SiteId {
        self.recorder.site(at.step.place, || self.kernel.site(at.step.place))
    }

    /// A new object that goes away with its CTA.
    pub(super) fn add_object(&mut self, name: String, cta: usize, kind: ObjectKind) -> ObjectId {
        let mut object = Object::new(of_cta(name, cta, self.ctas.len()), kind);
        object.owner = Some(cta as u32);
        self.recorder.writer.add_object(object)
    }

    /// An event of the lanes that are running a step.
    #[inline]
    pub(super) fn event(&mut self, at: At, op: Record) -> Event {
        let mut event = Event::new(self.site(at), op);
        if !(at.lanes | self.warps[at.warp].absent) != 0 {
            event.lanes = Lanes(at.lanes.into());
        }
        event
    }

    #[inline]
    pub(super) fn event_on(&mut self, at: At, object: ObjectId, op: Record) -> Event {
        let mut event = self.event(at, op);
        event.object = Some(object);
        event
    }

    #[inline]
    pub(super) fn record(&mut self, at: At, event: &Event) {
        self.recorder.writer.event(at.agent(), event);
    }

    #[inline]
    pub(super) fn record_op(&mut self, at: At, op: Record) {
        let event = self.event(at, op);
        self.record(at, &event);
    }

    /// Records an event with its object's next ticket.
    #[inline]
    pub(super) fn record_in_order(&mut self, at: At, event: &Event) {
        self.recorder.writer.event_in_order(at.agent(), event);
    }

    /// Lets a warp's clock wait until cycle `until`.
    #[inline]
    pub(super) fn spend(&mut self, warp: usize, site: SiteId, activity: Activity, until: u64) {
        let timing = self.warps[warp].clock.wait(site, activity, until);
        self.time(timing);
    }

    /// Notes a signal that takes effect at cycle `due`, and does not hold its warp up.
    #[inline]
    pub(super) fn time_signal(&mut self, at: At, site: SiteId, object: ObjectId, due: u64) {
        let now = self.warps[at.warp].clock.now();
        self.time(Timing::new(
            at.agent(),
            site,
            Activity::Signal(object),
            now,
            Some(due.saturating_sub(now)),
        ));
    }

    #[inline]
    pub(super) fn time(&mut self, timing: Timing) {
        if self.run.timings {
            self.recorder.writer.timing(timing);
        }
    }

    /// The id of an access by the running lanes. With the step, `key` must decide it.
    #[inline]
    pub(super) fn define(
        &mut self,
        at: At,
        memory: MemoryId,
        manner: Manner,
        key: &[u32],
        spans: impl FnOnce() -> Vec<Span>,
    ) -> AccessId {
        let site = self.site(at);
        let mut whole_key: SmallVec<[u32; LANES + 4]> = SmallVec::new();
        whole_key.extend_from_slice(&[
            at.pc as u32,
            at.lanes,
            memory.0 << 1 | u32::from(manner.kind == AccessKind::Write),
        ]);
        whole_key.extend_from_slice(key);
        self.recorder.intern(at.agent(), &whole_key, || {
            let (base, footprint) = relative_footprint(&spans());
            let mut access = Access::new(site, manner.kind, memory, base, footprint);
            access.lanes = Lanes(at.lanes.into());
            access.strength = manner.strength;
            access.queue = manner.queue.map(queue_id);
            access.async_proxy = manner.async_proxy;
            access.collective = manner.collective;
            access
        })
    }

    /// The id of an access to `ranges` by each running lane, or by all of them as one.
    pub(super) fn define_ranges(
        &mut self,
        at: At,
        memory: MemoryId,
        manner: Manner,
        key: &[u32],
        ranges: impl FnOnce() -> Vec<Range<u32>>,
    ) -> AccessId {
        let lanes = if manner.collective { 1 << at.first_lane() } else { at.lanes };
        let spans = |range: Range<u32>| {
            let bytes = (range.len() as u32).clamp(1, limits::MEMORY_BYTES);
            ones(lanes).map(move |lane| Span::new(lane as u8, range.start, bytes))
        };
        self.define(at, memory, manner, key, || ranges().into_iter().flat_map(spans).collect())
    }

    /// Records an access that was just defined.
    #[inline]
    pub(super) fn access(&mut self, at: At, manner: Manner, id: AccessId) {
        self.count_access(at, manner);
        self.recorder.writer.access(at.agent(), id);
    }

    #[inline]
    pub(super) fn count_access(&mut self, at: At, manner: Manner) {
        if let Some(queue) = manner.queue {
            self.warps[at.warp].queues[queue as usize].accesses += 1;
        }
    }

    pub(super) fn access_ranges(
        &mut self,
        at: At,
        memory: MemoryId,
        manner: Manner,
        key: &[u32],
        ranges: impl FnOnce() -> Vec<Range<u32>>,
    ) {
        let id = self.define_ranges(at, memory, manner, key, ranges);
        self.access(at, manner, id);
    }

    pub(super) fn issuer(&self, at: At) -> Issuer {
        Issuer {
            warp: self.warps[at.warp].number,
            cta: self.warps[at.warp].cta,
            ctas: self.ctas.len(),
        }
    }

    pub(super) fn record_touches(&mut self, at: At, touches: Touches) {
        for touch in touches {
            let in_cells = touch.area.is_tensor_memory();
            let memory =
                if in_cells { self.tensor_memory(touch.cta) } else { shared_memory(touch.cta) };
            let mut key = [touch.operand; 8];
            key[1..].copy_from_slice(&touch.area.key());
            self.access_ranges(at, memory, touch.manner, &key, || touch.area.ranges());
        }
    }

    /// Records an access to one run of bytes.
    pub(super) fn access_run(
        &mut self,
        at: At,
        memory: MemoryId,
        manner: Manner,
        start: u32,
        bytes: u32,
    ) {
        let id = self.define_run(at, memory, manner, start, bytes);
        self.access(at, manner, id);
    }

    pub(super) fn define_run(
        &mut self,
        at: At,
        memory: MemoryId,
        manner: Manner,
        start: u32,
        bytes: u32,
    ) -> AccessId {
        let run = start..start.saturating_add(bytes);
        self.define_ranges(at, memory, manner, &[start, bytes], || vec![run])
    }
}
