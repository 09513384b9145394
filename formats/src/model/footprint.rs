//! The bytes that the lanes of an access touch.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::Lanes;

/// A run of bytes that one lane touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Span {
    /// The lane.
    pub lane: u8,
    /// The first byte, from the access's base.
    pub offset: u32,
    /// How many bytes; at least 1.
    pub bytes: u32,
}

impl Span {
    /// `bytes` bytes at `offset`, touched by `lane`.
    #[inline]
    pub fn new(lane: u8, offset: u32, bytes: u32) -> Self {
        Self { lane, offset, bytes }
    }
}

/// A pattern of lane addresses, shared among the accesses that differ only in their base.
#[derive(Clone)]
pub struct Footprint(Spans);

#[derive(Clone)]
enum Spans {
    Own(Arc<[Span]>),
    /// Some rows of a table that the footprints of one chunk share.
    Rows(Arc<SpanTable>, Range<u32>),
}

/// The spans of a chunk. If they have one size, they stay in columns until somebody needs a slice:
/// those of a scatter are read once, which costs less than building them.
pub(crate) struct SpanTable {
    lanes: Vec<u8>,
    offsets: Vec<u32>,
    /// None if they differ, and are therefore built.
    bytes: Option<u32>,
    built: OnceLock<Vec<Span>>,
}

impl SpanTable {
    pub fn of_one_size(lanes: Vec<u8>, offsets: Vec<u32>, bytes: u32) -> Self {
        Self { lanes, offsets, bytes: Some(bytes), built: OnceLock::new() }
    }

    pub fn of_spans(spans: Vec<Span>) -> Self {
        Self { lanes: Vec::new(), offsets: Vec::new(), bytes: None, built: spans.into() }
    }

    fn len(&self) -> usize {
        self.built.get().map_or(self.lanes.len(), Vec::len)
    }

    #[inline(always)]
    fn rows(&self, rows: Range<usize>) -> Option<impl ExactSizeIterator<Item = Span> + Clone> {
        let bytes = self.bytes?;
        let columns = self.lanes[rows.clone()].iter().zip(&self.offsets[rows]);
        Some(columns.map(move |(&lane, &offset)| Span::new(lane, offset, bytes)))
    }

    #[inline]
    fn spans(&self) -> &[Span] {
        self.built
            .get_or_init(|| self.rows(0..self.lanes.len()).map_or_else(Vec::new, Vec::from_iter))
    }
}

#[inline(always)]
fn indices(rows: &Range<u32>) -> Range<usize> {
    rows.start as usize..rows.end as usize
}

impl Footprint {
    #[inline]
    pub(crate) fn part_of(table: &Arc<SpanTable>, rows: Range<u32>) -> Self {
        Self(Spans::Rows(Arc::clone(table), rows))
    }

    /// One run of bytes from the base, touched by `lane`.
    pub fn range(lane: u8, bytes: u32) -> Self {
        Self::from_iter([Span::new(lane, 0, bytes)])
    }

    /// The spans, in the producer's order. A lane may have several, and they may overlap.
    #[inline]
    pub fn spans(&self) -> &[Span] {
        match &self.0 {
            Spans::Own(spans) => spans,
            Spans::Rows(table, rows) => &table.spans()[indices(rows)],
        }
    }

    /// The lanes that have a span.
    pub fn lanes(&self) -> Lanes {
        Lanes(self.spans().iter().fold(0, |lanes, span| lanes | Lanes::only(span.lane).0))
    }
}

/// What the analyzer needs to be fast. It is no part of the stable API.
#[doc(hidden)]
impl Footprint {
    /// The same spans, for a holder that should not keep those of a whole chunk alive.
    pub fn detached(self) -> Self {
        match &self.0 {
            Spans::Rows(table, rows) if rows.len() < table.len() => {
                let from_columns = table.rows(indices(rows)).map(Self::from_iter);
                from_columns.unwrap_or_else(|| self.spans().iter().copied().collect())
            }
            _ => self,
        }
    }

    #[inline]
    pub fn span_count(&self) -> usize {
        match &self.0 {
            Spans::Own(spans) => spans.len(),
            Spans::Rows(_, rows) => rows.len(),
        }
    }

    /// The spans, if they can be read from columns and need not be built.
    #[inline(always)]
    pub fn spans_from_columns(&self) -> Option<impl ExactSizeIterator<Item = Span> + Clone> {
        match &self.0 {
            Spans::Own(_) => None,
            Spans::Rows(table, rows) => table.rows(indices(rows)),
        }
    }
}

impl FromIterator<Span> for Footprint {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        Self(Spans::Own(spans.into_iter().collect()))
    }
}

impl PartialEq for Footprint {
    fn eq(&self, other: &Self) -> bool {
        let (own, other) = (self.spans(), other.spans());
        std::ptr::eq(own, other) || own == other
    }
}

impl Eq for Footprint {}

impl Hash for Footprint {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.spans().hash(state);
    }
}

impl fmt::Debug for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Footprint").field(&self.spans()).finish()
    }
}
