//! Runs a small program under every schedule, on a machine that shares no code with the analyzer.

use std::collections::{BTreeMap, BTreeSet, HashSet};

pub const OBJECTS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Post(usize),
    Get(usize),
    WaitFull(usize),
    WaitRoom(usize),
    Arrive(usize),
    WaitParity(usize, bool),
    Lock(usize),
    Unlock(usize),
    Read(u32),
    Write(u32),
}

/// An agent, and the index of one of its steps.
pub type At = (usize, usize);

#[derive(Debug)]
pub struct Program {
    pub agents: Vec<Vec<Step>>,
    /// Each semaphore's max, or each barrier's count.
    pub depths: [u32; OBJECTS],
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct State {
    next: Vec<usize>,
    /// A semaphore's value, a barrier's arrivals in all, or a mutex's holder plus 1.
    values: [u32; OBJECTS],
}

/// What can happen in some schedule.
#[derive(Debug, Default)]
pub struct Possibilities {
    pub gets_at_zero: BTreeSet<At>,
    pub posts_past_max: BTreeSet<At>,
    /// Steps at which an agent can be left for ever.
    pub stuck: BTreeSet<At>,
    /// Conflicting accesses that can both be next.
    pub races: BTreeSet<[At; 2]>,
    /// The phases in which each arrival or wait can take place.
    pub phases: BTreeMap<At, BTreeSet<u32>>,
    /// One schedule that runs to the end.
    pub passing: Option<Vec<usize>>,
}

impl Program {
    pub fn explore(&self, rng: &mut fastrand::Rng) -> Possibilities {
        let mut found = Possibilities::default();
        let mut seen = HashSet::new();
        let mut stack =
            vec![(State { next: vec![0; self.agents.len()], values: [0; OBJECTS] }, Vec::new())];
        while let Some((state, schedule)) = stack.pop() {
            if !seen.insert(state.clone()) {
                continue;
            }
            let mut heads: Vec<(At, Step)> = (0..self.agents.len())
                .filter_map(|agent| {
                    Some(((agent, state.next[agent]), *self.agents[agent].get(state.next[agent])?))
                })
                .collect();
            for (&(a, first), &(b, second)) in
                heads.iter().flat_map(|a| heads.iter().map(move |b| (a, b)))
            {
                if let (Step::Write(x), Step::Read(y) | Step::Write(y)) = (first, second)
                    && x == y
                    && a != b
                {
                    found.races.insert([a.min(b), a.max(b)]);
                }
            }
            rng.shuffle(&mut heads);
            let before = stack.len();
            for &(at, step) in &heads {
                if let Some(next) = self.step(&state, at, step, &mut found) {
                    stack.push((next, [&schedule[..], &[at.0]].concat()));
                }
            }
            if heads.is_empty() {
                found.passing.get_or_insert(schedule);
            } else if stack.len() == before {
                found.stuck.extend(heads.iter().map(|(at, _)| at));
            }
        }
        found
    }

    fn step(&self, state: &State, at: At, step: Step, found: &mut Possibilities) -> Option<State> {
        let State { mut next, mut values } = state.clone();
        next[at.0] += 1;
        let phase = |barrier: usize| state.values[barrier] / self.depths[barrier];
        match step {
            Step::Post(semaphore) => {
                found
                    .posts_past_max
                    .extend((values[semaphore] >= self.depths[semaphore]).then_some(at));
                values[semaphore] += 1;
            }
            Step::Get(semaphore) => {
                found.gets_at_zero.extend((values[semaphore] == 0).then_some(at));
                values[semaphore] = values[semaphore].saturating_sub(1);
            }
            Step::WaitFull(semaphore) if values[semaphore] == 0 => return None,
            Step::WaitRoom(semaphore) if values[semaphore] >= self.depths[semaphore] => {
                return None;
            }
            Step::WaitParity(barrier, odd) if (phase(barrier) % 2 == 1) == odd => return None,
            Step::Arrive(barrier) | Step::WaitParity(barrier, _) => {
                found.phases.entry(at).or_default().insert(phase(barrier));
                values[barrier] += u32::from(matches!(step, Step::Arrive(_)));
            }
            Step::Lock(mutex) if values[mutex] != 0 => return None,
            Step::Lock(mutex) => values[mutex] = at.0 as u32 + 1,
            Step::Unlock(mutex) => values[mutex] = 0,
            _ => {}
        }
        Some(State { next, values })
    }
}
