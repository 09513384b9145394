//! Runs a [`Program`] one step at a time, forwards and back, on the objects' plain states.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxSeededState;
use smallvec::SmallVec;
use trace_formats::{Group, ObjectId, Op, Until};

use super::program::{Program, ProgramStep, StepId};
use crate::objects::State;

struct Undo {
    actor: usize,
    states: SmallVec<[(usize, State); 1]>,
    digest: u64,
}

pub struct Machine<'a> {
    pub program: &'a Program,
    /// For each actor, the index of its next step.
    pub next: Vec<usize>,
    states: Vec<Option<State>>,
    barriers: Vec<usize>,
    history: Vec<Undo>,
    /// A hash of all positions and states.
    digest: u64,
}

fn digest_of(value: impl Hash) -> u64 {
    let hash = FxSeededState::with_seed(0x9e37_79b9).hash_one(value);
    (hash ^ hash >> 31)
        .wrapping_mul(0xbf58_476d_1ce4_e5b9)
        .rotate_left(29)
        .wrapping_mul(0x94d0_49bb_1331_11eb)
}

impl<'a> Machine<'a> {
    pub fn new(program: &'a Program, group: &Group) -> Self {
        let states: Vec<_> =
            (0..group.objects.len() as u32).map(|id| State::new(group, ObjectId(id))).collect();
        let barriers = (0..states.len())
            .filter(|&index| matches!(states[index], Some(State::Barrier(_))))
            .collect();
        Self {
            program,
            next: vec![0; program.actors.len()],
            states,
            barriers,
            history: Vec::new(),
            digest: 0,
        }
    }

    pub fn digest(&self) -> u64 {
        self.digest
    }

    /// The actors that have stepped, in order.
    pub fn order(&self) -> impl Iterator<Item = usize> {
        self.history.iter().map(|undo| undo.actor)
    }

    pub fn next_step(&self, actor: usize) -> Option<&'a ProgramStep> {
        self.program.actors[actor].get(self.next[actor])
    }

    pub fn state(&self, next_step: &ProgramStep) -> Option<&State> {
        self.states[next_step.event.object?.index()].as_ref()
    }

    pub fn has_run(&self, (actor, index): StepId) -> bool {
        self.next[actor] > index
    }

    /// Whether the hardware would let the actor's next step return.
    fn is_allowed(&self, actor: usize, step: &ProgramStep) -> bool {
        step.is_issue
            || self
                .state(step)
                .is_none_or(|state| state.allows(self.program.agent_of(actor), &step.event.op))
    }

    /// Whether the actor can step. Nothing follows a wait that never returned, so it never steps.
    pub fn is_enabled(&self, actor: usize) -> bool {
        self.next_step(actor).is_some_and(|step| {
            step.event.returned
                && step.depends_on.is_none_or(|needed| self.has_run(needed))
                && self.is_allowed(actor, step)
        })
    }

    /// Whether the actor, which cannot step, is held by the hardware and not by what the trace
    /// lacks.
    pub fn is_truly_stopped(&self, actor: usize) -> bool {
        let is_engine = actor >= self.program.agents();
        match self.next_step(actor) {
            _ if is_engine => true,
            None => self.program.actors[actor].last().is_some_and(|last| last.event.op == Op::Exit),
            Some(step) => match step.event.op {
                Op::Wait { until: Until::Any, .. } => step.depends_on.is_some(),
                _ => !self.is_allowed(actor, step),
            },
        }
    }

    pub fn step(&mut self, actor: usize) {
        let step = &self.program.actors[actor][self.next[actor]];
        let mut undo = Undo { actor, states: SmallVec::new(), digest: self.digest };
        let object = step.event.object.map(ObjectId::index).filter(|_| !step.is_issue);
        let barriers = if step.event.op == Op::Exit { &self.barriers[..] } else { &[] };
        for index in object.into_iter().chain(barriers.iter().copied()) {
            if let Some(state) = &mut self.states[index] {
                undo.states.push((index, state.clone()));
                self.digest ^= digest_of((index, &*state));
                state.step(self.program.agent_of(actor), &step.event.op);
                self.digest ^= digest_of((index, &*state));
            }
        }
        self.digest ^= digest_of((actor, self.next[actor], "step"));
        self.next[actor] += 1;
        self.history.push(undo);
    }

    /// Takes back the last step.
    pub fn undo(&mut self) {
        if let Some(Undo { actor, states, digest }) = self.history.pop() {
            states.into_iter().for_each(|(index, state)| self.states[index] = Some(state));
            self.next[actor] -= 1;
            self.digest = digest;
        }
    }
}
