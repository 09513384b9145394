//! A trace as plain lists, with no ids for accesses and no batches: what every form must preserve.

use proptest::test_runner::{Config, RngSeed};
use trace_formats::*;

#[derive(Clone, Debug, PartialEq)]
pub enum PlainStep {
    /// An access, with its digests if it has any.
    Access(Access, Option<Vec<u32>>),
    /// An event and its ticket. A transfer's ids are replaced by its accesses.
    Event(Event, Option<u32>, [Option<Access>; 2]),
}

/// What could be read, and whether it ended without an error.
pub type Read<T> = (Vec<T>, bool);

#[derive(Clone, Debug, PartialEq)]
pub struct PlainGroup {
    pub tables: Group,
    pub streams: Vec<Read<PlainStep>>,
    pub timings: Read<Timing>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PlainTrace {
    pub header: Header,
    pub groups: Vec<PlainGroup>,
}

impl PlainTrace {
    /// Reads all of `source`, and checks that every id in it fits its tables.
    pub fn of(source: &dyn Source) -> Self {
        let group = |index| {
            let tables = source.group(index).unwrap();
            let agents = (0..tables.agents.len() as u32).map(AgentId);
            let streams = agents
                .map(|agent| steps(&tables, agent, &mut *source.stream(index, agent)))
                .collect();
            let mut timings = Vec::new();
            let whole = source.timings(index, &mut |more| timings.extend_from_slice(more)).is_ok();
            timings.iter().for_each(|timing| tables.validate_timing(timing).unwrap());
            PlainGroup { tables, streams, timings: (timings, whole) }
        };
        Self {
            header: source.header().clone(),
            groups: (0..source.group_count()).map(group).collect(),
        }
    }

    /// Writes the trace, with the agents' steps interleaved.
    pub fn write(&self, sink: &mut dyn Sink) -> std::io::Result<()> {
        for group in &self.groups {
            // Texts come late, so that the tables take more than one chunk.
            let mut early = group.tables.clone();
            let texts = std::mem::take(&mut early.texts);
            let mut writer = GroupWriter::new(sink, early);
            texts.into_iter().for_each(|text| _ = writer.add_text(text));
            for position in 0..group.streams.iter().map(|(steps, _)| steps.len()).max().unwrap_or(0)
            {
                for (agent, (steps, _)) in (0..).map(AgentId).zip(&group.streams) {
                    steps
                        .get(position)
                        .into_iter()
                        .for_each(|step| write_step(&mut writer, agent, step));
                }
            }
            group.timings.0.iter().for_each(|&timing| writer.timing(timing));
            writer.finish()?;
        }
        Ok(())
    }

    pub fn container(&self) -> Vec<u8> {
        let mut writer = TraceWriter::new(Vec::new(), &self.header).unwrap();
        self.write(&mut writer).unwrap();
        writer.finish().unwrap()
    }
}

fn write_step(writer: &mut GroupWriter, agent: AgentId, step: &PlainStep) {
    match step.clone() {
        PlainStep::Access(access, None) => {
            let id = writer.define(agent, access);
            writer.access(agent, id);
        }
        PlainStep::Access(access, Some(digests)) => {
            let id = writer.define(agent, access);
            writer.store(
                agent,
                id,
                &digests.into_iter().map(std::num::NonZeroU32::new).collect::<Vec<_>>(),
            );
        }
        PlainStep::Event(mut event, ticket, accesses) => {
            if let Op::Transfer { write, read, .. } = &mut event.op {
                [*write, *read] =
                    accesses.map(|access| access.map(|access| writer.define(agent, access)));
            }
            writer.event_with_ticket(agent, &event, ticket);
        }
    }
}

fn steps(tables: &Group, agent: AgentId, stream: &mut dyn Stream) -> Read<PlainStep> {
    let mut steps = Vec::new();
    let mut batch = Batch::default();
    let mut defined = Vec::<Access>::new();
    loop {
        match stream.next_batch(&mut batch) {
            Ok(true) => {}
            outcome => return (steps, outcome.is_ok()),
        }
        if batch.forgets() {
            defined.clear();
        }
        batch
            .definitions()
            .iter()
            .for_each(|access| tables.validate_access(agent, access).unwrap());
        defined.extend_from_slice(batch.definitions());
        assert!(defined.len() <= limits::DEFINITIONS);
        while let Some(step) = batch.next_step().unwrap() {
            match step {
                Step::Accesses(ids) => {
                    steps.extend(
                        ids.iter().map(|&id| PlainStep::Access(defined[id as usize].clone(), None)),
                    );
                }
                Step::Store(id, digests) => {
                    steps.push(PlainStep::Access(defined[id.index()].clone(), Some(digests.into())))
                }
                Step::Event(&(mut event), ticket) => {
                    tables.validate_event(&event, defined.len()).unwrap();
                    let mut accesses = [None, None];
                    if let Op::Transfer { write, read, .. } = &mut event.op {
                        accesses =
                            [write, read].map(|id| id.take().map(|id| defined[id.index()].clone()));
                    }
                    steps.push(PlainStep::Event(event, ticket, accesses));
                }
                _ => unreachable!(),
            }
        }
    }
}

pub fn dump(source: &dyn Source) -> String {
    let mut out = Vec::new();
    text::write(source, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

/// The same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
