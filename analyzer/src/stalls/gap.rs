//! Why the figures of a trace are incomplete.

use std::fmt;

/// Something that the figures lack, or that makes them wrong. It displays as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Gap {
    /// A part of the trace cannot be read.
    #[non_exhaustive]
    Damaged {
        /// Where, and what is wrong there.
        problem: String,
    },
    /// The trace has no timings.
    NoTimings,
    /// An agent's record has a hole.
    #[non_exhaustive]
    Missing {
        /// Whose.
        agent: String,
        /// In which group.
        group: String,
        /// Why.
        reason: String,
    },
    /// An agent's clock stepped back, so any length may be wrong.
    #[non_exhaustive]
    ClockStep {
        /// Whose clock did so first.
        agent: String,
        /// In which group.
        group: String,
        /// By how much.
        cycles: u64,
    },
    /// A warm-up is given as a time, and the clock's frequency is not known. Nothing is skipped.
    WarmUpNeedsFrequency,
    /// A warm-up is given, and totals have no time. They are not skipped.
    WarmUpOfTotals,
    /// The warm-up covers a whole group.
    #[non_exhaustive]
    AllSkipped {
        /// Which.
        group: String,
        /// How long it ran.
        cycles: u64,
    },
}

impl Gap {
    /// The name that JSON uses.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Damaged { .. } => "damaged",
            Self::NoTimings => "no-timings",
            Self::Missing { .. } => "missing-records",
            Self::ClockStep { .. } => "clock-step",
            Self::WarmUpNeedsFrequency | Self::WarmUpOfTotals => "not-skipped",
            Self::AllSkipped { .. } => "all-skipped",
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Damaged { problem } => f.write_str(problem),
            Self::NoTimings => f.write_str("the trace holds no timings"),
            Self::Missing { agent, group, reason } => {
                write!(f, "stalls of {agent} in {group} are missing: {reason}")
            }
            Self::ClockStep { agent, group, cycles } => write!(
                f,
                "the clock of {agent} in {group} steps back by {cycles} cycles, so lengths are \
                 wrong; if a wait outlasted the clock's range, record wider readings"
            ),
            Self::WarmUpNeedsFrequency => f.write_str(
                "the warm-up was not skipped: the clock's frequency is not known; give cycles",
            ),
            Self::WarmUpOfTotals => {
                f.write_str("the warm-up was not skipped: the source holds only totals")
            }
            Self::AllSkipped { group, cycles } => {
                write!(f, "the warm-up covers all {cycles} cycles of {group}")
            }
        }
    }
}
