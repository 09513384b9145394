//! Gathers racing pairs of accesses into flaws.
//!
//! One missing wait gives thousands of pairs. Pairs between the same synchronisations are one flaw,
//! and so are pairs of the same two instructions.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use trace_formats::{Access, AgentId, Frame, MemoryId, SiteId};

use super::access::{Completion, Instance};
use super::rule::Hazard;
use crate::Kind;
use crate::clocks::{HappensBefore, IssueCounter, Moment};
use crate::draft::{Names, Point};
use crate::finding::{MOST_PAIRS, add_range};
use crate::objects::Locksets;

/// Past this many flaws in one group, further pairs count towards the last flaw of their kind.
const MOST_RACES: usize = 256;
/// Unrolling repeats a flaw. Past this many between two source lines, further ones count towards
/// the last.
const MOST_COPIES: usize = 3;
const MOST_KEYS: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RaceId(usize);

/// Bytes on which two lanes are at odds.
#[derive(Clone, Debug)]
pub struct Collision {
    pub hazard: Hazard,
    /// The lane of the earlier access, and that of the later.
    pub lanes: (u8, u8),
    pub bytes: Range<u32>,
}

/// Why nothing orders a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The second agent follows this operation of the first, but the operation did not publish the
    /// access.
    Unpublished(Point),
    /// Both are one agent's.
    OneAgent,
    /// Neither agent follows the other.
    Concurrent,
}

/// One access of a pair.
#[derive(Clone, Debug)]
pub struct Side {
    pub point: Point,
    pub access: Access,
    pub lane: u8,
    /// It ends later than it starts.
    pub asynchronous: bool,
    /// It completes on a phase barrier.
    pub transfer: bool,
    /// Its own thread had not proved it complete when the pair was met.
    pub in_flight: bool,
    pub moment: Moment,
    pub known: Knowledge,
}

impl Side {
    fn reaches_abroad(&self, names: Names) -> bool {
        let owner = names.group.memories[self.access.memory.index()].owner;
        !self.asynchronous && owner != Some(names.group.agents[self.point.agent.index()].domain)
    }
}

/// What one access of a pair follows of the other's agent.
#[derive(Clone, Copy, Debug)]
pub struct Knowledge {
    /// How many of that agent's operations, at most.
    pub operations: u32,
    /// The site of the last of them.
    pub last_site: Option<SiteId>,
    /// Its own agent had made no operation since the access, so the number is no mere bound.
    pub is_exact: bool,
}

/// A pair as a report tells it.
#[derive(Clone, Debug)]
pub struct Pair {
    pub kind: Kind,
    pub hazard: Hazard,
    pub cause: Cause,
    pub first: Side,
    pub second: Side,
    pub bytes: Range<u32>,
}

#[derive(Debug)]
pub struct Race {
    /// The pair that the report shows.
    pub example: Pair,
    pub pairs: u64,
    pub bytes: Vec<Range<u32>>,
    pub keys: Vec<Key>,
    /// The instructions of its pairs, the lesser id first.
    pub site_pairs: FxHashSet<(SiteId, SiteId)>,
    /// It stands for more than it lists.
    pub overflowed: bool,
    /// Some pair has an ordinary access outside the memories of its agent's domain.
    pub reaches_abroad: bool,
}

impl Race {
    /// Whether it is reported as an error, unless something else softens it.
    pub fn is_grave(&self) -> bool {
        match self.example.hazard {
            Hazard::Race | Hazard::UnequalStores => true,
            Hazard::Unfenced => self.example.second.access.kind == trace_formats::AccessKind::Read,
            _ => false,
        }
    }

    fn note_sites(&mut self, a: SiteId, b: SiteId) {
        let sites = (a.min(b), a.max(b));
        if self.site_pairs.len() < MOST_PAIRS {
            self.site_pairs.insert(sites);
        } else {
            self.overflowed |= !self.site_pairs.contains(&sites);
        }
    }
}

/// Something that pairs of one flaw share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    /// The operation that failed to publish the first access.
    Crossing(SiteId),
    /// The operations that the two accesses follow.
    Between(Option<SiteId>, Option<SiteId>),
    /// The two instructions.
    Sites(SiteId, SiteId),
    /// All pairs in this memory once order is uncertain: they follow from the failed test.
    OrderUncertain(MemoryId),
    /// All pairs with this hazard.
    Any,
}

pub struct RaceLog<'a> {
    names: Names<'a>,
    pub races: Vec<Race>,
    /// It grows whenever a race gets an example.
    pub revision: u64,
    /// Set in a replay that predicts races under other orders of the mutexes.
    pub locksets: Option<Locksets>,
    known: FxHashMap<(Kind, Hazard, Key), RaceId>,
    /// For each load that races, a store that it races with.
    racy_loads: FxHashMap<SiteId, (Point, Point)>,
    /// For each ordinary store that lacks a fence, the bytes that an asynchronous write has
    /// replaced.
    replaced: FxHashMap<SiteId, Vec<Range<u32>>>,
    /// How many flaws had been met when a protocol test first failed.
    pub races_before_failure: Option<usize>,
}

/// The last operation of `earlier` that `later` follows, if the access at `moment` came before it.
#[inline]
pub fn crossed_operation(
    clocks: &HappensBefore,
    earlier: AgentId,
    moment: Moment,
    later: AgentId,
) -> Option<Point> {
    let known = clocks.progress(later)[earlier.index()];
    let position =
        known.checked_sub(1).filter(|&position| earlier != later && position >= moment.position)?;
    Some(Point { agent: earlier, site: clocks.state(earlier).site_at(position)?, position })
}

impl<'a> RaceLog<'a> {
    pub fn new(names: Names<'a>) -> Self {
        Self {
            names,
            races: Vec::new(),
            revision: 0,
            locksets: None,
            known: FxHashMap::default(),
            racy_loads: FxHashMap::default(),
            replaced: FxHashMap::default(),
            races_before_failure: None,
        }
    }

    /// Notes that order is uncertain from here on.
    pub fn mark_order_uncertain(&mut self) {
        self.races_before_failure.get_or_insert(self.races.len());
    }

    /// A racing execution of the load at `site`, and the store that it races with.
    pub fn racing_load(&self, site: SiteId) -> Option<(Point, Point)> {
        self.racy_loads.get(&site).copied()
    }

    #[inline]
    pub(super) fn count(&mut self, race: RaceId, pairs: u64) {
        self.races[race.0].pairs += pairs;
    }

    pub(super) fn mark_overflowed(&mut self, race: RaceId) {
        self.races[race.0].overflowed = true;
    }

    /// Logs one pair of accesses, and returns the flaws that it belongs to: one for each hazard.
    pub(super) fn record(
        &mut self,
        clocks: &HappensBefore,
        earlier: &Instance,
        later: &Instance,
        collisions: impl IntoIterator<Item = Collision>,
    ) -> SmallVec<[RaceId; 2]> {
        if self.are_mutually_excluded(earlier, later) {
            return SmallVec::new();
        }
        let mut races: SmallVec<[(Hazard, RaceId); 2]> = SmallVec::new();
        let collisions: Vec<_> = collisions
            .into_iter()
            .filter(|collision| !self.is_superseded(earlier, later, collision))
            .collect();
        let mut collisions = collisions.into_iter().peekable();
        while let Some(mut collision) = collisions.next() {
            let joins = |known: &Collision, next: &Collision| {
                next.hazard == known.hazard
                    && (known.bytes.start..=known.bytes.end).contains(&next.bytes.start)
            };
            while let Some(next) = collisions.next_if(|next| joins(&collision, next)) {
                collision.bytes.end = collision.bytes.end.max(next.bytes.end);
            }
            let race =
                races.iter().find(|(hazard, _)| *hazard == collision.hazard).map(|(_, race)| *race);
            let race = race.unwrap_or_else(|| {
                let race = self.file(describe(self.names, clocks, earlier, later, &collision));
                races.push((collision.hazard, race));
                race
            });
            add_range(&mut self.races[race.0].bytes, collision.bytes);
        }
        for &(hazard, race) in &races {
            self.races[race.0].overflowed |= earlier.prepared.covers_others.get();
            if matches!(hazard, Hazard::Race | Hazard::UnequalStores) {
                earlier.prepared.error.set(Some(race));
                later.prepared.error.set(Some(race));
            }
        }
        races.into_iter().map(|(_, race)| race).collect()
    }

    /// Whether a common mutex keeps the two apart, in a replay whose clocks leave mutexes out.
    pub(super) fn are_mutually_excluded(&mut self, earlier: &Instance, later: &Instance) -> bool {
        self.locksets.as_mut().is_some_and(|locksets| {
            let writes = earlier.prepared.writes();
            locksets.keeps_apart(earlier.moment.lockset, later.prepared.agent, writes)
        })
    }

    /// An asynchronous read of bytes that an asynchronous write has replaced does not read the
    /// ordinary store beneath. That store has its warning already, with the same fix.
    fn is_superseded(
        &mut self,
        earlier: &Instance,
        later: &Instance,
        collision: &Collision,
    ) -> bool {
        if collision.hazard != Hazard::Unfenced || !earlier.prepared.writes() {
            return false;
        }
        let replaced = self.replaced.entry(earlier.prepared.access.site).or_default();
        let bytes = &collision.bytes;
        if later.prepared.writes() {
            add_range(replaced, bytes.clone());
            return false;
        }
        replaced.iter().any(|range| range.start <= bytes.start && bytes.end <= range.end)
    }

    fn file(&mut self, pair: Pair) -> RaceId {
        match (pair.hazard, pair.kind) {
            (Hazard::Unfenced, _) | (_, Kind::WriteAfterWrite) => {}
            (_, Kind::WriteAfterRead) => self.note_racy_load(&pair.first, &pair.second),
            _ => self.note_racy_load(&pair.second, &pair.first),
        }
        let mut keys = keys(&pair);
        keys.extend(
            self.races_before_failure.map(|_| Key::OrderUncertain(pair.first.access.memory)),
        );
        let qualified = |key: &Key| (pair.kind, pair.hazard, *key);
        let known = keys.iter().find_map(|key| self.known.get(&qualified(key)).copied());
        let id = known.unwrap_or_else(|| self.flaw_for(&pair));
        let race = &mut self.races[id.0];
        for key in keys {
            if self.known.len() < MOST_KEYS && !self.known.contains_key(&qualified(&key)) {
                self.known.insert(qualified(&key), id);
                race.keys.push(key);
            }
        }
        race.reaches_abroad |=
            [&pair.first, &pair.second].iter().any(|it| it.reaches_abroad(self.names));
        race.pairs += 1;
        race.note_sites(pair.first.point.site, pair.second.point.site);
        if rank(self.names, &pair) < rank(self.names, &race.example) {
            race.example = pair;
            self.revision += 1;
        }
        id
    }

    /// The flaw for a pair that shares no key with an earlier one: a new flaw, unless a cap is met.
    fn flaw_for(&mut self, pair: &Pair) -> RaceId {
        let is_alike =
            |race: &Race| (race.example.kind, race.example.hazard) == (pair.kind, pair.hazard);
        let lines = source_lines(self.names, pair);
        let is_copy = |race: &Race| {
            is_alike(race) && lines.is_some() && source_lines(self.names, &race.example) == lines
        };
        let mut copies = self.races.iter().enumerate().filter(|(_, race)| is_copy(race));
        if let Some((index, _)) = copies.nth(MOST_COPIES - 1) {
            return RaceId(index);
        }
        if self.races.len() >= MOST_RACES
            && let Some(index) = self.races.iter().rposition(is_alike)
        {
            self.races[index].overflowed = true;
            return RaceId(index);
        }
        self.revision += 1;
        self.races.push(Race {
            example: pair.clone(),
            pairs: 0,
            bytes: Vec::new(),
            keys: Vec::new(),
            site_pairs: FxHashSet::default(),
            overflowed: false,
            reaches_abroad: false,
        });
        RaceId(self.races.len() - 1)
    }

    fn note_racy_load(&mut self, load: &Side, store: &Side) {
        self.racy_loads.entry(load.point.site).or_insert((load.point, store.point));
    }
}

fn describe(
    names: Names,
    clocks: &HappensBefore,
    earlier: &Instance,
    later: &Instance,
    collision: &Collision,
) -> Pair {
    let side = |instance: &Instance, lane, other: AgentId| {
        let prepared = instance.prepared;
        let transfer = matches!(prepared.completion, Completion::Phase(_));
        let state = clocks.state(prepared.agent);
        // Only a wait for its phase proves a copy complete, and never its own agent's count.
        let in_flight =
            transfer || instance.epoch > state.own(state.class_of(lane), prepared.counter, false);
        let asynchronous = transfer || prepared.counter != IssueCounter::IMMEDIATE;
        let operations = clocks.progress(prepared.agent)[other.index()];
        let known = Knowledge {
            operations,
            last_site: operations.checked_sub(1).and_then(|it| clocks.state(other).site_at(it)),
            is_exact: state.now.position == instance.moment.position,
        };
        Side {
            known,
            point: instance.point(),
            access: prepared.access.clone(),
            lane,
            asynchronous,
            transfer,
            in_flight,
            moment: instance.moment,
        }
    };
    let mut first = side(earlier, collision.lanes.0, later.prepared.agent);
    let mut second = side(later, collision.lanes.1, earlier.prepared.agent);
    let cause = match crossed_operation(clocks, first.point.agent, first.moment, second.point.agent)
    {
        Some(point) => Cause::Unpublished(point),
        None if first.point.agent == second.point.agent => Cause::OneAgent,
        None => Cause::Concurrent,
    };
    // Neither is first in every schedule. An access that follows no wait is the one that lacks it,
    // so it comes second, unless it is a write that opens the run. Otherwise, name the pair as it
    // runs when both agents keep in step. Fingerprints hash this order, so it stays as it is, and
    // `naming` corrects it for the report.
    let writes = |side: &Side| side.access.kind != trace_formats::AccessKind::Read;
    let step = |side: &Side| {
        let opens_the_run = writes(side) && side.moment.position == 0;
        let lacks_a_wait = !side.moment.has_waited && !opens_the_run;
        (lacks_a_wait, side.moment.offset, names.site(side.point.site).position(), side.point.agent)
    };
    // A missing fence has a direction even so: from the ordinary access to the asynchronous one.
    let has_no_direction = cause == Cause::Concurrent && collision.hazard != Hazard::Unfenced;
    if has_no_direction && step(&second) < step(&first) {
        std::mem::swap(&mut first, &mut second);
    }
    let kind = match (writes(&first), writes(&second)) {
        // One fence mends both, so reads and writes ahead of an asynchronous write are one sort of
        // flaw.
        (false, _) if collision.hazard == Hazard::Unfenced => Kind::WriteAfterWrite,
        (false, _) => Kind::WriteAfterRead,
        (true, false) => Kind::ReadAfterWrite,
        (true, true) => Kind::WriteAfterWrite,
    };
    Pair { kind, hazard: collision.hazard, cause, first, second, bytes: collision.bytes.clone() }
}

fn keys(pair: &Pair) -> SmallVec<[Key; 2]> {
    let first = &pair.first;
    let second = &pair.second;
    let between = |a: Option<SiteId>, b| Key::Between(a.min(b), a.max(b));
    let span = match (pair.hazard, pair.cause) {
        (Hazard::IndistinctStores, _) => return SmallVec::from_slice(&[Key::Any]),
        (Hazard::Unfenced, _) => {
            return [second, first]
                .iter()
                .map(|side| Key::Sites(side.point.site, side.point.site))
                .collect();
        }
        (_, Cause::Unpublished(point)) => Key::Crossing(point.site),
        _ => between(first.moment.after, second.moment.after),
    };
    SmallVec::from_buf([span, Key::Sites(first.point.site, second.point.site)])
}

fn source_lines<'a>(names: Names<'a>, pair: &Pair) -> Option<[&'a [Frame]; 2]> {
    let lines = [&pair.first, &pair.second].map(|side| &names.site(side.point.site).source[..]);
    lines.iter().all(|frames| !frames.is_empty()).then_some(lines)
}

/// Sorts the pairs of a flaw so that its example is the same whichever the replay met first.
/// Two agents come before two lanes of one, since what orders the agents orders the lanes too.
fn rank(names: Names, pair: &Pair) -> impl Ord + use<> {
    let line = |side: &Side| names.site(side.point.site).position();
    let is_within = pair.cause == Cause::OneAgent;
    (
        is_within,
        line(&pair.second),
        Reverse(line(&pair.first)),
        pair.second.point.agent,
        pair.first.point.agent,
    )
}
