//! The screen's hot loops, for accesses of one cell a lane that leave nothing to judge.

use trace_formats::Span;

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
    /// Records spans for as long as their cells are usual, and returns the rest.
    #[inline(always)]
    pub fn record<'s>(&self, shadow: &mut Shadow, spans: &'s [Span]) -> &'s [Span] {
        let cells = shadow.cells();
        let recorded = match (spans, self.sort.writes) {
            ([span], writes) => self.record_each(cells, std::slice::from_ref(span), writes),
            (_, true) => self.record_spans::<true>(cells, spans),
            (_, false) => self.record_spans::<false>(cells, spans),
        };
        &spans[recorded..]
    }

    /// It stands alone, so that all it needs stays in registers.
    #[inline(never)]
    fn record_spans<const WRITES: bool>(&self, cells: Cells, spans: &[Span]) -> usize {
        self.record_each(cells, spans, WRITES)
    }

    #[inline(always)]
    fn record_each(&self, mut cells: Cells, spans: &[Span], writes: bool) -> usize {
        // Read once, since the compiler cannot tell that no cell overlaps the sort.
        let (thread_of, is_usual) = (self.sort.threads(), self.sort.is_usual());
        let Self { base, epoch, interval, components, knows, .. } = *self;
        let covers = |it: Entry| it.epoch <= knows[components[it.thread as usize] as usize];
        for (index, span) in spans.iter().enumerate() {
            let Some(cell) = cells.exactly(base.wrapping_add(span.offset), span.bytes) else {
                return index;
            };
            let last_write = if cell.interval < interval {
                Entry::NONE
            } else if is_usual && covers(cell.write) && covers(cell.read) {
                cell.write
            } else {
                return index;
            };
            let ours = Entry { thread: thread_of(span.lane), epoch };
            let (write, read) = if writes { (ours, Entry::NONE) } else { (last_write, ours) };
            *cell = Cell { write, read, interval };
        }
        spans.len()
    }
}

/// An execution in a critical section, which looks for cells that only such sections have touched.
pub struct GuardedLanes<'a> {
    pub base: u32,
    pub sort: &'a Sort,
    pub epoch: u32,
}

impl GuardedLanes<'_> {
    /// Records spans for as long as their cells are guarded, and returns the rest.
    #[inline(always)]
    pub fn record<'s>(
        &self,
        shadow: &mut Shadow,
        arena: &mut Arena,
        mut spans: &'s [Span],
    ) -> &'s [Span] {
        let mut cells = shadow.cells();
        while let [span, rest @ ..] = spans
            && let Some(cell) = cells.exactly(self.base.wrapping_add(span.offset), span.bytes)
            && cell.is_listed_under(self.sort.lockset)
        {
            arena.update(cell, Entry { thread: self.sort.thread(span.lane), epoch: self.epoch });
            spans = rest;
        }
        spans
    }
}
