//! What the lanes of a warp do together, named barriers and mbarriers.

use std::sync::Arc;

use trace_formats::{Order, Scope};

use super::{Address, Queue};
use crate::arithmetic::LaneFunction;
use crate::program::Reg;

#[derive(Clone)]
pub(crate) enum WarpOp {
    Sync,
    Shuffle(Shuffle),
    Vote(Vote),
    MatchAny,
    MatchAll,
    Reduce(Arc<dyn LaneFunction>),
    Elect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vote {
    All,
    Any,
    Uniform,
    Ballot,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct NamedBarrier {
    pub id: Reg,
    pub threads: Option<Reg>,
    pub waits: bool,
    pub aligned: bool,
    /// What `bar.red` makes of the predicates. `Ballot` stands for their count.
    pub vote: Option<Vote>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Mbarrier {
    pub address: Address,
    pub action: MbarrierAction,
    pub order: Order,
    pub scope: Scope,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum MbarrierAction {
    Init { count: Reg },
    Invalidate,
    Signal(Signal),
    Wait(PhaseWait),
}

/// `mbarrier.test_wait` and `mbarrier.try_wait`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PhaseWait {
    /// A parity, or what an arrival returned.
    pub phase: Reg,
    pub is_parity: bool,
    /// It is a `try_wait`, which may fail although the phase is complete.
    pub may_time_out: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Signal {
    pub count: Reg,
    pub bytes: Reg,
    /// The bytes have come, rather than being expected.
    pub completes: bool,
    pub leaves: bool,
    /// `.noComplete`.
    pub must_not_complete: bool,
    pub carries: Option<Queue>,
    /// The ranks of the CTAs to signal, as bits.
    pub multicast: Option<Reg>,
}
