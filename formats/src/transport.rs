//! How traces travel: producers push into a [`Sink`], consumers pull from a [`Source`].

use std::io;

use crate::{AgentId, Batch, Group, Header, Timing};

/// Receives a trace, one group after another. Producers reach it through a
/// [`GroupWriter`](crate::GroupWriter).
///
/// Every call gets the group's tables as they stand. They only grow.
pub trait Sink {
    /// Starts the next group.
    fn begin_group(&mut self, group: &Group) -> io::Result<()>;
    /// Appends to one agent's stream.
    fn batch(&mut self, group: &Group, agent: AgentId, batch: &Batch) -> io::Result<()>;
    /// Appends timings.
    fn timings(&mut self, group: &Group, timings: &[Timing]) -> io::Result<()>;
    /// Ends the group.
    fn end_group(&mut self, group: &Group) -> io::Result<()>;
}

/// A trace in which every agent's stream can be read on its own, and any number of times.
///
/// The order in which a file interleaves its streams therefore means nothing to a consumer.
pub trait Source: Sync {
    /// What the trace says about itself.
    fn header(&self) -> &Header;
    /// The faults found on opening it, such as a missing end. The intact part can still be read.
    fn damage(&self) -> &[ReadError];
    /// How many groups it holds.
    fn group_count(&self) -> usize;
    /// The whole tables of a group.
    fn group(&self, group: usize) -> Result<Group, ReadError>;
    /// One agent's stream, from its start.
    fn stream(&self, group: usize, agent: AgentId) -> Box<dyn Stream + '_>;
    /// Passes a group's timings to `visit`, in the order in which they were written.
    fn timings(&self, group: usize, visit: &mut dyn FnMut(&[Timing])) -> Result<(), ReadError>;
    /// Replaces `timings` with one chunk of a group's, counted from 0, or returns false past the
    /// last. After an error it holds what was intact. By default they are all one chunk.
    fn timing_chunk(
        &self,
        group: usize,
        chunk: usize,
        timings: &mut Vec<Timing>,
    ) -> Result<bool, ReadError> {
        timings.clear();
        if chunk == 0 {
            self.timings(group, &mut |more| timings.extend_from_slice(more))?;
        }
        Ok(chunk == 0)
    }
}

/// One agent's stream.
pub trait Stream {
    /// Replaces `batch` with the next one, or returns false at the end. Nothing follows an error.
    fn next_batch(&mut self, batch: &mut Batch) -> Result<bool, ReadError>;
}

/// Why a trace, or a part of it, cannot be read. The caller adds the path.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The operating system refused.
    #[error("{0}")]
    Io(String),
    /// The input as a whole is empty, foreign, or of a newer version.
    #[error("{0}")]
    NotATrace(String),
    /// A fault in a binary file.
    #[error("byte {offset:#x}: {problem}")]
    Binary {
        /// Where, from the start of the file.
        offset: u64,
        /// What was found, and what was expected.
        problem: String,
    },
    /// A fault in the text form.
    #[error("line {line}, column {column}: {problem}")]
    Text {
        /// The line, from 1.
        line: u32,
        /// The character in that line, from 1.
        column: u32,
        /// What was found, and what was expected.
        problem: String,
    },
}

/// Passes every group of `source` to `sink`. It fails on a damaged source, whose copy would pass
/// for whole.
pub fn copy(source: &dyn Source, sink: &mut dyn Sink) -> io::Result<()> {
    let invalid = |error: ReadError| io::Error::new(io::ErrorKind::InvalidData, error);
    source.damage().first().map_or(Ok(()), |fault| Err(invalid(fault.clone())))?;
    let mut batch = Batch::default();
    for index in 0..source.group_count() {
        let group = source.group(index).map_err(invalid)?;
        sink.begin_group(&group)?;
        for agent in (0..group.agents.len() as u32).map(AgentId) {
            let mut stream = source.stream(index, agent);
            while stream.next_batch(&mut batch).map_err(invalid)? {
                sink.batch(&group, agent, &batch)?;
            }
        }
        let mut outcome = Ok(());
        let read = source.timings(index, &mut |timings| {
            if outcome.is_ok() {
                outcome = sink.timings(&group, timings);
            }
        });
        outcome.and(read.map_err(invalid))?;
        sink.end_group(&group)?;
    }
    Ok(())
}
