//! The order among a process's launches and copies, as vector clocks.
//!
//! Streams and the nodes of graphs come and go, so a component stands for a *chain*: any operations
//! of which each follows the last (Agarwal and Garg, "Efficient Dependency Tracking for Relevant
//! Events in Shared-Memory Systems", PODC 2005).

/// One operation: its chain, and its number there from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    chain: usize,
    number: u64,
}

/// A set of operations that holds all that precedes any of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Clock(Vec<u64>);

impl Clock {
    fn of_chain(&self, chain: usize) -> u64 {
        self.0.get(chain).copied().unwrap_or(0)
    }

    pub fn has(&self, stamp: Stamp) -> bool {
        self.of_chain(stamp.chain) >= stamp.number
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.0.iter().enumerate().all(|(chain, &number)| self.of_chain(chain) >= number)
    }

    pub fn add(&mut self, Stamp { chain, number }: Stamp) {
        self.0.resize(self.0.len().max(chain + 1), 0);
        self.0[chain] = self.0[chain].max(number);
    }

    pub fn join(&mut self, other: &Self) {
        other.0.iter().enumerate().for_each(|(chain, &number)| self.add(Stamp { chain, number }));
    }

    /// Adds to the clock of all operations one that follows `after`.
    pub fn issue(&mut self, after: &Self) -> Stamp {
        let is_ended = |&chain: &usize| after.of_chain(chain) == self.of_chain(chain);
        let chain = (0..self.0.len()).find(is_ended).unwrap_or(self.0.len());
        let stamp = Stamp { chain, number: self.of_chain(chain) + 1 };
        self.add(stamp);
        stamp
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clocks_agree_with_graph_reachability() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut issued = Clock::default();
            let mut nodes: Vec<(Stamp, Clock, u32)> = Vec::new();
            for index in 0..24 {
                let mut clock = Clock::default();
                let mut ancestors = 1 << index;
                for (_, earlier, theirs) in nodes.iter().filter(|_| random.u8(..6) == 0) {
                    clock.join(earlier);
                    ancestors |= theirs;
                }
                let stamp = issued.issue(&clock);
                clock.add(stamp);
                nodes.push((stamp, clock, ancestors));
            }
            for (_, clock, ancestors) in &nodes {
                for (index, (stamp, ..)) in nodes.iter().enumerate() {
                    assert_eq!(clock.has(*stamp), ancestors >> index & 1 == 1);
                }
            }
        }
    }
}
