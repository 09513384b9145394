//! When things happened. Timings lie apart from events, and feed histograms but never a verdict.

use super::{AgentId, ObjectId, QueueId, SiteId};

/// An interval in the life of one agent, in cycles of [`Header::time`](crate::Header::time).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Timing {
    /// Who.
    pub agent: AgentId,
    /// Where.
    pub site: SiteId,
    /// Doing what.
    pub activity: Activity,
    /// The cycle at which it began.
    pub begin: u64,
    /// How long it lasted, or `None` if it had not ended when the trace did.
    pub cycles: Option<u64>,
}

impl Timing {
    /// An interval from `begin`.
    #[inline]
    pub fn new(
        agent: AgentId,
        site: SiteId,
        activity: Activity,
        begin: u64,
        cycles: Option<u64>,
    ) -> Self {
        Self { agent, site, activity, begin, cycles }
    }
}

/// What an agent does during a [`Timing`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activity {
    /// It runs, from its start to its exit.
    Run,
    /// It waits on an object.
    Wait(ObjectId),
    /// It arrives, posts, gets, sends or unlocks. The signal takes effect at the interval's end.
    Signal(ObjectId),
    /// It arrives at a barrier and waits there.
    Meet(ObjectId),
    /// It waits for its own queue.
    Drain(QueueId),
    /// It stalls on something that the source does not name.
    Stall,
    /// It works inside a profiler's zone.
    Zone,
    /// Several stalls at the site, of which only the sum is known. [`Timing::begin`] means nothing.
    Total {
        /// How many.
        count: u32,
    },
    /// Its clock steps back, from the interval's end to its begin. Lengths around it are wrong.
    ClockStep,
}
