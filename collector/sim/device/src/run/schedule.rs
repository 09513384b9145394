//! Schedules as short strings, such as `last+retry` or `fair+hold3@105`.

use std::fmt;
use std::str::FromStr;

use trace_formats::AgentId;

/// Decides which agent runs. It prints and parses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Schedule {
    pub(super) policy: Policy,
    pub(super) retry: bool,
    pub(super) hold: Option<(AgentId, u32)>,
}

/// Which of the agents that can run goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Policy {
    #[default]
    Fair,
    First,
    Last,
    Random(u64),
}

impl Schedule {
    /// The default set. The first is fair and is the one to take timings from; the others are
    /// hostile.
    pub const DEFAULTS: [Self; 4] = [
        Self { policy: Policy::Fair, retry: false, hold: None },
        Self { policy: Policy::First, retry: false, hold: None },
        Self { policy: Policy::Last, retry: false, hold: None },
        Self { policy: Policy::Fair, retry: true, hold: None },
    ];

    /// An endless series of distinct schedules: the default set, then random priorities.
    pub fn series() -> impl Iterator<Item = Self> {
        let random = |seed| Self { policy: Policy::Random(seed), retry: seed % 3 == 0, hold: None };
        Self::DEFAULTS.into_iter().chain((1..).map(random))
    }

    /// This schedule, but whenever `agent` comes to kernel line `line` it waits until nobody else
    /// can run.
    pub fn holding(self, agent: AgentId, line: u32) -> Self {
        Self { hold: Some((agent, line)), ..self }
    }

    /// Whether it treats agents evenly, so that its timings mean something.
    pub fn is_fair(&self) -> bool {
        *self == Self::default()
    }

    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.trim().split('+');
        let policy = match parts.next()? {
            "fair" => Policy::Fair,
            "first" => Policy::First,
            "last" => Policy::Last,
            other => Policy::Random(other.strip_prefix("random")?.parse().ok()?),
        };
        let mut schedule = Self { policy, ..Self::default() };
        for part in parts {
            match part {
                // The analyzer considers every time of completion, so there is nothing to choose.
                "late" => {}
                "retry" => schedule.retry = true,
                _ if schedule.hold.is_some() => return None,
                _ => {
                    let (agent, line) = part.strip_prefix("hold")?.split_once('@')?;
                    schedule.hold = Some((AgentId(agent.parse().ok()?), line.parse().ok()?));
                }
            }
        }
        Some(schedule)
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.policy {
            Policy::Fair => f.write_str("fair")?,
            Policy::First => f.write_str("first")?,
            Policy::Last => f.write_str("last")?,
            Policy::Random(seed) => write!(f, "random{seed}")?,
        }
        f.write_str(if self.retry { "+retry" } else { "" })?;
        self.hold.map_or(Ok(()), |(agent, line)| write!(f, "+hold{}@{line}", agent.0))
    }
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text).ok_or_else(|| {
            format!(
                "`{text}` is not a schedule; write fair, first, last or randomSEED, \
                 then any of +retry and +holdAGENT@LINE"
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schedules_round_trip() {
        for schedule in Schedule::series().take(20).flat_map(|s| [s, s.holding(AgentId(3), 105)]) {
            assert_eq!(schedule.to_string().parse(), Ok(schedule));
        }
    }

    #[test]
    fn late_is_accepted_and_changes_nothing() {
        assert_eq!("first+late".parse(), Ok(Schedule::DEFAULTS[1]));
        assert_eq!("fair+late+retry".parse(), Ok(Schedule::DEFAULTS[3]));
    }

    #[test]
    fn wrong_schedules_are_refused() {
        for text in ["", "fast", "random", "fair+", "fair+hold3", "fair+hold1@2+hold3@4", "late"] {
            assert!(text.parse::<Schedule>().is_err(), "{text}");
        }
    }
}
