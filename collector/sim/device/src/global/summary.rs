//! What one group has touched in global memory.
//!
//! Invariant: its runs hold every byte that the group touched inside a buffer, but for loads of
//! inputs. They hold no other byte unless there were over [`MOST_RUNS`] of them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::access::Coalesced;
use super::{Extent, GlobalAccess, Operation, Rows};
use crate::{Allocation, DeviceMemory, Taint};

/// Past this many, runs are widened into their hulls, which can only make more be recorded.
const MOST_RUNS: usize = 1 << 17;
/// Threads are numbered as if each agent had this many lanes.
const LANES: u32 = 64;

/// What one group has touched in global memory.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    pub runs: Vec<Run>,
    /// The instructions that have left a buffer, or in a cohort have read what nothing wrote.
    pub strays: BTreeSet<u32>,
    /// It has read a buffer that starts with no contents.
    pub reads_workspace: bool,
    /// The lines of the accesses that could not be placed, each with the first reason.
    pub unplaced: BTreeMap<u32, Unplaced>,
    /// The instructions that ran, or may have.
    pub reached: FxHashSet<u32>,
    /// Some of those, each plus 1 and at its remainder. A loop finds its own here.
    pub recently_reached: [u32; 32],
}

/// Why an access is not checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unplaced {
    /// Its address, or whether it runs, has this taint.
    Unknown(Taint),
    /// It lies in no buffer, or outside one whose size was assumed.
    NoBuffer,
}

/// Rows of bytes that one instruction has touched in one buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Run {
    pub rows: Rows,
    /// The address of the buffer.
    pub buffer: u64,
    pub toucher: Toucher,
    /// Who touched which of its bytes, unless that does not keep them from racing.
    pub threads: Option<Threads>,
}

/// An instruction, as far as conflicts go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Toucher {
    pub instruction: u32,
    pub effect: Effect,
    /// As [`GlobalAccess::observes`].
    pub observes: bool,
    /// The bytes of one lane, or 0 if lanes do not share them out.
    pub lane_bytes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Effect {
    Read,
    Write,
    /// A device-wide atomic whose result nothing uses.
    Reduce,
}

/// In each row, one thread after another has [`Toucher::lane_bytes`] bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Threads {
    pub first: u32,
    /// From the first thread of one row to that of the next.
    pub step: i32,
}

impl Toucher {
    #[inline]
    fn of(access: &GlobalAccess) -> Self {
        let effect = match access.operation {
            Operation::Load | Operation::LoadOfInput => Effect::Read,
            Operation::Update { is_device_wide: true, .. } if !access.observes => Effect::Reduce,
            Operation::Store | Operation::Update { .. } => Effect::Write,
        };
        let lane_bytes = if let Extent::Lanes { bytes, .. } = access.extent { bytes } else { 0 };
        Self { instruction: access.instruction, effect, observes: access.observes, lane_bytes }
    }

    /// Whether their order can matter where they touch the same byte.
    pub fn conflicts_with(self, other: Self) -> bool {
        match (self.effect, other.effect) {
            (Effect::Read, Effect::Read) => false,
            // Atomics are atomic only to those of the very same bytes.
            (Effect::Reduce, Effect::Reduce) => self.lane_bytes != other.lane_bytes,
            _ => true,
        }
    }
}

impl Run {
    /// Makes one row of rows that adjoin, and forgets which thread touched what.
    pub fn join_rows(&mut self) {
        let Rows { start, bytes, stride, count } = self.rows;
        self.threads = None;
        if let Some(all) = bytes.checked_mul(count).filter(|_| stride == i64::from(bytes)) {
            self.rows = Rows::one(start, all);
        }
    }

    /// Takes in a run of one row, if that continues its own.
    #[inline]
    fn extend(&mut self, next: &Self) -> bool {
        let is_alike = self.toucher == next.toucher
            && self.buffer == next.buffer
            && self.rows.bytes == next.rows.bytes
            && next.rows.count == 1;
        if !is_alike {
            return false;
        }
        let count = self.rows.count;
        let distance = next.rows.start.wrapping_sub(self.rows.start) as i64;
        let stride = if count == 1 { distance } else { self.rows.stride };
        let threads = match (self.threads, next.threads) {
            (Some(own), Some(next)) => {
                let distance = i64::from(next.first) - i64::from(own.first);
                let step = if count == 1 { distance } else { own.step.into() };
                if step * i64::from(count) != distance {
                    return false;
                }
                Some(Threads { step: step as i32, ..own })
            }
            (None, None) => None,
            _ => return false,
        };
        if stride.checked_mul(count.into()) != Some(distance) || count == u32::MAX {
            return false;
        }
        let is_repeat = stride == 0 && threads.is_some_and(|threads| threads.step == 0);
        self.rows = Rows { stride, count: count + u32::from(!is_repeat), ..self.rows };
        self.threads = threads;
        true
    }
}

impl Summary {
    /// Returns whether the access lies wholly in one buffer. `checks_bounds` says whether the sizes
    /// of the buffers were stated.
    #[inline]
    pub fn add(
        &mut self,
        access: &GlobalAccess,
        bytes: &Coalesced,
        memory: &DeviceMemory,
        checks_bounds: bool,
    ) -> bool {
        self.reach(access.instruction);
        let hull = bytes.hull();
        let buffer = memory.locate(hull.start).filter(|(it, _)| hull.end <= it.addresses().end);
        let is_workspace = buffer.is_some_and(|(buffer, _)| buffer.starts_unwritten);
        self.reads_workspace |= is_workspace && access.operation != Operation::Store;
        match buffer {
            Some((buffer, _)) => self.add_inside(access, bytes, buffer.start),
            None => self.add_span_by_span(access, memory, checks_bounds),
        }
        if self.runs.len() > MOST_RUNS {
            self.widen_runs();
        }
        buffer.is_some()
    }

    #[inline(always)]
    pub fn reach(&mut self, instruction: u32) {
        let recent = &mut self.recently_reached[instruction as usize % 32];
        if std::mem::replace(recent, instruction + 1) != instruction + 1 {
            self.reached.insert(instruction);
        }
    }

    /// Whether any of `instructions` ran.
    pub fn reaches(&self, instructions: &[u32]) -> bool {
        instructions.iter().any(|instruction| self.reached.contains(instruction))
    }

    pub fn add_unplaced(&mut self, instruction: u32, line: u32, reason: Unplaced) {
        self.reached.insert(instruction);
        self.unplaced.entry(line).or_insert(reason);
    }

    #[inline]
    fn add_inside(&mut self, access: &GlobalAccess, bytes: &Coalesced, buffer: u64) {
        match bytes {
            _ if access.operation == Operation::LoadOfInput => {}
            Coalesced::Rows(all) => all.iter().for_each(|&it| self.push(access, buffer, it, 0)),
            Coalesced::Lanes(rows) => {
                for (first, row) in rows.iter() {
                    self.push(access, buffer, row, first);
                }
            }
        }
    }

    #[cold]
    fn add_span_by_span(&mut self, access: &GlobalAccess, memory: &DeviceMemory, checks: bool) {
        access.for_each_span(|lane, span| {
            let buffer = memory.nearest(span.start);
            let inside = buffer.map_or(0..0, Allocation::addresses);
            let kept = span.start.max(inside.start)..span.end.min(inside.end);
            if !kept.is_empty() && access.operation != Operation::LoadOfInput {
                let rows = Rows::one(kept.start, (kept.end - kept.start) as u32);
                // A lane whose first bytes are cut off does not start where its thread does.
                let is_detached = access.is_detached || kept.start != span.start;
                self.push(&GlobalAccess { is_detached, ..*access }, inside.start, rows, lane);
            }
            if kept != span && buffer.is_some() && checks {
                self.strays.insert(access.instruction);
            } else if kept != span {
                self.add_unplaced(access.instruction, access.line, Unplaced::NoBuffer);
            }
        });
    }

    #[inline(always)]
    fn push(&mut self, access: &GlobalAccess, buffer: u64, rows: Rows, lane: usize) {
        let toucher = Toucher::of(access);
        let threads = Threads { first: access.agent.0 * LANES + lane as u32, step: 0 };
        let has_threads = !access.is_detached && toucher.lane_bytes > 0;
        let run = Run { rows, buffer, toucher, threads: has_threads.then_some(threads) };
        if !self.runs.last_mut().is_some_and(|last| last.extend(&run)) {
            self.runs.push(run);
        }
    }

    /// Makes room. Reads of buffers that the group does not write go first, since they are seldom
    /// contested.
    #[cold]
    fn widen_runs(&mut self) {
        let writes = self.runs.iter().filter(|run| run.toucher.effect != Effect::Read);
        let written: BTreeSet<u64> = writes.map(|run| run.buffer).collect();
        self.widen_where(|run| !written.contains(&run.buffer));
        if self.runs.len() > MOST_RUNS / 2 {
            self.widen_where(|_| true);
        }
    }

    fn widen_where(&mut self, is_chosen: impl Fn(&Run) -> bool) {
        let mut hulls = FxHashMap::<(Toucher, u64), Range<u64>>::default();
        for run in self.runs.extract_if(.., |run| is_chosen(run)) {
            let more = run.rows.hull();
            let hull = hulls.entry((run.toucher, run.buffer)).or_insert(more.clone());
            *hull = hull.start.min(more.start)..hull.end.max(more.end);
        }
        for ((toucher, buffer), hull) in hulls {
            let run = |rows| Run { rows, buffer, toucher, threads: None };
            self.runs.extend(rows_of(hull).map(run));
        }
    }
}

/// A range of any length, as rows.
fn rows_of(range: Range<u64>) -> impl Iterator<Item = Rows> {
    const ROW_BYTES: u32 = 1 << 31;
    let length = range.end - range.start;
    let count = (length / u64::from(ROW_BYTES)) as u32;
    let rest = (length % u64::from(ROW_BYTES)) as u32;
    let whole = Rows { start: range.start, bytes: ROW_BYTES, stride: ROW_BYTES.into(), count };
    let last = Rows::one(range.end - u64::from(rest), rest);
    [whole, last].into_iter().filter(|rows| rows.count > 0 && rows.bytes > 0)
}
