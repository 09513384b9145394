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
use super::agent::AgentReader;
use super::entry::{Record, Ticket};
use super::feed::{Feed, Item, Ring};
use super::manifest::Description;
use super::tables::{RingId, Tables, fixed_tables};

/// How many records may wait in a group for a stamp that has not come.
const MOST_BACKLOG: usize = 1 << 21;
/// How many records are copied at once from all the rings of a group together.
const GROUP_PIECE: usize = 1 << 20;
/// The least and the most that are copied at once from one ring. The least holds any entry.
const RING_PIECE: (usize, usize) = (1 << 9, 1 << 14);

/// The head and the tallies of a ring, as they last stood.
#[derive(Default)]
pub struct RingEnd {
    pub exited: u32,
    pub flags: u32,
    /// None if they cannot be read.
    pub tallies: Option<Vec<Record>>,
}

/// Whether a group stood still when it was last seen. Only then does an open wait count as stuck.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Motion {
    Stopped,
    Moving,
}

pub struct GroupReader<'a> {
    tables: Tables<'a>,
    /// One for each ring, and one more if domains are missing.
    pub feeds: Vec<Feed>,
    readers: Vec<AgentReader>,
    /// The rings that wait for their stamp's turn, with those stamps unwrapped.
    parked: BinaryHeap<Reverse<(u64, usize)>>,
    is_parked: Vec<bool>,
    /// None once the order of stamps is broken.
    next_stamp: Option<u64>,
    summary: Summary,
}

impl<'a> GroupReader<'a> {
    /// Begins a group with the rings of so many `domains`. If it has more, one agent of which
    /// nothing is known stands for them, so that a wait for one of them is not taken for a hang.
    pub fn new(
        sink: &'a mut dyn Sink,
        run: &'a Description,
        number: u32,
        ring_ids: Vec<RingId>,
        domains: u32,
    ) -> Self {
        let mut group = fixed_tables(run, number, &ring_ids);
        if domains < run.layout.all_domains || ring_ids.is_empty() {
            let mut missing = Agent::new("the agents that no dump holds", 1);
            missing.domain = u32::MAX;
            group.add_agent(missing);
        }
        let ids = (0..).map(AgentId);
        let readers: Vec<_> = ids
            .zip(&group.agents)
            .map(|(id, agent)| AgentReader::new(id, agent, run.layout.clock_bits))
            .collect();
        let mut feeds: Vec<_> = readers.iter().map(|_| Feed::default()).collect();
        feeds[ring_ids.len()..].iter_mut().for_each(|feed| feed.lose(0));
        Self {
            tables: Tables::new(GroupWriter::new(sink, group), run, ring_ids),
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

    /// Whether the agent of `ring` has ended, given the lanes that its ring's head says have
    /// exited.
    pub fn has_ended(&self, ring: usize, exited: u32) -> bool {
        self.readers[ring].has_ended(exited)
    }

    /// How many records to copy from a ring at once.
    pub fn piece(&self) -> usize {
        (GROUP_PIECE / self.feeds.len()).clamp(RING_PIECE.0, RING_PIECE.1)
    }

    /// Reads all that the feeds hold, but for what waits for a stamp that none of them has.
    pub fn read(&mut self) {
        (0..self.feeds.len()).for_each(|ring| self.read_ring(ring));
        while let Some(&Reverse((stamp, ring))) = self.parked.peek()
            && self.next_stamp.is_none_or(|next| stamp <= next)
        {
            self.parked.pop();
            self.is_parked[ring] = false;
            self.read_ring(ring);
        }
    }

    /// Reads on past stamps that rings which are still being written will not deliver.
    pub fn read_past_overdue_stamps(&mut self) {
        while !self.parked.is_empty() {
            let has_lost = self.feeds.iter().any(|feed| feed.has_lost);
            let is_full = self.feeds.iter().map(Feed::backlog).sum::<usize>() >= MOST_BACKLOG;
            let could_deliver = |ring: usize| !self.is_parked[ring] && !self.has_ended(ring, 0);
            if !has_lost && !is_full && (0..self.feeds.len()).any(could_deliver) {
                return;
            }
            self.skip_stamp();
            self.read();
        }
    }

    /// Reads the rest of each ring from its snapshots, oldest first. It goes piece by piece, so
    /// the memory that it takes does not grow with the rings.
    pub fn read_to_end<R: Ring>(&mut self, mut histories: Vec<&[R]>) {
        let piece = self.piece();
        let mut lacks_stamp = false;
        while !self.has_failed() {
            for (feed, history) in self.feeds.iter_mut().zip(&mut histories) {
                feed.refill(history, piece);
            }
            // This comes after the refill, which may show the loss that holds the stamp.
            if lacks_stamp {
                self.skip_stamp();
            }
            self.read();
            let could_deliver = |ring: usize| !self.is_parked[ring] && !histories[ring].is_empty();
            lacks_stamp = !(0..histories.len()).any(could_deliver);
            if lacks_stamp && self.parked.is_empty() {
                debug_assert!(self.feeds.iter().all(|feed| feed.backlog() == 0));
                return;
            }
        }
    }

    /// Stops waiting for the next stamp. With nothing lost, it was never recorded or lies later in
    /// its ring, and the others keep their order. After a loss that order has a hole.
    fn skip_stamp(&mut self) {
        let has_lost = self.feeds.iter().any(|feed| feed.has_lost);
        self.next_stamp = self.parked.peek().filter(|_| !has_lost).map(|first| first.0.0);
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
            debug_assert!(in_order || entry.stamp().is_none() || reader.has_lost);
            let ticket = if in_order { Ticket::Next } else { Ticket::None };
            if let Err(problem) = reader.read(entry, ticket, &mut self.tables) {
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

    /// Ends the group, once its feeds are closed.
    pub fn finish(
        mut self,
        mut ends: Vec<RingEnd>,
        motion: Motion,
        total: &mut Summary,
    ) -> io::Result<()> {
        ends.resize_with(self.readers.len(), RingEnd::default);
        let has_lost = self.readers.iter().any(|reader| reader.has_lost);
        // With nothing lost, the events themselves give every count.
        let tallies_of = |(ring, end)| if has_lost { self.tallies(ring, end) } else { Vec::new() };
        let tallies: Vec<_> = ends.iter().enumerate().map(tallies_of).collect();
        // What a stuck wait sees follows only from the counts of all agents, and only if these
        // count operations that happened, and not those that were merely queued.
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
            (motion == Motion::Stopped).then_some(event)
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

    /// What one agent has given to each object and taken from it. If an object found no free
    /// tally there are none, since a reader takes a missing one for 0.
    fn tallies(&mut self, ring: usize, end: &RingEnd) -> Vec<(ObjectId, [u32; 2])> {
        let own_domain = self.tables.writer.group().agents[ring].domain;
        let mut sums = std::collections::BTreeMap::<ObjectId, [u32; 2]>::new();
        let is_whole = end.flags & ring::TALLIES_FULL == 0;
        for &[key, domain, given, taken] in end.tallies.iter().flatten().filter(|_| is_whole) {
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
