//! A trace that is held uncompressed in memory: what the text form parses to, and what tests build.

use std::io;

use crate::{AgentId, Batch, Group, Header, ReadError, Sink, Source, Stream, Timing};

/// A [`Sink`] that can be read back as a [`Source`].
#[derive(Clone, Debug, Default)]
pub struct MemoryTrace {
    header: Header,
    groups: Vec<StoredGroup>,
}

#[derive(Clone, Debug)]
struct StoredGroup {
    tables: Group,
    streams: Vec<Vec<Batch>>,
    timings: Vec<Timing>,
}

impl StoredGroup {
    fn is_like(&self, other: &Self) -> bool {
        let Group { name: _, agents, memories, queues, objects, sites, texts } = &self.tables;
        let it = &other.tables;
        all_alike(&self.streams, &other.streams, |a, b| all_alike(a, b, Batch::is_like))
            && (agents, memories, queues) == (&it.agents, &it.memories, &it.queues)
            && (objects, sites, texts) == (&it.objects, &it.sites, &it.texts)
    }
}

fn all_alike<T>(a: &[T], b: &[T], are_alike: impl Fn(&T, &T) -> bool) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| are_alike(a, b))
}

impl MemoryTrace {
    /// A trace with no groups.
    pub fn new(header: Header) -> Self {
        Self { header, groups: Vec::new() }
    }

    /// Whether the two differ at most in the names and timings of their groups. It is no part of
    /// the stable API.
    #[doc(hidden)]
    pub fn is_like(&self, other: &Self) -> bool {
        all_alike(&self.groups, &other.groups, StoredGroup::is_like) && self.header == other.header
    }

    fn open_group(&mut self) -> io::Result<&mut StoredGroup> {
        self.groups.last_mut().ok_or_else(|| io::Error::other("no group has begun"))
    }

    fn stored(&self, group: usize) -> Result<&StoredGroup, ReadError> {
        self.groups
            .get(group)
            .ok_or_else(|| ReadError::Io(format!("the trace has no group {group}")))
    }
}

impl Sink for MemoryTrace {
    fn begin_group(&mut self, group: &Group) -> io::Result<()> {
        let streams = vec![Vec::new(); group.agents.len()];
        self.groups.push(StoredGroup { tables: group.clone(), streams, timings: Vec::new() });
        Ok(())
    }

    fn batch(&mut self, _: &Group, agent: AgentId, batch: &Batch) -> io::Result<()> {
        let stream = self.open_group()?.streams.get_mut(agent.index());
        stream.ok_or_else(|| io::Error::other("the agent is not declared"))?.push(batch.clone());
        Ok(())
    }

    fn timings(&mut self, _: &Group, timings: &[Timing]) -> io::Result<()> {
        self.open_group()?.timings.extend_from_slice(timings);
        Ok(())
    }

    fn end_group(&mut self, group: &Group) -> io::Result<()> {
        self.open_group()?.tables.clone_from(group);
        Ok(())
    }
}

impl Source for MemoryTrace {
    fn header(&self) -> &Header {
        &self.header
    }

    fn damage(&self) -> &[ReadError] {
        &[]
    }

    fn group_count(&self) -> usize {
        self.groups.len()
    }

    fn group(&self, group: usize) -> Result<Group, ReadError> {
        Ok(self.stored(group)?.tables.clone())
    }

    fn stream(&self, group: usize, agent: AgentId) -> Box<dyn Stream + '_> {
        let batches = self.groups.get(group).and_then(|group| group.streams.get(agent.index()));
        Box::new(StoredStream(batches.map_or(&[][..], Vec::as_slice).iter()))
    }

    fn timings(&self, group: usize, visit: &mut dyn FnMut(&[Timing])) -> Result<(), ReadError> {
        visit(&self.stored(group)?.timings);
        Ok(())
    }
}

struct StoredStream<'a>(std::slice::Iter<'a, Batch>);

impl Stream for StoredStream<'_> {
    fn next_batch(&mut self, batch: &mut Batch) -> Result<bool, ReadError> {
        Ok(self.0.next().map(|next| batch.clone_from(next)).is_some())
    }
}
