//! A *prepared access* is one distinct access of one agent, laid out for comparison: what a race
//! detector calls a static access, with its addresses. An *instance* is one execution of it.

use std::cell::Cell;
use std::ops::Range;

use trace_formats::{Access, AccessKind, AgentId, Group, Lanes, Route, Strength};

use super::lifetime::is_remote;
use super::log::RaceId;
use crate::clocks::{
    Category, Component, ComponentKind, HappensBefore, IssueCounter, Moment, Staging,
};
use crate::draft::Point;

/// The components in which a phase barrier counts its completed phases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PhaseComponents {
    /// Known wherever the end of the phase is.
    pub ended: Component,
    /// Known only where the bytes that it delivered are visible too.
    pub visible: Component,
}

/// Who proves an access complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Completion {
    /// Its agent, on the category with this index.
    Category(usize),
    /// Whoever sees a phase of a barrier end.
    Phase(PhaseComponents),
}

/// A span of a footprint at its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Segment {
    pub start: u32,
    pub end: u32,
    pub lane: u8,
    /// Its place in the footprint, and so among a store's digests.
    pub index: u16,
}

#[derive(Debug)]
pub struct PreparedAccess {
    pub agent: AgentId,
    pub access: Access,
    pub completion: Completion,
    pub counter: IssueCounter,
    /// Its queue keeps one thread's accesses in order.
    pub in_order: bool,
    /// See [`Site::rounds`](trace_formats::Site::rounds).
    pub rounds: bool,
    /// It is a read that working programs do not wait for. See
    /// [`Memory::tolerance`](trace_formats::Memory::tolerance).
    pub is_tolerated: bool,
    /// See [`Site::passes_allocation`](trace_formats::Site::passes_allocation).
    pub passes_allocation: bool,
    /// The parts that lie inside the memory, sorted.
    pub segments: Vec<Segment>,
    /// The length of the longest, which bounds the search for overlaps.
    longest: u32,
    /// How often a pattern has been made of it.
    pub patterns_made: Cell<u32>,
    /// Its id in its stream when it was prepared.
    pub id: u32,
    /// An earlier access was dropped because this one covers it.
    pub covers_others: Cell<bool>,
    /// An error that it has been logged in.
    pub error: Cell<Option<RaceId>>,
}

impl PreparedAccess {
    pub fn new(
        group: &Group,
        clocks: &mut HappensBefore,
        agent: AgentId,
        id: u32,
        mut access: Access,
        phase: Option<PhaseComponents>,
    ) -> Self {
        access.footprint = access.footprint.detached();
        let size = group.memories[access.memory.index()].bytes;
        let segment_of = |(index, span): (usize, &trace_formats::Span)| {
            let start = access.base.wrapping_add(span.offset);
            let end = start.saturating_add(span.bytes).min(size);
            (start < end).then_some(Segment { start, end, lane: span.lane, index: index as u16 })
        };
        let mut segments: Vec<_> =
            access.footprint.spans().iter().enumerate().filter_map(segment_of).collect();
        segments.sort_unstable_by_key(|segment| {
            u64::from(segment.start) << 32 | u64::from(segment.end)
        });
        let counter = IssueCounter::of(access.queue);
        let staging = match group.memories[access.memory.index()].window {
            None => Staging::None,
            Some(_) if access.route == Route::Dirty => Staging::Dirty,
            Some(_) => Staging::Global,
        };
        let is_shared = |queue: trace_formats::QueueId| {
            staging != Staging::None && group.queues[queue.index()].shared
        };
        let kind = if access.kind == AccessKind::Read && staging == Staging::None {
            ComponentKind::Reads
        } else {
            ComponentKind::Writes
        };
        let category = Category {
            counter,
            kind,
            collective: access.collective,
            async_proxy: access.async_proxy,
            at_issue: access.queue.is_none_or(is_shared),
            staging,
            is_abroad: staging != Staging::None
                || is_remote(group, agent, group.memories[access.memory.index()].owner),
        };
        Self {
            agent,
            completion: phase.map_or_else(
                || Completion::Category(clocks.category(agent, category)),
                Completion::Phase,
            ),
            counter,
            in_order: phase.is_none()
                && access.queue.is_some_and(|queue| group.queues[queue.index()].in_order),
            rounds: group.sites[access.site.index()].rounds,
            is_tolerated: (access.kind, access.strength) == (AccessKind::Read, Strength::Volatile)
                && access.queue.is_some()
                && group.memories[access.memory.index()].tolerance.is_some(),
            passes_allocation: group.sites[access.site.index()].passes_allocation,
            longest: segments.iter().map(|segment| segment.end - segment.start).max().unwrap_or(0),
            segments,
            access,
            patterns_made: Cell::new(0),
            id,
            covers_others: Cell::new(false),
            error: Cell::new(None),
        }
    }

    #[inline]
    pub fn writes(&self) -> bool {
        self.access.kind != AccessKind::Read
    }

    /// Whether each lane of `other` touches no byte that it does not touch here, in the same way.
    pub fn covers(&self, other: &Self) -> bool {
        let way = |it: &Self| (it.agent, it.completion, it.access.memory, it.access.strength);
        let has = |theirs: &Segment| {
            self.segments_in(theirs.start..theirs.end).any(|ours| {
                ours.lane == theirs.lane && ours.start <= theirs.start && theirs.end <= ours.end
            })
        };
        way(self) == way(other) && other.segments.iter().all(has)
    }

    pub fn lane_count(&self, group: &Group) -> u64 {
        (self.access.lanes.0 & Lanes::first(group.agents[self.agent.index()].lanes).0)
            .count_ones()
            .into()
    }

    /// The segments that share a byte with `bytes`.
    pub fn segments_in(&self, bytes: Range<u32>) -> impl Iterator<Item = &Segment> {
        debug_assert!(self.segments.is_sorted_by_key(|segment| segment.start));
        let first =
            self.segments.partition_point(|segment| segment.start + self.longest <= bytes.start);
        let candidates =
            self.segments[first..].iter().take_while(move |segment| segment.start < bytes.end);
        candidates.filter(move |segment| segment.end > bytes.start)
    }
}

/// One execution of a prepared access.
#[derive(Clone, Copy, Debug)]
pub struct Instance<'a> {
    pub prepared: &'a PreparedAccess,
    /// The value of its component at which it is complete.
    pub epoch: u32,
    pub moment: Moment,
}

impl Instance<'_> {
    pub fn point(&self) -> Point {
        Point {
            agent: self.prepared.agent,
            site: self.prepared.access.site,
            position: self.moment.position,
        }
    }
}
