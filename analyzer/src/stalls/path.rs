//! The critical path that leads to where an agent stands.
//!
//! An agent's path grows with its own time. When a signal ends its wait, it takes over the path
//! that the signaller had at the signal, as in Hollingsworth, "An Online Computation of Critical
//! Path Profiling" (1996). Paths are persistent lists, so taking one over copies nothing.
//!
//! Invariant: a path's segments are contiguous, from the group's first cycle to [`Path::end`].

use std::rc::Rc;

use trace_formats::{AgentId, SiteId};

use super::{FxIndexMap, State};

/// What a segment was spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label {
    pub agent: AgentId,
    pub state: State,
    pub site: SiteId,
}

#[derive(Clone, Default)]
pub struct Path {
    last: Option<Rc<Segment>>,
    end: u64,
    segments: usize,
    /// How many segments the last compaction left.
    compacted: usize,
}

struct Segment {
    previous: Option<Rc<Segment>>,
    label: Label,
    begin: u64,
    end: u64,
}

impl Drop for Segment {
    /// In a loop, since a long list would overflow the stack.
    fn drop(&mut self) {
        let mut previous = self.previous.take();
        while let Some(mut segment) = previous.and_then(Rc::into_inner) {
            previous = segment.previous.take();
        }
    }
}

impl Path {
    pub fn starting_at(cycle: u64) -> Self {
        Self { end: cycle, ..Self::default() }
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn extend(&mut self, label: Label, end: u64) {
        if end > self.end {
            let segment = Segment { previous: self.last.take(), label, begin: self.end, end };
            self.last = Some(Rc::new(segment));
            self.end = end;
            self.segments += 1;
        }
    }

    fn backwards(&self) -> impl Iterator<Item = &Segment> {
        std::iter::successors(self.last.as_deref(), |segment| segment.previous.as_deref())
    }

    /// The cycles of each segment from cycle `from` on, latest first.
    pub fn since(&self, from: u64) -> impl Iterator<Item = (Label, u64)> {
        let segments = self.backwards().take_while(move |segment| segment.end > from);
        segments.map(move |segment| (segment.label, segment.end - segment.begin.max(from)))
    }

    /// Whether it has doubled since its last compaction, and grown by `slack` more. Compacting only
    /// then costs a constant for each segment.
    pub fn has_outgrown(&self, slack: usize) -> bool {
        self.segments > 2 * self.compacted + slack
    }

    /// Joins the segments with one label between each two of the rising `cuts`. Their order there
    /// is lost, and [`since`](Self::since) stays exact for every cut and for the path's end.
    pub fn compact(&mut self, cuts: &[u64]) {
        debug_assert!(cuts.is_sorted());
        let segments: Vec<_> = self.backwards().collect();
        let mut compact = Self::starting_at(segments.last().map_or(self.end, |first| first.begin));
        let mut cuts = cuts.iter().copied().peekable();
        let mut sums = FxIndexMap::<Label, u64>::default();
        for segment in segments.into_iter().rev() {
            let mut begin = segment.begin;
            while let Some(cut) = cuts.next_if(|&cut| cut < segment.end) {
                let cut = cut.max(begin);
                *sums.entry(segment.label).or_default() += cut - begin;
                compact.extend_by(&mut sums);
                begin = cut;
            }
            *sums.entry(segment.label).or_default() += segment.end - begin;
        }
        compact.extend_by(&mut sums);
        debug_assert_eq!(compact.end, self.end);
        compact.compacted = compact.segments;
        *self = compact;
    }

    fn extend_by(&mut self, sums: &mut FxIndexMap<Label, u64>) {
        sums.drain(..).for_each(|(label, cycles)| self.extend(label, self.end + cycles));
    }
}
