//! The results, as plain data.

use trace_formats::Site;

use super::{Course, Distribution};

/// What the rows of a [`Table`] stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grouping {
    /// The instruction that waits.
    #[default]
    Site,
    /// The object or queue that is waited on.
    Object,
    /// Who waits.
    Agent,
    /// The kind of wait, such as `barrier` or `queue`.
    Kind,
    /// The source line that the instruction was compiled from, or else the instruction.
    Line,
}

impl Grouping {
    /// Every grouping.
    pub const ALL: &[Self] = &[Self::Site, Self::Line, Self::Object, Self::Agent, Self::Kind];

    /// The name that reports and options use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Site => "site",
            Self::Object => "object",
            Self::Agent => "agent",
            Self::Kind => "kind",
            Self::Line => "line",
        }
    }
}

/// The stalls of one or more traces.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Table {
    /// What the rows stand for.
    pub grouping: Grouping,
    /// The stalls: those with a wait that never returned, then the largest total first.
    pub stalls: Vec<Row>,
    /// A profiler's zones by name, in the same order. They hold work as well as waits, and they
    /// nest.
    pub zones: Vec<Row>,
    /// All stalls together.
    pub all: Row,
    /// The running time of all agents, added up.
    pub run_cycles: u64,
    /// Waits that never returned, and then waits that did: of each, the [`LongWait::MOST`] longest.
    pub longest: Vec<LongWait>,
    /// That of the group that ran longest, among those in which a signal ended a wait.
    pub critical_path: Option<CriticalPath>,
    /// The stalls over time.
    pub course: Course,
    /// How many stalls began in the warm-up, and are in no other figure.
    pub skipped: u64,
}

/// The stalls of one site, line, object, agent or kind.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Row {
    /// The instruction or the line's text, or the name of the object, agent or kind.
    pub name: String,
    /// Where the instruction is, if the row stands for a site or a line.
    pub location: Option<Location>,
    /// The kernel that holds it, if the trace names one.
    pub kernel: Option<String>,
    /// The kind of wait, unless the row stands for an agent or for a line with several kinds.
    pub kind: Option<&'static str>,
    /// The objects and queues that are waited on.
    pub objects: Vec<String>,
    /// The lengths of the waits that returned.
    pub cycles: Distribution,
    /// The part of their total that lies between a wait's release and its return.
    pub wake_up: u64,
    /// How many had not returned when the trace ended. They are in no other figure.
    pub never_returned: u64,
    /// The total as a fraction of [`Table::run_cycles`] or, for an agent, of its own running time.
    pub share: f64,
    /// Who waited, most cycles first.
    pub waiters: Vec<Waiter>,
    /// Who ended the waits, most cycles first.
    pub ended_by: Vec<Ender>,
    /// What the waits that a signal ended were held up by, most cycles first. Their own wake-up is
    /// left out.
    pub root_causes: Vec<Blame>,
    /// The cycles that were waited in each interval of [`Table::course`].
    pub over_time: Vec<u64>,
}

/// A site with the file that its line counts in.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The kernel file.
    pub file: String,
    /// The instruction and its source.
    pub site: Site,
}

/// An agent's part in a row.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Waiter {
    /// Who waited.
    pub agent: String,
    /// How many of its waits returned.
    pub count: u64,
    /// Their lengths, added up.
    pub cycles: u64,
    /// How many did not.
    pub never_returned: u64,
}

/// An arrival or post that ended some of a row's waits.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ender {
    /// Who arrived last, or posted.
    pub agent: String,
    /// Where.
    pub location: Location,
    /// How many waits it ended.
    pub count: u64,
    /// Their lengths, added up.
    pub cycles: u64,
    /// The part of those cycles that came after the release.
    pub wake_up: u64,
}

/// One agent's part of a critical path, or of the paths behind some waits.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Blame {
    /// Who.
    pub agent: String,
    /// Its causes' cycles, added up.
    pub cycles: u64,
    /// What it was doing, most cycles first.
    pub causes: Vec<Cause>,
}

/// Something that an agent spent time on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cause {
    /// What it did.
    pub state: State,
    /// The site that the state refers to.
    pub location: Location,
    /// For how long.
    pub cycles: u64,
}

/// What an agent on a critical path is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum State {
    /// It runs from its last wait or signal to the site.
    Working,
    /// It runs from its last wait or signal to its end.
    Finishing,
    /// It stalls at the site and no signal ends that, as in a wait for its own queue.
    Waiting,
    /// Its wait at the site has been released, and has yet to return.
    WakingUp,
    /// The signal or copy that it issued at the site is in flight.
    Signalling,
    /// It has yet to start.
    NotRunning,
}

impl State {
    /// The name that JSON uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::Working => "working",
            Self::Finishing => "finishing",
            Self::Waiting => "waiting",
            Self::WakingUp => "waking-up",
            Self::Signalling => "signalling",
            Self::NotRunning => "not-running",
        }
    }
}

/// The chain of work that decided how long a group ran. Work off it could be slower at no cost.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CriticalPath {
    /// The trace's name.
    pub input: String,
    /// The group's name.
    pub group: String,
    /// Its length.
    pub cycles: u64,
    /// Who is on it, most cycles first.
    pub agents: Vec<Blame>,
}

/// One wait.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LongWait {
    /// The trace's name.
    pub input: String,
    /// The group's name.
    pub group: String,
    /// Who waited.
    pub agent: String,
    /// Where.
    pub location: Location,
    /// On which object or queue.
    pub object: Option<String>,
    /// How many waits of this agent at this site the trace holds before it.
    pub round: u64,
    /// When it began, in cycles from the group's start.
    pub begin: u64,
    /// Its length or, if it never returned, the time up to the group's last timing.
    pub cycles: u64,
    /// Whether it returned.
    pub has_returned: bool,
    /// Who ended it.
    pub ended_by: Option<Ender>,
    /// The agent that held it up longest.
    pub root_cause: Option<Blame>,
}

impl LongWait {
    /// How many a table keeps of those that returned, and of those that did not.
    pub const MOST: usize = 100;
}
