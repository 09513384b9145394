//! A ticket counter that one launch leaves for the next.
//!
//! No block then draws the last ticket, or none draws any that is still good. Nothing races and
//! nothing hangs: the later launch only leaves work undone.

use super::Cohort;
use super::contested::Contested;
use super::run::{Fate, Pass};
use crate::DeviceMemory;
use crate::global::summary::{Effect, Run};

/// What the first launch of a series started from, and did.
pub(super) struct FirstLaunch {
    memory: DeviceMemory,
    /// The [tails](crate::global::Facts::tails) that it took, by their positions.
    tails: Vec<usize>,
}

impl FirstLaunch {
    pub fn new(cohort: &Cohort, pass: &Pass) -> Self {
        let tails = &cohort.facts.tails;
        let taken = (0..tails.len()).filter(|&index| takes(pass, &tails[index]));
        Self { memory: cohort.memory.clone(), tails: taken.collect() }
    }
}

fn takes(pass: &Pass, tail: &[u32]) -> bool {
    pass.groups.iter().any(|group| group.summary.reaches(tail))
}

/// The words of a finding, at the line that counts.
pub(super) struct Leftover {
    pub line: u32,
    pub what: String,
    pub remedy: String,
}

impl Leftover {
    /// There is one if a whole launch skips code that the first one ran, and a counter that chooses
    /// such code has grown in both. A flag that is raised once does not, nor does a counter that is
    /// reset. One that is taken modulo the grid skips nothing.
    pub fn find(cohort: &Cohort, pass: &Pass, contested: &Contested) -> Option<Self> {
        let first = cohort.first_launch.as_ref()?;
        let is_whole = pass.groups.len() as u64 == cohort.roster.count
            && pass.groups.iter().all(|group| group.fate == Fate::Exited);
        let mut tails = first.tails.iter().map(|&index| &cohort.facts.tails[index]);
        let skipped = tails.find(|tail| is_whole && !takes(pass, tail))?;
        let line_of = |instruction: u32| {
            cohort.facts.lines.iter().find(|it| it.0 == instruction).map(|&(_, line)| line)
        };
        let values = |run: &Run| {
            let read = |memory: &DeviceMemory| {
                let bytes = run.toucher.lane_bytes.min(8) as usize;
                let (value, taint) = memory.read_number(run.rows.start, bytes);
                taint.is_known().then_some(value)
            };
            Some([read(&first.memory)?, read(&cohort.memory)?, read(&pass.memory)?])
        };
        let runs = pass.groups.iter().flat_map(|group| &group.summary.runs);
        let mut draws = runs.filter(|it| it.toucher.observes && it.toucher.effect == Effect::Write);
        let (draw, [start, left, _]) = draws.find_map(|run| {
            Some((run, values(run).filter(|[start, left, end]| start < left && left < end)?))
        })?;
        let counter =
            contested.flag_at(draw.rows.start).map(|_| contested.name_at(draw.rows.start))?;
        let place =
            skipped.iter().find_map(|&it| line_of(it)).map(trace_formats::Site::name_position);
        Some(Self {
            line: line_of(draw.toucher.instruction)?,
            what: format!(
                "{counter} starts launch {} at {left}, and the first at {start}; no block now runs \
                 {}",
                cohort.number,
                place.as_deref().unwrap_or("some code that the first launch ran")
            ),
            remedy: format!(
                "reset {counter} before each launch, or let the last block that uses it do so"
            ),
        })
    }
}
