//! Keeps the trace of one run until it has been analysed.
//!
//! Compressing and reopening a short trace takes longer than running and analysing it, so that one
//! stays as it is. A longer one moves into a container, which keeps memory flat.
//!
//! Invariant: either way the analyzer reads the very batches that the simulator wrote.

use std::io;

use tempfile::SpooledTempFile;
use trace_formats::{
    AgentId, Batch, Group, Header, MemoryTrace, Sink, Source, Timing, TraceWriter,
};

use crate::{Error, evidence};

/// A group's open batches are bounded in all, so one for each agent is. This bounds a large group.
const MOST_BATCHES: usize = 64;

struct Spool<'a> {
    header: Header,
    /// The batches so far, until they go to one of the next two.
    held: Vec<(AgentId, Batch)>,
    container: Option<TraceWriter<&'a mut SpooledTempFile>>,
    short: Option<MemoryTrace>,
    /// For the container.
    file: Option<&'a mut SpooledTempFile>,
}

#[expect(clippy::large_enum_variant, reason = "a run has one")]
pub(super) enum Spooled {
    Short(MemoryTrace),
    Long(Box<dyn Source + Send>),
}

impl Spooled {
    pub fn source(&self) -> &dyn Source {
        match self {
            Self::Short(trace) => trace,
            Self::Long(source) => &**source,
        }
    }
}

/// The trace that `run` writes, which is one group.
pub(super) fn spooled<T>(
    header: Header,
    run: impl FnOnce(&mut dyn Sink) -> io::Result<T>,
) -> Result<(Spooled, T), Error> {
    let mut file = evidence::spool_file();
    let held = Vec::new();
    let mut spool = Spool { header, held, container: None, short: None, file: Some(&mut file) };
    let result = run(&mut spool).map_err(evidence::not_kept)?;
    let Some(container) = spool.container else {
        let short = spool.short.unwrap_or_else(|| MemoryTrace::new(spool.header));
        return Ok((Spooled::Short(short), result));
    };
    container.finish().map_err(evidence::not_kept)?;
    Ok((Spooled::Long(evidence::open_spool_file(file)?), result))
}

impl Spool<'_> {
    /// Begins the group in `sink`, with what is held. Tables only grow, so `group` has all it
    /// names.
    fn pass_on(&mut self, group: &Group, sink: &mut dyn Sink) -> io::Result<()> {
        sink.begin_group(group)?;
        self.held.drain(..).try_for_each(|(agent, batch)| sink.batch(group, agent, &batch))
    }

    fn container(&mut self, group: &Group) -> io::Result<&mut dyn Sink> {
        if let Some(file) = self.file.take() {
            let mut writer = TraceWriter::new(file, &self.header)?;
            self.pass_on(group, &mut writer)?;
            self.container = Some(writer);
        }
        Ok(self.container.as_mut().ok_or_else(|| io::Error::other("an earlier write failed"))?)
    }
}

impl Sink for Spool<'_> {
    fn begin_group(&mut self, _: &Group) -> io::Result<()> {
        let is_first = self.short.is_none() && self.container.is_none();
        if is_first { Ok(()) } else { Err(io::Error::other("a run has one group")) }
    }

    fn batch(&mut self, group: &Group, agent: AgentId, batch: &Batch) -> io::Result<()> {
        if self.container.is_some() || self.held.len() >= group.agents.len().min(MOST_BATCHES) {
            return self.container(group)?.batch(group, agent, batch);
        }
        self.held.push((agent, batch.clone()));
        Ok(())
    }

    fn timings(&mut self, group: &Group, timings: &[Timing]) -> io::Result<()> {
        self.container(group)?.timings(group, timings)
    }

    fn end_group(&mut self, group: &Group) -> io::Result<()> {
        if let Some(writer) = &mut self.container {
            return writer.end_group(group);
        }
        let mut short = MemoryTrace::new(std::mem::take(&mut self.header));
        self.pass_on(group, &mut short)?;
        self.short.insert(short).end_group(group)
    }
}

#[cfg(test)]
mod tests {
    use trace_formats::{Agent, Event, GroupWriter, Op, Site, Step};

    use super::*;

    #[test]
    fn short_and_long_traces_keep_every_event_and_late_tables() {
        for count in [3, 200_000] {
            let run = |sink: &mut dyn Sink| {
                let mut group = Group::new("group");
                let agent = group.add_agent(Agent::new("warp", 32));
                let mut writer = GroupWriter::new(sink, group);
                for (text, count) in [("first", count - 1), ("last", 1)] {
                    let event = Event::new(writer.add_site(Site::new(text)), Op::SyncLanes);
                    (0..count).for_each(|_| writer.event(agent, &event));
                }
                writer.finish()
            };
            let (trace, ()) = spooled(Header::default(), run).unwrap();
            let source = trace.source();
            let mut stream = source.stream(0, AgentId(0));
            let mut batch = Batch::default();
            let mut by_site = [0; 2];
            while stream.next_batch(&mut batch).unwrap() {
                while let Some(Step::Event(event, _)) = batch.next_step().unwrap() {
                    by_site[event.site.index()] += 1;
                }
            }
            assert_eq!(by_site, [count - 1, 1]);
            assert_eq!(source.group(0).unwrap().sites.len(), 2);
        }
    }
}
