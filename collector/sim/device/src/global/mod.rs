//! What groups do to global memory.
//!
//! Recording every global access would make a streaming kernel many times slower, and most of them
//! can meet no other. So a group that runs alone keeps only a summary. A [`Survey`] compares
//! the summaries, and names the [cohorts](crate::cohort) to run where bytes are contested.
//!
//! Invariant: a summary only chooses what to record. Every finding comes from a cohort's trace.
//!
//! A simulator has four things to do:
//!
//! - Hand its [`Port`] to the run loop, in [`global_port`](crate::run::Machine::global_port).
//! - Pass each access to [`Port::note`], and where that says so to
//!   [`record_global`](crate::Recorder::record_global).
//! - Call [`Port::note_unknown`] where it cannot tell what an access touches.
//! - Name a poll that never ends by [`Port::flag`].

pub(crate) mod access;
mod fit;
pub(crate) mod overlap;
pub(crate) mod port;
pub(crate) mod ranges;
mod record;
mod sample;
pub(crate) mod summary;
pub(crate) mod survey;
#[cfg(test)]
mod tests;

pub use self::access::{Extent, GlobalAccess, Operation, Rows};
pub use self::port::Port;
pub use self::record::{Details, half_of};
pub use self::survey::{Observed, Survey};

/// What a run keeps of its accesses to global memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tracking {
    /// Nothing, so their addresses need not be computed.
    #[default]
    None,
    /// A summary.
    Summary,
    /// All that the trace of a cohort needs, with stand-ins for the values that are stored.
    Cohort,
}

/// What a simulator that calls the hooks knows about a launch before it runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    /// The warps or waves of one group.
    pub agents: usize,
    /// The memories in the trace of one group.
    pub memories: usize,
    /// How many groups can be resident at once.
    pub residency: Residency,
    /// The line of each [instruction](GlobalAccess::instruction) that surely touches global memory
    /// when it runs, so that a report can name those that did not.
    pub lines: Vec<(u32, u32)>,
    /// The ways through the code that an atomic or a poll chooses, such as that of the last group
    /// to arrive. Each is given by the [instructions](GlobalAccess::instruction) of its global
    /// accesses, and has been taken if any of them ran.
    pub tails: Vec<Vec<u32>>,
}

/// How many groups of a launch a device of its target holds at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Residency {
    /// As many as are sure to fit on the largest device: one on each multiprocessor, or more where
    /// the kernel's registers are bounded.
    pub usual: u64,
    /// As many as the largest device holds, given all that they are known to take.
    pub most: u64,
}
