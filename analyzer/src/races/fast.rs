//! The fast detector. It keeps the last execution of each pattern, and for each pattern that
//! repeats, the checks that compare it with the others.
//!
//! It applies FastTrack's epoch test to a whole [pattern](super::pattern) at a time, where a shadow
//! memory applies it to each byte. That is sound for two reasons. Epochs of one pattern only grow,
//! so whatever is ordered after its last execution is ordered after all. And a pattern that
//! overlaps another is linked to it, whichever of the two came first, before either runs again.
//!
//! Invariant: a pattern leaves only when it is *settled*, that is, when every lane that may still
//! run is ordered after it; when it is [redundant](super::redundancy); or when the plain detector
//! takes it over.

use std::rc::Rc;

use super::access::{Completion, Instance, PreparedAccess};
use super::index::{Index, MemberId};
use super::log::RaceLog;
use super::pattern::{Check, CurrentRun, Link, Member, Overlap, Pattern};
use super::plain::PlainDetector;
use super::redundancy::{Redundancy, Redundant};
use super::rule;
use super::table::AccessTable;
use crate::clocks::{Clock, HappensBefore};

/// The weight, in index entries and overlaps, that patterns used once may reach before a sweep.
const FRESH_WEIGHT: usize = 1 << 14;
/// Before the first sweep it is more, so that the first trip of a loop is not built twice.
const FIRST_WEIGHT: usize = 1 << 16;
/// The weight past which every settled pattern goes, however much it is used.
const MOST_WEIGHT: usize = 1 << 21;
/// Executions before the first sweep for idle patterns. Each later one waits four times as long.
const FIRST_IDLE_SWEEP: u64 = 1 << 12;
const LONGEST_IDLE_WAIT: u64 = 1 << 22;

/// The links of one pattern. Only a pattern that has run twice keeps them.
#[derive(Debug, Default)]
struct Links {
    /// The version of the order that they were built for.
    version: Option<u32>,
    /// The checks of all of `earlier`, side by side.
    checks: Vec<Check>,
    earlier: Vec<Link>,
    /// Between the pattern's own members and lanes, in one execution.
    within: Option<Link>,
}

impl Links {
    fn add(&mut self, link: Link) {
        self.checks.extend_from_slice(&link.checks);
        self.earlier.push(link);
    }
}

#[derive(Debug)]
pub struct FastDetector {
    patterns: Vec<Pattern>,
    links: Vec<Links>,
    /// For each counter of each pattern, its value before the last execution.
    bases: Vec<u32>,
    index: Index,
    redundancy: Redundancy,
    weight: usize,
    sweep_at_weight: usize,
    executions: u64,
    idle_wait: u64,
}

/// Whether a pattern has run before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Novelty {
    First,
    Repeat,
}

/// A pattern, and the number of one of its copies.
pub type CopyId = (u32, u32);

/// The result of a sweep: the new number of each pattern that stayed.
pub type Renumbering = Vec<Option<u32>>;

impl FastDetector {
    pub fn new() -> Self {
        Self {
            patterns: Vec::new(),
            links: Vec::new(),
            bases: Vec::new(),
            index: Index::default(),
            redundancy: Redundancy::default(),
            weight: 0,
            sweep_at_weight: FIRST_WEIGHT,
            executions: 0,
            idle_wait: FIRST_IDLE_SWEEP,
        }
    }

    /// Adds a pattern, which must be executed next.
    pub fn add(
        &mut self,
        clocks: &HappensBefore,
        accesses: Vec<Rc<PreparedAccess>>,
        lane_accesses: u64,
    ) -> u32 {
        let pattern = Pattern::new(clocks, accesses, lane_accesses, self.bases.len() as u32);
        self.bases.resize(self.bases.len() + pattern.counters.len(), 0);
        self.adopt(pattern)
    }

    /// Adds a copy to a pattern if the accesses differ from its own in their sites alone, and
    /// returns its number.
    pub fn add_copy(&mut self, id: u32, accesses: &[Rc<PreparedAccess>]) -> Option<u32> {
        let pattern = &mut self.patterns[id as usize];
        let is_copy = |(member, prepared): (&Member, &Rc<PreparedAccess>)| {
            let mut access = prepared.access.clone();
            access.site = member.prepared.access.site;
            access == member.prepared.access
        };
        (pattern.members.len() == accesses.len()
            && pattern.members.iter().zip(accesses).all(is_copy))
        .then(|| {
            self.weight += accesses.len();
            pattern.copies.push(accesses.to_vec());
            pattern.copies.len() as u32
        })
    }

    /// Drops the patterns that the first execution of `id` has made redundant.
    pub fn drop_redundant(&mut self, id: u32, log: &mut RaceLog, tables: &mut [AccessTable]) {
        let redundant = self.redundancy.note(&self.patterns, id, log);
        for Redundant { old, cover } in redundant.into_iter().flatten() {
            if self.patterns[old as usize].is_dropped {
                continue;
            }
            if let Some(cover) = cover {
                let both = self.patterns.get_disjoint_mut([old as usize, cover as usize]);
                let [old, cover] = both.expect("a cover is a later pattern");
                cover.inherit_values(old, old.instance(&self.bases, 0).epoch);
            }
            let pattern = &mut self.patterns[old as usize];
            pattern.is_dropped = true;
            for (member, Member { prepared, extents, .. }) in (0..).zip(&pattern.members) {
                self.index.remove(prepared, extents, MemberId { pattern: old, member });
            }
            tables[pattern.agent.index()].drop_pattern(old, pattern.members[0].prepared.id);
            self.links[old as usize] = Links::default();
        }
    }

    fn adopt(&mut self, pattern: Pattern) -> u32 {
        let id = self.patterns.len() as u32;
        for (number, member) in pattern.members.iter().enumerate() {
            self.index.insert(
                &member.prepared,
                &member.extents,
                MemberId { pattern: id, member: number as u32 },
            );
        }
        self.weight += pattern.weight();
        self.patterns.push(pattern);
        self.links.push(Links::default());
        id
    }

    /// Checks and records one execution, and returns its lane accesses. A transfer brings its own
    /// epoch.
    #[inline(always)]
    pub fn execute(
        &mut self,
        clocks: &mut HappensBefore,
        log: &mut RaceLog,
        (id, copy): CopyId,
        novelty: Novelty,
        digests: &[u32],
        epoch: Option<u32>,
    ) -> u64 {
        let index = id as usize;
        debug_assert!(!self.patterns[index].is_dropped);
        if self.links[index].version != Some(clocks.version()) {
            self.link(clocks, id, novelty);
        }
        let pattern = &self.patterns[index];
        let links = &self.links[index];
        let state = clocks.state(pattern.agent);
        let moment = state.now;
        if !Check::all_pass(&links.checks, state, &self.bases) {
            self.explain(clocks, log, index, copy, digests);
        }

        let pattern = &mut self.patterns[index];
        if digests.is_empty() {
            pattern.digests.clear();
        } else {
            let last_epoch = pattern.instance(&self.bases, 0).epoch;
            pattern.set_digests(digests, if novelty == Novelty::First { 0 } else { last_epoch });
        }
        let state = clocks.state_mut(pattern.agent);
        for (base, &(counter, count)) in
            self.bases[pattern.first_base as usize..].iter_mut().zip(&pattern.counters)
        {
            *base = epoch.map_or_else(|| state.issue(counter, count), |epoch| epoch - 1);
        }
        pattern.moment = moment;
        pattern.copy = copy;
        pattern.uses = pattern.uses.saturating_add(1);
        self.executions += 1;

        let lane_accesses = pattern.lane_accesses;
        if novelty == Novelty::First || self.links[index].within.is_some() {
            self.check_within(clocks, log, index, novelty);
        }
        lane_accesses
    }

    /// Logs the hazards between the execution that is about to be recorded and earlier ones.
    #[inline(never)]
    fn explain(
        &mut self,
        clocks: &HappensBefore,
        log: &mut RaceLog,
        index: usize,
        copy: u32,
        digests: &[u32],
    ) {
        let pattern = &self.patterns[index];
        let now = CurrentRun {
            pattern,
            copy,
            moment: clocks.state(pattern.agent).now,
            digests,
            within: false,
        };
        let state = clocks.state(pattern.agent);
        let fails = |link: &&mut Link| !Check::all_pass(&link.checks, state, &self.bases);
        for link in self.links[index].earlier.iter_mut().filter(fails) {
            link.explain(clocks, log, &self.bases, &self.patterns[link.earlier as usize], &now);
        }
    }

    /// Compares the members and lanes of the execution that was just recorded with each other.
    #[inline(never)]
    fn check_within(
        &mut self,
        clocks: &HappensBefore,
        log: &mut RaceLog,
        index: usize,
        novelty: Novelty,
    ) {
        let pattern = &self.patterns[index];
        let links = &mut self.links[index];
        if let Some(link) = &mut links.within
            && !Check::all_pass(&link.checks, clocks.state(pattern.agent), &self.bases)
        {
            let now = CurrentRun {
                pattern,
                copy: pattern.copy,
                moment: pattern.moment,
                digests: &pattern.digests,
                within: true,
            };
            link.explain(clocks, log, &self.bases, pattern, &now);
        }
        // Most patterns never run again, so links are kept only from the second execution on.
        if novelty == Novelty::First {
            *links = Links::default();
        }
    }

    /// Builds a pattern's links. For its first execution, only those that fail now are needed, and
    /// the patterns that keep links must learn of it.
    #[cold]
    fn link(&mut self, clocks: &HappensBefore, id: u32, novelty: Novelty) {
        let is_first = novelty == Novelty::First;
        let version = Some(clocks.version());
        let pattern = &self.patterns[id as usize];
        let mut links = Links { version, ..Links::default() };
        for group in self.overlaps(clocks, id, novelty).chunk_by(|a, b| a.0 == b.0) {
            let other_id = group[0].0;
            let overlaps = || group.iter().map(|(_, overlap)| *overlap);
            let other = &self.patterns[other_id as usize];
            if other_id == id {
                // In one execution a member can race with those before it, and with its own lanes.
                let can_race = |overlap: &Overlap| {
                    let lanes_race = || {
                        overlap.across_lanes
                            && rule::lanes_can_race(
                                clocks,
                                &pattern.members[overlap.later as usize].prepared,
                            )
                    };
                    overlap.earlier < overlap.later
                        || overlap.earlier == overlap.later && lanes_race()
                };
                links.within = Link::new(clocks, id, pattern, pattern, overlaps().filter(can_race));
                if is_first {
                    continue;
                }
            } else if is_first
                && self.links[other_id as usize].version == version
                && let Some(link) =
                    Link::new(clocks, id, pattern, other, overlaps().map(Overlap::reversed))
            {
                self.weight += link.weight();
                self.links[other_id as usize].add(link);
            }
            Link::new(clocks, other_id, other, pattern, overlaps())
                .into_iter()
                .for_each(|link| links.add(link));
        }
        if !is_first {
            let weight = |links: &Links| links.earlier.iter().map(Link::weight).sum::<usize>();
            self.weight = self.weight + weight(&links) - weight(&self.links[id as usize]);
        }
        self.links[id as usize] = links;
    }

    /// The pattern's overlaps with every pattern, itself included, sorted by that pattern.
    fn overlaps(&self, clocks: &HappensBefore, id: u32, novelty: Novelty) -> Vec<(u32, Overlap)> {
        let pattern = &self.patterns[id as usize];
        let state = clocks.state(pattern.agent);
        let mut all = Vec::new();
        let mut found = Vec::<(u32, Overlap)>::new();
        for (later, member) in (0..).zip(&pattern.members) {
            self.index.overlaps(
                &member.prepared,
                &member.extents,
                |other, earlier_lanes, later_lanes| {
                    let found_at = &self.patterns[other.pattern as usize].members
                        [other.member as usize]
                        .found_at;
                    // Two or more lanes between them mean that some byte has two.
                    let lanes = earlier_lanes | later_lanes;
                    let across_lanes = lanes & lanes.wrapping_sub(1) != 0;
                    match found.get_mut(found_at.get()) {
                        Some((pattern, known))
                            if (*pattern, known.earlier) == (other.pattern, other.member) =>
                        {
                            known.earlier_lanes |= earlier_lanes;
                            known.later_lanes |= later_lanes;
                            known.across_lanes |= across_lanes;
                        }
                        _ => {
                            found_at.set(found.len());
                            let earlier = other.member;
                            found.push((
                                other.pattern,
                                Overlap {
                                    earlier,
                                    later,
                                    earlier_lanes,
                                    later_lanes,
                                    across_lanes,
                                },
                            ));
                        }
                    }
                },
            );
            all.extend(found.drain(..).filter(|&(other, overlap)| {
                let earlier = self.patterns[other as usize].instance(&self.bases, overlap.earlier);
                // A link that is kept must hold every overlap, since it may fail later. A first
                // execution keeps none of its own, and so needs only those that fail now.
                let is_kept =
                    novelty == Novelty::Repeat || self.links[other as usize].version.is_some();
                let mut is_needed = is_kept || other == id;
                if !is_needed {
                    overlap.probes(clocks, earlier.prepared, &member.prepared, |probe| {
                        is_needed |= !probe.covers(state, earlier.epoch)
                    });
                }
                is_needed && rule::conflict(clocks, earlier.prepared, &member.prepared)
            }));
        }
        all.sort_unstable_by_key(|(other, overlap)| (*other, overlap.later, overlap.earlier));
        all
    }

    #[inline]
    pub fn wants_sweep(&self) -> bool {
        self.weight >= self.sweep_at_weight || self.executions >= self.idle_wait
    }

    /// Whether the next sweep drops every settled pattern.
    pub fn is_crowded(&self) -> bool {
        self.weight >= MOST_WEIGHT
    }

    /// Whether too much stayed in the last sweep.
    pub fn is_overloaded(&self) -> bool {
        self.weight > MOST_WEIGHT / 2 && self.links.iter().all(|links| links.version.is_none())
    }

    /// Drops settled patterns that ran once or lie idle. With `fenced`, settled includes a proxy
    /// fence.
    pub fn sweep(&mut self, clocks: &HappensBefore, fenced: bool) -> Option<Renumbering> {
        let frontier = clocks.frontier();
        let is_crowded = self.is_crowded();
        let idle_too = self.executions >= self.idle_wait;
        let goes = |pattern: &Pattern| {
            // These three decide only whether the pattern is worth its memory. If it comes again
            // after all, it is built again.
            let has_run_once = pattern.uses == 1
                && pattern.members.iter().all(|member| member.prepared.patterns_made.get() == 1);
            let is_idle = idle_too && pattern.uses == 0;
            let is_unwanted = is_crowded || has_run_once || is_idle;
            // This decides whether it may go: nothing to come can race with a settled access.
            let is_member_settled = |member| {
                is_settled(clocks, &frontier, &pattern.instance(&self.bases, member), fenced)
            };
            pattern.is_dropped
                || is_unwanted && (0..pattern.members.len() as u32).all(is_member_settled)
        };
        let going: Vec<bool> = self.patterns.iter().map(goes).collect();
        if idle_too {
            self.patterns.iter_mut().for_each(|pattern| pattern.uses = 0);
            self.executions = 0;
            self.idle_wait = LONGEST_IDLE_WAIT.min(4 * self.idle_wait);
        }
        let renumbering =
            (is_crowded || going.contains(&true)).then(|| self.keep(&going, !is_crowded));
        renumbering.iter().for_each(|renumbering| self.redundancy.renumber(renumbering));
        self.sweep_at_weight = (2 * self.weight + FRESH_WEIGHT).min(MOST_WEIGHT);
        renumbering
    }

    fn keep(&mut self, going: &[bool], keeps_links: bool) -> Renumbering {
        debug_assert_eq!(going.len(), self.patterns.len());
        let patterns = std::mem::take(&mut self.patterns);
        let bases = std::mem::take(&mut self.bases);
        let links = std::mem::take(&mut self.links);
        let old_bases: Vec<_> = patterns.iter().map(|pattern| pattern.first_base).collect();
        self.index.clear();
        self.weight = 0;
        let keep = |(mut pattern, &goes): (Pattern, &bool)| {
            (!goes).then(|| {
                debug_assert!(!pattern.is_dropped);
                let first_base =
                    std::mem::replace(&mut pattern.first_base, self.bases.len() as u32);
                self.bases
                    .extend_from_slice(&bases[first_base as usize..][..pattern.counters.len()]);
                self.adopt(pattern)
            })
        };
        let renumbering: Renumbering = patterns.into_iter().zip(going).map(keep).collect();
        let follow = |mut link: Link| {
            let old = link.earlier as usize;
            let new = renumbering[old]?;
            link.renumber(new, old_bases[old], self.patterns[new as usize].first_base);
            Some(link)
        };
        for (old, new) in links.into_iter().zip(&renumbering).filter(|_| keeps_links) {
            let Some(new) = new.map(|new| &mut self.links[new as usize]) else { continue };
            new.version = old.version;
            new.within = old.within.and_then(follow);
            for link in old.earlier.into_iter().filter_map(follow) {
                self.weight += link.weight();
                new.add(link);
            }
        }
        renumbering
    }

    /// Hands every last execution to a plain detector.
    pub fn to_plain(&self, clocks: &HappensBefore) -> PlainDetector {
        let mut executions: Vec<_> = self
            .patterns
            .iter()
            .flat_map(|pattern| {
                (0..pattern.members.len() as u32).map(move |member| (pattern, member))
            })
            .collect();
        executions.sort_by_key(|(pattern, member)| pattern.instance(&self.bases, *member).epoch);
        let mut plain = PlainDetector::default();
        for (pattern, member) in executions {
            let Instance { epoch, moment, .. } = pattern.instance(&self.bases, member);
            plain.access(
                clocks,
                None,
                pattern.prepared(pattern.copy, member),
                (epoch, moment),
                &pattern.digests,
            );
        }
        plain
    }
}

/// Whether every lane that may still run is ordered after the access.
fn is_settled(clocks: &HappensBefore, frontier: &Clock, instance: &Instance, fenced: bool) -> bool {
    let prepared = instance.prepared;
    let category = match prepared.completion {
        Completion::Phase(phase) => return instance.epoch <= frontier.at(phase.visible),
        Completion::Category(category) => category,
    };
    let state = clocks.state(prepared.agent);
    state.classes_in(prepared.access.footprint.lanes().0).all(|class| {
        let components = state.classes[class].components[category];
        // An ordinary access that no fence has followed can still be at fault with a later copy.
        let needs_fence = fenced && !prepared.access.async_proxy;
        let component = if needs_fence {
            components.fenced.unwrap_or(clocks.never())
        } else {
            components.complete
        };
        instance.epoch <= frontier.at(component)
    })
}
