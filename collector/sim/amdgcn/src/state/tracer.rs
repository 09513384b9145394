//! Writes a workgroup's trace: its LDS accesses, their completions, its events and modelled time.
//!
//! A completion is written only before something that it could order: a synchronisation, or an
//! access on the other counter. A loop's accesses then form long runs, which are fast to compare.

use std::ops::Range;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use trace_device::flow::Pc;
use trace_device::timing::bank_conflicts;
use trace_device::usage::used_spans;
use trace_device::{Recorder, StoredValue, Taint, ones, relative_footprint};
use trace_formats::{Access, AccessId, AccessKind, Activity, Agent, AgentId, Event, Group, Lanes};
use trace_formats::{Memory, MemoryId, Object, ObjectKind, Op as EventOp, Queue, Scope, Sink};
use trace_formats::{SiteId, Span, Strength};

use super::caches::Emptied;
use super::counters::Counter;
use super::flags::Flags;
use super::lds::Lds;
use super::poison::Written;
use super::value::PerLane;
use super::wave::Wave;
use super::workgroup::{FileFacts, Shape};
use crate::arch::caches::Caches;
use crate::arch::registers::RegisterRange;
use crate::arch::target::Target;
use crate::code::Listing;

/// How an instruction uses memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessMode {
    Read,
    Write,
    Atomic,
}

/// The LDS bytes of one instruction: in each lane, `bytes` bytes at its address plus each offset.
pub struct LdsAccess<'a> {
    pub mode: AccessMode,
    /// It is the first guess of a compare-and-swap, which other atomics may overtake.
    pub is_guess: bool,
    pub counter: Counter,
    pub lanes: u64,
    pub addresses: &'a PerLane,
    pub offsets: &'a [u32],
    pub bytes: u32,
    /// The lanes that use each register of a load's result. If it is empty, all use all.
    pub used: &'a [u64],
    /// Where the data of a store lies, unless it comes from memory.
    pub data: Option<StoreData>,
}

/// The registers that a store takes its data from.
#[derive(Clone, Copy)]
pub struct StoreData {
    /// For each offset.
    pub registers: [RegisterRange; 2],
    /// The half that a narrow store starts at.
    pub half: usize,
}

impl StoreData {
    pub fn value(self, wave: &Wave, lane: usize, place: usize, bytes: usize) -> StoredValue {
        let mut data = SmallVec::<[u8; 16]>::new();
        let mut taint = Taint::KNOWN;
        for register in self.registers[place].iter() {
            let unknown = wave.registers.unknown(register);
            data.extend((wave.registers.bits(register)[lane] >> (16 * self.half)).to_le_bytes());
            let own =
                if bytes < 4 { unknown.of_part(lane, self.half) } else { unknown.of_lane(lane) };
            taint = taint.join(own);
        }
        StoredValue::new(&data[..bytes], taint)
    }
}

impl LdsAccess<'_> {
    /// Each lane, with the index of each offset.
    fn places(&self) -> impl Iterator<Item = (usize, usize)> {
        ones(self.lanes).flat_map(|lane| (0..self.offsets.len()).map(move |place| (lane, place)))
    }

    /// The spans that are checked: those that are used, less the bytes of flags.
    fn checked_spans(&self, flags: &Flags) -> Vec<Span> {
        if self.used.is_empty() {
            return flags.cut_out(self.spans());
        }
        let words = self.used.len() / self.offsets.len();
        flags.cut_out(self.places().flat_map(|(lane, place)| {
            used_spans(self.span(lane, self.offsets[place]), &self.used[place * words..][..words])
        }))
    }

    #[inline]
    fn span(&self, lane: usize, offset: u32) -> Span {
        Span::new(lane as u8, self.addresses[lane].wrapping_add(offset), self.bytes)
    }

    fn spans(&self) -> impl Iterator<Item = Span> {
        ones(self.lanes)
            .flat_map(move |lane| self.offsets.iter().map(move |&offset| self.span(lane, offset)))
    }

    /// The bytes that it lies within.
    pub fn range(&self) -> Range<u32> {
        let extend = |(start, end): (u32, u32), span: Span| {
            (start.min(span.offset), end.max(span.offset.saturating_add(span.bytes)))
        };
        let (start, end) = self.spans().fold((u32::MAX, 0), extend);
        start..end
    }

    /// For each word that a lane reads, the lanes in which nothing has written it.
    fn unwritten_words(&self, written: &Written) -> Vec<u64> {
        let lanes = |offset: u32| {
            let lacks = |&lane: &usize| {
                written.lacks_all(self.span(lane, offset).offset, self.bytes.min(4))
            };
            ones(self.lanes).filter(lacks).fold(0, |all, lane| all | 1 << lane)
        };
        let words =
            |&offset: &u32| (0..self.bytes).step_by(4).map(move |at| offset.wrapping_add(at));
        self.offsets.iter().flat_map(words).map(lanes).collect()
    }

    fn bank_conflicts(&self, banks: u32) -> u32 {
        let conflicts_at = |&offset: &u32| {
            let spans: SmallVec<[Span; 64]> =
                ones(self.lanes).map(|lane| self.span(lane, offset)).collect();
            bank_conflicts(&spans, banks)
        };
        self.offsets.iter().map(conflicts_at).sum()
    }

    fn to_access(&self, site: SiteId, memory: MemoryId, flags: &Flags) -> Access {
        let (base, footprint) = relative_footprint(&self.checked_spans(flags));
        let kind = if self.mode == AccessMode::Read { AccessKind::Read } else { AccessKind::Write };
        let mut access = Access::new(site, kind, memory, base, footprint);
        access.lanes = Lanes(self.lanes);
        access.queue = Some(self.counter.queue());
        if self.mode == AccessMode::Atomic || self.is_guess {
            access.strength = Strength::Atomic(Scope::Group);
        }
        access
    }
}

/// An access that has been defined in the trace.
#[derive(Clone, Copy, Debug, Default)]
pub struct DefinedAccess {
    pub id: AccessId,
    site: SiteId,
    /// The modelled cycles that bank conflicts add to it.
    conflict_cycles: u32,
}

pub fn member_suffix(member: usize, members: usize) -> String {
    if members > 1 { format!(" of workgroup {member}") } else { String::new() }
}

/// The agents, memories, barriers and queues of a group's trace. Each workgroup's LDS and barrier
/// have its number as their id, and the cluster's barrier follows.
pub fn tables(name: String, target: &Target, caches: Caches, shape: Shape) -> Group {
    let mut tables = Group::new(name);
    for member in 0..shape.members {
        let suffix = member_suffix(member, shape.members);
        let mut lds = Memory::new(format!("LDS{suffix}"), shape.lds_bytes);
        lds.reads_zero_from = Some(target.features.lds_bytes);
        tables.add_memory(lds);
        let add = |index: usize| {
            let mut agent = Agent::new(format!("wave {index}{suffix}"), target.lanes);
            agent.domain = member as u32;
            tables.add_agent(agent)
        };
        let mut members: Vec<_> = (0..shape.waves).map(add).collect();
        members.retain(|_| shape.members > 1);
        tables.add_object(Object::new(
            format!("the workgroup barrier{suffix}"),
            ObjectKind::Barrier { members },
        ));
    }
    if shape.members > 1 {
        let count = Some(shape.members as u32);
        tables.add_object(Object::new("the cluster barrier", ObjectKind::PhaseBarrier { count }));
    }
    for &counter in Counter::of(target) {
        let (name, wait) = counter.spelling(target);
        let mut queue = Queue::new(name);
        queue.wait = Some(wait.into());
        queue.in_order =
            matches!(counter, Counter::Lds | Counter::Load | Counter::Store | Counter::Tensor);
        queue.shared = matches!(counter, Counter::Load | Counter::Store) && !caches.is_split;
        tables.add_queue(queue);
    }
    tables
}

/// The operation whose register an instruction has touched.
#[derive(Clone, Copy)]
pub struct Hazard {
    pub counter: Counter,
    /// Its number on that.
    pub number: u64,
}

/// What modelled time needs.
struct TimeModel {
    lds_banks: u32,
    /// For each wave, by [`AccessId`], the cycles that bank conflicts add.
    conflict_cycles: Vec<Vec<u32>>,
}

pub struct Tracer<'a> {
    pub recorder: Recorder<'a>,
    pub listing: &'a Listing,
    pub facts: Option<&'a FileFacts>,
    /// The LDS of the workgroup that runs.
    pub memory: MemoryId,
    /// The hazards of the current instruction, in a run that keeps a journal.
    pub hazards: Option<Vec<Hazard>>,
    /// The rules on wait states that the trace shows broken, each as a warning or not.
    pub spacing_rules: FxHashSet<(u8, bool)>,
    /// The last instruction to need bytes that nothing wrote, and in which lanes for each word.
    pub unwritten: Option<(Pc, Vec<u64>)>,
    /// Nobody reads the trace, so a read whose data moves only takes its place on its counter.
    pub is_discarded: bool,
    /// By [`MemoryId`]. Each access is looked at once, when it is defined, so a loop pays nothing.
    written: Vec<Written>,
    time_model: Option<TimeModel>,
}

impl<'a> Tracer<'a> {
    /// A tracer that records no timings.
    pub fn new(sink: &'a mut dyn Sink, tables: Group, listing: &'a Listing) -> Self {
        Self {
            unwritten: None,
            is_discarded: false,
            written: tables.memories.iter().map(|it| Written::new(it.bytes)).collect(),
            recorder: Recorder::new(sink, tables),
            listing,
            facts: None,
            memory: MemoryId(0),
            hazards: None,
            spacing_rules: FxHashSet::default(),
            time_model: None,
        }
    }

    pub fn model_time(&mut self, target: &Target) {
        let conflict_cycles = vec![Vec::new(); self.recorder.writer.group().agents.len()];
        self.time_model = Some(TimeModel { lds_banks: target.features.lds_banks, conflict_cycles });
    }

    /// The site of instruction `pc`. An instruction that has one counts as reached.
    #[inline]
    pub fn site(&mut self, pc: Pc) -> SiteId {
        self.recorder.site(pc, || {
            let mut site = self.listing.site(pc);
            if let Some(facts) = self.facts {
                site.rounds = facts.rounded_stores.contains_key(&pc);
                site.polls = facts.polls.contains(&pc);
                site.guards = facts.guards.contains(&pc);
                site.may_be_atomic = facts.has_unmarked_stores
                    && ["global_store", "flat_store"].iter().any(|it| site.text.starts_with(it));
            }
            site
        })
    }

    #[inline]
    pub fn event(&mut self, agent: AgentId, event: &Event) {
        if event.op.can_block() {
            self.recorder.note_wait(agent);
        }
        self.recorder.writer.event(agent, event);
    }

    /// Likewise for one on an object whose events are replayed in the order of the run.
    pub fn event_in_order(&mut self, agent: AgentId, event: &Event) {
        if event.op.can_block() {
            self.recorder.note_wait(agent);
        }
        self.recorder.writer.event_in_order(agent, event);
    }

    /// Makes the current instruction last until modelled cycle `until`, or for ever.
    #[inline]
    pub fn stall(&mut self, wave: &mut Wave, activity: Activity, until: Option<u64>) {
        if self.time_model.is_some() {
            let site = self.site(wave.here());
            let timing = match until {
                Some(until) => wave.clock.wait(site, activity, until),
                None => wave.clock.stuck(site, activity),
            };
            self.recorder.writer.timing(timing);
        }
    }

    /// Writes what `counter` has proved since the trace last heard of it.
    #[inline(always)]
    pub fn drain(&mut self, wave: &mut Wave, counter: Counter) {
        if let Some((proved_at, pending)) = wave.counters[counter].take_drain() {
            self.write_drain(wave.agent, proved_at, counter, pending);
        }
    }

    #[inline(never)]
    fn write_drain(&mut self, agent: AgentId, wait: Pc, counter: Counter, pending: u32) {
        let drain = Event::new(self.site(wait), EventOp::Drain { queue: counter.queue(), pending });
        self.event(agent, &drain);
    }

    /// Likewise for the other counters that LDS accesses complete on, ahead of one on `own`.
    #[inline(always)]
    pub fn drain_others(&mut self, wave: &mut Wave, own: Counter) {
        for counter in [Counter::Lds, Counter::Load] {
            if counter != own {
                self.drain(wave, counter);
            }
        }
        // Even copies on one counter may overtake each other.
        for &counter in wave.counters.asynchronous() {
            self.drain(wave, counter);
        }
    }

    /// Likewise for every counter, ahead of something from which the wave may learn of a write.
    pub fn drain_all(&mut self, wave: &mut Wave) {
        self.drain(wave, Counter::Lds);
        self.drain_others(wave, Counter::Lds);
        if self.recorder.global.is_in_cohort() {
            self.settle(wave);
            wave.caches.emptied = Emptied::default();
        }
    }

    /// Writes what the wave's waits have done for global memory since the trace last heard of it.
    #[cold]
    pub fn settle(&mut self, wave: &mut Wave) {
        let common = [Counter::Load, Counter::Scalar, Counter::Store];
        for &counter in common.iter().chain(wave.counters.asynchronous()) {
            self.drain(wave, counter);
            if let Some(wait) = wave.caches.unsettled[counter as usize].take() {
                let settle =
                    Event::new(self.site(wait), EventOp::Settle { queue: counter.queue() });
                self.event(wave.agent, &settle);
            }
        }
    }

    /// Notes that what instruction `pc` touches in global memory depends on an unknown value.
    pub fn note_unplaced(&mut self, pc: Pc, taint: Taint) {
        self.recorder.global.note_unknown(pc as u32, self.listing.instructions[pc].line, taint);
    }

    /// Defines the access of the current instruction, less the bytes of flags. It returns `None` if
    /// nothing is left. The other counter's drain must have been recorded.
    pub fn define(
        &mut self,
        wave: &Wave,
        access: &LdsAccess,
        flags: &Flags,
    ) -> Option<DefinedAccess> {
        if access.lanes == 0 {
            return None;
        }
        let site = self.site(wave.here());
        if !flags.is_empty() && flags.cut_out(access.spans()).is_empty() {
            self.note_contents(wave.here(), access);
            return None;
        }
        let lanes = [access.lanes as u32, (access.lanes >> 32) as u32];
        let mut key =
            SmallVec::<[u32; 96]>::from_slice(&[site.0, flags.count() as u32, lanes[0], lanes[1]]);
        key.extend(ones(access.lanes).map(|lane| access.addresses[lane]));
        key.extend(access.used.iter().flat_map(|&lanes| [lanes as u32, (lanes >> 32) as u32]));
        let mut is_new = false;
        let id = self.recorder.intern(wave.agent, &key, || {
            is_new = true;
            access.to_access(site, self.memory, flags)
        });
        if is_new {
            self.note_contents(wave.here(), access);
        }
        let conflict_cycles = self.time_model.as_mut().map_or(0, |model| {
            let cycles = &mut model.conflict_cycles[wave.agent.index()];
            if is_new {
                cycles.resize(cycles.len().max(id.index() + 1), 0);
                cycles[id.index()] = access.bank_conflicts(model.lds_banks);
            }
            cycles[id.index()]
        });
        Some(DefinedAccess { id, site, conflict_cycles })
    }

    /// Notes which bytes an access needs that nothing has written, and which it writes.
    fn note_contents(&mut self, pc: Pc, access: &LdsAccess) {
        let written = &mut self.written[self.memory.index()];
        if access.mode != AccessMode::Write {
            let words = access.unwritten_words(written);
            self.unwritten = words.iter().any(|&lanes| lanes != 0).then_some((pc, words));
        }
        if access.mode != AccessMode::Read {
            access.spans().for_each(|span| written.add(span));
        }
    }

    /// Whether this use of a defined access needs digests of its values.
    #[inline]
    pub fn wants_digests(&mut self, wave: &Wave, mode: AccessMode, access: DefinedAccess) -> bool {
        mode == AccessMode::Write && self.recorder.wants_digests(wave.agent, access.site)
    }

    /// Likewise for the next use of a store, which this does not count as one.
    #[inline]
    pub fn may_want_digests(&self, wave: &Wave, store: DefinedAccess) -> bool {
        self.recorder.may_want_digests(wave.agent, store.site)
    }

    /// Records a use of a defined access, with no digests.
    #[inline(always)]
    pub fn use_access(&mut self, wave: &mut Wave, counter: Counter, access: DefinedAccess) {
        count_access(wave, counter, access);
        self.recorder.writer.access(wave.agent, access.id);
    }

    /// Records an access that the wave makes as a whole.
    pub fn access_spans(
        &mut self,
        wave: &mut Wave,
        mode: AccessMode,
        counter: Counter,
        spans: &[Span],
        flags: &Flags,
    ) {
        self.drain_others(wave, counter);
        let site = self.site(wave.here());
        if mode != AccessMode::Read {
            spans.iter().for_each(|&span| self.written[self.memory.index()].add(span));
        }
        let spans = flags.cut_out(spans.iter().copied());
        if spans.is_empty() {
            return;
        }
        let key = Vec::from_iter(
            [site.0].into_iter().chain(spans.iter().flat_map(|it| [it.offset, it.bytes])),
        );
        let id = self.recorder.intern(wave.agent, &key, || {
            let (base, footprint) = relative_footprint(&spans);
            let kind = if mode == AccessMode::Read { AccessKind::Read } else { AccessKind::Write };
            let mut access = Access::new(site, kind, self.memory, base, footprint);
            access.lanes = Lanes(1);
            access.queue = Some(counter.queue());
            access
        });
        self.use_access(wave, counter, DefinedAccess { id, site, conflict_cycles: 0 });
    }

    /// Records the access of the current instruction, after its data has moved.
    pub fn access(&mut self, wave: &mut Wave, access: &LdsAccess, flags: &Flags, lds: &Lds) {
        // Stores are still looked at, since those that overlap keep stand-ins alive.
        if self.is_discarded && access.mode == AccessMode::Read {
            return count_access(wave, access.counter, DefinedAccess::default());
        }
        self.drain_others(wave, access.counter);
        let Some(defined) = self.define(wave, access, flags) else { return };
        if !self.wants_digests(wave, access.mode, defined) {
            return self.use_access(wave, access.counter, defined);
        }
        let in_memory = |span: Span| {
            let data = &mut [0; 16][..span.bytes as usize];
            let taint = lds.bytes().read(span.offset.into(), data);
            (span.offset, StoredValue::new(data, taint))
        };
        // Memory holds only what the last of several lanes wrote.
        let spans: Vec<_> = match access.data.filter(|_| flags.is_empty()) {
            Some(data) => {
                let value = |(lane, place)| data.value(wave, lane, place, access.bytes as usize);
                access.spans().map(|span| span.offset).zip(access.places().map(value)).collect()
            }
            None => access.checked_spans(flags).into_iter().map(in_memory).collect(),
        };
        let rounding = self.facts.and_then(|facts| facts.rounded_stores.get(&wave.here()).copied());
        let digests = self.recorder.digests(defined.site, self.memory, rounding, spans.into_iter());
        count_access(wave, access.counter, defined);
        self.recorder.writer.store(wave.agent, defined.id, &digests);
    }
}

/// Counts an access that the trace is given, before its instruction issues.
#[inline(always)]
pub fn count_access(wave: &mut Wave, counter: Counter, access: DefinedAccess) {
    wave.counters[counter].ledger.record();
    if access.conflict_cycles > 0 {
        wave.counters.delay(counter, wave.clock.now(), access.conflict_cycles);
    }
}
