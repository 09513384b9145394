//! The screen's hot loops, for accesses of one cell a lane that leave nothing to judge.

use trace_formats::Span;

use super::cells::{Arena, Cell, Entry, Shadow};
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
        let recorded = match (spans, self.sort.writes) {
            ([span], writes) => self.record_span(shadow, span, writes).into(),
            (_, true) => self.record_spans::<true>(shadow, spans),
            (_, false) => self.record_spans::<false>(shadow, spans),
        };
        &spans[recorded..]
    }

    /// It stands alone, so that all it needs stays in registers.
    #[inline(never)]
    fn record_spans<const WRITES: bool>(&self, shadow: &mut Shadow, spans: &[Span]) -> usize {
        spans.iter().position(|span| !self.record_span(shadow, span, WRITES)).unwrap_or(spans.len())
    }

    #[inline(always)]
    fn record_span(&self, shadow: &mut Shadow, span: &Span, writes: bool) -> bool {
        let Some(cell) = shadow.cell(self.base.wrapping_add(span.offset), span.bytes) else {
            return false;
        };
        let last_write = if cell.interval < self.interval {
            Entry::NONE
        } else if self.replaces(cell) {
            cell.write
        } else {
            return false;
        };
        let ours = Entry { thread: self.sort.thread(span.lane), epoch: self.epoch };
        let (write, read) = if writes { (ours, Entry::NONE) } else { (last_write, ours) };
        *cell = Cell { write, read, interval: self.interval };
        true
    }

    #[inline(always)]
    fn replaces(&self, cell: &Cell) -> bool {
        let covers =
            |it: Entry| it.epoch <= self.knows[self.components[it.thread as usize] as usize];
        self.sort.is_usual() && covers(cell.write) && covers(cell.read)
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
        while let [span, rest @ ..] = spans
            && let Some(cell) = shadow.cell(self.base.wrapping_add(span.offset), span.bytes)
            && cell.is_listed_under(self.sort.lockset)
        {
            arena.update(cell, Entry { thread: self.sort.thread(span.lane), epoch: self.epoch });
            spans = rest;
        }
        spans
    }
}
