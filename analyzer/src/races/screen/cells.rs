//! The cells of the shadow memory. A cell stands for the largest aligned run of bytes that no
//! access so far has cut, so a memory of words takes one for each word.

use std::ops::Range;

use trace_formats::{Access, Span};

use super::Full;
use super::threads::Thread;
use crate::clocks::LocksetId;

/// The cells of all memories, and the entries of all lists. They stand for 80 MiB and 64 MiB.
const MOST_CELLS: usize = 1 << 22;
const MOST_LISTED: usize = 1 << 23;
/// What a list counts for besides its entries.
const LIST_OVERHEAD: usize = 6;
/// The logarithm of the bytes in a cell, before any access has cut it.
const FIRST_SHIFT: u32 = 10;

/// An access, as far as the race rule needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub thread: u32,
    pub epoch: u32,
}

impl Entry {
    pub const FIRST_THREAD: usize = 1;
    /// Every clock covers it.
    pub const NONE: Self = Self { thread: 0, epoch: 0 };
    /// No clock covers these marks. A listed cell's read has the number of its list.
    const SUSPECT: Self = Self { thread: 0, epoch: 1 };

    /// The mark of a list whose entries all have this lockset, which is empty if they differ.
    #[inline(always)]
    fn listed(lockset: LocksetId) -> Self {
        Self { thread: 0, epoch: 2 + u32::from(lockset.0) }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub write: Entry,
    pub read: Entry,
    /// The [interval](super::Screen::end_interval) of its last access. A list or a suspect has the
    /// greatest, so that it never counts as settled.
    pub interval: u32,
}

impl Cell {
    pub const EMPTY: Self = Self { write: Entry::NONE, read: Entry::NONE, interval: 0 };

    pub fn is_suspect(&self) -> bool {
        self.write == Entry::SUSPECT
    }

    #[inline(always)]
    pub fn is_listed_under(&self, lockset: LocksetId) -> bool {
        self.write == Entry::listed(lockset)
    }

    #[inline(always)]
    fn list(&self) -> Option<usize> {
        (self.write.thread == 0 && self.write.epoch > Entry::SUSPECT.epoch)
            .then_some(self.read.epoch as usize)
    }
}

/// Holds the entries of the cells that have more than one write or one read, and counts all cells.
#[derive(Debug, Default)]
pub struct Arena {
    lists: Vec<Vec<Entry>>,
    unused: Vec<u32>,
    size: usize,
    cells: usize,
}

impl Arena {
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.size > MOST_LISTED
    }

    #[inline(always)]
    pub fn list_mut(&mut self, cell: &Cell) -> Option<&mut [Entry]> {
        Some(&mut self.lists[cell.list()?])
    }

    /// Puts an entry in a cell's list, in the place of its thread's last one. A list never has two.
    #[inline(always)]
    pub fn update(&mut self, cell: &Cell, entry: Entry) {
        let list = &mut self.lists[cell.read.epoch as usize];
        // Where it lies is anybody's guess, so a search that stops there would be mispredicted.
        let numbered = (1..).zip(list.iter());
        let found = numbered.fold(0u32, |found, (number, known)| {
            found | if known.thread == entry.thread { number } else { 0 }
        });
        match found.checked_sub(1) {
            Some(index) => list[index as usize] = entry,
            None => {
                self.size -= list.capacity();
                list.push(entry);
                self.size += list.capacity();
            }
        }
    }

    fn allocate(&mut self) -> Cell {
        let number = self.unused.pop().unwrap_or_else(|| {
            self.lists.push(Vec::new());
            self.size += LIST_OVERHEAD;
            self.lists.len() as u32 - 1
        });
        Cell {
            write: Entry::listed(LocksetId::EMPTY),
            read: Entry { thread: 0, epoch: number },
            interval: u32::MAX,
        }
    }

    /// Takes out a cell's entries, which must be [put](Self::put) back.
    #[inline]
    pub fn take(&mut self, cell: &mut Cell) -> Vec<Entry> {
        let held = cell.list().is_none().then(|| std::mem::replace(cell, self.allocate()));
        let mut entries = std::mem::take(&mut self.lists[cell.read.epoch as usize]);
        self.size -= entries.capacity();
        if let Some(Cell { write, read, .. }) = held {
            entries.clear();
            entries.extend([write, read].into_iter().filter(|&entry| entry != Entry::NONE));
        }
        entries
    }

    /// With no interval, the cell becomes a suspect.
    #[inline]
    pub fn put(
        &mut self,
        cell: &mut Cell,
        entries: Vec<Entry>,
        interval: Option<u32>,
        threads: &[Thread],
    ) {
        let writes = |entry: &Entry| threads[entry.thread as usize].writes;
        let number = cell.read.epoch;
        let unlisted = match entries[..] {
            _ if interval.is_none() => Some((Entry::SUSPECT, Entry::NONE)),
            [one] if writes(&one) => Some((one, Entry::NONE)),
            [one] => Some((Entry::NONE, one)),
            [a, b] if writes(&a) != writes(&b) => Some(if writes(&a) { (a, b) } else { (b, a) }),
            _ => None,
        };
        if let Some((write, read)) = unlisted {
            *cell = Cell { write, read, interval: interval.unwrap_or(u32::MAX) };
            self.unused.push(number);
        } else {
            let locksets = entries.iter().map(|entry| threads[entry.thread as usize].lockset);
            let common = locksets.reduce(|a, b| if a == b { a } else { LocksetId::EMPTY });
            cell.write = Entry::listed(common.unwrap_or_default());
        }
        self.size += entries.capacity();
        self.lists[number as usize] = entries;
    }

    fn duplicate(&mut self, cell: Cell) -> Cell {
        let Some(list) = cell.list().filter(|_| !self.is_full()) else { return cell };
        let copy = Cell { write: cell.write, ..self.allocate() };
        let entries = self.lists[list].clone();
        self.size += entries.capacity();
        self.size -=
            std::mem::replace(&mut self.lists[copy.read.epoch as usize], entries).capacity();
        copy
    }
}

/// The cells of one memory, up to the last byte that has been touched.
#[derive(Debug)]
pub struct Shadow {
    cells: Vec<Cell>,
    /// The logarithm of the bytes in a cell.
    shift: u32,
    bytes: u32,
}

/// The cells of a shadow, for as long as it keeps its shape.
pub struct Cells<'a> {
    all: &'a mut [Cell],
    shift: u32,
}

impl Cells<'_> {
    /// The cell that is exactly these bytes, if there is one.
    #[inline(always)]
    pub fn exactly(&mut self, start: u32, bytes: u32) -> Option<&mut Cell> {
        // Rotating makes the number of a misaligned start too large, so one test does for both.
        let number = u64::from(start).rotate_right(self.shift);
        self.all.get_mut(usize::try_from(number).ok()?).filter(|_| bytes == 1 << self.shift)
    }
}

impl Shadow {
    pub fn new(bytes: u32) -> Self {
        Self { cells: Vec::new(), shift: FIRST_SHIFT, bytes }
    }

    #[inline(always)]
    pub fn cells(&mut self) -> Cells<'_> {
        Cells { all: &mut self.cells, shift: self.shift }
    }

    pub fn is_overrun_by(&self, start: u32, bytes: u32) -> bool {
        start.saturating_add(bytes) > self.bytes
    }

    /// The cells of those bytes that lie inside the memory, cut to fit them.
    #[inline]
    pub fn fit(&mut self, start: u32, bytes: u32, arena: &mut Arena) -> Result<&mut [Cell], Full> {
        let end = start.saturating_add(bytes).min(self.bytes);
        if start >= end {
            return Ok(&mut []);
        }
        let shift = self.shift.min((start | end).trailing_zeros());
        let numbers = (start >> shift) as usize..(end >> shift) as usize;
        if shift < self.shift || numbers.end > self.cells.len() {
            self.grow(shift, numbers.end, arena)?;
        }
        Ok(&mut self.cells[numbers])
    }

    #[cold]
    fn grow(&mut self, shift: u32, needed: usize, arena: &mut Arena) -> Result<(), Full> {
        let parts = 1 << (self.shift - shift);
        let length = needed.max(self.cells.len() * parts);
        arena.cells += length - self.cells.len();
        if arena.cells > MOST_CELLS {
            return Err(Full);
        }
        if parts > 1 {
            let whole = std::mem::replace(&mut self.cells, Vec::with_capacity(length));
            for cell in whole {
                self.cells.push(cell);
                self.cells.extend((1..parts).map(|_| arena.duplicate(cell)));
            }
        }
        self.shift = shift;
        self.cells.resize(length, Cell::EMPTY);
        if arena.is_full() { Err(Full) } else { Ok(()) }
    }
}

/// For each memory, the bytes that may be at fault, sorted.
#[derive(Debug, PartialEq, Eq)]
pub struct Suspects(pub(super) Vec<Vec<Range<u32>>>);

impl Suspects {
    pub(super) fn of(shadows: &[Shadow]) -> Self {
        let ranges = |shadow: &Shadow| {
            let mut ranges: Vec<Range<u32>> = Vec::new();
            for (number, _) in (0..).zip(&shadow.cells).filter(|(_, cell)| cell.is_suspect()) {
                let bytes = number << shadow.shift..(number + 1) << shadow.shift;
                match ranges.last_mut() {
                    Some(last) if last.end == bytes.start => last.end = bytes.end,
                    _ => ranges.push(bytes),
                }
            }
            ranges
        };
        Self(shadows.iter().map(ranges).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Vec::is_empty)
    }

    pub fn are_touched_by(&self, access: &Access) -> bool {
        let ranges = &self.0[access.memory.index()];
        let is_suspect = |span: Span| {
            let start = access.base.wrapping_add(span.offset);
            let next = ranges.get(ranges.partition_point(|range| range.end <= start));
            next.is_some_and(|range| range.start < start.saturating_add(span.bytes))
        };
        match access.footprint.spans_from_columns() {
            Some(mut spans) => spans.any(is_suspect),
            None => access.footprint.spans().iter().copied().any(is_suspect),
        }
    }
}
