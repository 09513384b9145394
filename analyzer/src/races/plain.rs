//! The plain detector: a shadow memory with a list of cells for each byte, as in Pozniansky and
//! Schuster's Djit+ (2003). It judges the fast detector in tests, and takes over from it when
//! accesses neither repeat nor retire.
//!
//! Invariant: each byte keeps the last execution of every instruction by every thread that touched
//! it. Nothing is evicted, so an access is compared with every earlier one that could race with it.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::access::{Instance, PreparedAccess, Segment};
use super::log::{Collision, RaceLog};
use super::rule;
use super::values::{self, Stored};
use crate::clocks::{HappensBefore, Moment};

const PAGE_BYTES: u32 = 256;
/// The most cells that all bytes together may keep, which bounds memory near 200 MiB.
const MOST_CELLS: usize = 1 << 22;

#[derive(Debug)]
struct Recorded {
    prepared: Rc<PreparedAccess>,
    epoch: u32,
    moment: Moment,
}

#[derive(Clone, Debug)]
struct ShadowCell {
    execution: Rc<Recorded>,
    stored: Stored,
}

#[derive(Debug, Default)]
pub struct PlainDetector {
    pages: FxHashMap<(u32, u32), Vec<SmallVec<[ShadowCell; 1]>>>,
    cells: usize,
}

impl PlainDetector {
    /// Whether it has run out of room, and so has not recorded everything.
    pub fn is_full(&self) -> bool {
        self.cells > MOST_CELLS
    }

    /// Compares an access with the earlier ones, if there is a log to tell, and records it.
    pub fn access(
        &mut self,
        clocks: &HappensBefore,
        mut log: Option<&mut RaceLog>,
        prepared: &Rc<PreparedAccess>,
        (epoch, moment): (u32, Moment),
        digests: &[u32],
    ) {
        let execution = Rc::new(Recorded { prepared: prepared.clone(), epoch, moment });
        let mut collisions: Vec<(Rc<Recorded>, Collision)> = Vec::new();
        for segment in &prepared.segments {
            let cell = cell_of(clocks, &execution, segment, digests);
            for address in segment.start..segment.end {
                if self.is_full() {
                    break;
                }
                let page = self.pages.entry((prepared.access.memory.0, address / PAGE_BYTES));
                let cells = &mut page.or_insert_with(|| vec![SmallVec::new(); PAGE_BYTES as usize])
                    [(address % PAGE_BYTES) as usize];
                for earlier in cells.iter().filter(|_| log.is_some()) {
                    if let Some(hazard) = judge(clocks, earlier, &cell) {
                        let collision = Collision {
                            hazard,
                            lanes: (earlier.stored.lane, cell.stored.lane),
                            bytes: address..address + 1,
                        };
                        collisions.push((earlier.execution.clone(), collision));
                    }
                }
                if let Some(log) = log.as_deref_mut().filter(|log| log.locksets.is_some()) {
                    // One section depends on another even where both store the same value.
                    let any_value = ShadowCell { stored: cell.stored.unknown(), ..cell.clone() };
                    for earlier in cells.iter().filter(|it| judge(clocks, it, &any_value).is_some())
                    {
                        log.are_mutually_excluded(
                            &earlier.execution.instance(),
                            &execution.instance(),
                        );
                    }
                }
                match cells.iter_mut().find(|earlier| supersedes(&cell, earlier)) {
                    Some(earlier) => {
                        debug_assert!(earlier.execution.epoch <= epoch);
                        let differed_at = match earlier.stored.equals(cell.stored) {
                            true => earlier.stored.differed_at,
                            false => earlier.execution.epoch,
                        };
                        *earlier = cell.clone();
                        earlier.stored.differed_at = differed_at;
                    }
                    None => {
                        cells.push(cell.clone());
                        self.cells += 1;
                    }
                }
            }
        }
        let Some(log) = log else { return };
        collisions.sort_by_key(|(earlier, _)| {
            (earlier.prepared.agent, earlier.moment.position, earlier.moment.offset)
        });
        for pair in collisions.chunk_by(|a, b| Rc::ptr_eq(&a.0, &b.0)) {
            let collisions = pair.iter().map(|(_, collision)| collision.clone());
            log.record(clocks, &pair[0].0.instance(), &execution.instance(), collisions);
        }
    }
}

impl Recorded {
    fn instance(&self) -> Instance<'_> {
        Instance { prepared: &self.prepared, epoch: self.epoch, moment: self.moment }
    }
}

fn cell_of(
    clocks: &HappensBefore,
    execution: &Rc<Recorded>,
    segment: &Segment,
    digests: &[u32],
) -> ShadowCell {
    let mut stored = Stored::new(segment, digests);
    // Lanes in lockstep are one thread, but each may store a value of its own.
    if !clocks.state(execution.prepared.agent).independent && !execution.prepared.writes() {
        stored.lane = 0;
    }
    ShadowCell { execution: execution.clone(), stored }
}

fn judge(clocks: &HappensBefore, earlier: &ShadowCell, later: &ShadowCell) -> Option<rule::Hazard> {
    let first = &earlier.execution.prepared;
    let second = &later.execution.prepared;
    let one_execution = Rc::ptr_eq(&earlier.execution, &later.execution);
    // One execution races with itself only where its lanes are different threads.
    let is_itself = one_execution
        && (earlier.stored.lane == later.stored.lane || !rule::lanes_can_race(clocks, second));
    if is_itself || !rule::conflict(clocks, first, second) {
        return None;
    }
    values::hazard(clocks, &earlier.execution.instance(), earlier.stored, second, later.stored)
}

/// Whether whatever races with `earlier` from now on also races with `later`, in the same way.
fn supersedes(later: &ShadowCell, earlier: &ShadowCell) -> bool {
    let a = &later.execution.prepared;
    let b = &earlier.execution.prepared;
    let sort = |prepared: &PreparedAccess| {
        (
            prepared.agent,
            prepared.access.site,
            prepared.completion,
            prepared.access.kind,
            prepared.access.strength,
        )
    };
    later.stored.lane == earlier.stored.lane && sort(a) == sort(b)
}
