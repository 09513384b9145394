//! Cuts the arrivals at a barrier or phase barrier into generations. The last arrival of a
//! generation ends all its waits, however late each of them returns.
//!
//! A generation is over once one of its waits has returned, its count is reached, or an agent
//! arrives a second time. Each of these holds whatever came before, so the cuts find their place
//! again after lost records, which counting from the start would not.

use std::cell::OnceCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use trace_formats::{AgentId, Timing};

use super::{Release, Sent};
use crate::stalls::operands::Effect;
use crate::stalls::survey::end_of;

#[derive(Default)]
pub struct Barrier {
    /// An agent arrives once in a generation, which a phase barrier does not demand.
    counts_agents: bool,
    has_untimed_copies: bool,
    open: Generation,
    /// How many signals the generation before it had.
    previous_signals: u64,
    arrivals: FxHashMap<AgentId, Arrival>,
}

#[derive(Default)]
struct Generation {
    number: u64,
    signals: u64,
    lanes: u64,
    /// Its arrivals wait for every live member.
    takes_all: bool,
    last: Option<Rc<Sent>>,
    release: Rc<OnceCell<Release>>,
}

/// An agent's latest.
struct Arrival {
    generation: u64,
    is_awaited: bool,
}

/// What is known of a wait when it begins.
pub struct Entry {
    /// That of the generation which was open.
    release: Rc<OnceCell<Release>>,
    standing: Standing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// The waiter has arrived in the open generation.
    Arrived,
    /// It arrived in an earlier one, and has not waited since.
    Late,
    /// It only waits, as the consumer of a phase barrier does.
    Bystander,
}

impl Barrier {
    pub fn of_agents() -> Self {
        Self { counts_agents: true, ..Self::default() }
    }

    pub fn with_untimed_copies() -> Self {
        Self { has_untimed_copies: true, ..Self::default() }
    }

    fn has_arrived(&self, agent: AgentId) -> bool {
        self.arrivals.get(&agent).is_some_and(|arrival| arrival.generation == self.open.number)
    }

    /// Whether the open generation cannot end until `agent`, if it is a member, arrives or exits.
    pub fn awaits(&self, agent: AgentId) -> bool {
        self.open.takes_all && !self.has_arrived(agent)
    }

    pub fn arrive(&mut self, sent: Rc<Sent>, lanes: u32, effect: Option<Effect>) -> Entry {
        let agent = sent.signal.agent;
        let expected = match effect {
            Some(Effect::Arrive { expected }) => expected,
            _ => None,
        };
        if self.counts_agents && expected.is_none() && self.has_arrived(agent) {
            self.close(None);
        }
        self.arrivals.insert(agent, Arrival { generation: self.open.number, is_awaited: false });
        self.open.signals += 1;
        self.open.lanes += u64::from(lanes);
        self.open.takes_all = effect == Some(Effect::Arrive { expected: None });
        // Of arrivals at one cycle, the highest agent's counts as the last, whatever their order.
        if self.open.last.as_ref().is_none_or(|last| last.signal <= sent.signal) {
            self.open.last = Some(sent);
        }
        let entry = Entry { release: self.open.release.clone(), standing: Standing::Arrived };
        if expected.is_some_and(|expected| self.open.lanes >= expected.into()) {
            self.close(None);
        }
        entry
    }

    pub fn enter(&mut self, agent: AgentId) -> Entry {
        let standing = match self.arrivals.get_mut(&agent).filter(|arrival| !arrival.is_awaited) {
            Some(arrival) => {
                arrival.is_awaited = true;
                let is_open = arrival.generation == self.open.number;
                if is_open { Standing::Arrived } else { Standing::Late }
            }
            None => Standing::Bystander,
        };
        Entry { release: self.open.release.clone(), standing }
    }

    pub fn leave(&mut self, wait: &Timing, entry: &Entry) -> Option<Release> {
        let has_arrived = entry.standing == Standing::Arrived;
        // A generation whose last signal came before a bystander did is not the one it waited for.
        if let Some(release) = entry.release.get().filter(|it| has_arrived || it.is_during(wait)) {
            return Some(release.clone());
        }
        let last_cycle = self.open.last.as_ref()?.signal.cycle;
        // A late agent passes at once, and the first arrivals of the next generation may fall in
        // that moment. They are no release unless they look complete, or the return is at the last.
        let passed_at_once = entry.standing == Standing::Late
            && self.open.signals < self.previous_signals
            && last_cycle < end_of(wait);
        let proves_release = has_arrived || last_cycle >= wait.begin && !passed_at_once;
        if proves_release { self.close(Some(end_of(wait))) } else { None }
    }

    fn close(&mut self, first_return: Option<u64>) -> Option<Release> {
        let next = Generation { number: self.open.number + 1, ..Generation::default() };
        let closed = std::mem::replace(&mut self.open, next);
        self.previous_signals = closed.signals;
        let mut release = Release::at_once(&closed.last?);
        if self.has_untimed_copies {
            // The first return is all that tells when the copies had landed.
            release.cycle = first_return.unwrap_or(release.cycle);
        }
        Some(closed.release.get_or_init(|| release).clone())
    }
}
