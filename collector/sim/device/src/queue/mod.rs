//! Asynchronous operations between their issue and the wait that proves them complete.
//!
//! Hardware counts operations, in one of two ways: [`CommitGroups`] and a [`WaitCounter`]. A trace
//! counts an agent's recorded accesses on a queue, of which an operation may have none or several.
//! A [`Ledger`] translates.

mod commit_groups;
mod wait_counter;

pub use self::commit_groups::{CommitGroup, CommitGroups};
pub use self::wait_counter::{Operation, WaitCounter};

/// A point in a queue: so many accesses had been recorded on it by then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark(u64);

/// The accesses of one agent on one queue.
///
/// Invariant: no more are drained than have been recorded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ledger {
    recorded: Mark,
    /// The trace already shows the accesses before this complete, in all lanes.
    drained: Mark,
}

impl Ledger {
    /// Counts an access that has been written to the trace.
    #[inline]
    pub fn record(&mut self) {
        self.recorded.0 += 1;
    }

    /// The point behind the newest access.
    #[inline]
    pub fn mark(&self) -> Mark {
        self.recorded
    }

    /// Whether all lanes have waited for every access.
    #[inline]
    pub fn is_drained(&self) -> bool {
        self.drained == self.recorded
    }

    /// The `pending` of a drain that proves the accesses before `mark` complete for some lanes,
    /// unless the trace shows that already.
    #[inline]
    pub fn pending_after(&self, mark: Mark) -> Option<u32> {
        debug_assert!(self.drained <= self.recorded && mark <= self.recorded);
        (mark > self.drained).then(|| u32::try_from(self.recorded.0 - mark.0).unwrap_or(u32::MAX))
    }

    /// As [`pending_after`](Self::pending_after), for a drain by all lanes.
    #[inline]
    pub fn drain(&mut self, mark: Mark) -> Option<u32> {
        let pending = self.pending_after(mark)?;
        self.drained = mark;
        Some(pending)
    }
}
