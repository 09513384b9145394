//! Where the next row of tiles starts in a flat grid.
//!
//! A kernel that takes its tile's row and column from one index has neighbours that no axis of the
//! grid shows. Where groups are too dear for chance to find those, the addresses that a few groups
//! wrote say which one lies below or beside the first.
//!
//! This only chooses groups to compare, so a wrong guess costs a run and no more.

use super::ranges::Ranges;
use super::summary::{Effect, Summary};

/// A summary with more rows than this is not worth sorting.
const MOST_ROWS: u64 = 1 << 20;

/// The rows that a group has written in one buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tile {
    buffer: u64,
    start: u64,
    width: u64,
    /// From one row to the next.
    pitch: u64,
}

fn written(summary: &Summary, buffer: u64) -> Ranges {
    let writes = summary.runs.iter().filter(|run| run.toucher.effect != Effect::Read);
    writes.filter(|run| run.buffer == buffer).flat_map(|run| run.rows.iter()).collect()
}

impl Tile {
    /// That of the last buffer that a group has written, if it has several rows.
    pub fn of(summary: &Summary) -> Option<Self> {
        let mut writes = summary.runs.iter().filter(|run| run.toucher.effect != Effect::Read);
        let buffer = writes.next_back()?.buffer;
        let rows: u64 = summary.runs.iter().map(|run| u64::from(run.rows.count)).sum();
        let all = (rows <= MOST_ROWS).then(|| written(summary, buffer))?;
        let mut rows = all.iter();
        let first = rows.next()?;
        let pitch = rows.next()?.start - first.start;
        Some(Self { buffer, start: first.start, width: first.end - first.start, pitch })
    }

    /// How many tiles to the right of this one another group's lies.
    pub fn columns_to(self, other: &Summary) -> Option<u64> {
        let writes = other.runs.iter().filter(|run| run.toucher.effect != Effect::Read);
        let in_buffer = writes.filter(|run| run.buffer == self.buffer);
        let start = in_buffer.map(|run| run.rows.hull().start).min()?;
        Some((start.checked_sub(self.start)? % self.pitch + self.width / 2) / self.width)
    }

    /// The tiles that a whole row has room for.
    pub fn columns(self) -> u64 {
        self.pitch.div_ceil(self.width)
    }
}
