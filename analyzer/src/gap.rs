//! Evidence that is missing. An analysis with a gap is never clean.

use std::fmt::{self, Display, Formatter};

use trace_formats::Site;

use crate::draft::{counted, locate};

/// One reason why a check is incomplete. Its `Display` is a sentence for people.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Gap {
    /// Part of the trace cannot be read.
    Damaged,
    /// The trace holds no group.
    NoGroup,
    /// The trace records no synchronisation.
    NoSynchronisation,
    /// The trace does not record every access.
    NoAccesses,
    /// The trace does not record waits for queues.
    NoCompletions,
    /// The trace's header lists it, in these words.
    Declared(String),
    /// The producer could not follow an agent any further.
    #[non_exhaustive]
    Stopped {
        /// Why, in the producer's words.
        reason: String,
        /// Where, unless the reason says so itself.
        site: Option<Site>,
    },
    /// Records of an agent are missing.
    #[non_exhaustive]
    Lost {
        /// Its name.
        agent: String,
        /// How many, if they were counted.
        records: Option<u64>,
    },
    /// The records that survive a loss cannot be lined up, so they are not checked for races.
    UnalignedWindows,
    /// The trace ends while agents are still running.
    #[non_exhaustive]
    Unfinished {
        /// Their names, as a phrase.
        agents: String,
    },
    /// The trace ends while an agent is in a wait that can still return.
    #[non_exhaustive]
    PendingWait {
        /// Its name.
        agent: String,
        /// The wait.
        site: Site,
    },
    /// A wait returned, and no order of the recorded events lets it.
    #[non_exhaustive]
    Contradiction {
        /// The waiter's name.
        agent: String,
        /// The wait.
        site: Site,
    },
    /// The replay stopped short.
    #[non_exhaustive]
    Abandoned {
        /// The agent that was being replayed.
        agent: String,
        /// Why.
        cause: Abandonment,
    },
    /// The object of this name is of a kind that is newer than the analyzer.
    UnknownObject(String),
    /// The counter of this name has more operations outstanding than the analyzer keeps.
    LongCounter(String),
    /// The order on a counter with several suppliers did not reach a fixed point.
    UnsettledOrder,
    /// More protocol tests failed than the analyzer seeks witnesses for.
    TooManyPredictions,
    /// A gap that a caller of the analyzer has found. See [`Gap::other`].
    #[non_exhaustive]
    Other {
        /// What [`Gap::name`] gives.
        name: &'static str,
        /// What `Display` gives.
        sentence: String,
    },
    /// More sets of mutexes were held than the analyzer tells apart.
    TooManyLocksets,
    /// A race needs a witness, and the search for one reached its limit or does not cover it.
    UndecidedRace,
}

/// Why a replay cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Abandonment {
    /// A stream holds an event that is newer than the analyzer.
    UnknownEvent,
    /// A stream uses an access that it has not defined.
    UndefinedAccess,
    /// The spans of one access add up to more than a memory may hold.
    AccessTooWide,
    /// An agent has more events than a clock can count.
    TooManyEvents,
    /// The vector clocks have outgrown their limit.
    TooManyClocks,
    /// The shadow memory has outgrown its limit.
    TooManyAccesses,
}

impl Gap {
    /// A gap of the caller's own sort.
    pub fn other(name: &'static str, sentence: impl Into<String>) -> Self {
        Self::Other { name, sentence: sentence.into() }
    }

    /// The name that reports use for its sort.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Damaged => "damaged",
            Self::NoGroup => "no-group",
            Self::NoSynchronisation => "no-synchronisation",
            Self::NoAccesses => "no-accesses",
            Self::NoCompletions => "no-completions",
            Self::Declared(_) => "declared",
            Self::Stopped { .. } => "stopped",
            Self::Lost { .. } => "lost",
            Self::UnalignedWindows => "unaligned-windows",
            Self::Unfinished { .. } => "unfinished",
            Self::PendingWait { .. } => "pending-wait",
            Self::Contradiction { .. } => "contradiction",
            Self::Abandoned { .. } => "abandoned",
            Self::UnknownObject(_) => "unknown-object",
            Self::LongCounter(_) => "long-counter",
            Self::UnsettledOrder => "unsettled-order",
            Self::TooManyPredictions => "too-many-predictions",
            Self::TooManyLocksets => "too-many-locksets",
            Self::UndecidedRace => "undecided-race",
            Self::Other { name, .. } => name,
        }
    }
}

impl Display for Gap {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Damaged => {
                f.write_str("the trace is damaged, and only its intact part was checked")
            }
            Self::NoGroup => f.write_str("the trace holds no group"),
            Self::NoSynchronisation => {
                f.write_str("the trace records no synchronisation, so nothing can be checked")
            }
            Self::NoAccesses => {
                f.write_str("the trace does not record every access, so races may be missed")
            }
            Self::NoCompletions => f.write_str(
                "the trace does not show when queued accesses complete, so they are taken as \
                 complete at issue",
            ),
            Self::Declared(sentence) | Self::Other { sentence, .. } => f.write_str(sentence),
            Self::Stopped { reason, site: None } => f.write_str(reason),
            Self::Stopped { reason, site: Some(site) } => write!(f, "{}: {reason}", locate(site)),
            Self::Lost { agent, records } => {
                let amount = records.map_or("records".into(), |count| counted(count, "record"));
                write!(f, "{agent} lost {amount}, so only part of the run is checked")
            }
            Self::UnalignedWindows => f.write_str(
                "the records that survive cannot be lined up, so they are not checked for races; \
                 that takes tallies, and objects that are used alike in every round",
            ),
            Self::Unfinished { agents } => write!(f, "the trace ends before {agents} had finished"),
            Self::PendingWait { agent, site } => write!(
                f,
                "the trace ends while {agent} is in a wait at {} that can still return",
                locate(site)
            ),
            Self::Contradiction { agent, site } => write!(
                f,
                "no order of the recorded events lets the wait of {agent} at {} return, although \
                 it did",
                locate(site)
            ),
            Self::Abandoned { agent, cause } => write!(f, "the replay stopped at {agent}: {cause}"),
            Self::UnknownObject(object) => {
                write!(f, "{object} is of a kind that this version does not know")
            }
            Self::LongCounter(object) => write!(
                f,
                "{object} has more operations outstanding than the analyzer keeps, so its order \
                 is not checked"
            ),
            Self::UnsettledOrder => {
                f.write_str("the order on a semaphore with several suppliers did not settle")
            }
            Self::TooManyPredictions => {
                f.write_str("there are more failed tests than the analyzer follows up")
            }
            Self::TooManyLocksets => f.write_str(
                "over 65,534 different sets of mutexes are held, so races that another order of \
                 the locks would expose may be missed",
            ),
            Self::UndecidedRace => f.write_str(
                "a suspected race is neither proved nor refuted, because the search of schedules \
                 reached its limit or the race is in global memory",
            ),
        }
    }
}

impl Display for Abandonment {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::UnknownEvent => "it holds an event that this version does not know",
            Self::UndefinedAccess => "it uses an access that it has not defined",
            Self::AccessTooWide => "one of its accesses covers more bytes than a memory may hold",
            Self::TooManyEvents => "it has more than 2^31 events",
            Self::TooManyClocks => "too many lanes of the group synchronise on their own",
            Self::TooManyAccesses => "too many of the group's accesses are unordered at once",
        })
    }
}
