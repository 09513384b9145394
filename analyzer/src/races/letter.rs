//! A *letter* is one distinct access of one agent, prepared for comparison. An *instance* is one
//! execution of it.

use std::cell::Cell;
use std::ops::Range;

use trace_formats::{Access, AccessKind, AgentId, Group, Lanes};

use crate::draft::Place;
use crate::order::{Component, Counter, Facet, Moment, Order, Track};

/// The components in which a phase barrier counts its completed phases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PhaseComponents {
    /// Known wherever the end of the phase is.
    pub ended: Component,
    /// Known only where the bytes that it delivered are visible too.
    pub visible: Component,
}

/// Who proves an access complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// Its agent, on the track with this index.
    Track(usize),
    /// Whoever sees a phase of a barrier end.
    Phase(PhaseComponents),
}

/// A span of a footprint at its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Piece {
    pub start: u32,
    pub end: u32,
    pub lane: u8,
    /// Its place in the footprint, and so among a store's digests.
    pub index: u16,
}

#[derive(Debug)]
pub struct Letter {
    pub agent: AgentId,
    pub access: Access,
    pub completion: Completion,
    pub counter: Counter,
    /// Its queue keeps one thread's accesses in order.
    pub in_order: bool,
    /// The parts that lie inside the memory, sorted.
    pub pieces: Vec<Piece>,
    longest: u32,
    /// How often a pattern has been made of it.
    pub lives: Cell<u32>,
}

impl Letter {
    pub fn new(
        group: &Group,
        order: &mut Order,
        agent: AgentId,
        access: Access,
        phase: Option<PhaseComponents>,
    ) -> Self {
        let size = group.memories[access.memory.index()].bytes;
        let place = |(index, span): (usize, &trace_formats::Span)| {
            let start = access.base.wrapping_add(span.offset);
            let end = start.saturating_add(span.bytes).min(size);
            (start < end).then_some(Piece { start, end, lane: span.lane, index: index as u16 })
        };
        let mut pieces: Vec<_> =
            access.footprint.spans().iter().enumerate().filter_map(place).collect();
        pieces.sort_unstable_by_key(|piece| u64::from(piece.start) << 32 | u64::from(piece.end));
        let counter = Counter::of(access.queue);
        let facet = if access.kind == AccessKind::Read { Facet::Reads } else { Facet::Writes };
        let track = Track {
            counter,
            facet,
            collective: access.collective,
            async_proxy: access.async_proxy,
        };
        Self {
            agent,
            completion: phase
                .map_or_else(|| Completion::Track(order.track(agent, track)), Completion::Phase),
            counter,
            in_order: phase.is_none()
                && access.queue.is_some_and(|queue| group.queues[queue.index()].in_order),
            longest: pieces.iter().map(|piece| piece.end - piece.start).max().unwrap_or(0),
            pieces,
            access,
            lives: Cell::new(0),
        }
    }

    #[inline]
    pub fn writes(&self) -> bool {
        self.access.kind != AccessKind::Read
    }

    pub fn lane_count(&self, group: &Group) -> u64 {
        (self.access.lanes.0 & Lanes::first(group.agents[self.agent.index()].lanes).0)
            .count_ones()
            .into()
    }

    /// The pieces that share a byte with `bytes`.
    pub fn pieces_in(&self, bytes: Range<u32>) -> impl Iterator<Item = &Piece> {
        let first = self.pieces.partition_point(|piece| piece.start + self.longest <= bytes.start);
        let candidates =
            self.pieces[first..].iter().take_while(move |piece| piece.start < bytes.end);
        candidates.filter(move |piece| piece.end > bytes.start)
    }
}

/// One execution of a letter.
#[derive(Clone, Copy, Debug)]
pub struct Instance<'a> {
    pub letter: &'a Letter,
    /// The value of its component at which it is complete.
    pub stamp: u32,
    pub moment: Moment,
}

impl Instance<'_> {
    pub fn place(&self) -> Place {
        Place {
            agent: self.letter.agent,
            site: self.letter.access.site,
            position: self.moment.position,
        }
    }
}
