//! Synchronisation through memory, which AMD assembly does not mark.
//!
//! A *flag* is a word that a wave spins on, or exchanges. Its reads and writes are events in place
//! of accesses. A store may come before the first poll, so flags are found beforehand by a dry run
//! in which a wave does not see another's store until a barrier, or until it is found spinning on
//! it.
//!
//! Where a kernel has atomics that return a value, every atomic also orders memory, but stays an
//! access.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use trace_formats::{
    Activity, AgentId, Event, Object, ObjectId, ObjectKind, Op as EventOp, Order, QueueId, Span,
    Until,
};
use trace_sim::mix;

use super::counters::Counter;
use super::memory::Space;
use super::{Next, SHARED_APERTURE, Status, Step, Wave, Workgroup};

/// A loop that reads a stale value this often is polling, although something else in it changes.
const PATIENT_POLLS: u64 = 256;
/// Such a loop is given up after this many polls in which no memory has changed.
const HOPELESS_POLLS: u64 = 200_000;
/// Atomics on further words order nothing.
const MAX_OBJECTS: usize = 1 << 16;

#[derive(Default)]
pub struct Flags {
    /// The size of each flag, by its flat address.
    sizes: BTreeMap<u64, usize>,
    objects: FxHashMap<u64, FlagObject>,
    /// In a dry run, who last stored to each address since the last barrier, and what it held
    /// before.
    hidden: Option<FxHashMap<u64, (AgentId, u32)>>,
}

#[derive(Clone, Copy)]
struct FlagObject {
    id: ObjectId,
    writes: u64,
    written_cycle: u64,
}

/// What one instruction of one wave last read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Poll {
    /// A hash of the addresses and values.
    reading: u64,
    repeats: u64,
    /// The repeats since memory last changed.
    idle_repeats: u64,
    changes: u64,
    sleeps: u64,
    fingerprint: Option<u64>,
}

impl Flags {
    pub fn survey() -> Self {
        Self { hidden: Some(FxHashMap::default()), ..Self::default() }
    }

    pub fn into_found(self) -> Self {
        Self { sizes: self.sizes, ..Self::default() }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.sizes.is_empty()
    }

    #[inline]
    pub fn is_surveying(&self) -> bool {
        self.hidden.is_some()
    }

    /// Whether plain loads and stores need looking at.
    #[inline]
    pub fn are_watched(&self) -> bool {
        self.is_surveying() || !self.is_empty()
    }

    pub fn survey_is_fruitless(&self) -> bool {
        self.is_surveying() && self.is_empty()
    }

    /// In a dry run, makes a word a flag.
    pub fn discover(&mut self, address: u64, bytes: usize) {
        if self.is_surveying() && self.overlapping(address, bytes).next().is_none() {
            self.sizes.insert(address, bytes);
        }
    }

    /// The addresses and sizes of the flags that share a byte with a range.
    pub fn overlapping(&self, address: u64, bytes: usize) -> impl Iterator<Item = (u64, usize)> {
        let near =
            self.sizes.range(address.saturating_sub(7)..address.saturating_add(bytes as u64));
        near.map(|(&start, &size)| (start, size))
            .filter(move |&(start, size)| start + size as u64 > address)
    }

    /// Spans of LDS, less the bytes of flags.
    pub fn cut_out(&self, spans: impl Iterator<Item = Span>) -> Vec<Span> {
        let mut kept = Vec::new();
        for span in spans {
            let start = SHARED_APERTURE | u64::from(span.offset);
            let (mut from, end) = (start, start + u64::from(span.bytes));
            for (flag, size) in self.overlapping(start, span.bytes as usize).chain([(end, 0)]) {
                kept.extend(
                    (flag > from).then(|| Span::new(span.lane, from as u32, (flag - from) as u32)),
                );
                from = flag + size as u64;
            }
        }
        kept
    }

    /// In a dry run, keeps `old`, if it is known, as what the other waves see at `address`.
    /// A wave's further stores there stay hidden behind the same value.
    pub fn hide_store(&mut self, writer: AgentId, address: u64, old: Option<u32>) {
        if let (Some(hidden), Some(old)) = (&mut self.hidden, old) {
            let entry = hidden.entry(address).or_insert((writer, old));
            if entry.0 != writer {
                *entry = (writer, old);
            }
        }
    }

    /// In a dry run, what `reader` sees at `address` in place of another wave's store.
    pub fn stale_value(&self, reader: AgentId, address: u64) -> Option<u32> {
        let &(writer, old) = self.hidden.as_ref()?.get(&address)?;
        (writer != reader && self.overlapping(address, 1).next().is_none()).then_some(old)
    }

    /// In a dry run, shows every store so far.
    pub fn publish(&mut self) {
        if let Some(hidden) = &mut self.hidden {
            hidden.clear();
        }
    }
}

impl Workgroup<'_> {
    fn flag_object(&mut self, address: u64) -> Option<&mut FlagObject> {
        if !self.flags.objects.contains_key(&address) {
            if self.flags.objects.len() >= MAX_OBJECTS && !self.flags.sizes.contains_key(&address) {
                return None;
            }
            let object = Object::new(self.word_name(address), ObjectKind::Flag { value: None });
            let id = self.recorder.writer.add_object(object);
            self.flags.objects.insert(address, FlagObject { id, writes: 0, written_cycle: 0 });
        }
        self.flags.objects.get_mut(&address)
    }

    fn word_name(&self, address: u64) -> String {
        match (Space::of(address), self.kernel.launch.locate(address)) {
            (Space::Lds, _) => format!("the flag at LDS {:#x}", address as u32),
            (_, Some((argument, offset))) => {
                format!("the flag at byte {offset} of `{}`", argument.name)
            }
            _ => "a flag in global memory".into(),
        }
    }

    fn flag_value(&self, address: u64, bytes: usize) -> Option<u64> {
        let (value, taint) = self.read_shared(address, bytes);
        taint.is_known().then_some(value)
    }

    /// Records a write that has been made to a flag or by an atomic. `update` is the order of an
    /// atomic.
    pub fn record_flag_write(
        &mut self,
        wave: &mut Wave,
        (address, bytes): (u64, usize),
        update: Option<Order>,
    ) {
        let value = self.flag_value(address, bytes);
        let site = self.site(wave.here());
        let Some(object) = self.flag_object(address) else { return };
        object.writes = object.writes + 1;
        object.written_cycle = wave.clock.now();
        let id = object.id;
        let mut event = Event::on(
            id,
            site,
            if update.is_some() { EventOp::Update { value } } else { EventOp::Store { value } },
        );
        event.order = update.unwrap_or(Order::Release);
        // LDS operations take effect in order, so this one follows the wave's earlier ones.
        event.carries = (Space::of(address) == Space::Lds).then_some(QueueId(Counter::Lds as u32));
        self.record_drains(wave);
        self.recorder.writer.event_in_order(wave.agent, &event);
        self.stall(wave, Activity::Signal(id), Some(0));
        self.schedule_mattered = true;
    }

    /// Records a read of a flag, unless the wave has read it since its last write.
    pub fn record_flag_read(&mut self, wave: &mut Wave, (address, bytes): (u64, usize)) {
        let seen = self.flag_value(address, bytes);
        let site = self.site(wave.here());
        let Some(&mut object) = self.flag_object(address) else { return };
        if wave.flags_seen.insert(address, object.writes) != Some(object.writes) {
            let mut event = Event::on(object.id, site, EventOp::Wait { until: Until::Any, seen });
            event.order = Order::Acquire;
            self.record_drains(wave);
            self.recorder.writer.event_in_order(wave.agent, &event);
            self.stall(wave, Activity::Wait(object.id), Some(object.written_cycle));
        }
        self.schedule_mattered = true;
    }

    /// Decides whether a read of `words` that gave the known values hashed in `values` is part of a
    /// spin.
    pub fn poll(&mut self, wave: &mut Wave, words: &[(u64, usize)], values: u64) -> Step {
        let Some(&(flag, _)) = words.first() else { return Ok(Next::Continue) };
        let reading =
            words.iter().fold(mix(values, wave.arrivals), |hash, &(address, _)| mix(hash, address));
        let last = wave.polls.get(&wave.here()).copied().filter(|last| last.reading == reading);
        let mut poll =
            Poll { reading, changes: self.changes, sleeps: wave.sleeps, ..Poll::default() };
        let mut stuck = false;
        if let Some(last) = last {
            poll.repeats = last.repeats + 1;
            poll.idle_repeats =
                if last.changes == self.changes { last.idle_repeats + 1 } else { 0 };
            // Fingerprints are dear, so they are compared ever more seldom.
            if poll.idle_repeats.is_power_of_two()
                || poll.idle_repeats > 0 && last.idle_repeats.is_power_of_two()
            {
                poll.fingerprint = Some(wave.fingerprint());
                stuck = poll.fingerprint == last.fingerprint;
            }
        }
        wave.polls.insert(wave.here(), poll);
        if self.flags.is_surveying() && self.flags.overlapping(flag, 1).next().is_none() {
            let is_stale = |&(address, _): &(u64, usize)| {
                self.flags.stale_value(wave.agent, address).is_some()
            };
            if stuck
                || poll.repeats >= PATIENT_POLLS && words.iter().any(is_stale)
                || last.is_some_and(|last| last.sleeps != wave.sleeps)
            {
                words.iter().for_each(|&(address, bytes)| self.flags.discover(address, bytes));
                wave.polls.clear();
            }
            return Ok(Next::Continue);
        }
        if stuck {
            wave.status = Status::Spinning { flag, changes: self.changes };
        } else if poll.idle_repeats >= HOPELESS_POLLS {
            return Err(format!(
                "the wave has polled {} {HOPELESS_POLLS} times with no change",
                self.word_name(flag)
            )
            .into());
        }
        Ok(if last.is_some() { Next::StepBack } else { Next::Yield })
    }

    pub(super) fn record_stuck_poll(&mut self, wave: &mut Wave, address: u64) {
        let (address, bytes) = self.flags.overlapping(address, 1).next().unwrap_or((address, 4));
        let seen = self.flag_value(address, bytes);
        let site = self.site(wave.here());
        let Some(&mut FlagObject { id, .. }) = self.flag_object(address) else { return };
        let mut event =
            Event::on(id, site, EventOp::Wait { until: seen.map_or(Until::Any, Until::Not), seen });
        event.order = Order::Acquire;
        event.returned = false;
        self.recorder.writer.event_in_order(wave.agent, &event);
        self.stall(wave, Activity::Wait(id), None);
    }
}
