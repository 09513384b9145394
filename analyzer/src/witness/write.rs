//! Writes a witness as a trace of its own, whose tickets make a replay follow it.

use std::io;

use trace_formats::{Access, AccessId, AgentId, Event, Group, GroupWriter, Op, Sink, Source, Step};

use super::machine::Machine;
use super::program::Program;
use crate::Witness;
use crate::cursor::Cursor;

pub fn write(
    source: &dyn Source,
    index: usize,
    witness: &Witness,
    sink: &mut dyn Sink,
) -> io::Result<()> {
    let group = source.group(index).map_err(io::Error::other)?;
    group.validate().map_err(io::Error::other)?;
    let program = Program::load(source, index, &group);
    let mut machine = Machine::new(&program, &group);
    let mut tickets = vec![Vec::new(); program.actors.len()];
    let mut next_tickets = vec![0; group.objects.len()];
    for actor in witness.order.iter().map(|&actor| actor as usize) {
        let step = (actor < tickets.len() && machine.is_enabled(actor))
            .then(|| machine.next_step(actor))
            .flatten();
        let step = step.ok_or_else(|| io::Error::other("the witness belongs to another trace"))?;
        // A delayed operation takes its ticket when it is issued.
        let object = step.event.object.filter(|_| actor < program.agents());
        tickets[actor].push(object.map(|object| {
            next_tickets[object.index()] += 1;
            next_tickets[object.index()] - 1
        }));
        machine.step(actor);
    }
    let mut writer = GroupWriter::new(sink, group.clone());
    for (actor, tickets) in tickets.into_iter().enumerate().take(program.agents()) {
        let stuck = machine
            .next_step(actor)
            .filter(|_| machine.is_truly_stopped(actor))
            .map(|step| step.event);
        copy_stream(source, index, &group, AgentId(actor as u32), &tickets, &mut writer)?;
        if let Some(mut wait) = stuck.filter(|wait| wait.op.can_block()) {
            wait.returned = false;
            writer.event(AgentId(actor as u32), &wait);
        }
    }
    writer.finish()
}

/// Copies a stream up to the first step that the witness does not run. There is a ticket for each
/// that it does.
fn copy_stream(
    source: &dyn Source,
    index: usize,
    group: &Group,
    agent: AgentId,
    tickets: &[Option<u32>],
    writer: &mut GroupWriter,
) -> io::Result<()> {
    let mut cursor = Cursor::new(source, index, group, agent);
    let mut tickets = tickets.iter().copied();
    let mut definitions: Vec<Access> = Vec::new();
    while cursor.refill().map_err(|damage| io::Error::other(damage.0))? {
        definitions.truncate(if cursor.batch.forgets() { 0 } else { usize::MAX });
        definitions.extend_from_slice(cursor.batch.definitions());
        let define = |writer: &mut GroupWriter, id: u32| {
            let access = definitions
                .get(id as usize)
                .ok_or_else(|| io::Error::other("an access is not defined"));
            access.map(|access| writer.define(agent, access.clone()))
        };
        while let Some(step) = cursor.batch.next_step().map_err(io::Error::other)? {
            match step {
                Step::Accesses(ids) => ids
                    .iter()
                    .try_for_each(|&id| define(writer, id).map(|id| writer.access(agent, id)))?,
                Step::Store(id, digests) => {
                    let id = define(writer, id.0)?;
                    let digests = digests.iter().map(|&digest| digest.try_into().ok());
                    writer.store(agent, id, &digests.collect::<Vec<_>>());
                }
                Step::Event(event, _) if event.object.is_none() && event.op != Op::Exit => {
                    writer.event(agent, event)
                }
                Step::Event(event, _) => {
                    let mut redefine =
                        |id: Option<AccessId>| id.map(|id| define(writer, id.0)).transpose();
                    let ops = match event.op {
                        Op::Meet { expected } => vec![Op::Arrive { expected }, Op::Await],
                        Op::Transfer { bytes, write, read } => {
                            vec![Op::Transfer {
                                bytes,
                                write: redefine(write)?,
                                read: redefine(read)?,
                            }]
                        }
                        op => vec![op],
                    };
                    for op in ops {
                        let Some(ticket) = tickets.next() else { return Ok(()) };
                        let mut event: Event = *event;
                        event.op = op;
                        event.returned = true;
                        writer.event_with_ticket(agent, &event, ticket);
                    }
                }
                _ => {}
            }
        }
    }
    Ok(())
}
