//! The trace of one cluster: its tables, its events and its modelled timings.

use std::io;

use trace_device::global::Tracking;
use trace_device::run::RunOptions;
use trace_device::{Misuse, Recorder, Request};
use trace_formats::{
    Activity, Agent, AgentId, Event, Group, Lanes, Memory, MemoryId, Object, ObjectId,
};
use trace_formats::{ObjectKind, Op as EventOp, Sink, SiteId, TextId, Timing};

use super::convergence::LastRead;
use super::shared_use::SharedUse;
use super::warp::Warp;
use super::{At, Mask};
use crate::analysis::LaunchPlan;
use crate::arithmetic::LANES;
use crate::program::{Idiom, Pc, Queue};

pub(crate) struct Trace<'k> {
    pub(super) plan: &'k LaunchPlan,
    pub recorder: Recorder<'k>,
    pub(super) has_timings: bool,
    /// Nobody reads it, so accesses by lanes only take their time and their places in queues.
    pub is_discarded: bool,
    /// With timings, for each warp, the further passes that each access takes, by its id. They are
    /// counted once, when the access is defined.
    pub(super) bank_conflicts: Vec<Vec<u32>>,
    pub(super) last_reads: Vec<LastRead>,
    /// For each CTA.
    pub(super) shared_uses: Vec<SharedUse>,
    /// For each warp, the lanes for which the block has a thread.
    threads: Vec<Mask>,
    /// For each warp, the cycles of stalls that its clock has not been told of.
    hidden_cycles: Vec<u64>,
    /// Another schedule could record other events, even if nothing races.
    pub schedule_mattered: bool,
    /// The lanes in which the running step may not run at all.
    pub doubtful_lanes: Mask,
}

fn of_cta(name: String, cta: usize, plan: &LaunchPlan) -> String {
    if plan.ctas() > 1 { format!("{name} of CTA {cta}") } else { name }
}

/// A group whose memories are each CTA's shared memory, and then, if used, each one's tensor
/// memory.
fn group(plan: &LaunchPlan, index: u64, warps: &[Warp]) -> Group {
    let [x, y, z] = plan.config.group_position(index);
    let unit = if plan.ctas() > 1 { "cluster" } else { "CTA" };
    let mut group = Group::new(format!("{unit} ({x}, {y}, {z})"));
    for warp in warps {
        let name = of_cta(format!("warp {}", warp.number), warp.cta, plan);
        let mut agent = Agent::new(name, LANES as u32);
        agent.independent_lanes = true;
        agent.domain = warp.cta as u32;
        group.add_agent(agent);
    }
    let shared = ("shared memory", plan.dynamic_shared.end);
    let tensor = plan
        .facts
        .has_tensor_memory
        .then_some(("tensor memory", plan.program.tensor_memory().bytes()));
    for (name, bytes) in std::iter::once(shared).chain(tensor) {
        for cta in 0..plan.ctas() {
            let mut memory = Memory::new(of_cta(name.into(), cta, plan), bytes);
            memory.owner = Some(cta as u32);
            group.add_memory(memory);
        }
    }
    group.queues.extend(Queue::table());
    group
}

impl<'k> Trace<'k> {
    pub(super) fn new(
        plan: &'k LaunchPlan,
        index: u64,
        warps: &[Warp],
        options: &RunOptions,
        sink: &'k mut dyn Sink,
    ) -> Self {
        let mut group = group(plan, index, warps);
        group.queues.extend((options.tracking == Tracking::Cohort).then(Queue::of_bulk_writes));
        Self {
            plan,
            recorder: Recorder::new(sink, group),
            has_timings: options.timings,
            is_discarded: options.computes_launch(),
            threads: warps.iter().map(|warp| warp.registers.live).collect(),
            bank_conflicts: vec![Vec::new(); warps.len()],
            last_reads: vec![LastRead::default(); warps.len()],
            shared_uses: vec![
                SharedUse::new(plan.dynamic_shared.end, &plan.program.reserved_shared);
                plan.ctas()
            ],
            hidden_cycles: vec![0; warps.len()],
            schedule_mattered: false,
            doubtful_lanes: 0,
        }
    }

    pub(super) fn shared_memory(&self, cta: usize) -> MemoryId {
        MemoryId(cta as u32)
    }

    pub(super) fn tensor_memory(&self, cta: usize) -> MemoryId {
        MemoryId((self.plan.ctas() + cta) as u32)
    }

    /// The site of a step's instruction, which is in the trace from then on.
    #[inline]
    pub fn site(&mut self, at: At) -> SiteId {
        let index = at.step.instruction;
        let is_in_cohort = self.is_in_cohort();
        self.recorder.site(index, || {
            let mut site = self.plan.program.listing.site(index);
            site.rounds = at.step.rounding().is_some();
            site.polls = is_in_cohort && at.step.observes();
            site.guards = at.step.idiom == Some(Idiom::Guard);
            site.passes_allocation = at.step.idiom == Some(Idiom::AllocatedAddress);
            site.aligned = at.step.is_aligned_cta_barrier();
            site
        })
    }

    pub fn site_of(&mut self, pc: Pc) -> SiteId {
        self.site(At::new(self.plan, 0, pc, 0))
    }

    /// The same lanes at another step.
    pub fn elsewhere(&self, at: At, pc: Pc) -> At<'k> {
        At::new(self.plan, at.warp, pc, at.lanes)
    }

    /// Records a misuse, unless the step may not run at all.
    #[cold]
    pub fn misuse(&mut self, at: At, misuse: Misuse) {
        if at.lanes & self.doubtful_lanes == 0 {
            let site = self.site(at);
            self.recorder.misuse(at.agent(), site, misuse);
        }
    }

    pub fn request(&mut self, at: At, request: &Request) -> Event {
        let op = self.recorder.request(request);
        self.event(at, op)
    }

    pub fn text(&mut self, text: &str) -> TextId {
        self.recorder.text(text)
    }

    /// A new object that goes away with its CTA.
    pub(super) fn add_object(&mut self, name: String, cta: usize, kind: ObjectKind) -> ObjectId {
        let mut object = Object::new(of_cta(name, cta, self.plan), kind);
        object.owner = Some(cta as u32);
        self.recorder.writer.add_object(object)
    }

    /// A new object that belongs to no one CTA.
    pub(super) fn add_cluster_object(&mut self, name: String, kind: ObjectKind) -> ObjectId {
        self.recorder.writer.add_object(Object::new(name, kind))
    }

    /// An event of the lanes that are running a step.
    #[inline]
    pub fn event(&mut self, at: At, op: EventOp) -> Event {
        let mut event = Event::new(self.site(at), op);
        let is_whole_warp = self.threads[at.warp] & !at.lanes == 0;
        if !is_whole_warp {
            event.lanes = Lanes(at.lanes.into());
        }
        event
    }

    #[inline]
    pub fn event_on(&mut self, at: At, object: ObjectId, op: EventOp) -> Event {
        let mut event = self.event(at, op);
        event.object = Some(object);
        event
    }

    #[inline]
    pub fn record(&mut self, warp: usize, event: &Event) {
        self.note_event(warp, event);
        self.recorder.writer.event(AgentId(warp as u32), event);
    }

    #[inline]
    fn note_event(&mut self, warp: usize, event: &Event) {
        if event.op.can_block() {
            self.recorder.note_wait(AgentId(warp as u32));
        }
        let is_whole_warp = event.lanes == Lanes::ALL;
        match event.op {
            EventOp::Meet { .. } | EventOp::SyncLanes if is_whole_warp => {
                self.last_reads[warp] = LastRead::Ordered;
            }
            _ if !is_whole_warp => self.record_convergence(warp),
            _ => {}
        }
    }

    #[inline]
    pub fn record_op(&mut self, at: At, op: EventOp) {
        let event = self.event(at, op);
        self.record(at.warp, &event);
    }

    /// Records an event with its object's next ticket.
    #[inline]
    pub fn record_in_order(&mut self, at: At, event: &Event) {
        self.note_event(at.warp, event);
        self.recorder.writer.event_in_order(at.agent(), event);
    }

    /// Records that the lanes of `absent` are not with those of `at`, as they must be.
    #[cold]
    pub fn record_divergence(&mut self, at: At, absent: At) {
        let op = EventOp::Diverge { absent: Lanes(absent.lanes.into()), at: self.site(absent) };
        self.record_op(at, op);
    }

    /// Records that a warp is not followed past a step.
    pub fn record_unknown(&mut self, at: At, reason: &str) {
        let site = self.site(at);
        self.recorder.unknown(at.agent(), site, reason);
    }

    #[inline]
    pub fn time(&mut self, timing: Timing) {
        if self.has_timings {
            self.recorder.writer.timing(timing);
        }
    }

    /// Lets a warp's clock wait until cycle `until`.
    #[inline]
    pub fn time_wait(&mut self, warp: &mut Warp, site: SiteId, activity: Activity, until: u64) {
        self.time(warp.clock.wait(site, activity, until));
    }

    /// Notes a signal that takes effect at cycle `due`, and does not hold its warp up.
    #[inline]
    pub fn time_signal(&mut self, warp: &Warp, at: At, object: ObjectId, due: u64) {
        let now = warp.clock.now();
        let site = self.site(at);
        let cycles = Some(due.saturating_sub(now));
        self.time(Timing::new(at.agent(), site, Activity::Signal(object), now, cycles));
    }

    /// Notes a stall that is worked out only when timings are wanted.
    pub(super) fn time_stall(&mut self, warp: &mut Warp, at: At, cycles: u64) {
        debug_assert!(self.has_timings);
        let site = self.site(at);
        self.time(Timing::new(at.agent(), site, Activity::Stall, warp.clock.now(), Some(cycles)));
        // Asking for timings must change no event, so a kernel must not see it in `%clock`.
        if self.plan.facts.reads_clock {
            self.hidden_cycles[at.warp] += cycles;
        } else {
            warp.clock.advance(cycles);
        }
    }

    /// Notes how long a warp has run. `exit` is the program's last step.
    pub fn time_run(&mut self, warp: &Warp, exit: At) {
        if self.has_timings {
            let mut clock = warp.clock;
            clock.advance(self.hidden_cycles[exit.warp]);
            let site = self.site(exit);
            self.time(clock.run(site, warp.has_exited()));
        }
    }

    pub fn has_failed(&self) -> bool {
        self.recorder.writer.has_failed()
    }

    /// Ends the group, and says whether the schedule mattered.
    pub fn finish(self) -> io::Result<bool> {
        self.recorder.finish()?;
        Ok(self.schedule_mattered)
    }
}
