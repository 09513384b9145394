//! The hang at the end of a trace that has lost records.
//!
//! Order cannot be rebuilt across a loss, so no race is claimed after one. How each stream ends is
//! still known. If every agent has exited or is in a wait, and nothing shows that one of those
//! waits was about to return, the group hangs.

use std::collections::BTreeMap;

use trace_formats::{AgentId, Event, ObjectId, ObjectKind, Op, Source, Step, Until};

use super::hang::{self, Blocked};
use crate::Finding;
use crate::cursor::Cursor;
use crate::draft::{Names, Point};
use crate::objects::{Obstacle, Operation, State};

/// What an agent has done to an object, as far as its records and tallies show.
#[derive(Clone, Copy, Debug, Default)]
struct Part {
    gives: bool,
    takes: bool,
    /// It has taken more than it has given, as the holder of a mutex has.
    holds: bool,
}

#[derive(Default)]
struct Endings {
    exits: Vec<Point>,
    waits: Vec<Operation>,
    parts: BTreeMap<(ObjectId, AgentId), Part>,
}

pub fn hang_after_loss(source: &dyn Source, index: usize, names: Names) -> Option<Finding> {
    let mut endings = Endings::default();
    for agent in (0..names.group.agents.len() as u32).map(AgentId) {
        endings.read(agent, Cursor::new(source, index, names.group, agent))?;
    }
    let blocked = endings
        .waits
        .iter()
        .map(|&wait| Some(Blocked { wait, obstacle: endings.obstacle(names, &wait)? }));
    let blocked = blocked.collect::<Option<Vec<_>>>().filter(|blocked| !blocked.is_empty())?;
    let mut finding = hang::finding(names, &blocked, &endings.exits);
    finding.notes.push("records were lost, so this rests on how each stream ends".into());
    Some(finding)
}

impl Endings {
    /// Reads a stream, which must end in an exit or in waits that never returned.
    fn read(&mut self, agent: AgentId, mut cursor: Cursor) -> Option<()> {
        let mut position = 0;
        let waits = self.waits.len();
        while cursor.refill().ok()? {
            while let Some(step) = cursor.batch.next_step().ok()? {
                let Step::Event(&event, _) = step else { continue };
                let point = Point { agent, site: event.site, position };
                match event.op {
                    Op::Exit => self.exits.push(point),
                    _ if !event.returned => {
                        self.waits.push(Operation { point, event, ticketed: false })
                    }
                    _ => self.note(agent, &event),
                }
                position += u32::from(event.object.is_some());
            }
        }
        (self.waits.len() > waits || self.has_exited(agent)).then_some(())
    }

    fn note(&mut self, agent: AgentId, event: &Event) {
        let Some(object) = event.object else { return };
        let part = self.parts.entry((object, agent)).or_default();
        match event.op {
            Op::Tally { given, taken } => {
                *part = Part { gives: given > 0, takes: taken > 0, holds: taken != given }
            }
            Op::Lock | Op::Unlock => part.holds = event.op == Op::Lock,
            Op::Get { .. } | Op::Receive => part.takes = true,
            Op::Init { .. }
            | Op::Invalidate
            | Op::Await
            | Op::Wait { .. }
            | Op::WaitPhase { .. } => {}
            _ => part.gives = true,
        }
    }

    fn has_exited(&self, agent: AgentId) -> bool {
        self.exits.iter().any(|exit| exit.agent == agent)
    }

    /// What holds the wait back, or nothing if it was about to return.
    fn obstacle(&self, names: Names, wait: &Operation) -> Option<Obstacle> {
        let mut obstacle = Obstacle {
            expected: "its turn".into(),
            found: "a state that was lost".into(),
            ..Obstacle::default()
        };
        let Some(object) = wait.event.object else { return Some(obstacle) };
        let is_here = |agent: AgentId| {
            self.waits
                .iter()
                .any(|other| (other.point.agent, other.event.object) == (agent, Some(object)))
        };
        let agents = || (0..names.group.agents.len() as u32).map(AgentId);
        let with = |role: fn(&Part) -> bool| {
            let plays = |agent: &AgentId| {
                *agent != wait.point.agent && self.parts.get(&(object, *agent)).is_some_and(role)
            };
            agents().filter(plays).collect::<Vec<_>>()
        };
        obstacle.suppliers = match (wait.event.op, &names.group.objects[object.index()].kind) {
            (Op::Meet { expected: Some(expected) }, _) => {
                let lanes: u32 = agents()
                    .filter(|&agent| is_here(agent))
                    .map(|agent| names.group.agents[agent.index()].lanes)
                    .sum();
                (lanes < expected).then(|| {
                    with(|part| part.gives).into_iter().filter(|&agent| !is_here(agent)).collect()
                })?
            }
            (_, ObjectKind::Barrier { members }) => {
                let is_awaited = |agent: &AgentId| {
                    (members.is_empty() || members.contains(agent)) && !self.has_exited(*agent)
                };
                let absent: Vec<_> =
                    agents().filter(is_awaited).filter(|&agent| !is_here(agent)).collect();
                Some(absent).filter(|absent| !absent.is_empty())?
            }
            (Op::Lock, _) => Some(with(|part| part.holds)).filter(|holders| !holders.is_empty())?,
            (Op::Send | Op::Wait { until: Until::Room(_) | Until::AtMost(_), .. }, _) => {
                with(|part| part.takes)
            }
            _ => with(|part| part.gives),
        };
        match wait.event.op {
            Op::Wait { until, seen } => {
                let state = State::new(names.group, object)?;
                if seen.is_some_and(|seen| state.is_ended_by(until, seen)) {
                    return None;
                }
                obstacle.expected = crate::objects::condition(until);
                obstacle.found = seen.map_or(obstacle.found, |seen| format!("the reading {seen}"));
            }
            Op::WaitPhase { .. } => obstacle.expected = "a phase to end".into(),
            _ => {}
        }
        Some(obstacle)
    }
}
