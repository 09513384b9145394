//! Reads one agent's stream and checks it against its group, so that the rest may index freely.

use trace_formats::{AgentId, Batch, Group, Source, Stream, limits};

use crate::draft::Names;

/// The streams of one group, which can be read any number of times.
#[derive(Clone, Copy)]
pub struct Streams<'a> {
    pub source: &'a dyn Source,
    /// The group's index in the source.
    pub index: usize,
    pub names: Names<'a>,
}

impl<'a> Streams<'a> {
    pub fn cursor(self, agent: AgentId) -> Cursor<'a> {
        Cursor::new(self.source, self.index, self.names.group, agent)
    }
}

/// Why a stream cannot be read any further.
#[derive(Debug)]
pub struct Damage(pub String);

pub struct Cursor<'a> {
    group: &'a Group,
    agent: AgentId,
    stream: Box<dyn Stream + 'a>,
    defined: usize,
    pub batch: Batch,
}

impl<'a> Cursor<'a> {
    pub fn new(source: &'a dyn Source, index: usize, group: &'a Group, agent: AgentId) -> Self {
        Self {
            group,
            agent,
            stream: source.stream(index, agent),
            defined: 0,
            batch: Batch::default(),
        }
    }

    /// Replaces the batch with the next one, or returns false at the end of the stream.
    pub fn refill(&mut self) -> Result<bool, Damage> {
        if !self.stream.next_batch(&mut self.batch).map_err(|error| Damage(error.to_string()))? {
            self.batch = Batch::default();
            return Ok(false);
        }
        let group = self.group;
        let batch = &self.batch;
        self.defined = batch.definitions().len() + if batch.forgets() { 0 } else { self.defined };
        if self.defined > limits::DEFINITIONS {
            return Err(self.damage(&format!(
                "it defines more than {} accesses at once",
                limits::DEFINITIONS
            )));
        }
        let accesses = group.validate_definitions(self.agent, batch);
        let events = || {
            batch.events().iter().try_for_each(|event| group.validate_event(event, self.defined))
        };
        accesses.and_then(|()| events()).map(|()| true).map_err(|problem| self.damage(&problem))
    }

    /// Checks that no step follows the agent's exit, since none would be replayed.
    pub fn expect_end(&mut self) -> Result<(), Damage> {
        while self.batch.next_step() == Ok(None) {
            if !self.refill()? {
                return Ok(());
            }
        }
        Err(self.damage("it goes on after its exit"))
    }

    pub fn damage(&self, problem: &str) -> Damage {
        Damage(format!(
            "{}, stream of {}: {problem}",
            self.group.name,
            self.group.agents[self.agent.index()].name
        ))
    }
}
