//! Gathers racing pairs of accesses into flaws.
//!
//! One missing wait gives thousands of pairs. Pairs between the same synchronisations are one flaw,
//! and so are pairs of the same two instructions.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use trace_formats::{Access, AgentId, Frame, MemoryId, SiteId};

use super::letter::{Completion, Instance};
use super::rule::Hazard;
use crate::draft::{Names, Place};
use crate::finding::add_range;
use crate::order::{Counter, Moment, Order};
use crate::{Finding, Kind};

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
    Unpublished(Place),
    /// Both are one agent's.
    OneAgent,
    /// Neither agent follows the other.
    Concurrent,
}

/// One access of a pair.
#[derive(Clone, Debug)]
pub struct Side {
    pub place: Place,
    pub access: Access,
    pub lane: u8,
    /// It ends later than it starts.
    pub asynchronous: bool,
    /// It completes on a phase barrier.
    pub transfer: bool,
    /// Its own thread had not proved it complete when the pair was met.
    pub in_flight: bool,
    pub moment: Moment,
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
}

/// Something that pairs of one flaw share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    Crossing(SiteId),
    Between(Option<SiteId>, Option<SiteId>),
    Sites(SiteId, SiteId),
    /// All pairs in this memory once order is in doubt: they follow from the failed test.
    InDoubt(MemoryId),
    /// All pairs with this hazard.
    Any,
}

pub struct RaceLog<'a> {
    names: Names<'a>,
    races: Vec<Race>,
    known: FxHashMap<(Kind, Hazard, Key), RaceId>,
    /// For each load that races, a store that it races with.
    racy_loads: FxHashMap<SiteId, (Place, Place)>,
    /// For each ordinary store that lacks a fence, the bytes that an asynchronous write has
    /// replaced.
    replaced: FxHashMap<SiteId, Vec<Range<u32>>>,
    /// How many flaws had been met when a guard or phase test first failed.
    pub sure: Option<usize>,
}

/// The last operation of `earlier` that `later` follows, if the access at `moment` came before it.
#[inline]
pub fn crossed_operation(
    order: &Order,
    earlier: AgentId,
    moment: Moment,
    later: AgentId,
) -> Option<Place> {
    let known = order.progress(later)[earlier.index()];
    let position =
        known.checked_sub(1).filter(|&position| earlier != later && position >= moment.position)?;
    Some(Place { agent: earlier, site: order.thread(earlier).site_at(position)?, position })
}

impl<'a> RaceLog<'a> {
    pub fn new(names: Names<'a>) -> Self {
        Self {
            names,
            races: Vec::new(),
            known: FxHashMap::default(),
            racy_loads: FxHashMap::default(),
            replaced: FxHashMap::default(),
            sure: None,
        }
    }

    /// Notes that order is in doubt from here on.
    pub fn doubt(&mut self) {
        self.sure.get_or_insert(self.races.len());
    }

    /// A racing execution of the load at `site`, and the store that it races with.
    pub fn racing_load(&self, site: SiteId) -> Option<(Place, Place)> {
        self.racy_loads.get(&site).copied()
    }

    #[inline]
    pub(super) fn count(&mut self, race: RaceId, pairs: u64) {
        self.races[race.0].pairs += pairs;
    }

    /// Logs one pair of accesses, and returns the flaws that it belongs to: one for each hazard.
    pub(super) fn record(
        &mut self,
        order: &Order,
        earlier: &Instance,
        later: &Instance,
        collisions: impl IntoIterator<Item = Collision>,
    ) -> SmallVec<[RaceId; 2]> {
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
                let race = self.file(describe(self.names, order, earlier, later, &collision));
                races.push((collision.hazard, race));
                race
            });
            add_range(&mut self.races[race.0].bytes, collision.bytes);
        }
        races.into_iter().map(|(_, race)| race).collect()
    }

    /// An asynchronous read of bytes that an asynchronous write has replaced does not read the
    /// ordinary store beneath. That store has its warning already, with the same fix.
    fn is_superseded(
        &mut self,
        earlier: &Instance,
        later: &Instance,
        collision: &Collision,
    ) -> bool {
        if collision.hazard != Hazard::Unfenced || !earlier.letter.writes() {
            return false;
        }
        let replaced = self.replaced.entry(earlier.letter.access.site).or_default();
        let bytes = &collision.bytes;
        if later.letter.writes() {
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
        keys.extend(self.sure.map(|_| Key::InDoubt(pair.first.access.memory)));
        let sort = |key: &Key| (pair.kind, pair.hazard, *key);
        let alike =
            |race: &Race| (race.example.kind, race.example.hazard) == (pair.kind, pair.hazard);
        let is_copy = |race: &Race| {
            alike(race)
                && source_lines(self.names, &pair)
                    .is_some_and(|lines| source_lines(self.names, &race.example) == Some(lines))
        };
        let overflow = || {
            let copies = self
                .races
                .iter()
                .enumerate()
                .filter(|(_, race)| is_copy(race))
                .nth(MOST_COPIES - 1)
                .map(|(index, _)| index);
            copies
                .or(self.races.iter().rposition(alike).filter(|_| self.races.len() >= MOST_RACES))
                .map(RaceId)
        };
        let id = keys
            .iter()
            .find_map(|key| self.known.get(&sort(key)).copied())
            .or_else(overflow)
            .unwrap_or_else(|| {
                self.races.push(Race {
                    example: pair.clone(),
                    pairs: 0,
                    bytes: Vec::new(),
                    keys: Vec::new(),
                });
                RaceId(self.races.len() - 1)
            });
        let race = &mut self.races[id.0];
        for key in keys {
            if self.known.len() < MOST_KEYS && !self.known.contains_key(&sort(&key)) {
                self.known.insert(sort(&key), id);
                race.keys.push(key);
            }
        }
        race.pairs += 1;
        if rank(self.names, &pair) < rank(self.names, &race.example) {
            race.example = pair;
        }
        id
    }

    fn note_racy_load(&mut self, load: &Side, store: &Side) {
        self.racy_loads.entry(load.place.site).or_insert((load.place, store.place));
    }

    /// One finding for each flaw, in the order in which they were met, with the places of the pair
    /// that it shows if neither agent follows the other.
    pub fn findings(&self) -> impl Iterator<Item = (Finding, Option<[Place; 2]>)> {
        let places = |pair: &Pair| {
            (pair.cause == Cause::Concurrent).then_some([pair.first.place, pair.second.place])
        };
        self.races
            .iter()
            .map(move |race| (super::wording::finding(self.names, race), places(&race.example)))
    }
}

fn describe(
    names: Names,
    order: &Order,
    earlier: &Instance,
    later: &Instance,
    collision: &Collision,
) -> Pair {
    let side = |instance: &Instance, lane| {
        let letter = instance.letter;
        let transfer = matches!(letter.completion, Completion::Phase(_));
        let thread = order.thread(letter.agent);
        let in_flight =
            transfer || instance.stamp > thread.own(thread.class_of(lane), letter.counter, false);
        let asynchronous = transfer || letter.counter != Counter::IMMEDIATE;
        Side {
            place: instance.place(),
            access: letter.access.clone(),
            lane,
            asynchronous,
            transfer,
            in_flight,
            moment: instance.moment,
        }
    };
    let mut first = side(earlier, collision.lanes.0);
    let mut second = side(later, collision.lanes.1);
    let cause = match crossed_operation(order, first.place.agent, first.moment, second.place.agent)
    {
        Some(place) => Cause::Unpublished(place),
        None if first.place.agent == second.place.agent => Cause::OneAgent,
        None => Cause::Concurrent,
    };
    // Neither is first in every schedule. An access that follows no wait is the one that lacks it,
    // so it comes second, unless it is a write that opens the run. Otherwise, name the pair as it
    // runs when both agents keep in step.
    let writes = |side: &Side| side.access.kind != trace_formats::AccessKind::Read;
    let step = |side: &Side| {
        let opens_the_run = writes(side) && side.moment.position == 0;
        let lacks_a_wait = !side.moment.has_waited && !opens_the_run;
        (lacks_a_wait, side.moment.offset, names.site(side.place.site).line, side.place.agent)
    };
    if cause == Cause::Concurrent
        && collision.hazard != Hazard::Unfenced
        && step(&second) < step(&first)
    {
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
                .map(|side| Key::Sites(side.place.site, side.place.site))
                .collect();
        }
        (_, Cause::Unpublished(place)) => Key::Crossing(place.site),
        _ => between(first.moment.after, second.moment.after),
    };
    SmallVec::from_buf([span, Key::Sites(first.place.site, second.place.site)])
}

fn source_lines<'a>(names: Names<'a>, pair: &Pair) -> Option<[&'a [Frame]; 2]> {
    let lines = [&pair.first, &pair.second].map(|side| &names.site(side.place.site).source[..]);
    lines.iter().all(|frames| !frames.is_empty()).then_some(lines)
}

/// Sorts the pairs of a flaw so that its example is the same whichever the replay met first.
/// Two agents come before two lanes of one, since what orders the agents orders the lanes too.
fn rank(names: Names, pair: &Pair) -> impl Ord + use<> {
    let line = |side: &Side| names.site(side.place.site).line;
    let is_within = pair.cause == Cause::OneAgent;
    (
        is_within,
        line(&pair.second),
        Reverse(line(&pair.first)),
        pair.second.place.agent,
        pair.first.place.agent,
    )
}
