//! Where a run waits, and for whom: histograms of the [`Timing`]s in one or more traces.
//!
//! Only timings are read, so a profile serves as well as a whole trace. Nothing here feeds a
//! verdict.
//!
//! ```
//! use trace_analyzer::stalls::{Grouping, Tally};
//!
//! let trace = trace_formats::text::parse(
//!     "agent math,pack
//!      semaphore tiles
//!      math time signal tiles begin=90 cycles=0
//!      pack time wait   tiles begin=10 cycles=85",
//! )?;
//! let mut tally = Tally::new(Grouping::Object);
//! tally.add(&trace, "run.trace.txt");
//! let row = &tally.finish().stalls[0];
//! assert_eq!((&*row.name, row.cycles.total()), ("tiles", 85));
//! assert_eq!(row.ended_by[0].agent, "math");
//! # Ok::<(), trace_formats::ReadError>(())
//! ```

mod distribution;
mod enders;
mod tally;

use trace_formats::{Activity, Group, ObjectKind, Site, Source, Timing};

pub use distribution::Distribution;
pub use enders::{Signal, for_each_ended_wait};
pub use tally::Tally;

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
}

impl Grouping {
    /// Every grouping.
    pub const ALL: &[Self] = &[Self::Site, Self::Object, Self::Agent, Self::Kind];

    /// The name that reports and options use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Site => "site",
            Self::Object => "object",
            Self::Agent => "agent",
            Self::Kind => "kind",
        }
    }
}

/// The stalls of one or more traces.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Table {
    /// What the rows stand for.
    pub grouping: Grouping,
    /// The stalls, largest total first.
    pub stalls: Vec<Row>,
    /// A profiler's zones by name, largest total first. They hold work as well as waits, and they
    /// nest.
    pub zones: Vec<Row>,
    /// All stalls together.
    pub all: Row,
    /// The running time of all agents, added up.
    pub run_cycles: u64,
}

/// The stalls of one site, object, agent or kind.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Row {
    /// The instruction, or the name of the object, agent or kind.
    pub name: String,
    /// Where the instruction is, if the row stands for a site.
    pub location: Option<Location>,
    /// The kind of wait, unless the row stands for an agent.
    pub kind: Option<&'static str>,
    /// The lengths of the waits that returned.
    pub cycles: Distribution,
    /// How many had not returned when the trace ended. They are in no other figure.
    pub never_returned: u64,
    /// The total as a fraction of [`Table::run_cycles`] or, for an agent, of its own running time.
    pub share: f64,
    /// Who ended the waits, most cycles first.
    pub ended_by: Vec<Ender>,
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
}

/// The name of a kind of wait, or nothing for an activity that is no stall.
pub fn kind_of(group: &Group, activity: Activity) -> Option<&'static str> {
    Some(match activity {
        Activity::Wait(object) | Activity::Meet(object) => {
            match group.objects.get(object.index())?.kind {
                ObjectKind::Barrier { .. } => "barrier",
                ObjectKind::PhaseBarrier { .. } => "phase-barrier",
                ObjectKind::Semaphore { .. } => "semaphore",
                ObjectKind::CircularBuffer { .. } => "circular-buffer",
                ObjectKind::Mailbox { .. } => "mailbox",
                ObjectKind::Mutex => "mutex",
                ObjectKind::Flag { .. } => "flag",
                _ => "other",
            }
        }
        Activity::Drain(_) => "queue",
        Activity::Stall | Activity::Total { .. } => "other",
        _ => return None,
    })
}

/// Passes on the timings of a group that fit its tables, and returns the first fault.
pub fn for_each_timing(
    source: &dyn Source,
    index: usize,
    group: &Group,
    mut visit: impl FnMut(&Timing),
) -> Result<(), String> {
    let mut status = Ok(());
    let read = source.timings(index, &mut |timings| {
        for timing in timings {
            match group.validate_timing(timing) {
                Ok(()) => visit(timing),
                Err(problem) if status.is_ok() => {
                    status = Err(format!("timings of {}: {problem}", group.name))
                }
                Err(_) => {}
            }
        }
    });
    status.and(read.map_err(|error| error.to_string()))
}
