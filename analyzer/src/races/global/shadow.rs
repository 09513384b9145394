//! Shadow memory for global accesses: for each granule, the accesses that touched it.
//!
//! Invariant: a cell is dropped only if whatever races with it from then on also races with a cell
//! that stays. That is so once the same threads have run the same instruction on the same bytes
//! again, and, as in FastTrack, once weak writes are ordered after it. Stores of equal values do
//! not race, so in both cases it takes two values to drop a cell.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use trace_formats::{Lanes, MemoryId, Strength, Word};

use super::rule::{Clash, Judge};
use crate::Abandonment;
use crate::clocks::Moment;
use crate::draft::Point;
use crate::races::access::{PreparedAccess, Segment};

const GRANULE_BYTES: u32 = 16;
/// The most cells that all granules together may keep, which bounds memory near 500 MiB.
const MOST_CELLS: usize = 1 << 22;
/// A list this short is not worth thinning, and names every instruction in a report.
const SHORT_LIST: usize = 16;

/// One execution of an access.
#[derive(Debug)]
pub struct Execution {
    pub prepared: Rc<PreparedAccess>,
    pub epoch: u32,
    pub moment: Moment,
    /// Its place in the replay.
    pub step: u64,
}

impl Execution {
    pub fn point(&self) -> Point {
        let PreparedAccess { agent, access, .. } = &*self.prepared;
        Point { agent: *agent, site: access.site, position: self.moment.position }
    }
}

/// The lanes of an execution that touch the same bytes in the same way.
#[derive(Clone, Debug)]
pub struct Cell {
    pub execution: Rc<Execution>,
    pub lanes: u64,
    pub bytes: Range<u32>,
    /// 0 if the value is unknown, and for a read.
    pub digest: u32,
    /// For a read, the last write that is ordered before it, if that gives it a known value.
    pub source: Option<Rc<Cell>>,
    /// The digest of a weak write that covers it and is ordered after it.
    overwritten: Option<u32>,
}

impl Cell {
    pub fn prepared(&self) -> &PreparedAccess {
        &self.execution.prepared
    }

    /// The word at its first byte.
    pub fn word(&self) -> Word {
        Word::new(self.prepared().access.memory, self.bytes.start)
    }

    #[inline]
    fn overlaps(&self, other: &Self) -> bool {
        self.bytes.start < other.bytes.end && other.bytes.start < self.bytes.end
    }

    fn covers(&self, other: &Self) -> bool {
        self.bytes.start <= other.bytes.start && other.bytes.end <= self.bytes.end
    }

    /// The digest of what it writes, or of the write that it reads.
    fn value(&self) -> u32 {
        self.source.as_ref().map_or(self.digest, |source| source.digest)
    }

    /// Equal for the executions of one instruction by the same threads on the same bytes.
    fn origin(&self) -> impl Eq + std::hash::Hash + use<> {
        let PreparedAccess { agent, access, completion, .. } = self.prepared();
        (
            *agent,
            access.site,
            access.strength,
            access.route,
            *completion,
            self.lanes,
            self.bytes.clone(),
        )
    }
}

#[derive(Debug, Default)]
struct List {
    cells: SmallVec<[Cell; 1]>,
    /// Its length when it was last thinned.
    thinned: u32,
    /// The size of its cells, if all are aligned atomics whose scope covers the group.
    atomic_bytes: Option<u32>,
}

impl List {
    fn push(&mut self, cell: Cell, atomic_bytes: Option<u32>) {
        let is_alike = self.cells.is_empty() || self.atomic_bytes == atomic_bytes;
        self.atomic_bytes = atomic_bytes.filter(|_| is_alike);
        self.cells.push(cell);
    }

    /// Drops the repeats, when the list has doubled.
    fn thin(&mut self) {
        if self.cells.len() < SHORT_LIST.max(2 * self.thinned as usize) {
            return;
        }
        // For each origin, the newest value, and whether another has been kept.
        let mut newest = FxHashMap::default();
        self.cells.reverse();
        self.cells.retain(|cell| {
            let Some((digest, has_other)) = newest.get_mut(&cell.origin()) else {
                newest.insert(cell.origin(), (cell.value(), false));
                return true;
            };
            *digest != cell.value() && !std::mem::replace(has_other, true)
        });
        self.cells.reverse();
        self.thinned = self.cells.len() as u32;
    }

    /// Among writes, the [source](Cell::source) of `read`.
    fn source_of(&self, judge: &Judge, read: &Cell) -> Option<Rc<Cell>> {
        let last = self.cells.iter().rfind(|it| it.overlaps(read) && judge.is_ordered(it, read))?;
        (last.digest != 0 && last.covers(read)).then(|| Rc::new(last.clone()))
    }

    /// Drops what `write` and an earlier write of another value are both ordered after.
    fn overwrite(&mut self, judge: &Judge, write: &Cell) {
        if self.cells.len() < SHORT_LIST {
            return;
        }
        self.cells.retain(|cell| {
            if !write.covers(cell) || !judge.is_ordered(cell, write) {
                return true;
            }
            let earlier = cell.overwritten.replace(write.digest);
            earlier.is_none_or(|digest| digest != 0 && digest == write.digest)
        });
    }
}

#[derive(Debug, Default)]
struct Granule {
    reads: List,
    writes: List,
}

impl Granule {
    fn len(&self) -> usize {
        self.reads.cells.len() + self.writes.cells.len()
    }
}

#[derive(Debug)]
pub struct Shadow {
    /// Positions in `granules`, by memory and number.
    index: FxHashMap<(MemoryId, u32), u32>,
    granules: Vec<Granule>,
    cells: usize,
    keeps_all: bool,
}

impl Shadow {
    pub fn new(keeps_all: bool) -> Self {
        Self { index: FxHashMap::default(), granules: Vec::new(), cells: 0, keeps_all }
    }

    /// Reports each clash with an earlier cell, and adds the execution's own.
    pub fn access(
        &mut self,
        judge: &Judge,
        execution: &Rc<Execution>,
        digests: &[u32],
        mut report: impl FnMut(Clash),
    ) -> Result<(), Abandonment> {
        let same_bytes =
            execution.prepared.segments.chunk_by(|a, b| (a.start, a.end) == (b.start, b.end));
        for cell in same_bytes.flat_map(|segments| cells(execution, segments, digests)) {
            for number in cell.bytes.start / GRANULE_BYTES..cell.bytes.end.div_ceil(GRANULE_BYTES) {
                self.touch(judge, number, cell.clone(), &mut report);
                if self.cells > MOST_CELLS {
                    return Err(Abandonment::TooManyAccesses);
                }
            }
        }
        Ok(())
    }

    fn touch(
        &mut self,
        judge: &Judge,
        number: u32,
        mut cell: Cell,
        report: &mut impl FnMut(Clash),
    ) {
        let prepared = &*cell.execution.prepared;
        let position = *self.index.entry((prepared.access.memory, number)).or_insert_with(|| {
            self.granules.push(Granule::default());
            self.granules.len() as u32 - 1
        });
        let granule = &mut self.granules[position as usize];
        self.cells -= granule.len();

        let is_weak = prepared.access.strength == Strength::Plain;
        if is_weak && !prepared.writes() {
            cell.source = granule.writes.source_of(judge, &cell);
        }
        let atomic_bytes = judge.atomic_bytes(&cell).filter(|_| !self.keeps_all);
        let rivals = [Some(&granule.writes), prepared.writes().then_some(&granule.reads)];
        for list in rivals.into_iter().flatten() {
            let are_atomic_together = atomic_bytes.is_some() && list.atomic_bytes == atomic_bytes;
            if !are_atomic_together {
                let earlier = list.cells.iter().filter(|earlier| earlier.overlaps(&cell));
                earlier.filter_map(|earlier| judge.clash(earlier, &cell)).for_each(&mut *report);
            }
        }
        if is_weak && prepared.writes() && !self.keeps_all {
            granule.reads.overwrite(judge, &cell);
            granule.writes.overwrite(judge, &cell);
        }
        let list = if prepared.writes() { &mut granule.writes } else { &mut granule.reads };
        list.push(cell, atomic_bytes);
        if !self.keeps_all {
            list.thin();
        }
        self.cells += granule.len();
    }
}

/// The cells for segments of the same bytes. Lanes that cannot race with each other share one. Any
/// others share a second, under the value that is furthest from the first's, so that a word which
/// every thread overwrites costs two cells for each agent.
fn cells(
    execution: &Rc<Execution>,
    segments: &[Segment],
    digests: &[u32],
) -> impl Iterator<Item = Cell> {
    let prepared = &*execution.prepared;
    let digest = |it: &Segment| digests.get(usize::from(it.index)).copied().unwrap_or(0);
    let first = segments.iter().find(|it| digest(it) != 0).unwrap_or(&segments[0]);
    let take_turns = !prepared.writes() || matches!(prepared.access.strength, Strength::Atomic(_));
    let agrees = |it: &&Segment| {
        digest(it) == digest(first) && (digest(it) != 0 || take_turns || it.lane == first.lane)
    };
    let lanes = |all: u64, it: &Segment| all | Lanes::only(it.lane).0;
    let others = || segments.iter().filter(|it| !agrees(it));
    let furthest = others().map(digest).max_by_key(|&it| (it != 0, it ^ digest(first)));
    let cell = |lanes, digest| Cell {
        execution: execution.clone(),
        lanes,
        bytes: first.start..first.end,
        digest,
        source: None,
        overwritten: None,
    };
    let second = furthest.map(|digest| cell(others().fold(0, lanes), digest));
    [cell(segments.iter().filter(agrees).fold(0, lanes), digest(first))].into_iter().chain(second)
}
