//! Schedules as short strings, such as `last+retry` or `fair+hold3@105`.

use std::fmt;
use std::str::FromStr;

use trace_device::run;
use trace_formats::AgentId;

use crate::Error;

/// Decides which agent runs. It prints and parses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Schedule(pub(crate) run::Schedule);

impl Schedule {
    /// The default set. The first is fair and is the one to take timings from; the others are
    /// hostile.
    pub const DEFAULTS: [Self; 4] = {
        let [fair, first, last, retry] = run::Schedule::DEFAULTS;
        [Self(fair), Self(first), Self(last), Self(retry)]
    };

    /// An endless series of distinct schedules: the default set, then random priorities.
    pub fn series() -> impl Iterator<Item = Self> {
        run::Schedule::series().map(Self)
    }

    /// This schedule, but whenever `agent` comes to kernel line `line` it waits until nobody else
    /// can run.
    pub fn holding(self, agent: AgentId, line: u32) -> Self {
        Self(self.0.holding(agent, line))
    }

    /// Whether it treats agents evenly, so that its timings mean something.
    pub fn is_fair(&self) -> bool {
        self.0.is_fair()
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Schedule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.parse().map(Self).map_err(Error::new)
    }
}
