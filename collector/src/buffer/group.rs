//! Reads the rings of one group side by side, in the order of their stamps.
//!
//! Invariant: tickets are given only while no stamp can be among lost records. From there on, an
//! agent's stream has a loss before its next stamped event, since an order that others took part in
//! is missing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use rustc_hash::FxHashMap;
use trace_formats::buffer::code::{control, ring};
use trace_formats::{Agent, AgentId, Event, GroupWriter, ObjectId, ObjectKind, Op, Sink, Until};

use super::Summary;
use super::agent::Reader;
use super::entry::Record;
use super::feed::{Feed, Item};
use super::manifest::Description;
use super::tables::{Seat, Tables, fixed_tables};

/// How many records may wait in a group for a stamp that has not come.
const PATIENCE_RECORDS: usize = 1 << 21;

/// The head and the tallies of a ring, as they last stood.
#[derive(Default)]
pub struct RingEnd {
    pub exited: u32,
    pub flags: u32,
    /// None if they cannot be read.
    pub tallies: Option<Vec<Record>>,
}

pub struct GroupReader<'a> {
    tables: Tables<'a>,
    /// One for each seat, and one more if domains are missing.
    pub feeds: Vec<Feed>,
    readers: Vec<Reader>,
    /// The rings that wait for their stamp's turn, with those stamps unwrapped.
    parked: BinaryHeap<Reverse<(u64, usize)>>,
    is_parked: Vec<bool>,
    /// None once the order of stamps is broken.
    next_stamp: Option<u64>,
    summary: Summary,
}

impl<'a> GroupReader<'a> {
    /// Begins a group. If it `lacks_domains`, one agent of which nothing is known stands for them,
    /// so that a wait for one of them is not taken for a hang.
    pub fn new(
        sink: &'a mut dyn Sink,
        run: &'a Description,
        number: u32,
        seats: Vec<Seat>,
        lacks_domains: bool,
    ) -> Self {
        let mut group = fixed_tables(run, number, &seats);
        if lacks_domains {
            let mut missing = Agent::new("the agents that no dump holds", 1);
            missing.domain = u32::MAX;
            group.add_agent(missing);
        }
        let ids = (0..).map(AgentId);
        let readers: Vec<_> = ids
            .zip(&group.agents)
            .map(|(id, agent)| Reader::new(id, agent, run.layout.clock_bits))
            .collect();
        let mut feeds: Vec<_> = readers.iter().map(|_| Feed::default()).collect();
        feeds[seats.len()..].iter_mut().for_each(|feed| feed.lose(0));
        Self {
            tables: Tables::new(GroupWriter::new(sink, group), run, seats),
            is_parked: vec![false; feeds.len()],
            feeds,
            readers,
            parked: BinaryHeap::new(),
            // Stamps start at 1. The high half leaves room for one that comes late.
            next_stamp: Some(1 << 32 | 1),
            summary: Summary::default(),
        }
    }

    pub fn has_failed(&self) -> bool {
        self.tables.writer.has_failed()
    }

    /// Whether the agent at `seat` has ended, given the lanes that its ring's head says have
    /// exited.
    pub fn has_ended(&self, seat: usize, exited: u32) -> bool {
        self.readers[seat].has_ended(exited)
    }

    /// Reads all that the feeds hold. Unless it `is_last`, it may leave what waits for a stamp.
    pub fn read(&mut self, is_last: bool) {
        (0..self.feeds.len()).for_each(|ring| self.read_ring(ring));
        while let Some(&Reverse((stamp, ring))) = self.parked.peek() {
            if self.next_stamp.is_some_and(|next| stamp > next) {
                let has_lost = self.feeds.iter().any(|feed| feed.has_lost);
                if !is_last
                    && !has_lost
                    && self.feeds.iter().map(Feed::backlog).sum::<usize>() < PATIENCE_RECORDS
                {
                    return;
                }
                // With nothing lost, the missing stamp was never recorded, or lies later in its
                // ring.
                self.next_stamp = (!has_lost).then_some(stamp);
            }
            self.parked.pop();
            self.is_parked[ring] = false;
            self.read_ring(ring);
        }
    }

    fn read_ring(&mut self, ring: usize) {
        let feed = &mut self.feeds[ring];
        let reader = &mut self.readers[ring];
        while let Some((item, records)) = feed.peek().filter(|_| !self.is_parked[ring]) {
            let entry = match item {
                Item::Entry(entry) => entry,
                Item::Loss(count) => {
                    reader.lose(count);
                    self.summary.lost = self.summary.lost.saturating_add(count);
                    feed.has_lost = true;
                    feed.advance(records);
                    continue;
                }
            };
            match (entry.stamp(), &mut self.next_stamp) {
                (Some(stamp), Some(next)) => {
                    let stamp =
                        next.wrapping_add_signed((stamp.wrapping_sub(*next as u32) as i32).into());
                    if stamp > *next {
                        self.parked.push(Reverse((stamp, ring)));
                        self.is_parked[ring] = true;
                        return;
                    }
                    *next = (*next).max(stamp + 1);
                }
                (Some(_), None) if !reader.has_lost => reader.lose(0),
                _ => {}
            }
            let in_order = entry.stamp().is_some() && self.next_stamp.is_some();
            if let Err(problem) = reader.read(entry, in_order, &mut self.tables) {
                let reason = format!("record {} cannot be understood: {problem}", feed.position);
                let group = self.tables.writer.group();
                self.summary
                    .problems
                    .push(format!("{}, {}: {reason}", group.name, group.agents[ring].name));
                reader.abandon(reason, self.tables.lost_site(), &mut self.tables);
            }
            self.summary.records += records as u64;
            feed.advance(records);
        }
    }

    /// Ends the group, once its feeds are closed. Unless it `has_stopped`, no wait counts as stuck.
    pub fn finish(
        mut self,
        mut ends: Vec<RingEnd>,
        has_stopped: bool,
        total: &mut Summary,
    ) -> io::Result<()> {
        self.read(true);
        ends.resize_with(self.readers.len(), RingEnd::default);
        let has_lost = self.readers.iter().any(|reader| reader.has_lost);
        let tallies: Vec<_> =
            ends.iter().enumerate().map(|(ring, end)| self.tallies(ring, end, has_lost)).collect();
        let are_whole =
            ends.iter().all(|end| end.tallies.is_some() && end.flags & ring::TALLIES_FULL == 0);
        let mut totals = FxHashMap::<ObjectId, [u32; 2]>::default();
        for (object, counts) in tallies
            .iter()
            .flatten()
            .filter(|_| are_whole && !self.tables.run.has(control::LACKS_RETURNS))
        {
            add(totals.entry(*object).or_default(), *counts);
        }
        let settle = |mut event: Event, tables: &Tables| {
            if let (Op::Wait { until, seen }, Some(object)) = (&mut event.op, event.object) {
                let kind = &tables.writer.group().objects[object.index()].kind;
                let counted =
                    totals.get(&object).and_then(|&counts| seen_from(kind, *until, counts));
                // What the first poll saw may be stale. Replay knows better, unless records are
                // lost.
                *seen = counted.or(*seen).filter(|_| has_lost);
            }
            has_stopped.then_some(event)
        };
        for ((reader, end), tallies) in self.readers.into_iter().zip(&ends).zip(&tallies) {
            let tallies: Vec<_> = tallies
                .iter()
                .map(|&(object, [given, taken])| (object, Op::Tally { given, taken }))
                .collect();
            reader.finish(end.exited, &tallies, settle, &mut self.tables);
        }
        total.records += self.summary.records;
        total.lost = total.lost.saturating_add(self.summary.lost);
        total.problems.append(&mut self.summary.problems);
        self.tables.writer.finish()
    }

    /// What one agent has given to each object and taken from it. They are needed only after a
    /// loss.
    fn tallies(
        &mut self,
        ring: usize,
        end: &RingEnd,
        are_needed: bool,
    ) -> Vec<(ObjectId, [u32; 2])> {
        let own_domain = self.tables.writer.group().agents[ring].domain;
        let mut sums = std::collections::BTreeMap::<ObjectId, [u32; 2]>::new();
        for &[key, domain, given, taken] in end.tallies.iter().flatten().filter(|_| are_needed) {
            // A free slot has the key 0, which names no object.
            if let Ok(object) = self.tables.object(key, domain.checked_sub(1).unwrap_or(own_domain))
            {
                add(sums.entry(object).or_default(), [given, taken]);
            }
        }
        sums.into_iter().collect()
    }
}

fn add(sums: &mut [u32; 2], counts: [u32; 2]) {
    *sums = [sums[0].wrapping_add(counts[0]), sums[1].wrapping_add(counts[1])];
}

/// What a wait on a semaphore or a buffer sees, after all agents have given and taken this much.
fn seen_from(kind: &ObjectKind, until: Until, [given, taken]: [u32; 2]) -> Option<u64> {
    match *kind {
        ObjectKind::Semaphore { value, ceiling, .. } => {
            let balance = i64::from(value) + i64::from(given.wrapping_sub(taken) as i32);
            // Outside these bounds an operation has saturated, and the counts no longer tell.
            u64::try_from(balance).ok().filter(|&balance| balance <= ceiling.into())
        }
        ObjectKind::CircularBuffer { start, counter_bits, .. } => {
            let counter =
                start.wrapping_add(if matches!(until, Until::Room(_)) { taken } else { given });
            Some(u64::from(counter) % (1 << counter_bits.min(32)))
        }
        _ => None,
    }
}
