//! Tells a race in words: both accesses, the edge that is missing, and the fix.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use trace_formats::{AccessKind, Memory, Queue, SiteId, Strength};

use super::log::{Cause, Key, Pair, Race, Side};
use super::naming::{self, Diagnosis};
use super::rule::Hazard;
use crate::clocks::LocksetId;
use crate::cursor::Streams;
use crate::draft::{Draft, Names, Point, fingerprint};
use crate::fix::{Advice, Insertion};
use crate::objects::Slip;
use crate::{Bytes, Finding, Grade, Kind, Primitive, RacingPair, Role};

pub const ROUNDING: &str =
    "either will do, unless results must be the same to the last bit in every run";

/// A race as a finding.
pub struct ReportedRace {
    pub finding: Finding,
    /// The points of the pair that it shows, if neither agent follows the other.
    pub concurrent: Option<[Point; 2]>,
}

/// One finding for each race, in the same order.
pub fn report<'a>(
    streams: Streams<'a>,
    races: &'a [Race],
    slip: Option<Slip>,
) -> impl Iterator<Item = ReportedRace> + use<'a> {
    races.iter().zip(naming::diagnose(streams, races)).map(move |(race, diagnosis)| {
        let Pair { first, second, cause, .. } = &race.example;
        ReportedRace {
            finding: finding(streams.names, race, diagnosis, slip),

            concurrent: (*cause == Cause::Concurrent).then_some([first.point, second.point]),
        }
    })
}

fn finding(names: Names, race: &Race, diagnosis: Diagnosis, slip: Option<Slip>) -> Finding {
    let logged = &race.example;
    let mut pair = logged.clone();
    if diagnosis.is_reversed {
        std::mem::swap(&mut pair.first, &mut pair.second);
        pair.kind = if reads(&pair.first) { Kind::WriteAfterRead } else { Kind::ReadAfterWrite };
    }
    let memory = &names.group.memories[pair.first.access.memory.index()].name;
    let slip = slip.filter(|slip| follows_slip(&pair, slip));
    let wording = RaceWording { names, pair: &pair, memory, diagnosis, slip };
    let mut finding =
        if pair.hazard == Hazard::Unfenced { wording.unfenced() } else { wording.race() };
    finding.sites[0].offset = pair.second.moment.offset;
    finding.sites[1].offset = pair.first.moment.offset;
    finding.count = race.pairs;
    let ranges = race.bytes.iter().map(|range| range.start.into()..range.end.into()).collect();
    let declared = wording.declared();
    let described = race.bytes.iter().filter(|_| declared.unit.is_some());
    let described = described.map(|range| addresses(declared, range)).collect();
    finding.bytes = Some(Bytes { described, ..Bytes::new(memory, ranges) });
    finding.overflowed = race.overflowed;
    finding.has_unknown_values = pair.hazard == Hazard::IndistinctStores;
    finding.add_pairs(racing_pairs(names, race));

    // Baselines hold fingerprints, so a race is known by the order in which it was logged.
    finding.former_kind = diagnosis.is_reversed.then_some(logged.kind);
    finding.identities.clear();
    race.keys.iter().for_each(|key| finding.also_known_as(identity(names, logged, key)));
    let sites = [&logged.first, &logged.second].map(|side| names.site(side.point.site));
    finding.fingerprint =
        fingerprint(finding.former_kind.unwrap_or(finding.kind), sites.into_iter());
    if pair.hazard == Hazard::RoundedStores {
        finding.soften(Kind::RoundingRace, ROUNDING);
    }
    finding
}

/// Whether the slip can be why nothing orders the pair: one of its agents is the odd one out, and
/// has come to the stretch of code that ends at the slip.
fn follows_slip(pair: &Pair, slip: &Slip) -> bool {
    let is_after = |side: &Side| {
        slip.arrivals
            .iter()
            .any(|it| it.agent == side.point.agent && it.position <= side.point.position)
    };
    let is_odd_one = |side: &Side| side.point.agent == slip.arrivals[0].agent;
    let sides = [&pair.first, &pair.second];
    if slip.fault.diverges {
        // Any number of agents may have taken either way.
        let [odd, other] = slip.arrivals.map(|it| it.position);
        return pair.cause != Cause::OneAgent
            && sides.iter().any(|it| it.point.position >= odd.min(other));
    }
    pair.cause == Cause::Concurrent && sides.into_iter().any(|it| is_odd_one(it) && is_after(it))
}

fn racing_pairs(names: Names, race: &Race) -> Vec<RacingPair> {
    let mut shared = FxHashMap::default();
    let mut share = |id: SiteId| {
        let new = || (names.key("site", [id]), Arc::new(names.site(id).clone()));
        shared.entry(id).or_insert_with(new).clone()
    };
    race.site_pairs.iter().map(|&(a, b)| RacingPair::new([share(a), share(b)])).collect()
}

fn identity(names: Names, pair: &Pair, key: &Key) -> u64 {
    let rule = |name: &str| format!("{name} {:?} {:?}", pair.kind, pair.hazard);
    match *key {
        Key::Crossing(site) => names.key(&rule("crossing"), [site]),
        // Groups number their sites differently, so the order of these two must not matter.
        Key::Between(a, b) => {
            names.key(&rule("between"), a).wrapping_add(names.key(&rule("between"), b))
        }
        Key::Sites(a, b) => names.key(&rule("sites"), [a, b]),
        Key::OrderUncertain(memory) => {
            names.key(&rule(&names.group.memories[memory.index()].name), [])
        }
        Key::Any => names.key(&rule("any"), []),
    }
}

struct RaceWording<'a> {
    names: Names<'a>,
    pair: &'a Pair,
    memory: &'a str,
    diagnosis: Diagnosis,
    slip: Option<Slip>,
}

fn reads(side: &Side) -> bool {
    side.access.kind == AccessKind::Read
}

fn role(side: &Side) -> Role {
    if reads(side) { Role::Read } else { Role::Write }
}

fn noun(side: &Side) -> &'static str {
    role(side).name()
}

fn gerund(side: &Side) -> &'static str {
    if reads(side) { "reading" } else { "writing" }
}

/// Such as "0x40..0x80", "bank 1" or "bits 2 to 5 of word 7".
fn addresses(memory: &Memory, range: &Range<u32>) -> String {
    let Some(unit) = &memory.unit else { return format!("{:#x}..{:#x}", range.start, range.end) };
    let run = |noun: &str, first: u32, last: u32| match first == last {
        true => format!("{noun} {first}"),
        false => format!("{noun}s {first} to {last}"),
    };
    let bits = memory.unit_bits.max(1);
    let last = range.end - 1;
    let units = run(unit, range.start / bits, last / bits);
    let is_part_of_one = range.start / bits == last / bits && range.len() < bits as usize;
    match is_part_of_one {
        true => format!("{} of {units}", run("bit", range.start % bits, last % bits)),
        false => units,
    }
}

/// What proves the access of `side` complete.
fn wait_for(queue: &Queue, side: &Side) -> Insertion {
    let mut wait = Insertion::wait_for(queue);
    if matches!(side.access.strength, Strength::Atomic(_)) && queue.atomic_wait.is_some() {
        wait.instruction.clone_from(&queue.atomic_wait);
    }
    wait
}

impl<'a> RaceWording<'a> {
    fn race(&self) -> Finding {
        let Pair { first, second, .. } = self.pair;
        let one = self.who(first);
        let other = self.who(second);
        let both = match one == other {
            true => format!("two accesses by {one}"),
            false => format!("{one} and {other}"),
        };
        let memory = self.memory;
        let message = match (self.pair.hazard, self.pair.kind) {
            (Hazard::UnequalStores | Hazard::UnequalLanes, _) => {
                format!("{both} store different values to the same bytes of {memory}")
            }
            (Hazard::RoundedStores, _) => format!(
                "{both} store values that differ only by rounding to the same bytes of \
                 {memory}"
            ),
            (Hazard::IndistinctStores, _) => {
                format!(
                    "{both} store to the same bytes of {memory}, and their values may \
                     differ"
                )
            }
            (_, Kind::WriteAfterRead) => {
                format!("{other} overwrites {memory} that {one} may still be reading")
            }
            (_, Kind::ReadAfterWrite) => {
                format!("{other} reads {memory} that {one} may not have written yet")
            }
            _ => format!("{other} overwrites {memory} that {one} may still be writing"),
        };
        let mut draft = self.both_sides(self.names.draft(self.pair.kind, Grade::Possible, message));
        if let Cause::Unpublished(point) = self.pair.cause {
            let agent = self.names.agent(point.agent);
            let access = noun(first);
            let label = match first.asynchronous {
                true => format!("{agent} gets here with that {access} outstanding"),
                false => format!("{other} follows this, but it does not publish that {access}"),
            };
            draft = draft.at(Role::Barrier, point, label);
        }
        // Scripts read the sites of a race, so only one that is renamed gains a site.
        if let Some(release) = self.diagnosis.early_release.filter(|_| self.diagnosis.is_reversed) {
            let label = format!("{one} releases them here, before that {}", noun(first));
            draft = draft.at(Role::Release, release, label);
        }
        draft = draft.notes(self.slip.map(|slip| slip.note(self.names)));
        let draft = match self.pair.hazard {
            Hazard::Volatile => {
                draft.warning().note(self.declared().tolerance.as_deref().unwrap_or(
                    "both accesses are volatile or atomic, so the result is defined but depends on \
                     timing",
                ))
            }
            Hazard::IndistinctStores => draft
                .warning()
                .note("this is harmless if the values are equal; the trace does not show them"),
            Hazard::UnequalLanes => {
                draft.warning().note("one lane's value remains; lockstep does not say which")
            }
            _ => draft,
        };
        let deadline = match self.pair.cause {
            Cause::Unpublished(release) => release,
            _ => self.pair.second.point,
        };
        let distance = deadline.position.checked_sub(self.pair.first.point.position);
        Finding { distance, ..draft.fix(self.advice()) }
    }

    fn unfenced(&self) -> Finding {
        let Pair { first, second, .. } = self.pair;
        let message = format!(
            "an asynchronous {} of {} by {} follows an ordinary {} by {} with no proxy fence \
             between them",
            noun(second),
            self.memory,
            self.who(second),
            noun(first),
            self.who(first)
        );
        let draft =
            self.both_sides(self.names.draft(Kind::MissingProxyFence, Grade::Possible, message));
        let fence = Insertion::new(self.names.header, Primitive::ProxyFence);
        // Compilers leave out the fence before an asynchronous write in code that works.
        let draft = if reads(second) { draft } else { draft.warning() };
        draft.fix(Advice::AddProxyFence {
            fence,
            noun: noun(first),
            access: self.names.site_at(first.point),
        })
    }

    fn declared(&self) -> &'a Memory {
        &self.names.group.memories[self.pair.first.access.memory.index()]
    }

    fn both_sides(&self, draft: Draft<'a>) -> Draft<'a> {
        let Pair { first, second, bytes, .. } = self.pair;
        let verb = if first.asynchronous {
            format!("starts {}", gerund(first))
        } else {
            format!("{}s", noun(first))
        };
        draft
            .at(
                role(second),
                second.point,
                format!(
                    "{} {}s {}",
                    self.who(second),
                    noun(second),
                    addresses(self.declared(), bytes)
                ),
            )
            .at(
                role(first),
                first.point,
                format!("{} {verb} {}", self.who(first), addresses(self.declared(), bytes)),
            )
    }

    fn who(&self, side: &Side) -> String {
        let agent = &self.names.group.agents[side.point.agent.index()];
        let lane_matters =
            agent.independent_lanes && !side.access.collective && self.lanes_are_at_fault();
        let Pair { first, second, .. } = self.pair;
        let is_one_execution = (first.point, first.moment) == (second.point, second.moment);
        if lane_matters || is_one_execution {
            format!("lane {} of {}", side.lane, agent.name)
        } else {
            agent.name.clone()
        }
    }

    /// Whether another lane could have been ordered where this one is not, so that naming it helps.
    fn lanes_are_at_fault(&self) -> bool {
        self.pair.cause != Cause::Concurrent
            && self.pair.hazard != Hazard::Unfenced
            && !self.pair.first.in_flight
    }

    fn advice(&self) -> Advice {
        let names = self.names;
        let Pair { first, second, cause, .. } = self.pair;
        let access = names.site_at(first.point);
        let agent = |side: &Side| &names.group.agents[side.point.agent.index()];
        let is_across_domains = agent(first).domain != agent(second).domain;
        let has_lanes = agent(first).independent_lanes;
        let insertion = |primitive| Insertion::new(names.header, primitive);
        let queue = first.access.queue.map(|queue| &names.group.queues[queue.index()]);
        let wait = queue.map(|queue| wait_for(queue, first));
        let add_between = |wait, step| Advice::AddBetween {
            wait,
            step,
            after: names.site_at(first.point),
            before: names.site_at(second.point),
        };
        let is_one_store = first.point.site == second.point.site && !reads(first) && !reads(second);
        if let Some(slip) = self.slip {
            return slip.advice(names);
        }
        if let Some(remedy) = self.declared().remedy.clone().filter(|_| *cause == Cause::Concurrent)
        {
            return Advice::Stated(remedy);
        }
        if let Some(release) = self.diagnosis.early_release.filter(|_| !first.transfer) {
            return Advice::MoveRelease {
                noun: noun(first),
                access,
                release: names.site_at(release),
                wait,
            };
        }
        if [first, second].iter().any(|side| side.moment.lockset != LocksetId::EMPTY) {
            return Advice::UseOneMutex { first: access };
        }
        match (*cause, wait) {
            _ if is_one_store && !first.in_flight => Advice::SeparateStores,
            (Cause::Concurrent, _) if first.transfer || second.transfer => {
                Advice::OrderWithCopy { first: access }
            }
            _ if first.transfer => Advice::WaitForCopy { copy: access },
            (Cause::Unpublished(release), Some(wait)) if first.in_flight || !has_lanes => {
                Advice::WaitBeforeRelease { wait, access, release: names.site_at(release) }
            }
            (Cause::Unpublished(release), wait) => {
                // The release may be one lane's, and then the others must hand their accesses over.
                let steps = wait.into_iter().chain([insertion(Primitive::LaneBarrier)]);
                Advice::Publish {
                    noun: noun(first),
                    access,
                    release: names.site_at(release),
                    steps: steps.filter(|_| has_lanes).collect(),
                    is_across_domains,
                }
            }
            (Cause::OneAgent, Some(wait)) if first.in_flight => add_between(None, wait),
            (Cause::OneAgent, _) => add_between(None, insertion(Primitive::LaneBarrier)),
            (Cause::Concurrent, wait) if is_across_domains => {
                add_between(wait, insertion(Primitive::GroupBarrier))
            }
            (Cause::Concurrent, wait) => add_between(wait, insertion(Primitive::Barrier)),
        }
    }
}
