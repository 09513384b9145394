//! Totals for each agent and site, and the first iteration that differs from the others.
//!
//! An agent's iteration runs from one of its waits on the counter to the next.

use trace_formats::{AgentId, SiteId};

use crate::draft::Point;

/// How many different iterations of one agent, and how many sites, are told apart.
const MOST_SORTS: usize = 8;
const MOST_SITES: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct Iteration {
    /// Its number, from 1.
    pub number: u64,
    /// What the agent posted and got in it.
    pub amounts: [i64; 2],
    /// Its last operation.
    pub point: Point,
}

#[derive(Debug)]
struct AgentIterations {
    current: Iteration,
    /// The first iteration of each sort, and how many there were.
    sorts: Vec<(Iteration, u64)>,
}

#[derive(Debug, Default)]
pub struct IterationCounts {
    agents: Vec<AgentIterations>,
    /// For each agent, site and direction, the total.
    pub totals: Vec<(AgentId, SiteId, usize, i64)>,
}

impl IterationCounts {
    #[inline]
    pub fn wait(&mut self, point: Point) {
        let first = Iteration { number: 1, amounts: [0; 2], point };
        match self.agents.iter_mut().find(|counts| counts.current.point.agent == point.agent) {
            Some(counts) => {
                counts.close();
                counts.current = Iteration { number: counts.current.number + 1, ..first };
            }
            None => self.agents.push(AgentIterations { current: first, sorts: Vec::new() }),
        }
    }

    #[inline]
    pub fn change(&mut self, point: Point, direction: usize, amount: i64) {
        if let Some(counts) =
            self.agents.iter_mut().find(|counts| counts.current.point.agent == point.agent)
        {
            counts.current.amounts[direction] += amount;
            counts.current.point = point;
        }
        match self
            .totals
            .iter()
            .position(|total| (total.0, total.1, total.2) == (point.agent, point.site, direction))
        {
            Some(index) => self.totals[index].3 += amount,
            None if self.totals.len() < MOST_SITES => {
                self.totals.push((point.agent, point.site, direction, amount))
            }
            None => {}
        }
    }

    /// The first iteration that is unlike most of its agent's, and a usual one.
    pub fn first_slip(&self) -> Option<(Iteration, Iteration)> {
        let slip = |counts: &AgentIterations| {
            let mut counts =
                AgentIterations { current: counts.current, sorts: counts.sorts.clone() };
            counts.close();
            let &(usual, count) = counts.sorts.iter().max_by_key(|(_, count)| *count)?;
            let odd = counts
                .sorts
                .iter()
                .find(|(sort, times)| sort.amounts != usual.amounts && *times < count)?;
            Some((odd.0, usual))
        };
        self.agents.iter().filter_map(slip).min_by_key(|(odd, _)| odd.number)
    }
}

impl AgentIterations {
    #[inline]
    fn close(&mut self) {
        match self.sorts.iter().position(|(sort, _)| sort.amounts == self.current.amounts) {
            Some(index) => self.sorts[index].1 += 1,
            None if self.sorts.len() < MOST_SORTS => self.sorts.push((self.current, 1)),
            None => {}
        }
    }
}
