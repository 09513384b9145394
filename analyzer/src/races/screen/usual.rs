//! The screen's hot loops, for accesses of one cell a lane that leave nothing to judge.

use trace_formats::{Footprint, Span};

use super::Spans;
use super::cells::{Arena, Cell, Cells, Entry, Shadow};
use super::threads::Sort;

/// An execution by lanes of one class, which looks for cells whose entries can go.
pub struct UsualLanes<'a> {
    pub base: u32,
    pub sort: &'a Sort,
    pub epoch: u32,
    pub interval: u32,
    /// For each thread, its component in `knows`.
    pub components: &'a [u32],
    pub knows: &'a [u32],
}

impl UsualLanes<'_> {
    /// Records spans for as long as their cells are usual, and returns how many those were.
    #[inline(always)]
    pub fn record(&self, shadow: &mut Shadow, spans: &Spans) -> usize {
        let mut cells = shadow.cells();
        match (spans, self.sort.writes) {
            (&Spans::One(span), writes) => {
                self.record_each(&mut cells, std::iter::once(span), writes, self.follows())
            }
            (Spans::Of(footprint), true) => self.record_footprint::<true>(cells, footprint),
            (Spans::Of(footprint), false) => self.record_footprint::<false>(cells, footprint),
        }
    }

    /// It stands alone, so that all it needs stays in registers.
    #[inline(never)]
    fn record_footprint<const WRITES: bool>(
        &self,
        mut cells: Cells,
        footprint: &Footprint,
    ) -> usize {
        let Some(spans) = footprint.spans_from_columns() else {
            let spans = footprint.spans().iter().copied();
            return self.record_each(&mut cells, spans, WRITES, self.follows());
        };
        // Between barriers every cell is settled, and a loop that knows no clock is shorter.
        let settled = self.record_each(&mut cells, spans.clone(), WRITES, |_| false);
        if settled == spans.len() {
            return settled;
        }
        settled + self.record_each(&mut cells, spans.skip(settled), WRITES, self.follows())
    }

    /// Tells whether it may overwrite the entries of a cell that is not settled.
    #[inline(always)]
    fn follows(&self) -> impl Fn(&Cell) -> bool {
        let Self { components, knows, .. } = *self;
        let is_usual = self.sort.is_usual();
        let covers = move |it: Entry| it.epoch <= knows[components[it.thread as usize] as usize];
        move |cell| is_usual && covers(cell.write) && covers(cell.read)
    }

    #[inline(always)]
    fn record_each(
        &self,
        cells: &mut Cells,
        spans: impl Iterator<Item = Span>,
        writes: bool,
        follows: impl Fn(&Cell) -> bool,
    ) -> usize {
        // Read once, since the compiler cannot tell that no cell overlaps the sort.
        let thread_of = self.sort.threads();
        let Self { base, epoch, interval, .. } = *self;
        let mut recorded = 0;
        for span in spans {
            let Some(cell) = cells.exactly(base.wrapping_add(span.offset), span.bytes) else {
                break;
            };
            let last_write = if cell.interval < interval {
                Entry::NONE
            } else if follows(cell) {
                cell.write
            } else {
                break;
            };
            let ours = Entry { thread: thread_of(span.lane), epoch };
            let (write, read) = if writes { (ours, Entry::NONE) } else { (last_write, ours) };
            *cell = Cell { write, read, interval };
            recorded += 1;
        }
        recorded
    }
}

/// An execution in a critical section, which looks for cells that only such sections have touched.
pub struct GuardedLanes<'a> {
    pub base: u32,
    pub sort: &'a Sort,
    pub epoch: u32,
}

impl GuardedLanes<'_> {
    /// Records spans for as long as their cells are guarded, and returns how many those were.
    #[inline(always)]
    pub fn record(&self, shadow: &mut Shadow, arena: &mut Arena, spans: &[Span]) -> usize {
        let mut cells = shadow.cells();
        let mut recorded = 0;
        while let Some(span) = spans.get(recorded)
            && let Some(cell) = cells.exactly(self.base.wrapping_add(span.offset), span.bytes)
            && cell.is_listed_under(self.sort.lockset)
        {
            arena.update(cell, Entry { thread: self.sort.thread(span.lane), epoch: self.epoch });
            recorded += 1;
        }
        recorded
    }
}
