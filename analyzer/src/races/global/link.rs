//! Finds the synchronisation that was meant to order a racing pair, and what it lacks.
//!
//! Even a relaxed flag orders execution. So if one access follows a flag that the other's domain
//! wrote, that flag is the likely link, and its direction names the race. This decides only the
//! words of a finding, never whether there is one.

use std::rc::Rc;

use trace_formats::{Group, ObjectId};

use super::flags::{Domain, FlagLog, Poll, Signal};
use super::rule::{Cache, Clash, Hazard, Judge};
use super::shadow::Execution;
use crate::clocks::Level;
use crate::draft::Point;
use crate::races::access::Completion;
use crate::races::log::crossed_operation;

/// An operation on a flag.
#[derive(Clone, Copy, Debug)]
pub struct FlagPoint {
    pub point: Point,
    pub flag: ObjectId,
}

impl From<&Signal> for FlagPoint {
    fn from(signal: &Signal) -> Self {
        Self { point: signal.point, flag: signal.flag }
    }
}

/// The broken link between the first access of a pair and the second.
#[derive(Clone, Copy, Debug)]
pub enum Link {
    /// The signal follows the first access, and does not release it.
    NoRelease(FlagPoint),
    /// It does, but the scope of this operation leaves out the second agent.
    NarrowRelease(FlagPoint, Point),
    /// The first access is still in flight at the signal.
    InFlight(FlagPoint),
    /// The first access is another thread's, and no barrier lies between it and the signal.
    NoBarrier(FlagPoint),
    /// The first access comes after the signal.
    EarlySignal(FlagPoint),
    /// The second access follows the first of these, a poll that passed before the second, the
    /// signal for the first access.
    EarlyPoll(FlagPoint, Point),
    /// The second access follows this poll, with no acquire between.
    NoAcquire(FlagPoint),
    /// The second access follows this operation, which is on no flag.
    Crossing(Point),
    None,
}

impl Link {
    /// How well it explains a race. A flaw is told by the pair with the best link.
    pub fn weight(self) -> u8 {
        match self {
            Self::None => 0,
            Self::EarlySignal(_) => 1,
            Self::NoBarrier(_) | Self::EarlyPoll(..) => 2,
            _ => 3,
        }
    }
}

/// The link of a clash, and whether it leads from the later access to the earlier.
pub fn find(judge: &Judge, clash: &Clash) -> (Link, bool) {
    let earlier = &*clash.earlier.execution;
    let later = &*clash.later.execution;
    let finder = Finder {
        judge,
        earlier,
        later,
        distance: judge.distance(&earlier.prepared, &later.prepared),
    };
    match clash.hazard {
        Hazard::Unacquired(Cache::Domain) | Hazard::Stale(Cache::Domain) => {
            (finder.last_poll(), false)
        }
        Hazard::Unacquired(Cache::Private) | Hazard::Stale(Cache::Private) => {
            let position = later.moment.position.saturating_sub(1);
            let last = later.moment.after.map(|site| Point { site, position, ..later.point() });
            (last.map_or(Link::None, Link::Crossing), false)
        }
        Hazard::Race | Hazard::Volatile | Hazard::UnequalStores | Hazard::IndistinctStores => {
            let forward = finder.forward(clash.lanes[0]);
            let backward = finder.backward();
            if backward.weight() > forward.weight() { (backward, true) } else { (forward, false) }
        }
        _ => (Link::None, false),
    }
}

/// The link from one access to another that only the end of the run shows: `second` follows a poll
/// of a counter that the domain of `first` signals only afterwards.
pub fn early_poll(
    group: &Group,
    flags: &FlagLog,
    first: &Execution,
    second: &Execution,
) -> Option<Link> {
    let [writers, waiters] = [first, second].map(|it| flags.domain(group, it.prepared.agent));
    // A domain that writes the flag in its poll draws a ticket, and one that writes it in two
    // places takes it as a lock. At a barrier it counts itself in, and then waits.
    let only_waits = |poll: &&Poll| {
        let own =
            || waiters.signals.iter().filter(|it| it.flag == poll.flag).map(|it| it.point.site);
        let first = own().next();
        own().all(|site| site != poll.point.site && Some(site) == first)
    };
    let mut polls = waiters.polls.iter().filter(|poll| poll.step < second.step).filter(only_waits);
    polls.find_map(|poll| {
        let is_awaited = |it: &&Rc<Signal>| it.flag == poll.flag && follows(it, first);
        let signal = writers.signals.iter().rfind(is_awaited).filter(|it| it.step > poll.step)?;
        Some(Link::EarlyPoll(FlagPoint { point: poll.point, flag: poll.flag }, signal.point))
    })
}

struct Finder<'f> {
    judge: &'f Judge<'f>,
    earlier: &'f Execution,
    later: &'f Execution,
    distance: Level,
}

impl Finder<'_> {
    fn domain_of(&self, execution: &Execution) -> &Domain {
        self.judge.flags.domain(self.judge.names.group, execution.prepared.agent)
    }

    fn is_followed(&self, point: Point) -> bool {
        point.precedes(self.judge.clocks.progress(self.later.prepared.agent))
    }

    fn last_poll(&self) -> Link {
        let polls =
            || self.domain_of(self.later).polls.iter().filter(|it| self.is_followed(it.point));
        // A ticket or a lock of some other matter may have been read since.
        let signals = &self.domain_of(self.earlier).signals;
        let of_theirs = polls().find(|poll| signals.iter().any(|it| it.flag == poll.flag));
        let poll = of_theirs.or(polls().next());
        poll.map_or(Link::None, |it| Link::NoAcquire(FlagPoint { point: it.point, flag: it.flag }))
    }

    fn forward(&self, lane: u8) -> Link {
        let access = self.earlier.point();
        let reader = self.later.prepared.agent;
        let crossed =
            crossed_operation(self.judge.clocks, access.agent, self.earlier.moment, reader);
        let signals = self.domain_of(self.earlier).signals.iter();
        let followed = signals.filter(|signal| self.is_followed(signal.point));
        if self.distance == Level::Domain {
            // Within a domain a flag is the link only if the other agent learnt of it by polling.
            let is_polled = |signal: &Signal| {
                let mut polls = self.domain_of(self.later).polls.iter();
                polls.any(|it| {
                    it.flag == signal.flag
                        && it.step > signal.step
                        && it.point.agent != signal.point.agent
                })
            };
            let mut polled = followed.filter(|it| is_polled(it) && follows(it, self.earlier));
            let by_flag = polled.next().map(|signal| self.fault_of(signal, lane));
            return by_flag.or(crossed.map(Link::Crossing)).unwrap_or(Link::None);
        }
        // The first signal after the access is the one that was meant for it.
        match followed.clone().rfind(|signal| follows(signal, self.earlier)) {
            Some(signal) => self.fault_of(signal, lane),
            None => match crossed {
                Some(crossed) => Link::Crossing(crossed),
                None => followed.clone().next().map_or(Link::None, |it| too_soon(it, self.earlier)),
            },
        }
    }

    /// The link by which the access that the replay met second was meant to be first.
    fn backward(&self) -> Link {
        if self.distance == Level::Domain {
            return Link::None;
        }
        let polls =
            self.domain_of(self.earlier).polls.iter().filter(|it| it.step < self.earlier.step);
        let was_polled = |signal: &Signal| {
            polls.clone().any(|it| it.flag == signal.flag && it.step > signal.step)
        };
        let signal = self.domain_of(self.later).signals.iter().find(|it| was_polled(it));
        signal.map_or(Link::None, |signal| too_soon(signal, self.later))
    }

    /// Why a signal that executes after the earlier access does not order it.
    fn fault_of(&self, signal: &Signal, lane: u8) -> Link {
        let prepared = &self.earlier.prepared;
        let Completion::Category(category) = prepared.completion else {
            return Link::InFlight(signal.into());
        };
        let epoch = self.earlier.epoch;
        let Some(share) = signal.share(prepared.agent, category, lane) else { return Link::None };
        let is_queued = prepared.access.queue.is_some();
        if epoch > share.known(lane) {
            return if is_queued {
                Link::InFlight(signal.into())
            } else {
                Link::NoBarrier(signal.into())
            };
        }
        if epoch <= share.released[self.distance as usize] {
            return self.broken_relay();
        }
        // An ordinary access on a queue leaves its domain by a wait, whatever any scope says.
        let has_scopes = !is_queued || prepared.access.async_proxy;
        match signal.release {
            Some((_, limit)) if has_scopes && epoch <= share.released[Level::Domain as usize] => {
                Link::NarrowRelease(signal.into(), limit)
            }
            _ => Link::NoRelease(signal.into()),
        }
    }

    /// The access left its domain, so a write further on dropped it: one that the later access
    /// depends on, and that releases too little.
    fn broken_relay(&self) -> Link {
        let polls = self.domain_of(self.later).polls.iter().filter(|it| self.is_followed(it.point));
        let fault = |signal: &Signal| match signal.release {
            None => Some(Link::NoRelease(signal.into())),
            Some((level, limit)) => {
                (level < self.distance).then(|| Link::NarrowRelease(signal.into(), limit))
            }
        };
        polls.filter_map(|poll| poll.source.as_deref()).find_map(fault).unwrap_or(Link::None)
    }
}

/// Whether a signal of the access's own domain executes after it.
fn follows(signal: &Signal, access: &Execution) -> bool {
    signal.progress_of(access.prepared.agent) > access.moment.position
}

/// For a signal that does not follow an access of its own domain.
fn too_soon(signal: &Signal, access: &Execution) -> Link {
    let agent = access.prepared.agent;
    let has_met_nobody_since = access.moment.position == signal.progress_of(agent);
    let is_beside =
        agent != signal.point.agent && (has_met_nobody_since || access.step < signal.step);
    if is_beside { Link::NoBarrier(signal.into()) } else { Link::EarlySignal(signal.into()) }
}
