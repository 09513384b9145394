//! A group's synchronisation alone, as a small program that can run in any order.
//!
//! Every agent is an *actor*, and has a second one for its copy engine: a transfer, or an arrival
//! that trails a queue, takes effect some time after it is issued.

use rustc_hash::FxHashMap;
use trace_formats::{AgentId, Event, Group, ObjectId, ObjectKind, Op, Source, Step, Until};

use crate::cursor::Cursor;
use crate::draft::Point;
use crate::objects;

/// The most steps that are loaded. A prediction that lies beyond them gets no witness.
const MOST_STEPS: usize = 1 << 19;

/// An actor, and the index of one of its steps.
pub type StepId = (usize, usize);

#[derive(Clone, Copy, Debug)]
pub struct ProgramStep {
    pub event: Event,
    /// The position of its operation in its agent's stream.
    pub position: u32,
    pub ticket: Option<u32>,
    /// It only hands its operation to the agent's engine.
    pub is_issue: bool,
    /// A step that must come first: its issue, or the write whose value it used.
    pub depends_on: Option<StepId>,
}

#[derive(Debug)]
pub struct Program {
    /// The agents, then their engines.
    pub actors: Vec<Vec<ProgramStep>>,
    /// Every stream was read to its end, and ends in an exit or a wait that never returned.
    pub is_whole: bool,
}

pub fn is_delayed(event: &Event) -> bool {
    matches!(event.op, Op::Transfer { .. })
        || matches!(event.op, Op::Signal { .. }) && event.carries.is_some()
}

impl Program {
    pub fn load(source: &dyn Source, index: usize, group: &Group) -> Self {
        let agents = group.agents.len();
        let mut program = Self { actors: vec![Vec::new(); 2 * agents], is_whole: true };
        for agent in 0..agents {
            let mut cursor = Cursor::new(source, index, group, AgentId(agent as u32));
            program.is_whole &= program.load_stream(agent, &mut cursor, MOST_STEPS / agents.min(8));
        }
        program.link_values(group);
        program
    }

    pub fn agents(&self) -> usize {
        self.actors.len() / 2
    }

    pub fn agent_of(&self, actor: usize) -> AgentId {
        AgentId((actor % self.agents()) as u32)
    }

    /// The first step of the agent that is not before `point`. It may be one past its last.
    pub fn step_at(&self, point: Point) -> StepId {
        (
            point.agent.index(),
            self.actors[point.agent.index()].partition_point(|step| step.position < point.position),
        )
    }

    /// The step at which the operation at `point` takes effect, or at which it can block.
    pub fn effect_of(&self, point: Point) -> Option<StepId> {
        let (actor, index) = self.step_at(point);
        if !self.actors[actor].get(index)?.is_issue {
            return Some((actor, index));
        }
        let engine = actor + self.agents();
        Some((engine, self.actors[engine].partition_point(|step| step.position < point.position)))
    }

    fn load_stream(&mut self, agent: usize, cursor: &mut Cursor, most: usize) -> bool {
        let engine = agent + self.agents();
        let mut position = 0;
        let most = most.min(
            2 * MOST_STEPS - self.actors.iter().map(Vec::len).sum::<usize>().min(2 * MOST_STEPS),
        );
        while self.actors[agent].len() < most {
            let (event, ticket) = match cursor.batch.next_step() {
                Ok(Some(Step::Event(event, ticket))) => (*event, ticket),
                Ok(Some(_)) => continue,
                Ok(None) => match cursor.refill() {
                    Ok(true) => continue,
                    _ => return false,
                },
                Err(_) => return false,
            };
            let step = ProgramStep {
                event,
                position,
                ticket,
                is_issue: is_delayed(&event),
                depends_on: None,
            };
            match event.op {
                Op::Unknown { .. } | Op::Lost { .. } => return false,
                Op::Exit => self.actors[agent].push(step),
                Op::Tally { .. } => continue,
                _ if event.object.is_none() => continue,
                Op::Meet { expected } => {
                    let mut arrive = step;
                    let mut wait = ProgramStep { ticket: None, ..step };
                    arrive.event.op = Op::Arrive { expected };
                    arrive.event.returned = true;
                    wait.event.op = Op::Await;
                    self.actors[agent].extend([arrive, wait]);
                }
                _ if step.is_issue => {
                    let depends_on = Some((agent, self.actors[agent].len()));
                    self.actors[agent].push(step);
                    self.actors[engine].push(ProgramStep { is_issue: false, depends_on, ..step });
                }
                _ => self.actors[agent].push(step),
            }
            if event.op == Op::Exit || !event.returned {
                return true;
            }
            position += 1;
        }
        false
    }

    /// The trace cannot say what an agent would have done with another value. So an update, and a
    /// read with no condition, stay after the write that they saw.
    fn link_values(&mut self, group: &Group) {
        let mut flags: FxHashMap<ObjectId, Vec<(u32, StepId)>> = FxHashMap::default();
        for (actor, steps) in self.actors.iter().enumerate() {
            for (index, step) in steps.iter().enumerate() {
                if let (Some(object), Some(ticket)) = (step.event.object, step.ticket)
                    && matches!(group.objects[object.index()].kind, ObjectKind::Flag { .. })
                {
                    flags.entry(object).or_default().push((ticket, (actor, index)));
                }
            }
        }
        for steps in flags.values_mut() {
            steps.sort_unstable();
            let mut last_write = None;
            for &(_, (actor, index)) in &*steps {
                let step = &mut self.actors[actor][index];
                if matches!(step.event.op, Op::Update { .. } | Op::Wait { until: Until::Any, .. }) {
                    step.depends_on = last_write;
                }
                if let Op::Wait { until: Until::Any, seen } = &mut step.event.op {
                    *seen = None;
                }
                if objects::changes_state(&step.event.op) {
                    last_write = Some((actor, index));
                }
            }
        }
    }
}
