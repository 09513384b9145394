//! The fast detector. It keeps the last execution of each pattern, and for each pattern that
//! repeats, the checks that compare it with the others.
//!
//! Invariant: a pattern leaves only when every lane that may still run is ordered after it, or when
//! the plain detector takes it over.

use std::rc::Rc;

use super::access::{Completion, Instance, PreparedAccess};
use super::index::{Index, MemberId};
use super::log::RaceLog;
use super::pattern::{Check, CurrentRun, Link, Member, Overlap, Pattern};
use super::plain::PlainDetector;
use super::rule;
use crate::clocks::{Clock, HappensBefore};

/// The weight, in index entries and overlaps, that patterns used once may reach before a sweep.
const FRESH_WEIGHT: usize = 1 << 14;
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
    weight: usize,
    sweep_at_weight: usize,
    executions: u64,
    idle_wait: u64,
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
            weight: 0,
            sweep_at_weight: FRESH_WEIGHT,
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

    /// Adds a copy to a pattern if the letters differ from its own in their sites alone, and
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
    /// stamp.
    #[inline(always)]
    pub fn execute(
        &mut self,
        clocks: &mut HappensBefore,
        log: &mut RaceLog,
        (id, copy): CopyId,
        first: bool,
        digests: &[u32],
        epoch: Option<u32>,
    ) -> u64 {
        let index = id as usize;
        if self.links[index].version != Some(clocks.version()) {
            self.link(clocks, id, first);
        }
        let pattern = &self.patterns[index];
        let links = &self.links[index];
        let state = clocks.state(pattern.agent);
        let moment = state.now;
        if !Check::all_pass(&links.checks, state, &self.bases) {
            self.explain(clocks, log, index, copy, digests);
        }

        let pattern = &mut self.patterns[index];
        let state = clocks.state_mut(pattern.agent);
        for (base, &(counter, count)) in
            self.bases[pattern.first_base as usize..].iter_mut().zip(&pattern.counters)
        {
            *base = epoch.map_or_else(|| state.issue(counter, count), |epoch| epoch - 1);
        }
        pattern.moment = moment;
        pattern.copy = copy;
        pattern.digests.clear();
        if !digests.is_empty() {
            pattern.digests.extend_from_slice(digests);
        }
        pattern.uses = pattern.uses.saturating_add(1);
        self.executions += 1;

        let lane_accesses = pattern.lane_accesses;
        if first || self.links[index].within.is_some() {
            self.check_within(clocks, log, index, first);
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
        for link in &mut self.links[index].earlier {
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
        first: bool,
    ) {
        let pattern = &self.patterns[index];
        let links = &mut self.links[index];
        if let Some(link) = &mut links.within {
            let now = CurrentRun {
                pattern,
                copy: pattern.copy,
                moment: pattern.moment,
                digests: &pattern.digests,
                within: true,
            };
            link.explain(clocks, log, &self.bases, pattern, &now);
        }
        if first {
            *links = Links::default();
        }
    }

    /// Builds a pattern's links. For its first execution, only those that fail now are needed, and
    /// the patterns that keep links must learn of it.
    #[cold]
    fn link(&mut self, clocks: &HappensBefore, id: u32, first: bool) {
        let version = Some(clocks.version());
        let pattern = &self.patterns[id as usize];
        let mut links = Links { version, ..Links::default() };
        for group in self.overlaps(clocks, id, first).chunk_by(|a, b| a.0 == b.0) {
            let other_id = group[0].0;
            let overlaps = || group.iter().map(|(_, overlap)| *overlap);
            let other = &self.patterns[other_id as usize];
            if other_id == id {
                let ordered = |overlap: &Overlap| {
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
                links.within = Link::new(clocks, id, pattern, pattern, overlaps().filter(ordered));
                if first {
                    continue;
                }
            } else if first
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
        if !first {
            let weight = |links: &Links| links.earlier.iter().map(Link::weight).sum::<usize>();
            self.weight = self.weight + weight(&links) - weight(&self.links[id as usize]);
        }
        self.links[id as usize] = links;
    }

    /// The pattern's overlaps with every pattern, itself included, sorted by that pattern.
    fn overlaps(&self, clocks: &HappensBefore, id: u32, first: bool) -> Vec<(u32, Overlap)> {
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
                let mut needed =
                    !first || other == id || self.links[other as usize].version.is_some();
                if !needed {
                    overlap.probes(clocks, earlier.prepared, &member.prepared, |probe| {
                        needed |= !probe.covers(state, earlier.epoch)
                    });
                }
                needed && rule::conflict(clocks, earlier.prepared, &member.prepared)
            }));
        }
        all.sort_unstable_by_key(|(other, overlap)| (*other, overlap.later, overlap.earlier));
        all
    }

    #[inline]
    pub fn wants_sweep(&self) -> bool {
        self.weight >= self.sweep_at_weight || self.executions >= self.idle_wait
    }

    /// Whether too much stayed in the last sweep.
    pub fn is_overloaded(&self) -> bool {
        self.weight > MOST_WEIGHT / 2 && self.links.iter().all(|links| links.version.is_none())
    }

    /// Drops settled patterns that ran once or lie idle. With `fenced`, settled includes a proxy
    /// fence.
    pub fn sweep(&mut self, clocks: &HappensBefore, fenced: bool) -> Option<Renumbering> {
        let frontier = clocks.frontier();
        let crowded = self.weight >= MOST_WEIGHT;
        let idle_too = self.executions >= self.idle_wait;
        let goes = |pattern: &Pattern| {
            let once = pattern.uses == 1
                && pattern.members.iter().all(|member| member.prepared.patterns_made.get() == 1);
            let settled = |member| {
                is_settled(clocks, &frontier, &pattern.instance(&self.bases, member), fenced)
            };
            (crowded || once || idle_too && pattern.uses == 0)
                && (0..pattern.members.len() as u32).all(settled)
        };
        let going: Vec<bool> = self.patterns.iter().map(goes).collect();
        if idle_too {
            self.patterns.iter_mut().for_each(|pattern| pattern.uses = 0);
            self.executions = 0;
            self.idle_wait = LONGEST_IDLE_WAIT.min(4 * self.idle_wait);
        }
        let renumbering = (crowded || going.contains(&true)).then(|| self.keep(&going));
        self.sweep_at_weight = (2 * self.weight + FRESH_WEIGHT).min(MOST_WEIGHT);
        renumbering
    }

    fn keep(&mut self, going: &[bool]) -> Renumbering {
        let patterns = std::mem::take(&mut self.patterns);
        let bases = std::mem::take(&mut self.bases);
        self.links.clear();
        self.index.clear();
        self.weight = 0;
        let keep = |(mut pattern, &goes): (Pattern, &bool)| {
            (!goes).then(|| {
                let first_base =
                    std::mem::replace(&mut pattern.first_base, self.bases.len() as u32);
                self.bases
                    .extend_from_slice(&bases[first_base as usize..][..pattern.counters.len()]);
                self.adopt(pattern)
            })
        };
        patterns.into_iter().zip(going).map(keep).collect()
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
        let needs_fence = fenced && !prepared.access.async_proxy;
        let component = if needs_fence {
            components.fenced.unwrap_or(clocks.never())
        } else {
            components.complete
        };
        instance.epoch <= frontier.at(component)
    })
}
