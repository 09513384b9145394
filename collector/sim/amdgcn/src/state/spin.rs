//! A poll of global memory in a loop that has barriers, as when one wave tries a lock and tells the
//! others through LDS.
//!
//! No round of one wave shows that such a loop is stuck. The whole workgroup does, when it is in
//! the same state after two rounds in which it read the same and no memory changed.

#[derive(Clone, Copy, Debug, Default)]
pub struct BarrierSpin {
    /// A hash of the poll, what it read, and the workgroup's count of changes.
    reading: u64,
    arrivals: u64,
    rounds: u64,
    /// The wave sleeps so that the workgroup's state can be compared.
    is_due: bool,
    state_hash: Option<u64>,
}

impl BarrierSpin {
    /// Notes a poll, and says whether the wave should sleep.
    pub fn note(&mut self, reading: u64, arrivals: u64) -> bool {
        if reading != self.reading {
            *self = Self { reading, arrivals, ..Self::default() };
        }
        let has_gone_round = std::mem::replace(&mut self.arrivals, arrivals) != arrivals;
        self.rounds += u64::from(has_gone_round);
        // Hashes of the state are dear, so pairs of them are compared ever more seldom.
        let is_in_pair = || self.rounds.is_power_of_two() || (self.rounds - 1).is_power_of_two();
        self.is_due = has_gone_round && is_in_pair();
        self.is_due
    }

    pub fn is_due(&self) -> bool {
        self.is_due
    }

    /// Whether the workgroup is as it was when the wave last slept here.
    pub fn is_stuck(&mut self, state_hash: u64) -> bool {
        self.is_due = false;
        self.state_hash.replace(state_hash) == Some(state_hash)
    }
}
