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

use super::access::{Instance, PreparedAccess, Segment};
use super::index::{self, Extent};
use super::log::{Collision, RaceId, RaceLog};
use super::rule::{self, LanePair, Probe};
use super::values::{self, Stored};
use crate::clocks::{AgentState, HappensBefore, IssueCounter, LocksetId, Moment};
use crate::objects::Hold;

/// How many results a link remembers, besides two for each copy of its patterns.
const MEMO_ENTRIES: usize = 4;

#[derive(Debug)]
pub struct Member {
    pub prepared: Rc<PreparedAccess>,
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
    /// The accesses of its copies from 1 on; copy 0 is the members' own.
    pub copies: Vec<Vec<Rc<PreparedAccess>>>,
    /// The copy that ran last.
    pub copy: u32,
    /// How many members each counter gets.
    pub counters: SmallVec<[(IssueCounter, u32); 2]>,
    /// Where, in the detector's `bases`, the counters' values before the last execution begin.
    pub first_base: u32,
    pub lane_accesses: u64,
    /// When the last execution began.
    pub moment: Moment,
    /// The digests of the last execution, for a single store.
    pub digests: Vec<u32>,
    /// For each of them, its [`Stored::differed_at`].
    differed_at: Vec<u32>,
    /// Executions since the last sweep.
    pub uses: u32,
    /// It has left the index, and goes in the next sweep. See [`super::redundancy`].
    pub is_dropped: bool,
}

impl Pattern {
    pub fn new(
        clocks: &HappensBefore,
        accesses: Vec<Rc<PreparedAccess>>,
        lane_accesses: u64,
        first_base: u32,
    ) -> Self {
        let agent = accesses[0].agent;
        debug_assert!(accesses.iter().all(|access| access.agent == agent));
        let mut counters: SmallVec<[(IssueCounter, u32); 2]> = SmallVec::new();
        let member = |prepared: Rc<PreparedAccess>| {
            let counter = counters
                .iter()
                .position(|(known, _)| *known == prepared.counter)
                .unwrap_or_else(|| {
                    counters.push((prepared.counter, 0));
                    counters.len() - 1
                });
            counters[counter].1 += 1;
            prepared.patterns_made.set(prepared.patterns_made.get() + 1);
            let extents = index::extents(&prepared, clocks.state(agent).independent);
            Member {
                prepared,
                extents,
                counter: counter as u32,
                rank: counters[counter].1,
                found_at: Cell::new(0),
            }
        };
        let members = accesses.into_iter().map(member).collect();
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
            differed_at: Vec::new(),
            uses: 0,
            is_dropped: false,
        }
    }

    /// Takes the digests of an execution. `last_epoch` is that of the one before, or 0.
    pub fn set_digests(&mut self, digests: &[u32], last_epoch: u32) {
        self.differed_at.resize(digests.len(), 0);
        for (span, differed_at) in self.differed_at.iter_mut().enumerate() {
            if self.digests.get(span) != Some(&digests[span]) {
                *differed_at = last_epoch;
            }
        }
        self.digests.clear();
        self.digests.extend_from_slice(digests);
    }

    /// Takes over from a store that it covers, and that completed at `epoch`, where that stored
    /// something else. A store that equals this one may still race with that.
    pub fn inherit_values(&mut self, old: &Self, epoch: u32) {
        if self.digests.is_empty() {
            return;
        }
        let prepared = self.members[0].prepared.clone();
        for ours in &prepared.segments {
            for theirs in old.members[0].prepared.segments_in(ours.start..ours.end) {
                let theirs = old.stored(theirs);
                let last =
                    if theirs.equals(self.stored(ours)) { theirs.differed_at } else { epoch };
                if let Some(differed_at) = self.differed_at.get_mut(usize::from(ours.index)) {
                    *differed_at = last.max(*differed_at);
                }
            }
        }
    }

    /// A part of its last execution.
    fn stored(&self, segment: &Segment) -> Stored {
        let mut stored = Stored::new(segment, &self.digests);
        stored.differed_at = self.differed_at.get(usize::from(segment.index)).map_or(0, |it| *it);
        stored
    }

    pub fn weight(&self) -> usize {
        self.members
            .iter()
            .map(|member| 1 + self.copies.len() + index::weight(&member.extents))
            .sum()
    }

    pub fn prepared(&self, copy: u32, index: u32) -> &Rc<PreparedAccess> {
        match copy.checked_sub(1) {
            Some(copy) => &self.copies[copy as usize][index as usize],
            None => &self.members[index as usize].prepared,
        }
    }

    /// The last execution of a member.
    pub fn instance(&self, bases: &[u32], index: u32) -> Instance<'_> {
        let member = &self.members[index as usize];
        let epoch = bases[(self.first_base + member.counter) as usize] + member.rank;
        Instance {
            prepared: self.prepared(self.copy, index),
            epoch,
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
        clocks: &HappensBefore,
        earlier: &PreparedAccess,
        later: &PreparedAccess,
        mut visit: impl FnMut(Probe),
    ) {
        let is_one_agent = earlier.agent == later.agent;
        let has_two_threads = !is_one_agent || self.across_lanes;
        let shares_a_lane = is_one_agent && self.earlier_lanes & self.later_lanes != 0;
        for earlier_class in clocks.state(earlier.agent).classes_in(self.earlier_lanes) {
            for later_class in clocks.state(later.agent).classes_in(self.later_lanes) {
                let cases = [
                    (has_two_threads, false),
                    (shares_a_lane && earlier_class == later_class, true),
                ];
                for (_, same_lane) in cases.into_iter().filter(|(occurs, _)| *occurs) {
                    let probe = |fenced| {
                        Probe::new(
                            clocks,
                            earlier,
                            later,
                            LanePair { earlier_class, later_class, same_lane },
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
    pub fn all_pass(checks: &[Self], later: &AgentState, bases: &[u32]) -> bool {
        let is_known = |knows: &[u32], check: &Self| {
            bases[check.base as usize] + check.rank <= knows[check.probe.component.0 as usize]
        };
        // The usual case needs only the clock of the agent's one class. It can fail where the full
        // test passes, and never the other way round.
        if let [class] = &later.classes[..]
            && checks.iter().all(|check| is_known(class.knows.values(), check))
        {
            return true;
        }
        checks.iter().all(|check| check.passes(later, bases))
    }

    #[inline]
    pub fn passes(&self, later: &AgentState, bases: &[u32]) -> bool {
        self.probe.covers(later, bases[self.base as usize] + self.rank)
    }
}

/// All that decides a link's result.
#[derive(Debug)]
struct MemoKey {
    /// How far each check falls short.
    shortfalls: Vec<u32>,
    /// The operations around the two executions.
    sites: [Option<SiteId>; 3],
    copies: [u32; 2],
    /// The mutexes of the earlier one, and those of the later one with their locks.
    lockset: LocksetId,
    holds: Box<[Hold]>,
}

/// The overlaps of one pattern with an earlier one.
#[derive(Debug)]
pub struct Link {
    pub earlier: u32,
    pub checks: SmallVec<[Check; 2]>,
    overlaps: Vec<Overlap>,
    /// The races, and their counts, that recent keys gave.
    memo: Vec<(MemoKey, Vec<(RaceId, u64)>)>,
}

/// The execution that is being checked.
pub struct CurrentRun<'a> {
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
        clocks: &HappensBefore,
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
                clocks,
                &member.prepared,
                &later.members[overlap.later as usize].prepared,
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

    /// Follows its earlier pattern to a new number, and to a new place among the bases.
    pub fn renumber(&mut self, earlier: u32, old_base: u32, new_base: u32) {
        self.earlier = earlier;
        self.checks.iter_mut().for_each(|check| check.base = check.base - old_base + new_base);
    }

    pub fn weight(&self) -> usize {
        4 + self.overlaps.len()
    }

    /// Logs the hazards behind failed checks. A key that was seen before only adds to counts.
    #[inline(never)]
    pub fn explain(
        &mut self,
        clocks: &HappensBefore,
        log: &mut RaceLog,
        bases: &[u32],
        earlier: &Pattern,
        now: &CurrentRun,
    ) {
        let state = clocks.state(now.pattern.agent);
        let shortfall = |check: &Check| {
            (bases[check.base as usize] + check.rank)
                .saturating_sub(check.probe.reach(state))
                .min(check.rank)
        };
        let shortfalls = || self.checks.iter().map(shortfall);
        let crossed =
            super::log::crossed_operation(clocks, earlier.agent, earlier.moment, now.pattern.agent);
        let sites = [crossed.map(|point| point.site), earlier.moment.after, now.moment.after];
        let copies = [earlier.copy, now.copy];
        let lockset = earlier.moment.lockset;
        let holds = log.locksets.as_ref().map_or(&[][..], |it| it.holds(now.pattern.agent));
        let is_now = |known: &MemoKey| {
            known.sites == sites
                && known.copies == copies
                && known.lockset == lockset
                && *known.holds == *holds
                && shortfalls().zip(&known.shortfalls).all(|(a, b)| a == *b)
        };

        // Values change from one execution to the next, so their result cannot be remembered.
        let values_decide = !earlier.digests.is_empty() && !now.digests.is_empty();
        let exchanges_decide = earlier.agent == now.pattern.agent && state.has_any_exchange();
        if values_decide || exchanges_decide {
            self.search(clocks, log, bases, earlier, now);
        } else if let Some((_, races)) = self.memo.iter().find(|(known, _)| is_now(known)) {
            races.iter().for_each(|&(race, pairs)| log.count(race, pairs));
        } else {
            let shortfalls = shortfalls().collect();
            let key = MemoKey { shortfalls, sites, copies, lockset, holds: holds.into() };
            let races = self.search(clocks, log, bases, earlier, now);
            self.memo
                .truncate(MEMO_ENTRIES - 1 + 2 * (earlier.copies.len() + now.pattern.copies.len()));
            self.memo.insert(0, (key, races));
        }
    }

    #[cold]
    fn search(
        &self,
        clocks: &HappensBefore,
        log: &mut RaceLog,
        bases: &[u32],
        earlier: &Pattern,
        now: &CurrentRun,
    ) -> Vec<(RaceId, u64)> {
        let mut races: Vec<(RaceId, u64)> = Vec::new();
        let state = clocks.state(now.pattern.agent);
        for overlap in &self.overlaps {
            let first = earlier.instance(bases, overlap.earlier);
            let prepared = now.pattern.prepared(now.copy, overlap.later);
            let mut covered = true;
            overlap.probes(clocks, first.prepared, prepared, |probe| {
                covered &= probe.covers(state, first.epoch)
            });
            if covered {
                continue;
            }
            let second = Instance {
                prepared,
                epoch: 0,
                moment: Moment { offset: now.moment.offset + overlap.later, ..now.moment },
            };
            let one_execution = now.within && overlap.earlier == overlap.later;
            let collisions =
                collisions(clocks, &first, earlier, prepared, now.digests, one_execution);
            for race in log.record(clocks, &first, &second, collisions) {
                match races.iter_mut().find(|(known, _)| *known == race) {
                    Some((_, pairs)) => *pairs += 1,
                    None => races.push((race, 1)),
                }
            }
        }
        races
    }
}

/// Compares two accesses lane by lane.
fn collisions(
    clocks: &HappensBefore,
    earlier: &Instance,
    earlier_pattern: &Pattern,
    later: &PreparedAccess,
    later_digests: &[u32],
    one_execution: bool,
) -> Vec<Collision> {
    let mut found = Vec::new();
    for ours in &later.segments {
        let storing = Stored::new(ours, later_digests);
        for theirs in earlier.prepared.segments_in(ours.start..ours.end) {
            if one_execution && theirs.lane == ours.lane {
                continue;
            }
            let stored = earlier_pattern.stored(theirs);
            if let Some(hazard) = values::hazard(clocks, earlier, stored, later, storing) {
                let bytes = ours.start.max(theirs.start)..ours.end.min(theirs.end);
                found.push(Collision { hazard, lanes: (theirs.lane, ours.lane), bytes });
            }
        }
    }
    found
}
