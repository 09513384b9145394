//! Looks for a schedule that reaches a goal.
//!
//! It is a depth-first search over states, as in an explicit-state model checker. Its first path
//! runs the causal past of the offending operation and nothing else, and is usually the witness.
//! Small programs are searched to the end, which refutes a prediction.
//!
//! A witness is sound because it is run: each step is one that the object's state allows. One
//! partial-order reduction applies. A step that changes no object can disable no other step, so it
//! is taken at once, unless the goal needs an agent to be blocked.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use trace_formats::Op;

use super::machine::Machine;
use super::program::StepId;
use crate::conclusions::Goal;
use crate::draft::Point;
use crate::objects;

/// How many steps one search may take back before it gives up.
const DETOURS: u64 = 1 << 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The machine stands at the goal.
    Found,
    /// No schedule of the recorded events reaches it.
    Refuted,
    Undecided,
}

/// Steps that are not run, and steps that are tried first.
struct Plan<'a> {
    stops: Vec<StepId>,
    past: &'a [u32],
    /// An enabled wait can be run at once, because the goal does not need anybody to be blocked.
    hurries_waits: bool,
}

/// Searches for `goal`, with the operation at `point` next. `effort` is what all searches of a
/// group have left to spend.
pub fn prove(
    machine: &mut Machine,
    point: Point,
    past: &[u32],
    goal: &Goal,
    effort: &mut u64,
) -> Answer {
    let program = machine.program;
    let (target, other) = match *goal {
        Goal::Before(other) => (program.effect_of(point), program.effect_of(other)),
        Goal::Beside(other) => (Some(program.step_at(point)), Some(program.step_at(other))),
        _ => (program.effect_of(point), None),
    };
    let Some(mut target) = target else { return Answer::Undecided };
    let is_deadlock = matches!(goal, Goal::Deadlock);
    let second_half =
        program.actors[target.0].get(target.1 + 1).filter(|next| next.position == point.position);
    if is_deadlock && second_half.is_some_and(|next| next.event.op == Op::Await) {
        target.1 += 1;
    }
    let mut past = past.to_vec();
    past.resize(program.agents(), 0);
    past[point.agent.index()] = point.position + 1;
    let plan = Plan {
        stops: [target].into_iter().chain(other).collect(),
        past: &past,
        hurries_waits: !is_deadlock,
    };
    let answer = search(machine, &plan, effort, |machine| {
        let Some(step) = machine.next_step(target.0).filter(|_| machine.next[target.0] == target.1)
        else {
            return false;
        };
        step.depends_on.is_none_or(|needed| is_deadlock || machine.has_run(needed))
            && match goal {
                Goal::State(accepts) => machine.state(step).is_some_and(accepts),
                Goal::Before(_) => other.is_some(),
                Goal::Beside(_) => other.is_some_and(|(actor, index)| machine.next[actor] == index),
                Goal::Deadlock => (0..program.actors.len())
                    .all(|actor| !machine.is_enabled(actor) && machine.is_truly_stopped(actor)),
            }
    });
    // Engines deliver in order here and values are kept as recorded. The hardware has more freedom.
    let is_exact =
        program.is_whole && program.actors.iter().flatten().all(|step| step.depends_on.is_none());
    if answer == Answer::Refuted && !is_exact { Answer::Undecided } else { answer }
}

/// Searches for a schedule in which every wait returns that the trace says did.
pub fn complete(machine: &mut Machine, effort: &mut u64) -> Answer {
    let plan = Plan { stops: Vec::new(), past: &[], hurries_waits: true };
    let is_done =
        |machine: &Machine, actor| machine.next_step(actor).is_none_or(|step| !step.event.returned);
    search(machine, &plan, effort, |machine| {
        (0..machine.next.len()).all(|actor| is_done(machine, actor))
    })
}

fn search(
    machine: &mut Machine,
    plan: &Plan,
    effort: &mut u64,
    is_goal: impl Fn(&Machine) -> bool,
) -> Answer {
    let mut seen = FxHashSet::default();
    let mut untried = vec![plan.moves(machine)];
    let mut detours = 0;
    let mut is_new = true;
    while !(is_new && is_goal(machine)) {
        let Some(moves) = untried.last_mut() else { return Answer::Refuted };
        if detours > DETOURS || *effort == 0 {
            return Answer::Undecided;
        }
        *effort = effort.saturating_sub(machine.next.len() as u64);
        is_new = match moves.pop() {
            Some(actor) => {
                machine.step(actor);
                seen.insert(machine.digest())
            }
            None => {
                untried.pop();
                false
            }
        };
        if is_new {
            untried.push(plan.moves(machine));
        } else {
            machine.undo();
            detours += 1;
        }
    }
    Answer::Found
}

impl Plan<'_> {
    /// The actors that can step, the one to try first at the end.
    fn moves(&self, machine: &Machine) -> SmallVec<[usize; 4]> {
        let program = machine.program;
        let can_step = |&actor: &usize| {
            machine.is_enabled(actor) && !self.stops.contains(&(actor, machine.next[actor]))
        };
        let step = |actor: usize| &program.actors[actor][machine.next[actor]];
        let mut moves: SmallVec<[usize; 4]> = (0..program.actors.len()).filter(can_step).collect();
        let is_past = |actor: usize| {
            self.past
                .get(program.agent_of(actor).index())
                .is_some_and(|&past| step(actor).position < past)
        };
        let is_harmless =
            |actor: usize| step(actor).is_issue || !objects::changes_state(&step(actor).event.op);
        if let Some(&actor) = moves.iter().find(|&&actor| self.hurries_waits && is_harmless(actor))
        {
            return SmallVec::from_slice(&[actor]);
        }
        moves.sort_by_key(|&actor| {
            std::cmp::Reverse((
                !is_past(actor),
                !is_harmless(actor),
                actor >= program.agents(),
                step(actor).position,
            ))
        });
        moves
    }
}
