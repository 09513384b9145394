//! Schedules as short strings, such as `last+retry` or `fair+hold3@105`.

use std::fmt;
use std::str::FromStr;

use trace_formats::AgentId;

/// The longest series of launches.
pub const MOST_LAUNCHES: u32 = 16;

/// Decides which agent runs. It prints and parses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Schedule {
    pub(crate) policy: Policy,
    pub(super) retry: bool,
    pub(super) hold: Option<(AgentId, u32)>,
    company: Option<Company>,
}

/// The groups that run together with the one that is asked for, as a [cohort](crate::cohort).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Company {
    /// The launch from its first group on, at least as far as the one that is asked for.
    Launch,
    /// The whole launch, as the one with this number in a series of them, from 2.
    Relaunch(u32),
    /// That group and later ones, as far as the grid goes.
    Spaced {
        /// How many, with that group.
        count: u32,
        /// From the number of one to that of the next.
        step: u64,
    },
}

impl Company {
    /// No other group.
    pub const ITSELF: Self = Self::Spaced { count: 1, step: 1 };

    fn parse(text: &str) -> Option<Self> {
        if text.is_empty() {
            return Some(Self::Launch);
        }
        let (count, step) = text.split_once('x').unwrap_or((text, "1"));
        let count = count.parse().ok().filter(|&count| count > 0)?;
        Some(Self::Spaced { count, step: step.parse().ok().filter(|&step| step > 0)? })
    }
}

/// Which of the agents that can run goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Policy {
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
        Self::new(Policy::Fair, false),
        Self::new(Policy::First, false),
        Self::new(Policy::Last, false),
        Self::new(Policy::Fair, true),
    ];

    const fn new(policy: Policy, retry: bool) -> Self {
        Self { policy, retry, hold: None, company: None }
    }

    /// An endless series of distinct schedules: the default set, then random priorities.
    pub fn series() -> impl Iterator<Item = Self> {
        let random = |seed| Self::new(Policy::Random(seed), seed % 3 == 0);
        Self::DEFAULTS.into_iter().chain((1..).map(random))
    }

    /// This schedule, but whenever `agent` comes to kernel line `line` it waits until nobody else
    /// can run.
    pub fn holding(self, agent: AgentId, line: u32) -> Self {
        Self { hold: Some((agent, line)), ..self }
    }

    /// This schedule, for a cohort.
    pub fn together(self, company: Company) -> Self {
        Self { company: Some(company), ..self }
    }

    /// Who else runs, if it is the schedule of a cohort.
    pub fn company(&self) -> Option<Company> {
        self.company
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
                _ if let Some(company) = part.strip_prefix("together") => {
                    if schedule.company.replace(Company::parse(company)?).is_some() {
                        return None;
                    }
                }
                _ if let Some(number) = part.strip_prefix("launch") => {
                    let number =
                        number.parse().ok().filter(|it| (2..=MOST_LAUNCHES).contains(it))?;
                    if schedule.company.replace(Company::Relaunch(number)).is_some() {
                        return None;
                    }
                }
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
        self.hold.map_or(Ok(()), |(agent, line)| write!(f, "+hold{}@{line}", agent.0))?;
        match self.company {
            None => Ok(()),
            Some(Company::Launch) => f.write_str("+together"),
            Some(Company::Relaunch(number)) => write!(f, "+launch{number}"),
            Some(Company::Spaced { count, step: 1 }) => write!(f, "+together{count}"),
            Some(Company::Spaced { count, step }) => write!(f, "+together{count}x{step}"),
        }
    }
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text).ok_or_else(|| {
            format!(
                "`{text}` is not a schedule; write fair, first, last or randomSEED, \
                 then any of +retry, +holdAGENT@LINE, and +together[COUNT[xSTEP]] or +launchNUMBER"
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
    fn cohorts_round_trip() {
        for text in
            ["fair+together", "last+together1", "random3+retry+together2x300", "fair+launch2"]
        {
            assert_eq!(text.parse::<Schedule>().unwrap().to_string(), text);
        }
        for text in ["fair+together0", "fair+together2x", "fair+together2x0", "fair+togetherx"] {
            assert!(text.parse::<Schedule>().is_err(), "{text}");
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
