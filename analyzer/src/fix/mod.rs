//! How to repair a flaw, as data. The help text and the edits both come from one [`Advice`].

mod advice;
mod edits;
mod tuning;
mod wording;

use trace_formats::Site;

pub(crate) use self::advice::{Advice, Insertion};

/// The repair that a finding proposes. Its `Display` is the finding's help.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fix {
    pub(crate) advice: Advice,
    /// Where the finding points. Advice that names no site is about this one.
    pub(crate) site: Site,
}

/// One change to a program. Edits are proposals: only a check of the changed program proves them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Edit {
    /// Adds a synchronisation, or tightens one of its sort that is already there.
    #[non_exhaustive]
    Insert {
        /// What to add.
        primitive: Primitive,
        /// The target's instruction for it, if the trace names one.
        instruction: Option<String>,
        /// It must follow this site.
        after: Option<Site>,
        /// It must precede this site.
        before: Option<Site>,
    },
    /// Moves an instruction later.
    #[non_exhaustive]
    MoveAfter {
        /// The instruction.
        site: Site,
        /// What it must follow.
        after: Site,
    },
    /// Moves an instruction earlier.
    #[non_exhaustive]
    MoveBefore {
        /// The instruction.
        site: Site,
        /// What it must precede.
        before: Site,
    },
    /// Deletes an instruction.
    Remove(Site),
    /// Makes a signal a release, and the wait that pairs with it an acquire.
    MakeRelease(Site),
    /// Gives a signal, and the wait that pairs with it, the scope of the whole group.
    WidenScope(Site),
    /// Makes a wait on a phase barrier ask for the other parity.
    FlipParity(Site),
    /// Corrects a count.
    #[non_exhaustive]
    CorrectCount {
        /// An operation on the object whose count is wrong, or an access to the memory.
        site: Site,
        /// What is counted.
        quantity: Quantity,
        /// What to add to it, if the run shows that.
        change: Option<i64>,
    },
}

/// A synchronisation that an [`Edit`] adds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Primitive {
    /// A wait for the agent's own queue of this name.
    QueueWait(String),
    /// A wait for the object that the finding is about: its phase, a post, or room.
    ObjectWait,
    /// An arrival at the barrier that the finding is about.
    Arrival,
    /// A barrier among the lanes of one agent.
    LaneBarrier,
    /// A barrier among the agents of one domain.
    Barrier,
    /// A barrier across domains.
    GroupBarrier,
    /// The fence between ordinary accesses and the asynchronous proxy.
    ProxyFence,
    /// An initialisation of the object that the finding is about.
    Init,
    /// The end of a phase barrier's life.
    Invalidate,
    /// The release of the mutex that the finding is about.
    Unlock,
    /// What releases global memory to the device.
    Release,
    /// What acquires global memory from the device.
    Acquire,
    /// What empties the agent's private cache.
    PrivateAcquire,
    /// A fence that one sort of instruction needs before it.
    Fence,
}

/// What an [`Edit::CorrectCount`] corrects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quantity {
    /// The arrivals that complete a generation or a phase.
    Arrivals,
    /// The bytes that a phase expects.
    ExpectedBytes,
    /// The value at which a semaphore starts.
    InitialValue,
    /// The size of a memory.
    MemoryBytes,
}

impl Primitive {
    /// The name that reports use.
    pub fn name(&self) -> &'static str {
        match self {
            Self::QueueWait(_) => "queue-wait",
            Self::ObjectWait => "object-wait",
            Self::Arrival => "arrival",
            Self::LaneBarrier => "lane-barrier",
            Self::Barrier => "barrier",
            Self::GroupBarrier => "group-barrier",
            Self::ProxyFence => "proxy-fence",
            Self::Init => "init",
            Self::Invalidate => "invalidate",
            Self::Unlock => "unlock",
            Self::Release => "release",
            Self::Acquire => "acquire",
            Self::PrivateAcquire => "private-acquire",
            Self::Fence => "fence",
        }
    }
}

impl Quantity {
    /// The name that reports use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Arrivals => "arrivals",
            Self::ExpectedBytes => "expected-bytes",
            Self::InitialValue => "initial-value",
            Self::MemoryBytes => "memory-bytes",
        }
    }
}
