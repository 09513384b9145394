//! Where a run waits, for whom, and why: figures from the [`Timing`]s of one or more traces.
//!
//! Timings are enough, so a profile serves as well as a whole trace. Nothing here feeds a verdict.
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
//! assert_eq!((&*row.name, row.cycles.total(), row.wake_up), ("tiles", 85, 5));
//! assert_eq!(row.ended_by[0].agent, "math");
//! # Ok::<(), trace_formats::ReadError>(())
//! ```
//!
//! For each group, `survey` reads the timings once and `operands` the events. `merge` then puts the
//! timings in the order of time for `sweep`, which asks `enders` who ended each wait and `path`
//! why. `group` adds up the answers by id, and `tally` and `rows` join groups by name.

mod course;
mod distribution;
mod enders;
mod gap;
mod group;
mod merge;
mod operands;
mod path;
mod rows;
mod survey;
mod sweep;
mod table;
mod tally;
#[cfg(test)]
mod tests;

use rustc_hash::FxBuildHasher;
use trace_formats::{Activity, Group, ObjectKind, Source, Timing};

pub use self::course::{Course, Interval};
pub use self::distribution::Distribution;
pub use self::enders::Signal;
pub use self::gap::Gap;
use self::operands::Operands;
use self::survey::{Input, Survey};
use self::sweep::{Ending, Observer, Room, Sweep};
pub use self::table::{
    Blame, Cause, CriticalPath, Ender, Grouping, Location, LongWait, Row, State, Table, Waiter,
};
pub use self::tally::{Tally, WarmUp};

/// A map in the order of insertion, which keeps reports the same from run to run.
type FxIndexMap<K, V> = indexmap::IndexMap<K, V, FxBuildHasher>;

/// Adds cycles, of which a trace can state any number.
fn add(sum: &mut u64, cycles: u64) {
    *sum = sum.saturating_add(cycles);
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

/// Passes each wait of a group that took time to `visit`, with the signal that ended it, if one
/// did. They come in the order in which they returned.
pub fn for_each_ended_wait(
    source: &dyn Source,
    index: usize,
    group: &Group,
    visit: impl FnMut(&Timing, Signal),
) {
    struct Visitor<F>(F);

    impl<F: FnMut(&Timing, Signal)> Observer for Visitor<F> {
        fn returned(&mut self, wait: &Timing, ending: Option<Ending>) {
            if let Some(ending) = ending.filter(|_| wait.cycles > Some(0)) {
                self.0(wait, ending.signal);
            }
        }
    }

    let input = Input { source, index, group };
    let survey = Survey::of(input);
    let operands = Operands::of(input, &survey);
    Sweep::new(input, &survey, &operands, Room::default()).run(0, &mut Visitor(visit));
}
