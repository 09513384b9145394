//! Makes every choice of one run from its [`Schedule`].
//!
//! The run loop asks for an agent, runs it to its next synchronisation, atomic or poll, and asks
//! again. Random schedules are priorities with random change points, after Burckhardt et al., "A
//! Randomized Scheduler with Probabilistic Guarantees of Finding Bugs" (ASPLOS 2010).
//!
//! Invariant: an agent that can run is picked in the end, whatever the others do.

use trace_formats::AgentId;

use super::schedule::{Policy, Schedule};

/// The turns that an agent which can run may be passed over for. It only ends starvation by a spin.
const PATIENCE: u32 = 1 << 14;

/// Picks the agents of one group.
#[derive(Debug)]
pub struct Scheduler {
    schedule: Schedule,
    /// The agents, most favoured first.
    priorities: Vec<AgentId>,
    random: fastrand::Rng,
    /// Under random priorities, one turn in this many demotes the agent that took it.
    change_every: u32,
    turns: u32,
    hold: Hold,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Hold {
    Armed,
    Holding { turns: u32 },
    Released,
}

impl Scheduler {
    /// The scheduler for agents `0..agents`.
    pub fn new(schedule: &Schedule, agents: usize) -> Self {
        let mut priorities: Vec<_> = (0..agents as u32).map(AgentId).collect();
        let mut random = fastrand::Rng::with_seed(0);
        match schedule.policy {
            Policy::Fair | Policy::First => {}
            Policy::Last => priorities.reverse(),
            Policy::Random(seed) => {
                random.seed(seed);
                for index in 1..agents {
                    priorities.swap(index, random.u32(..=index as u32) as usize);
                }
            }
        }
        let change_every = 1 << random.u32(1..8);
        Self { schedule: *schedule, priorities, random, change_every, turns: 0, hold: Hold::Armed }
    }

    /// The agent to run next, or `None` if none can run.
    pub fn pick(&mut self, mut can_run: impl FnMut(AgentId) -> bool) -> Option<AgentId> {
        let mut held = None;
        if let (Hold::Holding { turns }, Some((agent, _))) = (&mut self.hold, self.schedule.hold) {
            *turns += 1;
            held = Some((agent, *turns > PATIENCE));
        }
        let free = |agent| held.is_none_or(|(held, overdue)| agent != held && !overdue);
        let Some(rank) = self.priorities.iter().position(|&agent| free(agent) && can_run(agent))
        else {
            let (agent, _) = held?;
            self.hold = Hold::Released;
            return if can_run(agent) { Some(agent) } else { self.pick(can_run) };
        };
        let agent = self.priorities[rank];
        debug_assert!(held.is_none_or(|(held, _)| held != agent));
        self.turns = self.turns.wrapping_add(1);
        match self.schedule.policy {
            Policy::Fair => self.priorities.rotate_left(rank + 1),
            Policy::Random(_) if self.random.u32(..self.change_every) == 0 => self.demote(agent),
            _ if self.turns.is_multiple_of(PATIENCE) => self.demote(agent),
            _ => {}
        }
        Some(agent)
    }

    /// Puts `agent` behind all others. Call it for an agent that spins and cannot be proved stuck.
    pub fn demote(&mut self, agent: AgentId) {
        if let Some(rank) = self.priorities.iter().position(|&other| other == agent) {
            self.priorities[rank..].rotate_left(1);
        }
    }

    /// The kernel line before which [`holds`](Self::holds) must be asked for this agent, if any.
    #[inline]
    pub fn hold_line(&self, agent: AgentId) -> Option<u32> {
        self.schedule.hold.filter(|&(held, _)| held == agent).map(|(_, line)| line)
    }

    /// Whether `agent` must end its turn before it runs kernel line `line`. It can still run; the
    /// next time that it is picked the answer is no.
    #[inline]
    pub fn holds(&mut self, agent: AgentId, line: u32) -> bool {
        if self.schedule.hold != Some((agent, line)) {
            return false;
        }
        self.hold =
            if self.hold == Hold::Released { Hold::Armed } else { Hold::Holding { turns: 0 } };
        self.hold != Hold::Armed
    }

    /// Whether a wait that may fail spuriously does so at its first try.
    pub fn first_try_fails(&self) -> bool {
        self.schedule.retry
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scheduler(schedule: &str) -> Scheduler {
        Scheduler::new(&schedule.parse().unwrap(), 3)
    }

    fn picks(schedule: &str, count: usize) -> Vec<u32> {
        let mut scheduler = scheduler(schedule);
        (0..count).map(|_| scheduler.pick(|_| true).unwrap().0).collect()
    }

    #[test]
    fn orders_pick_as_named() {
        assert_eq!(picks("fair", 5), [0, 1, 2, 0, 1]);
        assert_eq!(picks("first", 3), [0, 0, 0]);
        assert_eq!(picks("last", 3), [2, 2, 2]);
        assert_eq!(picks("random5", 500), picks("random5", 500));
        assert_ne!(picks("random5", 500), picks("random6", 500));
    }

    #[test]
    fn nobody_starves() {
        assert!(picks("first", 3 * PATIENCE as usize).contains(&2));
        let mut scheduler = scheduler("fair+hold1@9");
        assert!(scheduler.holds(AgentId(1), 9));
        assert!((0..2 * PATIENCE).any(|_| scheduler.pick(|_| true) == Some(AgentId(1))));
    }

    #[test]
    fn a_held_agent_runs_last_and_is_held_again() {
        let mut scheduler = scheduler("first+hold0@9");
        assert!(!scheduler.holds(AgentId(0), 8) && !scheduler.holds(AgentId(1), 9));
        assert!(scheduler.holds(AgentId(0), 9));
        assert_eq!(scheduler.pick(|_| true), Some(AgentId(1)));
        assert_eq!(scheduler.pick(|agent| agent.0 == 0), Some(AgentId(0)));
        assert!(!scheduler.holds(AgentId(0), 9));
        assert!(scheduler.holds(AgentId(0), 9));
    }
}
