//! Writes what the machine does as events, and keeps each agent's modelled time.
//!
//! Invariant: an object's events get their tickets in the order in which they took effect. Time
//! follows the edges that are recorded here, and decides nothing but who runs next under the fair
//! schedule.
//!
//! The device's `Recorder` is not used. Its caches serve numbered instructions and accesses of many
//! lanes that are written at once. Here a site depends on its callers, an access is one run of
//! bytes, and records wait in a [`Backlog`].

mod accesses;
mod backlog;
mod names;
mod sites;

use std::io;

use rustc_hash::FxHashMap;
use trace_device::timing::Clock;
use trace_formats::{Activity, AgentId, Event, Footprint, GroupWriter, Misused, Object, ObjectId};
use trace_formats::{ObjectKind, Op, Order, Promise, QueueId, Site, SiteId, Timing, Until};

use self::accesses::QueueState;
pub use self::accesses::{RangeAccess, footprint_of};
pub use self::backlog::Sequence;
use self::backlog::{Backlog, Record};
pub use self::names::{SyncObject, TileName, WorkQueue};
pub use self::sites::{Code, Location, Sites};
use crate::arch::{CoreId, MAILBOX_WORDS};
use crate::coverage::Coverage;

/// An agent at an instruction.
#[derive(Clone, Copy, Debug)]
pub struct Issuer {
    pub agent: AgentId,
    /// `None` for the host.
    pub location: Option<Location>,
    /// What reports call the instruction.
    pub label: &'static str,
}

impl Issuer {
    pub fn labelled(self, label: &'static str) -> Self {
        Self { label, ..self }
    }

    pub fn in_kernel(self) -> bool {
        self.location.is_some_and(|location| location.in_kernel)
    }
}

struct AgentState {
    backlog: Backlog,
    record_count: u64,
    wait_count: u64,
    clock: Clock,
    kernel_time: Option<KernelTime>,
    queues: FxHashMap<WorkQueue, QueueState>,
    /// For each object that it has waited on or released, how many signals that had had by then.
    seen_signals: FxHashMap<ObjectId, u64>,
}

/// The cycles from an agent's first record in a kernel to its last.
struct KernelTime {
    first_site: SiteId,
    begin: u64,
    end: u64,
}

#[derive(Default)]
struct ObjectState {
    is_timed: bool,
    next_ticket: u32,
    signals: u64,
    /// The cycle of the last signal that added to it.
    added_at: u64,
    /// The cycle of the last signal that took from it.
    taken_at: u64,
}

pub struct Tracer<'a> {
    writer: GroupWriter<'a>,
    pub sites: Sites<'a>,
    site_ids: FxHashMap<(Option<Location>, &'static str), SiteId>,
    /// The copies of an unrolled loop are one site, so that its flaw is one finding.
    distinct_sites: FxHashMap<(Option<CoreId>, Site), SiteId>,
    object_ids: FxHashMap<(TileName, SyncObject), ObjectId>,
    queue_ids: FxHashMap<WorkQueue, QueueId>,
    footprints: FxHashMap<u32, Footprint>,
    agents: Vec<AgentState>,
    objects: Vec<ObjectState>,
    pub records_timings: bool,
    /// Kept only in a dry run.
    pub coverage: Option<Coverage>,
    /// What the manual promises of the drains and signals that are recorded now.
    promise: Promise,
    /// That of the newest work.
    pub sequence: Sequence,
    /// How many events on objects there have been. A turn ends at one.
    pub sync_events: u64,
}

impl<'a> Tracer<'a> {
    pub fn new(writer: GroupWriter<'a>, sites: Sites<'a>) -> Self {
        let new_agent = |index| AgentState {
            backlog: Backlog::default(),
            record_count: 0,
            wait_count: 0,
            clock: Clock::new(AgentId(index)),
            kernel_time: None,
            queues: FxHashMap::default(),
            seen_signals: FxHashMap::default(),
        };
        Self {
            agents: (0..writer.group().agents.len() as u32).map(new_agent).collect(),
            writer,
            sites,
            site_ids: FxHashMap::default(),
            distinct_sites: FxHashMap::default(),
            object_ids: FxHashMap::default(),
            queue_ids: FxHashMap::default(),
            footprints: FxHashMap::default(),
            objects: Vec::new(),
            records_timings: false,
            coverage: None,
            promise: Promise::All,
            sequence: 0,
            sync_events: 0,
        }
    }

    #[inline]
    pub fn cycle(&self, agent: AgentId) -> u64 {
        self.agents[agent.index()].clock.now()
    }

    #[inline]
    pub fn spend(&mut self, agent: AgentId, cycles: u64) {
        self.agents[agent.index()].clock.advance(cycles);
    }

    /// Moves an agent's time on to `cycle`, if it is earlier.
    pub fn advance_to(&mut self, agent: AgentId, cycle: u64) {
        self.spend(agent, cycle.saturating_sub(self.cycle(agent)));
    }

    /// It grows whenever the agent has something new to publish.
    pub fn record_count(&self, agent: AgentId) -> u64 {
        self.agents[agent.index()].record_count
    }

    /// It grows whenever the agent may have learnt of another's progress.
    pub fn wait_count(&self, agent: AgentId) -> u64 {
        self.agents[agent.index()].wait_count
    }

    /// Marks the drains and signals of `record` as order that devices give, and the manual does not
    /// promise.
    pub fn unpromised(&mut self, record: impl FnOnce(&mut Self)) {
        self.promise = Promise::Nothing;
        record(self);
        self.promise = Promise::All;
    }

    /// Notes that a synchronising instruction has run.
    pub fn cover(&mut self, location: Location) {
        if let Some(coverage) = &mut self.coverage {
            coverage.reach(self.sites.code_at(location), location.pc);
        }
    }

    pub fn has_failed(&self) -> bool {
        self.writer.has_failed()
    }

    /// The id of an object that always starts in the same state.
    pub fn object(&mut self, tile: TileName, object: SyncObject) -> ObjectId {
        use SyncObject::*;
        debug_assert!(!matches!(
            object,
            Semaphore(_) | CircularBuffer { .. } | L1Flag(_) | NocCounter { .. }
        ));
        self.object_in_state(tile, object, || match object {
            Mutex(_) => ObjectKind::Mutex,
            Mailbox { .. } => ObjectKind::Mailbox { capacity: MAILBOX_WORDS as u32 },
            // Sending never blocks: a full FIFO orders nothing that kernels may rely on.
            InstructionFifo(_) | CoreStores(_) => ObjectKind::Mailbox { capacity: 1 << 16 },
            _ => ObjectKind::Flag { value: Some(0) },
        })
    }

    /// The id of an object. The first call declares it with its present `state`, so that must come
    /// before any change.
    pub fn object_in_state(
        &mut self,
        tile: TileName,
        object: SyncObject,
        state: impl FnOnce() -> ObjectKind,
    ) -> ObjectId {
        *self.object_ids.entry((tile, object)).or_insert_with(|| {
            let id = self.writer.add_object(Object::new(object.name_on(tile), state()));
            debug_assert_eq!(id.index(), self.objects.len());
            self.objects.push(ObjectState { is_timed: object.is_timed(), ..Default::default() });
            id
        })
    }

    fn site_id(&mut self, who: Issuer) -> SiteId {
        *self.site_ids.entry((who.location, who.label)).or_insert_with(|| {
            let site = match who.location {
                Some(location) => self.sites.site(location, who.label),
                None => Site::new(who.label),
            };
            let core = who.location.map(|location| self.sites.code_at(location).core);
            let distinct = self.distinct_sites.entry((core, site));
            *distinct.or_insert_with_key(|(_, site)| self.writer.add_site(site.clone()))
        })
    }

    /// The site of a record that the agent makes now.
    fn visit(&mut self, who: Issuer) -> SiteId {
        let site = self.site_id(who);
        if who.in_kernel() {
            let agent = &mut self.agents[who.agent.index()];
            let now = agent.clock.now();
            let first = KernelTime { first_site: site, begin: now, end: now };
            agent.kernel_time.get_or_insert(first).end = now;
        }
        site
    }

    fn queue_id(&mut self, queue: WorkQueue) -> QueueId {
        *self.queue_ids.entry(queue).or_insert_with(|| self.writer.add_queue(queue.describe()))
    }

    fn queue_state(&mut self, agent: AgentId, queue: WorkQueue) -> &mut QueueState {
        self.agents[agent.index()].queues.entry(queue).or_default()
    }

    fn record(&mut self, agent: AgentId, record: Record) {
        let state = &mut self.agents[agent.index()];
        state.record_count += 1;
        state.backlog.push(agent, record, &mut self.writer);
    }

    fn record_with_ticket(&mut self, agent: AgentId, object: ObjectId, event: Event) {
        debug_assert!(event.returned, "only what has taken effect gets a ticket");
        let state = &mut self.objects[object.index()];
        let ticket = state.next_ticket;
        state.next_ticket = ticket.wrapping_add(1);
        self.sync_events += 1;
        self.record(agent, Record::Event(event, Some(ticket)));
    }

    /// The firmware's time is not the kernel's to improve, so it is left out.
    fn is_timed(&self, who: Issuer) -> bool {
        self.records_timings && who.in_kernel()
    }

    /// Lets time pass until `cycle`, as a stall.
    fn stall(&mut self, who: Issuer, activity: Activity, cycle: u64) {
        if !self.is_timed(who) {
            return self.advance_to(who.agent, cycle);
        }
        let site = self.site_id(who);
        let timing = self.agents[who.agent.index()].clock.wait(site, activity, cycle);
        self.visit(who);
        self.writer.timing(timing);
    }

    /// Records an operation that does not block. With a queue, it travels behind that queue's work.
    pub fn signal(&mut self, who: Issuer, object: ObjectId, op: Op, behind: Option<WorkQueue>) {
        let site = self.visit(who);
        let mut event = Event::on(object, site, op);
        event.order = Order::Release;
        event.promise = self.promise;
        event.carries = behind.map(|queue| self.queue_id(queue));
        self.record_with_ticket(who.agent, object, event);
        let begin = self.cycle(who.agent);
        let end =
            behind.map_or(0, |queue| self.queue_state(who.agent, queue).finishes_at).max(begin);
        let state = &mut self.objects[object.index()];
        state.signals += 1;
        match op {
            Op::Get { .. } => state.taken_at = end,
            _ => state.added_at = end,
        }
        if state.is_timed && self.is_timed(who) {
            let activity = Activity::Signal(object);
            self.writer.timing(Timing::new(who.agent, site, activity, begin, Some(end - begin)));
        }
    }

    /// Records a wait that has returned.
    pub fn wait(&mut self, who: Issuer, object: ObjectId, op: Op) {
        let ObjectState { is_timed, signals, added_at, taken_at, .. } =
            self.objects[object.index()];
        let end = match op {
            Op::Wait { until: Until::Room(_), .. } => taken_at,
            Op::Wait { until: Until::AtLeast(_), .. } => added_at,
            _ => added_at.max(taken_at),
        };
        // A thread gets its time from the instruction that it receives, not from the newest one.
        if is_timed {
            self.stall(who, Activity::Wait(object), end);
        } else if op != Op::Receive {
            self.advance_to(who.agent, end);
        }
        let agent = &mut self.agents[who.agent.index()];
        agent.seen_signals.insert(object, signals);
        agent.wait_count += 1;
        let event = Event::on(object, self.visit(who), op);
        self.record_with_ticket(who.agent, object, event);
    }

    /// Whether the object has had a signal since the agent last waited on it.
    pub fn has_unseen_signal(&self, agent: AgentId, object: ObjectId) -> bool {
        let seen = self.agents[agent.index()].seen_signals.get(&object);
        seen.copied().unwrap_or(0) != self.signals(object)
    }

    fn signals(&self, object: ObjectId) -> u64 {
        self.objects[object.index()].signals
    }

    /// Starts an edge through a flag that counts its own stores.
    pub fn release(&mut self, who: Issuer, flag: ObjectId, behind: Option<WorkQueue>) {
        let stores = self.signals(flag) + 1;
        self.signal(who, flag, Op::Store { value: Some(stores) }, behind);
        // Behind a queue, the store carries work that the agent itself has not seen finish.
        if behind.is_none() {
            self.agents[who.agent.index()].seen_signals.insert(flag, stores);
        }
    }

    /// Ends such an edge, unless the agent already has it.
    pub fn acquire(&mut self, who: Issuer, flag: ObjectId) {
        if self.has_unseen_signal(who.agent, flag) {
            self.wait(who, flag, Op::Wait { until: Until::Any, seen: Some(self.signals(flag)) });
        }
    }

    /// Records a wait that never returned. With no operation, it is for the next store to a flag.
    pub fn stuck(&mut self, who: Issuer, object: ObjectId, op: Option<Op>) {
        let stores = self.signals(object);
        let op = op.unwrap_or(Op::Wait { until: Until::Not(stores), seen: Some(stores) });
        let site = self.visit(who);
        let mut event = Event::on(object, site, op);
        event.returned = false;
        self.record(who.agent, Record::Event(event, None));
        if self.objects[object.index()].is_timed && self.is_timed(who) {
            let clock = self.agents[who.agent.index()].clock;
            self.writer.timing(clock.stuck(site, Activity::Wait(object)));
        }
    }

    pub fn exit(&mut self, who: Issuer) {
        let event = Event::new(self.visit(who), Op::Exit);
        self.record(who.agent, Record::Event(event, None));
    }

    /// Records that the kernel which made a request has ended, and nothing has waited for it.
    pub fn leave_request(&mut self, who: Issuer, what: &str, remedy: &str) {
        let op = Op::Misuse {
            of: Misused::Request,
            what: self.writer.add_text(what),
            remedy: self.writer.add_text(remedy),
            related: None,
            tolerated: true,
        };
        let event = Event::new(self.site_id(who), op);
        self.record(who.agent, Record::Event(event, None));
    }

    /// Records that the agent is not followed any further.
    pub fn abandon(&mut self, who: Issuer, reason: &str) {
        let site = self.visit(who);
        let event = Event::new(site, Op::Unknown { reason: self.writer.add_text(reason) });
        self.record(who.agent, Record::Event(event, None));
    }

    pub fn finish(mut self) -> io::Result<()> {
        for (agent, state) in (0..).map(AgentId).zip(&mut self.agents) {
            state.backlog.flush(agent, &mut self.writer);
            if let Some(KernelTime { first_site, begin, end }) = state.kernel_time
                && self.records_timings
            {
                let cycles = Some(end - begin);
                self.writer.timing(Timing::new(agent, first_site, Activity::Run, begin, cycles));
            }
        }
        self.writer.finish()
    }
}
