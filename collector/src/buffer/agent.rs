//! Turns one ring's entries into one agent's stream.

use rustc_hash::FxHashMap;
use trace_formats::buffer::code::event::{ENTERING, VARIANT};
use trace_formats::buffer::code::{access as flag, kind};
use trace_formats::{
    Access, AccessId, AccessKind, Activity, Agent, AgentId, Digest, Event, Lanes, ObjectId,
};
use trace_formats::{Op, QueueId, SiteId, Timing, limits};

use super::access::{self, RecordedAccess};
use super::clock::{Clock, Reading};
use super::entry::{Decoded, Entry, Ticket, lanes};
use super::queues::Queues;
use super::tables::Tables;
use super::waits::{OpenWait, Waits};
use super::{event, instruction};

/// Each lane can hold a source and a destination for its transfer.
const MOST_HELD: usize = 2 * limits::LANES as usize;

/// An access that has been defined, as far as recording it again needs.
struct Definition {
    id: AccessId,
    queue: Option<QueueId>,
    digests: Vec<Digest>,
}

pub struct AgentReader {
    id: AgentId,
    domain: u32,
    existing: Lanes,
    is_independent: bool,
    waits: Waits,
    queues: Queues,
    /// The barrier of a meet whose arrival has been written apart from its return.
    arrived_at: Option<ObjectId>,
    /// Accesses that wait for their transfer, with their lanes.
    held: Vec<(Lanes, Access)>,
    /// By the words of their entries, for the writer's era `era`.
    definitions: FxHashMap<Vec<u32>, Definition>,
    words: Vec<u32>,
    era: u32,
    clock: Clock,
    /// The site and cycle of the agent's first event, and the cycle of its last.
    lifetime: Option<(SiteId, u64, u64)>,
    exit: Option<SiteId>,
    /// Lost records that have yet to be written.
    loss: Option<u64>,
    pub has_lost: bool,
    /// It ended in something unknown, and its later entries are passed over.
    is_abandoned: bool,
}

impl AgentReader {
    pub fn new(id: AgentId, agent: &Agent, clock_bits: u32) -> Self {
        let existing = Lanes::first(agent.lanes);
        Self {
            id,
            domain: agent.domain,
            existing,
            is_independent: agent.independent_lanes,
            waits: Waits::new(existing),
            queues: Queues::default(),
            arrived_at: None,
            held: Vec::new(),
            definitions: FxHashMap::default(),
            words: Vec::new(),
            era: 0,
            clock: Clock::new(clock_bits),
            lifetime: None,
            exit: None,
            loss: None,
            has_lost: false,
            is_abandoned: false,
        }
    }

    /// Whether no entry can add to the stream, given the lanes that the ring's head says have
    /// exited.
    pub fn has_ended(&self, exited: u32) -> bool {
        self.is_abandoned
            || self.exit.is_some() && self.waits.live & !self.exited_unseen(exited) == 0
    }

    /// The lanes whose exit may be among lost records. With nothing lost, only entries count.
    fn exited_unseen(&self, exited: u32) -> u64 {
        if self.has_lost && self.is_independent { exited.into() } else { 0 }
    }

    pub fn lose(&mut self, records: u64) {
        *self.loss.get_or_insert(0) += records;
        self.has_lost = true;
        self.waits.reset();
        self.queues = Queues::default();
        self.arrived_at = None;
        self.held.clear();
    }

    fn write_loss(&mut self, tables: &mut Tables) {
        if let Some(records) = self.loss.take().filter(|_| !self.is_abandoned) {
            let site = tables.lost_site();
            tables.writer.event(self.id, &Event::new(site, Op::Lost { records }));
        }
    }

    /// Ends the stream with the reason why it cannot be followed.
    pub fn abandon(&mut self, reason: String, site: SiteId, tables: &mut Tables) {
        let reason = tables.writer.add_text(reason);
        tables.writer.event(self.id, &Event::new(site, Op::Unknown { reason }));
        self.is_abandoned = true;
    }

    /// Reads the next entry.
    #[inline]
    pub fn read(&mut self, entry: Entry, ticket: Ticket, tables: &mut Tables) -> Decoded<()> {
        if self.is_abandoned {
            return Ok(());
        }
        self.write_loss(tables);
        entry.check_flags()?;
        if self.waits.live == 0 {
            return Err(
                "it follows the agent's exit; was the buffer cleared before the launch?".into()
            );
        }
        if entry.is_access() {
            return self.access(entry, tables);
        }
        let [site, _, low] = entry.fields(0);
        let [high, ..] = entry.fields(3);
        let reading = u64::from(high) << 32 | u64::from(low);
        let [mask, ..] = entry.fields(1);
        let lanes = lanes(if self.is_independent { mask.into() } else { 0 }, self.existing);
        let Reading { cycle: now, step_back } =
            self.clock.read(reading, lanes, &mut tables.first_cycle);
        if let Some(cycles) = step_back {
            let site = tables.site(site, entry.kind())?;
            self.time(site, Activity::ClockStep, now, Some(now + cycles), tables);
        }
        match &mut self.lifetime {
            Some((.., last)) => *last = now,
            None => self.lifetime = Some((tables.site(site, entry.kind())?, now, now)),
        }
        match entry.kind() {
            kind::START => {}
            kind::COMMIT => {
                self.waits.move_on(lanes.0);
                self.queues.commit(event::queue(entry, tables)?, lanes);
            }
            kind::UNKNOWN => {
                let site = tables.site(site, kind::UNKNOWN)?;
                self.abandon(tables.writer.group().sites[site.index()].text.clone(), site, tables);
            }
            _ => {
                let wait = OpenWait {
                    lanes: lanes.0,
                    event: event::event(entry, self.domain, tables)?,
                    begin: now,
                };
                if entry.has(ENTERING) {
                    self.enter(entry, wait, ticket, tables)?
                } else {
                    self.perform(entry, wait, ticket, tables)?
                }
            }
        }
        Ok(())
    }

    fn access(&mut self, entry: Entry, tables: &mut Tables) -> Decoded<()> {
        let active = access::active_lanes(entry, self.existing);
        self.waits.move_on(if self.is_independent { active.0 } else { u64::MAX });
        if self.era != tables.writer.era(self.id)
            || self.definitions.len() >= limits::DEFINITIONS / 16
        {
            self.era = tables.writer.era(self.id);
            self.definitions.clear();
        }
        self.words.clear();
        self.words.push(u32::from_le_bytes([entry.kind(), entry.flags(), 0, 0]));
        entry.0.iter().for_each(|[_, fields @ ..]| self.words.extend(fields));
        if let Some(definition) = self.definitions.get(&self.words) {
            definition.record(self.id, &mut self.queues, tables);
            return Ok(());
        }
        let accesses = match entry.kind() {
            kind::INSTRUCTION => instruction::accesses(entry, active, self.id, tables)?,
            _ => access::accesses(entry, active, self.domain, tables)?,
        };
        let is_alone = accesses.len() == 1;
        for RecordedAccess { access, digests } in accesses {
            tables.writer.group().validate_access(self.id, &access)?;
            if entry.has(flag::HELD) {
                self.held.push((active, access));
                continue;
            }
            let definition = Definition {
                queue: access.queue,
                id: tables.writer.define(self.id, access),
                digests,
            };
            definition.record(self.id, &mut self.queues, tables);
            if is_alone {
                self.definitions.insert(self.words.clone(), definition);
            }
        }
        if self.held.len() > MOST_HELD {
            Err("its accesses are held for no transfer".into())
        } else {
            Ok(())
        }
    }

    fn enter(
        &mut self,
        entry: Entry,
        wait: OpenWait,
        ticket: Ticket,
        tables: &mut Tables,
    ) -> Decoded<()> {
        if !wait.event.op.can_block() && !matches!(wait.event.op, Op::Drain { .. }) {
            return Err("it enters something that is no wait".into());
        }
        self.waits.move_on(wait.lanes);
        let others = self.waits.find(u64::MAX, wait.event.object);
        // An aligned barrier needs all lanes at one site, and some wait for it at another.
        if let Some(others) = others.filter(|others| others.event.site != wait.event.site)
            && matches!(wait.event.op, Op::Meet { .. } | Op::Await)
            && entry.has(VARIANT)
        {
            let diverge = Op::Diverge { absent: Lanes(others.lanes), at: others.event.site };
            self.write(Event::new(wait.event.site, diverge), wait.lanes, Ticket::None, tables);
        }
        if let (Op::Meet { expected }, Ticket::Next) = (wait.event.op, ticket) {
            self.waits.gather(wait.lanes, with_op(wait.event, Op::Arrive { expected }), ticket);
            self.write_arrivals(None, tables);
            self.arrived_at = wait.event.object;
        }
        self.waits.enter(wait);
        Ok(())
    }

    /// Writes an operation that has happened, at the cycle `step.begin`.
    fn perform(
        &mut self,
        entry: Entry,
        step: OpenWait,
        ticket: Ticket,
        tables: &mut Tables,
    ) -> Decoded<()> {
        let OpenWait { lanes, event, begin: now } = step;
        let begin = self
            .waits
            .find(lanes, event.object)
            .filter(|wait| wait.event.site == event.site)
            .map(|wait| wait.begin);
        let is_collective = matches!(event.op, Op::Meet { .. } | Op::Await | Op::SyncLanes);
        let is_reported = is_collective && self.waits.is_reported(lanes, event.object);
        self.waits.move_on(lanes);
        match event.op {
            _ if is_reported => return Ok(()),
            Op::SyncLanes => {
                let meeting = self::lanes(entry.fields(1)[1].into(), self.existing).0
                    & self.waits.live
                    | lanes;
                self.waits.report(meeting & !lanes, None);
                self.write(event, meeting, Ticket::None, tables);
            }
            Op::Meet { .. } | Op::Await => {
                let has_arrived =
                    self.arrived_at.take_if(|object| Some(*object) == event.object).is_some();
                self.write_arrivals(event.object, tables);
                self.waits.report(self.waits.live & !lanes, event.object);
                let op = if has_arrived { Op::Await } else { event.op };
                // The ticket orders the arrival, and an await has made that already.
                let ticket = if op == Op::Await { Ticket::None } else { ticket };
                self.write(with_op(event, op), u64::MAX, ticket, tables);
            }
            Op::Arrive { .. } => {
                self.waits.gather(lanes, event, ticket);
                self.write_arrivals(None, tables);
            }
            Op::Exit => {
                self.waits.live &= !lanes;
                self.exit = Some(event.site);
                self.write_arrivals(None, tables);
            }
            Op::Drain { queue, pending } if entry.kind() == kind::DRAIN_GROUPS => {
                for (lanes, pending) in self.queues.drain(queue, Lanes(lanes), pending) {
                    self.write(
                        with_op(event, Op::Drain { queue, pending }),
                        lanes.0,
                        Ticket::None,
                        tables,
                    );
                }
            }
            Op::Transfer { bytes, .. } => {
                let [write, read] = self.take_held(lanes, tables)?;
                self.write(
                    with_op(event, Op::Transfer { bytes, write, read }),
                    lanes,
                    ticket,
                    tables,
                );
            }
            _ => self.write(event, lanes, ticket, tables),
        }
        let is_signal = |activity: &Activity| matches!(activity, Activity::Signal(_));
        if let Some(activity) =
            event::activity(&event).filter(|activity| begin.is_some() || is_signal(activity))
        {
            self.time(event.site, activity, begin.unwrap_or(now), Some(now), tables);
        }
        Ok(())
    }

    /// Defines the write and the read that `lanes` have held.
    fn take_held(&mut self, lanes: u64, tables: &mut Tables) -> Decoded<[Option<AccessId>; 2]> {
        let mut ids = [None, None];
        for (_, access) in self.held.extract_if(.., |(held, _)| held.0 & lanes != 0) {
            let id = &mut ids[usize::from(access.kind == AccessKind::Read)];
            if id.replace(tables.writer.define(self.id, access)).is_some() {
                return Err("a transfer has more than one write or read".into());
            }
        }
        Ok(ids)
    }

    fn write_arrivals(&mut self, returned: Option<ObjectId>, tables: &mut Tables) {
        while let Some((event, ticket)) = self.waits.gathered(returned) {
            self.write(event, u64::MAX, ticket, tables);
        }
    }

    #[inline]
    fn write(&self, mut event: Event, lanes: u64, ticket: Ticket, tables: &mut Tables) {
        event.lanes = if self.existing.0 & !lanes == 0 { Lanes::ALL } else { Lanes(lanes) };
        if ticket == Ticket::Next {
            tables.writer.event_in_order(self.id, &event)
        } else {
            tables.writer.event(self.id, &event)
        }
    }

    fn time(
        &self,
        site: SiteId,
        activity: Activity,
        begin: u64,
        end: Option<u64>,
        tables: &mut Tables,
    ) {
        if self.clock.is_running() {
            tables.writer.timing(Timing::new(
                self.id,
                site,
                activity,
                begin,
                end.map(|end| end.saturating_sub(begin)),
            ));
        }
    }

    /// Ends the stream: with its `tallies` if it has lost records, and then its exit or its stuck
    /// waits. `settle` has the last word on each of those, and leaves out a wait by returning none.
    pub fn finish(
        mut self,
        exited: u32,
        tallies: &[(ObjectId, Op)],
        settle: impl Fn(Event, &Tables) -> Option<Event>,
        tables: &mut Tables,
    ) {
        self.write_loss(tables);
        if self.is_abandoned {
            return;
        }
        for &(object, tally) in tallies.iter().filter(|_| self.has_lost) {
            let site = tables.lost_site();
            tables.writer.event(self.id, &Event::on(object, site, tally));
        }
        let exit = self.exit.filter(|_| self.has_ended(exited));
        if let Some((site, first, last)) = self.lifetime {
            self.time(site, Activity::Run, first, exit.map(|_| last), tables);
        }
        if let Some(site) = exit {
            return tables.writer.event(self.id, &Event::new(site, Op::Exit));
        }
        self.waits.live &= !self.exited_unseen(exited);
        self.write_arrivals(None, tables);
        for OpenWait { lanes, event, begin } in self.waits.stuck() {
            event::activity(&event)
                .into_iter()
                .for_each(|activity| self.time(event.site, activity, begin, None, tables));
            let is_barrier = matches!(event.op, Op::Meet { .. } | Op::Await);
            let has_arrived = is_barrier && self.arrived_at == event.object;
            if let Some(mut event) =
                settle(if has_arrived { with_op(event, Op::Await) } else { event }, tables)
            {
                event.returned = false;
                self.write(event, if is_barrier { u64::MAX } else { lanes }, Ticket::None, tables);
            }
        }
    }
}

fn with_op(mut event: Event, op: Op) -> Event {
    event.op = op;
    event
}

impl Definition {
    #[inline]
    fn record(&self, agent: AgentId, queues: &mut Queues, tables: &mut Tables) {
        self.queue.into_iter().for_each(|queue| queues.issue(queue));
        match &self.digests[..] {
            [] => tables.writer.access(agent, self.id),
            digests => tables.writer.store(agent, self.id, digests),
        }
    }
}
