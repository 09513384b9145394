//! Tells a race in global memory: the buffer and element, the broken link, and its repair.

use std::sync::Arc;

use super::link::{FlagPoint, Link};
use super::log::{Flaw, Pair, Side};
use super::rule::{Cache, Hazard, scope};
use crate::clocks::{Level, Place};
use crate::draft::{Draft, Names, Point, element, fingerprint};
use crate::fix::{Advice, Insertion};
use crate::races::access::{Completion, PreparedAccess};
use crate::{Bytes, Finding, Grade, Kind, Primitive, RacingPair, Role};

pub fn finding(names: Names, flaw: &Flaw) -> Finding {
    let pair = &flaw.example;
    let memory = &names.group.memories[pair.first.execution.prepared.access.memory.index()];
    let (offset, element_bytes) = memory.window.map_or((0, 0), |it| (it.offset, it.element_bytes));
    let in_buffer = |address: u32| offset.saturating_add(address.into());
    let what = element(&memory.name, in_buffer(pair.bytes.start).into(), element_bytes);
    let wording = Wording { names, pair, what };
    let mut finding = wording.draft().fix(wording.advice());
    finding.sites[0].offset = pair.second.execution.moment.offset;
    finding.sites[1].offset = pair.first.execution.moment.offset;
    finding.count = flaw.pairs;
    let ranges = flaw.bytes.iter().map(|it| in_buffer(it.start)..in_buffer(it.end)).collect();
    finding.bytes = Some(Bytes::of_buffer(&memory.name, ranges));
    finding.overflowed = flaw.overflowed;

    let mut sites = [&pair.first, &pair.second].map(|side| side.point().site);
    finding.add_pairs(vec![racing_pair(names, sites)]);
    // Fingerprints hash the pair as its instructions stand in the code.
    if flaw.is_reversed {
        sites.reverse();
        finding.former_kind = Some(match finding.kind {
            Kind::ReadAfterWrite => Kind::WriteAfterRead,
            _ => Kind::ReadAfterWrite,
        });
    }
    let kind = finding.former_kind.unwrap_or(finding.kind);
    finding.fingerprint = fingerprint(kind, sites.into_iter().map(|it| names.site(it)));
    finding.identities = wording.identities();
    if pair.hazard == Hazard::RoundedStores {
        finding.soften(Kind::RoundingRace, crate::races::wording::ROUNDING);
    }
    finding
}

fn racing_pair(names: Names, sites: [trace_formats::SiteId; 2]) -> RacingPair {
    RacingPair::new(sites.map(|id| (names.key("site", [id]), Arc::new(names.site(id).clone()))))
}

impl Side {
    fn point(&self) -> Point {
        self.execution.point()
    }

    fn role(&self) -> Role {
        if self.execution.prepared.writes() { Role::Write } else { Role::Read }
    }

    fn noun(&self) -> &'static str {
        self.role().name()
    }
}

struct Wording<'a> {
    names: Names<'a>,
    pair: &'a Pair,
    /// The first element on which the pair clashes.
    what: String,
}

impl<'a> Wording<'a> {
    fn kind(&self) -> Kind {
        match (self.pair.first.role(), self.pair.second.role()) {
            _ if self.pair.hazard == Hazard::Unfenced => Kind::MissingProxyFence,
            (Role::Read, _) => Kind::WriteAfterRead,
            (_, Role::Read) => Kind::ReadAfterWrite,
            _ => Kind::WriteAfterWrite,
        }
    }

    /// Pairs of the same instructions are one flaw, and so are those that one link should order, or
    /// with none, those in one buffer between the same synchronisations.
    fn identities(&self) -> Vec<u64> {
        let Pair { first, second, hazard, link, .. } = self.pair;
        // An acquire mends the error and the warning alike.
        let hazard = match *hazard {
            Hazard::Stale(cache) => Hazard::Unacquired(cache),
            other => other,
        };
        let rule = |name: &str| format!("global {name} {hazard:?}");
        let names = self.names;
        let either_way = |name: &str, [a, b]: [Option<_>; 2]| {
            names.key(&rule(name), a).wrapping_add(names.key(&rule(name), b))
        };
        let by_link = match *link {
            Link::NoRelease(at)
            | Link::NarrowRelease(at, _)
            | Link::InFlight(at)
            | Link::NoBarrier(at)
            | Link::EarlySignal(at)
            | Link::EarlyPoll(at, _)
            | Link::NoAcquire(at) => names.key(&rule("link"), [at.point.site]),
            Link::Crossing(point) => names.key(&rule("link"), [point.site]),
            Link::None => {
                let memory = &names.group.memories[first.execution.prepared.access.memory.index()];
                either_way(&memory.name, [first, second].map(|side| side.execution.moment.after))
            }
        };
        vec![either_way("sites", [first, second].map(|side| Some(side.point().site))), by_link]
    }

    fn who(&self, side: &Side) -> String {
        let agent = side.point().agent;
        let name = self.names.agent(agent);
        let is_beside_its_signal =
            matches!(self.pair.link, Link::NoBarrier(it) if it.point.agent == agent);
        let are_of_one_agent = self.pair.first.point().agent == self.pair.second.point().agent;
        let lane_matters = is_beside_its_signal
            || are_of_one_agent && self.pair.first.lane != self.pair.second.lane;
        if lane_matters { format!("lane {} of {name}", side.lane) } else { name.into() }
    }

    fn message(&self) -> String {
        let one = self.who(&self.pair.first);
        let other = self.who(&self.pair.second);
        let both = match one == other {
            true => format!("two accesses by {one}"),
            false => format!("{one} and {other}"),
        };
        let what = &self.what;
        match (self.pair.hazard, self.kind()) {
            (Hazard::UnequalStores | Hazard::UnequalLanes, _) => {
                format!("{both} store different values to {what}")
            }
            (Hazard::RoundedStores, _) => {
                format!("{both} store values that differ only by rounding to {what}")
            }
            (Hazard::IndistinctStores, _) => {
                format!("{both} store to {what}, and their values may differ")
            }
            (Hazard::NarrowScope, _) => {
                format!("{both} both use {what}, with a scope that leaves one of them out")
            }
            (Hazard::Mismatched, _) => {
                format!("{both} use {what} with atomic accesses that do not match")
            }
            (Hazard::Incoherent, _) => {
                format!("{other} reads {what} through a read-only cache, and {one} writes it")
            }
            (Hazard::Unfenced, _) => format!(
                "an asynchronous read of {what} by {other} follows an ordinary write by {one} with \
                 no proxy fence between them"
            ),
            (Hazard::Stale(_), _) => {
                format!("{other} can read an old copy of {what}, which {one} has since written")
            }
            (Hazard::Unacquired(_), _) => {
                let verb = self.pair.second.noun();
                format!(
                    "{other} {verb}s {what} without acquiring the {} by {one}",
                    self.pair.first.noun()
                )
            }
            (_, Kind::WriteAfterRead) => {
                format!("{other} overwrites {what}, which {one} may still be reading")
            }
            (_, Kind::ReadAfterWrite) => {
                format!("{other} reads {what}, which {one} may not have written yet")
            }
            _ => format!("{other} overwrites {what}, which {one} may still be writing"),
        }
    }

    fn draft(&self) -> Draft<'a> {
        let Pair { first, second, .. } = self.pair;
        let label = |side: &Side, what: &str| format!("{} {}s {what}", self.who(side), side.noun());
        let draft = self
            .names
            .draft(self.kind(), Grade::Possible, self.message())
            .at(second.role(), second.point(), label(second, &self.what))
            .at(first.role(), first.point(), label(first, &self.what));
        let draft = self.with_link(draft);
        let reason = match self.pair.hazard {
            Hazard::Stale(_) => {
                return draft
                    .note("the reader has loaded this line before, so its cache can hold it");
            }
            Hazard::IndistinctStores => {
                "this is harmless if the values are equal; the trace does not show them"
            }
            Hazard::UnequalLanes => "one lane's value remains; lockstep does not say which",
            Hazard::RedundantStore => {
                "the read already follows a store of this value, so it is harmless if the two \
                 stores are equal for every input"
            }
            Hazard::Guard => {
                "the load only decides whether to try an atomic, so an old value seldom matters"
            }
            Hazard::Mismatched => {
                "the memory model covers only atomics of the very same bytes, through one proxy"
            }
            Hazard::Volatile => {
                "both are volatile or atomic, so the result is defined but depends on timing"
            }
            Hazard::Unacquired(_) => {
                "this works while no cache holds an older copy, which nothing promises"
            }
            Hazard::Unfenced => "the manual asks for the fence; the trace cannot show a stale read",
            Hazard::Race if self.may_be_two_atomics() => {
                "the store may be a relaxed atomic one, which is the same instruction on \
                 this target"
            }
            _ => return draft,
        };
        draft.warning().note(reason)
    }

    /// Whether a store that may be atomic meets a strong load of the very same bytes, and no flag
    /// shows that one was meant to wait for the other.
    fn may_be_two_atomics(&self) -> bool {
        let Pair { first, second, link, .. } = self.pair;
        let [a, b] = [first, second].map(|side| &*side.execution.prepared);
        let (store, load) = if a.writes() { (a, b) } else { (b, a) };
        let width = |it: &PreparedAccess| it.segments.first().map(|it| it.end - it.start);
        matches!(link, Link::None)
            && self.names.site(store.access.site).may_be_atomic
            && !load.writes()
            && scope(load) >= Some(self.distance())
            && width(store) == width(load)
    }

    fn with_link(&self, draft: Draft<'a>) -> Draft<'a> {
        let noun = self.pair.first.noun();
        let raises = |at: FlagPoint, how: &str| {
            let agent = self.names.agent(at.point.agent);
            format!("{agent} writes {} {how}", self.names.object(at.flag))
        };
        let (role, at, label) = match self.pair.link {
            Link::NoRelease(at) => {
                (Role::Barrier, at.point, raises(at, &format!("with no release of that {noun}")))
            }
            Link::NarrowRelease(at, limit) => {
                let other = self.names.agent(self.pair.second.point().agent);
                let flag = self.names.object(at.flag);
                (
                    Role::Barrier,
                    limit,
                    format!("the scope of this release through {flag} leaves out {other}"),
                )
            }
            Link::InFlight(at) => {
                (Role::Barrier, at.point, raises(at, &format!("with that {noun} outstanding")))
            }
            Link::NoBarrier(at) => {
                (Role::Barrier, at.point, raises(at, &format!("without waiting for that {noun}")))
            }
            Link::EarlySignal(at) => {
                (Role::Release, at.point, raises(at, &format!("before that {noun}")))
            }
            Link::EarlyPoll(at, signal) => {
                let [waiter, writer] = [at.point, signal].map(|it| self.names.agent(it.agent));
                let flag = self.names.object(at.flag);
                (
                    Role::Wait,
                    at.point,
                    format!("{waiter} passes here before {writer} has written {flag}"),
                )
            }
            Link::NoAcquire(at) => {
                let agent = self.names.agent(at.point.agent);
                (
                    Role::Wait,
                    at.point,
                    format!("{agent} reads {} with no acquire", self.names.object(at.flag)),
                )
            }
            Link::Crossing(point) => {
                let other = self.names.agent(self.pair.second.point().agent);
                (
                    Role::Barrier,
                    point,
                    format!("{other} follows this, but that does not order the {noun}"),
                )
            }
            Link::None => return draft,
        };
        draft.at(role, at, label)
    }

    fn insertion(&self, primitive: Primitive) -> Insertion {
        Insertion::new(self.names.header, primitive)
    }

    /// The wait that completes the first access, if it needs one.
    fn wait(&self) -> Option<Insertion> {
        let queue = self.pair.first.execution.prepared.access.queue?;
        Some(Insertion::wait_for(&self.names.group.queues[queue.index()]))
    }

    fn distance(&self) -> Level {
        let place = |side: &Side| Place::of(&self.names.group.agents[side.point().agent.index()]);
        place(&self.pair.first).distance(place(&self.pair.second))
    }

    fn widen(&self, narrow: Point) -> Advice {
        let is_within_device = self.distance() <= Level::Device;
        let scope = self.names.header.vocabulary.device_scope.clone().filter(|_| is_within_device);
        Advice::WidenScope { narrow: self.names.site_at(narrow), scope }
    }

    fn advice(&self) -> Advice {
        let Pair { first, second, hazard, link, .. } = self.pair;
        let site = |point| self.names.site_at(point);
        let access = site(first.point());
        match *hazard {
            Hazard::NarrowScope => {
                let is_narrow = scope(&first.execution.prepared) < Some(self.distance());
                self.widen(if is_narrow { first.point() } else { second.point() })
            }
            Hazard::Mismatched => Advice::MatchAtomics { first: access },
            Hazard::Incoherent => Advice::LoadCoherently,
            Hazard::Guard => {
                let load = if first.role() == Role::Read { first } else { second };
                Advice::LoadAtomically { load: site(load.point()) }
            }
            Hazard::Unfenced => Advice::AddProxyFence {
                fence: self.insertion(Primitive::ProxyFence),
                noun: first.noun(),
                access,
            },
            Hazard::Unacquired(cache) | Hazard::Stale(cache) => {
                let after = match *link {
                    Link::NoAcquire(FlagPoint { point, .. }) | Link::Crossing(point) => site(point),
                    _ => access,
                };
                let primitive = if cache == Cache::Domain {
                    Primitive::Acquire
                } else {
                    Primitive::PrivateAcquire
                };
                Advice::AddBetween {
                    wait: None,
                    step: self.insertion(primitive),
                    after,
                    before: site(second.point()),
                }
            }
            _ => self.advice_by_link(),
        }
    }

    fn advice_by_link(&self) -> Advice {
        let Pair { first, second, link, .. } = self.pair;
        let site = |point| self.names.site_at(point);
        let access = site(first.point());
        let noun = first.noun();
        let between = |wait, step, before| Advice::AddBetween {
            wait,
            step,
            after: site(first.point()),
            before: site(before),
        };
        let barrier_with = |other: Point| match other.agent == first.point().agent {
            true => self.insertion(Primitive::LaneBarrier),
            false => self.insertion(Primitive::Barrier),
        };
        let is_transfer = matches!(first.execution.prepared.completion, Completion::Phase(_));
        let is_one_store =
            first.point().site == second.point().site && first.role() == second.role();
        // Its domain needs no wait for an access on a queue that all its agents share.
        let queue = first.execution.prepared.access.queue;
        let is_shared = queue.is_some_and(|queue| self.names.group.queues[queue.index()].shared);
        let wait = self.wait().filter(|_| !is_shared);
        match (*link, wait) {
            (Link::NarrowRelease(_, limit), _) => self.widen(limit),
            (Link::InFlight(_) | Link::Crossing(_), _) if is_transfer => {
                Advice::WaitForCopy { copy: access }
            }
            (Link::InFlight(FlagPoint { point, .. }) | Link::Crossing(point), Some(wait)) => {
                Advice::WaitBeforeRelease { wait, access, release: site(point) }
            }
            (Link::NoRelease(at) | Link::InFlight(at), _) => Advice::Release {
                fence: self.insertion(Primitive::Release),
                access,
                signal: site(at.point),
            },
            (Link::NoBarrier(at), wait) => between(wait, barrier_with(at.point), at.point),
            (Link::EarlySignal(at), _) => {
                Advice::SignalAfter { noun, access, signal: site(at.point) }
            }
            (Link::EarlyPoll(at, signal), _) => {
                Advice::AwaitEverySignal { wait: site(at.point), signal: site(signal) }
            }
            (Link::Crossing(point), None) => Advice::Publish {
                noun,
                access,
                release: site(point),
                steps: vec![self.insertion(Primitive::LaneBarrier)],
                is_across_domains: self.distance() > Level::Domain,
            },
            _ if self.distance() > Level::Domain => Advice::SeparateDomains { first: access },
            _ if is_one_store => Advice::SeparateStores,
            (_, Some(wait)) if first.point().agent == second.point().agent => {
                between(None, wait, second.point())
            }
            (_, wait) => between(wait, barrier_with(second.point()), second.point()),
        }
    }
}
