//! The rule for two accesses that share a byte of global memory, at least one a write.
//!
//! By the PTX manual's chapter 8 they race unless they are in causality order or morally strong.
//! Not every such race is an error here, and a few pairs that are none get a warning.
//! `docs/global-memory.md` has the table, with the reason for each row.

use std::ops::Range;

use trace_formats::{Lanes, Route, Strength};

use super::flags::FlagLog;
use super::lines::Lines;
use super::shadow::Cell;
use crate::clocks::{HappensBefore, Level, Stage};
use crate::draft::Names;
use crate::races::access::{Completion, PreparedAccess};
use crate::races::rule::{LanePair, Probe, are_of_one_thread, lacks_proxy_fence, was_passed_on};

/// What is wrong with a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hazard {
    /// No release lies between them, and one is weak.
    Race,
    /// Likewise for two executions of one store, whose values differ.
    UnequalStores,
    /// Their values are not known.
    IndistinctStores,
    /// Their values differ only by rounding.
    RoundedStores,
    /// Lanes in lockstep store different values in one execution.
    UnequalLanes,
    /// The read follows a store, and the other is that store again, by another agent and with the
    /// same value.
    RedundantStore,
    /// The weak one is a load that only decides whether to try an atomic.
    Guard,
    /// Both are strong, but the scope of one leaves out the other.
    NarrowScope,
    /// Both are strong, but they overlap only in part, or go through different proxies.
    Mismatched,
    /// They are morally strong, but one is volatile and no release lies between them.
    Volatile,
    /// The earlier one is released and seen, but not acquired for this cache.
    Unacquired(Cache),
    /// Likewise, and the cache may hold an older copy.
    Stale(Cache),
    /// One is a read that no fence can order after the other.
    Incoherent,
    /// They are ordered, but the later is an asynchronous read and no proxy fence lies between.
    Unfenced,
    /// Nothing is: two lanes of one agent would race, were they not in lockstep. The pair only
    /// shows which of its instructions runs first.
    Lockstep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cache {
    Domain,
    Private,
}

/// How well one access is ordered after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    None,
    Seen,
    /// It would be ordered but for its agent's own cache.
    Acquired,
    Before,
}

/// Two cells that are at odds.
#[derive(Clone, Copy, Debug)]
pub struct Clash<'c> {
    pub hazard: Hazard,
    pub earlier: &'c Cell,
    pub later: &'c Cell,
    /// A lane of each.
    pub lanes: [u8; 2],
}

impl Clash<'_> {
    pub fn bytes(&self) -> Range<u32> {
        let [a, b] = [&self.earlier.bytes, &self.later.bytes];
        a.start.max(b.start)..a.end.min(b.end)
    }
}

pub struct Judge<'j> {
    pub names: Names<'j>,
    pub clocks: &'j HappensBefore,
    pub flags: &'j FlagLog,
    pub lines: &'j Lines,
}

/// The scope of a strong access. Volatile counts as relaxed at system scope.
pub fn scope(access: &PreparedAccess) -> Option<Level> {
    match access.access.strength {
        Strength::Atomic(scope) => Some(scope.into()),
        Strength::Volatile => Some(Level::System),
        _ => None,
    }
}

fn first_lane(lanes: u64) -> u8 {
    lanes.trailing_zeros() as u8
}

impl Judge<'_> {
    /// The size of an aligned access that is never reported with another such one of that size.
    pub fn atomic_bytes(&self, cell: &Cell) -> Option<u32> {
        let access = &cell.prepared().access;
        let is_wide = scope(cell.prepared())? >= self.clocks.wide() && !access.async_proxy;
        let is_quiet = access.strength != Strength::Volatile || self.flags.is_polled(cell.word());
        let bytes = cell.bytes.end - cell.bytes.start;
        (is_wide && is_quiet && cell.bytes.start.is_multiple_of(bytes)).then_some(bytes)
    }

    pub fn is_ordered(&self, earlier: &Cell, later: &Cell) -> bool {
        !std::rc::Rc::ptr_eq(&earlier.execution, &later.execution)
            && self.order(earlier, later).0 == Order::Before
    }

    pub fn clash<'c>(&self, earlier: &'c Cell, later: &'c Cell) -> Option<Clash<'c>> {
        debug_assert!(earlier.prepared().writes() || later.prepared().writes());
        let (order, lanes) = self.order(earlier, later);
        let hazard = self.hazard(earlier, later, order, lanes)?;
        Some(Clash { hazard, earlier, later, lanes })
    }

    fn hazard(&self, earlier: &Cell, later: &Cell, order: Order, lanes: [u8; 2]) -> Option<Hazard> {
        let [first, second] = [earlier.prepared(), later.prepared()];
        if second.access.route == Route::Incoherent {
            return Some(Hazard::Incoherent);
        }
        // Whichever of two equal values lands last, memory holds the same.
        if are_comparable(earlier, later) && earlier.digest == later.digest {
            return None;
        }
        if order == Order::Before {
            if self.are_unequal_lanes(earlier, later) {
                return Some(Hazard::UnequalLanes);
            }
            let executed = (first, earlier.execution.epoch);
            let is_unfenced =
                !second.writes() && lacks_proxy_fence(self.clocks, executed, second, lanes);
            if is_unfenced {
                return Some(Hazard::Unfenced);
            }
            return self.relies_on_lockstep(earlier, later).then_some(Hazard::Lockstep);
        }
        let distance = self.distance(first, second);
        let are_strong = scope(first).is_some() && scope(second).is_some();
        let scopes_cover = scope(first).min(scope(second)).is_some_and(|scope| scope >= distance);
        if scopes_cover {
            return match self.hazard_of_strong(earlier, later)? {
                hazard if order == Order::None => Some(hazard),
                // Only a read can go past the cache in place of an acquire.
                Hazard::Volatile if second.writes() => {
                    self.hazard_of_unacquired(earlier, later, order)
                }
                _ => None,
            };
        }
        if self.was_observed(earlier, later) {
            return None;
        }
        if order != Order::None {
            return self.hazard_of_unacquired(earlier, later, order);
        }
        let guards = |it: &PreparedAccess| !it.writes() && self.names.site(it.access.site).guards;
        Some(if are_strong {
            Hazard::NarrowScope
        } else if first.access.route == Route::Incoherent {
            Hazard::Incoherent
        } else if first.writes() && second.writes() && first.access.site == second.access.site {
            difference(earlier, later)
        } else if guards(first) || guards(second) {
            Hazard::Guard
        } else if repeats_source(earlier, later) || repeats_source(later, earlier) {
            Hazard::RedundantStore
        } else {
            Hazard::Race
        })
    }

    /// For strong accesses whose scopes cover each other, and that are not ordered.
    fn hazard_of_strong(&self, earlier: &Cell, later: &Cell) -> Option<Hazard> {
        let [first, second] = [&earlier.prepared().access, &later.prepared().access];
        // An asynchronous reduction is one span, and is atomic element by element.
        let are_alike = first.async_proxy == second.async_proxy
            && (first.async_proxy || earlier.bytes == later.bytes);
        let hazard = match [first.strength, second.strength].contains(&Strength::Volatile) {
            _ if !are_alike => Hazard::Mismatched,
            true if !self.flags.is_polled(later.word()) => Hazard::Volatile,
            _ => return None,
        };
        (!self.was_observed(earlier, later)).then_some(hazard)
    }

    fn hazard_of_unacquired(&self, earlier: &Cell, later: &Cell, order: Order) -> Option<Hazard> {
        let access = later.prepared();
        if matches!(access.access.route, Route::Bypassing | Route::Dirty) {
            return None;
        }
        let cache = if order == Order::Seen { Cache::Domain } else { Cache::Private };
        let is_stale =
            !access.writes() && self.lines.is_stale(self.names.group, cache, earlier, later);
        Some(if is_stale { Hazard::Stale(cache) } else { Hazard::Unacquired(cache) })
    }

    pub fn distance(&self, a: &PreparedAccess, b: &PreparedAccess) -> Level {
        self.clocks.state(a.agent).place.distance(self.clocks.state(b.agent).place)
    }

    /// Observation order: a strong write precedes all that follows a strong read which saw it.
    fn was_observed(&self, write: &Cell, later: &Cell) -> bool {
        let prepared = write.prepared();
        let progress = self.clocks.progress(later.prepared().agent);
        let mut point = write.execution.point();
        // A weak write is morally strong only with its own thread's next one, which must be seen.
        point.position += u32::from(scope(prepared).is_none());
        prepared.writes()
            && self.flags.was_observed(write.word(), point, &later.execution, progress)
    }

    /// Lockstep orders instructions, and not the lanes of one.
    fn are_unequal_lanes(&self, earlier: &Cell, later: &Cell) -> bool {
        let access = &later.prepared().access;
        std::rc::Rc::ptr_eq(&earlier.execution, &later.execution)
            && earlier.lanes != later.lanes
            && are_comparable(earlier, later)
            && !access.collective
            && !matches!(access.strength, Strength::Atomic(_))
    }

    /// Whether they are a read and a write by different lanes of an agent in lockstep, which has
    /// not synchronised in between.
    fn relies_on_lockstep(&self, earlier: &Cell, later: &Cell) -> bool {
        let [first, second] = [earlier.prepared(), later.prepared()];
        first.agent == second.agent
            && !self.clocks.state(first.agent).independent
            && first.writes() != second.writes()
            && (earlier.lanes | later.lanes).count_ones() > 1
            && earlier.execution.moment.position == later.execution.moment.position
    }

    /// The worst order between a lane of each, and those lanes.
    fn order(&self, earlier: &Cell, later: &Cell) -> (Order, [u8; 2]) {
        let parts = |cell: &Cell| {
            let lanes = cell.lanes;
            let classes = &self.clocks.state(cell.prepared().agent).classes;
            classes.iter().map(move |class| class.lanes & lanes).filter(|&lanes| lanes != 0)
        };
        let mut worst = (Order::Before, [earlier.lanes, later.lanes].map(first_lane));
        for theirs in parts(earlier) {
            for ours in parts(later) {
                let lanes = distinct_lanes(theirs, ours);
                let order = self.order_of_lanes(earlier, later, lanes);
                if order < worst.0 {
                    worst = (order, lanes);
                }
            }
        }
        worst
    }

    fn order_of_lanes(&self, earlier: &Cell, later: &Cell, lanes: [u8; 2]) -> Order {
        let [first, second] = [earlier.prepared(), later.prepared()];
        let epoch = earlier.execution.epoch;
        let state = self.clocks.state(second.agent);
        if first.agent == second.agent {
            let is_one_thread = are_of_one_thread(self.clocks, first, second, lanes[0] == lanes[1]);
            // A thread's loads and stores of one address keep their order, whatever counts them.
            let stay_in_order = first.in_order && second.in_order;
            let is_itself = std::rc::Rc::ptr_eq(&earlier.execution, &later.execution);
            let is_over = was_passed_on(self.clocks, (first, epoch), second, lanes);
            if is_one_thread && (stay_in_order || is_itself) || is_over {
                return Order::Before;
            }
        }
        let pair = LanePair::new(self.clocks, first, second, lanes);
        let Some(probe) = Probe::new(self.clocks, first, second, pair, false) else {
            return Order::Before;
        };
        if probe.covers(state, epoch) {
            let is_cached = second.access.route == Route::Private
                && first.agent != second.agent
                && state.private.get(&self.clocks.layout, probe.component) < epoch;
            return if is_cached { Order::Acquired } else { Order::Before };
        }
        let is_seen = matches!(first.completion, Completion::Category(_))
            && epoch
                <= state.classes[pair.later_class].knows.at(probe.component.stage(Stage::Seen));
        if is_seen { Order::Seen } else { Order::None }
    }
}

/// A lane of each set: two different ones, unless both sets are the same single lane.
fn distinct_lanes(a: u64, b: u64) -> [u8; 2] {
    let other_than = |lanes: u64, lane: u8| Lanes(lanes & !Lanes::only(lane).0).iter().next();
    let [first, second] = [a, b].map(first_lane);
    match other_than(b, first) {
        Some(second) => [first, second],
        None => [other_than(a, second).unwrap_or(first), second],
    }
}

/// A digest covers a whole span, so spans of other bytes cannot be compared.
fn are_comparable(a: &Cell, b: &Cell) -> bool {
    a.digest != 0 && b.digest != 0 && a.bytes == b.bytes
}

/// Whether `write` is another agent's copy of the store that `read` follows, so that the read gives
/// the same in either order. One agent's next trip is no copy: it is equal only by chance.
fn repeats_source(write: &Cell, read: &Cell) -> bool {
    read.source.as_deref().is_some_and(|source| {
        let [original, copy] = [source.prepared(), write.prepared()];
        original.access.site == copy.access.site
            && original.agent != copy.agent
            && are_comparable(source, write)
            && source.digest == write.digest
    })
}

/// How two values of one store differ, that are not known to be equal.
fn difference(a: &Cell, b: &Cell) -> Hazard {
    if !are_comparable(a, b) {
        Hazard::IndistinctStores
    } else if a.prepared().rounds && a.digest >> u8::BITS == b.digest >> u8::BITS {
        Hazard::RoundedStores
    } else {
        Hazard::UnequalStores
    }
}
