//! A *pattern* is a run of accesses that one agent makes with no event between them, or one access.
//!
//! Clocks stand still during a run. So whether a run races with the last execution of another comes
//! down to a few comparisons, its *checks*, which are worked out once. Earlier executions need no
//! test: whatever is ordered after the last one is ordered after them too.
//!
//! Runs that differ only in their sites, as unrolling makes them, can be *copies* of one pattern.

use std::cell::Cell;
use std::rc::Rc;

use smallvec::SmallVec;
use trace_formats::{AgentId, SiteId};

use super::index::{self, Extent};
use super::letter::{Instance, Letter};
use super::log::{Collision, RaceId, RaceLog};
use super::rule::{self, Parties, Probe, Stored};
use crate::order::{Counter, Moment, Order, Thread};

/// How many outcomes a link remembers, besides two for each copy of its patterns.
const MEMO_ENTRIES: usize = 4;

#[derive(Debug)]
pub struct Member {
    pub letter: Rc<Letter>,
    pub extents: Vec<Extent>,
    /// Which of the pattern's counters it is issued on.
    counter: u32,
    /// Its number among the members on that counter, from 1.
    rank: u32,
    /// Scratch: where it may stand in the list of overlaps that is being gathered.
    pub found_at: Cell<usize>,
}

#[derive(Debug)]
pub struct Pattern {
    pub agent: AgentId,
    pub members: Vec<Member>,
    /// The letters of its copies from 1 on; copy 0 is the members' own.
    pub copies: Vec<Vec<Rc<Letter>>>,
    /// The copy that ran last.
    pub copy: u32,
    /// How many members each counter gets.
    pub counters: SmallVec<[(Counter, u32); 2]>,
    /// Where, in the detector's `bases`, the counters' values before the last execution begin.
    pub first_base: u32,
    pub lane_accesses: u64,
    /// When the last execution began.
    pub moment: Moment,
    /// The digests of the last execution, for a single store.
    pub digests: Vec<u32>,
    /// Executions since the last sweep.
    pub uses: u32,
}

impl Pattern {
    pub fn new(
        order: &Order,
        letters: Vec<Rc<Letter>>,
        lane_accesses: u64,
        first_base: u32,
    ) -> Self {
        let agent = letters[0].agent;
        let mut counters: SmallVec<[(Counter, u32); 2]> = SmallVec::new();
        let member = |letter: Rc<Letter>| {
            let counter = counters
                .iter()
                .position(|(known, _)| *known == letter.counter)
                .unwrap_or_else(|| {
                    counters.push((letter.counter, 0));
                    counters.len() - 1
                });
            counters[counter].1 += 1;
            letter.lives.set(letter.lives.get() + 1);
            let extents = index::extents(&letter, order.thread(agent).independent);
            Member {
                letter,
                extents,
                counter: counter as u32,
                rank: counters[counter].1,
                found_at: Cell::new(0),
            }
        };
        let members = letters.into_iter().map(member).collect();
        Self {
            agent,
            members,
            copies: Vec::new(),
            copy: 0,
            counters,
            first_base,
            lane_accesses,
            moment: Moment::default(),
            digests: Vec::new(),
            uses: 0,
        }
    }

    pub fn weight(&self) -> usize {
        self.members
            .iter()
            .map(|member| 1 + self.copies.len() + index::weight(&member.extents))
            .sum()
    }

    pub fn letter(&self, copy: u32, index: u32) -> &Rc<Letter> {
        match copy.checked_sub(1) {
            Some(copy) => &self.copies[copy as usize][index as usize],
            None => &self.members[index as usize].letter,
        }
    }

    /// The last execution of a member.
    pub fn instance(&self, bases: &[u32], index: u32) -> Instance<'_> {
        let member = &self.members[index as usize];
        let stamp = bases[(self.first_base + member.counter) as usize] + member.rank;
        Instance {
            letter: self.letter(self.copy, index),
            stamp,
            moment: Moment { offset: self.moment.offset + index, ..self.moment },
        }
    }
}

/// The lanes in which a member of an earlier pattern and one of a later pattern overlap.
#[derive(Clone, Copy, Debug)]
pub struct Overlap {
    pub earlier: u32,
    pub later: u32,
    pub earlier_lanes: u64,
    pub later_lanes: u64,
    /// Some byte is touched by two different lanes.
    pub across_lanes: bool,
}

impl Overlap {
    pub fn reversed(self) -> Self {
        Self {
            earlier: self.later,
            later: self.earlier,
            earlier_lanes: self.later_lanes,
            later_lanes: self.earlier_lanes,
            ..self
        }
    }

    /// Calls `visit` with probes that, if they all cover the earlier member, rule out any hazard.
    #[inline]
    pub fn probes(
        &self,
        order: &Order,
        earlier: &Letter,
        later: &Letter,
        mut visit: impl FnMut(Probe),
    ) {
        let lanes_matter = earlier.agent == later.agent;
        let same = lanes_matter && self.earlier_lanes & self.later_lanes != 0;
        for earlier_class in order.thread(earlier.agent).classes_in(self.earlier_lanes) {
            for later_class in order.thread(later.agent).classes_in(self.later_lanes) {
                let cases = [
                    (!lanes_matter || self.across_lanes, false),
                    (same && earlier_class == later_class, true),
                ];
                for (_, same_lane) in cases.into_iter().filter(|(occurs, _)| *occurs) {
                    let probe = |fenced| {
                        Probe::new(
                            order,
                            earlier,
                            later,
                            Parties { earlier_class, later_class, same_lane },
                            fenced,
                        )
                    };
                    probe(false).into_iter().for_each(&mut visit);
                    if rule::crosses_proxy(earlier, later) {
                        probe(true).into_iter().for_each(&mut visit);
                    }
                }
            }
        }
    }
}

/// "The member with this rank, on the counter with this base, is covered by this probe."
#[derive(Clone, Copy, Debug)]
pub struct Check {
    base: u32,
    rank: u32,
    probe: Probe,
}

impl Check {
    /// Whether all of `checks` pass.
    #[inline(always)]
    pub fn all_pass(checks: &[Self], later: &Thread, bases: &[u32]) -> bool {
        let is_known = |knows: &[u32], check: &Self| {
            bases[check.base as usize] + check.rank <= knows[check.probe.component.0 as usize]
        };
        matches!(&later.classes[..], [class] if checks.iter().all(|check| is_known(class.knows.values(), check)))
            || checks.iter().all(|check| check.passes(later, bases))
    }

    #[inline]
    pub fn passes(&self, later: &Thread, bases: &[u32]) -> bool {
        self.probe.covers(later, bases[self.base as usize] + self.rank)
    }
}

/// All that decides a link's outcome.
#[derive(Debug)]
struct Situation {
    /// How far each check falls short.
    shortfalls: Vec<u32>,
    /// The operations around the two executions.
    sites: [Option<SiteId>; 3],
    copies: [u32; 2],
}

/// The overlaps of one pattern with an earlier one.
#[derive(Debug)]
pub struct Link {
    pub earlier: u32,
    pub checks: SmallVec<[Check; 2]>,
    overlaps: Vec<Overlap>,
    /// The races, and their counts, that recent situations gave.
    memo: Vec<(Situation, Vec<(RaceId, u64)>)>,
}

/// The execution that is being checked.
pub struct Execution<'a> {
    pub pattern: &'a Pattern,
    pub copy: u32,
    pub moment: Moment,
    pub digests: &'a [u32],
    /// The earlier side of the link is this same execution.
    pub within: bool,
}

impl Link {
    /// The link from `later` back to the pattern numbered `id`, unless program order settles it
    /// all.
    pub fn new(
        order: &Order,
        id: u32,
        earlier: &Pattern,
        later: &Pattern,
        overlaps: impl Iterator<Item = Overlap>,
    ) -> Option<Self> {
        let mut link =
            Self { earlier: id, checks: SmallVec::new(), overlaps: Vec::new(), memo: Vec::new() };
        for overlap in overlaps {
            let member = &earlier.members[overlap.earlier as usize];
            let base = earlier.first_base + member.counter;
            let mut needed = false;
            overlap.probes(
                order,
                &member.letter,
                &later.members[overlap.later as usize].letter,
                |probe| {
                    needed = true;
                    match link
                        .checks
                        .iter_mut()
                        .find(|check| (check.base, check.probe) == (base, probe))
                    {
                        Some(check) => check.rank = check.rank.max(member.rank),
                        None => link.checks.push(Check { base, rank: member.rank, probe }),
                    }
                },
            );
            link.overlaps.extend(needed.then_some(overlap));
        }
        (!link.checks.is_empty()).then_some(link)
    }

    pub fn weight(&self) -> usize {
        4 + self.overlaps.len()
    }

    /// Logs the hazards behind failed checks. A situation that was seen before only adds to counts.
    pub fn explain(
        &mut self,
        order: &Order,
        log: &mut RaceLog,
        bases: &[u32],
        earlier: &Pattern,
        now: &Execution,
    ) {
        let thread = order.thread(now.pattern.agent);
        if self.checks.iter().all(|check| check.passes(thread, bases)) {
            return;
        }
        let shortfall = |check: &Check| {
            (bases[check.base as usize] + check.rank)
                .saturating_sub(check.probe.reach(thread))
                .min(check.rank)
        };
        let shortfalls = || self.checks.iter().map(shortfall);
        let crossed =
            super::log::crossed_operation(order, earlier.agent, earlier.moment, now.pattern.agent);
        let sites = [crossed.map(|place| place.site), earlier.moment.after, now.moment.after];
        let copies = [earlier.copy, now.copy];
        let is_now = |known: &Situation| {
            known.sites == sites
                && known.copies == copies
                && shortfalls().zip(&known.shortfalls).all(|(a, b)| a == *b)
        };

        let values_decide = !earlier.digests.is_empty() && !now.digests.is_empty() && {
            rule::is_replica(&earlier.members[0].letter, &now.pattern.members[0].letter)
        };
        if values_decide {
            self.search(order, log, bases, earlier, now);
        } else if let Some((_, outcome)) = self.memo.iter().find(|(known, _)| is_now(known)) {
            outcome.iter().for_each(|&(race, pairs)| log.count(race, pairs));
        } else {
            let outcome = self.search(order, log, bases, earlier, now);
            let situation = Situation { shortfalls: shortfalls().collect(), sites, copies };
            self.memo
                .truncate(MEMO_ENTRIES - 1 + 2 * (earlier.copies.len() + now.pattern.copies.len()));
            self.memo.insert(0, (situation, outcome));
        }
    }

    #[cold]
    fn search(
        &self,
        order: &Order,
        log: &mut RaceLog,
        bases: &[u32],
        earlier: &Pattern,
        now: &Execution,
    ) -> Vec<(RaceId, u64)> {
        let mut outcome: Vec<(RaceId, u64)> = Vec::new();
        let thread = order.thread(now.pattern.agent);
        for overlap in &self.overlaps {
            let first = earlier.instance(bases, overlap.earlier);
            let letter = now.pattern.letter(now.copy, overlap.later);
            let mut covered = true;
            overlap.probes(order, first.letter, letter, |probe| {
                covered &= probe.covers(thread, first.stamp)
            });
            if covered {
                continue;
            }
            let second = Instance {
                letter,
                stamp: 0,
                moment: Moment { offset: now.moment.offset + overlap.later, ..now.moment },
            };
            let one_execution = now.within && overlap.earlier == overlap.later;
            let collisions =
                collisions(order, &first, &earlier.digests, letter, now.digests, one_execution);
            for race in log.record(order, &first, &second, collisions) {
                match outcome.iter_mut().find(|(known, _)| *known == race) {
                    Some((_, pairs)) => *pairs += 1,
                    None => outcome.push((race, 1)),
                }
            }
        }
        outcome
    }
}

/// Compares two accesses lane by lane.
fn collisions(
    order: &Order,
    earlier: &Instance,
    earlier_digests: &[u32],
    later: &Letter,
    later_digests: &[u32],
    one_execution: bool,
) -> Vec<Collision> {
    let replica = rule::is_replica(earlier.letter, later);
    let digest =
        |digests: &[u32], index: u16| digests.get(usize::from(index)).copied().unwrap_or(0);
    let mut found = Vec::new();
    for ours in &later.pieces {
        for theirs in earlier.letter.pieces_in(ours.start..ours.end) {
            let stored =
                Stored { start: theirs.start, digest: digest(earlier_digests, theirs.index) };
            let storing = Stored { start: ours.start, digest: digest(later_digests, ours.index) };
            let weigh = |hazard| {
                if replica { rule::weigh_values(hazard, stored, storing) } else { Some(hazard) }
            };
            if one_execution && theirs.lane == ours.lane || weigh(rule::Hazard::Race).is_none() {
                continue;
            }
            if let Some(hazard) =
                rule::hazard(order, earlier, theirs.lane, later, ours.lane).and_then(weigh)
            {
                let bytes = ours.start.max(theirs.start)..ours.end.min(theirs.end);
                found.push(Collision { hazard, lanes: (theirs.lane, ours.lane), bytes });
            }
        }
    }
    found
}
