//! The screen: a shadow memory with epochs, for accesses that do not repeat. It finds the bytes
//! that may be at fault, and the other detectors then explain those alone.
//!
//! As in FastTrack, a cell holds the last write and the last read, and grows to a list only where
//! accesses are concurrent. It holds no site and no value, so it cannot word a report, and it takes
//! stores of equal values for a race.
//!
//! Invariant: every byte on which [the rule](super::rule) finds a hazard is a suspect. That holds
//! because an entry leaves its cell for three reasons only:
//!
//! 1. Its thread has made a later access of the same sort, which has a later epoch.
//! 2. It is settled: every lane that may still run is ordered after it.
//! 3. It is ordered before an access that [stands for](threads::Sort::stands_for_earlier) it. That
//!    access is recorded under the entry's mutexes or under none, so it excuses nothing more.

mod cells;
mod comparison;
#[cfg(test)]
mod tests;
mod threads;
mod usual;

use trace_formats::{Access, AgentId, Footprint, Group, Lanes, Span};

pub use self::cells::Suspects;
use self::cells::{Arena, Shadow};
use self::comparison::Comparison;
use self::threads::{SortId, Threads};
use self::usual::{GuardedLanes, UsualLanes};
use super::access::PhaseComponents;
use crate::clocks::{Clock, HappensBefore};
use crate::objects::Locksets;

/// What the screen needs of a definition. It is small, so that those of scalar agents fit a cache.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// Its sort under no mutex.
    sort: SortId,
    memory: u16,
    pub active_lanes: u8,
    pub is_async: bool,
    /// The lane, address and size of its only span. The size is 0 if it has several.
    lane: u8,
    start: u32,
    bytes: u32,
}

impl Plan {
    /// Stands in for the plan of a global access, which never comes to the screen.
    pub const UNUSED: Self = Self {
        sort: SortId::NONE,
        memory: 0,
        active_lanes: 0,
        is_async: false,
        lane: 0,
        start: 0,
        bytes: 0,
    };

    #[inline(always)]
    pub fn only_span(&self) -> Option<Span> {
        (self.bytes > 0).then(|| Span::new(self.lane, self.start, self.bytes))
    }
}

/// The screen has outgrown its limits, and can go no further.
pub struct Full;

/// The spans of an access. A plan holds an only one, so that its definition need not be fetched.
pub enum Spans<'a> {
    One(Span),
    Of(&'a Footprint),
}

impl Spans<'_> {
    #[inline(always)]
    fn count(&self) -> usize {
        match self {
            Self::One(_) => 1,
            Self::Of(footprint) => footprint.span_count(),
        }
    }

    /// It may have to build them.
    #[inline(always)]
    fn as_slice(&self) -> &[Span] {
        match self {
            Self::One(span) => std::slice::from_ref(span),
            Self::Of(footprint) => footprint.spans(),
        }
    }
}

/// One execution of an access.
pub struct Execution<'a> {
    pub agent: AgentId,
    pub plan: &'a Plan,
    pub base: u32,
    pub spans: Spans<'a>,
    /// A transfer brings its own epoch.
    pub epoch: Option<u32>,
    /// The group has accesses in the asynchronous proxy.
    pub has_proxy: bool,
}

#[derive(Debug)]
pub struct Screen {
    shadows: Vec<Shadow>,
    arena: Arena,
    threads: Threads,
    interval: u32,
    has_transfers: bool,
    /// What every lane knew a short while ago.
    frontier: Clock,
    /// The value of `visits` at which the frontier is worth computing again.
    frontier_due: u64,
    /// How many cells it has looked at, with more for those that needed care.
    pub visits: u64,
}

impl Screen {
    pub fn new(group: &Group, clocks: &HappensBefore) -> Self {
        Self {
            shadows: group.memories.iter().map(|memory| Shadow::new(memory.bytes)).collect(),
            arena: Arena::default(),
            threads: Threads::new(clocks),
            interval: 1,
            has_transfers: false,
            frontier: Clock::default(),
            frontier_due: 0,
            visits: 0,
        }
    }

    pub fn suspects(&self) -> Suspects {
        Suspects::of(&self.shadows)
    }

    /// Notes that all agents have met, and know the same. If no access is in flight, all are
    /// settled, and an interval ends. One comparison then shows that a cell holds nothing.
    #[inline]
    pub fn end_interval(&mut self, clocks: &HappensBefore) {
        if !self.has_transfers && clocks.are_all_complete() {
            self.interval += 1;
        }
    }

    #[inline(always)]
    pub fn plan(
        &mut self,
        group: &Group,
        clocks: &mut HappensBefore,
        agent: AgentId,
        access: &Access,
        phase: Option<PhaseComponents>,
    ) -> Result<Plan, Full> {
        self.has_transfers |= phase.is_some();
        let lanes = Lanes::first(group.agents[agent.index()].lanes);
        let span = match access.footprint.span_count() {
            1 => access.footprint.spans()[0],
            _ => Span::new(0, 0, 0),
        };
        Ok(Plan {
            sort: self.threads.sort_of(group, clocks, agent, access, phase)?,
            memory: access.memory.0 as u16,
            active_lanes: (access.lanes.0 & lanes.0).count_ones() as u8,
            is_async: access.async_proxy,
            lane: span.lane,
            start: access.base.wrapping_add(span.offset),
            bytes: span.bytes,
        })
    }

    /// Issues an access, compares it with the cells that it touches, and records it. Says whether
    /// it passes the end of its memory.
    #[inline(always)]
    pub fn check(
        &mut self,
        clocks: &mut HappensBefore,
        locksets: Option<&mut Locksets>,
        execution: &Execution,
    ) -> Result<bool, Full> {
        let lockset = clocks.state(execution.agent).now.lockset;
        let sort = self.threads.under(execution.plan.sort, lockset)?;
        if !self.threads.are_current(clocks) {
            self.catch_up(clocks);
        }
        let sort = self.threads.sort(sort);
        let issue = || clocks.state_mut(execution.agent).issue(sort.counter, 1) + 1;
        let epoch = execution.epoch.unwrap_or_else(issue);
        let count = execution.spans.count();
        self.visits += count as u64;
        let shadow = &mut self.shadows[usize::from(execution.plan.memory)];
        let mut recorded = 0;
        if locksets.as_ref().is_some_and(|it| it.guards_and_depends(execution.agent, lockset)) {
            let lanes = GuardedLanes { base: execution.base, sort, epoch };
            recorded = lanes.record(shadow, &mut self.arena, execution.spans.as_slice());
        } else if let [class] = &clocks.state(execution.agent).classes[..] {
            let lanes = UsualLanes {
                base: execution.base,
                sort,
                epoch,
                interval: self.interval,
                components: self.threads.components(),
                knows: class.knows.values(),
            };
            recorded = lanes.record(shadow, &execution.spans);
        }
        if recorded == count && !self.arena.is_full() {
            return Ok(false);
        }
        let (sort, spans) = (sort.id, &execution.spans.as_slice()[recorded..]);
        self.compare(clocks, locksets, execution, spans, sort, epoch)
    }

    #[inline(never)]
    fn compare(
        &mut self,
        clocks: &HappensBefore,
        locksets: Option<&mut Locksets>,
        execution: &Execution,
        spans: &[Span],
        sort: SortId,
        epoch: u32,
    ) -> Result<bool, Full> {
        if self.visits >= self.frontier_due {
            self.catch_up(clocks);
        }
        let sort = self.threads.sort(sort);
        let mut comparison = Comparison {
            clocks,
            threads: &self.threads,
            arena: &mut self.arena,
            frontier: self.frontier.values(),
            locksets,
            sort,
            epoch,
            interval: self.interval,
            has_proxy: execution.has_proxy,
            visits: 0,
            bytes: 0,
            overruns: false,
        };
        let shadow = &mut self.shadows[usize::from(execution.plan.memory)];
        for class in &clocks.state(execution.agent).classes {
            let knows = class.knows.values();
            if sort.writes {
                comparison.visit_lanes::<true>(
                    shadow,
                    execution.base,
                    spans,
                    class.lanes,
                    knows,
                )?;
            } else {
                comparison.visit_lanes::<false>(
                    shadow,
                    execution.base,
                    spans,
                    class.lanes,
                    knows,
                )?;
            }
        }
        self.visits += comparison.visits;
        let overruns = comparison.overruns;
        if self.arena.is_full() { Err(Full) } else { Ok(overruns) }
    }

    #[inline(never)]
    fn catch_up(&mut self, clocks: &HappensBefore) {
        /// With so many visits between them, frontiers take a small part of the time.
        const VISITS_PER_VALUE: u64 = 2;
        self.threads.update(clocks);
        if self.visits < self.frontier_due {
            // Only the layout has changed, which may happen at every step. Nothing is settled.
            self.frontier = (0..clocks.layout.width()).map(|_| 0).collect();
            return;
        }
        self.frontier = clocks.frontier();
        self.frontier_due = self.visits + VISITS_PER_VALUE * clocks.values() as u64;
    }
}
