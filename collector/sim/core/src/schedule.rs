//! Schedules as short strings, such as `last+late` or `fair+hold3@105`.

use std::fmt;
use std::str::FromStr;

use trace_formats::AgentId;

use crate::Error;

/// Decides which agent runs and when asynchronous operations complete. It prints and parses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Schedule {
    pub(crate) order: Order,
    pub(crate) late: bool,
    pub(crate) retry: bool,
    pub(crate) hold: Option<(AgentId, u32)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Order {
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
        Self { order: Order::Fair, late: false, retry: false, hold: None },
        Self { order: Order::First, late: true, retry: false, hold: None },
        Self { order: Order::Last, late: false, retry: false, hold: None },
        Self { order: Order::Fair, late: true, retry: true, hold: None },
    ];

    /// An endless series of distinct schedules: the default set, then random priorities.
    pub fn series() -> impl Iterator<Item = Self> {
        let random = |seed| Self {
            order: Order::Random(seed),
            late: seed & 1 == 0,
            retry: seed % 3 == 0,
            hold: None,
        };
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

    fn add(&mut self, part: &str) -> Option<()> {
        match part {
            "late" => self.late = true,
            "retry" => self.retry = true,
            _ => {
                let (agent, line) = part.strip_prefix("hold")?.split_once('@')?;
                let hold = (AgentId(agent.parse().ok()?), line.parse().ok()?);
                return self.hold.replace(hold).is_none().then_some(());
            }
        }
        Some(())
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.order {
            Order::Fair => f.write_str("fair")?,
            Order::First => f.write_str("first")?,
            Order::Last => f.write_str("last")?,
            Order::Random(seed) => write!(f, "random{seed}")?,
        }
        f.write_str(if self.late { "+late" } else { "" })?;
        f.write_str(if self.retry { "+retry" } else { "" })?;
        self.hold.map_or(Ok(()), |(agent, line)| write!(f, "+hold{}@{line}", agent.0))
    }
}

impl FromStr for Schedule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let wrong = || {
            Error::new(format!(
                "`{text}` is not a schedule; write fair, first, last or randomSEED, \
                 then any of +late, +retry and +holdAGENT@LINE"
            ))
        };
        let mut parts = text.trim().split('+');
        let order = match parts.next().unwrap_or_default() {
            "fair" => Order::Fair,
            "first" => Order::First,
            "last" => Order::Last,
            other => Order::Random(
                other.strip_prefix("random").and_then(|s| s.parse().ok()).ok_or_else(wrong)?,
            ),
        };
        let mut schedule = Self { order, ..Self::default() };
        parts.try_for_each(|part| schedule.add(part)).ok_or_else(wrong)?;
        Ok(schedule)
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
    fn wrong_schedules_are_refused() {
        for text in ["", "fast", "random", "fair+", "fair+hold3", "fair+hold1@2+hold3@4", "late"] {
            assert!(text.parse::<Schedule>().is_err(), "{text}");
        }
    }
}
