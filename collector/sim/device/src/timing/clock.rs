//! Modelled time. Each agent has a clock that instructions advance and waits push forward.
//!
//! Agents do not compete for units, so the figures show who waits for whom, not how fast a device
//! is.

use trace_formats::{Activity, AgentId, SiteId, TimeBase, Timing};

/// One agent's modelled cycle count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    agent: AgentId,
    now: u64,
}

impl Clock {
    /// A clock at cycle 0.
    pub fn new(agent: AgentId) -> Self {
        Self { agent, now: 0 }
    }

    /// The header's entry for modelled time, with no frequency.
    pub fn time_base() -> TimeBase {
        let mut base = TimeBase::default();
        base.modelled = true;
        base
    }

    /// The current cycle.
    #[inline]
    pub fn now(&self) -> u64 {
        self.now
    }

    /// Spends `cycles` on work.
    #[inline]
    pub fn advance(&mut self, cycles: u64) {
        self.now += cycles;
    }

    /// Waits until cycle `until`, which may have passed, and returns that interval.
    #[inline]
    pub fn wait(&mut self, site: SiteId, activity: Activity, until: u64) -> Timing {
        let begin = self.now;
        self.now = begin.max(until);
        Timing::new(self.agent, site, activity, begin, Some(self.now - begin))
    }

    /// The interval of a wait that starts now and never ends.
    pub fn stuck(&self, site: SiteId, activity: Activity) -> Timing {
        Timing::new(self.agent, site, activity, self.now, None)
    }

    /// The interval of the agent's whole run, which is open unless it has `exited`.
    pub fn run(&self, site: SiteId, exited: bool) -> Timing {
        Timing::new(self.agent, site, Activity::Run, 0, exited.then_some(self.now))
    }
}
