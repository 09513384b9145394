//! The producer's side of one group: interns accesses, numbers tickets and cuts streams into
//! batches.

use std::io;

use crate::batch::BatchBuilder;
use crate::definitions::Definitions;
use crate::{Access, AccessId, AgentId, Digest, Event, Group, Object, ObjectId, Queue, QueueId};
use crate::{Sink, Site, SiteId, TextId, Timing};

/// The words that all open batches of a group may hold together. A reader holds as many, and they
/// should fit its cache.
const GROUP_WORDS: usize = 1 << 17;
/// The least and the most words at which one batch is cut.
const BATCH_WORDS: (usize, usize) = (1 << 11, 1 << 16);
const TIMINGS_AT_ONCE: usize = 1 << 14;

/// Writes one group to a [`Sink`]. Calls for different agents may come in any order.
///
/// Methods panic on an agent that the group does not have. A failed write is kept until
/// [`finish`](Self::finish), so that a producer's inner loop need not handle it.
pub struct GroupWriter<'a> {
    sink: &'a mut dyn Sink,
    group: Group,
    streams: Vec<StreamState>,
    batch_words: usize,
    next_tickets: Vec<u32>,
    timings: Vec<Timing>,
    status: io::Result<()>,
}

struct StreamState {
    builder: BatchBuilder,
    definitions: Definitions,
}

impl<'a> GroupWriter<'a> {
    /// Begins a group, which must have all its agents and memories.
    pub fn new(sink: &'a mut dyn Sink, group: Group) -> Self {
        let status =
            group.validate().map_err(io::Error::other).and_then(|()| sink.begin_group(&group));
        let stream = |_| StreamState {
            builder: BatchBuilder::default(),
            definitions: Definitions::new(group.agents.len()),
        };
        let streams: Vec<_> = group.agents.iter().map(stream).collect();
        let batch_words = (GROUP_WORDS / streams.len().max(1)).clamp(BATCH_WORDS.0, BATCH_WORDS.1);
        Self {
            sink,
            group,
            streams,
            batch_words,
            next_tickets: Vec::new(),
            timings: Vec::new(),
            status,
        }
    }

    /// The tables so far.
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// The tables, for a caller that only appends to those that may grow.
    pub(crate) fn group_mut(&mut self) -> &mut Group {
        &mut self.group
    }

    /// Appends a site.
    pub fn add_site(&mut self, site: Site) -> SiteId {
        self.group.add_site(site)
    }

    /// Appends an object.
    pub fn add_object(&mut self, object: Object) -> ObjectId {
        self.group.add_object(object)
    }

    /// Appends a kind of queue.
    pub fn add_queue(&mut self, queue: Queue) -> QueueId {
        self.group.add_queue(queue)
    }

    /// Appends a text.
    pub fn add_text(&mut self, text: impl Into<String>) -> TextId {
        self.group.add_text(text)
    }

    /// The id of `access` in this agent's stream. It stays valid while [`era`](Self::era) stays the
    /// same, and only recording a step of this agent can change that.
    pub fn define(&mut self, agent: AgentId, access: Access) -> AccessId {
        if self.streams[agent.index()].builder.size() >= 2 * self.batch_words {
            self.send_batch(agent);
        }
        let stream = &mut self.streams[agent.index()];
        stream.definitions.id_of(access, |new| stream.builder.define(new.clone()))
    }

    /// How often this agent's stream has forgotten its definitions.
    #[inline]
    pub fn era(&self, agent: AgentId) -> u32 {
        self.streams[agent.index()].definitions.era
    }

    /// Records an access.
    #[inline]
    pub fn access(&mut self, agent: AgentId, id: AccessId) {
        self.streams[agent.index()].builder.access(id);
        // A batch is cut at an event where it can be, so that a loop's runs stay whole.
        self.cut_at(agent, 2 * self.batch_words);
    }

    /// Records a few consecutive accesses, at least one. It is no part of the stable API.
    #[doc(hidden)]
    #[inline]
    pub fn accesses(&mut self, agent: AgentId, ids: impl ExactSizeIterator<Item = AccessId>) {
        self.streams[agent.index()].builder.accesses(ids);
        self.cut_at(agent, 2 * self.batch_words);
    }

    /// Records a store with a digest for each span. Stores of one site that may overlap need this.
    pub fn store(&mut self, agent: AgentId, id: AccessId, digests: &[Digest]) {
        self.streams[agent.index()].builder.store(id, digests);
        self.cut_at(agent, self.batch_words);
    }

    /// Records an event with no ticket: its order follows from its object's rules, or is not known.
    pub fn event(&mut self, agent: AgentId, event: &Event) {
        self.event_with_ticket(agent, event, None);
    }

    /// Records an event with its object's next ticket, for a producer that calls in the order in
    /// which operations take effect. A wait that never returned gets none.
    pub fn event_in_order(&mut self, agent: AgentId, event: &Event) {
        let ticket = event.object.filter(|_| event.returned).map(|object| {
            self.next_tickets.resize(self.next_tickets.len().max(object.index() + 1), 0);
            let next = &mut self.next_tickets[object.index()];
            std::mem::replace(next, next.wrapping_add(1))
        });
        self.event_with_ticket(agent, event, ticket);
    }

    /// Records an event with a ticket of the producer's own. An object's tickets count from 0 with
    /// no hole.
    pub fn event_with_ticket(&mut self, agent: AgentId, event: &Event, ticket: Option<u32>) {
        self.streams[agent.index()].builder.event(event, ticket);
        self.cut_at(agent, self.batch_words);
    }

    /// Records a timing.
    #[inline]
    pub fn timing(&mut self, timing: Timing) {
        self.timings.push(timing);
        if self.timings.len() >= TIMINGS_AT_ONCE {
            self.flush_timings();
        }
    }

    /// Whether a write has failed, so that going on is pointless.
    pub fn has_failed(&self) -> bool {
        self.status.is_err()
    }

    /// Ends the group, and returns the first failure.
    pub fn finish(mut self) -> io::Result<()> {
        for agent in 0..self.streams.len() {
            self.cut_at(AgentId(agent as u32), 1);
        }
        if !self.timings.is_empty() {
            self.flush_timings();
        }
        self.status?;
        self.group.validate().map_err(io::Error::other)?;
        self.sink.end_group(&self.group)
    }

    #[inline]
    fn cut_at(&mut self, agent: AgentId, words: usize) {
        if self.streams[agent.index()].builder.size() >= words {
            self.flush(agent);
        }
    }

    #[cold]
    fn send_batch(&mut self, agent: AgentId) {
        let stream = &mut self.streams[agent.index()];
        if self.status.is_ok() {
            self.status = self.sink.batch(&self.group, agent, &stream.builder.batch);
        }
        stream.definitions.count_uses(stream.builder.batch.most_accesses());
        stream.builder.clear();
    }

    /// Sends the batch after a step, which is when the stream may forget its definitions.
    #[cold]
    fn flush(&mut self, agent: AgentId) {
        self.send_batch(agent);
        let stream = &mut self.streams[agent.index()];
        stream.builder.batch.forgets = stream.definitions.forget_if_due();
    }

    #[cold]
    fn flush_timings(&mut self) {
        if self.status.is_ok() {
            self.status = self.sink.timings(&self.group, &self.timings);
        }
        self.timings.clear();
    }
}
