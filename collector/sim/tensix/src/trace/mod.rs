//! Writes what the machine does as events, and keeps each agent's modelled time.
//!
//! Invariant: an object's events get their tickets in the order in which they took effect. Time
//! follows the edges that are recorded here, and decides nothing but who runs next under the fair
//! schedule.

mod names;
mod sites;
mod stream;

use std::io;

pub use names::{Key, Path};
use rustc_hash::FxHashMap;
pub use sites::{Code, Place, Sites};
pub use stream::Serial;
use stream::{Record, Stream};
use trace_formats::{
    Access, AccessKind, Activity, AgentId, Digest, Event, Footprint, GroupWriter, MemoryId,
};
use trace_formats::{
    Object, ObjectId, ObjectKind, Op, Order, QueueId, Scope, Site, SiteId, Strength, Timing,
};
use trace_formats::{Until, limits};

use crate::arch::{CoreId, Xy};

/// An agent at an instruction.
#[derive(Clone, Copy, Debug)]
pub struct Actor {
    pub agent: AgentId,
    /// `None` for the host.
    pub place: Option<Place>,
    /// What reports call the instruction.
    pub what: &'static str,
}

impl Actor {
    pub fn doing(self, what: &'static str) -> Self {
        Self { what, ..self }
    }

    pub fn in_kernel(self) -> bool {
        self.place.is_some_and(|place| place.in_kernel)
    }
}

/// A run of bytes that an instruction reads or writes.
#[derive(Clone, Copy, Debug)]
pub struct Touch {
    pub kind: AccessKind,
    pub memory: MemoryId,
    pub address: u32,
    pub bytes: u32,
    /// Without one it is complete at once.
    pub path: Option<Path>,
    pub atomic: bool,
    pub digest: Digest,
}

impl Touch {
    pub fn new(kind: AccessKind, memory: MemoryId, address: u32, bytes: u32) -> Self {
        Self { kind, memory, address, bytes, path: None, atomic: false, digest: None }
    }

    pub fn on(self, path: Path) -> Self {
        Self { path: Some(path), ..self }
    }
}

#[derive(Default)]
struct AgentState {
    stream: Stream,
    /// How many records it has made.
    records: u64,
    cycle: u64,
    /// The site of its first record in a kernel, with the cycles of that and of the last.
    in_kernel: Option<(SiteId, u64, u64)>,
    paths: FxHashMap<Path, PathState>,
    /// The version of each flag that it has acquired or written.
    seen: FxHashMap<ObjectId, u64>,
}

#[derive(Clone, Copy, Default)]
struct PathState {
    newest: Serial,
    /// The newest that has a recorded access.
    newest_access: Serial,
    drained: Serial,
    busy_until: u64,
    finishes: u64,
}

#[derive(Default)]
struct ObjectState {
    timed: bool,
    tickets: u32,
    /// How many signals it has had.
    version: u64,
    /// The cycles of the last signal that added to it, and of the last that took from it.
    changed: [u64; 2],
}

pub struct Tracer<'a> {
    writer: GroupWriter<'a>,
    pub sites: Sites<'a>,
    site_ids: FxHashMap<(Option<Place>, &'static str), SiteId>,
    /// The copies of an unrolled loop are one site, so that its flaw is one finding.
    distinct_sites: FxHashMap<(Option<CoreId>, Site), SiteId>,
    object_ids: FxHashMap<(Xy, Key), ObjectId>,
    queue_ids: FxHashMap<Path, QueueId>,
    footprints: FxHashMap<u32, Footprint>,
    agents: Vec<AgentState>,
    objects: Vec<ObjectState>,
    timings: bool,
    /// The serial of the newest work.
    pub serial: Serial,
    /// How many events on objects there have been. A turn ends at one.
    pub events: u64,
}

impl<'a> Tracer<'a> {
    pub fn new(writer: GroupWriter<'a>, sites: Sites<'a>, timings: bool) -> Self {
        let agents = writer.group().agents.iter().map(|_| AgentState::default()).collect();
        Self {
            writer,
            sites,
            site_ids: FxHashMap::default(),
            distinct_sites: FxHashMap::default(),
            object_ids: FxHashMap::default(),
            queue_ids: FxHashMap::default(),
            footprints: FxHashMap::default(),
            agents,
            objects: Vec::new(),
            timings,
            serial: 0,
            events: 0,
        }
    }

    #[inline]
    pub fn cycle(&self, agent: AgentId) -> u64 {
        self.agents[agent.index()].cycle
    }

    #[inline]
    pub fn spend(&mut self, agent: AgentId, cycles: u64) {
        self.agents[agent.index()].cycle += cycles;
    }

    /// Moves an agent's time on to `cycle`, if it is earlier.
    pub fn reach(&mut self, agent: AgentId, cycle: u64) {
        self.spend(agent, cycle.saturating_sub(self.cycle(agent)));
    }

    /// A count that changes whenever the agent has something new to publish.
    pub fn progress(&self, agent: AgentId) -> u64 {
        self.agents[agent.index()].records
    }

    pub fn has_failed(&self) -> bool {
        self.writer.has_failed()
    }

    pub fn find(&self, tile: Xy, key: Key) -> Option<ObjectId> {
        self.object_ids.get(&(tile, key)).copied()
    }

    pub fn declare(&mut self, tile: Xy, key: Key, name: String, kind: ObjectKind) -> ObjectId {
        let id = self.writer.add_object(Object::new(name, kind));
        self.objects.push(ObjectState { timed: key.is_timed(), ..ObjectState::default() });
        self.object_ids.insert((tile, key), id);
        id
    }

    fn site(&mut self, who: Actor) -> SiteId {
        let site = *self.site_ids.entry((who.place, who.what)).or_insert_with(|| {
            let site = who
                .place
                .map_or_else(|| Site::new(who.what), |place| self.sites.site(place, who.what));
            let core = who.place.map(|place| self.sites.core(place));
            *self
                .distinct_sites
                .entry((core, site))
                .or_insert_with_key(|(_, site)| self.writer.add_site(site.clone()))
        });
        if who.in_kernel() {
            let agent = &mut self.agents[who.agent.index()];
            agent.in_kernel.get_or_insert((site, agent.cycle, 0)).2 = agent.cycle;
        }
        site
    }

    fn queue(&mut self, path: Path) -> QueueId {
        *self.queue_ids.entry(path).or_insert_with(|| self.writer.add_queue(path.queue()))
    }

    fn path(&mut self, agent: AgentId, path: Path) -> &mut PathState {
        self.agents[agent.index()].paths.entry(path).or_default()
    }

    fn record(&mut self, agent: AgentId, record: Record) {
        let state = &mut self.agents[agent.index()];
        state.records += 1;
        state.stream.push(agent, record, &mut self.writer);
    }

    fn record_in_order(&mut self, agent: AgentId, object: ObjectId, event: Event) {
        let tickets = &mut self.objects[object.index()].tickets;
        let ticket = std::mem::replace(tickets, tickets.wrapping_add(1));
        self.events += 1;
        self.record(agent, Record::Event(event, Some(ticket)));
    }

    fn timing(&mut self, who: Actor, activity: Activity, begin: u64, cycles: Option<u64>) {
        if self.timings && who.in_kernel() {
            let site = self.site(who);
            self.writer.timing(Timing::new(who.agent, site, activity, begin, cycles));
        }
    }

    /// Lets time pass until `cycle`, as a stall.
    fn stall(&mut self, who: Actor, activity: Activity, cycle: u64) {
        let begin = self.cycle(who.agent);
        self.reach(who.agent, cycle);
        self.timing(who, activity, begin, Some(cycle.saturating_sub(begin)));
    }

    /// Records an operation that does not block. With a path, it travels behind that path's work.
    pub fn signal(&mut self, who: Actor, object: ObjectId, op: Op, behind: Option<Path>) {
        let mut event = Event::on(object, self.site(who), op);
        event.order = Order::Release;
        event.carries = behind.map(|path| self.queue(path));
        self.record_in_order(who.agent, object, event);
        let begin = self.cycle(who.agent);
        let end = behind.map_or(0, |path| self.path(who.agent, path).finishes).max(begin);
        let state = &mut self.objects[object.index()];
        state.version += 1;
        state.changed[usize::from(matches!(op, Op::Get { .. }))] = end;
        if state.timed {
            self.timing(who, Activity::Signal(object), begin, Some(end - begin));
        }
    }

    /// Records a wait that has returned.
    pub fn wait(&mut self, who: Actor, object: ObjectId, op: Op) {
        let ObjectState { timed, version, changed: [added, taken], .. } =
            self.objects[object.index()];
        let end = match op {
            Op::Wait { until: Until::Room(_), .. } => taken,
            Op::Wait { until: Until::AtLeast(_), .. } => added,
            _ => added.max(taken),
        };
        if timed {
            self.stall(who, Activity::Wait(object), end);
        } else if op != Op::Receive {
            self.reach(who.agent, end);
        }
        self.agents[who.agent.index()].seen.insert(object, version);
        let event = Event::on(object, self.site(who), op);
        self.record_in_order(who.agent, object, event);
    }

    /// Whether the object has had a signal since the agent last waited on it.
    pub fn has_news(&self, agent: AgentId, object: ObjectId) -> bool {
        self.agents[agent.index()].seen.get(&object).copied().unwrap_or(0) != self.version(object)
    }

    fn version(&self, object: ObjectId) -> u64 {
        self.objects[object.index()].version
    }

    /// Starts an edge through a flag that counts its own stores.
    pub fn release(&mut self, who: Actor, flag: ObjectId, behind: Option<Path>) {
        let version = self.version(flag) + 1;
        self.signal(who, flag, Op::Store { value: Some(version) }, behind);
        if behind.is_none() {
            self.agents[who.agent.index()].seen.insert(flag, version);
        }
    }

    /// Ends such an edge, unless the agent already has it.
    pub fn acquire(&mut self, who: Actor, flag: ObjectId) {
        if self.has_news(who.agent, flag) {
            self.wait(who, flag, Op::Wait { until: Until::Any, seen: Some(self.version(flag)) });
        }
    }

    /// Records a wait that never returned. With no operation, it is for the next store to a flag.
    pub fn stuck(&mut self, who: Actor, object: ObjectId, op: Option<Op>) {
        let version = self.version(object);
        let op = op.unwrap_or(Op::Wait { until: Until::Not(version), seen: Some(version) });
        let mut event = Event::on(object, self.site(who), op);
        event.returned = false;
        self.record(who.agent, Record::Event(event, None));
        if self.objects[object.index()].timed {
            self.timing(who, Activity::Wait(object), self.cycle(who.agent), None);
        }
    }

    pub fn exit(&mut self, who: Actor) {
        let event = Event::new(self.site(who), Op::Exit);
        self.record(who.agent, Record::Event(event, None));
    }

    pub fn lose(&mut self, who: Actor, reason: &str) {
        let event =
            Event::new(self.site(who), Op::Unknown { reason: self.writer.add_text(reason) });
        self.record(who.agent, Record::Event(event, None));
    }

    /// Starts work that keeps a path busy for `cycles`, and whose result comes `latency` later.
    pub fn start(&mut self, agent: AgentId, path: Path, cycles: u64, latency: u64) -> Serial {
        self.serial += 1;
        let serial = self.serial;
        let now = self.cycle(agent);
        let state = self.path(agent, path);
        state.busy_until = state.busy_until.max(now) + cycles;
        state.newest = serial;
        state.finishes = state.busy_until + latency;
        serial
    }

    /// Whether one of the agent's accesses on a path has not been waited for.
    pub fn is_busy(&mut self, agent: AgentId, path: Path) -> bool {
        let state = self.path(agent, path);
        state.newest_access > state.drained
    }

    /// Records that the agent has waited for its work on a path, up to and including `through`.
    pub fn drain(&mut self, who: Actor, path: Path, through: Serial) {
        let state = self.path(who.agent, path);
        let through = through.min(state.newest);
        let end = state.finishes;
        if through > state.drained {
            state.drained = through;
            let site = self.site(who);
            let queue = self.queue(path);
            self.record(who.agent, Record::Drain { site, queue, through });
            self.stall(who, Activity::Drain(queue), end);
        }
    }

    fn describe(&mut self, who: Actor, touch: Touch) -> Access {
        let bytes = touch.bytes.clamp(1, limits::MEMORY_BYTES);
        let footprint =
            self.footprints.entry(bytes).or_insert_with(|| Footprint::range(0, bytes)).clone();
        let mut access =
            Access::new(self.site(who), touch.kind, touch.memory, touch.address, footprint);
        access.queue = touch.path.map(|path| self.queue(path));
        access.strength =
            if touch.atomic { Strength::Atomic(Scope::Group) } else { Strength::Plain };
        access
    }

    /// Records an access. On a path, it belongs to the work that was started last.
    pub fn access(&mut self, who: Actor, touch: Touch) {
        let access = self.describe(who, touch);
        let serial = touch.path.map_or(0, |path| {
            let state = self.path(who.agent, path);
            state.newest_access = state.newest;
            state.newest
        });
        self.record(who.agent, Record::Access { access, serial, digest: touch.digest });
    }

    /// Keeps a place for accesses of the work that was started last on a path.
    pub fn keep_slot(&mut self, agent: AgentId, path: Path) {
        let queue = self.queue(path);
        let serial = self.path(agent, path).newest;
        self.record(agent, Record::Slot { queue, serial, accesses: Vec::new() });
    }

    /// Records an access of earlier work, in the place that was kept for it.
    pub fn fill_slot(&mut self, who: Actor, work: Serial, touch: Touch) {
        let access = self.describe(who, touch);
        self.agents[who.agent.index()].stream.fill(work, access);
    }

    pub fn finish(mut self) -> io::Result<()> {
        for (agent, state) in (0..).map(AgentId).zip(&mut self.agents) {
            state.stream.flush(agent, &mut self.writer);
            if let Some((site, first, last)) = state.in_kernel.filter(|_| self.timings) {
                self.writer.timing(Timing::new(
                    agent,
                    site,
                    Activity::Run,
                    first,
                    Some(last - first),
                ));
            }
        }
        self.writer.finish()
    }
}
