//! Proves predictions. A failed test says that another schedule may go wrong; it is graded
//! `possible` only when such a schedule of the recorded events has been found and run.

mod machine;
mod program;
mod search;
mod write;

use trace_formats::{AgentId, Op};

use self::machine::Machine;
use self::program::{Program, ProgramStep};
pub use self::search::Answer;
pub use self::write::write;
use crate::conclusions::{Goal, Prediction};
use crate::cursor::Streams;
use crate::draft::{Names, Point, table};
use crate::{Finding, Grade, Severity, Witness, objects};

/// What all the searches of one group may spend, in steps times actors: well under a second.
const EFFORT: u64 = 1 << 24;
const STEPS_SHOWN: usize = 5;

pub struct Prover<'a> {
    names: Names<'a>,
    program: Program,
    effort: u64,
}

impl<'a> Prover<'a> {
    pub fn new(Streams { source, index, names }: Streams<'a>) -> Self {
        Self { names, program: Program::load(source, index, names.group), effort: EFFORT }
    }

    /// The finding with the grade that it has earned, unless it is refuted.
    pub fn judge(&mut self, prediction: Prediction) -> Option<Finding> {
        let mut machine = Machine::new(&self.program, self.names.group);
        let answer = search::prove(
            &mut machine,
            prediction.target,
            &prediction.past,
            &prediction.goal,
            &mut self.effort,
        );
        let witness = (answer == Answer::Found).then(|| self.witness(machine, &prediction));
        let mut finding = prediction.finding;
        match answer {
            Answer::Found => {
                (finding.grade, finding.severity, finding.witness) =
                    (Grade::Possible, Severity::Error, witness)
            }
            Answer::Undecided if !prediction.needs_proof => finding.set_grade(Grade::Suspected),
            _ => return None,
        }
        Some(finding)
    }

    /// Whether two agents can be at these points at once.
    pub fn can_meet(&mut self, [first, second]: [Point; 2]) -> Answer {
        let mut past = vec![0; self.program.agents()];
        past[first.agent.index()] = first.position;
        search::prove(
            &mut Machine::new(&self.program, self.names.group),
            second,
            &past,
            &Goal::Beside(first),
            &mut self.effort,
        )
    }

    /// Who goes at each choice, in a schedule that lets every recorded wait return.
    pub fn feasible_order(&mut self) -> Option<Vec<AgentId>> {
        let mut machine = Machine::new(&self.program, self.names.group);
        (search::complete(&mut machine, &mut self.effort) == Answer::Found).then(|| {
            let mut next = vec![0; self.program.actors.len()];
            let is_choice = |&actor: &usize| {
                let step = &self.program.actors[actor][next[actor]];
                next[actor] += 1;
                step.ticket.is_none()
                    && step.event.object.is_some()
                    && !step.is_issue
                    && objects::is_a_choice(&step.event.op)
            };
            machine.order().filter(is_choice).map(|actor| self.program.agent_of(actor)).collect()
        })
    }

    /// Tells the end of the machine's schedule, and goes on past the goal to see what comes of it.
    fn witness(&self, mut machine: Machine, prediction: &Prediction) -> Witness {
        let mut order: Vec<usize> = machine.order().collect();
        let target = self.program.effect_of(prediction.target).map_or(0, |(actor, _)| actor);
        let object = machine.next_step(target).and_then(|step| step.event.object);
        let is_deadlock = matches!(prediction.goal, Goal::Deadlock);
        let mut rows = Vec::new();
        for &actor in order.iter().rev() {
            let step = &self.program.actors[actor][machine.next[actor] - 1];
            let is_telling =
                step.event.object == object || is_deadlock && step.event.op == Op::Lock;
            if is_telling && !step.is_issue && rows.len() < STEPS_SHOWN {
                rows.push(self.row(&machine, actor, step, "leaves"));
            }
            machine.undo();
        }
        rows.reverse();
        order.iter().for_each(|&actor| machine.step(actor));
        if machine.is_enabled(target) {
            rows.extend(
                machine.next_step(target).map(|step| self.row(&machine, target, step, "finds")),
            );
        }

        let actors = 0..self.program.actors.len();
        let mut first = Some(target).filter(|&actor| machine.is_enabled(actor));
        while let Some(actor) = first.take().or_else(|| {
            actors
                .clone()
                .filter(|&actor| machine.is_enabled(actor))
                .min_by_key(|&actor| machine.next[actor])
        }) {
            machine.step(actor);
            order.push(actor);
        }
        if actors.clone().all(|actor| machine.is_truly_stopped(actor)) {
            let stuck = (0..self.program.agents()).filter_map(|actor| {
                Some(self.row(&machine, actor, machine.next_step(actor)?, "stuck for ever"))
            });
            rows.extend(stuck.take(STEPS_SHOWN));
        }
        Witness {
            summary: table(&rows),
            order: order.into_iter().map(|actor| actor as u32).collect(),
        }
    }

    fn row(&self, machine: &Machine, actor: usize, step: &ProgramStep, link: &str) -> [String; 3] {
        let names = self.names;
        let object = step.event.object.map_or("", |object| names.object(object));
        let state = machine
            .state(step)
            .map_or(String::new(), |state| format!("{link}: {}", state.describe(names)));
        [
            names.agent(self.program.agent_of(actor)).into(),
            format!("{} {object} at {}", verb(&step.event.op), names.locate(step.event.site)),
            state,
        ]
    }
}

fn verb(op: &Op) -> &'static str {
    match op {
        Op::Arrive { .. } | Op::Signal { .. } => "arrives on",
        Op::Transfer { .. } => "delivers to",
        Op::Init { .. } => "initialises",
        Op::Invalidate => "invalidates",
        Op::Post { .. } => "posts",
        Op::Get { .. } => "gets",
        Op::Send => "sends to",
        Op::Receive => "receives from",
        Op::Lock => "takes",
        Op::Unlock => "frees",
        Op::Store { .. } | Op::Update { .. } => "writes",
        Op::Exit => "exits",
        _ => "waits on",
    }
}
