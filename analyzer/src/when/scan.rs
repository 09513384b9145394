//! Finds given points in their streams, and notes what came before each.

use std::collections::BTreeMap;
use std::mem::{Discriminant, discriminant};
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use trace_formats::{Access, AccessKind, AgentId, Batch, Event, MemoryId, Op, SiteId, Step};

use super::When;
use crate::cursor::Streams;
use crate::draft::{Names, Point};

/// An event or an access to look for.
#[derive(Clone, Debug)]
pub struct Query {
    pub point: Point,
    /// At least this many accesses lie between the last operation and it.
    pub offset: u32,
    /// For an access, the bytes whose earlier uses are wanted.
    pub touched: Option<Touched>,
}

/// Some bytes, and a way to access them.
#[derive(Clone, Debug)]
pub struct Touched {
    pub memory: MemoryId,
    pub kind: AccessKind,
    pub bytes: Range<u32>,
}

/// The answer to a [`Query`].
#[derive(Clone, Copy, Debug)]
pub struct Located {
    pub when: When,
    /// The position of the agent's last wait before it.
    pub last_wait: Option<u32>,
    pub earlier: EarlierUses,
    /// The operation whose timing dates it.
    pub(super) timed: Option<TimedOperation>,
}

/// The agent's earlier accesses of the query's bytes, in the query's way.
#[derive(Clone, Copy, Debug, Default)]
pub struct EarlierUses {
    /// The position of the last one.
    pub last: Option<u32>,
    /// How many came from the same code, and the position of the last of those.
    pub repeats: u64,
    pub last_repeat: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct TimedOperation {
    pub site: SiteId,
    op: Discriminant<Op>,
    pub round: u64,
    /// Its executions in the whole stream. They are counted only after a loss.
    pub executions: u64,
    /// It is the queried point itself, and not the operation before it.
    pub is_own: bool,
}

/// Answers the queries, reading each stream once. A point that its stream lacks gets no answer.
pub fn scan(streams: Streams, queries: &[Query]) -> Vec<Option<Located>> {
    let mut answers = vec![None; queries.len()];
    let mut by_agent = BTreeMap::<AgentId, Vec<usize>>::new();
    for (index, query) in queries.iter().enumerate() {
        by_agent.entry(query.point.agent).or_default().push(index);
    }
    for (agent, mut indices) in by_agent {
        indices.sort_by_key(|&index| queries[index].point.position);
        let own = indices.iter().map(|&index| &queries[index]).collect();
        let found = Scanner::new(streams.names, own).run(streams, agent);
        indices.into_iter().zip(found).for_each(|(index, answer)| answers[index] = answer);
    }
    answers
}

struct Definition {
    site: SiteId,
    /// Its index in [`Scanner::access_rounds`].
    instruction: usize,
    /// The queries whose bytes it touches, each with whether it comes from the query's code.
    watchers: SmallVec<[(u32, bool); 2]>,
}

struct Scanner<'a> {
    names: Names<'a>,
    /// Sorted by position.
    queries: Vec<&'a Query>,
    answers: Vec<Option<Located>>,
    earlier: Vec<EarlierUses>,
    unanswered: usize,
    /// The queries at the current position.
    due: Range<usize>,
    definitions: Vec<Definition>,
    instructions: FxHashMap<(SiteId, AccessKind, MemoryId), usize>,
    access_rounds: Vec<u64>,
    event_rounds: FxHashMap<(SiteId, Discriminant<Op>), u64>,
    position: u32,
    offset: u32,
    events: u64,
    last_wait: Option<u32>,
    timed: Option<TimedOperation>,
    is_after_loss: bool,
}

impl<'a> Scanner<'a> {
    fn new(names: Names<'a>, queries: Vec<&'a Query>) -> Self {
        Self {
            names,
            answers: vec![None; queries.len()],
            earlier: vec![EarlierUses::default(); queries.len()],
            unanswered: queries.len(),
            due: 0..queries.partition_point(|query| query.point.position == 0),
            queries,
            definitions: Vec::new(),
            instructions: FxHashMap::default(),
            access_rounds: Vec::new(),
            event_rounds: FxHashMap::default(),
            position: 0,
            offset: 0,
            events: 0,
            last_wait: None,
            timed: None,
            is_after_loss: false,
        }
    }

    fn run(mut self, streams: Streams, agent: AgentId) -> Vec<Option<Located>> {
        let mut cursor = streams.cursor(agent);
        while !self.is_done() && cursor.refill().is_ok_and(|has_more| has_more) {
            self.define(&cursor.batch);
            while !self.is_done()
                && let Ok(Some(step)) = cursor.batch.next_step()
            {
                match step {
                    Step::Accesses(ids) => ids.iter().for_each(|&id| self.issue(id)),
                    Step::Store(id, _) => self.issue(id.0),
                    Step::Event(event, _) => self.event(event),
                    _ => {}
                }
            }
        }
        for timed in self.answers.iter_mut().flatten().filter_map(|it| it.timed.as_mut()) {
            timed.executions = self.event_rounds[&(timed.site, timed.op)];
        }
        self.answers
    }

    /// After a loss, timings are matched from the end of the stream, so all of it is read.
    fn is_done(&self) -> bool {
        !self.is_after_loss && (self.unanswered == 0 || self.due.start == self.queries.len())
    }

    fn define(&mut self, batch: &Batch) {
        if batch.forgets() {
            self.definitions.clear();
        }
        for access in batch.definitions() {
            let next = self.instructions.len();
            let key = (access.site, access.kind, access.memory);
            let instruction = *self.instructions.entry(key).or_insert(next);
            self.access_rounds.resize(self.instructions.len(), 0);
            let watchers = (0..)
                .zip(&self.queries)
                .skip(self.due.start)
                .filter(|(_, query)| query.touched.as_ref().is_some_and(|it| it.is_by(access)))
                .map(|(index, query)| {
                    (index, self.names.is_same_code(query.point.site, access.site))
                })
                .collect();
            self.definitions.push(Definition { site: access.site, instruction, watchers });
        }
    }

    fn issue(&mut self, id: u32) {
        self.access(id);
        self.offset += 1;
        self.events += 1;
    }

    fn access(&mut self, id: u32) {
        let Some(&Definition { site, instruction, .. }) = self.definitions.get(id as usize) else {
            return;
        };
        self.answer(site, self.access_rounds[instruction]);
        self.access_rounds[instruction] += 1;
        for &(query, is_same_code) in &self.definitions[id as usize].watchers {
            let earlier = &mut self.earlier[query as usize];
            earlier.last = Some(self.position);
            if is_same_code {
                earlier.repeats += 1;
                earlier.last_repeat = Some(self.position);
            }
        }
    }

    fn event(&mut self, event: &Event) {
        let op = discriminant(&event.op);
        let rounds = self.event_rounds.entry((event.site, op)).or_default();
        let round = *rounds;
        *rounds += 1;
        match event.op {
            Op::Lost { .. } => {
                self.is_after_loss = true;
                self.timed = None;
                self.offset = 0;
            }
            Op::Exit => self.answer(event.site, round),
            // The other events with no object stand for some executions only, so they have no
            // round.
            Op::Tally { .. } => {}
            _ if event.object.is_none() => {}
            _ => {
                let timed =
                    TimedOperation { site: event.site, op, round, executions: 0, is_own: true };
                self.timed = Some(timed);
                self.answer(event.site, round);
                self.timed = Some(TimedOperation { is_own: false, ..timed });
                self.pass(event);
            }
        }
        self.events += 1;
    }

    /// Moves past an operation on an object, as the replay does.
    fn pass(&mut self, event: &Event) {
        if !event.returned {
            return;
        }
        // A send blocks only for room. It is the signal, and not the wait, of its protocol.
        if event.op.can_block() && event.op != Op::Send {
            self.last_wait = Some(self.position);
        }
        self.position = self.position.saturating_add(1);
        self.offset = 0;
        let rest = &self.queries[self.due.end..];
        let due = rest.iter().take_while(|query| query.point.position == self.position).count();
        self.due = self.due.end..self.due.end + due;
        if let Op::Transfer { write, read, .. } = event.op {
            read.into_iter().chain(write).for_each(|id| self.access(id.0));
        }
    }

    fn answer(&mut self, site: SiteId, round: u64) {
        for index in self.due.clone() {
            let query = self.queries[index];
            if query.point.site == site
                && query.offset <= self.offset
                && self.answers[index].is_none()
            {
                let when = When {
                    round,
                    event: self.events,
                    cycle: None,
                    is_after_loss: self.is_after_loss,
                };
                self.answers[index] = Some(Located {
                    when,
                    last_wait: self.last_wait,
                    earlier: self.earlier[index],
                    timed: self.timed,
                });
                self.unanswered -= 1;
            }
        }
    }
}

impl Touched {
    fn is_by(&self, access: &Access) -> bool {
        (access.memory, access.kind) == (self.memory, self.kind)
            && access.footprint.spans().iter().any(|span| {
                let start = access.base.wrapping_add(span.offset);
                start < self.bytes.end && self.bytes.start < start.saturating_add(span.bytes)
            })
    }
}
