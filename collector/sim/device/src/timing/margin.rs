//! How narrowly an operation that is not waited for gets done, and the wait that would suffice.

use trace_formats::Site;

/// An operation that a finding shows still in flight where it should be complete. Instructions go
/// by [`Site::instruction`].
#[derive(Clone, Debug)]
pub struct Exposure {
    /// The instruction that issues it.
    pub operation: u32,
    /// The instruction of the same agent by which it must be complete.
    pub deadline: u32,
    /// How many synchronisations lie between the two.
    pub distance: u32,
    /// For a race, every instruction that has a part in it. It is empty for a register.
    pub accesses: Vec<u32>,
}

/// What a run with modelled time shows of an [`Exposure`].
#[derive(Clone, Debug)]
pub struct Margin {
    /// The least modelled cycles from its completion to the access that conflicts with it.
    pub slack: Option<i64>,
    /// The wait that leaves it outstanding, if there is one to tighten.
    pub wait: Option<Site>,
    /// The wait with the weakest count that suffices there, or else at the deadline.
    pub instruction: String,
}
