//! A wait counter, as `vmcnt` and `lgkmcnt` are: the agent's operations complete in order, and it
//! waits until at most so many are outstanding.
//!
//! Invariant: at most `capacity` operations are outstanding, since a full counter stalls the issue.

use super::{Ledger, Mark};
use crate::flow::Pc;

/// The operations that are remembered, which is more than any wait can name.
const REMEMBERED: usize = 128;

/// One operation on a counter.
#[derive(Clone, Copy, Debug, Default)]
pub struct Operation {
    /// The instruction that issued it.
    pub instruction: Pc,
    /// The lanes that took part.
    pub lanes: u64,
    /// The modelled cycle at which it is complete.
    pub done_cycle: u64,
    /// The point behind its accesses.
    mark: Mark,
}

/// The operations of one agent on one counter, numbered from 1.
#[derive(Clone, Debug)]
pub struct WaitCounter {
    /// The accesses of its operations.
    pub ledger: Ledger,
    capacity: u64,
    issued: u64,
    retired: u64,
    retired_at: Pc,
    recent: [Operation; REMEMBERED],
}

impl WaitCounter {
    /// An empty counter that can hold `capacity` operations.
    pub fn new(capacity: u64) -> Self {
        let recent = [Operation::default(); REMEMBERED];
        Self { ledger: Ledger::default(), capacity, issued: 0, retired: 0, retired_at: 0, recent }
    }

    /// Counts an operation, after any access that it makes has been recorded.
    #[inline]
    pub fn issue(&mut self, instruction: Pc, lanes: u64, done_cycle: u64) {
        self.issued += 1;
        self.recent[self.issued as usize % REMEMBERED] =
            Operation { instruction, lanes, done_cycle, mark: self.ledger.mark() };
        self.wait(self.capacity, instruction);
        debug_assert!(self.outstanding() <= self.capacity);
    }

    /// The number of the newest operation.
    #[inline]
    pub fn issued(&self) -> u64 {
        self.issued
    }

    /// How many operations have not been proved complete.
    #[inline]
    pub fn outstanding(&self) -> u64 {
        self.issued - self.retired
    }

    /// Whether operation `number` has not been proved complete.
    #[inline]
    pub fn is_outstanding(&self, number: u64) -> bool {
        number > self.retired
    }

    /// A recent operation.
    #[inline]
    pub fn operation(&self, number: u64) -> &Operation {
        &self.recent[number as usize % REMEMBERED]
    }

    /// Leaves at most `most` operations outstanding at instruction `at`. If there were more, it
    /// returns the modelled cycle at which that is so.
    #[inline]
    pub fn wait(&mut self, most: u64, at: Pc) -> Option<u64> {
        if self.outstanding() <= most {
            return None;
        }
        self.retired = self.issued - most;
        self.retired_at = at;
        Some(self.operation(self.retired).done_cycle)
    }

    /// The drain that the trace lacks, if any: the instruction that proved it, and its `pending`.
    #[inline]
    pub fn take_drain(&mut self) -> Option<(Pc, u32)> {
        // The newest retired operation of a counter that never fills may be forgotten by now.
        if self.outstanding() >= REMEMBERED as u64 {
            return None;
        }
        let pending = self.ledger.drain(self.operation(self.retired).mark)?;
        Some((self.retired_at, pending))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_counts_operations_and_a_drain_counts_accesses() {
        let mut counter = WaitCounter::new(3);
        for (instruction, accesses) in [(10, 2), (11, 0), (12, 1)] {
            (0..accesses).for_each(|_| counter.ledger.record());
            counter.issue(instruction, 1, 100 + instruction as u64);
        }
        assert_eq!(counter.take_drain(), None);
        counter.issue(13, 1, 113);
        assert_eq!(counter.take_drain(), Some((13, 1)));
        assert_eq!(counter.wait(2, 14), Some(111));
        assert_eq!(counter.take_drain(), None);
        assert_eq!(counter.wait(0, 15), Some(113));
        assert_eq!(counter.take_drain(), Some((15, 0)));
    }
}
